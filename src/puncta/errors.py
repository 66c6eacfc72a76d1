"""The one family of errors that puncta raises on purpose. Each message is one line for a user."""

from collections.abc import Iterator
from contextlib import contextmanager


class PunctaError(Exception):
    """Something that the user can mend: the message names the file and the cause."""


class FormatError(PunctaError):
    """A point cloud file is malformed, or its format cannot hold what was asked."""


class StreamError(PunctaError):
    """A compressed stream is damaged, cut short or from a later version."""


class SettingsError(PunctaError, ValueError):
    """Options are out of range, or contradict each other or the input."""


@contextmanager
def blaming(name: object, *kinds: type[PunctaError]) -> Iterator[None]:
    """Put a file's name before errors from code that does not know it."""
    try:
        yield
    except kinds as error:
        if not str(error).startswith(f"{name}: "):
            error.args = (f"{name}: {error}",)
        raise
