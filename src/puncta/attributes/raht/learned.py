"""The learned predictive RAHT: codes signals from the root down, in a closed loop."""

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from puncta.attributes.raht.batch import INPUTS, LESSON_ROWS, OUTPUTS, Nodes, Past, Stage, new_batch
from puncta.attributes.raht.lessons import OWN_ROWS, samples_for
from puncta.attributes.raht.level import Predictor, Sweep, Tools, code_level, descend
from puncta.attributes.raht.loans import SHARE_BITS, new_loans
from puncta.attributes.raht.neighbours import family_of, neighbours_below, root_neighbours, sweep_of
from puncta.attributes.raht.past import INTER_INPUTS, INTER_LESSON_ROWS, INTER_OUTPUTS, list_details
from puncta.attributes.raht.smoothing import (
    FEWEST_STIRRED,
    FILTER_INPUTS,
    FILTER_OUTPUTS,
    GAIN_BITS,
    INTER_FILTER_INPUTS,
    INTER_FILTER_OUTPUTS,
    new_filter,
    smooth,
)
from puncta.attributes.raht.spectrum import Source, estimated_bits, silent_levels
from puncta.attributes.raht.symbols import MOST_BITS
from puncta.attributes.raht.tree import CHANNELS, Tree, means_of, new_records
from puncta.nn.carry import Adapted, resumed_net
from puncta.nn.lanes import LANES
from puncta.nn.models import Models
from puncta.stream.range_coder import RangeCoder, finish, new_decoder, new_encoder, with_room
from puncta.stream.wire import Cursor, signed, varint

LEAD, FOLLOWER, FILTER = "raht-lead", "raht-follower", "raht-filter"
INTER = "-inter"  # ends the names of a predicted frame's nets
SHAPES = (INPUTS, OUTPUTS, LESSON_ROWS), (INTER_INPUTS, INTER_OUTPUTS, INTER_LESSON_ROWS)
FILTER_SHAPES = (FILTER_INPUTS, FILTER_OUTPUTS), (INTER_FILTER_INPUTS, INTER_FILTER_OUTPUTS)
SIDES = 1.0, 1.26, 1.587  # the mean side of a cell, over the three splits of an octave
COPIED_LEVELS = 3  # without a filter, so many silent levels take their past details as they are
LARGEST_ROOT = 2**40


class Outline(NamedTuple):
    """What a payload says of a signal before any symbol, for each channel."""

    roots: Sequence[int]  # the orthonormal coefficient of the mean, or of its change, in half steps
    silent: Sequence[int]  # how many of the finest levels are only predicted

    def pack(self) -> bytes:
        return b"".join([*map(signed, self.roots), *map(varint, self.silent)])


class Memory(NamedTuple):
    """Of a predicted slab: the nets as the frame before left them, and as this one does."""

    earlier: Mapping[str, object]
    adapted: dict[str, object]


def can_predict(models: Models) -> bool:
    return any(LEAD + INTER in model.nets for model in models.models)


def encode(
    tree: Tree,
    steps: Sequence[np.ndarray],
    sources: Sequence[Source],
    models: Models,
    price: float,
    memory: Memory | None = None,
) -> tuple[bytes, list[np.ndarray]]:
    """The payload, and the signals as they will be decoded. Each has a step for each channel."""
    bits = estimated_bits(sources[0].spectrum.sum(axis=0), steps[0][:1])
    walk = Walk(
        new_encoder(), tree, models, None if sources[0].past is None else memory, price, bits
    )
    head, signals = b"", []
    for own_steps, source in zip(steps, sources, strict=True):
        channels = len(own_steps)
        past = past_means(tree, source.past, own_steps)
        roots = source.means[0][1, :channels] / own_steps
        roots = (roots - past[0][1, :channels] if past else roots) * root_gain(tree)
        silent = silent_levels(source.spectrum[:, :channels], own_steps)
        outline = Outline([round(root) for root in roots], silent)
        head += outline.pack()
        signals.append(walk.code(outline, own_steps, source.means, past))
    return head + finish(walk.coder), signals


def decode(
    tree: Tree,
    steps: Sequence[np.ndarray],
    cursor: Cursor,
    models: Models,
    pasts: Sequence[np.ndarray] = (),
    memory: Memory | None = None,
    depth: int | None = None,
) -> list[np.ndarray]:
    """In a predicted frame, `pasts` has each signal of the frame before, on the leaves.

    With a `depth`, the last signal stops there. Each other one has to be read to reach the next.
    """
    outlines = []
    for own_steps in steps:
        roots = [cursor.signed(most=LARGEST_ROOT) for _ in own_steps]
        silent = [cursor.varint(most=len(tree.levels)) for _ in own_steps]
        outlines.append(Outline(roots, silent))
    walk = Walk(new_decoder(cursor.take(cursor.remaining)), tree, models, memory if pasts else None)
    unknown = [new_records(0)] * len(tree.levels)
    depths = [None] * (len(steps) - 1) + [depth]
    return [
        walk.code(outline, own_steps, unknown, past_means(tree, past, own_steps), last)
        for outline, own_steps, past, last in zip_longest(outlines, steps, pasts, depths)
    ]


