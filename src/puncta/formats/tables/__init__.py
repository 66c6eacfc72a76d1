"""Text tables: XYZ, PTS, PTX, CSV and their kin. Arrow is slow to load, so it waits for a file."""

from dataclasses import replace
from typing import BinaryIO

from puncta.cloud import Layout
from puncta.formats.columns import Lose
from puncta.formats.content import Content
from puncta.formats.reader import Reader
from puncta.formats.source import Source
from puncta.formats.tables.notes import Notes, layout_of

__all__ = ["columns_of", "export", "is_organised", "layout_of", "open_reader", "suits", "write"]


def open_reader(source: Source) -> Reader:
    from puncta.formats.tables import reading

    return reading.open_reader(source)


def columns_of(layout: Layout) -> tuple[str, ...]:
    return tuple(Notes.parse(layout.notes).names)


def is_organised(layout: Layout) -> bool:
    return layout.format == "ptx" and Notes.parse(layout.notes).is_grid


def unorganised(layout: Layout) -> Layout:
    return replace(layout, notes=replace(Notes.parse(layout.notes), is_grid=False).pack())


def suits(layout: Layout, count: int) -> bool:
    return True


def export(layout: Layout, content: Content, lose: Lose) -> Content:
    from puncta.formats.tables import conversion

    return conversion.export(layout, content, lose)


def write(file: BinaryIO, layout: Layout | None, content: Content, lose: Lose) -> None:
    from puncta.formats.tables.conversion import as_table
    from puncta.formats.tables.writing import write_under

    if layout is None:
        write_under(file, *as_table(content, lose))
    else:
        write_under(file, layout.head, Notes.parse(layout.notes), content.flattened())
