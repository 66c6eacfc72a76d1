"""Which fields a quality may touch, known by name, and the space that each group is coded in."""

from enum import IntEnum
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from puncta.cloud import field_of
from puncta.formats.colour import SPELLINGS
from puncta.formats.content import channels_of, is_printed_integer

COLOUR_NAMES = SPELLINGS
WHOLE_COLOUR_NAMES = ("rgb", "rgba", "colour", "color", "colours", "colors")
PACKED_COLOUR_NAMES = ("rgb", "rgba")
NORMAL_NAMES = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))
WHOLE_NORMAL_NAMES = ("normal", "normals")
REFLECTANCE_NAMES = ("reflectance", "refc", "intensity", "scalar_intensity", "reflectivity")


class Space(IntEnum):
    """The numbers are part of the format."""

    PLAIN = 0
    RGB = 1
    YUV = 2
    OPPONENT = 3  # an orthonormal mean and two differences, for each of several triples
    DIRECTION = 4

    @property
    def is_colour(self) -> bool:
        return self in (Space.RGB, Space.YUV)


class Group(NamedTuple):
    """Fields that are coded together, by their numbers in the record type."""

    space: Space
    fields: tuple[int, ...]

    def columns(self, records: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Views of the values that may change, and of any alpha that shares their field."""
        fields = [field_of(records, field) for field in self.fields]
        is_packed = len(fields) == 1 and fields[0].ndim == 1 and fields[0].itemsize == 4
        if self.space.is_colour and is_packed:
            *colour, alpha = channels_of(fields[0])
            return colour, [alpha]
        columns = [
            column for field in fields for column in (field.T if field.ndim > 1 else [field])
        ]
        return (columns[:3], columns[3:]) if self.space.is_colour else (columns, [])

    def not_bytes(self, records: np.ndarray) -> np.ndarray | None:
        """Where a colour packed in a float is a plain NaN or text's whole number, not bytes."""
        first = field_of(records, self.fields[0])
        if not (self.space.is_colour and len(self.fields) == first.ndim == 1):
            return None
        if first.dtype.kind != "f":
            return None
        return is_printed_integer(first) | (first.view("<u4") == np.float32(np.nan).view("<u4"))

    def fits(self, dtype: np.dtype) -> bool:
        columns = self.columns(np.zeros(0, dtype))[0]
        kinds = "f" if self.space is Space.DIRECTION else "fiu"
        # A 64-bit integer would not survive the way through a float.
        if not all(
            c.dtype.kind in kinds and (c.dtype.kind == "f" or c.itemsize < 8) for c in columns
        ):
            return False
        if self.space in (Space.PLAIN, Space.OPPONENT):
            return bool(columns) and (self.space is Space.PLAIN or len(columns) % 3 == 0)
        # One span serves all three channels of a colour.
        types = {column.dtype for column in columns}
        return len(columns) == 3 and (len(types) == 1 or not self.space.is_colour)


def find_groups(dtype: np.dtype, colour: Space = Space.YUV) -> list[Group]:
    numbers = {name.lower(): number for number, name in enumerate(dtype.names or ())}
    shapes = {name: dtype[number].shape for name, number in numbers.items()}

    def numbered(stem: str) -> tuple[str, ...]:
        return tuple(takewhile(numbers.__contains__, (f"{stem}_{index}" for index in count())))

    scalars: list[tuple[Space, tuple[str, ...]]] = [
        *((colour, names) for names in COLOUR_NAMES),
        *((colour, (name,)) for name in PACKED_COLOUR_NAMES),
        *((Space.DIRECTION, names) for names in NORMAL_NAMES),
        *((Space.PLAIN, (name,)) for name in REFLECTANCE_NAMES),
    ]
    if numbered("f_dc"):  # Gaussian splats
        for names in map(numbered, ("f_dc", "f_rest", "scale")):
            scalars.append((Space.PLAIN if len(names) % 3 else Space.OPPONENT, names))
        scalars += [(Space.PLAIN, ("opacity",)), (Space.PLAIN, numbered("rot"))]
    found = [
        *((space, names) for space, names in scalars if all(shapes.get(n) == () for n in names)),
        *((colour, (name,)) for name in WHOLE_COLOUR_NAMES if shapes.get(name) in ((3,), (4,))),
        *((Space.DIRECTION, (name,)) for name in WHOLE_NORMAL_NAMES if shapes.get(name) == (3,)),
    ]
    groups = [Group(space, tuple(numbers[name] for name in names)) for space, names in found]
    return [group for group in groups if group.fits(dtype)]


def blanked(records: np.ndarray) -> np.ndarray:
    """A copy with zero for each value that lossy coding may change."""
    records = records.copy()
    for group in find_groups(records.dtype):
        for column in group.columns(records)[0]:
            column[np.isfinite(column)] = 0
    return records
