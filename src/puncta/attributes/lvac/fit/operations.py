"""The differentiable steps from coefficients to rate and distortion.

Each is written in torch, which serves any device and says what the step means. A CPU runs the same
step from `kernels`, about ten times quicker.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from puncta.attributes.lvac.blocks import Blocks
from puncta.attributes.lvac.fit import kernels
from puncta.attributes.lvac.fit.kernels import HALF_TABLE, TABLE_KNEE, Spans
from puncta.attributes.lvac.networks import Head, head_of
from puncta.attributes.raht.tree import splits_of


def fitting_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def uses_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().contiguous().numpy()


class Linearised(torch.autograd.Function):
    """A result whose derivatives, by each input or each of its elements, are already known."""

    @staticmethod
    def forward(context: Any, result: Tensor, slopes: Sequence[Tensor], *inputs: Tensor) -> Tensor:
        context.slopes = slopes
        return result.view_as(result)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(slope.mul_(gradient) for slope in context.slopes)


def soft_round(values: Tensor, width: float) -> Tensor:
    """Nearly rounding for a small width, and no change at all for a large one."""
    middle = values.detach().floor() + 0.5
    rest = values - middle
    return middle + rest * (rest * rest + width**2).rsqrt() * (0.25 + width**2) ** 0.5


def quantiser_proxy(values: Tensor, noise: Tensor, width: float, spread: float) -> Tensor:
    if not uses_kernels(values):
        return soft_round(soft_round(values, width) + spread * noise, width)
    results, slopes = torch.empty_like(values), torch.empty_like(values)
    kernels.soften(array(values), array(noise), (width, spread), array(results), array(slopes))
    return Linearised.apply(results, [slopes], values)


def table_places() -> Tensor:
    """The values at which a prior is tabulated."""
    share = torch.linspace(-1, 1, 2 * HALF_TABLE + 1).clamp(-0.99, 0.99)
    return TABLE_KNEE * share / (1 - share.abs())


def bits_of(values: Tensor, levels: Tensor, table: Tensor) -> Tensor:
    """The total of the bits that `table` gives by level, channel and value."""
    if not uses_kernels(values):
        place = HALF_TABLE * (values / (values.abs() + TABLE_KNEE) + 1)
        entry = place.detach().floor().clamp(max=2 * HALF_TABLE - 1)
        channels = torch.arange(table.shape[1], device=values.device)
        rows = (levels[:, None] * table.shape[1] + channels) * table.shape[2] + entry.long()
        low, high = (table.flatten().gather(0, rows.flatten() + side) for side in (0, 1))
        return low.lerp(high, (place - entry).flatten()).sum()
    slopes, uses = torch.empty_like(values), torch.zeros(table.shape)
    kernels.look_up_bits(array(values), array(levels), array(table), array(slopes), array(uses))
    return Linearised.apply((uses * table.detach()).sum(), [slopes, uses], values, table)


class Synthesis:
    """The inverse RAHT over blocks, less its mean. Coefficients run from coarse to fine.

    A node's blocks are consecutive, so a coefficient is three steps along the row of blocks, and
    the latents are the running sum of all steps.
    """

    def __init__(self, blocks: Blocks, device: torch.device) -> None:
        tree, starts = blocks.tree, np.arange(-1, len(blocks) + 1)
        edges, rises = [np.zeros((0, 3), np.int64)], [np.zeros((0, 3))]
        for level, below in zip(tree.levels[-2::-1], tree.levels[::-1], strict=False):
            left, share, gain = splits_of(level, below)
            edges.insert(0, starts[left[:, None] + np.arange(3)])
            rises.insert(0, np.hstack([-share, np.ones_like(share), share - 1]) / gain)
            starts = starts[level.first]
        self.blocks = len(blocks)
        self.levels = np.repeat(np.arange(len(edges)), [len(level) for level in edges])
        self.spans = Spans(np.concatenate(edges), np.concatenate(rises).astype(np.float32))
        self.edges, self.rises = (torch.tensor(part, device=device) for part in self.spans)

    def __call__(self, coefficients: Tensor) -> Tensor:
        """Rows past the last coefficient are ignored."""
        if uses_kernels(coefficients):
            return CpuSynthesis.apply(coefficients, self)
        changes = coefficients[: len(self.edges), None] * self.rises[..., None]
        steps = coefficients.new_zeros(self.blocks + 1, coefficients.shape[1])
        steps = steps.index_add(0, self.edges.flatten(), changes.flatten(0, 1))
        return steps.T.contiguous().cumsum(1).T[:-1].contiguous()


class CpuSynthesis(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, coefficients: Tensor, synthesis: Synthesis) -> Tensor:
        context.spans, context.shape = synthesis.spans, coefficients.shape
        latents = torch.zeros(synthesis.blocks + 1, coefficients.shape[1])
        kernels.synthesise(synthesis.spans, array(coefficients), array(latents))
        return latents[:-1]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        sums = torch.cat([torch.zeros_like(gradient[:1]), gradient])
        result = torch.zeros(context.shape)
        kernels.synthesise_back(context.spans, array(sums), array(result))
        return result, None


class Samples(NamedTuple):
    """The points that a network is fitted to, block by block."""

    first: Tensor
    owners: Tensor
    inside: Tensor
    truth: Tensor


def head_outputs(
    drive: Tensor, position: Tensor, output: Tensor, periodic: bool, samples: Samples
) -> Tensor:
    latent = drive.index_select(0, samples.owners)
    phase = torch.addmm(position[:, -1], samples.inside, position[:, :-1].T)
    hidden = latent * phase.sin() if periodic else (latent + phase).relu()
    return torch.addmm(output[:, -1], hidden, output[:, :-1].T)


def head_error(
    drive: Tensor, position: Tensor, output: Tensor, periodic: bool, samples: Samples
) -> Tensor:
    """The sum of squared errors."""
    if not uses_kernels(drive):
        outputs = head_outputs(drive, position, output, periodic, samples)
        return (outputs - samples.truth).square().sum()
    head, pulls = head_of(array(position), array(output), periodic), torch.empty_like(drive)
    sums = Head(*map(np.zeros_like, head[:3]), periodic)  # type: ignore[call-arg, arg-type]
    points = array(samples.first), array(samples.inside), array(samples.truth)
    error = kernels.squared_error(head, array(drive), points, sums, array(pulls))
    slopes = sums.position.T, np.column_stack([sums.output, sums.bias])
    half = torch.tensor(error / 2, dtype=drive.dtype)
    return 2 * Linearised.apply(half, [pulls, *map(torch.tensor, slopes)], drive, position, output)
