"""Guesses a field with few values, such as a class, and the beats. Each value has its own spike."""

from puncta.jit import inline, kernel
from puncta.nn.functions import rough_log2
from puncta.nn.lanes import LANES, Floats, Ints, floats, floor, ints, least, where
from puncta.nn.memory import get, get_lane, put
from puncta.values.mixture import MEAN, SPREAD, TREND
from puncta.values.survey.channel import (
    CANDIDATES,
    IS_KNOWN,
    OWN_NOTES,
    SPIKES,
    TRENDS,
    Channel,
    earlier,
    log_size,
    put_all,
    signed_log,
)
from puncta.values.survey.measures import (
    DISTANCE,
    FIRST,
    KIND,
    NEAR,
    PREVIOUS,
    RISE,
    VALUE,
    WEIGHT,
    centre,
    near,
    reference_miss,
    shape_inputs,
)
from puncta.values.survey.pulses import OFF_BEAT
from puncta.values.survey.recall import TABLES, count, counted, hashed
from puncta.values.survey.scene import Scene, echo_inputs, kind_of

# Inputs: a group of eight, one for each value, for each way of counting; then the role's own.
COUNTS, LAST, SHARE, VOTES = 0, TABLES * SPIKES, (TABLES + 1) * SPIKES, (TABLES + 2) * SPIKES
OWN, MORE_VOTES, LATE = VOTES + SPIKES, 64, 80
SHARES, RUN, LAST_RUN, EARLIER_RUN = OWN_NOTES, *range(OWN_NOTES + SPIKES, OWN_NOTES + SPIKES + 3)


@inline
def describe_values(channel: Channel, scene: Scene, row: int, contexts: tuple[Ints, ...]) -> None:
    """The logistics only serve values beyond the spikes."""
    lesson, inputs, base = channel.lesson, channel.net.units, floats(get(channel.cells, row - 1))
    put(channel.notes, IS_KNOWN, 0.0)
    put_all(lesson, SPREAD, (floats(2.0), SPIKES - base))
    for trend in range(TRENDS):
        put_all(lesson, TREND + 2 * trend, (get(lesson, MEAN) + 4 * trend, floats(2.0)))
    for table in range(TABLES):
        counts, total = counted(channel.tables, scene.slots, table, contexts[table]), floats(0.4)
        for value in range(SPIKES):
            total += counts[value]
        for value in range(SPIKES):
            odds = rough_log2((counts[value] + 0.2) / (total - counts[value] - 0.2))
            put(inputs, COUNTS + table * SPIKES + value, odds * (0.25 * (value < channel.limit)))
    for value in range(SPIKES):
        put(lesson, CANDIDATES + value, value - base)
        put(inputs, LAST + value, base == value)
        put(inputs, SHARE + value, get(channel.notes, SHARES + value) * 2.0)


@inline
def run_inputs(channel: Channel) -> tuple[Floats, ...]:
    """Scan lines are of about equal length."""
    notes = channel.notes
    run, last, before = get(notes, RUN), get(notes, LAST_RUN), get(notes, EARLIER_RUN)
    return log_size(run), signed_log(run - last), signed_log(run - before), log_size(last)


@kernel
def describe_beat(channel: Channel, scene: Scene, row: int) -> None:
    cells, inputs, context = channel.cells, channel.net.units, ints(0)
    short, medium = context, context
    for lag in range(1, 9):
        context = hashed(context, least(get(cells, row - lag), 3 if lag > 2 else SPIKES))
        short, medium = context if lag == 2 else short, context if lag == 5 else medium
    describe_values(channel, scene, row, (short, medium, context))
    for value in range(SPIKES):
        put(inputs, VOTES + value, get(cells, row - 2) == value)
        put(inputs, MORE_VOTES + value, get(cells, row - 3) == value)
        put(inputs, MORE_VOTES + SPIKES + value, get(cells, row - 4) == value)
        put(inputs, LATE + value, get(cells, row - 5 - value) == 0)
    put_all(inputs, OWN, run_inputs(channel))


@kernel
def describe_label(channel: Channel, scene: Scene, row: int) -> None:
    work, inputs, base = scene.work, channel.net.units, get(channel.cells, row - 1)
    echoes, shape = get(scene.echoes, row), shape_inputs(scene, row)
    own_a, own_b = get(scene.slots, TABLES + 1), get(scene.slots, TABLES + 2)
    nearest, kind = ints(near(work, 0, VALUE)), kind_of(echoes)
    by_past = hashed(hashed(hashed(base, ints(0)), nearest), echoes)
    by_references = hashed(hashed(hashed(own_a, ints(0)), own_b), base)
    by_shape = hashed(hashed(ints(floor(shape[2] * 4.0)), ints(0)), ints(floor(shape[3] * 3.0)))
    by_shape = hashed(hashed(by_shape, nearest + base), ints(kind))
    describe_values(channel, scene, row, (by_past, by_references, by_shape))
    for value in range(SPIKES):
        votes, level, plain = floats(0.0), floats(0.0), floats(0.0)
        for k in range(NEAR):
            agrees = near(work, k, VALUE) + base == value
            votes += agrees * near(work, k, WEIGHT)
            level += agrees / (abs(near(work, k, RISE)) * 16.0 + 1.0)
            plain += agrees * (near(work, k, KIND) == kind)
        put(inputs, VOTES + value, votes * 2.0)
        put(inputs, MORE_VOTES + value, level * 0.5)
        put(inputs, MORE_VOTES + SPIKES + value, plain * 0.3)
    own = echo_inputs(scene, row) + shape + run_inputs(channel)[:3]
    put_all(
        inputs,
        OWN,
        (*own, earlier(channel.cells, row, 2) == 0.0, near(work, PREVIOUS, FIRST) == 0.0),
    )
    late = (
        signed_log(near(work, 0, RISE) * 64.0),
        signed_log(near(work, 1, RISE) * 64.0),
        signed_log(near(work, PREVIOUS, RISE) * 64.0),
        signed_log(reference_miss(scene, 2, row + 1) * (64 * scene.unit)),
        signed_log(centre(work, FIRST)),
        near(work, 0, FIRST) == 0.0,
        near(work, 0, VALUE) == near(work, 1, VALUE),
        near(work, 0, VALUE) == 0.0,
        log_size(near(work, 3, DISTANCE) * 8.0),
        log_size(get(scene.clock, row)),
        get(scene.echoes, row + 1) > 0,
    )
    put_all(inputs, LATE, late)


@kernel
def digest_label(channel: Channel, scene: Scene, row: int, is_beat: bool) -> None:
    notes, cells = channel.notes, get(channel.cells, row)
    for value in range(SPIKES):
        share = get(notes, SHARES + value)
        put_all(notes, SHARES + value, (share + ((cells == value) - share) * 0.06,))
    ends = cells == OFF_BEAT if is_beat else 1.0 - (cells == get(channel.cells, row - 1))
    pulses = floats(cells) - (cells > OFF_BEAT) if is_beat else floats(1.0)
    put(notes, EARLIER_RUN, where(ends, get(notes, LAST_RUN), get(notes, EARLIER_RUN)))
    put(notes, LAST_RUN, where(ends, get(notes, RUN), get(notes, LAST_RUN)))
    put(notes, RUN, where(ends, 0.0, get(notes, RUN) + pulses))
    for lane in range(LANES):
        value = min(get_lane(channel.cells, row, lane), SPIKES - 1)
        for table in range(TABLES):
            count(channel.tables, scene.slots, table, lane, value)
