"""The names that outputs get. Loads no NumPy."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

STREAM_SUFFIX = ".pnc"
MOST_NAME_BYTES = 240  # a suffix and a copy's number must still fit in a file's 255


def is_stream(path: Path) -> bool:
    return path.suffix.lower() == STREAM_SUFFIX


def plain_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def output_name(source: Path, target: Path | None, suffix: str) -> Path:
    """`target`, unless it is missing or a folder: then the source's name, with `suffix`."""
    if target is not None and not target.is_dir():
        return target
    return (target or source.parent) / (plain_name(source).stem + suffix)


def decoded_name(source: Path, target: Path | None, suffix: str, is_copc: bool) -> Path:
    """As `output_name`, but plain LAZ does not pass for COPC."""
    name = output_name(source, target, suffix)
    if name != target and not is_copc and name.name.lower().endswith(".copc.laz"):
        return name.with_suffix("").with_suffix(suffix)
    return name


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """With frame 9 before frame 10."""

    def key(path: Path) -> tuple[list[str | int], Path]:
        pieces = re.split(r"([0-9]+)", str(path).casefold())
        return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path

    return sorted(paths, key=key)


class FrameNames:
    """Gives each frame a name of its own, which on any system is that of a file in one folder."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._copies: Counter[str] = Counter()

    def claim(self, name: str) -> str:
        own = plain = harmless(name)
        while own.casefold() in self._taken:
            self._copies[plain] += 1
            own = f"{plain}-{self._copies[plain] + 1}"
        self._taken.add(own.casefold())
        return own

    def release(self, name: str) -> None:
        self._taken.discard(name.casefold())


def harmless(name: str) -> str:
    """Without what could lead to another folder or steer a terminal, and not too long."""
    unsafe = r"[/\\\x00-\x1f\x7f-\x9f" + (':*?"<>|]' if os.name == "nt" else "]")
    data = re.sub(unsafe, "_", name).encode(errors="surrogateescape")
    return (
        data[:MOST_NAME_BYTES].decode(errors="ignore")
        if data[MOST_NAME_BYTES:]
        else os.fsdecode(data)
    )


def frame_stem(stored: str, number: int) -> str:
    return harmless(stored) or f"{number:06d}"
