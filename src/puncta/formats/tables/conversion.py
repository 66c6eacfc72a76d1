"""From a table to plain fields, and from any fields to a new table."""

from dataclasses import replace
from functools import partial

import numpy as np

from puncta.cloud import AXES, Layout, position_fields
from puncta.errors import FormatError
from puncta.formats import colour
from puncta.formats.columns import Lose
from puncta.formats.content import Content, Fields
from puncta.formats.grids import DECIMAL_SCALES
from puncta.formats.tables.names import BY_FORMAT, COLOUR
from puncta.formats.tables.notes import Notes
from puncta.formats.tables.writing import cell_for

SEPARATORS = {"csv": ",", "tsv": "\t"}
HAVE_HEADERS = ("csv", "tsv", "txt")
PTX_OPENING = "1\n0\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
NO_INTENSITY = {"pts": 0, "ptx": 0.5}


def export(layout: Layout, content: Content, lose: Lose) -> Content:
    notes = Notes.parse(layout.notes)
    if notes.is_grid and any(not text.startswith("1\n") for text in notes.scans):
        lose("the organised shape")
    for name in notes.labels.keys() & set(content.names):
        lose(f"the words of the column {name!r}, which would become numbers")
    lines = layout.head.splitlines()
    titles = [line for n, line in enumerate(lines) if n not in (notes.names_line, notes.count_line)]
    comments = (title.lstrip(b"\xef\xbb\xbf#/ ") for title in titles)
    content = colour.renamed(replace(content, tail=()).placed(layout))
    return content.detached(filter(bytes.strip, comments), lose)


def as_table(content: Content, lose: Lose) -> tuple[bytes, Notes, Content]:
    format, positions = content.format, position_fields(content.dtype)
    content = colour.renamed(content.with_colour_unpacked()).flattened()
    notes = Notes(list(content.names), SEPARATORS.get(format, " "))
    if positions is None and format not in HAVE_HEADERS:
        raise FormatError(f"a {format.upper()} file needs the fields x, y and z")
    if content.frame.is_scaled:
        content = content.held()
        for name, scale in zip(positions or (), content.frame.scale, strict=False):
            content = _without_noise(content, name, scale)
    if format in HAVE_HEADERS:
        cells = [cell_for(name, notes.separator) for name in notes.names]
        for name, cell in zip(notes.names, cells, strict=True):
            if cell.strip(b'"') != name.encode(errors="replace"):
                lose(f"the field name {name!r}")
        return notes.separator.encode().join(cells) + b"\n", notes, content
    others = [name for name in content.names if name not in (positions or ())]
    if format in BY_FORMAT:
        content, others = _as_laid_down(content, others, lose)
    notes.names = [*(positions or ()), *others]
    notes.scans = {"pts": ["0\n"], "ptx": [PTX_OPENING]}.get(format, [])
    return b"", notes, content


def _without_noise(content: Content, name: str, scale: float) -> Content:
    """Scaling makes 637012.2400000001 of 637012.24."""
    coarser = [decimals for decimals, step in enumerate(DECIMAL_SCALES) if step <= abs(scale)]
    for decimals in coarser:
        errors = ((run[name].round(decimals) - run[name], run[name]) for run in content.runs)
        if all((np.abs(error) <= 2 * np.spacing(np.abs(v).max())).all() for error, v in errors):
            return content.converted([name], partial(_rounded, name, decimals))
    return content


def _rounded(name: str, decimals: int, run: np.ndarray) -> Fields:
    return {name: run[name].round(decimals)}


def _as_laid_down(content: Content, others: list[str], lose: Lose) -> tuple[Content, list[str]]:
    """With the columns that the format has, in its order."""
    format = content.format
    usual = {name.lower().replace("normal_", "n"): name for name in reversed(others)}
    possible = usual.keys() | ({"intensity"} if format in NO_INTENSITY else set())
    fitting = [names for names in BY_FORMAT[format] if set(names) <= possible]
    if not fitting:
        raise FormatError(f"a {format.upper()} file needs {', '.join(BY_FORMAT[format][0])}")
    chosen = fitting[-1] if format == "ptx" or usual.keys() & set(fitting[-1]) else ()
    for name in others:
        if name not in (usual.get(wanted) for wanted in chosen):
            lose(f"the field {name!r}")
            content = content.converted([name], lambda run: {})
    if "intensity" in chosen and "intensity" not in usual:
        last = (position_fields(content.dtype) or AXES)[-1]
        content = content.converted([last], partial(_with_intensity, last, NO_INTENSITY[format]))
    elif format == "ptx":
        content = _with_unit_range(content.held(), usual["intensity"], lose)
    if set(COLOUR) <= set(chosen):
        content = (
            colour.as_fractions(content) if format == "xyzrgb" else colour.in_bytes(content, lose)
        )
    return content, [name if name in COLOUR else usual.get(name, name) for name in chosen]


def _with_unit_range(content: Content, name: str, lose: Lose) -> Content:
    """PTX has intensities from 0 to 1."""
    low, high = content.extent(name)
    if content.dtype[name] in (np.uint8, np.uint16):
        low, high = 0.0, float(np.iinfo(content.dtype[name]).max)
    elif low >= 0 and high <= 1:
        return content
    else:
        lose(f"the range of {name!r}")
    return content.converted([name], lambda run: {name: (run[name] - low) / (high - low or 1)})


def _with_intensity(after: str, intensity: float, run: np.ndarray) -> Fields:
    return {after: run[after], "intensity": np.full(len(run), intensity)}
