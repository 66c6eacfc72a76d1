"""The order of the records, given the points in the octree's own order.

Sorted and Morton orders are only named. Any other is coded as hops along the nearest of those,
among the points not yet listed: short hops are cheap, and a shuffle costs no more than it must.
If the records track those of the frame before, each hop starts from where its own one has gone.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.lanes import bit_length
from puncta.stream.range_coder import (
    RangeCoder,
    code_counted,
    code_symbol,
    code_uniform,
    finish,
    new_counters,
    new_decoder,
    new_encoder,
    with_room,
)
from puncta.stream.wire import damaged
from puncta.values.bits import roughness
from puncta.values.morton import MORTON_BITS, morton_codes, stable_order

AXIS_ORDERS = list(permutations(range(3)))
MORTON, UNNAMED, WITH_HOPS = 6, 12, 16  # the rules before MORTON are sorted orders
TRACKED = 32
GLANCE, NEARLY = 256, 0.98
CLASS_BITS = 5
SYMBOLS_PER_HOP = CLASS_BITS + 4

NO_STARTS = np.zeros(0, np.int64)

Cells = Sequence[np.ndarray]


class Rule(NamedTuple):
    number: int
    is_exact: bool


def sort_keys(rule: int, cells: Cells, zeros: Sequence[int]) -> list[np.ndarray] | None:
    """What a named order sorts by, the most significant first. None where it has no meaning."""
    axes = AXIS_ORDERS[rule % MORTON]
    if rule >= MORTON:
        # A file's own Morton order counts from 0, not from its lowest point.
        starts = [max(zeros[axis], 0) for axis in axes]
        if any(int(cells[a].max()) + s >> MORTON_BITS for a, s in zip(axes, starts, strict=True)):
            return None
        rows = [cells[a].astype(np.int32) + s for a, s in zip(axes, starts, strict=True)]
        return [morton_codes(np.array(rows))]
    widths = [int(cells[axis].max()).bit_length() for axis in axes]
    if sum(widths) > 63:
        return [cells[axis].astype(np.int64) for axis in axes]
    key = cells[axes[0]].astype(np.int64)
    for axis, width in zip(axes[1:], widths[1:], strict=True):
        key <<= width
        key |= cells[axis]
    return [key]


def share_in_order(rule: int, cells: Cells, zeros: Sequence[int]) -> float:
    keys = sort_keys(rule, cells, zeros)
    if keys is None:
        return 0
    in_order = keys[-1][1:] >= keys[-1][:-1]
    for key in keys[-2::-1]:
        in_order = (key[1:] > key[:-1]) | (key[1:] == key[:-1]) & in_order
    return float(in_order.mean()) if len(in_order) else 1


def nearest_rule(cells: Cells, zeros: Sequence[int]) -> Rule:
    """The named order that the records follow, wholly or but for a few."""
    run = [axis[len(axis) // 2 :][:GLANCE] for axis in cells]
    glance = [
        np.append(axis[:: len(axis) // GLANCE + 1], part)
        for axis, part in zip(cells, run, strict=True)
    ]
    shares = [share_in_order(rule, glance, zeros) for rule in range(UNNAMED)]
    best = Rule(UNNAMED, False)
    for rule in sorted(range(UNNAMED), key=lambda rule: -shares[rule]):
        if shares[rule] >= NEARLY and (share := share_in_order(rule, cells, zeros)) >= NEARLY:
            if share == 1:
                return Rule(rule, True)
            best = Rule(min(rule, best.number), False)
    return best


def arranged(rule: int, cells: Cells, zeros: Sequence[int]) -> np.ndarray | None:
    """The points in a rule's order. None for the order that they have."""
    if rule == UNNAMED:
        return None
    if (keys := sort_keys(rule, cells, zeros)) is None:
        raise damaged("the order of the points is impossible")
    order = stable_order(keys[-1])
    for key in keys[-2::-1]:
        order = order[stable_order(key[order])]
    return order


@inline
def listed_before(tree: np.ndarray, point: int) -> int:
    """`tree` is a Fenwick tree of the points already listed."""
    total = 0
    while point:
        total += tree[point]
        point &= point - 1
    return total


