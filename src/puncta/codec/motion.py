"""The first chunk of a predicted tile, which moves the frame before onto it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from puncta.codec.moved import EVEN, positions_of
from puncta.codec.past import Past, PastTile
from puncta.codec.positions import position_numbers, seems_spun
from puncta.codec.records import take
from puncta.geometry.motion import field, rigid
from puncta.stream.chunk import Chunk, Coder
from puncta.values.reference import Reference
from puncta.workers import Workers

FEWEST_UNSEARCHED, MOVE_SAMPLE, STILL_SHARE = 50_000, 1000, 0.3
FOLLOWERS = {Coder.RIGID_MOTION: rigid.follow, Coder.MOTION: field.follow}


def places_of(records: np.ndarray) -> np.ndarray:
    if not position_numbers(records.dtype):
        return np.full((3, len(records)), np.nan)
    positions, usable = positions_of(records, EVEN)
    positions[:, ~usable] = np.nan
    return positions


def reference_to(records: np.ndarray, chunks: Sequence[Chunk]) -> Reference:
    """For the frame after one that these chunks decoded to."""
    return Past([PastTile.of(records, chunks)], ()).reference(0)


def find_motion(
    records: np.ndarray,
    before: Reference,
    error: float,
    quality: float | None,
    effort: str,
    workers: Workers,
) -> Chunk | None:
    """None if the frame before has nothing to tell."""
    positions = places_of(records)
    rows = np.flatnonzero(~np.isnan(positions[0]))
    if not len(rows) or np.isnan(before.places[0]).all():
        return Chunk(Coder.MOTION, (), (), b"")
    is_spun = seems_spun(records)
    if len(rows) < len(records):
        records, positions = take(records, rows), positions.take(rows, axis=1)
    if is_spun:
        return Chunk(Coder.RIGID_MOTION, (), (), rigid.search(positions, before, workers))
    payload = field.search(records, positions, before, error, quality, effort, workers)
    return None if payload is None else Chunk(Coder.MOTION, (), (), payload)


def followed(motion: Chunk, before: Reference, workers: Workers) -> Reference:
    """An empty payload moves nothing."""
    return FOLLOWERS[motion.coder](motion.payload, before, workers) if motion.payload else before


def for_exact_fields(reference: Reference | None, effort: str) -> Reference | None:
    """At fast effort, a large frame is searched by place only if much of it moved as one piece.

    Elsewhere that saves about 2% of the exact fields, and takes half as long again.
    """
    if reference is None or effort != "fast" or len(reference.records) < FEWEST_UNSEARCHED:
        return reference
    step = len(reference.records) // MOVE_SAMPLE
    moves = reference.places[:, ::step] - places_of(reference.records[::step])
    if np.unique(moves, axis=1, return_counts=True)[1].max() > STILL_SHARE * MOVE_SAMPLE:
        return reference
    return reference._replace(places=np.broadcast_to(np.nan, reference.places.shape))


def led_by(motion: Chunk, chunks: Sequence[Chunk]) -> list[Chunk]:
    shifted = (replace(c, reads=(0, *(read + 1 for read in c.reads))) for c in chunks)
    return [motion, *shifted]
