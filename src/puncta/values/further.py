"""What a wide value net sees beyond the eight nearest neighbours.

There are three additions: sixteen more neighbours, the references at points that this channel has
not reached yet, and *leanings*. A point's leaning towards a slot says how much the misses around it
have followed that slot's tap. It is handed on from point to point, and so follows the grain of a
texture over a far wider area than the neighbours cover.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush, squash
from puncta.nn.lanes import LANES, Floats, aligned, floats, fma, most, reinterpret
from puncta.nn.memory import gather, get, get_lane, put
from puncta.nn.models import Models
from puncta.values.features import (
    FITTED,
    INPUTS,
    LARGEST_OFFSET,
    LARGEST_STEP,
    LESSON_ROWS,
    NEAREST_TAPS,
    NEIGHBOURS,
    OUTPUTS,
    SLOT_TAPS,
    SLOTS,
    WEIGHT,
    Channel,
    Context,
    near,
    size_of,
    squared,
)
from puncta.values.features import MISS as NEAR_MISS
from puncta.values.features import X as NEAR_X
from puncta.values.mixture import GUESS, MEAN, SPREAD, TRUTH
from puncta.values.nearest import nearest_earlier

WIDE = "wide"
FEWEST_POINTS = 40_000  # on fewer, a narrow net has adapted better
FAR, LATER = 16, 8
FAR_SLOTS = np.array(
    sorted(
        (
            offset
            for offset in product(range(-2, 3), repeat=3)
            if 2 < np.square(offset).sum() < 6 and np.dot(offset, (4, 2, 1)) < 0
        ),
        key=lambda offset: np.square(offset).sum(),
    ),
    np.float32,
)
MORE_TAPS, MORE_INPUTS = 32, 96
WIDE_INPUTS, WIDE_OUTPUTS = INPUTS + MORE_INPUTS, OUTPUTS + MORE_TAPS
WIDE_LESSON_ROWS = LESSON_ROWS + MORE_TAPS
LEANINGS = 16  # for each near slot, and the nearest of the far ones
X, Y, Z, TAP, MISS, FAR_ROWS = range(6)
LEANING_ROWS = FAR * FAR_ROWS
STATE = LEANINGS + 4  # and then how large the misses have been, over two widths
KEPT = 0.93


class Surroundings(NamedTuple):
    far: np.ndarray  # point, neighbour
    later: np.ndarray


class Further(NamedTuple):
    far: np.ndarray
    later: np.ndarray
    reference_misses: np.ndarray  # point, (first, second, unused, unused)
    states: np.ndarray  # group of four, point, value
    work: np.ndarray


def uses_wide_net(models: Models, count: int) -> bool:
    """Whether it takes the place of the `space` net. A user's own `space` net goes before it."""
    offers = (model.nets for model in models.models if {WIDE, "space"} & set(model.nets))
    return count >= FEWEST_POINTS and WIDE in next(offers, ())


def surroundings_of(places: np.ndarray) -> Surroundings:
    backwards = np.concatenate([places[:LANES], places[: LANES - 1 : -1]])
    later = np.minimum(len(places) + LANES - 1 - nearest_earlier(backwards, LATER), len(places) - 1)
    return Surroundings(
        np.ascontiguousarray(nearest_earlier(places, NEIGHBOURS + FAR)[:, NEIGHBOURS:]),
        np.concatenate([later[:LANES], later[: LANES - 1 : -1]]),
    )


