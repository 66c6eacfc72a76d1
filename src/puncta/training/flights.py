"""Simulates a laser scanner's survey of random land, as the records that a LAS file would hold."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates

from puncta.cloud import Cloud
from puncta.training.chance import happens, log_uniform, smooth_noise

SIDE = 192  # of the land's rasters, which wrap round
GRASS, TREE, ROOF = range(3)
PATTERNS = "oscillating", "rotating", "elliptical"


class Land(NamedTuple):
    """Rasters, in metres."""

    texel: float
    ground: np.ndarray
    cover: np.ndarray  # height above the ground
    kind: np.ndarray
    shades: np.ndarray  # reflectance to the laser, and four bands of an aerial photograph

    def at(self, raster: np.ndarray, points: np.ndarray, order: int = 1) -> np.ndarray:
        return map_coordinates(raster, points[:, :2].T / self.texel, order=order, mode="grid-wrap")


class Echoes(NamedTuple):
    points: np.ndarray
    pulse: np.ndarray
    is_ground: np.ndarray
    share: np.ndarray  # of the pulse's light


def noise(rng: np.random.Generator, width: float) -> np.ndarray:
    return smooth_noise(rng, SIDE, width)


def random_land(rng: np.random.Generator, texel: float) -> Land:
    ground = noise(rng, 14) * log_uniform(rng, 0.05, 8) * texel
    ground += noise(rng, 1.5) * log_uniform(rng, 0.005, 0.15) * texel
    trees = noise(rng, rng.uniform(2, 10)) + 0.4 * noise(rng, 1.2) > rng.uniform(-1.5, 2.2)
    cover = trees * np.abs(1 + 0.25 * noise(rng, rng.uniform(1, 4))) * log_uniform(rng, 1, 30)
    kind, material = trees * TREE, noise(rng, 6) > 0.6
    for _ in range(rng.integers(40) * happens(rng, 0.7)):
        (top, left), (rows, columns) = rng.integers(SIDE - 24, size=2), rng.integers(5, 24, 2)
        area = slice(top, top + rows), slice(left, left + columns)
        ridge = np.abs(np.arange(columns) - columns / 2) * texel * rng.choice([0, 0.4, 0.8])
        cover[area], kind[area] = rng.uniform(3, 12) + ridge.max() - ridge, ROOF
    grain = noise(rng, rng.uniform(0.4, 1.2)) * np.exp(0.6 * noise(rng, 5) + (kind == TREE))
    light = 0.1 * noise(rng, 4) + log_uniform(rng, 0.01, 0.08) * grain
    shades = [
        rng.uniform(0.25, 0.6, 6)[kind + 3 * material] * 0.4
        + 0.25
        + light * rng.uniform(0.8, 1.1)
        + noise(rng, rng.uniform(0.5, 3)) * log_uniform(rng, 0.002, own)
        for own in (0.1, 0.015, 0.015, 0.015, 0.05)
    ]
    return Land(texel, ground, cover, kind, np.clip(shades, 0.01, 1))


def tilts(rng: np.random.Generator, pattern: str, phase: np.ndarray) -> np.ndarray:
    """The beam's lean along and across the track, as shares of its widest."""
    if pattern == "elliptical":
        return np.stack([np.cos(math.tau * phase) * 0.7, np.sin(math.tau * phase)])
    across = 2 * (phase % 1) - 1
    if pattern == "oscillating":
        across = np.sin(math.tau * phase) if happens(rng, 0.5) else 2 * np.abs(across) - 1
    return np.stack([rng.normal(0, 0.3) + rng.normal(0, 0.05) * across**2, across])


def trace(rng: np.random.Generator, land: Land, origins: np.ndarray, rays: np.ndarray) -> Echoes:
    """Each ray falls one metre for each unit of its length."""

    def down_to(heights: np.ndarray) -> np.ndarray:
        return origins + rays * (origins[:, 2] - heights)[:, None]

    count, floor = len(rays), np.zeros(len(rays))
    for _ in range(3):
        floor = land.at(land.ground, down_to(floor))
    spot = down_to(floor + land.cover.mean())
    cover, is_tree = land.at(land.cover, spot), land.at(land.kind, spot, 0) == TREE
    depth = np.cumsum(rng.exponential(log_uniform(rng, 0.1, 0.5), (count, 5)) * cover[:, None], 1)
    gap = log_uniform(rng, 0.4, 3)  # the least between two echoes
    heights = cover[:, None] - is_tree[:, None] * (depth + gap * np.arange(5))
    heights = np.where(is_tree[:, None] & (heights < gap / 2), 0, heights)
    goes_on = (heights > 0) & is_tree[:, None] & (rng.random((count, 5)) < rng.uniform(0.2, 0.9))
    is_heard = np.cumprod(np.column_stack([np.ones(count), goes_on[:, :-1]]), 1) > 0
    pulse, number = np.nonzero(is_heard)
    height = heights[pulse, number]
    height = height + rng.normal(0, log_uniform(rng, 0.003, 0.04), len(pulse))
    points = origins[pulse] + rays[pulse] * (origins[pulse, 2] - floor[pulse] - height)[:, None]
    light = rng.gamma(log_uniform(rng, 1, 6), size=len(pulse))
    share = light / np.bincount(pulse, light)[pulse]
    return Echoes(points, pulse, heights[pulse, number] < 0.05, share)


