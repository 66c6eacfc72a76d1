"""What precedes a sweep's slabs: the sizes of its rings, and its sensor."""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.groups import Groups
from puncta.geometry.scan.sensor import MAX_RINGS, MAX_TICK, Sensor, pack_changes, read_changes
from puncta.stream.wire import Cursor, damaged, listed, varint

TWO_SLABS = 48  # rings from which both halves fill most of the lanes


class Head(NamedTuple):
    """`column` is the usual azimuth step in ticks."""

    groups: Groups
    sensor: Sensor
    column: int
    is_predicted: bool = False

    @classmethod
    def of(cls, groups: Groups, sensor: Sensor, column: float, is_predicted: bool = False) -> Self:
        return cls(groups, sensor, min(max(round(column), 1), MAX_TICK), is_predicted)

    def pack(self, before: "Head | None") -> bytes:
        """No sweep has 0 rings, so that number marks a predicted one."""
        counts = self.groups.counts
        forms = [listed(map(varint, counts.tolist())) + self.sensor.pack()]
        if before and self.is_predicted and len(before.groups) == len(counts):
            changes = pack_changes(counts - before.groups.counts)
            forms.append(varint(0) + changes + self.sensor.pack_since(before.sensor))
        return varint(0) * self.is_predicted + min(forms, key=len) + varint(self.column)

    @classmethod
    def read(cls, cursor: Cursor, most: int, before: "Head | None") -> Self:
        rings = cursor.varint(MAX_RINGS)
        if is_predicted := not rings:
            rings = cursor.varint(MAX_RINGS)
        if is_predicted and before is None:
            raise damaged("a sweep is predicted, but no sweep precedes it")
        if before and not rings:
            counts = before.groups.counts + read_changes(cursor, len(before.groups))
            sensor = before.sensor.read_next(cursor)
        else:
            counts = np.array([cursor.varint(most) for _ in range(rings)])
            sensor = Sensor.read(cursor, rings)
        if counts.min() < 1 or counts.sum() > most:
            raise damaged("a sweep's rings do not fit its tile")
        return cls.of(Groups(counts), sensor, cursor.varint(MAX_TICK), is_predicted)

    def halves(self) -> list[slice]:
        """Each slab's rings."""
        rings = len(self.groups)
        if rings < TWO_SLABS:
            return [slice(0, rings)]
        return [slice(0, rings // 2), slice(rings // 2, rings)]
