"""Guesses the second and third coordinates of a point, given the first: in the air, its height.

A point lies on a ray from the scanner, and rays move smoothly from pulse to pulse. So the last few
points are slid along their rays to the new point's height, where they lie on a smooth curve in
time. A ray's slope is itself fitted, as a linear function of place and time.
"""

from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush
from puncta.nn.lanes import Floats, floats, fma, least, most, sqrt, where
from puncta.nn.memory import get, put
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
from puncta.values.survey.fit import SLOPES, estimate, move_origin, observe, offer, renew, solve
from puncta.values.survey.scene import LONGEST_GAP, Scene, echo_inputs, is_jump

BLEND, RAY, STEP = range(3)  # the fits
BLENDED = 13
SPEED, PACE, RUN, SINCE_JUMP, LAST_RUN, LAST_JUMP, EARLIER_JUMP = range(OWN_NOTES, OWN_NOTES + 7)
PLAIN_GUESS, BASE, RISE = range(EARLIER_JUMP + 1, EARLIER_JUMP + 4)
AGES, LIVE, SLID, SHARES = (HISTORY * part for part in range(4))  # rows of the scene's work
RAY_ROWS = SHARES + HISTORY
PLACE_UNIT, TIME_UNIT = 1 / 300, 1e-6  # in which a ray's slope changes by about as much as it is
STEEPEST, FARTHEST = 16.0, 2.0**31


@inline
def pulses_since(scene: Scene, row: int) -> Floats:
    return where(is_jump(scene, row), 0.0, get(scene.clock, row))


@inline
def slope_of(channel: Channel) -> Floats:
    """Of the previous record's ray, against the first axis."""
    return clamp(get(channel.fits[RAY], SLOPES), STEEPEST)


@inline
def advance(channel: Channel, scene: Scene, row: int) -> Floats:
    """How far the ray has moved since the previous record."""
    return get(channel.notes, SPEED) * pulses_since(scene, row)


@kernel
def age_records(scene: Scene, row: int) -> None:
    """How many pulses ago each of the last records was, and whether since the last jump."""
    age, live = floats(0.0), floats(1.0)
    for lag in range(HISTORY):
        age += pulses_since(scene, row - lag)
        if lag:
            live = where(is_jump(scene, row - lag) + is_jump(scene, row), 0.0, live)
        put(scene.work, AGES + lag, age)
        put(scene.work, LIVE + lag, live)


@inline
def extrapolate(scene: Scene, memory: float) -> tuple[Floats, Floats, Floats]:
    """The slid points' mean, where a line through them is now, and its speed.

    What each of them adds to the line is left in `SHARES`.
    """
    work, fading = scene.work, 1.0
    total, ages, squares = floats(0.0), floats(0.0), floats(0.0)
    for lag in range(HISTORY):
        weight, age = get(work, LIVE + lag) * fading, get(work, AGES + lag) - get(work, AGES)
        total, ages, squares = (
            total + weight,
            fma(weight, age, ages),
            fma(weight * age, age, squares),
        )
        put(work, SHARES + lag, weight)
        fading *= memory
    centre = ages / total
    steepness = 1.0 / (most(squares - centre * ages, 0.0) + 0.05)
    centre += get(work, AGES)
    mean, line, speed = floats(0.0), floats(0.0), floats(0.0)
    for lag in range(HISTORY):
        weight, slid = get(work, SHARES + lag), get(work, SLID + lag)
        lever = weight * (centre - get(work, AGES + lag)) * steepness
        share = flush(fma(lever, centre, weight / total))
        put(work, SHARES + lag, share)
        mean, line, speed = fma(weight, slid, mean), fma(share, slid, line), fma(lever, slid, speed)
    return mean / total, line, speed


