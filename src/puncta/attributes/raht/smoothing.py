"""The filter in the loop: corrects a level's means once all of its details are known.

A detail was predicted from the neighbours before it, and what the others then added says more.
So the filter visits only nodes near a residual, and finer levels predict from its result.
"""

from typing import NamedTuple

import numpy as np

from puncta.attributes.raht.batch import Stage, loudness, pick
from puncta.attributes.raht.lessons import IMPORTANCE, OWN_ROWS, TRUTH, WEIGHT, keep
from puncta.attributes.raht.neighbours import AROUND, FACES, SLOTS, Family, link_child
from puncta.attributes.raht.prediction import weighted_taps
from puncta.attributes.raht.tree import CHANNELS
from puncta.jit import inline, kernel
from puncta.nn.functions import flush, rough_log2, squash
from puncta.nn.lanes import (
    LANES,
    Floats,
    aligned,
    floats,
    fma,
    lane_numbers,
    least,
    most,
    sqrt,
    sum_of,
    where,
)
from puncta.nn.memory import gather, get, put
from puncta.nn.net import Net, predict
from puncta.nn.samples import Samples
from puncta.stream.range_coder import RangeCoder, code_symbol, new_counters

# Taps: the neighbours' means, the part of each mean that residuals gave, and the other channels'.
NEWS, CARRIED, FILTER_OUTPUTS = AROUND, AROUND + SLOTS, AROUND + SLOTS + CHANNELS
CHANGE = WEIGHT  # a lesson's row that only kept samples need otherwise
FILTER_ROWS = OWN_ROWS + FILTER_OUTPUTS
# Inputs. Only the widest net takes the last line, which describes each channel in turn.
SIZES, SIGNALS, POINTS, PARITIES = 0, 18, 55, 56
TAPS_SIZE, BUSY, OTHER_BUSY, IS_LATER = range(59, 63)
OTHER_SIGNALS, CURVES, SLOPES, ENERGIES, FILTER_INPUTS = 64, 82, 85, 88, 96
# A predicted frame adds inputs and taps for how the means have changed since the frame before.
INTER_FILTER_INPUTS, INTER_FILTER_OUTPUTS = FILTER_INPUTS + 32, FILTER_OUTPUTS + 8
GAINS, GAIN_BITS = np.array([0, 0.6, 1, 1.4], np.float32), 2
FEWEST_STIRRED = 200  # nodes: a level with fewer is not worth the bits of its gains


class Filter(NamedTuple):
    net: Net
    samples: Samples
    around: np.ndarray
    parities: np.ndarray
    taps: np.ndarray  # channel, tap
    changes: np.ndarray  # channel, slot; then the gap
    lesson: np.ndarray
    fits: np.ndarray  # for each channel: the sums of change times error, and of change squared
    counters: np.ndarray


def new_filter(net: Net, samples: Samples) -> Filter:
    rows = 3, CHANNELS * CARRIED, CHANNELS * SLOTS + 1, OWN_ROWS + int(net.widths[-1])
    parities, taps, changes, lesson = (aligned((count, LANES)) for count in rows)
    around, fits = np.zeros((LANES, SLOTS), np.uint32), np.zeros((CHANNELS, 2))
    counters = new_counters(1 << GAIN_BITS)
    return Filter(net, samples, around, parities, taps, changes, lesson, fits, counters)


@inline
def softened(tap: Floats) -> Floats:
    """An error is a fraction of a step, however large the differences around it."""
    return tap / fma(abs(tap), 2.0, 3.0)


