"""What the frame before tells the octree's net.

A plane is fitted to the shades around each node. No affordable motion puts the old surface within
a tenth of a voxel of the new one, but what is left varies slowly. So each coded node keeps its
*drift* from that plane, and later nodes take the mean of their neighbours'.
"""

from typing import NamedTuple

import numpy as np

from puncta.geometry.neighbourhood import (
    AROUND,
    CENTRE,
    CHILDREN,
    PLANES,
    ROUTES_AROUND,
    ROW,
    Level,
    home_at,
)
from puncta.geometry.planes import (
    HEIGHTS,
    MASS,
    NORMAL,
    OFFSETS,
    PLANE_ROWS,
    SPREAD,
    THICKNESS,
    fit_planes,
)
from puncta.geometry.shadows import WHOLE
from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush
from puncta.nn.lanes import (
    LANES,
    Floats,
    Ints,
    aligned,
    floats,
    fma,
    ints,
    least,
    most,
    sqrt,
    where,
)
from puncta.nn.memory import RECORD, gather, get, get_lane, put, put_lane

NEAR_INPUTS, ECHO_INPUTS = LANES, 2 * LANES
SHADE = np.float32(1 / WHOLE)

# A home's record is two words of shades, then a quick drift and a slow one. The bytes of a drift
# are x, y, z, and how much recent children missed by, which is 0 until the node is coded.
DRIFTS, DRIFT_UNIT, MISS_UNIT = 2, 64, 60
DRIFT_RATES, MISS_RATES = np.array([[0.3, 0.12], [0.6, 0.15]], np.float32)
BLUR = 0.25  # the depth in a surface at which a child is taken to be sure
PRIORS, MISSES, ROWS = PLANE_ROWS, PLANE_ROWS + DRIFTS, PLANE_ROWS + 2 * DRIFTS

NEAREST = np.argsort(np.square(OFFSETS).sum(axis=1), kind="stable")[:LANES]
CLOSENESS = (1 / np.abs(AROUND[:CENTRE]).sum(axis=1)).astype(np.float32)
FACES = np.flatnonzero(np.abs(AROUND).sum(axis=1) <= 1)


class Echoes(NamedTuple):
    records: np.ndarray  # by home
    homes: np.ndarray  # of the nodes around those of a batch
    work: np.ndarray
    drifts: np.ndarray  # of the earlier of those nodes
    is_coarse: int
    first: int  # of the net's inputs that they take, which are the rest

    @classmethod
    def of(cls, shades: np.ndarray, height: int, first: int) -> "Echoes":
        records = np.zeros((len(shades), RECORD), np.int32)
        records.view(np.uint64)[:, 0] = shades
        homes, drifts = (
            aligned((rows, LANES), np.int32) for rows in (len(AROUND), DRIFTS * CENTRE)
        )
        return cls(records, homes, aligned((ROWS, LANES)), drifts, min(height, 1), first)


NO_ECHOES = Echoes.of(np.zeros(0, np.uint64), 0, 0)


@inline
def listen(echoes: Echoes, level: Level, node: int, lane: int) -> bool:
    """Note the homes around a node in a lane, and say whether it has any shade itself."""
    home = level.homes[node]
    for other in range(len(AROUND)):
        put_lane(echoes.homes, other, lane, home_at(level, home, ROUTES_AROUND[home & 7, other]))
    return bool(echoes.records[home, 0] | echoes.records[home, 1])


@inline
def fetch(echoes: Echoes) -> None:
    for other in range(len(AROUND)):
        low, high, quick, slow = gather(echoes.records, echoes.homes, other * LANES, 1)
        for byte in range(4):
            put(echoes.work, 8 * other + byte, (low >> 8 * byte & 255) * SHADE)
            put(echoes.work, 8 * other + 4 + byte, (high >> 8 * byte & 255) * SHADE)
        if other < CENTRE:
            put(echoes.drifts, other, quick)
            put(echoes.drifts, CENTRE + other, slow)


@inline
def follow_drift(echoes: Echoes, drift: int) -> Floats:
    """Leave the mean drift and miss of the coded neighbours, and give their weight."""
    work, total, along, miss = echoes.work, floats(0.0), floats(0.0), floats(0.0)
    for other in range(CENTRE):
        word = get(echoes.drifts, drift * CENTRE + other)
        size, part = floats(word & 255), floats(0.0)
        for axis in range(3):
            part = fma(get(work, NORMAL + axis), word << 8 * axis >> 24, part)
        total = fma(size > 0.0, CLOSENESS[other], total)
        along, miss = fma(part, CLOSENESS[other], along), fma(size, CLOSENESS[other], miss)
    put(work, PRIORS + drift, flush(along) / (most(total, 0.1) * DRIFT_UNIT))
    put(work, MISSES + drift, where(total > 0.0, miss / (most(total, 0.1) * MISS_UNIT), 1.0))
    return total


