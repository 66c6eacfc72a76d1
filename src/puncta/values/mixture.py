"""The distribution of one value: three logistics and a few spikes, shaped by a net's outputs.

Values are counted from the nearest neighbour's. The logistics sit on a weighted sum of *taps*, such
as the other neighbours' values, with the weights from the net, so a prediction scales with the
signal. What falls outside the field's range counts for its end values.

A `Form` gives a mixture more parts. The names that take no form use the plain one.
"""

from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, exp, flush, sigmoid
from puncta.nn.lanes import (
    LANES,
    Floats,
    count_bits,
    floats,
    fma,
    ints,
    lane_numbers,
    least,
    mask_of,
    most,
    where,
)
from puncta.nn.memory import get, get_lane, put
from puncta.nn.net import Net
from puncta.stream.range_coder import TOTAL, RangeCoder, code_span, peek

ON_KERNEL = 2  # logistics that follow the kernel; each other one follows a trend of its own
LOGITS, WEIGHTS = 0, 0
# The first rows of a lesson: all that the loss needs beside the net's outputs.
TRUTH, AT_BOTTOM, AT_TOP, SPREAD, MEAN, TREND, TREND_SPREAD = range(7)


class Form(NamedTuple):
    """How many parts a mixture has, and the rows where each group starts."""

    logistics: int
    spikes: int
    parts: int
    log_scales: int  # of the net's outputs
    shifts: int
    kernel: int
    candidates: int  # of a lesson, after a trend and its spread for each trend
    taps: int
    centres: int  # of a mixture
    sharpness: int
    guess: int
    width: int


def form_of(trends: int, spikes: int) -> Form:
    logistics, candidates = ON_KERNEL + trends, TREND + 2 * trends
    parts = logistics + spikes
    rows = parts, parts + logistics, parts + 2 * logistics
    lesson = candidates, candidates + spikes
    return Form(logistics, spikes, parts, *rows, *lesson, *rows, rows[-1] + 1)


PLAIN = form_of(trends=1, spikes=7)
KERNEL, CANDIDATES, TAPS, GUESS = PLAIN.kernel, PLAIN.candidates, PLAIN.taps, PLAIN.guess
MIXTURE_ROWS = PLAIN.width + 1

KERNEL_GAIN = 0.25
LOG_SCALE_LIMIT, SHIFT_LIMIT, GRADIENT_LIMIT = 12.0, 16.0, 6.0
SMALLEST_SCALE, LARGEST_GUESS = 0.03, 2.0**60
BIN_FLOOR = 1e-6  # mass that every bin has, so that any value can be coded
BINS_PER_SCALE = 2.5
GROWTH = 8


def most_rounds(limit: int) -> int:
    """A bound for `code_in`: bins grow by 3 bits a round, and then shrink by 5."""
    return 3 + limit.bit_length() // 3 + limit.bit_length() // 5


@inline
def spread_of(lesson: np.ndarray, part: int) -> Floats:
    return get(lesson, SPREAD if part < ON_KERNEL else TREND_SPREAD + 2 * (part - ON_KERNEL))


@inline
def shape_in(form: Form, net: Net, lesson: np.ndarray, mixture: np.ndarray) -> None:
    units, out = net.units, net.output
    guess = floats(0.0)
    for tap in range(len(lesson) - form.taps):
        guess = fma(get(units, out + form.kernel + tap), get(lesson, form.taps + tap), guess)
    guess = clamp(fma(guess, KERNEL_GAIN, get(lesson, MEAN)), LARGEST_GUESS)
    top, total = get(units, out), floats(0.0)
    for part in range(1, form.parts):
        top = most(get(units, out + LOGITS + part), top)
    for part in range(form.parts):
        weight = exp(get(units, out + LOGITS + part) - top)
        put(mixture, WEIGHTS + part, weight)
        total += weight
    total = 1.0 / total
    for part in range(form.parts):
        put(mixture, WEIGHTS + part, get(mixture, WEIGHTS + part) * total)
    share, sharp = floats(0.0), floats(0.0)
    for part in range(form.logistics):
        spread = spread_of(lesson, part)
        scale = spread * exp(clamp(get(units, out + form.log_scales + part), LOG_SCALE_LIMIT))
        anchor = guess if part < ON_KERNEL else get(lesson, TREND + 2 * (part - ON_KERNEL))
        centre = fma(clamp(get(units, out + form.shifts + part), SHIFT_LIMIT), spread, anchor)
        put(mixture, form.centres + part, centre)
        put(mixture, form.sharpness + part, 1.0 / (scale + SMALLEST_SCALE))
        share += get(mixture, WEIGHTS + part)
        sharp = fma(get(mixture, WEIGHTS + part), get(mixture, form.sharpness + part), sharp)
    put(mixture, form.guess, guess)
    put(mixture, form.width, least(most(share / (sharp * BINS_PER_SCALE), 1.0), 2.0**55))


@inline
def mass_below(
    form: Form, lesson: np.ndarray, mixture: np.ndarray, lane: int, edges: Floats
) -> Floats:
    """For one point, the chance of a value under each edge. It never falls as the edge rises."""
    mass = floats(0.0)
    for part in range(form.logistics):
        distance = edges - (get_lane(mixture, form.centres + part, lane) + np.float32(0.5))
        below = sigmoid(distance * get_lane(mixture, form.sharpness + part, lane))
        mass = fma(below, get_lane(mixture, WEIGHTS + part, lane), mass)
    for spike in range(form.spikes):
        weight = get_lane(mixture, WEIGHTS + form.logistics + spike, lane)
        mass = where(edges > get_lane(lesson, form.candidates + spike, lane), mass + weight, mass)
    return least(mass, 1.0)


