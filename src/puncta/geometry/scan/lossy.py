"""Lossy geometry of a sweep: the same sensor and ticks as the exact coder's, with coarser steps.

All three of a point's errors are then bought with one number's bits, or with none.
"""

import math
from typing import NamedTuple

import numpy as np

from puncta.geometry import rounding
from puncta.geometry.lossy import Bounds, Points
from puncta.geometry.scan.analysis import are_returns
from puncta.geometry.scan.calibration import Calibration, calibrate, whole
from puncta.geometry.scan.groups import Groups, typical, wrapped
from puncta.geometry.scan.head import Head
from puncta.geometry.scan.keeping import PACE, Columns, Pace, kept_columns, kept_step, kept_within
from puncta.geometry.scan.past import TRACE, Past
from puncta.geometry.scan.rings import FEWEST_POINTS, find_rings, storage_of
from puncta.geometry.scan.sensor import AZIMUTH, MAX_TICK, STRIDE, TURN, Sensor
from puncta.geometry.scan.slab import Slab, can_predict, slabs_of, trace_of
from puncta.geometry.scan.smoothing import (
    TERMS,
    TERMS_SINCE,
    fit_smoothing,
    smoothed,
    terms_of,
    terms_since,
)
from puncta.geometry.scan.view import BETWEEN
from puncta.nn.models import Models
from puncta.stream.wire import Cursor, blob
from puncta.workers import Workers

COLUMNS = 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64  # that may become one
STRAY_MISS, MOST_STRAYS = 4.0, 0.25  # in target errors, and as a share of the points
FEW_STRAYS = 0.03  # under this share, they are not worth a pass over the frame before
ACROSS_SHARE = 0.55  # of the target error, what merging columns may take
STEP_GAIN, LEAST_SHARE = 1.04, 0.3
BIT_PRICE = 0.065  # in squared range steps
APART, ECHOES_APART = 3.5, 1.0  # range steps that keep two returns, or one pulse's, from merging
UNITS_PER_ERROR, SAMPLE = 16, 1 << 14


class Cells(NamedTuple):
    """The points that will be coded. `ranges` are in steps, but not yet whole."""

    head: Head
    ticks: np.ndarray
    ranges: np.ndarray


@np.errstate(all="ignore")
def encode(
    points: Points, error: float, effort: str, models: Models, workers: Workers
) -> tuple[bytes, np.ndarray] | None:
    if not (storage := storage_of(list(points.positions), False)):
        return None
    rows = np.flatnonzero(are_returns(points.positions))
    if len(rows) < FEWEST_POINTS:
        return None
    positions, grid = points.positions.take(rows, axis=1), points.bounds.step
    rings = find_rings(positions, storage, grid, None)
    if not (calibration := rings and calibrate(positions, rings, grid)):
        return None
    past = Past.of(points.bounds.inherited, points.bounds.previous) if can_predict(models) else None
    if known := past and past.trace.head.sensor:
        calibration = kept_within(calibration, known, error)
    fits = np.abs(calibration.misses) < STRAY_MISS * error
    fits &= calibration.ranges < error * MAX_TICK / 4
    is_stray = np.ones(points.positions.shape[1], bool)
    is_stray[rows[calibration.rings.rows[fits]]] = False
    if is_stray.mean() > MOST_STRAYS:
        return None
    pace = points.bounds.inherited.get(PACE) if past else None
    cells = cells_of(calibration, fits, error, known, pace.gain if pace else 1.0)
    if not cells.head.sensor.is_possible():
        return None

    def code(slab: Slab) -> tuple[bytes, np.ndarray]:
        wanted = cells.ranges[slab.points]
        steps = slab.code_steps(models, cells.ticks[slab.points])
        ranges = slab.code_ranges(models, wanted, BIT_PRICE)
        terms = terms_for(slab)
        weights = fit_smoothing(terms, wanted - slab.ranges)
        return blob(steps) + blob(ranges) + weights.tobytes(), smoothed(slab.ranges, terms, weights)

    head = cells.head._replace(is_predicted=bool(past))
    slabs = slabs_of(head, past)
    payloads, ranges = map(list, zip(*workers.map(code, slabs), strict=True))
    parts = placed(head, slabs, ranges, points.bounds, workers)
    miss = math.sqrt(np.square(np.concatenate(ranges) - cells.ranges).mean())
    points.bounds.keep({PACE: pace.after(miss) if pace else Pace(miss, 1.0)})
    if is_stray.any():
        strays = points._replace(positions=points.positions[:, is_stray])
        if is_stray.mean() < FEW_STRAYS:
            strays = strays._replace(bounds=strays.bounds._replace(previous=None))
        payload, decoded = rounding.encode(strays, error, effort, models, workers)
        payloads, parts = [*payloads, payload], [*parts, decoded]
    return head.pack(past and past.trace.head) + b"".join(payloads), np.concatenate(parts, axis=1)


def terms_for(slab: Slab) -> list[np.ndarray]:
    if not (outlook := slab.outlook):
        return terms_of(slab.ranges)
    forecasts = outlook.sights[BETWEEN], outlook.ranges.means
    return terms_of(slab.ranges) + terms_since(slab.ranges, forecasts)


def placed(
    head: Head, slabs: list[Slab], ranges: list[np.ndarray], bounds: Bounds, workers: Workers
) -> list[np.ndarray]:
    """Each slab's positions, from its smoothed `ranges`. Also leaves the sweep's trace."""
    pairs = list(zip(slabs, ranges, strict=True))
    bounds.keep({TRACE: trace_of(head, slabs, [slab.history(own) for slab, own in pairs])})
    return workers.map(lambda pair: pair[0].positions(pair[1]), pairs)


