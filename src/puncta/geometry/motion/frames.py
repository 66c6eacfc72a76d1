"""What the motion search first asks of a frame: its span, its spacing and its brightness."""

import math
from typing import NamedTuple

import numpy as np

from puncta.formats.colour import SPELLINGS
from puncta.geometry.lossy import Bounds
from puncta.geometry.motion.lattice import WIDEST, Box, codes_at, occupied, span_of
from puncta.values.bits import spread_sample
from puncta.values.morton import run_starts

FEWEST_POINTS = 64
STRAYS = 200  # one point in so many may lie far from the rest
SURFACE_FILL = 2.2  # points to a cell of two units, from which they count as a surface
GLANCE = 32768
LUMA_WEIGHTS = 0.2126, 0.7152, 0.0722


class Frame(NamedTuple):
    records: np.ndarray
    places: np.ndarray

    def lumas(self) -> np.ndarray | None:
        """From 0 to 255."""
        dtype = self.records.dtype
        names = {name.lower(): name for name in dtype.names or () if dtype[name].kind in "fiu"}
        spelling = next((each for each in SPELLINGS if set(each) <= names.keys()), None)
        if spelling is None:
            return None
        lumas = np.zeros(len(self.records), np.float32)
        for name, weight in zip(spelling, LUMA_WEIGHTS, strict=True):
            lumas += self.records[names[name]].astype(np.float32) * np.float32(weight)
        if not 0 < (brightest := float(np.abs(lumas).max())) < 65536:
            return None
        return lumas * np.float32(255 if brightest < 1.01 else 1 if brightest < 256 else 1 / 257)

    def bulk_span(self) -> tuple[np.ndarray, np.ndarray]:
        """The span, less any points that lie far from the rest."""
        sample, (low, high) = spread_sample(self.places.T), span_of(self.places)
        if not len(sample := np.sort(sample[~np.isnan(sample[:, 0])], axis=0)):
            return low, high
        first, last = sample[len(sample) // STRAYS], sample[-1 - len(sample) // STRAYS]
        room = (last - first).max()
        return np.fmax(low, first - room), np.fmin(high, last + room)

    def unit(self, low: np.ndarray, high: np.ndarray) -> float:
        """The step of its grid, or some power of two, doubled until its points form a surface."""
        least = float((high - low).max()) / WIDEST * 4
        step = Bounds.of(np.ascontiguousarray(spread_sample(self.places.T).T), False).step
        box = Box(low, high, step if step >= least else 2.0 ** math.ceil(math.log2(least)))
        glance = np.ascontiguousarray(self.places[:, len(self.records) // 2 :][:, :GLANCE])
        if glance.shape[1] == GLANCE and not doublings(box, glance):
            return box.unit
        return box.unit * 2.0 ** doublings(box, self.places)


def doublings(box: Box, places: np.ndarray) -> int:
    cells, count = occupied(codes_at(box.ticks(places), 0), 0), 0
    while len(cells) > FEWEST_POINTS:
        parents = (cells >> 3)[run_starts(cells >> 3)]
        if len(cells) >= SURFACE_FILL * len(parents):
            break
        cells, count = parents, count + 1
    return count
