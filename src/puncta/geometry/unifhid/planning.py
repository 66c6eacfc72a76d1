"""Turns a target error into a plan. The tables hold for usual clouds, so nothing is searched."""

import math

import numpy as np

from puncta.geometry.lossy import Points
from puncta.geometry.rounding import Cells
from puncta.geometry.unifhid.plan import MOST_HEIGHT, MOST_STRETCH, NOTCHES, Plan, notch_for

SURFACE_FERTILITY = 3.3, 5.0  # the children of a node, where voxels form a surface
SMOOTH_ERROR = 1.2  # in voxels: a gappy cloud is a surface only to an error above this
COARSEST_ERROR = 10.0  # in voxels: past it they are doubled
Table = dict[float, float]

CELL_AT_ERROR: Table = {0.55: 4, 0.68: 5, 1.04: 8, 2.25: 16, 5.3: 32, 25: 128}
"""The side of the last exact cells, in voxels."""
PRICE_AT_ERROR: dict[int, Table] = {1: {0.12: 0.008, 0.3: 0.5}, 2: {0.3: 0.015, 0.55: 0.5}}
"""By height, for finer errors than any stretched grid gives."""
POINT_CELL_AT_ERROR: Table = {1e-6: 2.2e-6, 0.3: 0.67, 0.6: 1.4, 1: 2.8, 1.8: 5.5, 1e3: 3200}
"""Both in spacings."""


def looked_up(table: Table, error: float) -> float:
    return math.exp(np.interp(math.log(error), np.log([*table]), np.log([*table.values()])))


def surface_voxels(points: Points, error: float) -> Cells | None:
    """The finest grid on which the cloud is a surface, if the error allows one."""
    step = points.bounds.step
    side, longest = 1.0 if step else points.spacing, error / SMOOTH_ERROR / (step or 1)
    longest = max(longest, float(points.is_solid))
    if side > longest:
        return None
    while longest > side * COARSEST_ERROR / SMOOTH_ERROR:
        side *= 2
    codes, level = (cells := Cells.of(points, side)).codes, 0
    while side * 2**level <= longest and len(codes) > 1:
        children, codes, level = len(codes), codes >> 3, level + 1
        codes = codes[np.diff(codes, prepend=-1) > 0]
        if SURFACE_FERTILITY[0] <= children / len(codes) <= SURFACE_FERTILITY[1]:
            return cells if level == 1 else Cells.of(points, side * 2 ** (level - 1))
    return None


def surface_plan(side: float, error: float) -> Plan:
    """For an error in voxels."""
    for height, prices in PRICE_AT_ERROR.items():
        if error < max(prices):
            return Plan(side, height, notch_for(looked_up(prices, error)))
    cell = looked_up(CELL_AT_ERROR, error)
    height = min(int(math.log2(cell) + 1e-6), MOST_HEIGHT)
    return Plan(side, height, 0, min(round((cell / 2**height - 1) * NOTCHES), MOST_STRETCH))


def plan_for(points: Points, error: float) -> tuple[Plan, Cells | None]:
    """Also gives the voxels, unless the plan is for the point branch."""
    step = points.bounds.step
    if voxels := surface_voxels(points, error):
        return surface_plan(voxels.side, error / voxels.side / (step or 1)), voxels
    cell = points.spacing * looked_up(POINT_CELL_AT_ERROR, error / points.spacing)
    cell = min(max(cell, 2 * error), 3.2 * error)
    return Plan(float(np.float32(max(cell / step, 1) if step else cell)), 0, 0), None
