"""One array in NumPy's format, and the fields that it stands for. Nothing is ever unpickled."""

import io
import math
import re
from collections.abc import Iterable
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from puncta.errors import FormatError
from puncta.formats.source import blocks_between

LONGEST_HEADER = 1 << 16
WIDEST_TRANSPOSED = 16


class Array(NamedTuple):
    header: bytes
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype

    @classmethod
    def read(cls, file: IO[bytes]) -> "Array":
        """Consumes the header alone."""
        start = file.read(npy.MAGIC_LEN)
        if not start.startswith(npy.MAGIC_PREFIX) or len(start) < npy.MAGIC_LEN:
            raise FormatError("not a NumPy array: it does not start as one")
        version = start[len(npy.MAGIC_PREFIX)]
        if version not in (1, 2, 3):
            raise FormatError(f"NumPy's format {version} is not known")
        length = file.read(2 if version == 1 else 4)
        if (size := int.from_bytes(length, "little")) > LONGEST_HEADER:
            raise FormatError(f"an array's header may take at most {LONGEST_HEADER >> 10} kB")
        if len(text := file.read(size)) < size:
            raise FormatError("cut short in the array's header")
        try:
            # Version 3 is version 2 in UTF-8, and NumPy offers no reader of its header.
            plain = text.decode().encode("ascii", "backslashreplace") if version == 3 else text
            plain = re.sub(
                rb"(?<=\d)\s*L(?=\s*[,)])", b"", plain
            )  # Python 2's, which NumPy warns of
            header = io.BytesIO(len(plain).to_bytes(4, "little") + plain)
            shape, is_fortran, dtype = npy.read_array_header_2_0(header, 8 * LONGEST_HEADER)
        except Exception:  # it evaluates a literal, and passes on whatever that raises
            raise FormatError("the array's header is damaged") from None
        if min(shape, default=0) < 0:
            raise FormatError(f"an array cannot have the shape {shape}")
        return cls(start + length + text, shape, is_fortran, dtype)

    @classmethod
    def new(cls, shape: tuple[int, ...], dtype: np.dtype, is_fortran: bool = False) -> "Array":
        header = io.BytesIO()
        facts = {"descr": npy.dtype_to_descr(dtype), "fortran_order": is_fortran, "shape": shape}
        try:
            npy.write_array_header_1_0(header, facts)
        except ValueError:
            raise FormatError("the fields' names are too long for NumPy, or not Latin") from None
        return cls(header.getvalue(), shape, is_fortran, dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_numeric(self) -> bool:
        kinds = [self.dtype[name] for name in self.dtype.names or ()] or [self.dtype]
        return all(
            kind.base.kind in "biuf" and kind.base.itemsize <= 8 and kind.itemsize and kind.ndim < 2
            for kind in kinds
        )

    @property
    def is_transposed(self) -> bool:
        """Whether it has a row for each of x, y and z, and a column for each point."""
        is_matrix = len(self.shape) == 2 and not self.dtype.names
        return is_matrix and 3 <= self.shape[0] <= WIDEST_TRANSPOSED < self.shape[1]


class Part(NamedTuple):
    """An array that has `width` values for each point, which belong to the fields `names`."""

    array: Array
    names: tuple[str, ...]
    is_transposed: bool = False

    @property
    def is_flat(self) -> bool:
        return bool(self.array.dtype.names) or len(self.array.shape) < 2

    @property
    def width(self) -> int:
        return 1 if self.is_flat else self.array.shape[0 if self.is_transposed else -1]

    @property
    def grid(self) -> tuple[int, ...]:
        shape = self.array.shape
        return shape if self.is_flat else shape[1:] if self.is_transposed else shape[:-1]

    @property
    def is_planar(self) -> bool:
        """Whether all the points' first values come before any of the second."""
        return self.width > 1 and self.array.is_fortran != self.is_transposed

    @property
    def fields(self) -> list[tuple[str, np.dtype]]:
        dtype = self.array.dtype
        if dtype.names:
            return list(zip(self.names, (dtype[name] for name in dtype.names), strict=True))
        if len(self.names) == 1 and self.width > 1:
            return [(self.names[0], np.dtype((dtype, (self.width,))))]
        return [(name, dtype) for name in self.names]

    def resized(self, count: int) -> "Part":
        if count == math.prod(self.grid):
            return self
        shape = (
            (count,) if self.is_flat else (count, self.width)[:: -1 if self.is_transposed else 1]
        )
        return self._replace(array=Array.new(shape, self.array.dtype, self.array.is_fortran))

    def read_into(self, records: np.ndarray, file: IO[bytes], start: int, first: int) -> None:
        """The array's values begin at `start`, and the records at its point `first`."""
        dtype, planes = self.array.dtype, self.width if self.is_planar else 1
        step, pieces = dtype.itemsize * self.width // planes, list[bytes]()
        for plane in range(planes):
            begin = start + (plane * math.prod(self.grid) + first) * step
            pieces += blocks_between(file, begin, begin + len(records) * step)
        values = np.frombuffer(b"".join(pieces), dtype)
        rows = values.reshape(planes, -1).T if self.is_planar else values.reshape(len(records), -1)
        for name, column in zip(self.names, self._columns(rows), strict=True):
            records[name] = column

    def write(self, file: IO[bytes], runs: Iterable[np.ndarray]) -> None:
        """A planar array goes through `runs` once for each plane."""
        file.write(self.array.header)
        for plane in range(self.width) if self.is_planar else [slice(None)]:
            for run in runs:
                rows = np.zeros((len(run), self.width), self.array.dtype)
                for name, column in zip(self.names, self._columns(rows), strict=True):
                    column[...] = run[name].reshape(column.shape)
                file.write(rows[:, plane].tobytes())

    def _columns(self, rows: np.ndarray) -> list[np.ndarray]:
        if self.array.dtype.names:
            return [rows[:, 0][name] for name in self.array.dtype.names]
        return [rows] if len(self.names) < self.width else list(rows.T)
