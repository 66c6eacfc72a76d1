"""Whether two texts say the same, word for word, however they space and spell their numbers."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from puncta.formats.long_digits import prints
from puncta.formats.source import blocks_of


def words_in(file: BinaryIO) -> Iterator[pa.Array]:
    unfinished = b""
    for block in blocks_of(file):
        *words, unfinished = (unfinished + block + b"$").split()
        unfinished = unfinished[:-1]
        if words:
            yield pa.array(words, pa.binary())
    if unfinished:
        yield pa.array([unfinished], pa.binary())


def same_words(
    ours: BinaryIO, theirs: BinaryIO, split: Callable[[BinaryIO], Iterator[pa.Array]] | None = None
) -> bool:
    streams = [(split or words_in)(file) for file in (ours, theirs)]
    left, right = (next(stream, None) for stream in streams)
    while left is not None and right is not None:
        count = min(len(left), len(right))
        differs = pc.not_equal(left[:count], right[:count])
        if not same_numbers(left[:count].filter(differs), right[:count].filter(differs)):
            return False
        left = left[count:] if count < len(left) else next(streams[0], None)
        right = right[count:] if count < len(right) else next(streams[1], None)
    return left is None and right is None


def same_numbers(left: pa.Array, right: pa.Array) -> bool:
    try:
        a, b = (words.cast(pa.float64()).to_numpy() for words in (left, right))
    except pa.ArrowInvalid:
        return False
    return bool(((a == b) | (a != a) & (b != b)).all()) and prints(left, right)
