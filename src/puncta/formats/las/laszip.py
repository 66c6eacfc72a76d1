"""LAZ's compressed points, through lazrs, one chunk at a time.

lazrs sizes its buffers by what a file says, so every size is checked here first. Its own thread
pool is left unused, since that does not survive a fork.
"""

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import IO, NamedTuple

import lazrs
import numpy as np

from puncta.errors import FormatError
from puncta.formats.las.header import LASZIP, Head, parse_public
from puncta.formats.las.records import FIRST_MODERN, POINT_FORMATS
from puncta.formats.source import BLOCK_BYTES

SETTINGS = struct.Struct("<HH4sIIqqH")
ITEM = struct.Struct("<3H")
OFFSET = struct.Struct("<q")
TABLE = struct.Struct("<II")
UNCHUNKED, CHUNKED, LAYERED = 1, 2, 3
VARIABLE, USUAL_CHUNK = 0xFFFFFFFF, 50_000
MOST_CHUNK_BYTES = 1 << 27  # in writing, where a chunk is held whole
IMPOSSIBLE_START = b"\xff" * 4  # no encoder writes it, and lazrs panics on it
MOST_CHUNKS = 1 << 22
MOST_EMPTY_BYTES = 32  # a table and its offset, with no room for a point
MOST_EXTRA_BYTES = 1 << 12  # the coder keeps several kB for each
MOST_POINTS_A_BYTE = 1 << 12  # the arithmetic coder's probabilities are too coarse for more


class Item(NamedTuple):
    kind: int
    size: int
    version: int


class Chunk(NamedTuple):
    points: int
    size: int


LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}
"""By kind of item. Extra bytes have one layer each."""


def items_for(head: Head) -> list[Item]:
    standard = np.dtype(POINT_FORMATS[head.point_format])
    names, extra = standard.names or (), head.record_size - standard.itemsize
    if extra > MOST_EXTRA_BYTES:
        raise FormatError(f"a LAZ point may have at most {MOST_EXTRA_BYTES:,} extra bytes")
    if head.point_format < FIRST_MODERN:
        parts = {"X": (6, 20, 2), "gps_time": (7, 8, 2), "red": (8, 6, 2), "x_t": (9, 29, 1)}
        last = Item(0, extra, 2)
    else:
        colour = (12, 8, 3) if "nir" in names else (11, 6, 3)
        parts, last = {"X": (10, 30, 3), "red": colour, "x_t": (13, 29, 3)}, Item(14, extra, 3)
    return [Item(*item) for name, item in parts.items() if name in names] + [last] * bool(extra)


