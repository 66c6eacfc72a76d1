"""One chunk a field: through the value coder, or through zstd where that is smaller."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from puncta.cloud import field_of, position_fields
from puncta.codec import fallback
from puncta.codec.records import names_of
from puncta.nn.models import Models
from puncta.stream import zstd
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import damaged
from puncta.values.fields import FieldPayload, Slab, decode_fields, start_encoding
from puncta.values.history import Before
from puncta.values.reference import Reference
from puncta.workers import Workers

BEST_FIELD_GAIN = 0.75  # bolder than for a whole file, since a miss here breaks no promise


def attribute_order(dtype: np.dtype, green_first: bool = True) -> list[int]:
    """The fields beside the positions. Green before red suits every net but a wide one."""
    names, positions = names_of(dtype), position_fields(dtype) or ()
    fields = [field for field, name in enumerate(names) if name not in positions]
    for at in range(1, len(fields) if green_first else 0):
        first, second = (names[field].lower() for field in fields[at - 1 : at + 1])
        if (first, second) == ("r", "g") or first.replace("red", "green") == second != first:
            fields[at - 1], fields[at] = fields[at], fields[at - 1]
    return fields


def before_for(coder: Coder, records: np.ndarray, reference: Reference | None) -> Before | None:
    """Positions that are coded record by record cannot be followed by place."""
    names = (position_fields(records.dtype) or ()) if coder is Coder.VALUES else ()
    return reference and Before(records, [records[name] for name in names], reference)


class FieldEncoder:
    """Starts to code the fields that `steps` lists, in its order."""

    def __init__(
        self,
        coder: Coder,
        records: np.ndarray,
        steps: Mapping[int, float | None],
        slabs: Sequence[Slab],
        models: Models,
        workers: Workers,
        reference: Reference | None = None,
    ) -> None:
        self.coder, self.records, self.steps, self.workers = coder, records, steps, workers
        before = before_for(coder, records, reference)
        self.start = lambda steps: start_encoding(
            records, steps, slabs, models, workers, before=before
        )
        self.payloads = self.start(steps)

    def rival(self, payload: FieldPayload) -> Chunk | None:
        data = field_of(self.records, payload.field).tobytes()
        quick_size = fallback.quick_size_of(data)
        if quick_size * BEST_FIELD_GAIN >= len(payload.data):
            return None
        frame = fallback.smaller_frame(data, quick_size, len(payload.data))
        return Chunk(Coder.ZSTD, (payload.field,), (), frame) if frame else None

    def chunks(self, before: int) -> list[Chunk]:
        """Wait for the chunks, which read all the `before` that precede them."""
        payloads = self.payloads()
        plain = [chunk for chunk in self.workers.map(self.rival, payloads) if chunk]
        if plain:
            # The others may have leant on those, and count channels without them.
            dropped = {chunk.fields[0] for chunk in plain}
            payloads = self.start({f: step for f, step in self.steps.items() if f not in dropped})()
        numbers = {payload.field: before + len(plain) + at for at, payload in enumerate(payloads)}
        return plain + [
            Chunk(
                self.coder,
                (payload.field,),
                (*range(before), *sorted(numbers[field] for field in payload.reads)),
                payload.data,
                payload.learnt,
            )
            for payload in payloads
        ]


def payloads_by_field(chunks: Sequence[Chunk], coder: Coder) -> dict[int, bytes]:
    own = [chunk for chunk in chunks if chunk.coder is coder]
    if any(len(chunk.fields) != 1 for chunk in own):
        raise damaged("a chunk names the wrong number of fields")
    return {chunk.fields[0]: chunk.payload for chunk in own}


def decode_field_chunks(
    chunks: Sequence[Chunk],
    coder: Coder,
    records: np.ndarray,
    slabs: Sequence[Slab],
    models: Models,
    workers: Workers,
    reference: Reference | None = None,
    sees: Callable[[np.ndarray], bool] | None = None,
) -> None:
    """Fill in the fields of those `chunks` that `coder` made."""
    payloads = payloads_by_field(chunks, coder)
    if coder is Coder.ZSTD:
        for field, payload in payloads.items():
            values = field_of(records, field)
            data = np.frombuffer(zstd.unpack(payload, values.nbytes), values.dtype)
            values[...] = data.reshape(values.shape)
    elif payloads:
        before = before_for(coder, records, reference)
        learnt = decode_fields(records, payloads, slabs, models, workers, before, sees)
        for chunk in (chunk for chunk in chunks if chunk.coder is coder):
            chunk.learnt.update(learnt[chunk.fields[0]])
