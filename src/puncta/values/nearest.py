"""Finds each point's nearest neighbours among those coded in earlier batches.

Points in Morton order form leaves of 32, and leaves form groups of 32. The points of a leaf search
together, one to a lane. A candidate is one integer, its squared distance above its slot in the
list of visited leaves, so that keeping the nearest takes only minima and maxima.
"""

from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.lanes import (
    LANES,
    Floats,
    aligned,
    floor,
    fma,
    least,
    least_of,
    lowest_bit,
    mask_of,
    most,
    most_of,
    reinterpret,
    where,
    whole_batches,
)
from puncta.nn.memory import get, put
from puncta.values.morton import morton_codes, stable_order

MAX_VISITS = 64  # leaves that one leaf looks at, which bounds the time on any cloud
SLOTS = MAX_VISITS * LANES
FAR = 2.0**100
NONE = int(np.float32(FAR).view(np.int32))
SORT_BITS = 14
LOW, HIGH, TURN = 0, 4, 3  # rows of a box, each followed by y and z; a point is a box's low half
BOX = 8
# Slightly unequal axes settle ties on a lattice the same way everywhere.
Y_WEIGHT, Z_WEIGHT = 1.02, 1.01


class Search(NamedTuple):
    points: np.ndarray  # leaf, (x, y, z, turn), lane; the turn is a point's place in coding order
    leaves: np.ndarray  # group, box, lane
    groups: np.ndarray
    best: np.ndarray
    queue: np.ndarray
    visited: np.ndarray


