"""Finds the parts of a damaged stream by their marks."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from puncta.errors import StreamError
from puncta.stream.envelope import Closing, Opening, cursor_at
from puncta.stream.index import Extent
from puncta.stream.parts import MARK, Part, TileHead, part_at

STEP_BYTES = 1 << 16
MOST_REREADING = 8  # times the bytes searched: false marks may claim any size


def next_mark(file: BinaryIO, start: int, end: int) -> int:
    for place in range(start, end, STEP_BYTES):
        file.seek(place)
        if (found := file.read(STEP_BYTES + len(MARK) - 1).find(MARK)) >= 0:
            return place + found
    return end


def parts_in(file: BinaryIO, extent: Extent) -> Iterator[Part]:
    """Tiles and tail blocks that are intact, and the heads of frames, whatever their bodies."""
    place, end = extent
    allowance = MOST_REREADING * extent.size
    while (place := next_mark(file, place, end)) < end and allowance > 0:
        try:
            part = part_at(file, place, "a part")
            if isinstance(part.head, TileHead):
                for chunk in filter(lambda chunk: chunk.size, part.head.chunks):
                    cursor = cursor_at(file, file.tell(), "a chunk")
                    cursor.confirm(cursor.take(chunk.size))
        except StreamError:
            allowance -= file.tell() - place
            place += 1
        else:
            place = file.tell()
            yield part


def found_opening(file: BinaryIO) -> tuple[Opening | None, int]:
    """The stream's own, or else the spare in its index, and where the body starts."""
    with suppress(StreamError):
        return Opening.read(file), file.tell()
    with suppress(StreamError):
        spare = Closing.read(file).spare
        return Opening.read(io.BytesIO(spare)), len(spare)
    return None, 0
