"""The sweep before as the sensor saw it. A point's *twin* has the same laser and azimuth.

Twins tell of what travels with the sensor, and of everything if it stands still. Azimuths count in
turns, and a *cell* is the usual way from one point of a ring to the next.
"""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.groups import Groups
from puncta.geometry.scan.sensor import AZIMUTH, SLOPE, STRIDE, TURN, Sensor
from puncta.jit import inline, kernel

FIRST, END, LAST_FOUND = range(3)
GAPS, USUAL_GAP = 32, 20  # a sample, and a rank in it that passes over second returns
NARROWEST, WIDEST, CELLS_A_POINT = 2.0**-16, 1 / 16, 8
REACH, LOOK_AHEAD = 1.5, 4  # in cells, and in points


class Twins(NamedTuple):
    turns: np.ndarray  # of the points before, rising within a ring
    leaders: np.ndarray  # for each, the first of its ring with the same azimuth
    spans: np.ndarray  # for each ring now: its points before, and the one found last
    widths: np.ndarray  # of each ring's cells
    pitches: np.ndarray  # of its ticks
    phases: np.ndarray

    @classmethod
    def of(
        cls, sensor: Sensor, groups: Groups, before: Sensor, earlier: Groups, ticks: np.ndarray
    ) -> Self:
        """The rings of `sensor` take the nearest by slope, as one may have had no return."""
        pitches, phases = angles_of(before)
        turns = ticks * earlier.each(pitches) + earlier.each(phases)
        gaps = earlier.steps(turns)
        begins = gaps != 0
        begins[earlier.starts[:-1]] = True
        leaders = np.maximum.accumulate(np.arange(len(turns)) * begins)
        rings = np.abs(sensor.lasers[SLOPE, :, None] - before.lasers[SLOPE]).argmin(axis=1)
        firsts, counts = earlier.starts[rings], earlier.counts[rings]
        sample = firsts[:, None] + counts[:, None] * np.arange(GAPS) // GAPS
        pitches, phases = angles_of(sensor)
        widths = np.maximum(np.sort(gaps[sample])[:, USUAL_GAP], pitches)
        narrowest = max(len(groups) / (CELLS_A_POINT * int(groups.starts[-1])), NARROWEST)
        widths = np.minimum(np.maximum(widths, narrowest), WIDEST)
        spans = np.stack([firsts, firsts + counts, firsts], axis=1)
        return cls(turns, leaders, spans, widths, pitches, phases)

    def of_points(self, groups: Groups, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each one's twin or -1, and how many cells ahead that lies."""
        found, leads = np.empty(len(ticks), np.int64), np.empty(len(ticks), np.float32)
        _pair(self, groups.starts, ticks, found, leads)
        return found, leads


def angles_of(sensor: Sensor) -> tuple[np.ndarray, np.ndarray]:
    return sensor.lasers[STRIDE] * sensor.azimuth_step / TURN, sensor.lasers[AZIMUTH] / TURN


@inline
def nearest_twin(twins: Twins, ring: int, turn: float, echo: int) -> tuple[int, float]:
    """Also how far ahead it lies. `echo` says which of several at one azimuth is wanted."""
    turns, width = twins.turns, twins.widths[ring]
    first, end, low = (
        twins.spans[ring, FIRST],
        twins.spans[ring, END],
        twins.spans[ring, LAST_FOUND],
    )
    if not turns[first] - width < turn < turns[end - 1] + width:
        turn -= np.floor(turn - (turns[first] + turns[end - 1]) / 2 + 0.5)
    high = min(low + LOOK_AHEAD, end - 1)
    if not turns[low] <= turn <= turns[high]:
        low, high = first, end - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if turns[middle] <= turn else (low, middle)
    twins.spans[ring, LAST_FOUND] = low
    twin = twins.leaders[low if turn - turns[low] <= turns[high] - turn else high]
    if twin + echo < end and turns[twin + echo] == turns[twin]:
        twin += echo
    return twin, turns[twin] - turn


@kernel
def _pair(
    twins: Twins, starts: np.ndarray, ticks: np.ndarray, found: np.ndarray, leads: np.ndarray
) -> None:
    for ring in range(len(starts) - 1):
        echo = 0
        for point in range(starts[ring], starts[ring + 1]):
            echo = echo + 1 if point > starts[ring] and ticks[point] == ticks[point - 1] else 0
            turn = ticks[point] * twins.pitches[ring] + twins.phases[ring]
            twin, lead = nearest_twin(twins, ring, turn, echo)
            lead /= twins.widths[ring]
            is_near = abs(lead) < REACH
            found[point] = twin if is_near else -1
            leads[point] = np.floor(lead * 64 + 0.5) / 64 if is_near else 2.0
