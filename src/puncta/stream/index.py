"""The list at the end of a stream that says where each tile is and what it holds."""

import math
import struct
from dataclasses import dataclass, field
from typing import Self

from puncta.stream.wire import Cursor, damaged, listed, reals, varint

HASH_BYTES = 8
HAS_BOX, HAS_ERROR = 1, 2

Box = tuple[float, ...]
"""The least x, y and z, then the greatest. Empty where no position is finite."""


@dataclass(frozen=True)
class TileEntry:
    """Records `first` to `first + count` of a frame, in the tile at byte `offset`."""

    frame: int
    first: int
    count: int
    box: Box
    offset: int
    error: float = 0.0
    """The root mean square distance between its points and the source's, if they moved.

    It is in stored steps of x.
    """

    def pack(self) -> bytes:
        has = HAS_BOX * bool(self.box) + HAS_ERROR * bool(self.error)
        numbers = b"".join(map(varint, (self.offset, self.frame, self.first, self.count, has)))
        error = struct.pack("<f", self.error) if self.error else b""
        return numbers + (reals(self.box) if self.box else b"") + error

    @classmethod
    def unpack(cls, cursor: Cursor) -> Self:
        offset, frame, first, count = (cursor.varint() for _ in range(4))
        has = cursor.varint(most=HAS_BOX | HAS_ERROR)
        box = cursor.reals(6) if has & HAS_BOX else ()
        (error,) = struct.unpack("<f", cursor.take(4)) if has & HAS_ERROR else (0.0,)
        if not 0 <= error < math.inf:
            raise damaged("the index lists an impossible error")
        return cls(frame, first, count, box, offset, error)


@dataclass(frozen=True)
class TailEntry:
    offset: int
    content_hash: bytes

    def pack(self) -> bytes:
        return varint(self.offset) + self.content_hash

    @classmethod
    def unpack(cls, cursor: Cursor) -> Self:
        return cls(cursor.varint(), cursor.take(HASH_BYTES))


@dataclass(frozen=True)
class Index:
    tiles: list[TileEntry] = field(default_factory=list)
    tail: list[TailEntry] = field(default_factory=list)

    def pack(self) -> bytes:
        return listed(map(TileEntry.pack, self.tiles)) + listed(map(TailEntry.pack, self.tail))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        cursor = Cursor.over(data, "the index")
        tiles = cursor.listed(lambda: TileEntry.unpack(cursor))
        tail = cursor.listed(lambda: TailEntry.unpack(cursor))
        cursor.finish()
        return cls(list(tiles), list(tail))