def boxes_of(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The box around each 32 lanes, itself in lanes."""
    boxes = np.empty((whole_batches(len(low)) * LANES, BOX), np.float32)
    boxes[len(low) :] = np.repeat([FAR, -FAR], BOX // 2)
    bound(low, high, boxes)
    return np.ascontiguousarray(boxes.reshape(-1, LANES, BOX).transpose(0, 2, 1))


@kernel
def bound(low: np.ndarray, high: np.ndarray, boxes: np.ndarray) -> None:
    for box in range(len(low)):
        for row in range(HIGH):
            boxes[box, LOW + row] = least_of(get(low, HIGH * box + row))
            boxes[box, HIGH + row] = most_of(get(high, HIGH * box + row))


@inline
def length(x: Floats, y: Floats, z: Floats) -> Floats:
    return fma(x, x, fma(y * Y_WEIGHT, y, z * Z_WEIGHT * z))


@inline
def gap(low: Floats, high: Floats, other_low: Floats, other_high: Floats) -> Floats:
    return least(most(most(low - other_high, other_low - high), 0.0), 2.0**40)


@inline
def reach_of(search: Search) -> Floats:
    return reinterpret(get(search.best, len(search.best) - 1) & -SLOTS)


@inline
def boxes_in_reach(search: Search, boxes: np.ndarray, row: int, leaf: int) -> int:
    """A bit for each of 32 boxes that the leaf's own box comes near enough to."""
    own, at, group, lane = search.leaves, row * BOX, leaf // LANES, leaf % LANES
    x = gap(get(boxes, at), get(boxes, at + HIGH), own[group, 0, lane], own[group, HIGH, lane])
    y = gap(get(boxes, at + 1), get(boxes, at + 5), own[group, 1, lane], own[group, 5, lane])
    z = gap(get(boxes, at + 2), get(boxes, at + 6), own[group, 2, lane], own[group, 6, lane])
    earlier = get(boxes, at + TURN) < own[group, HIGH + TURN, lane]
    return mask_of(length(x, y, z) < most_of(reach_of(search))) & mask_of(earlier)


@inline
def visit(search: Search, leaf: int, other: int, visits: int) -> int:
    """Offer the points of `other` to those of `leaf`, if its box is near enough to any of them."""
    points, best, queue = search.points, search.best, search.queue
    x, y, z = get(points, 4 * leaf), get(points, 4 * leaf + 1), get(points, 4 * leaf + 2)
    batch_start = floor(get(points, 4 * leaf + TURN) * (1 / LANES)) * LANES
    box, reach = search.leaves[other // LANES, :, other % LANES], reach_of(search)
    near = length(gap(x, x, box[0], box[4]), gap(y, y, box[1], box[5]), gap(z, z, box[2], box[6]))
    if visits == MAX_VISITS or not mask_of(near < reach) & mask_of(batch_start > box[TURN]):
        return visits
    search.visited[visits], queued = other, 0
    for lane in range(LANES):
        point = points[other, :, lane]
        distance = length(x - point[0], y - point[1], z - point[2])
        distance = where(batch_start > point[TURN], distance, FAR)
        put(queue, queued, reinterpret(distance) & -SLOTS | visits * LANES + lane)
        queued += mask_of(distance < reach) != 0
    put(queue, queued, NONE)
    for first in range(0, queued, 2):
        a, b = get(queue, first), get(queue, first + 1)
        a, b = least(a, b), most(a, b)
        for place in range(len(best)):
            held = get(best, place)
            put(best, place, least(held, a))
            held = most(held, a)
            a, b = least(held, b), most(held, b)
    return visits + 1


@kernel
def search_leaves(search: Search, turns: np.ndarray, neighbours: np.ndarray) -> None:
    rows = len(search.groups)
    for leaf in range(len(search.points)):
        for place in range(len(search.best)):
            put(search.best, place, NONE)
        visits = 0
        for other in range(max(leaf - 1, 0), min(leaf + 2, len(search.points))):
            visits = visit(search, leaf, other, visits)
        for step in range(rows):
            row = (leaf // LANES**2 + step) % rows
            groups = boxes_in_reach(search, search.groups, row, leaf)
            while groups:
                group = row * LANES + lowest_bit(groups)
                groups &= groups - 1
                leaves = boxes_in_reach(search, search.leaves, group, leaf)
                while leaves:
                    other = group * LANES + lowest_bit(leaves)
                    leaves &= leaves - 1
                    if abs(other - leaf) > 1:
                        visits = visit(search, leaf, other, visits)
        for lane in range(LANES):
            turn = turns[leaf * LANES + lane]
            found = turn - LANES  # with no neighbour at all, the point one batch back
            for place in range(len(search.best)):
                key = search.best[place, lane]
                if key < NONE:
                    slot = np.uint32(key & SLOTS - 1)
                    found = turns[search.visited[slot >> 5] * LANES + (slot & LANES - 1)]
                neighbours[turn, place] = found


@kernel
def fill_leaves(places: np.ndarray, turns: np.ndarray, points: np.ndarray) -> None:
    for index in range(len(turns)):
        for axis in range(3):
            points[index >> 5, axis, index & LANES - 1] = places[turns[index], axis]
        points[index >> 5, TURN, index & LANES - 1] = turns[index]


@kernel
def coarse_cells(places: np.ndarray, scale: float, cells: np.ndarray) -> None:
    for point in range(cells.shape[1]):
        for axis in range(3):
            cells[axis, point] = places[LANES + point, axis] * scale


def nearest_earlier(places: np.ndarray, count: int) -> np.ndarray:
    """`count` neighbours for each row of `places`, nearest first.

    `places` is in coding order and in whole batches, of which the first is a blank.
    """
    cells = np.empty((3, len(places) - LANES), np.int32)
    exponent = int(np.frexp(places.max())[1])
    coarse_cells(places, 2.0 ** (SORT_BITS - exponent), cells)
    turns = (stable_order(morton_codes(cells)) + LANES).astype(np.int32)
    points = aligned((len(turns) // LANES, 4, LANES))
    fill_leaves(places, turns, points)
    leaves = boxes_of(points, points)
    groups = boxes_of(leaves[:, :HIGH].copy(), leaves[:, HIGH:].copy())
    best, queue = aligned((count, LANES), np.int32), aligned((LANES + 1, LANES), np.int32)
    neighbours = aligned((len(places), count), np.int32)
    visited = np.empty(MAX_VISITS, np.int64)
    search_leaves(Search(points, leaves, groups, best, queue, visited), turns, neighbours)
    return neighbours
