"""Guesses a field with many values, such as intensity or colour, once positions are known.

It draws on the nearest points that are coded, the previous records, and two earlier fields, the
*references*.
"""

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush
from puncta.nn.lanes import (
    LANES,
    Floats,
    floats,
    fma,
    ints,
    lane_numbers,
    least,
    reinterpret,
    sqrt,
    where,
)
from puncta.nn.memory import gather, get, get_lane, put, put_lane
from puncta.values.mixture import TRUTH
from puncta.values.survey.channel import (
    CANDIDATES,
    HISTORY,
    IS_KNOWN,
    IS_UNUSUAL,
    MISS,
    OWN_INPUTS,
    OWN_NOTES,
    TAPS,
    Channel,
    earlier,
    log_size,
    put_all,
    put_trends,
    rounded,
    settle,
    signed_log,
    usual_miss,
)
from puncta.values.survey.fit import estimate, observe, offer, renew
from puncta.values.survey.recall import TABLES, hashed, memorise, recall
from puncta.values.survey.scene import NEIGHBOURS, Scene, echo_inputs, is_jump, kind_of

PREVIOUS = NEIGHBOURS  # the previous record, as one more neighbour
NEAR = NEIGHBOURS + 1
VALUE, MISSED, FIRST, SECOND, RISE, DISTANCE, KIND, WEIGHT, NEAR_ROWS = range(9)
CENTRE, RATE, BY_KIND = range(OWN_NOTES, OWN_NOTES + 3)
BLENDED, LARGEST = 15, 2.0**31


@inline
def near(work: np.ndarray, neighbour: int, row: int) -> Floats:
    return get(work, neighbour * NEAR_ROWS + row)


@inline
def reference_miss(scene: Scene, reference: int, row: int) -> Floats:
    return get(scene.references[reference], row)


@kernel
def fetch_neighbours(cells: np.ndarray, scene: Scene, row: int) -> None:
    """Values count from the previous record's, and references from the point's own."""
    work, slots, total = scene.work, scene.slots, floats(0.0)
    put(slots, TABLES, lane_numbers() + row * LANES)
    own, here = (
        gather(scene.table, slots, TABLES * LANES, 1),
        gather(scene.points, slots, TABLES * LANES, 1),
    )
    put(slots, TABLES + 1, own[2])
    put(slots, TABLES + 2, own[3])
    for k in range(NEAR):
        turns, first, stride = scene.neighbours, row * LANES * NEIGHBOURS + k, NEIGHBOURS
        if k == PREVIOUS or not len(turns):
            put(slots, TABLES, lane_numbers() + (row - 1 - k % PREVIOUS) * LANES)
            turns, first, stride = slots, TABLES * LANES, 1
        other, there = (
            gather(scene.table, turns, first, stride),
            gather(scene.points, turns, first, stride),
        )
        rise = floats(there[0] - here[0]) * scene.unit
        u, v = floats(there[1] - here[1]) * scene.unit, floats(there[2] - here[2]) * scene.unit
        distance = fma(u, u, fma(v, v, rise * rise * scene.upright))
        kind = kind_of(there[3])
        weight = where(kind == kind_of(here[3]), 1.0, 0.5) / (least(distance, 1e4) + 0.02)
        value = floats(other[0] - get(cells, row - 1))
        changes = floats(other[2] - own[2]), floats(other[3] - own[3])
        rest = rise, distance, kind, weight
        put_all(work, k * NEAR_ROWS, (value, reinterpret(other[1]), *changes, *rest))
        total += weight
    for k in range(NEAR):
        put(work, k * NEAR_ROWS + WEIGHT, near(work, k, WEIGHT) / total)


@inline
def centre(work: np.ndarray, row: int) -> Floats:
    total = floats(0.0)
    for k in range(NEAR):
        total = fma(near(work, k, WEIGHT), near(work, k, row), total)
    return flush(total)


@inline
def usual_for(notes: np.ndarray, kind: Floats) -> Floats:
    """The recent mean over echoes of one kind."""
    low = where(kind == 0.0, get(notes, BY_KIND), get(notes, BY_KIND + 1))
    return where(
        kind < 2.0, low, where(kind == 2.0, get(notes, BY_KIND + 2), get(notes, BY_KIND + 3))
    )


@inline
def shape_inputs(scene: Scene, row: int) -> tuple[Floats, ...]:
    """How the point lies among its neighbours."""
    work, lowest = scene.work, near(scene.work, 0, RISE)
    for k in range(1, NEAR):
        lowest = least(lowest, near(work, k, RISE))
    return (
        log_size(near(work, 0, DISTANCE) * 8.0),
        log_size(near(work, PREVIOUS, DISTANCE) * 8.0),
        signed_log(lowest * 32.0),
        signed_log(centre(work, RISE) * 64.0),
        signed_log(reference_miss(scene, 2, row) * (64 * scene.unit)),
        is_jump(scene, row),
    )


