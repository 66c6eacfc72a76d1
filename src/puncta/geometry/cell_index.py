"""Finds cells among sorted Morton codes, through a small table of their blocks of 4x4x4."""

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.lanes import count_bits
from puncta.values.morton import MORTON_BITS, spread

BLOCK, MEMBERS, FIRST = range(3)  # the columns of an index
BLOCK_BITS = 6
MIXER = np.uint64(0x9E3779B97F4A7C15)


@inline
def slot_of(index: np.ndarray, block: int) -> int:
    """Where a block is, or else a free slot. Blocks are stored plus one."""
    slot = int(np.int64(np.uint64(block) * MIXER >> np.uint64(32)) & len(index) - 1)
    while index[slot, BLOCK] != block + 1 and index[slot, BLOCK]:
        slot = slot + 1 & len(index) - 1
    return slot


@kernel
def enter_cells(codes: np.ndarray, index: np.ndarray) -> None:
    for row in range(len(codes) - 1, -1, -1):
        block = codes[row] >> BLOCK_BITS
        slot = slot_of(index, block)
        index[slot, BLOCK], index[slot, FIRST] = block + 1, row
        index[slot, MEMBERS] |= 1 << (codes[row] & 63)


def index_of(codes: np.ndarray) -> np.ndarray:
    """For sorted, distinct codes."""
    blocks = np.count_nonzero((codes[1:] ^ codes[:-1]) >> BLOCK_BITS) + 1
    index = np.zeros((1 << int(3 * blocks).bit_length(), 3), np.int64)
    enter_cells(codes, index)
    return index


@inline
def row_of(index: np.ndarray, code: int) -> int:
    """Where a code stands, or -1."""
    slot, place = slot_of(index, code >> BLOCK_BITS), code & 63
    members = index[slot, MEMBERS]
    row = int(index[slot, FIRST] + count_bits(members & (1 << place) - 1))
    return row if members >> place & 1 else -1


@inline
def part_of(coordinate: int, axis: int) -> int:
    """One axis's bits of a code. A negative coordinate wraps round to the far side."""
    return int(spread(np.int64(coordinate) & (1 << MORTON_BITS) - 1) << 2 - axis)


@kernel
def find_rows(index: np.ndarray, codes: np.ndarray, rows: np.ndarray) -> None:
    last, row = -1, -1
    for at in range(len(codes)):
        if codes[at] != last:
            last, row = codes[at], row_of(index, codes[at])
        rows[at] = row


def rows_in(index: np.ndarray, codes: np.ndarray) -> np.ndarray:
    rows = np.empty(codes.shape, np.int32)
    find_rows(index, codes.ravel(), rows.ravel())
    return rows


def cells_of(codes: np.ndarray) -> np.ndarray:
    """The three rows of coordinates that Morton codes interleave."""
    cells = codes >> np.array([[2], [1], [0]]) & 0x1249249249249249
    for shift, mask in (
        (2, 0x10C30C30C30C30C3),
        (4, 0x100F00F00F00F00F),
        (8, 0x1F0000FF0000FF),
        (16, 0x1F00000000FFFF),
        (32, 0x1FFFFF),
    ):
        cells = (cells | cells >> shift) & mask
    return cells.astype(np.int32)
