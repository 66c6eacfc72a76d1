"""Fits UniFHiD's backbone in the paper's two stages: one low λ, and then the whole range."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch

from puncta.geometry.unifhid.modules import SHAPES
from puncta.nn.models import Weights
from puncta.training.checkpoint import Parts
from puncta.training.sparse import TorchLayers
from puncta.training.student import MOMENTUM, orthogonalised
from puncta.training.trainer import Course
from puncta.training.unifhid.clouds import Clouds
from puncta.training.unifhid.lessons import Lessons

FIRST_STAGE = 0.03  # of all steps
DECAY = 0.05
OUTPUTS = "latents_out", "odds1", "fr1", "pfs1"
FILLED_TAPS = {1: 1, 8: 1, 27: 12}


def is_hidden(name: str) -> bool:
    return name not in OUTPUTS and name != "latents_in" and not name.endswith("_aa")


def untrained_backbone() -> Weights:
    rng, layers = np.random.default_rng(0), []
    for name, shape in SHAPES.items():
        layer = rng.normal(0, (FILLED_TAPS[shape.taps] * shape.inputs) ** -0.5, shape.matrix)
        layer[-1] = name.endswith("_gate") * 0.5
        if name.startswith(("pg_", "me")):
            layer *= 0.3
        elif name in ("fa", "fi_ways", "pfa0", "latents_in"):
            layer *= 3
        elif name.endswith(("_aa", "_out")) or name in OUTPUTS:
            layer *= 0.1 if name.endswith("_aa") else 0.4
        layers.append(layer.astype(np.float16))
    return Weights(tuple(layers), np.zeros(1, np.float32))


class Backbone:
    """The net while torch trains it. Hidden layers follow Muon, and the others Adam."""

    def __init__(self, start: Weights, clouds: Clouds, device: torch.device) -> None:
        self.layers = TorchLayers(dict(zip(SHAPES, start.layers, strict=True))).to(device)
        self.lessons, matrices = Lessons(clouds, self.layers), self.layers.matrices
        others = [matrix for name, matrix in matrices.items() if not is_hidden(name)]
        self.optimiser = torch.optim.AdamW(
            others, betas=(0.9, 0.99), weight_decay=DECAY, fused=True
        )
        self.momenta = torch.nn.ParameterDict(
            {name: torch.zeros_like(matrices[name]) for name in SHAPES if is_hidden(name)}
        )

    def parts(self) -> Parts:
        return [self.layers, self.momenta, self.optimiser]

    def weights(self) -> Weights:
        layers = (matrix.detach().half().cpu().numpy() for matrix in self.layers.parameters())
        return Weights(tuple(layers), np.zeros(1, np.float32))

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Every lesson counts the same, whatever its loss is measured in."""
        gradients = [matrix.grad for matrix in self.layers.parameters() if matrix.grad is not None]
        size = torch.nn.utils.get_total_norm(gradients)
        if not (size.isfinite() and size > 0):
            return
        torch._foreach_div_(gradients, size)
        self.optimiser.param_groups[0]["lr"] = rate / 2
        self.optimiser.step()
        by_shape = defaultdict(list)
        for name, momentum in self.momenta.items():
            if (matrix := self.layers.matrices[name]).grad is not None:
                momentum.lerp_(matrix.grad, 1 - MOMENTUM)
                by_shape[matrix.shape].append((matrix, matrix.grad.lerp(momentum, MOMENTUM).T))
        for shape, pairs in by_shape.items():
            changes = orthogonalised(torch.stack([direction for _, direction in pairs]))
            for (matrix, _), change in zip(pairs, changes, strict=True):
                matrix.mul_(1 - rate * DECAY).sub_(change.T, alpha=rate * 0.2 * max(shape) ** 0.5)

    def study(self, course: Course, number: int) -> Mapping[str, float]:
        """One round. Gives the means of what its lessons measured."""
        rng, seen = np.random.default_rng(number), defaultdict(list)
        torch.manual_seed(number)
        for step, rate in enumerate(course.rates(number)):
            done = (number + step / course.steps) / course.rounds
            self.lessons.pressure = min(done / FIRST_STAGE, 1) ** 2
            kind, loss, walk = self.lessons.draw(rng)
            self.layers.zero_grad()
            loss.backward()
            self.step(rate)
            if nodes := walk.sums.pop("exact nodes", 0):
                walk.sums["exact bits"] /= nodes
            for name, value in walk.sums.items():
                seen[f"{kind} {name}"].append(value)
        return {name: float(np.mean(values)) for name, values in sorted(seen.items())}
