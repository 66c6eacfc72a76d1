"""Codes the details of one level, 32 nodes at a time, and finds the level below from them.

The first channel has a net of its own. The others share one, which also sees the channels before.
"""

from typing import NamedTuple

import numpy as np

from puncta.attributes.raht.batch import (
    CHANNEL_ROWS,
    DETAIL,
    FLIP,
    MISS,
    RESIDUAL,
    TARGET,
    TREND,
    Batch,
    Nodes,
    Stage,
    gather_channels,
    measure_shape,
    pick,
)
from puncta.attributes.raht.lessons import IMPORTANCE, TRUTH, WEIGHT, keep
from puncta.attributes.raht.loans import Loans, note_loans, settle_loans
from puncta.attributes.raht.neighbours import AROUND, SLOTS
from puncta.attributes.raht.past import (
    INTER_LESSON_ROWS,
    PAST_INPUTS,
    blame_gated,
    gated_detail,
    gather_past,
    lend_weights,
    show_past,
    silent_change,
)
from puncta.attributes.raht.prediction import (
    LARGEST,
    blame_prediction,
    predicted_detail,
    show_channel,
    silent_detail,
)
from puncta.attributes.raht.symbols import (
    SYMBOL_OUTPUTS,
    choose_symbols,
    code_symbols,
    decoded_residual,
)
from puncta.attributes.raht.tree import CHANNELS, Level, children_of
from puncta.jit import inline, kernel
from puncta.nn.adapt import is_learning, learn
from puncta.nn.functions import NEGLIGIBLE, clamp, flush, sigmoid
from puncta.nn.lanes import (
    LANES,
    Floats,
    floats,
    fma,
    lane_numbers,
    lowest_bit,
    mask_of,
    most,
    sum_of,
)
from puncta.nn.memory import RECORD, gather, get, put
from puncta.nn.net import Net, predict
from puncta.nn.samples import Samples
from puncta.stream.range_coder import RangeCoder

SURPRISE = 0.05  # symbols that a batch must expect or hold to be worth learning from
INHERITED = 0.6  # of a node's activity


class Predictor(NamedTuple):
    net: Net
    samples: Samples


class Tools(NamedTuple):
    lead: Predictor
    follower: Predictor
    batch: Batch
    loans: Loans
    price: float


class Sweep(NamedTuple):
    nodes: np.ndarray  # those with a detail, in the order of coding
    lanes: int  # how many are coded at once
    around: np.ndarray
    is_silent: np.ndarray  # for each channel: whether it is only predicted
    stirred: np.ndarray  # for each node: whether it or a neighbour has a residual


@inline
def has_past(batch: Batch) -> bool:
    return len(batch.lesson) == INTER_LESSON_ROWS


@inline
def guess_detail(batch: Batch, net: Net, channel: int) -> Floats:
    """Runs the net. The first channel lends its weights to the others."""
    show_channel(batch, net, channel, PAST_INPUTS * has_past(batch))
    if has_past(batch):
        show_past(batch, net, channel)
    predict(net)
    for tap in range(0 if channel else TREND + 1):
        put(batch.borrowed, tap, get(net.units, net.output + SYMBOL_OUTPUTS + tap))
    if not has_past(batch):
        return predicted_detail(net, batch.lesson)
    if not channel:
        lend_weights(batch, net)
    return gated_detail(net, batch.lesson)


@inline
def code_residual(
    coder: RangeCoder, tools: Tools, predictor: Predictor, truth: Floats, guess: Floats
) -> Floats:
    (net, samples), lesson = predictor, tools.batch.lesson
    present = get(lesson, WEIGHT)
    if not coder.decoding:
        put(lesson, TRUTH, truth)
        put(lesson, MISS, truth - guess)
        choose_symbols(net, lesson, MISS, tools.price)
    code_symbols(coder, net, lesson, tools.batch.chances)
    residual = decoded_residual(lesson)
    surprise = (sigmoid(get(net.units, net.output)) + abs(residual)) * present
    if len(samples.batches):
        miss = get(lesson, MISS)
        put(lesson, IMPORTANCE, fma(miss * miss + surprise, 3.0, 0.02) * present)
        keep(samples, net, lesson)
    if is_learning(net) and sum_of(surprise) > SURPRISE:
        put(lesson, MISS, residual)  # all that a decoder knows of it
        if has_past(tools.batch):
            blame_gated(net, lesson)
        else:
            blame_prediction(net, lesson)
        learn(net)
    return residual


