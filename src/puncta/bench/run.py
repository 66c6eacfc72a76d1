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
    def _grid(self) -> Grid:
        return on_grid(formats.read(self.path))

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._grid.cloud, self._grid.peak, self.plan.threads)

    def _measure_whole_file(self) -> Iterator[Result | Failure]:
        source, points = unpacked(self.path, self.scratch / "source")
        contenders = lineup.for_whole_file(self.plan, _is_survey(source))
        check = partial(checks.check_whole_file, source)
        yield from self._round_trips(Case.EXACT, source, points, contenders, check)

    def _measure_grid(self, case: Case) -> Iterator[Result | Failure]:
        grid, source = self._grid, self.scratch / "grid.ply"
        save_for_rivals(grid.cloud, source)
        contenders = lineup.for_case(case, self.plan, grid)
        check = checks.for_case(case, grid.cloud, self._reference)
        yield from self._round_trips(case, source, len(grid.cloud), contenders, check)

    def _round_trips(
        self,
        case: Case,
        source: Path,
        points: int,
        contenders: Iterator[Contender],
        check: Callable[[Contender, Path], checks.Scores],
    ) -> Iterator[Result | Failure]:
        record, paths = (
            partial(Result, self.name, points, case),
            (source, source.with_stem("decoded")),
        )
        return round_trips(self.name, record, paths, contenders, check, self.plan)


def unpacked(path: Path, stem: Path) -> tuple[Path, int]:
    """An uncompressed copy, and its number of points."""
    if _is_survey(path):
        return (copy := stem.with_suffix(".las")), libraries.unpack_survey(path, copy)
    copy = stem.with_suffix(formats.suffix_of(formats.format_of(path)))
    with formats.open_source(path) as content, copy.open("wb") as file:
        shutil.copyfileobj(content, file)
    return copy, len(formats.read(path))


def round_trips(
    name: str,
    record: Callable[..., Result],
    paths: tuple[Path, Path],
    contenders: Iterator[Contender],
    check: Callable[[Contender, Path], checks.Scores],
    plan: Plan,
) -> Iterator[Result | Failure]:
    """From the first of the `paths` to the second."""
    stopwatch = Stopwatch(plan.repeats, fresh_process=not plan.quick)
    (source, output), warm = paths, set()
    for contender in contenders:
        try:
            if contender.compiles and contender.codec not in warm and not plan.quick:
                _round_trip(contender, source, output, Stopwatch(fresh_process=False))
                warm.add(contender.codec)
            figures = _round_trip(contender, source, output, stopwatch)
            figures |= check(contender, output)
        except Exception as error:  # rivals' libraries raise errors of their own
            yield Failure(f"{name}: {contender.codec} {contender.setting}: {error}")
        else:
            yield record(contender.codec, contender.setting, **figures)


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
