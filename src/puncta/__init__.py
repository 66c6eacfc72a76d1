"""A learned point cloud codec for ordinary CPUs, exact by default."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from puncta.errors import FormatError, PunctaError, SettingsError, StreamError

if TYPE_CHECKING:
    from puncta.api import (
        Cloud,
        Info,
        Opened,
        Recorder,
        Summary,
        decode,
        decode_file,
        encode,
        encode_file,
        encode_files,
        info,
        open,
        read,
        verify,
        write,
    )

__all__ = [
    "Cloud",
    "FormatError",
    "Info",
    "Opened",
    "PunctaError",
    "Recorder",
    "SettingsError",
    "StreamError",
    "Summary",
    "decode",
    "decode_file",
    "encode",
    "encode_file",
    "encode_files",
    "info",
    "open",
    "read",
    "verify",
    "write",
]


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `puncta --help` does without NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'puncta' has no attribute {name!r}")
    return getattr(import_module("puncta.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
