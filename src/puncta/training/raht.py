"""What the lossy attribute coder's nets learn from, and the losses that they learn by."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from puncta.attributes.options import Options
from puncta.attributes.raht import batch, prediction, symbols
from puncta.attributes.raht.learned import FILTER, FOLLOWER, LEAD
from puncta.attributes.raht.lessons import OWN_ROWS, TRUTH, WEIGHT
from puncta.attributes.raht.smoothing import FILTER_OUTPUTS
from puncta.cloud import Cloud
from puncta.codec.tile import TileSettings
from puncta.meshes import load_mesh
from puncta.training.bodies import varied_cloud
from puncta.training.chance import happens, log_uniform, waves
from puncta.training.examples import COLOURS, files_in
from puncta.training.student import ALWAYS, Shape
from puncta.training.trainer import Example

POINTS = 60_000, 140_000
QUALITIES = 25, 95
FILTER_COST = 5.0  # of a squared step, in nats

Shapes = dict[str, dict[str, Shape]]

FROZEN = 0, 1, 1, 1, 1
RAHT_SHAPES: Shapes = {
    "raht-best": {
        LEAD: ((128, 192, 128, 96, batch.OUTPUTS), (0.001, 300, 4, ALWAYS, 1)),
        FOLLOWER: ((160, 128, 96, batch.OUTPUTS), (0.001, 300, 4, ALWAYS, 1)),
        FILTER: ((96, 128, 96, 64, FILTER_OUTPUTS), FROZEN),
    },
    "raht-default": {
        LEAD: ((128, 96, 64, batch.OUTPUTS), (0.001, 300, 4, 1000, 3)),
        FOLLOWER: ((128, 64, 64, batch.OUTPUTS), (0.001, 300, 4, 1000, 3)),
        FILTER: ((96, 64, 32, FILTER_OUTPUTS), FROZEN),
    },
}
FAST_SHAPES: Shapes = {
    "raht-fast": {
        LEAD: ((96, 64, 32, batch.OUTPUTS), (0.0015, 300, 4, 500, 8)),
        FOLLOWER: ((96, 32, 32, batch.OUTPUTS), (0.0015, 300, 4, 500, 8)),
    },
}


def miss_of(weights: Tensor, lesson: Tensor, first_tap: int) -> Tensor:
    return lesson[:, TRUTH] - prediction.KERNEL_GAIN * (weights * lesson[:, first_tap:]).sum(1)


def symbol_cost(logits: Tensor, lesson: Tensor) -> Tensor:
    """In nats, without the bits that pick a size within its group."""
    size, last = lesson[:, symbols.SIZE, None], symbols.CLIMBS - 1
    reached = torch.cat([size >= int(first) for first in symbols.GROUPS[: last + 1]], 1).float()
    beyond = (2 * (size / int(symbols.GROUPS[last])).clamp(min=1).log2()).floor()
    tried = torch.cat([reached[:, :-1], reached[:, -1:] + beyond, reached[:, 1:2]], 1)
    taken = torch.cat([reached[:, 1:], beyond, lesson[:, symbols.NEGATIVE, None]], 1)
    shares = (taken / tried.clamp(min=1)).clamp(max=1)
    return (tried * binary_cross_entropy_with_logits(logits, shares, reduction="none")).sum(1)


def prediction_loss(outputs: Tensor, lesson: Tensor) -> Tensor:
    """The loss whose gradient `prediction.blame_prediction` finds while coding."""
    logits, weights = outputs.tensor_split([symbols.SYMBOL_OUTPUTS], 1)
    return cost_of(logits, miss_of(weights, lesson, batch.FIRST_TAP), lesson)


def cost_of(logits: Tensor, miss: Tensor, lesson: Tensor) -> Tensor:
    reached = logits[:, : symbols.LIKELY_GROUPS].detach().sigmoid().cumprod(1)
    usual = reached.sum(1) + (symbols.BEYOND_LIKELY - 1) * reached[:, -1]
    spread = 1 + prediction.USUAL_KNEE * usual.square()
    cost = prediction.MISS_COST * (prediction.MISS_KNEE * miss.square() / spread).log1p()
    return lesson[:, WEIGHT] * (cost + symbol_cost(logits, lesson))


def filter_loss(outputs: Tensor, lesson: Tensor) -> Tensor:
    return lesson[:, WEIGHT] * FILTER_COST * miss_of(outputs, lesson, OWN_ROWS).square()


RAHT_LOSSES = {LEAD: prediction_loss, FOLLOWER: prediction_loss, FILTER: filter_loss}


class Bodies:
    """Draws coloured clouds from the corpus's meshes, each with a quality to code it at."""

    def __init__(self, folder: Path) -> None:
        self.meshes = [load_mesh(path) for path in files_in(folder / "meshes")]

    def __call__(self, rng: np.random.Generator) -> Example:
        mesh = self.meshes[rng.integers(len(self.meshes))]
        cloud = Cloud.from_records(varied_cloud(mesh, rng, int(rng.uniform(*POINTS)), self.meshes))
        if happens(rng, 0.25):
            cloud = scattered(cloud, rng)
        options = Options(chroma=log_uniform(rng, 0.5, 2) if happens(rng, 0.3) else None)
        return cloud.records, TileSettings(True, None, options, rng.uniform(*QUALITIES))


def scattered(cloud: Cloud, rng: np.random.Generator) -> Cloud:
    """Like photogrammetry: uneven, off the grid or with duplicates, and seen by several cameras."""
    density = np.exp(rng.uniform(0, 1) * waves(rng, cloud.positions, 100))
    rows = np.repeat(np.arange(len(cloud)), rng.poisson(density / density.mean()))
    positions = cloud.positions[rows] + rng.normal(0, log_uniform(rng, 0.2, 1), (len(rows), 3))
    positions = np.rint(positions * log_uniform(rng, 0.6, 6)).astype(np.int32)
    colours = np.column_stack([cloud[name][rows] for name in COLOURS]).astype(np.float64)
    colours *= np.exp(rng.normal(0, log_uniform(rng, 0.005, 0.15), (len(rows), 1)))
    colours += rng.normal(0, log_uniform(rng, 0.3, 4), colours.shape)
    channels = np.rint(colours).clip(0, 255).astype(np.uint8).T
    return Cloud(positions, **dict(zip(COLOURS, channels, strict=True)))
