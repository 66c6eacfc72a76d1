"""The parts of a body. Each starts with a mark and says where it belongs, and so needs no index."""

import math
import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import BinaryIO, NamedTuple, Self

from puncta.stream.chunk import Chunk, Coder
from puncta.stream.envelope import cursor_at
from puncta.stream.limits import MAX_TILE_RECORDS
from puncta.stream.wire import CHECK_BYTES, Cursor, blob, block, damaged, listed, varint

MARK = b"\xf5\x1cP"
HASH_BYTES = 8


class ChunkEntry(NamedTuple):
    """A chunk as its tile's head lists it: with its payload's size in place of the payload."""

    coder: Coder
    fields: tuple[int, ...]
    reads: tuple[int, ...]
    size: int

    @classmethod
    def of(cls, chunk: Chunk) -> Self:
        return cls(chunk.coder, chunk.fields, chunk.reads, len(chunk.payload))

    def pack(self) -> bytes:
        numbers = listed(map(varint, self.fields)) + listed(map(varint, self.reads))
        return varint(self.coder) + numbers + varint(self.size)

    @classmethod
    def unpack(cls, head: Cursor) -> Self:
        coder = head.member(Coder)
        return cls(coder, head.listed(head.varint), head.listed(head.varint), head.varint())

    @property
    def stored_size(self) -> int:
        return self.size and self.size + CHECK_BYTES


class TileHead(NamedTuple):
    """Of tile `number` of a cloud, which holds `points` records after the `first`."""

    number: int
    first: int
    points: int
    error: float
    """The RMS distance between its points and the source's if they moved, in stored steps of x."""
    content_hash: bytes
    chunks: Sequence[ChunkEntry]
    padding: int = 0

    def pack(self) -> bytes:
        place = b"".join(map(varint, (self.number, self.first, self.points)))
        error = blob(struct.pack("<f", self.error) if self.error else b"")
        chunks = listed(map(ChunkEntry.pack, self.chunks))
        return place + error + self.content_hash + chunks + bytes(self.padding)

    @classmethod
    def unpack(cls, head: Cursor) -> Self:
        number, first, points = head.varint(), head.varint(), head.varint(MAX_TILE_RECORDS)
        single = head.blob() or bytes(4)
        (error,) = struct.unpack("<f", single) if len(single) == 4 else (-1,)
        if not (points and 0 <= error < math.inf):
            raise damaged(f"{head.part} is impossible")
        content_hash, chunks = head.take(HASH_BYTES), head.listed(lambda: ChunkEntry.unpack(head))
        if any(read >= later for later, chunk in enumerate(chunks) for read in chunk.reads):
            raise damaged(f"a chunk of tile {number} reads one that does not precede it")
        return cls(number, first, points, error, content_hash, chunks, head.remaining)

    @property
    def size(self) -> int:
        return sum(chunk.stored_size for chunk in self.chunks)


class TailBlock(NamedTuple):
    number: int
    is_last: bool
    content_hash: bytes
    frame: bytes
    """Empty if the frame before has the same block."""

    def pack(self) -> bytes:
        return varint(2 * self.number + self.is_last) + self.content_hash + self.frame

    @classmethod
    def unpack(cls, head: Cursor) -> Self:
        number, is_last = divmod(head.varint(), 2)
        return cls(number, bool(is_last), head.take(HASH_BYTES), head.take(head.remaining))

    @property
    def size(self) -> int:
        return 0


class Role(IntEnum):
    """Of a frame. The numbers are part of the format."""

    KEY = 0
    WHOLE_FILE = 1
    PREDICTED = 2


class FrameHead(NamedTuple):
    """`size` is that of the frame's own body, which follows."""

    number: int
    role: Role
    size: int
    description: bytes

    def pack(self) -> bytes:
        return varint(self.number) + varint(self.role) + varint(self.size) + self.description

    @classmethod
    def unpack(cls, head: Cursor) -> Self:
        return cls(head.varint(), head.member(Role), head.varint(), head.take(head.remaining))


Head = TileHead | TailBlock | FrameHead
KINDS: tuple[type[Head], ...] = TileHead, TailBlock, FrameHead
"""A kind's place here is its number in the format."""


class Part(NamedTuple):
    head: Head
    offset: int
    inside: int
    """Where the head ends."""

    @property
    def end(self) -> int:
        return self.inside + self.head.size


def marked(head: Head) -> bytes:
    return MARK + bytes([KINDS.index(type(head))]) + block(head.pack())


def part_at(file: BinaryIO, offset: int, name: str) -> Part:
    cursor = cursor_at(file, offset, name)
    *mark, kind = cursor.take(len(MARK) + 1)
    if bytes(mark) != MARK or kind >= len(KINDS):
        raise damaged(f"{name} lacks its mark")
    return Part(KINDS[kind].unpack(cursor.inside_block()), offset, file.tell())


def parts_between(file: BinaryIO, start: int, end: int, name: str) -> Iterator[Part]:
    while start < end:
        part = part_at(file, start, name)
        if (start := part.end) > end:
            raise damaged(f"{name} is cut short")
        yield part
