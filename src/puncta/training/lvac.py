"""Trains LVAC's model: the paper's generalised networks, the blending network and its analysis."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from puncta.attributes.lvac.analysis import ANALYSIS_OUTPUTS, analysed_latents, leftovers
from puncta.attributes.lvac.blend import AROUND, INPUTS, KINDS, PATCH_OUTPUTS, SLOTS
from puncta.attributes.lvac.blocks import VOXEL_LEVEL, Blocks, Pyramid
from puncta.attributes.lvac.choices import PAPER_NETWORKS
from puncta.attributes.lvac.fit import blend
from puncta.attributes.lvac.fit.descent import Descent
from puncta.attributes.lvac.fit.latents import AutoDecoder, CoordinateNetwork
from puncta.attributes.lvac.fit.operations import array, fitting_device
from puncta.attributes.lvac.fit.starts import designed_start, free_weights, principal_axes
from puncta.attributes.lvac.hull import in_order
from puncta.attributes.lvac.networks import LATENTS, LINEAR, OUTPUTS
from puncta.attributes.lvac.paper import SHIPPED_LEVELS, net_name
from puncta.attributes.lvac.predicted import ANALYSIS, SYNTHESIS, Engine, encode_latents
from puncta.attributes.options import Options
from puncta.attributes.raht.tree import transform
from puncta.attributes.signals import TO_YUV
from puncta.cloud import Cloud
from puncta.meshes import load_mesh
from puncta.nn.models import Models, Weights
from puncta.training.bodies import varied_cloud
from puncta.training.chance import log_uniform
from puncta.training.examples import COLOURS, files_in
from puncta.training.student import untrained
from puncta.workers import Workers

CLOUDS, CLOUD_POINTS = 200, 20_000
STEPS = 1000  # for each of the paper's networks
BLEND_ROUNDS = 2
FROZEN = 0, 1, 1, 1, 1
SYNTHESIS_WIDTHS, ANALYSIS_WIDTHS = (INPUTS, 96, 64, PATCH_OUTPUTS), (INPUTS, 32, ANALYSIS_OUTPUTS)
LIVE_SHARES = {27: (0.1, 0.5), 24: (0.04, 0.25), 21: (0.012, 0.08), 18: (0.004, 0.02)}
"""Coefficients over half a step, for each point, at the rates that the paper's levels are for."""
BLEND_SHARES = {30: (0.02, 0.5), 27: (0.004, 0.2), 24: (0.002, 0.03)}
BLEND_LEVELS = 30, 27, 27, 27, 24
PAPER_CLOUDS_SHARE, BLEND_STEPS_FACTOR, BLEND_RATE = 0.25, 6, 4e-3


class Body(NamedTuple):
    pyramid: Pyramid
    colours: np.ndarray

    def in_steps(
        self, axes: np.ndarray, shares: tuple[float, float], rng: np.random.Generator
    ) -> np.ndarray:
        """Its colours along some axes, in steps that leave a share of its coefficients alive."""
        values, voxels = (
            (self.colours - self.colours.mean(axis=0)) @ axes.T,
            self.pyramid[VOXEL_LEVEL],
        )
        sizes = np.abs(transform(voxels.tree, values[voxels.points.order]))
        step = 2 * np.quantile(sizes, 1 - log_uniform(rng, *shares) / OUTPUTS)
        return (values / max(step, 2)).astype(np.float32)


class Lesson(NamedTuple):
    """A cloud with the latents that a decoder would have."""

    blocks: Blocks
    places: np.ndarray
    values: np.ndarray
    latents: np.ndarray

    def runs(self) -> list[blend.Run]:
        runs = blend.runs_of(*self, range(0, len(self.values), blend.RUN_POINTS))
        return [run.to(fitting_device()) for run in runs]


