"""Codes one run of records as chunks."""

from dataclasses import dataclass

import numpy as np

from puncta.codec import fallback
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.workers import Workers


@dataclass(frozen=True)
class TileSettings:
    """`steps` says which grid the positions were rounded to, if any."""

    reorder: bool = False
    steps: tuple[float, float, float] | None = None


@dataclass(frozen=True)
class CodedTile:
    """`records` is what decoding gives; `source_rows` is where each came from, if reordered."""

    chunks: list[Chunk]
    records: np.ndarray
    source_rows: np.ndarray | None


def encode_tile(
    records: np.ndarray, settings: TileSettings, models: Models, workers: Workers
) -> CodedTile:
    chunks = [
        Chunk(Coder.ZSTD, (field,), (), fallback.quick().compress(records[name].tobytes()))
        for field, name in enumerate(records.dtype.names or ())
    ]
    return CodedTile(chunks, records, None)


def decode_tile(
    chunks: list[Chunk], dtype: np.dtype, count: int, models: Models, workers: Workers
) -> np.ndarray:
    records = np.zeros(count, dtype)
    for chunk in chunks:
        column = records[(dtype.names or ())[chunk.fields[0]]]
        data = fallback.unpack(chunk.payload, column.nbytes)
        column[...] = np.frombuffer(data, column.dtype).reshape(column.shape)
    return records
