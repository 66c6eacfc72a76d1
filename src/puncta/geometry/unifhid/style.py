"""What the model is asked to do at a level: the input of style control (SC, section 2.5)."""

import math
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from puncta.nn.lanes import LANES

LEAST_PRICE, GREATEST_PRICE = 2.0**-7, 1.0
"""The range of λ: the squared error, in the children's cells, that one bit must save."""
FINER_PRICE = 16
"""A level down, the same surface has four times the cells, each with four times the error."""
KNOTS = np.arange(-7, 1)


class Mode(IntFlag):
    EXACT = 1  # the children are coded by the octree coder
    DEEP = 2  # every block runs, and not only the first
    GUESSED = 4  # the nodes themselves are lossy
    FINAL = 8  # the children are the points
    SPARSE = 16  # nodes also see their nearest, however far
    POINTS = 32  # the point branch gives offsets in place of children
    INTER = 64  # a reference frame is in view


class Style(NamedTuple):
    mode: Mode
    price: float | None = None
    """λ, at a level that has coded features."""

    def embedding(self) -> np.ndarray:
        """The flags, and λ spread over knots an octave apart. Sinusoids would not be exact."""
        row = np.zeros((1, LANES), np.float32)
        row[0, : len(Mode)] = [flag in self.mode for flag in Mode]
        if self.price:
            fraction, exponent = math.frexp(self.price)
            octaves = exponent + 2 * fraction - 2
            row[0, -len(KNOTS) :] = np.maximum(1 - np.abs(KNOTS - octaves) / 2, 0)
            row[0, -len(KNOTS) - 2 : -len(KNOTS)] = 1, 1 + octaves / 3.5
        return row

    @property
    def step(self) -> float:
        """Of the latents. It grows as the root of λ, as any transform coder's does."""
        return float(np.float32(4 * math.sqrt(self.price or 0)))
