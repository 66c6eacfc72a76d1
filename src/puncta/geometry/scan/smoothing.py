"""Takes the stairs out of coarse ranges, with a filter that the encoder fits and sends."""

from collections.abc import Iterable

import numpy as np

from puncta.geometry import least_squares

REACH = 8
TERMS, TERMS_SINCE = 2 * REACH, 4
WEIGHT_UNIT = 1 / 256
SAMPLE = 1 << 14


def terms_of(ranges: np.ndarray) -> list[np.ndarray]:
    """At each distance along the ring: how the line through both sides misses, and each side does.

    Each counts only up to the first jump.
    """
    padded, count = np.pad(ranges, REACH, "edge"), len(ranges)
    terms, is_straight, is_level = [], np.ones(count, bool), np.ones((2, count), bool)
    for distance in range(1, REACH + 1):
        sides = (
            np.stack([padded[REACH + shift :][:count] for shift in (-distance, distance)]) - ranges
        )
        bend = sides[0] + sides[1]
        is_straight &= np.abs(bend) <= 2
        is_level &= np.abs(sides) <= 1
        sides *= is_level
        terms += [bend * is_straight, sides[0] + sides[1]]
    return terms


def terms_since(ranges: np.ndarray, forecasts: Iterable[np.ndarray]) -> list[np.ndarray]:
    """For each forecast that is near: how it misses here, and how it does on both sides."""
    terms = []
    for forecast in forecasts:
        misses = np.pad(forecast.astype(np.float64) - ranges, 1)
        is_near = np.abs(misses) < 1.5
        misses = np.where(is_near, misses, 0.0)
        terms += [misses[1:-1].clip(-0.6, 0.6), (misses[:-2] + misses[2:]) * is_near[1:-1]]
    return terms


def fit_smoothing(terms: list[np.ndarray], misses: np.ndarray) -> np.ndarray:
    sample = slice(0, None, len(misses) // SAMPLE + 1)
    rows = np.array([term[sample] for term in terms], np.float64)
    weights = least_squares.fitted(rows, misses[sample], 1.0, 1.0)
    return np.rint(weights / WEIGHT_UNIT).clip(-127, 127).astype(np.int8)


def smoothed(ranges: np.ndarray, terms: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    pairs = zip(terms, weights.tolist(), strict=True)
    return ranges + sum(term * weight for term, weight in pairs) * WEIGHT_UNIT
