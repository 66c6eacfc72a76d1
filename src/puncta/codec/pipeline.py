"""Keeps a few tiles in flight, so that every thread has work and memory stays bounded."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from copy import copy
from threading import Event
from typing import TYPE_CHECKING, Self, TypeVar

from puncta.codec.settings import check_threads
from puncta.workers import Workers

if TYPE_CHECKING:
    from puncta.codec.cluster import Cluster

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[int, int], None]
"""Told the work done so far, and how much there is."""


class Pipeline:
    """Three pools, each mostly waiting for the next: for clouds, for tiles, and `workers`."""

    def __init__(
        self, threads: int | None, progress: Progress | None = None, scheduler: str | None = None
    ) -> None:
        check_threads(threads)
        self.cluster: Cluster | None = None
        if scheduler:
            from puncta.codec import cluster

            self.cluster = cluster.Cluster(scheduler)
        self.workers = Workers(threads)
        self.progress: Progress = progress or _ignore
        self.closed = Event()
        in_flight = self.cluster.in_flight if self.cluster else self.workers.threads // 2 + 1
        self._drivers, self._leaders = Workers(in_flight), Workers(in_flight)

    def reporting(self, progress: Progress | None = None) -> Self:
        """The same threads, with their progress told to another, or to nobody."""
        other = copy(self)
        other.progress = progress or _ignore
        return other

    def spread(self, leader: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, from a task that may `drive` others."""
        return _ahead(self._leaders, leader, items)

    def drive(self, driver: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, from a task that hands its work to `workers`."""
        return _ahead(self._drivers, driver, items)

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, from a task that does its own work."""
        return _ahead(self.workers, task, items)

    def run(self, task: Callable[[Workers], Result]) -> Result:
        """On the cluster, if there is one."""
        return self.cluster.run(task) if self.cluster else task(self.workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.closed.set()
        if self.cluster:
            self.cluster.close()
        # Workers stop first: after an error, that cuts short the drivers that still run.
        with self._leaders, self._drivers, self.workers:
            pass


def _ignore(done: int, total: int) -> None:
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
