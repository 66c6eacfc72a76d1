"""A simulated sensor's sweeps in a row, as it drives through traffic or stands beside it."""

import math
from collections.abc import Iterator

import numpy as np

from puncta.training.chance import happens, log_uniform
from puncta.training.scenes import BOX, SOLID, Scene, ground_height, random_scene
from puncta.training.sensors import Pose, Sensor, simulated_sweep

STILL_SHARE = 0.25
LANES = -7.0, -3.5, 3.5, 7.0
STRETCH = 60.0  # of road on each side of the sensor, in which the traffic goes round


def random_start(rng: np.random.Generator) -> Pose:
    x, y, heading = rng.normal(0, (10, 0.5, 0.1))
    if happens(rng, STILL_SHARE):
        return Pose(x, y, heading)
    advance = rng.uniform(0.3, 2.5) if happens(rng, 0.7) else log_uniform(rng, 0.02, 1)
    return Pose(x, y, heading, advance, rng.normal(0, rng.choice([0.002, 0.02])))


def with_traffic(scene: Scene, cars: np.ndarray, sensor_x: float) -> Scene:
    """`cars` have a row each: x, y and albedo."""
    solids = np.zeros(len(cars), SOLID)
    for solid, (x, y, albedo) in zip(solids, cars, strict=True):
        x = sensor_x + (x - sensor_x + STRETCH) % (2 * STRETCH) - STRETCH
        solid["centre"], solid["albedo"] = (x, y, ground_height(scene, x, y) + 0.9), albedo
    solids["shape"], solids["half"], solids["cosine"] = BOX, (2.2, 0.9, 0.7), 1
    return scene._replace(solids=np.concatenate([scene.solids, solids]))


def drive(
    rng: np.random.Generator,
    sensor: Sensor,
    pose: Pose,
    cars: int = 0,
    scene: Scene | None = None,
    extras: tuple[str, ...] = (),
    noise_recurs: bool = False,
) -> Iterator[np.ndarray]:
    """Sweeps without end. The sensor keeps its speed, weaves about the road, and rocks.

    If its `noise_recurs`, a still scene gives the same returns again, as in a simulator's log.
    """
    scene = (scene or random_scene(rng))._replace(clumping=rng.uniform(0.5, 1))
    places = rng.uniform(-STRETCH, STRETCH, cars), rng.choice(LANES, cars)
    traffic = np.column_stack([*places, rng.uniform(0.01, 0.5, cars)])
    speeds = np.where(traffic[:, 1] < 0, pose.advance + rng.normal(0, 0.2, cars), -1.2)
    rocking = log_uniform(rng, 3e-4, 4e-3) * min(pose.advance, 1)
    seed = rng.integers(1 << 32)
    while True:
        luck = np.random.default_rng(seed) if noise_recurs else rng
        yield simulated_sweep(luck, sensor, with_traffic(scene, traffic, pose.x), pose, extras)
        traffic[:, 0] += speeds
        course = pose.heading + pose.turn / 2
        pose = pose._replace(
            x=pose.x + pose.advance * math.cos(course),
            y=pose.y + pose.advance * math.sin(course),
            heading=pose.heading + pose.turn,
            turn=0.9 * pose.turn - pose.advance * (0.02 * course + 0.002 * pose.y * pose.advance),
            pitch=0.7 * pose.pitch + rng.normal(0, rocking),
            roll=0.7 * pose.roll + rng.normal(0, rocking),
        )
