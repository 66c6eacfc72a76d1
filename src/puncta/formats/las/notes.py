"""What a reader found out from beyond the head, and a writer needs before it has the tail."""

import json
from typing import NamedTuple

from puncta.errors import FormatError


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