def further_for(surroundings: Surroundings, reference_misses: np.ndarray) -> Further:
    far, later = surroundings
    misses = aligned((len(far), 4))
    misses[:, :2] = reference_misses.T
    work = aligned((LEANING_ROWS + STATE, LANES))
    return Further(far, later, misses, aligned((STATE // 4, len(far), 4)), work)


@inline
def leaning_tap(lesson: np.ndarray, index: int) -> Floats:
    is_near = index < len(SLOTS)
    return get(lesson, SLOT_TAPS + index if is_near else LESSON_ROWS + index - len(SLOTS))


@inline
def look_far(
    context: Context, channel: Channel, further: Further, start: int, work: np.ndarray, mean: Floats
) -> tuple[Floats, Floats, Floats]:
    """Gives the far neighbours' mean tap, miss, and size of miss."""
    here, own = (
        gather(context.places, context.turns, start, 1),
        gather(channel.table, context.turns, start, 1),
    )
    base = gather(channel.table, context.neighbours, start * NEIGHBOURS, NEIGHBOURS)[0]
    slope_a, slope_b, zoom = get(work, FITTED), get(work, FITTED + 1), get(work, FITTED + 2)
    taps, misses, sizes = floats(0.0), floats(0.0), floats(0.0)
    for k in range(FAR):
        there = gather(context.places, further.far, start * FAR + k, FAR)
        other = gather(channel.table, further.far, start * FAR + k, FAR)
        for axis in range(3):
            offset = (there[axis] - here[axis]) * context.unit * zoom
            put(further.work, k * FAR_ROWS + axis, flush(clamp(offset, LARGEST_OFFSET)))
        explained = fma(slope_a, floats(other[2] - own[2]), slope_b * floats(other[3] - own[3]))
        tap = flush(clamp(floats(other[0] - base) - explained - mean, LARGEST_STEP))
        miss = reinterpret(other[1])
        put(further.work, k * FAR_ROWS + TAP, tap)
        put(further.work, k * FAR_ROWS + MISS, miss)
        taps, misses, sizes = taps + tap, misses + miss, sizes + abs(miss)
    return taps * (1 / FAR), misses * (1 / FAR), sizes * (1 / FAR)


@inline
def in_far_slot(
    further: Further, work: np.ndarray, lesson: np.ndarray, slot: int
) -> tuple[Floats, ...]:
    """How far a slot is filled, and the tap and miss of what fills it."""
    filled, tap, miss = floats(0.0), floats(0.0), floats(0.0)
    for k in range(3, NEIGHBOURS + FAR):
        if k < NEIGHBOURS:
            x, y, z = near(work, k, NEAR_X), near(work, k, NEAR_X + 1), near(work, k, NEAR_X + 2)
            own_tap, own_miss = get(lesson, NEAREST_TAPS + k), near(work, k, NEAR_MISS)
        else:
            rows, at = further.work, (k - NEIGHBOURS) * FAR_ROWS
            x, y, z = get(rows, at + X), get(rows, at + Y), get(rows, at + Z)
            own_tap, own_miss = get(rows, at + TAP), get(rows, at + MISS)
        place = FAR_SLOTS[slot]
        share = most(1.0 - squared(x - place[0], y - place[1], z - place[2]), 0.0)
        filled, tap, miss = filled + share, fma(share, own_tap, tap), fma(share, own_miss, miss)
    scale = 1.0 / most(filled, 1.0)
    return filled * scale, flush(tap * scale), flush(miss * scale)


@inline
def look_ahead(
    context: Context, channel: Channel, further: Further, start: int, reference: int
) -> tuple[Floats, ...]:
    """A reference's mean change, miss and size of miss, over the later neighbours."""
    here = gather(context.places, context.turns, start, 1)
    own = gather(channel.table, context.turns, start, 1)[2 + reference]
    change, miss, size, total = floats(0.0), floats(0.0), floats(0.0), floats(0.0)
    for k in range(LATER):
        at = start * LATER + k
        there = gather(context.places, further.later, at, LATER)
        other = gather(channel.table, further.later, at, LATER)[2 + reference]
        missed = gather(further.reference_misses, further.later, at, LATER)[reference]
        distance = squared(there[0] - here[0], there[1] - here[1], there[2] - here[2])
        distance = clamp(distance * context.unit * context.unit, 1e4) + 0.3
        weight = 1.0 / (distance * distance)
        change, miss = fma(weight, floats(other - own), change), fma(weight, missed, miss)
        size, total = size + abs(missed), total + weight
    return flush(change / total), flush(miss / total), size * (1 / LATER)


@kernel
def describe_further(
    context: Context,
    channel: Channel,
    further: Further,
    start: int,
    work: np.ndarray,
    lesson: np.ndarray,
    inputs: np.ndarray,
) -> None:
    spread, own = get(lesson, SPREAD), further.work
    scale, slots = 1.0 / spread, len(FAR_SLOTS)
    far_tap, far_miss, far_size = look_far(
        context, channel, further, start, work, get(lesson, MEAN)
    )
    row = INPUTS + MORE_TAPS
    for slot in range(slots):
        filled, tap, miss = in_far_slot(further, work, lesson, slot)
        put(lesson, LESSON_ROWS + slot, tap)
        put(inputs, row + slot, filled)
        put(inputs, row + slots + slot, squash(miss * scale) * 0.5)
    row += 2 * slots
    for group in range(STATE // 4):
        a, b, c, d = floats(0.0), floats(0.0), floats(0.0), floats(0.0)
        for k in range(NEIGHBOURS):
            state = gather(
                further.states[group], context.neighbours, start * NEIGHBOURS + k, NEIGHBOURS
            )
            weight = fma(near(work, k, WEIGHT), 0.5, 0.5 / NEIGHBOURS)
            a, b = fma(weight, state[0], a), fma(weight, state[1], b)
            c, d = fma(weight, state[2], c), fma(weight, state[3], d)
        for at, value in enumerate((a, b, c, d)):
            put(own, LEANING_ROWS + 4 * group + at, flush(value))
    by_near, by_far = floats(0.0), floats(0.0)
    for index in range(LEANINGS):
        leaning = get(own, LEANING_ROWS + index)
        pull = leaning * leaning_tap(lesson, index)
        by_near, by_far = (
            by_near + pull * int(index < len(SLOTS)),
            by_far + pull * int(index >= len(SLOTS)),
        )
        if index < len(SLOTS):
            put(inputs, row + index, squash(leaning))
    row += len(SLOTS)
    change_a, miss_a, size_a = look_ahead(context, channel, further, start, 0)
    change_b, miss_b, size_b = look_ahead(context, channel, further, start, 1)
    gain_a, gain_b = get(work, FITTED + 3), get(work, FITTED + 4)
    bias = get(own, LEANING_ROWS + LEANINGS + 2)
    taps = by_near * 0.5, by_far * 0.5, far_tap, far_miss * 2.0, bias * spread
    at = LESSON_ROWS + slots
    for tap in (*taps, change_a * gain_a, miss_a * gain_a, change_b * gain_b, miss_b * gain_b):
        put(lesson, at, flush(clamp(tap, LARGEST_STEP)))
        at += 1
    for tap in range(MORE_TAPS):
        put(inputs, INPUTS + tap, squash(flush(get(lesson, LESSON_ROWS + tap) * scale)) * 0.7)
    for feature in (
        size_of(far_size * scale),
        size_of(get(own, LEANING_ROWS + LEANINGS) * scale),
        size_of(get(own, LEANING_ROWS + LEANINGS + 1) * scale),
        get(own, LEANING_ROWS + LEANINGS + 3) * 2.0,
        size_of(size_a),
        size_of(size_b),
        size_of(change_a),
        size_of(change_b),
        size_of(miss_a),
        size_of(miss_b),
        size_of(far_tap * scale),
        size_of(by_near * scale),
    ):
        put(inputs, row, feature)
        row += 1


@kernel
def hand_on(further: Further, start: int, lesson: np.ndarray, mixture: np.ndarray) -> None:
    """Store each point's state, now that its miss is known."""
    own, scale, truth = further.work, 1.0 / get(lesson, SPREAD), get(lesson, TRUTH)
    miss = flush(clamp(truth - get(mixture, GUESS), LARGEST_STEP))
    relative, energy = squash(miss * scale), floats(1.0)
    for index in range(LEANINGS):
        tap = flush(leaning_tap(lesson, index) * scale)
        energy = fma(tap * (1 / LEANINGS), tap, energy)
    for index in range(LEANINGS):
        lesson_here = flush(leaning_tap(lesson, index) * scale) * relative / energy
        put(
            own,
            LEANING_ROWS + index,
            flush(fma(get(own, LEANING_ROWS + index), KEPT, lesson_here * 0.5)),
        )
    at = LEANING_ROWS + LEANINGS
    for value, rate in (abs(miss), 0.3), (abs(miss), 0.06), (relative, 0.1), (truth == 0.0, 0.1):
        put(own, at, flush(fma(value - get(own, at), rate, get(own, at))))
        at += 1
    for index in range(STATE):
        for lane in range(LANES):
            further.states[index >> 2, start + lane, index & 3] = get_lane(
                own, LEANING_ROWS + index, lane
            )
