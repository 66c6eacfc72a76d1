"""Streams into files, tile by tile."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from puncta import formats
from puncta.api.clouds import read, write_cloud
from puncta.api.inputs import frames_in, naming, stream_file
from puncta.api.opened import Opened
from puncta.api.summary import Summary
from puncta.codec.decoder import Stream
from puncta.codec.excerpt import BoxLike, Excerpt, Selection, selected
from puncta.codec.frames import Frames
from puncta.codec.info import Info, describe, describe_frames
from puncta.codec.names import FrameNames, decoded_name, frame_stem, is_stream, output_name
from puncta.codec.output import Drafts, cloud_file
from puncta.codec.pipeline import Pipeline, Progress
from puncta.codec.settings import FieldNames
from puncta.codec.sources import CloudSource
from puncta.errors import FormatError, SettingsError, StreamError
from puncta.formats.source import StrPath


def decode_file(
    source: StrPath,
    target: StrPath | None = None,
    *,
    frames: slice | int | str | None = None,
    fields: FieldNames | None = None,
    box: BoxLike | None = None,
    level: int | None = None,
    format: str | None = None,
    onto: StrPath | None = None,
    salvage: bool = False,
    allow_loss: bool = False,
    threads: int | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """Decompress into the format of `target`, or else `format`, or the one that it came from.

    A sequence goes into a folder. With `onto`, the points are that file's, and an LVAC stream
    gives them their attributes.
    """
    start, source, selection = (
        time.perf_counter(),
        Path(source),
        Selection.parse(fields, box, level),
    )
    path, suffix = None if target is None else Path(target), _suffix_for(format)
    if onto is not None:
        cloud = read(onto, threads=threads)
        path = output_name(source, path, suffix or CloudSource(cloud).suffix)
        with Opened(source, threads, salvage) as opened, naming(source):
            cloud = selected(opened.functions.painted(cloud), selection)
            described = opened.info
        write_cloud(path, cloud, force, allow_loss, source, Path(onto))
        sizes = source.stat().st_size, path.stat().st_size
        return Summary(source, path, *sizes, time.perf_counter() - start, described, len(cloud))
    with (
        Drafts(force, [source]) as drafts,
        Pipeline(threads, progress) as pipeline,
        frames_in(source, salvage) as found,
    ):
        job, places = (
            Job(source, found, selection, suffix, allow_loss, drafts),
            _places(found, frames),
        )
        if found.is_sequence and not _names_a_file(path, len(places)):
            path = path or source.with_suffix("")
            described, points = job.write_frames(places, path, pipeline)
        else:
            path, described, points = job.write_one(places[0], path, pipeline)
    sizes = source.stat().st_size, sum(each.stat().st_size for each in drafts.targets)
    seconds = time.perf_counter() - start
    return Summary(source, path, *sizes, seconds, described, points, lost=tuple(found.lost))


def _suffix_for(format: str | None) -> str:
    return formats.suffix_named(format) if format else ""


def _places(found: Frames, frames: slice | int | str | None) -> list[int]:
    """`frames` goes by the frames' numbers, which a salvage leaves as they were."""
    numbers = [entry.number for entry in found.index.frames]
    everything = range(max(numbers[-1] + 1 if numbers else 0, found.written))
    try:
        asked = frames
        if isinstance(frames, str):
            ends = [int(end) if end.strip() else None for end in frames.split(":")]
            asked = slice(*ends) if ends[1:] else int(frames)
        wanted: range | int = everything[slice(None) if asked is None else asked]  # type: ignore[index]
    except (TypeError, ValueError):
        raise SettingsError(f"frames must be N, A:B or A:B:STEP, not {frames!r}") from None
    except IndexError:
        wanted = range(0)
    chosen = wanted if isinstance(wanted, range) else [wanted]
    if not (places := [place for place, number in enumerate(numbers) if number in chosen]):
        if found.is_salvaged and not numbers:
            raise StreamError("none of its frames is intact")
        if frames is not None:
            raise SettingsError(f"none of its {len(numbers):,} frames is among {frames}")
    return places


def _names_a_file(target: Path | None, frames: int) -> bool:
    if target is None or target.is_dir():
        return False
    try:
        formats.format_of(target)
    except FormatError:
        if is_stream(target):  # a folder of that name would pass for a shorter sequence
            raise
        return False
    if frames != 1:
        raise SettingsError(f"{frames:,} frames need a folder, and {target} is one file")
    return True


def _keeps_copc(stream: Stream, selection: Selection) -> bool:
    is_as_it_was = not (stream.loss.reordered or stream.is_partial or selection.drops_points)
    return is_as_it_was and formats.is_copc(stream.layout)


@dataclass
class Job:
    source: Path
    frames: Frames
    selection: Selection
    suffix: str
    allow_loss: bool
    drafts: Drafts

    def write_one(
        self, place: int, target: Path | None, pipeline: Pipeline
    ) -> tuple[Path, Info, int]:
        stream = self.frames.stream(place, pipeline)
        is_copc = _keeps_copc(stream, self.selection)
        target = decoded_name(self.source, target, self.suffix or stream.suffix, is_copc)
        excerpt = Excerpt(stream, self.selection, pipeline, self.frames.index.box)
        described = describe(excerpt.stream)
        return target, described, self._write(excerpt, place, target)

    def write_frames(
        self, places: Sequence[int], folder: Path, pipeline: Pipeline
    ) -> tuple[Info, int]:
        self.drafts.make_folder(folder)
        names, done = FrameNames(), count(1)
        targets = {place: folder / self._name(place, names) for place in places}
        for target in targets.values():
            self.drafts.check(target)

        def write_group(group: list[int]) -> int:
            points, quiet = 0, pipeline.reporting()
            with stream_file(self.source) as file:
                own = self.frames.reading(file)
                for place in group:
                    try:
                        stream = own.stream(place, quiet)
                        excerpt = Excerpt(stream, self.selection, quiet, own.index.box)
                        points += self._write(excerpt, place, targets[place])
                    except StreamError:
                        if not own.is_salvaged:
                            raise
                        own.lost.append(f"frame {own.index.frames[place].number:,}")
                    pipeline.progress(next(done), len(places))
            return points

        pipeline.progress(0, len(places))
        points = sum(pipeline.spread(write_group, self.frames.groups(places)))
        is_all = len(places) == len(self.frames)
        return describe_frames(self.frames, None if is_all else places), points

    def _name(self, place: int, names: FrameNames) -> str:
        stream = self.frames.opened(place)
        stem = frame_stem(stream.name, self.frames.index.frames[place].number)
        if stem.lower().endswith(".copc") and not _keeps_copc(stream, self.selection):
            stem = stem[: -len(".copc")]
        return names.claim(stem + "-partial" * stream.is_partial) + (self.suffix or stream.suffix)

    def _write(self, excerpt: Excerpt, place: int, target: Path) -> int:
        format = formats.format_of(target)
        with (
            self.drafts.file(target) as draft,
            cloud_file(draft, target) as file,
            self.frames.naming(place),
        ):
            return excerpt.write(file, format, self.allow_loss)
