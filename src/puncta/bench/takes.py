"""Measures a folder as one sequence: with every frame coded alone, and with prediction."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean

from puncta import formats
from puncta.api.inputs import files_of
from puncta.bench import checks, lineup
from puncta.bench.contender import Contender
from puncta.bench.curves import ALONE
from puncta.bench.grid import Grid, on_grid, save_for_rivals
from puncta.bench.plan import Plan
from puncta.bench.results import Case, Result
from puncta.bench.run import Failure, round_trips, unpacked
from puncta.codec.settings import KEY_INTERVAL
from puncta.metrics import Reference

Check = Callable[[Contender, Path], checks.Scores]


def measure_take(folder: Path, plan: Plan) -> Iterator[Result | Failure]:
    paths, name = files_of(folder), folder.resolve().name
    grids = cache(lambda: [on_grid(formats.read(path)) for path in paths])
    references = cache(lambda: [Reference(g.cloud, _peak(grids()), plan.threads) for g in grids()])
    for case in map(Case, plan.cases):
        with tempfile.TemporaryDirectory(prefix="puncta-bench-") as scratch:
            source, output = Path(scratch, "source"), Path(scratch, "decoded")
            source.mkdir()
            output.mkdir()
            stems = [source / f"{number:06d}" for number in range(len(paths))]
            each: list[Check]
            if case == Case.EXACT:
                copies, counts = zip(*map(unpacked, paths, stems), strict=True)
                contenders = lineup.for_whole_file(plan, is_las=False)
                each = [partial(checks.check_whole_file, copy) for copy in copies]
            else:
                counts = tuple(len(grid.cloud) for grid in grids())
                for grid, stem in zip(grids(), stems, strict=True):
                    save_for_rivals(grid.cloud, stem.with_suffix(".ply"))
                contenders = lineup.for_case(case, plan, grids()[0])
                pairs = zip(grids(), references(), strict=True)
                each = [checks.for_case(case, grid.cloud, reference) for grid, reference in pairs]
            record = partial(Result, name, sum(counts), case)
            check = partial(_mean_scores, each)
            yield from round_trips(
                name, record, (source, output), _both_ways(contenders), check, plan
            )


def _peak(grids: list[Grid]) -> float:
    """One for all the frames."""
    return grids[0].peak or max(Reference(grid.cloud).peak for grid in grids)


def _both_ways(contenders: Iterator[Contender]) -> Iterator[Contender]:
    for contender in filter(lambda each: each.takes_sequences, contenders):
        for suffix, interval in (ALONE, 1), ("", KEY_INTERVAL):
            encode = partial(contender.encode, key_interval=interval)
            yield replace(contender, codec=contender.codec + suffix, encode=encode)


def _mean_scores(each: list[Check], contender: Contender, output: Path) -> checks.Scores:
    """As MPEG has it, a sequence's PSNR is the mean of its frames'."""
    frames = zip(each, sorted(output.iterdir()), strict=True)
    scores = [check(contender, frame) for check, frame in frames]
    columns = {name: [own[name] for own in scores] for name in scores[0]}
    return {
        name: None if None in column else fmean(filter(None, column))
        for name, column in columns.items()
    }
