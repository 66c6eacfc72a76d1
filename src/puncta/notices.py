"""Lets a program tell its user why a run is slow, without importing Numba or torch to ask."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

waiting: list[Callable[[], object]] = []


def on_compile(callback: Callable[[], object]) -> None:
    """Call back once, when a kernel is not in the cache and has to be compiled."""
    waiting.append(callback)


def announce_compiling() -> None:
    while waiting:
        waiting.pop()()


Watcher = Callable[[str, int, int], object]
"""Is told a long task's name, its steps so far, and their total."""

watching: list[Watcher] = []


@contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    watching.append(watcher)
    try:
        yield
    finally:
        watching.remove(watcher)


def announce_progress(task: str, done: int, total: int) -> None:
    for watcher in watching:
        watcher(task, done, total)
