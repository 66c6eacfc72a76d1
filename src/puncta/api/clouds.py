"""Whole clouds in memory, to and from bytes and files."""

import io
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from puncta import formats
from puncta.api.inputs import Data, cloud_source, frames_in
from puncta.cloud import Cloud
from puncta.codec.encoder import encode_stream
from puncta.codec.excerpt import BoxLike, Excerpt, Selection, selected
from puncta.codec.frame_encoder import Frame
from puncta.codec.names import STREAM_SUFFIX, is_stream
from puncta.codec.output import cloud_file, new_file
from puncta.codec.pipeline import Pipeline
from puncta.codec.recording import Recording
from puncta.codec.sequence import encode_sequence
from puncta.codec.settings import FieldNames, Settings, parse_fields
from puncta.errors import SettingsError, blaming
from puncta.formats.source import StrPath


def encode(cloud: Cloud | Iterable[Cloud], **settings: Any) -> bytes:
    """Compress a cloud, or several as a sequence, exactly unless `settings` ask for a loss.

    They are `effort`, `reorder`, `precision`, `fields`, `model`, `verify`, `threads`, `quality`,
    `geometry_quality`, `attribute_quality`, `bpp`, `allow_loss`, `key_interval`, `scheduler`,
    `geometry_codec`, `attribute_codec` and `set`.
    """
    file = io.BytesIO()
    _encode(cloud, file, Settings.parse(**settings))
    return file.getvalue()


def decode(
    data: Data,
    *,
    fields: FieldNames | None = None,
    box: BoxLike | None = None,
    level: int | None = None,
    threads: int | None = None,
) -> Cloud:
    """The cloud that `encode` made `data` from, or the part of it in a `box`, or a preview."""
    return _decode(data, Selection.parse(fields, box, level), threads)


def read(
    path: StrPath,
    *,
    fields: FieldNames | None = None,
    box: BoxLike | None = None,
    level: int | None = None,
    columns: FieldNames | None = None,
    threads: int | None = None,
) -> Cloud:
    """Read a file of any format, .pnc included. `columns` names those of a table or an array."""
    selection = Selection.parse(fields, box, level)
    if is_stream(Path(path)):
        if columns:
            raise SettingsError(f"{path}: a stream names its own fields: drop columns")
        return _decode(path, selection, threads)
    cloud = formats.read(path, parse_fields(columns))
    with blaming(path, SettingsError):
        return selected(cloud, selection)


def write(
    path: StrPath,
    cloud: Cloud | Iterable[Cloud],
    *,
    force: bool = False,
    allow_loss: bool = False,
    **settings: Any,
) -> None:
    """Write the format that the suffix names. A .pnc takes what `encode` does."""
    path = Path(path)
    if is_stream(path):
        checked = Settings.parse(allow_loss=allow_loss, **settings)
        with new_file(path, force=force) as file:
            _encode(cloud, file, checked)
        return
    if settings or not isinstance(cloud, Cloud):
        given = ", ".join(settings) or "anything but one Cloud"
        raise SettingsError(f"{path}: only a {STREAM_SUFFIX} file takes {given}")
    write_cloud(path, cloud, force, allow_loss)


def write_cloud(path: Path, cloud: Cloud, force: bool, allow_loss: bool, *inputs: Path) -> None:
    format, layout, records = formats.format_of(path), cloud.layout, cloud.records
    with new_file(path, force=force, inputs=inputs) as draft, cloud_file(draft, path) as file:
        formats.write(
            file, format, layout, records.dtype, len(cloud), [records], [cloud.tail], allow_loss
        )


def _encode(clouds: Cloud | Iterable[Cloud], file: BinaryIO, settings: Settings) -> None:
    with Pipeline(settings.threads, scheduler=settings.scheduler) as pipeline:
        if isinstance(clouds, Cloud | np.ndarray | str) or not isinstance(clouds, Iterable):
            encode_stream(cloud_source(clouds), file, settings, pipeline)
        elif (is_held := isinstance(clouds, list | tuple)) or settings.bpp:
            # A generator may give the same arrays again, with the next frame in them.
            held = clouds if is_held else map(deepcopy, clouds)
            frames = [Frame(at, "", cloud_source(cloud)) for at, cloud in enumerate(held)]
            encode_sequence(frames, file, settings, pipeline)
        else:
            recording = Recording(file, settings, pipeline)
            for cloud in clouds:
                recording.add(cloud_source(cloud))
            recording.finish()


def _decode(source: StrPath | Data, selection: Selection, threads: int | None) -> Cloud:
    with Pipeline(threads) as pipeline, frames_in(source) as frames:
        if len(frames) != 1:
            raise SettingsError(f"it holds {len(frames):,} frames: index them with puncta.open")
        return Excerpt(frames.stream(0, pipeline), selection, pipeline, frames.index.box).cloud()
