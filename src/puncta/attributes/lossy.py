"""One lossy chunk for each group of fields: what its payload holds, and how it is made and read."""

import struct
from collections.abc import Callable, Sequence
from enum import IntFlag
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from puncta.attributes import spans
from puncta.attributes.cells import (
    FARTHEST,
    Slab,
    cells_of,
    from_lowest,
    halves_of,
    slab_of,
    unit_of,
)
from puncta.attributes.groups import Group, Space, find_groups
from puncta.attributes.options import Options, step_at
from puncta.attributes.pasts import Pasts
from puncta.attributes.raht import baseline, learned
from puncta.attributes.raht.spectrum import (
    Source,
    analysed,
    balanced_steps,
    estimated_bits,
    with_past,
)
from puncta.attributes.raht.tree import CHANNELS
from puncta.attributes.signals import from_signals, members_of, to_signals
from puncta.attributes.spans import Span
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import Cursor, blob, damaged, varint
from puncta.values.reference import Reference
from puncta.workers import Workers

HALVED_FROM = 400_000  # points: for fewer, a second thread is not worth the bits
SPACE_BITS = 3
STEP_RANGE = 2.0**-8, 2.0**14
WORTH_PREDICTING = 0.98  # of the estimated bits without the frame before


class Has(IntFlag):
    """The rest of a payload's first number, above its space."""

    UNIT = 1
    HALVES = 2
    SPAN = 4
    KEPT = 8
    PAST = 16


class Grid(NamedTuple):
    unit: float
    is_halved: bool

    def slabs(self, offsets: Sequence[np.ndarray], workers: Workers) -> list[Slab]:
        cells = cells_of(offsets, self.unit)
        parts = halves_of(cells) if self.is_halved else [np.arange(cells.shape[1])]
        return workers.map(partial(slab_of, cells), parts)


class Summary(NamedTuple):
    """Enough of a group to choose its steps and guess its size at any quality."""

    space: Space
    counts: np.ndarray  # channel, size of coefficient
    options: Options
    changes: np.ndarray | None = None  # the counts, given the frame before

    def steps(self, quality: float) -> np.ndarray:
        step, chroma = step_at(quality), self.options.chroma
        if self.space is not Space.YUV:
            return np.full(CHANNELS, step)
        if chroma is None and self.options.coder is Coder.RAHT:
            return balanced_steps(self.counts, step)
        return step * np.array([1, chroma or 1, chroma or 1])

    def is_predicted(self, quality: float) -> bool:
        if self.changes is None:
            return False
        steps = self.steps(quality)
        alone = estimated_bits(self.counts, steps)
        return estimated_bits(self.changes, steps) < WORTH_PREDICTING * alone

    def estimated_bytes(self, quality: float) -> float:
        counts = self.counts if self.changes is None else self.changes
        return estimated_bits(counts, self.steps(quality)) / 8


def counts_of(sources: Sequence[Sequence[Source]]) -> np.ndarray:
    return np.sum([each.spectrum.sum(axis=0) for slab in sources for each in slab], 0)


def pack_steps(steps: np.ndarray) -> bytes:
    """The upper half of each float32."""
    return (steps.astype(np.float32).view(np.uint32) >> 16).astype("<u2").tobytes()


def unpack_steps(data: bytes, space: Space, columns: int) -> list[np.ndarray]:
    """For each signal, the step of each channel."""
    steps = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    if not all(STEP_RANGE[0] <= step <= STEP_RANGE[1] for step in steps):
        raise damaged("a lossy chunk has an impossible step")
    return [steps[: len(members)].astype(np.float64) for members in members_of(space, columns)]


def write_back(
    records: np.ndarray, group: Group, span: Span, slab: Slab, signals: list[np.ndarray]
) -> None:
    columns = group.columns(records)[0]
    values = from_signals(signals, len(columns), group.space)
    spans.restore(columns, slab.rows, values, span, group.space)


def write_kept(records: np.ndarray, group: Group, data: bytes) -> np.ndarray:
    columns, alphas = group.columns(records)
    cursor = Cursor.over(data, "a lossy chunk")
    return spans.unpack_kept(cursor, columns + alphas)


