"""Examples for the causal head: the octree's net, widened to read the finished backbone."""

from typing import NamedTuple

import numpy as np

from puncta.geometry.hints import HINT_INPUTS
from puncta.geometry.octree import INPUTS, TERMS, WEIGHTS
from puncta.geometry.unifhid.descent import HEAD, Descent
from puncta.nn.lanes import LANES
from puncta.nn.models import Model, Models
from puncta.nn.net import Schedule
from puncta.nn.samples import Samples
from puncta.stream.range_coder import new_encoder
from puncta.training.chance import happens
from puncta.training.unifhid.clouds import Clouds
from puncta.training.unifhid.lessons import SPARSE_INTER_SHARE
from puncta.training.unifhid.pieces import Piece, sparse_piece, surface_piece
from puncta.workers import Workers

WIDTHS = INPUTS + HINT_INPUTS, 256, 128, len(TERMS)
SCHEDULE = 0.004, 150, 8, 2000, 3
NODES, SPARSE_NODES = 7000, 3000
PIECES = 6  # of each cloud
SPARSE_SHARE, FEATURE_SHARE = 0.25, 0.05


class Example(NamedTuple):
    piece: Piece
    height: int
    """The levels at the bottom that are left to lossy coding."""
    has_features: bool = False


class Examples:
    def __init__(self, clouds: Clouds, backbone: Model) -> None:
        self.clouds, self.backbone = clouds, backbone

    def draw(self, rng: np.random.Generator) -> tuple[list[Example]]:
        if happens(rng, SPARSE_SHARE):
            moves = happens(rng, SPARSE_INTER_SHARE)
            cloud = self.clouds.moving_sweep(rng) if moves else self.clouds.sparse(rng)
            return ([Example(sparse_piece(rng, cloud, SPARSE_NODES)[0], 0) for _ in range(PIECES)],)
        heights, examples = rng.choice(4, PIECES, p=[0.4, 0.2, 0.2, 0.2]).tolist(), []
        if happens(rng, 0.5):
            heights = heights[:1] * PIECES
            surface = self.clouds.moving_surface(rng, heights[0])
        else:
            surface = self.clouds.surface(rng)
        for height in heights:
            piece = surface_piece(rng, surface, height + 1, NODES)
            examples.append(Example(piece, height, happens(rng, FEATURE_SHARE)))
        return (examples,)

    def code(self, examples: list[Example], models: Models, workers: Workers) -> None:
        whole = Models([self.backbone, *models.models])
        for (tree, reference, origin), height, has_features in examples:
            truth = tree if has_features else None
            descent = Descent(new_encoder(), whole, None, origin, truth, reference)
            descent.octree.net.schedule[Schedule.RATE] = 0  # no input depends on the net
            levels = [tree.masks_at(depth) for depth in range(tree.depth - height)]
            descent.octree.collect(models, HEAD, [len(masks) for masks in levels])
            for depth, masks in enumerate(levels):
                descent.code_children(tree.depth - 1 - depth, masks, has_features)
                descent.descend(masks)
            fill_lanes(descent.octree.samples)


def fill_lanes(samples: Samples) -> None:
    """Small levels leave most of a batch empty, and a step on those would be wasted."""
    rows = samples.batches[: samples.counts[1]].transpose(0, 2, 1)
    rows = rows[rows[:, :, WIDTHS[0] + WEIGHTS] > 0]
    samples.counts[1] = batches = len(rows) // LANES
    full = rows[: batches * LANES].reshape(batches, LANES, rows.shape[1])
    samples.batches[:batches] = full.transpose(0, 2, 1)