def cells_of(
    calibration: Calibration, fits: np.ndarray, error: float, known: Sensor | None, gain: float
) -> Cells:
    """Columns merge as far as their share of the error allows, and range takes what is left."""
    sensor = calibration.sensor._replace(azimuth_step=fine_enough_step(calibration, fits, error))
    counts = calibration.rings.groups.sums(fits.astype(np.int64))
    lasers, groups = np.ascontiguousarray(sensor.lasers[:, counts > 0]), Groups(counts[counts > 0])
    fine, ranges = calibration.azimuths[fits] / sensor.azimuth_step, calibration.ranges[fits]
    column, levers = calibration.column_step / sensor.azimuth_step, ranges * sensor.azimuth_step
    strides, shifts, across = choose_strides(groups, fine, levers, column, ACROSS_SHARE * error)
    lasers[STRIDE], lasers[AZIMUTH] = strides, lasers[AZIMUTH] + shifts * sensor.azimuth_step
    coarser = max(error / UNITS_PER_ERROR / sensor.length_unit, 1)
    units = sensor.length_unit * coarser, sensor.angle_unit * coarser
    sensor = sensor._replace(lasers=lasers, length_unit=units[0], angle_unit=units[1])
    columns = Columns(sensor, (fine - groups.each(shifts)) / groups.each(strides), across)
    sensor, places, across = kept_columns(columns, known, groups, ranges, error)
    left = 1 - (across + np.square(calibration.misses[fits]).mean()) / error**2
    step = kept_step(gain * STEP_GAIN * error * math.sqrt(12 * max(left, LEAST_SHARE)), known)
    sensor, ticks = sensor._replace(range_step=step), whole(places)

    order = np.argsort((groups.numbers() << 32) + ticks, kind="stable")
    ticks, ranges = ticks[order], ranges[order] / step
    apart = np.where(np.abs(groups.steps(fine[order])) < column / 4, ECHOES_APART, APART)
    begins = (groups.steps(ticks) > 0) | (np.abs(groups.steps(ranges)) > apart)
    begins[groups.starts[:-1]] = True
    merged = Groups(np.diff(np.flatnonzero(begins), append=len(begins)))
    kept = Groups(groups.sums(begins.astype(np.int64)))
    width = sensor.azimuth_step * typical(sensor.lasers[STRIDE])
    head = Head.of(kept, sensor.rounded(), calibration.column_step / width)
    return Cells(head, ticks[begins], merged.sums(ranges) / merged.counts)


def fine_enough_step(calibration: Calibration, fits: np.ndarray, error: float) -> float:
    """The sensor's azimuth step, or a part of it if rounding to that would leave range no error."""
    step, azimuths = calibration.sensor.azimuth_step, calibration.azimuths[fits]
    across = math.sqrt(np.square(wrapped(azimuths, step) * calibration.ranges[fits]).mean())
    if not across**2 > (1 - LEAST_SHARE) * error**2:
        return step
    lever = math.sqrt(np.square(calibration.ranges[fits]).mean() / 12)
    most = max(step * MAX_TICK / 4 // np.abs(azimuths).max(), 1)
    return float(step / min(math.ceil(step * lever / (ACROSS_SHARE * error)), most))


def choose_strides(
    groups: Groups, ticks: np.ndarray, levers: np.ndarray, column: float, allowed: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """For each ring the ticks to a cell and a shift that centres them; and the mean squared error.

    `levers` are the lengths that a tick moves each point by.
    """
    thin, picks = groups.thinned(SAMPLE)
    # Every so many columns would all fall on one side of their cells.
    picks += np.random.default_rng(0).integers(0, len(ticks) // SAMPLE + 1, len(picks))
    picks = np.minimum(picks, thin.each(groups.starts[1:]) - 1)
    ticks, weights = ticks[picks], np.square(levers[picks]) / thin.each(thin.counts)
    strides, shifts = np.ones(len(groups)), np.zeros(len(groups))
    squares = thin.sums(np.square(wrapped(ticks, 1.0)) * weights)
    for stride in sorted({max(round(column * columns), 1) for columns in COLUMNS} - {1}):
        mean = thin.sums(np.exp(1j * (TURN / stride) * ticks) * weights)
        # Whole ticks must not lie on the edge between two cells.
        own = np.floor(np.angle(mean) * (stride / TURN) + stride % 2 / 2) + (1 - stride % 2) / 2
        errors = thin.sums(np.square(wrapped(ticks - thin.each(own), stride)) * weights)
        if not (fit := errors < allowed**2).any():
            break
        strides[fit], shifts[fit], squares[fit] = stride, own[fit], errors[fit]
    return strides, shifts, float(np.average(squares, weights=groups.counts))


def decode(
    payload: bytes, bounds: Bounds, count: int, models: Models, workers: Workers
) -> np.ndarray:
    cursor = Cursor.over(payload, "a lossy sweep")
    past = Past.of(bounds.inherited, bounds.previous)
    head = Head.read(cursor, count, past and past.trace.head)
    slabs, terms = slabs_of(head, past), TERMS + TERMS_SINCE * head.is_predicted
    jobs = [(slab, cursor.blob(), cursor.blob(), cursor.take(terms)) for slab in slabs]

    def code(job: tuple[Slab, bytes, bytes, bytes]) -> np.ndarray:
        slab, steps, ranges, weights = job
        slab.code_steps(models, steps)
        slab.code_ranges(models, ranges)
        return smoothed(slab.ranges, terms_for(slab), np.frombuffer(weights, np.int8))

    parts = placed(head, slabs, workers.map(code, jobs), bounds, workers)
    if strays := count - int(head.groups.starts[-1]):
        rest = cursor.take(cursor.remaining)
        parts.append(rounding.decode(rest, bounds, strays, models, workers))
    cursor.finish()
    return np.concatenate(parts, axis=1)
