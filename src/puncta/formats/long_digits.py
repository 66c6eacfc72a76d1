"""Words with more digits than a float64 needs, such as `%.18e` prints.

If one style prints all the words of a column, the values and that style keep every digit.
If none does, the digits exist only in the text.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SAFE_DIGITS = 15
LONG_STYLES = (
    *(f"#.{digits}g" for digits in range(16, 21)),
    *(f"#.{decimals}f" for decimals in range(1, 21)),
)
GLANCE = 16


def significant(words: pa.Array) -> pa.Array:
    """Two words for one float64 have the same value if these are the same."""
    mantissas = pc.replace_substring_regex(words.cast(pa.string()), r"[eE].*|\.|[a-zA-Z]+", "")
    return pc.ascii_trim(mantissas, "+-0")


def in_style(values: np.ndarray, style: str) -> pa.Array:
    return pa.array([format(value, style) for value in values.tolist()], pa.string())


def prints(words: pa.Array, printed: pa.Array) -> bool:
    return bool(significant(words).equals(significant(printed)))


class LongDigits:
    """Watches the words of a column go by. `styles` is None while the shortest form will do."""

    def __init__(self) -> None:
        self.styles: tuple[str, ...] | None = None
        self._is_first = True

    def see(self, words: pa.Array, values: np.ndarray) -> None:
        values = values.astype(np.float64, copy=False)
        if self.styles is None:
            rows = np.flatnonzero(pc.binary_length(words).to_numpy() > SAFE_DIGITS)
            long, shortest = words.take(rows), pa.array(values[rows]).cast(pa.string())
            differs = pc.not_equal(long.cast(pa.string()), shortest)
            if not prints(long.filter(differs), shortest.filter(differs)):
                # Earlier blocks were not tried in the other styles.
                self.styles = LONG_STYLES if self._is_first else ()
        if self.styles:
            # One style is followed from the first block on, since printing is slow.
            fitting = (
                style
                for style in self.styles
                if prints(words[:GLANCE], in_style(values[:GLANCE], style))
                and prints(words, in_style(values, style))
            )
            self.styles = tuple(filter(None, [next(fitting, None)]))
        self._is_first = False
