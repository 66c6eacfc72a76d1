"""Point cloud files, read and written run by run, gzipped or not.

A format is a module with four functions: `open_reader`; `write`; `suits`, which says whether a
layout can be written again; and `export`, which frees content from a layout that cannot. It may add
`layout_of`, `columns_of`, `is_organised`, `unorganised` and `tailless`, which the functions here
describe.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, NamedTuple

import numpy as np

from puncta.cloud import Cloud, Layout, Triple, frame_of, packed, position_fields
from puncta.errors import FormatError, SettingsError, blaming
from puncta.formats import pcd, ply_references
from puncta.formats.content import Content
from puncta.formats.reader import Reader
from puncta.formats.source import (
    Source,
    StrPath,
    blocks_of,
    is_gzipped,
    most_bytes_in,
    open_source,
)

__all__ = [
    "Reader",
    "clouds_in",
    "columns_of",
    "files_in",
    "format_of",
    "frame_of",
    "is_copc",
    "layout_of",
    "open_reader",
    "open_source",
    "order_is_fixed",
    "read",
    "reader_for",
    "refers_to_points",
    "renumber",
    "suffix_named",
    "suffix_of",
    "tailless",
    "unorganised",
    "write",
]


Columns = tuple[str, ...] | None
"""Names for the columns of a file that has none, or in place of its own."""


class Format(NamedTuple):
    suffix: str
    package: str

    @property
    def module(self) -> ModuleType:
        """Loaded on first use, so that a run pays for its own formats alone."""
        return import_module(f"{__name__}.{self.package}")


TEXT_FORMATS = ("xyz", "xyzi", "xyzn", "xyzrgb", "pts", "ptx", "csv", "tsv", "txt", "asc")
ANY_TEXT = ("csv", "tsv", "txt", "asc")
FORMATS = {
    "ply": Format(".ply", "ply"),
    "pcd": Format(".pcd", "pcd"),
    "kitti": Format(".bin", "kitti"),
    "las": Format(".las", "las"),
    "copc": Format(".copc.laz", "las"),
    "laz": Format(".laz", "las"),
    "e57": Format(".e57", "e57"),
    **{name: Format(f".{name}", "tables") for name in TEXT_FORMATS},
    "npy": Format(".npy", "arrays"),
    "npz": Format(".npz", "arrays"),
}
HOLD_A_SYSTEM = ("ply", "pcd", "las", "e57")
"""The packages that have a place for a coordinate system."""
READ_AS = {"copc": "laz"}
"""The name promises COPC when writing. When reading, the content tells."""


def format_of(path: StrPath) -> str:
    """The format that the suffix names, in any letter case and less any `.gz`."""
    name = Path(path).stem if is_gzipped(path) else Path(path).name
    for format, known in FORMATS.items():
        if name.lower().endswith(known.suffix):
            return format
    suffixes = ", ".join(known.suffix for known in FORMATS.values())
    raise FormatError(f"{path}: unknown format: the name must end in one of {suffixes}")


def suffix_of(format: str) -> str:
    return _known(format).suffix


def suffix_named(name: str) -> str:
    """Of a format that a user names, by its suffix or otherwise."""
    bare = name.lower().removeprefix(".")
    return suffix_of("kitti" if bare == "bin" else bare)


def _known(format: str) -> Format:
    if format not in FORMATS:
        raise FormatError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    return FORMATS[format]


def layout_of(format: str, head: bytes, notes: str) -> Layout:
    """A layout from the parts of it that are stored."""
    return getattr(_known(format).module, "layout_of", Layout)(format, head, notes)


def columns_of(layout: Layout | None) -> Columns:
    """The names under which the source is read to this layout again."""
    named = layout and getattr(_known(layout.format).module, "columns_of", None)
    return named(layout) if named else None


@contextmanager
def open_reader(path: StrPath, columns: Columns = None) -> Iterator[Reader]:
    format_of(path)
    with open_source(path) as file:
        source = Source(blocks_of(file), str(path), most_bytes_in(path))
        source.file = file if file.seekable() else None
        yield _reader_of(source, columns)


def clouds_in(folder: Path) -> list[Path]:
    """The point cloud files in and below a folder. Notes and tables without positions are not."""

    def is_cloud(path: Path) -> bool:
        try:
            if format_of(path) not in ANY_TEXT:
                return True
            with open_reader(path) as reader:
                return bool(position_fields(reader.dtype))
        except FormatError:
            return False

    return [path for path in files_in(folder) if is_cloud(path)]


def files_in(folder: Path) -> list[Path]:
    """In and below it, but for the hidden ones that systems leave beside a user's."""

    def refuse(error: OSError) -> None:
        raise error

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def reader_for(file: BinaryIO, name: str, columns: Columns = None) -> Reader:
    """A reader of an open, gunzipped stream, which need not seek. `name` gives the format."""
    return _reader_of(Source(blocks_of(file), name), columns)


