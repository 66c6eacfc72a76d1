"""Codes a source's runs as tiles, once or, for rate control, several times over."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from puncta.codec.loss import Loss
from puncta.codec.pipeline import Pipeline
from puncta.codec.records import box_of
from puncta.codec.settings import Settings
from puncta.nn.models import Models
from puncta.stream.chunk import Coder
from puncta.stream.container import Tile, hash_records
from puncta.stream.index import Box

if TYPE_CHECKING:
    from puncta.attributes.lossy import Summary
    from puncta.codec.tile import TileEncoder

HELD_TILES = 3  # between tries at a rate; the others start afresh, so that memory stays bounded

Coded = tuple[Tile, Box, np.ndarray | None]


class TileCoder:
    def __init__(self, settings: Settings, loss: Loss, pipeline: Pipeline) -> None:
        self.loss, self.pipeline, self.quality = loss, pipeline, settings.attribute_quality
        self._options = settings.attribute_options() if loss.approximated else None
        is_learned = self._options is not None and self._options.coder is Coder.RAHT
        self.models = Models.for_effort(settings.effort, settings.model, lossy=is_learned)
        self._repeats = settings.bpp is not None
        self._held: dict[int, TileEncoder] = {}
        self._summaries: dict[int, list[Summary]] = {}

    def code(self, runs: Iterable[np.ndarray], dtype: np.dtype) -> Iterator[Coded]:
        from puncta.codec.tile import TileEncoder, TileSettings  # loads Numba, which takes 0.4 s

        settings = TileSettings(self.loss.reordered, self.loss.steps, self._options)

        def code_run(numbered: tuple[int, np.ndarray]) -> Coded:
            number, run = numbered
            encoder = self._held.get(number) or TileEncoder(
                self.loss.apply(run, dtype), settings, self.models, self.pipeline.workers
            )
            if self._repeats:
                self._summaries[number] = [group.summary for group in encoder.groups]
                if number < HELD_TILES:
                    self._held[number] = encoder
            coded = encoder.code(self.quality)
            tile = Tile(len(run), hash_records(coded.records), coded.chunks)
            return tile, box_of(coded.records), coded.source_rows

        return self.pipeline.drive(code_run, enumerate(run for run in runs if len(run)))

    def estimated_bytes(self, quality: float) -> float:
        """Of the lossy fields, once `code` has seen them."""
        tiles = (self._summaries[number] for number in sorted(self._summaries))
        return sum(summary.estimated_bytes(quality) for tile in tiles for summary in tile)
