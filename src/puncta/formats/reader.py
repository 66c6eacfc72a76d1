"""What every format's reader offers."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from puncta.cloud import Layout


class Reader(Protocol):
    layout: Layout
    dtype: np.dtype
    count: int
    byte_exact: bool

    def runs(self, size: int) -> Iterator[np.ndarray]: ...

    def tail(self) -> Iterator[bytes]: ...
