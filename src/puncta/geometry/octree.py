"""The learned octree: codes a set of cells, level by level.

A level is coded in a diagonal sweep, so that 32 nodes in a row are seldom neighbours and can share
a batch. The net runs once a node. Each child's logit is then linear in its earlier siblings,
with the net's outputs as coefficients. Without hints, nodes with nothing near them skip the net.
"""

from collections.abc import Sequence
from math import isqrt
from typing import NamedTuple

import numpy as np

from puncta.geometry.echoes import (
    ECHO_INPUTS,
    NEAR_INPUTS,
    NO_ECHOES,
    Echoes,
    listen,
    note_drifts,
    show_echoes,
)
from puncta.geometry.hints import NO_HINTS, Hints, note_surprise, show_hints
from puncta.geometry.neighbourhood import (
    INPUT_BITS,
    SWEEP,
    WORDS,
    Level,
    around_of,
    below,
    look_around,
    root,
    split,
)
from puncta.geometry.past import NO_PAST, Past
from puncta.geometry.stillness import Stillness, code_kept, note_outcome
from puncta.jit import inline, kernel
from puncta.nn.adapt import is_learning, learn
from puncta.nn.carry import Adapted, resumed_net, take_over
from puncta.nn.functions import flush, sigmoid
from puncta.nn.lanes import LANES, aligned, count_bits, floats, fma, ints, least, most, where
from puncta.nn.memory import get, get_lane, put, put_lane
from puncta.nn.models import Models, Weights
from puncta.nn.net import Net, predict
from puncta.nn.samples import Samples, keep, new_samples, samples_for
from puncta.stream.range_coder import (
    TOTAL,
    RangeCoder,
    code_bit,
    code_symbol,
    new_counters,
    with_room,
)
from puncta.stream.wire import damaged
from puncta.values.morton import stable_order

KEY_NET, PREDICTED_NET = "octree", "octree-inter"
MEASURES = 2  # inputs that come before the bits
INPUTS = 192
SUREST = 16  # counts, of TOTAL, that either outcome keeps
FERTILITY_MEMORY = 256

# Rows of a lesson. SIGNS are +-0.5 for each child; EMPTY says that no earlier child exists.
SIGNS, EMPTY, WEIGHTS, ONE, LESSON_ROWS = 0, 8, 16, 24, 25


def terms_of(child: int) -> list[int]:
    """The rows of the lesson that a child's logit is a weighted sum of."""
    return [ONE, *range(SIGNS, SIGNS + child), *[EMPTY + child] * (3 <= child < 7)]


TERMS = np.array([(child, row) for child in range(8) for row in terms_of(child)])
FIRST_TERMS = np.searchsorted(TERMS[:, 0], np.arange(9))


class Batch(NamedTuple):
    nodes: np.ndarray
    words: np.ndarray
    measures: np.ndarray  # the nodes near each, and how many children recent nodes had
    lesson: np.ndarray
    chances: np.ndarray
    lonely: np.ndarray  # counters for nodes that skip the net


def new_batch() -> Batch:
    lesson = aligned((LESSON_ROWS, LANES))
    lesson[ONE] = 1
    return Batch(
        np.zeros(LANES, np.int64),
        aligned((WORDS, LANES), np.int32),
        aligned((MEASURES, LANES)),
        lesson,
        aligned(LANES, np.int32),
        new_counters(256),
    )


@inline
def show_context(net: Net, batch: Batch) -> None:
    for row in range(MEASURES):
        put(net.units, row, get(batch.measures, row))
    for row in range(min(net.widths[0], INPUTS) - MEASURES):
        word = get(batch.words, INPUT_BITS[row, 0])
        put(net.units, MEASURES + row, word >> INPUT_BITS[row, 1] & 1)


