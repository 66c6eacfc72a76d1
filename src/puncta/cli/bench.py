"""`puncta bench`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from puncta.cli import terminal
from puncta.cli.options import Force
from puncta.codec.output import check_target, new_file
from puncta.errors import SettingsError


def _names(help: str) -> Any:
    return Option(metavar="A,B", help=help)


def _file(help: str) -> Any:
    return Option(metavar="FILE", help=help)


def bench(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Point cloud files, or one of them.")],
    lossy: Annotated[bool, Option("--lossy", help="Sweep the attributes' quality.")] = False,
    hybrid: Annotated[bool, Option("--hybrid", help="Sweep the geometry's quality too.")] = False,
    sequence: Annotated[
        bool, Option("--sequence", help="The folder is one sequence's frames.")
    ] = False,
    cases: Annotated[
        str | None, _names("Of exact, grid, lossy, hybrid.  [default: exact,grid]")
    ] = None,
    codecs: Annotated[
        str | None, _names("Of puncta, gpcc, draco, laz, xz, zstd.  [default: all installed]")
    ] = None,
    efforts: Annotated[str | None, _names("puncta's efforts.  [default: all]")] = None,
    qualities: Annotated[str | None, _names("To sweep.  [default: 10,30,50,70,90]")] = None,
    attribute_codecs: Annotated[str | None, _names("To sweep.  [default: raht,raht-rlgr]")] = None,
    geometry_codecs: Annotated[str | None, _names("To sweep.  [default: auto]")] = None,
    threads: Annotated[int, Option(metavar="N", help="puncta's threads.")] = 2,
    repeats: Annotated[int, Option(metavar="N", help="Timed runs: the quickest counts.")] = 1,
    quick: Annotated[bool, Option("--quick", help="No warming up and no fresh process.")] = False,
    peers: Annotated[Path | None, _file("Take the rivals' results from this TSV.")] = None,
    tsv: Annotated[Path | None, _file("Write the results as TSV.")] = None,
    plot: Annotated[Path | None, _file("Draw the lossy curves, as .png, .svg or .pdf.")] = None,
    lvac: Annotated[
        str | None, _names("Rerun these of the LVAC paper's experiments, or all.")
    ] = None,
    own_settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="For the fits of --lvac.")
    ] = None,
    force: Force = False,
) -> None:
    """Measure real round trips, beside the rivals that are installed."""
    from puncta.bench import curves, report
    from puncta.bench.plan import Plan
    from puncta.bench.results import Case, read_tsv, to_tsv
    from puncta.bench.run import Failure, measure
    from puncta.bench.takes import measure_take

    plan = Plan.parse(
        cases=",".join(filter(None, [cases, Case.LOSSY * lossy, Case.HYBRID * hybrid])) or None,
        codecs=codecs,
        efforts=efforts,
        qualities=qualities,
        attribute_codecs=attribute_codecs,
        geometry_codecs=geometry_codecs,
        threads=threads,
        repeats=repeats,
        quick=quick,
        peers=None if peers is None else tuple(read_tsv(peers)),
    )
    if plot:
        if {Case.LOSSY, Case.HYBRID}.isdisjoint(plan.cases) and not lvac:
            raise SettingsError(
                "--plot draws rate-distortion curves, and so needs --lossy or --hybrid"
            )
        curves.check_drawable(plot)
    for target in filter(None, (tsv, plot)):
        check_target(target, force=force, inputs=[peers] if peers else [])
    if lvac:
        from puncta.cli.bench_lvac import rerun_paper

        sweep = plan.qualities if qualities else None, own_settings or (), threads
        rerun_paper(folder, lvac, sweep, (tsv, plot), force)
        return
    if own_settings:
        raise SettingsError("--set is for the fits of --lvac")
    if missing := plan.missing_rivals():
        terminal.warn(f"not installed, and so left out: {', '.join(missing)}")

    results, failed = [], False
    with terminal.progress_bar(folder.name):
        for outcome in (measure_take if sequence else measure)(folder, plan):
            if isinstance(outcome, Failure):
                terminal.warn(outcome.message)
                failed = True
            else:
                results.append(outcome)
    if not results and not failed:
        raise SettingsError(f"{folder}: none of the chosen codecs suits these files and cases")

    for title, rows in report.tables(results):
        terminal.say(title)
        terminal.table(rows)
        terminal.say()
    if results:
        terminal.say(report.LEGEND)
    if tsv:
        with new_file(tsv, force=force) as file:
            file.write(to_tsv(results).encode())
    if plot:
        with new_file(plot, force=force) as file:
            curves.draw(results, file, plot.suffix[1:].lower())
    if failed:
        raise Exit(1)
