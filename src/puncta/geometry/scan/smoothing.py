"""Takes the stairs out of coarse ranges, with a filter that the encoder fits and sends."""

import numpy as np

REACH = 8
TERMS = 2 * REACH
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


def fit_smoothing(ranges: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    sample = slice(0, None, len(ranges) // SAMPLE + 1)
    terms = np.array([term[sample] for term in terms_of(ranges)], np.float64)
    weights = np.linalg.solve(terms @ terms.T + np.eye(TERMS), terms @ (wanted - ranges)[sample])
    return np.rint(weights / WEIGHT_UNIT).clip(-127, 127).astype(np.int8)


def smoothed(ranges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    pairs = zip(terms_of(ranges), weights.tolist(), strict=True)
    return ranges + sum(term * weight for term, weight in pairs) * WEIGHT_UNIT
