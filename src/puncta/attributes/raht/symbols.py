"""Rounds a batch's residuals by rate and distortion, and codes them.

A symbol is a size and a sign. Sizes fall in groups, two to an octave, and the net gives the odds
of climbing past each group.
"""

import numpy as np

from puncta.attributes.raht.lessons import OWN_ROWS, WEIGHT
from puncta.jit import inline, kernel
from puncta.nn.functions import LOG2_E, exp, flush, rough_log2, sigmoid
from puncta.nn.lanes import (
    Floats,
    count_bits,
    floats,
    floor,
    fma,
    ints,
    least,
    mask_of,
    most,
    most_of,
    where,
)
from puncta.nn.memory import get, put
from puncta.nn.net import Net
from puncta.stream.range_coder import TOTAL, RangeCoder, code_bit, code_uniform

GROUPS = np.array([0, 1, *(base << octave for octave in range(23) for base in (2, 3))])
"""The first size of each group."""
LARGEST_SIZE = 2.0**23
MOST_BITS = len(GROUPS) + 2  # binary decisions in one symbol
CLIMBS = SIGN = 15  # the last climb's odds serve all that follow
SYMBOL_OUTPUTS = SIGN + 1
SIZE, NEGATIVE, SYMBOL_ROWS = range(OWN_ROWS, OWN_ROWS + 3)  # of a lesson

SHRINK = 0.04  # of a step: residuals crowd towards zero within their bins
RAREST_STOP = 64  # counts, of TOTAL
LIKELY_GROUPS, BEYOND_LIKELY = 5, 6.0  # that count towards an expected size, and what the rest add


@inline
def bits_against(logit: Floats) -> Floats:
    """-log2(1 - sigmoid(logit)), within 0.01."""
    small = exp(-abs(logit))
    return fma(most(logit, 0.0), LOG2_E, small * fma(small, fma(small, 0.156, -0.577), 1.421))


@kernel
def choose_symbols(net: Net, lesson: np.ndarray, row: int, price: float) -> None:
    """Round the lesson's `row` up, down or to zero. `price` is that of a bit, in squared steps."""
    residual = get(lesson, row) * get(lesson, WEIGHT)
    size = least(abs(residual), LARGEST_SIZE)
    put(lesson, NEGATIVE, residual < 0.0)
    put(lesson, SIZE, 0.0)
    if not mask_of(size > 0.4):
        return
    logit, lower = get(net.units, net.output), floor(size + SHRINK)
    best, chosen = fma(bits_against(logit), price, size * size), floats(0.0)
    sign_logit = get(net.units, net.output + SIGN)
    climbed = bits_against(-logit) + bits_against(where(residual < 0.0, -sign_logit, sign_logit))
    group, top = 1, most_of(lower) + 1
    while GROUPS[group] <= top:
        logit = get(net.units, net.output + min(group, CLIMBS - 1))
        stop = bits_against(logit)
        for option in lower, lower + 1.0:
            miss = size + SHRINK - option
            cost = fma(climbed + stop + max(group // 2 - 1, 0), price, miss * miss)
            wins = (option >= GROUPS[group]) * (option < GROUPS[group + 1]) * (cost < best)
            best, chosen = where(wins, cost, best), where(wins, option, chosen)
        climbed += fma(logit, -LOG2_E, stop)
        group += 1
    put(lesson, SIZE, chosen * get(lesson, WEIGHT))


@inline
def find_chances(net: Net, chances: np.ndarray, rows: int) -> None:
    for row in range(rows):
        chance = sigmoid(get(net.units, net.output + row)) * TOTAL
        put(chances, row, ints(least(most(chance, 1.0), TOTAL - RAREST_STOP)))


@kernel
def code_size(coder: RangeCoder, chances: np.ndarray, lane: int, size: int) -> int:
    """Code a size that is known not to be zero."""
    group = 1
    while group < len(GROUPS) - 2:
        climbs = np.int64(size >= GROUPS[group + 1])
        if not code_bit(coder, chances[min(group, CLIMBS - 1), lane], climbs):
            break
        group += 1
    first, count = GROUPS[group], GROUPS[group + 1] - GROUPS[group]
    return first + code_uniform(coder, count, size - first) if count > 1 else first


@kernel
def code_symbols(coder: RangeCoder, net: Net, lesson: np.ndarray, chances: np.ndarray) -> None:
    """Code the lesson's symbols. Decoding fills them in, and encoding reads them."""
    find_chances(net, chances, 1)
    if coder.decoding:
        put(lesson, SIZE, 0.0)
    all_zero = True
    for lane in range(count_bits(mask_of(get(lesson, WEIGHT)))):
        if code_bit(coder, chances[0, lane], np.int64(lesson[SIZE, lane] > 0)):
            if all_zero:
                find_chances(net, chances, SYMBOL_OUTPUTS)
            all_zero, sign = False, np.int64(lesson[NEGATIVE, lane])
            lesson[SIZE, lane] = code_size(coder, chances, lane, np.int64(lesson[SIZE, lane]))
            lesson[NEGATIVE, lane] = code_bit(coder, chances[SIGN, lane], sign)


@inline
def decoded_residual(lesson: np.ndarray) -> Floats:
    size = most(get(lesson, SIZE) - SHRINK, 0.0)
    return where(get(lesson, NEGATIVE) * size, -size, size)


@inline
def expected_size(net: Net) -> Floats:
    size = floats(BEYOND_LIKELY)
    for group in range(LIKELY_GROUPS - 1, -1, -1):
        size = fma(size, sigmoid(get(net.units, net.output + group)), np.float32(group > 0))
    return size


@inline
def blame_symbols(net: Net, lesson: np.ndarray) -> None:
    """Write the gradient of the code length with respect to the symbols' logits."""
    size = get(lesson, SIZE)
    for row in range(SYMBOL_OUTPUTS):
        if row == SIGN:
            tried, taken = size > 0.0, get(lesson, NEGATIVE) * (size > 0.0)
        elif row == CLIMBS - 1:
            taken = floor(2 * rough_log2(most(size / GROUPS[row], 1.0)))
            tried = taken + (size >= GROUPS[row])
        else:
            tried, taken = size >= GROUPS[row], size >= GROUPS[row + 1]
        error = sigmoid(get(net.units, net.output + row)) * tried - taken
        put(net.errors, net.output + row, flush(error * get(lesson, WEIGHT)))
