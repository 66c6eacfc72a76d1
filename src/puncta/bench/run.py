"""Takes each file of a folder through each contender's round trip."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from puncta import formats
from puncta.bench import checks, libraries, lineup
from puncta.bench.contender import Contender
from puncta.bench.grid import Grid, on_grid, save_for_rivals
from puncta.bench.plan import Plan
from puncta.bench.results import Case, Result
from puncta.bench.timing import Stopwatch
from puncta.cloud import Cloud
from puncta.errors import PunctaError
from puncta.metrics import Reference

SURVEY_SUFFIXES = (".las", ".laz")


class Failure(NamedTuple):
    """A file that could not be read, or a round trip that went wrong. The rest carry on."""

    message: str


def measure(folder: Path, plan: Plan) -> Iterator[Result | Failure]:
    """Results as they come, for the point cloud files in and below a folder, or for one file."""
    for name, path in find_files(folder).items():
        with tempfile.TemporaryDirectory(prefix="puncta-bench-") as scratch:
            try:
                yield from _Subject(name, path, Path(scratch), plan).measure()
            except (PunctaError, OSError) as error:
                yield Failure(f"{name}: {error}")


def find_files(folder: Path) -> dict[str, Path]:
    """By a name that includes at least one folder, which is how tables of results know a file."""
    if not folder.exists():
        raise PunctaError(f"{folder}: there is no such folder")
    files = {}
    for path in formats.clouds_in(folder) if folder.is_dir() else [folder]:
        below = path.relative_to(folder)
        name = below if len(below.parts) > 1 else Path(path.parent.resolve().name, path.name)
        files[name.as_posix()] = path
    if not files:
        raise PunctaError(f"{folder}: holds no point cloud files")
    return files


def _is_survey(path: Path) -> bool:
    return path.suffix.lower() in SURVEY_SUFFIXES


@dataclass
class _Subject:
    """One file, and the uncompressed copies of it that codecs are timed on."""

    name: str
    path: Path
    scratch: Path
    plan: Plan

    def measure(self) -> Iterator[Result | Failure]:
        for case in map(Case, self.plan.cases):
            yield from self.plan.given_results(self.name, case)
            if case == Case.EXACT:
                yield from self._measure_whole_file()
            else:
                yield from self._measure_grid(case)

    @cached_property
    def _cloud(self) -> Cloud:
        return formats.read(self.path)

    @cached_property
    def _grid(self) -> Grid:
        return on_grid(self._cloud)

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._grid.cloud, self._grid.peak, self.plan.threads)

    def _measure_whole_file(self) -> Iterator[Result | Failure]:
        if _is_survey(self.path):
            source = self.scratch / "source.las"
            points = libraries.unpack_survey(self.path, source)
        else:
            source = self.scratch / f"source{formats.suffix_of(formats.format_of(self.path))}"
            points = len(self._cloud)
            with formats.open_source(self.path) as content, source.open("wb") as copy:
                shutil.copyfileobj(content, copy)
        contenders = lineup.for_whole_file(self.plan, _is_survey(source))
        check = partial(checks.check_whole_file, source)
        yield from self._round_trips(Case.EXACT, source, points, contenders, check)

    def _measure_grid(self, case: Case) -> Iterator[Result | Failure]:
        grid, source = self._grid, self.scratch / "grid.ply"
        save_for_rivals(grid.cloud, source)
        if case == Case.GRID:
            contenders = lineup.for_grid(self.plan, grid)
            check = partial(checks.check_grid, grid.cloud)
        elif case == Case.LOSSY:
            contenders = lineup.for_lossy_grid(self.plan, grid)
            check = partial(checks.score_lossy, grid.cloud, self._reference)
        else:
            contenders = lineup.for_hybrid(self.plan, grid)
            check = partial(checks.score_hybrid, self._reference)
        yield from self._round_trips(case, source, len(grid.cloud), contenders, check)

    def _round_trips(
        self,
        case: Case,
        source: Path,
        points: int,
        contenders: Iterator[Contender],
        check: Callable[[Contender, Path], checks.Scores],
    ) -> Iterator[Result | Failure]:
        stopwatch = Stopwatch(self.plan.repeats, fresh_process=not self.plan.quick)
        output, warm = source.with_stem("decoded"), set()
        for contender in contenders:
            try:
                if contender.compiles and contender.codec not in warm and not self.plan.quick:
                    _round_trip(contender, source, output, Stopwatch(fresh_process=False))
                    warm.add(contender.codec)
                figures = _round_trip(contender, source, output, stopwatch)
                figures |= check(contender, output)
            except Exception as error:  # rivals' libraries raise errors of their own
                yield Failure(f"{self.name}: {contender.codec} {contender.setting}: {error}")
            else:
                yield Result(self.name, points, case, contender.codec, contender.setting, **figures)


def _round_trip(
    contender: Contender, source: Path, output: Path, stopwatch: Stopwatch
) -> dict[str, Any]:
    stream = source.with_name("stream.pnc")
    costs = {
        "encode": stopwatch.measure(contender.encode(source, stream), stream),
        "decode": stopwatch.measure(contender.decode(stream, output), output),
    }
    times = {
        f"{verb}_{name}": value
        for verb, cost in costs.items()
        for name, value in cost._asdict().items()
    }
    return {"bytes": stream.stat().st_size} | contender.part_sizes(stream) | times
