"""The blending network in torch, and the fits of its latents and weights to one cloud."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from puncta.attributes.lvac.blend import (
    AROUND,
    CENTROIDS,
    GAIN,
    KINDS,
    SUMMARY,
    TERMS,
    pairs_of,
    records_of,
    sights_of,
)
from puncta.attributes.lvac.blocks import Blocks
from puncta.attributes.lvac.changes import Changes
from puncta.attributes.lvac.fit.descent import check_finite
from puncta.attributes.lvac.fit.operations import array, fitting_device
from puncta.attributes.lvac.networks import OUTPUTS
from puncta.nn.models import Weights
from puncta.notices import Watcher

RUN_POINTS = 4096
MOST_RUNS, JUDGING_RUNS = 256, 24
LATENT_ITERATIONS, LATENT_RATE, MOMENTUM = 8, 0.6, 0.5
RESTRAINT = 0.7  # what a latent pays for its squared distance from its mean, for each point
PASSES, WEIGHT_RATE = {"default": 5, "best": 20}, 2e-3
BITS_OF_CHANGE, SMALL_CHANGE = 3.0, 0.01


class Run(NamedTuple):
    """Some points, and the blocks whose patches reach them."""

    inputs: Tensor
    around: Tensor  # rows of a table with the blank first
    pair_points: Tensor
    pair_blocks: Tensor
    factors: Tensor
    owners: Tensor
    truth: Tensor

    def to(self, device: torch.device) -> "Run":
        return Run(*(part.to(device) for part in self))


def runs_of(
    blocks: Blocks,
    places: np.ndarray,
    values: np.ndarray,
    latents: np.ndarray,
    starts: Iterable[int],
) -> list[Run]:
    """`places` and `values` are in the order of the blocks' points."""
    (inputs, around), runs = sights_of(blocks, latents), []
    for start in starts:
        rows = slice(start, start + RUN_POINTS)
        pairs = pairs_of(blocks, places[rows])
        used, reaching = np.unique(pairs.blocks, return_inverse=True)
        owners = np.searchsorted(used, blocks.block_of_point[rows])
        parts = (
            inputs[used],
            around[used],
            pairs.points,
            reaching,
            pairs.factors,
            owners,
            values[rows],
        )
        runs.append(Run(*map(torch.tensor, parts)))
    return runs


def outputs_of(layers: Iterable[Tensor], units: Tensor) -> Tensor:
    """The engine's net, in which the last input of each layer is 1."""
    for depth, layer in enumerate(layers):
        units = units.relu() if depth else units
        units = torch.addmm(layer[:, -1], units[:, :-1], layer[:, :-1].T)
    return units * GAIN


def weighed(weights: Tensor, taps: Tensor) -> Tensor:
    """By block, channel and term, from weights by kind and term, and taps by channel."""
    both = torch.bmm(taps.transpose(1, 2), weights.flatten(1, 2).transpose(1, 2))
    lead, others = both.chunk(KINDS, dim=2)
    return torch.cat([lead[:, :1], others[:, 1:]], 1)


def field_of(outputs: Tensor, latents: Tensor, run: Run) -> Tensor:
    """At the run's points, from the net's outputs and the table of latents."""
    near = latents.index_select(0, run.around.flatten()).view(len(outputs), AROUND + 1, OUTPUTS)
    taps = (near[:, :AROUND] - near[:, AROUND:]) * (run.around[:, :AROUND, None] > 0)
    terms = weighed(outputs.view(-1, KINDS, TERMS, AROUND), taps)
    slopes = terms[..., 1:] * (run.inputs[:, SUMMARY + 3, None, None] > 0)
    centroids = run.inputs[:, None, CENTROIDS + 3 * AROUND :][..., :3] / 3
    values = near[:, AROUND] + terms[..., 0] - (slopes * centroids).sum(2)
    patches = torch.cat([values[..., None], slopes], 2).index_select(0, run.pair_blocks)
    parts = patches * run.factors[:, None]
    return (
        parts.new_zeros(len(run.truth), OUTPUTS, TERMS).index_add(0, run.pair_points, parts).sum(2)
    )


def error_of(outputs: Tensor, latents: Tensor, run: Run) -> Tensor:
    return (field_of(outputs, latents, run) - run.truth).square().sum()


