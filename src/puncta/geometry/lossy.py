"""What a lossy geometry coder is given, and what it gives back. docs/hybrid.md has the frame."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from puncta.geometry.past import Past
from puncta.nn.models import Models
from puncta.stream.limits import MAX_TILE_RECORDS
from puncta.stream.wire import damaged
from puncta.values.bits import spread_sample
from puncta.values.scales import Grid
from puncta.values.scaling import evenly_scaled
from puncta.workers import Workers

WIDEST = 2.0**20  # the side of a box that a coder is given, in target errors
LARGEST_WHOLE = 2.0**52
STEP_TOLERANCE, CELL_TOLERANCE = 1e-3, 0.1


class Bounds(NamedTuple):
    """What encoder and decoder both know. Decoded points are clamped to the box."""

    low: np.ndarray
    high: np.ndarray
    step: float
    """Of a grid through `low` that all the points sit on, or 0."""
    is_whole: bool
    """Whether the grid is one of whole numbers, to which decoded points are then rounded."""
    previous: np.ndarray | None = None
    """In a predicted frame, the points of the frame before, moved by the coded motion: 3 x n."""
    inherited: Mapping[str, Any] = MappingProxyType({})
    """What that frame's coders left in `learnt`."""
    learnt: dict[str, Any] | None = None
    """Where this part's encoder and decoder leave the same nets to the next frame."""

    @classmethod
    def of(cls, positions: np.ndarray, stays_whole: bool) -> Self:
        # Adding zero drops the sign of -0.0, which min and max keep on some processors only.
        low, high = positions.min(axis=1) + 0.0, positions.max(axis=1) + 0.0
        if step := whole_step(positions, low, high):
            return cls(low, high, step, stays_whole)
        return cls(low, high, fractional_step(positions, low), False)

    def settle(self, decoded: np.ndarray) -> np.ndarray:
        """What the frame makes of a coder's points."""
        low, high = self.low[:, None], self.high[:, None]
        if self.is_whole:
            decoded = np.floor((decoded - low) / self.step + 0.5) * self.step + low
        return np.fmin(np.fmax(decoded, low), high)

    def keep(self, learnt: Mapping[str, Any]) -> None:
        if self.learnt is not None:
            self.learnt.update(learnt)

    def previous_within(self) -> np.ndarray:
        """Those points of the frame before that lie in the box, as the frame would have them."""
        if (points := self.previous) is None:
            return np.empty((3, 0))
        return self.settle(points.compress(self.holds(points), axis=1))

    def holds(self, points: np.ndarray) -> np.ndarray:
        return is_within(points, self.low - self.step / 2, self.high + self.step / 2)

    def past(self, side: float | None, learnt: dict[str, Any] | None) -> Past:
        """For a tree whose cells have that `side`, in steps if any. None leaves out what was."""
        if side is None:
            return Past(learnt=learnt)
        if self.previous is None:
            raise damaged("lossy positions are predicted, but no frame precedes them")
        side *= self.step or 1
        is_near = is_within(self.previous, self.low - side, self.high + side)
        near = self.previous if is_near.all() else self.previous.compress(is_near, axis=1)
        with np.errstate(all="ignore"):
            places = near - (self.low + (side - self.step) / 2)[:, None]
            places /= side
        return Past(places, self.inherited, learnt)


class Points(NamedTuple):
    positions: np.ndarray
    """3 x n, finite, in the file's order."""
    bounds: Bounds
    spacing: float
    is_solid: bool
    """Whether they are the voxels of a surface without gaps."""
    most: int = MAX_TILE_RECORDS
    """The decoded points that the tile has room for. Never fewer than these."""

    def leaving(self, learnt: dict[str, Any]) -> "Points":
        """For a trial, so that what it learns counts only if it wins."""
        return self._replace(bounds=self.bounds._replace(learnt=learnt))


class Candidate(NamedTuple):
    encode: Callable[[Points, float, str, Models, Workers], tuple[bytes, np.ndarray] | None]
    """From the target RMS error and the effort: the payload and what it decodes to, or None."""
    decode: Callable[[bytes, Bounds, int, Models, Workers], np.ndarray]
    """From the payload and the number of points that it must hold."""


def is_within(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.all((points >= low[:, None]) & (points <= high[:, None]), axis=0)


def whole_step(positions: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    if max(-low.min(), high.max()) > LARGEST_WHOLE or (positions != np.rint(positions)).any():
        return 0.0
    for points in (spread_sample(positions.T), positions.T):
        if (step := int(np.gcd.reduce((points - low).astype(np.int64), axis=None))) == 1:
            break
    return float(step or 1)


def fractional_step(positions: np.ndarray, low: np.ndarray) -> float:
    steps = []
    for axis in map(spread_sample, positions):
        narrow = axis.astype(np.float32)  # a grid is only as even as the type that held it
        scale = evenly_scaled(narrow if (narrow == axis).all() else axis).scale
        if isinstance(scale, Grid):
            steps.append(scale.lattice.step / scale.lattice.divisor)
        elif scale.limit > 1:
            return 0.0
    if not steps or max(steps) > min(steps) * (1 + STEP_TOLERANCE):
        return 0.0
    cells = (positions - low[:, None]) / steps[0]
    return steps[0] if np.abs(cells - np.rint(cells)).max() < CELL_TOLERANCE else 0.0
