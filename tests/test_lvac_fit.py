"""LVAC's parts: its blocks, its networks in both their forms, and their gradients."""

import numpy as np
import pytest
import torch
from clouds import ball

from puncta.attributes.lvac import blend, networks
from puncta.attributes.lvac.analysis import analysed_latents
from puncta.attributes.lvac.blocks import Blocks, Pyramid, voxel_side
from puncta.attributes.lvac.changes import Changes
from puncta.attributes.lvac.choices import PAPER_NETWORKS
from puncta.attributes.lvac.fit import blend as blend_fit
from puncta.attributes.lvac.fit import operations
from puncta.attributes.lvac.fit.latents import AutoDecoder, CoordinateNetwork, Proxy
from puncta.attributes.lvac.fit.prior import FactorisedPrior
from puncta.attributes.lvac.hull import in_order
from puncta.attributes.lvac.paper import shipped_start
from puncta.attributes.lvac.predicted import ANALYSIS, SYNTHESIS
from puncta.attributes.raht.tree import invert
from puncta.nn.models import shipped_models
from puncta.stream.wire import Cursor

POSITIONS = ball(14).positions.astype(np.float64) - 1
VALUES = np.sin(POSITIONS @ np.random.default_rng(0).normal(0, 0.5, (3, 3))).astype(np.float32)
PYRAMID = Pyramid(POSITIONS, 1.0)
MODEL = shipped_models()["lvac"]


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def auto_decoder(name, level=24):
    network = CoordinateNetwork(name, *shipped_start(MODEL, name, PYRAMID[level]))
    decoder = AutoDecoder(PYRAMID[level], VALUES, network, True)
    with torch.no_grad():
        decoder.coefficients += torch.randn(decoder.coefficients.shape, generator=decoder.generator)
    return decoder, network


@pytest.mark.parametrize(
    ("name", "count"), [("linear", 9), ("mlp256", 9987), ("mlp64", 2499), ("pa", 227)]
)
def test_networks_have_the_papers_parameter_counts(name, count):
    assert networks.ARCHITECTURES[name].parameters == count
    for level in 27, 24, 21, 18:
        assert (
            sum(each.size for each in shipped_start(MODEL, name, PYRAMID[level]).matrices) == count
        )


def test_a_voxel_is_the_coarsest_doubling_that_parts_the_points():
    assert voxel_side(POSITIONS) == 1
    assert voxel_side(np.repeat(POSITIONS, 2, axis=0) * 8) == 8
    assert voxel_side((POSITIONS * 0.001).astype("f4").astype("f8")) == pytest.approx(0.001, 1e-4)
    scattered = np.random.default_rng(1).random((500, 3))
    assert len(Blocks.of(scattered, voxel_side(scattered), 30)) == 500
    assert len(Blocks.of(scattered, voxel_side(scattered), 24)) < 500


def test_the_nearest_block_is_the_one_that_brute_force_finds():
    blocks = PYRAMID[30]
    places = np.random.default_rng(2).normal(13, 20, (1000, 3))
    distances = np.square(places[:, None] - 0.5 - blocks.cells).sum(axis=2)
    assert np.array_equal(blocks.nearest(places), distances.argmin(axis=1))


def test_the_synthesis_is_the_inverse_raht_and_preserves_energy():
    blocks = PYRAMID[24]
    coefficients = np.random.default_rng(3).normal(size=(len(blocks) - 1, 32)).astype("f4")
    latents = operations.Synthesis(blocks, torch.device("cpu"))(torch.tensor(coefficients)).numpy()
    expected = invert(blocks.tree, np.pad(coefficients.astype("f8"), [(1, 0), (0, 0)]))
    assert np.allclose(latents, expected, atol=1e-4)
    energy = (blocks.weights[:, None] * np.square(latents)).sum()
    assert energy == pytest.approx(np.square(coefficients).sum(), 1e-4)


