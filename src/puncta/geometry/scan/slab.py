"""The ticks of a sweep: each point's azimuth and range as whole numbers, in up to two slabs."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.channel import code_channel
from puncta.geometry.scan.front import Layout
from puncta.geometry.scan.groups import Groups
from puncta.geometry.scan.sensor import AZIMUTH, MAX_RINGS, MAX_TICK, STRIDE, Sensor
from puncta.nn.models import Models
from puncta.stream.wire import Cursor, damaged, listed, varint

TWO_SLABS = 48  # rings from which both halves fill most of the lanes
STEPS, RANGES, READINGS = "sweep-steps", "sweep-ranges", "sweep-readings"


class Head(NamedTuple):
    """What precedes the slabs. `column` is the usual azimuth step in ticks."""

    groups: Groups
    sensor: Sensor
    column: int

    @classmethod
    def of(cls, groups: Groups, sensor: Sensor, column: float) -> Self:
        return cls(groups, sensor, min(max(round(column), 1), MAX_TICK))

    def pack(self) -> bytes:
        return (
            listed(map(varint, self.groups.counts.tolist()))
            + self.sensor.pack()
            + varint(self.column)
        )

    @classmethod
    def read(cls, cursor: Cursor, most: int) -> Self:
        counts = cursor.listed(lambda: cursor.varint(most))
        if not 0 < len(counts) <= MAX_RINGS or not min(counts) or sum(counts) > most:
            raise damaged("a sweep's rings do not fit its tile")
        sensor = Sensor.read(cursor, len(counts))
        return cls.of(Groups(np.array(counts)), sensor, cursor.varint(MAX_TICK))

    def slabs(self) -> "list[Slab]":
        starts, rings = self.groups.starts, len(self.groups)
        if rings < TWO_SLABS:
            return [Slab(self, slice(0, rings), slice(0, starts[-1]))]
        halves = slice(0, rings // 2), slice(rings // 2, rings)
        return [Slab(self, half, slice(starts[half.start], starts[half.stop])) for half in halves]


class Slab:
    """Some `rings`, which have the `points`. Its methods are called in the order given here.

    Each takes values or a payload. After the steps, each ring's points are in order of azimuth.
    """

    def __init__(self, head: Head, rings: slice, points: slice) -> None:
        self.points, self.groups = points, Groups(head.groups.counts[rings])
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
        payload, steps = code_channel(STEPS, models, self.layout, None, given)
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
        payload, self.ranges = code_channel(RANGES, models, self.layout, guides, given, price)
        return payload

    def code_reading(self, models: Models, given: np.ndarray | bytes) -> tuple[bytes, np.ndarray]:
        """Another field, given the ranges and how far each lies from those beside it."""
        ranges = self.ranges.astype(np.float32)
        bumps = 2 * ranges - np.roll(ranges, 1) - np.roll(ranges, -1)
        usual = np.sort(np.abs(bumps[::31]))[len(bumps) // 62] + 1
        guides = ranges / (4 * usual), softened(bumps / (2 * usual))
        return code_channel(READINGS, models, self.layout, guides, given)

    def positions(self, ranges: np.ndarray) -> np.ndarray:
        return self.sensor.positions(self.groups.starts, self.ticks, ranges)


def softened(values: np.ndarray) -> np.ndarray:
    return values / (1 + np.abs(values) / 2)


def in_order(slabs: Sequence[Slab], rows: np.ndarray) -> list[np.ndarray]:
    """Each slab's share of `rows`, which go ring after ring in time, in order of azimuth."""
    return [rows[slab.points][slab.by_azimuth] for slab in slabs]
