"""What the net sees of a node's neighbours, and the detail that it predicts from them.

The net weighs *taps*, such as the neighbours' means and details, so that a prediction scales with
the signal. Taps are in steps of the node's own coefficient. They are turned over where their trend
is negative, since a picture and its negative need the same weights.
"""

import numpy as np

from puncta.attributes.raht.batch import (
    BORROWED,
    BORROWED_GUESS,
    BUSY_HERE,
    BUSY_NEAR,
    CARRIED_MISS,
    CARRIED_SIZE,
    CHANNEL_ROWS,
    DETAIL,
    DETAILS_SIZE,
    EARLIER_MISSES,
    ENERGY,
    FIRST_TAP,
    FLIP,
    IS_THIRD,
    KNOWN,
    LEAD_DETAIL,
    LEAD_MISSES,
    LEAD_RESIDUAL,
    LEAD_SIGNAL,
    LEAD_SIGNALS,
    LEAD_SIZE,
    MEANS_SIZE,
    MISS,
    MISSES,
    MISSES_SIZE,
    NEAR_ACTIVITY,
    NEAR_MISS,
    NEAR_TAPS,
    NEARNESS,
    OTHER_BUSY,
    OTHER_FIT,
    OTHER_MISS,
    OWN_ACTIVITY,
    RESIDUAL,
    SIGNALS,
    STEEPNESS,
    TAPS,
    TREND,
    Batch,
    loudness,
)
from puncta.attributes.raht.lessons import WEIGHT
from puncta.attributes.raht.neighbours import AROUND, EARLIER
from puncta.attributes.raht.symbols import SYMBOL_OUTPUTS, blame_symbols, expected_size
from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush, squash
from puncta.nn.lanes import Floats, floats, fma, mask_of, sqrt, where
from puncta.nn.memory import get, put
from puncta.nn.net import Net

KERNEL_GAIN, TREND_GAIN = 0.25, 4.0
# A miss m, where u is usual, costs MISS_COST * log(1 + MISS_KNEE * m * m + USUAL_KNEE * u * u).
MISS_COST, MISS_KNEE, USUAL_KNEE = 2.5, 2.0, 6.0
SLOPE_DAMPING, SILENT_SHARE = 0.1, 0.7
GRADIENT_LIMIT, LARGEST, LEAST_ENERGY = 6.0, 2.0**24, 1e-4


@inline
def likeness(batch: Batch, own: int, other: int) -> tuple[Floats, Floats]:
    """The slope of one channel's taps against another's, and their correlation."""
    product, other_energy = floats(0.0), floats(LEAST_ENERGY)
    for tap in range(NEAR_TAPS):
        theirs = get(batch.channels, other + tap)
        product = fma(get(batch.channels, own + tap), theirs, product)
        other_energy = fma(theirs, theirs, other_energy)
    energy = get(batch.channels, own + ENERGY)
    slope = product / (other_energy + SLOPE_DAMPING)
    return flush(slope), flush(product / sqrt(energy * other_energy))


@inline
def trend_of(batch: Batch, own: int) -> Floats:
    """The detail that a plane through the neighbours' means would give."""
    trend = floats(0.0)
    for slot in range(AROUND):
        trend = fma(get(batch.channels, own + slot), get(batch.slopes, slot), trend)
    return flush(trend)


@inline
def borrowed_detail(batch: Batch, own: int) -> Floats:
    """What the first channel's weights predict for another."""
    total = get(batch.borrowed, TREND) * trend_of(batch, own) * TREND_GAIN
    for tap in range(NEAR_TAPS):
        total = fma(get(batch.borrowed, tap), get(batch.channels, own + tap), total)
    return flush(total * KERNEL_GAIN)


@inline
def silent_detail(batch: Batch, own: int) -> Floats:
    """A later channel's detail without its net: it follows the first channel's residual too."""
    residual, detail = get(batch.channels, RESIDUAL), borrowed_detail(batch, own)
    if mask_of(residual):
        product, energy = floats(0.0), floats(SLOPE_DAMPING)
        for tap in range(NEAR_TAPS):
            lead = get(batch.channels, tap)
            product = fma(lead, get(batch.channels, own + tap), product)
            energy = fma(lead, lead, energy)
        detail = fma(flush(product / energy), residual * SILENT_SHARE, detail)
    return detail


@inline
def follow_earlier_channels(batch: Batch, channel: int, flip: Floats, unit: Floats) -> None:
    inputs, rows, lesson, own = batch.inputs, batch.channels, batch.lesson, channel * CHANNEL_ROWS
    borrowed = borrowed_detail(batch, own) * flip
    put(lesson, FIRST_TAP + BORROWED, borrowed)
    put(inputs, BORROWED_GUESS, squash(borrowed * unit))
    for other in range(channel):
        slope, fit = likeness(batch, own, other * CHANNEL_ROWS)
        residual = get(rows, other * CHANNEL_ROWS + RESIDUAL)
        carried = slope * residual * flip * 4.0
        put(lesson, FIRST_TAP + LEAD_RESIDUAL + other, carried)
        put(inputs, OTHER_MISS + other, loudness(abs(residual)))
        put(inputs, OTHER_FIT + other, abs(fit))
        put(inputs, CARRIED_MISS + other, squash(carried))
        if not other:
            put(lesson, FIRST_TAP + LEAD_DETAIL, flush(slope * get(rows, DETAIL) * flip))
            put(inputs, CARRIED_SIZE, loudness(abs(carried)))
            put(inputs, LEAD_MISSES, loudness(get(rows, NEAR_MISS)))
            put(inputs, LEAD_SIZE, loudness(sqrt(get(rows, ENERGY) * (1 / NEAR_TAPS))))
            lead_unit = where(fit < 0.0, -flip, flip) / sqrt(get(rows, ENERGY) * (1 / NEAR_TAPS))
            put(inputs, LEAD_SIGNAL, squash(get(rows, DETAIL) * lead_unit))
            for tap in range(NEAR_TAPS):
                put(inputs, LEAD_SIGNALS + tap, get(rows, tap) * lead_unit)


