"""All that a text table's writer needs beside the lines above its first row."""

import json
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Self

import numpy as np

from puncta.cloud import AXES, DEGREES, Frame, Layout
from puncta.errors import FormatError
from puncta.formats.scans import IDENTITY, placement_of

SEPARATORS = (";", "\t", "|", ",", " ")
PTX_LINES = 10


@dataclass
class Notes:
    """Text from the file is held as Latin-1, which gives any bytes back."""

    names: list[str]
    separator: str = " "
    decimal: str = "."
    ending: str = "\n"
    """What follows each row's last value."""
    names_line: int = -1
    count_line: int = -1
    """These two are lines of the head, if it has them."""
    in_degrees: bool = False
    is_grid: bool = False
    styles: dict[str, str] = field(default_factory=dict)
    blanks: dict[str, str] = field(default_factory=dict)
    """What a column has for a missing value."""
    labels: dict[str, list[str]] = field(default_factory=dict)
    """The records hold a place in the list for each word of a column that is not of numbers."""
    scans: list[str] = field(default_factory=list)
    """The lines that open each scan of a PTS or PTX file."""
    remarks: list[tuple[int, str]] = field(default_factory=list)
    """Other lines among the rows, each after so many of them."""

    def pack(self) -> str:
        usual = asdict(Notes([]))
        unusual = {name: value for name, value in vars(self).items() if value != usual[name]}
        return json.dumps(unusual, separators=(",", ":"))

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            notes = cls(**json.loads(text))
            notes._check()
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise FormatError("the notes on the table are damaged") from None
        return notes

    def _check(self) -> None:
        words = [self.ending, *self.blanks.values(), *self.styles.values(), *self.scans]
        words += [text for _, text in self.remarks]
        "".join([*words, *map("".join, self.labels.values())]).encode("latin-1")
        "".join(self.names)
        numbers = [self.names_line, self.count_line, *(row for row, _ in self.remarks)]
        if self.separator not in SEPARATORS or {*map(type, numbers)} != {int}:
            raise ValueError


def layout_of(format: str, head: bytes, packed: str) -> Layout:
    notes = Notes.parse(packed)
    frame = Frame(units=(DEGREES, DEGREES, "")) if notes.in_degrees else Frame()
    poses = [_pose_in(text) if format == "ptx" else IDENTITY for text in notes.scans]
    placement = None
    is_posed = len(poses) > 1 or not all(np.array_equal(pose, IDENTITY) for pose in poses)
    if is_posed and set(AXES) <= set(notes.names):
        placement = placement_of(AXES, poses, partial(_local, format))
    labels = {name: [*map(_meaning_of, cells)] for name, cells in notes.labels.items()}
    return Layout(format, head, packed, frame, placement=placement, labels=labels)


def _meaning_of(cell: str) -> str:
    text = cell.encode("latin-1").decode(errors="replace").strip()
    is_quoted = len(text) > 1 and text[0] == text[-1] == '"'
    return text[1:-1].replace('""', '"') if is_quoted else text


def _pose_in(text: str) -> np.ndarray:
    """The last four of a PTX scan's ten opening lines are its matrix."""
    try:
        rows = [line.replace(",", ".").split() for line in text.split("\n")[PTX_LINES - 4 : -1]]
        return np.array(rows, np.float64).reshape(4, 4)[:, :3]
    except ValueError:
        raise FormatError("a PTX scan must open with its size, position, axes and matrix") from None


def _local(format: str, scan: int, records: np.ndarray) -> np.ndarray:
    positions = np.stack([records[axis] for axis in AXES], axis=1).astype(np.float64)
    if format == "ptx":
        positions[~positions.any(axis=1)] = np.nan  # a beam that never came back
    return positions
