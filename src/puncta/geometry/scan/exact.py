"""Codes a sweep's positions exactly and in order: a sensor, its ticks, and what they leave."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.analysis import Analysis
from puncta.geometry.scan.axes import Axis
from puncta.geometry.scan.groups import typical
from puncta.geometry.scan.head import Head
from puncta.geometry.scan.keeping import kept_exactly
from puncta.geometry.scan.past import Past, Trace
from puncta.geometry.scan.residuals import Residuals, code_residuals, room_for
from puncta.geometry.scan.sensor import LARGEST, SMALLEST
from puncta.geometry.scan.slab import Slab, in_order, slabs_of, trace_of
from puncta.geometry.scan.visits import WARM_UP_SYMBOLS, Visits, code_visits
from puncta.nn.models import Models
from puncta.stream.range_coder import finish, new_decoder, new_encoder, with_room
from puncta.stream.wire import Cursor, blob, damaged, floats
from puncta.values.bits import pack_array, read_array
from puncta.workers import Workers

RATES = np.array([0, 1 / 16, 1 / 4, 1 / 2, 1])
RATE_RUN, RATE_TAPS = 1024, 48


class Sweep(NamedTuple):
    """What other fields are coded along. `rows` are each slab's records, and `strays` the rest."""

    head: Head
    slabs: list[Slab]
    rows: list[np.ndarray]
    strays: np.ndarray

    def trace(self) -> Trace:
        return trace_of(self.head, self.slabs, [slab.history(slab.ranges) for slab in self.slabs])


class Part(NamedTuple):
    """One slab's share of the payload."""

    steps: bytes
    ranges: bytes
    rates: list[int]
    noise: float
    residuals: bytes

    def pack(self) -> bytes:
        tracking = bytes(self.rates) + floats([self.noise])
        return blob(self.steps) + blob(self.ranges) + tracking + blob(self.residuals)

    @classmethod
    def read(cls, cursor: Cursor) -> Self:
        steps, ranges = cursor.blob(), cursor.blob()
        rates, (noise,) = [cursor.varint(len(RATES) - 1) for _ in range(3)], cursor.floats(1)
        if not SMALLEST <= noise <= LARGEST:
            raise damaged("a sweep's noise is impossible")
        return cls(steps, ranges, rates, noise, cursor.blob())


def start_encoding(
    analysis: Analysis, models: Models, workers: Workers, past: Past | None
) -> tuple[Callable[[], Sweep], Callable[[], bytes], Callable[[], bytes]]:
    """The results wait for the ticks, for the payload and for that of the order."""
    columns, kept, positions, axes, calibration = analysis
    if past:
        grid = max(axis.step for axis, _, _ in axes)
        calibration = kept_exactly(calibration, past.trace.head.sensor, grid)
    sensor, rings = calibration.sensor, calibration.rings
    head = Head.of(rings.groups, sensor, calibration.column_step / sensor.azimuth_step, bool(past))
    (ticks, ranges), slabs = calibration.ticks(), slabs_of(head, past)
    table = np.array([axis[:3] for axis, _, _ in axes])

    def code_ticks(slab: Slab) -> tuple[bytes, bytes]:
        steps = slab.code_steps(models, ticks[slab.points])
        return steps, slab.code_ranges(models, in_order([slab], ranges)[0])

    def code_rest(number: int) -> bytes:
        coded, slab = tick_tasks[number].result(), slabs[number]
        (rows,), guesses = in_order([slab], rings.rows), slab.positions(slab.ranges)
        rates, noise = tracking_of(positions, rows, guesses, table)
        cells = np.stack([cells[rows] for _, _, cells in axes])
        coder = with_room(new_encoder(), room_for(len(rows)))
        code_residuals(coder, Residuals(guesses, cells, table, RATES[rates], noise))
        return Part(*coded, rates, noise, finish(coder)).pack()

    def code_order() -> bytes:
        points = np.empty(len(ticks), np.int64)
        points[rings.rows] = np.arange(len(points))
        visits = Visits(
            rings.groups.starts, rings.firing, ticks.astype(np.int64), head.column, points
        )
        coder = with_room(new_encoder(), 2 * len(points) + WARM_UP_SYMBOLS)
        code_visits(coder, visits, calibration.firsts)
        numbers = np.diff(rings.firing, prepend=0).astype("<i2"), calibration.firsts.astype("<u4")
        return b"".join(map(pack_array, numbers)) + finish(coder)

    tick_tasks = [workers.submit(code_ticks, slab) for slab in slabs]
    tasks = [workers.submit(code_rest, number) for number in range(len(slabs))]
    order = workers.submit(code_order)
    strays = np.flatnonzero(~kept)

    def sweep() -> Sweep:
        for task in tick_tasks:
            task.result()
        return Sweep(head, slabs, in_order(slabs, np.flatnonzero(kept)[rings.rows]), strays)

    def payload() -> bytes:
        parts = [
            head.pack(past and past.trace.head),
            pack_array(np.diff(strays, prepend=-1).astype("<u4")),
        ]
        parts += [pack_array(column[strays]) for column in columns]
        return b"".join([*parts, *(packed for _, packed, _ in axes), *(t.result() for t in tasks)])

    return sweep, payload, order.result


