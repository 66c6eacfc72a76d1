"""The scans that an E57 file's XML describes, and the one record type that holds them all."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from puncta.cloud import AXES, Frame, Placement
from puncta.errors import FormatError
from puncta.formats.columns import check_field_count
from puncta.formats.digits import integer_type
from puncta.formats.e57.document import Document, Element
from puncta.formats.e57.sections import Stream
from puncta.formats.scans import IDENTITY, SCAN, placement_of, scan_field

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
OUR_NAMES = dict(zip(CARTESIAN, AXES, strict=True)) | {
    "colorRed": "red",
    "colorGreen": "green",
    "colorBlue": "blue",
    "nor:normalX": "nx",
    "nor:normalY": "ny",
    "nor:normalZ": "nz",
}
OWN_PREFIX = "puncta:"
GRID = ("rowIndex", "columnIndex")
PLAIN_POSITIONS = [(axis, np.dtype("<f8")) for axis in AXES]
METRES = ("metres", "metres", "metres")


class Scan(NamedTuple):
    element: Element
    points: Element
    size: int
    fields: dict[str, Element]
    """By their path in the prototype."""
    streams: dict[str, Stream]
    pose: np.ndarray

    @classmethod
    def of(cls, element: Element) -> "Scan":
        points, prototype = element.find("points"), element.find("points", "prototype")
        if not (points and prototype and (leaves := list(_leaves(prototype, "")))):
            raise FormatError("a scan does not say which fields its points have")
        check_field_count(len(leaves))
        count, fields = points.number(int, "recordCount", 0), dict(leaves)
        if count < 0 or len(fields) < len(leaves):
            raise FormatError("a scan has a negative count, or two fields of one name")
        streams = {path: Stream.of(leaf) for path, leaf in leaves}
        return cls(element, points, count, fields, streams, _pose_of(element))


class Field(NamedTuple):
    """Where all scans store it in the same steps it holds those, and otherwise real values."""

    name: str
    dtype: np.dtype
    scale: float = 1.0
    offset: float = 0.0

    def real(self, records: np.ndarray) -> np.ndarray:
        return records[self.name].astype(np.float64) * self.scale + self.offset

    def from_stream(self, values: np.ndarray, stream: Stream) -> np.ndarray:
        if stream.floats or self.dtype.kind != "f":
            return values
        return values * stream.scale + stream.offset

    def for_stream(self, values: np.ndarray, stream: Stream) -> np.ndarray:
        if stream.floats or self.dtype.kind != "f":
            return values
        return np.rint((values - stream.offset) / stream.scale).astype(np.int64)


class Contents:
    def __init__(self, xml: bytes) -> None:
        self.document = Document(xml)
        root = self.document.root
        if root.name != "e57Root":
            raise FormatError("the XML is not that of an E57 file")
        listed = root.find("data3D")
        self.scans = [Scan.of(element) for element in (listed.children if listed else ())]
        self.count = sum(scan.size for scan in self.scans)
        points = {scan.points for scan in self.scans}
        kinds = ("Blob", "CompressedVector")
        self.attachments = [e for e in root.walk() if e.kind in kinds and e not in points]
        self.fields = _fields_of(self.scans)
        kept = [(field.name, field.dtype) for field in self.fields.values()]
        self.dtype = np.dtype(kept + scan_field(len(self.scans)) or PLAIN_POSITIONS)

    @property
    def is_organised(self) -> bool:
        has_groups = any(scan.element.find("pointGroupingSchemes") for scan in self.scans)
        return has_groups or set(GRID) <= self.fields.keys()

    @property
    def frame(self) -> Frame:
        # Coordinates are in metres, unless the file names a system of its own.
        system = self.document.root.find("coordinateMetadata")
        units = Frame().units if system and system.text.strip() else METRES
        if not set(CARTESIAN) <= self.fields.keys():
            return Frame(units=units)
        _, _, scales, offsets = zip(*(self.fields[path] for path in CARTESIAN), strict=True)
        return Frame.checked(scales, offsets, units)

    @property
    def placement(self) -> Placement | None:
        systems = [_system_of(scan) for scan in self.scans]
        poses = [scan.pose for scan in self.scans]
        if not any(systems):
            return None
        if systems == [CARTESIAN] and np.array_equal(poses[0], IDENTITY):
            return None
        used = {self.fields[path].name: None for system in systems for path in system}
        needed = tuple(used)
        return placement_of(needed, poses, self._local)

    def _local(self, number: int, records: np.ndarray) -> np.ndarray:
        if not (system := _system_of(self.scans[number])):
            return np.full((len(records), 3), np.nan)
        values = [self.fields[path].real(records) for path in system]
        if system == SPHERICAL:
            distance, azimuth, elevation = values
            level = distance * np.cos(elevation)
            values = [
                level * np.cos(azimuth),
                level * np.sin(azimuth),
                distance * np.sin(elevation),
            ]
        return np.stack(values, axis=1)


def _system_of(scan: Scan) -> tuple[str, ...]:
    return next((paths for paths in (CARTESIAN, SPHERICAL) if set(paths) <= scan.fields.keys()), ())


def _leaves(element: Element, prefix: str) -> Iterator[tuple[str, Element]]:
    for number, child in enumerate(element.children):
        path = prefix + (str(number) if element.kind == "Vector" else child.name)
        if child.kind in ("Structure", "Vector"):
            yield from _leaves(child, f"{path}/")
        else:
            yield path, child


@np.errstate(all="ignore")
def _pose_of(scan: Element) -> np.ndarray:
    def numbers(part: str, names: str) -> np.ndarray:
        found = (scan.find("pose", part, name) for name in names)
        return np.array([_value_of(element) if element else 0.0 for element in found])

    w, x, y, z = turn = numbers("rotation", "wxyz")
    cross = np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]])
    twice = (cross[:, :, None] * cross).sum(axis=1)
    axes = np.eye(3) + (2 * (w * cross + twice) / (turn * turn).sum() if turn.any() else 0)
    return np.vstack([axes, numbers("translation", "xyz")])


def _value_of(element: Element) -> float:
    scale, offset = element.number(float, "scale", 1.0), element.number(float, "offset", 0.0)
    return element.number(float, "", 0.0) * scale + offset


def _fields_of(scans: list[Scan]) -> dict[str, Field]:
    streams: dict[str, list[Stream]] = {}
    for scan in scans:
        for path, stream in scan.streams.items():
            streams.setdefault(path, []).append(stream)
    check_field_count(len(streams))
    fields, taken = {}, {SCAN} if len(scans) > 1 else set()
    for path in sorted(streams, key=lambda path: path not in CARTESIAN):
        field = _field_for(OUR_NAMES.get(path, path.removeprefix(OWN_PREFIX)), streams[path])
        if path in CARTESIAN and field.dtype.kind != "f":
            # As in LAS, capitals are stored steps. Signed, since they may be moved.
            wide = np.promote_types(field.dtype, np.int32)
            field = field._replace(name=field.name.upper(), dtype=wide)
        while field.name in taken or not field.name:
            field = field._replace(name=f"{field.name}_")
        taken.add(field.name)
        fields[path] = field
    return fields


def _field_for(name: str, streams: list[Stream]) -> Field:
    kinds = {
        (stream.floats and stream.floats.str, stream.scale, stream.offset) for stream in streams
    }
    first = streams[0]
    if len(kinds) > 1 or first.floats:
        return Field(name, first.floats if first.floats and len(kinds) == 1 else np.dtype("<f8"))
    lowest, highest = min(s.lowest for s in streams), max(s.highest for s in streams)
    narrowest = integer_type(np.dtype("i1" if lowest < 0 else "u1"), lowest, highest)
    return Field(name, narrowest or np.dtype("<i8"), first.scale, first.offset)
