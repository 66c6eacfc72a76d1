"""Codes all fields of a tile as a survey, with a chunk for each."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from puncta.cloud import field_of
from puncta.codec.field_chunks import attribute_order, payloads_by_field
from puncta.codec.positions import position_columns, position_numbers
from puncta.nn.models import Models
from puncta.stream import zstd
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import Cursor, varint
from puncta.values.fields import decode_fields, start_encoding
from puncta.values.scaling import Scaled, evenly_scaled
from puncta.values.splits import Kind, choose_split
from puncta.values.survey.roles import (
    axis_order,
    pulse_starts,
    runs_in_lines,
    scaled_time,
    surrounds_origin,
    time_field,
)
from puncta.values.survey.slab import SurveySlab
from puncta.workers import Workers

FEWEST_RECORDS = 2000  # under this, starting 32 lanes costs more than the models save
MOST_SLABS = 2
TWO_SLABS = {"fast": 30_000, "default": 100_000, "best": 2**20 + 1}  # from this many records
# Records between a field's changes, from which zstd takes it: far quicker, and about as small.
STEADY_RUN = {"fast": 50, "default": 2000, "best": 2000}


def slabs_of(count: int, slabs: int, like: SurveySlab) -> list[SurveySlab]:
    return [replace(like, rows=rows) for rows in np.array_split(np.arange(count), slabs)]


def is_steady(column: np.ndarray, effort: str) -> bool:
    return 0 < int(np.count_nonzero(column[1:] != column[:-1])) * STEADY_RUN[effort] < len(column)


def may_be_survey(records: np.ndarray) -> bool:
    """A quick look, which spares other clouds the trial and the compiling."""
    positions = position_columns(records)
    if len(records) < FEWEST_RECORDS or not positions:
        return False
    if pulse_starts(records[:1]) is not None:
        return True
    x, _, z = position_numbers(records.dtype)
    return runs_in_lines(positions) and choose_split(records, x, [z]).kind is not Kind.RAY


def may_be_sweep(records: np.ndarray) -> bool:
    """Whether the coder of spinning sensors should have the first look."""
    return pulse_starts(records[:1]) is None and surrounds_origin(position_columns(records))


@dataclass(frozen=True)
class Survey:
    """`leading` holds the time, if there is one, and the axes in coding order."""

    records: np.ndarray
    leading: dict[int, Scaled]

    @classmethod
    def of(cls, records: np.ndarray, steps: Sequence[float | None] | None) -> Self | None:
        """None unless the points spread along all three axes."""
        numbers = position_numbers(records.dtype)
        axes = [
            evenly_scaled(field_of(records, field), step)
            for field, step in zip(numbers, steps or (None,) * 3, strict=False)
        ]
        if not axes or min(axis.scale.limit for axis in axes) == 1:
            return None
        time, leading = time_field(records, attribute_order(records.dtype)), {}
        if time is not None and (ticks := scaled_time(field_of(records, time))).scale.limit > 1:
            leading[time] = ticks
        order = axis_order([axis.cells for axis in axes], bool(leading))
        return cls(records, leading | {numbers[axis]: axes[axis] for axis in order})

    @property
    def has_time(self) -> bool:
        return len(self.leading) > 3

    def is_clear(self) -> bool:
        """Whether it needs no trial."""
        lines = runs_in_lines(position_columns(self.records))
        return self.has_time or (lines and pulse_starts(self.records[:1]) is not None)

    def encode(
        self, effort: str, models: Models, workers: Workers, left_out: Container[int] = ()
    ) -> list[Chunk]:
        records, has_time = self.records, self.has_time
        fields = [
            field
            for field in attribute_order(records.dtype)
            if field not in self.leading and field not in left_out
        ]
        steady = [field for field in fields if is_steady(field_of(records, field), effort)]
        starts = None if has_time else pulse_starts(records)
        like = SurveySlab(np.zeros(0), has_time, effort != "fast", starts)
        slabs = slabs_of(len(records), 1 + (len(records) >= TWO_SLABS[effort]), like)
        frames = [workers.submit(zstd.pack, field_of(records, f).tobytes()) for f in steady]
        modelled = dict.fromkeys(field for field in fields if field not in steady)
        payloads = start_encoding(records, modelled, slabs, models, workers, self.leading)()
        heads = [varint(len(slabs) - 1) + varint(has_time), *[b""] * (len(payloads) - 1)]
        chunks = [
            Chunk(Coder.SURVEY, (payload.field,), tuple(range(number)), head + payload.data)
            for number, (head, payload) in enumerate(zip(heads, payloads, strict=True))
        ]
        return chunks + [
            Chunk(Coder.ZSTD, (field,), (), frame.result())
            for field, frame in zip(steady, frames, strict=True)
        ]


def decode_survey(
    chunks: Sequence[Chunk], records: np.ndarray, models: Models, workers: Workers
) -> None:
    """Fill in the fields of those `chunks` that the survey coder made."""
    if payloads := payloads_by_field(chunks, Coder.SURVEY):
        first = next(iter(payloads))
        cursor = Cursor.over(payloads[first], "a survey")
        slabs = cursor.varint(min(MOST_SLABS, len(records)) - 1) + 1
        like = SurveySlab(np.zeros(0), bool(cursor.varint(1)))
        payloads[first] = cursor.take(cursor.remaining)
        decode_fields(records, payloads, slabs_of(len(records), slabs, like), models, workers)
