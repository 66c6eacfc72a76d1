"""Rounds positions to a grid through the origin, or through the offset of a file that has one."""

import numpy as np

from puncta.cloud import Frame, position_fields
from puncta.codec.records import copy_of, names_of
from puncta.codec.settings import Steps
from puncta.errors import SettingsError
from puncta.values.lattice import multiples_of

MAX_WHOLE_STEP = 1 << 62
DIVISION_ERROR = 1e-15  # 0.03 / 0.01 falls just short of 3
MAX_CELL = 1 << 50  # further out, a step is lost in the rounding of float64 itself


def steps_for(dtype: np.dtype, precision: Steps, frame: Frame) -> Steps | None:
    """The steps in stored units: integers take the whole step below.

    None where the file's own scale is as coarse already.
    """
    if frame.mixes_units and precision[0] == precision[2]:
        raise SettingsError(
            f"x and y are in degrees and z is in {frame.units[2] or 'a unit of length'}, so one "
            "step cannot suit all three: give one for each, such as --precision 1e-7,1e-7,0.01"
        )
    x, y, z = (
        step if dtype[name].kind == "f" else _whole_step(step / abs(scale))
        for name, step, scale in zip(_positions(dtype), precision, frame.scale, strict=True)
    )
    return None if frame.is_scaled and x == y == z == 1 else (x, y, z)


def _whole_step(step: float) -> float:
    return float(max(int(min(step * (1 + DIVISION_ERROR), MAX_WHOLE_STEP)), 1))


def round_positions(records: np.ndarray, steps: Steps) -> np.ndarray:
    """A copy on the grid. A value stays as it is where its type cannot hold the grid point."""
    rounded = copy_of(records)
    for name, step in zip(_positions(records.dtype), steps, strict=True):
        column = rounded[name]
        if column.dtype.kind == "f":
            _round_floats(column, step)
        elif step > 1 and column.dtype.kind != "b":
            _round_integers(column, min(int(step), MAX_WHOLE_STEP))
    return rounded


def _positions(dtype: np.dtype) -> tuple[str, str, str]:
    if names := position_fields(dtype):
        return names
    raise SettingsError(f"precision needs x, y and z, but there is {', '.join(names_of(dtype))}")


@np.errstate(all="ignore")
def _round_floats(column: np.ndarray, step: float) -> None:
    lattice, values = multiples_of(step), column.astype(np.float64)
    cells = np.rint(values / step) + 0.0  # cell -0.0 is cell 0
    points = lattice.points(cells, column.dtype)

    # Narrowing a grid point to the column's type can leave its neighbour the nearer of the two.
    far = np.flatnonzero((np.abs(points - values) > step / 2) & np.isfinite(points))
    errors = points[far] - values[far]
    others = lattice.points(cells[far] - np.sign(errors), column.dtype)
    points[far] = np.where(np.abs(others - values[far]) < np.abs(errors), others, points[far])

    np.copyto(column, points, where=(np.abs(cells) < MAX_CELL) & np.isfinite(points))


def _round_integers(column: np.ndarray, step: int) -> None:
    limits = np.iinfo(column.dtype)
    values = column.astype(np.uint64 if column.dtype == np.uint64 else np.int64)
    down = values % step
    up = step - down
    rises = up <= down
    fits = np.where(rises, values <= limits.max - up, values >= limits.min + down)
    points = np.where(rises, values + up, values - down)
    np.copyto(column, points, casting="unsafe", where=fits)
