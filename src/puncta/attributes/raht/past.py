"""What the frame before adds to a net's inputs and to its prediction.

That frame's signal is carried over to these points, so each node has a *past* mean and detail.
The net opens a *gate* from 0 to 1, and predicts that share of the past detail, plus its usual sum
over each tap less that share of the past's. So a shut gate predicts as in a key frame, and an open
one predicts only the change.
"""

import numpy as np

from puncta.attributes.raht.batch import (
    BORROWED,
    BORROWED_GUESS,
    CHANNEL_ROWS,
    DETAIL,
    ENERGY,
    FIRST_TAP,
    FLIP,
    INPUTS,
    KNOWN,
    LEAD_DETAIL,
    LESSON_ROWS,
    NEAR_TAPS,
    NEARNESS,
    OUTPUTS,
    PAST,
    TAPS,
    TREND,
    Batch,
    Stage,
    loudness,
    pick,
    put_channels,
)
from puncta.attributes.raht.neighbours import AROUND, EARLIER, FACES, SLOTS
from puncta.attributes.raht.prediction import (
    KERNEL_GAIN,
    LARGEST,
    LEAST_ENERGY,
    TREND_GAIN,
    blame_tap,
    borrowed_detail,
    likeness,
    pull_of,
    trend_of,
    weighted_taps,
)
from puncta.attributes.raht.symbols import SYMBOL_OUTPUTS, blame_symbols
from puncta.attributes.raht.tree import CHANNELS, Level, children_of
from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush, rough_log2, sigmoid, squash
from puncta.nn.lanes import Floats, floats, fma, least, most, sqrt, where
from puncta.nn.memory import gather, get, put
from puncta.nn.net import Net

PAST_INPUTS, EXTRAS = 32, 7  # the inputs go before the usual ones, and the extra taps after
GATE = OUTPUTS + EXTRAS
INTER_INPUTS, INTER_OUTPUTS = PAST_INPUTS + INPUTS, GATE + 1
PAST_DETAIL = LESSON_ROWS + EXTRAS  # of a lesson, as are the next
IS_HELD, PAST_TAPS = PAST_DETAIL + 1, PAST_DETAIL + 2
INTER_LESSON_ROWS = PAST_TAPS + TAPS
GATE_REACH = 1.25  # a sigmoid stretched so far reaches both ends
HELD_CHANGE = 0.02  # squared steps: where nothing has moved or changed more, the gate is open

# Rows of a channel's past, between its near taps and its detail. The first one's gaps serve all.
OFFSET, DETAILS_AROUND, ROUGHNESS, SLIDE, GAP_HERE, GAP_AROUND, EXTRA_ROWS = range(
    NEAR_TAPS, NEAR_TAPS + 7
)
# Rows of the first channel's weights, after those of a key frame.
BORROWED_EXTRAS, BORROWED_GATE = TREND + 1, TREND + 1 + EXTRAS


@kernel
def list_details(level: Level, below: np.ndarray, details: np.ndarray) -> None:
    """A record for each node: the details of the means `below`, and 1 if it has any."""
    for node in range(1, len(details)):
        left, right = children_of(level, node)
        for channel in range(CHANNELS):
            details[node, channel] = below[right, channel] - below[left, channel]
        details[node, CHANNELS] = left != right


@inline
def sum_up_details(batch: Batch, channel: int) -> None:
    """From the neighbours' past details.

    If the past lies a little to one side, the means have changed in proportion to those details,
    and this node's detail changes by as much times their trend: its *slide*.
    """
    rows, work, own = batch.channels, batch.past_details, channel * CHANNEL_ROWS
    detail, total, size = get(rows, PAST + own + DETAIL), floats(0.0), floats(0.0)
    product, energy, curve, weights = floats(0.0), floats(0.1), floats(0.0), floats(0.2)
    for slot in range(AROUND):
        other, has = get(work, channel * AROUND + slot), get(work, CHANNELS * AROUND + slot)
        weight, step = has * get(batch.inputs, NEARNESS + slot), (other - detail) * has
        total, size = fma(weight, other, total), fma(weight, abs(other), size)
        change = get(rows, own + slot) - get(rows, PAST + own + slot)
        product, energy = fma(change, step, product), fma(step, step, energy)
        curve, weights = fma(get(batch.slopes, slot), step, curve), weights + weight
    put(rows, PAST + own + DETAILS_AROUND, flush(total / weights))
    put(rows, PAST + own + ROUGHNESS, size / weights)
    put(rows, PAST + own + SLIDE, flush(flush(clamp(product / energy, 2.0)) * flush(curve)))