def tracking_of(
    positions: np.ndarray, rows: np.ndarray, guesses: np.ndarray, axes: np.ndarray
) -> tuple[list[int], float]:
    """For each direction the rate that follows the misses best, and how large they are."""
    sample = np.linspace(0, len(rows) - 1, 4, endpoint=False).astype(np.int64)[:, None]
    sample = np.minimum(sample + np.arange(RATE_RUN), len(rows) - 1).ravel()
    (x, y, z), misses = guesses[:, sample], positions[:, rows[sample]] - guesses[:, sample]
    spans = np.hypot(x, y) + SMALLEST
    outward = (misses[0] * x + misses[1] * y) / spans
    across = (misses[1] * x - misses[0] * y) / spans
    rates = []
    for part in outward, across / spans, misses[2] - outward * z / spans:
        kernels = [rate * (1 - rate) ** np.arange(RATE_TAPS) for rate in RATES]
        left = [part[1:] - np.convolve(part, taps)[: len(part) - 1] for taps in kernels]
        rates.append(int(np.argmin([np.sqrt(np.abs(part)).sum() for part in left])))
    noise = typical(misses.ravel() if axes[:, 1].any() else (misses / spans).ravel())
    return rates, min(max(noise, SMALLEST), LARGEST)


def start_decoding(
    payload: bytes,
    order: bytes,
    columns: Sequence[np.ndarray],
    models: Models,
    workers: Workers,
    past: Past | None,
) -> tuple[Sweep, Callable[[], None]]:
    """Decodes the ticks and the order. Calling the second result fills in the columns."""
    cursor, count = Cursor.over(payload, "a sweep"), len(columns[0])
    head = Head.read(cursor, count, past and past.trace.head)
    groups, slabs, kept = head.groups, slabs_of(head, past), np.ones(count, bool)
    strays = np.cumsum(read_array(cursor, "<u4", count), dtype=np.int64) - 1
    values = [read_array(cursor, column.dtype, count) for column in columns]
    kept[strays.clip(0, count - 1)] = False
    if {count - groups.starts[-1], count - kept.sum(), *map(len, values)} != {len(strays)}:
        raise damaged("a sweep has the wrong number of strays")
    strays = np.flatnonzero(~kept)
    axes = [Axis.read(cursor, column.dtype, int(groups.starts[-1])) for column in columns]
    parts = [Part.read(cursor) for _ in slabs]
    cursor.finish()
    cursor = Cursor.over(order, "a sweep's order")
    firing = np.cumsum(read_array(cursor, "<i2", len(groups)), dtype=np.int64)
    firsts = read_array(cursor, "<u4", len(groups)).astype(np.int64)
    visits = new_decoder(cursor.take(cursor.remaining))
    if (
        sorted(firing) != list(range(len(groups)))
        or len(firsts) != len(groups)
        or (firsts >= groups.counts).any()
    ):
        raise damaged("a sweep's firing order does not fit its rings")

    def decode_ticks(number: int) -> None:
        slabs[number].code_steps(models, parts[number].steps)
        slabs[number].code_ranges(models, parts[number].ranges)

    def decode_cells(number: int) -> np.ndarray:
        slab, (_, _, rates, noise, data) = slabs[number], parts[number]
        guesses, table = slab.positions(slab.ranges), np.array([axis[:3] for axis in axes])
        cells = np.zeros(guesses.shape, np.int64)
        code_residuals(new_decoder(data), Residuals(guesses, cells, table, RATES[rates], noise))
        return cells

    workers.map(decode_ticks, range(len(slabs)))
    tasks = [workers.submit(decode_cells, number) for number in range(len(slabs))]
    ticks = np.concatenate([slab.ticks_in_time for slab in slabs])
    points, rows = np.zeros((2, len(ticks)), np.int64)
    code_visits(visits, Visits(groups.starts, firing, ticks, head.column, points), firsts)
    rows[points] = np.arange(len(points))
    returns, slab_rows = np.flatnonzero(kept), in_order(slabs, rows)

    def finish_positions() -> None:
        cells = np.empty((3, len(rows)), np.int64)
        for own, task in zip(slab_rows, tasks, strict=True):
            for axis_cells, decoded in zip(cells, task.result(), strict=True):
                axis_cells[own] = decoded
        for column, axis, own_cells, stray in zip(columns, axes, cells, values, strict=True):
            column[returns], column[strays] = axis.restore(own_cells, column.dtype), stray

    return Sweep(head, slabs, [returns[own] for own in slab_rows], strays), finish_positions
