"""One cloud's tiles and tail, written and read back with their checks (docs/format.md).

What the chunks' payloads mean is the codec's business.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import BinaryIO, TypeVar, cast

import numpy as np
import xxhash

from puncta.stream.chunk import Chunk, Coder
from puncta.stream.envelope import Body, Opening, close, cursor_at
from puncta.stream.index import Box, Extent, Index, TileEntry
from puncta.stream.parts import ChunkEntry, Head, TailBlock, TileHead, marked, part_at
from puncta.stream.wire import block, check, damaged

MOST_EXPANSION, ANY_EXPANSION_BYTES = 1 << 16, 1 << 30
"""A cloud's records may take so many times its tiles' bytes, or else so many bytes."""

PREDICTING = Coder.MOTION, Coder.RIGID_MOTION, Coder.REPEAT
"""A predicted tile's first chunk is one of these."""

ContentHash = xxhash.xxh3_64
Kind = TypeVar("Kind", bound=Head)


@dataclass(frozen=True)
class Tile:
    count: int
    content_hash: bytes
    chunks: Sequence[Chunk]
    error: float = 0.0


def hash_records(records: np.ndarray) -> bytes:
    return ContentHash(np.ascontiguousarray(records).view(np.uint8).data).digest()


def least_bytes(record_bytes: int) -> int:
    """That the tiles of so many bytes of records take."""
    return record_bytes // MOST_EXPANSION if record_bytes > ANY_EXPANSION_BYTES else 0


def whole_file_stream(header: bytes, frame: bytes, stamp: bytes = b"") -> bytes:
    return Opening(Body.WHOLE_FILE, header, stamp).pack() + block(frame)


class TileWriter:
    """Writes a stream from the start of `file`: every tile, then the tail, then `finish`."""

    def __init__(self, file: BinaryIO, header: bytes, width: int = 1, stamp: bytes = b"") -> None:
        """`width` is the bytes of a record."""
        self._file, self._opening, self._width = file, Opening(Body.TILES, header, stamp), width
        self.index, self.count = Index(), 0
        self._start = file.write(self._opening.pack())

    def add_tile(self, tile: Tile, box: Box) -> None:
        number, first, offset = len(self.index.tiles), self.count, self._file.tell()
        self.count += tile.count
        chunks = [*map(ChunkEntry.of, tile.chunks)]
        head = TileHead(number, first, tile.count, tile.error, tile.content_hash, chunks)
        # A cloud that is all but constant is padded, so that no reader has to refuse it.
        lacking = least_bytes(self.count * self._width) - (offset - self._start + head.size)
        self._file.write(marked(head._replace(padding=max(lacking, 0))))
        for payload in filter(None, (chunk.payload for chunk in tile.chunks)):
            self._file.writelines((payload, check(payload)))
        extent = Extent(offset, self._file.tell())
        self.index.tiles.append(TileEntry(number, first, tile.count, box, extent))

    def add_tail_block(self, tail: TailBlock) -> None:
        offset = self._file.tell()
        self.index.tail.append(Extent(offset, offset + self._file.write(marked(tail))))

    def finish(self) -> None:
        close(self._file, self._opening, self.index.pack())


@dataclass(frozen=True)
class Container:
    """Reads the parts that `index` lists on demand, from one thread. They are known by place."""

    file: BinaryIO
    index: Index
    size: int
    """Of all that the cloud takes in its stream."""

    def head(self, place: int) -> TileHead:
        """Leaves the file at the first payload."""
        entry = self.index.tiles[place]
        head = read_head(self.file, entry.extent, TileHead, f"the head of tile {entry.number}")
        if head[:3] != (entry.number, entry.first, entry.count):
            raise damaged(f"tile {entry.number} is not what the index says")
        return head

    def tile(self, place: int, skipped: Collection[int] = ()) -> Tile:
        head, chunks = self.head(place), []
        offset = self.file.tell()
        for number, (coder, fields, reads, size) in enumerate(head.chunks):
            cursor = cursor_at(self.file, offset, f"chunk {number} of tile {head.number}")
            offset += head.chunks[number].stored_size
            if number not in skipped:
                if payload := cursor.take(size):
                    cursor.confirm(payload)
                chunks.append(Chunk(coder, fields, reads, payload))
        return Tile(head.points, head.content_hash, chunks, head.error)

    def tail_block(self, number: int) -> TailBlock:
        tail = read_head(self.file, self.index.tail[number], TailBlock, f"tail block {number}")
        if tail[:2] != (number, number == len(self.index.tail) - 1):
            raise damaged(f"tail block {number} is not where the index says")
        return tail

    def check(self) -> None:
        """Reads every part, for the sake of its checksums."""
        for place in range(len(self.index.tiles)):
            self.tile(place)
        for number in range(len(self.index.tail)):
            self.tail_block(number)

    @property
    def tail_size(self) -> int:
        return sum(extent.size for extent in self.index.tail)


def read_head(file: BinaryIO, extent: Extent, kind: type[Kind], name: str) -> Kind:
    part = part_at(file, extent.offset, name)
    if not isinstance(part.head, kind) or part.end != extent.end:
        raise damaged(f"{name} is not what the index says")
    return cast(Kind, part.head)


def read_whole_file(file: BinaryIO, extent: Extent) -> bytes:
    frame = cursor_at(file, extent.offset, "the compressed file").block()
    if file.tell() != extent.end:
        raise damaged("the compressed file has bytes left over")
    return frame
