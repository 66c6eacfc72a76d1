"""Positions through the octree: a grid, the cells in use, the points in each, their low bits."""

from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Self

import numpy as np

from puncta.geometry import order
from puncta.geometry.duplicates import code_duplicates
from puncta.geometry.octree import code_tree, masks_of
from puncta.geometry.past import NO_PAST, Past, in_cells
from puncta.nn.models import Models
from puncta.stream.range_coder import RangeCoder, finish, new_decoder, new_encoder
from puncta.stream.wire import Cursor, blob, damaged, listed, varint
from puncta.values.bits import bulk_of, runs_of
from puncta.values.morton import MORTON_BITS, depth_of, morton_codes, run_starts, stable_order
from puncta.values.raw import pack_digits, unpack_digits
from puncta.values.scales import Scale, StoredScale, narrowest, pack_scale
from puncta.values.scaling import Scaled, evenly_scaled
from puncta.values.slabs import slab_count
from puncta.workers import Workers

SEPARATED = 0.95  # the share of the cells that a level has when its points stand alone
PREDICTED = 32  # added to the depth in a payload that reads the frame before
LONELY_LEVELS = 2  # levels below that one in which neighbours still tell something

Walk = Callable[
    [RangeCoder, Models, Sequence[np.ndarray | None], int, Past], tuple[RangeCoder, np.ndarray]
]
"""What codes a tree: `octree.code_tree`, or one like it."""


@dataclass(frozen=True)
class Voxels:
    """Positions on their grid. The octree leaves out the lowest `shifts` bits of each axis."""

    axes: Sequence[Scaled]
    shifts: Sequence[int]
    codes: np.ndarray  # Morton codes, sorted
    traversal: np.ndarray  # the record at each of them

    @classmethod
    def of(
        cls, positions: Sequence[np.ndarray], steps: Sequence[float | None], workers: Workers
    ) -> Self:
        axes = workers.map(lambda axis: evenly_scaled(positions[axis], steps[axis]), range(3))
        shifts = cubic_shifts(positions, axes)
        voxels = cls.sorted(axes, shifts)
        if noise := noise_levels(voxels.codes):
            return cls.sorted(axes, [shift + noise for shift in shifts])
        return voxels

    @classmethod
    def sorted(cls, axes: Sequence[Scaled], shifts: Sequence[int]) -> Self:
        shifts = [min(shift, width_of(axis)) for axis, shift in zip(axes, shifts, strict=True)]
        cells = np.empty((3, len(axes[0].cells)), np.int32)
        for row, axis, shift in zip(cells, axes, shifts, strict=True):
            row[:] = axis.cells >> shift if shift else axis.cells
        codes = morton_codes(cells)
        traversal = stable_order(codes)
        return cls(axes, shifts, codes[traversal], traversal)

    def is_dense(self) -> bool:
        """Whether most points have a sibling, so that no order of records could predict better."""
        parents = runs_of(self.codes) >> 3
        return bool(np.mean(parents[1:] == parents[:-1]) > 0.5) if len(parents) > 1 else True

    def origin(self) -> list[int]:
        """The cell in which the file's axes meet, which may lie far outside the tree."""
        return [
            -axis.scale.zero >> shift for axis, shift in zip(self.axes, self.shifts, strict=True)
        ]

    def pack_order(self, rule: order.Rule, places: np.ndarray | None) -> bytes:
        """`places` are those of the frame before, in stored units."""
        starts = order.NO_STARTS
        if places is not None and places.shape[1] == len(self.codes) and not rule.is_exact:
            cells = in_cells(places, [axis.scale for axis in self.axes], self.shifts)
            starts = order.starts_from(cells, self.codes)
        return order.pack(rule, self.traversal, *self.grid(), starts)

    def grid(self) -> tuple[list[np.ndarray], list[int]]:
        return [axis.cells for axis in self.axes], [axis.scale.zero for axis in self.axes]


