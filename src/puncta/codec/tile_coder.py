"""Codes a source's runs as tiles, once or, for rate control, several times over."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import median_low
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from puncta.cloud import Frame, Layout, frame_of, position_fields
from puncta.codec import qualities
from puncta.codec.buckets import Tiling, tiled
from puncta.codec.header import ModelNames, TilesHeader
from puncta.codec.loss import Loss
from puncta.codec.past import Past, may_be_kept
from puncta.codec.pipeline import Pipeline
from puncta.codec.rate import Plan
from puncta.codec.records import box_of, copy_of
from puncta.codec.settings import Settings, is_deep, number_of
from puncta.codec.sources import CloudSource
from puncta.formats.reader import Reader
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.container import PREDICTING, hash_records

if TYPE_CHECKING:
    from puncta.attributes.lossy import Summary
    from puncta.codec.mover import Aim
    from puncta.codec.tile_job import Coded, TileJob
    from puncta.geometry.spacing import Spacing

HELD_TILES = 3  # between tries at a rate; the others start afresh, so that memory stays bounded
SURVEYED_TILES = 3


class Trail(NamedTuple):
    """What a frame's encoder leaves to the next one's."""

    past: Past
    tiles: "Sequence[Coded]"
    kind: tuple[np.dtype, Loss]


class Link(NamedTuple):
    """A frame's ties to its sequence."""

    before: Trail | None = None
    is_kept: bool = False
    plan: Plan | None = None


class TileCoder:
    def __init__(
        self,
        settings: Settings,
        loss: Loss,
        pipeline: Pipeline,
        has_rival: bool,
        link: Link | None = None,
    ) -> None:
        """Unless the whole source `has_rival` in zstd, each exact tile has."""
        self._tries_zstd = not (has_rival or loss.approximated or loss.moved)
        self.loss, self.pipeline, self.settings = loss, pipeline, settings
        self.before, self._is_kept, plan = link or Link()
        self.quality = number_of(settings.attribute_quality)
        self.geometry_quality = number_of(settings.geometry_quality)
        self._spacing: Spacing | None = None
        self._options = settings.attribute_options() if loss.approximated else None
        is_learned = self._options is not None and self._options.coder is Coder.RAHT
        codec, effort, own = settings.geometry_codec, settings.effort, settings.model
        deep = is_deep(codec, effort) or (codec == "auto" and loss.moved)
        models_for = partial(Models.for_effort, effort, lossy=is_learned, deep=deep)
        # Refuses a model of no use. A key frame must not, if later frames would use it.
        models_for(own, predicted=link is not None)
        models = filter(None, (own, *models_for(predicted=bool(self.before)).models))
        self.models = ModelNames(tuple(m.digest for m in models), own.data if own else b"")
        self.may_be_exact = settings.geometry_codec == "auto" and (
            self._options.may_be_exact if self._options else loss.moved
        )
        self._holds = settings.bpp is not None and link is None
        self._held: dict[int, TileJob] = {}
        self._kept: list[Coded] = []
        self.summaries: list[Summary] = []
        """Of the lossy fields, once `code` has seen them under a rate."""
        self.has_predicted = False
        if plan:
            self.follow(plan)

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

    def survey_whole(self, reader: Reader | CloudSource) -> None:
        with tiled(reader, is_free=True, keeps_rows=False) as tiling:
            if position_fields(reader.dtype):
                self.survey(tiling, frame_of(reader.layout))

    def follow(self, plan: Plan) -> None:
        if plan.geometry not in (None, self.geometry_quality):
            self.geometry_quality = plan.geometry
            self._held.clear()
        if plan.only_rounds and self.settings.geometry_codec != "octree":
            self.settings = replace(self.settings, geometry_codec="octree")
            self._held.clear()
        self.quality = plan.attributes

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

    def code(self, runs: Iterable[np.ndarray], header: TilesHeader) -> "Iterator[Coded]":
        from puncta.codec.tile import TileSettings  # loads Numba: 0.4 s
        from puncta.codec.tile_job import TileJob

        settings = TileSettings(
            self.loss.reordered,
            self.loss.steps,
            self._options,
            self.quality,
            self._aim(),
            self.settings.geometry_codec,
            self.settings.effort,
        )
        before, self._kind = self.before, (header.dtype, self.loss)
        is_kept = self._is_kept and may_be_kept(header.count, header.dtype)
        earlier = before.tiles if before and before.kind == self._kind else ()

        def code_run(numbered: tuple[int, np.ndarray]) -> "Coded":
            number, run = numbered
            records = self.loss.apply(run, header.dtype)
            source_hash = hash_records(records) if is_kept or earlier else b""
            if number < len(earlier) and earlier[number].source_hash == source_hash:
                return _repeated(earlier[number], header.layout)
            job = self._held.get(number) or TileJob(
                copy_of(records) if is_kept else records,  # a caller may reuse its arrays
                header.layout,
                replace(settings, reference=before.past.reference(number) if before else None),
                self.models,
                self._tries_zstd,
                is_kept,
            )
            if self._holds and number < HELD_TILES:
                self._held[number] = job
            task = partial(job.code, self.quality)
            # What one frame leaves to the next never travels.
            coded = task(self.pipeline.workers) if is_kept or before else self.pipeline.run(task)
            return coded._replace(source_hash=source_hash)

        self.summaries = []
        for coded in self.pipeline.drive(code_run, enumerate(run for run in runs if len(run))):
            self.has_predicted |= coded.tile.chunks[0].coder in PREDICTING
            self.summaries += coded.summaries if self.settings.bpp else []
            self._kept += [coded] * is_kept
            yield coded

    def trail(self, tail: Sequence[bytes]) -> Trail | None:
        """Once `code` is through."""
        tiles = [coded.past for coded in self._kept if coded.past]
        if not may_be_kept(sum(len(tile.records) for tile in tiles), self._kind[0]):
            return None
        return Trail(Past(tiles, tail), self._kept, self._kind)

    def geometry_bytes(self, points: int, quality: float) -> float:
        """A rough guess, once there has been a survey."""
        is_solid = self._spacing is not None and self._spacing.is_solid
        return points * qualities.usual_bits(quality, is_solid) / 8

    def attribute_bytes(self, quality: float) -> float:
        return sum(summary.estimated_bytes(quality) for summary in self.summaries)


def _repeated(coded: "Coded", layout: Layout | None) -> "Coded":
    """Another offset or pose puts the same records elsewhere."""
    assert coded.past
    tile = replace(coded.tile, chunks=[Chunk(Coder.REPEAT, (), (), b"")])
    return coded._replace(tile=tile, box=box_of(coded.past.records, layout), summaries=[])
