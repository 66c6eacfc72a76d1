"""Writes records under an E57 file's XML, and mends whatever in it they have made untrue."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import BinaryIO

import numpy as np

from puncta.errors import FormatError
from puncta.formats.content import Content, cut
from puncta.formats.e57.contents import CARTESIAN, Contents, Scan
from puncta.formats.e57.document import Element
from puncta.formats.e57.pages import HEADER, write_pages
from puncta.formats.e57.reading import END_OF_PACKETS, Seals
from puncta.formats.e57.sections import (
    PACKET,
    Stream,
    packet_of,
    records_a_packet,
    write_blob,
    write_vector,
)
from puncta.formats.scans import Sorted
from puncta.formats.seal import SEAL_BYTES
from puncta.formats.source import Source, scratch

Ranges = dict[str, tuple[float, float]]


@np.errstate(all="ignore")
def write_under(file: BinaryIO, contents: Contents, content: Content) -> None:
    document, seals = contents.document, Seals()

    def sealed(run: np.ndarray) -> np.ndarray:
        seals.add(run)
        return run

    with scratch() as spool, scratch() as draft:
        records = Sorted(map(sealed, content.runs), content.dtype, len(contents.scans), spool)
        tail = Source(content.tail, "the stored E57 file")
        is_untouched = tail.read(SEAL_BYTES) == seals.records.pack()
        keeps_grid = tail.read(SEAL_BYTES) == seals.grid.pack()
        draft.write(bytes(HEADER.size))
        for number, scan in enumerate(contents.scans):
            ranges = _ranges(contents, scan, records.runs(number))
            streams = _streams(contents, scan, content.names, ranges, is_untouched)
            start = write_vector(draft, _packets(contents, streams, records.runs(number)))
            document.change(scan.points, fileOffset=start, recordCount=records.count(number))
            if not is_untouched:
                _mend_bounds(contents, scan, ranges)
            if not keeps_grid and (groups := scan.element.find("pointGroupingSchemes")):
                document.replace(groups, "")
        for element in contents.attachments:
            if element.kind == "Blob":
                size = element.number(int, "length", 0)
                start = write_blob(draft, tail.exactly(size, repr(element.name)), size)
            else:
                start = write_vector(draft, _stored_packets(tail, element))
            document.change(element, fileOffset=start)
        write_pages(file, draft, document.pack())


def _ranges(contents: Contents, scan: Scan, runs: Iterable[np.ndarray]) -> Ranges:
    """Of each field's values, as the scan stores them."""
    ranges: Ranges = {}
    for run in runs:
        for path, stream in scan.streams.items():
            if (field := contents.fields[path]).name in (run.dtype.names or ()):
                values = field.for_stream(run[field.name], stream)
                if len(values := values[np.isfinite(values)]):
                    ends = values.min().item(), values.max().item(), *ranges.get(path, ())
                    ranges[path] = min(ends), max(ends)
    return ranges


def _streams(
    contents: Contents, scan: Scan, names: tuple[str, ...], ranges: Ranges, is_untouched: bool
) -> dict[str, Stream]:
    """Those of the fields that are left, each wide enough for its values."""
    streams = {}
    for path, stream in scan.streams.items():
        element = scan.fields[path]
        if contents.fields[path].name not in names:
            contents.document.replace(element, "")
            continue
        lowest, highest = stream.lowest, stream.highest
        if stream.floats:
            lowest = element.number(float, "minimum", -np.inf)  # type: ignore[assignment]
            highest = element.number(float, "maximum", np.inf)  # type: ignore[assignment]
        low, high = ranges.get(path, (lowest, highest))
        if not (stream.floats and is_untouched):
            wider = {"minimum": low} if low < lowest else {}
            contents.document.change(
                element, **wider, **{"maximum": high} if high > highest else {}
            )
        if not stream.floats:
            stream = stream._replace(lowest=int(min(low, lowest)), highest=int(max(high, highest)))
        streams[path] = stream
    if not streams:
        raise FormatError("a scan has none of the fields that are left")
    return streams


def _mend_bounds(contents: Contents, scan: Scan, ranges: Ranges) -> None:
    for axis, path in zip("xyz", CARTESIAN, strict=True):
        if path in ranges:
            stream = scan.streams[path]
            ends = sorted(float(end * stream.scale + stream.offset) for end in ranges[path])
            for name, end in zip((f"{axis}Minimum", f"{axis}Maximum"), ends, strict=True):
                if old := scan.element.find("cartesianBounds", name):
                    contents.document.replace(old, f'<{name} type="Float">{end!r}</{name}>')


def _packets(
    contents: Contents, streams: dict[str, Stream], runs: Iterable[np.ndarray]
) -> Iterator[bytes]:
    fields = [(contents.fields[path], stream) for path, stream in streams.items()]
    for run in cut(runs, repeat(records_a_packet([*streams.values()]))):
        yield packet_of([s.pack(field.for_stream(run[field.name], s)) for field, s in fields])


def _stored_packets(tail: Source, element: Element) -> Iterator[bytes]:
    def taken(size: int) -> bytes:
        return b"".join(tail.exactly(size, repr(element.name)))

    while (start := taken(PACKET.size)) != END_OF_PACKETS:
        yield start + taken(PACKET.unpack(start)[2] + 1 - PACKET.size)
