"""Finds which laser measured each record, from the positions and their order. Encoder only."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puncta.geometry.scan.clusters import OFFSET_SHARE, SLOPE_BIN, are_banded, cluster_lasers
from puncta.geometry.scan.groups import Groups, typical, wrapped
from puncta.geometry.scan.sensor import MAX_RINGS, TURN

FEWEST_POINTS, FEWEST_A_RING = 2000, 50
PAIRS, STRIDE, COARSE_LAGS = 2048, 32, (40, 300)
BACKWARD = 0.35  # radians that an azimuth may fall back by without having gone round
SEAM_WINDOW, FINEST_COLUMN = 0.3, 2e-4
COLUMN_SAMPLE, CUT_REACH = 192, 64
STRAIGHT = 1e-4  # of the usual range


class Rings(NamedTuple):
    """Points ring after ring, from the lowest ring up, and in the order of time within each."""

    groups: Groups
    rows: np.ndarray
    azimuths: np.ndarray  # rising, and not wrapped
    mirror: float
    by_ring: bool  # how the records were stored
    firing: np.ndarray  # the rings, in the order in which the records visit them
    lags: np.ndarray  # each ring's azimuth at one moment


def storage_of(columns: Sequence[np.ndarray], has_labels: bool) -> tuple[bool, float] | None:
    """A quick look: whether the records go ring by ring, and which way they turn, if they do."""

    def polar(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x, y, z = (axis[rows].astype(np.float64) for axis in columns)
        spans = np.hypot(x, y)
        return np.where(spans > 0, np.arctan2(y, x), np.nan), spans, z

    def direction(steps: np.ndarray, share: float) -> float:
        signs = np.sign(wrapped(steps[np.abs(steps) > 0], TURN))
        return float(np.sign(signs.sum())) if abs(signs.sum()) > share * max(len(signs), 16) else 0

    if (count := len(columns[0])) < FEWEST_POINTS:
        return None
    rows = np.linspace(0, count - 1 - STRIDE, PAIRS).astype(np.int64)
    (azimuths, spans, z), near, far = polar(rows), polar(rows + 2), polar(rows + STRIDE)
    advances, climbs = wrapped(far[0] - azimuths, TURN), near[2] / near[1] - z / spans
    advance, climb = (typical(steps[np.abs(steps) > 0]) for steps in (advances, climbs))
    if climb < 2 * advance / STRIDE and (mirror := direction(near[0] - azimuths, 0.7)):
        return (True, mirror) if advance > STRIDE * FINEST_COLUMN else None
    # Over a short way, the lasers' own azimuths can hide the turning, and a long one can go round.
    short, long = (direction(azimuths[lag:] - azimuths[:-lag], 0.4) for lag in COARSE_LAGS)
    mirror = short or long
    if mirror and advance < BACKWARD:
        _, spans, z = polar(np.arange(0, count, count // (2 * PAIRS) | 1))
        if has_labels or are_banded(spans, z):
            return False, mirror
    return None


def find_rings(
    positions: np.ndarray, storage: tuple[bool, float], grid: float, labels: np.ndarray | None
) -> Rings | None:
    """`labels` are the ring numbers that the file gives, if any."""
    (x, y, z), (by_ring, mirror) = positions, storage
    azimuths, spans = np.arctan2(y * mirror, x), np.sqrt(x * x + y * y)
    back = BACKWARD if by_ring else np.pi
    azimuths[1:] -= TURN * np.cumsum(np.floor((np.diff(azimuths) + back) / TURN))
    if by_ring:
        if azimuths[-1] > MAX_RINGS * TURN:
            return None
        labels, seam = _cut_at_seam(azimuths, spans, z, grid)
    elif labels is None:
        labels = cluster_lasers(azimuths, spans, z)
    counts = np.bincount(labels)
    if np.count_nonzero(counts) > min(MAX_RINGS, len(x) // FEWEST_A_RING):
        return None
    used = np.flatnonzero(counts)
    used = used[np.argsort(np.bincount(labels, z / spans)[used] / counts[used], kind="stable")]
    ranks = np.zeros(len(counts), np.uint16)
    ranks[used] = np.arange(len(used))
    ring_of, groups = ranks[labels], Groups(counts[used])
    rows = np.argsort(ring_of, kind="stable")
    if by_ring:
        azimuths = azimuths[rows]
        middles = azimuths[groups.starts[:-1] + groups.counts // 2]
        azimuths -= groups.each(TURN * np.floor((middles - seam) / TURN))
        return Rings(groups, rows, azimuths, mirror, True, np.argsort(used), np.zeros(len(used)))
    firing, lags = _firing_order(ring_of, azimuths, groups.counts)
    return Rings(groups, rows, azimuths[rows], mirror, False, firing, lags)


def _cut_at_seam(
    azimuths: np.ndarray, spans: np.ndarray, z: np.ndarray, grid: float
) -> tuple[np.ndarray, float]:
    """Once a turn, at the sharpest change of slope near the azimuth where rings begin."""
    nearness = 1 / spans
    allowed = OFFSET_SHARE * typical(spans) * np.abs(np.diff(nearness)) + grid * nearness[1:]
    jumps = np.abs(np.diff(z * nearness)) - allowed - SLOPE_BIN
    # The seam lies between the last record and the first.
    seam, room = azimuths[0], (azimuths[0] - azimuths[-1] + SEAM_WINDOW) % TURN - SEAM_WINDOW
    leads = (seam - azimuths[1:][jumps > 0][: 4 * MAX_RINGS]) % TURN
    if room > SEAM_WINDOW and len(leads := leads[leads < room]):
        seam -= leads[(np.abs(leads - leads[:, None]) < SEAM_WINDOW / 4).sum(axis=1).argmax()]
    reached = np.maximum.accumulate(azimuths)
    seams = np.arange(seam + TURN, reached[-1] - SEAM_WINDOW / 4, TURN)
    windows = np.searchsorted(reached, seams[:, None] + (-SEAM_WINDOW, 0, SEAM_WINDOW))
    windows = windows.clip(1, len(z) - 1)
    begins = np.zeros(len(z), np.int64)
    for first, crossing, last in windows.tolist():
        sharpest = first + int(jumps[first - 1 : last].argmax())
        begins[sharpest if jumps[sharpest - 1] > 0 else crossing] = 1
    return _settled(begins, spans, z, grid), seam


def _settled(begins: np.ndarray, spans: np.ndarray, z: np.ndarray, grid: float) -> np.ndarray:
    """Each record's ring, once the cuts have moved to where the rings' own lines clearly say."""
    cuts = np.flatnonzero(begins)
    groups = Groups(np.diff(cuts, prepend=0, append=len(z)))
    thin, picks = groups.thinned(4 * PAIRS)
    slopes, heights, misses = thin.lines(spans[picks], z[picks])
    if typical(misses) > grid / 2 + STRAIGHT * typical(spans):  # the sensor moved, and bent them
        return np.cumsum(begins)
    near = (cuts[:, None] + np.arange(-CUT_REACH, CUT_REACH)).clip(0, len(z) - 1)
    floor = 2 * typical(misses) + 1e-6 * typical(spans)
    before, after = (
        np.log(np.abs(z[near] - slopes[side, None] * spans[near] - heights[side, None]) + floor)
        for side in (slice(None, -1), slice(1, None))
    )
    shifts = np.arange(-CUT_REACH, CUT_REACH + 1)
    costs = np.pad(np.cumsum(before - after, axis=1), ((0, 0), (1, 0))) + np.abs(shifts)
    begins = np.zeros(len(z), np.int64)
    begins[(cuts + shifts[costs.argmin(axis=1)]).clip(1, len(z) - 1)] = 1
    return np.cumsum(begins)


def _firing_order(
    ring_of: np.ndarray, azimuths: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By majority among columns, each taken from one record of the fullest ring to its next."""
    marks = np.flatnonzero(ring_of == counts.argmax())
    marks = marks[np.append(True, np.diff(marks) > 1)]
    columns = np.arange(len(marks) - 1)[:: len(marks) // COLUMN_SAMPLE + 1]
    places = np.full((len(columns) + 1, len(counts)), np.nan, np.float32)
    leads = places.astype(np.float64)
    for column, (first, end) in enumerate(zip(marks[columns], marks[columns + 1], strict=True)):
        rings = ring_of[first:end][::-1]
        places[column, rings] = np.arange(end - first)[::-1]
        leads[column, rings] = azimuths[first:end][::-1] - azimuths[first]
    precedes = (places[:, :, None] < places[:, None, :]).sum(axis=0)
    firing = np.argsort((precedes < precedes.T).sum(axis=1), kind="stable")
    leads[-1, np.isnan(leads).all(axis=0)] = 0
    lags = np.nanmedian(leads, axis=0)
    # The sensor's own column begins at the first ring whose azimuth wavers against the fullest's.
    step = typical(np.diff(azimuths[marks]))
    wavering = np.abs(leads - lags)[:, firing] > step / 64
    steady = wavering.sum(axis=0) <= np.isfinite(leads).sum(axis=0)[firing] / 8
    start = int(np.cumsum(np.where(steady, 1, -1)).argmax()) + 1
    lags[firing[start:]] -= step
    return np.roll(firing, -start), lags
