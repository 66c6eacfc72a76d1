"""Files into streams, tile by tile."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from puncta.api.inputs import Paths, files_of, names_for, paths_of
from puncta.api.summary import Summary
from puncta.codec.comparison import compare
from puncta.codec.decoder import open_stream
from puncta.codec.encoder import encode_stream
from puncta.codec.frame_encoder import Frame
from puncta.codec.frames import open_frames
from puncta.codec.info import Info, describe, describe_frames
from puncta.codec.names import STREAM_SUFFIX, output_name
from puncta.codec.output import new_file
from puncta.codec.pipeline import Pipeline, Progress
from puncta.codec.sequence import encode_sequence
from puncta.codec.settings import FieldNames, Settings, parse_fields
from puncta.codec.sources import FileSource
from puncta.errors import FormatError, PunctaError, SettingsError, StreamError, blaming
from puncta.formats.source import StrPath
from puncta.stream.envelope import Opening


def encode_file(
    source: Paths,
    target: StrPath | None = None,
    *,
    columns: FieldNames | None = None,
    force: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Summary:
    """Compress a file into `target` or beside itself. Settings are as in `encode`.

    A list of files, or a folder, becomes one sequence.
    """
    checked, given, names = Settings.parse(**settings), paths_of(source), parse_fields(columns)
    path = None if target is None else Path(target)
    with Pipeline(checked.threads, progress, checked.scheduler) as pipeline:
        if isinstance(source, str | os.PathLike) and not given[0].is_dir():
            original = FileSource(given[0], names)
            path = output_name(given[0], path, STREAM_SUFFIX)
            return _encode_one(original, path, checked, pipeline, force)
        if path is None or path.is_dir() or not given:
            raise SettingsError(f"a sequence needs frames, and a {STREAM_SUFFIX} file to go to")
        start, paths = time.perf_counter(), [file for each in given for file in files_of(each)]
        sources = [FileSource(own, names) for own in paths]
        frames = [*map(Frame, range(len(paths)), names_for(paths), sources)]
        with new_file(path, force=force, inputs=paths) as file:
            encode_sequence(frames, file, checked, pipeline)
            for each in sources:
                each.check_unchanged()
            described = describe_frames(open_frames(file))
        return _summary(paths, path, start, described)


def encode_files(
    sources: Paths,
    folder: StrPath | None = None,
    *,
    columns: FieldNames | None = None,
    force: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Iterator[Summary | Exception]:
    """Compress files and folders, each file into its own stream: in `folder`, or beside it.

    Yields for each file in turn its summary or its error, so nothing happens until it is iterated.
    A stream that was made from the same file with the same settings is left as it is.
    """
    checked, names = Settings.parse(**settings), parse_fields(columns)
    targets = _targets(paths_of(sources), None if folder is None else Path(folder))
    sizes = {source: source.stat().st_size if source.is_file() else 0 for source in targets}
    total, done, running = sum(sizes.values()), 0, dict[Path, int]()

    with Pipeline(checked.threads, progress, checked.scheduler) as pipeline:

        def encode(source: Path) -> Summary | Exception:
            def report(points: int, of: int) -> None:
                running[source] = sizes[source] * points // max(of, 1)
                pipeline.progress(done + sum([*running.values()]), total)

            try:
                original, target = FileSource(source, names), targets[source]
                target.parent.mkdir(parents=True, exist_ok=True)
                own = pipeline.reporting(report)
                found = None if force else _made_before(original, target, checked, own)
                return found or _encode_one(original, target, checked, own, force)
            except (PunctaError, OSError) as error:
                return error
            except MemoryError:
                return PunctaError(f"{source}: out of memory")

        for source, result in zip(targets, pipeline.spread(encode, targets), strict=True):
            running.pop(source, None)
            pipeline.progress((done := done + sizes[source]) + sum([*running.values()]), total)
            yield result


def _targets(sources: list[Path], folder: Path | None) -> dict[Path, Path]:
    """Of each file. The folders below one that is named are made again."""
    targets: dict[Path, Path] = {}
    claimed: dict[str, Path] = {}
    for named in sources:
        for source in files_of(named):
            target = output_name(source, None, STREAM_SUFFIX)
            if folder:
                target = folder / target.relative_to(named.parent if source is named else named)
            if (place := os.path.realpath(target)) in claimed:
                raise SettingsError(f"{claimed[place]} and {source} would both become {target}")
            claimed[place], targets[source] = source, target
    return targets


def _encode_one(
    source: FileSource, target: Path, settings: Settings, pipeline: Pipeline, force: bool
) -> Summary:
    start = time.perf_counter()
    with (
        new_file(target, force=force, inputs=[source.path]) as file,
        blaming(source.path, FormatError, SettingsError, StreamError),
    ):
        encode_stream(source, file, settings, pipeline, source.stamp(settings))
        source.check_unchanged()
        described = describe(open_stream(file))
    return _summary([source.path], target, start, described)


def _made_before(
    source: FileSource, target: Path, settings: Settings, pipeline: Pipeline
) -> Summary | None:
    start = time.perf_counter()
    if not target.is_file():
        return None
    try:
        with target.open("rb") as file:
            if Opening.read(file).stamp != source.stamp(settings):
                raise StreamError("it was made from another file, or with other settings")
            stream = open_stream(file)
            stream.container.check()
            if settings.verify:
                compare(stream, source, pipeline)
            return replace(_summary([source.path], target, start, describe(stream)), skipped=True)
    except StreamError as error:
        raise PunctaError(f"{target}: already exists (--force replaces it); {error}") from None


def _summary(sources: list[Path], target: Path, start: float, described: Info) -> Summary:
    sizes = sum(source.stat().st_size for source in sources), target.stat().st_size
    seconds = time.perf_counter() - start
    return Summary(sources[0], target, *sizes, seconds, described, described.points)
