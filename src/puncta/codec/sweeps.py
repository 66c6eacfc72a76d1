"""The chunks of a spinning sensor's sweep: its positions, and the fields that follow its rings."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from puncta.cloud import field_of
from puncta.codec.records import names_of
from puncta.geometry.scan import exact, readings
from puncta.geometry.scan.analysis import Analysis
from puncta.geometry.scan.exact import Sweep
from puncta.geometry.scan.past import TRACE, Past
from puncta.geometry.scan.slab import can_predict
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import damaged
from puncta.values.reference import Reference
from puncta.workers import Workers

RING_NAMES = {"ring", "ring_id", "channel", "laser", "laser_id", "laser_number", "beam", "line"}
RING_LIMIT = 1 << 12


def ring_labels(records: np.ndarray) -> np.ndarray | None:
    """The file's own ring numbers. They are a hint: the fit shows whether they are right."""
    for name in names_of(records.dtype):
        labels = records[name]
        is_number = labels.ndim == 1 and labels.dtype.kind in "iuf"
        if (
            name.lower() in RING_NAMES
            and is_number
            and 0 <= labels.min() < labels.max() < RING_LIMIT
        ):
            return labels.astype(np.int64)
    return None


def past_of(reference: Reference | None) -> Past | None:
    return reference and Past.of(reference.learnt, reference.places)


def learnt_name(records: np.ndarray, field: int) -> str:
    return f"rings {names_of(records.dtype)[field]}"


def start_sweep(
    analysis: Analysis,
    numbers: tuple[int, ...],
    models: Models,
    workers: Workers,
    reference: Reference | None,
) -> tuple[Callable[[], Sweep], Callable[[], list[Chunk]]]:
    """What waits for the ticks, and for the chunks of the fields with these `numbers`."""
    past = past_of(reference) if can_predict(models) else None
    sweep, payload, visits = exact.start_encoding(analysis, models, workers, past)
    return sweep, lambda: [
        Chunk(Coder.SWEEP, numbers, (), payload(), {TRACE: sweep().trace()}),
        Chunk(Coder.ORDER, (), (0,), visits()),
    ]


def start_readings(
    sweep: Sweep,
    records: np.ndarray,
    fields: Iterable[int],
    models: Models,
    workers: Workers,
    reference: Reference | None,
) -> dict[int, Callable[[], Chunk]]:
    """For each of the fields that suit it, what waits for the chunk."""

    def start(field: int) -> Callable[[], Chunk] | None:
        column = field_of(records, field)
        if column.ndim > 1 or column.dtype.kind not in "iuf":
            return None
        name = learnt_name(records, field)
        before = reference and reference.learnt.get(name)
        if not (wait := readings.start_reading(sweep, column, models, workers, before)):
            return None

        def chunk() -> Chunk:
            payload, left = wait()
            return Chunk(Coder.RINGS, (field,), (0, 1), payload, {name: left})

        return chunk

    return {field: wait for field in fields if (wait := start(field))}


def decode_sweep(
    chunks: Sequence[Chunk],
    records: np.ndarray,
    numbers: tuple[int, ...],
    models: Models,
    workers: Workers,
    reference: Reference | None,
) -> None:
    """Fill in the positions, which have these field `numbers`, and the fields along the rings."""
    own = [chunk for chunk in chunks if chunk.coder in (Coder.SWEEP, Coder.RINGS)]
    if not own:
        return
    first, *others = own
    if (first.coder, first.fields) != (Coder.SWEEP, numbers) or not numbers:
        raise damaged("a sweep names fields that are not the positions")
    orders = [chunk.payload for chunk in chunks if chunk.coder is Coder.ORDER]
    if len(orders) != 1:
        raise damaged("a sweep lacks its order")
    columns = [field_of(records, field) for field in numbers]
    sweep, finish = exact.start_decoding(
        first.payload, orders[0], columns, models, workers, past_of(reference)
    )
    waits = []
    for chunk in others:
        column = field_of(records, chunk.fields[0]) if len(chunk.fields) == 1 else None
        if column is None or column.ndim > 1 or column.dtype.kind not in "iuf":
            raise damaged("a chunk along rings names the wrong fields")
        name = learnt_name(records, chunk.fields[0])
        before = reference and reference.learnt.get(name)
        wait = readings.start_restoring(sweep, chunk.payload, column, models, workers, before)
        waits.append((chunk, name, wait))
    finish()
    first.learnt[TRACE] = sweep.trace()
    for chunk, name, wait in waits:
        chunk.learnt[name] = wait()
