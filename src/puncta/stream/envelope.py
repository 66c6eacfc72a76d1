"""What every .pnc stream starts with, and the index that most end with (docs/format.md)."""

import io
from enum import IntEnum
from typing import BinaryIO, NamedTuple, Self

from puncta.errors import StreamError
from puncta.stream.wire import Cursor, blob, block, damaged, varint

MAGIC = b"\x89PNC"
VERSION = 1
INDEX_SIZE_BYTES = 4
SPARE_SHARE = 1000  # a stream this many times its opening holds that twice


class Body(IntEnum):
    """What follows the opening. The numbers are part of the format."""

    TILES = 0
    WHOLE_FILE = 1
    SEQUENCE = 2


class Opening(NamedTuple):
    """What the `header` means is the codec's business."""

    body: Body
    header: bytes
    stamp: bytes = b""
    """A hash of the source file and the settings, if there was a file."""

    def pack(self) -> bytes:
        return MAGIC + bytes([VERSION]) + block(varint(self.body) + blob(self.stamp) + self.header)

    @classmethod
    def read(cls, file: BinaryIO) -> Self:
        """Leaves the file at the body."""
        cursor = cursor_at(file, 0, "the header")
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
        inside = cursor.inside_block()
        body, stamp = inside.member(Body), inside.blob()
        return cls(body, inside.take(inside.remaining), stamp)


class Closing(NamedTuple):
    entries: bytes
    spare: bytes
    """A copy of the opening, or empty."""
    offset: int

    @classmethod
    def read(cls, file: BinaryIO) -> Self:
        lost = StreamError(
            "the stream is cut short, or its index is damaged: decode --salvage reads what is left"
        )
        end = size_of(file) - INDEX_SIZE_BYTES
        file.seek(max(end, 0))
        if (start := end - int.from_bytes(file.read(INDEX_SIZE_BYTES), "little")) < 0:
            raise lost
        try:
            inside = cursor_at(file, start, "the index").inside_block()
            spare = inside.blob()
        except StreamError:
            raise lost from None
        if file.tell() != end:
            raise lost
        return cls(inside.take(inside.remaining), spare, start)


def close(file: BinaryIO, opening: Opening, index: bytes) -> None:
    spare = opening.pack()
    closing = block(blob(spare * (file.tell() >= SPARE_SHARE * len(spare))) + index)
    file.write(closing + len(closing).to_bytes(INDEX_SIZE_BYTES, "little"))


def cursor_at(file: BinaryIO, offset: int, part: str) -> Cursor:
    file.seek(offset)
    return Cursor(file, part)


def size_of(file: BinaryIO) -> int:
    return file.seek(0, io.SEEK_END)
