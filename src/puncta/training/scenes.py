"""Random outdoor scenes, and rays cast into them. Lengths are in metres, and z is up.

A road runs along x through the origin, so a sensor may be placed anywhere near that axis.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.training.chance import happens, log_uniform, smooth_noise

BOX, CYLINDER, ELLIPSOID = range(3)
SOLID = np.dtype(
    [("shape", "i8"), ("centre", "f8", 3), ("half", "f8", 3), ("cosine", "f8"), ("sine", "f8")]
    + [(name, "f8") for name in ("free_path", "relief", "albedo")]
)
"""`free_path` is how far a ray goes into it on average: 0 for a wall, half a metre for a bush."""
REACH = 130.0
CELL = 0.8
TEXTURE_SIDE = 128
SECTORS = 180
SECTOR_MARGIN = 1.5
"""How far a ray may start from the middle of all the rays' origins."""


class Scene(NamedTuple):
    heights: np.ndarray
    """Of the ground, on a grid that is centred on the origin and repeats."""
    texture: np.ndarray
    """Smooth noise of unit variance, for relief and paint."""
    road: tuple[float, float, float]
    """Half its width, the height of its kerbs, and the height of the grass beside it."""
    solids: np.ndarray
    clumping: float = 0.0
    """How much of a ray's way into a bush depends on where it enters, and not on luck."""