@kernel
def describe_across(
    channel: Channel, first: Channel, second: Channel, is_third: int, scene: Scene, row: int
) -> None:
    """The third axis also knows how the `second` moved."""
    notes, lesson, work = channel.notes, channel.lesson, scene.work
    blend, ray, step_fit = channel.fits[BLEND], channel.fits[RAY], channel.fits[STEP]
    jumps, pulses, speed = is_jump(scene, row), pulses_since(scene, row), get(notes, SPEED)
    put(notes, IS_KNOWN, 0.0)
    put(notes, IS_UNUSUAL, jumps)
    rise, slope = earlier(first.cells, row, 0), slope_of(channel)
    by_place, by_time = (
        get(ray, SLOPES + 1) * (scene.unit * PLACE_UNIT),
        get(ray, SLOPES + 2) * TIME_UNIT,
    )
    base = flush(fma(slope, rise, speed * pulses))
    for lag in range(HISTORY):
        place, height = earlier(channel.cells, row, lag + 1), earlier(first.cells, row, lag + 1)
        age = get(work, AGES + lag)
        own = fma(fma(-slope, height, place), by_place, fma(pulses - age, by_time, slope))
        slid = fma(clamp(own, STEEPEST), rise - height, fma(speed, age, place))
        put(work, SLID + lag, flush(clamp(slid - base, FARTHEST)))
    slow_mean, slow_line, _ = extrapolate(scene, 0.93)
    mean, line, drift = extrapolate(scene, 0.78)
    quick_mean, quick_line, _ = extrapolate(scene, 0.55)

    # The same line through the points as they were, which shows the rays' slope afresh.
    plain, lift, far_lift, old_lift = floats(0.0), floats(0.0), floats(0.0), floats(0.0)
    for lag in range(HISTORY):
        place, height = earlier(channel.cells, row, lag + 1), earlier(first.cells, row, lag + 1)
        share, age = get(work, SHARES + lag), get(work, AGES + lag)
        plain = fma(share, fma(speed, age, place), plain)
        lift += share * (rise - height)
        far_lift = fma(share * (rise - height), fma(-slope, height, place), far_lift)
        old_lift = fma(share * (rise - height), pulses - age, old_lift)
    offer(ray, 0, lift)
    offer(ray, 1, far_lift * (scene.unit * PLACE_UNIT))
    offer(ray, 2, old_lift * TIME_UNIT)
    put_all(notes, PLAIN_GUESS, (plain, base + line, rise))

    moved, missed = earlier(second.cells, row, 0) * is_third, get(second.misses, row) * is_third
    other_speed = get(second.notes, SPEED)
    along = missed * other_speed * speed / (fma(other_speed, other_speed, speed * speed) + 1.0)
    offer(step_fit, 0, rise)
    offer(step_fit, 1, pulses)
    offer(step_fit, 2, moved)
    by_step = estimate(step_fit, 3)
    taps = (
        quick_line - line,
        slow_line - line,
        mean - line,
        along,
        missed,
        get(work, SLID) - line,
        (get(work, SLID + 1) - line) * get(work, LIVE + 1),
        (get(work, SLID + 2) - line) * get(work, LIVE + 2),
        (get(work, SLID + 3) - line) * get(work, LIVE + 3),
        quick_mean - line,
        slow_mean - line,
        by_step - base - line,
        drift * pulses,
        get(second.misses, row - 1) * is_third,
    )
    put_all(lesson, TAPS, taps)
    for tap in range(BLENDED):
        offer(blend, tap, get(lesson, TAPS + tap))
    # A new scan line starts beside the start or the end of the last.
    next_start = get(notes, LAST_RUN) - get(notes, RUN)
    guess = where(jumps, base + next_start, base + line + estimate(blend, BLENDED))
    scale = settle(channel, guess, floats(0.0))
    backwards = where(jumps, base + get(notes, EARLIER_JUMP), base - 2.0 * speed * pulses)
    steady = where(jumps, base + get(notes, LAST_JUMP), base + quick_line)
    put_trends(lesson, (by_step, steady, backwards, slope * rise))
    last, before = -earlier(channel.cells, row, 2), earlier(channel.cells, row, 3)
    exact = rounded(guess), floats(0.0), last, -last, -last - before, before
    put_all(lesson, CANDIDATES, (*exact, rounded(by_step), rounded(base)))
    own = (
        *echo_inputs(scene, row),
        floats(is_third),
        log_size(pulses),
        log_size(rise * scale),
        log_size(missed / usual_miss(second.notes)),
        log_size(get(first.misses, row) / usual_miss(first.notes)),
        log_size(lift * scale),
        log_size(speed * scale),
        get(work, LIVE + 1),
        get(work, LIVE + 2),
        get(work, LIVE + 6),
        signed_log(along * scale),
        log_size((quick_line - slow_line) * scale),
        log_size(line * scale),
        floats(1 / (row - HISTORY + 0.5)),
        log_size(get(scene.clock, row) - pulses),
        (guess - rounded(guess)) * 2.0,
        log_size(slope * 8.0),
        signed_log(speed * scale),
        signed_log(rise * scale),
        signed_log(lift * scale),
        log_size(get(second.misses, row - 1) / usual_miss(second.notes)),
        log_size(get(channel.misses, row - 3) * scale),
        log_size(get(channel.misses, row - 4) * scale),
        log_size(get(notes, SINCE_JUMP) * 0.25),
        log_size(moved * scale),
        log_size(get(work, AGES + 3) * 0.25),
        signed_log(get(channel.misses, row - 2) * scale),
    )
    put_all(channel.net.units, OWN_INPUTS, own)


