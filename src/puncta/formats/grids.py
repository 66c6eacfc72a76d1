"""Finds the scale and offset under which 32-bit integers hold a cloud's positions."""

from dataclasses import replace

import numpy as np

from puncta.cloud import Frame, position_fields
from puncta.errors import FormatError
from puncta.formats.columns import Lose
from puncta.formats.content import Content

MOST_STORED = 2**31 - 1
DECIMAL_SCALES = tuple(float(f"1e{-decimals}") for decimals in range(13))
BINARY_SCALES = tuple(1 / (1 << bits) for bits in range(1, 41))
COARSE_SCALES = tuple(float(f"1e{power}") for power in range(1, 300))
ROUNDINGS = 4  # what scaling and offsetting may have added, in units of the last place


def with_finite_positions(content: Content, lose: Lose) -> Content:
    """Takes held content, and gives it."""

    def are_finite(run: np.ndarray) -> np.ndarray:
        return np.all([np.isfinite(run[name]) for name in position_fields(run.dtype) or ()], axis=0)

    count = sum(int(are_finite(run).sum()) for run in content.runs)
    if count == content.count:
        return content
    lose(f"the {content.count - count:,} points that have no finite position")
    return replace(content, count=count, runs=(run[are_finite(run)] for run in content.runs)).held()


def frame_for(content: Content, lose: Lose) -> Frame:
    """The source's own frame if it still fits, or else the coarsest that gives back each value."""
    scales, offsets = [], []
    for axis, name in enumerate(position_fields(content.dtype) or ()):
        own = content.frame.scale[axis], content.frame.offset[axis]
        scale, offset = _grid_for(content, name, own, lose)
        scales.append(scale)
        offsets.append(offset)
    return Frame.checked(scales, offsets, content.frame.units)


@np.errstate(all="ignore")
def _grid_for(
    content: Content, name: str, own: tuple[float, float], lose: Lose
) -> tuple[float, float]:
    low, high = content.extent(name)
    middle = float(np.rint(low / 2 + high / 2))

    def reaches(scale: float, offset: float) -> bool:
        return max(abs(high - offset), abs(low - offset)) / abs(scale) < MOST_STORED

    def keeps(scale: float, offset: float, run: np.ndarray) -> bool:
        values = run[name]
        back = np.rint((values.astype(np.float64) - offset) / scale) * scale + offset
        if values.dtype != np.float64:
            return np.array_equal(back.astype(values.dtype), values)
        slack = ROUNDINGS * np.spacing(max(-low, high, abs(offset)))
        return bool((np.abs(back - values) <= slack).all())

    def placed(scales: tuple[float, ...]) -> list[tuple[float, float]]:
        grids = [(scale, 0.0 if reaches(scale, 0.0) else middle) for scale in scales]
        return [grid for grid in grids if reaches(*grid)]

    decimal = placed(DECIMAL_SCALES)
    for grid in [own] * reaches(*own) + decimal + placed(BINARY_SCALES):
        if all(keeps(*grid, run) for run in content.runs):
            return grid
    lose(f"the precision of {name!r} in 32-bit integers")
    if grids := decimal[-1:] or placed(COARSE_SCALES)[:1]:
        return grids[0]
    raise FormatError(f"{name!r} is too large for any scale")
