"""Malvar's adaptive run-length Golomb-Rice code (RLGR), for integers that are mostly zero.

As with the range coder, one traversal both encodes and decodes, and any bytes decode to something.
"""

from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel

SCALE = 4  # both parameters adapt in quarters
UP_SINGLE, DOWN_SINGLE, UP_RUN, DOWN_RUN = 3, 1, 2, 1
MOST_RUN_BITS, MOST_RICE_BITS = 24, 56
ESCAPE, WORD = 32, 64  # after so long a prefix, the value follows whole
MOST_BYTES = (1 + MOST_RUN_BITS + ESCAPE + WORD + 7) // 8  # for one value
POSITION, RICE = range(2)


class Bits(NamedTuple):
    data: np.ndarray
    state: np.ndarray
    decoding: bool


def encode(values: np.ndarray) -> bytes:
    signed = np.ascontiguousarray(values, np.int64)
    bits = new_bits(np.zeros(MOST_BYTES * len(signed), np.uint8), False)
    code_values(bits, signed << 1 ^ signed >> WORD - 1)
    return bits.data[: (bits.state[POSITION] + 7) // 8].tobytes().rstrip(b"\0")


def decode(payload: bytes, count: int) -> np.ndarray:
    folded = np.zeros(count, np.int64)
    code_values(new_bits(np.frombuffer(payload, np.uint8).copy(), True), folded)
    return (folded.view(np.uint64) >> 1).view(np.int64) ^ -(folded & 1)


def new_bits(data: np.ndarray, decoding: bool) -> Bits:
    return Bits(data, np.array([0, 2 * SCALE], np.int64), decoding)


@inline
def code_bits(bits: Bits, count: int, value: int) -> int:
    result, at = 0, bits.state[POSITION]
    for place in range(count - 1, -1, -1):
        if at >> 3 < len(bits.data):
            if not bits.decoding:
                bits.data[at >> 3] |= (value >> place & 1) << 7 - (at & 7)
            result |= (np.int64(bits.data[at >> 3]) >> 7 - (at & 7) & 1) << place
        at += 1
    bits.state[POSITION] = at
    return result


@inline
def code_rice(bits: Bits, value: int) -> int:
    """A negative value stands for one of 2 ** 63 or more."""
    rice, prefix = bits.state[RICE], 0
    shift = rice // SCALE
    while prefix < ESCAPE and code_bits(bits, 1, np.int64(value < 0 or value >> shift > prefix)):
        prefix += 1
    change = -2 if prefix == 0 else 0 if prefix == 1 else prefix + 1
    bits.state[RICE] = min(max(rice + change, 0), MOST_RICE_BITS * SCALE)
    if prefix == ESCAPE:
        return code_bits(bits, WORD, value)
    return prefix << shift | code_bits(bits, shift, value)


@kernel
def code_values(bits: Bits, values: np.ndarray) -> None:
    at, sparseness = 0, 0
    while at < len(values):
        run_bits = sparseness // SCALE
        if not run_bits:
            values[at] = code_rice(bits, values[at])
            sparseness = max(sparseness + (-DOWN_SINGLE if values[at] else UP_SINGLE), 0)
            at += 1
            continue
        run, longest = 0, min(1 << run_bits, len(values) - at)
        while run < longest and not values[at + run]:
            run += 1
        if code_bits(bits, 1, np.int64(run < longest)):
            at = min(at + code_bits(bits, run_bits, run), len(values) - 1)
            values[at] = code_rice(bits, values[at] - 1) + 1
            at, sparseness = at + 1, sparseness - DOWN_RUN
        else:
            at, sparseness = at + longest, min(sparseness + UP_RUN, MOST_RUN_BITS * SCALE)
