"""What in a PLY file depends on the order of its points, and how to renumber it."""

from collections.abc import Iterable, Iterator

import numpy as np

from puncta.formats.columns import Column
from puncta.formats.ply_header import Element, Header, split_head
from puncta.formats.source import Source, whole_number, words_of
from puncta.formats.table import read_rows

INDEX_NAMES = {"vertex_indices", "vertex_index", "vertex1", "vertex2"}
# Elements whose other properties (colours, flags, materials) are known to be plain values.
MESH_ELEMENTS = {"face", "edge", "tristrips", "range_grid"}
UNRELATED_ELEMENTS = {"camera", "material"}


def order_is_fixed(head: bytes) -> bool:
    header, _ = split_head(head)
    return grid_of(header) is not None or _has_fixed_references(header)


def refers_to_points(head: bytes) -> bool:
    header, _ = split_head(head)
    return _has_fixed_references(header) or any(map(_index_columns, header.others))


def grid_of(header: Header) -> tuple[int, int] | None:
    """The width and height of an organised cloud, which PCL notes in obj_info lines."""
    notes = {
        words[1]: whole_number(words[2]) or 0
        for words in map(words_of, header.lines)
        if len(words) == 3 and words[0] == b"obj_info"
    }
    width, height = notes.get(b"num_cols", 0), notes.get(b"num_rows", 0)
    is_grid = min(width, height) > 1 and width * height == header.points.count
    return (width, height) if is_grid else None


def _index_columns(element: Element) -> list[Column]:
    return [column for column in element.columns if column.name.lower() in INDEX_NAMES]


def _has_fixed_references(header: Header) -> bool:
    among_points = any(column.is_list for column in _index_columns(header.points))
    return among_points or not all(_can_follow(header, element) for element in header.others)


def _can_follow(header: Header, element: Element) -> bool:
    """Whether the element is still right after the points move and `renumber` has run."""
    if element.name in UNRELATED_ELEMENTS:
        return True
    indices = _index_columns(element)
    if element.name in MESH_ELEMENTS and indices:
        return element in header.after and all(
            column.dtype.kind != "f" and np.iinfo(column.dtype).max >= header.points.count - 1
            for column in indices
        )
    # In an unknown element any integer may be an index, and row i may describe point i.
    has_integers = any(column.dtype.kind != "f" for column in element.columns)
    return not (indices or has_integers or element.count == header.points.count)


def renumber(head: bytes, tail_blocks: Iterable[bytes], new_index: np.ndarray) -> Iterator[bytes]:
    header, _ = split_head(head)
    source = Source(tail_blocks, "the elements after the points")
    source.newline = header.ending[-1:]
    for element in header.after:
        indices = _index_columns(element) if element.name in MESH_ELEMENTS else []
        what = f"{element.name!r} rows"
        for rows in read_rows(source, element.columns, element.count, what, header.is_text):
            changes = {column: _moved(rows.values(column), new_index) for column in indices}
            yield rows.replaced(changes) if changes else rows.raw
    yield from source.rest()


def _moved(indices: np.ndarray, new_index: np.ndarray) -> np.ndarray:
    """Indices of no point, such as the -1 that ends a triangle strip, stay as they are."""
    moved = indices.copy()
    valid = (indices >= 0) & (indices < len(new_index)) & (indices == np.floor(indices))
    moved[valid] = new_index[indices[valid].astype(np.int64)]
    return moved
