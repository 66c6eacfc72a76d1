"""Keeps a few tiles in flight, so that every thread has work and memory stays bounded."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from threading import Event
from typing import Self, TypeVar

from puncta.codec.settings import check_threads
from puncta.workers import Workers

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[int, int], None]
"""Told the points done so far, and how many there are."""


class Pipeline:
    """A tile's driver mostly waits for its tasks on `workers`, so drivers have their own pool."""

    def __init__(self, threads: int | None, progress: Progress | None = None) -> None:
        check_threads(threads)
        self.workers = Workers(threads)
        self.progress: Progress = progress or (lambda done, total: None)
        self.closed = Event()
        self._drivers = Workers(self.workers.threads // 2 + 1)

    def drive(self, driver: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, from a task that hands its work to `workers`."""
        return _ahead(self._drivers, driver, items)

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, from a task that does its own work."""
        return _ahead(self.workers, task, items)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.closed.set()
        # Workers stop first: after an error, that cuts short the drivers that still run.
        with self._drivers, self.workers:
            pass


def _ahead(
    pool: Workers, task: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(task, item))
        if len(pending) > pool.threads:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
