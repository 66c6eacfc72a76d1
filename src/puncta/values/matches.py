"""Finds where a tile's points were in the frame before, and carries values over from there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.functions import flush
from puncta.nn.lanes import LANES, Floats, aligned, floats, fma, least, most, whole_batches
from puncta.nn.memory import RECORD, gather, get, get_lane, put
from puncta.values.bits import bulk_of
from puncta.values.contexts import LARGEST_POSITION, places_of
from puncta.values.nearest import nearest_among
from puncta.values.reference import Reference

NEAREST = 6  # the farthest of them only sets the scale
MARGIN = 1 / 32  # of a tile's extent: points of the frame before that lie farther out are ignored
STILL, BLEND = 0.002, 16.0  # the gap under which a point is copied, and how soon others join in
GAP = RECORD - 1


class Matches(NamedTuple):
    """A point's *gap* is 0 where it stands on a point of the frame before, and 1 far from all."""

    rows: np.ndarray  # the records of the frame before that take part
    nearest: np.ndarray  # point, neighbour: numbers among those
    weights: np.ndarray  # batch, neighbour, lane; the gap is in the last neighbour's place
    points: int

    def blended(self, table: np.ndarray, result: np.ndarray) -> None:
        """From three floats for each of `rows`, find three and the gap for each point."""
        blend(self, table, result, aligned((RECORD, LANES)))


def by_row(rows: np.ndarray) -> Matches:
    """Each record follows the one in its own row."""
    weights = aligned((whole_batches(len(rows)), 2, LANES))
    weights[:, 0] = 1
    own = np.arange(len(weights) * LANES, dtype=np.int32).clip(max=len(rows) - 1)
    return Matches(rows, np.repeat(own, 2).reshape(-1, 2), weights, len(rows))


@np.errstate(all="ignore")
def by_place(positions: Sequence[np.ndarray], reference: Reference) -> Matches | None:
    """None if the frame before has no point near these."""
    bulks = (bulk_of(column, LARGEST_POSITION) for column in positions)
    margin = MARGIN * max(high - low for low, high in bulks)
    is_near = np.ones(len(reference.records), np.bool_)
    for column, before in zip(positions, reference.places, strict=True):
        is_near &= before >= float(np.fmin.reduce(column)) - margin
        is_near &= before <= float(np.fmax.reduce(column)) + margin
    if not len(rows := np.flatnonzero(is_near)):
        return None
    count, pairs = len(positions[0]), zip(positions, reference.places, strict=True)
    places = places_of([np.concatenate([own, before.take(rows)]) for own, before in pairs])
    nearest = nearest_among(places[:count], places[count:], NEAREST)
    weights = aligned((whole_batches(count), NEAREST, LANES))
    points = np.arange(len(nearest), dtype=np.int32).clip(max=count - 1)
    weigh(places, points, places[count:], nearest, weights)
    return Matches(rows, nearest, weights, count)


@inline
def squared_distance(here: tuple[Floats, ...], there: tuple[Floats, ...]) -> Floats:
    x, y, z = there[0] - here[0], there[1] - here[1], there[2] - here[2]
    return fma(x, x, fma(y, y, z * z))


@kernel
def weigh(
    places: np.ndarray,
    points: np.ndarray,
    before: np.ndarray,
    nearest: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Weights fall from the nearest point to the farthest, so they need no unit of length."""
    for batch in range(len(weights)):
        here, row = gather(places, points, batch * LANES, 1), batch * NEAREST
        low, high = floats(np.inf), floats(1e-9)
        for k in range(NEAREST):
            distance = squared_distance(here, gather(before, nearest, row * LANES + k, NEAREST))
            low, high = least(low, distance), most(high, distance)
            put(weights, row + k, distance)
        gap, scale = most(low / high - STILL, 0.0), 1.0 / fma(high, 1.001, -low)
        share, total = least(gap * BLEND, 1.0), floats(1.0)
        put(weights, row, 1.0)
        for k in range(1, NEAREST - 1):
            put(weights, row + k, flush((high - get(weights, row + k)) * scale * share))
            total += get(weights, row + k)
        for k in range(NEAREST - 1):
            put(weights, row + k, get(weights, row + k) / total)
        put(weights, row + NEAREST - 1, gap)


@kernel
def blend(matches: Matches, table: np.ndarray, result: np.ndarray, work: np.ndarray) -> None:
    width = matches.nearest.shape[1]
    for batch in range(len(matches.weights)):
        a, b, c, row = floats(0.0), floats(0.0), floats(0.0), batch * width
        for k in range(width - 1):
            weight = get(matches.weights, row + k)
            there = gather(table, matches.nearest, row * LANES + k, width)
            a, b, c = fma(weight, there[0], a), fma(weight, there[1], b), fma(weight, there[2], c)
        for column, value in enumerate((a, b, c, get(matches.weights, row + width - 1))):
            put(work, column, value)
        for lane in range(min(LANES, matches.points - batch * LANES)):
            for column in range(RECORD):
                result[batch * LANES + lane, column] = get_lane(work, column, lane)
