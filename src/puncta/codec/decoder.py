"""Reads one cloud of either body back as runs of records and a tail, checking all on the way."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import zstandard

from puncta import formats
from puncta.cloud import Layout
from puncta.codec.header import TilesHeader, WholeFileHeader
from puncta.codec.loss import Loss
from puncta.codec.past import MOST_TAIL_BLOCKS, Past, PastTile, may_be_kept
from puncta.codec.pipeline import Pipeline
from puncta.codec.records import names_of, run_size
from puncta.codec.skipping import Glance, needless
from puncta.codec.tail import read_tail
from puncta.errors import SettingsError, StreamError
from puncta.formats.reader import Reader
from puncta.formats.source import blocks_of
from puncta.nn.models import Models
from puncta.stream.chunk import Coder
from puncta.stream.container import (
    MOST_EXPANSION,
    Container,
    ContentHash,
    Tile,
    hash_records,
    least_bytes,
    read_whole_file,
)
from puncta.stream.envelope import Body, Closing, Opening, size_of
from puncta.stream.index import Extent, Index, Listing
from puncta.stream.limits import MAX_TILE_BYTES
from puncta.stream.wire import Cursor, damaged
from puncta.workers import Workers

if TYPE_CHECKING:
    from puncta.attributes.lvac.chunks import GroupField


class Placed:
    """A cloud's place in its stream."""

    number: int | None = None
    """As a frame of a sequence."""
    name = ""
    before: Past | None = None
    is_kept = False
    """Whether the next frame is predicted from it."""
    lost: list[str] | None = None
    """In a salvage, where a tile that fails is noted."""
    is_partial = False


class TiledStream(Placed):
    def __init__(self, container: Container, header: TilesHeader, is_partial: bool = False) -> None:
        self.container, self.header, self.is_partial = container, header, is_partial
        self.suffix, self.loss, self.layout = header.suffix, header.loss, header.layout
        self.dtype, self.count, self.source_count = (
            header.dtype,
            container.index.count,
            header.count,
        )
        self.run_size = max((tile.count for tile in container.index.tiles), default=1)
        is_counted = self.count == header.count or self.loss.moved
        is_whole = is_partial or (is_counted and container.index.is_in_order)
        if not is_whole or self.run_size * self.dtype.itemsize > MAX_TILE_BYTES:
            raise damaged("the tiles do not fit the header")
        if not is_partial and container.size < least_bytes(self.count * self.dtype.itemsize):
            raise StreamError(
                f"its points would take over {MOST_EXPANSION:,} times its size, which is the limit"
            )
        self._decoded: dict[int, PastTile] = {}

    def only(self, places: Collection[int]) -> "TiledStream":
        """Without its other tiles."""
        index, tiles = self.container.index, self.container.index.tiles
        dropped = sum(tile.extent.size for at, tile in enumerate(tiles) if at not in places)
        left = Index([tiles[place] for place in sorted(places)], index.tail)
        container = Container(self.container.file, left, self.container.size - dropped)
        fewer = TiledStream(container, self.header, is_partial=True)
        fewer.lost = self.lost
        return fewer

    def runs(
        self,
        pipeline: Pipeline,
        fields: Collection[str] | None = None,
        glance: Glance | None = None,
    ) -> Iterator[np.ndarray]:
        """Other fields than `fields` may be left at zero."""
        entries, names = self.container.index.tiles, names_of(self.dtype)
        wanted = {at for at, name in enumerate(names) if fields is None or name in fields}
        is_kept = self.is_kept and may_be_kept(self.count, self.dtype)
        needs_all = is_kept or len(wanted) == len(names)

        def read(place: int) -> tuple[int, Tile | None, bool]:
            if place in self._decoded:
                return place, None, True
            skipped = () if needs_all else needless(self.container.head(place).chunks, wanted)
            return place, self.container.tile(place, skipped), not skipped

        def decode(job: tuple[int, Tile | None, bool]) -> np.ndarray | StreamError:
            place, tile, is_whole = job
            if tile is None:
                return self._decoded[place].records
            own = replace(glance or Glance(), is_whole=is_whole)
            try:
                decoded = self.decode(entries[place].number, tile, pipeline.workers, own)
            except StreamError as error:
                return error
            if is_kept:
                self._decoded[place] = decoded[0]
            return decoded[0].records

        pipeline.progress(done := 0, self.count)
        decoded = pipeline.drive(decode, map(read, range(len(entries))))
        for entry, records in zip(entries, decoded, strict=True):
            pipeline.progress(done := done + entry.count, self.count)
            if not isinstance(records, StreamError):
                yield records
            elif self.lost is None or self.number is not None:
                raise records
            else:
                self.lost.append(f"points {entry.first:,} to {entry.first + entry.count - 1:,}")
                self.count -= entry.count

    def decode(
        self, number: int, tile: Tile, workers: Workers, glance: Glance
    ) -> tuple[PastTile, "list[GroupField]"]:
        from puncta.codec.tile_decoder import decode_functions  # loads Numba, which takes 0.4 s

        self.check_fields(number, [chunk.fields for chunk in tile.chunks])
        before, chunks = self.before, tile.chunks
        functions: list[GroupField] = []
        if [chunk.coder for chunk in chunks] == [Coder.REPEAT]:
            same = before.tiles[number : number + 1] if before else ()
            if [(each.records.dtype, len(each.records)) for each in same] != [
                (self.dtype, tile.count)
            ]:
                raise damaged(f"tile {number} repeats one that the frame before lacks")
            decoded = same[0]
        else:
            reference = before.reference(number) if before else None
            records, functions = decode_functions(
                chunks, self.dtype, tile.count, self._models, workers, reference, glance
            )
            decoded = PastTile.of(records, chunks)
        if (
            glance.is_whole
            and not glance.cell
            and hash_records(decoded.records) != tile.content_hash
        ):
            raise damaged(f"tile {number} decodes to the wrong content")
        return decoded, functions

    def tail(self) -> Iterator[bytes]:
        return read_tail(self.container, self.before.tail if self.before else ())

    def past(self, pipeline: Pipeline) -> Past | None:
        """For the next frame. Decodes what has not been."""
        if not may_be_kept(self.count, self.dtype):
            return None
        self.is_kept = True
        tiles = [self._decoded[place] for place, _ in enumerate(self.runs(pipeline))]
        return Past(tiles, [*islice(self.tail(), MOST_TAIL_BLOCKS)])

    def check_fields(self, number: int, fields_by_chunk: list[tuple[int, ...]]) -> None:
        known = len(names_of(self.dtype))
        for fields in fields_by_chunk:
            if len(set(fields)) < len(fields) or max(fields, default=0) >= known:
                raise damaged(f"a chunk of tile {number} names impossible fields")

    @cached_property
    def _models(self) -> Models:
        try:
            return self.header.models.load()
        except SettingsError:
            raise damaged("its model cannot be read") from None


