"""Digits that no model can predict: the low bits under a coded integer."""

import numpy as np

from puncta.jit import kernel
from puncta.stream.range_coder import (
    RangeCoder,
    code_counted,
    code_uniform,
    finish,
    new_counters,
    new_decoder,
    new_encoder,
    with_room,
)


@kernel
def code_digits(
    coder: RangeCoder,
    counters: np.ndarray,
    cells: np.ndarray,
    sizes: np.ndarray,
    digits: np.ndarray,
) -> None:
    """Each digit is under its size. Where a cell repeats, its digit may be said to repeat too."""
    repeated = 0
    for row in range(len(digits)):
        if sizes[row] > 1:
            if row and cells[row] == cells[row - 1]:
                same = np.int64(digits[row] == digits[row - 1])
                repeated = code_counted(coder, counters, repeated, same)
                if repeated:
                    digits[row] = digits[row - 1]
                    continue
            digits[row] = code_uniform(coder, sizes[row], digits[row])


def run(coder: RangeCoder, cells: np.ndarray, sizes: np.ndarray | int, digits: np.ndarray) -> None:
    all_sizes = np.broadcast_to(sizes, len(cells)).astype(np.int64)
    code_digits(coder, new_counters(2), cells.astype(np.int64), all_sizes, digits)


def pack_digits(cells: np.ndarray, sizes: np.ndarray | int, digits: np.ndarray) -> bytes:
    coder = with_room(new_encoder(), 5 * len(cells))
    run(coder, cells, sizes, digits.astype(np.int64))
    return finish(coder)


def unpack_digits(cells: np.ndarray, sizes: np.ndarray | int, payload: bytes) -> np.ndarray:
    digits = np.zeros(len(cells), np.int64)
    run(new_decoder(payload), cells, sizes, digits)
    return digits
