"""From what a caller names to what the codec reads."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from puncta import formats
from puncta.cloud import Cloud
from puncta.codec.frames import Frames, open_frames
from puncta.codec.names import FrameNames, in_natural_order, plain_name
from puncta.codec.salvage import salvaged
from puncta.codec.sources import CloudSource, require_regular_file
from puncta.errors import FormatError, SettingsError, StreamError, blaming
from puncta.formats.source import StrPath

Data = bytes | bytearray | memoryview
Paths = StrPath | Iterable[StrPath]


def cloud_source(cloud: object) -> CloudSource:
    if not isinstance(cloud, Cloud):
        raise TypeError(f"expected a Cloud, such as puncta.Cloud(xyz), not {type(cloud).__name__}")
    return CloudSource(cloud)


def paths_of(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [*map(Path, paths)]


def files_of(path: Path) -> list[Path]:
    """The file itself, or the point clouds in and below a folder, in natural order."""
    if not path.is_dir():
        return [path]
    if not (found := in_natural_order(formats.clouds_in(path))):
        raise FormatError(f"{path}: the folder holds no point cloud file")
    return found


def names_for(paths: Sequence[Path]) -> list[str]:
    """As frames."""
    names = FrameNames()
    return [names.claim(plain_name(path).stem) for path in paths]


def stream_file(source: StrPath | Data) -> BinaryIO:
    if isinstance(source, Data):
        return io.BytesIO(source)
    require_regular_file(Path(source))
    return Path(source).open("rb")


def naming(source: StrPath | Data) -> AbstractContextManager[None]:
    if isinstance(source, Data):
        return nullcontext()
    return blaming(source, SettingsError, StreamError)


@contextmanager
def frames_in(source: StrPath | Data, salvage: bool = False) -> Iterator[Frames]:
    with stream_file(source) as file, naming(source):
        yield salvaged(file) if salvage else open_frames(file)
