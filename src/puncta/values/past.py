"""What a value net sees of the frame before: each point's *past* value, and its neighbours'.

No model has weights for these inputs and taps. They start at zero, and are learnt while coding.
"""

from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.carry import Adapted, comes_from, resumed_net
from puncta.nn.functions import clamp, flush, squash
from puncta.nn.lanes import LANES, Floats, aligned, floats, fma, reinterpret, sqrt
from puncta.nn.memory import RECORD, gather, get, put
from puncta.nn.models import Weights
from puncta.nn.net import new_net
from puncta.values.features import (
    FITTED,
    LARGEST_STEP,
    NEAREST_TAPS,
    NEIGHBOURS,
    WEIGHT,
    Channel,
    Context,
    krige,
    near,
    size_of,
)
from puncta.values.mixture import CANDIDATES, MEAN, SPREAD

PAST_INPUTS, PAST_TAPS = 32, 8  # the inputs go before the net's own, and the taps after
REPEAT = CANDIDATES + 3  # the spike that moves from the fourth neighbour's value to the past one
GAP, BLUR = range(2)
LARGEST_WEIGHT = float(np.finfo(np.float16).max)


class Past(NamedTuple):
    """By turn, as a channel is. Empty where there is none."""

    table: np.ndarray  # point, (the nearest past value as bits, the blend, each reference's blend)
    extras: np.ndarray  # the gap, and the blend less the nearest; point
    work: np.ndarray


def new_past(turns: int) -> Past:
    work = aligned((NEAREST_TAPS + NEIGHBOURS, LANES))
    return Past(aligned((turns, RECORD)), aligned((2, turns)), work)


def with_past(weights: Weights) -> Weights:
    layers = list(weights.layers)
    layers[0] = np.pad(layers[0], ((0, 0), (PAST_INPUTS, 0)))
    layers[-1] = np.pad(layers[-1], ((0, PAST_TAPS), (0, 0)))
    return Weights(tuple(layers), weights.schedule)


def net_with_past(weights: Weights, inputs: int, outputs: int, earlier: object) -> Adapted:
    """Goes on from the `earlier` net, which after a key frame has to grow first."""
    plain = resumed_net(weights, inputs, (outputs,), earlier)
    start, shape = with_past(weights), (inputs + PAST_INPUTS, (outputs + PAST_TAPS,))
    if not (isinstance(earlier, Adapted) and comes_from(earlier, weights)):
        return Adapted(start, resumed_net(start, *shape, earlier))
    flat = plain.weights.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT).astype(np.float16)
    parts = np.split(flat, np.cumsum([layer.size for layer in weights.layers]))
    layers = (part.reshape(old.shape) for part, old in zip(parts, weights.layers, strict=False))
    return Adapted(start, new_net(with_past(Weights(tuple(layers), weights.schedule)), *shape))


@inline
def limited(tap: Floats) -> Floats:
    return flush(clamp(tap, LARGEST_STEP))


@kernel
def describe_past(
    context: Context,
    channel: Channel,
    past: Past,
    start: int,
    work: np.ndarray,
    lesson: np.ndarray,
    inputs: np.ndarray,
) -> None:
    """The past is taken apart as the values were: what the references explain, and the rest."""
    here, batch = gather(past.table, context.turns, start, 1), start // LANES
    slope_a, slope_b, scale = get(work, FITTED), get(work, FITTED + 1), 1.0 / get(lesson, SPREAD)
    mean, mean_a, mean_b = floats(0.0), floats(0.0), floats(0.0)
    repeats, changed, repeat = floats(0.0), floats(0.0), floats(0.0)
    for k in range(NEIGHBOURS):
        at, weight = start * NEIGHBOURS + k, near(work, k, WEIGHT)
        there = gather(past.table, context.neighbours, at, NEIGHBOURS)
        value = gather(channel.table, context.neighbours, at, NEIGHBOURS)[0]
        a, b = there[2] - here[2], there[3] - here[3]
        rest = limited(there[1] - here[1] - fma(slope_a, a, slope_b * b))
        put(past.work, NEAREST_TAPS + k, rest)
        mean, mean_a = fma(weight, rest, mean), fma(weight, a, mean_a)
        mean_b, change = fma(weight, b, mean_b), floats(value - reinterpret(there[0]))
        repeats, changed = repeats + (change == 0.0), fma(weight, abs(change), changed)
        if k < 2:
            put(inputs, PAST_TAPS + k, change == 0.0)
        if not k:
            repeat = clamp(floats(reinterpret(here[0]) - value), LARGEST_STEP)
    product, energy, own_energy, apart = floats(0.0), floats(0.1), floats(0.1), floats(0.0)
    for k in range(NEIGHBOURS):
        tap, own = limited(get(past.work, NEAREST_TAPS + k) - mean), get(lesson, NEAREST_TAPS + k)
        put(past.work, NEAREST_TAPS + k, tap)
        product, energy = fma(tap, own, product), fma(tap, tap, energy)
        own_energy, apart = fma(own, own, own_energy), apart + abs(own - tap)
    kriged, blur = krige(work, past.work), get(past.extras, len(past.table) // LANES + batch)
    surprise, row = limited(-mean - kriged), 0
    put(lesson, REPEAT, repeat)
    for tap in (
        surprise,
        kriged,
        get(past.work, NEAREST_TAPS),
        get(past.work, NEAREST_TAPS + 1),
        mean_a * get(work, FITTED + 3),
        mean_b * get(work, FITTED + 4),
        (repeat + blur - get(lesson, MEAN)) * 0.5,
        blur,
    ):
        put(lesson, len(lesson) - PAST_TAPS + row, limited(tap))
        put(inputs, row, squash(limited(tap * scale)) * 0.7)
        row += 1
    row += 2
    gap = get(past.extras, batch)
    for feature in (
        repeats * 0.25,
        repeats == NEIGHBOURS,
        repeat == 0.0,
        gap == 0.0,
        sqrt(gap) * 2.0,
        size_of(changed) * 0.5,
        size_of(changed * scale),
        size_of(apart * scale * (1 / NEIGHBOURS)),
        size_of(surprise * scale),
        size_of(sqrt(energy * (1 / NEIGHBOURS)) * scale),
        size_of(mean_a) * 0.5,
        size_of(mean_b) * 0.5,
        flush(product / sqrt(energy * own_energy)) * 2.0,
        squash(flush(product / energy)),
    ):
        put(inputs, row, feature)
        row += 1
