"""Tells the lasers apart by their slopes, where records go column by column. Encoder only."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from puncta.geometry.scan.groups import Groups, typical

OFFSET_SHARE = 0.04  # of the usual range: how far from the origin a beam may start
SLOPE_BIN, STEEPEST = 2e-4, 2.0
FAINTEST_PEAK, FEWEST_PEAKS, ON_PEAKS = 1.5, 4, 0.5
PEAK_WIDTH = 4  # bins on each side
MOST_PEAKS, APART = 2048, 24  # bins from which two peaks are two lasers, whatever they share
SHARED_COLUMNS = 0.3  # of a cluster's points: with fewer, it is a part of its neighbour


def cluster_lasers(azimuths: np.ndarray, spans: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A number for each record. They rise with the slope."""
    _, peaks, labels = _peaks(spans, z)
    if len(peaks) > MOST_PEAKS:
        return labels
    labels = _merged(labels.astype(np.uint16), peaks, azimuths)
    rows, groups = np.argsort(labels, kind="stable"), Groups(np.bincount(labels))
    thin, picks = groups.thinned(1 << 14)
    nearness = 1 / spans[rows[picks]]
    ridge = (typical(nearness) / 100) ** 2
    heights, slopes, _ = thin.lines(nearness, z[rows[picks]] * nearness, ridge)
    # Near the sensor, a beam's own height can carry a point over to the next laser's slope.
    options = (labels + np.array([[0], [-1], [1]])).clip(0, len(groups) - 1)
    misses = np.abs(z - slopes[options] * spans - heights[options])
    nearest = np.where(misses[1] < misses[2], options[1], options[2])
    return np.where(4 * np.minimum(misses[1], misses[2]) < misses[0], nearest, labels)


def are_banded(spans: np.ndarray, z: np.ndarray) -> bool:
    """Whether most of a sample lies on a few slopes, as chance would not have it."""
    usable = np.isfinite(z / spans) & np.isfinite(spans)
    if np.count_nonzero(usable) < len(z) / 8:
        return False
    found, peaks, nearest = _peaks(spans[usable], z[usable])
    return len(peaks) >= FEWEST_PEAKS and (np.abs(found - peaks[nearest]) <= 1).mean() > ON_PEAKS


def _peaks(spans: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's bin of slope, the peaks among the bins, and each point's nearest peak.

    Slopes are taken from the height at which the peaks are sharpest.
    """

    def bins(height: float, rows: slice) -> np.ndarray:
        slopes = ((z[rows] - height) / spans[rows]).clip(-STEEPEST, STEEPEST)
        return ((slopes + STEEPEST) / SLOPE_BIN).astype(np.int64) + 2 * PEAK_WIDTH

    def sharpness(height: float) -> float:
        return float(np.square(np.bincount(bins(height, sample))).sum())

    sample, height = slice(0, None, len(z) // 8192 | 1), 0.0
    for reach in OFFSET_SHARE, OFFSET_SHARE / 8:
        trials = np.linspace(-reach, reach, 17) * typical(spans)
        height = max(height + trials[np.argsort(np.abs(trials))], key=sharpness)
    found = bins(height, slice(None))
    counts = np.convolve(np.bincount(found), np.bartlett(PEAK_WIDTH + 3), "same")
    counts += np.arange(len(counts)) * 1e-9  # so that no two are level
    around = sliding_window_view(np.pad(counts, PEAK_WIDTH), 2 * PEAK_WIDTH + 1).max(axis=1)
    peaks = np.flatnonzero((counts == around) & (counts >= min(FAINTEST_PEAK, counts.max())))
    nearest = np.searchsorted((peaks[1:] + peaks[:-1]) / 2, np.arange(len(counts)))
    return found, peaks, nearest[found]


def _merged(labels: np.ndarray, peaks: np.ndarray, azimuths: np.ndarray) -> np.ndarray:
    """A laser fires once a column, so clusters that seldom share one are the same laser."""
    counts = np.bincount(labels)
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1])
    steps = np.diff(azimuths[members[counts.argmax()]])
    column = typical(steps[np.abs(steps) > SLOPE_BIN])
    numbers, held, number = np.zeros(len(counts), np.uint16), members[0], 0
    for label, rows in enumerate(members[1:], 1):
        fewer, more = sorted((held, rows), key=len)
        after = np.searchsorted(more, fewer).clip(max=len(more) - 1)
        gaps = np.abs(azimuths[more[after]] - azimuths[more[after - 1]])
        if (
            np.count_nonzero(gaps < 1.5 * column) > SHARED_COLUMNS * len(fewer)
            or peaks[label] - peaks[label - 1] > APART
        ):
            held, number = rows, number + 1
        else:
            held = np.sort(np.append(held, rows), kind="stable")
        numbers[label] = number
    return numbers[labels]
