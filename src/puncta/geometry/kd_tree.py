"""A k-d tree that finds all the points that tie for nearest in one search.

SciPy's has to be asked again for more neighbours until the last no longer ties, which on voxel
grids made a comparison three times as slow as MPEG's.
"""

from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel

LEAF_SIZE = 16
MOST_DEPTH = 3 * 2100
"""Each split halves a side of the box, and a float64 can be halved only so often."""
START, STOP, CHILDREN, AXIS = range(4)
LEAST, MOST, SPLIT = 0, 3, 6
TIE_TOLERANCE = 1e-8
"""MPEG's, on squared distances."""
RELATIVE_TIE_TOLERANCE = 0.01
"""Keeps MPEG's tolerance from joining distinct points of a finely sampled cloud in metres."""


class Tree(NamedTuple):
    points: np.ndarray
    """Reordered so that each node's are together."""
    indices: np.ndarray
    """Where each of `points` was at first."""
    nodes: np.ndarray
    """`START`, `STOP`, the first of two `CHILDREN` (0 in a leaf), and the `AXIS` between them."""
    boxes: np.ndarray
    """Each node's `LEAST` and `MOST` x, y and z, and its `SPLIT`."""


class Search(NamedTuple):
    """One thread's working space, which holds the last search's results, nearest first."""

    found: np.ndarray
    """Places in the tree's `points`."""
    squares: np.ndarray
    stack: np.ndarray


def build_tree(positions: np.ndarray) -> Tree:
    count = len(positions)
    tree = Tree(
        np.array(positions, np.float64, order="C"),
        np.arange(count),
        np.empty((2 * count, 4), np.int64),
        np.empty((2 * count, 7)),
    )
    _split_nodes(tree, np.empty(MOST_DEPTH, np.int64))
    return tree


def new_search(most_results: int) -> Search:
    return Search(
        np.empty(most_results, np.int64), np.empty(most_results), np.empty(MOST_DEPTH, np.int64)
    )


@kernel
def _split_nodes(tree: Tree, stack: np.ndarray) -> None:
    nodes = tree.nodes
    nodes[0, START], nodes[0, STOP], stack[0] = 0, len(tree.points), 0
    used = waiting = 1
    while waiting:
        waiting -= 1
        node = stack[waiting]
        start, stop, box = nodes[node, START], nodes[node, STOP], tree.boxes[node]
        axis = _fit_box(tree.points, start, stop, box)
        nodes[node, CHILDREN], nodes[node, AXIS] = 0, axis
        box[SPLIT] = box[LEAST + axis] / 2 + box[MOST + axis] / 2
        if stop - start > LEAF_SIZE and box[LEAST + axis] < box[SPLIT]:
            middle = _partition(tree, start, stop, axis, box[SPLIT])
            nodes[node, CHILDREN] = used
            nodes[used, START], nodes[used, STOP] = start, middle
            nodes[used + 1, START], nodes[used + 1, STOP] = middle, stop
            stack[waiting], stack[waiting + 1] = used + 1, used
            used, waiting = used + 2, waiting + 2


@inline
def _fit_box(points: np.ndarray, start: int, stop: int, box: np.ndarray) -> int:
    """Returns the longest axis."""
    x0 = y0 = z0 = np.inf
    x1 = y1 = z1 = -np.inf
    for place in range(start, stop):
        x, y, z = points[place, 0], points[place, 1], points[place, 2]
        x0, y0, z0, x1, y1, z1 = (
            min(x0, x),
            min(y0, y),
            min(z0, z),
            max(x1, x),
            max(y1, y),
            max(z1, z),
        )
    box[LEAST], box[LEAST + 1], box[LEAST + 2] = x0, y0, z0
    box[MOST], box[MOST + 1], box[MOST + 2] = x1, y1, z1
    if x1 - x0 >= max(y1 - y0, z1 - z0):
        return 0
    return 1 if y1 - y0 >= z1 - z0 else 2


@inline
def _partition(tree: Tree, start: int, stop: int, axis: int, split: float) -> int:
    """Both sides of `split` hold a point, which keeps the two scans in range."""
    points, indices = tree.points, tree.indices
    low, high = start, stop - 1
    while True:
        while points[low, axis] < split:
            low += 1
        while points[high, axis] >= split:
            high -= 1
        if low > high:
            return low
        indices[low], indices[high] = indices[high], indices[low]
        for column in range(3):
            points[low, column], points[high, column] = points[high, column], points[low, column]


@inline
def find_nearest(tree: Tree, point: np.ndarray, search: Search, ties_only: bool) -> int:
    """Fill `search` with the nearest points, or only those that tie. Returns how many."""
    nodes, room = tree.nodes, len(search.found)
    x, y, z = point[0], point[1], point[2]
    count, limit = 0, np.inf
    search.stack[0], waiting = 0, 1
    while waiting:
        waiting -= 1
        node = search.stack[waiting]
        if _square_to_box(tree.boxes[node], x, y, z) > limit:
            continue
        while nodes[node, CHILDREN]:
            side = point[nodes[node, AXIS]] >= tree.boxes[node, SPLIT]
            search.stack[waiting] = nodes[node, CHILDREN] + 1 - side
            node, waiting = nodes[node, CHILDREN] + side, waiting + 1
        for place in range(nodes[node, START], nodes[node, STOP]):
            other = tree.points[place]
            square = (other[0] - x) ** 2 + (other[1] - y) ** 2 + (other[2] - z) ** 2
            if square > limit or (count == room and square >= search.squares[room - 1]):
                continue
            count = min(count + 1, room)
            _insert(search, count - 1, place, square)
            if ties_only:
                least = search.squares[0]
                limit = least + min(TIE_TOLERANCE, RELATIVE_TIE_TOLERANCE * least)
                while search.squares[count - 1] > limit:
                    count -= 1
            elif count == room:
                limit = search.squares[room - 1]
    return count


@inline
def _square_to_box(box: np.ndarray, x: float, y: float, z: float) -> float:
    return (
        max(box[LEAST] - x, x - box[MOST], 0.0) ** 2
        + max(box[LEAST + 1] - y, y - box[MOST + 1], 0.0) ** 2
        + max(box[LEAST + 2] - z, z - box[MOST + 2], 0.0) ** 2
    )


@inline
def _insert(search: Search, slot: int, place: int, square: float) -> None:
    while slot and search.squares[slot - 1] > square:
        search.squares[slot], search.found[slot] = search.squares[slot - 1], search.found[slot - 1]
        slot -= 1
    search.squares[slot], search.found[slot] = square, place
