"""A codec at one setting, as the benchmark drives it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from puncta.bench.timing import Step


@dataclass(frozen=True)
class Contender:
    codec: str
    setting: str
    encode: Callable[..., Step]
    """From the source and the stream's path."""
    decode: Callable[[Path, Path], Step]
    """From the stream and the output's path."""
    part_sizes: Callable[[Path], dict[str, int]] = lambda stream: {}
    """From the stream: whichever of a result's `geometry_bytes` and its kin are known."""
    compiles: bool = False
    """Whether a first run is slower than the rest, and so is not timed."""
    takes_sequences: bool = False
    """Whether the source and the output may be folders, and `encode` takes a `key_interval`."""
    keeps_attributes: bool = True
    keeps_duplicates: bool = True
