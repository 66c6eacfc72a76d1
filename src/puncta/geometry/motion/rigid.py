"""One rigid motion for a whole frame: that of a sensor on a vehicle.

A view from above gives a rough heading and shift. Then the points are drawn onto the planes of the
frame before, with weights that leave out whatever moves by itself. Lengths count in the usual
distance from the sensor.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from puncta.geometry import least_squares
from puncta.geometry.scan.groups import typical
from puncta.stream.wire import Cursor, signed
from puncta.values.reference import Reference
from puncta.workers import Workers

TURN_UNIT, SHIFT_BITS = 2.0**-16, 14
MOST_UNITS, MOST_EXPONENT = 1 << 24, 128
SAMPLE, FEWEST_POINTS, PROBES = 24_000, 100, 2500
REACH = 12.0
SIDE, CELL, UPRIGHT = 128, 0.09, 0.05  # of the view from above, and a height that shows in it
FARTHEST_SHIFT, HEADINGS = 14, np.radians(np.arange(-12, 12.1, 1.5))
VOXELS = 0.3, 0.11
ROUNDS, SETTLED, STILL = 7, 1e-4, 3e-4
PLANE_POINTS, FLATNESS, NARROWEST = 6, 0.15, 0.03
KEY_BITS = 10


class Planes(NamedTuple):
    """One for each flat voxel, in order of key."""

    keys: np.ndarray
    centres: np.ndarray
    normals: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, side: float) -> Self:
        keys, voxels, counts = np.unique(
            keys_of(points, side), return_inverse=True, return_counts=True
        )
        full = np.flatnonzero(counts >= PLANE_POINTS)

        def means(values: np.ndarray) -> np.ndarray:
            return np.bincount(voxels, values)[full] / counts[full]

        centres, squares = np.stack([means(axis) for axis in points]), np.zeros((len(full), 3, 3))
        for a, b in zip(*np.tril_indices(3), strict=True):
            squares[:, a, b] = means(points[a] * points[b]) - centres[a] * centres[b]
        sizes, axes = np.linalg.eigh(squares)
        # A lone ring is a line that travels with the sensor, and would hold the motion at 0.
        flat = (sizes[:, 0] < FLATNESS * sizes[:, 1]) & (sizes[:, 1] > NARROWEST * sizes[:, 2])
        return cls(keys[full[flat]], centres[:, flat], axes[flat, :, 0].T, sizes[flat, 0])


def keys_of(points: np.ndarray, side: float) -> np.ndarray:
    x, y, z = np.floor(points / side).astype(np.int64)
    return (x << 2 * KEY_BITS) + (y << KEY_BITS) + z


def rotation_of(x: float, y: float, z: float) -> np.ndarray:
    """By Cayley's formula, from the axis times twice the tangent of half the angle."""
    gain = 1 / (1 + (x * x + y * y + z * z) / 4)
    change = (
        (-(y * y + z * z) / 2, x * y / 2 - z, x * z / 2 + y),
        (x * y / 2 + z, -(x * x + z * z) / 2, y * z / 2 - x),
        (x * z / 2 - y, y * z / 2 + x, -(x * x + y * y) / 2),
    )
    return np.eye(3) + gain * np.array(change)


def turn_of(rotation: np.ndarray) -> np.ndarray:
    skew = rotation - rotation.T
    return 2 * np.array([skew[2, 1], skew[0, 2], skew[1, 0]]) / (1 + np.trace(rotation))


def sample_of(positions: np.ndarray, size: float) -> np.ndarray:
    # Even strides would pick the same few lasers from records that go column by column.
    count = positions.shape[1]
    rows = np.sort(np.arange(min(count, SAMPLE)) * 1_000_003 % count)
    points = positions.take(rows, axis=1) / size
    distances = np.square(points).sum(axis=0)
    return points.compress((distances > 0) & (distances < REACH**2), axis=1)


def uprights(points: np.ndarray) -> np.ndarray:
    """Seen from above, one point for each cell that holds a wall, a pole or the like."""
    x, y = np.floor(points[:2] / CELL + SIDE / 2).astype(np.int64)
    inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < SIDE)
    cells, (x, y, z) = (x * SIDE + y)[inside], points[:, inside]
    low, high = np.full(SIDE * SIDE, np.inf), np.full(SIDE * SIDE, -np.inf)
    np.minimum.at(low, cells, z)
    np.maximum.at(high, cells, z)
    return (x + 1j * y)[(high[cells] - low[cells] > UPRIGHT) & (z == high[cells])]


