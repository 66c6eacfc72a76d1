"""`puncta verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import puncta
from puncta.cli import terminal
from puncta.cli.options import Threads
from puncta.cli.pipes import piping
from puncta.codec.names import in_natural_order, is_stream
from puncta.errors import SettingsError


def verify(
    sources: Annotated[
        list[Path], Argument(metavar="FILE", help=".pnc files, folders of them, or -.")
    ],
    against: Annotated[
        Path | None,
        Option(metavar="ORIGINAL", help="Compare with the source, or a sequence with its folder."),
    ] = None,
    threads: Threads = None,
) -> None:
    """Decode streams in memory and check every checksum."""
    streams, failed = [stream for source in sources for stream in _streams(source)], False
    if against and streams[1:]:
        raise SettingsError("--against goes with one stream; encode --verify compares many")
    for source in streams:
        try:
            with piping() as pipes:
                stream = pipes.stream(source)
                with terminal.progress_bar(source.name) as progress:
                    info = puncta.verify(stream, against, threads=threads, progress=progress)
                count = terminal.frames(info) + terminal.points(info.points)
                pipes.finish(f"{stream}: intact, {count}" + f", matches {against}" * bool(against))
            if against and against.is_dir():
                _say_what_is_not_held(against, info.frames)
        except terminal.EXPECTED_ERRORS as error:
            terminal.report(error)
            failed = True
    if failed:
        raise Exit(1)


def _say_what_is_not_held(folder: Path, frames: int) -> None:
    """Someone may be about to delete the folder."""
    from puncta import formats

    if (others := len(formats.clouds_in(folder)) - frames) > 0:
        terminal.warn(f"{folder}: the stream lacks {others:,} of the point cloud files there")


def _streams(source: Path) -> list[Path]:
    from puncta import formats

    if not source.is_dir():
        return [source]
    if not (found := in_natural_order(filter(is_stream, formats.files_in(source)))):
        raise SettingsError(f"{source}: the folder holds no .pnc file")
    return found
