"""How a tile is to be coded with loss: its grid, its branch, where the exact levels end, and λ."""

import math
import struct
from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.lossy import Bounds
from puncta.geometry.rounding import places_of
from puncta.geometry.unifhid.reconstruction import Favours
from puncta.geometry.unifhid.style import FINER_PRICE, GREATEST_PRICE, LEAST_PRICE, Mode, Style
from puncta.stream.wire import Cursor, damaged, varint
from puncta.values.morton import MORTON_BITS

KEY_HEIGHT, MOST_HEIGHT = 3, 5  # the most in a key frame, and in a predicted one
NOTCHES = 64  # of λ, to an octave
MOST_NOTCHES = 7 * NOTCHES + 1
MOST_STRETCH = 7 * NOTCHES
STRETCHES = 8 * NOTCHES
LAST_USEFUL_PRICE = 0.3
SURE = 1e3  # an exact node has a child
GAP_FAVOUR, RIDGE_FAVOUR = 2.5, 2.0


class Plan(NamedTuple):
    side: float
    """Of the voxels that are decoded: in steps of the cloud's grid, if it has one."""
    height: int
    """The levels that are guessed. With none, the point branch places points in the cells."""
    notch: int
    """λ at the first level that is not exact, or 0 for no features."""
    stretch: int = 0
    """How much wider than a voxel the tree's finest cells are, in `NOTCHES` to a voxel."""
    has_gaps: bool = False
    """Whether the surface's voxels are too scattered for its ridges to find them all."""
    is_predicted: bool = False

    @property
    def price(self) -> float | None:
        octave, part = divmod(self.notch - 1, NOTCHES)
        return math.ldexp(LEAST_PRICE * (1 + part / NOTCHES), octave) if self.notch else None

    def style_at(self, below: int) -> Style:
        """For the level that is so many under the last exact one."""
        if not self.height:
            return Style(Mode.SPARSE | Mode.DEEP | Mode.POINTS, self.price)
        price = self.price and self.price * FINER_PRICE**below
        price = price if (price and price <= LAST_USEFUL_PRICE) or not below else None
        mode = Mode.DEEP * bool(price or not below) | Mode.GUESSED * bool(below)
        is_final = below == self.height - 1 and not self.stretch
        return Style(Mode(mode | Mode.FINAL * is_final), price)

    def favours_at(self, below: int) -> Favours:
        return Favours(GAP_FAVOUR * self.has_gaps if below else SURE, RIDGE_FAVOUR)

    @property
    def scale(self) -> float:
        return 1 + self.stretch / NOTCHES

    def cell_size(self, bounds: Bounds) -> float:
        return self.side * (bounds.step or 1)

    def top(self, bounds: Bounds) -> np.ndarray:
        """The last voxel along each axis."""
        top = np.array(list(places_of(bounds.high, bounds, self.side)))
        if not (top < 1 << MORTON_BITS).all():
            raise damaged("lossy positions have an impossible grid")
        return top.astype(np.int64)

    def cells(self, voxels: np.ndarray) -> np.ndarray:
        """The tree's finest cells that hold them."""
        return ((voxels + 0.5) / self.scale).astype(np.int32)

    def depth(self, bounds: Bounds) -> int:
        return max(int(self.cells(self.top(bounds)).max()).bit_length(), self.height, 1)

    def pack(self) -> bytes:
        height, has_side = min(self.height, KEY_HEIGHT), self.side != 1
        head = (self.notch * 4 + self.has_gaps * 2 + has_side) * (KEY_HEIGHT + 1) + height
        tail = self.stretch + STRETCHES * (self.is_predicted + self.height - height)
        return varint(head) + varint(tail) + struct.pack("<f", self.side) * has_side

    @classmethod
    def unpack(cls, cursor: Cursor) -> Self:
        rest, height = divmod(cursor.varint(), KEY_HEIGHT + 1)
        notch, has_gaps, has_side = rest >> 2, bool(rest & 2), rest & 1
        lift, stretch = divmod(cursor.varint(), STRETCHES)
        (side,) = struct.unpack("<f", cursor.take(4)) if has_side else (1.0,)
        most_lift = 1 + (MOST_HEIGHT - height) * (height == KEY_HEIGHT)
        is_sound = lift <= most_lift and stretch <= MOST_STRETCH * bool(height)
        if not (is_sound and notch <= MOST_NOTCHES and 1e-30 < side < math.inf):
            raise damaged("lossy positions have an impossible plan")
        return cls(side, height + max(lift - 1, 0), notch, stretch, has_gaps, lift > 0)


def notch_for(price: float) -> int:
    fraction, exponent = math.frexp(min(max(price, LEAST_PRICE), GREATEST_PRICE) / LEAST_PRICE)
    return 1 + (exponent - 1) * NOTCHES + int((2 * fraction - 1) * NOTCHES)
