"""Turns many clouds into one stream. The groups between fixed key frames are coded side by side."""

import io
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import count
from typing import BinaryIO, cast

from puncta.codec.frame_encoder import Added, Frame, FrameEncoder
from puncta.codec.header import pack_model
from puncta.codec.pipeline import Pipeline
from puncta.codec.rate import Plan
from puncta.codec.settings import Settings
from puncta.errors import FormatError, SettingsError, blaming
from puncta.formats.source import scratch
from puncta.stream.envelope import Body, Opening, close
from puncta.stream.index import Extent, FrameEntry, FrameIndex, union
from puncta.workers import Workers


def opening_for(settings: Settings) -> Opening:
    return Opening(Body.SEQUENCE, pack_model(settings.model.data if settings.model else b""))


def enter(index: FrameIndex, added: Added, offset: int) -> int:
    """Gives where the frame ends."""
    extent = Extent(offset, offset + added.size)
    index.frames.append(FrameEntry(len(index.frames), added.is_key, extent))
    index.box = union([index.box, added.box])
    return extent.end


def naming(frame: Frame) -> AbstractContextManager[None]:
    return blaming(frame.source.label or f"frame {frame.number}", FormatError, SettingsError)


def _write_group(
    frames: Sequence[Frame],
    file: BinaryIO,
    settings: Settings,
    plan: Plan | None,
    pipeline: Pipeline,
    report: Callable[[], object],
) -> list[Added]:
    encoder, added = FrameEncoder(settings, plan), []
    for frame in frames:
        with naming(frame):
            added.append(encoder.add(frame, file, pipeline, frame is frames[-1]))
        report()
    return added


def _group_bytes(
    frames: Sequence[Frame], settings: Settings, plan: Plan | None, workers: Workers
) -> tuple[BinaryIO, list[Added]]:
    with Pipeline(workers.threads) as pipeline:
        file = io.BytesIO()
        return file, _write_group(frames, file, settings, plan, pipeline, tuple)


def coded_groups(
    groups: Sequence[Sequence[Frame]], settings: Settings, plan: Plan | None, pipeline: Pipeline
) -> Iterator[tuple[BinaryIO, list[Added]]]:
    """The frames of each, which starts with a key frame, and what they came to."""
    done, total = count(1), sum(map(len, groups))

    def report() -> None:
        pipeline.progress(next(done), total)

    def code(group: Sequence[Frame]) -> tuple[BinaryIO, list[Added]]:
        if not pipeline.cluster:
            file = cast(BinaryIO, scratch())
            return file, _write_group(group, file, settings, plan, pipeline.reporting(), report)
        held = [frame._replace(source=frame.source.in_memory()) for frame in group]
        result = pipeline.run(partial(_group_bytes, held, settings, plan))
        for _ in group:
            report()
        return result

    pipeline.progress(0, total)
    for file, added in pipeline.spread(code, groups):
        with file:
            file.seek(0)
            yield file, added


def write_frames(
    frames: Sequence[Frame],
    file: BinaryIO,
    settings: Settings,
    pipeline: Pipeline,
    plan: Plan | None = None,
) -> list[Added]:
    opening, index, step = opening_for(settings), FrameIndex(), settings.key_interval
    file.seek(0)
    file.truncate()
    offset, everything = file.write(opening.pack()), []
    groups = [frames[first : first + step] for first in range(0, len(frames), step)]
    for part, group in coded_groups(groups, settings, plan, pipeline):
        shutil.copyfileobj(part, file)
        for added in group:
            offset = enter(index, added, offset)
        everything += group
    close(file, opening, index.pack())
    return everything
