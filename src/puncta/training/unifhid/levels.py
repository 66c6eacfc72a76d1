"""The loss of a few levels of one piece of a cloud, as the codec would walk them (section 2.6)."""

import math
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from puncta.geometry.unifhid.bottleneck import LARGEST, code_latents, new_trace
from puncta.geometry.unifhid.modules import LATENTS, Stage
from puncta.geometry.unifhid.nodes import Nodes
from puncta.geometry.unifhid.reconstruction import Favours, likeliest_children
from puncta.geometry.unifhid.source import Leaves, View
from puncta.geometry.unifhid.style import Style
from puncta.nn.lanes import LANES
from puncta.stream.range_coder import new_encoder
from puncta.training.sparse import TorchLayers
from puncta.training.unifhid.pieces import Piece

LEAST_SCALE = 0.04
KEPT_WEIGHT, TRUE_WEIGHT, ANY_WEIGHT = 0.5, 0.2, 0.1  # of a child's way to the surface
BITS = 1 / math.log(2)


class Walk:
    """Each step gives the level's sums: bits, cross-entropy in bits, and squared error."""

    def __init__(self, layers: TorchLayers, piece: Piece, depth: int, pressure: float) -> None:
        """Starts at the exact nodes of `depth`, with no features from above.

        Under a `pressure` of 1, latents get noise in place of rounding and pay that share of their
        price. Otherwise they would all fall to zero before the decoder had learnt to use them.
        """
        self.pressure = pressure
        self.layers, self.nodes, self.view = (
            layers,
            Nodes.root(piece.origin),
            View.from_root(piece.tree),
        )
        self.reference = piece.reference and View.from_root(piece.reference)
        self.parents: Tensor | None = None
        self.sums: dict[str, float] = defaultdict(float)
        for _ in range(depth):
            self.descend(self.view.masks())

    def descend(self, masks: np.ndarray) -> None:
        self.nodes = self.nodes.children(masks)
        self.view = self.view.below(self.nodes.level.homes)
        self.reference = self.reference and self.reference.below(self.nodes.level.homes)

    def enter(self, style: Style, leaves: Leaves | None = None) -> tuple[Stage, Tensor]:
        """Find this level's features, and give the bits of its latents."""
        stage, rates = Stage.of(self.layers, self.nodes, style, self.reference), []

        def bottleneck(stage: Stage, prior: Tensor) -> Tensor:
            truth = leaves or self.view
            latents = stage.conditional_encoder(truth, prior)[:, :LATENTS].clamp(-LARGEST, LARGEST)
            odds, rounded = stage.latent_odds(prior), latents.detach().round()
            coded = coded_bits(odds, rounded, stage.nodes.table)
            self.sums["bits"] += coded.item()
            noisy = latents + torch.rand_like(latents) - 0.5
            rates.append(self.pressure * noisy_bits(odds, noisy) + coded - coded.detach())
            sent = noisy if self.pressure < 1 else rounded + latents - latents.detach()
            return pad(sent, (0, LANES - LATENTS))

        self.parents = stage.features(self.parents, bottleneck)
        return stage, rates[0] if rates else self.layers.tensor(np.zeros((), np.float32))

    def exact(self, style: Style) -> Tensor:
        """The bits of a level whose children are coded, each on its own."""
        masks = self.view.masks()
        stage, bits = self.enter(style)
        occupied = np.unpackbits(masks[:, None], axis=1, bitorder="little") - np.float32(0.5)
        entropy = cross_entropy(stage.child_guesses(self.parents), self.layers.tensor(occupied))
        self.sums["exact bits"] += entropy.item()
        self.sums["exact nodes"] += len(masks)
        self.masks = masks
        return bits + entropy

    def lossy(self, style: Style, surplus: float) -> tuple[Tensor, Tensor, Tensor]:
        """`surplus` is how many children are kept for each true one."""
        ways = self.view.ways
        stage, bits = self.enter(style)
        guesses, signs = stage.child_guesses(self.parents), ways[:, :8]
        count = max(round(surplus * np.count_nonzero(signs > 0)), 1)
        self.masks = likeliest_children(self.nodes, guesses.numpy(force=True), Favours(), count)
        kept = np.unpackbits(self.masks[:, None], axis=1, bitorder="little")
        weights = (KEPT_WEIGHT * kept + TRUE_WEIGHT * (signs > 0) + ANY_WEIGHT) * (signs != 0)
        misses = (guesses[:, 8:] - self.layers.tensor(ways[:, 8:])).square().view(-1, 3, 8).sum(1)
        entropy = cross_entropy(
            guesses, self.layers.tensor(np.where(signs, signs, np.float32(-0.5)))
        )
        return bits, entropy, (misses * self.layers.tensor(weights.astype(np.float32))).sum()

    def points(self, style: Style, leaves: Leaves) -> tuple[Tensor, Tensor]:
        """The point branch. Its error leans to the worse direction, as D1 does."""
        stage, bits = self.enter(style, leaves)
        offsets = stage.point_offsets(self.parents)
        squares = (
            (self.layers.tensor(leaves.offsets)[:, :, None] - offsets[:, None]).square().sum(3)
        )
        shares = self.layers.tensor((leaves.counts / leaves.counts.mean()).astype(np.float32))
        there, back = squares.amin(2).mean(1) @ shares, squares.amin(1).mean(1).sum()
        return bits, ((there**4 + back**4) / 2) ** 0.25


def cross_entropy(guesses: Tensor, signs: Tensor) -> Tensor:
    return softplus(-2 * signs * guesses[:, :8]).sum() * BITS


def noisy_bits(odds: Tensor, noisy: Tensor) -> Tensor:
    """The stand-in for the rate that has a gradient: a logistic, on latents with uniform noise."""
    scales = LEAST_SCALE + softplus(odds[:, 2 * LANES : 2 * LANES + LATENTS])
    size = noisy.abs()
    mass = ((0.5 - size) / scales).sigmoid() - ((-0.5 - size) / scales).sigmoid()
    return -(mass + 1e-9).log().sum() * BITS


def coded_bits(odds: Tensor, rounded: Tensor, table: np.ndarray) -> Tensor:
    trace = new_trace(len(rounded))
    latents = pad(rounded, (0, LANES - LATENTS)).numpy(force=True)
    code_latents(new_encoder(), odds.numpy(force=True), table, latents, trace)
    answers, activity = (torch.as_tensor(part, device=odds.device) for part in trace)
    logits = odds[:, :LANES] + odds[:, LANES : 2 * LANES] * activity[:, None]
    return (softplus(-answers * logits) * answers.abs()).sum() * BITS
