"""Codes one integer for each point of some rings."""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan import foresight
from puncta.geometry.scan.features import (
    FORM,
    HERE,
    INPUTS,
    MARGIN,
    MEMORIES,
    MEMORY,
    MISS,
    OUTPUTS,
    RING,
    VALUE,
    Batch,
    Channel,
    Guides,
    describe,
    remember,
)
from puncta.geometry.scan.foresight import LEADING, SCRATCH_ROWS, foresee
from puncta.geometry.scan.front import Front, Layout, advance, pick_points
from puncta.geometry.scan.openings import Openings, expect_steps
from puncta.geometry.scan.sensor import MAX_TICK
from puncta.jit import inline, kernel
from puncta.nn.adapt import is_learning, learn
from puncta.nn.carry import Adapted, resumed_net
from puncta.nn.functions import rough_log2
from puncta.nn.lanes import (
    LANES,
    aligned,
    floats,
    floor,
    lane_numbers,
    least_of,
    lowest_bit,
    mask_of,
    where,
)
from puncta.nn.memory import get, get_lane, put, put_lane
from puncta.nn.models import Models
from puncta.nn.net import Net, predict
from puncta.nn.samples import Samples, keep, samples_for
from puncta.stream.range_coder import RangeCoder, finish, new_decoder, new_encoder, with_room
from puncta.stream.wire import Cursor, signed, varint
from puncta.values.mixture import (
    AT_BOTTOM,
    AT_TOP,
    TRUTH,
    Form,
    blame_in,
    code_in,
    mass_below,
    most_rounds,
    shape_in,
)

MISS_STEP = 2.0**-6  # misses are rounded to this, to stay clear of denormals
PREDICTED = "-inter"  # ends the names of the nets that see a forecast
USUAL_FILL = 8 / 9  # of the lanes


class Extent(NamedTuple):
    """Values lie from `low` to under `high`, and `usual` is the commonest."""

    low: int
    high: int
    usual: int

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        kinds, uses = np.unique(values[::17], return_counts=True)
        return cls(int(values.min()), int(values.max()) + 1, int(kinds[uses.argmax()]))

    def pack(self) -> bytes:
        return signed(self.low) + varint(self.high - self.low - 1) + varint(self.usual - self.low)

    @classmethod
    def read(cls, cursor: Cursor) -> Self:
        low, span = cursor.signed(2 * MAX_TICK), cursor.varint(2 * MAX_TICK)
        return cls(low, low + span + 1, low + cursor.varint(span))


class Task(NamedTuple):
    """What to code. Arrays by point have MARGIN entries before the first."""

    front: Front
    values: np.ndarray
    leftovers: np.ndarray  # what rounding took off each value, if the encoder may round otherwise
    price: float  # of a bit, in squared error
    low: int
    high: int


class Prior(NamedTuple):
    """What the frame before gives a channel. Steps come with the `openings` that fill it in."""

    forecast: np.ndarray | None
    openings: Openings | None
    net: Adapted | None


class Coded(NamedTuple):
    payload: bytes
    values: np.ndarray
    net: Adapted | None


class Workspace(NamedTuple):
    batch: Batch
    lesson: np.ndarray  # the batch's own, or a wider one if there is a forecast
    seen: np.ndarray
    mixture: np.ndarray
    masses: np.ndarray
    counts: np.ndarray


@inline
def best_rounding(
    form: Form, task: Task, space: Workspace, lane: int, point: int, change: int
) -> int:
    """Of the values next to the nearest, the one with the least error and bits together."""
    shifts = floats(lane_numbers()) - 1.0
    edges = shifts + change
    lesson, mixture = space.lesson, space.mixture
    chances = mass_below(form, lesson, mixture, lane, edges + 1.0)
    chances -= mass_below(form, lesson, mixture, lane, edges)
    errors, value = shifts - task.leftovers[point], task.values[point]
    costs = errors * errors - rough_log2(abs(chances) + 1e-5) * task.price
    costs = where((shifts + value >= task.low) * (shifts + value < task.high), costs, 1e9)
    return change + lowest_bit(mask_of(costs == least_of(costs))) - 1