def width_of(axis: Scaled) -> int:
    return (axis.scale.limit - 1).bit_length()


@np.errstate(all="ignore")
def cubic_shifts(positions: Sequence[np.ndarray], axes: Sequence[Scaled]) -> list[int]:
    """None where the grid fits in the octree. Otherwise, those that make cells about cubic."""
    widths = [width_of(axis) for axis in axes]
    if max(widths) <= MORTON_BITS:
        return [0, 0, 0]
    # The size of a cell, from the bulk of the points, times the number of cells.
    extents = []
    for column, axis, width in zip(positions, axes, widths, strict=True):
        (low, high), (first, last) = bulk_of(column, 1e300), bulk_of(axis.cells, np.inf)
        extents.append(round(np.log2(max((high - low) / (last - first + 1), 1e-300))) + width)
    longest = max(extent for extent, width in zip(extents, widths, strict=True) if width)
    kept = [min(max(MORTON_BITS - longest + extent, 0), MORTON_BITS) for extent in extents]
    return [max(width - bits, 0) for width, bits in zip(widths, kept, strict=True)]


def noise_levels(codes: np.ndarray) -> int:
    """How many of the finest levels hold nothing but lone points."""
    pairs = np.arange(0, len(codes) - 1, len(codes) // 16384 + 1)
    apart = codes[pairs] ^ codes[pairs + 1]
    if not apart.any():
        return 0
    parting_level = np.sort((np.frexp(apart[apart > 0])[1] - 1) // 3)
    return max(int(parting_level[int(len(parting_level) * (1 - SEPARATED))]) - LONELY_LEVELS, 0)


def encode_slab(
    codes: np.ndarray, depth: int, models: Models, walk: Walk = code_tree, past: Past = NO_PAST
) -> bytes:
    starts = run_starts(codes)
    distinct = codes if len(starts) == len(codes) else codes[starts]
    coder, cells = walk(new_encoder(), models, masks_of(distinct, depth), len(codes), past)
    if len(starts) < len(codes):
        coder = code_duplicates(coder, cells, np.diff(starts, append=len(codes)), len(codes))
    return varint(len(codes)) + blob(finish(coder))


def decode_slab(
    count: int,
    payload: bytes,
    depth: int,
    models: Models,
    walk: Walk = code_tree,
    past: Past = NO_PAST,
) -> np.ndarray:
    coder, cells = walk(new_decoder(payload), models, [None] * depth, count, past)
    if cells.shape[1] == count:
        return cells
    counts = np.ones(cells.shape[1], np.int64)
    code_duplicates(coder, cells, counts, count)
    if counts.sum() != count:
        raise damaged("an octree has the wrong number of points")
    return np.repeat(cells, counts, axis=1)


def in_tree(
    past: Past, scales: Sequence[Scale], shifts: Sequence[int], depth: int, walk: Walk
) -> Past:
    """From stored units to cells."""
    if past.places is None:
        return past
    past = past._replace(places=in_cells(past.places, scales, shifts))
    return past.with_shadows(depth) if walk is code_tree else past


def start_encoding(
    voxels: Voxels,
    positions: Sequence[np.ndarray],
    rows: np.ndarray | slice,
    models: Models,
    workers: Workers,
    walk: Walk = code_tree,
    past: Past = NO_PAST,
) -> Callable[[], bytes]:
    """`rows` is the order of the decoded records. Call the result to wait for the payload.

    The places of `past` are in stored units.
    """
    codes, depth = voxels.codes, depth_of(voxels.codes)
    is_halved = walk is code_tree and slab_count(len(codes)) > 1
    middle = np.searchsorted(codes, codes[len(codes) // 2]) if is_halved else 0
    slabs = [slab for slab in (codes[:middle], codes[middle:]) if len(slab)]

    def pack_axis(column: np.ndarray, axis: Scaled, shift: int) -> bytes:
        packed = pack_scale(axis.scale, column[rows], axis.cells[rows]) + varint(shift)
        if shift:
            cells = axis.cells[voxels.traversal].astype(np.int64)
            packed += blob(pack_digits(cells >> shift, 1 << shift, cells & (1 << shift) - 1))
        return packed

    past = in_tree(past, [axis.scale for axis in voxels.axes], voxels.shifts, depth, walk)
    trees = [
        workers.submit(encode_slab, slab, depth, models, walk, past._replace(slab=number))
        for number, slab in enumerate(slabs)
    ]
    jobs = zip(positions, voxels.axes, voxels.shifts, strict=True)
    axes = [workers.submit(pack_axis, *job) for job in jobs]
    return lambda: (
        varint(depth + PREDICTED * (past.places is not None))
        + listed(tree.result() for tree in trees)
        + b"".join(axis.result() for axis in axes)
    )


def read_axis(cursor: Cursor, column: np.ndarray) -> tuple[StoredScale, int, bytes]:
    scale, shift = StoredScale.read(cursor, column.dtype, len(column)), cursor.varint(61)
    return scale, shift, cursor.blob() if shift else b""


def decode(
    payload: bytes,
    order_payload: bytes | None,
    positions: Sequence[np.ndarray],
    models: Models,
    workers: Workers,
    walk: Walk = code_tree,
    past: Past = NO_PAST,
) -> None:
    """Fill in `positions`. Without an order they come as the octree lists them."""
    cursor, count = Cursor.over(payload, "an octree"), len(positions[0])
    is_predicted, depth = divmod(cursor.varint(PREDICTED + MORTON_BITS), PREDICTED)
    if depth > MORTON_BITS:
        raise damaged("an octree is too deep")
    slabs = cursor.listed(lambda: (cursor.varint(count), cursor.blob()))
    sizes = [size for size, _ in slabs]
    if sum(sizes) != count or not all(sizes) or len(sizes) > slab_count(count):
        raise damaged("an octree has the wrong number of points")
    scales, shifts, digits = zip(*(read_axis(cursor, column) for column in positions), strict=True)
    cursor.finish()
    if not is_predicted:
        past = Past(learnt=past.learnt)
    elif past.places is None:
        raise damaged("an octree is predicted, but no frame precedes it")
    past = in_tree(past, [stored.scale for stored in scales], shifts, depth, walk)
    trees = [
        workers.submit(decode_slab, *slab, depth, models, walk, past._replace(slab=number))
        for number, slab in enumerate(slabs)
    ]

    def unpack_order(payload: bytes) -> tuple[int, np.ndarray | None]:
        if payload[0] != order.TRACKED or past.places is None:
            return order.unpack(payload, count)
        codes = np.concatenate([morton_codes(tree.result()) for tree in trees])
        return order.unpack(payload, count, order.starts_from(past.places, codes))

    hops = workers.submit(unpack_order, order_payload or bytes([order.UNNAMED]))

    def join_axis(axis: int) -> np.ndarray:
        limit, shift = scales[axis].scale.limit, shifts[axis]
        cells = np.concatenate([tree.result()[axis] for tree in trees])
        if int(cells.max()) << shift >= limit:
            raise damaged("a point lies outside its grid")
        if shift:
            return cells.astype(np.int64) << shift | unpack_digits(cells, 1 << shift, digits[axis])
        return narrowest(cells, limit)

    wait(trees)  # here, as a waiting task would hold a worker from the next tile
    cells, (rule, places) = workers.map(join_axis, range(3)), hops.result()
    rows = order.arranged(rule, cells, [stored.scale.zero for stored in scales])
    if places is not None:
        rows = places if rows is None else rows[places]

    def restore(axis: int) -> None:
        positions[axis][:] = scales[axis].restore(
            cells[axis] if rows is None else cells[axis][rows]
        )

    workers.map(restore, range(3))
