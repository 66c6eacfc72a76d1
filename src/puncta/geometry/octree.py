"""The learned octree: codes a set of cells, level by level.

A level is coded in a diagonal sweep, so that 32 nodes in a row are seldom neighbours and can share
a batch. The net runs once a node. Each child's logit is then a polynomial in its earlier siblings,
with the net's outputs as coefficients. Nodes with nothing near them skip the net.
"""

from collections.abc import Sequence
from itertools import combinations
from math import isqrt
from typing import NamedTuple

import numpy as np

from puncta.geometry.neighbourhood import (
    INPUT_BITS,
    SWEEP,
    WORDS,
    Level,
    descend,
    look_around,
    root,
    split,
)
from puncta.jit import inline, kernel
from puncta.nn.adapt import is_learning, learn
from puncta.nn.functions import flush, sigmoid
from puncta.nn.lanes import LANES, aligned, count_bits, floats, fma, ints, least, most, where
from puncta.nn.memory import get, put
from puncta.nn.models import Models
from puncta.nn.net import Net, new_net, predict
from puncta.nn.samples import Samples, keep, samples_for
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

MEASURES = 2  # inputs that come before the bits
INPUTS = 256
LINEAR_OUTPUTS, QUADRATIC_OUTPUTS = 40, 96
SUREST = 16  # counts, of TOTAL, that either outcome keeps
FERTILITY_MEMORY = 256

# Rows of a lesson. SIGNS are +-0.5 for each child; EMPTY says that no earlier child exists.
SIGNS, EMPTY, WEIGHTS, ONE, LESSON_ROWS = 0, 8, 16, 24, 25


def polynomial_terms() -> np.ndarray:
    """For each output: its child, and the two rows of the lesson that it is multiplied by."""
    terms = [(child, ONE, ONE) for child in range(8)]
    terms += [(child, EMPTY + child, ONE) for child in range(3, 7)]
    terms += [(child, a, ONE) for a, child in combinations(range(8), 2)]
    terms += [(child, a, b) for a, b, child in combinations(range(8), 3)]
    return np.array(terms)


TERMS = polynomial_terms()


class Batch(NamedTuple):
    nodes: np.ndarray
    words: np.ndarray
    measures: np.ndarray  # the nodes near each, and how many children recent nodes had
    lesson: np.ndarray
    chances: np.ndarray
    terms: np.ndarray  # output, row, row; sorted by child
    ends: np.ndarray  # of each child's terms
    lonely: np.ndarray  # counters for nodes that skip the net


def new_batch(outputs: int) -> Batch:
    order = np.argsort(TERMS[:outputs, 0], kind="stable")
    lesson = aligned((LESSON_ROWS, LANES))
    lesson[ONE] = 1
    return Batch(
        np.zeros(LANES, np.int64),
        aligned((WORDS, LANES), np.int32),
        aligned((MEASURES, LANES)),
        lesson,
        aligned(LANES, np.int32),
        np.column_stack([order, TERMS[order, 1:]]).astype(np.uint64),
        np.searchsorted(TERMS[order, 0], np.arange(9)),
        new_counters(256),
    )


@inline
def show_context(net: Net, batch: Batch) -> None:
    for row in range(MEASURES):
        put(net.units, row, get(batch.measures, row))
    for row in range(min(net.widths[0] - MEASURES, len(INPUT_BITS))):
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
        terms, logit = batch.terms[batch.ends[child] : batch.ends[child + 1]], floats(0.0)
        for term in range(len(terms)):
            factor = get(lesson, terms[term, 1]) * get(lesson, terms[term, 2])
            logit = fma(get(net.units, net.output + np.int64(terms[term, 0])), factor, logit)
        chance = sigmoid(logit)
        put(batch.chances, 0, ints(least(most(chance * TOTAL, SUREST), TOTAL - SUREST)))
        put(lesson, WEIGHTS + child, 0.0)
        for lane in range(filled):
            bit = masks[lane] >> child & 1
            if child == 7 and lesson[EMPTY + 7, lane]:
                bit = 1
            else:
                bit = code_bit(coder, batch.chances[lane], bit)
                lesson[WEIGHTS + child, lane] = 1
            masks[lane] |= bit << child
            lesson[SIGNS + child, lane] = bit - 0.5
        sign = get(lesson, SIGNS + child)
        empty = where(sign > 0.0, 0.0, empty)
        if is_learning(net):
            error = flush(chance - (sign + 0.5)) * get(lesson, WEIGHTS + child)
            for term in range(len(terms)):
                factor = get(lesson, terms[term, 1]) * get(lesson, terms[term, 2])
                put(net.errors, net.output + np.int64(terms[term, 0]), error * factor)


@kernel
def code_level(
    coder: RangeCoder,
    net: Net,
    batch: Batch,
    level: Level,
    sweep: tuple[np.ndarray, int, int],
    masks: tuple[np.ndarray, np.ndarray],
    samples: Samples,
) -> None:
    """Code each node's child mask. Decoding fills them in, and encoding reads them."""
    (order, height, lanes), (all_masks, held) = sweep, masks
    filled, fertility = 0, 1.0
    for turn in range(len(order)):
        node = order[turn]
        near = look_around(level, node, height, batch.words, filled)
        if near:
            batch.nodes[filled], held[filled] = node, all_masks[node]
            batch.measures[0, filled], batch.measures[1, filled] = near / 32, fertility / 4
            filled += 1
        else:
            mask = max(code_symbol(coder, batch.lonely, 0, 8, all_masks[node]), 1)
            all_masks[node] = level.children[level.homes[node]] = mask
        if filled == lanes or (filled and turn == len(order) - 1):
            show_context(net, batch)
            predict(net)
            code_children(coder, net, batch, held, filled)
            keep(samples, net, batch.lesson)
            if is_learning(net):
                learn(net)
            for lane in range(filled):
                node = batch.nodes[lane]
                all_masks[node] = level.children[level.homes[node]] = held[lane]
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


def code_tree(
    coder: RangeCoder,
    models: Models,
    levels: Sequence[np.ndarray | None],
    most_cells: int,
) -> tuple[RangeCoder, np.ndarray]:
    """Code a tree whose `levels` are masks, or None to a decoder. Gives its cells in Morton order."""
    net = new_net(models["octree"], INPUTS, (LINEAR_OUTPUTS, QUADRATIC_OUTPUTS))
    batch, level = new_batch(net.widths[-1]), root()
    batches = sum(len(masks) for masks in levels if masks is not None) // LANES
    samples = samples_for(models, "octree", net.widths[0] + LESSON_ROWS, batches * 5 // 4)
    for depth, known in enumerate(levels):
        nodes, height = len(level.homes), len(levels) - 1 - depth
        masks = np.zeros(nodes, np.uint8) if known is None else known
        order = stable_order(np.einsum("a,an->n", SWEEP, level.cells))
        # A narrow sweep takes fewer nodes at once, or they would hide each other's children.
        lanes = min(max(isqrt(nodes) // 2, 4), LANES)
        coder = with_room(coder, 8 * nodes)
        held = np.zeros(LANES, np.uint8)
        code_level(coder, net, batch, level, (order, height, lanes), (masks, held), samples)
        count = int(np.bitwise_count(masks).sum())
        if count > most_cells:
            raise damaged("an octree has more cells than points")
        if not height:
            return coder, split(level.cells, masks, count)[0]
        level = descend(level, masks, count)
    return coder, level.cells
