"""What a reader of any format hands out: records run by run, then the tail."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from puncta.cloud import Layout, packed
from puncta.errors import FormatError, SettingsError, blaming
from puncta.formats.source import BLOCK_BYTES, Source


class Reader:
    """One pass over a file. `layout`, `dtype` and `count` are known from the start."""

    is_text = False
    too_precise: tuple[str, ...] = ()
    """Text columns with digits that their records cannot give back."""
    words_in: Callable[[Any], Iterator[Any]] | None = None
    """Cuts a file into words, where it is text that spaces alone do not divide."""
    source: Source | None = None
    """Owns the scratch space that the records may come from."""

    def __init__(
        self,
        layout: Layout,
        stored: np.dtype,
        count: int,
        records: Source,
        tail: Iterator[bytes],
        *,
        byte_exact: bool,
    ) -> None:
        """`records` starts with `count` records of the type `stored`; `tail` is read after them."""
        self.layout = layout
        self.dtype = packed(stored)
        self.count = count
        self.byte_exact = byte_exact
        self._stored = stored
        self._records = records
        self._tail = tail
        self._done = 0
        if records.most_bytes is not None and count * stored.itemsize > records.most_bytes:
            raise records.error(f"cut short: too small for the header's {count:,} points")

    def runs(self, size: int) -> Iterator[np.ndarray]:
        """The records not yet read, `size` at a time; only the last run is shorter."""
        if size < 1:
            raise SettingsError(f"a run must hold at least one record, not {size}")
        while wanted := min(size, self.count - self._done):
            with blaming(self._records.name, FormatError):
                data = self._records.read(wanted * self._stored.itemsize)
            self._done += len(data) // self._stored.itemsize
            if len(data) < wanted * self._stored.itemsize:
                raise self._records.error(
                    f"cut short after {self._done:,} of {self.count:,} points"
                )
            yield np.frombuffer(data, self._stored).astype(self.dtype, copy=False)

    def tail(self) -> Iterator[bytes]:
        """Everything after the records. Records not yet read are passed over."""
        for _ in self.runs(BLOCK_BYTES // self.dtype.itemsize + 1):
            pass
        with blaming(self._records.name, FormatError):
            yield from self._tail
