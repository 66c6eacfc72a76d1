"""The blending network: a field without seams, from one latent value a block.

A net sees the occupancy and latents of a block and its 18 neighbours, and gives the block a
*patch*: a value and a slope. It does so by weighing the neighbours' differences, so patches scale
with the signal. The field at a place blends the patches of the eight blocks around it, trilinearly.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from puncta.attributes.lvac.blocks import VOXEL_LEVEL, Blocks
from puncta.attributes.lvac.networks import OUTPUTS
from puncta.attributes.lvac.search import Bricks, cell_of, nearest_to, node_at
from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush, rough_log2
from puncta.nn.lanes import LANES, aligned, floats, fma, least, most, sqrt, where, whole_batches
from puncta.nn.memory import RECORD, gather, get, put
from puncta.nn.models import Weights
from puncta.nn.net import Net, new_net, predict
from puncta.workers import Workers

STEPS = np.array([step for step in product((-1, 0, 1), repeat=3) if np.abs(step).sum() < 3])
STEPS = STEPS[np.argsort(~STEPS.any(axis=1), kind="stable")]
AROUND, SLOTS = 18, 19  # the last slot is the block itself
TERMS = 4  # of a patch: its value at the block's centre, and its slope along each axis
KINDS = 2  # of weights: the first channel's, and the others'
PATCH_OUTPUTS = KINDS * TERMS * AROUND
GAIN, LARGEST = 0.25, 2.0**24
TASK_BLOCKS = 1 << 16

# Rows of a net's inputs.
SIZES, CENTROIDS, LEAD, OTHERS, SUMMARY, INPUTS = 0, SLOTS, 4 * SLOTS, 94, 112, 128


class Scene(NamedTuple):
    """What the net may see. Records are for the blank, which is empty space, and each block."""

    bricks: Bricks
    cells: np.ndarray
    shapes: np.ndarray  # the centroid and the weight
    latents: np.ndarray
    coarseness: float


class Batch(NamedTuple):
    around: np.ndarray  # lane, slot
    taps: np.ndarray  # by channel and neighbour, its latent less the block's


class Pairs(NamedTuple):
    """Which patches reach which points, and by what factor each of their terms does."""

    points: np.ndarray
    blocks: np.ndarray
    factors: np.ndarray


def records_of(rows: np.ndarray) -> np.ndarray:
    records = np.zeros((len(rows) + 1, RECORD), np.float32)
    records[1:, : rows.shape[1]] = rows
    return records


def scene_of(blocks: Blocks, latents: np.ndarray) -> Scene:
    shapes = records_of(blocks.centroids)
    shapes[1:, -1] = blocks.weights
    coarseness = min((VOXEL_LEVEL - blocks.level) // 3, 3) / 2
    return Scene(blocks.bricks, blocks.cells, shapes, records_of(latents), coarseness)


def new_batch() -> Batch:
    return Batch(np.zeros((LANES, SLOTS), np.uint32), aligned((OUTPUTS * AROUND, LANES)))


@inline
def find_neighbours(scene: Scene, first: int, around: np.ndarray) -> None:
    for lane in range(LANES):
        block = min(first + lane, len(scene.cells) - 1)
        x, y, z = scene.cells[block, 0], scene.cells[block, 1], scene.cells[block, 2]
        for slot in range(SLOTS):
            a, b, c = STEPS[slot, 0], STEPS[slot, 1], STEPS[slot, 2]
            around[lane, slot] = node_at(scene.bricks, x + a, y + b, z + c)


@kernel
def look(scene: Scene, first: int, batch: Batch, inputs: np.ndarray) -> None:
    """Write the inputs and taps of the 32 blocks from `first` on."""
    around, taps = batch
    find_neighbours(scene, first, around)
    weight = gather(scene.shapes, around, AROUND, SLOTS)[3]
    own_a, own_b, own_c, _ = gather(scene.latents, around, AROUND, SLOTS)
    lean, lead, others = floats(0.0), floats(1e-6), floats(1e-6)
    for slot in range(SLOTS):
        x, y, z, other = gather(scene.shapes, around, slot, SLOTS)
        put(inputs, SIZES + slot, sqrt(least(other / weight, 4.0)))
        for axis, offset in enumerate((x, y, z)):
            put(inputs, CENTROIDS + 3 * slot + axis, offset * 3.0)
        if slot < AROUND:
            a, b, c, _ = gather(scene.latents, around, slot, SLOTS)
            a, b, c = flush(a - own_a), flush(b - own_b), flush(c - own_c)
            a, b, c = where(other, a, 0.0), where(other, b, 0.0), where(other, c, 0.0)
            for channel, tap in enumerate((a, b, c)):
                put(taps, channel * AROUND + slot, tap)
            put(inputs, OTHERS + slot, fma(b, b, c * c))
            lean, lead, others = lean + a, fma(a, a, lead), others + get(inputs, OTHERS + slot)
    # A picture and its negative need the same weights.
    unit = where(lean < 0.0, -3.0, 3.0) / sqrt(lead)
    for slot in range(AROUND):
        put(inputs, LEAD + slot, get(taps, slot) * unit)
        put(inputs, OTHERS + slot, sqrt(get(inputs, OTHERS + slot) / others) * 3.0)
    for row, energy in enumerate((lead, others)):
        put(inputs, SUMMARY + row, least(rough_log2(fma(energy, weight * 64.0, 1.0)), 20.0) * 0.15)
    put(inputs, SUMMARY + 2, least(rough_log2(most(weight, 1.0)), 8.0) * 0.25)
    put(inputs, SUMMARY + 3, scene.coarseness)
    put(inputs, SUMMARY + 4, np.float32(scene.coarseness == 0))


@inline
def weigh_taps(net: Net, batch: Batch, channel: int, term: int) -> np.ndarray:
    first, total = net.output + (min(channel, 1) * TERMS + term) * AROUND, floats(0.0)
    for slot in range(AROUND):
        total = fma(get(net.units, first + slot), get(batch.taps, channel * AROUND + slot), total)
    return flush(clamp(total * GAIN, LARGEST))


@kernel
def shape_patches(
    scene: Scene, start: int, net: Net, batch: Batch, terms: np.ndarray, patches: np.ndarray
) -> None:
    """Add to the flat patches from block `start` on. The net gives the value at the centroid."""
    for first in range(0, len(patches), LANES):
        look(scene, start + first, batch, net.units)
        predict(net)
        centroid = gather(scene.shapes, batch.around, AROUND, SLOTS)
        for channel in range(OUTPUTS):
            value = weigh_taps(net, batch, channel, 0)
            for axis in range(3 if scene.coarseness else 0):
                slope = weigh_taps(net, batch, channel, 1 + axis)
                value = fma(-slope, centroid[axis], value)
                put(terms, channel * TERMS + 1 + axis, slope)
            put(terms, channel * TERMS, value)
        for lane in range(min(LANES, len(patches) - first)):
            for term in range(OUTPUTS * TERMS):
                patches[first + lane, term // TERMS, term % TERMS] += terms[term, lane]


def patches_of(
    blocks: Blocks, latents: np.ndarray, weights: Weights | None, workers: Workers | None = None
) -> np.ndarray:
    """By block, channel and term. Without a net they are flat."""
    patches = np.zeros((len(blocks), OUTPUTS, TERMS), np.float32)
    patches[:, :, 0] = latents
    if weights:
        scene, starts = scene_of(blocks, latents), range(0, len(blocks), TASK_BLOCKS)

        def shape(start: int) -> None:
            net, terms = (
                new_net(weights, INPUTS, (PATCH_OUTPUTS,)),
                aligned((OUTPUTS * TERMS, LANES)),
            )
            shape_patches(scene, start, net, new_batch(), terms, patches[start:][:TASK_BLOCKS])

        list((workers.map if workers else map)(shape, starts))
    return patches


def sights_of(blocks: Blocks, latents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's inputs and neighbours, for those who fit or train."""
    scene, batch, batches = scene_of(blocks, latents), new_batch(), whole_batches(len(blocks))
    inputs, rows = np.empty((batches, LANES, INPUTS), np.float32), aligned((INPUTS, LANES))
    around = np.empty((batches, LANES, SLOTS), np.int32)
    rows[-1] = 1
    for number in range(batches):
        look(scene, number * LANES, batch, rows)
        inputs[number], around[number] = rows.T, batch.around
    return inputs.reshape(-1, INPUTS)[: len(blocks)], around.reshape(-1, SLOTS)[: len(blocks)]


