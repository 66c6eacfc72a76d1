"""Runs Adam on an auto-decoder, by our schedule or by the paper's."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from puncta.attributes.lvac.fit.latents import AutoDecoder, CoordinateNetwork, Proxy
from puncta.attributes.lvac.fit.operations import bits_of
from puncta.errors import PunctaError

PRICE = 0.15  # of a bit, in squared steps
PRIOR_EVERY, CHECK_EVERY, WARM_UP = 4, 16, 20
PAPERS_RATE, PAPERS_SPREAD = 0.01, 0.05
FIRST_PROXY, LAST_PROXY, PURE_NOISE = Proxy(0.5, 1.1), Proxy(0.25, 0.65), Proxy(1e3, 1.0)
NETWORK_RATES = {"linear": 0.02, "pa": 0.06, "mlp64": 0.04, "mlp256": 0.025}


def check_finite(loss: Tensor) -> None:
    if not math.isfinite(loss.item()):
        raise PunctaError("the LVAC fit diverged: try another quality, level or network")


class Descent:
    """Optimises the normalised coefficients themselves, while noise gives way to rounding.

    A step then means the same at every level of the tree, so hundreds do the work of the paper's
    25,000.
    """

    def __init__(self, decoder: AutoDecoder, network: CoordinateNetwork) -> None:
        self.decoder, self.network = decoder, network
        parts = (
            [decoder.coefficients],
            network.matrices,
            [network.raw_steps],
            decoder.prior.parameters(),
        )
        self.optimiser = torch.optim.Adam([{"params": list(part)} for part in parts], fused=True)

    def quotients(self) -> Tensor:
        """What the quantiser rounds: U in the paper."""
        return self.decoder.coefficients

    def rates(self, step: int, done: float) -> tuple[float, ...]:
        """For the coefficients, the network, the steps and the prior."""
        network = NETWORK_RATES[self.network.name] * min(step / WARM_UP, 1)
        return 0.2 * (1.05 - done), network * (1 - done), 0.01 * (1 - done), 0.1 * (1 - done)

    def proxy(self, done: float) -> Proxy:
        return Proxy(*(a * (b / a) ** done for a, b in zip(FIRST_PROXY, LAST_PROXY, strict=True)))

    def run(self, iterations: int) -> Iterator[int]:
        """Gives the number of each step before taking it."""
        decoder, table = self.decoder, torch.empty(0)
        for step in range(iterations):
            yield step
            rates = self.rates(step, step / iterations)
            for group, rate in zip(self.optimiser.param_groups, rates, strict=True):
                group["lr"] = rate
            table = table.detach() if step % PRIOR_EVERY else decoder.prior()
            symbols = decoder.relaxed(self.quotients(), self.proxy(step / iterations))
            bits = bits_of(symbols, decoder.levels, table)
            loss = decoder.distortion(symbols, self.network) + PRICE * bits
            if step % CHECK_EVERY == 0 or step == iterations - 1:  # each waits for a GPU
                check_finite(loss)
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()


class PapersDescent(Descent):
    """Optimises unnormalised differences from a random start, at one rate, under uniform noise."""

    def __init__(self, decoder: AutoDecoder, network: CoordinateNetwork) -> None:
        super().__init__(decoder, network)
        start = torch.randn(decoder.coefficients.shape, generator=decoder.generator)
        decoder.coefficients.data.copy_(start * PAPERS_SPREAD)

    def quotients(self) -> Tensor:
        quotients = self.decoder.coefficients / self.network.steps()
        return quotients * self.decoder.gains if self.decoder.normalised else quotients

    def rates(self, step: int, done: float) -> tuple[float, ...]:
        return (PAPERS_RATE,) * len(self.optimiser.param_groups)

    def proxy(self, done: float) -> Proxy:
        return PURE_NOISE
