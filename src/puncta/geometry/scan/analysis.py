"""Decides whether some records are a sweep, and finds all that coding one needs. Encoder only."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.axes import Axis, axis_of
from puncta.geometry.scan.calibration import Calibration, calibrate
from puncta.geometry.scan.groups import typical
from puncta.geometry.scan.rings import FEWEST_POINTS, find_rings, storage_of
from puncta.geometry.scan.sensor import LARGEST, SMALLEST
from puncta.values.bits import spread_sample
from puncta.values.scales import is_denormal
from puncta.workers import Workers

NEAREST, FARTHEST = 2e-3, 300.0  # as shares of the usual range
SCRAMBLED_SHARE = 0.02  # of the steps along rings, going backwards
CLEAR_SHARE = 0.15  # of the gap between a ring's points
FOREIGN_SHARE = 0.1  # of the points: with more, the sweep may be mixed with something else
WIDEST_COLUMN = 0.1  # radians: with fewer columns than that gives, any cloud would seem to fit


class Analysis(NamedTuple):
    """A sweep that is ready to be coded. `kept` are the records that the sensor explains."""

    columns: Sequence[np.ndarray]
    kept: np.ndarray
    positions: np.ndarray
    axes: list[tuple[Axis, bytes, np.ndarray]]
    calibration: Calibration

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        columns: Sequence[np.ndarray],
        steps: Sequence[float | None],
        labels: np.ndarray | None,
        workers: Workers,
    ) -> Self | None:
        """None unless the records are a spinning sensor's, in its order."""
        if not (storage := storage_of(columns, labels is not None)):
            return None
        positions = np.stack(columns, dtype=np.float64)
        kept = are_returns(positions)
        for column in columns:
            if column.dtype.kind == "f":
                kept &= ~is_denormal(column)
        if np.count_nonzero(kept) < FEWEST_POINTS:
            return None
        rows = slice(None) if kept.all() else kept
        positions = np.ascontiguousarray(positions[:, rows])
        found = workers.map(lambda at: axis_of(columns[at][rows], steps[at]), range(3))
        axes = [axis for axis in found if axis]
        if len(axes) < 3:
            return None
        grid = max(axis.step for axis, _, _ in axes)
        for own in [None] if labels is None or storage[0] else [labels[rows], None]:
            rings = find_rings(positions, storage, grid, own)
            if calibration := rings and calibrate(positions, rings, grid):
                return cls(columns, kept, positions, axes, calibration)
        return None

    def unscrambled(self, steps: Sequence[float | None]) -> tuple[Self, np.ndarray] | None:
        """If the columns are mixed up: the sweep ring by ring, and where each record was."""
        fit, groups = self.calibration, self.calibration.rings.groups
        ticks, _ = fit.ticks()
        if (groups.steps(ticks) < 0).mean() < SCRAMBLED_SHARE:
            return None
        order = np.lexsort((ticks, groups.numbers()))
        rows = fit.rings.rows[order]
        sources = np.append(np.flatnonzero(self.kept)[rows], np.flatnonzero(~self.kept))
        columns = [column[sources] for column in self.columns]
        found = [axis_of(own[: len(rows)], step) for own, step in zip(columns, steps, strict=True)]
        if len(axes := [axis for axis in found if axis]) < 3:
            return None
        rings = fit.rings._replace(rows=np.arange(len(rows)), firing=np.arange(len(groups)))
        readings = fit.azimuths[order], fit.ranges[order], fit.misses[order]
        fit = Calibration(
            fit.sensor, rings, 0 * fit.firsts, *readings, fit.column_step, fit.seen[:, order]
        )
        return type(self)(columns, self.kept[sources], self.positions[:, rows], axes, fit), sources

    def is_clear(self) -> bool:
        """Whether the sensor explains the points so closely that no other coder need be tried."""
        calibration, grid = self.calibration, max(axis.step for axis, _, _ in self.axes)
        gap = calibration.column_step * typical(calibration.ranges)
        is_close = max(grid, 4 * typical(calibration.misses)) < CLEAR_SHARE * gap
        is_fine = is_close and calibration.column_step < WIDEST_COLUMN
        return is_fine and self.foreign_share(gap) < FOREIGN_SHARE and not self.is_drawn()

    def foreign_share(self, gap: float) -> float:
        """Of the points, those far off their ring or beyond the sensor's reach."""
        strays = np.stack([column[~self.kept] for column in self.columns])
        beyond = np.count_nonzero(np.isfinite(strays).all(axis=0) & strays.any(axis=0))
        off = np.count_nonzero(np.abs(self.calibration.misses) > gap)
        return float((beyond + off) / (beyond + self.positions.shape[1]))

    def is_drawn(self) -> bool:
        """Whether coordinates recur, as on an extruded or turned shape. Measured ones seldom do."""
        rings = self.calibration.rings
        ring = len(rings.groups) // 4  # not the middle one, which may be level
        own, above = (
            self.positions[:, rows]
            for rows in np.split(rings.rows, rings.groups.starts[ring:][:3])[1:3]
        )
        is_extruded = np.isin(own[0] + 1j * own[1], above[0] + 1j * above[1]).mean() > 0.5
        return bool(is_extruded or np.ptp(own[2]) == 0)


def are_returns(positions: np.ndarray) -> np.ndarray:
    """Not NaN or the origin, which stand for a missing return."""
    spans = np.sqrt(positions[0] ** 2 + positions[1] ** 2)
    sample = spread_sample(spans)
    size = typical(sample[(sample > SMALLEST) & (sample < LARGEST)])
    kept = (spans > NEAREST * size) & (spans < FARTHEST * size)
    return kept & (np.abs(positions[2]) < FARTHEST * size)