def strip(
    rng: np.random.Generator, scanner: np.random.Generator, land: Land, count: int
) -> dict[str, np.ndarray]:
    """One flight line. Equal `scanner` generators give the same instrument."""
    spacing, rate = land.texel * log_uniform(scanner, 0.3, 1.2), log_uniform(scanner, 4e4, 1e6)
    pattern, line = PATTERNS[scanner.integers(3)], log_uniform(scanner, 400, 3000)
    widest, kept = scanner.uniform(0.15, 0.55), log_uniform(scanner, 0.08, 1.5)
    height = spacing * line / (2 * widest) / (1 if pattern == "rotating" else 2.4) + 60
    ticks = np.arange(int(count / min(kept, 1)), dtype=np.float64)
    lean = tilts(scanner, pattern, ticks / line)
    # A tile holds only part of each line, and some pulses give no echo.
    is_kept = np.abs(lean[1] - rng.uniform(-1, 1) * max(1 - kept, 0)) < kept
    is_kept &= rng.random(len(ticks)) > log_uniform(scanner, 0.001, 0.3)
    ticks, lean = ticks[is_kept][:count], lean[:, is_kept][:, :count] * widest
    if happens(scanner, 0.3):
        ticks += scanner.uniform(0, 0.08) * np.sin(ticks / line * math.tau) * line / math.tau
    lean += 0.004 * np.sin(ticks / rate * rng.uniform(1, 6, (2, 1)) + rng.uniform(0, 6, (2, 1)))
    lean += rng.normal(0, log_uniform(scanner, 2e-4, 0.05) * spacing / height, lean.shape)
    if happens(scanner, 0.12):
        lean[0] += ticks.astype(int) % 2 * scanner.uniform(0.3, 3) * spacing / height
    heading = rng.uniform(0, math.tau) if happens(rng, 0.6) else rng.integers(4) * math.tau / 4
    axes = np.array([[np.cos(heading), np.sin(heading), 0], [-np.sin(heading), np.cos(heading), 0]])
    rays = np.tan(lean).T @ axes - [0, 0, 1]
    travel = ticks * spacing * log_uniform(scanner, 0.6, 3) / line
    origins = travel[:, None] * axes[0] + [0, 0, height]
    origins[:, :2] -= (origins + rays * height)[:, :2].mean(0)
    points, pulse, is_ground, share = trace(rng, land, origins, rays)
    seconds = ticks / rate + rng.normal(0, log_uniform(scanner, 1e-11, 3e-8), len(ticks))
    return {
        "points": points,
        "seconds": seconds[pulse] + rng.uniform(0, 2000),
        "number": np.arange(len(pulse)) - np.searchsorted(pulse, pulse) + 1,
        "echoes": np.bincount(pulse)[pulse],
        "angle": np.degrees(lean[1, pulse]),
        "forwards": np.gradient(lean[1])[pulse] > 0,
        "is_ground": is_ground,
        "share": share,
    }


