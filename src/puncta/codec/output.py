"""Output files that appear whole or not at all, and replace nothing unasked."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from puncta.errors import PunctaError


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
def new_file(target: Path, *, force: bool, inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """A file to write and read back, which takes the name `target` if the block ends well."""
    check_target(target, force=force, inputs=inputs)
    draft = target.with_name(f".puncta-{secrets.token_hex(8)}.part")
    try:
        with draft.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not force:
            # Claim the name, in case it was taken meanwhile. A hard link would do both steps
            # in one, but exFAT drives and many network shares have none.
            target.touch(exist_ok=False)
        draft.replace(target)
    except OSError as error:
        # A full disk names no file, and the draft's name means nothing to the user.
        if error.errno is not None and error.filename in (None, str(draft)):
            error.filename = str(target)
        raise
    finally:
        draft.unlink(missing_ok=True)
