"""A point cloud in memory: one record a point, and what its file held around the records."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.recfunctions import repack_fields
from numpy.typing import ArrayLike

from puncta.errors import SettingsError

AXES = ("x", "y", "z")
DEGREES = "degrees"
METRES_IN = {"metres": 1.0, "feet": 0.3048, "US survey feet": 1200 / 3937}

Triple = tuple[float, float, float]


class Frame(NamedTuple):
    """How stored positions become real ones: times `scale`, plus `offset`."""

    scale: Triple = (1.0, 1.0, 1.0)
    offset: Triple = (0.0, 0.0, 0.0)
    units: tuple[str, str, str] = ("", "", "")
    """Each is empty where the file does not say."""

    @classmethod
    def checked(
        cls, scale: Sequence[float], offset: Sequence[float], units: tuple[str, str, str]
    ) -> "Frame":
        """From a file's numbers. Those that could mean nothing count as absent."""
        x, y, z = (value if 1e-30 <= abs(value) <= 1e300 else 1.0 for value in scale)
        u, v, w = (value if math.isfinite(value) else 0.0 for value in offset)
        return cls((x, y, z), (u, v, w), units)

    @property
    def is_scaled(self) -> bool:
        return self[:2] != Frame()[:2]

    @property
    def mixes_units(self) -> bool:
        """Whether there are degrees across and a length upward."""
        return self.units[0] == DEGREES

    @property
    def aspect(self) -> Triple:
        """The length of a stored step along each axis, in the unit of x, unless that is degrees."""
        across, _, upward = (METRES_IN.get(unit) for unit in self.units)
        x, y, z = map(abs, self.scale)
        return x, y, z * (upward / across if across and upward else 1)

    @np.errstate(all="ignore")
    def real(self, stored: np.ndarray) -> np.ndarray:
        """Of positions along the last axis."""
        return stored * np.array(self.scale) + np.array(self.offset) if self.is_scaled else stored

    @np.errstate(all="ignore")
    def stored(self, real: np.ndarray) -> np.ndarray:
        """Not rounded."""
        return (real - np.array(self.offset)) / np.array(self.scale) if self.is_scaled else real


class Bits(NamedTuple):
    """A small number that shares the byte `field` with others."""

    field: str
    shift: int
    width: int

    def of(self, records: np.ndarray) -> np.ndarray:
        return records[self.field] >> self.shift & (1 << self.width) - 1


class Placement(NamedTuple):
    """How positions follow from `fields`, where scans have poses or are in angles and ranges."""

    fields: tuple[str, ...]
    positions_of: Callable[[np.ndarray], np.ndarray]
    is_one_frame: bool


@dataclass(frozen=True)
class Layout:
    """How a file was laid out, so that it can be written the same way again."""

    format: str
    head: bytes
    """Everything in the file before the point records, verbatim."""
    notes: str = ""
    """What else its writer needs, such as how text printed each column. Store it with `head`."""
    frame: Frame = field(default=Frame(), compare=False)
    bits: Mapping[str, Bits] = field(default_factory=dict, compare=False)
    placement: Placement | None = field(default=None, compare=False)
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)
    """The words that a field's numbers stand for. These four follow from the first three."""


def frame_of(layout: Layout | None) -> Frame:
    return layout.frame if layout else Frame()


def position_fields(dtype: np.dtype) -> tuple[str, str, str] | None:
    """The names of x, y and z in any letter case, or None where a record lacks one."""
    scalars = [name for name in dtype.names or () if not dtype[name].shape]
    found = []
    for axis in AXES:
        spellings = [name for name in (axis, axis.upper()) if name in scalars]
        if not spellings:
            return None
        found.append(spellings[0])
    return found[0], found[1], found[2]


def spelled(name: str, names: Sequence[str]) -> str:
    """`name` as `names` spell it, if they have it in another letter case only."""
    alike = (other for other in names if other.lower() == name.lower())
    return name if name in names else next(alike, name)


def field_of(records: np.ndarray, field: int) -> np.ndarray:
    return records[(records.dtype.names or ())[field]]


def packed(dtype: np.dtype) -> np.dtype:
    """The same fields in the same order, little-endian and without gaps."""
    return repack_fields(dtype).newbyteorder("<")


