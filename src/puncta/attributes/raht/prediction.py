"""What the net sees of a node's neighbours, and the detail that it predicts from them.

The net weighs *taps*, such as the neighbours' means and details, so that a prediction scales with
the signal. Taps are in steps of the node's own coefficient. They are turned over where their trend
is negative, since a picture and its negative need the same weights.
"""

from typing import NamedTuple

import numpy as np

from puncta.attributes.raht.lessons import WEIGHT
from puncta.attributes.raht.neighbours import AROUND, EARLIER, SLOTS
from puncta.attributes.raht.symbols import (
    SYMBOL_OUTPUTS,
    SYMBOL_ROWS,
    blame_symbols,
    expected_size,
)
from puncta.attributes.raht.tree import CHANNELS, Level
from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush, rough_log2, squash
from puncta.nn.lanes import LANES, Floats, aligned, floats, fma, least, mask_of, most, sqrt, where
from puncta.nn.memory import gather, get, put
from puncta.nn.net import Net

# Taps: the neighbours' means and earlier neighbours' details, then five that sum things up.
NEAR_TAPS = AROUND + EARLIER
TREND, BORROWED, LEAD_DETAIL, LEAD_RESIDUAL, SECOND_RESIDUAL, TAPS = range(NEAR_TAPS, NEAR_TAPS + 6)
OUTPUTS = SYMBOL_OUTPUTS + TAPS
MISS = SYMBOL_ROWS  # of a lesson: the detail less its prediction
FIRST_TAP = MISS + 1
LESSON_ROWS = FIRST_TAP + TAPS

# Inputs, the most telling first: a smaller net takes only the start. Rows 63, 95 and 127 may be
# the constant input.
SIZES, ALONG, KNOWN, SHAPE, SUMMARY = 0, 18, 36, 45, 48
SIGNALS, MORE_SUMMARY, EARLIER_MISSES, DISTANCES, OTHER_SIGNALS, INPUTS = 64, 91, 96, 105, 128, 160
MORE_SHAPE = DISTANCES + AROUND

# Rows of a channel: its near taps, the earlier neighbours' residuals, and what is found from them.
MISSES = NEAR_TAPS
NEAR_ACTIVITY, OWN_ACTIVITY, ENERGY, NEAR_MISS, TARGET, FLIP, DETAIL, RESIDUAL, CHANNEL_ROWS = (
    range(MISSES + EARLIER, MISSES + EARLIER + 9)
)
KERNEL_GAIN, TREND_GAIN = 0.25, 4.0
# A miss m, where u is usual, costs MISS_COST * log(1 + MISS_KNEE * m * m + USUAL_KNEE * u * u).
MISS_COST, MISS_KNEE, USUAL_KNEE = 2.5, 2.0, 6.0
SLOPE_DAMPING, SILENT_SHARE = 0.1, 0.7
GRADIENT_LIMIT, LARGEST, LEAST_ENERGY = 6.0, 2.0**24, 1e-4


class Nodes(NamedTuple):
    """A record of four numbers for each node of a level. Values are in steps."""

    places: np.ndarray  # the centroid, and the weight
    means: np.ndarray
    activity: np.ndarray  # the size of its ancestors' residuals
    details: np.ndarray  # and the gain, once coded
    residuals: np.ndarray


class Stage(NamedTuple):
    """One level of one signal."""

    level: Level
    nodes: Nodes
    truth: np.ndarray  # the means before coding, not in steps; empty in a decoder
    per_step: np.ndarray  # for each channel
    side: float  # of a node's cell


class Batch(NamedTuple):
    around: np.ndarray  # lane, slot
    children: np.ndarray  # side, lane
    inputs: np.ndarray
    channels: np.ndarray
    slopes: np.ndarray  # the weights of the means in the trend, and then the gain
    borrowed: np.ndarray  # the first channel's weights
    lesson: np.ndarray
    chances: np.ndarray


def new_batch() -> Batch:
    rows = INPUTS, CHANNELS * CHANNEL_ROWS, AROUND + 1, NEAR_TAPS + 1, LESSON_ROWS
    around, children = np.zeros((LANES, SLOTS), np.uint32), np.zeros((2, LANES), np.uint32)
    inputs, channels, slopes, borrowed, lesson = (aligned((count, LANES)) for count in rows)
    chances = aligned((SYMBOL_OUTPUTS, LANES), np.int32)
    return Batch(around, children, inputs, channels, slopes, borrowed, lesson, chances)


@inline
def loudness(size: Floats) -> Floats:
    return rough_log2(fma(size, 16.0, 1.0)) * 0.25


@inline
def pick(record: tuple[Floats, ...], channel: int) -> Floats:
    return record[0] if channel == 0 else record[1] if channel == 1 else record[2]


