"""What one encode or decode costs: warm in this process, and as a whole fresh process."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from puncta.errors import PunctaError

LAUNCHER = Path(__file__).with_name("launcher.py")


class Step(NamedTuple):
    """Work that turns one file into another, as a command and, for a library, as a call too."""

    command: Sequence[str | Path]
    call: Callable[[], object] | None = None


class Cost(NamedTuple):
    """Named as the columns of a result, less their `encode_` or `decode_`."""

    s: float
    cpu_s: float
    process_s: float | None = None
    peak_mb: float | None = None


@dataclass(frozen=True)
class Stopwatch:
    repeats: int = 1
    """The quickest run counts."""
    fresh_process: bool = True

    def measure(self, step: Step, output: Path) -> Cost:
        """Run a step that writes `output`. What a command printed is left in `log_of(output)`."""
        if step.call is None:
            return min(_run_process(step.command, output) for _ in range(self.repeats))
        cost = min(_run_call(step.call, output) for _ in range(self.repeats))
        if not self.fresh_process:
            return cost
        process = _run_process(step.command, output)
        return cost._replace(process_s=process.process_s, peak_mb=process.peak_mb)


def log_of(output: Path) -> Path:
    return output.with_name(output.name + ".log")


def _clear(output: Path) -> None:
    for path in [*output.iterdir()] if output.is_dir() else [output]:
        path.unlink(missing_ok=True)


def _run_call(call: Callable[[], object], output: Path) -> Cost:
    _clear(output)
    start, cpu_start = time.perf_counter(), time.process_time()
    call()
    return Cost(time.perf_counter() - start, time.process_time() - cpu_start)


def _run_process(command: Sequence[str | Path], output: Path) -> Cost:
    _clear(output)
    report = output.with_name("cost.txt")
    with log_of(output).open("wb") as log:
        launch = [sys.executable, "-I", "-S", LAUNCHER, report, *command]
        status = subprocess.run(launch, stdout=log, stderr=log).returncode
    if status or not output.exists():
        lines = log_of(output).read_text(errors="replace").strip().splitlines()
        raise PunctaError(f"ended with status {status}: {lines[-1] if lines else 'no message'}")
    seconds, cpu_seconds, peak_mb = map(float, report.read_text().split())
    return Cost(seconds, cpu_seconds, seconds, peak_mb)
