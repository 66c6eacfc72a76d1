"""What a call on files reports."""

from dataclasses import dataclass
from pathlib import Path

from puncta.codec.info import Info


@dataclass(frozen=True)
class Summary:
    """Sizes are those on disk. `info` is that of the stream, or of the part that was read."""

    source: Path
    """Of several frames, the first."""
    target: Path
    source_bytes: int
    target_bytes: int
    seconds: float
    info: Info
    points: int
    """In the target."""
    skipped: bool = False
    """Whether the target was there already, made from the same file in the same way."""
    lost: tuple[str, ...] = ()
    """What a salvage could not recover."""
