"""One LVAC chunk for each group of fields. Its payload starts as other lossy chunks' do."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from puncta.attributes import spans
from puncta.attributes.cells import Slab, unit_of
from puncta.attributes.groups import Group, find_groups
from puncta.attributes.lossy import (
    Grid,
    GroupEncoder,
    frame_of,
    offsets_of,
    pack_steps,
    unpack_steps,
    write_kept,
)
from puncta.attributes.lvac import coder
from puncta.attributes.lvac.choices import Choices
from puncta.attributes.signals import from_signals
from puncta.attributes.spans import Span
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.workers import Workers

RUN = 1 << 16  # points evaluated at once, so that their arrays stay in the cache


class GroupField(NamedTuple):
    group: Group
    span: Span
    field: coder.Field

    def fill(self, records: np.ndarray, positions: np.ndarray, workers: Workers) -> None:
        """Give each record the group's values at its position."""
        space = self.group.space

        def fill_run(start: int) -> None:
            columns = self.group.columns(records[start : start + RUN])[0]
            signals = self.field.signals_at(positions[start : start + RUN])
            values = from_signals(signals, len(columns), space)
            spans.restore(columns, np.arange(len(values[0])), values, self.span, space)

        fill_run(0)  # not on a worker, since a function hands them work when it is first asked
        workers.map(fill_run, range(RUN, len(records), RUN))


class FunctionEncoder(GroupEncoder):
    def __init__(
        self,
        records: np.ndarray,
        group: Group,
        layout: tuple[np.ndarray, list[Slab]],
        choices: Choices,
        workers: Workers,
    ) -> None:
        (self.positions, slabs), self.choices = layout, choices
        # The slabs serve only to plan steps, so their grid stays out of the payload.
        super().__init__(records, group, (Grid(1, False), slabs), choices, workers)

    def start(
        self, decoded: np.ndarray, quality: float, models: Models, workers: Workers
    ) -> Callable[[int], Chunk]:
        """The fit runs when the chunk is waited for, since it hands work to `workers` itself."""

        def chunk(reads: int) -> Chunk:
            packed = pack_steps(self.summary.steps(quality)[: self.width])
            steps = unpack_steps(packed, self.group.space, self.width)
            positions = self.positions.take(self.slabs[0].rows, axis=0)
            signals = [source.means[-1] for source in self.sources[0]]
            payload, field = coder.encode(
                positions, steps, signals, self.choices, (models, workers)
            )
            GroupField(self.group, self.span, field).fill(decoded, self.positions, workers)
            if self.kept:
                write_kept(decoded, self.group, self.kept)
            payload = self.head() + packed + payload
            return Chunk(Coder.LVAC, self.group.fields, tuple(range(reads)), payload)

        return chunk


def field_encoders(
    records: np.ndarray, positions: Sequence[np.ndarray], choices: Choices, workers: Workers
) -> list[GroupEncoder]:
    offsets, groups = offsets_of(positions, len(records)), find_groups(records.dtype, choices.space)
    layout = np.column_stack(offsets), Grid(unit_of(offsets), False).slabs(offsets, workers)
    return [FunctionEncoder(records, group, layout, choices, workers) for group in groups]


def decode_fields(
    chunks: Sequence[Chunk],
    records: np.ndarray,
    positions: Sequence[np.ndarray],
    models: Models,
    workers: Workers,
) -> list[GroupField]:
    """Fill in the fields of those `chunks` that are LVAC's, and give their functions."""
    fields = []
    for chunk in (chunk for chunk in chunks if chunk.coder is Coder.LVAC):
        offsets = np.column_stack(offsets_of(positions, len(records)))
        group, _, span, kept, steps, cursor, _ = frame_of(chunk, records)
        fields.append(
            GroupField(group, span, coder.decode(offsets, steps, cursor, (models, workers)))
        )
        fields[-1].fill(records, offsets, workers)
        if kept:
            write_kept(records, group, kept)
    return fields
