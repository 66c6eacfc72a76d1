"""KITTI's .bin: rows of float32 x, y, z and intensity with no header. nuScenes adds the ring."""

import io
from typing import BinaryIO

import numpy as np

from puncta.cloud import AXES, Layout, position_fields
from puncta.errors import FormatError
from puncta.formats.columns import Lose, unique_names
from puncta.formats.content import Content, holds
from puncta.formats.reader import Reader
from puncta.formats.source import Source, blocks_between

KITTI = np.dtype([(name, "<f4") for name in (*AXES, "intensity")])
NUSCENES = np.dtype([*KITTI.descr, ("ring", "<f4")])
INTENSITY_NAMES = ("intensity", "reflectance", "reflectivity", "remission")

SAMPLE_BYTES = 1 << 20
ENOUGH_VALUES = 200
"""With fewer, a pattern in the values may be chance."""
OTHER_WIDTHS = (3, 5, 6, 7)
CLEARLY_SMOOTHER = 8
CONTRAST_VALUES, LEAST_CONTRAST = 4200, 0.15


def open_reader(source: Source) -> Reader:
    # Only the size gives the count, and a stream does not know its size.
    file = source.seekable()
    size = file.seek(0, io.SEEK_END)
    records = Source(blocks_between(file, 0, size), source.name)
    sample = np.frombuffer(records.peek(SAMPLE_BYTES), "<f4", min(size, SAMPLE_BYTES) // 4)
    dtype = NUSCENES if _has_rings(sample, size) else KITTI
    if names := source.columns and tuple(unique_names(source.columns)):
        dtype = _type_of(names)
    elif dtype == KITTI and (width := _other_width(sample)):
        raise source.error(
            f"the values repeat in rows of {width}, which are neither KITTI's x, y, z, intensity "
            "nor nuScenes' x, y, z, intensity, ring: name them with --columns"
        )
    if size % dtype.itemsize:
        raise source.error(
            f"{size:,} bytes are not a whole number of {dtype.itemsize}-byte points: "
            "the file is cut short, or is not a KITTI or nuScenes scan"
        )
    count = size // dtype.itemsize
    layout = Layout("kitti", b"", "\n".join(names or ()))
    return Reader(layout, dtype, count, records, iter(()), byte_exact=True)


def _type_of(names: tuple[str, ...]) -> np.dtype:
    return np.dtype([(name, "<f4") for name in names])


def columns_of(layout: Layout) -> tuple[str, ...] | None:
    """Those that the user named."""
    return tuple(unique_names(layout.notes.split("\n"))) if layout.notes else None


def _has_rings(sample: np.ndarray, size: int) -> bool:
    """Whether every fifth value is a ring number, which in rows of four would be chance."""
    with np.errstate(invalid="ignore"):
        could_be_ring = (sample >= 0) & (sample < 256) & (sample == np.floor(sample))
    if not could_be_ring[4::5].all():
        return False
    fits_four, fits_five = size % KITTI.itemsize == 0, size % NUSCENES.itemsize == 0
    # In rows of five, x, y and z pass through all four of KITTI's columns.
    if any(could_be_ring[column::4].all() for column in range(4)):
        return fits_five and not fits_four
    return fits_five or len(sample) >= ENOUGH_VALUES


def _other_width(sample: np.ndarray) -> int | None:
    """A row width that suits the values far better than four.

    Under it, points lie closer to their neighbours or, in any order, the columns are less alike.
    """
    if len(sample) < ENOUGH_VALUES:
        return None

    def roughness(width: int) -> float:
        with np.errstate(invalid="ignore", over="ignore"):
            steps = np.abs(sample[width:] - sample[:-width])
        # The upper quartile, because constant columns would hide the rest from a median.
        return float(np.sort(steps)[len(steps) * 3 // 4])

    sizes = np.abs(sample[:CONTRAST_VALUES])
    ranks = np.searchsorted(np.sort(sizes), sizes)

    def contrast(width: int) -> float:
        """The share of the variance in rank that lies between the columns."""
        means = [ranks[column::width].mean() for column in range(width)]
        return float(np.var(means) / (ranks.var() + 1))

    limit, least = roughness(4) / CLEARLY_SMOOTHER, LEAST_CONTRAST + 2 * contrast(4)
    suiting = (w for w in OTHER_WIDTHS if roughness(w) < limit or contrast(w) > least)
    return min(suiting, key=roughness, default=None)


def suits(layout: Layout, count: int) -> bool:
    return True


def export(layout: Layout, content: Content, lose: Lose) -> Content:
    return content.detached((), lose)


def write(file: BinaryIO, layout: Layout | None, content: Content, lose: Lose) -> None:
    named = layout and columns_of(layout)
    origins = {n: n for n in named if n in content.names} if named else _origins(layout, content)
    for name in content.names:
        if name not in origins.values():
            lose(f"the field {name!r}")
        elif not np.can_cast(content.dtype[name], np.float32):
            content = content.held()
            if not all(holds(np.float32, run[name]) for run in content.runs):
                lose(f"the precision of the {content.dtype[name]} field {name!r}")
    dtype = _type_of(named) if named else NUSCENES if "ring" in origins else KITTI
    for run in content.runs:
        rows = np.zeros(len(run), dtype)
        with np.errstate(over="ignore"):
            for column, name in origins.items():
                rows[column] = run[name]
        file.write(rows.view(np.uint8).data)
    if any(content.tail):
        lose("the bytes after the points")


def _origins(layout: Layout | None, content: Content) -> dict[str, str]:
    """The field that each column is filled from."""
    positions = position_fields(content.dtype)
    if positions is None:
        raise FormatError("a KITTI file needs the fields x, y and z")
    origins = dict(zip(AXES, positions, strict=True))
    scalars = [name for name in content.names if not content.dtype[name].shape]
    intensities = [name for name in scalars if name.lower() in INTENSITY_NAMES]
    if intensities:
        origins["intensity"] = intensities[0]
    # Readers of KITTI would misread a fifth column, so only a file that had one gets one.
    if layout is not None and "ring" in scalars:
        origins["ring"] = "ring"
    return origins
