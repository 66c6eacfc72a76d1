"""Codes whole fields of a tile exactly, with a payload for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np

from puncta.nn.models import Models
from puncta.stream.wire import Cursor, blob, damaged, listed, varint
from puncta.values.coder import REFERENCES
from puncta.values.references import choose_references
from puncta.values.scales import StoredScale, pack_scale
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


@dataclass(frozen=True)
class FieldPayload:
    """`reads` are the other fields that decoding needs, beside the positions."""

    field: int
    reads: frozenset[int]
    data: bytes


@dataclass(frozen=True)
class Column:
    field: int
    scaled: Scaled
    packed_scale: bytes


def start_encoding(
    records: np.ndarray,
    steps: Mapping[int, float | None],
    slabs: Sequence[Slab],
    models: Models,
    workers: Workers,
    leading: Mapping[int, Scaled] | None = None,
) -> Callable[[], list[FieldPayload]]:
    """Code the fields that `steps` lists, in its order. Call the result to wait for them.

    Any `leading` fields go before them, scaled as given, and are nobody's reference.
    """
    ready = leading or {}
    fields = [*ready, *steps]
    splits = [
        Split() if field in ready else choose_split(records, field, fields[:at])
        for at, field in enumerate(fields)
    ]

    def prepare(job: tuple[int, np.ndarray]) -> Column:
        field, values = job
        found = ready.get(field) or scaled(values, steps[field])
        return Column(field, found, pack_scale(found.scale, values, found.cells))

    pairs = list(zip(fields, splits, strict=True))
    jobs = [(field, values) for field, split in pairs for values in split.columns(records, field)]
    columns = workers.map(prepare, jobs)
    channels = [column for column in columns if column.scaled.scale.limit > 1]
    cells = [channel.scaled.cells for channel in channels]
    references = choose_references(cells, skipped=len(ready))
    plans = list(map(Plan, [channel.scaled.scale.limit for channel in channels], references))
    tasks = [workers.submit(slab.code, models, plans, cells) for slab in slabs]

    def payloads() -> list[FieldPayload]:
        coded = zip(plans, *(task.result() for task in tasks), strict=True)
        data = {field: [split.pack()] for field, split in pairs}
        reads = {field: set(split.sources) for field, split in pairs}
        for column in columns:
            data[column.field].append(column.packed_scale)
            if column.scaled.scale.limit > 1:
                plan, *parts = next(coded)
                reads[column.field] |= {channels[source].field for source in plan.references}
                data[column.field].append(listed(map(varint, plan.references)))
                data[column.field] += [varint(part[0]) + blob(part[1]) for part in parts]
        return [FieldPayload(f, frozenset(reads[f] - {f}), b"".join(data[f])) for f in fields]

    return payloads


def decode_fields(
    records: np.ndarray,
    payloads: Mapping[int, bytes],
    slabs: Sequence[Slab],
    models: Models,
    workers: Workers,
) -> None:
    """Fill in the fields of `records` that have a payload."""
    layout: list[tuple[int, Split, list[StoredScale]]] = []
    plans: list[Plan] = []
    parts: list[list[Part]] = [[] for _ in slabs]
    for field, payload in payloads.items():
        cursor = Cursor.over(payload, "a field")
        split, scales = Split.read(cursor, records.dtype, field), []
        for dtype in split.dtypes(records.dtype[field]):
            scales.append(StoredScale.read(cursor, dtype, len(records)))
            if scales[-1].scale.limit > 1:
                references = cursor.listed(cursor.varint)
                if len(references) > REFERENCES or max(references, default=-1) >= len(plans):
                    raise damaged("a field refers to one that does not precede it")
                plans.append(Plan(scales[-1].scale.limit, references))
                for own in parts:
                    own.append(Part(bool(cursor.varint(1)), cursor.blob()))
        cursor.finish()
        layout.append((field, split, scales))

    jobs = zip(slabs, parts, strict=True)
    decoded = zip(*workers.map(lambda job: job[0].code(models, plans, job[1]), jobs), strict=True)

    def restore(job: tuple[StoredScale, Sequence[np.ndarray]]) -> np.ndarray:
        stored, pieces = job
        cells = np.zeros(len(records), pieces[0].dtype if pieces else np.uint8)
        for slab, piece in zip(slabs, pieces, strict=False):
            cells[slab.rows] = piece
        return stored.restore(cells)

    stored = [scale for _, _, scales in layout for scale in scales]
    pieces = [next(decoded) if scale.scale.limit > 1 else () for scale in stored]
    columns = iter(workers.map(restore, zip(stored, pieces, strict=True)))
    for field, split, scales in layout:
        split.join(records, field, list(islice(columns, len(scales))))
