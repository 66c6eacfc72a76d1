"""Chooses how a tile's positions are coded: as an octree, as a sweep, or record by record."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from puncta.cloud import field_of, position_fields
from puncta.codec.field_chunks import FieldEncoder
from puncta.codec.records import middle_of, names_of
from puncta.codec.sweeps import ring_labels, start_sweep
from puncta.geometry import order
from puncta.geometry.octree import code_tree
from puncta.geometry.past import Past
from puncta.geometry.scan import exact
from puncta.geometry.scan.analysis import Analysis
from puncta.geometry.scan.rings import storage_of
from puncta.geometry.unifhid import exact as unifhid
from puncta.geometry.voxels import Voxels, Walk, cubic_shifts, decode, start_encoding
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import damaged
from puncta.values.reference import Reference
from puncta.values.slabs import Slab
from puncta.values.splits import Kind, choose_split
from puncta.workers import Workers

TRIAL_RECORDS, STILL_SAMPLE = 16384, 256

WALKS: dict[Coder, Walk] = {Coder.OCTREE: code_tree, Coder.UNIFHID: unifhid.code_tree}

Steps = Sequence[float | None]


class Positions(NamedTuple):
    """Positions being coded. `chunks` waits for them."""

    chunks: Callable[[], list[Chunk]]
    uses_octree: bool = False
    source_rows: np.ndarray | None = None
    sweep: Callable[[], exact.Sweep] | None = None


def position_numbers(dtype: np.dtype) -> tuple[int, ...]:
    return tuple(map(names_of(dtype).index, position_fields(dtype) or ()))


def position_columns(records: np.ndarray) -> list[np.ndarray]:
    return [field_of(records, field) for field in position_numbers(records.dtype)]


@np.errstate(all="ignore")
def seems_spun(records: np.ndarray) -> bool:
    """A quick look at whether the records are in a spinning sensor's order."""
    columns = position_columns(records)
    return bool(columns and storage_of(columns, ring_labels(records) is not None))


def encode_positions(
    records: np.ndarray,
    reorder: bool,
    steps: Steps,
    models: Models,
    workers: Workers,
    codec: str = "auto",
    deep: bool = False,
    reference: Reference | None = None,
) -> Positions:
    """With `deep`, an octree goes through UniFHiD."""
    if not position_numbers(records.dtype):
        return Positions(list)
    rival = partial(without_rings, records, reorder, steps, models, workers, codec, deep, reference)
    if codec not in ("auto", "scan"):
        return rival()
    analysis = Analysis.of(position_columns(records), steps, ring_labels(records), workers)
    if analysis is None:
        return rival()
    analysis, source_rows = (reorder and analysis.unscrambled(steps)) or (analysis, None)
    numbers = position_numbers(records.dtype)
    sweep, chunks = start_sweep(analysis, numbers, models, workers, reference)
    positions = Positions(chunks, source_rows=source_rows, sweep=sweep)
    if analysis.is_clear():
        return positions
    return min(map(finished, (positions, rival())), key=size_of)


def without_rings(
    records: np.ndarray,
    reorder: bool,
    steps: Steps,
    models: Models,
    workers: Workers,
    codec: str,
    deep: bool,
    reference: Reference | None = None,
) -> Positions:
    def on_grid(part: np.ndarray) -> tuple[Voxels, order.Rule | None]:
        voxels = Voxels.of(position_columns(part), steps, workers)
        return voxels, None if reorder else order.nearest_rule(*voxels.grid())

    scan = partial(as_scan, records, steps, models, workers, reference)
    if codec == "scan":
        return scan()
    voxels, rule = on_grid(records)
    is_still = False
    if reference and not voxels.is_dense() and stands_still(records, reference):
        # The frame before tells even the bits that would otherwise be noise.
        voxels = Voxels.sorted(voxels.axes, cubic_shifts(position_columns(records), voxels.axes))
        is_still = not any(voxels.shifts) and (not rule or rule.is_exact)
    octree = partial(as_octree, records, voxels, rule, models, workers, deep, reference)
    is_plain = not any(voxels.shifts) and (rule.is_exact if rule else voxels.is_dense())
    if is_plain or is_still or codec != "auto":
        return octree()
    if len(records) <= 2 * TRIAL_RECORDS:
        return min(map(finished, (octree(), scan())), key=size_of)
    sample = middle_of(records, TRIAL_RECORDS)
    octree_trial = as_octree(sample, *on_grid(sample), models, workers)
    scan_trial = as_scan(sample, steps, models, workers)
    return octree() if size_of(octree_trial) <= size_of(scan_trial) else scan()


