"""Codes one channel of integers along a route."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puncta.jit import kernel
from puncta.nn.adapt import is_learning, learn
from puncta.nn.carry import Adapted, resumed_net
from puncta.nn.lanes import LANES, aligned
from puncta.nn.memory import get_lane, put_lane
from puncta.nn.models import Models
from puncta.nn.net import Net, predict
from puncta.nn.samples import Samples, keep, samples_for
from puncta.stream.range_coder import RangeCoder, with_room
from puncta.values.contexts import Route
from puncta.values.features import (
    INPUTS,
    LARGEST_STEP,
    LESSON_ROWS,
    OUTPUTS,
    WORK_ROWS,
    Channel,
    Context,
    describe,
)
from puncta.values.further import (
    WIDE,
    WIDE_INPUTS,
    WIDE_LESSON_ROWS,
    WIDE_OUTPUTS,
    Further,
    describe_further,
    further_for,
    hand_on,
    uses_wide_net,
)
from puncta.values.history import PastCells
from puncta.values.mixture import (
    AT_BOTTOM,
    AT_TOP,
    GUESS,
    MIXTURE_ROWS,
    PLAIN,
    TRUTH,
    blame,
    code_in,
    most_rounds,
    shape_mixture,
)
from puncta.values.past import (
    BLUR,
    GAP,
    PAST_INPUTS,
    PAST_TAPS,
    Past,
    describe_past,
    net_with_past,
    new_past,
)

REFERENCES = 2
MISS_STEP = 2.0**-10  # misses are rounded to this, to stay clear of denormals


class Coded(NamedTuple):
    """A channel as later ones refer to it: by turn, with the blank batch first."""

    route: Route
    values: np.ndarray
    misses: np.ndarray
    limit: int
    past: np.ndarray | None  # the blend of the frame before

    def along(self, route: Route) -> "Coded":
        if route is self.route:
            return self
        values, misses = (arrange(route, self.by_row(part)) for part in (self.values, self.misses))
        past = None if self.past is None else arrange(route, self.by_row(self.past))
        return Coded(route, values, misses, self.limit, past)

    def by_row(self, part: np.ndarray) -> np.ndarray:
        rows = np.empty(int(self.route.counts.sum()), part.dtype)
        scatter(part, self.route.rows, self.route.counts, rows)
        return rows


class Given(NamedTuple):
    """What a channel is coded from, beside its neighbours."""

    references: Sequence[Coded]
    earlier: object = None  # the net that the frame before left
    past: PastCells | None = None  # for each value
    repeats: np.ndarray | None = None  # the values that would repeat that past


class Workspace(NamedTuple):
    work: np.ndarray
    lesson: np.ndarray
    mixture: np.ndarray
    masses: np.ndarray
    counts: np.ndarray
    past: Past


@kernel
def scatter(part: np.ndarray, rows: np.ndarray, counts: np.ndarray, target: np.ndarray) -> None:
    for batch in range(len(counts)):
        for turn in range(batch * LANES, batch * LANES + counts[batch]):
            target[rows[turn]] = part[LANES + turn]


def arrange(route: Route, by_row: np.ndarray) -> np.ndarray:
    by_turn = np.empty(LANES + len(route.rows), by_row.dtype)
    by_turn[:LANES] = 0
    np.take(by_row, route.rows, 0, by_turn[LANES:], "clip")
    return by_turn


@kernel
def code_batches(
    coder: RangeCoder,
    net: Net,
    context: Context,
    counts: np.ndarray,
    channel: Channel,
    further: Further | None,
    space: Workspace,
    samples: Samples,
) -> None:
    """Decoding fills `channel.values`, and encoding reads it. Only a wide net looks `further`."""
    lesson, mixture, values, limit = space.lesson, space.mixture, channel.values, channel.limits[0]
    has_past = len(space.past.table) > 0
    inputs = net.units[PAST_INPUTS * has_past :]
    for batch in range(len(counts)):
        start = (batch + 1) * LANES
        describe(context, channel, start, space.work, lesson, inputs)
        if further is not None:
            describe_further(context, channel, further, start, space.work, lesson, inputs)
        if has_past:
            describe_past(context, channel, space.past, start, space.work, lesson, net.units)
        predict(net)
        shape_mixture(net, lesson, mixture)
        for lane in range(LANES):
            turn, change = np.uint64(start + lane), 0
            base = values[np.uint32(context.neighbours[turn, 0])]
            if lane < counts[batch]:
                span, scratch = (-base, limit - base), (space.masses, space.counts)
                change = code_in(
                    PLAIN, coder, lesson, mixture, lane, span, values[turn] - base, scratch
                )
            values[turn] = channel.table[turn, 0] = base + change
            put_lane(lesson, TRUTH, lane, change)
            put_lane(lesson, AT_BOTTOM, lane, base + change == 0)
            put_lane(lesson, AT_TOP, lane, base + change == limit - 1)
            miss = min(max(change - get_lane(mixture, GUESS, lane), -LARGEST_STEP), LARGEST_STEP)
            channel.misses[turn, 1] = np.int64(miss / MISS_STEP) * MISS_STEP
        if further is not None:
            hand_on(further, start, lesson, mixture)
        keep(samples, net, lesson)
        if is_learning(net):
            blame(net, lesson, mixture)
            learn(net)


def past_along(route: Route, given: Given, references: Sequence[Coded]) -> Past:
    if given.past is None or given.repeats is None:
        return new_past(0)
    past, (nearest, blend, gaps) = new_past(LANES + len(route.rows)), given.past
    past.table.view(np.int32)[:, 0] = arrange(route, given.repeats)
    for column, own in enumerate([arrange(route, blend), *(each.past for each in references)], 1):
        past.table[:, column] = 0 if own is None else own
    past.extras[GAP] = arrange(route, gaps)
    past.extras[BLUR] = arrange(route, blend - nearest.astype(np.float32))
    return past


def code_channel(
    coder: RangeCoder,
    models: Models,
    route: Route,
    values: np.ndarray | None,
    limit: int,
    given: Given,
) -> tuple[RangeCoder, Coded, Adapted]:
    """Code values from 0 to under `limit`, which are None to a decoder."""
    turns = LANES + len(route.rows)
    by_turn = np.zeros(turns, np.int64) if values is None else arrange(route, values)
    by_turn = by_turn.astype(np.int64, copy=False)
    table, misses = aligned((turns, 4), np.int32), aligned((REFERENCES, turns))
    limits = np.array([limit] + [1] * REFERENCES)
    references = [coded.along(route) for coded in given.references]
    for index, reference in enumerate(references):
        table[:, 2 + index], misses[index] = reference.values, reference.misses
        limits[1 + index] = reference.limit
    channel = Channel(by_turn, table, table.view(np.float32), misses, limits)
    is_wide = not route.context.along_records and uses_wide_net(models, int(route.counts.sum()))
    name = WIDE if is_wide else "records" if route.context.along_records else "space"
    inputs, outputs = (WIDE_INPUTS, WIDE_OUTPUTS) if is_wide else (INPUTS, OUTPUTS)
    weights, past = models[name], past_along(route, given, references)
    if has_past := len(past.table) > 0:
        weights, net = net_with_past(weights, inputs, outputs, given.earlier)
    else:
        net = resumed_net(weights, inputs, (outputs,), given.earlier)
    further = further_for(route.surroundings(), misses) if is_wide else None
    lesson_rows = (WIDE_LESSON_ROWS if is_wide else LESSON_ROWS) + PAST_TAPS * has_past
    work, lesson, mixture = (aligned((n, LANES)) for n in (WORK_ROWS, lesson_rows, MIXTURE_ROWS))
    space = Workspace(work, lesson, mixture, aligned(LANES), aligned(LANES, np.int32), past)
    samples = samples_for(models, name, net.widths[0] + lesson_rows, len(route.counts))
    coder = with_room(coder, turns * most_rounds(limit))
    code_batches(coder, net, route.context, route.counts, channel, further, space, samples)
    blend = past.table[:, 1].copy() if has_past else None
    coded = Coded(route, by_turn, channel.misses[:, 1].copy(), limit, blend)
    return coder, coded, Adapted(weights, net)