@kernel
def show_channel(batch: Batch, net: Net, channel: int, first: int) -> None:
    """Give the net its inputs for one channel, from the `first` on, and the lesson its taps."""
    inputs, rows, lesson, own = batch.inputs, batch.channels, batch.lesson, channel * CHANNEL_ROWS
    trend, of_means, of_details = trend_of(batch, own), floats(LEAST_ENERGY), floats(0.0)
    for slot in range(AROUND):
        of_means = fma(get(rows, own + slot), get(rows, own + slot), of_means)
    flip = where(trend < 0.0, -1.0, 1.0)
    missed, known = floats(0.0), floats(0.3)
    for slot in range(EARLIER):
        tap, miss = get(rows, own + AROUND + slot), get(rows, own + MISSES + slot)
        trust = get(inputs, KNOWN + slot) * get(inputs, NEARNESS + slot)
        missed, known = fma(abs(miss), trust, missed), known + trust
        of_details = fma(tap, tap, of_details)
        put(inputs, EARLIER_MISSES + slot, squash(miss * flip * 2.0))
    put(rows, own + FLIP, flip)
    put(rows, own + ENERGY, of_means + of_details)
    put(rows, own + NEAR_MISS, missed / known)
    unit = 1.0 / sqrt((of_means + of_details) * (1 / NEAR_TAPS))
    for tap in range(NEAR_TAPS):
        value = get(rows, own + tap) * flip
        put(lesson, FIRST_TAP + tap, value)
        put(inputs, SIGNALS + tap, value * unit)
    put(lesson, FIRST_TAP + TREND, abs(trend) * TREND_GAIN)
    put(inputs, MEANS_SIZE, loudness(sqrt(of_means * (1 / AROUND))))
    put(inputs, DETAILS_SIZE, loudness(sqrt(of_details / known)))
    put(inputs, MISSES_SIZE, loudness(missed / known))
    put(inputs, BUSY_NEAR, loudness(get(rows, own + NEAR_ACTIVITY) * 4.0))
    put(inputs, BUSY_HERE, loudness(get(rows, own + OWN_ACTIVITY)))
    put(inputs, STEEPNESS, squash(abs(trend) * unit * 2.0))
    partner = 0 if channel else CHANNEL_ROWS
    put(inputs, OTHER_BUSY, loudness(get(rows, partner + NEAR_ACTIVITY) * 4.0))
    put(inputs, IS_THIRD, np.float32(channel == 2))
    for row in range(BORROWED_GUESS, IS_THIRD):
        put(inputs, row, 0.0)
    for row in range(CARRIED_MISS, LEAD_SIGNAL + 1):
        put(inputs, row, 0.0)
    for tap in range(BORROWED, TAPS):
        put(lesson, FIRST_TAP + tap, 0.0)
    if channel:
        follow_earlier_channels(batch, channel, flip, unit)
    for row in range(net.widths[0] - first):
        is_known = channel or row < LEAD_SIGNALS
        put(net.units, first + row, get(inputs, row) if is_known else floats(0.0))


@inline
def weighted_taps(net: Net, output: int, lesson: np.ndarray, first_tap: int) -> Floats:
    """The lesson's taps, weighed by the net's outputs from `output` on."""
    total = floats(0.0)
    for tap in range(len(lesson) - first_tap):
        total = fma(get(net.units, net.output + output + tap), get(lesson, first_tap + tap), total)
    return flush(clamp(total * KERNEL_GAIN, LARGEST))


@inline
def predicted_detail(net: Net, lesson: np.ndarray) -> Floats:
    return weighted_taps(net, SYMBOL_OUTPUTS, lesson, FIRST_TAP)


@inline
def pull_of(net: Net, lesson: np.ndarray) -> Floats:
    """A small miss costs its square in distortion, and a large one its logarithm in rate."""
    miss, usual = get(lesson, MISS), expected_size(net)
    spread = fma(miss * miss, MISS_KNEE, fma(usual * usual, USUAL_KNEE, 1.0))
    return miss / spread * (-2 * MISS_COST * MISS_KNEE * KERNEL_GAIN)


@inline
def blame_tap(net: Net, lesson: np.ndarray, tap: int, error: Floats) -> None:
    error = clamp(error, GRADIENT_LIMIT) * get(lesson, WEIGHT)
    put(net.errors, net.output + SYMBOL_OUTPUTS + tap, flush(error))


@kernel
def blame_prediction(net: Net, lesson: np.ndarray) -> None:
    pull = pull_of(net, lesson)
    for tap in range(TAPS):
        blame_tap(net, lesson, tap, get(lesson, FIRST_TAP + tap) * pull)
    blame_symbols(net, lesson)
