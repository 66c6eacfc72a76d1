"""What the lossy attribute coder's nets for predicted frames start from, and learn from."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from puncta.attributes import lossy
from puncta.attributes.options import Options
from puncta.attributes.raht import batch, past, symbols
from puncta.attributes.raht.learned import FILTER, FOLLOWER, INTER, LEAD
from puncta.attributes.raht.lessons import TRUTH
from puncta.attributes.raht.prediction import KERNEL_GAIN
from puncta.attributes.raht.smoothing import INTER_FILTER_INPUTS, INTER_FILTER_OUTPUTS
from puncta.codec.motion import places_of
from puncta.codec.positions import position_columns
from puncta.nn.models import Models, Weights, shipped_models
from puncta.training.chance import happens, log_uniform, waves
from puncta.training.examples import COLOURS
from puncta.training.raht import cost_of, filter_loss
from puncta.training.takes import Shot, Takes, ripples
from puncta.training.trainer import Course, Nets
from puncta.values.reference import Reference
from puncta.workers import Workers

INTER_COURSE = Course(rounds=7, clouds=44, steps=1400, batch=2048, rate=2.5e-3)
TAKES = 80
SIZES = (50_000, 3), (50_000, 3), (25_000, 7), (8_000, 24)
"""Points and frames. Long takes show the errors that pile up in a frame before."""
QUALITIES = 20, 92


def gated_loss(outputs: Tensor, lesson: Tensor) -> Tensor:
    """The loss whose gradient `past.blame_gated` finds while coding."""
    logits, weights, opening = outputs.tensor_split([symbols.SYMBOL_OUTPUTS, past.GATE], 1)
    free = (opening[:, 0].sigmoid() - 0.5) * past.GATE_REACH + 0.5
    gate = torch.where(lesson[:, past.IS_HELD] > 0, 1, free + (free.clamp(0, 1) - free).detach())
    usual = (weights * lesson[:, batch.FIRST_TAP : past.PAST_DETAIL]).sum(1)
    expected = (weights[:, : batch.TAPS] * lesson[:, past.PAST_TAPS :]).sum(1)
    surprise = lesson[:, past.PAST_DETAIL] - KERNEL_GAIN * expected
    return cost_of(logits, lesson[:, TRUTH] - KERNEL_GAIN * usual - gate * surprise, lesson)


INTER_LOSSES = {LEAD + INTER: gated_loss, FOLLOWER + INTER: gated_loss, FILTER + INTER: filter_loss}


def for_predicted_frames(name: str, net: Weights) -> Weights:
    """A key frame's net, with zero weights for the new inputs and outputs."""
    first, *hidden, last = net.layers
    if name == FILTER:
        at, inputs, outputs = first.shape[1] - 1, INTER_FILTER_INPUTS, INTER_FILTER_OUTPUTS
    else:
        at, inputs, outputs = 0, first.shape[1] + past.PAST_INPUTS, past.INTER_OUTPUTS
    first = np.insert(first, [at] * (inputs - first.shape[1]), 0, axis=1)
    return Weights((first, *hidden, np.pad(last, ((0, outputs - len(last)), (0, 0)))), net.schedule)


def starting_nets(effort: str) -> Nets:
    nets = shipped_models()[f"raht-{effort}"].nets
    grown = {name + INTER: for_predicted_frames(name, nets[name]) for name in sorted(nets)}
    return {f"raht-inter-{effort}": grown}


class ColouredTakes:
    """Draws a take and a quality. Takes are slow to make, so they recur with other flaws."""

    def __init__(self, folder: Path) -> None:
        takes = Takes(folder)
        self.take = cache(
            lambda seed: takes.draw(np.random.default_rng(seed), *SIZES[seed % len(SIZES)])
        )

    def __call__(self, rng: np.random.Generator) -> tuple[list[Shot], float]:
        shots = [flawed(rng, shot) for shot in self.take(int(rng.integers(TAKES)))]
        if happens(rng, 0.08):
            shots = partly_still(rng, shots)
        return shots, rng.uniform(*QUALITIES)


def flawed(rng: np.random.Generator, shot: Shot) -> Shot:
    """With the motion off by more in places, and with noise that is alike along the file."""
    records, before = shot.records.copy(), shot.before
    if before and happens(rng, 0.75):
        places = before.places.T
        size = log_uniform(rng, 0.1, 1.5) * np.exp(rng.uniform(0, 1.2) * waves(rng, places, 150))
        places = places + size[:, None] * ripples(rng, places, log_uniform(rng, 20, 200))
        before = before._replace(places=np.ascontiguousarray(places.T))
    if happens(rng, 0.3):
        noise = rng.normal(0, log_uniform(rng, 0.5, 3), (len(COLOURS), len(records)))
        for name, own in zip(COLOURS, noise + noise[0], strict=True):
            records[name] = np.rint(records[name] + (own + np.roll(own, 1)) / 3).clip(0, 255)
    return Shot(records, before)


def partly_still(rng: np.random.Generator, shots: Sequence[Shot]) -> list[Shot]:
    """Past a plane, every frame repeats the first."""
    first = shots[0].records
    plane = np.quantile(first["x"], rng.uniform(0.1, 0.7))
    still, result = first[first["x"] >= plane], [shots[0]]
    for records, before in shots[1:]:
        assert before
        last = result[-1].records
        places = places_of(last)
        places[:, last["x"] < plane] = before.places[:, before.records["x"] < plane]
        joined = np.concatenate([records[records["x"] < plane], still])
        result.append(Shot(joined, Reference(last, places, {})))
    return result


def code_take(shots: Sequence[Shot], quality: float, models: Models, workers: Workers) -> None:
    """Colour alone, each frame from the one before as it was decoded."""
    both = Models([*models.models, shipped_models()["raht-default"]])
    both.collected, decoded = models.collected, shots[0].records
    for records, before in shots:
        reference, decoded = before and before._replace(records=decoded), records.copy()
        columns = position_columns(records)
        for encoder in lossy.group_encoders(records, columns, Options(), workers, reference):
            encoder.start(decoded, quality, both, workers)(0)
