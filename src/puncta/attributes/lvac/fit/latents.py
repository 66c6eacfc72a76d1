"""The paper's auto-decoder (figure 4): coefficients, steps and priors, fitted through a network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from puncta.attributes.lvac.blocks import Blocks
from puncta.attributes.lvac.fit.operations import (
    Samples,
    Synthesis,
    array,
    head_error,
    head_outputs,
    quantiser_proxy,
)
from puncta.attributes.lvac.fit.prior import FactorisedPrior
from puncta.attributes.lvac.networks import LATENTS, LINEAR, OUTPUTS, POSITION_ATTENTION
from puncta.attributes.raht.tree import transform
from puncta.nn.lanes import LANES

NOISE_SLACK = 1 << 16


class Proxy(NamedTuple):
    """Uniform noise of some spread between two soft roundings of some width."""

    width: float
    spread: float


class CoordinateNetwork(torch.nn.Module):
    """One of `networks.ARCHITECTURES`, and the step of each latent channel."""

    def __init__(self, name: str, matrices: Sequence[np.ndarray], steps: np.ndarray) -> None:
        super().__init__()
        self.name = name
        self.matrices = torch.nn.ParameterList(torch.tensor(each).float() for each in matrices)
        self.raw_steps = torch.nn.Parameter(torch.tensor(steps).float().expm1().log())

    def steps(self) -> Tensor:
        return softplus(self.raw_steps)

    def parts(self, latents: Tensor) -> tuple[Tensor, Tensor, Tensor, bool]:
        """From latents in units of their steps."""
        hidden, output = self.matrices
        if self.name == POSITION_ATTENTION:
            scaled = torch.cat([output[:, :-1] * self.steps(), output[:, -1:]], 1)
            return latents, hidden, scaled, True
        return latents @ (hidden[:, :LATENTS] * self.steps()).T, hidden[:, LATENTS:], output, False

    def forward(self, latents: Tensor, samples: Samples) -> Tensor:
        if self.name == LINEAR:
            return (latents @ (self.matrices[0] * self.steps()).T).index_select(0, samples.owners)
        return head_outputs(*self.parts(latents), samples)

    def error(self, latents: Tensor, samples: Samples) -> Tensor:
        if self.name == LINEAR:
            return (self(latents, samples) - samples.truth).square().sum()
        return head_error(*self.parts(latents), samples)


class AutoDecoder(torch.nn.Module):
    """Everything that is fitted to one cloud but the network. Its values have a mean of zero."""

    def __init__(
        self, blocks: Blocks, values: np.ndarray, network: CoordinateNetwork, normalised: bool
    ) -> None:
        super().__init__()
        device, channels = network.raw_steps.device, len(network.raw_steps)
        self.synthesis = synthesis = Synthesis(blocks, device)
        self.count, points = len(synthesis.levels), blocks.points
        parts = points.first, blocks.block_of_point, 2 * points.offsets, values[points.order]
        self.samples = Samples(*(torch.tensor(part, device=device) for part in parts))
        # Spare rows, which the synthesis ignores, make whole vectors of any number of channels.
        spare = LANES - self.count % LANES
        levels = torch.tensor(np.pad(synthesis.levels, (0, spare)))
        gains = torch.tensor(np.pad(blocks.gains, [(0, spare), (0, 0)], constant_values=1)).float()
        self.levels, self.gains, self.normalised = levels.to(device), gains.to(device), normalised

        start = torch.zeros(len(levels), channels)
        means = transform(blocks.tree, blocks.means(values[points.order]))[1:]
        # Every start, designed or shipped, passes the first three latents straight through.
        start[: self.count, :OUTPUTS] = torch.tensor(means / array(network.steps())[:OUTPUTS])
        self.coefficients = torch.nn.Parameter(start if normalised else start / gains)
        sizes = torch.zeros(int(levels.max()) + 1, channels)
        sizes.index_add_(0, levels, self.coefficients.detach().abs())
        self.prior = FactorisedPrior(0.3 + 0.7 * sizes / levels.bincount()[:, None].clamp(min=1))
        self.generator = torch.Generator().manual_seed(0)
        noise = torch.rand(start.numel() + NOISE_SLACK, generator=self.generator) - 0.5
        self.noise = noise.to(device)
        self.to(device)

    def distortion(self, symbols: Tensor, network: CoordinateNetwork) -> Tensor:
        latents = self.synthesis(symbols if self.normalised else symbols * self.gains)
        return network.error(latents, self.samples)

    def relaxed(self, values: Tensor, proxy: Proxy) -> Tensor:
        # Drawing fresh noise would take longer than the rest of a step.
        start = int(torch.randint(NOISE_SLACK, (), generator=self.generator))
        return quantiser_proxy(values, self.noise[start:][: values.numel()].view_as(values), *proxy)