@inline
def put_channels(batch: Batch, row: int, a: Floats, b: Floats, c: Floats) -> None:
    put(batch.channels, row, a)
    put(batch.channels, CHANNEL_ROWS + row, b)
    put(batch.channels, 2 * CHANNEL_ROWS + row, c)


@kernel
def measure_shape(batch: Batch, stage: Stage, below: np.ndarray) -> None:
    """The inputs that come from positions alone. `below` has the children's places."""
    inputs, nodes, side = batch.inputs, stage.nodes, stage.side
    x, y, z, weight = gather(nodes.places, batch.around, AROUND, SLOTS)
    left_x, left_y, left_z, left = gather(below, batch.children, 0, 1)
    right_x, right_y, right_z, right = gather(below, batch.children, LANES, 1)
    u, v, w = right_x - left_x, right_y - left_y, right_z - left_z
    unit, per_point = np.float32(1 / (side * side)), 1.0 / most(weight, 1.0)
    span = fma(fma(u, u, fma(v, v, w * w)), unit, 0.004)
    reach, total = unit / span, floats(0.02)
    for slot in range(AROUND):
        a, b, c, other = gather(nodes.places, batch.around, slot, SLOTS)
        a, b, c, there = a - x, b - y, c - z, other > 0.0
        along = clamp(fma(a, u, fma(b, v, c * w)) * reach, 6.0) * there
        nearness = there / fma(fma(a, a, fma(b, b, c * c)), unit, 0.25)
        size = sqrt(least(other * per_point, 4.0))
        slope = size * nearness * nearness * along
        total = fma(slope, along, total)
        put(batch.slopes, slot, slope)
        put(inputs, SIZES + slot, size)
        put(inputs, ALONG + slot, along * 0.5)
        put(inputs, DISTANCES + slot, nearness)
    total = 1.0 / total
    for slot in range(AROUND):
        put(batch.slopes, slot, get(batch.slopes, slot) * total)
    put(batch.slopes, AROUND, sqrt(left * right * per_point))
    put(inputs, SHAPE, (left - right) * per_point)
    put(inputs, SHAPE + 1, least(rough_log2(most(weight, 1.0)), 10.0) * 0.25)
    put(inputs, SHAPE + 2, sqrt(least(span, 4.0)) * 2.0)
    put(inputs, MORE_SHAPE, loudness(total))
    put(inputs, MORE_SHAPE + 1, weight == 2.0)
    put(inputs, MORE_SHAPE + 2, least(rough_log2(floats(side)), 4.0) * 0.5)


@kernel
def gather_channels(batch: Batch, nodes: Nodes) -> None:
    gain, around = get(batch.slopes, AROUND), batch.around
    own_a, own_b, own_c, _ = gather(nodes.means, around, AROUND, SLOTS)
    sum_a, sum_b, sum_c, total = floats(0.0), floats(0.0), floats(0.0), floats(0.2)
    for slot in range(AROUND):
        nearness = get(batch.inputs, DISTANCES + slot)
        scale = where(nearness, gain, 0.0)
        a, b, c, _ = gather(nodes.means, around, slot, SLOTS)
        put_channels(batch, slot, (a - own_a) * scale, (b - own_b) * scale, (c - own_c) * scale)
        a, b, c, _ = gather(nodes.activity, around, slot, SLOTS)
        sum_a, sum_b = fma(a, nearness, sum_a), fma(b, nearness, sum_b)
        sum_c, total = fma(c, nearness, sum_c), total + nearness
    put_channels(batch, NEAR_ACTIVITY, sum_a / total, sum_b / total, sum_c / total)
    a, b, c, _ = gather(nodes.activity, around, AROUND, SLOTS)
    put_channels(batch, OWN_ACTIVITY, a, b, c)
    per_gain = 1.0 / most(gain, 0.5)
    for slot in range(EARLIER):
        a, b, c, known = gather(nodes.details, around, slot, SLOTS)
        put_channels(batch, AROUND + slot, a * gain, b * gain, c * gain)
        put(batch.inputs, KNOWN + slot, least(known * per_gain, 2.0))
        a, b, c, _ = gather(nodes.residuals, around, slot, SLOTS)
        put_channels(batch, MISSES + slot, a, b, c)


@inline
def likeness(batch: Batch, own: int, other: int) -> tuple[Floats, Floats]:
    """The slope of one channel's taps against another's, and their correlation."""
    product, other_energy = floats(0.0), floats(LEAST_ENERGY)
    for tap in range(NEAR_TAPS):
        theirs = get(batch.channels, other + tap)
        product = fma(get(batch.channels, own + tap), theirs, product)
        other_energy = fma(theirs, theirs, other_energy)
    energy = get(batch.channels, own + ENERGY)
    return flush(product / (other_energy + SLOPE_DAMPING)), flush(
        product / sqrt(energy * other_energy)
    )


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
            product, energy = (
                fma(lead, get(batch.channels, own + tap), product),
                fma(lead, lead, energy),
            )
        detail = fma(flush(product / energy), residual * SILENT_SHARE, detail)
    return detail