@kernel
def digest_across(channel: Channel, scene: Scene, row: int) -> None:
    notes, fits = channel.notes, channel.fits
    truth, jumps = clamp(get(channel.lesson, TRUTH), FARTHEST), get(notes, IS_UNUSUAL)
    pulses, usual = pulses_since(scene, row), usual_miss(notes)
    noise = where(jumps, FARTHEST * FARTHEST, fma(abs(get(notes, MISS)), 0.5, usual))
    observe(fits[BLEND], BLENDED, truth - get(notes, BASE), noise, floats(0.996))
    renew(fits[BLEND], BLENDED, row)
    ray, change = fits[RAY], truth - get(notes, PLAIN_GUESS)
    ray_noise = fma(abs(change - estimate(ray, 3)), 0.25, noise + abs(get(ray, 0)) * 0.002)
    across = fma(-slope_of(channel), get(notes, RISE), truth)
    # Another flight line has other rays.
    gap = clamp(get(scene.clock, row) * TIME_UNIT, 4.0)
    observe(ray, 3, change, ray_noise, 0.99 / fma(gap * gap, 1e4, 1.0))
    move_origin(ray, 3, 1, flush(clamp(across * (scene.unit * PLACE_UNIT), 4.0)))
    move_origin(ray, 3, 2, flush(gap))
    solve(ray, 3, 2.0)
    step_fit = fits[STEP]
    size = sqrt(fma(get(step_fit, 0), get(step_fit, 0), get(step_fit, 2) * get(step_fit, 2)))
    step_noise = fma(abs(truth - estimate(step_fit, 3)), 0.5, fma(size, 0.02, noise))
    observe(step_fit, 3, truth, step_noise, floats(0.85))
    solve(step_fit, 3, 1e-4)

    # The speed follows quickly after a jump, and outliers move it only so far.
    speed, since = get(notes, SPEED), get(notes, SINCE_JUMP)
    surprise = (across - speed * pulses) / most(pulses, 1.0)
    pace = get(notes, PACE)
    is_moving = least(pulses, 1.0)
    rate = is_moving * most(1.0 / (since + 1.0), 0.15)
    bounded = where(since < 2.0, surprise, most(least(surprise, 4.0 * pace), -4.0 * pace))
    put(notes, SPEED, flush(clamp(fma(bounded, rate, speed), FARTHEST / LONGEST_GAP)))
    put(notes, PACE, fma(abs(bounded) + 0.1 - pace, most(rate, 0.01), pace))
    put(notes, SINCE_JUMP, where(jumps, 0.0, least(since + is_moving, 1000.0)))
    run = flush(clamp(get(notes, RUN) + across, FARTHEST))
    put(notes, RUN, where(jumps, 0.0, run))
    put(
        notes,
        LAST_RUN,
        where(jumps, run * (abs(get(notes, LAST_JUMP)) > 0.0), get(notes, LAST_RUN)),
    )
    put(notes, EARLIER_JUMP, where(jumps, get(notes, LAST_JUMP), get(notes, EARLIER_JUMP)))
    put(notes, LAST_JUMP, where(jumps, flush(across), get(notes, LAST_JUMP)))