def bodies_of(corpus: Path, count: int, threads: int | None) -> list[Body]:
    meshes = [load_mesh(path) for path in files_in(corpus / "meshes")]

    def draw(seed: int) -> Body:
        records = varied_cloud(
            meshes[seed % len(meshes)], np.random.default_rng(seed), CLOUD_POINTS, meshes
        )
        cloud = Cloud.from_records(records)
        positions = cloud.positions.astype(np.float64)
        colours = np.column_stack([cloud[name] for name in COLOURS]).astype(np.float64)
        return Body(Pyramid(positions - positions.min(axis=0), 1.0), colours)

    with Workers(threads) as workers:
        return workers.map(draw, range(count))


def vivid(axes: np.ndarray, most: float, rng: np.random.Generator) -> np.ndarray:
    """With the second and third stretched, since most of the corpus is stone and plain plastic."""
    return axes * [[1], [stretch := log_uniform(rng, 1, most)], [stretch]]


def generalised(name: str, level: int, bodies: Sequence[Body], steps: int) -> Weights:
    """Fit one network to many clouds at once, side by side."""
    rng, stride = (
        np.random.default_rng(level),
        1 << int(max(body.pyramid.positions.max() for body in bodies)).bit_length(),
    )
    positions = [
        body.pyramid.positions + np.array([number * stride, 0, 0])
        for number, body in enumerate(bodies)
    ]
    values = [
        body.in_steps(vivid(principal_axes(body.colours)[:-1], 4, rng), LIVE_SHARES[level], rng)
        for body in bodies
    ]
    blocks = Blocks.of(np.concatenate(positions), 1.0, level)
    network = CoordinateNetwork(name, designed_start(name, rng), np.ones(LATENTS)).to(
        fitting_device()
    )
    for matrix, free in zip(network.matrices, free_weights(name), strict=True):
        matrix.register_hook(torch.tensor(free, device=matrix.device).mul)
    for _ in Descent(AutoDecoder(blocks, np.concatenate(values), network, True), network).run(
        steps
    ):
        pass
    return Weights((*map(array, network.matrices), array(network.steps())[None]), np.array(FROZEN))


def lesson_of(body: Body, seed: int, nets: Mapping[str, Weights]) -> Lesson:
    """Its latents are the blocks' means until there are `nets` to find better."""
    rng = np.random.default_rng(seed)
    level, effort = int(rng.choice(BLEND_LEVELS)), rng.choice(["fast", "default", "default"])
    axes = np.array(TO_YUV) * [[1], *[[log_uniform(rng, 0.5, 2)]] * 2]
    blocks, values = body.pyramid[level], body.in_steps(axes, BLEND_SHARES[level], rng)
    places, values = in_order(blocks, body.pyramid, values)
    wanted = blocks.means(values)
    if nets and level < VOXEL_LEVEL:
        wanted = analysed_latents(blocks, places, values, nets[SYNTHESIS], nets[ANALYSIS])
    with Workers(1) as workers:
        engine = Engine(Models.for_effort(effort, lossy=True), workers, OUTPUTS)
        latents = encode_latents(blocks, wanted, engine, Options())
    return Lesson(blocks, places, values, latents.decoded)


def trained(
    start: Weights, losses: Sequence[Callable[[list[Tensor]], Tensor]], steps: int
) -> Weights:
    """A net that has taken each step on one of the `losses`."""
    rng = np.random.default_rng(0)
    layers = [layer.requires_grad_() for layer in blend.layers_of(start.layers)]
    optimiser = torch.optim.AdamW(layers, betas=(0.9, 0.99), weight_decay=0.02, fused=True)
    for step, number in enumerate(rng.integers(len(losses), size=steps)):
        optimiser.param_groups[0]["lr"] = BLEND_RATE * min(step / 200, 1 - step / steps)
        optimiser.zero_grad()
        losses[number](layers).backward()
        torch.nn.utils.clip_grad_norm_(layers, 0.5)
        optimiser.step()
    return Weights(tuple(array(layer.half()) for layer in layers), np.array(FROZEN, np.float32))