@inline
def follow_earlier_channels(batch: Batch, channel: int, flip: Floats, unit: Floats) -> None:
    inputs, rows, lesson, own = batch.inputs, batch.channels, batch.lesson, channel * CHANNEL_ROWS
    borrowed = borrowed_detail(batch, own) * flip
    put(lesson, FIRST_TAP + BORROWED, borrowed)
    put(inputs, SUMMARY + 7, squash(borrowed * unit))
    for other in range(channel):
        slope, fit = likeness(batch, own, other * CHANNEL_ROWS)
        residual = get(rows, other * CHANNEL_ROWS + RESIDUAL)
        carried = slope * residual * flip * 4.0
        put(lesson, FIRST_TAP + LEAD_RESIDUAL + other, carried)
        put(inputs, SUMMARY + 8 + other, loudness(abs(residual)))
        put(inputs, SUMMARY + 10 + other, abs(fit))
        put(inputs, MORE_SUMMARY + other, squash(carried))
        if not other:
            put(lesson, FIRST_TAP + LEAD_DETAIL, flush(slope * get(rows, DETAIL) * flip))
            put(inputs, SUMMARY + 12, loudness(abs(carried)))
            put(inputs, SUMMARY + 13, loudness(get(rows, NEAR_MISS)))
            put(inputs, MORE_SUMMARY + 2, loudness(sqrt(get(rows, ENERGY) * (1 / NEAR_TAPS))))
            lead_unit = where(fit < 0.0, -flip, flip) / sqrt(get(rows, ENERGY) * (1 / NEAR_TAPS))
            put(inputs, MORE_SUMMARY + 3, squash(get(rows, DETAIL) * lead_unit))
            for tap in range(NEAR_TAPS):
                put(inputs, OTHER_SIGNALS + tap, get(rows, tap) * lead_unit)


@kernel
def show_channel(batch: Batch, net: Net, channel: int) -> None:
    """Give the net its inputs for one channel, and the lesson its taps."""
    inputs, rows, lesson, own = batch.inputs, batch.channels, batch.lesson, channel * CHANNEL_ROWS
    trend, of_means, of_details = trend_of(batch, own), floats(LEAST_ENERGY), floats(0.0)
    for slot in range(AROUND):
        of_means = fma(get(rows, own + slot), get(rows, own + slot), of_means)
    flip = where(trend < 0.0, -1.0, 1.0)
    missed, known = floats(0.0), floats(0.3)
    for slot in range(EARLIER):
        tap, miss = get(rows, own + AROUND + slot), get(rows, own + MISSES + slot)
        trust = get(inputs, KNOWN + slot) * get(inputs, DISTANCES + slot)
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
    put(inputs, SUMMARY, loudness(sqrt(of_means * (1 / AROUND))))
    put(inputs, SUMMARY + 1, loudness(sqrt(of_details / known)))
    put(inputs, SUMMARY + 2, loudness(missed / known))
    put(inputs, SUMMARY + 3, loudness(get(rows, own + NEAR_ACTIVITY) * 4.0))
    put(inputs, SUMMARY + 4, loudness(get(rows, own + OWN_ACTIVITY)))
    put(inputs, SUMMARY + 5, squash(abs(trend) * unit * 2.0))
    put(
        inputs, SUMMARY + 6, loudness(get(rows, CHANNEL_ROWS * (not channel) + NEAR_ACTIVITY) * 4.0)
    )
    put(inputs, SUMMARY + 14, np.float32(channel == 2))
    for row in range(SUMMARY + 7, SUMMARY + 14):
        put(inputs, row, 0.0)
    for row in range(MORE_SUMMARY, MORE_SUMMARY + 4):
        put(inputs, row, 0.0)
    for tap in range(BORROWED, TAPS):
        put(lesson, FIRST_TAP + tap, 0.0)
    if channel:
        follow_earlier_channels(batch, channel, flip, unit)
    for row in range(net.widths[0]):
        put(net.units, row, get(inputs, row) if channel or row < OTHER_SIGNALS else floats(0.0))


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


@kernel
def blame_prediction(net: Net, lesson: np.ndarray) -> None:
    """A small miss costs its square in distortion, and a large one its logarithm in rate."""
    miss, usual = get(lesson, MISS), expected_size(net)
    spread = fma(miss * miss, MISS_KNEE, fma(usual * usual, USUAL_KNEE, 1.0))
    pull = miss / spread * (-2 * MISS_COST * MISS_KNEE * KERNEL_GAIN)
    for tap in range(TAPS):
        error = clamp(get(lesson, FIRST_TAP + tap) * pull, GRADIENT_LIMIT)
        put(net.errors, net.output + SYMBOL_OUTPUTS + tap, flush(error * get(lesson, WEIGHT)))
    blame_symbols(net, lesson)
