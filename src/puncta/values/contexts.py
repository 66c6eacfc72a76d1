"""The two orders in which values are coded, each with the neighbours that it offers."""

from typing import NamedTuple

import numpy as np

from puncta.nn.lanes import LANES, aligned, whole_batches
from puncta.values.features import NEIGHBOURS, Context
from puncta.values.morton import stable_order
from puncta.values.nearest import nearest_earlier

PLACE_BITS = 20
UNIT_SAMPLE = 2048


class Route(NamedTuple):
    """`rows` gives the record coded at each turn after the blank batch.

    Turns that only fill the last batch repeat a record, and `counts` says how many in each batch
    do not.
    """

    context: Context
    rows: np.ndarray
    counts: np.ndarray


def places_of(positions: list[np.ndarray]) -> np.ndarray:
    """Positions as float32 rows from 0 to about 2 ** 20, scaled exactly, with no NaN."""
    columns = [np.asarray(column, np.float64) for column in positions]
    for axis, column in enumerate(columns):
        low, high = column.min(), column.max()
        if not -1e300 < low <= high < 1e300:
            usable = np.abs(column) < 1e300
            low = column[usable].min(initial=1e300)
            column = np.where(usable, column, low)
        columns[axis] = column - low
    scale = 2.0 ** (PLACE_BITS - max(np.frexp(max(map(np.max, columns)))[1], -900))
    places = np.zeros((len(columns[0]), 4), np.float32)
    for axis, column in enumerate(columns):
        # Rounding to 2 ** -10 keeps squared distances clear of denormals.
        places[:, axis] = np.rint(column * (scale * 1024)) / 1024
    return places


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
    return Route(Context(arranged, neighbours, turns, float(unit), along_records), rows, counts)


def through_space(places: np.ndarray) -> Route:
    """A diagonal sweep. Points that follow each other lie far apart, so they can share a batch."""
    x, y, z, _ = places.T
    order = stable_order(((4 * x + 2 * y + z) * 1024).astype(np.int64))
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
