"""A LAS file's coordinate system, as WKT or GeoTIFF keys: its units and its name."""

import re
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from puncta.cloud import DEGREES
from puncta.formats.las.header import Head, Key

PROJECTION = b"LASF_Projection"
WKT, OLD_WKT, GEO_KEYS = (PROJECTION, 2112), (b"liblas", 2112), (PROJECTION, 34735)
LONGEST_WKT, FULL_TURN = 1 << 16, 360

MODEL, GEOGRAPHIC_CODE, PROJECTED_CODE, VERTICAL_CODE = 1024, 2048, 3072, 4096
LINEAR_UNIT, VERTICAL_UNIT = 3076, 4099
PROJECTED_MODEL, GEOGRAPHIC_MODEL, USER_DEFINED = 1, 2, 32767
USUALLY_GEOGRAPHIC = range(4000, 5000)
UNIT_CODES = {9001: "metres", 9002: "feet", 9003: "US survey feet"}
UNIT_SIZES = {1.0: "metres", 0.3048: "feet", 0.3048006: "US survey feet", 0.0174533: DEGREES}
HORIZONTAL = {
    *("PROJCS", "GEOGCS", "GEOCCS", "LOCAL_CS", "PROJCRS", "GEOGCRS", "GEODCRS", "ENGCRS"),
    *("PROJECTEDCRS", "GEOGRAPHICCRS", "GEODETICCRS", "ENGINEERINGCRS"),
}
VERTICAL = {"VERT_CS", "VERTCS", "VERTCRS", "VERTICALCRS"}


class Node(NamedTuple):
    keyword: str
    words: list[str]
    children: list["Node"]

    def outermost(self, keywords: set[str]) -> Iterator["Node"]:
        waiting = [self]
        while waiting:
            node = waiting.pop()
            if node.keyword in keywords:
                yield node
            else:
                waiting += reversed(node.children)


def units_of(head: Head, records: Mapping[Key, bytes]) -> tuple[str, str]:
    """Across and upward. Each is empty where the file does not say."""
    tree, keys = _parse(wkt_of(records)), _geo_keys(records)
    across, up = (_unit_of(next(tree.outermost(kind), None)) for kind in (HORIZONTAL, VERTICAL))
    if not across and _is_geographic(keys):
        across = DEGREES
    across = across or UNIT_CODES.get(keys.get(LINEAR_UNIT, 0), "")
    if not across and _looks_geographic(head):
        across = DEGREES
    return across, up or UNIT_CODES.get(keys.get(VERTICAL_UNIT, 0), "")


def wkt_of(records: Mapping[Key, bytes]) -> bytes:
    return records.get(WKT, records.get(OLD_WKT, b"")).split(b"\0")[0].strip()


def name_of(records: Mapping[Key, bytes]) -> bytes:
    """The system as WKT, or else as EPSG codes. Empty if the file has neither."""
    keys = _geo_keys(records)
    across = GEOGRAPHIC_CODE if _is_geographic(keys) else PROJECTED_CODE
    if (wkt := wkt_of(records)) or not _is_code(keys, across):
        return wkt
    upward = b"+%d" % keys[VERTICAL_CODE] if _is_code(keys, VERTICAL_CODE) else b""
    return b"EPSG:%d%s" % (keys[across], upward)


def has_keys(records: Mapping[Key, bytes]) -> bool:
    return any(map(_geo_keys(records).get, (GEOGRAPHIC_CODE, PROJECTED_CODE, VERTICAL_CODE)))


def keys_for(name: bytes, may_be_degrees: bool) -> bytes:
    """GeoTIFF keys for EPSG codes, if the number and the coordinates agree on the kind."""
    if not (found := re.fullmatch(rb"EPSG:(\d{4,5})(?:\+(\d{4,5}))?", name.upper())):
        return b""
    across, upward = map(int, found.groups(0))
    if max(across, upward) >= USER_DEFINED or may_be_degrees != (across in USUALLY_GEOGRAPHIC):
        return b""
    keys = {MODEL: PROJECTED_MODEL, PROJECTED_CODE: across}
    if may_be_degrees:
        keys = {MODEL: GEOGRAPHIC_MODEL, GEOGRAPHIC_CODE: across}
    keys |= {VERTICAL_CODE: upward} if upward else {}
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    return np.array(rows, "<u2").tobytes()


def _is_geographic(keys: dict[int, int]) -> bool:
    if not keys.get(MODEL):
        return _is_code(keys, GEOGRAPHIC_CODE) and not keys.keys() & {PROJECTED_CODE, LINEAR_UNIT}
    return keys[MODEL] == GEOGRAPHIC_MODEL and not _is_code(keys, PROJECTED_CODE)


def _is_code(keys: dict[int, int], key: int) -> bool:
    return 0 < keys.get(key, 0) < USER_DEFINED


def _geo_keys(records: Mapping[Key, bytes]) -> dict[int, int]:
    data = records.get(GEO_KEYS, b"")
    entries = struct.iter_unpack("<4H", data[8 : len(data) - len(data) % 8])
    return {key: value for key, elsewhere, _, value in entries if not elsewhere}


def _looks_geographic(head: Head) -> bool:
    """Steps across that are far finer than the step upward, within the range of degrees."""
    (x, y, z), bounds = head.public["scale"].tolist(), head.public["highest_and_lowest"]
    return bool(0 < max(x, y) <= min(1e-6, z / 1000) and (np.abs(bounds[:2]) <= FULL_TURN).all())


def _parse(wkt: bytes) -> Node:
    stack = [Node("", [], [])]
    text = wkt[:LONGEST_WKT].decode(errors="replace")
    for word, opens, closes in re.findall(r'("[^"]*"?|[^\s,"\[\]()]+)\s*([\[(])?|([\])])', text):
        if opens:
            stack[-1].children.append(node := Node(word.upper(), [], []))
            stack.append(node)
        elif word:
            stack[-1].words.append(word.strip('"'))
        elif closes and len(stack) > 1:
            stack.pop()
    return stack[0]


def _unit_of(system: Node | None) -> str:
    children = system.children if system else []
    of_axes = [node for axis in children if axis.keyword == "AXIS" for node in axis.children]
    for node in children + of_axes:
        if node.keyword.endswith("UNIT") and len(node.words) > 1:
            try:
                unit = UNIT_SIZES.get(round(float(node.words[1]), 7), "")
            except ValueError:
                break
            # Some writers give a foot the size 1.
            is_named_feet = re.search("foot|feet|ft", node.words[0].lower())
            return "" if is_named_feet and "feet" not in unit else unit
    return ""
