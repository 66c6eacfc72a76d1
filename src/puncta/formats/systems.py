"""The units of a coordinate system that is given as text: WKT, or an EPSG code."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from puncta.cloud import DEGREES, Frame, Layout
from puncta.formats.content import CRS_COMMENT

LONGEST_WKT = 1 << 16
COMMON_IN_DEGREES = (b"EPSG:4326", b"EPSG:4979", b"EPSG:4269", b"EPSG:4258")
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


def units_in(system: bytes) -> tuple[str, str]:
    """Across and upward. Each is empty where the text does not say."""
    if system.upper().partition(b"+")[0] in COMMON_IN_DEGREES:
        return DEGREES, ""
    tree = _parse(system)
    across, up = (_unit_of(next(tree.outermost(kind), None)) for kind in (HORIZONTAL, VERTICAL))
    return across, up


def layout_of(format: str, head: bytes, notes: str = "") -> Layout:
    """Of a PLY or PCD file, which may have its system in a comment."""
    found = re.search(rb"\n(?:comment|#) %s([^\r\n]*)" % CRS_COMMENT, head)
    across, upward = units_in(found[1].strip() if found else b"")
    return Layout(format, head, notes, Frame(units=(across, across, upward)))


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