@kernel
def gather_past(batch: Batch, stage: Stage) -> None:
    gain, around, rows = get(batch.slopes, AROUND), batch.around, batch.channels
    means, details, _ = stage.past
    own_a, own_b, own_c, gap = gather(means, around, AROUND, SLOTS)
    a, b, c, _ = gather(stage.nodes.means, around, AROUND, SLOTS)
    put_channels(batch, PAST + OFFSET, (a - own_a) * gain, (b - own_b) * gain, (c - own_c) * gain)
    a, b, c, _ = gather(details, around, AROUND, SLOTS)
    put_channels(batch, PAST + DETAIL, a * gain, b * gain, c * gain)
    gaps, total = gap, floats(1.0)
    for slot in range(AROUND):
        nearness = get(batch.inputs, NEARNESS + slot)
        scale = where(nearness, gain, 0.0)
        a, b, c, other = gather(means, around, slot, SLOTS)
        a, b, c = (a - own_a) * scale, (b - own_b) * scale, (c - own_c) * scale
        put_channels(batch, PAST + slot, a, b, c)
        gaps, total = fma(other, nearness, gaps), total + nearness
        record = gather(details, around, slot, SLOTS)
        for channel in range(CHANNELS):
            put(batch.past_details, channel * AROUND + slot, pick(record, channel) * gain)
        put(batch.past_details, CHANNELS * AROUND + slot, record[CHANNELS])
        if slot < EARLIER:
            scale = where(get(batch.inputs, KNOWN + slot), gain, 0.0)
            a, b, c, _ = record
            put_channels(batch, PAST + AROUND + slot, a * scale, b * scale, c * scale)
    put(rows, PAST + GAP_HERE, gap)
    put(rows, PAST + GAP_AROUND, gaps / total)


@inline
def borrowed_change(batch: Batch, own: int) -> Floats:
    """What the first channel's gate and extra weights add to another's borrowed detail."""
    rows, total = batch.channels, floats(0.0)
    for extra in range(EXTRAS):
        weight = get(batch.borrowed, BORROWED_EXTRAS + extra)
        total = fma(weight, get(rows, PAST + own + EXTRA_ROWS + extra), total)
    surprise = get(rows, PAST + own + DETAIL) - borrowed_detail(batch, PAST + own)
    return flush(fma(get(batch.borrowed, BORROWED_GATE), surprise, total * KERNEL_GAIN))


@inline
def find_extras(batch: Batch, channel: int) -> tuple[Floats, Floats, Floats]:
    """Taps that sharpen, shade and slide the past. All are 0 where nothing moved or changed.

    Gives the energy of the past's means, and of the changes in means and in details.
    """
    rows, own = batch.channels, channel * CHANNEL_ROWS
    sum_up_details(batch, channel)
    energy, product, of_means, of_details = floats(0.1), floats(0.0), floats(0.0), floats(0.0)
    for slot in range(AROUND):
        past = get(rows, PAST + own + slot)
        change = flush(get(rows, own + slot) - past)
        energy, product = fma(past, past, energy), fma(past, change, product)
        of_means = fma(change, change, of_means)
    for tap in range(AROUND, NEAR_TAPS):
        change = flush(get(rows, own + tap) - get(rows, PAST + own + tap))
        of_details = fma(change, change, of_details)
    moved, trend = least(get(rows, PAST + GAP_AROUND) * 16.0, 1.0), trend_of(batch, PAST + own)
    detail, extra = get(rows, PAST + own + DETAIL), PAST + own + EXTRA_ROWS
    for tap in (
        detail * moved,
        (detail - trend) * moved,
        (detail - get(rows, PAST + own + DETAILS_AROUND)) * moved,
        get(rows, PAST + own + OFFSET) * 0.5,
        (trend_of(batch, own) - trend) * TREND_GAIN,
        detail * flush(clamp(product / energy, 2.0)) * 2.0,
        get(rows, PAST + own + SLIDE) * 4.0,
    ):
        put(rows, extra, flush(tap))
        extra += 1
    return energy, of_means, of_details


@kernel
def silent_change(batch: Batch, channel: int) -> None:
    """Add the past's part to the detail of a channel that has no net at this level."""
    rows, own = batch.channels, channel * CHANNEL_ROWS
    find_extras(batch, channel)
    put(rows, own + DETAIL, get(rows, own + DETAIL) + borrowed_change(batch, own))


@inline
def list_past_taps(batch: Batch, net: Net, channel: int, flip: Floats) -> None:
    """The past's counterpart of each tap."""
    rows, lesson, own = batch.channels, batch.lesson, channel * CHANNEL_ROWS
    detail = get(rows, PAST + own + DETAIL) * flip
    put(lesson, PAST_DETAIL, detail)
    for tap in range(NEAR_TAPS):
        put(lesson, PAST_TAPS + tap, get(rows, PAST + own + tap) * flip)
    put(lesson, PAST_TAPS + TREND, trend_of(batch, PAST + own) * flip * TREND_GAIN)
    for tap in range(BORROWED, TAPS):
        put(lesson, PAST_TAPS + tap, 0.0)
    if channel:
        borrowed = fma(borrowed_change(batch, own), flip, get(lesson, FIRST_TAP + BORROWED))
        unit = 1.0 / sqrt(get(rows, own + ENERGY) * (1 / NEAR_TAPS))
        put(lesson, FIRST_TAP + BORROWED, borrowed)
        put(net.units, PAST_INPUTS + BORROWED_GUESS, squash(borrowed * unit))
        put(lesson, PAST_TAPS + BORROWED, detail)
        slope, _ = likeness(batch, own, 0)
        put(lesson, PAST_TAPS + LEAD_DETAIL, flush(slope * get(rows, PAST + DETAIL) * flip))


