"""Random draws that the generators of training data share."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter


def happens(rng: np.random.Generator, chance: float) -> bool:
    return bool(rng.random() < chance)


def log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    return math.exp(rng.uniform(math.log(least), math.log(most)))


def waves(
    rng: np.random.Generator, positions: np.ndarray, wavelength: float, count: int = 6
) -> np.ndarray:
    """A smooth random field of unit variance, at n x 3 positions."""
    frequencies = rng.normal(0, 2 * math.pi / wavelength / math.sqrt(3), (3, count))
    phases = positions @ frequencies + rng.uniform(0, 2 * math.pi, count)
    return np.sin(phases.astype(np.float32)).sum(axis=-1) * math.sqrt(2 / count)


def smooth_noise(rng: np.random.Generator, side: int, width: float) -> np.ndarray:
    """A square raster of unit variance that wraps round."""
    raster = gaussian_filter(rng.normal(size=(side, side)), width, mode="wrap")
    return raster / raster.std()
