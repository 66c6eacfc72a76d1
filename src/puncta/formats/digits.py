"""The type that keeps every printed digit of a text column, and how to print it again.

Writers print more digits than a float32 has: PCL's `%.8g` turns 0.040749 into 0.040748999. Such a
column is still float32, and compresses as one, if some printing style gives back the value of
every word in it. Only when none does is it widened.
"""

import math
from typing import Any

import numpy as np

SHORTEST = "r"
IN_FULL = ".17g"
STYLES = (
    SHORTEST,
    *(f".{digits}g" for digits in range(7, 16)),
    *(f".{decimals}f" for decimals in range(16)),
    IN_FULL,
)
INTEGER_TYPES = tuple(np.dtype(code) for code in ("<u2", "<i2", "<u4", "<i4", "<i8", "<u8"))

# Parsed, not computed, so that they are the same on every machine.
LOWEST_POWER = -64
POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(LOWEST_POWER, 65)])
LARGEST_EXACT_POWER = 22
LARGEST_EXACT_INTEGER = 2**53


class TypeSurvey:
    """Watches the values of a text column go by, then names the type that holds them all."""

    def __init__(self, declared: np.dtype, is_packed_colour: bool = False) -> None:
        from puncta.formats.long_digits import LongDigits  # loads Arrow

        self._declared, self._is_packed_colour = declared, is_packed_colour
        self._long = LongDigits()
        self._styles = STYLES if declared.kind == "f" and declared.itemsize <= 4 else ()
        self._all_whole = True
        self._has_long_integers = self._has_huge_floats = False
        self._lowest = self._highest = 0

    def see(self, values: np.ndarray, words: Any) -> None:
        if not len(values):
            return
        if values.dtype.kind == "f":
            self._long.see(words, values)
            self._has_huge_floats |= bool((np.abs(values) >= LARGEST_EXACT_INTEGER).any())
        lowest, highest = values.min().item(), values.max().item()
        whole = math.isfinite(highest - lowest) and np.array_equal(values, np.rint(values))
        if values.dtype.kind != "f":
            whole = self._has_long_integers = True
        self._all_whole &= whole
        if whole:
            self._lowest = min(self._lowest, int(lowest))
            self._highest = max(self._highest, int(highest))
        # Every style prints small whole numbers alike, and voxel clouds have nothing else.
        if self._styles and not (whole and max(-lowest, highest) < 1e6):
            self._styles = _styles_that_print(values.astype(np.float64), self._styles)

    @property
    def dtype(self) -> np.dtype:
        # Text gives a packed colour as an integer, or as the float with the same bits.
        if (
            self._is_packed_colour
            and self._all_whole
            and 0 <= self._lowest <= self._highest < 2**32
        ):
            return np.dtype("<u4")
        if self._all_whole and (self._declared.kind != "f" or self._has_long_integers):
            integer = integer_type(self._declared, self._lowest, self._highest)
            if integer is not None:
                return integer
        # A long style prints the value as float64, so narrowing must not change it at all.
        is_narrow = IN_FULL in self._styles if self._long.style else bool(self._styles)
        return np.dtype("<f4" if is_narrow else "<f8")

    @property
    def style(self) -> str:
        if self._long.style:
            return self._long.style
        return self._styles[0] if self._styles else SHORTEST

    @property
    def keeps_digits(self) -> bool:
        if self.dtype.kind == "f":
            return not (self._long.is_lost or self._has_long_integers)
        return not (self._long.is_lost or self._long.style or self._has_huge_floats)


class UndeclaredSurvey(TypeSurvey):
    """For a column with no declared type. It is float32 only if it was printed from one."""

    def __init__(self) -> None:
        super().__init__(np.dtype("<f4"))
        self._is_brief = True

    def see(self, values: np.ndarray, words: Any) -> None:
        super().see(values, words)
        if self._is_brief and self._styles and not self._all_whole:
            values = values[np.isfinite(values)]
            self._is_brief = np.array_equal(_rounded(values, ".7g"), values)

    @property
    def dtype(self) -> np.dtype:
        if self._all_whole and not (self._has_huge_floats or self._long.style):
            narrowest = np.dtype("i1" if self._lowest < 0 else "u1")
            return integer_type(narrowest, self._lowest, self._highest) or np.dtype("<f8")
        return np.dtype("<f8") if self._is_brief and not self._long.style else super().dtype


def integer_type(declared: np.dtype, lowest: int, highest: int) -> np.dtype | None:
    """The declared type if it holds the range, or else the narrowest wider one that does."""
    for dtype in (declared.newbyteorder("<"), *INTEGER_TYPES):
        if dtype.kind != "f" and dtype.itemsize >= declared.itemsize:
            limits = np.iinfo(dtype)
            if limits.min <= lowest and highest <= limits.max:
                return dtype
    return None


def printed_values(values: np.ndarray, style: str) -> np.ndarray:
    """Numbers whose shortest form has the value that `style` prints for each float32."""
    if style == SHORTEST or style not in STYLES:
        return values
    printed = _rounded(values, style)
    # A value that was not in the file, say a moved point, may need more digits than the style has.
    with np.errstate(over="ignore"):
        altered = printed.astype(np.float32) != values
    printed[altered] = _rounded(values[altered], SHORTEST)
    return printed


def _styles_that_print(values: np.ndarray, styles: tuple[str, ...]) -> tuple[str, ...]:
    values = values[np.isfinite(values)]
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return tuple(style for style in styles if np.array_equal(_rounded(narrow, style), values))


def _rounded(narrow: np.ndarray, style: str) -> np.ndarray:
    """What a reader of float64 sees where float32 values were printed in `style`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if style == SHORTEST:
        return pa.array(narrow).cast(pa.string()).cast(pa.float64()).to_numpy()
    with np.errstate(invalid="ignore"):
        values = narrow.astype(np.float64)
    if style == IN_FULL:
        return values
    decimals = np.full(len(values), int(style[1:-1]))
    if style.endswith("g"):
        whole_digits = np.searchsorted(POWERS_OF_TEN, np.abs(values), "right") + LOWEST_POWER
        decimals = np.where(np.isfinite(values) & (values != 0), decimals - whole_digits, 0)
    scale = POWERS_OF_TEN[decimals - LOWEST_POWER]
    digits = np.rint(values * scale)
    rounded = digits / scale
    # Dividing rounds as parsing does only where the scale is exact.
    inexact = (decimals < 0) | (decimals > LARGEST_EXACT_POWER)
    if inexact.any():
        parts = digits[inexact].astype(np.int64), -decimals[inexact]
        words = pc.binary_join_element_wise(*(pa.array(p).cast(pa.string()) for p in parts), "e")
        rounded[inexact] = words.cast(pa.float64()).to_numpy()
    return rounded
