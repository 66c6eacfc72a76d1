"""COPC: a LAZ file whose chunks are the nodes of an octree, with an index of where each lies."""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from puncta.cloud import Frame, Layout
from puncta.formats.las.header import Head
from puncta.formats.las.notes import Notes
from puncta.formats.las.tail import Tail

USER = b"copc"
INFO, HIERARCHY = (USER, 1), (USER, 1000)
CUBE = struct.Struct("<5dQQ")
ROOT_PLACE = struct.calcsize("<5d")
ENTRY = np.dtype(
    [("level", "<i4"), ("cell", "<i4", 3), ("start", "<u8"), ("size", "<i4"), ("points", "<i4")]
)
IS_PAGE = -1
DEEPEST = 31


class Node(NamedTuple):
    """A chunk as it was written. `low` and `high` are in stored units."""

    start: int
    size: int
    points: int
    low: list[int]
    high: list[int]

    @classmethod
    def of(cls, records: np.ndarray, start: int = 0, size: int = 0) -> "Node":
        axes = np.array([records[axis] for axis in "XYZ"], np.int64)
        return cls(start, size, len(records), axes.min(axis=1).tolist(), axes.max(axis=1).tolist())


class Index:
    def __init__(self, layout: Layout, tail: Tail) -> None:
        most_bytes = len(layout.head) + tail.size
        self._info = (Head.parse(layout.head).find(INFO) or b"").ljust(CUBE.size, b"\0")
        *self._centre, self._half, _, self._root, size = CUBE.unpack_from(self._info)
        self._pages: dict[int, np.ndarray] = {}
        waiting = [(self._root, size)]
        while waiting:
            start, size = waiting.pop()
            most_bytes -= max(size, 1)
            if most_bytes < 0 or size < 0 or size % ENTRY.itemsize:
                self._pages = {}
                break
            data = layout.head[start : start + size] or tail.read(start, size)
            self._pages[start] = page = np.frombuffer(bytearray(data.ljust(size, b"\0")), ENTRY)
            waiting += page[page["points"] == IS_PAGE][["start", "size"]].tolist()
        entries = np.concatenate([np.empty(0, ENTRY), *self._pages.values()])
        entries = entries[entries["points"] > 0]
        self._nodes = entries[np.argsort(entries["start"], kind="stable")]

    def lists(self, nodes: Sequence[Node]) -> bool:
        return self._nodes["points"].tolist() == [node.points for node in nodes]

    @np.errstate(all="ignore")
    def cubes(self, frame: Frame) -> np.ndarray:
        """The lowest and the highest corner of each node, in stored units."""
        side = 2 * self._half / (1 << self._nodes["level"].clip(0, DEEPEST).astype(int))[:, None]
        corner = np.array(self._centre) - self._half + self._nodes["cell"] * side
        return np.sort(frame.stored(np.array([corner, corner + side])), axis=0)

    def encloses(self, nodes: Sequence[Node], frame: Frame, slack: np.ndarray | float = 0) -> bool:
        """Whether each node's points lie in its cube. Writers round, so a stored step is spare."""
        low, high = self.cubes(frame)
        ends = np.array([[node.low for node in nodes], [node.high for node in nodes]])
        return bool(((ends >= low - 1 - slack) & (ends <= high + 1 + slack)).all())

    def moved(
        self, head: Head, nodes: Sequence[Node], place_of: Callable[[int], int]
    ) -> dict[int, bytes]:
        """Update the head, and give each page by its new place."""
        root = struct.pack("<Q", place_of(self._root))
        head.put(INFO, self._info[:ROOT_PLACE] + root + self._info[ROOT_PLACE + len(root) :])
        starts, sizes = np.array([node[:2] for node in nodes]).T
        for page in self._pages.values():
            is_node, is_page = page["points"] > 0, page["points"] == IS_PAGE
            numbers = np.searchsorted(self._nodes["start"], page["start"][is_node])
            children = [place_of(start) for start in page["start"][is_page].tolist()]
            page["start"][~is_page], page["size"][~is_page] = 0, 0
            page["start"][is_node], page["size"][is_node] = starts[numbers], sizes[numbers]
            page["start"][is_page] = children
        return {place_of(start): page.tobytes() for start, page in self._pages.items()}


def is_copc(layout: Layout) -> bool:
    head = Head.parse(layout.head)
    is_empty = head.is_compressed and not head.count and bool(head.find(INFO))
    return is_empty or bool(Notes.parse(layout.notes).nodes)


def without_index(head: Head) -> None:
    head.remove(vlr.key for vlr in head.vlrs if vlr.key[0] == USER)