def detail_error_of(outputs: Tensor, latents: Tensor, run: Run) -> Tensor:
    """Without each block's mean error. To undo that would be to undo the net's removal of noise."""
    errors = field_of(outputs, latents, run) - run.truth
    sums = errors.new_zeros(len(outputs), OUTPUTS).index_add(0, run.owners, errors)
    counts = run.owners.bincount(minlength=len(outputs)).clamp(min=1)
    return errors.square().sum() - (sums.square() / counts[:, None]).sum()


def table_of(latents: np.ndarray) -> Tensor:
    return torch.tensor(records_of(latents)[:, :OUTPUTS], device=fitting_device())


def layers_of(matrices: Sequence[np.ndarray]) -> list[Tensor]:
    return [torch.tensor(each, dtype=torch.float32, device=fitting_device()) for each in matrices]


def fitted_latents(
    blocks: Blocks,
    points: tuple[np.ndarray, np.ndarray],
    start: np.ndarray,
    synthesis: Weights,
    progress: Watcher,
) -> np.ndarray:
    """Descend through the network, which keeps weighing neighbours as it does at `start`."""
    places, values = points
    starts, layers = range(0, len(places), RUN_POINTS), layers_of(synthesis.layers)
    runs = [run.to(fitting_device()) for run in runs_of(blocks, places, values, start, starts)]
    outputs = [outputs_of(layers, run.inputs) for run in runs]
    latents, means = table_of(start), table_of(blocks.means(values))
    weights, velocity = (
        table_of(blocks.weights[:, None])[:, :1].clamp(min=1),
        torch.zeros_like(means),
    )
    for step in range(LATENT_ITERATIONS):
        progress(f"fitting latents at level {blocks.level}", step, LATENT_ITERATIONS)
        slope = 2 * RESTRAINT * weights * (latents - means)
        for run, own in zip(runs, outputs, strict=True):
            # A run's own copy of its rows keeps the gradient as small as the run.
            rows, around = run.around.unique(return_inverse=True)
            near = torch.cat([latents[:1], latents[rows]]).requires_grad_()
            error = detail_error_of(own, near, run._replace(around=(around + 1) * (run.around > 0)))
            slope[rows] += torch.autograd.grad(error, near)[0][1:]
        velocity = MOMENTUM * velocity - LATENT_RATE * slope / (2 * RESTRAINT * weights)
        latents = latents + velocity
    check_finite(latents.sum())
    return array(latents[1:])


def usual_iterations(points: int, effort: str) -> int:
    return PASSES[effort] * min(points // RUN_POINTS + 1, MOST_RUNS)


def fitted_changes(
    blocks: Blocks,
    points: tuple[np.ndarray, np.ndarray],
    latents: np.ndarray,
    synthesis: Weights,
    budget: tuple[int, float],
    progress: Watcher,
) -> Changes:
    """Fit the network to decoded latents, charging each weight that moves for its bits."""
    (places, values), (iterations, price), rng = points, budget, np.random.default_rng(0)
    starts = rng.permutation(range(0, len(places), RUN_POINTS))[:MOST_RUNS]
    runs = [run.to(fitting_device()) for run in runs_of(blocks, places, values, latents, starts)]
    table, base = table_of(latents), layers_of(synthesis.layers)
    moves = [torch.zeros_like(layer, requires_grad=True) for layer in base]
    optimiser = torch.optim.Adam(moves, betas=(0.9, 0.99), fused=True)

    def error(layers: Sequence[Tensor], chosen: Sequence[Run]) -> Tensor:
        """Scaled to the whole cloud."""
        errors = [error_of(outputs_of(layers, run.inputs), table, run) for run in chosen]
        return torch.stack(errors).sum() * len(places) / sum(len(run.truth) for run in chosen)

    for step in range(iterations):
        progress(f"fitting blend at level {blocks.level}", step, iterations)
        optimiser.param_groups[0]["lr"] = WEIGHT_RATE * (1 - step / iterations)
        layers = [layer + move for layer, move in zip(base, moves, strict=True)]
        bits = sum((move.abs() / SMALL_CHANGE).log1p().sum() for move in moves) * BITS_OF_CHANGE
        optimiser.zero_grad()
        (error(layers, [runs[step % len(runs)]]) + price * bits).backward()
        optimiser.step()
    check_finite(torch.stack([move.sum() for move in moves]).sum())
    fitted = [array(layer + move) for layer, move in zip(base, moves, strict=True)]
    return Changes.cheapest(
        synthesis.layers,
        fitted,
        lambda each: error(layers_of(each), runs[:JUDGING_RUNS]).item(),
        price,
    )
