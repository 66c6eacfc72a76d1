"""Codes one run of records as chunks: positions, their order, and then the other fields."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from puncta.codec.field_chunks import FieldEncoder, attribute_order, decode_field_chunks
from puncta.codec.positions import encode_positions, position_columns, position_numbers
from puncta.codec.records import opaque
from puncta.geometry import voxels
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import damaged
from puncta.values.slabs import Slab
from puncta.workers import Workers


@dataclass(frozen=True)
class TileSettings:
    """`steps` says which grid the positions were rounded to, if any."""

    reorder: bool = False
    steps: tuple[float, float, float] | None = None


@dataclass(frozen=True)
class CodedTile:
    """`records` is what decoding gives; `source_rows` is where each came from, if reordered."""

    chunks: list[Chunk]
    records: np.ndarray
    source_rows: np.ndarray | None


def encode_tile(
    records: np.ndarray, settings: TileSettings, models: Models, workers: Workers
) -> CodedTile:
    positions = encode_positions(records, settings.reorder, settings.steps, models, workers)
    if positions.source_rows is not None:
        records = opaque(records)[positions.source_rows].view(records.dtype)
    slabs = Slab.cut(len(records), position_columns(records), positions.uses_octree)
    attributes = dict.fromkeys(attribute_order(records.dtype))
    encoder = FieldEncoder(Coder.VALUES, records, attributes, slabs, models, workers)
    chunks = positions.chunks()
    return CodedTile(chunks + encoder.chunks(len(chunks)), records, positions.source_rows)


def decode_tile(
    chunks: Sequence[Chunk], dtype: np.dtype, count: int, models: Models, workers: Workers
) -> np.ndarray:
    records = np.zeros(count, dtype)
    positions, numbers = position_columns(records), position_numbers(dtype)
    single = {chunk.coder: chunk for chunk in chunks}
    if octree := single.get(Coder.OCTREE):
        if octree.fields != numbers:
            raise damaged("an octree names fields that are not the positions")
        order = single[Coder.ORDER].payload if Coder.ORDER in single else None
        voxels.decode(octree.payload, order, positions, models, workers)
    decode_field_chunks(chunks, Coder.ZSTD, records, [], models, workers)
    decode_field_chunks(chunks, Coder.SCAN, records, Slab.cut(count, [], False), models, workers)
    slabs = Slab.cut(count, positions, bool(octree))
    decode_field_chunks(chunks, Coder.VALUES, records, slabs, models, workers)
    return records