@inline
def code_in(
    form: Form,
    coder: RangeCoder,
    lesson: np.ndarray,
    mixture: np.ndarray,
    lane: int,
    span: tuple[int, int],
    value: int,
    scratch: tuple[np.ndarray, np.ndarray],
) -> int:
    """Code a value in the half-open `span`, by picking one of 32 bins until one value is left.

    The first bins lie around the guess, and the outer two reach to the ends of the span.
    """
    (low, high), (masses, counts) = span, scratch
    step = int(get_lane(mixture, form.width, lane))
    start = int(get_lane(mixture, form.guess, lane)) - step * (LANES // 2)
    start = max(min(start, high - step * LANES), low)
    mass_low, mass_high = np.float32(0), np.float32(1)
    numbers = floats(lane_numbers())
    while high - low > 1:
        mass = mass_below(form, lesson, mixture, lane, fma(numbers, step, start))
        bins = LANES if high - start > step * (LANES - 1) else (high - start - 1) // step + 1
        mass = where(numbers > 0, least(most(mass, mass_low), mass_high), mass_low)
        mass = where(numbers < bins, mass, mass_high)
        scale = np.float32(TOTAL) / (mass_high - mass_low + np.float32(LANES * BIN_FLOOR))
        cumulative = ints(fma(numbers, BIN_FLOOR, mass - mass_low) * scale)
        put(masses, 0, mass)
        put(counts, 0, cumulative)
        if coder.decoding:
            chosen = min(count_bits(mask_of(cumulative <= peek(coder))), bins) - 1
        else:
            offset = max(value - start, 0)
            chosen = min(offset if step == 1 else offset // step, bins - 1)
        is_last = chosen == bins - 1
        end = TOTAL if is_last else get_lane(counts, 0, chosen + 1)
        code_span(coder, get_lane(counts, 0, chosen), end)
        if step == 1 and 0 < chosen < LANES - 1:  # the usual case
            return start + chosen
        if chosen:
            low, mass_low = start + step * chosen, masses[chosen]
        if not is_last:
            high, mass_high = start + step * (chosen + 1), masses[chosen + 1]
        step = min(step * GROWTH, (high - low + LANES - 1) >> 5)
        start = low if chosen else max(high - step * LANES, low)
    return low


@inline
def blame_in(form: Form, net: Net, lesson: np.ndarray, mixture: np.ndarray) -> None:
    """Write the gradient of the code length with respect to the net's outputs."""
    errors, out = net.errors, net.output
    truth, total = get(lesson, TRUTH), floats(0.0)
    at_bottom, at_top = get(lesson, AT_BOTTOM), get(lesson, AT_TOP)
    for part in range(form.logistics):
        sharpness = get(mixture, form.sharpness + part)
        distance, half = (truth - get(mixture, form.centres + part)) * sharpness, sharpness * 0.5
        upper, lower = distance + half, distance - half
        under = where(at_top, 1.0, sigmoid(upper))
        over = where(at_bottom, 1.0, sigmoid(-lower))
        # The bin's mass is under * over * narrow, which does not cancel as a difference would.
        narrow = where(sharpness < 0.25, sharpness / (1.0 + half), 1.0 - exp(-sharpness))
        narrow = where(at_top + at_bottom, 1.0, narrow)
        mass = most(under * over * narrow, 1e-25) * get(mixture, WEIGHTS + part)
        by_scale = upper * (1.0 - under) - lower * (1.0 - over) + sharpness * (1.0 / narrow - 1.0)
        put(errors, out + LOGITS + part, mass)
        put(errors, out + form.log_scales + part, by_scale * (1.0 - sharpness * SMALLEST_SCALE))
        put(errors, out + form.shifts + part, (over - under) * sharpness)
        total += mass
    for spike in range(form.spikes):
        hit = truth == get(lesson, form.candidates + spike)
        mass = hit * get(mixture, WEIGHTS + form.logistics + spike)
        put(errors, out + LOGITS + form.logistics + spike, mass)
        total += mass
    total, by_guess = 1.0 / total, floats(0.0)
    for part in range(form.parts):
        share = get(errors, out + LOGITS + part) * total
        put(errors, out + LOGITS + part, flush(get(mixture, WEIGHTS + part) - share))
        if part < form.logistics:
            share = flush(share)
            by_centre = share * get(errors, out + form.shifts + part)
            by_scale = share * get(errors, out + form.log_scales + part)
            put(errors, out + form.log_scales + part, limited(by_scale))
            put(errors, out + form.shifts + part, limited(by_centre * spread_of(lesson, part)))
            if part < ON_KERNEL:
                by_guess = fma(by_centre, KERNEL_GAIN, by_guess)
    for tap in range(len(lesson) - form.taps):
        put(errors, out + form.kernel + tap, limited(by_guess * get(lesson, form.taps + tap)))


@inline
def limited(gradient: Floats) -> Floats:
    return flush(clamp(gradient, GRADIENT_LIMIT))


@kernel
def shape_mixture(net: Net, lesson: np.ndarray, mixture: np.ndarray) -> None:
    shape_in(PLAIN, net, lesson, mixture)


@kernel
def blame(net: Net, lesson: np.ndarray, mixture: np.ndarray) -> None:
    blame_in(PLAIN, net, lesson, mixture)
