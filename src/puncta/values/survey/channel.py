"""One channel while it is coded: its values by turn, its net, and how its guesses have fared.

Each lane follows its own stretch of the records, so row `r - 1` of an array holds the records
before those of row `r`. All guesses count from the previous record's value. A *role* (time, a
position, a measure) writes a mean, four trends, eight candidates for an exact hit, some taps and
some inputs of its own. This module adds each guess's track record, and codes the values.
"""

from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.adapt import is_learning, learn
from puncta.nn.functions import clamp, exp, flush, rough_log2, squash
from puncta.nn.lanes import LANES, Floats, floats, floor, fma, most, where
from puncta.nn.memory import get, get_lane, put, put_lane
from puncta.nn.net import Net, predict
from puncta.nn.samples import Samples, keep
from puncta.stream.range_coder import RangeCoder
from puncta.values.mixture import (
    AT_BOTTOM,
    AT_TOP,
    MEAN,
    SPREAD,
    TREND,
    TRUTH,
    blame_in,
    code_in,
    form_of,
    shape_in,
)

TRENDS, SPIKES, TAP_COUNT = 4, 8, 14
FORM = form_of(TRENDS, SPIKES)
CANDIDATES, TAPS = FORM.candidates, FORM.taps
LESSON_ROWS, OUTPUTS = TAPS + TAP_COUNT, FORM.kernel + TAP_COUNT
HISTORY = 16  # rows before the first, which repeat it
LARGEST_CHANGE = 2.0**40

# The net's inputs. A small net takes only the first 63.
INPUTS, TAP_INPUTS = 96, 81
OWN_INPUTS = 7 + 3 * TRENDS + 3 * SPIKES

# Rows of a channel's notes. The track record is kept twice, and the role says which one applies.
SIZES, SLOW_SIZE = 0, 1 + TRENDS
LAST_MISSES = SLOW_SIZE + 1
HIT_RATES = LAST_MISSES + 1 + TRENDS
LAST_HITS = HIT_RATES + SPIKES
RECORD_ROWS = LAST_HITS + SPIKES
IS_UNUSUAL, IS_KNOWN, MISS, OWN_NOTES = range(2 * RECORD_ROWS, 2 * RECORD_ROWS + 4)
NOTE_ROWS = OWN_NOTES + 64
QUICK, SLOW, LOG_2 = 0.25, 1 / 24, 0.693147


class Channel(NamedTuple):
    """Arrays by turn have `HISTORY` rows in front."""

    coder: RangeCoder
    net: Net
    samples: Samples
    limit: int
    values: np.ndarray  # by turn
    cells: np.ndarray  # their low 32 bits
    misses: np.ndarray  # by turn, how far off the net's guess was
    lesson: np.ndarray
    mixture: np.ndarray
    notes: np.ndarray
    fits: np.ndarray  # fit, row, lane
    tables: np.ndarray  # what followed each context, shared by the lanes
    masses: np.ndarray
    counts: np.ndarray


@inline
def signed_log(x: Floats) -> Floats:
    size = rough_log2(abs(x) + 1.0)
    return squash(where(x < 0.0, -size, size) * 0.7)


@inline
def log_size(x: Floats) -> Floats:
    return squash(rough_log2(abs(x) + 0.25) * 0.4)


@inline
def rounded(x: Floats) -> Floats:
    return floor(x + 0.5)


@inline
def earlier(cells: np.ndarray, row: int, lag: int) -> Floats:
    """The value `lag` records before `row`, counted from the previous one."""
    return floats(get(cells, row - lag) - get(cells, row - 1))


@inline
def tracked(notes: np.ndarray, row: int) -> Floats:
    return where(get(notes, IS_UNUSUAL), get(notes, RECORD_ROWS + row), get(notes, row))


@inline
def track(notes: np.ndarray, row: int, value: Floats, rate: float) -> None:
    before, is_unusual = tracked(notes, row), get(notes, IS_UNUSUAL)
    after = where(get(notes, IS_KNOWN), before, flush(fma(value - before, rate, before)))
    put(notes, row, where(is_unusual, get(notes, row), after))
    put(notes, RECORD_ROWS + row, where(is_unusual, after, get(notes, RECORD_ROWS + row)))


@inline
def usual_miss(notes: np.ndarray) -> Floats:
    """About how far off the mean has been of late."""
    return exp((tracked(notes, SIZES) + tracked(notes, SLOW_SIZE)) * (LOG_2 / 2))


@inline
def settle(channel: Channel, mean: Floats, expected: Floats) -> Floats:
    """Set the mean and its spread, given any miss that is expected. Gives 1 over the spread."""
    usual = usual_miss(channel.notes)
    spread = where(expected > 0.0, exp(rough_log2(usual * (expected + 0.3)) * (LOG_2 / 2)), usual)
    put(channel.lesson, MEAN, flush(clamp(mean, LARGEST_CHANGE)))
    put(channel.lesson, SPREAD, spread)
    return 1.0 / spread


@inline
def put_all(array: np.ndarray, first: int, values: tuple[Floats, ...]) -> None:
    for value in values:
        put(array, first, flush(value))
        first += 1


