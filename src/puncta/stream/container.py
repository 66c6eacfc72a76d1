"""The frame of a .pnc stream: where its parts lie and how each is checked (docs/format.md).

What the header and the chunks' payloads mean is the codec's business.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import xxhash

from puncta.errors import StreamError
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.index import HASH_BYTES, Box, Index, TailEntry, TileEntry
from puncta.stream.limits import MAX_TILE_RECORDS
from puncta.stream.wire import CHECK_BYTES, Cursor, block, check, damaged, listed, varint

MAGIC = b"\x89PNC"
VERSION = 1
SYNC_MARK = b"\xf5\x1cTILE"
INDEX_SIZE_BYTES = 4

ContentHash = xxhash.xxh3_64


class Body(IntEnum):
    """What follows the header. The numbers are part of the format."""

    TILES = 0
    WHOLE_FILE = 1


@dataclass(frozen=True)
class Tile:
    count: int
    content_hash: bytes
    chunks: Sequence[Chunk]


@dataclass(frozen=True)
class ChunkEntry:
    """A chunk as its tile's head lists it: with its payload's size in place of the payload."""

    coder: Coder
    fields: tuple[int, ...]
    reads: tuple[int, ...]
    size: int


def hash_records(records: np.ndarray) -> bytes:
    return ContentHash(np.ascontiguousarray(records).view(np.uint8).data).digest()


def opening(body: Body, header: bytes) -> bytes:
    return MAGIC + bytes([VERSION]) + block(varint(body) + header)


def whole_file_stream(header: bytes, frame: bytes) -> bytes:
    return opening(Body.WHOLE_FILE, header) + block(frame)


class TileWriter:
    """Writes a stream from the start of `file`: every tile, then the tail, then `finish`."""

    def __init__(self, file: BinaryIO, header: bytes) -> None:
        self._file = file
        self._index = Index()
        self.count = 0
        file.write(opening(Body.TILES, header))

    def add_tile(self, tile: Tile, box: Box, error: float = 0.0) -> None:
        entry = TileEntry(0, self.count, tile.count, box, self._file.tell(), error)
        # The head repeats the tile's place, so that a tile makes sense without the index.
        place = b"".join(map(varint, (entry.frame, entry.first, entry.count)))
        head = place + tile.content_hash + listed(map(_chunk_entry, tile.chunks))
        self._file.write(SYNC_MARK + block(head))
        for chunk in tile.chunks:
            self._file.writelines((chunk.payload, check(chunk.payload)))
        self._index.tiles.append(entry)
        self.count += tile.count

    def add_tail_block(self, frame: bytes, content_hash: bytes) -> None:
        self._index.tail.append(TailEntry(self._file.tell(), content_hash))
        self._file.write(block(frame))

    def finish(self) -> None:
        index = block(self._index.pack())
        self._file.write(index + len(index).to_bytes(INDEX_SIZE_BYTES, "little"))


def _chunk_entry(chunk: Chunk) -> bytes:
    return (
        varint(chunk.coder)
        + listed(map(varint, chunk.fields))
        + listed(map(varint, chunk.reads))
        + varint(len(chunk.payload))
    )


class Container:
    """Reads the parts of the stream in `file` on demand, from one thread."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, io.SEEK_END)
        cursor = self._cursor(0, "the header")
        if file.read(len(MAGIC)) != MAGIC:
            raise StreamError("not a puncta stream")
        (version,) = cursor.take(1)
        if version > VERSION:
            raise StreamError(
                f"the stream has format version {version}, and this release reads up to "
                f"{VERSION}: upgrade puncta"
            )
        if version < 1:
            raise damaged("its format version is 0")
        self.header = cursor.inside_block()
        self.body = self.header.member(Body)
        self._body_offset = file.tell()
        self._ends: dict[int, int] = {}
        self.index = self._read_index() if self.body is Body.TILES else Index()

    def whole_file_frame(self) -> bytes:
        cursor = self._cursor(self._body_offset, "the compressed file")
        frame = cursor.block()
        cursor.finish()
        return frame

    def chunk_entries(self, number: int) -> list[ChunkEntry]:
        return self._tile_head(number)[1]

    def tile(self, number: int) -> Tile:
        content_hash, entries = self._tile_head(number)
        chunks = []
        for place, entry in enumerate(entries):
            cursor = Cursor(self._file, f"chunk {place} of tile {number}")
            payload = cursor.take(entry.size)
            cursor.confirm(payload)
            chunks.append(Chunk(entry.coder, entry.fields, entry.reads, payload))
        return Tile(self.index.tiles[number].count, content_hash, chunks)

    def tail_frame(self, number: int) -> bytes:
        entry = self.index.tail[number]
        frame = self._cursor(entry.offset, f"tail block {number}").block()
        if self._file.tell() != self._ends[entry.offset]:
            raise damaged(f"tail block {number} is not where the index says")
        return frame

    @property
    def tail_size(self) -> int:
        return sum(self._ends[entry.offset] - entry.offset for entry in self.index.tail)

    def _cursor(self, offset: int, part: str) -> Cursor:
        self._file.seek(offset)
        return Cursor(self._file, part)

    def _read_index(self) -> Index:
        lost = StreamError("the stream is cut short, or its index is damaged")
        end = self.size - INDEX_SIZE_BYTES
        start = end - int.from_bytes(
            self._cursor(end, "the index").take(INDEX_SIZE_BYTES), "little"
        )
        if start < self._body_offset:
            raise lost
        try:
            data = self._cursor(start, "the index").block()
        except StreamError:
            raise lost from None
        if self._file.tell() != end:
            raise lost
        index = Index.unpack(data)

        # The parts must fill the stream without gaps, or some bytes would escape every check.
        offsets = [tile.offset for tile in index.tiles] + [part.offset for part in index.tail]
        offsets.append(start)
        if offsets[0] != self._body_offset or any(a >= b for a, b in pairwise(offsets)):
            raise damaged("the index does not fit the stream")
        self._ends = dict(pairwise(offsets))
        first = 0
        for tile in index.tiles:
            if (tile.frame, tile.first) != (0, first) or not 0 < tile.count <= MAX_TILE_RECORDS:
                raise damaged("the index lists an impossible tile")
            first += tile.count
        return index

    def _tile_head(self, number: int) -> tuple[bytes, list[ChunkEntry]]:
        """The content hash and the chunks. Leaves the file at the first payload."""
        entry = self.index.tiles[number]
        outer = self._cursor(entry.offset, f"the head of tile {number}")
        if outer.take(len(SYNC_MARK)) != SYNC_MARK:
            raise damaged(f"tile {number} lacks its sync mark")
        head = outer.inside_block()
        place = head.varint(), head.varint(), head.varint()
        content_hash = head.take(HASH_BYTES)
        chunks = [*head.listed(lambda: _read_chunk_entry(head))]
        head.finish()
        end = self._file.tell() + sum(chunk.size + CHECK_BYTES for chunk in chunks)
        if place != (entry.frame, entry.first, entry.count) or end != self._ends[entry.offset]:
            raise damaged(f"tile {number} is not what the index says")
        if any(read >= later for later, chunk in enumerate(chunks) for read in chunk.reads):
            raise damaged(f"a chunk of tile {number} reads one that does not precede it")
        return content_hash, chunks


def _read_chunk_entry(head: Cursor) -> ChunkEntry:
    coder = head.member(Coder)
    return ChunkEntry(coder, head.listed(head.varint), head.listed(head.varint), head.varint())
