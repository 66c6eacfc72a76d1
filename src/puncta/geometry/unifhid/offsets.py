"""The point branch's reconstruction (FR_P, section 2.3): from each node's k offsets to points."""

import numpy as np

from puncta.jit import kernel


def points_from(cells: np.ndarray, offsets: np.ndarray, reach: float) -> np.ndarray:
    """Offset-to-point, in cells. A node's offsets within `reach` of each other give one point."""
    places = np.empty((offsets.shape[0] * offsets.shape[1], 4))
    return places[: merge_offsets(cells, offsets, reach, places), :3].T


@kernel
def merge_offsets(cells: np.ndarray, offsets: np.ndarray, reach: float, places: np.ndarray) -> int:
    """A place is x, y, z and how many offsets it is the mean of."""
    count = 0
    for node in range(len(offsets)):
        first = count
        for own in offsets[node]:
            nearest, shortest = count, reach * reach
            for place in range(first, count):
                square = 0.0
                for axis in range(3):
                    apart = own[axis] - places[place, axis]
                    square += apart * apart
                if square < shortest:
                    nearest, shortest = place, square
            if nearest == count:
                places[count, :] = 0.0
                count += 1
            places[nearest, 3] += 1
            for axis in range(3):
                places[nearest, axis] += (own[axis] - places[nearest, axis]) / places[nearest, 3]
        for place in range(first, count):
            for axis in range(3):
                places[place, axis] += cells[axis, node] + 0.5
    return count
