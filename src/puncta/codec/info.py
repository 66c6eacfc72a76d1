"""What a stream holds and where its bytes go, found without decoding a tile."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from puncta import formats
from puncta.cloud import frame_of, position_fields
from puncta.codec.decoder import Stream, TiledStream
from puncta.codec.records import names_of
from puncta.codec.settings import Steps
from puncta.stream.chunk import Coder
from puncta.stream.container import ChunkEntry
from puncta.stream.index import Box


@dataclass(frozen=True)
class Info:
    """`geometry_bytes`, `attribute_bytes`, `order_bytes` and `overhead_bytes` add up to `bytes`."""

    points: int
    source_points: int
    """Those that were encoded, which rates count. Lossy geometry decodes to another number."""
    frames: int
    tiles: int
    bytes: int
    geometry_bytes: int
    attribute_bytes: int
    order_bytes: int
    overhead_bytes: int
    tail_bytes: int
    """The part of the overhead that holds what followed the points, such as faces."""
    field_bytes: dict[str, int]
    """Fields that were coded together share a key, such as "red,green,blue"."""
    geometry_codec: str | None
    attribute_codec: str | None
    fields: dict[str, str]
    box: Box | None
    format: str | None
    effort: str | None
    organised: bool
    """Whether the points are the cells of an image, whose order cannot be given up."""
    reordered: bool
    precision: Steps | None
    units: tuple[str, str, str]
    """Of `box` and `precision`. Each is empty where the source does not say."""
    lossy_attributes: bool
    position_error: float | None
    """With lossy geometry, the RMS distance between the source's points and the decoded ones."""
    models: tuple[str, ...]


def describe(stream: Stream) -> Info:
    container, dtype = stream.container, stream.dtype
    names = names_of(dtype)
    positions = position_fields(dtype) or ()
    sizes: Counter[str] = Counter()
    field_bytes: Counter[str] = Counter()
    coders: dict[str, set[Coder]] = {"geometry": set(), "attributes": set()}
    for chunk in _chunks(stream):
        if chunk.coder is Coder.ORDER:
            sizes["order"] += chunk.size
            continue
        fields = [names[field] for field in chunk.fields] or positions
        field_bytes[",".join(fields)] += chunk.size
        # A chunk that holds both kinds of field is shared out by their widths.
        width = sum(dtype[name].itemsize for name in fields)
        position_width = sum(dtype[name].itemsize for name in fields if name in positions)
        geometry = chunk.size * position_width // max(width, 1)
        sizes.update(geometry=geometry, attributes=chunk.size - geometry)
        if position_width:
            coders["geometry"].add(chunk.coder)
        if position_width < width:
            coders["attributes"].add(chunk.coder)

    frame = frame_of(stream.layout)
    header = stream.header if isinstance(stream, TiledStream) else None
    return Info(
        points=stream.count,
        source_points=stream.source_count,
        frames=1,
        tiles=len(container.index.tiles),
        bytes=container.size,
        geometry_bytes=sizes["geometry"],
        attribute_bytes=sizes["attributes"],
        order_bytes=sizes["order"],
        overhead_bytes=container.size - sizes.total(),
        tail_bytes=container.tail_size,
        field_bytes=dict(field_bytes),
        geometry_codec=_codec_name(coders["geometry"]),
        attribute_codec=_codec_name(coders["attributes"]),
        fields={name: f"{dtype[name].base}{list(dtype[name].shape) or ''}" for name in names},
        box=_union([tile.box for tile in container.index.tiles if tile.box]),
        format=stream.layout.format if stream.layout else None,
        effort=header.effort if header else None,
        organised=formats.order_is_fixed(stream.layout),
        reordered=stream.loss.reordered,
        precision=stream.loss.steps and _real_steps(stream.loss.steps, frame.scale),
        units=frame.units,
        lossy_attributes=stream.loss.approximated,
        position_error=_position_error(stream) if stream.loss.moved else None,
        models=tuple(digest.hex() for digest in header.digests) if header else (),
    )


def _position_error(stream: Stream) -> float:
    squares = sum(tile.count * tile.error**2 for tile in stream.container.index.tiles)
    return math.sqrt(squares / max(stream.count, 1)) * frame_of(stream.layout).aspect[0]


def _chunks(stream: Stream) -> list[ChunkEntry]:
    if not isinstance(stream, TiledStream):
        every_field = tuple(range(len(names_of(stream.dtype))))
        return [ChunkEntry(Coder.ZSTD, every_field, (), len(stream.frame))]
    chunks = []
    for number in range(len(stream.container.index.tiles)):
        entries = stream.container.chunk_entries(number)
        stream.check_fields(number, [entry.fields for entry in entries])
        chunks += entries
    return chunks


def _real_steps(steps: Steps, scales: Steps) -> Steps:
    x, y, z = (float(f"{a * abs(b):.15g}") for a, b in zip(steps, scales, strict=True))
    return x, y, z


def _codec_name(coders: set[Coder]) -> str | None:
    return "+".join(dict.fromkeys(coder.label for coder in sorted(coders))) or None


def _union(boxes: list[Box]) -> Box | None:
    if not boxes:
        return None
    return (*np.min(boxes, axis=0)[:3].tolist(), *np.max(boxes, axis=0)[3:].tolist())
