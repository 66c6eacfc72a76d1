"""The thread pool that kernels run on."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_threads() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    """Runs tasks in the order given. A task may wait only for one that was submitted before it."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or available_threads()
        self._pool = ThreadPoolExecutor(self.threads, "puncta")

    def submit(self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._pool.submit(task, *arguments)

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self._pool.map(task, items))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(cancel_futures=True)
