"""Picks the level and the weights of the blending network that cost least at the price of a bit."""

from dataclasses import dataclass, replace

import numpy as np

from puncta.attributes.lvac.analysis import analysed_latents
from puncta.attributes.lvac.blocks import VOXEL_LEVEL, Blocks, Pyramid
from puncta.attributes.lvac.choices import LEVELS, SENT, SHIPPED, Choices
from puncta.attributes.lvac.predicted import (
    ANALYSIS,
    SYNTHESIS,
    BlendedFunction,
    Engine,
    encode_latents,
    net_of,
)
from puncta.nn.models import Model
from puncta.notices import Watcher

PRICE = 0.1  # of a bit in squared steps: the slope of the latents' coder from one step to the next
MERGED = 0.7  # a level is tried only if it has at most this share of the last one's blocks
CLOSE = 0.03  # of the rate
TOLL = 1.003  # on the rate, for the time that a decoder takes to run the net on every voxel


def rate_cost(function: BlendedFunction) -> float:
    return 8 * PRICE * len(function.pack())


def in_order(blocks: Blocks, pyramid: Pyramid, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places and values, block by block."""
    order = blocks.points.order
    return blocks.places(pyramid.positions.take(order, axis=0)), values.take(order, axis=0)


@dataclass(eq=False)
class Search:
    """For one signal. Fits import torch, so they are imported only when they run."""

    pyramid: Pyramid
    values: np.ndarray
    choices: Choices
    model: Model
    engine: Engine
    progress: Watcher

    def __post_init__(self) -> None:
        self.synthesis, self.costs = net_of(self.model, SYNTHESIS), dict[BlendedFunction, float]()

    def cost(self, function: BlendedFunction) -> float:
        if function not in self.costs:
            errors = np.square(function.at(self.pyramid.positions) - self.values)
            toll = TOLL if function.shipped and function.blocks.level == VOXEL_LEVEL else 1
            self.costs[function] = float(errors.sum(dtype=np.float64)) + toll * rate_cost(function)
        return self.costs[function]

    def latents(self, blocks: Blocks) -> np.ndarray:
        points = in_order(blocks, self.pyramid, self.values)
        if blocks.level == VOXEL_LEVEL:
            return blocks.means(points[1])
        latents = analysed_latents(blocks, *points, self.synthesis, net_of(self.model, ANALYSIS))
        if self.choices.effort == "fast":
            return latents
        from puncta.attributes.lvac.fit.blend import fitted_latents

        return fitted_latents(blocks, points, latents, self.synthesis, self.progress)

    def with_shipped_weights(self, level: int) -> BlendedFunction:
        blocks = self.pyramid[level]
        latents = encode_latents(blocks, self.latents(blocks), self.engine, self.choices)
        both = (
            BlendedFunction(blocks, latents, self.engine.workers, net)
            for net in (None, self.synthesis)
        )
        return min(both, key=self.cost)

    def with_sent_weights(self, function: BlendedFunction) -> BlendedFunction:
        from puncta.attributes.lvac.fit.blend import fitted_changes, usual_iterations

        blocks, choices = function.blocks, self.choices
        budget = choices.iterations or usual_iterations(len(self.values), choices.effort), PRICE
        points, latents = in_order(blocks, self.pyramid, self.values), function.latents.decoded
        changes = fitted_changes(blocks, points, latents, self.synthesis, budget, self.progress)
        return replace(function, shipped=self.synthesis, changes=changes)

    def contenders(self) -> list[BlendedFunction]:
        """The best level, and the next coarser where fitting the weights might put that ahead."""
        finest, *coarser = LEVELS if self.choices.level is None else [self.choices.level]
        best = self.with_shipped_weights(finest)
        for level in coarser:
            if len(self.pyramid[level]) <= MERGED * len(best.blocks):
                other = self.with_shipped_weights(level)
                if (excess := self.cost(other) - self.cost(best)) > 0:
                    return [best, other] if excess < CLOSE * rate_cost(best) else [best]
                best = other
        return [best]

    def best(self) -> BlendedFunction:
        shipped, weights = self.contenders(), self.choices.weights
        sent = list(map(self.with_sent_weights, shipped)) if SENT in weights else []
        return min(shipped * (SHIPPED in weights) + sent, key=self.cost)
