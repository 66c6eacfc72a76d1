"""The lists at the end of a stream that say where its tiles or its frames are."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from puncta.stream.envelope import Closing
from puncta.stream.limits import MAX_TILE_RECORDS
from puncta.stream.parts import Part, TailBlock, TileHead
from puncta.stream.wire import Cursor, damaged, listed, reals, varint

Box = tuple[float, ...]
"""The least x, y and z, then the greatest. Empty where it is not known."""


class Extent(NamedTuple):
    """The bytes of a stream that a part takes."""

    offset: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.offset


@dataclass(frozen=True)
class TileEntry:
    """Records `first` to `first + count` of a cloud."""

    number: int
    first: int
    count: int
    box: Box
    extent: Extent


class FrameEntry(NamedTuple):
    number: int
    is_key: bool
    extent: Extent


class Listing:
    """Reads an index, whose sizes must fill the body, or some bytes would escape every check."""

    def __init__(self, closing: Closing, body_offset: int) -> None:
        self.cursor = Cursor.over(closing.entries, "the index")
        self._offset, self._end = body_offset, closing.offset

    def extent(self) -> Extent:
        offset, self._offset = self._offset, self._offset + self.cursor.varint()
        return Extent(offset, self._offset)

    def box(self) -> Box:
        return self.cursor.reals(6) if self.cursor.varint(1) else ()

    def finish(self) -> None:
        self.cursor.finish()
        if self._offset != self._end:
            raise damaged("the index does not fit the stream")


def pack_box(box: Box) -> bytes:
    return varint(1) + reals(box) if box else varint(0)


def union(boxes: Iterable[Box]) -> Box:
    sides = [*zip(*filter(None, boxes), strict=True)]
    return (*map(min, sides[:3]), *map(max, sides[3:]))


@dataclass(frozen=True)
class Index:
    """Of one cloud."""

    tiles: list[TileEntry] = field(default_factory=list)
    tail: list[Extent] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(tile.count for tile in self.tiles)

    @property
    def is_in_order(self) -> bool:
        ends = [0, *(tile.first + tile.count for tile in self.tiles)]
        return all((t.number, t.first) == (n, ends[n]) for n, t in enumerate(self.tiles))

    def pack(self) -> bytes:
        tiles = (varint(t.extent.size) + varint(t.count) + pack_box(t.box) for t in self.tiles)
        return listed(tiles) + listed(varint(block.size) for block in self.tail)

    @classmethod
    def unpack(cls, listing: Listing) -> Self:
        cursor, first, tiles = listing.cursor, 0, []
        for number in range(cursor.varint(cursor.remaining)):
            extent, count = listing.extent(), cursor.varint(MAX_TILE_RECORDS)
            tiles.append(TileEntry(number, first, count, listing.box(), extent))
            first += count
        tail = cursor.listed(listing.extent)
        listing.finish()
        return cls(tiles, list(tail))

    @classmethod
    def of(cls, parts: Iterable[Part]) -> Self:
        index = cls()
        for part in parts:
            head, extent = part.head, Extent(part.offset, part.end)
            if isinstance(head, TileHead):
                index.tiles.append(TileEntry(head.number, head.first, head.points, (), extent))
            elif isinstance(head, TailBlock):
                index.tail.append(extent)
            else:
                raise damaged("a frame lies inside a cloud")
        return index


@dataclass
class FrameIndex:
    frames: list[FrameEntry] = field(default_factory=list)
    box: Box = ()

    def pack(self) -> bytes:
        frames = (varint(frame.is_key) + varint(frame.extent.size) for frame in self.frames)
        return listed(frames) + pack_box(self.box)

    @classmethod
    def unpack(cls, listing: Listing) -> Self:
        cursor = listing.cursor
        frames = [
            FrameEntry(number, bool(cursor.varint(1)), listing.extent())
            for number in range(cursor.varint(cursor.remaining))
        ]
        box = listing.box()
        listing.finish()
        if frames and not frames[0].is_key:
            raise damaged("its first frame is not a key frame")
        return cls(frames, box)