def random_scene(rng: np.random.Generator) -> Scene:
    """A street, an open road or a wood."""
    side = int(2 * REACH / CELL)
    hills = smooth_noise(rng, side, 25) * log_uniform(rng, 0.03, 0.8)
    heights = hills + smooth_noise(rng, side, 1.5) * log_uniform(rng, 0.002, 0.03)
    heights -= heights[side // 2, side // 2]
    half_road = rng.uniform(3, 10)
    road = half_road, rng.choice([0, 0.08, 0.14]), log_uniform(rng, 0.003, 0.08)
    houses, trees, vehicles = ((40, 40, 40), (6, 60, 15), (3, 220, 5))[rng.choice([0, 0, 1, 2])]
    rows: list[tuple] = []

    def add(shape: int, at: Any, lift: float, half: Any, yaw: float = 0, path: float = 0) -> None:
        centre = at[0], at[1], _sample(heights, at[0] / CELL, at[1] / CELL) + lift
        relief = log_uniform(rng, 0.001, 0.06)
        turn = math.cos(yaw), math.sin(yaw)
        rows.append((shape, centre, half, *turn, path, relief, rng.uniform(0.03, 0.6)))

    def beside(least: float, spread: float) -> tuple[float, float]:
        across = half_road + least + rng.exponential(spread)
        return rng.normal(0, 35), across * rng.choice([-1, 1])

    for _ in range(rng.poisson(houses)):
        half = rng.uniform((3, 3, 2), (12, 7, 8))
        at, yaw = beside(half[1] + 2, 7), rng.normal(0, 0.5 if happens(rng, 0.2) else 0.02)
        add(BOX, at, half[2] - 1, half, yaw)
        for _ in range(3):  # porches, bays and balconies
            near = at + rng.uniform(-1, 1, 2) * half[:2]
            add(BOX, near, rng.uniform(0, 4), rng.uniform(0.3, 2, 3), yaw)
    for _ in range(rng.poisson(14)):  # walls, fences and hedges
        half = rng.uniform((2, 0.05, 0.4), (14, 0.6, 1.2))
        add(BOX, beside(1, 3), half[2], half, rng.normal(0, 0.03), rng.choice([0, 0.1, 0.3]))
    for _ in range(rng.poisson(trees)):
        at, tall, trunk = beside(1, 9), rng.uniform(2, 7), rng.uniform(0.06, 0.35)
        path = log_uniform(rng, 0.15, 2)
        if happens(rng, 0.5):
            add(CYLINDER, at, tall / 2, (trunk, trunk, tall / 2 + 0.3))
            add(ELLIPSOID, at, tall + 1, rng.uniform(1.2, 3.5, 3), 0, path)
        else:
            add(ELLIPSOID, at, 0.4, rng.uniform(0.4, 2, 3), 0, path / 3)
    for _ in range(rng.poisson(vehicles)):
        at = rng.normal(0, 35), rng.uniform(2.6, half_road + 2) * rng.choice([-1, 1])
        half, yaw = rng.uniform((1.8, 0.8, 0.3), (2.6, 1, 0.5)), rng.normal(0, 0.05)
        add(BOX, at, 0.65, half, yaw)
        add(ELLIPSOID, at, 0.95, half * (0.9, 1, 1.6), yaw, rng.choice([0, 0.7]))
    for _ in range(rng.poisson(40)):  # poles and people
        radius, tall = log_uniform(rng, 0.03, 0.3), rng.uniform(0.4, 3.5)
        add(CYLINDER, beside(0.2, 4), tall, (radius, radius, tall))
    return Scene(heights, smooth_noise(rng, TEXTURE_SIDE, 1.2), road, np.array(rows, SOLID))


def cast(
    scene: Scene, origins: np.ndarray, directions: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """How far each ray goes (REACH if it meets nothing), and the albedo where it ends."""
    offsets = scene.solids["centre"][:, :2] - origins[:, :2].mean(axis=0)
    radii = np.hypot(*scene.solids["half"][:, :2].T) + SECTOR_MARGIN
    sines = radii / np.hypot(*offsets.T)
    widths = np.where(sines < 1, np.arcsin(sines.clip(0, 1)), np.pi) + np.pi / SECTORS
    middles = (np.arange(SECTORS)[:, None] + 0.5) * 2 * np.pi / SECTORS - np.pi
    seen = np.cos(middles - np.arctan2(offsets[:, 1], offsets[:, 0])) >= np.cos(
        widths.clip(0, np.pi)
    )
    starts = np.append(0, np.cumsum(seen.sum(axis=1)))
    found = np.empty((2, len(origins)))
    luck = rng.exponential(size=len(origins) + len(scene.solids))
    _cast(scene, starts, np.nonzero(seen)[1].copy(), origins, directions, luck, found)
    return found[0], found[1]


@kernel
def _cast(
    scene: Scene,
    starts: np.ndarray,
    in_sector: np.ndarray,
    origins: np.ndarray,
    directions: np.ndarray,
    luck: np.ndarray,
    found: np.ndarray,
) -> None:
    for ray in range(len(origins)):
        origin, direction = origins[ray], directions[ray]
        turn = math.atan2(direction[1], direction[0]) / (2 * math.pi) + 0.5
        sector = min(int(turn * SECTORS), SECTORS - 1)
        nearest, albedo, relief = REACH, 0.0, 0.0
        for index in in_sector[starts[sector] : starts[sector + 1]]:
            solid = scene.solids[index]
            enters, leaves = _crossing(solid, origin, direction)
            depth = luck[ray + index]
            if scene.clumping and solid.free_path and enters < min(leaves, nearest):
                clump = math.exp(_pattern(scene, origin, direction, enters, 9.0) - 0.5)
                depth += scene.clumping * (clump - depth)
            stops = enters + solid.free_path * depth
            if enters > 1 and stops < min(leaves, nearest):
                nearest, albedo, relief = stops, solid.albedo, solid.relief
        ground = _to_ground(scene, origin, direction, nearest)
        across = abs(origin[1] + ground * direction[1])
        if ground < nearest:
            nearest, albedo, relief = ground, 0.15 if across < scene.road[0] else 0.3, 0.0
            albedo += 0.4 * (across % 3.2 < 0.15 and across < scene.road[0])
        pattern = _pattern(scene, origin, direction, nearest, 5.0)
        found[0, ray] = nearest + relief * pattern
        found[1, ray] = albedo * max(1 + 0.2 * pattern, 0)


@inline
def _pattern(
    scene: Scene, origin: np.ndarray, direction: np.ndarray, distance: float, fineness: float
) -> float:
    """The texture at a point of a ray."""
    along = origin[0] + 0.6 * origin[1] + distance * (direction[0] + 0.6 * direction[1])
    upward = origin[2] - 0.5 * origin[1] + distance * (direction[2] - 0.5 * direction[1])
    return _sample(scene.texture, fineness * along, fineness * upward)


@inline
def _crossing(solid: Any, origin: np.ndarray, direction: np.ndarray) -> tuple[float, float]:
    """The distances at which a ray enters a solid and leaves it. They cross if it misses."""
    x, y = origin[0] - solid.centre[0], origin[1] - solid.centre[1]
    starts = _to_unit(solid, x, y, origin[2] - solid.centre[2])
    slopes = _to_unit(solid, direction[0], direction[1], direction[2])
    round_axes = (0, 2, 3)[solid.shape]
    enters, leaves, square, linear, constant = -REACH, REACH, 0.0, 0.0, -1.0
    for axis in range(3):
        start, slope = starts[axis], slopes[axis]
        if axis < round_axes:
            square, linear = square + slope * slope, linear + start * slope
            constant += start * start
        else:
            one, other = (-1 - start) / slope, (1 - start) / slope
            enters, leaves = max(enters, min(one, other)), min(leaves, max(one, other))
    if round_axes:
        discriminant = linear * linear - square * constant
        if discriminant <= 0:
            return REACH, -REACH
        root = math.sqrt(discriminant)
        return max(enters, (-linear - root) / square), min(leaves, (root - linear) / square)
    return enters, leaves


@inline
def _to_unit(solid: Any, x: float, y: float, z: float) -> tuple[float, float, float]:
    along, across = x * solid.cosine + y * solid.sine, y * solid.cosine - x * solid.sine
    return along / solid.half[0], across / solid.half[1], z / solid.half[2]


@inline
def _to_ground(scene: Scene, origin: np.ndarray, direction: np.ndarray, limit: float) -> float:
    """March along the ray in steps that shrink near the ground."""
    distance, last, last_gap = 0.0, 0.0, 1.0
    while distance < limit:
        x, y = origin[0] + distance * direction[0], origin[1] + distance * direction[1]
        gap = origin[2] + distance * direction[2] - ground_height(scene, x, y)
        if gap < 1e-3:
            return last + (distance - last) * last_gap / (last_gap - gap) if distance else REACH
        last, last_gap = distance, gap
        distance += max(gap / max(0.06 - direction[2], 0.02), 0.01 + 0.004 * distance)
    return REACH


@kernel
def ground_height(scene: Scene, x: float, y: float) -> float:
    half_road, kerb, grass = scene.road
    height = _sample(scene.heights, x / CELL, y / CELL)
    if abs(y) > half_road + 2:
        height += grass * _sample(scene.texture, 14 * x, 14 * y)
    return height + kerb * (abs(y) > half_road)


@kernel
def _sample(grid: np.ndarray, u: float, v: float) -> float:
    side = len(grid)
    i, j = math.floor(u), math.floor(v)
    u, v = u - i, v - j
    i, j = (i + side // 2) % side, (j + side // 2) % side
    k, m = i + 1 if i + 1 < side else 0, j + 1 if j + 1 < side else 0
    return (grid[i, j] * (1 - v) + grid[i, m] * v) * (1 - u) + (
        grid[k, j] * (1 - v) + grid[k, m] * v
    ) * u
