"""Cuts a cloud into tiles. Where order is free they are compact boxes, gathered on disk."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np

from puncta.cloud import position_fields
from puncta.codec.records import joined, most_in_tile, opaque, run_size, take
from puncta.codec.sources import CloudSource
from puncta.formats.reader import Reader

SAMPLE_A_TILE = 4096
FULLEST = 0.95  # of a tile, by the sample, which leaves room for the sample's error
PLANNED = 0.88  # the rest lets a cut move to a round number
FARTHEST = 1e30


class Cut(NamedTuple):
    """Points under `plane` go to `low`. A side is another cut, or a bucket's number."""

    axis: int
    plane: float
    low: "Cut | int"
    high: "Cut | int"


@np.errstate(all="ignore")
def places_of(records: np.ndarray) -> np.ndarray:
    """3 x n. Points without a position gather in one corner."""
    places = np.array([records[name] for name in position_fields(records.dtype) or ()], np.float64)
    return np.fmin(np.fmax(places, -FARTHEST), FARTHEST)


def roundest(low: float, high: float) -> float:
    """The multiple of the largest power of two that is over `low` and at most `high`."""
    unit = 2.0 ** math.frexp(max(abs(low), abs(high)))[1]
    while (plane := math.floor(high / unit) * unit) <= low:
        unit /= 2
    return plane


def plan(sample: np.ndarray, room: float, numbers: Iterator[int]) -> Cut | int:
    """`room` is how many points of the sample stand for a full tile."""
    count = sample.shape[1]
    if count <= FULLEST * room:
        return next(numbers)
    tiles = math.ceil(count / (PLANNED * room))
    axes = np.sort(sample, axis=1)
    # By the bulk, so that outliers do not choose the axis, and failing that by the whole.
    widths = axes[:, -1 - count // 16] - axes[:, count // 16]
    axis = int((widths if widths.any() else axes[:, -1] - axes[:, 0]).argmax())
    along, middle = axes[axis], count * (tiles // 2) // tiles
    if along[0] == along[-1]:
        return next(numbers)
    slack = int((FULLEST - PLANNED) * room) // 2
    low, high = along[max(middle - slack, 0)], along[min(middle + slack, count - 1)]
    if low == high:  # a crowded plane, which goes whole to one side
        low, high = (
            (low, along[along > low][0]) if low == along[0] else (along[along < low][-1], low)
        )
    is_low = sample[axis] < (plane := roundest(low, high))
    return Cut(axis, plane, *(plan(sample[:, side], room, numbers) for side in (is_low, ~is_low)))


def planes_of(cut: Cut | int) -> list[tuple[int, float]]:
    return [] if isinstance(cut, int) else [cut[:2], *planes_of(cut.low), *planes_of(cut.high)]


def dealt(cut: Cut | int, places: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each bucket in turn."""
    if isinstance(cut, int):
        yield rows
        return
    is_low = places[cut.axis].take(rows) < cut.plane
    yield from dealt(cut.low, places, rows[is_low])
    yield from dealt(cut.high, places, rows[~is_low])


class Buckets(Sequence[np.ndarray]):
    """The tiles' records. Within a tile they keep their order."""

    def __init__(self, reader: Reader | CloudSource, file: IO[bytes], keeps_rows: bool) -> None:
        self._file, self._dtype = file, reader.dtype
        most, rng = most_in_tile(reader.dtype), np.random.default_rng(0)
        share, sample, sizes = min(SAMPLE_A_TILE / most, 1), [], []
        for run in reader.runs(most):
            file.write(opaque(run).data)
            sizes.append(len(run))
            rows = rng.choice(len(run), math.ceil(share * len(run)), replace=False)
            sample.append(places_of(take(run, rows)))
        cuts = plan(np.concatenate(sample, axis=1), share * most, iter(range(reader.count)))
        self.planes = planes_of(cuts)

        # Each run is put in order of bucket where it lies, so a bucket is a piece of every run.
        counts, sources = [], []
        for first, size in zip(range(0, reader.count, most), sizes, strict=True):
            run = self._read(first, size)
            pieces = list(dealt(cuts, places_of(run), np.arange(size)))
            file.seek(first * run.itemsize)
            file.write(opaque(take(run, np.concatenate(pieces))).data)
            counts.append(list(map(len, pieces)))
            sources.append([first + rows for rows in pieces] if keeps_rows else [])
        lengths = np.array(counts)
        starts = (lengths.cumsum() - lengths.ravel()).reshape(lengths.shape)
        self._tiles = [
            tile for pair in zip(starts.T, lengths.T, strict=True) for tile in fitted(*pair, most)
        ]
        by_bucket = (rows for bucket in zip(*sources, strict=True) for rows in bucket)
        self.source_rows = np.concatenate([np.arange(0), *by_bucket])
        """With `keeps_rows`, where in the source each record of each tile was."""

    def _read(self, first: int, count: int) -> np.ndarray:
        self._file.seek(first * self._dtype.itemsize)
        return np.frombuffer(self._file.read(count * self._dtype.itemsize), self._dtype)

    def __len__(self) -> int:
        return len(self._tiles)

    def __getitem__(self, number: int) -> np.ndarray:  # type: ignore[override]
        return joined((self._read(*piece) for piece in self._tiles[number]), self._dtype)


def fitted(starts: np.ndarray, lengths: np.ndarray, most: int) -> Iterator[list[tuple[int, int]]]:
    """A bucket's pieces as tiles: one, unless no plane could part its points."""
    tile: list[tuple[int, int]] = []
    for piece in zip(starts[lengths > 0].tolist(), lengths[lengths > 0].tolist(), strict=True):
        if sum(length for _, length in tile) + piece[1] > most:
            yield tile
            tile = []
        tile.append(piece)
    if tile:
        yield tile


class Tiling(NamedTuple):
    runs: Iterable[np.ndarray]
    source_rows: np.ndarray | None = None
    """Where each record was, if that was asked for and they have left their runs."""
    planes: Sequence[tuple[int, float]] = ()
    """Between the tiles, each as an axis and a place along it."""


@contextmanager
def tiled(reader: Reader | CloudSource, is_free: bool, keeps_rows: bool) -> Iterator[Tiling]:
    """If order `is_free` and there are positions, the runs are a sequence."""
    size = run_size(reader.count, reader.dtype)
    if not (is_free and position_fields(reader.dtype)):
        yield Tiling(reader.runs(size))
    elif size >= reader.count:
        yield Tiling(list(reader.runs(size)))
    else:
        with tempfile.TemporaryFile() as file:
            buckets = Buckets(reader, file, keeps_rows)
            yield Tiling(buckets, buckets.source_rows if keeps_rows else None, buckets.planes)