@kernel
def describe_measure(channel: Channel, scene: Scene, row: int) -> None:
    notes, lesson, work, fit = channel.notes, channel.lesson, scene.work, channel.fits[0]
    echoes, cells = get(scene.echoes, row), channel.cells
    put(notes, IS_KNOWN, 0.0)
    put(notes, IS_UNUSUAL, echoes > 0)
    value, first, second = centre(work, VALUE), centre(work, FIRST), centre(work, SECOND)
    of_kind, nearest = usual_for(notes, kind_of(echoes)), near(work, 0, VALUE)
    scatter, missed, of_others = floats(0.0), floats(0.0), floats(0.0)
    size_a, size_b, twin, likeness = floats(0.3), floats(0.3), nearest, floats(LARGEST)
    for k in range(NEAR):
        weight, a, b = near(work, k, WEIGHT), abs(near(work, k, FIRST)), abs(near(work, k, SECOND))
        scatter = fma(weight, abs(near(work, k, VALUE) - value), scatter)
        missed = fma(weight, abs(near(work, k, MISSED)), missed)
        of_others = fma(weight, usual_for(notes, near(work, k, KIND)), of_others)
        size_a, size_b = fma(weight, a, size_a), fma(weight, b, size_b)
        twin, likeness = where(a + b < likeness, near(work, k, VALUE), twin), least(a + b, likeness)
    miss_a, miss_b = reference_miss(scene, 0, row), reference_miss(scene, 1, row)
    onward = get(notes, RATE) * least(abs(get(scene.clock, row)), 8.0)
    inputs = (
        nearest - value,
        near(work, 1, VALUE) - value,
        near(work, 2, VALUE) - value,
        -value,
        earlier(cells, row, 2) - value,
        of_kind - value,
        of_kind - of_others,
        first,
        near(work, 0, FIRST),
        near(work, 1, FIRST),
        near(work, PREVIOUS, FIRST),
        second,
        near(work, 0, SECOND),
        near(work, PREVIOUS, SECOND),
        onward,
    )
    for index in range(BLENDED):
        offer(fit, index, inputs[index])
    put(notes, CENTRE, value)
    mean = value + estimate(fit, BLENDED)
    scale = settle(channel, mean, missed + 0.01)
    usual = usual_miss(notes)
    gain_a, gain_b = (scatter + usual) / size_a, (scatter + usual) / size_b
    taps = (
        *inputs[:7],
        miss_a * gain_a,
        miss_b * gain_b,
        centre(work, MISSED),
        near(work, 0, MISSED),
        near(work, 3, VALUE) - value,
        twin - mean,
        value - mean,
    )
    put_all(lesson, TAPS, taps)
    put_trends(lesson, (nearest, onward, of_kind, twin))

    base, slots = get(cells, row - 1), scene.slots
    own_a, own_b = get(slots, TABLES + 1), get(slots, TABLES + 2)
    after, after_sure = recall(channel.tables, slots, 0, hashed(hashed(base, ints(0)), echoes))
    beside, beside_sure = recall(channel.tables, slots, 1, hashed(hashed(own_a, ints(0)), own_b))
    after, beside = floats(after - base), floats(beside - base)
    repeats = floats(0.0), nearest, near(work, 1, VALUE), twin, after, beside
    put_all(lesson, CANDIDATES, (*repeats, nearest - near(work, 0, FIRST), earlier(cells, row, 2)))
    own = (
        *echo_inputs(scene, row),
        after_sure,
        beside_sure,
        likeness == 0.0,
        near(work, 0, FIRST) == 0.0,
        near(work, PREVIOUS, FIRST) == 0.0,
        log_size(miss_a / size_a * 2.0),
        log_size(scatter * scale),
        clamp(fma(floats(base) + mean, 4 / channel.limit, -2.0), 2.0),
        floats(1 / (row - HISTORY + 0.5)),
        *shape_inputs(scene, row),
        log_size(miss_b / size_b * 2.0),
        log_size(size_a),
        log_size(miss_a),
        log_size(likeness),
        near(work, 0, SECOND) == 0.0,
        near(work, 1, FIRST) == 0.0,
        nearest == near(work, 1, VALUE),
        nearest == 0.0,
        twin == nearest,
        after == 0.0,
        log_size(near(work, 1, DISTANCE) * 8.0),
        log_size(near(work, 3, DISTANCE) * 8.0),
        near(work, 0, KIND) == kind_of(echoes),
        log_size(near(work, 0, MISSED) * scale),
        (mean - rounded(mean)) * 2.0,
        log_size(get(scene.clock, row)),
        log_size(get(scene.clock, row + 1)),
        log_size(sqrt(abs(reference_miss(scene, 2, row + 1))) * 0.5),
        log_size(reference_miss(scene, 0, row + 1) / size_a),
    )
    put_all(channel.net.units, OWN_INPUTS, own)


@kernel
def share_row(channel: Channel, scene: Scene, row: int) -> None:
    """Let later records find these as their neighbours."""
    put(scene.slots, TABLES, reinterpret(get(channel.misses, row)))
    for target in range(0 if row == HISTORY else row, row + 1):
        for lane in range(LANES):
            put_lane(scene.table, 4 * target, 4 * lane, get_lane(channel.cells, row, lane))
            put_lane(scene.table, 4 * target, 4 * lane + 1, get_lane(scene.slots, TABLES, lane))


@kernel
def digest_measure(channel: Channel, scene: Scene, row: int) -> None:
    notes, fit, clock = channel.notes, channel.fits[0], get(scene.clock, row)
    truth = clamp(get(channel.lesson, TRUTH), LARGEST)
    noise = usual_miss(notes) + abs(get(notes, MISS)) * 0.5 + abs(get(fit, 0)) * 0.1
    observe(fit, BLENDED, truth - get(notes, CENTRE), noise, floats(0.997))
    renew(fit, BLENDED, row)
    kind, rate = kind_of(get(scene.echoes, row)), get(notes, RATE)
    for other in range(4):
        usual = get(notes, BY_KIND + other) - truth
        put(notes, BY_KIND + other, flush(clamp(where(kind == other, usual * 0.9, usual), LARGEST)))
    put(notes, RATE, flush(where(clock == 1.0, fma(truth - rate, 0.06, rate), rate)))
    for lane in range(LANES):
        for table in range(2):
            memorise(channel.tables, scene.slots, table, lane, get_lane(channel.cells, row, lane))
