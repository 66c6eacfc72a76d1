"""Turns a column's cells into values, and finds the type that gives every one of them back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puncta.errors import FormatError
from puncta.formats.digits import SHORTEST, UndeclaredSurvey
from puncta.formats.tables.cells import are_blank, with_points
from puncta.formats.tables.names import CONTINUOUS
from puncta.formats.tables.notes import Notes
from puncta.formats.text import first_unreadable, numbers_in

MOST_LABEL_BYTES = 1 << 22
NAN = pa.scalar(b"nan")


class NotNumbers(Exception):
    """Columns have turned out to hold words, and must be read again from the start."""

    def __init__(self, places: set[int]) -> None:
        self.places = places


class Values:
    def __init__(self, name: str, is_labelled: bool, decimal: str) -> None:
        self.name, self._decimal, self.needs_numbers = name, decimal, name in CONTINUOUS
        self._survey = UndeclaredSurvey()
        self._labels: dict[bytes, int] | None = {} if is_labelled else None
        self._label_bytes = 0
        self._missing: set[bytes] = set()

    def take(self, cells: pa.Array, words: pa.Array, places: np.ndarray) -> np.ndarray | int:
        """The values at these places, or else which of them is the first that is no number."""
        if self._labels is not None:
            return self._numbered(self._labels, cells.take(places))
        words = spelled = with_points(words.take(places), self._decimal)
        try:
            values = numbers_in(words)
        except pa.ArrowInvalid:
            words = pc.if_else(pa.array(are_blank(words)), NAN, words)
            try:
                values = numbers_in(words)
            except pa.ArrowInvalid:
                return first_unreadable(words)
        if values.dtype.kind == "f" and (is_missing := np.isnan(values)).any():
            self._missing.update(spelled.filter(pa.array(is_missing)).unique().to_pylist())
        self._survey.see(values, words)
        return values

    def _numbered(self, labels: dict[bytes, int], cells: pa.Array) -> np.ndarray:
        coded = cells.dictionary_encode()
        distinct = coded.dictionary.to_pylist()
        self._label_bytes += sum(len(cell) + 3 for cell in distinct if cell not in labels)
        if self._label_bytes > MOST_LABEL_BYTES:
            raise FormatError(
                f"the distinct words of column {self.name!r} take over {MOST_LABEL_BYTES >> 20} MB"
            )
        numbers = [labels.setdefault(cell, len(labels)) for cell in distinct]
        return np.array(numbers, np.uint32)[coded.indices.to_numpy()]

    @property
    def dtype(self) -> np.dtype:
        return self._survey.dtype if self._labels is None else np.min_scalar_type(len(self._labels))

    @property
    def is_single(self) -> bool:
        return self.dtype == np.float32 or self.dtype.itemsize <= 2

    @property
    def widest(self) -> np.dtype:
        return self.dtype if self.dtype.itemsize == 8 else np.dtype("<f8")

    @property
    def keeps_digits(self) -> bool:
        return self._labels is not None or self._survey.keeps_digits

    def note(self, notes: Notes, dtype: np.dtype) -> None:
        style = self._survey.style
        if self._labels is not None:
            notes.labels[self.name] = [cell.decode("latin-1") for cell in self._labels]
        elif style != SHORTEST and (dtype == np.float32 or style.startswith("#")):
            notes.styles[self.name] = style
        if self._missing and b"nan" not in self._missing:
            notes.blanks[self.name] = min(self._missing).decode("latin-1")