@inline
def gather_taps(work: Filter, stage: Stage, news: np.ndarray) -> Floats:
    """Gives the scale from means to steps."""
    units, around, taps, nodes = work.net.units, work.around, work.taps, stage.nodes
    x, y, z, weight = gather(nodes.places, around, AROUND, SLOTS)
    own = gather(nodes.means, around, AROUND, SLOTS)
    weight = most(weight, 1.0)
    scale, unit = sqrt(weight), np.float32(1 / (stage.side * stage.side))
    for slot in range(SLOTS):
        if slot < AROUND:
            a, b, c, other = gather(nodes.places, around, slot, SLOTS)
            a, b, c, there = a - x, b - y, c - z, where(other, scale, 0.0)
            distance = fma(fma(a, a, fma(b, b, c * c)), unit, 0.5)
            put(units, SIZES + slot, sqrt(least(other / weight, 4.0) / distance))
            means = gather(nodes.means, around, slot, SLOTS)
            for channel in range(CHANNELS):
                tap = (pick(means, channel) - pick(own, channel)) * there
                put(taps, channel * CARRIED + slot, squash(tap))
        fresh = gather(news, around, slot, SLOTS)
        for channel in range(CHANNELS):
            put(taps, channel * CARRIED + NEWS + slot, squash(pick(fresh, channel) * scale * 2.0))
    put(units, POINTS, least(rough_log2(weight), 10.0) * 0.25)
    for axis in range(3):
        put(units, PARITIES + axis, get(work.parities, axis))
    return scale


@inline
def show_channel(work: Filter, activity: tuple[Floats, ...], channel: int) -> Floats:
    """Gives the sign by which the taps were turned over."""
    units, taps, lesson, own = work.net.units, work.taps, work.lesson, channel * CARRIED
    lean = floats(0.0)
    for slot in range(AROUND):
        lean = fma(get(taps, own + slot), get(units, SIZES + slot), lean)
    flip = where(lean < 0.0, -1.0, 1.0)
    for tap in range(CARRIED):
        value = get(taps, own + tap) * flip
        put(lesson, OWN_ROWS + tap, softened(value))
        put(units, SIGNALS + tap, value)
    partner = np.int64(not channel)
    for other in range(CHANNELS):
        product, energy, curve = floats(0.0), floats(0.1), floats(0.0)
        for slot in range(AROUND):
            tap = get(taps, other * CARRIED + slot)
            product, energy = fma(tap, get(taps, own + slot), product), fma(tap, tap, energy)
            curve = fma(tap, get(units, SIZES + slot), curve)
        slope = flush(product / energy) * flip
        put(lesson, OWN_ROWS + CARRIED + other, softened(slope * curve))
        if other == channel:
            put(units, TAPS_SIZE, loudness(sqrt(energy)))
        if work.net.widths[0] >= FILTER_INPUTS:
            put(units, CURVES + other, squash(slope * curve))
            put(units, SLOPES + other, squash(abs(slope)))
            put(units, ENERGIES + other, loudness(sqrt(energy)))
            for slot in range(AROUND * (other == partner)):
                tap = get(taps, other * CARRIED + slot)
                put(units, OTHER_SIGNALS + slot, where(slope < 0.0, -tap, tap))
    put(units, BUSY, loudness(pick(activity, channel)))
    put(units, OTHER_BUSY, loudness(pick(activity, partner)))
    put(units, IS_LATER, np.float32(channel > 0))
    return flip


@inline
def gather_changes(work: Filter, stage: Stage, scale: Floats) -> None:
    """How far each mean is from its past. A neighbour's counts from the node's own."""
    for slot in range(AROUND, -1, -1):
        now = gather(stage.nodes.means, work.around, slot, SLOTS)
        past = gather(stage.past.means, work.around, slot, SLOTS)
        there = scale if slot == AROUND else where(get(work.net.units, SIZES + slot), scale, 0.0)
        for channel in range(CHANNELS):
            change = (pick(now, channel) - pick(past, channel)) * there
            if slot < AROUND:
                change -= where(there, get(work.changes, channel * SLOTS + AROUND), 0.0)
            put(work.changes, channel * SLOTS + slot, flush(change))
        if slot == AROUND:
            put(work.changes, CHANNELS * SLOTS, past[CHANNELS])


