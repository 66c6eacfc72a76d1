"""A coarse view of a cloud: one point for each occupied cell of an octree's level."""

import math

import numpy as np

from puncta.attributes.groups import find_groups
from puncta.cloud import Cloud, Layout, frame_of
from puncta.codec.records import take
from puncta.stream.index import Box

MOST_LEVELS = 21  # three cell numbers share an int64


class Preview:
    def __init__(self, box: Box, level: int, layout: Layout | None) -> None:
        """The octree's root is the least cube over `box` whose side is a power of two."""
        self._low, self._layout, self._level = np.array(box[:3]), layout, level
        half = max(high / 2 - low / 2 for low, high in zip(box[:3], box[3:], strict=True))
        self._cell = math.ldexp(1, min(max(math.frexp(half)[1] + 1 - level, -1000), 1000))
        self.stored_cell = self._cell / max(map(abs, frame_of(layout).scale))
        self._seen = np.zeros(0, np.int64)

    @np.errstate(all="ignore")
    def thinned(self, run: np.ndarray) -> np.ndarray:
        """For each cell that no earlier run had, its most central point, in its mean colour."""
        places = (Cloud.from_records(run, self._layout).positions - self._low).T / self._cell
        rows = np.flatnonzero(np.isfinite(places).all(axis=0))
        places = places.take(rows, axis=1) if len(rows) < len(run) else places
        x, y, z = places.clip(0, (1 << self._level) - 1).astype(np.int64)
        cells, owners, counts = _grouped((x << MOST_LEVELS | y) << MOST_LEVELS | z)

        def means(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, values, len(cells)) / counts

        apart = sum(np.square(axis - means(axis)[owners]) for axis in places)
        least, nearest = np.full(len(cells), np.inf), np.zeros(len(cells), np.int64)
        np.minimum.at(least, owners, apart)
        is_nearest = apart == least[owners]
        np.maximum.at(nearest, owners[is_nearest], rows[is_nearest])
        result = take(run, nearest)
        for group in find_groups(run.dtype):
            if group.space.is_colour and not np.any(group.not_bytes(run)):
                for own, every in zip(group.columns(result)[0], group.columns(run)[0], strict=True):
                    mean = means(every[rows])
                    own[:] = mean if own.dtype.kind == "f" else np.rint(mean)
        is_new = ~np.isin(cells, self._seen, assume_unique=True)
        self._seen = np.concatenate([self._seen, cells[is_new]])
        return take(result, np.flatnonzero(is_new))


def _grouped(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `np.unique`, which is slow to sort the long runs of one cell that decoded points have."""
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    cells, owners = np.unique(keys[starts], return_inverse=True)
    owners = owners.repeat(np.diff(starts, append=len(keys)))
    return cells, owners, np.bincount(owners, minlength=len(cells))
