"""Colour's depth from one format to another: LAS has 16 bits, and most viewers want 8."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from puncta.formats.columns import Lose
from puncta.formats.content import Content, Fields, holds

SPELLINGS = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
)
WIDENINGS = (1, 256, 257)
"""What writers multiply 8-bit colour by to store it in 16. The LAS specification says 256."""
PRINTED_ERROR = 2e-4  # of a level, where a fraction of 255 was printed with six decimals


def channels_in(content: Content) -> tuple[str, ...]:
    names = {name.lower(): name for name in content.names if not content.dtype[name].shape}
    found = (spelling for spelling in SPELLINGS if set(spelling) <= names.keys())
    return tuple(names[channel] for channel in next(found, ()))


def narrowed(content: Content) -> Content:
    """Held content with 8-bit colour, where its 16 bits hold no more than that."""
    channels = channels_in(content)
    if channels and all(content.dtype[name] == np.uint16 for name in channels):
        for factor in WIDENINGS:
            if all(holds("u1", run[name] / factor) for run in content.runs for name in channels):
                return _times(content, channels, 1 / factor, "u1")
    return content


def renamed(content: Content) -> Content:
    channels = channels_in(content)
    names = dict(zip(SPELLINGS[0], channels, strict=False))
    if not channels or names.keys() & set(content.names) - set(channels):
        return content
    return content.converted(channels, lambda run: {new: run[old] for new, old in names.items()})


def in_bytes(content: Content, lose: Lose) -> Content:
    content = narrowed(widened(content.held(), lose))
    channels = channels_in(content)
    if content.dtype[channels[0]] != np.uint16:
        return content
    lose("the colour's 16 bits")
    return _times(content, channels, 1 / 257, "u1")


def as_fractions(content: Content) -> Content:
    content = narrowed(content.held())
    channels = channels_in(content)
    if (kind := content.dtype[channels[0]]) not in (np.uint8, np.uint16):
        return content
    white = np.iinfo(kind).max
    return content.converted(channels, lambda run: {name: run[name] / white for name in channels})


def widened(content: Content, lose: Lose) -> Content:
    """Held content with colour as LAS has it."""
    channels = channels_in(content)

    def columns() -> Iterator[np.ndarray]:
        return (np.stack([run[name] for name in channels]) for run in content.runs)

    if not channels:
        return content
    kinds = {content.dtype[name] for name in channels}
    is_float = all(kind.kind == "f" for kind in kinds)
    if is_float and all(((values >= 0) & (values <= 1)).all() for values in columns()):
        levels = (values.astype(np.float64) * 255 for values in columns())
        if all((np.abs(level - np.rint(level)) < PRINTED_ERROR).all() for level in levels):
            return _times(_times(content, channels, 255, "u1"), channels, 256, "<u2")
        lose("the precision of the colour")
        return _times(content, channels, 65535, "<u2")
    if kinds != {np.dtype(np.uint16)} and all(holds("u1", values) for values in columns()):
        return _times(content, channels, 256, "<u2")
    if all(holds("<u2", values) for values in columns()):
        return _times(content, channels, 1, "<u2")
    return content


def _times(content: Content, channels: tuple[str, ...], factor: float, dtype: str) -> Content:
    return content.converted(channels, partial(_multiplied, channels, factor, dtype))


def _multiplied(channels: tuple[str, ...], factor: float, dtype: str, run: np.ndarray) -> Fields:
    return {
        usual: np.rint(run[name].astype(np.float64) * factor).astype(dtype)
        for usual, name in zip(SPELLINGS[0], channels, strict=True)
    }
