"""What the nets of a predicted sweep see of the sweep before, beside all of `features.py`.

Two forecasts of each value are known beforehand: by the moved frame, and by the twins. How they
missed at the neighbours says whether to trust them, and by how much to shift them.
"""

import numpy as np

from puncta.geometry.scan import features
from puncta.geometry.scan.features import (
    BELOW,
    HERE,
    JUMP,
    LN_2,
    MARGIN,
    Batch,
    level_of,
    near,
    offer,
    signed_log,
    within,
)
from puncta.geometry.scan.view import UNKNOWN
from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, exp, flush, squash
from puncta.nn.lanes import LANES, Floats, aligned, floats, floor, fma, least, where
from puncta.nn.memory import gather, get, put
from puncta.values.mixture import SPREAD, form_of

FORM = form_of(trends=6, spikes=8)
LEADING = 32  # inputs before those of `features.describe`. As many follow them
INPUTS, TAP_COUNT = features.INPUTS + 2 * LEADING, features.TAP_COUNT + 14
LESSON_ROWS, OUTPUTS = FORM.taps + TAP_COUNT, FORM.kernel + TAP_COUNT

# Columns of a forecast's two tables. `MEAN` is over the twins of some frames; cues vary by channel.
MOVED, MEAN, TWIN, FIRST_CUE = range(4)
LOWER, UPPER, SECOND_CUE, THIRD_CUE = range(4)
RECENT = 8
# Rows of the scratch space: the first table at the recent points, then at these.
AT, NEXT, AFTER, UNDER, BEHIND, AHEAD, SCRATCH_ROWS = range(4 * RECENT, 4 * (RECENT + 7), 4)
LARGEST_INPUT = 3.0


def blank_forecast(count: int) -> np.ndarray:
    forecast = aligned((2, count + 2 * MARGIN, 4))
    forecast[0, :, :FIRST_CUE] = forecast[1, :, :SECOND_CUE] = UNKNOWN
    return forecast


@inline
def shown(change: Floats, sharpness: Floats) -> Floats:
    return clamp(signed_log(change * sharpness), LARGEST_INPUT)


@inline
def rated(miss: Floats, level: Floats) -> Floats:
    return least((miss - level) * 0.3, LARGEST_INPUT)


@inline
def record_of(work: np.ndarray, seen: np.ndarray, source: int) -> tuple[Floats, Floats, Floats]:
    """Over the recent points: a forecast's bias, and the levels of its misses and their changes."""
    jump, last = get(work, JUMP), near(work, 0) - get(seen, source)
    ceiling = level_of(jump) + 3.0
    first, total, count, level, wobble = last, floats(0.0), floats(1.0), floats(0.0), floats(0.0)
    for k in range(1, RECENT):
        miss = near(work, k) - get(seen, 4 * k + source)
        total += within(miss - first, jump)
        count += abs(miss - first) < jump
        level += least(level_of(last), ceiling)
        wobble += least(level_of(miss - last), ceiling)
        last = miss
    return first + total / count, level * (1 / (RECENT - 1)), wobble * (1 / (RECENT - 1))


