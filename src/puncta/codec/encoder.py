"""Turns one cloud into a stream."""

from dataclasses import replace
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from puncta import formats
from puncta.cloud import frame_of, position_fields
from puncta.codec import whole_file
from puncta.codec.buckets import tiled
from puncta.codec.comparison import compare
from puncta.codec.decoder import open_stream
from puncta.codec.header import TilesHeader, WholeFileHeader
from puncta.codec.loss import Loss
from puncta.codec.pipeline import Pipeline
from puncta.codec.rate import Plan, Rate
from puncta.codec.records import drain, names_of, run_size, with_fields
from puncta.codec.settings import Settings
from puncta.codec.sources import CloudSource, Source
from puncta.codec.tail import write_tail
from puncta.codec.tile_coder import Link, TileCoder, Trail
from puncta.errors import SettingsError
from puncta.formats.reader import Reader
from puncta.stream.container import TileWriter, whole_file_stream
from puncta.stream.envelope import size_of
from puncta.stream.index import Box, union

SMALL_POINTS = 20_000


class Written(NamedTuple):
    header: TilesHeader | WholeFileHeader
    box: Box = ()
    trail: Trail | None = None
    """For the next frame, if it may be predicted."""
    is_predicted: bool = False


def encode_stream(
    source: Source, file: BinaryIO, settings: Settings, pipeline: Pipeline, stamp: bytes = b""
) -> None:
    """`file` must be empty, and open for reading too: the tiles may be replaced or verified."""
    CloudEncoder(source, file, settings, pipeline, stamp).write()
    if settings.verify:
        compare(open_stream(file), source, pipeline)


class CloudEncoder:
    def __init__(
        self,
        source: Source,
        file: BinaryIO,
        settings: Settings,
        pipeline: Pipeline,
        stamp: bytes = b"",
        link: Link | None = None,
    ) -> None:
        """A frame of a sequence has a `link`."""
        self._source, self._file, self._settings = source, file, settings
        self._pipeline, self._stamp, self._link = pipeline, stamp, link

    def write(self) -> Written:
        source, settings, pipeline = self._source, self._settings, self._pipeline
        with source.open_reader() as reader:
            loss = Loss.asked(settings, reader.layout, reader.dtype)
            has_rival = source.has_content and loss.keeps_values
            self.points = reader.count
            self.coder = coder = TileCoder(settings, loss, pipeline, has_rival, self._link)
            _check_digits(reader, settings, has_rival)
            if settings.bpp and not self._link:
                self._write_at_rate(reader)
            elif has_rival and (reader.too_precise or whole_file.is_tiny(source)):
                # Read to the end all the same, so that a malformed file is refused.
                drain(reader.runs(run_size(reader.count, reader.dtype)), reader.tail())
                self._write_whole(whole_file.packed(source))
            elif has_rival or (source.has_content and _is_small_and_lossy(reader.count, coder)):
                survey = pipeline.workers.submit(whole_file.survey, source, pipeline)
                size = self._write_tiles(reader)
                if whole := whole_file.if_smaller(source, survey.result(), size, self._stamp):
                    self._write_whole(whole)
            else:
                self._write_tiles(reader)
        return self._written

    def _emptied(self) -> BinaryIO:
        self._file.seek(0)
        self._file.truncate()
        return self._file

    def _write_whole(self, whole: whole_file.Packed) -> None:
        self._emptied().write(whole_file_stream(whole.header.describe(), whole.frame, self._stamp))
        self._written = Written(whole.header)

    def _write_tiles(self, reader: Reader | CloudSource) -> int:
        settings, pipeline, coder, loss = (
            self._settings,
            self._pipeline,
            self.coder,
            self.coder.loss,
        )
        header = TilesHeader(
            self._source.suffix,
            reader.count,
            with_fields(reader.dtype, settings.fields, reader.layout),
            loss.layout_after(reader.layout),
            settings.effort,
            loss,
            # A sequence holds the user's own model once, for all of its frames.
            coder.models._replace(own=b"") if self._link else coder.models,
        )
        writer = TileWriter(self._emptied(), header.pack(), header.dtype.itemsize, self._stamp)
        renumbers = loss.reordered and formats.refers_to_points(header.layout)
        new_index = np.arange(header.count if renumbers else 0)

        done = 0
        pipeline.progress(done, header.count)
        with tiled(reader, loss.reordered, renumbers) as tiling:
            if loss.moved:
                coder.survey(tiling, frame_of(header.layout))
            for coded in coder.code(tiling.runs, header):
                if renumbers and coded.source_rows is not None:
                    rows = new_index[done : done + coded.source_count]
                    rows[coded.source_rows] = rows.copy()
                writer.add_tile(coded.tile, coded.box)
                pipeline.progress(done := done + coded.source_count, header.count)
        if tiling.source_rows is not None:
            new_index[tiling.source_rows] = new_index.copy()

        tail = reader.tail()
        if header.layout != reader.layout:
            drain((), tail)
        if renumbers and header.layout:
            tail = formats.renumber(header.layout, tail, new_index)
        before = coder.before.past.tail if coder.before else ()
        blocks, repeats = write_tail(writer, tail, pipeline, before)
        writer.finish()
        box = union(tile.box for tile in writer.index.tiles)
        self._written = Written(header, box, coder.trail(blocks), coder.has_predicted or repeats)
        return size_of(self._file)

    def _write_at_rate(self, first: Reader | CloudSource) -> None:
        coder = self.coder

        def write(plan: Plan) -> int:
            coder.follow(plan)
            with self._source.open_reader() as reader:
                return self._write_tiles(reader)

        if coder.loss.moved and self._settings.geometry_quality is None:
            coder.survey_whole(first)
        guess = partial(coder.geometry_bytes, first.count)
        rate = Rate(self._settings, first.count, write, guess, coder.attribute_bytes)
        rate.check(rate.spend(coder.loss), coder.loss)


def _is_small_and_lossy(count: int, coder: TileCoder) -> bool:
    """Whether the file itself through zstd might be smaller than what a quality gives."""
    keeps_the_rest = replace(coder.loss, approximated=False, moved=False).keeps_values
    return coder.may_be_exact and keeps_the_rest and count <= SMALL_POINTS


def _check_digits(reader: Reader | CloudSource, settings: Settings, has_rival: bool) -> None:
    """Digits beyond float64 are kept only where the file's own text can be stored."""
    dtype = with_fields(reader.dtype, settings.fields, reader.layout)
    kept = set(reader.too_precise) & set(names_of(dtype))
    if settings.precision or settings.moves:
        kept -= set(position_fields(reader.dtype) or ())
    if kept and not has_rival:
        raise SettingsError(
            f"field {min(kept)!r} has more digits than a float64 holds, so only an exact encoding "
            "of the whole file can keep it"
        )
