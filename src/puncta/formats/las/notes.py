"""What a reader found out from beyond the head, and a writer needs before it has the tail."""

import json
from typing import NamedTuple

import numpy as np
import xxhash

from puncta.errors import FormatError

SEAL = b"\x89PNCseal"
SEAL_BYTES = len(SEAL) + 8


class Notes(NamedTuple):
    across: str = ""
    upward: str = ""
    """The units."""
    tail_start: int = 0
    """Where the bytes after the points lay in the source, which its header's offsets assume."""
    nodes: tuple[int, ...] = ()
    """The points in each chunk of a COPC file."""

    def pack(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    @classmethod
    def parse(cls, text: str) -> "Notes":
        try:
            across, upward, tail_start, nodes = json.loads(text)
            return cls(str(across), str(upward), int(tail_start), tuple(map(int, nodes)))
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise FormatError("the notes on the LAS header are damaged") from None


class Seal:
    """A hash of the records, which leads the tail.

    Headers in the wild have wrong bounds and counts, and must come back so. The seal tells a
    writer whether it has the very points that the header came with.
    """

    def __init__(self) -> None:
        self._hash = xxhash.xxh3_64()

    def add(self, records: np.ndarray | bytes) -> None:
        self._hash.update(np.frombuffer(records, np.uint8).data)

    def pack(self) -> bytes:
        return SEAL + self._hash.digest()
