"""What a writer is given, and the changes that it goes through on the way to another format."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from puncta.cloud import AXES, Frame, Layout, Placement, Triple, position_fields
from puncta.formats.columns import Column, Lose, check_field_count, unique_names
from puncta.formats.source import BLOCK_BYTES, scratch

ALPHA_SHIFT = 24
PACKED_COLOURS = {"rgba": ("red", "green", "blue", "alpha"), "rgb": ("red", "green", "blue")}

CRS_COMMENT = b"crs "

Fields = dict[str, np.ndarray]


class Repeatable:
    """Runs that can be gone through any number of times. None of them is empty."""

    def __init__(self, start: Callable[[], Iterator[np.ndarray]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[np.ndarray]:
        return self._start()


@dataclass(frozen=True)
class Content:
    dtype: np.dtype
    count: int
    runs: Iterable[np.ndarray]
    tail: Iterable[bytes]
    comments: tuple[bytes, ...] = ()
    format: str = ""
    """The one that is being written."""
    frame: Frame = Frame()  # noqa: RUF009
    """The grid that the positions lay on in the source. They are real, all the same."""
    steps: Triple | None = None
    """What the positions were rounded to, in stored units."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.dtype.names or ()

    @property
    def system(self) -> bytes:
        """The coordinate system, which travels as a comment."""
        named = (comment for comment in self.comments if comment.startswith(CRS_COMMENT))
        return next(named, b"").removeprefix(CRS_COMMENT)

    def fits_in(self, dtype: np.dtype) -> bool:
        known = set(dtype.names or ())
        return all(name in known and dtype[name] == self.dtype[name] for name in self.names)

    def held(self) -> "Content":
        """With the runs in scratch space, for a writer that must see all before it starts."""
        if isinstance(self.runs, Repeatable):
            return self
        file, dtype = scratch(), self.dtype
        file.writelines(np.ascontiguousarray(run).view(np.uint8).data for run in self.runs)
        size, step = file.tell(), (BLOCK_BYTES // dtype.itemsize + 1) * dtype.itemsize

        def start() -> Iterator[np.ndarray]:
            for place in range(0, size, step):
                file.seek(place)
                yield np.frombuffer(file.read(step), dtype)

        weakref.finalize(start, file.close)
        return replace(self, runs=Repeatable(start))

    def extent(self, *names: str) -> tuple[float, float]:
        """Of held content: the least and the greatest finite value in these fields, or zeros."""
        columns = (run[name][np.isfinite(run[name])] for run in self.runs for name in names)
        ends = [float(end) for each in columns if len(each) for end in (each.min(), each.max())]
        return min(ends, default=0.0), max(ends, default=0.0)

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
        start = partial(map, rebuilt, self.runs)
        is_held = isinstance(self.runs, Repeatable)
        return replace(self, dtype=dtype, runs=Repeatable(start) if is_held else start())

    def in_real_units(self, frame: Frame) -> "Content":
        """With stored X, Y and Z, or those of them that are left, as real x, y and z."""
        content = replace(self, frame=frame)
        stored = position_fields(self.dtype) or map(str.upper, AXES)
        for name, axis, scale, offset in zip(stored, AXES, frame.scale, frame.offset, strict=True):
            if name in self.names:
                content = content.converted([name], partial(_real, name, axis, scale, offset))
        return content

    def placed(self, layout: Layout) -> "Content":
        """With x, y and z as `Cloud.positions` gives them."""
        if not (placement := layout.placement):
            is_stored = layout.frame.is_scaled or "X" in self.names
            return self.in_real_units(layout.frame) if is_stored else self
        old = position_fields(self.dtype) or ()
        first = () if old else self.names[:1]
        return self.converted([*first, *old], partial(_placed, placement, first))

    def flattened(self) -> "Content":
        """With a field `v` of several values as `v_0`, `v_1` and so on."""
        content = self
        for name in self.names:
            if shape := self.dtype[name].shape:
                check_field_count(len(content.names) + shape[0])
                parts = unique_names([f"{name}_{n}" for n in range(shape[0])], content.names)
                content = content.converted([name], partial(_parts, name, parts))
        return content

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


@np.errstate(all="ignore")
def holds(dtype: DTypeLike, values: np.ndarray) -> bool:
    """Whether the type has each of the values."""
    narrow = values.astype(dtype)
    is_same = (narrow == values) & (narrow.astype(values.dtype) == values)
    return bool((is_same | (narrow != narrow) & (values != values)).all())


@np.errstate(all="ignore")
def _real(name: str, axis: str, scale: float, offset: float, run: np.ndarray) -> Fields:
    return {axis: run[name].astype(np.float64) * scale + offset}


def _placed(placement: Placement, kept: tuple[str, ...], run: np.ndarray) -> Fields:
    positions = dict(zip(AXES, placement.positions_of(run).T, strict=True))
    return positions | {name: run[name] for name in kept}


def _parts(name: str, parts: list[str], run: np.ndarray) -> Fields:
    return dict(zip(parts, run[name].T, strict=True))


def channels_of(packed: np.ndarray) -> list[np.ndarray]:
    """Views of the red, green, blue and alpha that PCD keeps in one float or integer."""
    blue, green, red, alpha = packed.view((np.uint8, 4)).T
    return [red, green, blue, alpha]


@np.errstate(invalid="ignore")
def is_printed_integer(packed: np.ndarray) -> np.ndarray:
    """Where a float holds a packed colour as its value, as text may give it, and not as bits."""
    return (packed >= 1) & (packed < 2**32) & (packed == np.floor(packed))


def is_packed_colour(column: Column) -> bool:
    is_word = column.dtype.itemsize == 4 and column.repeat == 1 and not column.is_list
    return is_word and column.name.lower() in PACKED_COLOURS


def printable_colour(packed: np.ndarray) -> np.ndarray:
    """An opaque colour with much red has the bits of a NaN. With alpha one lower, it prints."""
    bits = packed.view("<u4")
    is_colour = np.isnan(packed) & (bits != np.float32(np.nan).view("<u4"))
    return np.where(is_colour, bits ^ 1 << ALPHA_SHIFT, bits).view("<f4")


def _unpacker(name: str) -> Callable[[np.ndarray], Fields]:
    return lambda run: dict(zip(PACKED_COLOURS[name], channels_of(run[name]), strict=False))


def _packer(name: str) -> Callable[[np.ndarray], Fields]:
    def pack(run: np.ndarray) -> Fields:
        bits = np.zeros(len(run), "<u4")
        for channel, values in zip(PACKED_COLOURS[name], channels_of(bits), strict=False):
            values[:] = run[channel]
        # PCL's point types declare rgb as a float and rgba as an integer.
        return {name: bits.view("<f4") if name == "rgb" else bits}

    return pack


def _dropped(tail: Iterable[bytes], lose: Lose) -> Iterator[bytes]:
    """Nothing, once the tail has proved to be mere padding or its loss is allowed."""
    check_padding(tail, lose)
    yield from ()


def check_padding(blocks: Iterable[bytes], lose: Lose) -> None:
    if any(block.strip(b"\0\x1a \t\r\n") for block in blocks):
        lose("the bytes after the points")


def cut(runs: Iterable[np.ndarray], sizes: Iterator[int]) -> Iterator[np.ndarray]:
    """The same records in runs of `sizes`, and then any that are left."""
    waiting, wanted = [], 0
    for run in runs:
        while len(run):
            wanted = wanted or next(sizes)
            piece, run = run[:wanted], run[wanted:]
            waiting.append(np.ascontiguousarray(piece).view(np.uint8))
            if not (wanted := wanted - len(piece)):
                yield np.concatenate(waiting).view(run.dtype)
                waiting = []
    if waiting:
        yield np.concatenate(waiting).view(run.dtype)
