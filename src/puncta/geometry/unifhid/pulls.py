"""A cloud as a soft field at each child of the decoded nodes.

A reference frame is never quite in place, so whether it fills a child says less than by how much
it does, or by how little it misses. A lane is one child under one window.
"""

import numpy as np

from puncta.geometry.neighbourhood import AROUND, CORNERS
from puncta.geometry.unifhid.source import Tree, View, child_of
from puncta.jit import inline, kernel
from puncta.nn.functions import clamp
from puncta.nn.lanes import LANES, aligned, floats, fma, least, lowest_bit, most, sqrt, where
from puncta.nn.memory import get, put

PULL_INPUTS = 4 * LANES
SHARPNESS = 1.6, 0.5, 0.12, 0  # of three round windows. The fourth is the child's own cube
WINDOWS = np.array([*np.tile(CORNERS.T, 4), np.repeat(SHARPNESS, 8)], np.float32)
CELLS = 2 * AROUND[:, None] + CORNERS
ADJOINING = np.packbits(((CELLS >= -1) & (CELLS <= 2)).all(axis=2), 1, "little")[:, 0]
"""For each node around, its children that touch the middle one."""
MOST_SPOTS = 8 * 4**3
FAINT, FAR = 1e-6, 1.5


def pulls_of(view: View, rows: slice, is_fine: bool) -> np.ndarray:
    """By node: the mass under each window, then the way to its middle along x, y and z.

    In place of a way, the cube has how far the cloud reaches into it, on two scales, and whether
    it does. With `is_fine` the cloud is taken a level below the children, if it has one.
    """
    tree, twins = view.tree, view.twins[rows]
    children = tree.starts[view.depth + 2] - tree.starts[view.depth + 1]
    pulls, spots = aligned((len(twins), PULL_INPUTS), blank=False), np.empty((MOST_SPOTS, 4), "f4")
    options = float(children / tree.centres[1, 3]), is_fine and view.depth + 1 < tree.depth
    find_pulls(tree, twins, options, (WINDOWS, spots), pulls)
    return pulls


@inline
def list_spots(tree: Tree, twins: np.ndarray, is_fine: bool, spots: np.ndarray) -> int:
    """The means and counts of the cloud's points in and beside a node, from its first child."""
    count = 0
    for offset in range(len(AROUND)):
        mask = np.int64(tree.masks[twins[offset]] & ADJOINING[offset])
        while mask:
            slot, mask = lowest_bit(mask), mask & mask - 1
            child, cell = child_of(tree, twins[offset], slot), CELLS[offset, slot]
            if not is_fine:
                for axis in range(3):
                    spots[count, axis] = np.float32(cell[axis]) + tree.centres[child, axis]
                spots[count, 3] = tree.centres[child, 3]
                count += 1
                continue
            parts, part = np.int64(tree.masks[child]), tree.firsts[child]
            while parts:
                for axis in range(3):
                    within = CORNERS[lowest_bit(parts), axis] + tree.centres[part, axis] - 0.5
                    spots[count, axis] = cell[axis] + within / 2
                spots[count, 3] = tree.centres[part, 3]
                count, part, parts = count + 1, part + 1, parts & parts - 1
    return count


@kernel
def find_pulls(
    tree: Tree,
    twins: np.ndarray,
    options: tuple[float, bool],
    work: tuple[np.ndarray, np.ndarray],
    pulls: np.ndarray,
) -> None:
    (mass_of_point, is_fine), (windows, spots) = options, work
    sharpness = get(windows, 3)
    for node in range(len(twins)):
        mass, gap = floats(0.0), floats(FAR)
        x, y, z = mass, mass, mass
        for at in range(list_spots(tree, twins[node], is_fine, spots)):
            dx, dy = spots[at, 0] - get(windows, 0), spots[at, 1] - get(windows, 1)
            dz = spots[at, 2] - get(windows, 2)
            longest = most(most(abs(dx), abs(dy)), abs(dz))
            fall = 1.0 / fma(fma(dx, dx, fma(dy, dy, dz * dz)), sharpness, 1.0)
            weight = where(sharpness, fall * fall * (fall * fall), longest < 0.5) * spots[at, 3]
            mass, gap = mass + weight, least(gap, longest)
            x, y, z = fma(weight, dx, x), fma(weight, dy, y), fma(weight, dz, z)
        share, reach = 1.0 / (mass + FAINT), 0.5 - gap
        mass = mass * mass_of_point
        put(pulls, 4 * node, 2.0 * sqrt(mass / (mass + 2.0)))
        put(pulls, 4 * node + 1, where(sharpness, x * share, 2.0 * reach))
        put(pulls, 4 * node + 2, where(sharpness, y * share, clamp(8.0 * reach, 1.0)))
        put(pulls, 4 * node + 3, where(sharpness, z * share, (reach > 0.0) - 0.5))