@inline
def depth_in(work: np.ndarray, drift: int, child: int) -> tuple[Floats, Floats]:
    """How far a child lies inside the drifted surface, and its height over the middle of that."""
    height = get(work, HEIGHTS + child) - get(work, PRIORS + drift)
    return get(work, THICKNESS) - abs(height), height


@inline
def doubt_of(work: np.ndarray, known: np.ndarray) -> Floats:
    """How wrong the nearest shades were about the children already coded."""
    doubt = floats(0.0)
    for shade in NEAREST:
        other = shade >> 3
        if other < CENTRE:
            bit = get(known, CHILDREN + other // 4) >> other % 4 * 8 + (shade & 7) & 1
            miss = least(get(work, shade), 1.0) - bit
            doubt = fma(miss, miss, doubt)
    return sqrt(doubt)


@inline
def show_surroundings(work: np.ndarray, known: np.ndarray, units: np.ndarray, row: int) -> None:
    for rank in range(8, len(NEAREST)):
        put(units, row + rank - 8, get(work, NEAREST[rank]))
    row += len(NEAREST) - 8
    for rank, other in enumerate(FACES):
        shade = floats(0.0)
        for child in range(8):
            shade += get(work, 8 * other + child)
        x, y, z = AROUND[other]
        bit = get(known, PLANES + x + 2) >> (y + 2) * ROW + z + 2 & 1
        put(units, row + rank, least(shade, 1.0) - bit)
    put(units, row + len(FACES), 2.0 * abs(get(work, PRIORS + 1)))


@kernel
def show_echoes(echoes: Echoes, known: np.ndarray, units: np.ndarray, inputs: int) -> None:
    """`known` is the batch's context in this frame."""
    work, row = echoes.work, echoes.first
    fetch(echoes)
    fit_planes(work, echoes.is_coarse)
    for drift in range(DRIFTS):
        neighbours = follow_drift(echoes, drift)
        for child in range(8):
            depth = 5.0 * depth_in(work, drift, child)[0]
            put(units, row + child, flush(1.5 * depth / (1.0 + abs(depth))))
        put(units, row + 8, get(work, MISSES + drift))
        row += 9
    for child in range(8):
        put(units, row + child, get(work, 8 * CENTRE + child))
    mass, thickness = least(get(work, MASS) * 0.06, 3.0), 4.0 * get(work, THICKNESS) - 2.0
    measures = mass, get(work, SPREAD), neighbours * 0.25, thickness, doubt_of(work, known)
    for number, measure in enumerate(measures):
        put(units, row + 8 + number, measure)
    if inputs - echoes.first > NEAR_INPUTS:
        show_surroundings(work, known, units, row + 8 + len(measures))


@inline
def as_byte(value: Floats) -> Ints:
    return ints(clamp(value * DRIFT_UNIT, 127.0) + 128.5) - 128 & 255


@kernel
def note_drifts(echoes: Echoes, signs: np.ndarray, filled: int) -> None:
    """Move each node's drifts towards its children, whose `signs` are +-0.5."""
    work = echoes.work
    for drift in range(DRIFTS):
        pull, miss = floats(0.0), floats(0.0)
        for child in range(8):
            depth, height = depth_in(work, drift, child)
            surprise = get(signs, child) - 0.5 * clamp(depth / BLUR, 1.0)
            pull, miss = pull + where(height > 0.0, surprise, -surprise), miss + abs(surprise)
        along = fma(pull, DRIFT_RATES[drift], get(work, PRIORS + drift))
        usual = get(work, MISSES + drift)
        word = ints(least(fma(miss - usual, MISS_RATES[drift], usual) * MISS_UNIT, 254.0) + 1.0)
        for axis in range(3):
            word |= as_byte(along * get(work, NORMAL + axis)) << 24 - 8 * axis
        put(echoes.drifts, 0, word)
        for lane in range(filled):
            echoes.records[get_lane(echoes.homes, CENTRE, lane), 2 + drift] = echoes.drifts[0, lane]
