"""The names of a table's columns: from its header, from its suffix, or by their place."""

import re

from puncta.cloud import AXES
from puncta.formats.colour import SPELLINGS

COLOUR, NORMAL = SPELLINGS[0], ("nx", "ny", "nz")
BY_FORMAT: dict[str, list[tuple[str, ...]]] = {
    "xyzi": [("intensity",)],
    "xyzn": [NORMAL],
    "xyzrgb": [COLOUR],
    "pts": [("intensity",), COLOUR, ("intensity", *COLOUR), ("intensity", *COLOUR, *NORMAL)],
    "ptx": [("intensity",), ("intensity", *COLOUR), ("intensity", *COLOUR, *NORMAL)],
}
"""What may follow the positions, where the format lays that down."""
LONGITUDES = ("longitude", "lon", "long", "lng")
AXIS_NAMES = (
    ("x", "easting", "east", *LONGITUDES, "points:0"),
    ("y", "northing", "north", "latitude", "lat", "points:1"),
    ("z", "elevation", "elev", "height", "altitude", "alt", "depth", "points:2"),
)
CONTINUOUS = (*AXES, *COLOUR, *SPELLINGS[1], *NORMAL, "intensity", "reflectance")
"""These get one spelling, whatever their case, and must hold numbers."""
UNIT = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\])$")


def names_in(words: list[bytes]) -> tuple[list[str], bool]:
    """A header's names, and whether it gives positions in degrees."""
    names = [word.decode(errors="replace").strip() for word in words]
    plain = [UNIT.sub("", name).lower() for name in names]
    names = [
        usual if usual in CONTINUOUS else name for name, usual in zip(names, plain, strict=True)
    ]
    places = [next((plain.index(n) for n in known if n in plain), -1) for known in AXIS_NAMES]
    if min(places) >= 0:
        for axis, place in zip(AXES, places, strict=True):
            names[place] = axis
    numbered = [name or f"column_{place + 1}" for place, name in enumerate(names)]
    return numbered, min(places) >= 0 and plain[places[0]] in LONGITUDES


def usual_names(format: str, are_numbers: list[bool]) -> list[str]:
    """Nothing is guessed from the values, since a quality changes fields by their names."""
    known = next((k for k in BY_FORMAT.get(format, []) if len(k) + 3 == len(are_numbers)), ())
    left = iter((*AXES, *known) if sum(are_numbers) >= 3 else ())
    return [
        (next(left, "") if is_number else "") or f"column_{place + 1}"
        for place, is_number in enumerate(are_numbers)
    ]
