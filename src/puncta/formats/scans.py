"""Files of several scans, each in its scanner's own frame. A field says whose each point is."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO

import numpy as np

from puncta.cloud import Placement
from puncta.errors import FormatError

SCAN = "scan"
IDENTITY = np.eye(4, 3)
"""A pose is where the three axes point, and then the origin."""

Local = Callable[[int, np.ndarray], np.ndarray]
"""From a scan's number and some of its records to their positions in its own frame."""


def scan_field(scans: int) -> list[tuple[str, np.dtype]]:
    return [(SCAN, np.min_scalar_type(scans - 1))] if scans > 1 else []


def rows_by_scan(records: np.ndarray, scans: int) -> Iterator[tuple[int, np.ndarray | slice]]:
    if scans <= 1:
        yield 0, slice(None)
        return
    if SCAN not in (records.dtype.names or ()) or (records[SCAN] >= scans).any():
        raise FormatError(f"the field {SCAN!r} must say which of {scans} scans each point is from")
    order = np.argsort(records[SCAN], kind="stable")
    numbers, starts = np.unique(records[SCAN][order], return_index=True)
    yield from zip(numbers.tolist(), np.split(order, starts[1:]), strict=False)


def placement_of(fields: tuple[str, ...], poses: Sequence[np.ndarray], local: Local) -> Placement:
    is_one_frame = all(np.array_equal(pose, poses[0]) for pose in poses)
    fields += tuple(name for name, _ in scan_field(len(poses)))
    return Placement(fields, partial(_placed, poses, local), is_one_frame)


@np.errstate(all="ignore")
def _placed(poses: Sequence[np.ndarray], local: Local, records: np.ndarray) -> np.ndarray:
    positions = np.empty((len(records), 3))
    for number, rows in rows_by_scan(records, len(poses)):
        own, pose = local(number, records[rows]), poses[number]
        if not np.array_equal(pose, IDENTITY):
            own = own[:, :1] * pose[0] + own[:, 1:2] * pose[1] + own[:, 2:] * pose[2] + pose[3]
        positions[rows] = own
    return positions


class Sorted:
    """Records in scratch space, to be taken scan by scan, each in the order in which they came."""

    def __init__(
        self, runs: Iterable[np.ndarray], dtype: np.dtype, scans: int, spool: IO[bytes]
    ) -> None:
        self._spool, self._dtype = spool, dtype
        self._pieces: list[list[tuple[int, int]]] = [[] for _ in range(max(scans, 1))]
        for run in filter(len, runs):
            for number, rows in rows_by_scan(run, scans):
                self._pieces[number].append((spool.tell(), spool.write(run[rows].tobytes())))

    def count(self, scan: int) -> int:
        return sum(size for _, size in self._pieces[scan]) // self._dtype.itemsize

    def runs(self, scan: int) -> Iterator[np.ndarray]:
        for start, size in self._pieces[scan]:
            self._spool.seek(start)
            yield np.frombuffer(self._spool.read(size), self._dtype)
