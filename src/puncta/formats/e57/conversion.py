"""From an E57 file's scans to one cloud in real units, and from any fields to a new scan."""

import re
import uuid
from dataclasses import replace
from functools import partial
from html import escape

import numpy as np

from puncta.cloud import AXES, Layout, position_fields
from puncta.errors import FormatError
from puncta.formats import colour
from puncta.formats.columns import Lose, stored_type, unique_names
from puncta.formats.content import CRS_COMMENT, Content, Fields, holds
from puncta.formats.e57.contents import (
    CARTESIAN,
    GRID,
    OUR_NAMES,
    OWN_PREFIX,
    SPHERICAL,
    Contents,
    Field,
)
from puncta.formats.seal import Seal

STANDARD = (
    *SPHERICAL,
    *GRID,
    *("intensity", "timeStamp", "returnIndex", "returnCount"),
    *("cartesianInvalidState", "sphericalInvalidState"),
    *("isIntensityInvalid", "isColorInvalid", "isTimeStampInvalid"),
)
PATHS = (
    {path.lower(): path for path in STANDARD}
    | {name: path for path, name in OUR_NAMES.items()}
    | {f"normal_{axis}": f"nor:normal{axis.upper()}" for axis in AXES}
)
XML = """<?xml version="1.0" encoding="UTF-8"?>
<e57Root type="Structure" xmlns="http://www.astm.org/COMMIT/E57/2010-e57-v1.0" \
xmlns:nor="http://www.libe57.org/E57_EXT_surface_normals.txt" xmlns:puncta="urn:puncta:fields">
<formatName type="String"><![CDATA[ASTM E57 3D Imaging Data File]]></formatName>
<guid type="String"><![CDATA[{{{file}}}]]></guid>
<versionMajor type="Integer">1</versionMajor>
<versionMinor type="Integer">0</versionMinor>
<coordinateMetadata type="String">{system}</coordinateMetadata>
<data3D type="Vector" allowHeterogeneousChildren="1">
<vectorChild type="Structure">
<guid type="String"><![CDATA[{{{scan}}}]]></guid>
{limits}<points type="CompressedVector" fileOffset="0" recordCount="0">
<prototype type="Structure">
{prototype}</prototype>
<codecs type="Vector" allowHeterogeneousChildren="1"/>
</points>
</vectorChild>
</data3D>
<images2D type="Vector" allowHeterogeneousChildren="1"/>
</e57Root>
"""


def export(layout: Layout, content: Content, lose: Lose) -> Content:
    contents = Contents(layout.head)
    if any(element.kind == "Blob" for element in contents.attachments):
        lose("the images")
    content = content.placed(layout)
    for path, field in contents.fields.items():
        if path not in CARTESIAN and field.name in content.names and field[2:] != (1, 0):
            content = content.converted([field.name], partial(_real, field))
    system = contents.document.root.find("coordinateMetadata")
    comments = [CRS_COMMENT + system.text.encode()] if system and system.text.strip() else []
    return colour.narrowed(replace(content, tail=()).held()).detached(comments, lose)


@np.errstate(all="ignore")
def _real(field: Field, run: np.ndarray) -> Fields:
    return {field.name: field.real(run)}


def as_one_scan(content: Content, lose: Lose) -> tuple[Contents, Content]:
    """Fields that the standard lacks go into an extension, from which they come back."""
    if (positions := position_fields(content.dtype)) is None:
        raise FormatError("an E57 file needs the fields x, y and z")
    content = colour.renamed(content.with_colour_unpacked()).flattened().held()
    paths, seal = _paths(content.names, positions, lose), Seal()
    for run in content.runs:
        seal.add(run)
    prototype = [_declared(content, name, path, lose) for name, path in paths.items()]
    names = {path: name for name, path in paths.items()}
    words = content.system.decode(errors="replace")
    file_id = uuid.uuid5(uuid.NAMESPACE_OID, seal.pack().hex())
    xml = XML.format(
        file=file_id,
        scan=uuid.uuid5(file_id, "scan"),
        system=escape("".join(filter(str.isprintable, words))),
        limits=_limits(content, names, "intensityLimits", ["intensity"])
        + _limits(content, names, "colorLimits", ["colorRed", "colorGreen", "colorBlue"]),
        prototype="".join(prototype),
    )
    contents = Contents(xml.encode())

    def renamed(run: np.ndarray) -> np.ndarray:
        records = np.empty(len(run), contents.dtype)
        for name, path in paths.items():
            records[contents.fields[path].name] = run[name]
        return records

    return contents, replace(content, dtype=contents.dtype, runs=map(renamed, content.runs))


def _paths(names: tuple[str, ...], positions: tuple[str, ...], lose: Lose) -> dict[str, str]:
    paths = dict(zip(positions, CARTESIAN, strict=True))
    for name in (name for name in names if name not in positions):
        if (path := PATHS.get(name.lower())) is None or path in paths.values():
            word = re.sub(r"[^A-Za-z0-9_.-]|^(?=[0-9.-])", "_", name)
            if word != name:
                lose(f"the field name {name!r}")
            path = OWN_PREFIX + word
        paths[name] = path
    return dict(zip(paths, unique_names([*paths.values()]), strict=True))


def _declared(content: Content, name: str, path: str, lose: Lose) -> str:
    dtype = stored_type(content.dtype[name])
    if dtype.kind != "f" and path in CARTESIAN:  # readers expect floats
        if not all(holds("f8", run[name]) for run in content.runs):
            lose(f"the precision of {name!r}")
        dtype = np.dtype("f4" if dtype.itemsize <= 2 else "f8")
    elif dtype == np.uint64:
        dtype = np.dtype("i8" if all(holds("i8", run[name]) for run in content.runs) else "f8")
        if dtype.kind == "f":
            lose(f"the precision of {name!r}")
    if dtype.kind == "f":
        return f'<{path} type="Float" precision="{"single" if dtype == "f4" else "double"}"/>\n'
    limits = np.iinfo(dtype)
    return f'<{path} type="Integer" minimum="{limits.min}" maximum="{limits.max}"/>\n'


def _limits(content: Content, names: dict[str, str], title: str, paths: list[str]) -> str:
    """Readers scale colour and intensity by these."""
    if not set(paths) <= names.keys():
        return ""
    low, high = content.extent(*(names[path] for path in paths))
    low, high = min(low, 0.0), max(high, 1.0)
    is_float = content.dtype[names[paths[0]]].kind == "f"
    if len(paths) > 1 and (high > 1 or not is_float):
        high = max(high, 255.0 if high <= 255 else 65535.0)
    kind, number = ("Float", float) if is_float or high - low >= 2**53 else ("Integer", int)
    lines = (
        f'<{path}{end} type="{kind}">{number(value)!r}</{path}{end}>\n'
        for path in paths
        for end, value in (("Minimum", low), ("Maximum", high))
    )
    return f'<{title} type="Structure">\n{"".join(lines)}</{title}>\n'
