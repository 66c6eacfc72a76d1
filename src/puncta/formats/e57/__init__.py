"""E57 (ASTM E2807): scans with poses, and images. All scans become one run of records."""

from dataclasses import replace
from typing import BinaryIO

from puncta.cloud import Layout
from puncta.formats.columns import Lose
from puncta.formats.content import Content
from puncta.formats.e57.contents import Contents
from puncta.formats.e57.conversion import as_one_scan, export
from puncta.formats.e57.reading import layout_of, open_reader
from puncta.formats.e57.writing import write_under

__all__ = ["export", "is_organised", "layout_of", "open_reader", "suits", "write"]


def is_organised(layout: Layout) -> bool:
    return Contents(layout.head).is_organised


def unorganised(layout: Layout) -> Layout:
    """The same, so that the images in the tail stay. The writer drops groups that are untrue."""
    return layout


def tailless(layout: Layout) -> Layout:
    contents = Contents(layout.head)
    document, attached = contents.document, set(contents.attachments)
    parents = [document.root, *(scan.element for scan in contents.scans)]
    for element in (child for parent in parents for child in parent.children):
        if element.name != "data3D" and not attached.isdisjoint([element, *element.walk()]):
            document.replace(element, "")
    return replace(layout, head=document.pack())


def suits(layout: Layout, count: int) -> bool:
    return not count or bool(Contents(layout.head).scans)


def write(file: BinaryIO, layout: Layout | None, content: Content, lose: Lose) -> None:
    if layout and content.fits_in((contents := Contents(layout.head)).dtype):
        write_under(file, contents, content)
    else:
        write_under(file, *as_one_scan(export(layout, content, lose) if layout else content, lose))
