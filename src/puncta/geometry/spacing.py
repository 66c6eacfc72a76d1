"""How far apart a cloud's points lie, which sets the scale of geometry qualities."""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.kd_tree import Search, Tree, build_tree, find_nearest, new_search
from puncta.geometry.lossy import Bounds
from puncta.jit import kernel

SAMPLE, NEIGHBOURS = 2048, 16
USUAL, SURROUNDING = 1, 3  # ranks among the neighbours. The first may be a second return
SOLID_REACH = 1.8  # in grid steps: a voxel's corner
LEAST, GREATEST = 1e-20, 1e20


class Spacing(NamedTuple):
    distance: float
    is_solid: bool

    @classmethod
    def of(cls, positions: np.ndarray) -> Self | None:
        """From 3 x n finite positions. None unless two of them differ."""
        distances = neighbour_distances(positions.T)
        if len(distances) < min(positions.shape[1], SAMPLE) / 4:
            distances = neighbour_distances(np.unique(positions.T, axis=0))
        if not len(distances):
            return None
        usual, surrounding = np.median(distances, axis=0)[[USUAL, SURROUNDING]]
        step = Bounds.of(positions[:, :: positions.shape[1] // 65536 + 1], False).step
        return cls(float(np.clip(usual, LEAST, GREATEST)), bool(surrounding < SOLID_REACH * step))


def neighbour_distances(points: np.ndarray) -> np.ndarray:
    """From a sample of the points to the nearest others. Those lost among copies are left out."""
    if len(points) < 2:
        return np.empty((0, SURROUNDING + 1))
    sample = np.ascontiguousarray(points[:: len(points) // SAMPLE + 1])
    squares = np.zeros((len(sample), SURROUNDING + 1))
    list_squares(build_tree(points), sample, new_search(NEIGHBOURS), squares)
    return np.sqrt(squares[squares[:, 0] > 0])


@kernel
def list_squares(tree: Tree, sample: np.ndarray, search: Search, squares: np.ndarray) -> None:
    """Where there are too few others, the last one stands for the rest."""
    for point in range(len(sample)):
        count, copies = find_nearest(tree, sample[point], search, False), 0
        while copies < count and search.squares[copies] == 0:
            copies += 1
        for rank in range(squares.shape[1]):
            squares[point, rank] = search.squares[min(copies + rank, count - 1)]
