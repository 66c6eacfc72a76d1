"""Where to look from."""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

FLAT = 0.45  # the least side of a terrain or a street, in its middle one
OUTLIERS = 0.002
PROBES = 2000


class Camera(NamedTuple):
    centre: np.ndarray
    size: float
    """Of the box around the bulk of the points, from corner to corner."""
    up: int
    axes: np.ndarray
    """Rows for rightward, upward, and towards the viewer."""

    @classmethod
    def facing(cls, positions: np.ndarray, up: int | None = None) -> Self:
        """Unless told, z is up, but y is for what is tallest along y and not flat in z."""
        low, high = bulk_of(positions)
        x, y, z = sides = high - low
        is_flat = z < FLAT * min(x, y) and y < 2.5 * x
        up = (1 if y >= max(x, z) and not is_flat else 2) if up is None else up
        turn, tilt = np.radians((-25, 38) if sides[up] < sides.max() / 2 else (20, 10))
        right, above = np.eye(3)[int(up == 0)], np.eye(3)[up]
        front = np.cross(right, above)
        right, front = (
            np.cos(turn) * right - np.sin(turn) * front,
            np.cos(turn) * front + np.sin(turn) * right,
        )
        towards = np.cos(tilt) * front + np.sin(tilt) * above
        axes = np.array([right, np.cross(towards, right), towards])
        return cls((low + high) / 2, float(np.linalg.norm(sides)) or 1.0, up, axes)


def bulk_of(positions: np.ndarray) -> np.ndarray:
    """The low and the high corner, without stray points."""
    if not len(positions):
        return np.zeros((2, positions.shape[1]))
    return np.quantile(positions[:: len(positions) // 100_000 + 1], [OUTLIERS, 1 - OUTLIERS], 0)


def spacing_of(positions: np.ndarray) -> float:
    """About how wide a point must be drawn to close a surface."""
    if len(positions) < 5:
        return 0.0
    tree = KDTree(positions, balanced_tree=False, compact_nodes=False)
    return float(np.median(tree.query(positions[:: len(positions) // PROBES + 1], [5])[0]))
