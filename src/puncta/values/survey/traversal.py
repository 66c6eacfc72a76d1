"""The one loop that codes every channel of a survey, a row of 32 records at a time."""

from enum import IntEnum

from puncta.jit import inline, kernel
from puncta.nn.lanes import LANES
from puncta.nn.memory import get_lane, put_lane
from puncta.values.survey.channel import HISTORY, Channel, code_row, review, summarise
from puncta.values.survey.grid import add_row
from puncta.values.survey.heights import RECENT, describe_height, digest_height, look_around
from puncta.values.survey.labels import describe_beat, describe_label, digest_label
from puncta.values.survey.measures import (
    describe_measure,
    digest_measure,
    fetch_neighbours,
    share_row,
)
from puncta.values.survey.rays import age_records, describe_across, digest_across
from puncta.values.survey.scene import Scene
from puncta.values.survey.times import describe_time, digest_time


class Role(IntEnum):
    """Each has its own features and net."""

    BEAT = 0
    LABEL = 1
    TIME = 2
    MEASURE = 3
    HEIGHT = 4
    ACROSS = 5

    @property
    def net(self) -> str:
        return f"survey-{self.name.lower()}"


BEAT, LABEL, TIME, MEASURE, HEIGHT, ACROSS = map(int, Role)
Channels = tuple[Channel, Channel, Channel]


@inline
def describe(role: int, channels: Channels, index: int, scene: Scene, row: int) -> None:
    channel = channels[index]
    if role in (LABEL, MEASURE):
        fetch_neighbours(channel.cells, scene, row)
    if role == BEAT:
        describe_beat(channel, scene, row)
    elif role == LABEL:
        describe_label(channel, scene, row)
    elif role == TIME:
        describe_time(channel, scene, row)
    elif role == MEASURE:
        describe_measure(channel, scene, row)
    elif role == HEIGHT:
        age_records(scene, row)
        look_around(channel, channels[1], channels[2], scene, row)
        describe_height(channel, channels[1], scene, row)
    else:
        describe_across(channel, channels[0], channels[1], index - 1, scene, row)
    if role > LABEL:
        summarise(channel.notes, channel.lesson, channel.misses, row, channel.net.units)


@inline
def digest(role: int, channel: Channel, scene: Scene, row: int) -> None:
    if role > LABEL:
        review(channel.notes, channel.lesson, row - HISTORY)
    if role == TIME:
        digest_time(channel, scene, row)
    elif role == MEASURE:
        digest_measure(channel, scene, row)
    elif role == HEIGHT:
        digest_height(channel, scene, row)
    elif role == ACROSS:
        digest_across(channel, scene, row)
    else:
        digest_label(channel, scene, row, role == BEAT)


@inline
def place_row(channels: Channels, scene: Scene, row: int) -> None:
    for target in range(0 if row == HISTORY else row, row + 1):
        for axis in range(3):
            cells = channels[axis].cells
            for lane in range(LANES):
                put_lane(scene.points, 4 * target, 4 * lane + axis, get_lane(cells, row, lane))
    if len(scene.grid) > 1 and row - RECENT >= HISTORY:
        add_row(scene, row - RECENT, channels[1].cells, channels[2].cells)


@kernel
def code_rows(first_role: int, channels: Channels, scene: Scene) -> None:
    """The three axes are coded together. Any other channel is given three times over."""
    for row in range(HISTORY, HISTORY + len(scene.active)):
        for index in range(3 if first_role == HEIGHT else 1):
            role, channel = ACROSS if index else first_role, channels[index]
            describe(role, channels, index, scene, row)
            code_row(channel, row, scene.active[row - HISTORY])
            if row > HISTORY:
                digest(role, channel, scene, row)
        if first_role == HEIGHT:
            place_row(channels, scene, row)
        elif first_role in (LABEL, MEASURE):
            share_row(channels[0], scene, row)
