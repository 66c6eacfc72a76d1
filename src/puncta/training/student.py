"""One net while torch trains it."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from puncta.nn.models import Weights

Loss = Callable[[Tensor, Tensor], Tensor]
Shape = tuple[tuple[int, ...], tuple[float, ...]]
"""A net's widths, and its `nn.net.Schedule`."""

ALWAYS = 1e9  # as a schedule's eager batches: the net learns from every one
STYLE_SIZE = 8
STYLE_SHARE = 0.7
MAX_RUNS = 1 << 14
WARM_UP_STEPS = 3
DECAY, MOMENTUM = 0.02, 0.95


class Lessons(NamedTuple):
    """Samples, one a row, and the run of a coder that each came from."""

    samples: Tensor
    inputs: int
    runs: Tensor


def untrained(
    widths: Sequence[int], schedule: Sequence[float], rng: np.random.Generator
) -> Weights:
    layers = [rng.normal(0, (1.5 / a) ** 0.5, (b, a)) for a, b in pairwise(widths)]
    layers[-1] *= 0.1
    return Weights(tuple(layer.astype(np.float16) for layer in layers), np.array(schedule, "f4"))


class Student(torch.nn.Module):
    """The engine's net, and for most samples a few numbers of *style* that their run may choose.

    While coding, adaptation moves the net to the cloud at hand. Style stands in for that here, so
    the net learns to be easily moved instead of learning to guess what kind of cloud it is in.
    """

    def __init__(self, start: Weights, loss: Loss, device: torch.device) -> None:
        super().__init__()
        self.schedule, self.loss = start.schedule, loss
        self.layers = torch.nn.ParameterList(torch.tensor(w).float() for w in start.layers)
        self.styles = torch.nn.Parameter(torch.zeros(MAX_RUNS, STYLE_SIZE))
        self.influences = torch.nn.ParameterList(
            torch.randn(STYLE_SIZE, len(layer)) * 0.1 for layer in start.layers
        )
        self.momenta = torch.nn.ParameterList(
            torch.nn.Parameter(torch.zeros(layer.shape), False) for layer in start.layers[:-1]
        )
        self.to(device)
        self.rate = torch.zeros((), device=device)
        groups = [
            {"params": [self.layers[-1], *self.influences], "lr": self.rate},
            {"params": [self.styles], "lr": 0.02},
        ]
        on_gpu = device.type == "cuda"
        self.optimiser = torch.optim.AdamW(
            groups, betas=(0.9, 0.99), weight_decay=DECAY, fused=True, capturable=on_gpu
        )

    def forward(self, inputs: Tensor, style: Tensor) -> Tensor:
        units = inputs
        for depth, (layer, influence) in enumerate(zip(self.layers, self.influences, strict=True)):
            units = units[:, : layer.shape[1] - 1]
            units = torch.addmm(layer[:, -1], units.relu() if depth else units, layer[:, :-1].T)
            units = torch.addmm(units, style, influence)
        return units

    def weights(self) -> Weights:
        return Weights(
            tuple(layer.detach().half().cpu().numpy() for layer in self.layers), self.schedule
        )

    def step(self, lessons: Lessons, batch: int, total: Tensor) -> None:
        rows = torch.randint(len(lessons.runs), (batch,), device=total.device)
        samples, styled = lessons.samples[rows], torch.rand(batch, 1, device=total.device)
        style = self.styles.index_select(0, lessons.runs[rows] % MAX_RUNS) * (styled < STYLE_SHARE)
        loss = self.loss(self(samples, style), samples[:, lessons.inputs :]).mean()
        self.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters(), 0.5)
        self.optimiser.step()
        with torch.no_grad():
            # Hidden layers follow Muon. Torch's own cannot take its rate from inside a CUDA graph.
            for layer, momentum in zip(self.layers, self.momenta, strict=False):
                momentum.lerp_(layer.grad, 1 - MOMENTUM)
                change = orthogonalised(layer.grad.lerp(momentum, MOMENTUM)[None])[0]
                layer -= self.rate * (DECAY * layer + 0.2 * max(layer.shape) ** 0.5 * change)
            total += loss

    def study(self, lessons: Lessons, batch: int, rates: Sequence[float]) -> float:
        """Take a step at each rate. Gives the mean loss."""
        total = torch.zeros_like(self.rate)
        with torch.no_grad():
            self.styles.zero_()
        self.optimiser.param_groups[0]["lr"] = self.rate

        def step() -> None:
            self.step(lessons, batch, total)

        run = replayed(step) if total.is_cuda else step
        total.zero_()
        for rate in rates:
            self.rate.fill_(rate)
            run()
        return total.item() / len(rates)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each of a stack with its singular values brought near 1, by Newton-Schulz iteration."""
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(5):
        gram = matrices @ matrices.mT
        series = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, series, matrices, beta=3.4445)
    return matrices


def replayed(step: Callable[[], None]) -> Callable[[], None]:
    """A step as one CUDA graph. With nets this small, launching kernels would take all the time."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        step()
    return graph.replay
