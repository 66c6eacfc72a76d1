"""Codes all fields of a tile as a survey, with a chunk for each."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from puncta.cloud import field_of
from puncta.codec.field_chunks import attribute_order, payloads_by_field
from puncta.codec.positions import TRIAL_RECORDS, position_columns, position_numbers, seems_spun
from puncta.codec.records import middle_of, take
from puncta.nn.models import Models
from puncta.stream import zstd
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import Cursor, varint
from puncta.values.fields import decode_fields, start_encoding
from puncta.values.morton import stable_order
from puncta.values.scaling import Scaled, evenly_scaled
from puncta.values.splits import Kind, choose_split
from puncta.values.survey.roles import (
    axis_order,
    return_numbers,
    runs_in_lines,
    scaled_time,
    surrounds_origin,
    time_field,
)
from puncta.values.survey.slab import SurveySlab
from puncta.workers import Workers

FEWEST_RECORDS = 2000  # under this, starting 32 lanes costs more than the models save
MOST_SLABS = 2
SHUFFLED_SHARE = 0.1  # of steps back in time, from which another coder may do better
TWO_SLABS = {"fast": 30_000, "default": 100_000, "best": 2**20 + 1}  # from this many records
# Records between a field's changes, from which zstd takes it: far quicker, and about as small.
STEADY_RUN = {"fast": 50, "default": 2000, "best": 2000}


def slabs_of(count: int, slabs: int, like: SurveySlab) -> list[SurveySlab]:
    return [replace(like, rows=rows) for rows in np.array_split(np.arange(count), slabs)]


def is_steady(column: np.ndarray, effort: str) -> bool:
    return 0 < int(np.count_nonzero(column[1:] != column[:-1])) * STEADY_RUN[effort] < len(column)


def has_returns(records: np.ndarray) -> bool:
    return return_numbers(records[:1]) is not None


def may_be_survey(records: np.ndarray) -> bool:
    """A quick look, which spares other clouds the trial and the compiling."""
    positions = position_columns(records)
    if len(records) < FEWEST_RECORDS or not positions:
        return False
    if has_returns(records):
        return True
    x, _, z = position_numbers(records.dtype)
    return runs_in_lines(positions) and choose_split(records, x, [z]).kind is not Kind.RAY


def may_be_sweep(records: np.ndarray) -> bool:
    """Whether the coder of spinning sensors should have the first look."""
    return (
        not has_returns(records)
        and surrounds_origin(position_columns(records))
        and seems_spun(records)
    )


@dataclass(frozen=True)
class Survey:
    """`leading` holds the time, if there is one, and the axes in coding order."""

    records: np.ndarray
    leading: dict[int, Scaled]
    source_rows: np.ndarray | None = None

    @classmethod
    def of(
        cls, records: np.ndarray, steps: Sequence[float | None] | None, reorder: bool = False
    ) -> Self | None:
        """None unless the points spread along all three axes. `reorder` sorts them by time."""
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
        survey = cls(records, leading | {numbers[axis]: axes[axis] for axis in order})
        if reorder and survey.share_going_back():
            returns = return_numbers(records)
            rows = np.lexsort([ticks.cells] if returns is None else [returns, ticks.cells])
            if in_order := cls.of(take(records, rows), steps):
                return replace(in_order, source_rows=rows)
        return survey

    @property
    def has_time(self) -> bool:
        return len(self.leading) > 3

    def share_going_back(self) -> float:
        """Of the steps from record to record, in time."""
        ticks = next(iter(self.leading.values())).cells
        return float((ticks[1:] < ticks[:-1]).mean()) if self.has_time else 0.0

    def is_clear(self) -> bool:
        """Whether it needs no trial."""
        if self.has_time and self.source_rows is None:
            return self.share_going_back() < SHUFFLED_SHARE
        return has_returns(self.records) and (
            self.has_time or runs_in_lines(position_columns(self.records))
        )

    def sample(self) -> np.ndarray:
        """Records to try coders on. A run of shuffled ones would be sparse, so then a patch."""
        count = len(self.records)
        if count <= TRIAL_RECORDS or self.share_going_back() < SHUFFLED_SHARE:
            return middle_of(self.records, TRIAL_RECORDS)
        across = [axis.cells.astype(np.int64) for axis in [*self.leading.values()][-2:]]
        apart = np.maximum(*(np.abs(cells - cells[count // 2]) for cells in across))
        return take(self.records, np.sort(stable_order(apart)[:TRIAL_RECORDS]))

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
        returns = None if has_time else return_numbers(records)
        starts = None if returns is None else returns <= 1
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
