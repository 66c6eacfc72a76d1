"""Turns a tile's chunks back into records, each coder after those that it reads."""

from collections.abc import Sequence

import numpy as np

from puncta.attributes import lossy
from puncta.attributes.lvac.chunks import GroupField, decode_fields
from puncta.codec.field_chunks import decode_field_chunks
from puncta.codec.moving import decode_moved
from puncta.codec.positions import (
    WALKS,
    position_columns,
    position_numbers,
)
from puncta.codec.records import names_of
from puncta.codec.survey_chunks import decode_survey
from puncta.codec.sweeps import decode_sweep
from puncta.geometry import voxels
from puncta.nn.models import Models
from puncta.stream import zstd
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import damaged
from puncta.values.slabs import Slab
from puncta.workers import Workers


def decode_tile(
    chunks: Sequence[Chunk], dtype: np.dtype, count: int, models: Models, workers: Workers
) -> np.ndarray:
    return decode_functions(chunks, dtype, count, models, workers)[0]


def decode_functions(
    chunks: Sequence[Chunk], dtype: np.dtype, count: int, models: Models, workers: Workers
) -> tuple[np.ndarray, list[GroupField]]:
    """The records, and the functions of space behind any fields that LVAC coded."""
    if [(chunk.coder, len(chunk.fields)) for chunk in chunks] == [
        (Coder.ZSTD, len(names_of(dtype)))
    ]:
        data = bytearray(zstd.unpack(chunks[0].payload, count * dtype.itemsize))
        return np.frombuffer(data, dtype), []
    records = np.zeros(count, dtype)
    positions, numbers = position_columns(records), position_numbers(dtype)
    single = {chunk.coder: chunk for chunk in chunks}
    if octree := next((chunk for chunk in chunks if chunk.coder in WALKS), None):
        if octree.fields != numbers:
            raise damaged("an octree names fields that are not the positions")
        order = single[Coder.ORDER].payload if Coder.ORDER in single else None
        voxels.decode(octree.payload, order, positions, models, workers, WALKS[octree.coder])
    decode_sweep(chunks, records, numbers, models, workers)
    is_moved = decode_moved(chunks, records, models, workers)
    decode_field_chunks(chunks, Coder.ZSTD, records, [], models, workers)
    decode_survey(chunks, records, models, workers)
    decode_field_chunks(chunks, Coder.SCAN, records, Slab.cut(count, [], False), models, workers)
    if Coder.VALUES in single:
        slabs = Slab.suiting(models, count, positions, bool(octree) or is_moved)
        decode_field_chunks(chunks, Coder.VALUES, records, slabs, models, workers)
    lossy.decode_chunks(chunks, records, positions, models, workers)
    return records, decode_fields(chunks, records, positions, models, workers)
