"""The point record: formats 0 to 10, their packed bits, and extra bytes. Names are laspy's."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from puncta.cloud import Bits
from puncta.errors import FormatError
from puncta.formats.columns import check_field_count, unique_names
from puncta.formats.las.header import Head

START = [("X", "<i4"), ("Y", "<i4"), ("Z", "<i4"), ("intensity", "<u2"), ("bit_fields", "u1")]
LEGACY = [
    *START,
    ("raw_classification", "u1"),
    ("scan_angle_rank", "i1"),
    ("user_data", "u1"),
    ("point_source_id", "<u2"),
]
TIME = [("gps_time", "<f8")]
MODERN = [
    *START,
    ("classification_flags", "u1"),
    ("classification", "u1"),
    ("user_data", "u1"),
    ("scan_angle", "<i2"),
    ("point_source_id", "<u2"),
    *TIME,
]
COLOUR = [("red", "<u2"), ("green", "<u2"), ("blue", "<u2")]
INFRARED = [*COLOUR, ("nir", "<u2")]
WAVE = [
    ("wavepacket_index", "u1"),
    ("wavepacket_offset", "<u8"),
    ("wavepacket_size", "<u4"),
    *((name, "<f4") for name in ("return_point_wave_location", "x_t", "y_t", "z_t")),
]
POINT_FORMATS = (
    LEGACY,
    LEGACY + TIME,
    LEGACY + COLOUR,
    LEGACY + TIME + COLOUR,
    LEGACY + TIME + WAVE,
    LEGACY + TIME + COLOUR + WAVE,
    MODERN,
    MODERN + COLOUR,
    MODERN + INFRARED,
    MODERN + WAVE,
    MODERN + INFRARED + WAVE,
)
FIRST_MODERN = 6

LEGACY_BITS = {
    "return_number": Bits("bit_fields", 0, 3),
    "number_of_returns": Bits("bit_fields", 3, 3),
    "scan_direction_flag": Bits("bit_fields", 6, 1),
    "edge_of_flight_line": Bits("bit_fields", 7, 1),
    "classification": Bits("raw_classification", 0, 5),
    "synthetic": Bits("raw_classification", 5, 1),
    "key_point": Bits("raw_classification", 6, 1),
    "withheld": Bits("raw_classification", 7, 1),
}
MODERN_BITS = {
    "return_number": Bits("bit_fields", 0, 4),
    "number_of_returns": Bits("bit_fields", 4, 4),
    "synthetic": Bits("classification_flags", 0, 1),
    "key_point": Bits("classification_flags", 1, 1),
    "withheld": Bits("classification_flags", 2, 1),
    "overlap": Bits("classification_flags", 3, 1),
    "scanner_channel": Bits("classification_flags", 4, 2),
    "scan_direction_flag": Bits("classification_flags", 6, 1),
    "edge_of_flight_line": Bits("classification_flags", 7, 1),
}

EXTRA_BYTES = (b"LASF_Spec", 4)
EXTRA = struct.Struct("<2xBB32s76x3d3d32x")
EXTRA_TYPES = ("u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8")
HAS_SCALE, HAS_OFFSET = 0x08, 0x10
UNDESCRIBED = "ExtraBytes"


class Extra(NamedTuple):
    name: str
    base: np.dtype
    repeat: int
    scaling: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """The scale and the offset of each of its values, if it has either."""


def bits_of(point_format: int) -> dict[str, Bits]:
    return MODERN_BITS if point_format >= FIRST_MODERN else LEGACY_BITS


def record_type(head: Head) -> np.dtype:
    extras = [(e.name, e.base, (e.repeat,) if e.repeat > 1 else ()) for e in extras_of(head)]
    return np.dtype([*POINT_FORMATS[head.point_format], *extras])


def extras_of(head: Head) -> list[Extra]:
    if head.point_format >= len(POINT_FORMATS):
        raise FormatError(f"point format {head.point_format} is not one of 0 to 10")
    standard = POINT_FORMATS[head.point_format]
    room = head.record_size - np.dtype(standard).itemsize
    if room < 0:
        raise FormatError(f"point format {head.point_format} needs over {head.record_size} bytes")
    extras = []
    for extra in _described(head):
        if not 0 < extra.repeat * extra.base.itemsize <= room:
            break
        room -= extra.repeat * extra.base.itemsize
        extras.append(extra)
    extras += [Extra(UNDESCRIBED, np.dtype("u1"), room)] if room else []
    check_field_count(len(extras))
    # An x, y or z among them would be taken for the positions.
    taken = [*"xyz", *bits_of(head.point_format), *(name for name, _ in standard)]
    names = unique_names([extra.name for extra in extras], taken)
    return [extra._replace(name=name) for extra, name in zip(extras, names, strict=True)]


def _described(head: Head) -> Iterator[Extra]:
    # The specification allows one such record, but TerraScan writes one for each field.
    for data in (vlr.data for vlr in head.vlrs if vlr.key == EXTRA_BYTES):
        whole = data[: len(data) - len(data) % EXTRA.size]
        for code, options, spelling, *numbers in EXTRA.iter_unpack(whole):
            name = spelling.split(b"\0")[0].decode(errors="replace") or UNDESCRIBED
            if code > 3 * len(EXTRA_TYPES):
                return
            if code == 0:
                yield Extra(name, np.dtype("u1"), options)
                continue
            more, kind = divmod(code - 1, len(EXTRA_TYPES))
            scale = tuple(numbers[: more + 1]) if options & HAS_SCALE else (1.0,)
            offset = tuple(numbers[3 : more + 4]) if options & HAS_OFFSET else (0.0,)
            scaling = (scale, offset) if options & (HAS_SCALE | HAS_OFFSET) else None
            yield Extra(name, np.dtype(EXTRA_TYPES[kind]), more + 1, scaling)


def description_of(name: bytes, dtype: np.dtype) -> bytes:
    """One entry of the extra bytes record, for a single value."""
    return EXTRA.pack([*map(np.dtype, EXTRA_TYPES)].index(dtype) + 1, 0, name, *[0.0] * 6)
