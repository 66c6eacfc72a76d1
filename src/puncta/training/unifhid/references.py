"""What stands between a frame and its reference: capture, lossy coding and imperfect motion.

Points are rows, and lengths are in voxels. `speed` is 1 for a usual motion and less for a slow one.
"""

import numpy as np

from puncta.geometry.lossy import Bounds, Points
from puncta.geometry.unifhid import lossy
from puncta.nn.models import Models
from puncta.training.chance import happens, log_uniform, waves
from puncta.workers import Workers

ERRORS = {1: (0.15, 0.4), 2: (0.28, 0.6), 3: (0.42, 1.1), 4: (0.7, 2.2)}
"""Of the frame before, by the levels that are guessed in this one."""
MISSES = {20: (0.03, 0.35), 60: (0.05, 0.6), 200: (0.03, 0.6)}
"""What motion leaves, by wavelength."""


def drifts(rng: np.random.Generator, points: np.ndarray, wavelength: float) -> np.ndarray:
    return np.stack([waves(rng, points, wavelength) for _ in range(3)], axis=1)


def rippled(rng: np.random.Generator, corners: np.ndarray, speed: float) -> np.ndarray:
    """Each frame of a capture is reconstructed on its own."""
    size = log_uniform(rng, 0.03, 0.35) * speed**0.5
    return corners + size * drifts(rng, corners, log_uniform(rng, 6, 30))


def as_decoded(rng: np.random.Generator, voxels: np.ndarray, height: int) -> np.ndarray:
    """By the shipped model. With no guessed levels, exact."""
    if not height:
        return voxels
    positions = np.ascontiguousarray(voxels.T, np.float64)
    points = Points(positions, Bounds.of(positions, True), 1.0, True)
    error, models = log_uniform(rng, *ERRORS[height]), Models.for_effort("default", deep=True)
    with Workers(1) as workers:
        coded = lossy.encode(points, error, "default", models, workers)
    return coded[1].T if coded else voxels


def mispredicted(
    rng: np.random.Generator, points: np.ndarray, speed: float, height: int
) -> np.ndarray:
    """Motion is right in most places and far off in a few, and some surfaces are new."""
    if happens(rng, 0.15) and (is_seen := waves(rng, points, 120) < rng.uniform(1, 2)).any():
        points = points[is_seen]
    misses = sum(
        log_uniform(rng, *sizes) * drifts(rng, points, wavelength * rng.uniform(0.6, 1.5))
        for wavelength, sizes in MISSES.items()
    )
    unevenness = np.exp(rng.uniform(0.3, 1) * waves(rng, points, 120) - 0.3)
    badness = log_uniform(rng, 2, 2 + 3 * height) if happens(rng, 0.12) else 1
    return points + misses * (speed * badness * unevenness[:, None])
