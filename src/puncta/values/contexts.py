"""The two orders in which values are coded, each with the neighbours that it offers."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from puncta.jit import kernel
from puncta.nn.lanes import LANES, aligned, whole_batches
from puncta.values.bits import bulk_of
from puncta.values.features import NEIGHBOURS, Context
from puncta.values.further import Surroundings, surroundings_of
from puncta.values.morton import stable_order
from puncta.values.nearest import nearest_earlier

PLACE_BITS, PLACE_STEPS = 20, 1024
LARGEST_POSITION = 1e300
SMALLEST_EXPONENT = -60  # of an extent, so that denormals count for nothing
UNIT_SAMPLE = 2048


class Route(NamedTuple):
    """`rows` gives the record coded at each turn after the blank batch.

    Turns that only fill the last batch repeat a record, and `counts` says how many in each batch
    do not.
    """

    context: Context
    rows: np.ndarray
    counts: np.ndarray
    surroundings: Callable[[], Surroundings]  # found when first needed


@np.errstate(all="ignore")
def places_of(positions: list[np.ndarray]) -> np.ndarray:
    """Positions as float32 rows from 0 to 2 ** 20, scaled exactly. Outliers are drawn in."""
    bulks = [bulk_of(column, LARGEST_POSITION) for column in positions]
    margin = max(high - low for low, high in bulks)
    exponent = max(int(np.frexp(3 * margin)[1]), SMALLEST_EXPONENT)
    places = np.zeros((len(positions[0]), 4), np.float32)
    for axis, (low, high) in enumerate(bulks):
        column = positions[axis].astype(np.float64)
        fill_axis(column, low - margin, high + margin, 2.0 ** (PLACE_BITS - exponent), places, axis)
    return places


@kernel
def fill_axis(
    column: np.ndarray, low: float, high: float, scale: float, places: np.ndarray, axis: int
) -> None:
    for row in range(len(column)):
        value = min(column[row], high) if column[row] > low else low  # NaN goes to `low`
        # Whole steps keep squared distances clear of denormals.
        places[row, axis] = int((value - low) * (scale * PLACE_STEPS)) / PLACE_STEPS


def route_of(
    places: np.ndarray, rows: np.ndarray, counts: np.ndarray, neighbours: np.ndarray | None
) -> Route:
    arranged = aligned((LANES + len(rows), 4))
    np.take(places, rows, 0, arranged[LANES:], "clip")
    along_records = neighbours is not None
    if neighbours is None:
        neighbours = nearest_earlier(arranged, NEIGHBOURS)
    sample = slice(LANES, None, len(rows) // UNIT_SAMPLE + 1)
    x, y, z, _ = np.square(arranged[sample] - arranged[neighbours[sample, 0]]).T
    gaps = np.sort((x + y + z)[x + y + z > 0])
    unit = 1 / np.sqrt(float(gaps[len(gaps) // 2])) if len(gaps) else 1.0
    turns = np.arange(len(arranged), dtype=np.int32)
    context = Context(arranged, neighbours, turns, float(unit), along_records)
    return Route(context, rows, counts, cache(partial(surroundings_of, arranged)))


def through_space(places: np.ndarray) -> Route:
    """A diagonal sweep. Points that follow each other lie far apart, so they can share a batch."""
    x, y, z, _ = places.T
    order = stable_order(((4 * x + 2 * y + z) * PLACE_STEPS).astype(np.int64))
    counts = np.full(whole_batches(len(order)), LANES)
    spare = -len(order) % LANES
    counts[-1] -= spare
    return route_of(places, np.concatenate([order, np.repeat(order[-1], spare)]), counts, None)


def along_records(count: int, places: np.ndarray | None) -> Route:
    """Each lane follows its own stretch of the file. Without places, records are evenly spaced."""
    if places is None:
        places = np.zeros((count, 4), np.float32)
        places[:, 0] = np.arange(count)
    length = whole_batches(count)
    rows = np.arange(length)[:, None] + length * np.arange(LANES)
    lags = LANES * np.arange(1, NEIGHBOURS + 1, dtype=np.int32)
    turns = np.arange(LANES * (length + 1), dtype=np.int32)[:, None]
    neighbours = np.maximum(turns - lags, 0)
    return route_of(places, np.minimum(rows, count - 1).ravel(), (rows < count).sum(1), neighbours)
