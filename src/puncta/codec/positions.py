"""Chooses how a tile's positions are coded: as an octree and an order, or record by record."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from puncta.cloud import position_fields
from puncta.codec.field_chunks import FieldEncoder
from puncta.codec.records import names_of
from puncta.geometry import order
from puncta.geometry.voxels import Voxels, start_encoding
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.values.slabs import Slab
from puncta.values.splits import Kind, choose_split, field_of
from puncta.workers import Workers

TRIAL_RECORDS = 16384

Steps = Sequence[float | None]


class Positions(NamedTuple):
    """Positions being coded. `chunks` waits for them."""

    chunks: Callable[[], list[Chunk]]
    uses_octree: bool = False
    source_rows: np.ndarray | None = None


def position_numbers(dtype: np.dtype) -> tuple[int, ...]:
    return tuple(map(names_of(dtype).index, position_fields(dtype) or ()))


def position_columns(records: np.ndarray) -> list[np.ndarray]:
    return [field_of(records, field) for field in position_numbers(records.dtype)]


def encode_positions(
    records: np.ndarray, reorder: bool, steps: Steps | None, models: Models, workers: Workers
) -> Positions:
    if not position_numbers(records.dtype):
        return Positions(list)
    steps = steps or (None, None, None)
    voxels = Voxels.of(position_columns(records), steps, workers)
    rule = None if reorder else voxels.named_order()
    if not any(voxels.shifts) and (rule is not None or (reorder and voxels.is_dense())):
        return as_octree(records, voxels, reorder, rule, models, workers)

    if len(records) <= 2 * TRIAL_RECORDS:
        both = (
            as_octree(records, voxels, reorder, rule, models, workers),
            as_scan(records, steps, models, workers),
        )
        return min(map(finished, both), key=size_of)
    sample = records[(len(records) - TRIAL_RECORDS) // 2 :][:TRIAL_RECORDS]
    sample_voxels = Voxels.of(position_columns(sample), steps, workers)
    octree = as_octree(sample, sample_voxels, reorder, rule, models, workers)
    scan = as_scan(sample, steps, models, workers)
    if size_of(octree) <= size_of(scan):
        return as_octree(records, voxels, reorder, rule, models, workers)
    return as_scan(records, steps, models, workers)


def finished(positions: Positions) -> Positions:
    return positions._replace(chunks=positions.chunks().copy)


def size_of(positions: Positions) -> int:
    return sum(len(chunk.payload) for chunk in positions.chunks())


def as_octree(
    records: np.ndarray,
    voxels: Voxels,
    reorder: bool,
    rule: int | None,
    models: Models,
    workers: Workers,
) -> Positions:
    rows = voxels.traversal if reorder else slice(None)
    tree = start_encoding(voxels, position_columns(records), rows, models, workers)
    hops = (
        workers.submit(order.pack_hops, voxels.traversal) if rule is None and not reorder else None
    )

    def chunks() -> list[Chunk]:
        coded = [Chunk(Coder.OCTREE, position_numbers(records.dtype), (), tree())]
        if not reorder:
            coded.append(
                Chunk(Coder.ORDER, (), (0,), hops.result() if hops else bytes([rule or 0]))
            )
        return coded

    return Positions(chunks, True, voxels.traversal if reorder else None)


def as_scan(records: np.ndarray, steps: Steps, models: Models, workers: Workers) -> Positions:
    x, y, z = numbers = position_numbers(records.dtype)
    by_field = dict(zip(numbers, steps, strict=True))
    if choose_split(records, x, [z]).kind is Kind.RAY:
        by_field = {field: by_field[field] for field in (z, x, y)}
    slabs = Slab.cut(len(records), [], False)
    encoder = FieldEncoder(Coder.SCAN, records, by_field, slabs, models, workers)
    return Positions(lambda: encoder.chunks(0))
