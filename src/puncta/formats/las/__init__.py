"""LAS 1.0 to 1.4, LAZ and COPC. The records are the file's own: integer positions, packed bits."""

from typing import BinaryIO

from puncta.cloud import Layout
from puncta.formats.columns import Lose
from puncta.formats.content import Content
from puncta.formats.las.conversion import export, plain_fields, under_new_head
from puncta.formats.las.copc import is_copc
from puncta.formats.las.header import Head
from puncta.formats.las.reading import layout_of, open_reader
from puncta.formats.las.records import record_type

__all__ = ["export", "is_copc", "layout_of", "open_reader", "suits", "write"]


def suits(layout: Layout, count: int) -> bool:
    return True


def write(file: BinaryIO, layout: Layout | None, content: Content, lose: Lose) -> None:
    from puncta.formats.las.writing import write_under  # loads lazrs

    if layout is None:
        layout, content = under_new_head(content, lose, None)
    elif not content.fits_in(record_type(Head.parse(layout.head))):
        layout, content = under_new_head(plain_fields(layout, content), lose, layout)
    write_under(file, layout, content)
