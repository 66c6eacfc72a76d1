"""The cubes of space that each hold one latent vector.

Levels are numbered as in the paper, whose clouds have 10 bits an axis: a block of level 30 is one
voxel, and three levels up it has twice the side.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from puncta.attributes.lvac.search import Boxes, Bricks, boxes_of, bricks_of, nearest_to, owners_of
from puncta.attributes.raht.tree import Level, Tree, level_above, splits_of
from puncta.errors import SettingsError
from puncta.stream.wire import damaged
from puncta.values.morton import morton_codes, stable_order

VOXEL_LEVEL = 30
MOST_VOXELS = 2.0**20  # along an axis
APART = 0.9  # the share of distinct positions that must get a voxel of their own
LEAST_VOXEL, GREATEST_VOXEL = 1e-60, 1e60
FIXED_ONE = 1 << 16  # sums over a block are of integers, so that their order cannot matter


class Points(NamedTuple):
    """A cloud's points, block by block."""

    order: np.ndarray
    first: np.ndarray  # of each block, and then the count
    offsets: np.ndarray  # from the block's centre, in sides


def voxels_along(level: int) -> int:
    return 1 << (VOXEL_LEVEL - level) // 3


def voxel_side(positions: np.ndarray) -> float:
    """The largest side that tells the points apart, among doublings of their finest spacing."""
    gaps = np.concatenate([np.diff(np.unique(axis)) for axis in positions.T])
    if not len(gaps):
        return 1.0
    # The median evens out the rounding of a decimal grid that is stored in binary floats.
    finest = float(np.median(gaps[gaps < 1.5 * gaps.min()]))
    side = finest = max(finest, float(positions.max()) / (MOST_VOXELS - 2), LEAST_VOXEL)
    partings = partings_at(positions, side)
    if len(partings) + 1 < APART * len(positions):
        distinct = len(np.unique(positions, axis=0))
        if len(partings) + 1 < APART * distinct:
            raise SettingsError(
                "LVAC cannot tell the points apart, as some lie over a million spacings away: "
                "remove those, or use --attribute-codec raht"
            )
    side *= 2 ** ((int(partings.min()).bit_length() - 1) // 3) if len(partings) else 1
    # A larger voxel also moves the grid, which may put two points together after all.
    while side > finest and len(partings_at(positions, side)) < len(partings):
        side /= 2
    return side


def partings_at(positions: np.ndarray, voxel: float) -> np.ndarray:
    """The bits in which each occupied voxel's Morton code differs from the next one's."""
    keys = np.sort(morton_codes(places_in(positions, voxel, voxel).T))
    partings = keys[1:] ^ keys[:-1]
    return partings[partings > 0]


@np.errstate(all="ignore")
def places_in(positions: np.ndarray, voxel: float, side: float) -> np.ndarray:
    """In units in which the floor is a block's cell. The first voxel is centred on 0."""
    places = positions + voxel / 2
    places /= side
    return places


@dataclass(frozen=True, eq=False)
class Blocks:
    """The occupied blocks of one level, in Morton order."""

    level: int
    voxel: float
    keys: np.ndarray
    cells: np.ndarray
    points: Points

    @classmethod
    def of(cls, positions: np.ndarray, voxel: float, level: int) -> Self:
        """From rows of float64 positions, measured from the cloud's lowest corner."""
        places = places_in(positions, voxel, voxel * voxels_along(level))
        if not (places.min() >= 0 and places.max() <= MOST_VOXELS):
            raise damaged("LVAC's voxels do not fit the positions")
        cells = places.astype(np.int32)
        keys = morton_codes(cells.T)
        order = stable_order(keys)
        keys = keys[order]
        first = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
        offsets = (places - cells - 0.5).astype(np.float32).take(order, axis=0)
        cells = cells.take(order[first[:-1]], axis=0)
        return cls(level, voxel, keys[first[:-1]], cells, Points(order, first, offsets))

    def __len__(self) -> int:
        return len(self.keys)

    def places(self, positions: np.ndarray) -> np.ndarray:
        return places_in(positions, self.voxel, self.voxel * voxels_along(self.level))

    def nearest(self, places: np.ndarray) -> np.ndarray:
        """The block that holds each place, or else the one whose centre is nearest."""
        owners = owners_of(self.bricks, places)
        if (outside := owners < 0).any():
            owners[outside] = nearest_to(self.boxes, places[outside])
        return owners

    def distances(self, positions: np.ndarray) -> np.ndarray:
        """Squared, to the centroid of the nearest block."""
        places = self.places(positions)
        owners = self.nearest(places)
        gaps = places - self.cells[owners] - 0.5 - self.centroids[owners]
        x, y, z = np.square(gaps * (self.voxel * voxels_along(self.level))).T
        return x + y + z

    @cached_property
    def weights(self) -> np.ndarray:
        return np.diff(self.points.first)

    @cached_property
    def block_of_point(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), self.weights)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each block's mean of values that are in the order of `points`."""
        fixed = np.rint(values * FIXED_ONE)
        if len(self) == len(values):
            return (fixed / FIXED_ONE).astype(np.float32, copy=False)
        sums = np.add.reduceat(fixed.astype(np.int64), self.points.first[:-1])
        return (sums / (self.weights * FIXED_ONE)[:, None]).astype(np.float32)

    @cached_property
    def centroids(self) -> np.ndarray:
        return self.means(self.points.offsets)

    @cached_property
    def tree(self) -> Tree:
        """The RAHT tree whose leaves are the blocks, each weighing as much as its points."""
        return self.tree_over(np.arange(len(self)))

    def tree_over(self, rows: np.ndarray) -> Tree:
        weights = np.append(0, self.weights[rows]).astype(np.float32)
        levels = [Level(np.append(-1, self.keys[rows]), weights, np.zeros(0, np.uint32))]
        while len(levels[-1].keys) > 2:
            levels.append(level_above(levels[-1]))
        places = (self.cells.astype(np.float32) + self.centroids).take(rows, axis=0)
        return Tree(levels[::-1], np.arange(len(rows)), places.T)

    @cached_property
    def gains(self) -> np.ndarray:
        """What makes each right child's difference orthonormal: 1 / s in equation 11."""
        splits = map(splits_of, self.tree.levels, self.tree.levels[1:])
        return np.concatenate(
            [np.zeros((0, 1)), *(gain / (1 - share) for _, share, gain in splits)]
        )

    @cached_property
    def bricks(self) -> Bricks:
        return bricks_of(self.keys, self.cells)

    @cached_property
    def boxes(self) -> Boxes:
        return boxes_of(self.cells)


class Pyramid:
    """A cloud's blocks at every level, each found when first needed."""

    def __init__(self, positions: np.ndarray, voxel: float) -> None:
        self.positions, self.voxel = positions, voxel
        self.levels: dict[int, Blocks] = {}

    def __getitem__(self, level: int) -> Blocks:
        if level not in self.levels:
            self.levels[level] = Blocks.of(self.positions, self.voxel, level)
        return self.levels[level]