def ground_station(rng: np.random.Generator, land: Land, count: int) -> dict[str, np.ndarray]:
    """A scanner on a tripod, column by column. Its ranges are borrowed from the land's rasters."""
    step, rows = log_uniform(rng, 2e-4, 4e-3), int(log_uniform(rng, 60, 1200))
    share = log_uniform(rng, 0.1, 2)
    index = np.flatnonzero(rng.random(int(count / min(share, 1))) < share)
    column, row = np.divmod(index, rows)
    spot = np.column_stack([column, row]) * land.texel * log_uniform(rng, 0.03, 0.5)
    distance = log_uniform(rng, 8, 60)
    relief = (land.at(land.ground, spot) / land.texel + land.at(land.cover, spot)) * step * 3
    is_tree = land.at(land.kind, spot, 0) == TREE
    relief += is_tree * rng.exponential(log_uniform(rng, 0.5, 20) * step, len(index))
    ranges = distance * np.exp(relief) + rng.normal(0, log_uniform(rng, 5e-4, 0.01), len(index))
    azimuth = column * step + row * step / rows + rng.uniform(0, math.tau)
    elevation = (row - rows * rng.random()) * min(step, 1.2 / rows)
    level = np.cos(elevation)
    rays = np.column_stack([np.cos(azimuth) * level, np.sin(azimuth) * level, np.sin(elevation)])
    return {"points": rays * ranges[:, None], "spot": spot, "seconds": index / 1e5}


def photograph(
    rng: np.random.Generator, land: Land, spots: np.ndarray, bands: int
) -> dict[str, np.ndarray]:
    pixel = land.texel * log_uniform(rng, 0.1, 1.5)
    cells = np.floor(spots[:, :2] / pixel)
    _, which = np.unique(cells[:, 0] * 1e6 + cells[:, 1], return_inverse=True)
    grain = rng.normal(0, log_uniform(rng, 0.2, 4), which.max() + 1)[which]
    factor = rng.choice([1, 256])
    return {
        name: (
            np.clip(land.at(shade, cells * pixel) * 255 + grain, 0, 255).astype("<u2") * factor
        ).astype("<u2")
        for name, shade in zip(
            ("red", "green", "blue", "nir")[:bands], land.shades[1:], strict=False
        )
    }


def returns_and_classes(
    rng: np.random.Generator, land: Land, line: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    count = len(line["points"])
    is_ground = line["is_ground"] & (rng.random(count) < rng.choice([1, 0.98, 0.4]))
    classes = np.where(is_ground, 0, 1 + land.at(land.kind, line["points"], 0) * rng.integers(2))
    bits = line["number"] + 8 * line["echoes"] + 64 * line["forwards"] * rng.integers(2)
    angle = line["angle"] + rng.normal(0, 0.005, count) * rng.integers(2)
    angle = np.rint(angle / rng.choice([1, 1, 0.1, 0.006]))
    return {
        "bit_fields": bits.astype(np.uint8),
        "classification": rng.permutation(6)[classes].astype(np.uint8),
        "scan_angle": angle.astype("<i2"),
    }


def simulated_survey(rng: np.random.Generator, count: int) -> np.ndarray:
    """About `count` records."""
    land, seed = random_land(rng, log_uniform(rng, 0.15, 2)), rng.integers(1 << 32)
    if happens(rng, 0.15):
        line, fields = ground_station(rng, land, count), {}
        spots, step, has_time = line["spot"], rng.choice([1e-4, 2.5e-4, 1e-3]), happens(rng, 0.3)
    else:
        lines = rng.choice([1, 1, 2, 3])
        strips = [
            strip(rng, np.random.default_rng(seed), land, count // lines) for _ in range(lines)
        ]
        line = {key: np.concatenate([each[key] for each in strips])[:count] for key in strips[0]}
        spots, fields = line["points"], returns_and_classes(rng, land, line)
        step, has_time = rng.choice([0.01, 0.01, 0.003, 0.001]), happens(rng, 0.9)
    light = land.at(land.shades[0], spots) * line.get("share", 1)
    light *= np.exp(rng.normal(0, log_uniform(rng, 0.01, 0.25), len(spots)))
    fields["intensity"] = np.minimum(light * log_uniform(rng, 60, 20000), 65535).astype("<u2")
    if has_time:
        seconds = line["seconds"] + rng.choice([log_uniform(rng, 1e5, 6e5), 3e8])
        if happens(rng, 0.3):
            tick = rng.choice([1e-6, 1e-7, log_uniform(rng, 2e-8, 2e-7)])
            seconds = np.rint(seconds / tick) * tick
        fields["gps_time"] = seconds
    fields |= photograph(rng, land, spots, rng.choice([0, 0, 3, 4]))
    cells = np.rint(line["points"] / step).astype("<i4")
    records = Cloud(cells, **fields).records
    if happens(rng, 0.15):  # as tiling or an octree leaves them
        tiles = np.floor(spots[:, :2] / (land.texel * log_uniform(rng, 5, 60)))
        levels = np.minimum(rng.geometric(0.7, len(spots)), 3) * happens(rng, 0.5)
        records = records[np.lexsort((*tiles.T, -levels))]
    return records
