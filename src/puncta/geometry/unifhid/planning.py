"""Turns a target error into plans. The tables hold for usual clouds, so nothing is searched."""

import math
from typing import NamedTuple

import numpy as np

from puncta.geometry.lossy import Points
from puncta.geometry.pacing import Pace
from puncta.geometry.rounding import Cells
from puncta.geometry.unifhid.plan import (
    KEY_HEIGHT,
    MOST_HEIGHT,
    MOST_STRETCH,
    NOTCHES,
    Plan,
    notch_for,
)
from puncta.values.morton import MORTON_BITS, run_starts

# A node's mean number of children says what the voxels form.
GAPPY, THIN, LOOSE, WHOLE, THICK = 2.0, 2.7, 3.0, 3.6, 5.0
FINEST_ERROR, COARSEST_ERROR = 1.2, 10.0  # in voxels that are not the cloud's own
FEWEST_NODES = 50

Table = dict[float, float]


class Route(NamedTuple):
    """One way to code a surface, up to the greatest error in its tables. Errors are in voxels."""

    height: int
    scales: Table
    prices: Table | None = None


FINEST = Route(1, {0.3: 1}, {0.12: 0.03, 0.19: 0.07, 0.23: 0.15, 0.25: 0.3, 0.29: 0.9})
COARSEST = Route(KEY_HEIGHT, {1.03: 1.02, 1.62: 1.5, 2.65: 2.2, 4.25: 3.2, 5.6: 4.3, 11: 8})
ROUTES = {
    False: [
        FINEST,
        Route(1, {0.33: 1}),
        Route(2, {0.5: 1}, {0.33: 0.025, 0.4: 0.1, 0.435: 0.27, 0.47: 0.55}),
        Route(2, {0.54: 1, 0.61: 1.1}),
        Route(3, {0.79: 1, 1.03: 1.3}, {0.61: 0.04, 0.67: 0.1, 0.72: 0.2, 0.79: 0.35}),
    ],
    True: [FINEST, Route(1, {0.32: 1, 0.55: 1.7}), Route(2, {0.55: 1, 1.03: 1.9})],
}
"""By whether the surface has gaps, on which features would be wasted."""
PREDICTED_ROUTES = {
    False: [
        *ROUTES[False][:2],
        Route(2, {0.5: 1}, {0.33: 0.012, 0.4: 0.1, 0.435: 0.27, 0.47: 0.55}),
        Route(2, {0.54: 1}),
        Route(3, {1.03: 1}, {0.54: 0.02, 0.61: 0.04, 0.67: 0.1, 0.72: 0.2, 0.79: 0.35, 1.03: 1}),
    ],
    True: ROUTES[True],
}
"""By the error of a key frame that is told as much."""
FINEST_LIFTED = 0.85  # a predicted frame's finest cell, in its key frame's

POINT_CELL_AT_ERROR: Table = {0.3: 2.2, 0.6: 2.35, 1: 2.75, 1.8: 3.1}
"""In errors, for an error in spacings."""
TRIAL_PRICE, FEATURE_GAIN = 0.35, 1.28  # features at that price allow cells so much wider
POINT_TRIAL_PRICE, POINT_FEATURE_GAIN = 0.08, 1.04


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
        codes = codes[run_starts(codes)]
        if (GAPPY if is_own else LOOSE) <= (fertility := children / len(codes)) <= THICK:
            is_first = np.float32(side) == voxels.side
            return Surface(voxels if is_first else Cells.of(points, side), fertility)
        side, is_own = 2 * side, False
    return None


def stretch_for(scale: float) -> int:
    return min(round((scale - 1) * NOTCHES), MOST_STRETCH)


def route_for(
    surface: Surface, error: float, routes: dict[bool, list[Route]]
) -> tuple[Plan, float]:
    """For an error in voxels: the plan, and the scale that it is yet to be stretched by."""
    error *= error / math.hypot(error, max(WHOLE - surface.fertility, 0))  # gaps add to it anyway
    has_gaps = surface.fertility < THIN
    route = next((route for route in routes[has_gaps] if error < max(route.scales)), COARSEST)
    # A handful of nodes says nothing of a shape, and a few more cost next to nothing.
    widest = math.sqrt(len(surface.voxels.codes) / FEWEST_NODES) / 2**route.height
    scale = max((looked_up(route.scales, error) ** -6 + widest**-6) ** (-1 / 6), 1)
    notch = notch_for(looked_up(route.prices, error)) if route.prices else 0
    return Plan(surface.voxels.side, route.height, notch, 0, has_gaps), scale


def surface_plan(surface: Surface, error: float, slack: float | None) -> Plan:
    """With `slack`, a predicted frame's. It is told less, but guesses as finely."""
    plan, scale = route_for(surface, error, ROUTES)
    if slack:
        finest = max(FINEST_LIFTED * scale, 1)
        plan, scale = route_for(surface, error * slack, PREDICTED_ROUTES)
        while KEY_HEIGHT <= plan.height < MOST_HEIGHT and scale >= 2 * finest:
            plan, scale = plan._replace(height=plan.height + 1), scale / 2
    return plan._replace(stretch=stretch_for(scale), is_predicted=bool(slack))


def rivals_of(plan: Plan) -> list[Plan]:
    """Plans for about the same error: features on a coarser grid, and grids laid otherwise."""
    if not plan.height:
        side = float(np.float32(plan.side * POINT_FEATURE_GAIN))
        return [plan._replace(side=side, notch=notch_for(POINT_TRIAL_PRICE))]
    if not 0 < plan.stretch < MOST_STRETCH - 1:
        return []
    rivals = [plan._replace(stretch=plan.stretch + more) for more in (-1, 1)]
    stretch = stretch_for(plan.scale * (1 if plan.is_predicted else FEATURE_GAIN))
    return rivals + [plan._replace(notch=notch_for(TRIAL_PRICE), stretch=stretch)] * (
        not plan.notch
    )


def plans_for(points: Points, error: float, effort: str) -> tuple[list[Plan], Cells | None]:
    """Best effort has several. A surface also comes as its voxels."""
    step, is_predicted = points.bounds.step, points.bounds.previous is not None
    pace = Pace.before(points.bounds)
    if surface := surface_of(points, error):
        side, cells, _ = surface.voxels
        error, slack = error / side / (step or 1), None
        if (places := points.bounds.past(side if is_predicted else None, None).places) is not None:
            slack = pace.slack(cells, places, error)
        plan = surface_plan(surface, error, slack)
    else:
        cell = error * pace.trim * looked_up(POINT_CELL_AT_ERROR, error / points.spacing)
        side = float(np.float32(max(cell / step, 1) if step else cell))
        plan = Plan(side, 0, 0, is_predicted=is_predicted)
    return [plan, *rivals_of(plan) * (effort == "best")], surface.voxels if surface else None
