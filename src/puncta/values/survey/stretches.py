"""Codes the channels of a run of records: beats, time, the three axes, and then the others."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from puncta.nn.lanes import LANES, aligned, whole_batches
from puncta.nn.models import Models
from puncta.nn.net import new_net
from puncta.nn.samples import samples_for
from puncta.stream.range_coder import finish, new_decoder, new_encoder, with_room
from puncta.values.contexts import places_of
from puncta.values.mixture import most_rounds
from puncta.values.morton import stable_order
from puncta.values.nearest import nearest_earlier
from puncta.values.survey.channel import (
    FORM,
    HISTORY,
    INPUTS,
    LESSON_ROWS,
    NOTE_ROWS,
    OUTPUTS,
    SPIKES,
    Channel,
)
from puncta.values.survey.fit import FIT_ROWS
from puncta.values.survey.grid import BUCKET, SLOT_ROWS
from puncta.values.survey.heights import WORK_ROWS
from puncta.values.survey.pulses import BEATS, echoes_of, pulses_in
from puncta.values.survey.recall import TABLE_ROWS
from puncta.values.survey.scene import NEIGHBOURS, Scene
from puncta.values.survey.traversal import Role, code_rows

FRONT = HISTORY * LANES
Given = Any
"""A channel's cells to an encoder, and its payload as bytes to a decoder. Coding swaps them."""


class Reach(IntEnum):
    """Where a field's neighbours are looked for."""

    RECORDS = 0
    SPACE = 1
    MAP = 2  # across the first axis alone, as colour from an aerial photograph needs


class Outline(NamedTuple):
    """What a decoder must know of a slab."""

    cell: int  # the side of a square that holds a few points
    searches: bool  # whether positions look beyond the previous records
    sorts: bool  # whether all that follows the time is coded in order of time


class Attribute(NamedTuple):
    limit: int
    reach: Reach
    references: tuple[int, ...]  # earlier attributes


