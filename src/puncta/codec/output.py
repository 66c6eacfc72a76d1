"""Output files that appear whole or not at all, and replace nothing unasked."""

import gzip
import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self, cast

from puncta.errors import FormatError, PunctaError, blaming

GZIP_LEVEL = 6


def check_target(target: Path, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse now what could not be published later, so that no work is wasted."""
    if not target.parent.is_dir():
        raise PunctaError(f"{target}: there is no folder {target.parent}")
    if target.exists():
        if any(source.exists() and target.samefile(source) for source in inputs):
            raise PunctaError(f"{target}: the output would replace an input")
        if not target.is_file():
            raise PunctaError(f"{target}: exists and is not a regular file")
    if os.path.lexists(target) and not force:
        raise PunctaError(f"{target}: already exists (--force replaces it)")


@contextmanager
def blaming_disk(target: Path, draft: Path | None = None) -> Iterator[None]:
    """A full disk names no file, and a draft's name means nothing to the user."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename in (None, str(draft)):
            error.filename = str(target)
        raise


class Drafts:
    """Files under hidden names, which all take their own if the block ends well."""

    def __init__(self, force: bool, inputs: Iterable[Path] = ()) -> None:
        self._force, self._inputs = force, [*inputs]
        self._drafts: dict[Path, Path] = {}
        self._made: Path | None = None

    @property
    def targets(self) -> list[Path]:
        return [*self._drafts]

    def check(self, target: Path) -> None:
        check_target(target, force=self._force, inputs=self._inputs)

    def make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            if folder.exists():
                raise PunctaError(f"{folder}: exists and is not a folder")
            folder.mkdir(parents=True)
            self._made = folder

    @contextmanager
    def file(self, target: Path) -> Iterator[BinaryIO]:
        """To write and read back."""
        self.check(target)
        draft = self._drafts[target] = target.with_name(f".puncta-{secrets.token_hex(8)}.part")
        try:
            with blaming_disk(target, draft), draft.open("x+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            self._drafts.pop(target).unlink(missing_ok=True)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *details: object) -> None:
        with ExitStack() as undo:
            undo.callback(self._discard)
            if error is None:
                for target, draft in self._drafts.items():
                    with blaming_disk(target, draft):
                        self._publish(draft, target, undo)
                undo.pop_all()

    def _publish(self, draft: Path, target: Path, undo: ExitStack) -> None:
        is_new = not os.path.lexists(target)
        if not self._force:
            # Claim the name, in case it was taken meanwhile. A hard link would do both steps
            # in one, but exFAT drives and many network shares have none.
            target.touch(exist_ok=False)
        if is_new:
            undo.callback(target.unlink, missing_ok=True)
        draft.replace(target)

    def _discard(self) -> None:
        for draft in [*self._drafts.values()]:
            draft.unlink(missing_ok=True)
        if self._made:
            with suppress(OSError):
                self._made.rmdir()


@contextmanager
def new_file(target: Path, *, force: bool, inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """A file to write and read back, which takes the name `target` if the block ends well."""
    with Drafts(force, inputs) as drafts, drafts.file(target) as file:
        yield file


@contextmanager
def cloud_file(draft: BinaryIO, target: Path) -> Iterator[BinaryIO]:
    """What to write a cloud's format into."""
    with blaming(target, FormatError):
        if target.suffix.lower() == ".gz":
            # With no name and no time in it, the same cloud gives the same bytes.
            with gzip.GzipFile("", "wb", GZIP_LEVEL, draft, mtime=0) as packed:
                yield cast(BinaryIO, packed)
        else:
            yield draft


def growing_file(target: Path, goes_on: bool, force: bool) -> BinaryIO:
    """A recording's, which is in its place from the start, and has one writer."""
    goes_on = goes_on and target.is_file()
    if not goes_on:
        check_target(target, force=force)
        if force:
            with suppress(OSError):
                _locked(target, "rb").close()  # its writer would go on into a file with no name
            target.unlink(missing_ok=True)
    return _locked(target, "r+b" if goes_on else "x+b")


def _locked(target: Path, mode: str) -> BinaryIO:
    file = target.open(mode)
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise PunctaError(f"{target}: another recording is writing to it") from None
        except OSError:  # the file system has no locks
            pass
    return cast(BinaryIO, file)
