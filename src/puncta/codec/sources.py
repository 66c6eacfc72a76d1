"""What the encoder reads: a file, or a cloud in memory."""

import io
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

import numpy as np

from puncta import formats
from puncta.cloud import Cloud
from puncta.codec.names import plain_name
from puncta.codec.records import joined
from puncta.errors import FormatError
from puncta.formats.reader import Reader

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
        self._path, self.columns = path, columns
        self.suffix = plain_name(path).suffix or usual_suffix

    def open_reader(self) -> AbstractContextManager[Reader]:
        return formats.open_reader(self._path, self.columns)

    def open_content(self) -> BinaryIO:
        return formats.open_source(self._path)


class CloudSource:
    """Its content is the file that the cloud was read from, if that is small."""

    byte_exact = is_text = False
    words_in = None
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


Source = FileSource | CloudSource
