"""Picks the level and the weights of the blending network that cost least at the price of a bit."""

from dataclasses import replace
from functools import cache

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


def in_order(blocks: Blocks, pyramid: Pyramid, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places and values, block by block."""
    order = blocks.points.order
    return blocks.places(pyramid.positions.take(order, axis=0)), values.take(order, axis=0)


def blended_function(
    pyramid: Pyramid,
    values: np.ndarray,
    choices: Choices,
    model: Model,
    engine: Engine,
    progress: Watcher,
) -> BlendedFunction:
    synthesis = net_of(model, SYNTHESIS)

    @cache
    def cost(function: BlendedFunction) -> float:
        error = np.square(function.at(pyramid.positions) - values).sum(dtype=np.float64)
        return float(error) + 8 * PRICE * len(function.pack())

    def coded(blocks: Blocks, latents: np.ndarray) -> BlendedFunction:
        function = BlendedFunction(blocks, encode_latents(blocks, latents, engine, choices), None)
        return min(function, replace(function, shipped=synthesis), key=cost)

    def at_level(level: int) -> BlendedFunction:
        blocks = pyramid[level]
        places, ordered = in_order(blocks, pyramid, values)
        if level == VOXEL_LEVEL:
            return coded(blocks, blocks.means(ordered))
        latents = analysed_latents(blocks, places, ordered, synthesis, net_of(model, ANALYSIS))
        if choices.effort != "fast":
            latents = fitted_latents(blocks, (places, ordered), latents, synthesis, progress)
        return coded(blocks, latents)

    if choices.effort != "fast":
        from puncta.attributes.lvac.fit.blend import (
            WEIGHT_ITERATIONS,
            fitted_changes,
            fitted_latents,
        )

    finest, *coarser = LEVELS if choices.level is None else [choices.level]
    best = at_level(finest)
    for level in coarser:
        if len(pyramid[level]) <= MERGED * len(best.blocks):
            if cost(other := at_level(level)) > cost(best):
                break
            best = other
    if SENT not in choices.weights:
        return best
    budget = choices.iterations or WEIGHT_ITERATIONS[choices.effort], PRICE
    points = in_order(best.blocks, pyramid, values)
    changes = fitted_changes(best.blocks, points, best.latents.decoded, synthesis, budget, progress)
    sent = replace(best, shipped=synthesis, changes=changes)
    return min(best, sent, key=cost) if SHIPPED in choices.weights else sent