def past_means(tree: Tree, past: np.ndarray | None, steps: np.ndarray) -> list[np.ndarray]:
    """For each level, in steps."""
    if past is None:
        return []
    scales = np.ones(CHANNELS + 1, np.float32)
    scales[: len(steps)] = 1 / steps
    return means_of(tree, past * scales)


def root_gain(tree: Tree) -> float:
    return 2 * math.sqrt(len(tree.order))


def centroids_of(tree: Tree) -> list[np.ndarray]:
    leaves = new_records(len(tree.order) + 1)
    leaves[1:, :CHANNELS] = tree.places.T
    centroids = means_of(tree, leaves)
    for level, places in zip(tree.levels, centroids, strict=True):
        places[:, CHANNELS] = level.weights
    return centroids


class Walk:
    """The one traversal. The nets keep what they learn from one signal for the next."""

    def __init__(
        self,
        coder: RangeCoder,
        tree: Tree,
        models: Models,
        memory: Memory | None,
        price: float = 0.0,
        expected_bits: float = 0.0,
    ) -> None:
        has_past, (earlier, adapted) = memory is not None, memory or Memory({}, {})

        def predictor(name: str, inputs: int, outputs: int, rows: int) -> Predictor:
            name += INTER * has_past
            net = resumed_net(models[name], inputs, (outputs,), earlier.get(name))
            adapted[name] = Adapted(models[name], net)
            importance = expected_bits + len(tree.order) / 20
            return Predictor(net, samples_for(models, name, net.widths[0] + rows, importance))

        self.coder, self.tree = coder, tree
        self.places, self.filter = centroids_of(tree), None
        shape, (inputs, outputs) = SHAPES[has_past], FILTER_SHAPES[has_past]
        lead, follower = (predictor(name, *shape) for name in (LEAD, FOLLOWER))
        self.tools = Tools(lead, follower, new_batch(shape[-1]), new_loans(), price)
        if any(FILTER + INTER * has_past in model.nets for model in models.models):
            self.filter = new_filter(*predictor(FILTER, inputs, outputs, OWN_ROWS + outputs))

    def code(
        self,
        outline: Outline,
        steps: np.ndarray,
        truth: Sequence[np.ndarray],
        past: Sequence[np.ndarray],
        last: int | None = None,
    ) -> np.ndarray:
        """Code one signal, given each level's true means (empty in a decoder) and any past ones."""
        levels, channels = self.tree.levels, len(steps)
        last = len(levels) - 1 if last is None else last
        if past and not self.filter:
            last = min(last, len(levels) - 1 - min(COPIED_LEVELS, len(levels) - 1, *outline.silent))
        per_step, blank = (1 / steps).astype(np.float32), new_records(0)

        def stage_at(depth: int) -> Stage:
            octave, turn = divmod(len(levels) - 1 - depth, 3)
            level, side = levels[depth], SIDES[turn] * (1 << octave)
            nodes = Nodes(self.places[depth], *(new_records(len(level.keys)) for _ in range(4)))
            before = Past(past[depth] if past else blank, blank, blank)
            if past and depth + 1 < len(levels):
                before = Past(past[depth], *(new_records(len(level.keys)) for _ in range(2)))
                list_details(level, past[depth + 1], before.details)
            return Stage(level, nodes, truth[depth], per_step, side, before)

        stage, around = stage_at(0), root_neighbours()
        stage.nodes.means[1, :channels] = np.array(outline.roots) / root_gain(self.tree)
        if past:
            stage.nodes.means[1, :channels] += past[0][1, :channels]
        self.tools.batch.channels[:] = 0
        for depth in range(1, last + 1):
            below, height = stage_at(depth), len(levels) - depth
            is_silent = np.array(outline.silent) >= height
            stirred = self.code_details(stage, below, around, is_silent)
            is_filtered = self.filter and np.count_nonzero(stirred) >= FEWEST_STIRRED
            news = new_records(len(below.level.keys) if is_filtered else 0)
            descend(stage.level, stage.nodes, below.nodes, news)
            if is_filtered or depth < last:
                family = family_of(stage.level, below.level, around)
            if is_filtered:
                tables = news, new_records(len(news))
                smooth(self.coder, self.filter, below, (family, np.flatnonzero(stirred)), tables)
            if depth < last:
                around = neighbours_below(family, below.level)
            stage = below
        if past and last < len(levels) - 1:
            means = self.tree.on_leaves(last, stage.nodes.means - past[last]) + past[-1]
        else:
            means = self.tree.on_leaves(last, stage.nodes.means)
        for channel, step in enumerate(steps):
            means[:, channel] *= np.float32(step)
        return means

    def code_details(
        self, stage: Stage, below: Stage, around: np.ndarray, is_silent: np.ndarray
    ) -> np.ndarray:
        """Gives the nodes that were stirred."""
        nodes = sweep_of(stage.level)
        # A narrow sweep takes fewer nodes at once, or they would hide each other's details.
        lanes = min(max(math.isqrt(len(nodes)) // 3, 1), LANES)
        sweep = Sweep(nodes, lanes, around, is_silent, np.zeros(len(around), np.bool_))
        most_bits = MOST_BITS * len(nodes) + GAIN_BITS + SHARE_BITS
        self.coder = with_room(self.coder, len(is_silent) * most_bits)
        code_level(self.coder, self.tools, stage, below, sweep)
        sweep.stirred[0] = False
        return sweep.stirred
