"""Guesses a time stamp, given the beats."""

from puncta.jit import kernel
from puncta.nn.functions import clamp, flush
from puncta.nn.lanes import LANES, floats, fma, ints, least, most, most_of, where
from puncta.nn.memory import get, get_lane, put
from puncta.values.mixture import TRUTH
from puncta.values.survey.channel import (
    CANDIDATES,
    HISTORY,
    IS_KNOWN,
    IS_UNUSUAL,
    LARGEST_CHANGE,
    MISS,
    OWN_INPUTS,
    OWN_NOTES,
    TAPS,
    Channel,
    log_size,
    put_all,
    put_trends,
    rounded,
    settle,
    signed_log,
    usual_miss,
)
from puncta.values.survey.fit import estimate, observe, offer, renew
from puncta.values.survey.pulses import OFF_BEAT, SAME_PULSE
from puncta.values.survey.recall import TABLES, hashed, memorise, recall
from puncta.values.survey.scene import Scene

LAGS = 14
PERIOD, SEEN, PULSES, ELAPSED, LINE, JUMP, EARLIER_JUMP, STEPS = range(OWN_NOTES, OWN_NOTES + 8)
COUNTS = STEPS + LAGS  # the last steps that were on the beat, and the pulses in each
PERIOD_MEMORY, LARGEST_HASHED = 24.0, 2.0**30


@kernel
def describe_time(channel: Channel, scene: Scene, row: int) -> None:
    notes, lesson, fit = channel.notes, channel.lesson, channel.fits[0]
    beat = floats(get(scene.beats, row))
    is_off, pulses = beat == OFF_BEAT, beat - (beat > OFF_BEAT)
    put(notes, IS_KNOWN, (beat == SAME_PULSE) * int(row > HISTORY))
    put(notes, IS_UNUSUAL, is_off)
    put(notes, PULSES, pulses)
    period = where(get(notes, SEEN), get(notes, PERIOD), most_of(get(notes, PERIOD)))
    context = ints(pulses)
    short, medium = context, context
    for lag in range(LAGS):
        step = get(notes, STEPS + lag)
        jitter = flush(fma(-get(notes, COUNTS + lag), period, step))
        offer(fit, lag, jitter)
        put(lesson, TAPS + lag, where(is_off, 0.0, jitter))
        whole = ints(clamp(step, LARGEST_HASHED))
        context = hashed(context, whole)
        short, medium = context if lag == 0 else short, context if lag == 3 else medium
    jump, earlier_jump = get(notes, JUMP), get(notes, EARLIER_JUMP)
    next_line = get(notes, LINE) - get(notes, ELAPSED)
    mean = where(is_off, jump, fma(pulses, period, estimate(fit, LAGS)))
    scale = settle(channel, mean, floats(0.0))
    put_trends(lesson, (where(is_off, next_line, pulses * period), earlier_jump, -jump, period))

    first, first_sure = recall(channel.tables, scene.slots, 0, short)
    second, second_sure = recall(channel.tables, scene.slots, 1, medium)
    third, third_sure = recall(channel.tables, scene.slots, 2, context)
    nearest = rounded(mean)
    other = where(is_off, earlier_jump, nearest + where(mean > nearest, 1.0, -1.0))
    last, before = get(notes, STEPS), get(notes, STEPS + 1)
    recalled = floats(first), floats(second), floats(third)
    put_all(lesson, CANDIDATES, (nearest, other, last, before, last - jump, *recalled))
    own = (
        first_sure,
        second_sure,
        third_sure,
        recalled[0] == recalled[1],
        recalled[1] == recalled[2],
        recalled[2] == nearest,
        abs(mean - nearest) * 4.0,
        log_size(pulses),
        log_size(period * scale),
        least(get(notes, SEEN), 4.0) * 0.5,
        signed_log(get(fit, 0) * scale),
        signed_log(get(fit, 1) * scale),
        floats(row == HISTORY),
    )
    put_all(channel.net.units, OWN_INPUTS, own)


@kernel
def digest_time(channel: Channel, scene: Scene, row: int) -> None:
    notes, fit = channel.notes, channel.fits[0]
    step, pulses = clamp(get(channel.lesson, TRUTH), LARGEST_CHANGE), get(notes, PULSES)
    is_off, seen, period = get(notes, IS_UNUSUAL), get(notes, SEEN), get(notes, PERIOD)
    is_on = (1.0 - get(notes, IS_KNOWN)) * (1.0 - is_off)
    noise = usual_miss(notes) + abs(get(notes, MISS))
    noise = where(is_on * (seen > 0.0), noise, LARGEST_CHANGE * LARGEST_CHANGE)
    observe(fit, LAGS, fma(-pulses, period, step), noise, 1.0 - is_on * 0.004)
    renew(fit, LAGS, row)
    seen = least(seen + is_on, PERIOD_MEMORY)
    period += (step / most(pulses, 1.0) - period) / most(seen, 1.0)
    put(notes, SEEN, seen)
    put(notes, PERIOD, where(is_on, flush(period), get(notes, PERIOD)))
    for first, newest in (STEPS, step), (COUNTS, pulses):
        for at in range(first + LAGS - 1, first, -1):
            put(notes, at, where(is_on, get(notes, at - 1), get(notes, at)))
        put(notes, first, where(is_on, newest, get(notes, first)))
    elapsed = clamp(get(notes, ELAPSED) + step, LARGEST_CHANGE)
    put(notes, ELAPSED, where(is_off, 0.0, elapsed))
    put(notes, LINE, where(is_off, elapsed, get(notes, LINE)))
    put(notes, EARLIER_JUMP, where(is_off, get(notes, JUMP), get(notes, EARLIER_JUMP)))
    put(notes, JUMP, where(is_off, step, get(notes, JUMP)))
    put(scene.slots, TABLES, get(channel.cells, row) - get(channel.cells, row - 1))
    for lane in range(LANES):
        if not get_lane(notes, IS_KNOWN, lane):
            for table in range(TABLES):
                value = get_lane(scene.slots, TABLES, lane)
                memorise(channel.tables, scene.slots, table, lane, value)
