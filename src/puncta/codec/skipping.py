"""Which chunks of a tile can be left unread when only some fields are wanted."""

from collections.abc import Collection, Sequence

from puncta.stream.chunk import Coder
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
