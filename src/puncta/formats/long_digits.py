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
MOST_EARLIER = 4096


def significant(words: pa.Array) -> pa.Array:
    """Two words for one float64 have the same value if these are the same."""
    mantissas = pc.replace_substring_regex(words.cast(pa.string()), r"[eE].*|\.|[a-zA-Z]+", "")
    return pc.ascii_trim(mantissas, "+-0")


def in_style(values: np.ndarray, style: str) -> pa.Array:
    return pa.array([format(value, style) for value in values.tolist()], pa.string())


def prints(words: pa.Array, printed: pa.Array) -> bool:
    return bool(significant(words).equals(significant(printed)))


def shortest(values: np.ndarray) -> pa.Array:
    return pa.array(values).cast(pa.string())


def fits(style: str, words: pa.Array, values: np.ndarray) -> bool:
    """Printing is slow, so a glance comes first."""
    return all(prints(words[:end], in_style(values[:end], style)) for end in (GLANCE, len(values)))


def shortest_will_do(words: pa.Array, values: np.ndarray) -> bool:
    doubtful = pc.binary_length(words).to_numpy() > SAFE_DIGITS
    extreme = np.isinf(values) | (np.abs(values) < np.finfo(np.float64).tiny)
    if extreme.any():  # 1e400 and 1e-400 are short, yet no float64 holds them
        has_exponent = pc.match_substring(words, "e", ignore_case=True)
        doubtful |= extreme & has_exponent.to_numpy(zero_copy_only=False)
    rows = np.flatnonzero(doubtful)
    long, printed = words.take(rows).cast(pa.string()), shortest(values[rows])
    differs = pc.not_equal(long, printed)
    return prints(long.filter(differs), printed.filter(differs))


class LongDigits:
    """Watches the words of a column go by. `style` is None while the shortest form will do."""

    def __init__(self) -> None:
        self.style: str | None = None
        self.is_lost = False
        self._earlier: np.ndarray | None = np.zeros(0)  # the distinct values, while they are few

    def see(self, words: pa.Array, values: np.ndarray) -> None:
        if self.is_lost:
            return
        if self.style:
            self.is_lost = not fits(self.style, words, values)
        elif not shortest_will_do(words, values):
            self.style = self._style_for(words, values)
            self.is_lost = self.style is None
        elif self._earlier is not None:
            distinct = np.union1d(self._earlier, values)
            self._earlier = distinct if len(distinct) <= MOST_EARLIER else None

    def _style_for(self, words: pa.Array, values: np.ndarray) -> str | None:
        if (earlier := self._earlier) is None:
            return None
        longest = np.argsort(-pc.utf8_length(significant(words)).to_numpy(), kind="stable")
        words, values = words.take(longest), values[longest]
        fitting = (style for style in LONG_STYLES if fits(style, words, values))
        return next((style for style in fitting if fits(style, shortest(earlier), earlier)), None)
