"""Guesses a point's first coordinate, in the air its height, from the points around its ray."""

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush
from puncta.nn.lanes import LANES, Floats, floats, fma, lane_numbers, least, most, sqrt, where
from puncta.nn.memory import gather, get, put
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
from puncta.values.survey.grid import FOUND, find_near
from puncta.values.survey.rays import FARTHEST, RAY_ROWS, advance, pulses_since, slope_of
from puncta.values.survey.scene import NEIGHBOURS, Scene, echo_inputs, is_jump, kind_of

RECENT = 3  # records that are not in the grid yet
NEAR = RECENT + NEIGHBOURS
U, V, HEIGHT, WEIGHT, NEAR_ROWS = range(5)
WORK_ROWS = RAY_ROWS + NEAR * NEAR_ROWS
LAST_END, EARLIER_END, LAST_TOP, CENTRE, CLIMB = range(OWN_NOTES, OWN_NOTES + 5)
BLENDED = 13


@inline
def near(work: np.ndarray, neighbour: int, row: int) -> Floats:
    return get(work, RAY_ROWS + neighbour * NEAR_ROWS + row)


@kernel
def look_around(first: Channel, second: Channel, third: Channel, scene: Scene, row: int) -> None:
    """The last few records and the nearest others, with their offsets from the ray in cells."""
    slots, notes, echoes = scene.slots, first.notes, get(scene.echoes, row)
    origin = get(first.cells, row - 1), get(second.cells, row - 1), get(third.cells, row - 1)
    u, v = advance(second, scene, row), advance(third, scene, row)
    u_slope, v_slope = slope_of(second), slope_of(third)
    is_last = (echoes & 7) == 0
    if len(scene.grid) > 1:
        height = where(is_last, get(notes, LAST_END), get(notes, LAST_TOP))
        find_near(scene, origin, (u, v, u_slope, v_slope), height)
    for k in range(NEAR):
        found = FOUND + max(k - RECENT, 0)
        if k < RECENT or len(scene.grid) == 1:
            found = 0
            put(slots, found, lane_numbers() + (row - 1 - k) * LANES)
        point = gather(scene.points, slots, found * LANES, 1)
        rise = floats(point[0] - origin[0])
        off_u = (floats(point[1] - origin[1]) - fma(u_slope, rise, u)) * scene.unit
        off_v = (floats(point[2] - origin[2]) - fma(v_slope, rise, v)) * scene.unit
        off_u, off_v = flush(clamp(off_u, 30.0)), flush(clamp(off_v, 30.0))
        closeness = 1.0 / fma(off_u, off_u, fma(off_v, off_v, 0.06))
        likeness = where(((point[3] & 7) == 0) == is_last, 1.0, 0.03)
        put_all(scene.work, RAY_ROWS + k * NEAR_ROWS, (off_u, off_v, rise, closeness * likeness))


@inline
def plane(work: np.ndarray, around: Floats, tolerance: Floats) -> tuple[Floats, Floats, Floats]:
    """Where the ray meets a plane through the neighbours that lie `around` a height.

    Also their mean height, and the share of all weight that they hold.
    """
    total, whole = floats(1e-12), floats(1e-12)
    u, v, h = floats(0.0), floats(0.0), floats(0.0)
    uu, uv, vv, uh, vh = floats(0.0), floats(0.0), floats(0.0), floats(0.0), floats(0.0)
    for k in range(NEAR):
        own_u, own_v, rise = near(work, k, U), near(work, k, V), near(work, k, HEIGHT) - around
        apart = clamp(rise / tolerance, 100.0)
        weight = flush(near(work, k, WEIGHT) / fma(apart * apart, abs(apart), 1.0))
        total, whole = total + weight, whole + near(work, k, WEIGHT)
        by_u, by_v = flush(weight * own_u), flush(weight * own_v)
        u, v, h = u + by_u, v + by_v, fma(weight, rise, h)
        uu, uv, vv = fma(by_u, own_u, uu), fma(by_u, own_v, uv), fma(by_v, own_v, vv)
        uh, vh = fma(by_u, rise, uh), fma(by_v, rise, vh)
    share = 1.0 / total
    u, v, h = flush(u * share), flush(v * share), flush(h * share)
    uu, vv = most(uu * share - u * u, 0.0) + 0.01, most(vv * share - v * v, 0.0) + 0.01
    uv, uh, vh = flush(uv * share - u * v), flush(uh * share - u * h), flush(vh * share - v * h)
    tilt = (u * (uh * vv - vh * uv) + v * (vh * uu - uh * uv)) / most(uu * vv - uv * uv, 1e-4)
    return flush(clamp(around + h - tilt, FARTHEST)), around + h, total / whole


