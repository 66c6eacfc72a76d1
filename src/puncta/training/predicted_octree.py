"""The recipes of the octree's nets for predicted frames, which go on from those for key frames."""

from functools import partial
from pathlib import Path

import numpy as np

from puncta.cloud import Cloud
from puncta.codec.motion import reference_to
from puncta.codec.tile import TileSettings
from puncta.geometry.echoes import ECHO_INPUTS, NEAR_INPUTS
from puncta.geometry.octree import KEY_NET, PREDICTED_NET
from puncta.nn.models import Models
from puncta.training.chance import happens
from puncta.training.student import ALWAYS
from puncta.training.takes import Takes
from puncta.training.trainer import Course, Draw, Example, Nets
from puncta.training.widening import widened

POINTS = 40_000, 70_000
RASTER_SHARE = 0.4  # over that of single clouds: most sequences are captures of people
NEW_INPUTS = {"default": ECHO_INPUTS, "fast": NEAR_INPUTS}
SCHEDULES = {"default": (0.007, 150, 12, ALWAYS, 1), "fast": (0.012, 150, 8, 500, 4)}
COURSES = {
    "default": Course(rounds=5, clouds=70, steps=1800, batch=4096, rate=3e-3),
    "fast": Course(rounds=3, clouds=60, steps=1800, batch=4096, rate=4e-3),
}


def pair_of_frames(takes: Takes, effort: str, rng: np.random.Generator) -> Example:
    """The motion is left to the real search, so that the net learns how that errs."""
    kind = "raster" if happens(rng, RASTER_SHARE) else None
    shots = takes.draw(rng, int(rng.uniform(*POINTS)), 2, False, kind)
    before, now = (Cloud(Cloud.from_records(shot.records).positions).records for shot in shots)
    reference = reference_to(before, [])
    return now, TileSettings(reorder=True, effort=effort, reference=reference)


def predicted_octree(effort: str, corpus: Path) -> tuple[Nets, Draw, Course]:
    key_net = Models.for_effort(effort)[KEY_NET]
    widths = [key_net.layers[0].shape[1] + NEW_INPUTS[effort], *map(len, key_net.layers)]
    start = {f"octree-inter-{effort}": {PREDICTED_NET: widened(key_net, widths, SCHEDULES[effort])}}
    return start, partial(pair_of_frames, Takes(corpus), effort), COURSES[effort]