@np.errstate(all="ignore")
def stands_still(records: np.ndarray, reference: Reference) -> bool:
    """Whether most of the points are exactly where the frame before has one."""
    sample = np.array(position_columns(records[:: len(records) // STILL_SAMPLE + 1]), np.float64)
    ours, theirs = (x + 1.4142135 * y + 2.7182818 * z for x, y, z in (sample, reference.places))
    theirs.sort()
    return bool(np.mean(theirs.take(np.searchsorted(theirs, ours), mode="clip") == ours) > 0.5)


def finished(positions: Positions) -> Positions:
    return positions._replace(chunks=positions.chunks().copy)


def size_of(positions: Positions) -> int:
    return sum(len(chunk.payload) for chunk in positions.chunks())


def past_of(reference: Reference | None, learnt: dict[str, Any]) -> Past:
    return Past(reference.places, reference.learnt, learnt) if reference else Past(learnt=learnt)


def as_octree(
    records: np.ndarray,
    voxels: Voxels,
    rule: order.Rule | None,
    models: Models,
    workers: Workers,
    deep: bool = False,
    reference: Reference | None = None,
) -> Positions:
    """With no `rule`, the order is given up."""
    rows = slice(None) if rule else voxels.traversal
    coder = Coder.UNIFHID if deep else Coder.OCTREE
    walk = WALKS[coder]
    if deep and not voxels.is_dense():
        walk = partial(unifhid.code_tree, origin=voxels.origin())
    learnt: dict[str, Any] = {}
    past = past_of(reference, learnt)
    tree = start_encoding(voxels, position_columns(records), rows, models, workers, walk, past)
    ordering = [workers.submit(voxels.pack_order, rule, past.places)] if rule else []

    def chunks() -> list[Chunk]:
        octree = Chunk(coder, position_numbers(records.dtype), (), tree(), learnt)
        return [octree, *(Chunk(Coder.ORDER, (), (0,), task.result()) for task in ordering)]

    return Positions(chunks, True, None if rule else voxels.traversal)


def as_scan(
    records: np.ndarray,
    steps: Steps,
    models: Models,
    workers: Workers,
    reference: Reference | None = None,
) -> Positions:
    x, y, z = numbers = position_numbers(records.dtype)
    by_field = dict(zip(numbers, steps, strict=True))
    if choose_split(records, x, [z]).kind is Kind.RAY:
        by_field = {field: by_field[field] for field in (z, x, y)}
    slabs = Slab.cut(len(records), [], False)
    encoder = FieldEncoder(Coder.SCAN, records, by_field, slabs, models, workers, reference)
    return Positions(lambda: encoder.chunks(0))


def decode_octree(
    chunks: Sequence[Chunk],
    records: np.ndarray,
    models: Models,
    workers: Workers,
    reference: Reference | None,
) -> bool:
    """Fill in the positions, if they are an exact octree. Says whether they are."""
    if not (octree := next((chunk for chunk in chunks if chunk.coder in WALKS), None)):
        return False
    if octree.fields != position_numbers(records.dtype) or not octree.fields:
        raise damaged("an octree names fields that are not the positions")
    hops = next((chunk.payload for chunk in chunks if chunk.coder is Coder.ORDER), None)
    walk, past = WALKS[octree.coder], past_of(reference, octree.learnt)
    decode(octree.payload, hops, position_columns(records), models, workers, walk, past)
    return True
