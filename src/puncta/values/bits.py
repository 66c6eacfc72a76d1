"""Columns as bit patterns, and the small arrays that describe them."""

import numpy as np

from puncta.stream import zstd
from puncta.stream.wire import Cursor, blob, varint

RUNS, RUN = 16, 1024
SAMPLE = 1 << 14
OUTLIERS = 500  # one value in this many, at each end


def bits_of(column: np.ndarray) -> np.ndarray:
    return column.view(f"<u{column.itemsize}")


def ordinals(column: np.ndarray) -> np.ndarray:
    """Unsigned integers in the order of the values, one for each bit pattern."""
    bits = bits_of(column)
    top = bits.dtype.type(1 << 8 * column.itemsize - 1)
    if column.dtype.kind == "f":
        return bits ^ (-(bits >> 8 * column.itemsize - 1) | top)
    return bits ^ top if column.dtype.kind == "i" else bits


def from_ordinals(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    bits = numbers.astype(f"<u{dtype.itemsize}")
    top = bits.dtype.type(1 << 8 * dtype.itemsize - 1)
    if dtype.kind == "f":
        return np.where(bits & top, bits ^ top, ~bits).view(dtype)
    return (bits ^ top if dtype.kind == "i" else bits).view(dtype)


def deviations(column: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """How many representable values lie between. It wraps, so `deviated` always undoes it."""
    return (ordinals(column) - ordinals(guess)).view(f"<i{column.itemsize}")


def deviated(guess: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return from_ordinals(ordinals(guess) + bits_of(steps), guess.dtype)


def spread_sample(column: np.ndarray) -> np.ndarray:
    return column[:: len(column) // SAMPLE + 1]


def bulk_of(column: np.ndarray, limit: float) -> tuple[float, float]:
    """The range of all but the outermost few of the values under `limit` in size."""
    sample = spread_sample(column).astype(np.float64)
    sample = np.sort(sample[np.abs(sample) < limit])
    skipped = len(sample) // OUTLIERS
    return (float(sample[skipped]), float(sample[-1 - skipped])) if len(sample) else (0.0, 0.0)


def runs_of(column: np.ndarray) -> np.ndarray:
    """A sample that keeps records next to their neighbours in the file."""
    stride = len(column) // RUNS
    if stride <= RUN:
        return column
    return np.concatenate([column[run * stride :][:RUN] for run in range(RUNS)])


def filled(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """With the last usable value in each gap, which costs next to nothing to code."""
    rows = np.maximum.accumulate(np.where(usable, np.arange(len(values)), usable.argmax()))
    return np.where(usable, values, 0)[rows]


def roughness(steps: np.ndarray) -> float:
    """About the bits that each would take."""
    return float(np.frexp(steps)[1].mean()) if len(steps) else 0.0


def pack_array(array: np.ndarray) -> bytes:
    """A byte plane at a time, through zstd."""
    if not len(array):
        return varint(0)
    planes = np.ascontiguousarray(array).view(np.uint8).reshape(len(array), -1).T
    return varint(len(array)) + blob(zstd.pack(planes.tobytes()))


def read_array(cursor: Cursor, dtype: np.dtype | str, most: int) -> np.ndarray:
    count, width = cursor.varint(most), np.dtype(dtype).itemsize
    planes = np.frombuffer(zstd.unpack(cursor.blob(), count * width) if count else b"", np.uint8)
    return np.ascontiguousarray(planes.reshape(width, count).T).view(dtype).ravel()
