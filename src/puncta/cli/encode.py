"""`puncta encode`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import puncta
from puncta.cli import terminal
from puncta.cli.options import Effort, Fields, Force, Threads, output_path
from puncta.cli.pipes import DASH, piping
from puncta.codec.names import is_stream
from puncta.errors import FormatError, SettingsError

NOTABLE_ORDER_SHARE = 0.05


def encode(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT", help="Files, gzipped or not, folders, or - for standard input."),
    ],
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A folder, a .pnc file, or -. Several inputs into one file are a sequence.  "
            "[default: INPUT.pnc]",
        ),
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
    key_interval: Annotated[
        int | None,
        Option(metavar="N", help="Frames from one key frame to the next.  [default: 32]"),
    ] = None,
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
    format: Annotated[
        str | None, Option(metavar="NAME", help="That of standard input, if it is text or .bin.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="A model of your own. The stream carries it.")
    ] = None,
    verify: Annotated[
        bool,
        Option("--verify", help="Decode and compare with the input before keeping the output."),
    ] = False,
    threads: Threads = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the work over a Dask cluster.")
    ] = None,
    force: Force = False,
) -> None:
    """Compress point clouds, exactly unless a loss is asked for."""
    from puncta.codec.settings import KEY_INTERVAL, Settings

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
        key_interval=KEY_INTERVAL if key_interval is None else key_interval,
        scheduler=scheduler,
    )
    options = {"columns": columns, "force": force, **vars(settings)}
    is_piped = Path(DASH) in inputs
    if (is_piped and inputs[1:]) or (format and not is_piped):
        raise SettingsError("--format goes with - for standard input, and that with no other input")
    output = output or (DASH if is_piped else None)
    is_many = len(inputs) > 1 or inputs[0].is_dir()
    for folder in filter(Path.is_dir, inputs):
        _say_what_is_passed_over(folder)
    if not is_piped and _is_folder(output, is_many):
        _encode_each(inputs, output_path(output, is_folder=True), options, precision)
        return
    with piping(output) as pipes:
        target = pipes.outputs / "stream.pnc" if pipes.sends else _stream_path(output)
        source = inputs if is_many else pipes.cloud(inputs[0], format)
        with terminal.progress_bar(inputs[0].name) as progress:
            summary = puncta.encode_file(source, target, progress=progress, **options)
        pipes.finish(_closing_line(summary, precision))


def _is_folder(output: str | None, is_many: bool) -> bool:
    """Whether each input gets a stream of its own."""
    if output is None or output == DASH:
        return is_many and output is None
    is_named = output.endswith(("/", os.sep)) or Path(output).is_dir()
    return is_named or (is_many and not is_stream(Path(output)))


def _stream_path(output: str | None) -> Path | None:
    from puncta import formats

    if (path := output_path(output)) and not path.is_dir():
        with suppress(FormatError):
            name = formats.format_of(path)
            raise SettingsError(f"{output}: a stream under that name would pass for {name}")
    return path


def _say_what_is_passed_over(folder: Path) -> None:
    from puncta import formats

    clouds = set(formats.clouds_in(folder))
    others = [
        path for path in formats.files_in(folder) if path not in clouds and not is_stream(path)
    ]
    if clouds and others:
        more = f" and {len(others) - 1:,} more" * (len(others) > 1)
        terminal.warn(f"not read as point clouds, and so not encoded: {others[0]}{more}")


def _encode_each(
    inputs: list[Path], folder: Path | None, options: dict[str, Any], precision: str | None
) -> None:
    failed = False
    with terminal.progress_bar("encoding") as progress:
        for result in puncta.encode_files(inputs, folder, progress=progress, **options):
            if isinstance(result, Exception):
                terminal.report(result)
                failed = True
            elif result.skipped:
                terminal.say(f"{result.source}: skipped, as {result.target} already holds it")
            else:
                terminal.say(_closing_line(result, precision))
    if failed:
        raise Exit(1)


def _closing_line(summary: "puncta.Summary", precision: str | None) -> str:
    hints = precision_note(summary.info, precision) + order_hint(summary.info)
    return terminal.closing_line(summary) + hints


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
