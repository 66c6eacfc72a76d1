"""How many points share each cell of an octree."""

import numpy as np

from puncta.jit import kernel
from puncta.nn.lanes import bit_length
from puncta.stream.range_coder import (
    RangeCoder,
    code_counted,
    code_uniform,
    new_counters,
    with_room,
)

SIZES = 32  # a count is its number of bits, in unary, then the bits under the top one
CROWDS, SIBLINGS = 12, 9


@kernel
def code_counts(
    coder: RangeCoder, counters: np.ndarray, cells: np.ndarray, counts: np.ndarray
) -> None:
    """Cells with many siblings, and those after crowded ones, tend to be crowded."""
    crowd, end, siblings = 0, 0, 0
    for cell in range(len(counts)):
        if cell == end:
            while end < len(counts) and end < cell + 8:
                apart = 0
                for axis in range(3):
                    apart |= cells[axis, end] ^ cells[axis, cell]
                if apart > 1:
                    break
                end += 1
            siblings = end - cell
        context = (min(bit_length(crowd * crowd >> 6), CROWDS - 1) * SIBLINGS + siblings) * SIZES
        size, wanted = 0, bit_length(counts[cell] - 1)
        while size < SIZES - 1 and code_counted(coder, counters, context + size, size < wanted):
            size += 1
        least = 1 << size >> 1
        extra = least + code_uniform(coder, max(least, 1), counts[cell] - 1 - least)
        counts[cell] = extra + 1
        crowd += 16 * min(extra, 64) - (crowd + 3 >> 2)


def code_duplicates(
    coder: RangeCoder, cells: np.ndarray, counts: np.ndarray, points: int
) -> RangeCoder:
    """Decoding fills `counts`, and encoding reads it."""
    coder = with_room(coder, 3 * points)
    code_counts(coder, new_counters((CROWDS, SIBLINGS, SIZES)), cells, counts)
    return coder
