"""The list at the end of a stream that says where each tile is and what it holds."""

from dataclasses import dataclass, field
from typing import Self

from puncta.stream.wire import Cursor, floats, listed, varint

HASH_BYTES = 8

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

    def pack(self) -> bytes:
        numbers = self.offset, self.frame, self.first, self.count, bool(self.box)
        return b"".join(map(varint, numbers)) + floats(self.box)

    @classmethod
    def unpack(cls, cursor: Cursor) -> Self:
        offset, frame, first, count = (cursor.varint() for _ in range(4))
        return cls(frame, first, count, cursor.floats(6 * cursor.varint(most=1)), offset)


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