@inline
def corner_along(place: float, side: int) -> tuple[int, float, float]:
    """The cell on one side of a place, its share there, and the offset from its centre."""
    cell = cell_of(place - 0.5) + side
    offset = place - 0.5 - cell
    return cell, max(1 - abs(offset), 0.0), offset


@inline
def corner_of(
    bricks: Bricks, places: np.ndarray, point: int, corner: int
) -> tuple[int, float, float, float, float]:
    """One of the eight blocks around a place, its share (0 if it is empty), and the offsets."""
    a, share_x, x = corner_along(places[point, 0], corner >> 2)
    b, share_y, y = corner_along(places[point, 1], corner >> 1 & 1)
    c, share_z, z = corner_along(places[point, 2], corner & 1)
    share = share_x * share_y * share_z
    node = node_at(bricks, a, b, c) if share else 0
    return node - 1, share * (node > 0), x, y, z


@inline
def value_of(patches: np.ndarray, block: int, channel: int, x: float, y: float, z: float) -> float:
    value = patches[block, channel, 0] + patches[block, channel, 1] * x
    return value + patches[block, channel, 2] * y + patches[block, channel, 3] * z


@kernel
def blend_patches(
    bricks: Bricks, patches: np.ndarray, places: np.ndarray, results: np.ndarray, missed: np.ndarray
) -> None:
    for point in range(len(places)):
        total = a = b = c = 0.0
        for corner in range(8):
            block, share, x, y, z = corner_of(bricks, places, point, corner)
            if share:
                total += share
                a += share * value_of(patches, block, 0, x, y, z)
                b += share * value_of(patches, block, 1, x, y, z)
                c += share * value_of(patches, block, 2, x, y, z)
        results[point, 0], results[point, 1], results[point, 2] = a / total, b / total, c / total
        missed[point] = not total