@kernel
def show_past(batch: Batch, net: Net, channel: int) -> None:
    """Once the channel itself has been shown, give the net and the lesson the rest."""
    rows, lesson, own = batch.channels, batch.lesson, channel * CHANNEL_ROWS
    energy, of_means, of_details = find_extras(batch, channel)
    flip, detail = get(rows, own + FLIP), get(rows, PAST + own + DETAIL)
    list_past_taps(batch, net, channel, flip)
    changes, gap = (of_means + of_details) * (1 / NEAR_TAPS), get(rows, PAST + GAP_AROUND)
    is_held = (gap == 0.0) * (changes < HELD_CHANGE)
    put(lesson, IS_HELD, is_held)
    unit = flip / sqrt(fma(energy, 1 / AROUND, changes))
    change_unit, row = flip / sqrt(changes + LEAST_ENERGY), 0
    for extra in range(EXTRAS):
        tap = get(rows, PAST + own + EXTRA_ROWS + extra)
        put(lesson, LESSON_ROWS + extra, tap * flip)
        put(net.units, row, squash(tap * unit))
        row += 1
    for face in range(len(FACES) + len(FACES) // 2):
        tap = FACES[face] if face < len(FACES) else AROUND + FACES[face - len(FACES)]
        change = flush(get(rows, own + tap) - get(rows, PAST + own + tap))
        put(net.units, row, change * change_unit * 0.5)
        row += 1
    surprise = detail - trend_of(batch, PAST + own)
    lead_change = get(rows, DETAIL) - get(rows, PAST + DETAIL) if channel else floats(0.0)
    for feature in (
        loudness(abs(detail)),
        loudness(abs(surprise)),
        squash(surprise * flip * 2.0),
        squash(get(rows, PAST + own + SLIDE) * flip * 8.0),
        loudness(sqrt(energy * (1 / AROUND))),
        loudness(sqrt(of_means * (1 / AROUND)) * 2.0),
        loudness(sqrt(of_details * (1 / EARLIER)) * 2.0),
        squash(rough_log2((of_means + 0.01) / energy) * 0.25),
        squash(rough_log2((get(rows, own + ENERGY) + 0.1) / energy) * 0.5),
        loudness(abs(get(rows, PAST + own + OFFSET))),
        loudness(get(rows, PAST + own + ROUGHNESS) * 2.0),
        sqrt(get(rows, PAST + GAP_HERE)) * 2.0,
        sqrt(gap) * 2.0,
        is_held,
        get(batch.borrowed, BORROWED_GATE) if channel else floats(0.0),
        loudness(abs(lead_change)),
    ):
        put(net.units, row, feature)
        row += 1


@inline
def gate_of(net: Net, lesson: np.ndarray) -> tuple[Floats, Floats]:
    """The gate, and its slope. That ignores the clipping, so that a gate can leave an end again."""
    opening, is_held = sigmoid(get(net.units, net.output + GATE)), get(lesson, IS_HELD)
    gate = least(most(fma(opening - 0.5, GATE_REACH, 0.5), is_held), 1.0)
    return gate, opening * (1.0 - opening) * (1.0 - is_held) * GATE_REACH


@inline
def past_surprise(net: Net, lesson: np.ndarray) -> Floats:
    """By how much the net's weights would have missed the past detail."""
    return get(lesson, PAST_DETAIL) - weighted_taps(net, SYMBOL_OUTPUTS, lesson, PAST_TAPS)


@inline
def gated_detail(net: Net, lesson: np.ndarray) -> Floats:
    usual = weighted_taps(net, SYMBOL_OUTPUTS, lesson[:PAST_DETAIL], FIRST_TAP)
    return flush(clamp(fma(gate_of(net, lesson)[0], past_surprise(net, lesson), usual), LARGEST))


@inline
def lend_weights(batch: Batch, net: Net) -> None:
    for extra in range(EXTRAS):
        put(batch.borrowed, BORROWED_EXTRAS + extra, get(net.units, net.output + OUTPUTS + extra))
    put(batch.borrowed, BORROWED_GATE, gate_of(net, batch.lesson)[0])


@kernel
def blame_gated(net: Net, lesson: np.ndarray) -> None:
    pull, (gate, slope) = pull_of(net, lesson), gate_of(net, lesson)
    for tap in range(TAPS + EXTRAS):
        past = get(lesson, PAST_TAPS + tap) if tap < TAPS else floats(0.0)
        blame_tap(net, lesson, tap, fma(-gate, past, get(lesson, FIRST_TAP + tap)) * pull)
    error = flush(past_surprise(net, lesson) * slope) * pull * (1 / KERNEL_GAIN)
    blame_tap(net, lesson, TAPS + EXTRAS, error)
    blame_symbols(net, lesson)
