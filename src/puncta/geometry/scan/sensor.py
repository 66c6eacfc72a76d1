"""A spinning sensor's model: where a laser's return lies, given its azimuth and range in ticks.

Decoding depends on all of this, so it has its own sine and rotates without trigonometry.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from puncta.jit import inline, kernel
from puncta.stream.wire import Cursor, blob, damaged, floats, signed, varint

TURN = 2 * math.pi
MAX_RINGS = 512
MAX_TICK = 1 << 22  # float32 holds differences of these exactly
SMALLEST, LARGEST = 1e-24, 1e18  # of a unit: products of a few stay finite and clear of denormals
MAX_UNITS = 1 << 50

# Rows of `Sensor.lasers`. The first three are ratios or angles, and the next three lengths.
SLOPE, AZIMUTH, LAG, HEIGHT, SIDE, BIAS, STRIDE, TRAITS = range(8)
MOTION_SHAPE = 3, 6
"""By power of time: a rotation vector, then a shift."""

Vector = tuple[float, float, float]


class Sensor(NamedTuple):
    """Azimuths rise with time: for a sensor that turns clockwise, `mirror` is -1 and flips y."""

    lasers: np.ndarray
    motion: np.ndarray
    azimuth_step: float
    range_step: float
    mirror: float
    angle_unit: float  # what the lasers' traits and the motion are whole multiples of
    length_unit: float

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        pair = np.repeat([self.angle_unit, self.length_unit], 3)
        return np.append(pair, 1.0)[:, None], pair

    def steps(self) -> tuple[float, ...]:
        return self.azimuth_step, self.range_step, self.angle_unit, self.length_unit

    def is_possible(self) -> bool:
        is_sized = all(SMALLEST <= step <= LARGEST for step in self.steps())
        return is_sized and self.lasers[STRIDE].min() >= 1

    def rounded(self) -> Self:
        """As a decoder will have it."""
        lasers, motion = (
            np.rint(np.nan_to_num(part / unit).clip(-MAX_UNITS, MAX_UNITS)) * unit + 0.0
            for part, unit in zip((self.lasers, self.motion), self.units(), strict=True)
        )
        return self._replace(lasers=lasers, motion=motion)

    def rows(self) -> list[np.ndarray]:
        """The lasers' traits and then the motion, in whole units."""
        of_lasers, of_motion = self.units()
        rows = *(self.lasers / of_lasers), (self.motion / of_motion).ravel()
        return [np.rint(row.clip(-MAX_UNITS, MAX_UNITS)).astype(np.int64) for row in rows]

    def with_rows(self, rows: list[np.ndarray]) -> Self:
        of_lasers, of_motion = self.units()
        lasers, motion = np.stack(rows[:TRAITS]), rows[TRAITS].reshape(MOTION_SHAPE)
        if lasers[STRIDE].min() < 1:
            raise damaged("a sensor has an impossible step")
        return self._replace(lasers=lasers * of_lasers, motion=motion * of_motion)

    def with_steps(self, steps: Sequence[float], mirror: float) -> Self:
        sensor = type(self)(self.lasers, self.motion, steps[0], steps[1], mirror, *steps[2:])
        if not sensor.is_possible():
            raise damaged("a sensor has an impossible step")
        return sensor

    def pack(self) -> bytes:
        packed = [floats(self.steps()), varint(self.mirror < 0)]
        for row in self.rows():
            changes = np.trim_zeros(np.diff(row, prepend=0), "b").tolist()
            packed += [varint(len(changes)), *map(signed, changes)]
        return b"".join(packed)

    @classmethod
    def read(cls, cursor: Cursor, rings: int) -> Self:
        def row(length: int) -> np.ndarray:
            changes = [cursor.signed(4 * MAX_UNITS) for _ in range(cursor.varint(length))]
            return np.cumsum(changes + [0] * (length - len(changes)))

        blank = cls(np.ones((TRAITS, rings)), np.zeros(MOTION_SHAPE), 1.0, 1.0, 1.0, 1.0, 1.0)
        blank = blank.with_steps(cursor.floats(4), 1.0 - 2 * cursor.varint(1))
        return blank.with_rows([row(len(own)) for own in blank.rows()])

    def pack_since(self, before: Self) -> bytes:
        """What has changed since a sensor with as many lasers."""
        is_new = np.not_equal(self.steps(), before.steps())
        flags = sum(int(flag) << bit for bit, flag in enumerate([*is_new, self.mirror < 0]))
        rows = zip(self.rows(), before.with_steps(self.steps(), self.mirror).rows(), strict=True)
        changes = b"".join(pack_changes(now - earlier) for now, earlier in rows)
        return varint(flags) + floats(np.array(self.steps())[is_new].tolist()) + changes

    def read_next(self, cursor: Cursor) -> Self:
        flags, steps = cursor.varint(31), enumerate(self.steps())
        new = [cursor.floats(1)[0] if flags >> bit & 1 else step for bit, step in steps]
        sensor = self.with_steps(new, 1.0 - 2 * (flags >> 4))
        return sensor.with_rows([row + read_changes(cursor, len(row)) for row in sensor.rows()])

    def positions(self, starts: np.ndarray, ticks: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """3 x n. Ring `j` has the points from `starts[j]` to `starts[j + 1]`."""
        positions = np.empty((3, len(ticks)))
        _place(self, bool(self.motion.any()), starts, ticks, ranges.astype(np.float64), positions)
        return positions


def pack_changes(changes: np.ndarray) -> bytes:
    flags = np.packbits(changes != 0, bitorder="little").tobytes().rstrip(b"\0")
    return blob(flags) + b"".join(map(signed, changes[changes != 0].tolist()))


def read_changes(cursor: Cursor, length: int) -> np.ndarray:
    flags = cursor.take(cursor.varint((length + 7) // 8)).ljust((length + 7) // 8, b"\0")
    bits = np.unpackbits(np.frombuffer(flags, np.uint8), count=length, bitorder="little")
    return np.array([cursor.signed(4 * MAX_UNITS) if bit else 0 for bit in bits.tolist()])


@kernel
def _place(
    sensor: Sensor,
    moves: bool,
    starts: np.ndarray,
    ticks: np.ndarray,
    ranges: np.ndarray,
    positions: np.ndarray,
) -> None:
    for ring in range(len(starts) - 1):
        laser = sensor.lasers[:, ring]
        level = 1 / math.sqrt(1 + laser[SLOPE] * laser[SLOPE])
        for point in range(starts[ring], starts[ring + 1]):
            out = (ranges[point] * sensor.range_step + laser[BIAS]) * level
            azimuth = ticks[point] * laser[STRIDE] * sensor.azimuth_step + laser[AZIMUTH]
            cosine, sine = _direction(azimuth)
            x, y = out * cosine - laser[SIDE] * sine, out * sine + laser[SIDE] * cosine
            z = out * laser[SLOPE] + laser[HEIGHT]
            if moves:
                time = (azimuth + laser[SIDE] / max(out, sensor.range_step) - laser[LAG]) / TURN
                x, y, z = rotated((x, y, z), motion_at(sensor.motion, 0, time))
                shift = motion_at(sensor.motion, 3, time)
                x, y, z = x + shift[0], y + shift[1], z + shift[2]
            positions[0, point], positions[1, point] = x, y * sensor.mirror
            positions[2, point] = z


@inline
def _direction(angle: float) -> tuple[float, float]:
    """Cosine and sine to 1e-12, by series within an eighth of a turn of an axis."""
    quarters = np.floor(angle * (4 / TURN) + 0.5)
    rest = angle - quarters * (TURN / 4)
    square, sine, cosine = rest * rest, 1.0, 1.0
    for term in range(12, 0, -2):
        sine = 1 - sine * square * (1 / (term * (term + 1)))
        cosine = 1 - cosine * square * (1 / (term * (term - 1)))
    sine *= rest
    quarters -= 4 * np.floor(quarters / 4)
    if quarters == 1 or quarters == 3:
        cosine, sine = -sine, cosine
    return (-cosine, -sine) if quarters >= 2 else (cosine, sine)


@inline
def motion_at(motion: np.ndarray, first: int, time: float) -> Vector:
    return (
        motion[0, first] + time * (motion[1, first] + time * motion[2, first]),
        motion[0, first + 1] + time * (motion[1, first + 1] + time * motion[2, first + 1]),
        motion[0, first + 2] + time * (motion[1, first + 2] + time * motion[2, first + 2]),
    )


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def rotated(point: Vector, turn: Vector) -> Vector:
    """By Cayley's formula: `turn` is the axis times twice the tangent of half the angle."""
    once = cross(turn, point)
    twice, gain = cross(turn, once), 1 / (1 + dot(turn, turn) / 4)
    return (
        point[0] + gain * (once[0] + twice[0] / 2),
        point[1] + gain * (once[1] + twice[1] / 2),
        point[2] + gain * (once[2] + twice[2] / 2),
    )
