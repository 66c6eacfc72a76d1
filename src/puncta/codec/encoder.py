"""Turns a source into a stream."""

from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np

from puncta import formats
from puncta.cloud import frame_of, position_fields
from puncta.codec import whole_file
from puncta.codec.buckets import tiled
from puncta.codec.comparison import compare
from puncta.codec.decoder import open_stream
from puncta.codec.header import TilesHeader
from puncta.codec.loss import Loss
from puncta.codec.pipeline import Pipeline, Progress
from puncta.codec.rate import Rate
from puncta.codec.records import drain, names_of, run_size, with_fields
from puncta.codec.settings import Settings
from puncta.codec.sources import CloudSource, Source
from puncta.codec.tail import write_tail
from puncta.codec.tile_coder import TileCoder
from puncta.errors import SettingsError
from puncta.formats.reader import Reader
from puncta.stream.container import TileWriter

SMALL_POINTS = 20_000


def encode_stream(
    source: Source, file: BinaryIO, settings: Settings, progress: Progress | None = None
) -> None:
    """`file` must be empty, and open for reading too: the tiles may be replaced or verified."""
    with Pipeline(settings.threads, progress) as pipeline:
        with source.open_reader() as reader:
            loss = Loss.asked(settings, reader.layout, reader.dtype)
            has_rival = source.has_content and loss.keeps_values
            coder = TileCoder(settings, loss, pipeline, has_rival)
            _check_digits(reader, settings, has_rival)
            if settings.bpp:
                _write_at_rate(source, file, settings, coder, reader)
            elif has_rival and (reader.too_precise or whole_file.is_tiny(source)):
                # Read to the end all the same, so that a malformed file is refused.
                drain(reader.runs(run_size(reader.count, reader.dtype)), reader.tail())
                file.write(whole_file.whole_stream(source))
            elif has_rival or (source.has_content and _is_small_and_lossy(reader.count, coder)):
                survey = pipeline.workers.submit(whole_file.survey, source, pipeline)
                _write_tiles(reader, source.suffix, file, settings, coder)
                if smaller := whole_file.smaller_stream(source, survey.result(), file.tell()):
                    file.seek(0)
                    file.truncate()
                    file.write(smaller)
            else:
                _write_tiles(reader, source.suffix, file, settings, coder)
        if settings.verify:
            compare(open_stream(file), source, pipeline)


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


def _write_tiles(
    reader: Reader | CloudSource, suffix: str, file: BinaryIO, settings: Settings, coder: TileCoder
) -> None:
    loss, models, pipeline = coder.loss, coder.models, coder.pipeline
    header = TilesHeader(
        suffix,
        reader.count,
        with_fields(reader.dtype, settings.fields, reader.layout),
        loss.layout_after(reader.layout),
        settings.effort,
        loss,
        tuple(model.digest for model in models.models),
        settings.model.data if settings.model else b"",
    )
    writer = TileWriter(file, header.pack())
    renumbers = loss.reordered and formats.refers_to_points(header.layout)
    new_index = np.arange(header.count if renumbers else 0)

    done = 0
    pipeline.progress(done, header.count)
    with tiled(reader, loss.reordered, renumbers) as tiling:
        if loss.moved:
            coder.survey(tiling, frame_of(header.layout))
        for coded in coder.code(tiling.runs, header.dtype, header.layout):
            if renumbers and coded.source_rows is not None:
                rows = new_index[done : done + coded.source_count]
                rows[coded.source_rows] = rows.copy()
            writer.add_tile(coded.tile, coded.box, coded.error)
            pipeline.progress(done := done + coded.source_count, header.count)
    if tiling.source_rows is not None:
        new_index[tiling.source_rows] = new_index.copy()

    tail = reader.tail()
    if header.layout != reader.layout:
        drain((), tail)
    if renumbers and header.layout:
        tail = formats.renumber(header.layout, tail, new_index)
    write_tail(writer, tail, pipeline)
    writer.finish()


def _write_at_rate(
    source: Source,
    file: BinaryIO,
    settings: Settings,
    coder: TileCoder,
    first: Reader | CloudSource,
) -> None:
    def write(geometry: float | None, attributes: float | None) -> int:
        file.seek(0)
        file.truncate()
        coder.set_qualities(geometry, attributes)
        with source.open_reader() as reader:
            _write_tiles(reader, source.suffix, file, settings, coder)
        return file.tell()

    if not (points := first.count):
        raise SettingsError("it has no points, so no rate in bits a point can be met")
    guess = partial(coder.geometry_bytes, points)
    rate = Rate(settings.bpp or 0, points, write, guess, coder.attribute_bytes)
    if not coder.loss.moved:
        rate.check(rate.spend_on_attributes(), " with exact geometry")
    elif settings.geometry_quality is not None:
        rate.check(rate.spend_on_attributes(), " at this geometry quality")
    else:
        with tiled(first, is_free=True, keeps_rows=False) as tiling:
            coder.survey(tiling, frame_of(first.layout))
        spend = rate.spend_on_both if coder.loss.approximated else rate.spend_on_geometry
        if (size := spend()) > rate.budget and settings.geometry_codec == "auto":
            coder.keep_to_rounding()  # a guessed surface keeps every point's exact fields
            size = spend()
        rate.check(size, "")
