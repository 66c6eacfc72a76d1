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
from puncta.nn.memory import get, get_lane, put
from puncta.values.morton import morton_codes, stable_order

MAX_VISITS = 64  # leaves that one leaf looks at, which bounds the time on any cloud
SLOTS = MAX_VISITS * LANES
FAR = 2.0**100
NONE = int(np.float32(FAR).view(np.int32))
REACH_RATIO = 3.1  # of squared distances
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
    reach: np.ndarray  # of each lane, and of the whole leaf
    own: np.ndarray  # the box of the leaf that is searching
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
def renew_reach(search: Search) -> None:
    """How far each lane still looks. One with no near neighbours must not hold up all the rest."""
    reach = reinterpret(get(search.best, len(search.best) - 1) & -SLOTS)
    reach = least(reach, least_of(where(reach > 0.0, reach, FAR)) * REACH_RATIO)
    put(search.reach, 0, reach)
    put(search.reach, 1, most_of(reach))


@inline
def in_reach(search: Search, boxes: np.ndarray, low: int, high: int) -> int:
    """A bit for each of 32 boxes, given by their first rows, that the leaf's box comes near."""
    own = search.own
    x = gap(get(boxes, low), get(boxes, high), own[LOW], own[HIGH])
    y = gap(get(boxes, low + 1), get(boxes, high + 1), own[LOW + 1], own[HIGH + 1])
    z = gap(get(boxes, low + 2), get(boxes, high + 2), own[LOW + 2], own[HIGH + 2])
    earlier = get(boxes, low + TURN) < own[HIGH + TURN]
    return mask_of(length(x, y, z) < get(search.reach, 1)) & mask_of(earlier)


@inline
def visit(search: Search, leaf: int, other: int, visits: int) -> int:
    """Offer the points of `other` to those of `leaf`, if its box is near enough to any of them."""
    points, best, queue = search.points, search.best, search.queue
    x, y, z = get(points, 4 * leaf), get(points, 4 * leaf + 1), get(points, 4 * leaf + 2)
    batch_start = floor(get(points, 4 * leaf + TURN) * (1 / LANES)) * LANES
    box, reach = search.leaves[other // LANES, :, other % LANES], get(search.reach, 0)
    near = length(gap(x, x, box[0], box[4]), gap(y, y, box[1], box[5]), gap(z, z, box[2], box[6]))
    if visits == MAX_VISITS or not mask_of(near < reach) & mask_of(batch_start > box[TURN]):
        return visits
    search.visited[visits], queued = other, 0
    offered = in_reach(search, points, 4 * other, 4 * other)
    while offered:
        lane = lowest_bit(offered)
        offered &= offered - 1
        distance = length(
            x - get_lane(points, 4 * other, lane),
            y - get_lane(points, 4 * other + 1, lane),
            z - get_lane(points, 4 * other + 2, lane),
        )
        distance = where(batch_start > get_lane(points, 4 * other + TURN, lane), distance, FAR)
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
    renew_reach(search)
    return visits + 1


@kernel
def search_leaves(search: Search, turns: np.ndarray, neighbours: np.ndarray) -> None:
    rows = len(search.groups)
    for leaf in range(len(search.points)):
        for place in range(len(search.best)):
            put(search.best, place, NONE)
        for row in range(BOX):
            search.own[row] = search.leaves[leaf // LANES, row, leaf % LANES]
        put(search.reach, 0, FAR)
        put(search.reach, 1, FAR)
        visits = visit(search, leaf, leaf, 0)
        for step in range(rows):
            row = (leaf // LANES**2 + step) % rows
            groups = in_reach(search, search.groups, row * BOX, row * BOX + HIGH)
            while groups:
                group = row * LANES + lowest_bit(groups)
                groups &= groups - 1
                leaves = in_reach(search, search.leaves, group * BOX, group * BOX + HIGH)
                while leaves:
                    other = group * LANES + lowest_bit(leaves)
                    leaves &= leaves - 1
                    if other != leaf:
                        visits = visit(search, leaf, other, visits)
        for lane in range(LANES):
            turn = turns[leaf * LANES + lane]
            found = turn - LANES  # with no neighbour at all, the point one batch back
            for place in range(len(search.best)):
                key = get_lane(search.best, place, lane)
                if key < NONE:
                    other = search.visited[(key & SLOTS - 1) >> 5]
                    found = get_lane(turns, other, key & LANES - 1)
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
    search_leaves(
        Search(points, leaves, groups, best, aligned((2, LANES)), aligned(BOX), queue, visited),
        turns,
        neighbours,
    )
    return neighbours
