"""The unit that a tile is made of."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

ENTRY_BYTES = 8  # of a chunk's entry and checksum


class Coder(IntEnum):
    """What a chunk's payload is. The numbers are part of the format."""

    OCTREE = 0
    SCAN = 1
    ORDER = 2
    VALUES = 3
    ZSTD = 4
    RAHT = 5
    RAHT_RLGR = 6
    LVAC = 7
    LOSSY_OCTREE = 8
    UNIFHID = 9
    SWEEP = 10
    RINGS = 11
    SURVEY = 12
    LOSSY_UNIFHID = 13
    LOSSY_SCAN = 14
    MOTION = 15
    RIGID_MOTION = 16
    REPEAT = 17

    @property
    def label(self) -> str:
        """Its name to users."""
        name = "scan" if self in (Coder.SWEEP, Coder.SURVEY) else self.name.lower()
        return name.removeprefix("lossy_").replace("_", "-")


@dataclass(frozen=True)
class Chunk:
    """Codes `fields` (indices into the record type), given the earlier chunks in `reads`."""

    coder: Coder
    fields: tuple[int, ...]
    reads: tuple[int, ...]
    payload: bytes
    learnt: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Not stored: what coding it leaves to the next frame, such as an adapted net.

    Its encoder and its decoder fill in the same.
    """


def bytes_in(chunks: Iterable[Chunk]) -> int:
    """About what they take in a stream."""
    return sum(len(chunk.payload) + ENTRY_BYTES for chunk in chunks)
