"""What the survey coder's nets are, and what they are trained on."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np

from puncta import formats
from puncta.codec.tile import TileSettings
from puncta.training.chance import happens
from puncta.training.examples import files_in, pick, stretch
from puncta.training.flights import simulated_survey
from puncta.training.losses import value_loss
from puncta.training.student import ALWAYS, Loss, Shape
from puncta.training.trainer import Example
from puncta.values.survey.channel import FORM, OUTPUTS
from puncta.values.survey.traversal import Role

RECORDS, REAL_SHARE = 20_000, 0.25
SIMPLE_ROLES = Role.BEAT, Role.LABEL, Role.TIME
Shapes = dict[str, Shape]


def shapes(simple: tuple[int, ...], other: tuple[int, ...], schedule: tuple[float, ...]) -> Shapes:
    return {
        role.net: ((*(simple if role in SIMPLE_ROLES else other), OUTPUTS), schedule)
        for role in Role
    }


SURVEY_SHAPES = {
    "survey-default": shapes((96, 32), (96, 64, 32), (0.02, 300, 4, ALWAYS, 1)),
    "survey-best": shapes((96, 64, 32), (96, 128, 64), (0.015, 300, 2, ALWAYS, 1)),
}
FAST_SURVEY_SHAPES = {"survey-fast": shapes((64, 32), (64, 32), (0.03, 150, 4, 100, 16))}
SURVEY_LOSSES: Mapping[str, Loss] = {role.net: partial(value_loss, form=FORM) for role in Role}


class Surveys:
    """Draws from a folder that holds `survey`, and from simulated flights."""

    def __init__(self, folder: Path, effort: str) -> None:
        self.files, self.read = files_in(folder / "survey"), cache(formats.read)
        self.settings = TileSettings(geometry_codec="scan", effort=effort)

    def __call__(self, rng: np.random.Generator) -> Example:
        if happens(rng, REAL_SHARE):
            return stretch(rng, self.read(pick(rng, self.files)).records, RECORDS), self.settings
        return simulated_survey(rng, RECORDS), self.settings