@kernel
def extend_patches(
    cells: np.ndarray,
    patches: np.ndarray,
    places: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
    results: np.ndarray,
) -> None:
    for pair in range(len(pairs[0])):
        point, block = pairs[0][pair], pairs[1][pair]
        x = min(max(places[point, 0] - 0.5 - cells[block, 0], -1.0), 1.0)
        y = min(max(places[point, 1] - 0.5 - cells[block, 1], -1.0), 1.0)
        z = min(max(places[point, 2] - 0.5 - cells[block, 2], -1.0), 1.0)
        for channel in range(OUTPUTS):
            results[point, channel] = value_of(patches, block, channel, x, y, z)


def blended(blocks: Blocks, patches: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The field at some places. Where no patch reaches, the nearest is held at its edge."""
    results, missed = np.empty((len(places), OUTPUTS), np.float32), np.empty(len(places), np.bool_)
    blend_patches(blocks.bricks, patches, places, results, missed)
    if missed.any():
        points = np.flatnonzero(missed)
        owners = nearest_to(blocks.boxes, places.take(points, axis=0))
        extend_patches(blocks.cells, patches, places, (points, owners), results)
    return results


@kernel
def list_pairs(bricks: Bricks, places: np.ndarray, pairs: Pairs) -> int:
    count = 0
    for point in range(len(places)):
        first, total = count, 0.0
        for corner in range(8):
            block, share, x, y, z = corner_of(bricks, places, point, corner)
            if share:
                pairs.points[count], pairs.blocks[count] = point, block
                for term, factor in enumerate((1.0, x, y, z)):
                    pairs.factors[count, term] = share * factor
                count, total = count + 1, total + share
        for pair in range(first, count):
            for term in range(TERMS):
                pairs.factors[pair, term] /= total
    return count


def pairs_of(blocks: Blocks, places: np.ndarray) -> Pairs:
    """`blended` as a sparse matrix, for places inside blocks."""
    points, owners = np.empty((2, 8 * len(places)), np.int64)
    pairs = Pairs(points, owners, np.empty((len(points), TERMS), np.float32))
    count = list_pairs(blocks.bricks, places, pairs)
    return Pairs(*(part[:count] for part in pairs))
