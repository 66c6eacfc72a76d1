"""A hash of a file's records, which leads its tail.

Headers in the wild have wrong bounds and counts, and must come back so. The seal tells a writer
whether it has the very points that the header came with, or must work those out afresh.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import xxhash

MARK = b"\x89PNCseal"
SEAL_BYTES = len(MARK) + 8


class Seal:
    def __init__(self) -> None:
        self._hash = xxhash.xxh3_64()

    def add(self, records: np.ndarray | bytes) -> None:
        self._hash.update(np.frombuffer(records, np.uint8).data)

    def watching(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        for block in blocks:
            self.add(block)
            yield block

    def pack(self) -> bytes:
        return MARK + self._hash.digest()