class Settings(NamedTuple):
    """The content of the LASzip record."""

    compressor: int
    coder: int
    release: bytes
    options: int
    chunk_points: int
    index_count: int
    index_start: int
    items: list[Item]

    @classmethod
    def usual(cls, head: Head) -> "Settings":
        compressor = LAYERED if head.point_format >= FIRST_MODERN else CHUNKED
        return cls(compressor, 0, b"\2\2\0\0", 0, USUAL_CHUNK, -1, -1, items_for(head))

    @classmethod
    def of(cls, head: Head) -> "Settings":
        data = head.find(LASZIP) or b""
        if len(data) < SETTINGS.size:
            raise FormatError("the points are compressed, but there is no LASzip record")
        *fields, count = SETTINGS.unpack_from(data)
        listed = data[SETTINGS.size :][: count * ITEM.size]
        items = [Item(*i) for i in ITEM.iter_unpack(listed[: len(listed) // ITEM.size * ITEM.size])]
        found, usual = cls._make([*fields, items]), cls.usual(head)
        compressors = [LAYERED] if usual.compressor == LAYERED else [UNCHUNKED, CHUNKED]
        if (
            found.coder
            or found.compressor not in compressors
            or not (found.chunk_points or found.compressor == UNCHUNKED)
            or [item[:2] for item in items] != [item[:2] for item in usual.items]
        ):
            raise FormatError(f"the LASzip record does not suit point format {head.point_format}")
        return found

    def pack(self) -> bytes:
        items = b"".join(ITEM.pack(*item) for item in self.items)
        return SETTINGS.pack(*self[:-1], len(self.items)) + items

    @property
    def record_size(self) -> int:
        return sum(item.size for item in self.items)

    def can_be_written(self, head: Head) -> bool:
        is_usual = self.chunk_points == USUAL_CHUNK
        is_small = self.chunk_points * self.record_size <= MOST_CHUNK_BYTES
        return (
            self.compressor != UNCHUNKED
            and self.items == items_for(head)
            and (is_usual or (not _has_channel_waves(self) and (is_small or self.is_variable)))
        )

    @property
    def is_variable(self) -> bool:
        return self.chunk_points == VARIABLE

    def for_one_chunk(self, points: int) -> "Settings":
        return self._replace(compressor=max(self.compressor, CHUNKED), chunk_points=points)


@contextmanager
def _blamed(cause: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic's class is made at run time, and is no Exception.
        if not isinstance(error, lazrs.LazrsError) and type(error).__name__ != "PanicException":
            raise
        raise FormatError(cause) from None


def packed_table(settings: Settings, chunks: Iterable[Chunk]) -> bytes:
    table = io.BytesIO()
    with _blamed("the LASzip record is of an unknown version"):
        lazrs.write_chunk_table(table, [*map(tuple, chunks)], lazrs.LazVlr(settings.pack()))
    return table.getvalue()


def read_table(file: IO[bytes], head: Head, size: int) -> tuple[list[Chunk], int, int]:
    """The chunks, where the first starts, and where the bytes after their table do."""
    settings, start = Settings.of(head), int(head.public["points_start"])
    later = (int(head.public[name]) for name in ("waves_start", "evlrs_start"))
    end = min((place for place in later if start <= place <= size), default=size)
    uncounted = f"there are more compressed points than the header's {head.count:,}"
    if not head.count and end - start > MOST_EMPTY_BYTES:
        raise FormatError(uncounted)
    if settings.compressor == UNCHUNKED or not head.count:
        return [Chunk(head.count, end - start)], start, end
    first = start + OFFSET.size
    table = _offset_at(file, start)
    if is_streamed := table == -1:  # the writer could not seek, and put the offset last
        table = _offset_at(file, size - OFFSET.size)
    if not first < table <= size - TABLE.size:
        raise FormatError(f"cut short: the table of its {head.count:,} points' chunks is missing")
    file.seek(table)
    version, count = TABLE.unpack(file.read(TABLE.size))
    damaged = "the table of the compressed points' chunks is damaged or cut short"
    if version or count > min(MOST_CHUNKS, table - first) or file.read(4) == IMPOSSIBLE_START:
        raise FormatError(damaged)
    file.seek(table)
    with _blamed(damaged):
        entries = lazrs.read_chunk_table_only(file, lazrs.LazVlr(settings.pack()))
    chunks, left = [], head.count
    for points, length in entries:
        held = points if settings.is_variable else min(settings.chunk_points, left)
        chunks.append(Chunk(held, length))
        left -= chunks[-1].points
    if left or sum(chunk.size for chunk in chunks) > table - first:
        raise FormatError(f"the chunks do not hold the header's {head.count:,} points")
    if not settings.is_variable and any(not n and held >= head.record_size for n, held in chunks):
        raise FormatError(uncounted)
    if is_streamed:
        return chunks, first, end
    # Nothing states the table's own size.
    again = packed_table(settings, chunks)
    file.seek(table)
    return chunks, first, table + len(again) if file.read(len(again)) == again else end


def _offset_at(file: IO[bytes], place: int) -> int:
    file.seek(place)
    return int.from_bytes(file.read(OFFSET.size), "little", signed=True)


def check_chunk(chunk: Chunk) -> None:
    if chunk.points > chunk.size * MOST_POINTS_A_BYTE:
        raise FormatError(f"cut short: {chunk.size:,} bytes cannot hold {chunk.points:,} points")


def decompress(settings: Settings, data: bytes, points: int) -> Iterator[bytes]:
    damaged = "the compressed points are damaged or cut short"
    starts = _stream_starts(settings, data, points)
    if starts is None or any(data.startswith(IMPOSSIBLE_START, start) for start in starts):
        raise FormatError(damaged)
    alone = settings.for_one_chunk(points)
    table = packed_table(alone, [Chunk(points, len(data))])
    file = io.BytesIO(OFFSET.pack(OFFSET.size + len(data)) + data + table)
    with _blamed(damaged):
        decompressor = lazrs.LasZipDecompressor(file, alone.pack())
        step = BLOCK_BYTES // settings.record_size + 1
        for done in range(0, points, step):
            records = bytearray(min(step, points - done) * settings.record_size)
            decompressor.decompress_many(records)
            yield bytes(records)


def _stream_starts(settings: Settings, data: bytes, points: int) -> list[int] | None:
    """Where each arithmetic code starts, or None if they do not fit.

    They follow the first point. In a layered chunk, its count and their sizes come between.
    """
    if settings.compressor != LAYERED:
        return [settings.record_size]
    layers = sum(LAYERS.get(item.kind, item.size) for item in settings.items)
    numbers = struct.Struct(f"<{layers + 1}I")
    room = len(data) - settings.record_size - numbers.size
    if room < 0:
        return None
    count, *sizes = numbers.unpack_from(data, settings.record_size)
    if count != points or sum(sizes) > room:
        return None
    return list(accumulate(sizes[:-1], initial=len(data) - room))


def compress(settings: Settings, records: np.ndarray) -> bytes:
    if _has_channel_waves(settings):
        return _compress_with_laszip(records)
    description = lazrs.LazVlr(settings.for_one_chunk(len(records)).pack())
    data = lazrs.compress_points(description, records.view(np.uint8), False)
    return bytes(data[OFFSET.size : OFFSET.unpack_from(data)[0]])


def _has_channel_waves(settings: Settings) -> bool:
    """lazrs 0.8 reads these well, but garbles them on writing where the scanner channel changes."""
    return any(item.kind == 13 for item in settings.items)


def _compress_with_laszip(records: np.ndarray) -> bytes:
    import laszip

    head, file = Head.blank(4), io.BytesIO()
    head.public["point_format"] = 10 if "nir" in (records.dtype.names or ()) else 9
    head.public["record_size"], head.public["count"] = records.itemsize, len(records)
    head.public["scale"] = 1
    zipper = laszip.LasZipper(file, head.pack())
    zipper.compress(records.view(np.uint8))
    zipper.done()
    start = int(parse_public(file.getvalue())["points_start"])
    return file.getvalue()[start + OFFSET.size : _offset_at(file, start)]
