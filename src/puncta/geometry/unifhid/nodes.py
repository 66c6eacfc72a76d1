"""The decoded nodes of one level, and what the model sees of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from puncta.geometry.neighbourhood import CORNERS, ROW, Level, around_of, below, plane_around, root
from puncta.geometry.unifhid.nearby import NEARBY_INPUTS, NEAREST, describe_nearby, inherit_nearest
from puncta.jit import kernel
from puncta.nn.lanes import LANES, aligned, ints, lane_numbers
from puncta.nn.memory import put

SURROUNDING_INPUTS = 4 * LANES
MIDDLE = sum(0b111 << ROW * row for row in range(3))  # of a plane, once shifted to its corner


@dataclass(frozen=True)
class Nodes:
    level: Level
    around: np.ndarray
    origin: np.ndarray | None
    """In a sparse cloud, where the sensor may have been, in this level's cells."""
    nearest: np.ndarray

    @classmethod
    def root(cls, origin: np.ndarray | None = None) -> Self:
        level = root()
        return cls(level, around_of(level), origin, np.full((1, NEAREST), -1, np.int32))

    def __len__(self) -> int:
        return len(self.level.homes)

    def children(self, masks: np.ndarray) -> "Nodes":
        ends = np.cumsum(np.bitwise_count(masks), dtype=np.int64)
        level = below(self.level.cells, self.around, masks, int(ends[-1]))
        if self.origin is None:
            return Nodes(level, around_of(level), None, self.nearest)
        nearest = np.full((ends[-1], NEAREST), -1, np.int32)
        gaps = np.empty(NEAREST, np.int64)
        inherit_nearest(level.cells, np.append(0, ends), self.nearest, nearest, gaps)
        return Nodes(level, around_of(level), 2 * self.origin, nearest)

    def uncoded(self) -> "Nodes":
        """The same nodes, with their own record of which children have been coded."""
        return replace(self, level=self.level._replace(children=np.zeros_like(self.level.children)))

    @property
    def table(self) -> np.ndarray:
        return self.around[1:]

    def parent_table(self, rows: slice) -> np.ndarray:
        """Each node's parent, at the tap of the slot that it has there."""
        homes = self.level.homes[rows]
        list_parents(homes, table := np.zeros((len(homes), len(CORNERS)), np.uint32))
        return table

    def surroundings(self, rows: slice) -> np.ndarray:
        homes = self.level.homes[rows]
        inputs = aligned((len(homes), SURROUNDING_INPUTS), blank=False)
        describe_surroundings(self.level, homes, inputs)
        return inputs

    def nearby(self, rows: slice) -> np.ndarray:
        inputs = aligned((len(self.nearest[rows]), NEARBY_INPUTS))
        describe_nearby(self.level.cells, self.nearest, rows.start or 0, self.origin, inputs)
        return inputs


@kernel
def list_parents(homes: np.ndarray, table: np.ndarray) -> None:
    for node in range(len(homes)):
        table[node, homes[node] & 7] = homes[node] >> 3


@kernel
def describe_surroundings(level: Level, homes: np.ndarray, inputs: np.ndarray) -> None:
    """Which of the 5x5x5 cells around hold a node, less the outer planes' rims, and its slot."""
    for node in range(len(homes)):
        home = homes[node]
        for plane in range(1, 4):
            put(
                inputs,
                4 * node + plane,
                ints(plane_around(level, home, plane)) >> lane_numbers() & 1,
            )
        first = plane_around(level, home, 0) >> ROW + 1 & MIDDLE
        last = plane_around(level, home, 4) >> ROW + 1 & MIDDLE
        word = first | last << 3 | 1 << 3 * ROW + (home & 7)
        put(inputs, 4 * node, ints(word) >> lane_numbers() & 1)