class Stretches:
    """A run of records in 32 stretches. Code its pulses, its axes, then each attribute."""

    def __init__(self, count: int, outline: Outline, models: Models) -> None:
        self.count, self.outline, self.models = count, outline, models
        self.length = whole_batches(count)
        self.turns = FRONT + (self.length + 1) * LANES  # a blank row follows, to look ahead into
        self.order: np.ndarray | slice = slice(None)
        self.attributes: list[tuple[np.ndarray, np.ndarray]] = []
        self.neighbours = {Reach.RECORDS: np.zeros(0, np.int32)}
        whole, fractions = np.zeros(0, np.int32), np.zeros(0, np.float32)
        self.scene = Scene(
            active=-((np.arange(self.length) - count) // self.length),
            beats=whole,
            clock=fractions,
            echoes=whole,
            points=whole.reshape(0, 4),
            neighbours=whole,
            table=whole.reshape(0, 4),
            references=(fractions,) * 3,
            grid=np.zeros((1, BUCKET), np.int32),
            slots=aligned(SLOT_ROWS * LANES, np.int32),
            work=aligned((WORK_ROWS, LANES)),
            unit=1 / outline.cell,
            upright=1.0,
        )

    def by_turn(self, by_row: np.ndarray, dtype: type) -> np.ndarray:
        padded = np.pad(by_row, (0, self.length * LANES - self.count), "edge")
        result = aligned(self.turns, dtype)
        result[FRONT:-LANES].reshape(-1, LANES)[:] = padded.reshape(LANES, -1).T
        return result

    def by_row(self, by_turn: np.ndarray) -> np.ndarray:
        return by_turn[FRONT:-LANES].reshape(-1, LANES).T.ravel()[: self.count]

    def channel(self, role: Role, limit: int, given: Given) -> Channel:
        net = new_net(self.models[role.net], INPUTS, (OUTPUTS,))
        if isinstance(given, bytes):
            coder, values = new_decoder(given), aligned(self.turns, np.int64)
        else:
            coder = with_room(new_encoder(), self.turns * most_rounds(limit))
            values = self.by_turn(given[self.order], np.int64)
        return Channel(
            coder,
            net,
            samples_for(self.models, role.net, net.widths[0] + LESSON_ROWS, self.length),
            limit,
            values,
            aligned(self.turns, np.int32),
            aligned(self.turns),
            aligned((LESSON_ROWS, LANES)),
            aligned((FORM.width + 1, LANES)),
            aligned((NOTE_ROWS, LANES)),
            aligned((3, FIT_ROWS, LANES)),
            aligned((TABLE_ROWS, 4), np.int32),
            aligned(LANES),
            aligned(LANES, np.int32),
        )

    def result(self, channel: Channel) -> Given:
        if not channel.coder.decoding:
            return finish(channel.coder)
        cells = np.empty(self.count, np.int64)
        cells[self.order] = self.by_row(channel.values)
        return cells

    def code_alone(self, role: Role, limit: int, given: Given, scene: Scene) -> Channel:
        channel = self.channel(role, limit, given)
        code_rows(int(role), (channel,) * 3, scene)
        return channel

    def code_pulses(self, beats: Given, time: Given, time_limit: int) -> list[Given]:
        """With a limit of 1 there is no time, and each beat is 0 or 1."""
        coded = [self.code_alone(Role.BEAT, BEATS if time_limit > 1 else 2, beats, self.scene)]
        beats = clock = self.by_row(coded[0].values)
        if time_limit > 1:
            scene = self.scene._replace(beats=coded[0].cells)
            coded.append(self.code_alone(Role.TIME, time_limit, time, scene))
        results = [self.result(channel) for channel in coded]
        if time_limit > 1:
            ticks = self.by_row(coded[1].values)
            if self.outline.sorts:
                self.order = stable_order(ticks)
            beats, clock = pulses_in(ticks[self.order])
        self.scene = self.scene._replace(
            clock=self.by_turn(clock, np.float32), echoes=self.by_turn(echoes_of(beats), np.int32)
        )
        return results

    def code_axes(self, limits: Sequence[int], given: Sequence[Given]) -> list[Given]:
        roles = Role.HEIGHT, Role.ACROSS, Role.ACROSS
        channels = tuple(map(self.channel, roles, limits, given))
        points = aligned((self.turns, 4), np.int32)
        points[:, 3] = self.scene.echoes
        buckets = 1 << (self.count // 4 + 1).bit_length() if self.outline.searches else 1
        scene = self.scene._replace(points=points, grid=aligned((buckets, BUCKET), np.int32))
        code_rows(int(Role.HEIGHT), channels, scene)
        blank = aligned(self.turns)
        self.scene = self.scene._replace(
            points=points, references=(blank, blank, channels[0].misses)
        )
        return [self.result(channel) for channel in channels]

    def neighbours_in(self, reach: Reach) -> np.ndarray:
        if reach not in self.neighbours:
            height, u, v, _ = self.scene.points[FRONT - LANES : -LANES].T
            places = places_of([height * (reach is Reach.SPACE), u, v])
            found = np.zeros((self.turns, NEIGHBOURS), np.int32)
            found[FRONT - LANES : -LANES] = nearest_earlier(places, NEIGHBOURS) + (FRONT - LANES)
            self.neighbours[reach] = found.ravel()
        return self.neighbours[reach]

    def code_attribute(self, attribute: Attribute, given: Given) -> Given:
        table, misses = aligned((self.turns, 4), np.int32), list(self.scene.references)
        for index, reference in enumerate(attribute.references):
            table[:, 2 + index], misses[index] = self.attributes[reference]
        scene = self.scene._replace(
            neighbours=self.neighbours_in(attribute.reach),
            table=table,
            references=tuple(misses),
            upright=float(attribute.reach is not Reach.MAP),
        )
        role = Role.LABEL if attribute.limit <= SPIKES else Role.MEASURE
        channel = self.code_alone(role, attribute.limit, given, scene)
        self.attributes.append((channel.cells, channel.misses))
        return self.result(channel)
