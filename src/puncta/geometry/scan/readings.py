"""Codes a sweep's other fields along its rings.

A field such as ring, range or azimuth may only repeat what the ticks say. Then a line through the
ticks, with an offset for each ring, is taken out first, and little or nothing is left.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from puncta.geometry.scan.earlier import Earlier, code_slab, left_by, usable
from puncta.geometry.scan.exact import Sweep
from puncta.geometry.scan.groups import Groups
from puncta.geometry.scan.sensor import MAX_TICK
from puncta.geometry.scan.slab import Slab
from puncta.nn.models import Models
from puncta.stream.wire import Cursor, blob, damaged, floats, varint
from puncta.values.bits import pack_array, read_array, roughness, runs_of
from puncta.values.scales import StoredScale, Table, pack_scale
from puncta.values.scaling import Scaled, evenly_scaled, scaled
from puncta.workers import Workers

LARGEST_GAIN = 1e9
FEW_VALUES = 1 << 10


class Key(IntEnum):
    NONE = 0
    RING = 1
    RANGE = 2
    AZIMUTH = 3
    EARLIER = 4  # no line, but the field of the frame before


class Line(NamedTuple):
    key: Key
    gain: float

    def along(self, slab: Slab) -> np.ndarray:
        ticks = slab.ranges if self.key is Key.RANGE else slab.ticks
        return np.rint(ticks * self.gain).clip(-1e18, 1e18).astype(np.int64)


def choose_line(sweep: Sweep, cells: np.ndarray) -> tuple[Line, float]:
    """Also about the bits that a step along a ring then takes."""
    slab, rows = sweep.slabs[0], sweep.rows[0]
    points = runs_of(np.arange(1, len(rows)))
    steps = cells[rows[points]].astype(np.int64) - cells[rows[points - 1]]
    if np.count_nonzero(steps) <= len(slab.groups):
        return Line(Key.RING, 0.0), 0.0
    best = Line(Key.NONE, 0.0), roughness(steps)
    for key, ticks in (Key.RANGE, slab.ranges), (Key.AZIMUTH, slab.ticks):
        moves = ticks[points] - ticks[points - 1]
        if moves.any():
            ratios = steps[moves != 0] / moves[moves != 0]
            gain = float(np.partition(ratios, len(ratios) // 2)[len(ratios) // 2])
            bits = roughness(steps - np.rint(moves * gain))
            if bits < best[1] / 2 and abs(gain) < LARGEST_GAIN:
                best = Line(key, gain), bits
    return best


def start_reading(
    sweep: Sweep, column: np.ndarray, models: Models, workers: Workers, before: object
) -> Callable[[], tuple[bytes, Earlier | None]] | None:
    """None for a field that is better coded along the records, as a column's time is."""
    found: Scaled = scaled(column)
    line, bits = choose_line(sweep, found.cells)
    if isinstance(found.scale, Table) and found.scale.limit > FEW_VALUES:  # ranks bend lines
        even = evenly_scaled(column)
        if (other := choose_line(sweep, even.cells))[1] < bits:
            found, (line, bits) = even, other
    cells = found.cells.astype(np.int64)
    if bits > 1.5 * roughness(np.diff(runs_of(cells))) + 0.01 or found.scale.limit == 1:
        return None
    rests, offsets = [], []
    for slab, rows in zip(sweep.slabs, sweep.rows, strict=True):
        rest = cells[rows] - line.along(slab)
        offsets.append(middles(slab.groups, rest) * (line.key is not Key.NONE))
        rests.append(rest - slab.groups.each(offsets[-1]))
    if max(np.abs(rest).max() for rest in rests) >= MAX_TICK // 2:
        return None
    earlier = None if line.key else usable(before, sweep)
    key, earlier = Key.EARLIER if earlier else line.key, earlier and earlier.on(found.scale)
    tasks = [workers.submit(code_slab, sweep, *job, earlier, models) for job in enumerate(rests)]
    head = pack_scale(found.scale, column, found.cells) + varint(key)
    head += floats([line.gain]) * (line.key > Key.RING)
    if line.key:
        head += pack_array(np.diff(np.concatenate(offsets), prepend=0))
    head += pack_array(cells[sweep.strays])

    def finish() -> tuple[bytes, Earlier | None]:
        slabs = [task.result() for task in tasks]
        payload = head + b"".join(blob(coded.payload) for coded, _ in slabs)
        return payload, None if line.key else left_by(found.scale, cells, slabs)

    return finish


def middles(groups: Groups, values: np.ndarray) -> np.ndarray:
    return values[groups.starts[:-1] + groups.counts // 2]


def start_restoring(
    sweep: Sweep,
    payload: bytes,
    column: np.ndarray,
    models: Models,
    workers: Workers,
    before: object,
) -> Callable[[], Earlier | None]:
    """Calling the result fills in the column."""
    cursor, rings = Cursor.over(payload, "a field"), [len(slab.groups) for slab in sweep.slabs]
    stored, key = StoredScale.read(cursor, column.dtype, len(column)), cursor.member(Key)
    earlier = None
    if key is Key.EARLIER:
        if not (earlier := usable(before, sweep)):
            raise damaged("a field is predicted, but the frame before lacks it")
        key, earlier = Key.NONE, earlier.on(stored.scale)
    line = Line(key, cursor.floats(1)[0] if key > Key.RING else 0.0)
    offsets = np.cumsum(read_array(cursor, "<i8", sum(rings))) if key else np.zeros(sum(rings), int)
    strays = read_array(cursor, "<i8", len(column))
    if (len(offsets), len(strays)) != (sum(rings), len(sweep.strays)) or not abs(
        line.gain
    ) < LARGEST_GAIN:
        raise damaged("a field does not fit its sweep")
    tasks = [
        workers.submit(code_slab, sweep, number, cursor.blob(), earlier, models)
        for number in range(len(rings))
    ]
    cursor.finish()

    def restore() -> Earlier | None:
        cells = np.empty(len(column), np.int64)
        cells[sweep.strays] = strays
        parts = zip(
            sweep.slabs, sweep.rows, tasks, np.split(offsets, np.cumsum(rings)), strict=False
        )
        for slab, rows, task, own in parts:
            cells[rows] = task.result()[0].values + line.along(slab) + slab.groups.each(own)
        if cells.min() < 0:
            raise damaged("a value lies outside its range")
        column[...] = stored.restore(cells)
        return None if key else left_by(stored.scale, cells, [task.result() for task in tasks])

    return restore
