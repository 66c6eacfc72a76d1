"""Codes one run of records as chunks: positions, their order, and then the other fields."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from puncta.attributes import lossy
from puncta.attributes.lvac.choices import Choices
from puncta.attributes.lvac.chunks import field_encoders
from puncta.attributes.options import Options
from puncta.cloud import field_of
from puncta.codec import fallback
from puncta.codec.field_chunks import FieldEncoder, attribute_order
from puncta.codec.motion import find_motion, followed, for_exact_fields, led_by
from puncta.codec.mover import Aim
from puncta.codec.moving import move
from puncta.codec.positions import (
    Positions,
    encode_positions,
    position_columns,
    without_rings,
)
from puncta.codec.records import copy_of, take
from puncta.codec.settings import is_deep
from puncta.codec.survey_chunks import Survey, may_be_survey, may_be_sweep
from puncta.codec.sweeps import start_readings
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder, bytes_in
from puncta.values.bits import runs_of
from puncta.values.further import uses_wide_net
from puncta.values.reference import Reference
from puncta.values.slabs import Slab
from puncta.workers import Workers

BEST_EXACT_GAIN = 0.25  # the exact coder is not expected under this share of quick zstd


@dataclass(frozen=True)
class TileSettings:
    """`steps` says which grid the positions were rounded to, if any.

    With `lossy`, the continuous fields are coded to `quality`. With an `aim`, geometry is lossy.
    Without `follows_scanner`, LiDAR goes to the general coders, so that they can train on it.
    """

    reorder: bool = False
    steps: tuple[float, float, float] | None = None
    lossy: Options | None = None
    quality: float | None = None
    aim: Aim | None = None
    geometry_codec: str = "auto"
    effort: str = "default"
    follows_scanner: bool = True
    reference: Reference | None = None


@dataclass(frozen=True)
class CodedTile:
    """`records` is what decoding gives; `source_rows` is where each came from, if reordered."""

    chunks: list[Chunk]
    records: np.ndarray
    source_rows: np.ndarray | None
    error: float = 0.0


def exact_positions(
    records: np.ndarray, settings: TileSettings, models: Models, workers: Workers
) -> Positions:
    deep = is_deep(codec := settings.geometry_codec, settings.effort)
    encode = encode_positions if settings.follows_scanner else without_rings
    steps = settings.steps or (None,) * 3
    return encode(
        records, settings.reorder, steps, models, workers, codec, deep, settings.reference
    )


def code_geometry(
    records: np.ndarray, settings: TileSettings, models: Models, workers: Workers
) -> tuple[Positions, np.ndarray, float]:
    """Also gives the records that the positions belong to, and how far they have moved."""
    if settings.aim is None:
        return exact_positions(records, settings, models, workers), records, 0.0
    is_lossy = settings.lossy is not None
    moved = move(records, settings.aim, is_lossy, models, workers, settings.reference)
    return Positions([moved.chunk].copy, True), moved.records, moved.error


def survey_of(
    records: np.ndarray, settings: TileSettings, models: Models, workers: Workers
) -> Survey | None:
    """The records as a survey, if that suits them."""
    if (
        settings.aim
        or not settings.follows_scanner
        or settings.geometry_codec not in ("auto", "scan")
    ):
        return None
    as_survey = partial(Survey.of, steps=settings.steps, reorder=settings.reorder)
    survey = as_survey(records) if may_be_survey(records) else None
    if survey is None or settings.geometry_codec == "scan" or survey.is_clear():
        return survey
    sample = survey.sample()
    plain = TileEncoder(
        sample, replace(settings, lossy=None, reference=None), models, workers, may_survey=False
    )
    trial = as_survey(sample)
    size = bytes_in(trial.encode(settings.effort, models, workers)) if trial else np.inf
    return survey if size < bytes_in(plain.code(None).chunks) else None


class TileEncoder:
    """Starts on all that no quality changes, so that rate control may try several."""

    def __init__(
        self,
        records: np.ndarray,
        settings: TileSettings,
        models: Models,
        workers: Workers,
        may_survey: bool = True,
    ) -> None:
        geometry = cache(partial(code_geometry, records, settings, models, workers))
        may_survey = may_survey and not (may_be_sweep(records) and geometry()[0].sweep)
        if survey := may_survey and survey_of(records, settings, models, workers):
            positions = Positions(
                lambda: survey.encode(settings.effort, models, workers, taken),
                source_rows=survey.source_rows,
            )
            self.error = 0.0
        else:
            positions, records, self.error = geometry()
        if positions.source_rows is not None:
            records = take(records, positions.source_rows)
        elif settings.lossy:
            records = copy_of(records)  # to take the decoded values
        columns, options = position_columns(records), settings.lossy
        if isinstance(options, Choices):
            self.groups = field_encoders(records, columns, options, workers)
        else:
            self.groups = (
                lossy.group_encoders(records, columns, options, workers, settings.reference)
                if options
                else []
            )
        taken = {field for encoder in self.groups for field in encoder.group.fields}
        self.surveyed = set(attribute_order(records.dtype)) - taken if survey else set()
        self.records, self.source_rows = records, positions.source_rows
        self.models, self.workers, self.uses_octree = models, workers, positions.uses_octree
        self.reference = for_exact_fields(settings.reference, settings.effort)
        self.position_chunks, self.sweep = cache(positions.chunks), positions.sweep
        self.field_chunks = cache(self.start_exact(records, taken))
        is_free = options is not None and options.may_be_exact
        self.original = copy_of(records) if is_free else None
        self.exact_chunks: list[Chunk] | None = None

    def start_exact(
        self, records: np.ndarray, left_out: Container[int]
    ) -> Callable[[int], list[Chunk]]:
        """The result waits for the chunks, given how many precede them."""
        models, workers, reference = self.models, self.workers, self.reference
        in_order = attribute_order(records.dtype, not uses_wide_net(models, len(records)))
        wanted = [f for f in in_order if f not in self.surveyed and f not in left_out]
        rings = (
            start_readings(self.sweep(), records, wanted, models, workers, reference)
            if self.sweep
            else {}
        )
        fields = dict.fromkeys(field for field in wanted if field not in rings)
        columns = position_columns(records)
        slabs = Slab.suiting(models, len(records), columns, self.uses_octree) if fields else []
        encoder = FieldEncoder(Coder.VALUES, records, fields, slabs, models, workers, reference)
        return lambda before: encoder.chunks(before) + [wait() for wait in rings.values()]

    def fixed_bytes(self) -> int:
        """Of all but the lossy fields."""
        first = self.position_chunks()
        return bytes_in(first + self.field_chunks(len(first)))

    def code(self, quality: float | None) -> CodedTile:
        """With no quality, the lossy fields are left out."""
        started = [
            group.start(self.records, quality, self.models, self.workers)
            for group in self.groups
            if quality is not None
        ]
        first = self.position_chunks()
        exact, approximate = self.field_chunks(len(first)), [wait(len(first)) for wait in started]
        if self.original is not None and exact_may_win(self.original, approximate):
            if self.exact_chunks is None:
                self.exact_chunks = self.start_exact(self.original, ())(len(first))
            if bytes_in(self.exact_chunks) <= bytes_in(exact + approximate):
                chunks = first + self.exact_chunks
                return CodedTile(chunks, self.original, self.source_rows, self.error)
        return CodedTile(first + exact + approximate, self.records, self.source_rows, self.error)


def exact_may_win(records: np.ndarray, approximate: Sequence[Chunk]) -> bool:
    """At a high quality, or on fields with few distinct values, loss may buy nothing."""
    sample = runs_of(records)
    columns = [field_of(sample, field) for chunk in approximate for field in chunk.fields]
    quick_size = sum(fallback.quick_size_of(column.tobytes()) for column in columns)
    return quick_size * len(records) / len(sample) * BEST_EXACT_GAIN < bytes_in(approximate)


def with_motion(
    records: np.ndarray, settings: TileSettings, workers: Workers
) -> tuple[Chunk | None, TileSettings]:
    """Moves the settings' reference onto the records, or drops it if it is of no use."""
    if (before := settings.reference) is None:
        return None, settings
    error = settings.aim.error if settings.aim else 0.0
    quality = settings.quality if settings.lossy else None
    motion = find_motion(records, before, error, quality, settings.effort, workers)
    reference = followed(motion, before, workers) if motion else None
    return motion, replace(settings, reference=reference)


def encode_tile(
    records: np.ndarray, settings: TileSettings, models: Models, workers: Workers
) -> CodedTile:
    motion, settings = with_motion(records, settings, workers)
    coded = TileEncoder(records, settings, models, workers).code(settings.quality)
    return replace(coded, chunks=led_by(motion, coded.chunks)) if motion else coded
