"""The deep factorised prior (Ballé et al. 2018) that stands in for RLGR during a fit."""

import math
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import softplus

from puncta.attributes.lvac.fit.operations import table_places

WIDTHS = 1, 3, 3, 1
TAIL = 2e-3  # of heavy tails, like those of a Golomb code, so that no value is out of reach


class FactorisedPrior(torch.nn.Module):
    """A small monotonic network for the distribution function of each level and channel."""

    def __init__(self, scales: Tensor) -> None:
        """Each starts near a logistic distribution of its scale."""
        super().__init__()
        self.shape, gain = scales.shape, scales.reshape(-1, 1, 1) ** (-1 / (len(WIDTHS) - 1))
        self.matrices = torch.nn.ParameterList(
            (gain / a).expm1().log().repeat(1, b, a) for a, b in pairwise(WIDTHS)
        )
        self.biases = torch.nn.ParameterList(
            (torch.arange(width)[:, None] - (width - 1) / 2).repeat(len(gain), 1, 1)
            for width in WIDTHS[1:]
        )
        self.factors = torch.nn.ParameterList(
            torch.zeros(len(gain), width, 1) for width in WIDTHS[1:-1]
        )
        self.places: Tensor
        self.register_buffer("places", table_places())

    def forward(self) -> Tensor:
        """The bits of each tabulated value (equation 12), by level and channel."""
        units = torch.cat([self.places - 0.5, self.places + 0.5]).expand(len(self.biases[0]), 1, -1)
        for depth, (matrix, bias) in enumerate(zip(self.matrices, self.biases, strict=True)):
            units = torch.baddbmm(bias, softplus(matrix), units)
            if depth < len(self.factors):
                units = torch.addcmul(units, self.factors[depth].tanh(), units.tanh())
        below, above = units.clamp(-30, 30).sigmoid().view(*self.shape, 2, -1).unbind(2)
        chance = (above - below).clamp(min=0) + TAIL / (1 + self.places.square())
        return chance.log() * (-1 / math.log(2))
