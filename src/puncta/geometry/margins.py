"""Closes the cracks where a surface was cut into tiles or halves.

A coder that guesses a surface wears its open edges away. So it is given a margin beyond each cut,
the mirror image of the points before it, and what it decodes there is dropped.
"""

from collections.abc import Sequence

import numpy as np

from puncta.geometry.lossy import Bounds, Points
from puncta.stream.limits import MAX_TILE_RECORDS

ERRORS, SPACINGS = 4, 1  # a margin's width is the sum of these
NARROWING = 0.7  # of margins that make more points than a coder takes
NEAR = 1.5  # in spacings: a side of the box that lies at a cut
SURVIVING = 2 / 3  # about the share of a margin's points that is not worn away

Plane = tuple[int, float]
"""An axis, and a place along it."""


def mirrored(positions: np.ndarray, sides: Sequence[Plane], width: float) -> np.ndarray:
    for axis, side in sides:
        depths = np.abs(positions[axis] - side)
        image = positions.compress((depths > 0) & (depths <= width), axis=1)
        image[axis] = 2 * side - image[axis]
        positions = np.concatenate([positions, image], axis=1)
    return positions


def widened(points: Points, cuts: Sequence[Plane], error: float) -> Points:
    """The same `points` if no side of their box is cut, or if they are too loose to be guessed."""
    if not (points.is_solid or error > points.spacing):
        return points
    bounds, width = points.bounds, ERRORS * error + SPACINGS * points.spacing
    sides = [
        (axis, side)
        for axis in range(3)
        for side in (bounds.low[axis], bounds.high[axis])
        if any(own == axis and abs(at - side) < NEAR * points.spacing for own, at in cuts)
    ]
    while (positions := mirrored(points.positions, sides, width)).shape[1] > MAX_TILE_RECORDS:
        width *= NARROWING
    if not (added := positions.shape[1] - points.positions.shape[1]):
        return points
    outer = bounds._replace(low=positions.min(axis=1) + 0.0, high=positions.max(axis=1) + 0.0)
    most = min(points.most + int(SURVIVING * added), MAX_TILE_RECORDS)
    return points._replace(positions=positions, bounds=outer, most=most)


def cropped(decoded: np.ndarray, outer: Bounds, bounds: Bounds) -> np.ndarray:
    """Those of a coder's points that are not in the margins."""
    settled = outer.settle(decoded)
    return settled.compress(bounds.holds(settled), axis=1)
