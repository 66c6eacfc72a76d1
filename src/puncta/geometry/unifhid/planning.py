"""Turns a target error into plans. The tables hold for usual clouds, so nothing is searched."""

import math
from typing import NamedTuple

import numpy as np

from puncta.geometry.lossy import Points
from puncta.geometry.rounding import Cells
from puncta.geometry.unifhid.plan import MOST_HEIGHT, MOST_STRETCH, NOTCHES, Plan, notch_for
from puncta.values.morton import MORTON_BITS

# A node's mean number of children says what the voxels form.
GAPPY, LOOSE, WHOLE, THICK = 2.0, 3.0, 3.6, 5.0
FINEST_ERROR, COARSEST_ERROR = 1.2, 10.0  # in voxels that are not the cloud's own
FEWEST_NODES = 50

Table = dict[float, float]

CELL_AT_ERROR: Table = {0.3: 2, 0.55: 4, 0.68: 5, 1.04: 8, 2.25: 16, 5.3: 32, 25: 128}
"""The side of the last exact cells, in voxels."""
PRICE_AT_ERROR: dict[int, Table] = {1: {0.12: 0.008, 0.3: 0.5}, 2: {0.3: 0.015, 0.55: 0.5}}
"""By height, for errors that a stretched grid would not give as well."""
POINT_CELL_AT_ERROR: Table = {0.3: 2.2, 0.6: 2.35, 1: 2.75, 1.8: 3.1}
"""In errors, for an error in spacings."""
TRIAL_PRICES = {True: 0.3, False: 0.08}  # for surfaces, and for the point branch
TRIAL_STRETCHES = 2


class Surface(NamedTuple):
    voxels: Cells
    fertility: float


def looked_up(table: Table, error: float) -> float:
    return math.exp(np.interp(math.log(error), np.log([*table]), np.log([*table.values()])))


def surface_of(points: Points, error: float) -> Surface | None:
    """On the finest grid on which the cloud is a surface, if the error allows one."""
    step = points.bounds.step
    side, error = 1.0 if step else points.spacing, error / (step or 1)
    longest = float((points.bounds.high - points.bounds.low).max()) / (step or 1)
    while error > side * COARSEST_ERROR or longest > side * 2 ** (MORTON_BITS - 1):
        side *= 2
    is_own = points.is_solid and side == 1
    if not is_own and error < side * FINEST_ERROR:
        return None
    codes = (voxels := Cells.of(points, side)).codes
    while is_own or error >= side * FINEST_ERROR:
        children, codes = len(codes), codes >> 3
        codes = codes[np.diff(codes, prepend=-1) > 0]
        if (GAPPY if is_own else LOOSE) <= (fertility := children / len(codes)) <= THICK:
            is_first = np.float32(side) == voxels.side
            return Surface(voxels if is_first else Cells.of(points, side), fertility)
        side, is_own = 2 * side, False
    return None


def surface_plan(surface: Surface, error: float) -> Plan:
    """For an error in voxels. Gaps add to it whatever the model does."""
    side, gaps = surface.voxels.side, max(WHOLE - surface.fertility, 0)
    error *= error / math.hypot(error, gaps)
    for height, prices in PRICE_AT_ERROR.items():
        if error < max(prices) and (height == 1 or surface.fertility > LOOSE):
            return Plan(side, height, notch_for(looked_up(prices, error)))
    cell = looked_up(CELL_AT_ERROR, error)
    # A handful of nodes says nothing of a shape, and a few more cost next to nothing.
    widest = math.sqrt(len(surface.voxels.codes) / FEWEST_NODES)
    cell = max((cell**-4 + widest**-4) ** -0.25, min(cell, 4))
    height = min(int(math.log2(cell) + 1e-3), MOST_HEIGHT)
    return Plan(side, height, 0, min(round((cell / 2**height - 1) * NOTCHES), MOST_STRETCH))


def plans_for(points: Points, error: float, effort: str) -> tuple[list[Plan], Cells | None]:
    """Best effort also tries features and other grids. A surface comes as its voxels."""
    step = points.bounds.step
    if surface := surface_of(points, error):
        plan = surface_plan(surface, error / surface.voxels.side / (step or 1))
        plan = plan._replace(has_gaps=surface.fertility < LOOSE)
    else:
        cell = error * looked_up(POINT_CELL_AT_ERROR, error / points.spacing)
        plan = Plan(float(np.float32(max(cell / step, 1) if step else cell)), 0, 0)
    plans = [plan]
    if effort == "best" and not plan.notch:
        plans.append(plan._replace(notch=notch_for(TRIAL_PRICES[bool(surface)])))
        if 0 < plan.stretch <= MOST_STRETCH - TRIAL_STRETCHES:  # each lays the grid differently
            plans += [plan._replace(stretch=plan.stretch + 1 + n) for n in range(TRIAL_STRETCHES)]
    return plans, surface.voxels if surface else None
