"""What is known around 32 nodes, gathered into lanes: the layout of a net's inputs and taps."""

from typing import NamedTuple

import numpy as np

from puncta.attributes.raht.neighbours import AROUND, EARLIER, SLOTS
from puncta.attributes.raht.symbols import SYMBOL_OUTPUTS, SYMBOL_ROWS
from puncta.attributes.raht.tree import CHANNELS, Level
from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, rough_log2
from puncta.nn.lanes import LANES, Floats, aligned, floats, fma, least, most, sqrt, where
from puncta.nn.memory import RECORD, gather, get, put

# Taps: the neighbours' means and earlier neighbours' details, then five that sum things up.
NEAR_TAPS = AROUND + EARLIER
TREND, BORROWED, LEAD_DETAIL, LEAD_RESIDUAL, SECOND_RESIDUAL, TAPS = range(NEAR_TAPS, NEAR_TAPS + 6)
OUTPUTS = SYMBOL_OUTPUTS + TAPS
MISS = SYMBOL_ROWS  # of a lesson: the detail less its prediction
FIRST_TAP = MISS + 1
LESSON_ROWS = FIRST_TAP + TAPS

# Inputs, the most telling first: a smaller net takes only the start, and loses its last row to the
# constant. A name for nine rows or more has one for each neighbour or tap.
SIZES, ALONG, KNOWN = 0, 18, 36
IMBALANCE, POINTS, GAP, MEANS_SIZE, DETAILS_SIZE, MISSES_SIZE = range(45, 51)
BUSY_NEAR, BUSY_HERE, STEEPNESS, OTHER_BUSY = range(51, 55)
# These come from earlier channels, and the two-row ones from each in turn.
BORROWED_GUESS, OTHER_MISS, OTHER_FIT, CARRIED_SIZE, LEAD_MISSES, IS_THIRD = 55, 56, 58, 60, 61, 62
SIGNALS, CARRIED_MISS, LEAD_SIZE, LEAD_SIGNAL, EARLIER_MISSES = 64, 91, 93, 94, 96
NEARNESS, DOUBT, IS_PAIR, OCTAVE, LEAD_SIGNALS, INPUTS = 105, 123, 124, 125, 128, 160

# Rows of a channel: its near taps, the earlier neighbours' residuals, and what is found from them.
MISSES = NEAR_TAPS
NEAR_ACTIVITY, OWN_ACTIVITY, ENERGY, NEAR_MISS, TARGET, FLIP, DETAIL, RESIDUAL, CHANNEL_ROWS = (
    range(MISSES + EARLIER, MISSES + EARLIER + 9)
)
PAST = CHANNELS * CHANNEL_ROWS  # in a predicted frame, each channel's past has as many rows again


class Nodes(NamedTuple):
    """A record of four numbers for each node of a level. Values are in steps."""

    places: np.ndarray  # the centroid, and the weight
    means: np.ndarray
    activity: np.ndarray  # the size of its ancestors' residuals
    details: np.ndarray  # and the gain, once coded
    residuals: np.ndarray


class Past(NamedTuple):
    """The frame before on the nodes of a level, in steps. Empty in a key frame."""

    means: np.ndarray  # and the mean gap to its points
    details: np.ndarray
    loans: np.ndarray


class Stage(NamedTuple):
    """One level of one signal."""

    level: Level
    nodes: Nodes
    truth: np.ndarray  # the means before coding, not in steps; empty in a decoder
    per_step: np.ndarray  # for each channel
    side: float  # of a node's cell
    past: Past


class Batch(NamedTuple):
    around: np.ndarray  # lane, slot
    children: np.ndarray  # side, lane
    inputs: np.ndarray
    channels: np.ndarray
    slopes: np.ndarray  # the weights of the means in the trend, and then the gain
    borrowed: np.ndarray  # the first channel's weights
    past_details: np.ndarray  # channel, slot
    lesson: np.ndarray
    chances: np.ndarray


def new_batch(lesson_rows: int = LESSON_ROWS) -> Batch:
    rows = INPUTS, 2 * PAST, AROUND + 1, OUTPUTS, RECORD * AROUND, lesson_rows
    around, children = np.zeros((LANES, SLOTS), np.uint32), np.zeros((2, LANES), np.uint32)
    inputs, channels, slopes, borrowed, past, lesson = (aligned((count, LANES)) for count in rows)
    chances = aligned((SYMBOL_OUTPUTS, LANES), np.int32)
    return Batch(around, children, inputs, channels, slopes, borrowed, past, lesson, chances)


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
        put(inputs, NEARNESS + slot, nearness)
    total = 1.0 / total
    for slot in range(AROUND):
        put(batch.slopes, slot, get(batch.slopes, slot) * total)
    put(batch.slopes, AROUND, sqrt(left * right * per_point))
    put(inputs, IMBALANCE, (left - right) * per_point)
    put(inputs, POINTS, least(rough_log2(most(weight, 1.0)), 10.0) * 0.25)
    put(inputs, GAP, sqrt(least(span, 4.0)) * 2.0)
    put(inputs, DOUBT, loudness(total))
    put(inputs, IS_PAIR, weight == 2.0)
    put(inputs, OCTAVE, least(rough_log2(floats(side)), 4.0) * 0.5)


@kernel
def gather_channels(batch: Batch, nodes: Nodes) -> None:
    gain, around = get(batch.slopes, AROUND), batch.around
    own_a, own_b, own_c, _ = gather(nodes.means, around, AROUND, SLOTS)
    sum_a, sum_b, sum_c, total = floats(0.0), floats(0.0), floats(0.0), floats(0.2)
    for slot in range(AROUND):
        nearness = get(batch.inputs, NEARNESS + slot)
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
