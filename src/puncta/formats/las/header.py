"""A LAS file's public header, its variable-length records, and the extended ones after the points.

Nothing is normalised: a head that is parsed and packed again has the same bytes.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple, Self

import numpy as np

from puncta.errors import FormatError

PUBLIC = np.dtype(
    [
        ("signature", "S4"),
        ("source", "<u2"),
        ("encoding", "<u2"),
        ("project", "V16"),
        ("version", "u1", 2),
        ("system", "S32"),
        ("software", "S32"),
        ("date", "<u2", 2),
        ("size", "<u2"),
        ("points_start", "<u4"),
        ("vlr_count", "<u4"),
        ("point_format", "u1"),
        ("record_size", "<u2"),
        ("legacy_count", "<u4"),
        ("legacy_by_return", "<u4", 5),
        ("scale", "<f8", 3),
        ("offset", "<f8", 3),
        ("highest_and_lowest", "<f8", (3, 2)),
        ("waves_start", "<u8"),
        ("evlrs_start", "<u8"),
        ("evlr_count", "<u4"),
        ("count", "<u8"),
        ("by_return", "<u8", 15),
    ]
)
SIZES = (227, 227, 227, 235, 375)
"""Of the public header, by minor version."""
COMPRESSED, FORMAT_BITS = 0x80, 0x3F
STANDARD_TIME, WAVES_INSIDE, WKT_ENCODING = 0x01, 0x02, 0x10
VLR = struct.Struct("<H16sHH32s")
EVLR = struct.Struct("<H16sHQ32s")
MOST_EVLRS = 1 << 16
LASZIP = (b"laszip encoded", 22204)

Key = tuple[bytes, int]
"""A record's user and number."""


class Vlr(NamedTuple):
    key: Key
    raw: bytes

    @classmethod
    def new(cls, key: Key, data: bytes, description: bytes) -> Self:
        return cls(key, VLR.pack(0, *key, len(data), description) + data)

    @property
    def data(self) -> bytes:
        return self.raw[VLR.size :]

    def holding(self, data: bytes) -> "Vlr":
        reserved, user, number, _, description = VLR.unpack_from(self.raw)
        return Vlr(self.key, VLR.pack(reserved, user, number, len(data), description) + data)


class Evlr(NamedTuple):
    """Where an extended record lies, its own header included."""

    key: Key
    start: int
    end: int


@dataclass
class Head:
    public: np.ndarray
    """One `PUBLIC` record, with zeros in what the file's version lacks."""
    after_public: bytes
    vlrs: list[Vlr]
    padding: bytes
    missing_vlrs: int = 0
    """How many more the header counts than there are."""

    @classmethod
    def parse(cls, data: bytes) -> Self:
        public = parse_public(data)
        known, place = _known_size(public), int(public["size"])
        after_public, vlrs = data[known:place], list[Vlr]()
        while len(vlrs) < public["vlr_count"] and place + VLR.size <= len(data):
            _, user, number, size, _ = VLR.unpack_from(data, place)
            if (end := place + VLR.size + size) > len(data):
                break
            vlrs.append(Vlr((user.split(b"\0")[0], number), data[place:end]))
            place = end
        return cls(public, after_public, vlrs, data[place:], int(public["vlr_count"]) - len(vlrs))

    @classmethod
    def blank(cls, minor_version: int) -> Self:
        public = np.zeros((), PUBLIC)
        public["signature"], public["system"], public["software"] = b"LASF", b"OTHER", b"puncta"
        public["version"], public["size"] = (1, minor_version), SIZES[minor_version]
        return cls(public, b"", [], b"")

    def pack(self) -> bytes:
        rest = b"".join([self.after_public, *(vlr.raw for vlr in self.vlrs), self.padding])
        known = _known_size(self.public)
        self.public["points_start"] = known + len(rest)
        self.public["vlr_count"] = min(len(self.vlrs) + self.missing_vlrs, 2**32 - 1)
        return self.public.tobytes()[:known] + rest

    @property
    def is_extended(self) -> bool:
        """Whether it has LAS 1.4's 64-bit counts."""
        return _known_size(self.public) == PUBLIC.itemsize

    @property
    def count(self) -> int:
        return int(self.public["count"] or self.public["legacy_count"])

    @property
    def point_format(self) -> int:
        return int(self.public["point_format"]) & FORMAT_BITS

    @property
    def record_size(self) -> int:
        return int(self.public["record_size"])

    @property
    def is_compressed(self) -> bool:
        return bool(self.public["point_format"] > FORMAT_BITS)

    @property
    def has_waves(self) -> bool:
        return bool(self.public["encoding"] & WAVES_INSIDE and self.public["waves_start"])

    def find(self, key: Key) -> bytes | None:
        return next((vlr.data for vlr in self.vlrs if vlr.key == key), None)

    def put(self, key: Key, data: bytes, description: bytes = b"") -> None:
        if self.find(key) is None:
            self.vlrs.append(Vlr.new(key, data, description))
        self.vlrs = [vlr.holding(data) if vlr.key == key else vlr for vlr in self.vlrs]

    def remove(self, keys: Iterable[Key]) -> None:
        unwanted = set(keys)
        self.vlrs = [vlr for vlr in self.vlrs if vlr.key not in unwanted]


def parse_public(data: bytes) -> np.ndarray:
    if not data.startswith(b"LASF"):
        raise FormatError("not a LAS file: it does not start with LASF")
    if len(data) < SIZES[0]:
        raise FormatError("cut short in the LAS header")
    public = np.frombuffer(bytearray(data[: PUBLIC.itemsize].ljust(PUBLIC.itemsize)), PUBLIC)
    (major, minor), size = public["version"][0], public["size"][0]
    if major != 1 or minor >= len(SIZES):
        raise FormatError(f"LAS {major}.{minor} is not one of the versions 1.0 to 1.4")
    if not SIZES[0] <= size <= public["points_start"][0]:
        raise FormatError(f"a LAS header cannot take {size} bytes, with the points where they are")
    if len(data) < _known_size(public[0]):
        raise FormatError("cut short in the LAS header")
    public.view(np.uint8)[_known_size(public[0]) :] = 0
    return public.reshape(())


def _known_size(public: np.ndarray) -> int:
    return max(size for size in SIZES[: public["version"][1] + 1] if size <= public["size"])


def evlrs_in(file: IO[bytes], start: int, count: int, size: int) -> Iterator[Evlr]:
    """The `count` extended records from `start` on, in a file of `size` bytes."""
    if count > MOST_EVLRS:
        raise FormatError(f"{count:,} extended records are over the limit of {MOST_EVLRS:,}")
    for number in range(count):
        end = start + EVLR.size
        if end <= size:
            file.seek(start)
            _, user, record, length, _ = EVLR.unpack(file.read(EVLR.size))
            end += length
        if end > size:
            raise FormatError(f"cut short in extended record {number + 1} of {count}")
        yield Evlr((user.split(b"\0")[0], record), start, end)
        start = end
