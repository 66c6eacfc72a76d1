"""Finds the coded points nearest to a ray, whichever lane coded them.

Points are hashed by their cell across the first axis. A bucket keeps only its last few, which
bounds the time on any cloud.
"""

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.functions import clamp
from puncta.nn.lanes import LANES, Floats, Ints, floats, floor, fma, ints, least, most, reinterpret
from puncta.nn.memory import gather, get, get_lane, put, put_lane
from puncta.values.survey.recall import hashed
from puncta.values.survey.scene import NEIGHBOURS, Scene

BUCKET = 8
CORNERS, BEST, FOUND = 0, 4, 4 + NEIGHBOURS  # rows of the scene's slots
SLOT_ROWS = FOUND + NEIGHBOURS
FARTHEST = 2.0**29


@inline
def bucket_of(scene: Scene, u: Floats, v: Floats) -> Ints:
    """Of a place in cells. Cells that follow each other in `u` share cache lines."""
    column, line = ints(floor(clamp(u, FARTHEST))), ints(floor(clamp(v, FARTHEST)))
    return (hashed(hashed(line, ints(0)), column >> 3) >> 4) + column & len(scene.grid) - 1


@kernel
def add_row(scene: Scene, row: int, u: np.ndarray, v: np.ndarray) -> None:
    across, along = floats(get(u, row)) * scene.unit, floats(get(v, row)) * scene.unit
    put(scene.slots, CORNERS, bucket_of(scene, across, along))
    for lane in range(LANES):
        bucket = scene.grid[np.uint32(get_lane(scene.slots, CORNERS, lane))]
        for place in range(BUCKET - 1, 0, -1):
            bucket[place] = bucket[place - 1]
        bucket[0] = row * LANES + lane


@inline
def find_near(
    scene: Scene, origin: tuple[Ints, ...], ray: tuple[Floats, ...], height: Floats
) -> None:
    """Write turns to the `FOUND` rows, nearest first.

    The ray passes `origin` at an offset, with two slopes. It is looked up at `height` above that.
    """
    slots, (u, v, u_slope, v_slope) = scene.slots, ray
    across = (floats(origin[1]) + fma(u_slope, height, u)) * scene.unit - 0.5
    along = (floats(origin[2]) + fma(v_slope, height, v)) * scene.unit - 0.5
    for corner in range(4):
        put(slots, CORNERS + corner, bucket_of(scene, across + (corner & 1), along + (corner >> 1)))
    for rank in range(NEIGHBOURS):
        put(slots, BEST + rank, 0x7F000000)
    for index in range(4 * BUCKET):
        for lane in range(LANES):
            bucket = np.uint32(get_lane(slots, CORNERS + index // BUCKET, lane))
            put_lane(slots, FOUND, lane, scene.grid[bucket, np.uint32(index % BUCKET)])
        point = gather(scene.points, slots, FOUND * LANES, 1)
        rise = floats(point[0] - origin[0])
        off_u = floats(point[1] - origin[1]) - fma(u_slope, rise, u)
        off_v = floats(point[2] - origin[2]) - fma(v_slope, rise, v)
        key = reinterpret(fma(off_u, off_u, fma(off_v, off_v, 1.0))) & -4 * BUCKET | index
        for rank in range(BEST, BEST + NEIGHBOURS):
            held = get(slots, rank)
            put(slots, rank, least(held, key))
            key = most(held, key)
    for rank in range(NEIGHBOURS):
        for lane in range(LANES):
            index = get_lane(slots, BEST + rank, lane) & 4 * BUCKET - 1
            bucket = np.uint32(get_lane(slots, CORNERS + index // BUCKET, lane))
            put_lane(slots, FOUND + rank, lane, scene.grid[bucket, np.uint32(index % BUCKET)])
