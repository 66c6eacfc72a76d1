"""`puncta decode`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import puncta
from puncta.cli import terminal
from puncta.cli.options import Fields, Force, Threads, output_path


def decode(
    source: Annotated[Path, Argument(metavar="INPUT", help="A .pnc file.")],
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A folder, or a file whose suffix picks the format.  "
            "[default: INPUT with the original's suffix]",
        ),
    ] = None,
    fields: Fields = None,
    onto: Annotated[
        Path | None,
        Option(metavar="FILE", help="Give this cloud or mesh the attributes of an LVAC stream."),
    ] = None,
    allow_loss: Annotated[
        bool, Option("--allow-loss", help="Drop what the output's format cannot hold.")
    ] = False,
    threads: Threads = None,
    force: Force = False,
) -> None:
    """Turn a stream back into a point cloud file."""
    with terminal.progress_bar(source.name) as progress:
        summary = puncta.decode_file(
            source,
            output_path(output),
            fields=fields,
            onto=onto,
            allow_loss=allow_loss,
            threads=threads,
            force=force,
            progress=progress,
        )
    terminal.say(terminal.closing_line(summary))
