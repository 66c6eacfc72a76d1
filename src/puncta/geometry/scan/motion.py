"""Fits the rigid motion that a sweep was compensated for, or the pose it was put in. Encoder only.

A laser at rest draws a cone, so the motion is the one that puts every ring back on its cone.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from puncta.geometry import least_squares
from puncta.geometry.scan.groups import Groups, typical
from puncta.geometry.scan.rings import Rings
from puncta.geometry.scan.sensor import MOTION_SHAPE, TURN, motion_at, rotated
from puncta.jit import kernel

SAMPLE, ROUNDS = 4096, 10
DAMPING = 1e-7
SEAM_BINS, SEAM_WINDOW = 360, 0.05


class Motion(NamedTuple):
    rings: Rings
    firsts: np.ndarray  # of each ring's points, the one that the file has first
    terms: np.ndarray
    lags: np.ndarray
    noise: float


def fit_motion(rings: Rings, positions: np.ndarray, misses: np.ndarray, enough: float) -> Motion:
    """`positions` are in the order of the records, and `misses` their heights above the cones.

    A fit whose noise is down to `enough` is not improved on.
    """
    fits = [_fitted(*_from_jump(rings, misses), positions, enough)] if rings.by_ring else []
    if not fits or fits[0].noise > enough:
        fits.append(_fitted(rings, np.zeros(len(rings.groups), np.int64), positions, enough))
    return min(fits, key=lambda fit: fit.noise)


def _from_jump(rings: Rings, misses: np.ndarray) -> tuple[Rings, np.ndarray]:
    """A file may begin its rings in mid-sweep. Time then begins where all of them jump."""
    groups, lowest = rings.groups, rings.azimuths.min()
    jumps = groups.steps(misses)
    bins = ((rings.azimuths - lowest) * (SEAM_BINS / TURN)).astype(np.int64)
    # The steeper a ring, the more it jumps, and the lowest ones are seldom sparse.
    totals = np.bincount(bins, jumps * groups.each(np.linspace(1, 0, len(groups))))
    seam = lowest + np.abs(np.convolve(totals, (1, 1))).argmax() * TURN / SEAM_BINS
    rows, azimuths, firsts = [], [], []
    for start, end in pairwise(groups.starts.tolist()):
        window = seam - SEAM_WINDOW, seam + SEAM_WINDOW
        first, last = start + np.searchsorted(rings.azimuths[start:end], window)
        near = np.abs(jumps[first : min(last + 1, end)])
        cut = first + int(near.argmax()) if len(near) else first
        rows += [rings.rows[cut:end], rings.rows[start:cut]]
        azimuths += [rings.azimuths[cut:end] - TURN, rings.azimuths[start:cut]]
        firsts.append((end - cut) % (end - start))
    turned = rings._replace(rows=np.concatenate(rows), azimuths=np.concatenate(azimuths))
    return turned, np.array(firsts)


def _fitted(rings: Rings, firsts: np.ndarray, positions: np.ndarray, enough: float) -> Motion:
    """Gauss-Newton steps on a sample, with each ring's own line projected out."""
    groups, picks = rings.groups.thinned(SAMPLE)
    seen, azimuths = np.take(positions, rings.rows[picks], axis=1), rings.azimuths[picks]
    lags = rings.lags + (azimuths.min() + azimuths.max()) / 2
    best = Motion(rings, firsts, np.zeros(MOTION_SHAPE), lags, math.inf)
    terms, size = best.terms, typical(np.hypot(*seen[:2]))
    scales = np.repeat([1 / size, 1], 3)
    for number in range(ROUNDS):
        (x, y, z), true_azimuths = at_rest(terms, groups, lags, seen, azimuths)
        spans = np.hypot(x, y)
        slopes, _, misses = groups.lines(spans, z)
        noise, last = typical(misses), best.noise
        if noise < last:
            best = best._replace(terms=terms, noise=noise)
        if number > (1 if noise < enough else 2) and not noise < 0.95 * last:
            break
        lean = groups.each(slopes) / spans
        lever = 1 + z * lean
        effects = np.stack([y * lever, -x * lever, 0 * x, -x * lean, -y * lean, 1 + 0 * x])
        times = (true_azimuths - groups.each(lags)) / TURN
        effects = (effects * scales[:, None] * (times ** np.arange(3)[:, None])[:, None]).reshape(
            18, -1
        )
        weights = 1 / (1 + np.square(misses / (4 * noise + 1e-100)))
        centred = spans - groups.each(groups.sums(weights * spans) / groups.sums(weights))
        for basis in np.ones(len(x)), centred:
            norms = groups.sums(weights * basis * basis) + 1e-100
            effects -= groups.each(groups.sums(effects * (weights * basis)) / norms) * basis
        change = least_squares.fitted(effects, misses, weights, DAMPING * weights.sum())
        terms = terms + np.nan_to_num(change).reshape(MOTION_SHAPE) * scales
    return best


def at_rest(
    terms: np.ndarray, groups: Groups, lags: np.ndarray, seen: np.ndarray, azimuths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and azimuths as the sensor measured them."""
    positions, azimuths = seen.copy(), azimuths.copy()
    _undo(terms, groups.each(lags), positions, azimuths)
    return positions, azimuths


@kernel
def _undo(terms: np.ndarray, lags: np.ndarray, positions: np.ndarray, azimuths: np.ndarray) -> None:
    """The time depends on the azimuth sought, so each point takes a few rounds."""
    for point in range(len(lags)):
        x, y, z = rest = positions[0, point], positions[1, point], positions[2, point]
        azimuth = azimuths[point]
        for _ in range(3):
            time = (azimuth - lags[point]) / TURN
            turn, shift = motion_at(terms, 0, time), motion_at(terms, 3, time)
            rest = rotated(
                (x - shift[0], y - shift[1], z - shift[2]), (-turn[0], -turn[1], -turn[2])
            )
            azimuth = azimuths[point] + math.atan2(
                x * rest[1] - y * rest[0], x * rest[0] + y * rest[1]
            )
        positions[0, point], positions[1, point], positions[2, point] = rest
        azimuths[point] = azimuth
