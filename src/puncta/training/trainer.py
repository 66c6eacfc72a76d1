"""Trains in rounds: code fresh clouds with the nets so far, then fit the nets to what they saw.

Features depend on the net's own earlier guesses, and fresh clouds cannot be learnt by heart.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from puncta.codec.output import new_file
from puncta.codec.tile import TileSettings, encode_tile
from puncta.errors import SettingsError
from puncta.nn.lanes import LANES
from puncta.nn.models import Model, Models, Weights
from puncta.nn.samples import Samples
from puncta.training.student import Lessons, Loss, Student
from puncta.workers import Workers

Example = tuple[np.ndarray, TileSettings]
Draw = Callable[[np.random.Generator], Example]
Nets = Mapping[str, Mapping[str, Weights]]
"""By model, then by net. The first model codes the clouds, so its nets take the most inputs."""

FINAL_RATE, WARM_UP = 0.02, 0.02


@dataclass(frozen=True)
class Course:
    rounds: int
    clouds: int  # a round
    steps: int  # a round
    batch: int
    rate: float

    def rates(self, number: int) -> list[float]:
        """A short rise, then a straight fall."""
        done = (number + np.arange(1, self.steps + 1) / self.steps) / self.rounds
        return (self.rate * np.minimum(done / WARM_UP, 1 + FINAL_RATE - done)).tolist()


def collect(
    teacher: Mapping[str, Weights], draw: Draw, seeds: range, threads: int | None
) -> dict[str, list[Samples]]:
    model = Model.of(teacher)

    def code(seed: int) -> dict[str, list[Samples]]:
        models = Models([model, *Models.for_effort("fast").models])
        models.collected = {name: [] for name in teacher}
        with Workers(1) as own:
            encode_tile(*draw(np.random.default_rng(seed)), models, own)
        return models.collected

    with Workers(threads) as workers:
        clouds = workers.map(code, seeds)
    return {name: [run for cloud in clouds for run in cloud[name]] for name in teacher}


def as_lessons(runs: list[Samples], inputs: int, device: torch.device) -> Lessons:
    sizes = [int(run.counts[1]) * LANES for run in runs]
    samples = torch.empty(sum(sizes), runs[0].batches.shape[1], device=device)
    for part in samples.split(sizes):
        run = runs.pop(0)  # so that the samples are never held twice
        batches = torch.from_numpy(run.batches[: run.counts[1]]).to(device)
        part.copy_(batches.transpose(1, 2).flatten(0, 1))
    numbers = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    return Lessons(samples, inputs, numbers.to(device))


class Trainer:
    """Keeps its state in `checkpoint` after every round, and starts from there if it exists."""

    def __init__(
        self, start: Nets, losses: Mapping[str, Loss], course: Course, checkpoint: Path
    ) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.course, self.checkpoint, self.done = course, checkpoint, 0
        torch.manual_seed(0)
        torch.backends.cuda.matmul.allow_tf32 = True
        self.students = {
            model: {name: Student(net, losses[name], self.device) for name, net in nets.items()}
            for model, nets in start.items()
        }
        self.identity = [repr(course), *(Model.of(nets).digest.hex() for nets in start.values())]
        if checkpoint.exists():
            self.resume()

    def parts(self) -> list[torch.nn.Module | torch.optim.Optimizer]:
        students = [student for nets in self.students.values() for student in nets.values()]
        return [*students, *(student.optimiser for student in students)]

    def resume(self) -> None:
        try:
            saved = torch.load(self.checkpoint, self.device, weights_only=True)
            is_ours = saved["identity"] == self.identity
        except Exception:  # torch raises whatever its unpickler trips over
            is_ours = False
        if not is_ours:
            raise SettingsError(
                f"{self.checkpoint}: is not from this training; remove it to restart"
            )
        self.done = saved["done"]
        for part, state in zip(self.parts(), saved["states"], strict=True):
            part.load_state_dict(state)
            for group in getattr(part, "param_groups", ()):
                group["capturable"] = self.device.type == "cuda"

    def nets(self) -> Nets:
        return {
            model: {name: student.weights() for name, student in nets.items()}
            for model, nets in self.students.items()
        }

    def run(self, draw: Draw, threads: int | None = None) -> Iterator[dict[str, float]]:
        """Gives each round's mean loss for each net, in bits a sample."""
        course = self.course
        while self.done < course.rounds:
            teacher = next(iter(self.nets().values()))
            seeds = range(self.done * course.clouds, (self.done + 1) * course.clouds)
            torch.manual_seed(self.done)
            report = {}
            for name, runs in collect(teacher, draw, seeds, threads).items():
                if any(run.counts[1] for run in runs):
                    lessons = as_lessons(runs, teacher[name].layers[0].shape[1], self.device)
                    for model, nets in self.students.items():
                        loss = nets[name].study(lessons, course.batch, course.rates(self.done))
                        report[f"{model} {name}"] = loss / math.log(2)
                    del lessons
            self.done += 1
            states = [part.state_dict() for part in self.parts()]
            with new_file(self.checkpoint, force=True) as file:
                torch.save({"identity": self.identity, "done": self.done, "states": states}, file)
            yield report
