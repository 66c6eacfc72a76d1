"""Frees a layout from its points' number and order, for a cloud whose points are to be replaced."""

from dataclasses import replace

from puncta import formats
from puncta.cloud import Layout
from puncta.formats.pcd_header import header_of
from puncta.formats.ply_header import split_head
from puncta.formats.ply_references import grid_of, order_is_fixed, refers_to_points
from puncta.formats.source import words_of

GRID_NOTES = ([b"obj_info", b"num_cols"], [b"obj_info", b"num_rows"])


def untied(layout: Layout | None) -> tuple[Layout | None, str]:
    """The layout without what ties it, and the name of that, if any. The tail goes with it."""
    if layout and layout.format == "pcd" and (grid := (pcd := header_of(layout.head)).grid):
        head, lost = pcd.rewritten(pcd.columns, 0), f"organised shape, {grid[0]} by {grid[1]}"
    elif layout and layout.format == "ply" and _is_tied(layout.head):
        head, lost = _untied_ply(layout.head)
    elif layout and formats.order_is_fixed(layout):
        return formats.unorganised(layout), "organised shape, or what names points by their index"
    else:
        return layout, ""
    return replace(layout, head=head), lost


def without_tail(layout: Layout | None) -> Layout | None:
    if layout and layout.format == "ply" and any(e.count for e in split_head(layout.head)[0].after):
        return replace(layout, head=_untied_ply(layout.head)[0])
    return layout and formats.tailless(layout)


def _is_tied(head: bytes) -> bool:
    return order_is_fixed(head) or refers_to_points(head)


def _untied_ply(head: bytes) -> tuple[bytes, str]:
    header, _ = split_head(head)
    others = header.before + header.after
    dropped = {line for other in others for line in (other.line, *other.column_lines)}
    lines = [
        line
        for number, line in enumerate(header.lines)
        if number not in dropped and words_of(line)[:2] not in GRID_NOTES
    ]
    lost = [f"{other.name!r} element" for other in header.others]
    if grid := grid_of(header):
        lost.insert(0, f"organised shape, {grid[0]} by {grid[1]}")
    return b"".join(lines), lost[0] if lost else "indices of points"