def scale_of(lesson: Lesson) -> float:
    """Makes a gain of so many decibels count the same in every cloud."""
    error = np.square(lesson.values - lesson.latents[lesson.blocks.block_of_point]).sum(axis=1)
    return 1 / (blend.RUN_POINTS * (float(error.mean()) + 1e-4))


def synthesis_losses(lesson: Lesson) -> Iterator[Callable[[list[Tensor]], Tensor]]:
    table, scale = blend.table_of(lesson.latents), scale_of(lesson)
    for run in lesson.runs():

        def loss(layers: list[Tensor], run: blend.Run = run) -> Tensor:
            return scale * blend.error_of(blend.outputs_of(layers, run.inputs), table, run)

        yield loss


def analysis_losses(
    lesson: Lesson, synthesis: Weights
) -> Iterator[Callable[[list[Tensor]], Tensor]]:
    """The loss that `fit.blend.fitted_latents` lowers, with the net's corrections for latents."""
    blocks, places, values, _ = lesson = lesson._replace(latents=lesson.blocks.means(lesson.values))
    left = blend.table_of(leftovers(blocks, places, values, lesson.latents, synthesis)[1:])
    means, weights = blend.table_of(lesson.latents), blend.table_of(blocks.weights[:, None])[:, :1]
    scale = scale_of(lesson)
    for run in lesson.runs():
        outputs = blend.outputs_of(blend.layers_of(synthesis.layers), run.inputs)

        def loss(layers: list[Tensor], run: blend.Run = run, outputs: Tensor = outputs) -> Tensor:
            shares = blend.outputs_of(layers, run.inputs)[:, : KINDS * SLOTS]
            moves = blend.weighed(shares.view(-1, KINDS, 1, SLOTS), left[run.around])[..., 0]
            rows = run.around[:, AROUND]
            error = blend.detail_error_of(outputs, means.index_add(0, rows, moves), run)
            return scale * (error + blend.RESTRAINT * (weights[rows] * moves.square()).sum())

        yield loss


def blend_nets(bodies: Sequence[Body], steps: int, threads: int | None) -> dict[str, Weights]:
    """Trains the two nets in turn, since each learns from what the other does."""
    rng, nets = np.random.default_rng(0), dict[str, Weights]()
    synthesis, analysis = (
        untrained(each, FROZEN, rng) for each in (SYNTHESIS_WIDTHS, ANALYSIS_WIDTHS)
    )
    for number in range(BLEND_ROUNDS):
        with Workers(threads) as workers:
            seeds = enumerate(bodies, number * len(bodies))
            tasks = [workers.submit(lesson_of, body, seed, nets) for seed, body in seeds]
            lessons = [task.result() for task in tasks]
        synthesis = trained(
            synthesis, [loss for each in lessons for loss in synthesis_losses(each)], steps
        )
        coarse = [lesson for lesson in lessons if lesson.blocks.level < VOXEL_LEVEL] or lessons
        losses = [loss for lesson in coarse for loss in analysis_losses(lesson, synthesis)]
        analysis = trained(analysis, losses, steps // 8 + 1)
        nets = {SYNTHESIS: synthesis, ANALYSIS: analysis}
    return nets


def lvac_nets(
    corpus: Path, clouds: int, steps: int, threads: int | None
) -> Iterator[tuple[str, Weights]]:
    """Gives each net as it is finished."""
    bodies = bodies_of(corpus, clouds, threads)
    yield from blend_nets(bodies, BLEND_STEPS_FACTOR * steps, threads).items()
    few = bodies[: int(PAPER_CLOUDS_SHARE * len(bodies)) + 1]
    for name, level in product(PAPER_NETWORKS, SHIPPED_LEVELS):
        if name != LINEAR:
            yield net_name(name, level), generalised(name, level, few, steps)
