"""How each shipped model is made, and how a user's own is made from one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from puncta.codec.tile import encode_tile
from puncta.errors import SettingsError
from puncta.geometry.octree import PREDICTED_NET
from puncta.nn.models import Models
from puncta.training.examples import Corpus, own_files
from puncta.training.losses import occupancy_loss, value_loss
from puncta.training.predicted_octree import predicted_octree
from puncta.training.raht import FAST_SHAPES, RAHT_LOSSES, RAHT_SHAPES, Bodies
from puncta.training.raht_inter import (
    INTER_COURSE,
    INTER_LOSSES,
    ColouredTakes,
    code_take,
    starting_nets,
)
from puncta.training.student import ALWAYS, Loss, Shape, untrained
from puncta.training.surveys import FAST_SURVEY_SHAPES, SURVEY_LOSSES, SURVEY_SHAPES, Surveys
from puncta.training.sweep_series import (
    SERIES_COURSE,
    SERIES_LOSSES,
    Series,
    code_series,
    series_start,
)
from puncta.training.sweeps import SWEEP_LOSSES, SWEEP_SHAPES, Sweeps
from puncta.training.trainer import Course, Nets, collect
from puncta.training.widening import widened
from puncta.values.further import WIDE, WIDE_INPUTS, WIDE_OUTPUTS

TRIAL_CLOUDS = 4
EXACT_LOSSES: Mapping[str, Loss] = {
    "octree": occupancy_loss,
    "space": value_loss,
    "records": value_loss,
}
EXACT_SHAPES: dict[str, dict[str, Shape]] = {
    "default": {
        "octree": ((192, 160, 96, 40), (0.01, 150, 8, ALWAYS, 1)),
        "space": ((96, 64, 64, 40), (0.015, 300, 8, 2000, 2)),
        "records": ((96, 64, 64, 40), (0.02, 300, 4, ALWAYS, 1)),
    },
    "fast": {
        "octree": ((128, 64, 64, 40), (0.015, 150, 8, 500, 3)),
        "space": ((64, 32, 40), (0.02, 300, 8, 500, 4)),
        "records": ((64, 32, 40), (0.03, 150, 4, 500, 4)),
    },
}


@dataclass(frozen=True)
class Recipe:
    start: Nets
    losses: Mapping[str, Loss]
    draw: Callable[[np.random.Generator], tuple[Any, ...]]
    course: Course
    coder: Callable[..., object] = encode_tile
    """Takes what was drawn, then the models and the workers."""


def untrained_nets(shapes: Mapping[str, Mapping[str, Shape]]) -> Nets:
    rng = np.random.default_rng(0)
    return {
        model: {name: untrained(*shape, rng) for name, shape in nets.items()}
        for model, nets in shapes.items()
    }


def exact(corpus: Path) -> Recipe:
    course = Course(rounds=9, clouds=240, steps=2500, batch=16384, rate=6e-3)
    return Recipe(untrained_nets(EXACT_SHAPES), EXACT_LOSSES, Corpus(corpus), course)


def raht(corpus: Path) -> Recipe:
    course = Course(rounds=10, clouds=192, steps=2500, batch=16384, rate=5e-3)
    return Recipe(untrained_nets(RAHT_SHAPES), RAHT_LOSSES, Bodies(corpus), course)


def raht_fast(corpus: Path) -> Recipe:
    """Apart from the others, because it codes without the filter and so sees other inputs."""
    course = Course(rounds=8, clouds=80, steps=3000, batch=2048, rate=4e-3)
    return Recipe(untrained_nets(FAST_SHAPES), RAHT_LOSSES, Bodies(corpus), course)


def values_best(corpus: Path) -> Recipe:
    """Goes on from the default effort's net, so it needs far fewer clouds."""
    widths, schedule = (WIDE_INPUTS, 96, 64, WIDE_OUTPUTS), (0.012, 60, 8, ALWAYS, 1)
    start = {
        "values-best": {WIDE: widened(Models.for_effort("default")["space"], widths, schedule)}
    }
    course = Course(rounds=5, clouds=36, steps=700, batch=2048, rate=1.5e-3)
    return Recipe(start, {WIDE: value_loss}, Corpus(corpus), course)


def survey(corpus: Path) -> Recipe:
    course = Course(rounds=10, clouds=32, steps=350, batch=1024, rate=5e-3)
    return Recipe(untrained_nets(SURVEY_SHAPES), SURVEY_LOSSES, Surveys(corpus, "default"), course)


def survey_fast(corpus: Path) -> Recipe:
    """Apart from the others, because it looks for no neighbours in space."""
    course = Course(rounds=8, clouds=32, steps=350, batch=1024, rate=6e-3)
    start = untrained_nets(FAST_SURVEY_SHAPES)
    return Recipe(start, SURVEY_LOSSES, Surveys(corpus, "fast"), course)


def sweeps(corpus: Path) -> Recipe:
    course = Course(rounds=8, clouds=32, steps=1000, batch=2048, rate=6e-3)
    return Recipe(untrained_nets(SWEEP_SHAPES), SWEEP_LOSSES, Sweeps(corpus), course)


def octree_inter(effort: str, corpus: Path) -> Recipe:
    start, draw, course = predicted_octree(effort, corpus)
    return Recipe(start, {PREDICTED_NET: occupancy_loss}, draw, course)


def raht_inter(effort: str, corpus: Path) -> Recipe:
    start, draw = starting_nets(effort), ColouredTakes(corpus)
    return Recipe(start, INTER_LOSSES, draw, INTER_COURSE, code_take)


def sweep_series(corpus: Path) -> Recipe:
    return Recipe(series_start(), SERIES_LOSSES, Series(corpus), SERIES_COURSE, code_series)


def fine_tuning(folder: Path, effort: str, reorder: bool) -> Recipe:
    shipped, draw = Models.for_effort(effort), own_files(folder, effort, reorder)
    wide = {WIDE: value_loss} if effort == "best" else {}
    losses: dict[str, Loss] = {**EXACT_LOSSES, **SWEEP_LOSSES, **SURVEY_LOSSES, **wide}
    # Streams carry the model, so it has only the nets that these files are coded with.
    seen = collect({name: shipped[name] for name in losses}, draw, range(TRIAL_CLOUDS), None)
    used = [name for name, runs in seen.items() if any(run.counts[1] for run in runs)]
    if not used:
        raise SettingsError(f"{folder}: its files give the nets nothing to learn from")
    start = {effort: {name: shipped[name] for name in used}}
    course = Course(rounds=4, clouds=12, steps=1000, batch=1024, rate=1e-3)
    return Recipe(start, losses, draw, course)


RECIPES: dict[str, Callable[[Path], Recipe]] = {
    "exact": exact,
    "raht": raht,
    "raht-fast": raht_fast,
    "values-best": values_best,
    "survey": survey,
    "survey-fast": survey_fast,
    "sweeps": sweeps,
    "octree-inter": partial(octree_inter, "default"),
    "octree-inter-fast": partial(octree_inter, "fast"),
    "raht-inter": partial(raht_inter, "default"),
    "raht-inter-fast": partial(raht_inter, "fast"),
    "sweep-series": sweep_series,
}
"""Each makes shipped models from the training corpus."""
