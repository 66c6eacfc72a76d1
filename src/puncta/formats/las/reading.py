"""Opens a LAS or LAZ file. Only the header says which of the two it is."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import IO

from puncta.cloud import Frame, Layout
from puncta.errors import FormatError
from puncta.formats.las import copc, crs
from puncta.formats.las.header import EVLR, PUBLIC, Head, Key, evlrs_in, parse_public
from puncta.formats.las.notes import Notes
from puncta.formats.las.records import bits_of, record_type
from puncta.formats.reader import Reader
from puncta.formats.seal import Seal
from puncta.formats.source import Source, blocks_between
from puncta.formats.systems import LONGEST_WKT

LONGEST_HEAD = 1 << 24


def layout_of(format: str, data: bytes, notes: str) -> Layout:
    head, known = Head.parse(data), Notes.parse(notes)
    units = known.across, known.across, known.upward
    frame = Frame.checked(head.public["scale"].tolist(), head.public["offset"].tolist(), units)
    return Layout(format, data, notes, frame, bits_of(head.point_format))


def open_reader(source: Source) -> Reader:
    file = source.seekable()
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    start = int(parse_public(file.read(PUBLIC.itemsize))["points_start"])
    if start > size:
        raise FormatError(f"cut short: the points should start at byte {start:,} of {size:,}")
    if start > LONGEST_HEAD:
        raise FormatError(f"a LAS header and its records may take at most {LONGEST_HEAD >> 20} MB")
    file.seek(0)
    head = Head.parse(data := file.read(start))
    dtype, evlrs_start = record_type(head), int(head.public["evlrs_start"])
    if head.is_compressed:
        blocks, end, nodes = _decompressed(file, head, size)
    else:
        end, nodes = start + head.count * dtype.itemsize, ()
        limit = evlrs_start if head.public["evlr_count"] and start <= evlrs_start < size else size
        if end > limit:
            raise FormatError(
                f"cut short: the header has {head.count:,} points, "
                f"but there is room for {(limit - start) // dtype.itemsize:,}"
            )
        blocks = blocks_between(file, start, end)
    _check_waves(file, head, end, size)
    units = crs.units_of(head, described_in(head, file, evlrs_start if evlrs_start >= end else -1))
    notes = Notes(*units, end, nodes)
    seal = Seal()
    records = Source(seal.watching(blocks), source.name)
    tail = chain(map(Seal.pack, [seal]), blocks_between(file, end, size))
    layout = layout_of(source.format, data, notes.pack())
    return Reader(layout, dtype, head.count, records, tail, byte_exact=not head.is_compressed)


def described_in(head: Head, file: IO[bytes], evlrs_start: int) -> dict[Key, bytes]:
    """The start of every record's content, before the points or after them."""
    found = {vlr.key: vlr.data for vlr in head.vlrs}
    count = int(head.public["evlr_count"]) if evlrs_start >= 0 else 0
    for evlr in evlrs_in(file, evlrs_start, count, file.seek(0, io.SEEK_END)):
        file.seek(start := evlr.start + EVLR.size)
        is_wanted = evlr.key in (crs.WKT, crs.OLD_WKT, crs.GEO_KEYS)
        found[evlr.key] = file.read(min(evlr.end - start, LONGEST_WKT)) if is_wanted else b""
    return found


def _check_waves(file: IO[bytes], head: Head, end: int, size: int) -> None:
    if head.has_waves and (start := int(head.public["waves_start"])) >= end:
        try:
            next(evlrs_in(file, start, 1, size))
        except FormatError:
            raise FormatError("cut short in the waveforms") from None


def _decompressed(
    file: IO[bytes], head: Head, size: int
) -> tuple[Iterator[bytes], int, tuple[int, ...]]:
    """The records, where the tail starts, and the points in each node if it is COPC."""
    from puncta.formats.las import laszip

    settings = laszip.Settings.of(head)
    chunks, first, end = laszip.read_table(file, head, size)
    for chunk in chunks:
        laszip.check_chunk(chunk)

    def blocks(place: int) -> Iterator[bytes]:
        for points, length in chunks:
            if points:
                file.seek(place)
                yield from laszip.decompress(settings, file.read(length), points)
            place += length

    # A program that knows nothing of COPC keeps its records, but cuts other chunks.
    nodes = chunks if settings.is_variable and head.find(copc.INFO) else []
    return blocks(first), end, tuple(node.points for node in nodes if node.points)
