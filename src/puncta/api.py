"""The verbs of the Python API. The package's top level offers each of them."""

import gzip
import io
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self, cast

from puncta import formats
from puncta.cloud import Cloud
from puncta.codec.comparison import compare
from puncta.codec.decoder import Stream, decode_cloud, decode_to_file, open_stream
from puncta.codec.encoder import encode_stream
from puncta.codec.info import Info, describe
from puncta.codec.names import STREAM_SUFFIX, decoded_name, is_stream, output_name
from puncta.codec.output import new_file
from puncta.codec.pipeline import Pipeline, Progress
from puncta.codec.records import drain, narrow, with_fields
from puncta.codec.settings import FieldNames, Settings, parse_fields
from puncta.codec.sources import CloudSource, FileSource, require_regular_file
from puncta.errors import FormatError, SettingsError, StreamError, blaming
from puncta.formats.source import StrPath, is_gzipped

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from puncta.codec.field import StreamField

GZIP_LEVEL = 6

Data = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Summary:
    """What coding one file came to. Sizes are those on disk, and `info` is the stream's."""

    source: Path
    target: Path
    source_bytes: int
    target_bytes: int
    seconds: float
    info: Info


class Opened:
    """A stream that is open for queries, until `close` or the end of a `with`."""

    def __init__(self, source: StrPath | Data, threads: int | None) -> None:
        with ExitStack() as stack:
            self._workers = stack.enter_context(Pipeline(threads)).workers
            self._stream = stack.enter_context(_opened(source))
            self.info = describe(self._stream)
            self._stack = stack.pop_all()

    @cached_property
    def functions(self) -> "StreamField":
        """What answers `field`. It reads tiles as it needs them, so keep this stream open."""
        from puncta.codec.field import StreamField  # loads Numba, which takes 0.4 s

        return StreamField(self._stream, self._workers)

    def field(self, positions: "ArrayLike", view: "ArrayLike | None" = None) -> Cloud:
        """A cloud with the attributes that LVAC coded, at any n x 3 positions.

        With a `view`, one direction or one for each position, splats also get the red, green and
        blue that are seen looking that way.
        """
        return self.functions.cloud_at(positions, view)

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def open(source: StrPath | Data, *, threads: int | None = None) -> Opened:
    """Open a .pnc file, or a stream's bytes, without decoding it yet."""
    return Opened(source, threads)


def encode(cloud: Cloud, **settings: Any) -> bytes:
    """Compress a cloud, exactly unless `settings` ask for a loss.

    They are `effort`, `reorder`, `precision`, `fields`, `model`, `verify`, `threads`, `quality`,
    `geometry_quality`, `attribute_quality`, `bpp`, `allow_loss`, `geometry_codec`,
    `attribute_codec` and `set`.
    """
    file = io.BytesIO()
    encode_stream(_cloud_source(cloud), file, Settings.parse(**settings))
    return file.getvalue()


def decode(data: Data, *, fields: FieldNames | None = None, threads: int | None = None) -> Cloud:
    """The cloud that `encode` made `data` from."""
    return _decode(data, fields, threads)


def read(
    path: StrPath,
    *,
    fields: FieldNames | None = None,
    columns: FieldNames | None = None,
    threads: int | None = None,
) -> Cloud:
    """Read a file of any format, .pnc included. `columns` names those of a table or an array."""
    if is_stream(Path(path)):
        if columns:
            raise SettingsError(f"{path}: a stream names its own fields: drop columns")
        return _decode(path, fields, threads)
    cloud = formats.read(path, parse_fields(columns))
    with blaming(path, SettingsError):
        return _with_only(cloud, fields)


def write(
    path: StrPath, cloud: Cloud, *, force: bool = False, allow_loss: bool = False, **settings: Any
) -> None:
    """Write the format that the suffix names. A .pnc takes the settings of `encode`."""
    path = Path(path)
    if is_stream(path):
        checked = Settings.parse(allow_loss=allow_loss, **settings)
        with new_file(path, force=force) as file:
            encode_stream(_cloud_source(cloud), file, checked)
        return
    if settings:
        raise SettingsError(f"{path}: only a {STREAM_SUFFIX} file takes {', '.join(settings)}")
    _write_cloud(path, cloud, force, allow_loss)


