"""The bytes after the points, which the header reaches by their place in the source file."""

from collections.abc import Iterable, Iterator
from typing import IO

from puncta.formats.las.header import Evlr, Head, Key, evlrs_in
from puncta.formats.seal import MARK, SEAL_BYTES
from puncta.formats.source import blocks_between

SPATIAL_INDEX = (b"LAStools", 30)
USER_PLACE = 2  # in a record's own header


class Tail:
    def __init__(self, blocks: Iterable[bytes], spool: IO[bytes], head: Head, start: int) -> None:
        """`start` is where the tail lay in the source."""
        spool.writelines(blocks)
        self.file, self._end = spool, spool.tell()
        spool.seek(0)
        self.seal = seal if (seal := spool.read(SEAL_BYTES)).startswith(MARK) else b""
        self._shift = len(self.seal) - start
        self.size = self._end - len(self.seal)
        self.evlrs_start = self._find(int(head.public["evlrs_start"]))
        count = int(head.public["evlr_count"]) if self.evlrs_start >= 0 else 0
        self.evlrs = list(evlrs_in(spool, self.evlrs_start, count, self._end))
        self._dropped: list[Evlr] = []

    def _find(self, place: int) -> int:
        """Where a place in the source is in `file`, or -1."""
        return place + self._shift if 0 <= place + self._shift - len(self.seal) < self.size else -1

    def holds(self, place: int) -> bool:
        return self._find(place) >= 0

    def read(self, place: int, size: int) -> bytes:
        if not self.holds(place):
            return b""
        self.file.seek(self._find(place))
        return self.file.read(size)

    def strays(self) -> Iterator[bytes]:
        """The bytes outside the extended records, such as points that the header does not count."""
        start = len(self.seal)
        self.file.seek(start + USER_PLACE)
        if self.file.read(len(SPATIAL_INDEX[0])) == SPATIAL_INDEX[0]:  # uncounted before LAS 1.4
            start = next(evlrs_in(self.file, start, 1, self._end)).end
        return self._without(self.evlrs, start)

    def drop(self, keys: Iterable[Key]) -> int:
        """Leave out extended records, and say how many there were."""
        unwanted = set(keys)
        self._dropped = [evlr for evlr in self.evlrs if evlr.key in unwanted]
        return len(self._dropped)

    def offset_of(self, place: int) -> int:
        """How far into the written tail a place in the source comes to lie."""
        found = self._find(place)
        gone = sum(evlr.end - evlr.start for evlr in self._dropped if evlr.end <= found)
        return found - len(self.seal) - gone

    def write(self, file: IO[bytes]) -> None:
        file.writelines(self._without(self._dropped, len(self.seal)))

    def _without(self, evlrs: Iterable[Evlr], start: int) -> Iterator[bytes]:
        for evlr in evlrs:
            yield from blocks_between(self.file, start, max(start, evlr.start))
            start = max(start, evlr.end)
        yield from blocks_between(self.file, start, self._end)