@inline
def show_changes(work: Filter, channel: int, flip: Floats) -> None:
    units, lesson, tap = work.net.units, work.lesson, FILTER_ROWS
    curve, energy = floats(0.0), floats(0.0)
    for slot in range(SLOTS):
        change = squash(get(work.changes, channel * SLOTS + slot)) * flip
        put(units, FILTER_INPUTS + slot, change)
        if slot < AROUND:
            curve = fma(change, get(units, SIZES + slot), curve)
            energy = fma(change, change, energy)
    for face in range(len(FACES)):
        put(lesson, tap + face, softened(get(units, FILTER_INPUTS + FACES[face])))
    put(lesson, tap + len(FACES), softened(get(units, FILTER_INPUTS + AROUND)))
    put(lesson, tap + len(FACES) + 1, softened(flush(curve)))
    row = FILTER_INPUTS + SLOTS
    put(units, row, squash(flush(curve)))
    put(units, row + 1, loudness(sqrt(energy)))
    put(units, row + 2, sqrt(get(work.changes, CHANNELS * SLOTS)) * 2.0)
    for other in range(CHANNELS):
        put(units, row + 3 + other, loudness(abs(get(work.changes, other * SLOTS + AROUND))))
    for spare in range(row + 3 + CHANNELS, INTER_FILTER_INPUTS):
        put(units, spare, 0.0)


@kernel
def filter_batch(
    work: Filter, stage: Stage, news: np.ndarray, changes: np.ndarray, lanes: int
) -> None:
    net, lesson, around, nodes = work.net, work.lesson, work.around, stage.nodes
    scale, present = gather_taps(work, stage, news), lane_numbers() < lanes
    activity = gather(nodes.activity, around, AROUND, SLOTS)
    if len(stage.past.means):
        gather_changes(work, stage, scale)
    for channel in range(len(stage.per_step)):
        flip = show_channel(work, activity, channel)
        if len(stage.past.means):
            show_changes(work, channel, flip)
        predict(net)
        change = weighted_taps(net, 0, lesson, OWN_ROWS) * present
        if len(stage.truth):
            error = pick(gather(stage.truth, around, AROUND, SLOTS), channel)
            error *= stage.per_step[channel]
            error -= pick(gather(nodes.means, around, AROUND, SLOTS), channel)
            put(lesson, TRUTH, error * scale * flip)
            work.fits[channel, 0] += sum_of(change * get(lesson, TRUTH))
            work.fits[channel, 1] += sum_of(change * change)
        if len(work.samples.batches):
            put(lesson, IMPORTANCE, present * least(scale, 8.0) * (0.05 if channel else 0.125))
            keep(work.samples, net, lesson)
        put(lesson, CHANGE, flush(change * flip / scale))
        for lane in range(lanes):
            changes[around[lane, AROUND], channel] = lesson[CHANGE, lane]


@kernel
def smooth(
    coder: RangeCoder,
    work: Filter,
    stage: Stage,
    parents: tuple[Family, np.ndarray],
    tables: tuple[np.ndarray, np.ndarray],
) -> None:
    """Filter the children of the `stirred` parents, and code how much of each change to apply."""
    (links, stirred), (news, changes) = parents, tables
    level, nodes, channels, lanes = stage.level, stage.nodes, len(stage.per_step), 0
    work.fits[:] = 0
    for turn in range(2 * len(stirred)):
        child = links.children[stirred[turn >> 1], turn & 1]
        if child:
            link_child(links, stirred[turn >> 1], turn & 1, work.around, lanes)
            for axis in range(3):
                work.parities[axis, lanes] = level.keys[child] >> axis & 1
            lanes += 1
        if lanes == LANES or (lanes and turn == 2 * len(stirred) - 1):
            filter_batch(work, stage, news, changes, lanes)
            lanes = 0
    work.around[:] = 0
    for channel in range(channels):
        best, choice = work.fits[channel, 0] / (work.fits[channel, 1] + 1e-9), 0
        while choice + 1 < len(GAINS) and 2 * best > GAINS[choice] + GAINS[choice + 1]:
            choice += 1
        gain = GAINS[code_symbol(coder, work.counters, 0, GAIN_BITS, choice)]
        for turn in range(2 * len(stirred)):
            child = links.children[stirred[turn >> 1], turn & 1]
            nodes.means[child, channel] += np.float64(gain) * changes[child, channel]