class Cloud:
    """Points with named fields.

    `Cloud(xyz, red=r, normal=n)` takes n x 3 positions, which become the fields x, y and z, and
    any other fields as arrays of n values or of n x k. Every array keeps its type.
    """

    records: np.ndarray
    """A packed little-endian structured array."""
    layout: Layout | None
    tail: bytes
    """What followed the records in the file: faces, other elements, trailing bytes."""

    def __init__(self, /, xyz: ArrayLike, **fields: ArrayLike) -> None:
        positions = _as_array("positions", xyz)
        if positions.shape == (0,):
            positions = positions.reshape(0, 3)
        if positions.ndim != 2 or positions.shape[1] != 3:
            raise SettingsError(f"positions must have the shape (n, 3), not {positions.shape}")
        if positions.dtype.kind == "b":
            raise SettingsError("positions must be numbers, not bool")
        columns = dict(zip(AXES, positions.T, strict=True))
        for name, values in fields.items():
            if name in AXES or not name:
                raise SettingsError(f"a field beside the positions cannot be named {name!r}")
            columns[name] = _as_array(f"field {name!r}", values)
            if columns[name].shape[:1] != (len(positions),):
                raise SettingsError(
                    f"field {name!r} has the shape {columns[name].shape}, "
                    f"but there are {len(positions)} points"
                )
        dtype = np.dtype([(name, part.dtype, part.shape[1:]) for name, part in columns.items()])
        _check_fields(dtype)
        self.records = np.empty(len(positions), packed(dtype))
        for name, column in columns.items():
            self.records[name] = column
        self.layout = None
        self.tail = b""

    @classmethod
    def from_records(
        cls, records: np.ndarray, layout: Layout | None = None, tail: bytes = b""
    ) -> Self:
        """Wrap a structured array, copying it only if it is not packed and little-endian."""
        records = np.asarray(records)
        if not records.dtype.names or records.ndim != 1:
            raise SettingsError("records must be a one-dimensional array with named fields")
        _check_fields(records.dtype)
        cloud = cls.__new__(cls)
        cloud.records = np.ascontiguousarray(records, packed(records.dtype))
        cloud.layout = layout
        cloud.tail = tail
        return cloud

    @property
    def fields(self) -> tuple[str, ...]:
        return self.records.dtype.names or ()

    @property
    def _placement(self) -> Placement | None:
        placement = self.layout.placement if self.layout else None
        return placement if placement and set(placement.fields) <= set(self.fields) else None

    @property
    def has_positions(self) -> bool:
        return bool(self._placement or position_fields(self.records.dtype))

    @property
    def positions(self) -> np.ndarray:
        """An n x 3 copy of x, y and z, in the file's units: scale, offset and pose are applied."""
        if self._placement:
            return self._placement.positions_of(self.records)
        names = position_fields(self.records.dtype)
        if names is None:
            raise SettingsError(f"the cloud has no x, y and z, only {', '.join(self.fields)}")
        return frame_of(self.layout).real(np.stack([self.records[name] for name in names], axis=1))

    @property
    def _bits(self) -> dict[str, Bits]:
        known = self.layout.bits if self.layout else {}
        return {name: bits for name, bits in known.items() if bits.field in self.fields}

    def __getitem__(self, name: str) -> np.ndarray:
        """A view of a field, or a read-only copy of packed bits, words, or real x, y or z."""
        labels = self.layout.labels if self.layout else {}
        if name not in self:
            names = ", ".join([*self.fields, *self._bits])
            raise KeyError(f"no field {name!r}: the cloud has {names}")
        if name in AXES and name not in self.fields and self.has_positions:
            values = self.positions[:, AXES.index(name)]
        elif (name := spelled(name, [*self.fields, *self._bits])) in labels:
            values = np.array(labels[name], object)[self.records[name]]
        elif name in self.fields:
            return self.records[name]
        else:
            values = self._bits[name].of(self.records)
        values.flags.writeable = False
        return values

    def __contains__(self, name: object) -> bool:
        names = [*self.fields, *self._bits, *AXES * self.has_positions]
        return isinstance(name, str) and spelled(name, names) in names

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        dtype = self.records.dtype
        fields = ", ".join(
            f"{name} {dtype[name].base}{list(dtype[name].shape) or ''}" for name in self.fields
        )
        return f"<Cloud of {len(self):,} point{'' if len(self) == 1 else 's'}: {fields}>"


def _as_array(what: str, values: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise SettingsError(f"{what} must have the same number of values in every row") from error


def _check_fields(dtype: np.dtype) -> None:
    for name in dtype.names or ():
        base, shape = dtype[name].base, dtype[name].shape
        # A long double has another layout on each kind of processor.
        if base.kind not in "biuf" or base.itemsize > 8:
            raise SettingsError(
                f"field {name!r} holds {base.name}: use bool, integers or floats of up to 64 bits"
            )
        if len(shape) > 1 or 0 in shape:
            raise SettingsError(
                f"field {name!r} has the shape {shape} at each point: use one value or a row"
            )
