"""A network in the stream: the quantised changes from the weights that it started with."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from puncta.stream import rlgr
from puncta.stream.wire import Cursor, blob, damaged, varint

PRECISIONS = range(2, 24)  # a change is a multiple of 2 ** (-precision / 2), near enough
LARGEST_WEIGHT = 2.0**14


class Changes(NamedTuple):
    precision: int
    multiples: np.ndarray

    @classmethod
    def between(
        cls, start: Sequence[np.ndarray], end: Sequence[np.ndarray], precision: int
    ) -> Self:
        moves = np.concatenate([(b - a).ravel() for a, b in zip(start, end, strict=True)])
        return cls(precision, np.rint(moves / step_of(precision)).astype(np.int64))

    @classmethod
    def cheapest(
        cls,
        start: Sequence[np.ndarray],
        end: Sequence[np.ndarray],
        error: Callable[[list[np.ndarray]], float],
        price: float,
    ) -> Self:
        """At the precision where the `error` that they leave and their own bits cost least."""
        options = [cls.between(start, end, precision) for precision in PRECISIONS]
        return min(
            options, key=lambda each: error(each.applied(start)) + 8 * price * len(each.pack())
        )

    def applied(self, start: Sequence[np.ndarray]) -> list[np.ndarray]:
        ends = np.cumsum([matrix.size for matrix in start])[:-1]
        moves = np.split(self.multiples * step_of(self.precision), ends)
        matrices = (
            matrix + move.reshape(matrix.shape) for matrix, move in zip(start, moves, strict=True)
        )
        return [matrix.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT) for matrix in matrices]

    def pack(self) -> bytes:
        return varint(self.precision) + blob(rlgr.encode(self.multiples))

    @classmethod
    def unpack(cls, cursor: Cursor, start: Sequence[np.ndarray]) -> Self:
        if (precision := cursor.varint()) not in PRECISIONS:
            raise damaged("an LVAC network has an impossible precision")
        return cls(precision, rlgr.decode(cursor.blob(), sum(matrix.size for matrix in start)))


def step_of(precision: int) -> float:
    return (1.0, 0.75)[precision % 2] / (1 << precision // 2)