@inline
def code_children(
    coder: RangeCoder, net: Net, batch: Batch, masks: np.ndarray, filled: int
) -> None:
    """Code the children of a batch's nodes, and leave the gradient in the net's errors."""
    lesson, empty = batch.lesson, floats(1.0)
    for child in range(8):
        put(lesson, EMPTY + child, empty)
        terms, logit = range(FIRST_TERMS[child], FIRST_TERMS[child + 1]), floats(0.0)
        for term in terms:
            logit = fma(get(net.units, net.output + term), get(lesson, TERMS[term, 1]), logit)
        chance = sigmoid(logit)
        put(batch.chances, 0, ints(least(most(chance * TOTAL, SUREST), TOTAL - SUREST)))
        put(lesson, WEIGHTS + child, 0.0)
        for lane in range(filled):
            bit = masks[lane] >> child & 1
            if child == 7 and get_lane(lesson, EMPTY + 7, lane):
                bit = 1
            else:
                bit = code_bit(coder, batch.chances[lane], bit)
                put_lane(lesson, WEIGHTS + child, lane, 1)
            masks[lane] |= bit << child
            put_lane(lesson, SIGNS + child, lane, bit - 0.5)
        sign = get(lesson, SIGNS + child)
        empty = where(sign > 0.0, 0.0, empty)
        if is_learning(net):
            error = flush(chance - (sign + 0.5)) * get(lesson, WEIGHTS + child)
            for term in terms:
                put(net.errors, net.output + term, error * get(lesson, TERMS[term, 1]))


@kernel
def code_level(
    coder: RangeCoder,
    net: Net,
    batch: Batch,
    known: tuple[Level, Hints, Echoes, Stillness],
    sweep: tuple[np.ndarray, int, int],
    masks: tuple[np.ndarray, np.ndarray],
    samples: Samples,
) -> None:
    """Code each node's child mask. Decoding fills them in, and encoding reads them."""
    (level, hints, echoes, stillness), (order, height, lanes), (all_masks, held) = (
        known,
        sweep,
        masks,
    )
    is_hinted, is_echoed, inputs = len(hints.features) > 0, len(echoes.records) > 0, net.widths[0]
    filled, fertility = 0, 1.0
    for turn in range(len(order)):
        node = order[turn]
        is_shaded = is_echoed and listen(echoes, level, node, filled)
        kept = code_kept(coder, stillness, echoes, filled, all_masks[node]) if is_echoed else 0
        near = 0 if kept else look_around(level, node, height, batch.words, filled)
        if kept:
            all_masks[node] = level.children[level.homes[node]] = kept
        elif near or is_hinted or is_shaded:
            if is_hinted:
                show_hints(hints, level, node, net.units[INPUTS:inputs], filled)
            batch.nodes[filled], held[filled] = node, all_masks[node]
            batch.measures[0, filled], batch.measures[1, filled] = near / 32, fertility / 4
            filled += 1
        else:
            mask = max(code_symbol(coder, batch.lonely, 0, 8, all_masks[node]), 1)
            all_masks[node] = level.children[level.homes[node]] = mask
        if filled == lanes or (filled and turn == len(order) - 1):
            show_context(net, batch)
            if is_echoed:
                show_echoes(echoes, batch.words, net.units, inputs)
            predict(net)
            code_children(coder, net, batch, held, filled)
            if is_echoed:
                note_drifts(echoes, batch.lesson, filled)
            keep(samples, net, batch.lesson)
            if is_learning(net):
                learn(net)
            for lane in range(filled):
                node = batch.nodes[lane]
                all_masks[node] = level.children[level.homes[node]] = held[lane]
                if is_hinted:
                    note_surprise(hints, level, node)
                if is_echoed:
                    note_outcome(stillness, echoes, lane, held[lane])
                fertility += (count_bits(held[lane]) - fertility) / min(turn + 1, FERTILITY_MEMORY)
            filled = 0


@kernel
def gather_siblings(codes: np.ndarray, parents: np.ndarray, masks: np.ndarray) -> int:
    parent, last = -1, -1
    for code in codes:
        parent += code >> 3 != last
        parents[parent] = last = code >> 3
        masks[parent] |= 1 << (code & 7)
    return parent + 1


