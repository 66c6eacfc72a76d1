"""All that coding one tile takes, in a form that can travel to another machine."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from puncta.attributes.lossy import Summary
from puncta.cloud import Layout
from puncta.codec import fallback
from puncta.codec.header import ModelNames
from puncta.codec.motion import led_by
from puncta.codec.past import PastTile
from puncta.codec.records import box_of, names_of, opaque
from puncta.codec.standstill import smaller_encoder
from puncta.codec.tile import CodedTile, TileEncoder, TileSettings, with_motion
from puncta.stream.chunk import Chunk, Coder, bytes_in
from puncta.stream.container import Tile, hash_records
from puncta.stream.index import Box
from puncta.workers import Workers


class Coded(NamedTuple):
    tile: Tile
    box: Box
    source_count: int
    source_rows: np.ndarray | None
    summaries: list[Summary]
    past: PastTile | None
    """For the next frame, if there is one."""
    source_hash: bytes = b""


def zstd_rival(records: np.ndarray, workers: Workers) -> Callable[[int], Chunk | None]:
    """Starts a quick look. The result gives the records as one chunk, if that beats a size."""
    data = opaque(records).tobytes()
    quick_size = workers.submit(fallback.quick_size_of, data)

    def smaller(size_to_beat: int) -> Chunk | None:
        frame = fallback.smaller_frame(data, quick_size.result(), size_to_beat)
        every_field = tuple(range(len(names_of(records.dtype))))
        return Chunk(Coder.ZSTD, every_field, (), frame) if frame else None

    return smaller


class TileJob:
    """Keeps what no quality changes, so that rate control may try several."""

    def __init__(
        self,
        records: np.ndarray,
        layout: Layout | None,
        settings: TileSettings,
        models: ModelNames,
        tries_zstd: bool,
        is_kept: bool,
    ) -> None:
        self._records, self._layout, self._settings = records, layout, settings
        self._models, self._tries_zstd, self._is_kept = models, tries_zstd, is_kept
        self._started: tuple[Chunk | None, TileEncoder] | None = None

    def code(self, quality: float | None, workers: Workers) -> Coded:
        records = self._records
        rival = zstd_rival(records, workers) if self._tries_zstd else None
        if self._started is None:
            motion, settings = with_motion(records, self._settings, workers)
            self._started = motion, smaller_encoder(records, settings, self._models.load(), workers)
        motion, encoder = self._started
        coded = encoder.code(quality)
        if motion:
            coded = replace(coded, chunks=led_by(motion, coded.chunks))
        if rival and (chunk := rival(bytes_in(coded.chunks))):
            coded = CodedTile([chunk], records, None)
        chunks = [replace(chunk, learnt={}) for chunk in coded.chunks]
        return Coded(
            Tile(len(coded.records), hash_records(coded.records), chunks, coded.error),
            box_of(coded.records, self._layout),
            len(records),
            coded.source_rows,
            [group.summary for group in encoder.groups],
            PastTile.of(coded.records, coded.chunks) if self._is_kept else None,
        )