@kernel
def describe_height(channel: Channel, second: Channel, scene: Scene, row: int) -> None:
    notes, lesson, work, fit = channel.notes, channel.lesson, scene.work, channel.fits[0]
    echoes, pulses = get(scene.echoes, row), pulses_since(scene, row)
    put(notes, IS_KNOWN, 0.0)
    put(notes, IS_UNUSUAL, echoes > 0)
    low, high, nearest, best = floats(FARTHEST), floats(-FARTHEST), floats(0.0), floats(0.0)
    for k in range(NEAR):
        height, weight = near(work, k, HEIGHT), near(work, k, WEIGHT)
        is_close = abs(near(work, k, U)) + abs(near(work, k, V)) < (4.0 if k else 100.0)
        low = where(is_close, least(low, height), low)
        high = where(is_close, most(high, height), high)
        nearest, best = where(weight > best, height, nearest), most(weight, best)
    usual, climb = usual_miss(notes), get(notes, CLIMB) * pulses
    end, top = get(notes, LAST_END), get(notes, LAST_TOP)
    alike = where((echoes & 7) == 0, end, top)
    surface, level, agreed = plane(work, nearest, fma(usual, 6.0, abs(climb) * 4.0))
    ground, _, on_ground = plane(
        work, low, (high - low) * 0.05 + least(usual, 0.1 / scene.unit) * 4.0 + 1.0
    )
    scatter, total = floats(0.0), floats(1e-12)
    for k in range(NEAR):
        scatter = fma(near(work, k, WEIGHT), sqrt(abs(near(work, k, HEIGHT) - level)), scatter)
        total += near(work, k, WEIGHT)
    scatter = flush(scatter / total)
    scatter *= scatter
    reach = fma(usual, 4.0, scatter * 4.0)
    taps = (
        level - surface,
        climb - surface,
        -surface,
        near(work, 1, HEIGHT) - surface,
        near(work, 2, HEIGHT) - surface,
        near(work, RECENT, HEIGHT) - surface,
        near(work, RECENT + 1, HEIGHT) - surface,
        near(work, RECENT + 2, HEIGHT) - surface,
        alike - surface,
        get(channel.misses, row - 1),
        get(channel.misses, row - 2),
        earlier(channel.cells, row, 4) - surface,
        (earlier(channel.cells, row, 5) + earlier(channel.cells, row, 6)) * 0.5 - surface,
        ground - surface,
    )
    put_all(lesson, TAPS, taps)
    for tap in range(BLENDED):
        value = get(lesson, TAPS + tap)
        offer(fit, tap, value / (abs(value) / (reach * 4.0) + 1.0))
    put(notes, CENTRE, surface)
    mean = surface + where(echoes > 0, 0.0, estimate(fit, BLENDED))
    scale = settle(channel, mean, scatter + 0.01)
    put_trends(lesson, (climb, ground, alike, where(echoes > 7, end, high)))
    last, before = -earlier(channel.cells, row, 2), earlier(channel.cells, row, 3)
    exact = rounded(mean), floats(0.0), last, -last, -last - before, before
    put_all(lesson, CANDIDATES, (*exact, near(work, RECENT, HEIGHT), end))
    own = (
        *echo_inputs(scene, row),
        is_jump(scene, row),
        log_size(pulses),
        log_size(scatter * scale),
        agreed * 2.0,
        on_ground * 2.0,
        signed_log((mean - low) * scale),
        signed_log((high - mean) * scale),
        signed_log((end - ground) * scale),
        signed_log((get(notes, EARLIER_END) - ground) * scale),
        log_size(scale / scene.unit * 0.1),
        log_size(near(work, RECENT, WEIGHT)),
        log_size(near(work, 0, WEIGHT)),
        log_size((level - surface) * scale),
        floats(1 / (row - HISTORY + 0.5)),
        log_size(ground * scene.unit),
        log_size(near(work, RECENT + 1, WEIGHT)),
        log_size(near(work, RECENT + 2, WEIGHT)),
        log_size(near(work, 1, WEIGHT)),
        kind_of(get(scene.echoes, row + 1)) > 0.0,
        log_size(get(scene.clock, row + 1)),
        get(scene.echoes, row - 2) > 0,
        (mean - rounded(mean)) * 2.0,
        log_size((high - low) * scene.unit),
        log_size(get(second.misses, row - 1) / usual_miss(second.notes)),
        signed_log((top - mean) * scale),
        log_size((near(work, RECENT, HEIGHT) - mean) * scale),
        log_size((near(work, RECENT + 1, HEIGHT) - mean) * scale),
        log_size((near(work, RECENT + 2, HEIGHT) - mean) * scale),
        log_size(get(channel.misses, row - 3) * scale),
        log_size(get(channel.misses, row - 4) * scale),
        floats(echoes & 7) * 0.5,
    )
    put_all(channel.net.units, OWN_INPUTS, own)


@kernel
def digest_height(channel: Channel, scene: Scene, row: int) -> None:
    notes, fit, echoes = channel.notes, channel.fits[0], get(scene.echoes, row)
    truth, usual = clamp(get(channel.lesson, TRUTH), FARTHEST), usual_miss(notes)
    size = floats(0.0)
    for tap in range(BLENDED):
        size += abs(get(fit, tap))
    noise = usual + abs(get(notes, MISS)) * 0.5 + size * (0.5 / BLENDED)
    noise = where(echoes > 0, FARTHEST * FARTHEST, noise)
    observe(fit, BLENDED, truth - get(notes, CENTRE), noise, floats(0.997))
    renew(fit, BLENDED, row)
    end, is_last, pulses = get(notes, LAST_END), (echoes & 7) == 0, pulses_since(scene, row)
    climb = get(notes, CLIMB)
    surprise = (truth - end) / most(pulses, 1.0) - climb
    reach = fma(abs(climb), 0.5, usual * 3.0)
    change = most(least(surprise, reach), -reach) * 0.2 * is_last * least(pulses, 1.0)
    put(notes, CLIMB, flush(clamp(climb + change, FARTHEST)))
    put(notes, EARLIER_END, clamp(where(is_last, end, get(notes, EARLIER_END)) - truth, FARTHEST))
    put(notes, LAST_END, where(is_last, 0.0, clamp(end - truth, FARTHEST)))
    is_top = (echoes < 8) * (echoes > 0)
    put(notes, LAST_TOP, where(is_top, 0.0, clamp(get(notes, LAST_TOP) - truth, FARTHEST)))
