"""Fits one of the paper's networks to a signal, and picks among them by trials on a sample."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from puncta.attributes.lvac.blocks import VOXEL_LEVEL, Blocks, Pyramid
from puncta.attributes.lvac.changes import Changes
from puncta.attributes.lvac.choices import LEVELS, SENT, Choices
from puncta.attributes.lvac.fit.descent import PRICE, Descent, PapersDescent, check_finite
from puncta.attributes.lvac.fit.latents import AutoDecoder, CoordinateNetwork
from puncta.attributes.lvac.fit.operations import array, fitting_device
from puncta.attributes.lvac.fit.starts import principal_axes, random_start
from puncta.attributes.lvac.networks import LINEAR, POSITION_ATTENTION
from puncta.attributes.lvac.paper import PaperFunction, Start, Uses, base_of, shipped_start
from puncta.nn.models import Model
from puncta.notices import Watcher

ITERATIONS, PAPERS_ITERATIONS, TRIAL_ITERATIONS = {"default": 800, "best": 3000}, 25_000, 150
SETTLING = 0.8  # of a fit: then the network is quantised, and the latents make up for that
TRIAL_POINTS, TRIAL_RUNS = 120_000, 12
FULLEST = 500  # points a block, past which 32 latents are too few
UNNORMALISED_STEP = 0.25  # over the root of a block's points: tuned, so that the ablation is fair


class Candidate(NamedTuple):
    network: str
    level: int
    weights: str


class Fitting(NamedTuple):
    choices: Choices
    model: Model
    progress: Watcher


def set_matrices(network: CoordinateNetwork, matrices: Sequence[np.ndarray]) -> None:
    for parameter, matrix in zip(network.matrices, matrices, strict=True):
        parameter.requires_grad_(False).copy_(torch.tensor(matrix))


def settled(descent: Descent, base: Sequence[np.ndarray], price: float) -> Changes:
    """Quantise the network, and freeze it."""
    network, symbols = descent.network, descent.quotients().detach().round()
    fitted = [array(matrix).copy() for matrix in network.matrices]

    def error(matrices: list[np.ndarray]) -> float:
        set_matrices(network, matrices)
        return descent.decoder.distortion(symbols, network).item()

    check_finite(descent.decoder.distortion(symbols, network))
    changes = Changes.cheapest(base, fitted, error, price)
    set_matrices(network, changes.applied(base))
    return changes


def fit(
    blocks: Blocks,
    values: np.ndarray,
    candidate: Candidate,
    fitting: Fitting,
    weights_price: float = PRICE,
) -> PaperFunction:
    choices, model, progress = fitting
    name, is_sent = candidate.network, candidate.weights == SENT
    start, axes = shipped_start(model, name, blocks), principal_axes(values)
    uses = Uses.CHANGES * is_sent | Uses.NORMALISATION * choices.normalised
    if choices.papers_schedule and is_sent:
        start = Start(random_start(name, np.random.default_rng(0)), np.ones_like(start.steps))
        axes[:-1] = np.eye(len(axes) - 1)
    else:
        uses |= Uses.SHIPPED_WEIGHTS
    if not (choices.normalised or choices.papers_schedule):
        scale = UNNORMALISED_STEP * (len(blocks) / len(values)) ** 0.5
        start = start._replace(steps=start.steps * scale)
    network = CoordinateNetwork(name, *start).to(fitting_device())
    network.matrices.requires_grad_(is_sent)
    decoder = AutoDecoder(blocks, (values - axes[-1]) @ axes[:-1].T, network, choices.normalised)
    descent = (PapersDescent if choices.papers_schedule else Descent)(decoder, network)

    usual = PAPERS_ITERATIONS if choices.papers_schedule else ITERATIONS[choices.effort]
    iterations = choices.iterations or usual
    base, changes = base_of(model, name, blocks, Uses(uses)), None
    for step in descent.run(iterations):
        progress(f"fitting {name} at level {blocks.level}", step, iterations)
        if is_sent and step == int(SETTLING * iterations):
            changes = settled(descent, base, weights_price)
    symbols = descent.quotients().detach()[: decoder.count].round()
    check_finite(symbols.sum() + network.steps().sum())
    quantised = array(network.steps()).astype(np.float16), array(symbols).astype(np.int64)
    return PaperFunction(blocks, name, Uses(uses), base, changes, axes, *quantised)


def sample_of(pyramid: Pyramid) -> np.ndarray:
    """The rows of some compact patches, spread over the cloud."""
    order = pyramid[VOXEL_LEVEL].points.order
    if len(order) <= TRIAL_POINTS:
        return order
    size = TRIAL_POINTS // TRIAL_RUNS
    return np.concatenate([part[:size] for part in np.array_split(order, TRIAL_RUNS)])


def choose(pyramid: Pyramid, values: np.ndarray, fitting: Fitting) -> Candidate:
    """The candidate on the convex hull at our price: first the level, and then the network."""
    choices, rows, costs = fitting.choices, sample_of(pyramid), dict[Candidate, float]()
    sample, truth = Pyramid(pyramid.positions[rows], pyramid.voxel), values[rows]
    iterations = min(choices.iterations or TRIAL_ITERATIONS, TRIAL_ITERATIONS)
    trial = fitting._replace(choices=replace(choices, papers_schedule=False, iterations=iterations))
    # The whole cloud shares the weights' bits, but a sample also flatters what was fitted to it.
    share = (len(rows) / len(values)) ** 0.5

    def cost(candidate: Candidate) -> float:
        if candidate not in costs:
            function = fit(sample[candidate.level], truth, candidate, trial, PRICE * share)
            shared = (1 - share) * len(function.changes.pack()) if function.changes else 0
            error = np.square(function.at(sample.positions) - truth).sum(dtype=np.float64)
            costs[candidate] = float(error) + 8 * PRICE * (len(function.pack()) - shared)
        return costs[candidate]

    def best(candidates: list[Candidate]) -> Candidate:
        return candidates[0] if len(candidates) == 1 else min(candidates, key=cost)

    scout = POSITION_ATTENTION if len(choices.networks) > 1 else choices.networks[0]
    levels = [level for level in LEVELS if len(rows) < FULLEST * len(sample[level])]
    levels = levels[:4] if scout == LINEAR else levels[1:][-4:] or levels
    levels = levels if choices.level is None else [choices.level]
    level = best([Candidate(scout, level, choices.weights[-1]) for level in levels]).level
    finals = [
        Candidate(name, level, weights)
        for name, weights in product(choices.networks, choices.weights)
    ]
    if len(choices.networks) > 1 and choices.level is None:  # it is flat within a block
        finals = [
            each._replace(level=VOXEL_LEVEL) if each.network == LINEAR else each for each in finals
        ]
    return best(finals)


def fitted_function(pyramid: Pyramid, values: np.ndarray, fitting: Fitting) -> PaperFunction:
    candidate = choose(pyramid, values, fitting)
    return fit(pyramid[candidate.level], values, candidate, fitting)