class GroupEncoder:
    """Does once the work that is the same at every quality."""

    def __init__(
        self,
        records: np.ndarray,
        group: Group,
        layout: tuple[Grid, list[Slab]],
        options: Options,
        workers: Workers,
        pasts: Pasts | None = None,
    ) -> None:
        (grid, self.slabs), self.group, self.options = layout, group, options
        columns, alphas = group.columns(records)
        self.span, values, kept = spans.scaled(columns, group.space)
        self.width, self.kept = len(columns), b""
        if alphas or kept is not None:
            flags = np.ones((len(columns + alphas), len(records)), np.bool_)
            flags[: self.width] = False if kept is None else kept
            if (rows := group.not_bytes(records)) is not None:
                flags |= rows
            self.kept = spans.pack_kept(columns + alphas, flags)
        parts = {
            Has.UNIT: struct.pack("<f", grid.unit) * (grid.unit != 1),
            Has.SPAN: self.span.pack() * (self.span != Span()),
            Has.KEPT: self.kept and blob(self.kept),
        }
        has = Has.HALVES * grid.is_halved + sum(flag for flag, part in parts.items() if part)
        self.kind, self.parts = has << SPACE_BITS | group.space, b"".join(parts.values())
        self.sources = workers.map(
            lambda slab: [
                analysed(slab.tree, s) for s in to_signals(values, slab.rows, group.space)
            ],
            self.slabs,
        )
        self.summary, self.predicted = Summary(group.space, counts_of(self.sources), options), []
        self.pasts = pasts = pasts or Pasts(records, (), None)
        if pasts.has(group):

            def predicted(number: int) -> list[Source]:
                slab, sources = self.slabs[number], self.sources[number]
                pairs = zip(sources, pasts.signals(group, self.span, slab), strict=False)
                return [with_past(slab.tree, *pair) for pair in pairs] or sources

            self.predicted = workers.map(predicted, range(len(self.slabs)))
            self.summary = self.summary._replace(changes=counts_of(self.predicted))

    def head(self, is_predicted: bool = False) -> bytes:
        return varint(self.kind | is_predicted * Has.PAST << SPACE_BITS) + self.parts

    def start(
        self, decoded: np.ndarray, quality: float, models: Models, workers: Workers
    ) -> Callable[[int], Chunk]:
        """Gives what waits for the chunk, which reads so many first ones, and fills `decoded`."""
        packed = pack_steps(self.summary.steps(quality)[: self.width])
        steps, options = unpack_steps(packed, self.group.space, self.width), self.options
        is_predicted = self.summary.is_predicted(quality) and learned.can_predict(models)
        memories, learnt = self.pasts.memories(self.group, len(self.slabs))

        def code(number: int) -> bytes:
            slab = self.slabs[number]
            sources = (self.predicted if is_predicted else self.sources)[number]
            if options.coder is Coder.RAHT:
                payload, signals = learned.encode(
                    slab.tree, steps, sources, models, options.price, memories[number]
                )
            else:
                payload, signals = baseline.encode(slab.tree, steps, sources)
            write_back(decoded, self.group, self.span, slab, signals)
            return payload

        tasks = [workers.submit(code, number) for number in range(len(self.slabs))]

        def chunk(reads: int) -> Chunk:
            *first, last = (task.result() for task in tasks)
            if self.kept:
                write_kept(decoded, self.group, self.kept)
            payload = self.head(is_predicted) + packed + b"".join(map(blob, first)) + last
            return Chunk(options.coder, self.group.fields, tuple(range(reads)), payload, learnt)

        return chunk


def offsets_of(positions: Sequence[np.ndarray], count: int) -> list[np.ndarray]:
    """Records with no positions are taken to lie along a line."""
    return list(map(from_lowest, positions or (np.arange(count), *np.zeros((2, count)))))


