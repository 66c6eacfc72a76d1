"""What a stream holds and where its bytes go, found without decoding a tile."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from puncta import formats
from puncta.cloud import frame_of, position_fields
from puncta.codec.decoder import Stream, TiledStream
from puncta.codec.frames import Frames
from puncta.codec.records import names_of
from puncta.codec.settings import Steps
from puncta.stream.chunk import Coder
from puncta.stream.container import PREDICTING
from puncta.stream.envelope import size_of
from puncta.stream.index import Box, union
from puncta.stream.parts import ChunkEntry, TileHead

MOTION = "(motion)"


@dataclass(frozen=True)
class Info:
    """`geometry_bytes`, `attribute_bytes`, `order_bytes` and `overhead_bytes` add up to `bytes`."""

    points: int = 0
    source_points: int = 0
    """Those that were encoded, which rates count. Lossy geometry decodes to another number."""
    frames: int = 0
    key_frames: int = 0
    tiles: int = 0
    bytes: int = 0
    geometry_bytes: int = 0
    attribute_bytes: int = 0
    order_bytes: int = 0
    overhead_bytes: int = 0
    tail_bytes: int = 0
    """The part of the overhead that holds what followed the points, such as faces."""
    field_bytes: dict[str, int] = field(default_factory=dict)
    """Fields that were coded together share a key, such as "red,green,blue"."""
    geometry_codec: str | None = None
    attribute_codec: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    box: Box | None = None
    format: str | None = None
    effort: str | None = None
    organised: bool = False
    """Whether the points are the cells of an image, whose order cannot be given up."""
    reordered: bool = False
    precision: Steps | None = None
    units: tuple[str, str, str] = ("", "", "")
    """Of `box` and `precision`. Each is empty where the source does not say."""
    lossy_attributes: bool = False
    position_error: float | None = None
    """With lossy geometry, the RMS distance between the source's points and the decoded ones."""
    models: tuple[str, ...] = ()


def describe(stream: Stream) -> Info:
    container, dtype = stream.container, stream.dtype
    names = names_of(dtype)
    positions = position_fields(dtype) or ()
    sizes: Counter[str] = Counter()
    field_bytes: Counter[str] = Counter()
    coders: dict[str, set[Coder]] = {"geometry": set(), "attributes": set()}
    heads = [container.head(place) for place in range(len(container.index.tiles))]
    for chunk in _chunks(stream, heads):
        if chunk.coder is Coder.ORDER:
            sizes["order"] += chunk.size
            continue
        if chunk.coder in PREDICTING:
            sizes.update(geometry=chunk.size)
            field_bytes.update({MOTION: chunk.size} if chunk.size else {})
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
        key_frames=1,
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
        box=union(tile.box for tile in container.index.tiles) or None,
        format=stream.layout.format if stream.layout else None,
        effort=header.effort if header else None,
        organised=formats.order_is_fixed(stream.layout),
        reordered=stream.loss.reordered,
        precision=stream.loss.steps and _real_steps(stream.loss.steps, frame.scale),
        units=frame.units,
        lossy_attributes=stream.loss.approximated,
        position_error=_position_error(stream, heads) if stream.loss.moved else None,
        models=tuple(digest.hex() for digest in header.models.digests) if header else (),
    )


def describe_frames(frames: Frames, places: Sequence[int] | None = None) -> Info:
    """Of the whole stream, or of some of its frames."""
    if not frames.is_sequence:
        return describe(frames.opened(0))
    total = Info()
    for place in range(len(frames)) if places is None else sorted(places):
        stream = frames.opened(place)
        with frames.naming(place):
            own = replace(describe(stream), key_frames=int(frames.index.frames[place].is_key))
        total = joined(total, own)
    extra = size_of(frames.file) - total.bytes if places is None else 0
    size, overhead = total.bytes + extra, total.overhead_bytes + extra
    return replace(total, box=frames.index.box or None, bytes=size, overhead_bytes=overhead)


def joined(first: Info, second: Info) -> Info:
    """Counts add up. Of what the frames disagree on, the first one's is given."""
    values = {}
    for name, ours in vars(first).items():
        theirs = getattr(second, name)
        is_count = type(ours) is int
        values[name] = ours + theirs if is_count else ours if first.frames and ours else theirs
    squares = sum((each.position_error or 0) ** 2 * each.points for each in (first, second))
    if first.position_error is not None or second.position_error is not None:
        values["position_error"] = math.sqrt(squares / max(values["points"], 1))
    for name in "geometry_codec", "attribute_codec":
        labels = "+".join(filter(None, (getattr(first, name), getattr(second, name))))
        values[name] = "+".join(dict.fromkeys(labels.split("+"))) or None
    values["field_bytes"] = dict(Counter(first.field_bytes) + Counter(second.field_bytes))
    values["fields"] = first.fields | second.fields | first.fields
    values["models"] = tuple(dict.fromkeys(first.models + second.models))
    return Info(**values)


def _position_error(stream: Stream, heads: Sequence[TileHead]) -> float:
    squares = sum(head.points * head.error**2 for head in heads)
    return math.sqrt(squares / max(stream.count, 1)) * frame_of(stream.layout).aspect[0]


def _chunks(stream: Stream, heads: Sequence[TileHead]) -> list[ChunkEntry]:
    if not isinstance(stream, TiledStream):
        every_field = tuple(range(len(names_of(stream.dtype))))
        return [ChunkEntry(Coder.ZSTD, every_field, (), len(stream.frame))]
    for head in heads:
        stream.check_fields(head.number, [chunk.fields for chunk in head.chunks])
    return [chunk for head in heads for chunk in head.chunks]


def _real_steps(steps: Steps, scales: Steps) -> Steps:
    x, y, z = (float(f"{a * abs(b):.15g}") for a, b in zip(steps, scales, strict=True))
    return x, y, z


def _codec_name(coders: set[Coder]) -> str | None:
    return "+".join(dict.fromkeys(coder.label for coder in sorted(coders))) or None