@inline
def code_channel(coder: RangeCoder, tools: Tools, channel: int, is_silent: bool) -> None:
    batch, own, residual = tools.batch, channel * CHANNEL_ROWS, floats(0.0)
    if channel and is_silent:
        put(batch.channels, own + DETAIL, silent_detail(batch, own))
        if has_past(batch):
            silent_change(batch, channel)
    else:
        predictor = tools.follower if channel else tools.lead
        guess, flip = guess_detail(batch, predictor.net, channel), get(batch.channels, own + FLIP)
        if not is_silent:
            truth = get(batch.channels, own + TARGET) * flip
            residual = code_residual(coder, tools, predictor, truth, guess) * flip
        put(batch.channels, own + DETAIL, fma(guess, flip, residual))
    put(batch.channels, own + RESIDUAL, residual)


@inline
def load_batch(
    batch: Batch, stage: Stage, below: Stage, around: np.ndarray, nodes: np.ndarray
) -> None:
    for lane in range(LANES):
        node = nodes[min(lane, len(nodes) - 1)]
        batch.children[0, lane], batch.children[1, lane] = children_of(stage.level, node)
        for slot in range(SLOTS):
            batch.around[lane, slot] = around[node, slot]
    put(batch.lesson, WEIGHT, lane_numbers() < len(nodes))
    measure_shape(batch, stage, below.nodes.places)
    gather_channels(batch, stage.nodes)
    if has_past(batch):
        gather_past(batch, stage)
    if len(below.truth):
        left = gather(below.truth, batch.children, 0, 1)
        right = gather(below.truth, batch.children, LANES, 1)
        for channel in range(len(stage.per_step)):
            gain = get(batch.slopes, AROUND) * stage.per_step[channel]
            detail = pick(right, channel) - pick(left, channel)
            put(batch.channels, channel * CHANNEL_ROWS + TARGET, detail * gain)


@inline
def store_batch(batch: Batch, stage: Stage, stirred: np.ndarray, nodes: np.ndarray) -> None:
    rows, details, moved = batch.channels, stage.nodes.details, 0
    per_gain = 1.0 / most(get(batch.slopes, AROUND), 0.5)
    for own in range(0, CHANNELS * CHANNEL_ROWS, CHANNEL_ROWS):
        put(rows, own + DETAIL, flush(clamp(get(rows, own + DETAIL) * per_gain, LARGEST)))
        moved |= mask_of(get(rows, own + RESIDUAL))
    for lane in range(len(nodes)):
        for channel in range(CHANNELS):
            details[nodes[lane], channel] = rows[channel * CHANNEL_ROWS + DETAIL, lane]
        details[nodes[lane], CHANNELS] = batch.slopes[AROUND, lane]
    moved &= (1 << len(nodes)) - 1
    while moved:
        lane = lowest_bit(moved)
        moved &= moved - 1
        for channel in range(CHANNELS):
            residual = rows[channel * CHANNEL_ROWS + RESIDUAL, lane]
            stage.nodes.residuals[nodes[lane], channel] = residual
        for slot in range(SLOTS):
            stirred[batch.around[lane, slot]] = True


@kernel
def code_level(coder: RangeCoder, tools: Tools, stage: Stage, below: Stage, sweep: Sweep) -> None:
    for start in range(0, len(sweep.nodes), sweep.lanes):
        nodes = sweep.nodes[start : start + sweep.lanes]
        load_batch(tools.batch, stage, below, sweep.around, nodes)
        for channel in range(len(stage.per_step)):
            code_channel(coder, tools, channel, sweep.is_silent[channel])
        if has_past(tools.batch):
            note_loans(tools.loans, tools.batch, stage, nodes)
        store_batch(tools.batch, stage, sweep.stirred, nodes)
    if has_past(tools.batch) and len(sweep.nodes):
        settle_loans(coder, tools.loans, stage, tools.price)


@kernel
def descend(level: Level, nodes: Nodes, below: Nodes, news: np.ndarray) -> None:
    """Find the children's means and activity. `news` gets the part that residuals gave."""
    for node in range(1, len(level.keys)):
        left, right = children_of(level, node)
        share = below.places[right, CHANNELS] / level.weights[node]
        for channel in range(RECORD):
            detail, residual = nodes.details[node, channel], nodes.residuals[node, channel]
            mean, activity = nodes.means[node, channel], nodes.activity[node, channel]
            activity = activity * np.float32(INHERITED) + abs(residual) * np.float32(1 - INHERITED)
            activity *= np.float32(activity > NEGLIGIBLE)
            below.activity[left, channel] = below.activity[right, channel] = activity
            below.means[left, channel] = mean - share * detail
            below.means[right, channel] = mean + (np.float32(1) - share) * detail
            if residual and len(news):
                fresh = residual / nodes.details[node, CHANNELS]
                news[left, channel] = -share * fresh
                news[right, channel] = (np.float32(1) - share) * fresh