@kernel
def code_points(
    coder: RangeCoder,
    net: Net,
    task: Task,
    channel: Channel,
    space: Workspace,
    samples: Samples,
    forecast: np.ndarray | None,
    openings: Openings | None,
) -> None:
    """Decoding fills `task.values`, and encoding reads it."""
    (picks, work, _), lesson, mixture = space.batch, space.lesson, space.mixture
    form = FORM if forecast is None else foresight.FORM
    table, memories = channel.table, channel.memories
    count, ring = pick_points(task.front, channel, space.batch, 0)
    while count:
        if openings is not None:
            expect_steps(openings, task.front.layout, picks, count, forecast)
        describe(channel, space.batch, net.units if forecast is None else net.units[LEADING:])
        if forecast is not None:
            foresee(forecast, channel.usual, space.batch, lesson, net.units, space.seen)
        predict(net)
        shape_in(form, net, lesson, mixture)
        for lane in range(LANES):
            point, base = get_lane(picks, HERE, lane), int(get_lane(work, VALUE, lane))
            change = task.values[point] - base
            if lane < count:
                if len(task.leftovers):
                    change = best_rounding(form, task, space, lane, point, change)
                span, scratch = (task.low - base, task.high - base), (space.masses, space.counts)
                change = code_in(form, coder, lesson, mixture, lane, span, change, scratch)
                task.values[point] = base + change
            put_lane(lesson, TRUTH, lane, change)
            put_lane(lesson, AT_BOTTOM, lane, base + change == task.low)
            put_lane(lesson, AT_TOP, lane, base + change == task.high - 1)
        misses = get(lesson, TRUTH) - get(mixture, form.guess)
        misses = floor(where(abs(misses) < 4 * MAX_TICK, misses, 0.0) * (1 / MISS_STEP)) * MISS_STEP
        remember(channel, work, get(lesson, TRUTH), misses)
        put(space.masses, 0, misses)
        for lane in range(count):
            point, own = get_lane(picks, HERE, lane), get_lane(picks, RING, lane)
            table[point, VALUE], table[point, MISS] = task.values[point], space.masses[lane]
            for index in range(MEMORIES):
                memories[index >> 2, own, index & 3] = get_lane(work, MEMORY + index, lane)
            advance(task.front, channel, own, task.values[point])
        keep(samples, net, lesson)
        if is_learning(net):
            blame_in(form, net, lesson, mixture)
            learn(net)
        count, ring = pick_points(task.front, channel, space.batch, ring)


def code_channel(
    name: str,
    models: Models,
    layout: Layout,
    guides: Guides | None,
    given: np.ndarray | bytes,
    price: float = 0.0,
    prior: Prior | None = None,
) -> Coded:
    """From values or a payload, give both. With no `guides`, the values are the azimuth's steps.

    At a `price`, the values are not yet whole, and are rounded for the fewest bits at their error.
    """
    count, rings = int(layout.starts[-1]), len(layout.strides)
    values, leftovers = np.zeros(count + 2 * MARGIN, np.int32), np.empty(0, np.float32)
    own = values[MARGIN:-MARGIN]
    if isinstance(given, bytes):
        cursor = Cursor.over(given, "a sweep's channel")
        extent = Extent.read(cursor)
        coder = new_decoder(cursor.take(cursor.remaining))
    else:
        own[:] = np.rint(given) if price else given
        if price:
            leftovers = np.pad(given - own, MARGIN).astype(np.float32)
        extent = Extent.of(own)
        coder = with_room(new_encoder(), count * most_rounds(extent.high - extent.low))
    if extent.high - extent.low == 1:
        return Coded(extent.pack(), np.full(count, extent.low, np.int32), None)

    channel = Channel.blank(count, rings, extent.usual, layout.column, guides)
    task = Task(Front.at_start(layout), values, leftovers, price, extent.low, extent.high)
    (forecast, openings, earlier), batch = prior or (None, None, None), Batch.blank()
    form, inputs, outputs, lesson = FORM, INPUTS, OUTPUTS, batch.lesson
    if forecast is not None:
        form, inputs, outputs = foresight.FORM, foresight.INPUTS, foresight.OUTPUTS
        name, lesson = name + PREDICTED, aligned((foresight.LESSON_ROWS, LANES))
    net = resumed_net(models[name], inputs, (outputs,), earlier)
    seen, mixture = aligned((SCRATCH_ROWS, LANES)), aligned((form.width + 1, LANES))
    space = Workspace(batch, lesson, seen, mixture, aligned(LANES), aligned(LANES, np.int32))
    batches = int(count / min(rings, LANES) / USUAL_FILL)
    samples = samples_for(models, name, net.widths[0] + len(lesson), batches)
    code_points(coder, net, task, channel, space, samples, forecast, openings)
    payload = given if isinstance(given, bytes) else extent.pack() + finish(coder)
    return Coded(payload, own, Adapted(models[name], net))
