"""Finds which fields say when and how each point was measured. Names only break ties."""

from collections.abc import Sequence

import numpy as np

from puncta.cloud import field_of
from puncta.values.bits import ordinals, roughness, runs_of, spread_sample
from puncta.values.lattice import exact_lattice
from puncta.values.scaling import Scaled, as_grid, as_whole

RISING_SHARE, MOVING_SHARE = 0.95, 0.2
STRAIGHT, STRAIGHT_SHARE, SLANTED_SHARE = 0.8, 0.4, 0.6  # the first is a squared cosine
RETURN_BITS = {"bit_fields": 7, "return_number": 15, "returnnumber": 15}


def time_field(records: np.ndarray, fields: Sequence[int]) -> int | None:
    """A wide field that keeps rising, or else one named as a time that changes often."""
    sample, found = runs_of(records), []
    for field in fields:
        column, name = field_of(sample, field), (records.dtype.names or ())[field]
        if column.ndim == 1 and column.itemsize >= 4 and len(column) > 1:
            ticks, is_named = ordinals(np.ascontiguousarray(column)), "time" in name.lower()
            rises = (ticks[1:] >= ticks[:-1]).mean() >= RISING_SHARE
            if (rises or is_named) and (ticks[1:] != ticks[:-1]).mean() >= MOVING_SHARE:
                found.append((not is_named, -column.itemsize, field))
    return min(found)[-1] if found else None


@np.errstate(all="ignore")
def scaled_time(column: np.ndarray) -> Scaled:
    """On a decimal lattice if there is one. Any other pattern in the last digits is learnt."""
    column = np.ascontiguousarray(column)
    if column.dtype.kind == "f":
        sample = np.sort(spread_sample(column))
        sample = sample[np.isfinite(sample)]
        lattice = exact_lattice(sample, None) if len(sample) else None
        if lattice and (grid := as_grid(column, lattice, False)):
            return grid
    return as_whole(column)


def return_numbers(records: np.ndarray) -> np.ndarray | None:
    for name in records.dtype.names or ():
        field = records.dtype[name]
        if name.lower() in RETURN_BITS and field.kind in "iu":
            return records[name] & RETURN_BITS[name.lower()]
    return None


@np.errstate(all="ignore")
def runs_in_lines(positions: Sequence[np.ndarray]) -> bool:
    """Whether most steps between records keep their direction, and not as sorted voxels do."""
    steps = np.diff([runs_of(column).astype(np.float64) for column in positions])
    (x, y, z), (u, v, w) = steps[:, 1:], steps[:, :-1]
    lengths = (x * x + y * y + z * z) * (u * u + v * v + w * w)
    is_straight = np.square(x * u + y * v + z * w) > STRAIGHT * lengths
    is_slanted = np.count_nonzero(steps, axis=0) > 1
    return bool(is_straight.mean() > STRAIGHT_SHARE and is_slanted.mean() > SLANTED_SHARE)


def surrounds_origin(positions: Sequence[np.ndarray]) -> bool:
    """As a sweep does in its sensor's own frame."""
    return any(
        (sample < 0).any() and (sample > 0).any() for sample in map(spread_sample, positions[:2])
    )


def axis_order(axes: Sequence[np.ndarray], is_airborne: bool) -> list[int]:
    """The axis that is hardest to foresee goes first, as the rays run most nearly along it."""
    bends = [roughness(np.diff(runs_of(cells).astype(np.int64), 2)) for cells in axes]
    return sorted(range(3), key=lambda axis: (not (is_airborne and axis == 2), -bends[axis]))