def masks_of(codes: np.ndarray, depth: int) -> list[np.ndarray]:
    """The child masks of each level, from the root down, for sorted Morton codes."""
    levels = []
    for _ in range(depth):
        parents, masks = np.empty_like(codes), np.zeros(len(codes), np.uint8)
        count = gather_siblings(codes, parents, masks)
        codes = parents[:count]
        levels.append(masks[:count])
    return levels[::-1]


def lanes_for(nodes: int) -> int:
    """A narrow sweep takes fewer nodes at once, or they would hide each other's children."""
    return min(max(isqrt(nodes) // 2, 4), LANES)


class LevelCoder:
    """Codes one tree's levels in turn, with a net that goes on adapting."""

    def __init__(self, weights: Weights, most_inputs: int = INPUTS, earlier: object = None) -> None:
        self.net = resumed_net(weights, most_inputs, (len(TERMS),), earlier)
        self.weights, self.batch = weights, new_batch()
        self.samples, self.stillness = new_samples(), Stillness.new()

    def collect(self, models: Models, name: str, sizes: Sequence[int]) -> None:
        batches = sum(nodes // lanes_for(nodes) + 1 for nodes in sizes)
        self.samples = samples_for(models, name, self.net.widths[0] + LESSON_ROWS, batches)

    def code(
        self,
        coder: RangeCoder,
        level: Level,
        height: int,
        masks: np.ndarray,
        hints: Hints = NO_HINTS,
        echoes: Echoes = NO_ECHOES,
    ) -> RangeCoder:
        """Decoding fills in `masks`, and encoding reads them."""
        sweep = (
            stable_order(np.einsum("a,an->n", SWEEP, level.cells)),
            height,
            lanes_for(len(masks)),
        )
        coder, held = with_room(coder, 9 * len(masks)), np.zeros(LANES, np.uint8)
        stillness = self.stillness._replace(outcomes=np.zeros(len(echoes.records), np.uint8))
        known = level, hints, echoes, stillness
        code_level(coder, self.net, self.batch, known, sweep, (masks, held), self.samples)
        return coder


def count_children(masks: np.ndarray, most_cells: int) -> int:
    if (count := int(np.bitwise_count(masks).sum())) > most_cells:
        raise damaged("an octree has more cells than points")
    return count


def code_tree(
    coder: RangeCoder,
    models: Models,
    levels: Sequence[np.ndarray | None],
    most_cells: int,
    past: Past = NO_PAST,
) -> tuple[RangeCoder, np.ndarray]:
    """Code a tree whose `levels` are masks, or None to a decoder. Gives its cells in order."""
    is_predicted = past.places is not None and any(PREDICTED_NET in m.nets for m in models.models)
    name, most_inputs = (PREDICTED_NET, INPUTS + ECHO_INPUTS) if is_predicted else (KEY_NET, INPUTS)
    octree = LevelCoder(models[name], most_inputs, earlier := past.recall(KEY_NET))
    take_over(octree.net, earlier)
    octree.collect(models, name, [len(masks) for masks in levels if masks is not None])
    shadows = past.with_shadows(len(levels)).shadows if is_predicted else ()
    inputs = int(octree.net.widths[0])
    first = inputs - (ECHO_INPUTS if inputs > INPUTS else NEAR_INPUTS)
    level, parents = root(), np.zeros((3, 1), np.int32)
    cells, echoes = level.cells, NO_ECHOES
    for depth, known in enumerate(levels):
        masks = np.zeros(len(level.homes), np.uint8) if known is None else known
        height = len(levels) - 1 - depth
        if shadows:
            echoes, parents = Echoes.of(shadows[height].under(parents), height, first), level.cells
        coder = octree.code(coder, level, height, masks, NO_HINTS, echoes)
        count = count_children(masks, most_cells)
        if height:
            level = below(level.cells, around_of(level), masks, count)
        else:
            cells = split(level.cells, masks, count)[0]
    past.leave(KEY_NET, Adapted(octree.weights, octree.net))
    return coder, cells