def encode_file(
    source: StrPath,
    target: StrPath | None = None,
    *,
    columns: FieldNames | None = None,
    force: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Summary:
    """Compress a file tile by tile, into `target` or beside itself. Settings are as in `encode`."""
    start, source = time.perf_counter(), Path(source)
    checked, original = Settings.parse(**settings), FileSource(source, parse_fields(columns))
    target = output_name(source, None if target is None else Path(target), STREAM_SUFFIX)
    with (
        new_file(target, force=force, inputs=[source]) as file,
        blaming(source, FormatError, SettingsError, StreamError),
    ):
        encode_stream(original, file, checked, progress)
        described = describe(open_stream(file))
    return _summary(source, target, start, described)


def decode_file(
    source: StrPath,
    target: StrPath | None = None,
    *,
    fields: FieldNames | None = None,
    onto: StrPath | None = None,
    allow_loss: bool = False,
    threads: int | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """Decompress a file tile by tile, into the format of `target` or the one that it came from.

    With `onto`, the points are that file's, and an LVAC stream gives them their attributes.
    """
    start, source = time.perf_counter(), Path(source)
    if onto is not None:
        cloud = read(onto, threads=threads)
        suffix = CloudSource(cloud).suffix
        target = output_name(source, None if target is None else Path(target), suffix)
        with open(source, threads=threads) as opened, blaming(source, SettingsError, StreamError):
            cloud = _with_only(opened.functions.painted(cloud), fields)
        _write_cloud(target, cloud, force, allow_loss, source, Path(onto))
        return _summary(source, target, start, opened.info)
    with Pipeline(threads, progress) as pipeline, _opened(source) as stream:
        described = describe(stream)
        target = None if target is None else Path(target)
        is_copc = not stream.loss.reordered and formats.is_copc(stream.layout)
        target = decoded_name(source, target, stream.suffix, is_copc)
        format = formats.format_of(target)
        with _new_cloud_file(target, force, source) as file:
            decode_to_file(stream, file, format, parse_fields(fields), allow_loss, pipeline)
    return _summary(source, target, start, described)


def info(source: StrPath | Data) -> Info:
    """What a stream holds and where its bytes go."""
    with _opened(source) as stream:
        return describe(stream)


def verify(
    source: StrPath | Data,
    against: StrPath | Cloud | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Info:
    """Decode in memory, and raise `StreamError` at damage or a difference from `against`."""
    with Pipeline(threads, progress) as pipeline, _opened(source) as stream:
        if against is None:
            drain(stream.runs(pipeline), stream.tail())
        elif isinstance(against, Cloud):
            compare(stream, CloudSource(against), pipeline)
        else:
            compare(stream, FileSource(Path(against), formats.columns_of(stream.layout)), pipeline)
        return describe(stream)


def _cloud_source(cloud: Cloud) -> CloudSource:
    if not isinstance(cloud, Cloud):
        raise TypeError(f"expected a Cloud, such as puncta.Cloud(xyz), not {type(cloud).__name__}")
    return CloudSource(cloud)


def _with_only(cloud: Cloud, fields: FieldNames | None) -> Cloud:
    kept = with_fields(cloud.records.dtype, parse_fields(fields), cloud.layout)
    return Cloud.from_records(narrow(cloud.records, kept), cloud.layout, cloud.tail)


def _write_cloud(path: Path, cloud: Cloud, force: bool, allow_loss: bool, *inputs: Path) -> None:
    format, layout, records = formats.format_of(path), cloud.layout, cloud.records
    with _new_cloud_file(path, force, *inputs) as file:
        formats.write(
            file, format, layout, records.dtype, len(cloud), [records], [cloud.tail], allow_loss
        )


def _decode(source: StrPath | Data, fields: FieldNames | None, threads: int | None) -> Cloud:
    with Pipeline(threads) as pipeline, _opened(source) as stream:
        return decode_cloud(stream, parse_fields(fields), pipeline)


@contextmanager
def _opened(source: StrPath | Data) -> Iterator[Stream]:
    if isinstance(source, Data):
        yield open_stream(io.BytesIO(source))
        return
    path = Path(source)
    require_regular_file(path)
    with path.open("rb") as file, blaming(path, SettingsError, StreamError):
        yield open_stream(file)


@contextmanager
def _new_cloud_file(path: Path, force: bool, *inputs: Path) -> Iterator[BinaryIO]:
    with new_file(path, force=force, inputs=inputs) as file, blaming(path, FormatError):
        if is_gzipped(path):
            # With no name and no time in it, the same cloud gives the same bytes.
            with gzip.GzipFile("", "wb", GZIP_LEVEL, file, mtime=0) as packed:
                yield cast(BinaryIO, packed)
        else:
            yield file


def _summary(source: Path, target: Path, start: float, described: Info) -> Summary:
    sizes = source.stat().st_size, target.stat().st_size
    return Summary(source, target, *sizes, time.perf_counter() - start, described)
