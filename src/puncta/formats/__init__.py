"""Point cloud files, read and written run by run: PLY, PCD and KITTI, gzipped or not."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from os import PathLike
from typing import BinaryIO

import numpy as np

from puncta.cloud import Cloud, Layout
from puncta.formats.reader import Reader

StrPath = str | PathLike[str]


def format_of(path: StrPath) -> str:
    """ "ply", "pcd" or "kitti", by the suffix in any letter case, less any `.gz`."""
    raise NotImplementedError


def suffix_of(format: str) -> str:
    """ ".ply", ".pcd" or ".bin"."""
    raise NotImplementedError


def open_source(path: StrPath) -> BinaryIO:
    """The file's content, gunzipped if its name ends in `.gz`. Close it, or use `with`."""
    raise NotImplementedError


def open_reader(path: StrPath) -> AbstractContextManager[Reader]:
    raise NotImplementedError


def reader_for(file: BinaryIO, name: str) -> Reader:
    """A reader of an open stream, which need not seek. The suffix of `name` gives the format."""
    raise NotImplementedError


def read(path: StrPath) -> Cloud:
    raise NotImplementedError


def write(
    file: BinaryIO,
    format: str,
    layout: Layout | None,
    dtype: np.dtype,
    count: int,
    runs: Iterable[np.ndarray],
    tail_blocks: Iterable[bytes],
    allow_loss: bool = False,
) -> None:
    raise NotImplementedError


def order_is_fixed(layout: Layout | None) -> bool:
    raise NotImplementedError


def refers_to_points(layout: Layout | None) -> bool:
    raise NotImplementedError


def renumber(
    layout: Layout, tail_blocks: Iterable[bytes], new_index: np.ndarray
) -> Iterator[bytes]:
    raise NotImplementedError
