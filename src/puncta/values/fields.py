"""Codes whole fields of a tile exactly, with a payload for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np

from puncta.cloud import field_of
from puncta.nn.models import Models
from puncta.stream.wire import Cursor, damaged, listed, varint
from puncta.values.coder import REFERENCES
from puncta.values.history import Before, History, Link, learnt_by
from puncta.values.references import choose_references
from puncta.values.scales import Scale, StoredScale, Table, Whole, narrowest, pack_scale
from puncta.values.scaling import Scaled, scaled
from puncta.values.slabs import Part, Plan
from puncta.values.splits import Split, choose_split
from puncta.workers import Workers


class Slab(Protocol):
    """Codes the channels of some `rows`: cells to parts, or parts to cells."""

    rows: np.ndarray

    def code(
        self, models: Models, plans: Sequence[Plan], given: Sequence[np.ndarray | Part]
    ) -> list[Any]: ...


@dataclass
class Unread:
    """Stands for a slab that is not decoded."""

    rows: np.ndarray

    def code(self, models: Models, plans: Sequence[Plan], given: Sequence[Any]) -> list[Any]:
        return [narrowest(np.zeros(len(self.rows), np.int64), plan.limit) for plan in plans]


def is_cellwise(scale: Scale) -> bool:
    """Other scales have digits, which are read by the cells of every slab."""
    return isinstance(scale, Table) or (isinstance(scale, Whole) and not scale.is_inexact)


@dataclass(frozen=True)
class FieldPayload:
    """`reads` are the other fields that decoding needs, beside the positions."""

    field: int
    reads: frozenset[int]
    data: bytes
    learnt: dict[str, Any]


@dataclass(frozen=True)
class Column:
    field: int
    scaled: Scaled
    packed_scale: bytes
    history: History


class Layout(NamedTuple):
    """What a payload says of its field. One that is all as it was has no columns."""

    link: Link | None
    split: Split

    @property
    def is_same(self) -> bool:
        return self.link is not None and self.link.is_same

    def pack(self) -> bytes:
        return (varint(self.link) if self.link else b"") + self.split.pack()

    def history(self, before: Before | None, field: int, column: int, scale: Scale) -> History:
        if before and self.link:
            return before.history(field, self.link, self.split, column, scale)
        return History()


def choose_layout(
    records: np.ndarray, field: int, earlier: Sequence[int], before: Before | None
) -> Layout:
    split = choose_split(records, field, earlier)
    layout = Layout(before.link_for(records, field, split) if before else None, split)
    return Layout(layout.link, Split()) if layout.is_same else layout


def start_encoding(
    records: np.ndarray,
    steps: Mapping[int, float | None],
    slabs: Sequence[Slab],
    models: Models,
    workers: Workers,
    leading: Mapping[int, Scaled] | None = None,
    before: Before | None = None,
) -> Callable[[], list[FieldPayload]]:
    """Code the fields that `steps` lists, in its order. Call the result to wait for them.

    Any `leading` fields go before them, scaled as given, and are nobody's reference.
    """
    ready = leading or {}
    fields = [*ready, *steps]
    layouts = {
        field: Layout(None, Split())
        if field in ready
        else choose_layout(records, field, fields[:at], before)
        for at, field in enumerate(fields)
    }

    def prepare(job: tuple[int, int, np.ndarray]) -> Column:
        field, column, values = job
        found = ready.get(field) or scaled(values, steps[field])
        history = layouts[field].history(before, field, column, found.scale)
        return Column(field, found, pack_scale(found.scale, values, found.cells), history)

    jobs = [
        (field, *column)
        for field, layout in layouts.items()
        for column in enumerate([] if layout.is_same else layout.split.columns(records, field))
    ]
    columns = workers.map(prepare, jobs)
    channels = [column for column in columns if column.scaled.scale.limit > 1]
    cells = [channel.scaled.cells for channel in channels]
    pairs = zip(channels, choose_references(cells, skipped=len(ready)), strict=True)
    plans = [Plan(each.scaled.scale.limit, references, each.history) for each, references in pairs]
    tasks = [workers.submit(slab.code, models, plans, cells) for slab in slabs]

    def payloads() -> list[FieldPayload]:
        coded = zip(plans, *(task.result() for task in tasks), strict=True)
        data = {field: [layout.pack()] for field, layout in layouts.items()}
        reads = {field: set(layout.split.sources) for field, layout in layouts.items()}
        for column in columns:
            data[column.field].append(column.packed_scale)
            if column.scaled.scale.limit > 1:
                plan, *parts = next(coded)
                reads[column.field] |= {channels[source].field for source in plan.references}
                data[column.field].append(listed(map(varint, plan.references)))
                data[column.field] += [part.pack() for part in parts]
        histories = {f: [each.history for each in columns if each.field == f] for f in fields}
        learnt = {f: learnt_by(records.dtype, f, histories[f]) for f in fields}
        return [
            FieldPayload(f, frozenset(reads[f] - {f}), b"".join(data[f]), learnt[f]) for f in fields
        ]

    return payloads


def read_layout(
    payload: bytes, dtype: np.dtype, field: int, before: Before | None
) -> tuple[Layout, Cursor]:
    cursor = Cursor.over(payload, "a field")
    link = cursor.member(Link) if payload and payload[0] >= Link.NETS else None
    split = Split.read(cursor, dtype, field)
    if link and not (
        before and (link is Link.NETS or before.matches(link, [field, *split.sources]))
    ):
        raise damaged("a field is predicted from values that the frame before lacks")
    return Layout(link, split), cursor


def decode_fields(
    records: np.ndarray,
    payloads: Mapping[int, bytes],
    slabs: Sequence[Slab],
    models: Models,
    workers: Workers,
    before: Before | None = None,
    sees: Callable[[np.ndarray], bool] | None = None,
) -> dict[int, dict[str, Any]]:
    """Fill in the fields of `records` that have a payload. Gives what was learnt from each.

    A slab may be left wrong unless the caller `sees` some of its rows.
    """
    layouts: list[tuple[int, Layout, list[StoredScale]]] = []
    plans: list[Plan] = []
    parts: list[list[Part]] = [[] for _ in slabs]
    learnt = {}
    for field, payload in payloads.items():
        layout, cursor = read_layout(payload, records.dtype, field, before)
        dtypes = [] if layout.is_same else layout.split.dtypes(records.dtype[field])
        scales, histories = [], []
        for column, dtype in enumerate(dtypes):
            scales.append(StoredScale.read(cursor, dtype, len(records)))
            histories.append(layout.history(before, field, column, scales[-1].scale))
            if scales[-1].scale.limit > 1:
                references = cursor.listed(cursor.varint)
                if len(references) > REFERENCES or max(references, default=-1) >= len(plans):
                    raise damaged("a field refers to one that does not precede it")
                plans.append(Plan(scales[-1].scale.limit, references, histories[-1]))
                for own in parts:
                    own.append(Part.read(cursor, plans[-1]))
        cursor.finish()
        layouts.append((field, layout, scales))
        learnt[field] = learnt_by(records.dtype, field, histories)

    stored = [scale for _, _, scales in layouts for scale in scales]
    if sees and all(is_cellwise(each.scale) for each in stored):
        slabs = [slab if sees(slab.rows) else Unread(slab.rows) for slab in slabs]
    jobs = zip(slabs, parts, strict=True)
    decoded = zip(*workers.map(lambda job: job[0].code(models, plans, job[1]), jobs), strict=True)

    def restore(job: tuple[StoredScale, Sequence[np.ndarray]]) -> np.ndarray:
        stored, pieces = job
        cells = np.zeros(len(records), pieces[0].dtype if pieces else np.uint8)
        for slab, piece in zip(slabs, pieces, strict=False):
            cells[slab.rows] = piece
        return stored.restore(cells)

    pieces = [next(decoded) if scale.scale.limit > 1 else () for scale in stored]
    columns = iter(workers.map(restore, zip(stored, pieces, strict=True)))
    for field, layout, scales in layouts:
        if before and layout.link and layout.is_same:
            field_of(records, field)[...] = before.values(field, layout.link)
        else:
            layout.split.join(records, field, list(islice(columns, len(scales))))
    return learnt
