"""`puncta decode`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import puncta
from puncta.cli import terminal
from puncta.cli.options import Fields, Force, Threads, output_path
from puncta.cli.pipes import DASH, piping


def decode(
    source: Annotated[
        Path, Argument(metavar="INPUT", help="A .pnc file, or - for standard input.")
    ],
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A folder, a file whose suffix picks the format, or -.  "
            "[default: INPUT with the original's suffix]",
        ),
    ] = None,
    frames: Annotated[
        str | None,
        Option(metavar="A:B", help="Only these frames of a sequence, as a Python slice."),
    ] = None,
    box: Annotated[
        str | None, Option(metavar="X0,Y0,Z0,X1,Y1,Z1", help="Only the points in this box.")
    ] = None,
    level: Annotated[
        int | None, Option(metavar="N", help="A preview of at most 2^N points along each side.")
    ] = None,
    fields: Fields = None,
    format: Annotated[
        str | None, Option(metavar="NAME", help="The format to write into a folder or to -.")
    ] = None,
    salvage: Annotated[
        bool, Option("--salvage", help="Recover what is intact, and list what is lost.")
    ] = False,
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
    """Turn a stream back into a point cloud file, or a sequence into a folder of them."""
    with piping(output or (DASH if str(source) == DASH else None)) as pipes:
        stream = pipes.stream(source)
        target = (
            _piped_name(stream, pipes.outputs, format, salvage)
            if pipes.sends
            else output_path(output)
        )
        with terminal.progress_bar(source.name) as progress:
            summary = puncta.decode_file(
                stream,
                target,
                frames=frames,
                fields=fields,
                box=box,
                level=level,
                format=format,
                onto=onto,
                salvage=salvage,
                allow_loss=allow_loss,
                threads=threads,
                force=force,
                progress=progress,
            )
        for lost in summary.lost:
            terminal.warn(pipes.worded(f"{stream}: lost: {lost}"))
        is_part = bool(box or level is not None or summary.lost)
        pipes.finish(terminal.closing_line(summary, is_part))


def _piped_name(stream: Path, folder: Path, format: str | None, salvage: bool) -> Path:
    """That of one file, so that several frames are refused before any is decoded."""
    from puncta import formats

    if format:
        return folder / f"cloud{formats.suffix_named(format)}"
    with puncta.open(stream, salvage=salvage) as opened:
        return folder / f"cloud{Path(next(iter(opened.names), '0.ply')).suffix}"
