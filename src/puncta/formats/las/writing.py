"""Writes records under a LAS head, and then mends whatever in it they have made untrue."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import IO, BinaryIO

import numpy as np

from puncta.cloud import Layout
from puncta.errors import FormatError
from puncta.formats.content import Content, cut
from puncta.formats.las import copc, laszip
from puncta.formats.las.header import COMPRESSED, LASZIP, Head
from puncta.formats.las.notes import Notes
from puncta.formats.las.overhang import tucked_in
from puncta.formats.las.records import FIRST_MODERN, bits_of, record_type
from puncta.formats.las.tail import SPATIAL_INDEX, Tail
from puncta.formats.seal import Seal
from puncta.formats.source import rewritable, scratch

MOST_LEGACY_POINTS = 2**32 - 1
RETURNS = 15


class Tally:
    """What a header says of its points."""

    def __init__(self, head: Head) -> None:
        self.seal, self._head = Seal(), head
        self._by_return = np.zeros(RETURNS + 1, np.int64)
        self._extremes: list[list[int]] = []

    def watching(self, runs: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        returns = bits_of(self._head.point_format)["return_number"]
        for run in filter(len, runs):
            self.seal.add(run)
            self._by_return += np.bincount(returns.of(run), minlength=RETURNS + 1)
            axes = np.array([run[axis] for axis in "XYZ"])
            self._extremes += [axes.min(axis=1).tolist(), axes.max(axis=1).tolist()]
            yield run

    @np.errstate(all="ignore")
    def enter(self) -> None:
        public, count = self._head.public, int(self._by_return.sum())
        if count > MOST_LEGACY_POINTS and not self._head.is_extended:
            raise FormatError(f"LAS before 1.4 cannot hold {count:,} points")
        has_legacy = count <= MOST_LEGACY_POINTS and not (
            self._head.is_extended and self._head.point_format >= FIRST_MODERN
        )
        public["count"], public["by_return"] = count, self._by_return[1:]
        public["legacy_count"] = count * has_legacy
        public["legacy_by_return"] = self._by_return[1:6] * has_legacy
        real = np.reshape(self._extremes, (-1, 3)) * public["scale"] + public["offset"]
        public["highest_and_lowest"] = np.stack([real.max(0), real.min(0)], 1) if count else 0


def write_under(file: BinaryIO, layout: Layout, content: Content) -> None:
    """Fields of the head that the content lacks are written as zeros."""
    head, notes = Head.parse(layout.head), Notes.parse(layout.notes)
    is_own = layout.format == content.format
    is_compressed = head.is_compressed if is_own else content.format != "las"
    nodes = notes.nodes if is_compressed and sum(notes.nodes) == content.count else ()
    if min(nodes, default=1) < 1:
        raise FormatError("the notes on the LAS header are damaged")
    is_demoted = not nodes and bool(notes.nodes or head.count != content.count)
    if is_demoted:
        copc.without_index(head)
    if nodes and content.steps:
        content = tucked_in(layout, content)
    settings = _set_compression(head, is_compressed, bool(nodes))
    tally, dtype = Tally(head), record_type(head)
    runs = tally.watching(_filled(run, dtype) for run in content.runs)

    with rewritable(file) as out, scratch() as spool:
        origin = out.tell()
        head_size = out.write(head.pack())
        written = []
        if settings:
            written = _write_chunks(out, origin, settings, runs, nodes)
        else:
            out.writelines(run.view(np.uint8).data for run in runs)
        tail, tail_start = Tail(content.tail, spool, head, notes.tail_start), out.tell() - origin
        is_untouched = tail.seal == tally.seal.pack()

        def place_of(old: int) -> int:
            return tail_start + tail.offset_of(old) if tail.holds(old) else old

        pages = {}
        if nodes:
            index = copc.Index(layout, tail)
            if index.lists(written) and (is_untouched or index.encloses(written, layout.frame)):
                pages = index.moved(head, written, place_of)
            elif is_demoted := not (is_untouched and tail_start == notes.tail_start):
                copc.without_index(head)
                head.padding += bytes(head_size - len(head.pack()))
        if content.format == "copc" and (is_demoted or not copc.is_copc(layout)):
            raise FormatError(
                "these points are not in the order of a COPC file: end the name in plain .laz"
            )
        stale = [copc.HIERARCHY] * is_demoted + [SPATIAL_INDEX] * (not is_untouched)
        head.public["evlr_count"] -= tail.drop(stale)
        if not is_untouched:
            tally.enter()
        for name in ("evlrs_start", "waves_start"):
            old = int(head.public[name])
            head.public[name] = place_of(old) if tail.holds(old) or is_untouched else 0
        if (is_demoted or not is_untouched) and not (tail.evlrs and head.public["evlr_count"]):
            head.public["evlrs_start"] = head.public["evlr_count"] = 0
        if settings and settings.index_count > 0:
            place = (settings.index_count, place_of(settings.index_start))
            count, start = place if is_untouched else (-1, -1)
            head.put(LASZIP, settings._replace(index_count=count, index_start=start).pack())
        tail.write(out)
        end = out.tell()
        for start, data in {0: head.pack(), **pages}.items():
            out.seek(origin + start)
            out.write(data)
        out.seek(end)


def _set_compression(head: Head, is_compressed: bool, has_nodes: bool) -> laszip.Settings | None:
    """The source's own settings where they can be followed, so that its bytes come back."""
    if not is_compressed:
        if head.is_compressed:
            head.public["point_format"] = head.point_format
            head.remove([LASZIP])
        return None
    settings = laszip.Settings.usual(head)
    if head.is_compressed and (own := laszip.Settings.of(head)).can_be_written(head):
        settings = own
    if has_nodes or settings.is_variable:
        settings = settings._replace(
            chunk_points=laszip.VARIABLE if has_nodes else laszip.USUAL_CHUNK
        )
    if not head.is_compressed:
        head.public["point_format"] |= COMPRESSED
    head.put(LASZIP, settings.pack(), b"LASzip")
    return settings


def _filled(run: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if run.dtype == dtype:
        return np.ascontiguousarray(run)
    records = np.zeros(len(run), dtype)
    for name in run.dtype.names or ():
        records[name] = run[name]
    return records


def _write_chunks(
    file: IO[bytes],
    origin: int,
    settings: laszip.Settings,
    runs: Iterable[np.ndarray],
    nodes: tuple[int, ...],
) -> list[copc.Node]:
    start, chunks, written = file.tell(), [], []
    file.write(bytes(laszip.OFFSET.size))
    for records in cut(runs, iter(nodes) if nodes else repeat(settings.chunk_points)):
        place = file.tell() - origin
        chunks.append(laszip.Chunk(len(records), file.write(laszip.compress(settings, records))))
        if nodes:
            written.append(copc.Node.of(records, place, chunks[-1].size))
    table = file.tell()
    file.seek(start)
    file.write(laszip.OFFSET.pack(table - origin))
    file.seek(table)
    file.write(laszip.packed_table(settings, chunks))
    return written