class WholeFileStream(Placed):
    loss = Loss()

    def __init__(self, container: Container, header: WholeFileHeader, body: Extent) -> None:
        self.container, self._header, self.suffix = container, header, header.suffix
        self.frame = read_whole_file(container.file, body)
        self._check_content()

    def open_content(self) -> BinaryIO:
        return zstandard.ZstdDecompressor().stream_reader(self.frame)

    @property
    def layout(self) -> Layout:
        return self._reader.layout

    @property
    def dtype(self) -> np.dtype:
        return self._reader.dtype

    @property
    def count(self) -> int:
        return self._reader.count

    source_count = count

    @property
    def run_size(self) -> int:
        return run_size(self.count, self.dtype)

    def runs(
        self,
        pipeline: Pipeline,
        fields: Collection[str] | None = None,
        glance: Glance | None = None,
    ) -> Iterator[np.ndarray]:
        return self._reader.runs(self.run_size)

    def tail(self) -> Iterator[bytes]:
        return self._reader.tail()

    @cached_property
    def _reader(self) -> Reader:
        name = f"the stored file{self.suffix}"
        return formats.reader_for(self.open_content(), name, self._header.columns)

    def _check_content(self) -> None:
        """A pass of its own, which zstd's speed allows, so that no parser meets wrong bytes."""
        content_hash, size = ContentHash(), 0
        try:
            for data in blocks_of(self.open_content()):
                content_hash.update(data)
                size += len(data)
                if size > self._header.size:
                    break
        except zstandard.ZstdError:
            size = -1
        if (size, content_hash.digest()) != (self._header.size, self._header.content_hash):
            raise damaged("the compressed file decodes to the wrong content")


Stream = TiledStream | WholeFileStream


def open_stream(
    file: BinaryIO, opening: Opening | None = None, left: Index | None = None
) -> Stream:
    """Of a single cloud. Take `runs` once, and then `tail`. A salvage gives the other two."""
    opening = opening or Opening.read(file)
    start, size = file.tell(), size_of(file)
    if opening.body is Body.WHOLE_FILE:
        header = WholeFileHeader.read(Cursor.over(opening.header, "the header"))
        return WholeFileStream(Container(file, Index(), size), header, Extent(start, size))
    index = left or Index.unpack(Listing(Closing.read(file), start))
    return TiledStream(Container(file, index, size), TilesHeader.unpack(opening.header), bool(left))