@inline
def put_trends(lesson: np.ndarray, trends: tuple[Floats, ...]) -> None:
    for trend in range(TRENDS):
        put(lesson, TREND + 2 * trend, flush(clamp(trends[trend], LARGEST_CHANGE)))


@kernel
def summarise(
    notes: np.ndarray, lesson: np.ndarray, misses: np.ndarray, row: int, inputs: np.ndarray
) -> None:
    """Write the inputs that all roles share."""
    mean, spread = get(lesson, MEAN), get(lesson, SPREAD)
    scale, size = 1.0 / spread, rough_log2(spread)
    put(inputs, 0, log_size(spread))
    put(inputs, 1, squash((tracked(notes, SIZES) - size) * 0.5))
    put(inputs, 2, squash((tracked(notes, SLOW_SIZE) - size) * 0.5))
    put(inputs, 3, signed_log(tracked(notes, LAST_MISSES) * scale))
    put(inputs, 4, abs(signed_log(get(misses, row - 1) * scale)))
    put(inputs, 5, abs(signed_log(get(misses, row - 2) * scale)))
    put(inputs, 6, get(notes, IS_UNUSUAL))
    for trend in range(TRENDS):
        own_size, at = tracked(notes, SIZES + 1 + trend), 7 + 3 * trend
        put(lesson, TREND + 2 * trend + 1, exp(own_size * LOG_2))
        put(inputs, at, signed_log((get(lesson, TREND + 2 * trend) - mean) * scale))
        put(inputs, at + 1, squash((own_size - size) * 0.5))
        put(inputs, at + 2, abs(signed_log(tracked(notes, LAST_MISSES + 1 + trend) * scale)))
    for spike in range(SPIKES):
        at = 7 + 3 * TRENDS + 3 * spike
        put(inputs, at, abs(signed_log((get(lesson, CANDIDATES + spike) - mean) * scale)))
        put(inputs, at + 1, tracked(notes, HIT_RATES + spike) * 2.0)
        put(inputs, at + 2, tracked(notes, LAST_HITS + spike))
    for tap in range(TAP_COUNT):
        bounded = flush(squash(get(lesson, TAPS + tap) * scale * 0.5))
        put(lesson, TAPS + tap, bounded * spread * 2.0)
        put(inputs, TAP_INPUTS + tap, bounded)


@kernel
def review(notes: np.ndarray, lesson: np.ndarray, steps: int) -> None:
    """Add the values just coded to the track record."""
    truth, early = get(lesson, TRUTH), 1 / steps
    for guess in range(1 + TRENDS):
        miss = flush(truth - get(lesson, TREND + 2 * guess - 2 if guess else MEAN))
        size = rough_log2(abs(miss) + 0.3)
        track(notes, SIZES + guess, size, max(QUICK, early))
        track(notes, LAST_MISSES + guess, miss, 1.0)
        if not guess:
            track(notes, SLOW_SIZE, size, max(SLOW, early))
            put(notes, MISS, miss)
    for spike in range(SPIKES):
        hit = truth == get(lesson, CANDIDATES + spike)
        track(notes, HIT_RATES + spike, hit, max(2 * SLOW, early))
        track(notes, LAST_HITS + spike, hit, 0.6)


@inline
def code_row(channel: Channel, row: int, active: int) -> None:
    """Code the first `active` lanes. The others, and those known, repeat the previous record."""
    net, lesson, mixture, values = channel.net, channel.lesson, channel.mixture, channel.values
    predict(net)
    shape_in(FORM, net, lesson, mixture)
    if channel.limit <= LANES:
        put(mixture, FORM.width, 1.0)
    for lane in range(LANES):
        turn = np.uint64(row * LANES + lane)
        base, change = values[turn - np.uint64(LANES)], 0
        if lane >= active:
            put_lane(channel.notes, IS_KNOWN, lane, 1)
        if not get_lane(channel.notes, IS_KNOWN, lane):
            span, scratch = (-base, channel.limit - base), (channel.masses, channel.counts)
            value = values[turn] - base
            change = code_in(FORM, channel.coder, lesson, mixture, lane, span, value, scratch)
        values[turn] = channel.cells[turn] = base + change
        put_lane(lesson, TRUTH, lane, change)
        put_lane(lesson, AT_BOTTOM, lane, base + change == 0)
        put_lane(lesson, AT_TOP, lane, base + change == channel.limit - 1)
    is_known, truth = get(channel.notes, IS_KNOWN), get(lesson, TRUTH)
    miss = flush(clamp(truth - get(mixture, FORM.guess), LARGEST_CHANGE))
    put(channel.misses, row, where(is_known + int(row == HISTORY), 0.0, miss))
    # Where every part is sure to be right, there is nothing to learn.
    for at in AT_BOTTOM, AT_TOP:
        put(lesson, at, most(get(lesson, at), is_known))
    for at in range(CANDIDATES, TAPS):
        put(lesson, at, where(is_known, truth, get(lesson, at)))
    if row > HISTORY:
        keep(channel.samples, net, lesson)
        if is_learning(net):
            blame_in(FORM, net, lesson, mixture)
            learn(net)
    else:
        for before in range(HISTORY):
            put(channel.cells, before, get(channel.cells, row))
