"""What a sweep leaves to the next frame, and the forecasts that this one makes of it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from puncta.geometry.scan import view
from puncta.geometry.scan.features import MARGIN
from puncta.geometry.scan.foresight import blank_forecast
from puncta.geometry.scan.groups import Groups, typical
from puncta.geometry.scan.head import Head
from puncta.geometry.scan.openings import Openings
from puncta.geometry.scan.sensor import BIAS, MAX_TICK, Sensor
from puncta.geometry.scan.twins import Twins
from puncta.geometry.scan.view import UNKNOWN, View
from puncta.nn.carry import Adapted

TRACE = "sweep"
LONGEST_AGE = 8  # the frames that a mean is over
STEADY = 5.0  # usual misses within which a value is still its twin's
VALUE_STEP = 2.0**-6  # rounding keeps forecasts clear of denormals


class History(NamedTuple):
    """A channel by point: its values, their means over the twins so far, and how many those are."""

    values: np.ndarray
    means: np.ndarray
    ages: np.ndarray

    @classmethod
    def begun(cls, values: np.ndarray, finer: np.ndarray) -> Self:
        return cls(values.astype(np.float32), finer.astype(np.float32), np.ones(len(values), "f4"))

    @classmethod
    def joined(cls, parts: "list[History]") -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def at(self, twins: np.ndarray) -> Self:
        """Twin -1 gives what is not known."""
        blanks = UNKNOWN, UNKNOWN, 0
        return type(self)(
            *(np.append(row, np.float32(b))[twins] for row, b in zip(self, blanks, strict=True))
        )

    def continued(self, values: np.ndarray, finer: np.ndarray) -> Self:
        """From the twins' history, that of the points. `finer` are the values before rounding."""
        new = self.begun(values, finer)
        misses = self.means - new.means
        bends = np.diff(new.means[: len(values) // 3 * 3].reshape(-1, 3)[::7], 2).ravel()
        noise = min(typical(misses), typical(bends) / 1.7)
        ages = np.where(np.abs(misses) < STEADY * noise + 1.5, self.ages, 0) + new.ages
        ages = np.minimum(ages, LONGEST_AGE)
        return new._replace(means=rounded(new.means + misses * (1 - 1 / ages)), ages=ages)


class Trace(NamedTuple):
    """Points go ring by ring, in order of azimuth. `nets` are by name, for each slab."""

    head: Head
    ticks: np.ndarray
    ranges: History
    nets: list[dict[str, Adapted]]


class Past(NamedTuple):
    """The sweep before, and where the motion takes the points of its frame."""

    trace: Trace
    places: np.ndarray

    @classmethod
    def of(cls, learnt: Mapping[str, Any], places: np.ndarray | None) -> Self | None:
        trace = learnt.get(TRACE)
        if places is None or not isinstance(trace, Trace):
            return None
        return cls(trace, np.ascontiguousarray(places))


class Outlook:
    """One slab's forecasts, in the order in which its channels are coded."""

    def __init__(self, past: Past, sensor: Sensor, groups: Groups) -> None:
        self.trace, self.sensor, self.groups = past.trace, sensor, groups
        head = past.trace.head
        self.twins = Twins.of(sensor, groups, head.sensor, head.groups, past.trace.ticks)
        self.view = View.of(sensor, self.twins.widths, past.places)

    def of_steps(self) -> tuple[np.ndarray, Openings]:
        return blank_forecast(int(self.groups.starts[-1])), Openings.of(self.twins, self.view)

    def of_ranges(self, ticks: np.ndarray) -> np.ndarray:
        self.sights = self.view.look(self.twins, self.groups, ticks)
        self.pairs, leads = self.twins.of_points(self.groups, ticks)
        (groups, before, *_), step = self.trace.head, self.sensor.range_step
        shifts = groups.each(before.lasers[BIAS])[self.pairs]
        shifts = (shifts - self.groups.each(self.sensor.lasers[BIAS])) / step
        values, means, ages = self.trace.ranges.at(self.pairs)
        gain = np.float64(before.range_step / step)
        ticks_now = rounded(np.stack([values, means]) * gain + shifts)
        values, means = np.where(ages, ticks_now, np.float32(UNKNOWN))
        self.ranges = History(values, means, ages)
        between, lower, upper, _, distance = self.sights[: view.LOWER_ROW]
        return forecast_of(between, lower, upper, self.ranges, distance, leads, ages / 4)

    def of_reading(self, ranges: np.ndarray, by_row: np.ndarray, twins: History) -> np.ndarray:
        """`by_row` is the field in the frame before. The cues say whether the ranges came true."""
        rows = self.sights[view.LOWER_ROW :].astype(np.int64)
        lower, upper = np.append(by_row, np.float32(UNKNOWN))[np.minimum(rows, len(by_row))]
        share = self.sights[view.SHARE]
        is_between = (lower > UNKNOWN) & (upper > UNKNOWN)
        between = np.where(is_between, lower + share * (upper - lower), np.maximum(lower, upper))
        sizes = np.abs(ranges.astype(np.float32)) / 256 + 1
        misses = (np.abs(row - ranges) for row in (self.sights[view.BETWEEN], self.ranges.means))
        cues = (2 * miss / (miss + sizes) for miss in misses)
        return forecast_of(between, lower, upper, twins, *cues, twins.ages / 4)


def rounded(values: np.ndarray) -> np.ndarray:
    return (np.rint(values.clip(-MAX_TICK, MAX_TICK) / VALUE_STEP) * VALUE_STEP).astype(np.float32)


def forecast_of(
    moved: np.ndarray, lower: np.ndarray, upper: np.ndarray, twins: History, *cues: np.ndarray
) -> np.ndarray:
    forecast = blank_forecast(len(moved))
    columns = moved, twins.means, twins.values, cues[0], lower, upper, *cues[1:]
    for index, column in enumerate(columns):
        forecast[index >> 2, MARGIN:-MARGIN, index & 3] = column
    return forecast
