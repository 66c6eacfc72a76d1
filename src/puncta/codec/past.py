"""A decoded frame, kept for the one after it. The encoder and the decoder build the same."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from puncta.codec.records import joined
from puncta.stream.chunk import Chunk

if TYPE_CHECKING:
    from puncta.values.reference import Reference

MOST_POINTS, MOST_BYTES = 1 << 23, 1 << 28
MOST_TAIL_BLOCKS = 8


class PastTile(NamedTuple):
    records: np.ndarray
    learnt: Mapping[str, Any]

    @classmethod
    def of(cls, records: np.ndarray, chunks: Sequence[Chunk]) -> Self:
        return cls(records, {name: own for chunk in chunks for name, own in chunk.learnt.items()})


def may_be_kept(count: int, dtype: np.dtype) -> bool:
    return 0 < count <= MOST_POINTS and count * dtype.itemsize <= MOST_BYTES


class Past:
    def __init__(self, tiles: Sequence[PastTile], tail: Sequence[bytes]) -> None:
        """`tail` holds the first blocks only."""
        self.tiles, self.tail = tiles, tail

    @cached_property
    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        from puncta.codec.motion import places_of  # loads Numba, which takes 0.4 s

        runs = [tile.records for tile in self.tiles]
        records = joined(runs, runs[0].dtype) if runs[1:] else runs[0]
        return records, places_of(records)

    def reference(self, number: int) -> "Reference":
        """For a tile of the next frame, which goes on from the tile of its `number`."""
        from puncta.values.reference import Reference

        return Reference(*self._whole, self.tiles[min(number, len(self.tiles) - 1)].learnt)
