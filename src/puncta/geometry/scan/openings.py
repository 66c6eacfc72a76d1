"""Forecasts of the azimuth's steps. They depend on how far a ring has come, so are made late."""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.features import HERE, MARGIN, RING
from puncta.geometry.scan.foresight import (
    FIRST_CUE,
    LOWER,
    MEAN,
    MOVED,
    SECOND_CUE,
    THIRD_CUE,
    TWIN,
    UPPER,
)
from puncta.geometry.scan.front import Layout
from puncta.geometry.scan.sensor import MAX_TICK
from puncta.geometry.scan.twins import END, FIRST, Twins, nearest_twin
from puncta.geometry.scan.view import BINS, PLACE, RANGE, RISE, UNKNOWN, View, bin_place
from puncta.jit import inline, kernel
from puncta.nn.memory import get_lane

NEAR_RISES = 0.6, 1.1  # for a point on either side of the cone, and for one on a given side
MOST_ECHOES = 4


class Openings(NamedTuple):
    """`ahead` has for each bin the place of the next point near the cone, below it and above it."""

    twins: Twins
    view: View
    ahead: np.ndarray

    @classmethod
    def of(cls, twins: Twins, view: View) -> Self:
        ahead = np.empty((view.bins.shape[1], 3), np.float32)
        _look_ahead(view, ahead)
        return cls(twins, view, ahead)


@kernel
def _look_ahead(view: View, ahead: np.ndarray) -> None:
    for ring in range(len(view.lasers)):
        either = lower = upper = np.float32(UNKNOWN)
        first = view.starts[ring]
        for index in range(first + int(view.lasers[ring, BINS]) + 2, first - 1, -1):
            below, above = view.bins[0, index], view.bins[1, index]
            lower = below[PLACE] if abs(below[RISE]) < NEAR_RISES[1] else lower
            upper = above[PLACE] if abs(above[RISE]) < NEAR_RISES[1] else upper
            either = above[PLACE] if abs(above[RISE]) < NEAR_RISES[0] else either
            either = below[PLACE] if abs(below[RISE]) < NEAR_RISES[0] else either
            ahead[index, 0], ahead[index, 1], ahead[index, 2] = either, lower, upper


@inline
def as_step(ticks: float) -> float:
    return np.floor(ticks * 16 + 0.5) / 16 if abs(ticks) < MAX_TICK else UNKNOWN


@inline
def survey(view: View, first: int) -> tuple[float, float]:
    """Over three bins: how much the ranges differ, and how near the cone a point comes."""
    low, high, rise = float(MAX_TICK), 0.0, 2.0
    for index in range(first, first + 3):
        for side in range(2):
            own = view.bins[side, index]
            low, high = min(low, abs(own[RANGE])), max(high, own[RANGE])
            rise = min(rise, abs(own[RISE]))
    depth = max(high - low, 0.0)
    return depth / (depth + 8) + depth / (depth + 0.2 * low), rise


@kernel
def expect_steps(
    openings: Openings, layout: Layout, picks: np.ndarray, count: int, forecast: np.ndarray
) -> None:
    """Fill in the forecast at the points that were picked."""
    (twins, view, ahead), places = openings, layout.places
    for lane in range(count):
        point, ring = get_lane(picks, HERE, lane), get_lane(picks, RING, lane)
        values, extras = forecast[0, point], forecast[1, point]
        per_turn, turns = 1 / twins.pitches[ring], twins.turns
        if point == layout.starts[ring]:
            start = turns[twins.spans[ring, FIRST]] - twins.phases[ring]
            values[MEAN] = values[TWIN] = as_step(start * per_turn)
            continue
        echo = 0
        while (
            echo < min(MOST_ECHOES, point - MARGIN)
            and places[point - 2 - echo] == places[point - 1]
        ):
            echo += 1
        turn = places[point - 1] / layout.strides[ring] * twins.pitches[ring] + twins.phases[ring]
        twin, lead = nearest_twin(twins, ring, turn, echo)
        if lead > 0.6 * twins.widths[ring]:
            values[MEAN] = values[TWIN] = as_step(lead * per_turn)
        elif twin + 1 < twins.spans[ring, END]:
            step = turns[twin + 1] - turns[twin]
            is_behind = lead < -0.6 * twins.widths[ring]
            values[MEAN] = as_step((step + lead) * per_turn)
            values[TWIN] = values[MEAN] if is_behind else as_step(step * per_turn)
        place, per_bin = bin_place(view, ring, turn), per_turn / view.lasers[ring, BINS]
        own, later = view.starts[ring] + int(place), ahead[view.starts[ring] + int(place + 1.5)]
        for column, found in (MOVED, later[0]), (4 + LOWER, later[1]), (4 + UPPER, later[2]):
            if found > 0:
                forecast[column >> 2, point, column & 3] = as_step((found - 1 - place) * per_bin)
        values[FIRST_CUE] = survey(view, own - 1)[0]
        extras[SECOND_CUE], extras[THIRD_CUE] = survey(view, own + 1)