def spectrum_of(places: np.ndarray) -> np.ndarray:
    view = np.zeros((SIDE, SIDE), np.float32)
    x, y = (np.floor(axis / CELL).astype(np.int64) % SIDE for axis in (places.real, places.imag))
    view[x, y] = 1
    return fft.rfft2(view)


def rough_pose(now: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The heading and level shift that lay the most uprights of `now` on those of `before`."""
    ours, theirs = uprights(now), spectrum_of(uprights(before))
    steps = np.arange(-FARTHEST_SHIFT, FARTHEST_SHIFT + 1)
    overlaps = np.array(
        [
            fft.irfft2(theirs * spectrum_of(ours * np.exp(1j * heading)).conj())[steps][:, steps]
            for heading in HEADINGS
        ]
    )
    overlaps -= 0.1 * (np.hypot(steps, steps[:, None]) + np.abs(HEADINGS * 50)[:, None, None])
    heading, x, y = np.unravel_index(overlaps.argmax(), overlaps.shape)
    return rotation_of(0, 0, HEADINGS[heading]), np.array([steps[x], steps[y], 0]) * CELL


def refined(
    probes: np.ndarray, planes: Planes, side: float, rotation: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Newton steps on the distances to the planes, with ever less patience for far ones."""
    for number in range(ROUNDS if len(planes.keys) else 0):
        points = np.einsum("ab,bn->an", rotation, probes) + shift[:, None]
        keys = keys_of(points, side)
        found = np.searchsorted(planes.keys, keys).clip(0, len(planes.keys) - 1)
        has_plane = planes.keys[found] == keys
        found, points = found[has_plane], points[:, has_plane]
        normals = planes.normals[:, found]
        misses = (normals * (points - planes.centres[:, found])).sum(axis=0)
        variances = planes.variances[found] + (side * max(0.25 / 2**number, 0.015)) ** 2
        weights = 1 / (variances * np.square(1 + np.square(misses) / (6 * variances)))
        effects = np.concatenate([np.cross(points, normals, axis=0), normals])
        change = -least_squares.fitted(effects, misses, weights, 1 / side**2)
        turn = rotation_of(*change[:3])
        rotation, shift = turn @ rotation, turn @ shift + change[3:]
        if number > 2 and np.abs(change).max() < SETTLED:
            break
    return rotation, shift


@np.errstate(all="ignore")
def search(positions: np.ndarray, before: Reference, workers: Workers) -> bytes:
    """The payload of the motion that brings `before` nearest to the finite 3 x n `positions`."""
    spans = np.hypot(*positions[:2, :: positions.shape[1] // 4096 | 1])
    size = typical(spans[spans > 0])
    exponent = math.frexp(size)[1] - SHIFT_BITS
    now, earlier = sample_of(positions, size), sample_of(before.places, size)
    if min(now.shape[1], earlier.shape[1]) < FEWEST_POINTS or abs(exponent) >= MOST_EXPONENT:
        return b""
    rotation, shift = rough_pose(now, earlier)
    # One to a voxel, or the ground beside the sensor would outweigh all that shows its travel.
    rows = np.unique(keys_of(now, VOXELS[-1] / 3), return_index=True)[1]
    probes = now[:, rows[:: len(rows) // PROBES + 1]]
    for side in VOXELS:
        rotation, shift = refined(probes, Planes.of(earlier, side), side, rotation, shift)
    turn, shift = -turn_of(rotation), -rotation.T @ shift
    if not STILL < np.abs([*turn, *shift]).max() < REACH:
        return b""
    numbers = np.rint([exponent, *(turn / TURN_UNIT), *(shift * size / 2.0**exponent)])
    return b"".join(signed(int(number)) for number in numbers)


@np.errstate(all="ignore")
def follow(payload: bytes, before: Reference, workers: Workers) -> Reference:
    cursor = Cursor.over(payload, "a rigid motion")
    unit = math.ldexp(1.0, cursor.signed(2 * MOST_EXPONENT))
    turn, shift = ([cursor.signed(MOST_UNITS) * u for _ in range(3)] for u in (TURN_UNIT, unit))
    cursor.finish()
    pose, (x, y, z) = np.column_stack([rotation_of(*turn), shift]), before.places
    places = np.stack([a * x + b * y + c * z + offset for a, b, c, offset in pose.tolist()])
    return before._replace(places=places, pose=pose)
