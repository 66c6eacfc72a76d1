"""Codes a source's runs as tiles, once or, for rate control, several times over."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from statistics import median_low
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from puncta.cloud import Frame, Layout
from puncta.codec import fallback, qualities
from puncta.codec.buckets import Tiling
from puncta.codec.loss import Loss
from puncta.codec.pipeline import Pipeline
from puncta.codec.records import box_of, names_of, opaque
from puncta.codec.settings import Settings, is_deep, number_of
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder, bytes_in
from puncta.stream.container import Tile, hash_records
from puncta.stream.index import Box
from puncta.workers import Workers

if TYPE_CHECKING:
    from puncta.attributes.lossy import Summary
    from puncta.codec.mover import Aim
    from puncta.codec.tile import TileEncoder
    from puncta.geometry.spacing import Spacing

HELD_TILES = 3  # between tries at a rate; the others start afresh, so that memory stays bounded
SURVEYED_TILES = 3


class Coded(NamedTuple):
    tile: Tile
    box: Box
    source_count: int
    source_rows: np.ndarray | None
    error: float


def zstd_rival(records: np.ndarray, workers: Workers) -> Callable[[int], Chunk | None]:
    """Starts a quick look. The result gives the records as one chunk, if that beats a size."""
    data = opaque(records).tobytes()
    quick_size = workers.submit(fallback.quick_size_of, data)

    def smaller(size_to_beat: int) -> Chunk | None:
        frame = fallback.smaller_frame(data, quick_size.result(), size_to_beat)
        every_field = tuple(range(len(names_of(records.dtype))))
        return Chunk(Coder.ZSTD, every_field, (), frame) if frame else None

    return smaller


class TileCoder:
    def __init__(self, settings: Settings, loss: Loss, pipeline: Pipeline, has_rival: bool) -> None:
        """Unless the whole source `has_rival` in zstd, each exact tile has."""
        self._tries_zstd = not (has_rival or loss.approximated or loss.moved)
        self.loss, self.pipeline, self.settings = loss, pipeline, settings
        self.quality = number_of(settings.attribute_quality)
        self.geometry_quality = number_of(settings.geometry_quality)
        self._spacing: Spacing | None = None
        self._options = settings.attribute_options() if loss.approximated else None
        is_learned = self._options is not None and self._options.coder is Coder.RAHT
        codec, effort = settings.geometry_codec, settings.effort
        deep = is_deep(codec, effort) or (codec == "auto" and loss.moved)
        self.models = Models.for_effort(effort, settings.model, lossy=is_learned, deep=deep)
        self.may_be_exact = settings.geometry_codec == "auto" and (
            self._options.may_be_exact if self._options else loss.moved
        )
        self._repeats = settings.bpp is not None
        self._held: dict[int, TileEncoder] = {}
        self._summaries: dict[int, list[Summary]] = {}

    def survey(self, tiling: Tiling, frame: Frame) -> None:
        """Lossy geometry needs this first, to find one spacing for the whole cloud."""
        from puncta.codec.moving import aspect_of, spacing_of  # loads Numba: 0.4 s
        from puncta.geometry.spacing import Spacing

        if self._spacing is None and (runs := cast(Sequence[np.ndarray], tiling.runs)):
            self._aspect = aspect_of(frame)
            self._cuts = tuple((axis, at * self._aspect[axis]) for axis, at in tiling.planes)
            shares = (np.arange(SURVEYED_TILES) + 0.5) / SURVEYED_TILES
            numbers = dict.fromkeys([*(shares * len(runs)).astype(int).tolist(), *range(len(runs))])
            spacings = filter(None, (spacing_of(runs[number], self._aspect) for number in numbers))
            self._spacing = median_low([*islice(spacings, SURVEYED_TILES)] or [Spacing(1.0, False)])

    def set_qualities(self, geometry: float | None, attributes: float | None) -> None:
        if geometry not in (None, self.geometry_quality):
            self.geometry_quality = geometry
            self._held.clear()
        self.quality = attributes

    def keep_to_rounding(self) -> None:
        self.settings = replace(self.settings, geometry_codec="octree")
        self._held.clear()

    def _aim(self) -> "Aim | None":
        from puncta.codec.mover import Aim

        if self._spacing is None or self.geometry_quality is None:
            return None
        if self.geometry_quality >= qualities.FINEST:
            return None
        distance, is_solid = self._spacing
        error = distance * qualities.error_at(self.geometry_quality, is_solid)
        codec, effort = self.settings.geometry_codec, self.settings.effort
        return Aim(error, self._spacing, self._aspect, codec, effort, self._cuts)

    def code(
        self, runs: Iterable[np.ndarray], dtype: np.dtype, layout: Layout | None
    ) -> Iterator[Coded]:
        from puncta.codec.standstill import smaller_encoder  # loads Numba: 0.4 s
        from puncta.codec.tile import CodedTile, TileSettings

        settings = TileSettings(
            self.loss.reordered,
            self.loss.steps,
            self._options,
            aim=self._aim(),
            geometry_codec=self.settings.geometry_codec,
            effort=self.settings.effort,
        )

        def code_run(numbered: tuple[int, np.ndarray]) -> Coded:
            number, run = numbered
            records, workers = self.loss.apply(run, dtype), self.pipeline.workers
            rival = zstd_rival(records, workers) if self._tries_zstd else None
            encoder = self._held.get(number) or smaller_encoder(
                records, settings, self.models, workers
            )
            if self._repeats:
                self._summaries[number] = [group.summary for group in encoder.groups]
                if number < HELD_TILES:
                    self._held[number] = encoder
            coded = encoder.code(self.quality)
            if rival and (chunk := rival(bytes_in(coded.chunks))):
                coded = CodedTile([chunk], records, None)
            tile = Tile(len(coded.records), hash_records(coded.records), coded.chunks)
            box = box_of(coded.records, layout)
            return Coded(tile, box, len(run), coded.source_rows, coded.error)

        return self.pipeline.drive(code_run, enumerate(run for run in runs if len(run)))

    def geometry_bytes(self, points: int, quality: float) -> float:
        """A rough guess, once there has been a survey."""
        is_solid = self._spacing is not None and self._spacing.is_solid
        return points * qualities.usual_bits(quality, is_solid) / 8

    def attribute_bytes(self, quality: float) -> float:
        """Of the lossy fields, once `code` has seen them."""
        tiles = (self._summaries[number] for number in sorted(self._summaries))
        return sum(summary.estimated_bytes(quality) for tile in tiles for summary in tile)
