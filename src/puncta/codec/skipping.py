"""What of a tile can be left undecoded when only a part of it is wanted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from puncta.stream.chunk import Coder
from puncta.stream.index import Box
from puncta.stream.parts import ChunkEntry

APART = Coder.RAHT, Coder.RAHT_RLGR, Coder.LVAC, Coder.RINGS
IN_A_ROW = Coder.VALUES, Coder.SURVEY
"""Their chunks count channels from the first, so only the last ones can go."""


def needless(chunks: Sequence[ChunkEntry], wanted: Collection[int]) -> set[int]:
    """`wanted` holds the positions' fields too."""
    needed: set[int] = set()
    begun: set[Coder] = set()
    for number, (coder, fields, reads, _) in reversed([*enumerate(chunks)]):
        is_optional = coder in APART or (coder in IN_A_ROW and coder not in begun)
        if number in needed or not is_optional or any(field in wanted for field in fields):
            needed.update(reads, [number])
            begun.add(coder)
    return set(range(len(chunks))) - needed


@dataclass
class Glance:
    """How closely one tile is looked at."""

    cell: float = 0.0
    """Lossy fields may be this coarse."""
    box: Box = ()
    """In stored units. Outside it, fields may be wrong."""
    is_whole: bool = True
    """Whether all was decoded after all, so that the content's hash can be checked."""

    def sees(self, positions: Sequence[np.ndarray], rows: np.ndarray) -> bool:
        is_seen = len(rows_in(self.box, [column[rows] for column in positions])) > 0
        self.is_whole &= is_seen
        return is_seen


@np.errstate(all="ignore")
def rows_in(box: Box, columns: Sequence[np.ndarray]) -> np.ndarray:
    is_inside, (low, high) = np.ones(len(columns[0]), np.bool_), np.reshape(box, (2, 3))
    for axis, column in enumerate(columns):
        is_inside &= (column >= low[axis]) & (column <= high[axis])
    return np.flatnonzero(is_inside)
