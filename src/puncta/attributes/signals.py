"""Turns a group's columns into *signals* of up to three decorrelated channels, and back.

A signal has a record of four floats for the blank and for each leaf of a tree.
"""

from collections.abc import Sequence

import numpy as np

from puncta.attributes.groups import Space
from puncta.attributes.raht.tree import CHANNELS, new_records
from puncta.jit import kernel

TO_YUV = [[0.2126, 0.7152, 0.0722], [-0.114572, -0.385428, 0.5], [0.5, -0.454153, -0.045847]]
FROM_YUV = [[1, 0, 1.5748], [1, -0.187324, -0.468124], [1, 1.8556, 0]]
TO_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
MATRICES = {Space.YUV: (TO_YUV, FROM_YUV), Space.OPPONENT: (TO_OPPONENT, TO_OPPONENT.T)}


def members_of(space: Space, columns: int) -> list[range]:
    """The columns of each signal. Splat files list all of red's harmonics before green's."""
    if space is Space.OPPONENT:
        return [range(first, columns, columns // CHANNELS) for first in range(columns // CHANNELS)]
    return [range(columns)[first : first + CHANNELS] for first in range(0, columns, CHANNELS)]


@kernel
def turn(signal: np.ndarray, matrix: np.ndarray) -> None:
    for leaf in range(len(signal)):
        a, b, c = signal[leaf, 0], signal[leaf, 1], signal[leaf, 2]
        for row in range(CHANNELS):
            signal[leaf, row] = matrix[row, 0] * a + matrix[row, 1] * b + matrix[row, 2] * c


def to_signals(
    values: Sequence[np.ndarray], rows: np.ndarray | slice, space: Space
) -> list[np.ndarray]:
    signals = []
    for members in members_of(space, len(values)):
        columns = [values[member][rows] for member in members]
        signals.append(signal := new_records(len(columns[0]) + 1))
        for channel, column in enumerate(columns):
            signal[1:, channel] = column
        if space in MATRICES:
            turn(signal, np.array(MATRICES[space][0], np.float32, order="C"))
    return signals


def from_signals(signals: Sequence[np.ndarray], columns: int, space: Space) -> list[np.ndarray]:
    """Changes the signals, and gives views of them."""
    values: dict[int, np.ndarray] = {}
    for signal, members in zip(signals, members_of(space, columns), strict=True):
        if space in MATRICES:
            turn(signal, np.array(MATRICES[space][1], np.float32, order="C"))
        values.update(zip(members, signal[1:].T, strict=False))
    return [values[column] for column in range(columns)]
