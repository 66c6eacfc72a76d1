"""What a node of a sparse cloud sees: its nearest nodes, which no convolution would reach."""

import numpy as np

from puncta.jit import inline, kernel

NEAREST = 12
NEARBY_INPUTS = 64
BEARING, MIDPOINT, ALIGNED = 48, 52, 55  # where the inputs after the nearest nodes' own start


@kernel
def inherit_nearest(
    cells: np.ndarray, firsts: np.ndarray, above: np.ndarray, nearest: np.ndarray, gaps: np.ndarray
) -> None:
    """With no search: a node's nearest are among the children of its parent's. -1 is none."""
    for parent in range(len(above)):
        for node in range(firsts[parent], firsts[parent + 1]):
            gaps[:] = 1 << 62
            for rank in range(-1, NEAREST):
                aunt = above[parent, rank] if rank >= 0 else parent
                if aunt < 0:
                    break
                for other in range(firsts[aunt], firsts[aunt + 1]):
                    gap = 0
                    for axis in range(3):
                        apart = np.int64(cells[axis, other]) - cells[axis, node]
                        gap += apart * apart
                    if 0 < gap < gaps[NEAREST - 1]:
                        at = NEAREST - 1
                        while at and gaps[at - 1] > gap:
                            gaps[at], nearest[node, at] = gaps[at - 1], nearest[node, at - 1]
                            at -= 1
                        gaps[at], nearest[node, at] = gap, other


@inline
def soft(value: float, knee: float) -> float:
    return 2 * value / (knee + abs(value))


@inline
def seen_from(origin: np.ndarray, cells: np.ndarray, node: int) -> tuple[float, ...]:
    x = cells[0, node] + 0.5 - origin[0]
    y = cells[1, node] + 0.5 - origin[1]
    z = cells[2, node] + 0.5 - origin[2]
    return x, y, z, np.sqrt(x * x + y * y + z * z + 0.25)


@kernel
def describe_nearby(
    cells: np.ndarray, nearest: np.ndarray, first: int, origin: np.ndarray, inputs: np.ndarray
) -> None:
    """Their offsets, and the mean of those at about the node's own height, elevation or range."""
    for node in range(first, first + len(inputs)):
        x, y, z, reach = seen_from(origin, cells, node)
        row = inputs[node - first]
        row[BEARING], row[BEARING + 1], row[BEARING + 2] = x / reach, y / reach, 4 * z / reach
        row[BEARING + 3] = soft(np.sqrt(reach), 24)
        for rank in range(NEAREST):
            if nearest[node, rank] < 0:
                break
            other = seen_from(origin, cells, nearest[node, rank])
            apart, rise = (
                (other[0] - x, other[1] - y, other[2] - z),
                other[2] * reach / other[3] - z,
            )
            for axis in range(3):
                row[4 * rank + axis] = soft(apart[axis], 4)
                row[MIDPOINT + axis] += apart[axis] * (rank < 2)
            row[4 * rank + 3] = soft(rise, 1)
            for kind, shift in enumerate((apart[2], rise, other[3] - reach)):
                weight = (abs(shift) < 1.3) * 6 / (rank + 6)
                row[ALIGNED + 2 * kind] += weight * shift
                row[ALIGNED + 2 * kind + 1] += weight
        for axis in range(3):
            row[MIDPOINT + axis] = soft(row[MIDPOINT + axis], 1)
            row[ALIGNED + 2 * axis] *= 4 / (row[ALIGNED + 2 * axis + 1] + 1.0)
            row[ALIGNED + 2 * axis + 1] /= 4
