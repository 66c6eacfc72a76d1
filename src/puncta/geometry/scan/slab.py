"""The ticks of a sweep: each point's azimuth and range as whole numbers, in up to two slabs."""

from collections.abc import Sequence

import numpy as np

from puncta.geometry.scan.channel import PREDICTED, Coded, Prior, code_channel
from puncta.geometry.scan.front import Layout
from puncta.geometry.scan.groups import Groups
from puncta.geometry.scan.head import Head
from puncta.geometry.scan.past import History, Outlook, Past, Trace
from puncta.geometry.scan.sensor import AZIMUTH, STRIDE
from puncta.nn.carry import Adapted
from puncta.nn.models import Models

STEPS, RANGES, READINGS = "sweep-steps", "sweep-ranges", "sweep-readings"


class Slab:
    """Some rings, which have the `points`. Its methods are called in the order given here.

    Each takes values or a payload. After the steps, each ring's points are in order of azimuth.
    """

    def __init__(self, head: Head, number: int, past: Past | None) -> None:
        rings, starts = head.halves()[number], head.groups.starts
        self.points = slice(starts[rings.start], starts[rings.stop])
        self.groups, self.past = Groups(head.groups.counts[rings]), past
        self.outlook: Outlook | None = None
        self.nets: dict[str, Adapted] = {}
        self.inherited = past.trace.nets[min(number, len(past.trace.nets) - 1)] if past else {}
        self.sensor = head.sensor._replace(
            lasers=np.ascontiguousarray(head.sensor.lasers[:, rings])
        )
        strides = self.sensor.lasers[STRIDE]
        self.layout = Layout(self.groups.starts, strides, np.empty(0), float(head.column))

    def code_steps(self, models: Models, given: np.ndarray | bytes) -> bytes:
        groups, firsts = self.groups, self.groups.starts[:-1]
        if not isinstance(given, bytes):
            ticks, given = given, groups.steps(given)
            given[firsts] = ticks[firsts]
        prior = None
        if self.past:
            self.outlook = Outlook(self.past, self.sensor, groups)
            is_foreseen = can_predict(models, STEPS)
            forecast, openings = self.outlook.of_steps() if is_foreseen else (None, None)
            prior = Prior(forecast, openings, self.inherited.get(STEPS))
        coded = code_channel(STEPS, models, self.layout, None, given, 0.0, prior)
        payload, steps = self.kept(STEPS, coded)
        sums = np.cumsum(steps, dtype=np.int64)
        self.ticks_in_time = sums - groups.each(sums[firsts] - steps[firsts])
        self.by_azimuth: np.ndarray | slice = slice(None)
        if groups.steps(self.ticks_in_time).min() < 0:
            self.by_azimuth = np.lexsort((self.ticks_in_time, groups.numbers()))
        self.ticks = self.ticks_in_time[self.by_azimuth]
        offsets = self.sensor.lasers[AZIMUTH] / self.sensor.azimuth_step
        places = self.ticks * groups.each(self.layout.strides) + groups.each(offsets)
        self.layout = self.layout._replace(places=places)
        return payload

    def code_ranges(self, models: Models, given: np.ndarray | bytes, price: float = 0.0) -> bytes:
        gaps = np.minimum(self.groups.steps(self.ticks) / self.layout.column, 1e4)
        guides = 4 * gaps - 4, softened(2 * np.roll(gaps, -1) - 2)
        prior = None
        if self.outlook:
            prior = Prior(self.outlook.of_ranges(self.ticks), None, self.inherited.get(RANGES))
        coded = code_channel(RANGES, models, self.layout, guides, given, price, prior)
        payload, self.ranges = self.kept(RANGES, coded)
        return payload

    def kept(self, name: str, coded: Coded) -> tuple[bytes, np.ndarray]:
        if coded.net:
            self.nets[name] = coded.net
        return coded.payload, coded.values

    def history(self, finer: np.ndarray) -> History:
        """Of the ranges, given any better estimate of them."""
        grow = self.outlook.ranges.continued if self.outlook else History.begun
        return grow(self.ranges, finer)

    def code_reading(self, models: Models, given: np.ndarray | bytes, prior: Prior | None) -> Coded:
        """Another field, given the ranges and how far each lies from those beside it."""
        ranges = self.ranges.astype(np.float32)
        bumps = 2 * ranges - np.roll(ranges, 1) - np.roll(ranges, -1)
        usual = np.sort(np.abs(bumps[::31]))[len(bumps) // 62] + 1
        guides = ranges / (4 * usual), softened(bumps / (2 * usual))
        return code_channel(READINGS, models, self.layout, guides, given, 0.0, prior)

    def positions(self, ranges: np.ndarray) -> np.ndarray:
        return self.sensor.positions(self.groups.starts, self.ticks, ranges)


def can_predict(models: Models, name: str = RANGES) -> bool:
    return any(name + PREDICTED in model.nets for model in models.models)


def slabs_of(head: Head, past: Past | None) -> list[Slab]:
    own = past if head.is_predicted else None
    return [Slab(head, number, own) for number in range(len(head.halves()))]


def trace_of(head: Head, slabs: Sequence[Slab], ranges: list[History]) -> Trace:
    ticks = np.concatenate([slab.ticks for slab in slabs])
    return Trace(head, ticks, History.joined(ranges), [slab.nets for slab in slabs])


def softened(values: np.ndarray) -> np.ndarray:
    return values / (1 + np.abs(values) / 2)


def in_order(slabs: Sequence[Slab], rows: np.ndarray) -> list[np.ndarray]:
    """Each slab's share of `rows`, which go ring after ring in time, in order of azimuth."""
    return [rows[slab.points][slab.by_azimuth] for slab in slabs]
