"""Everything that the commands show. Names come from files, so all text is made harmless first."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from puncta import notices
from puncta.errors import PunctaError

if TYPE_CHECKING:
    from puncta import Info, Summary

EXPECTED_ERRORS = (PunctaError, OSError, MemoryError)
"""What the user can mend, and so gets one line. Anything else is a bug, and shows a traceback."""


def printable(text: str) -> str:
    """With control characters spelled out, so that they cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def warn(line: str) -> None:
    print(f"puncta: {printable(line)}", file=sys.stderr, flush=True)


def report(error: BaseException) -> None:
    if isinstance(error, MemoryError):
        warn("out of memory")
    elif isinstance(error, OSError) and error.filename:
        warn(f"{error.filename}: {error.strerror}")
    else:
        warn(str(error))


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the imports of what only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PunctaError(
            f"this needs {error.name}: pip install '.[{extra}]' in puncta's folder"
        ) from None


def table(rows: list[tuple[str, ...]]) -> None:
    """The first column flush left, and the others, which hold numbers, flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for label, *numbers in cells:
        say("  ".join([label.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])]).rstrip())


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.2f} {unit}"
    return f"{count} B"


def points(count: int) -> str:
    return f"{count:,} point{'' if count == 1 else 's'}"


def units(names: tuple[str, str, str]) -> str:
    across, _, upward = names
    return across if upward in ("", across) else f"{across or 'unknown'} across, {upward} upward"


def bits_per_point(stream_bytes: int, count: int) -> str:
    return f"{8 * stream_bytes / count:.3f}" if count else "-"


def position_error(info: "Info") -> str:
    unit = info.units[0] or "the file's units"
    return f"RMS position error {info.position_error:.3g} ({unit})"


def frames(info: "Info") -> str:
    return f"{info.frames:,} frames, " * (info.frames != 1)


def closing_line(summary: "Summary", is_part: bool = False) -> str:
    """The rate of a cloud is left out where the target `is_part` of it."""
    info, count = summary.info, points(summary.info.source_points)
    if info.position_error is not None:
        count += f" as {info.points:,}, {position_error(info)}"
    count += f", {bits_per_point(info.bytes, info.source_points)} bits per point"
    more = " and the rest" * (info.frames > 1 and summary.target.is_file())
    return (
        f"{summary.source}{more} ({size(summary.source_bytes)}) -> "
        f"{summary.target} ({size(summary.target_bytes)}): {frames(info)}"
        f"{points(summary.points) if is_part else count}, {summary.seconds:.2f} s"
    )


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields what to call with the work done and its total. Shows on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(label), total=None)
        fit = bar.add_task("", visible=False)

        def show_fit(name: str, done: int, total: int) -> None:
            bar.update(fit, description=name, completed=done, total=total, visible=True)

        with notices.watched(show_fit):
            # Until a first tile is done there is nothing to measure, and the bar pulses.
            yield lambda done, total: bar.update(
                task, completed=done, total=total if done else None
            )