@inline
def take(tree: np.ndarray, rank: int) -> int:
    """List the point that has `rank` unlisted ones before it."""
    point, stride = 0, (len(tree) - 1) // 2
    while stride:
        unlisted = stride - tree[point + stride]
        passed = int(unlisted <= rank)
        tree[point + stride] += 1 - passed
        rank -= unlisted * passed
        point += stride * passed
        stride >>= 1
    return point


@kernel
def code_hops(
    coder: RangeCoder,
    tree: np.ndarray,
    counters: tuple[np.ndarray, np.ndarray],
    starts: np.ndarray,
    order: np.ndarray,
) -> None:
    """A hop is a length's number of bits, given the last one's, then a direction and the rest."""
    (classes, signs), rank, size, backward = counters, 0, 0, 0
    for turn in range(len(order)):
        left = len(order) - turn
        if len(starts):
            rank = starts[turn] - listed_before(tree, starts[turn])
        ahead = (order[turn] - listed_before(tree, order[turn]) - rank) % left
        is_backward = np.int64(2 * ahead >= left)
        length = left - 1 - ahead if is_backward else ahead
        longest = (left - 1) // 2
        size = code_symbol(coder, classes, size, CLASS_BITS, bit_length(length))
        size = min(size, bit_length(longest))
        backward = code_counted(coder, signs, 2 * size + backward, is_backward)
        shortest = 1 << size >> 1
        choices = min(1 << size, longest + 1) - shortest
        length = shortest + code_uniform(coder, choices, length - shortest)
        rank = (rank - 1 - length if backward else rank + length) % left
        order[turn] = take(tree, rank)


def run_hops(coder: RangeCoder, order: np.ndarray, starts: np.ndarray) -> None:
    tree = np.zeros((1 << len(order).bit_length()) + 1, np.int32)
    classes, signs = new_counters(1 << 2 * CLASS_BITS), new_counters(2 << CLASS_BITS)
    code_hops(coder, tree, (classes, signs), starts, order)


def starts_from(places: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Where each of some `places`, in cells, falls among the Morton `codes` of a tree's points."""
    cells = np.fmin(np.fmax(np.floor(places + 0.5), 0), (1 << MORTON_BITS) - 1)
    return np.searchsorted(codes, morton_codes(cells))


def pack(
    rule: Rule,
    traversal: np.ndarray,
    cells: Cells,
    zeros: Sequence[int],
    starts: np.ndarray = NO_STARTS,
) -> bytes:
    """`traversal` gives the record at each of the octree's points.

    `starts` are those of the frame before's records, if it has as many.
    """
    if rule.is_exact:
        return bytes([rule.number])
    base = arranged(rule.number, [axis[traversal] for axis in cells], zeros)
    hops = places_in(traversal if base is None else traversal[base])
    if len(starts) and roughness((own := places_in(traversal)) - starts) < roughness(np.diff(hops)):
        first, hops = TRACKED, own
    else:
        first, starts = rule.number + WITH_HOPS, NO_STARTS
    coder = with_room(new_encoder(), SYMBOLS_PER_HOP * len(hops))
    run_hops(coder, hops, starts)
    return bytes([first]) + finish(coder)


def places_in(order: np.ndarray) -> np.ndarray:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def unpack(
    payload: bytes, count: int, starts: np.ndarray = NO_STARTS
) -> tuple[int, np.ndarray | None]:
    """The rule, and unless the records follow it, the place of each in its order."""
    if not payload or payload[0] % WITH_HOPS > UNNAMED or payload[0] > TRACKED:
        raise damaged("the order of the points is impossible")
    if payload[0] < WITH_HOPS:
        return payload[0], None
    if (is_tracked := payload[0] == TRACKED) and len(starts) != count:
        raise damaged("the order of the points follows a frame of another size")
    hops = np.zeros(count, np.int64)
    run_hops(new_decoder(payload[1:]), hops, starts if is_tracked else NO_STARTS)
    return UNNAMED if is_tracked else payload[0] - WITH_HOPS, hops
