"""E57's lowest layer: pages of 1,020 bytes, each followed by its CRC-32C.

A *logical* place counts the content alone, and a *physical* one the checksums too.
"""

import io
import struct
from collections.abc import Iterator
from functools import cache
from typing import IO

import numpy as np

from puncta.errors import FormatError

HEADER = struct.Struct("<8sIIQQQQ")
SIGNATURE = b"ASTM-E57"
PAGE, CONTENT = 1024, 1020
BLOCK_PAGES = 1024
CASTAGNOLI = 0x82F63B78
LONGEST_XML = 1 << 24


def physical(place: int) -> int:
    return place // CONTENT * PAGE + place % CONTENT


def logical(place: int) -> int:
    return place // PAGE * CONTENT + place % PAGE


@cache
def _remainders() -> tuple[np.ndarray, np.ndarray]:
    """What 32 steps of division make of each value of a word's low half, and of its high half."""
    halves = np.arange(1 << 16, dtype=np.uint32) << np.array([[0], [16]], np.uint32)
    for _ in range(32):
        halves = halves >> 1 ^ (halves & 1) * np.uint32(CASTAGNOLI)
    return halves[0], halves[1]


def checksums(contents: np.ndarray) -> np.ndarray:
    """Of many pages at once, which are rows of 32-bit words."""
    low, high = _remainders()
    sums = np.full(len(contents), 0xFFFFFFFF, np.uint32)
    for words in contents.T:
        sums ^= words
        sums = low.take(sums & 0xFFFF) ^ high.take(sums >> 16)
    return (~sums).astype(">u4").view("<u4")


class Pages:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, size = file, file.seek(0, io.SEEK_END)
        file.seek(0)
        start = file.read(HEADER.size).ljust(HEADER.size, b"\0")
        signature, major, minor, stated, self._xml, self._xml_size, page = HEADER.unpack(start)
        if signature != SIGNATURE:
            raise FormatError("not an E57 file: it does not start with ASTM-E57")
        if size < max(stated, PAGE):
            raise FormatError(f"cut short after {size:,} of {max(stated, PAGE):,} bytes")
        if (major, page) != (1, PAGE):
            raise FormatError(f"E57 {major}.{minor} with pages of {page:,} bytes is not known")
        self.size = stated // PAGE * CONTENT
        self._held: tuple[int, bytes] = (-1, b"")

    def xml(self) -> bytes:
        if self._xml_size > LONGEST_XML:
            raise FormatError(f"an E57 file's XML may take at most {LONGEST_XML >> 20} MB")
        return self.read(logical(self._xml), self._xml_size)

    def read(self, start: int, size: int) -> bytes:
        return b"".join(self.blocks(start, size))

    def blocks(self, start: int, size: int) -> Iterator[bytes]:
        if min(start, size) < 0 or start + size > self.size:
            raise FormatError("cut short or damaged: a section lies beyond the end")
        while size:
            number, within = divmod(start, BLOCK_PAGES * CONTENT)
            piece = self._block(number)[within : within + size]
            start, size = start + len(piece), size - len(piece)
            yield piece

    def _block(self, number: int) -> bytes:
        if self._held[0] != number:
            first = number * BLOCK_PAGES
            self._file.seek(first * PAGE)
            data = self._file.read(min(BLOCK_PAGES, self.size // CONTENT - first) * PAGE)
            pages = np.frombuffer(data, "<u4").reshape(-1, PAGE // 4)
            for page in np.flatnonzero(checksums(pages[:, :-1]) != pages[:, -1]):
                raise FormatError(f"damaged: page {first + page:,} fails its checksum")
            self._held = number, pages[:, :-1].tobytes()
        return self._held[1]


def write_pages(file: IO[bytes], draft: IO[bytes], xml: bytes) -> None:
    """`draft` holds room for the header and the binary sections, and stands at their end."""
    start = draft.tell()
    draft.write(xml + bytes(-(start + len(xml)) % CONTENT))
    size = physical(draft.tell())
    draft.seek(0)
    draft.write(HEADER.pack(SIGNATURE, 1, 0, size, physical(start), len(xml), PAGE))
    draft.seek(0)
    while data := draft.read(BLOCK_PAGES * CONTENT):
        contents = np.frombuffer(data, "<u4").reshape(-1, CONTENT // 4)
        file.write(np.column_stack([contents, checksums(contents)]).tobytes())
