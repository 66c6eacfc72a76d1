"""`puncta encode`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import puncta
from puncta.cli import terminal
from puncta.cli.options import Effort, Fields, Force, Threads, output_path
from puncta.codec.names import STREAM_SUFFIX, is_stream, output_name
from puncta.errors import FormatError, SettingsError

NOTABLE_ORDER_SHARE = 0.05


def encode(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT", help="Point cloud files, gzipped or not.")
    ],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="OUT", help="A file or a folder.  [default: INPUT.pnc]"),
    ] = None,
    effort: Effort = "default",
    reorder: Annotated[bool, Option("--reorder", help="Give up the order of the points.")] = False,
    precision: Annotated[
        str | None,
        Option(metavar="STEP[,STEP,STEP]", help="Round positions, in the file's units."),
    ] = None,
    quality: Annotated[
        str | None, Option(metavar="Q", help="0 to 100: lossy geometry and attributes together.")
    ] = None,
    attribute_quality: Annotated[
        str | None,
        Option(metavar="Q", help="0 to 100: lossy colour, reflectance, normals and splats."),
    ] = None,
    geometry_quality: Annotated[
        str | None, Option(metavar="Q", help="0 to 100, or exact: lossy positions.")
    ] = None,
    bpp: Annotated[
        float | None, Option(metavar="R", help="Bits a point for the whole file, at most.")
    ] = None,
    allow_loss: Annotated[
        bool, Option("--allow-loss", help="Let lossy geometry drop faces or an organised grid.")
    ] = False,
    geometry_codec: Annotated[
        str, Option(metavar="auto|octree|unifhid|scan", help="The coder of positions.")
    ] = "auto",
    attribute_codec: Annotated[
        str, Option(metavar="auto|raht|raht-rlgr|lvac", help="The lossy coder of attributes.")
    ] = "auto",
    own_settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of that coder.")
    ] = None,
    fields: Fields = None,
    columns: Annotated[
        str | None, Option(metavar="A,B", help="Name the columns of text, NumPy or .bin input.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="A model of your own. The stream carries it.")
    ] = None,
    verify: Annotated[
        bool,
        Option("--verify", help="Decode and compare with the input before keeping the output."),
    ] = False,
    threads: Threads = None,
    force: Force = False,
) -> None:
    """Compress point clouds, exactly unless a loss is asked for."""
    from puncta.codec.settings import Settings

    # Checked here, so that a bad option is reported once and not for every input.
    settings = Settings.parse(
        effort=effort,
        reorder=reorder,
        precision=precision,
        fields=fields,
        model=model,
        verify=verify,
        threads=threads,
        quality=quality,
        attribute_quality=attribute_quality,
        geometry_quality=geometry_quality,
        bpp=bpp,
        attribute_codec=attribute_codec,
        set=own_settings,
        geometry_codec=geometry_codec,
        allow_loss=allow_loss,
    )
    failed = False
    for target, source in _targets(inputs, output).items():
        try:
            with terminal.progress_bar(source.name) as progress:
                summary = puncta.encode_file(
                    source,
                    target,
                    columns=columns,
                    force=force,
                    progress=progress,
                    **vars(settings),
                )
        except terminal.EXPECTED_ERRORS as error:
            terminal.report(error)
            failed = True
        else:
            hints = precision_note(summary.info, precision) + order_hint(summary.info)
            terminal.say(terminal.closing_line(summary) + hints)
    if failed:
        raise Exit(1)


def _targets(inputs: list[Path], output: str | None) -> dict[Path, Path]:
    """Each output, and the input that it is made from."""
    from puncta import formats

    several = len(inputs) > 1
    if several and output and is_stream(Path(output)) and not Path(output).is_dir():
        raise SettingsError(f"{output}: a stream holds one input; name a folder for several")
    if output and not several and not Path(output).is_dir():
        with suppress(FormatError):
            name = formats.format_of(Path(output))
            raise SettingsError(f"{output}: a stream under that name would pass for {name}")
    destination = output_path(output, is_folder=several)
    sources: dict[Path, Path] = {}
    claimed: dict[str, Path] = {}
    for source in inputs:
        target = output_name(source, destination, STREAM_SUFFIX)
        place = os.path.realpath(target)
        if place in claimed:
            raise SettingsError(f"{claimed[place]} and {source} would both become {target}")
        sources[target] = claimed[place] = source
    return sources


def precision_note(info: "puncta.Info", asked: str | None) -> str:
    if asked is None:
        return ""
    unit = terminal.units(info.units) or "the file's units"
    if info.precision is None:
        return f"; positions are exact: the step is under twice the file's own ({unit})"
    steps = info.precision if len(set(info.precision)) > 1 else info.precision[:1]
    return f"; positions in steps of {', '.join(f'{step:.10g}' for step in steps)} ({unit})"


def order_hint(info: "puncta.Info") -> str:
    share = info.order_bytes / info.bytes
    # Renumbered faces can grow by more than the order took.
    if share <= NOTABLE_ORDER_SHARE or info.organised or info.tail_bytes > info.order_bytes / 4:
        return ""
    return f"; --reorder would save {terminal.size(info.order_bytes)} ({share:.0%})"
