"""A range coder that knows nothing of models.

Each call both encodes and decodes: it takes the symbol, which a decoder ignores, and returns it.
So a coder is written once. Any bytes decode to something, and reading past the end gives zeros.
"""

from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel

PRECISION = 22  # bits of a probability; float32 holds such counts exactly
TOTAL = 1 << PRECISION
WINDOW, WORD = 62, 32  # bits of state, and bits moved at a time
SPARE = WINDOW - WORD
LOW, RANGE, POSITION = range(3)
COUNTER_LIMIT, COUNTER_BITS = 255, 8


class RangeCoder(NamedTuple):
    """In a decoder, `state[LOW]` is how far the code lies above the bottom of the range."""

    words: np.ndarray
    state: np.ndarray
    decoding: bool


def new_encoder() -> RangeCoder:
    """An encoder, to be given `with_room` before use."""
    return RangeCoder(np.empty(1, np.uint32), np.array([0, 1 << WINDOW, 0], np.int64), False)


def new_decoder(payload: bytes) -> RangeCoder:
    words = np.frombuffer(payload + bytes(-len(payload) % 4 + 8), ">u4").astype(np.uint32)
    code = int(words[0]) << SPARE | int(words[1]) >> WORD - SPARE
    return RangeCoder(words, np.array([code, 1 << WINDOW, 1], np.int64), True)


def with_room(coder: RangeCoder, symbols: int) -> RangeCoder:
    """The same coder, able to take `symbols` more at the worst odds."""
    used = int(coder.state[POSITION])
    needed = used + symbols * (PRECISION + 1) // WORD + 3
    if coder.decoding or needed <= len(coder.words):
        return coder
    words = np.empty(needed, np.uint32)
    words[:used] = coder.words[:used]
    return coder._replace(words=words)


def finish(coder: RangeCoder) -> bytes:
    """The payload: the shortest run of bytes that, followed by zeros, lies in the range."""
    low, width, used = map(int, coder.state)
    code = int.from_bytes(coder.words[:used].astype(">u4").tobytes())
    unit = 1 << width.bit_length() - 1
    code = (code << WINDOW) + -(-low // unit) * unit
    return (code >> SPARE).to_bytes(4 * used + 4).rstrip(b"\0")


def bits_used(coder: RangeCoder) -> int:
    return WORD * int(coder.state[POSITION]) + WINDOW + 1 - int(coder.state[RANGE]).bit_length()


@inline
def narrow(coder: RangeCoder, start: int, width: int) -> None:
    words, state = coder.words, coder.state
    low = state[LOW] - start if coder.decoding else state[LOW] + start
    if width < 1 << SPARE:
        at = state[POSITION]
        state[POSITION] = at + 1
        if coder.decoding:
            last = len(words) - 1
            pair = np.int64(words[min(at, last)]) << WORD | np.int64(words[min(at + 1, last)])
            low = low << WORD | pair >> WORD - SPARE & 0xFFFFFFFF
        else:
            carry = low >> SPARE
            words[at] = 0
            while carry:
                carry += np.int64(words[at])
                words[at] = carry & 0xFFFFFFFF
                carry >>= WORD
                at -= 1
            low = (low & (1 << SPARE) - 1) << WORD
        width <<= WORD
    state[LOW], state[RANGE] = low, width


@inline
def code_bit(coder: RangeCoder, chance: int, bit: int) -> int:
    """Code a bit that is 1 with odds `chance` in TOTAL, from 1 to TOTAL - 1."""
    width = coder.state[RANGE]
    split = (width >> PRECISION) * chance
    if coder.decoding:
        bit = int(coder.state[LOW] < split)
    zero = bit - 1
    narrow(coder, split & zero, split + (width - 2 * split & zero))
    return bit


@inline
def peek(coder: RangeCoder) -> int:
    """The count, under TOTAL, whose span a decoder must pass to `code_span`."""
    unit = np.uint64(coder.state[RANGE] >> PRECISION)
    return min(int(np.int64(np.uint64(coder.state[LOW]) // unit)), TOTAL - 1)


@inline
def code_span(coder: RangeCoder, start: int, end: int) -> None:
    unit = coder.state[RANGE] >> PRECISION
    width = unit * (end - start) if end < TOTAL else coder.state[RANGE] - unit * start
    narrow(coder, unit * start, width)


@inline
def code_uniform(coder: RangeCoder, count: int, value: int) -> int:
    """Code one of `count` equally likely values. It takes a symbol's room for each 16 bits."""
    shift, result = 0, 0
    while (count - 1) >> shift >> 16:
        shift += 16
    while shift >= 0:
        choices = min(((count - 1 - result) >> shift) + 1, 1 << 16)
        unit = coder.state[RANGE] // choices
        digit = min(coder.state[LOW] // unit, choices - 1) if coder.decoding else value >> shift
        digit &= 0xFFFF
        last = digit == choices - 1
        narrow(coder, unit * digit, coder.state[RANGE] - unit * digit if last else unit)
        result |= digit << shift
        shift -= 16
    return result


@kernel
def code_choice(coder: RangeCoder, count: int, value: int) -> int:
    return code_uniform(coder, count, value)


@kernel
def code_flag(coder: RangeCoder, chance: int, bit: int) -> int:
    return code_bit(coder, chance, bit)


def new_counters(shape: int | tuple[int, ...]) -> np.ndarray:
    """Adaptive odds for `code_counted`: a chance, and below it how often it was used."""
    return np.full(shape, TOTAL // 2 << COUNTER_BITS, np.int32).ravel()


@inline
def code_counted(coder: RangeCoder, counters: np.ndarray, context: int, bit: int) -> int:
    chance, uses = counters[context] >> COUNTER_BITS, counters[context] & COUNTER_LIMIT
    bit = code_bit(coder, chance, bit)
    chance += ((TOTAL - 2) * bit + 1 - chance) // (uses + 2)
    counters[context] = chance << COUNTER_BITS | min(uses + 1, COUNTER_LIMIT)
    return bit


@inline
def code_symbol(
    coder: RangeCoder, counters: np.ndarray, context: int, bits: int, value: int
) -> int:
    """Code a value of `bits` bits. Each context takes 2 ** bits counters."""
    node = 1
    for place in range(bits - 1, -1, -1):
        node = 2 * node + code_counted(
            coder, counters, (context << bits) + node, value >> place & 1
        )
    return node - (1 << bits)