def group_encoders(
    records: np.ndarray,
    positions: Sequence[np.ndarray],
    options: Options,
    workers: Workers,
    reference: Reference | None = None,
) -> list[GroupEncoder]:
    offsets = offsets_of(positions, len(records))
    grid = Grid(unit_of(offsets), options.threaded and len(records) >= HALVED_FROM)
    layout = grid, grid.slabs(offsets, workers)
    groups = find_groups(records.dtype, options.space)
    pasts = Pasts(records, positions, reference if options.coder is Coder.RAHT else None)
    return [GroupEncoder(records, group, layout, options, workers, pasts) for group in groups]


def decode_chunks(
    chunks: Sequence[Chunk],
    records: np.ndarray,
    positions: Sequence[np.ndarray],
    models: Models,
    workers: Workers,
    reference: Reference | None = None,
    cell: float = 0.0,
) -> None:
    """Fill in the fields of those `chunks` that are lossy.

    With a `cell`, a point may get only the mean of a node that is no wider than that.
    """
    slabs_of = cache(lambda grid: grid.slabs(offsets_of(positions, len(records)), workers))
    lossy = [chunk for chunk in chunks if chunk.coder in (Coder.RAHT, Coder.RAHT_RLGR)]
    given = records, slabs_of, Pasts(records, positions, reference), cell, models, workers
    for wait in [start_decoding(chunk, *given) for chunk in lossy]:
        wait()


class Frame(NamedTuple):
    """What starts every lossy payload, and a cursor at the rest."""

    group: Group
    grid: Grid
    span: Span
    kept: bytes
    steps: list[np.ndarray]
    rest: Cursor
    is_predicted: bool


def frame_of(chunk: Chunk, records: np.ndarray) -> Frame:
    cursor = Cursor.over(chunk.payload, "a lossy chunk")
    has, space = divmod(cursor.varint(most=0xFF), 1 << SPACE_BITS)
    if space >= len(Space) or not (group := Group(Space(space), chunk.fields)).fits(records.dtype):
        raise damaged("a lossy chunk does not fit its fields")
    (unit,) = struct.unpack("<f", cursor.take(4)) if has & Has.UNIT else (1.0,)
    if not 0.5 / FARTHEST < unit < 4 * FARTHEST:
        raise damaged("a lossy chunk has an impossible grid")
    span = Span.unpack(cursor) if has & Has.SPAN else Span()
    kept = cursor.blob() if has & Has.KEPT else b""
    width = len(group.columns(records)[0])
    steps = unpack_steps(cursor.take(2 * min(width, CHANNELS)), group.space, width)
    grid = Grid(unit, bool(has & Has.HALVES))
    return Frame(group, grid, span, kept, steps, cursor, bool(has & Has.PAST))


def start_decoding(
    chunk: Chunk,
    records: np.ndarray,
    slabs_of: Callable[[Grid], list[Slab]],
    pasts: Pasts,
    cell: float,
    models: Models,
    workers: Workers,
) -> Callable[[], None]:
    group, grid, span, kept, steps, cursor, is_predicted = frame_of(chunk, records)
    if is_predicted and not pasts.has(group):
        raise damaged("a lossy chunk is predicted from fields that the frame before lacks")
    slabs = slabs_of(grid)
    payloads = [*(cursor.blob() for _ in slabs[1:]), cursor.take(cursor.remaining)]
    memories, learnt = pasts.memories(group, len(slabs))
    chunk.learnt.update(learnt)

    def code(slab: Slab, payload: bytes, memory: learned.Memory) -> None:
        own, depth = Cursor.over(payload, cursor.part), slab.tree.depth_for(cell / grid.unit)
        if chunk.coder is Coder.RAHT:
            past = pasts.signals(group, span, slab) if is_predicted else []
            signals = learned.decode(slab.tree, steps, own, models, past, memory, depth)
        else:
            signals = baseline.decode(slab.tree, steps, own, depth)
        write_back(records, group, span, slab, signals)

    tasks = [workers.submit(code, *job) for job in zip(slabs, payloads, memories, strict=True)]

    def wait() -> None:
        for task in tasks:
            task.result()
        if kept:
            write_kept(records, group, kept)

    return wait
