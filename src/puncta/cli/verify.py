"""`puncta verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import puncta
from puncta.cli import terminal
from puncta.cli.options import Threads


def verify(
    source: Annotated[Path, Argument(metavar="FILE", help="A .pnc file.")],
    against: Annotated[
        Path | None,
        Option(metavar="ORIGINAL", help="Compare with the source, less the loss asked for."),
    ] = None,
    threads: Threads = None,
) -> None:
    """Decode a stream in memory and check every checksum."""
    with terminal.progress_bar(source.name) as progress:
        info = puncta.verify(source, against, threads=threads, progress=progress)
    matches = f", matches {against}" if against else ""
    terminal.say(f"{source}: intact, {terminal.points(info.points)}{matches}")
