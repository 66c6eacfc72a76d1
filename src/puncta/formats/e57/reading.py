"""Opens an E57 file. Its head is the XML, and its tail the images and other binary sections."""

from collections.abc import Iterator

import numpy as np

from puncta.cloud import Layout
from puncta.errors import FormatError
from puncta.formats.e57.contents import GRID, Contents
from puncta.formats.e57.pages import Pages
from puncta.formats.e57.sections import blob_in, columns_in, packets_in
from puncta.formats.reader import Reader
from puncta.formats.scans import SCAN
from puncta.formats.seal import Seal
from puncta.formats.source import Source, check_expansion

END_OF_PACKETS = bytes(4)


class Seals:
    """One on all the records, and one on their places in the grid, which groups of lines need."""

    def __init__(self) -> None:
        self.records, self.grid = Seal(), Seal()

    def add(self, records: np.ndarray) -> None:
        places = np.zeros((len(records), len(GRID)), "<i8")
        for column, name in zip(places.T, GRID, strict=True):
            column[:] = records[name] if name in (records.dtype.names or ()) else 0
        self.records.add(np.ascontiguousarray(records))
        self.grid.add(places)


def layout_of(format: str, head: bytes, notes: str) -> Layout:
    return _layout(Contents(head), head)


def _layout(contents: Contents, head: bytes) -> Layout:
    return Layout("e57", head, frame=contents.frame, placement=contents.placement)


def open_reader(source: Source) -> Reader:
    pages = Pages(source.seekable())
    contents, seals = Contents(head := pages.xml()), Seals()
    bits = sum(scan.size * sum(s.bits for s in scan.streams.values()) for scan in contents.scans)
    if bits > 8 * pages.size:
        raise FormatError(f"cut short: too small for its {contents.count:,} points")
    lengths = sum(element.number(int, "length", 0) for element in contents.attachments)
    check_expansion(contents.count * contents.dtype.itemsize + lengths, pages.size)
    records = Source(_records(pages, contents, seals), source.name)
    layout, tail = _layout(contents, head), _tail(pages, contents, seals)
    return Reader(layout, contents.dtype, contents.count, records, tail, byte_exact=False)


def _records(pages: Pages, contents: Contents, seals: Seals) -> Iterator[bytes]:
    for number, scan in enumerate(contents.scans):
        packets = packets_in(pages, scan.points)
        for columns in columns_in(packets, [*scan.streams.values()], scan.size):
            records = np.zeros(len(columns[0]), contents.dtype)
            for (path, stream), values in zip(scan.streams.items(), columns, strict=True):
                field = contents.fields[path]
                with np.errstate(all="ignore"):
                    records[field.name] = field.from_stream(values, stream)
                    back = field.for_stream(records[field.name], stream)
                if not stream.floats and not np.array_equal(back, values):
                    raise FormatError(f"{path!r} has values outside the range that can be kept")
            if len(contents.scans) > 1:
                records[SCAN] = number
            seals.add(records)
            yield records.tobytes()


def _tail(pages: Pages, contents: Contents, seals: Seals) -> Iterator[bytes]:
    yield seals.records.pack() + seals.grid.pack()
    for element in contents.attachments:
        if element.kind == "Blob":
            yield from blob_in(pages, element)
        else:
            yield from packets_in(pages, element)
            yield END_OF_PACKETS
