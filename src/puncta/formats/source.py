"""Bytes on their way into a reader. Any stream will do: it need not seek."""

import gzip
import io
import re
import shutil
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO

from puncta.errors import FormatError

StrPath = str | PathLike[str]

BLOCK_BYTES = 1 << 20
LONGEST_HEADER = 1 << 22
MOST_HEADER_LINES = 1 << 15
LONGEST_LINE = 1 << 24
SPOOL_MEMORY = 1 << 25
MOST_EXPANSION, ANY_EXPANSION_BYTES = 256, 1 << 26
"""Compressed data may grow so many times, or else to so many bytes."""
DEFLATE_EXPANSION = 1032
BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Source:
    """Blocks of bytes read as one sequence, with errors that name the file.

    Memory grows only as bytes really arrive, whatever size a header asks for.
    """

    def __init__(self, blocks: Iterable[bytes], name: str, most_bytes: int | None = None) -> None:
        self.name = name
        self.most_bytes = most_bytes
        self.newline = b"\n"
        self.lines_read = 0
        self.format = ""
        self.columns: tuple[str, ...] | None = None
        """Names that the user gave."""
        self.file: IO[bytes] | None = None
        """Where the blocks come from, if that can seek."""
        self._blocks = iter(blocks)
        self._ahead = bytearray()

    def error(self, cause: str) -> FormatError:
        return FormatError(f"{self.name}: {cause}")

    def peek(self, size: int) -> bytearray:
        """The next `size` bytes, or fewer at the end, without consuming them."""
        while len(self._ahead) < size and (block := next(self._blocks, None)) is not None:
            self._ahead += block
        return self._ahead[:size]

    def skip(self, size: int) -> None:
        """Consume bytes that were peeked at."""
        del self._ahead[:size]

    def read(self, size: int) -> bytearray:
        data = self.peek(size)
        self.skip(size)
        return data

    def rest(self) -> Iterator[bytes]:
        while block := self.read(BLOCK_BYTES):
            yield bytes(block)

    def exactly(self, size: int, what: str) -> Iterator[bytes]:
        for done in range(0, size, BLOCK_BYTES):
            if len(block := self.read(wanted := min(BLOCK_BYTES, size - done))) < wanted:
                raise self.error(f"{what} is missing")
            yield bytes(block)

    def header_lines(self) -> Iterator[bytes]:
        """Lines with their endings. Bytes past the last line taken stay unread."""
        start = bytes(self.peek(LONGEST_HEADER))
        # Only the first line can tell a lone CR from a CR followed by binary data.
        if re.match(rb"[^\r\n]*+\r++[^\n]", start):
            self.newline = b"\r"
        done = 0
        while done < len(start):
            line = start[done : start.find(self.newline, done) + 1 or None]
            done += len(line)
            self.skip(len(line))
            self.lines_read += 1
            if self.lines_read > MOST_HEADER_LINES:
                raise self.error(f"a header may have at most {MOST_HEADER_LINES:,} lines")
            yield line

    def spool(self) -> IO[bytes]:
        """Scratch space, on disk once it is large, that lasts as long as this source."""
        file = scratch()
        weakref.finalize(self, file.close)
        return file

    def seekable(self) -> IO[bytes]:
        """All the bytes as a file, for a format that cannot be read from front to back."""
        if self.file is None:
            self.file = self.spool()
            self.file.writelines(self.rest())
        self.file.seek(0)
        return self.file


class Scratch(SpooledTemporaryFile):
    def writelines(self, lines: Iterable[Any]) -> None:
        # The base class would hold them all in memory before it looks at their size.
        for line in lines:
            self.write(line)


def scratch() -> IO[bytes]:
    return Scratch(SPOOL_MEMORY)


@contextmanager
def rewritable(file: BinaryIO) -> Iterator[IO[bytes]]:
    """`file`, or where that cannot go back, scratch space that is copied to it at the end."""
    if isinstance(file, io.BufferedRandom | io.BufferedWriter | io.BytesIO) and file.seekable():
        yield file
        return
    with scratch() as draft:
        yield draft
        draft.seek(0)
        shutil.copyfileobj(draft, file)


def words_of(line: bytes) -> list[bytes]:
    return line.removeprefix(BYTE_ORDER_MARK).split()


def ending_of(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :] or b"\n"


def quoted(text: bytes) -> str:
    """A piece of a file, made short and safe enough for a one-line message."""
    return repr(text.strip()[:40].decode(errors="replace"))


def whole_number(word: bytes) -> int | None:
    return int(word) if word.isdigit() and len(word) < 19 else None


def blocks_of(file: IO[bytes]) -> Iterator[bytes]:
    while block := file.read(BLOCK_BYTES):
        yield block


def blocks_between(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    """Others may move the file's position between two blocks."""
    for place in range(start, end, BLOCK_BYTES):
        file.seek(place)
        yield file.read(min(BLOCK_BYTES, end - place))


def is_gzipped(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".gz"


def open_source(path: StrPath) -> BinaryIO:
    """The file's content, gunzipped if its name ends in `.gz`. Close it, or use `with`."""
    return io.BufferedReader(_Gunzipped(path)) if is_gzipped(path) else Path(path).open("rb")


def most_bytes_in(path: StrPath) -> int | None:
    """A bound on the size of the file's content, or None for a pipe."""
    if not Path(path).is_file():
        return None
    size = Path(path).stat().st_size
    return size * DEFLATE_EXPANSION if is_gzipped(path) else size


def check_expansion(size: int, compressed_size: int) -> None:
    if size > max(compressed_size * MOST_EXPANSION, ANY_EXPANSION_BYTES):
        raise FormatError(
            f"its content is over {MOST_EXPANSION} times its size, which is the limit"
        )


class _Gunzipped(io.RawIOBase):
    """A gzip file whose faults are FormatErrors, whoever reads it."""

    def __init__(self, path: StrPath) -> None:
        self._path = path
        self._packed = Path(path).open("rb")  # noqa: SIM115
        self._file = gzip.GzipFile(fileobj=self._packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._file.readinto(buffer)
            if self._packed.seekable():
                check_expansion(self._file.tell(), self._packed.tell())
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FormatError(f"{self._path}: bad gzip data: {error}") from error
        except FormatError as error:
            raise FormatError(f"{self._path}: {error}: gunzip it first") from None
        return size

    def close(self) -> None:
        self._file.close()
        self._packed.close()
        super().close()
