"""What the encoder reads: a file, or a cloud in memory."""

import io
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np

from puncta import formats
from puncta.cloud import Cloud
from puncta.codec.names import plain_name
from puncta.codec.records import joined
from puncta.codec.settings import Settings
from puncta.errors import FormatError
from puncta.formats.reader import Reader
from puncta.formats.source import blocks_of
from puncta.stream.container import ContentHash

DEFAULT_FORMAT = "ply"
MAX_RENDERED_BYTES = 1 << 20


def require_regular_file(path: Path) -> None:
    """Inputs are read more than once or out of order, which a pipe would not survive."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise FormatError(f"{path}: not a regular file")


class FileSource:
    has_content = True

    def __init__(self, path: Path, columns: formats.Columns = None) -> None:
        require_regular_file(path)
        usual_suffix = formats.suffix_of(formats.format_of(path))
        self.path, self.columns = path, columns
        self.suffix, self.label = plain_name(path).suffix or usual_suffix, str(path)
        self._state = self._size_and_time()

    def _size_and_time(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def check_unchanged(self) -> None:
        """A file that is still being copied would otherwise pass for archived."""
        if self._size_and_time() != self._state:
            raise FormatError(f"{self.path}: it changed while it was being read")

    def stamp(self, settings: Settings) -> bytes:
        """Tells whether a stream was made from this very file, in the same way."""
        digest = ContentHash(settings.fingerprint() + repr((self.suffix, self.columns)).encode())
        with self.path.open("rb") as file:
            for data in blocks_of(file):
                digest.update(data)
        return digest.digest()

    def in_memory(self) -> "HeldFile":
        with self.open_content() as content:
            return HeldFile(content.read(), self.suffix, self.label, self.columns)

    def open_reader(self) -> AbstractContextManager[Reader]:
        return formats.open_reader(self.path, self.columns)

    def open_content(self) -> BinaryIO:
        return formats.open_source(self.path)


class HeldFile(NamedTuple):
    """A file's content, for a machine that cannot reach the file."""

    content: bytes
    suffix: str
    label: str
    columns: formats.Columns
    has_content: bool = True

    def open_reader(self) -> AbstractContextManager[Reader]:
        name = str(plain_name(Path(self.label)))
        return nullcontext(formats.reader_for(self.open_content(), name, self.columns))

    def open_content(self) -> BinaryIO:
        return io.BytesIO(self.content)

    def in_memory(self) -> Self:
        return self


class CloudSource:
    """Its content is the file that the cloud was read from, if that is small."""

    byte_exact = is_text = False
    words_in, label = None, ""
    too_precise: tuple[str, ...] = ()

    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self.layout = cloud.layout
        self.columns = formats.columns_of(cloud.layout)
        self.dtype = cloud.records.dtype
        self.count = len(cloud)
        self.suffix = formats.suffix_of(cloud.layout.format if cloud.layout else DEFAULT_FORMAT)
        self._content = self._render()
        self.has_content = bool(self._content)

    def open_reader(self) -> AbstractContextManager["CloudSource"]:
        return nullcontext(self)

    def open_content(self) -> BinaryIO:
        return io.BytesIO(self._content)

    def in_memory(self) -> Self:
        return self

    def runs(self, size: int) -> Iterator[np.ndarray]:
        return (self._cloud.records[first : first + size] for first in range(0, self.count, size))

    def tail(self) -> Iterator[bytes]:
        yield self._cloud.tail

    def _render(self) -> bytes:
        """The cloud as a file, or nothing if it would not read back the same."""
        records, tail, layout = self._cloud.records, self._cloud.tail, self.layout
        if layout is None or records.nbytes + len(tail) > MAX_RENDERED_BYTES:
            return b""
        file = io.BytesIO()
        try:
            formats.write(file, layout.format, layout, self.dtype, self.count, [records], [tail])
            file.seek(0)
            again = formats.reader_for(file, f"cloud{self.suffix}", self.columns)
            same = (
                (again.layout, again.dtype) == (layout, self.dtype)
                and joined(again.runs(self.count + 1), self.dtype).tobytes() == records.tobytes()
                and b"".join(again.tail()) == tail
            )
        except FormatError:
            return b""
        return file.getvalue() if same else b""


Source = FileSource | HeldFile | CloudSource
