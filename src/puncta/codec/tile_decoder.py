"""Turns a tile's chunks back into records, each coder after those that it reads."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from puncta.attributes import lossy
from puncta.attributes.lvac.chunks import GroupField, decode_fields
from puncta.codec.field_chunks import decode_field_chunks
from puncta.codec.motion import FOLLOWERS, followed
from puncta.codec.moving import decode_moved
from puncta.codec.positions import (
    decode_octree,
    position_columns,
    position_numbers,
)
from puncta.codec.records import names_of
from puncta.codec.skipping import Glance
from puncta.codec.survey_chunks import decode_survey
from puncta.codec.sweeps import decode_sweep
from puncta.nn.models import Models
from puncta.stream import zstd
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import damaged
from puncta.values.reference import Reference
from puncta.values.slabs import Slab
from puncta.workers import Workers


def decode_tile(
    chunks: Sequence[Chunk],
    dtype: np.dtype,
    count: int,
    models: Models,
    workers: Workers,
    before: Reference | None = None,
) -> np.ndarray:
    return decode_functions(chunks, dtype, count, models, workers, before)[0]


def decode_functions(
    chunks: Sequence[Chunk],
    dtype: np.dtype,
    count: int,
    models: Models,
    workers: Workers,
    before: Reference | None = None,
    glance: Glance | None = None,
) -> tuple[np.ndarray, list[GroupField]]:
    """The records, and the functions of space behind any fields that LVAC coded."""
    glance = glance or Glance()
    if [(chunk.coder, len(chunk.fields)) for chunk in chunks] == [
        (Coder.ZSTD, len(names_of(dtype)))
    ]:
        data = bytearray(zstd.unpack(chunks[0].payload, count * dtype.itemsize))
        return np.frombuffer(data, dtype), []
    reference = None
    if chunks and chunks[0].coder in FOLLOWERS:
        if before is None:
            raise damaged("a tile is predicted, but no frame precedes it")
        reference = followed(chunks[0], before, workers)
    records = np.zeros(count, dtype)
    positions, given = position_columns(records), (models, workers, reference)
    is_octree = decode_octree(chunks, records, *given)
    decode_sweep(chunks, records, position_numbers(dtype), *given)
    is_moved = decode_moved(chunks, records, *given)
    decode_field_chunks(chunks, Coder.ZSTD, records, [], *given)
    decode_survey(chunks, records, models, workers)
    decode_field_chunks(chunks, Coder.SCAN, records, Slab.cut(count, [], False), *given)
    if any(chunk.coder is Coder.VALUES for chunk in chunks):
        slabs = Slab.suiting(models, count, positions, is_octree or is_moved)
        sees = partial(glance.sees, positions) if glance.box else None
        decode_field_chunks(chunks, Coder.VALUES, records, slabs, *given, sees)
    lossy.decode_chunks(chunks, records, positions, *given, glance.cell)
    return records, decode_fields(chunks, records, positions, models, workers)