@kernel
def foresee(
    forecast: np.ndarray,
    usual: float,
    batch: Batch,
    lesson: np.ndarray,
    units: np.ndarray,
    seen: np.ndarray,
) -> None:
    """After `features.describe`: widen its lesson, and fill in the inputs on both sides of its."""
    picks, work, plain = batch
    values, extras = forecast[0], forecast[1]
    for row in range(features.CANDIDATES):
        put(lesson, row, get(plain, row))
    for row in range(features.FORM.spikes):
        put(lesson, FORM.candidates + row, get(plain, features.CANDIDATES + row))
    for row in range(features.TAP_COUNT):
        put(lesson, FORM.taps + row, get(plain, features.TAPS + row))
    for k in range(RECENT):
        offer(seen, 4 * k, gather(values, picks, k * LANES, 1))
    for k, below in enumerate((BELOW, BELOW - 1, BELOW + 1)):
        offer(seen, AT + 4 * k, gather(values[k:], picks, HERE * LANES, 1))
        offer(seen, UNDER + 4 * k, gather(values, picks, below * LANES, 1))
    lower, upper, second, third = gather(extras, picks, HERE * LANES, 1)
    last_lower, last_upper, last_second, last_third = gather(extras, picks, 0, 1)
    next_lower, next_upper, next_second, next_third = gather(extras[1:], picks, HERE * LANES, 1)

    base, jump, spread = near(work, 0), get(work, JUMP), get(plain, SPREAD)
    sharpness, level = 1.0 / spread, level_of(spread)
    row, late = 0, LEADING + features.INPUTS
    tap, trend = FORM.taps + features.TAP_COUNT, features.CANDIDATES
    for source in MOVED, MEAN:
        here, last, ahead = get(seen, AT + source), get(seen, source), get(seen, NEXT + source)
        under, older = get(seen, UNDER + source), get(seen, 4 + source)
        bias, misses, wobble = record_of(work, seen, source)
        is_known, miss_below = here > UNKNOWN, near(work, BELOW) - under
        taps = (
            within(here - last, 2.0 * jump),
            within(here + bias - base, 2.0 * jump),
            within(here - base, 2.0 * jump),
            within(ahead - here, jump),
            within(last - older, jump),
            within(under - get(seen, BEHIND + source), jump),
        )
        for value in taps:
            tap = offer(lesson, tap, (flush(value),))
            row = offer(units, row, (flush(squash(value * sharpness * 0.5)),))
        change = where(is_known, here - base, 0.0)
        shift = within(bias, jump) if source == MOVED else floats(0.0)
        doubt = exp((wobble if source == MOVED else misses) * LN_2)
        trend = offer(lesson, trend, (flush(change + shift), doubt))
        row = offer(units, row, (shown(change, sharpness), shown(here - last, sharpness)))
        row = offer(units, row, (rated(level_of(base - last), level), rated(wobble, level)))
        row = offer(units, row, (rated(level_of(miss_below), level), is_known))
        for value in (
            base - last,
            near(work, 1) - older,
            miss_below,
            last - older,
            here - under,
            here + miss_below - base,
            get(seen, AFTER + source) - ahead,
        ):
            late = offer(units, late, (shown(value, sharpness),))
        beside = level_of(near(work, BELOW + 1) - get(seen, AHEAD + source))
        late = offer(units, late, (rated(misses, level), rated(beside, level)))

    moved, twin, ahead = get(seen, AT + MOVED), get(seen, AT + TWIN), get(seen, NEXT + MOVED)
    # A surface nearby that is neither the last one nor the one foreseen.
    other, distance = base, floats(0.0)
    for value in lower, upper, ahead, next_lower, next_upper, get(seen, AFTER + MOVED):
        own = least(abs(value - base), abs(value - moved)) * (value > UNKNOWN)
        is_better = (own > distance) * (distance < 2.0 * jump)
        other, distance = where(is_better, value, other), where(is_better, own, distance)
    offer(lesson, trend, (other - base, fma(abs(other - base), 1 / 32, 2.0 * spread)))
    put(lesson, FORM.taps - 1, where(twin > UNKNOWN, floor(twin + 0.5) - base, 0.0))
    further, lag = get(seen, AFTER + MOVED) - ahead, twin - get(seen, AT + MEAN)
    offer(lesson, tap, (flush(within(further, jump)), flush(within(lag, jump))))
    for value in other - base, ahead - moved, lower - base, upper - base, twin - base:
        row = offer(units, row, (shown(value, sharpness),))
    offer(units, row, (get(seen, AT + FIRST_CUE), second, third))

    for value in lower - last_lower, upper - last_upper, lower - moved, upper - moved:
        late = offer(units, late, (shown(value, sharpness),))
    late = offer(units, late, (get(seen, FIRST_CUE), last_second, last_third))
    late = offer(units, late, (get(seen, NEXT + FIRST_CUE), next_second, next_third))
    last_twin = get(seen, TWIN)
    offer(units, late, (abs(last_twin - base) < 0.5, abs(twin - usual) < 0.5, abs(twin) < 0.5))
