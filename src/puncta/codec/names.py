"""File names: those that outputs get, and those that errors mention. Loads no NumPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from puncta.errors import PunctaError

STREAM_SUFFIX = ".pnc"


def is_stream(path: Path) -> bool:
    return path.suffix.lower() == STREAM_SUFFIX


def plain_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def output_name(source: Path, target: Path | None, suffix: str) -> Path:
    """`target`, unless it is missing or a folder: then the source's name, with `suffix`."""
    if target is not None and not target.is_dir():
        return target
    return (target or source.parent) / (plain_name(source).stem + suffix)


@contextmanager
def blaming(name: object, *kinds: type[PunctaError]) -> Iterator[None]:
    """Put a file's name before errors from code that does not know it."""
    try:
        yield
    except kinds as error:
        if not str(error).startswith(f"{name}: "):
            error.args = (f"{name}: {error}",)
        raise
