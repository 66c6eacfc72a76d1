"""Finds each point's nearest neighbours among those coded in earlier batches, or in another cloud.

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
AFTER_ALL = 2.0**30  # a turn
LOW, HIGH, TURN = 0, 4, 3  # rows of a box, each followed by y and z; a point is a box's low half
BOX = 8
# Slightly unequal axes settle ties on a lattice the same way everywhere.
Y_WEIGHT, Z_WEIGHT = 1.02, 1.01


class Leaves(NamedTuple):
    points: np.ndarray  # leaf, (x, y, z, turn), lane; the turn is a point's place in coding order
    boxes: np.ndarray  # group, box, lane
    turns: np.ndarray


class Search(NamedTuple):
    seekers: Leaves
    sought: Leaves
    firsts: np.ndarray  # for each leaf that seeks, the one to visit first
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
    own, points = search.seekers.points, search.sought.points
    best, queue = search.best, search.queue
    x, y, z = get(own, 4 * leaf), get(own, 4 * leaf + 1), get(own, 4 * leaf + 2)
    batch_start = floor(get(own, 4 * leaf + TURN) * (1 / LANES)) * LANES
    box, reach = search.sought.boxes[other // LANES, :, other % LANES], get(search.reach, 0)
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
def search_leaves(search: Search, neighbours: np.ndarray) -> None:
    seekers, sought, rows = search.seekers, search.sought, len(search.groups)
    for leaf in range(len(seekers.points)):
        for place in range(len(search.best)):
            put(search.best, place, NONE)
        for row in range(BOX):
            search.own[row] = seekers.boxes[leaf // LANES, row, leaf % LANES]
        put(search.reach, 0, FAR)
        put(search.reach, 1, FAR)
        first = search.firsts[leaf]
        visits = visit(search, leaf, first, 0)
        for step in range(rows):
            row = (first // LANES**2 + step) % rows
            groups = in_reach(search, search.groups, row * BOX, row * BOX + HIGH)
            while groups:
                group = row * LANES + lowest_bit(groups)
                groups &= groups - 1
                leaves = in_reach(search, sought.boxes, group * BOX, group * BOX + HIGH)
                while leaves:
                    other = group * LANES + lowest_bit(leaves)
                    leaves &= leaves - 1
                    if other != first:
                        visits = visit(search, leaf, other, visits)
        for lane in range(LANES):
            turn = seekers.turns[leaf * LANES + lane]
            found = max(turn - LANES, 0)  # with no neighbour at all, the point one batch back
            for place in range(len(search.best)):
                key = get_lane(search.best, place, lane)
                if key < NONE:
                    other = search.visited[(key & SLOTS - 1) >> 5]
                    found = get_lane(sought.turns, other, key & LANES - 1)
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
            cells[axis, point] = places[point, axis] * scale


def codes_of(places: np.ndarray, top: float) -> np.ndarray:
    cells = np.empty((3, len(places)), np.int32)
    coarse_cells(places, 2.0 ** (SORT_BITS - int(np.frexp(top)[1])), cells)
    return morton_codes(cells)


def leaves_of(places: np.ndarray, order: np.ndarray) -> Leaves:
    """The last point is repeated to fill its leaf."""
    turns = np.pad(order.astype(np.int32), (0, -len(order) % LANES), "edge")
    points = aligned((len(turns) // LANES, 4, LANES))
    fill_leaves(places, turns, points)
    return Leaves(points, boxes_of(points, points), turns)


def seek(seekers: Leaves, sought: Leaves, firsts: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    groups = boxes_of(sought.boxes[:, :HIGH].copy(), sought.boxes[:, HIGH:].copy())
    best, queue = (aligned((rows, LANES), np.int32) for rows in (neighbours.shape[1], LANES + 1))
    scratch = best, aligned((2, LANES)), aligned(BOX), queue, np.empty(MAX_VISITS, np.int64)
    search_leaves(Search(seekers, sought, firsts, groups, *scratch), neighbours)
    return neighbours


def nearest_earlier(places: np.ndarray, count: int) -> np.ndarray:
    """`count` neighbours for each row of `places`, nearest first.

    `places` is in coding order and in whole batches, of which the first is a blank.
    """
    leaves = leaves_of(places, stable_order(codes_of(places[LANES:], places.max())) + LANES)
    neighbours = aligned((len(places), count), np.int32)
    return seek(leaves, leaves, np.arange(len(leaves.points)), neighbours)


def nearest_among(places: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """`count` rows of `others` for each row of `places`, and zeros up to a whole batch."""
    top = max(places.max(), others.max())
    codes, other_codes = codes_of(places, top), codes_of(others, top)
    seekers = leaves_of(places, stable_order(codes))
    sought = leaves_of(others, stable_order(other_codes))
    seekers.points[:, TURN] = seekers.boxes[:, HIGH + TURN] = AFTER_ALL
    middles = codes[seekers.turns[LANES // 2 :: LANES]]
    firsts = np.searchsorted(other_codes[sought.turns[LANES::LANES]], middles, "right")
    return seek(seekers, sought, firsts, aligned((len(seekers.turns), count), np.int32))
