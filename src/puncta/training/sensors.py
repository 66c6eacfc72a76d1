"""Simulated spinning sensors, with the layouts and habits of real ones."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from puncta.training.chance import happens, log_uniform
from puncta.training.scenes import REACH, Scene, cast, ground_height, random_scene

PERIOD = 0.1
"""Seconds a turn."""


@dataclass(frozen=True)
class Sensor:
    """Arrays have an entry a laser, in firing order. Angles are in radians, lengths in metres."""

    elevations: np.ndarray
    azimuth_offsets: np.ndarray
    origins: np.ndarray
    """Where each beam starts: forward, to the left and up, in the turning head."""
    range_biases: np.ndarray
    gains: np.ndarray
    columns: int
    clockwise: bool
    height: float
    range_noise: float
    range_step: float
    azimuth_step: float
    """What the reported azimuth is rounded to, or 0."""
    azimuth_jitter: float
    drop_chance: float
    intensity_levels: int
    intensity_noise: float
    by_ring: bool
    """Stored ring after ring, and not column after column."""
    dual: bool
    compensated: bool
    """Points are moved to where they were at the middle of the sweep."""


class Pose(NamedTuple):
    """Where the sensor is at the middle of a sweep, and how far it moves and turns in one."""

    x: float = 0.0
    y: float = 0.0
    heading: float = 0.0
    advance: float = 0.0
    turn: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0


def random_sensor(rng: np.random.Generator, lasers: int | None = None, **fixed: Any) -> Sensor:
    """A sensor with random traits, but for the `fixed` ones."""
    count = lasers or int(rng.choice([16, 32, 40, 64, 64, 64, 64, 128]))
    low, high = -rng.uniform(15, 30), rng.choice([2, 3, 10, 15, 22])
    gaps = 1 + rng.choice([0, 0.5, 6]) * np.linspace(-1, 0.6, count) ** 2
    degrees = low + (high - low) * (np.cumsum(gaps) - gaps[0]) / (gaps.sum() - gaps[0])
    degrees += rng.normal(0, rng.choice([0, 0.03]), count)
    by_ring = fixed.get("by_ring", happens(rng, 0.5))
    order = np.arange(count)[:: rng.choice([-1, 1])]
    if not by_ring and happens(rng, 0.5):
        order = np.argsort(np.arange(count) % (count // 2), kind="stable")
    calibrated = happens(rng, 0.5)
    origins = np.zeros((count, 3))
    if calibrated:
        origins[:, 1] = rng.uniform(0, 0.04) * (-1) ** np.arange(count)
        origins[:, 2] = rng.uniform(0, 0.2) + rng.uniform(0, 0.003) * degrees
    stagger = np.radians(rng.uniform(-1, 1, rng.choice([2, 4, 8])) * rng.choice([0, 2, 5]))
    traits = {
        "elevations": np.radians(degrees)[order],
        "azimuth_offsets": np.resize(stagger, count) + rng.normal(0, 1e-3 * calibrated, count),
        "origins": origins[order],
        "range_biases": rng.normal(0, log_uniform(rng, 0.002, 0.03), count),
        "gains": rng.lognormal(0, log_uniform(rng, 0.02, 0.3), count),
        "columns": int(rng.choice([1024, 2048]) if count > 64 else rng.uniform(1000, 2200)),
        "clockwise": happens(rng, 0.6),
        "height": rng.uniform(1.5, 2.2),
        "range_noise": log_uniform(rng, 0.003, 0.025),
        "range_step": rng.choice([0.001, 0.002, 0.002, 0.004, 0.005]),
        "azimuth_step": np.radians(rng.choice([0, 0.01, 0.01, 0.05, 0.1])),
        "azimuth_jitter": rng.choice([0, 1e-5, 6e-5]),
        "drop_chance": log_uniform(rng, 0.002, 0.1),
        "intensity_levels": int(rng.choice([100, 256])),
        "intensity_noise": log_uniform(rng, 0.005, 0.06),
        "by_ring": by_ring,
        "dual": happens(rng, 0.1),
        "compensated": happens(rng, 0.25),
    }
    return Sensor(**traits | fixed)


def random_pose(rng: np.random.Generator) -> Pose:
    x, y, heading, turn = rng.normal(0, (10, 0.5, 0.15, 0.01))
    return Pose(x, y, heading, rng.uniform(0, 1.5), turn)


def simulated_sweep(
    rng: np.random.Generator,
    sensor: Sensor | None = None,
    scene: Scene | None = None,
    pose: Pose | None = None,
    extras: tuple[str, ...] = (),
) -> np.ndarray:
    """One turn's records: x, y, z about the sensor, intensity, and any of `ring` and `time`."""
    sensor = sensor or random_sensor(rng)
    scene, pose = scene or random_scene(rng), pose or random_pose(rng)
    lasers = len(sensor.elevations)
    column, laser = np.divmod(np.arange(sensor.columns * lasers), lasers)
    phase = (column + 0.8 * laser / lasers) / sensor.columns - 0.5
    azimuths = phase * 2 * np.pi * (1 + rng.normal(0, 1e-4)) * (-1 if sensor.clockwise else 1)
    azimuths += rng.normal(0, sensor.azimuth_jitter, sensor.columns)[column]
    if sensor.azimuth_step:
        azimuths = np.rint(azimuths / sensor.azimuth_step) * sensor.azimuth_step
    azimuths += sensor.azimuth_offsets[laser]
    beams = np.stack([np.cos(sensor.elevations), np.zeros(lasers), np.sin(sensor.elevations)], 1)
    travel = np.outer(phase, (pose.advance, 0, 0))
    starts = _turned(sensor.origins[laser], azimuths + phase * pose.turn) + travel
    directions = _turned(beams[laser], azimuths + phase * pose.turn)
    place = pose.x, pose.y, ground_height(scene, float(pose.x), float(pose.y)) + sensor.height
    attitude = Rotation.from_euler("xyz", (pose.roll, pose.pitch, pose.heading)).as_matrix().T
    rays = starts @ attitude + place, directions @ attitude
    echoes = np.stack([cast(scene, *rays, rng) for _ in range(1 + sensor.dual)], axis=2)
    ray, ranges, intensities = _measured(sensor, echoes[0], echoes[1], laser, rng)
    if not sensor.compensated:
        starts = _turned(sensor.origins[laser], azimuths)
        directions = _turned(beams[laser], azimuths)
    positions = starts[ray] + ranges[:, None] * directions[ray]
    rings = np.argsort(np.argsort(sensor.elevations))[laser[ray]]
    columns = dict(zip("xyz", positions.T.astype("f4"), strict=True))
    columns["intensity"] = intensities.astype("f4")
    optional = {"ring": rings.astype("u2"), "time": ((phase[ray] + 0.5) * PERIOD).astype("f4")}
    columns |= {name: optional[name] for name in extras}
    records = np.empty(len(ray), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        records[name] = values
    return records[np.argsort(laser[ray], kind="stable")] if sensor.by_ring else records


def _measured(
    sensor: Sensor,
    distances: np.ndarray,
    albedos: np.ndarray,
    laser: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ray, range and intensity of each echo that is reported. Inputs are rays by echoes."""
    strengths = albedos * sensor.gains[laser, None]
    faintness = (distances / 70) ** 2 * 0.1 / (strengths + 0.01)
    noise = rng.normal(size=(len(laser), 1)) * sensor.range_noise * np.sqrt(1 + 8 * faintness)
    ranges = np.rint((distances + noise) / sensor.range_step) * sensor.range_step
    ranges += sensor.range_biases[laser, None]
    levels = strengths + rng.normal(0, sensor.intensity_noise, (len(laser), 1))
    levels = np.rint(levels.clip(0, 1) * (sensor.intensity_levels - 1))
    lost = rng.random((len(laser), 1)) < sensor.drop_chance + faintness**2
    kept = (distances < REACH - 1) & ~lost
    return np.nonzero(kept)[0], ranges[kept], levels[kept]


def _turned(vectors: np.ndarray, angles: np.ndarray | float) -> np.ndarray:
    cosines, sines = np.cos(angles), np.sin(angles)
    x, y, z = vectors.T
    return np.stack([x * cosines - y * sines, x * sines + y * cosines, z], axis=1)