def _reader_of(source: Source, columns: Columns) -> Reader:
    format = format_of(source.name)
    source.format = READ_AS.get(format, format)
    source.columns = columns
    if columns and not hasattr(FORMATS[format].module, "columns_of"):
        raise source.error(f"a {format.upper()} file names its own fields: drop --columns")
    with blaming(source.name, FormatError):
        reader = FORMATS[format].module.open_reader(source)
    reader.source = source
    return reader


def read(path: StrPath, columns: Columns = None) -> Cloud:
    with open_reader(path, columns) as reader:
        records = next(reader.runs(max(reader.count, 1)), np.empty(0, reader.dtype))
        return Cloud.from_records(records, reader.layout, b"".join(reader.tail()))


def write(
    file: BinaryIO,
    format: str,
    layout: Layout | None,
    dtype: np.dtype,
    count: int,
    runs: Iterable[np.ndarray],
    tail_blocks: Iterable[bytes],
    allow_loss: bool = False,
    steps: Triple | None = None,
) -> None:
    """Write `count` records in their own layout if it is of this format, or else as plain binary.

    `steps` are those that the stored positions were rounded to.
    The tail is asked for after the runs. An error may leave part of the file written.
    """

    def lose(what: str) -> None:
        if not allow_loss:
            raise FormatError(
                f"the {format.upper()} file cannot hold {what}: "
                "pass --allow-loss to write it without"
            )

    target = _known(format).module
    runs = _counted(runs, packed(dtype), count)
    content = Content(packed(dtype), count, runs, tail_blocks, format=format, steps=steps)
    if layout is None:
        content = content.detached((), lose)
    elif not (_carries_over(layout, format) and target.suits(layout, count)):
        content = _known(layout.format).module.export(layout, content, lose)
        layout = None
    if content.system and FORMATS[format].package not in HOLD_A_SYSTEM:
        lose("the coordinate system")
    target.write(file, layout, content, lose)


def _carries_over(layout: Layout, format: str) -> bool:
    packages = {_known(name).package for name in (layout.format, format)}
    return layout.format == format or packages == {"las"}


def _counted(runs: Iterable[np.ndarray], dtype: np.dtype, count: int) -> Iterator[np.ndarray]:
    """The runs, checked against the header that is written before them."""
    done = 0
    for run in runs:
        done += len(run)
        if done > count:
            break
        yield run if run.dtype == dtype else run[list(dtype.names or ())].astype(dtype)
    if done != count:
        raise SettingsError(f"{count:,} points were announced, but {done:,} were given to write")


def is_copc(layout: Layout | None) -> bool:
    return (
        layout is not None
        and _known(layout.format).package == "las"
        and _known(layout.format).module.is_copc(layout)
    )


def order_is_fixed(layout: Layout | None) -> bool:
    """Whether the points must keep their order: a grid, or references that cannot be renumbered."""
    match layout:
        case Layout("ply", head):
            return ply_references.order_is_fixed(head)
        case Layout("pcd", head):
            return pcd.order_is_fixed(head)
        case Layout(format) if hasattr(module := _known(format).module, "is_organised"):
            return module.is_organised(layout)
    return False


def unorganised(layout: Layout) -> Layout:
    """For a format that has `is_organised`: the layout without what ties the points' order."""
    return _known(layout.format).module.unorganised(layout)


def tailless(layout: Layout) -> Layout:
    """For a format whose head may call for a tail: the layout without what was there."""
    return getattr(_known(layout.format).module, "tailless", lambda same: same)(layout)


def refers_to_points(layout: Layout | None) -> bool:
    """Whether the file has faces, or anything else that may name points by their index."""
    if layout is None or layout.format != "ply":
        return False
    return ply_references.refers_to_points(layout.head)


def renumber(
    layout: Layout, tail_blocks: Iterable[bytes], new_index: np.ndarray
) -> Iterator[bytes]:
    """The tail once each point `old` has moved to `new_index[old]`."""
    if order_is_fixed(layout):
        raise FormatError(f"the points of this {layout.format.upper()} file must keep their order")
    if not refers_to_points(layout):
        return iter(tail_blocks)
    return ply_references.renumber(layout.head, tail_blocks, new_index)
