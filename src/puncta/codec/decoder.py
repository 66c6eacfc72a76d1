"""Reads a stream of either body back as runs of records and a tail, checking all on the way."""

import shutil
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import zstandard

from puncta import formats
from puncta.cloud import Cloud, Layout
from puncta.codec.header import TilesHeader, WholeFileHeader
from puncta.codec.loss import Loss
from puncta.codec.pipeline import Pipeline
from puncta.codec.records import drain, joined, names_of, narrow, run_size, with_fields
from puncta.codec.tail import read_tail
from puncta.errors import SettingsError
from puncta.formats.reader import Reader
from puncta.formats.source import blocks_of
from puncta.nn.models import Model, Models, shipped
from puncta.stream.container import (
    Body,
    Container,
    ContentHash,
    Tile,
    hash_records,
)
from puncta.stream.limits import MAX_TILE_BYTES
from puncta.stream.wire import damaged
from puncta.workers import Workers

if TYPE_CHECKING:
    from puncta.attributes.lvac.chunks import GroupField

Fields = tuple[str, ...] | None


class TiledStream:
    def __init__(self, container: Container) -> None:
        self.container = container
        self.header = header = TilesHeader.unpack(container.header)
        self.suffix, self.loss, self.layout = header.suffix, header.loss, header.layout
        counts = [tile.count for tile in container.index.tiles]
        self.dtype, self.count, self.source_count = header.dtype, sum(counts), header.count
        self.run_size = max(counts, default=1)
        is_counted = self.count == header.count or self.loss.moved
        if not is_counted or self.run_size * self.dtype.itemsize > MAX_TILE_BYTES:
            raise damaged("the tiles do not fit the header")

    def runs(self, pipeline: Pipeline) -> Iterator[np.ndarray]:
        def decode(numbered: tuple[int, Tile]) -> np.ndarray:
            return self.decode(*numbered, pipeline.workers)[0]

        entries = self.container.index.tiles
        tiles = enumerate(map(self.container.tile, range(len(entries))))
        pipeline.progress(0, self.count)
        for entry, records in zip(entries, pipeline.drive(decode, tiles), strict=True):
            pipeline.progress(entry.first + entry.count, self.count)
            yield records

    def decode(
        self, number: int, tile: Tile, workers: Workers
    ) -> tuple[np.ndarray, "list[GroupField]"]:
        from puncta.codec.tile_decoder import decode_functions  # loads Numba, which takes 0.4 s

        self.check_fields(number, [chunk.fields for chunk in tile.chunks])
        records, fields = decode_functions(
            [*tile.chunks], self.dtype, tile.count, self._models, workers
        )
        if hash_records(records) != tile.content_hash:
            raise damaged(f"tile {number} decodes to the wrong content")
        return records, fields

    def tail(self) -> Iterator[bytes]:
        return read_tail(self.container)

    def check_fields(self, number: int, fields_by_chunk: list[tuple[int, ...]]) -> None:
        known = len(names_of(self.dtype))
        for fields in fields_by_chunk:
            if len(set(fields)) < len(fields) or max(fields, default=0) >= known:
                raise damaged(f"a chunk of tile {number} names impossible fields")

    @cached_property
    def _models(self) -> Models:
        try:
            own = [Model.parse(self.header.own_model)] if self.header.own_model else []
        except SettingsError:
            raise damaged("its model cannot be read") from None
        carried = {model.digest: model for model in own}
        return Models(carried.get(digest) or shipped(digest) for digest in self.header.digests)


class WholeFileStream:
    loss = Loss()

    def __init__(self, container: Container) -> None:
        self.container = container
        self._header = WholeFileHeader.unpack(container.header)
        self.suffix = self._header.suffix
        self.frame = container.whole_file_frame()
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

    def runs(self, pipeline: Pipeline) -> Iterator[np.ndarray]:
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


def open_stream(file: BinaryIO) -> Stream:
    """Take `runs` once, and then `tail`."""
    container = Container(file)
    return TiledStream(container) if container.body is Body.TILES else WholeFileStream(container)


def decode_cloud(stream: Stream, fields: Fields, pipeline: Pipeline) -> Cloud:
    dtype = with_fields(stream.dtype, fields, stream.layout)
    records = joined((narrow(run, dtype) for run in stream.runs(pipeline)), dtype)
    return Cloud.from_records(records, stream.layout, b"".join(stream.tail()))


def decode_to_file(
    stream: Stream,
    file: BinaryIO,
    format: str,
    fields: Fields,
    allow_loss: bool,
    pipeline: Pipeline,
) -> None:
    dtype = with_fields(stream.dtype, fields, stream.layout)
    unchanged = stream.layout and (format, dtype) == (stream.layout.format, stream.dtype)
    if isinstance(stream, WholeFileStream) and unchanged:
        shutil.copyfileobj(stream.open_content(), file)
        return
    runs = (narrow(run, dtype) for run in stream.runs(pipeline))
    tail = stream.tail()
    steps = None if stream.loss.moved else stream.loss.steps
    formats.write(file, format, stream.layout, dtype, stream.count, runs, tail, allow_loss, steps)
    # A writer need not take what it has no room for, but damage there is still reported.
    drain(runs, tail)
