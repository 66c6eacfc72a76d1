"""Looking into a stream without writing anything."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from puncta import formats
from puncta.api.inputs import Data, files_of, frames_in, names_for
from puncta.cloud import Cloud
from puncta.codec.comparison import differs
from puncta.codec.frames import Frames
from puncta.codec.info import Info, describe_frames
from puncta.codec.pipeline import Pipeline, Progress
from puncta.codec.records import drain
from puncta.codec.sequence import compare_frames
from puncta.codec.sources import CloudSource, FileSource, Source
from puncta.formats.source import StrPath

Original = StrPath | Cloud


def info(source: StrPath | Data) -> Info:
    """What a stream holds and where its bytes go."""
    with frames_in(source) as frames:
        return describe_frames(frames)


def verify(
    source: StrPath | Data,
    against: Original | Iterable[Original] | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Info:
    """Decode in memory, and raise `StreamError` at damage or a difference from `against`.

    For a sequence that is a list of its frames, or the folder that has them under their names.
    """
    with Pipeline(threads, progress) as pipeline, frames_in(source) as frames:
        if against is None:
            for place, stream, own in frames.played(pipeline):
                with frames.naming(place):
                    drain(stream.runs(own), stream.tail())
        else:
            originals = enumerate(_originals(against, frames))
            compare_frames(frames, [_source(*pair, frames) for pair in originals], pipeline)
        return describe_frames(frames)


def _originals(against: Original | Iterable[Original], frames: Frames) -> Iterable[Original]:
    if not isinstance(against, str | PathLike):
        return [against] if isinstance(against, Cloud) else against
    if not (frames.is_sequence and Path(against).is_dir()):
        return [against]
    paths = files_of(Path(against))
    by_name = dict(zip(names_for(paths), paths, strict=True))
    names = [frames.opened(place).name for place in range(len(frames))]
    if not all(names):
        return paths
    if missing := [name for name in names if name not in by_name]:
        raise differs(f"{against} has no frame named {missing[0]!r}")
    return [by_name[name] for name in names]


def _source(place: int, original: Original, frames: Frames) -> Source:
    if isinstance(original, Cloud):
        return CloudSource(original)
    layout = frames.opened(place).layout if place < len(frames) else None
    return FileSource(Path(original), formats.columns_of(layout))
