"""Trains in rounds: code fresh clouds with the nets so far, then fit the nets to what they saw.

Features depend on the net's own earlier guesses, and fresh clouds cannot be learnt by heart.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from puncta.codec.tile import TileSettings, encode_tile
from puncta.nn.lanes import LANES
from puncta.nn.models import Model, Models, Weights
from puncta.nn.samples import Samples
from puncta.training.checkpoint import Checkpoint, Parts, best_device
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
    teacher: Mapping[str, Weights],
    draw: Callable[..., Any],
    seeds: range,
    threads: int | None,
    coder: Callable[..., object] = encode_tile,
) -> dict[str, list[Samples]]:
    """`coder` takes what was drawn, then the models and the workers."""
    model = Model.of(teacher)

    def code(seed: int) -> dict[str, list[Samples]]:
        models = Models([model, *Models.for_effort("fast", deep=True).models])
        models.collected = {name: [] for name in teacher}
        with Workers(1) as own:
            coder(*draw(np.random.default_rng(seed)), models, own)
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
        self.device, self.course = best_device(), course
        torch.manual_seed(0)
        self.students = {
            model: {name: Student(net, losses[name], self.device) for name, net in nets.items()}
            for model, nets in start.items()
        }
        students = [student for nets in self.students.values() for student in nets.values()]
        parts: Parts = [*students, *(student.optimiser for student in students)]
        identity = [repr(course), *(Model.of(nets).digest.hex() for nets in start.values())]
        self.checkpoint = Checkpoint(checkpoint, identity, parts, self.device)

    @property
    def done(self) -> int:
        return self.checkpoint.done

    def nets(self) -> Nets:
        return {
            model: {name: student.weights() for name, student in nets.items()}
            for model, nets in self.students.items()
        }

    def run(
        self,
        draw: Callable[..., Any],
        threads: int | None = None,
        coder: Callable[..., object] = encode_tile,
    ) -> Iterator[dict[str, float]]:
        """Gives each round's mean loss for each net, in bits a sample."""
        course = self.course
        while self.done < course.rounds:
            teacher = next(iter(self.nets().values()))
            seeds = range(self.done * course.clouds, (self.done + 1) * course.clouds)
            torch.manual_seed(self.done)
            report = {}
            for name, runs in collect(teacher, draw, seeds, threads, coder).items():
                if any(run.counts[1] for run in runs):
                    lessons = as_lessons(runs, teacher[name].layers[0].shape[1], self.device)
                    for model, nets in self.students.items():
                        if name in nets:
                            loss = nets[name].study(lessons, course.batch, course.rates(self.done))
                            report[f"{model} {name}"] = loss / math.log(2)
                    del lessons
            self.checkpoint.finish_round()
            yield report
