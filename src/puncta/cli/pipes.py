"""`-` for standard input and output, by way of temporary files: formats need to seek."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from puncta.cli import terminal
from puncta.errors import FormatError, PunctaError, SettingsError

DASH = "-"
START_BYTES = 1 << 12
SIGNATURES = {
    rb"(?i)(\xef\xbb\xbf)?\s*ply\s": "ply",
    rb"(?ms)(# \.PCD|.*^FIELDS .*^DATA )": "pcd",
    rb"(?s)LASF.{100}[\x80-\xff]": "laz",
    rb"LASF": "las",
    rb"ASTM-E57": "e57",
    rb"\x93NUMPY": "npy",
    rb"PK\x03\x04": "npz",
}


class Pipes:
    def __init__(self, stack: ExitStack, output: str | None) -> None:
        self._stack, self.sends = stack, output == DASH
        if self.sends and sys.stdout.isatty():
            raise SettingsError("standard output is a terminal: pipe it into a file or a program")

    @cached_property
    def _folder(self) -> Path:
        return Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="puncta-")))

    @cached_property
    def outputs(self) -> Path:
        """Where the one file for standard output goes."""
        (folder := self._folder / "stdout").mkdir()
        return folder

    def stream(self, path: Path) -> Path:
        return self._received("stdin.pnc") if str(path) == DASH else path

    def cloud(self, path: Path, format: str | None) -> Path:
        from puncta import formats

        if str(path) != DASH:
            return path
        with (received := self._received("stdin")).open("rb") as file:
            start = file.read(START_BYTES)
        if is_gzipped := start.startswith(b"\x1f\x8b"):
            received = received.replace(received.with_suffix(".gz"))
            with formats.open_source(received) as content:
                start = content.read(START_BYTES)
        signed = (name for mark, name in SIGNATURES.items() if re.match(mark, start))
        if not (format := format or next(signed, None)):
            raise FormatError("standard input: name its format, such as --format xyz or bin")
        suffix = formats.suffix_named(format) + ".gz" * is_gzipped
        return received.replace(self._folder / f"stdin{suffix}")

    def _received(self, name: str) -> Path:
        if sys.stdin.isatty():
            raise SettingsError("standard input is a terminal: pipe a file into it")
        with (path := self._folder / name).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        return path

    def finish(self, line: str) -> None:
        """Sends any output, and says the closing line where that does not spoil it."""
        if not self.sends:
            terminal.say(self.worded(line))
            return
        (path,) = self.outputs.iterdir()
        try:
            with path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        except OSError as error:
            raise PunctaError(f"standard output: {error.strerror}") from None
        terminal.warn(self.worded(line))

    def worded(self, line: str) -> str:
        """Without the temporary names."""
        if "_folder" not in vars(self):
            return line
        return re.sub(
            re.escape(str(self._folder / "std")) + r"(in|out)[^:\s]*", r"standard \1put", line
        )


@contextmanager
def piping(output: str | None = None) -> Iterator[Pipes]:
    with ExitStack() as stack:
        pipes = Pipes(stack, output)
        try:
            yield pipes
        except PunctaError as error:
            error.args = (pipes.worded(str(error)),)
            raise
