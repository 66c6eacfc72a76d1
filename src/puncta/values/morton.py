"""Morton codes: the bits of three coordinates interleaved, with x highest."""

import numpy as np

from puncta.jit import inline, kernel

MORTON_BITS = 21


@inline
def spread(value: int) -> int:
    value = (value | value << 32) & 0x1F00000000FFFF
    value = (value | value << 16) & 0x1F0000FF0000FF
    value = (value | value << 8) & 0x100F00F00F00F00F
    value = (value | value << 4) & 0x10C30C30C30C30C3
    return (value | value << 2) & 0x1249249249249249


@kernel
def interleave_cells(cells: np.ndarray, codes: np.ndarray) -> None:
    for point in range(len(codes)):
        code = 0
        for axis in range(3):
            code = code << 1 | spread(np.int64(cells[axis, point]))
        codes[point] = code


def morton_codes(cells: np.ndarray) -> np.ndarray:
    """From three rows of coordinates under 2 ** 21."""
    codes = np.empty(cells.shape[1], np.int64)
    interleave_cells(np.ascontiguousarray(cells, np.int32), codes)
    return codes


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of int64 keys that are not negative.

    NumPy sorts values with vector code, many times quicker than it sorts indices stably. So each
    pass sorts as many of the key's bits as fit above the index.
    """
    index_bits = len(keys).bit_length()
    room, numbers = 63 - index_bits, np.arange(len(keys))
    order = numbers
    for shift in range(0, int(keys.max(initial=1)).bit_length(), room):
        packed = (keys[order] >> shift if shift else keys) & (1 << room) - 1
        packed <<= index_bits
        packed |= numbers
        packed.sort()
        packed &= (1 << index_bits) - 1
        order = order[packed] if shift else packed
    return order


def run_starts(codes: np.ndarray) -> np.ndarray:
    """Where each value first stands in sorted codes."""
    is_first = np.ones(len(codes), bool)
    is_first[1:] = codes[1:] != codes[:-1]
    return np.flatnonzero(is_first)


def depth_of(codes: np.ndarray) -> int:
    """The levels of an octree over sorted codes."""
    return -(-int(codes[-1]).bit_length() // 3)


def distinct(codes: np.ndarray) -> np.ndarray:
    """Sorted. NumPy's own `unique` hashes first, which takes many times as long."""
    codes = np.sort(codes)
    return codes[run_starts(codes)]