@pytest.mark.parametrize("name", PAPER_NETWORKS)
def test_the_kernels_gradients_are_autograds(name, monkeypatch):
    def loss_and_gradients():
        decoder, network = auto_decoder(name)
        symbols = decoder.relaxed(decoder.coefficients, Proxy(0.4, 0.9))
        bits = operations.bits_of(symbols, decoder.levels, decoder.prior())
        (loss := decoder.distortion(symbols, network) + 0.15 * bits).backward()
        return [loss.detach(), *(p.grad for p in (*decoder.parameters(), *network.parameters()))]

    from_kernels = loss_and_gradients()
    monkeypatch.setattr(operations, "uses_kernels", lambda tensor: False)
    for found, expected in zip(from_kernels, loss_and_gradients(), strict=True):
        assert (found - expected).norm() <= 2e-3 * expected.norm()


@pytest.mark.parametrize("name", PAPER_NETWORKS)
def test_the_exact_networks_agree_with_torch(name):
    decoder, network = auto_decoder(name)
    latents, samples = decoder.synthesis(decoder.coefficients).detach(), decoder.samples
    mix, head = networks.split(name, [operations.array(each) for each in network.matrices])
    scaled, mix = operations.array(latents * network.steps()), np.ascontiguousarray(mix, "f4")
    exact = networks.evaluate(head, scaled, mix, samples.owners.numpy(), samples.inside.numpy())
    assert np.allclose(exact, network(latents, samples).detach(), atol=2e-4)


def test_the_prior_is_a_distribution_of_28_parameters():
    prior = FactorisedPrior(torch.tensor([[0.3, 1.0]]))
    assert sum(each.numel() for each in prior.parameters()) == 2 * 28
    values, levels = torch.arange(-12.0, 13), torch.zeros(1, dtype=torch.int64)
    for table in prior().detach().split(1, dim=1):
        bits = [operations.bits_of(value.view(1, 1), levels, table) for value in values]
        assert sum(2**-each for each in bits) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("level", [30, 27, 24])
def test_the_exact_blend_agrees_with_torch(level):
    blocks, net = PYRAMID[level], MODEL.nets[SYNTHESIS]
    places, values = in_order(blocks, PYRAMID, VALUES)
    latents = blocks.means(values)
    (run,) = blend_fit.runs_of(blocks, places, values, latents, [0])
    outputs = blend_fit.outputs_of(blend_fit.layers_of(net.layers), run.inputs)
    exact = blend.blended(blocks, blend.patches_of(blocks, latents, net), places)
    assert np.allclose(
        exact, blend_fit.field_of(outputs, blend_fit.table_of(latents), run), atol=1e-4
    )


def test_analysed_latents_beat_means_and_fitted_ones_beat_both():
    blocks, synthesis = PYRAMID[27], MODEL.nets[SYNTHESIS]
    places, values = points = in_order(blocks, PYRAMID, VALUES)
    means = blocks.means(values)
    analysed = analysed_latents(blocks, places, values, synthesis, MODEL.nets[ANALYSIS])
    fitted = blend_fit.fitted_latents(blocks, points, analysed, synthesis, lambda *_: None)

    def cost(latents):
        errors = (
            blend.blended(blocks, blend.patches_of(blocks, latents, synthesis), places) - values
        )
        errors -= blocks.means(errors)[blocks.block_of_point]
        moves = blocks.weights[:, None] * np.square(latents - means)
        return np.square(errors).sum() + blend_fit.RESTRAINT * moves.sum()

    assert cost(fitted) < cost(analysed) < cost(means)


def test_changes_come_back_within_half_their_step():
    start = [np.zeros((4, 5)), np.ones((2, 3))]
    end = [each + np.random.default_rng(4).normal(size=each.shape) for each in start]
    changes = Changes.unpack(Cursor.over(Changes.between(start, end, 12).pack(), "changes"), start)
    for found, wanted in zip(changes.applied(start), end, strict=True):
        assert np.abs(found - wanted).max() <= 2**-7
