"""Small operations on runs of records."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np

from puncta.cloud import AXES, Cloud, Layout, frame_of, position_fields, spelled
from puncta.errors import SettingsError
from puncta.stream.index import Box
from puncta.stream.limits import MAX_TILE_BYTES, MAX_TILE_RECORDS


def names_of(dtype: np.dtype) -> tuple[str, ...]:
    return dtype.names or ()


def with_fields(
    dtype: np.dtype, fields: Sequence[str] | None, layout: Layout | None = None
) -> np.dtype:
    """The record type that has only `fields`, in their old order.

    Packed bits bring their whole byte, and what the positions follow from is always kept.
    """
    if fields is None:
        return dtype
    names, spellings = names_of(dtype), dict(zip(AXES, position_fields(dtype) or (), strict=False))
    if layout:
        spellings |= {name: bits.field for name, bits in layout.bits.items()}
    fields = [spellings.get(name, spelled(name, names)) for name in fields]
    if layout and layout.placement:
        placing = [name for name in layout.placement.fields if name in names]
        fields = [name for name in fields if name not in AXES] + placing
    for name in fields:
        if name not in names:
            raise SettingsError(f"there is no field {name!r}, only {', '.join(names)}")
    return np.dtype([(name, dtype[name]) for name in names if name in fields])


def narrow(records: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The records with only the fields of `dtype`."""
    return records if records.dtype == dtype else records[list(names_of(dtype))].astype(dtype)


def opaque(records: np.ndarray) -> np.ndarray:
    """Each record as one string of bytes, which compares and copies bit for bit, and quickly."""
    return np.ascontiguousarray(records).view(f"V{records.dtype.itemsize}")


def copy_of(records: np.ndarray) -> np.ndarray:
    return opaque(records).copy().view(records.dtype)


def take(records: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return opaque(records).take(rows).view(records.dtype)


def middle_of(records: np.ndarray, most: int) -> np.ndarray:
    return records[max(len(records) - most, 0) // 2 :][:most]


def joined(runs: Iterable[np.ndarray], dtype: np.dtype) -> np.ndarray:
    return np.concatenate([opaque(run) for run in (np.empty(0, dtype), *runs)]).view(dtype)


def drain(runs: Iterable[np.ndarray], tail: Iterable[bytes]) -> None:
    """Read to the end, for the sake of the checks on the way."""
    deque(chain(runs, tail), maxlen=0)


def most_in_tile(dtype: np.dtype) -> int:
    return min(MAX_TILE_RECORDS, MAX_TILE_BYTES // dtype.itemsize) or 1


def run_size(count: int, dtype: np.dtype) -> int:
    """Records in each tile but the last. They are split evenly, as a small tile adapts badly."""
    most = most_in_tile(dtype)
    tiles = -(-count // most)
    return -(-count // tiles) if count else most


def box_of(records: np.ndarray, layout: Layout | None = None) -> Box:
    """Around the points as `Cloud.positions` gives them."""
    if layout and layout.placement:
        return _box_around(Cloud.from_records(records, layout).positions.T)
    stored = _box_around(records[name] for name in position_fields(records.dtype) or ())
    return moved_box(stored, frame_of(layout).real)


def _box_around(columns: Iterable[np.ndarray]) -> Box:
    extents = [_extent(column) for column in columns]
    if not all(extents):
        return ()
    return tuple(extent[end] for end in (0, 1) for extent in extents)


def moved_box(box: Box, move: Callable[[np.ndarray], np.ndarray]) -> Box:
    """The box from stored units into real ones or back, by a `Frame`'s method."""
    return tuple(np.sort(move(np.reshape(box, (-1, 3))), axis=0).ravel().tolist())


def _extent(column: np.ndarray) -> tuple[float, ...]:
    values = column.copy()  # reducing a strided column takes many times as long
    finite = np.isfinite(values)
    if not finite.all():
        values = values[finite]
    # Adding zero drops the sign of -0.0, which min and max keep on some processors only.
    return (float(values.min()) + 0.0, float(values.max()) + 0.0) if len(values) else ()
