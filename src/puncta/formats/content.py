"""What a writer is given, and the changes that it goes through on the way to another format."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from puncta.formats.columns import Column, Lose

CHANNEL_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}
PACKED_COLOURS = {"rgba": ("red", "green", "blue", "alpha"), "rgb": ("red", "green", "blue")}

Fields = dict[str, np.ndarray]


@dataclass(frozen=True)
class Content:
    dtype: np.dtype
    count: int
    runs: Iterable[np.ndarray]
    tail: Iterable[bytes]
    comments: tuple[bytes, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.dtype.names or ()

    def detached(self, comments: Iterable[bytes], lose: Lose) -> "Content":
        """The content without its file's tail, but with its comments, each made one line."""
        lines = tuple(b" ".join(comment.split()) for comment in comments)
        return replace(self, tail=_dropped(self.tail, lose), comments=lines)

    def converted(self, old: Iterable[str], convert: Callable[[np.ndarray], Fields]) -> "Content":
        """Put the fields that `convert` makes from a run in the place of the fields `old`."""
        replaced = set(old)

        def rebuilt(run: np.ndarray) -> np.ndarray:
            made, fields = convert(run), {}
            for name in self.names:
                fields.update(made if name in replaced else {name: run[name]})
            dtype = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
            records = np.empty(len(run), dtype)
            for name, values in fields.items():
                records[name] = values
            return records

        dtype = rebuilt(np.empty(0, self.dtype)).dtype
        return replace(self, dtype=dtype, runs=map(rebuilt, self.runs))

    def with_colour_unpacked(self) -> "Content":
        """Turn PCD's `rgb` or `rgba`, four bytes of any declared type, into channels."""
        for name, channels in PACKED_COLOURS.items():
            is_packed = name in self.names and self.dtype[name].base.itemsize == 4
            if is_packed and not self.dtype[name].shape and set(channels).isdisjoint(self.names):
                return self.converted([name], _unpacker(name))
        return self

    def with_colour_packed(self) -> "Content":
        """Turn 8-bit channels into PCD's `rgb` or `rgba`."""
        if PACKED_COLOURS.keys().isdisjoint(self.names):
            for name, channels in PACKED_COLOURS.items():
                if all(part in self.names and self.dtype[part] == np.uint8 for part in channels):
                    return self.converted(channels, _packer(name))
        return self


def is_packed_colour(column: Column) -> bool:
    is_word = column.dtype.itemsize == 4 and column.repeat == 1 and not column.is_list
    return is_word and column.name.lower() in PACKED_COLOURS


def printable_colour(packed: np.ndarray) -> np.ndarray:
    """An opaque colour with much red has the bits of a NaN. With alpha one lower, it prints."""
    bits = packed.view("<u4")
    is_colour = np.isnan(packed) & (bits != np.float32(np.nan).view("<u4"))
    return np.where(is_colour, bits ^ 1 << CHANNEL_SHIFTS["alpha"], bits).view("<f4")


def _unpacker(name: str) -> Callable[[np.ndarray], Fields]:
    return lambda run: {
        channel: (run[name].view("<u4") >> CHANNEL_SHIFTS[channel]).astype(np.uint8)
        for channel in PACKED_COLOURS[name]
    }


def _packer(name: str) -> Callable[[np.ndarray], Fields]:
    def pack(run: np.ndarray) -> Fields:
        bits = np.zeros(len(run), "<u4")
        for channel in PACKED_COLOURS[name]:
            bits |= run[channel].astype("<u4") << CHANNEL_SHIFTS[channel]
        # PCL's point types declare rgb as a float and rgba as an integer.
        return {name: bits.view("<f4") if name == "rgb" else bits}

    return pack


def _dropped(tail: Iterable[bytes], lose: Lose) -> Iterator[bytes]:
    """Nothing, once the tail has proved to be mere padding or its loss is allowed."""
    if any(block.strip(b"\0\x1a \t\r\n") for block in tail):
        lose("the bytes after the points")
    yield from ()
