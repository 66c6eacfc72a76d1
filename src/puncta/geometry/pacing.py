"""Holds the error of predicted frames at their key frame's. Only the encoder uses it."""

import math
from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.lossy import Bounds
from puncta.geometry.voxel_search import REACH, Columns, Frame, list_ties

RENEWED_SHARE = 0.15  # of the squared error: that which a frame's own bits have a say in
WEAR = 0.06  # what guessing a surface again adds to it, even if nothing has moved
FAR = 4  # in errors: a point that the reference misses by more is no worse for it
NEAR, FEWEST_NEAR = 3, 0.2  # voxels more than that, and the share of points it must be so near
SAMPLE = 30_000
TRIMS, OVERSHOOTS = (0.6, 1.6), (0.5, 2.0)


class Pace(NamedTuple):
    """What one part leaves to the part of the next frame that lies nearest."""

    middle: np.ndarray
    overshoot: float = 1.0
    """The key frame's error over its target. Plans come from tables, so it is seldom just 1."""
    trim: float = 1.0
    """What the slack is multiplied by, after the misses of the frames since."""

    @classmethod
    def before(cls, bounds: Bounds) -> Self:
        middle = (bounds.low + bounds.high) / 2
        paces = (state for state in bounds.inherited.values() if isinstance(state, cls))
        pace = min(paces, key=lambda pace: math.dist(pace.middle, middle), default=cls(middle))
        return pace._replace(middle=middle)

    def after(self, miss: float, is_key: bool) -> Self:
        """`miss` is the error that a plan reached, over its target."""
        miss = float(np.clip(miss, *OVERSHOOTS))
        if is_key:
            return self._replace(overshoot=miss, trim=1.0)
        trim = self.trim * self.overshoot / miss
        return self._replace(trim=float(np.clip(trim, *TRIMS)))

    def leave(self, bounds: Bounds) -> None:
        bounds.keep({f"pace at {self.middle.tolist()}": self})

    def slack(self, voxels: np.ndarray, reference: np.ndarray, error: float) -> float | None:
        """How many times the error a key frame's plan may be for. None if the reference is no help.

        As in a Kalman filter, the less a frame adds to its reference's error, the rougher a look
        at it is enough to take that much away again. Both clouds and the error are in voxels.
        """
        if not reference.size:
            return None
        goal = self.overshoot * error
        unit = max(FAR * goal / REACH, 1)
        if not (ways := squares_between(np.rint(voxels / unit), np.rint(reference / unit))):
            return 1.0
        if np.mean(ways[0] < (FAR * goal / unit + NEAR) ** 2 / 2) < FEWEST_NEAR:
            return None
        square = max(np.minimum(way * (unit / goal) ** 2, FAR**2).mean() for way in ways)
        added = max(square - 1, 0) + WEAR
        return self.trim * math.sqrt(1 + RENEWED_SHARE / added)


def squares_between(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """From a sample of each cloud to the other, up to `REACH`. Nothing for scattered clouds."""
    if not (frame := Frame.around(first, second)):
        return []
    ours, theirs = frame.places(first), frame.places(second)
    ways = []
    for sources, targets in (ours, theirs), (theirs, ours):
        sample = np.ascontiguousarray(sources[:, :: sources.shape[1] // SAMPLE | 1])
        counts, nearest = np.empty((2, sample.shape[1]), np.int64)
        ways.append(np.empty(len(counts)))
        list_ties(Columns.of(targets, frame), sample, 1, (counts, nearest, ways[-1]))
    return ways
