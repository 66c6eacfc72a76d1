"""What is looked at: a file, a stream or a folder, as frames that are thinned on the way in."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

import puncta
from puncta import formats
from puncta.api.inputs import files_of
from puncta.cloud import Cloud
from puncta.codec.names import is_stream
from puncta.codec.records import joined, most_in_tile, take
from puncta.errors import FormatError

HELD_FRAMES = 4
FARTHEST = 1e30


class Sample(NamedTuple):
    cloud: Cloud
    positions: np.ndarray
    """n x 3 float64, all finite."""
    total: int
    """The points of the frame."""


class Subject:
    def __init__(self, path: Path, most_points: int) -> None:
        self.path, self._most = path, most_points
        self._stream = puncta.open(path) if is_stream(path) and not path.is_dir() else None
        self._files = [] if self._stream is not None else files_of(path)
        self.frames = len(self._files or self._stream or ())
        if not self.frames:
            raise FormatError(f"{path}: it has no frames")
        self.sample = lru_cache(HELD_FRAMES)(self._sample)
        self.errors = lru_cache(HELD_FRAMES)(self._errors)

    def _chunks(self, frame: int) -> Iterator[tuple[Cloud, np.ndarray, np.ndarray]]:
        """Each with its usable positions, and their rows."""
        for cloud in self._clouds(min(frame, self.frames - 1)):
            if not cloud.has_positions:
                raise FormatError(f"{self.path}: it has no x, y and z")
            with np.errstate(all="ignore"):
                positions = cloud.positions.astype(np.float64)
            rows = np.flatnonzero((np.abs(positions) < FARTHEST).all(axis=1))
            yield cloud, positions[rows], rows

    def _clouds(self, frame: int) -> Iterator[Cloud]:
        if self._stream is not None:
            yield from self._stream.chunks() if self.frames == 1 else [self._stream[frame]]
            return
        with formats.open_reader(self._files[frame]) as reader:
            for run in reader.runs(most_in_tile(reader.dtype)):
                yield Cloud.from_records(run, reader.layout)

    def _sample(self, frame: int) -> Sample:
        """Each point draws a lot, and the lowest stay, so that the total need not be known."""
        rng, total = np.random.default_rng(0), 0
        kept, places, lots = Cloud([]), np.zeros((0, 3)), np.zeros(0)
        for cloud, positions, rows in self._chunks(frame):
            runs = [kept.records] * bool(total) + [take(cloud.records, rows)]
            records, total = joined(runs, cloud.records.dtype), total + len(cloud)
            places = np.concatenate([places, positions])
            lots = np.concatenate([lots, rng.random(len(rows))])
            if len(lots) > self._most:
                rows = np.sort(np.argpartition(lots, self._most)[: self._most])
                records, places, lots = take(records, rows), places[rows], lots[rows]
            kept = Cloud.from_records(records, cloud.layout)
        return Sample(kept, places, total)

    def _errors(self, frame: int, original: "Subject") -> np.ndarray:
        """From each point of the sample to the nearest of all the original's."""
        positions = self.sample(frame).positions
        least = np.full(len(positions), np.inf)
        for _, theirs, _ in original._chunks(frame):
            if len(theirs):
                outside = positions - positions.clip(theirs.min(axis=0), theirs.max(axis=0))
                rows = np.flatnonzero(np.linalg.norm(outside, axis=1) < least)
                tree = KDTree(theirs, balanced_tree=False, compact_nodes=False)
                least[rows] = np.minimum(least[rows], tree.query(positions[rows], workers=-1)[0])
        return least

    def label(self, frame: int) -> str:
        sample, name = self.sample(frame), self.path.resolve().name
        shown = f"{len(sample.cloud):,} of " * (len(sample.cloud) < sample.total)
        place = f", frame {min(frame, self.frames - 1)}" * (self.frames > 1)
        printable = "".join(letter if letter.isprintable() else "?" for letter in name)
        return f"{printable}{place}: {shown}{sample.total:,} points"
