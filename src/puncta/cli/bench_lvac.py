"""`puncta bench --lvac`: the LVAC paper's experiments."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from puncta.bench import lvac_report, lvac_trials
from puncta.bench.run import find_files
from puncta.cli import terminal
from puncta.codec.output import new_file


def rerun_paper(
    folder: Path,
    names: str,
    sweep: tuple[Sequence[float] | None, Sequence[str], int],
    outputs: tuple[Path | None, Path | None],
    force: bool,
) -> None:
    (qualities, own_settings, threads), (tsv, plot) = sweep, outputs
    experiments, files = lvac_trials.experiments_in(names), find_files(folder)
    setups, qualities = lvac_trials.setups_of(experiments), qualities or lvac_trials.QUALITIES
    trials = []
    for trial in lvac_trials.trials_of(files, setups, qualities, own_settings, threads):
        rate = terminal.bits_per_point(trial.attribute_bytes, trial.points)
        terminal.warn(f"{trial.file}, {trial.label}: {rate} bpp, {trial.rgb:.2f} dB")
        trials.append(trial)
    by_file = [list(own) for _, own in groupby(trials, lambda trial: trial.file)]
    for title, rows in (table for own in by_file for table in lvac_report.tables(own, experiments)):
        terminal.say(title)
        terminal.table(rows)
        terminal.say()
    if tsv:
        with new_file(tsv, force=force) as file:
            file.write(lvac_trials.to_tsv(trials).encode())
    if plot:
        with new_file(plot, force=force) as file:
            lvac_report.draw(by_file, experiments, file, plot.suffix[1:].lower())
