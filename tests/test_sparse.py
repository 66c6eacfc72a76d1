"""Sparse layers: against dense ones, and the engine against torch."""

import clouds
import numpy as np
import pytest
from scipy.ndimage import correlate

from puncta.errors import StreamError
from puncta.geometry.octree import masks_of
from puncta.geometry.unifhid.modules import SHAPES, Stage
from puncta.geometry.unifhid.nodes import Nodes
from puncta.geometry.unifhid.source import Leaves, Tree, View
from puncta.geometry.unifhid.style import Mode, Style
from puncta.nn.models import Models
from puncta.nn.sparse import ExactLayers, matrices_of
from puncta.values.morton import distinct, morton_codes
from puncta.workers import Workers


def nodes_of(cells, depth, levels=None, origin=None):
    tree = Tree.of(masks_of(distinct(morton_codes(cells)), depth))
    nodes, view = Nodes.root(origin), View.from_root(tree)
    for _ in range(depth if levels is None else levels):
        nodes = nodes.children(view.masks())
        view = view.below(nodes.level.homes)
    return nodes, view


def random_layer(rng, nodes, inputs=32, outputs=64):
    features = rng.normal(size=(len(nodes), inputs)).astype("f4")
    return features, rng.normal(size=(27 * inputs + 1, outputs)).astype("f4")


@pytest.mark.parametrize("density", [0.01, 0.3, 1])
def test_a_sparse_convolution_is_a_dense_one_at_the_nodes(density):
    rng = np.random.default_rng(0)
    nodes, _ = nodes_of(np.argwhere(rng.random((9, 8, 7)) < density).T, 4)
    features, matrix = random_layer(rng, nodes)
    result = ExactLayers({"layer": matrix}, None)("layer", features, nodes.table, rectified=True)

    volume, at = np.zeros((32, 9, 8, 7)), tuple(nodes.level.cells)
    volume[:, *at] = np.maximum(features, 0).T
    taps = matrix[:-1].reshape(3, 3, 3, 32, 64).astype(float)
    for output in 0, 31, 63:
        dense = sum(correlate(volume[c], taps[..., c, output], mode="constant") for c in range(32))
        np.testing.assert_allclose(result[:, output], dense[at] + matrix[-1, output], atol=1e-3)


def test_threads_do_not_change_a_layer():
    nodes, _ = nodes_of(clouds.ball(40).positions.T, 7)
    features, matrix = random_layer(np.random.default_rng(1), nodes)

    def piece(layers, rows):
        return layers("layer", features, nodes.table[rows])

    with Workers(3) as workers:
        shared = ExactLayers({"layer": matrix}, workers)
        results = shared("layer", features, nodes.table), shared.by_rows(piece, len(nodes))
    alone = ExactLayers({"layer": matrix}, None)("layer", features, nodes.table)
    assert all(result.tobytes() == alone.tobytes() for result in results)


@pytest.mark.parametrize("rectified", [False, True])
def test_the_kernels_gradients_are_those_of_a_plain_gather(rectified):
    torch = pytest.importorskip("torch")
    from puncta.training.sparse import TorchLayers, plain_convolution

    nodes, _ = nodes_of(clouds.ball(8).positions.T, 5)
    features, matrix = random_layer(np.random.default_rng(2), nodes)
    layers, inputs = TorchLayers({"layer": matrix}), torch.tensor(features, requires_grad=True)
    leaves = inputs, layers.matrices["layer"]
    ours = layers("layer", inputs, nodes.table, rectified=rectified)
    plain = plain_convolution(*leaves, nodes.table, rectified)
    gradients = (torch.autograd.grad(each.sin().sum(), leaves) for each in (ours, plain))
    for got, expected in zip(*gradients, strict=True):
        np.testing.assert_allclose(got, expected, atol=0.02)


@pytest.mark.parametrize("mode", [Mode.DEEP, Mode.INTER, Mode.DEEP | Mode.SPARSE | Mode.POINTS])
def test_the_exact_engine_agrees_with_the_float_model(mode, monkeypatch):
    torch = pytest.importorskip("torch")
    from puncta.training import sparse

    monkeypatch.setattr(
        sparse.EngineConvolution, "apply", lambda *given: sparse.plain_convolution(*given[:4])
    )
    places = clouds.ball(40).positions.T
    nodes, view = nodes_of(places, 7, 6, np.array([0.3, 0.2, 0.5]))
    truth = Leaves.of(places / 2 + 0.25)[0] if Mode.POINTS in mode else view
    matrices = matrices_of(Models.for_effort("default", deep=True)["unifhid"], SHAPES)
    parents = np.random.default_rng(3).normal(size=(len(nodes.level.around), 64)).astype("f4")

    def outputs(layers):
        stage = Stage.of(layers, nodes, Style(mode, 0.02), view if Mode.INTER in mode else None)
        found = []

        def bottleneck(stage, prior):
            found.extend([stage.latent_odds(prior), stage.conditional_encoder(truth, prior)])
            return found[-1]

        features = stage.features(parents, bottleneck)
        return [*found, stage.child_guesses(features), stage.point_offsets(features)]

    with torch.no_grad():
        expected = outputs(sparse.TorchLayers(matrices))
    for got, wanted in zip(outputs(ExactLayers(matrices, None)), expected, strict=True):
        assert wanted.std() > 0.01
        np.testing.assert_allclose(got, wanted, atol=5e-3, rtol=1e-3)


def test_weights_of_another_shape_are_refused():
    weights = Models.for_effort("default", deep=True)["unifhid"]
    first, *rest = weights.layers
    for layers in rest, [first[1:], *rest], [first * np.float16("nan"), *rest]:
        with pytest.raises(StreamError, match="does not fit"):
            matrices_of(weights._replace(layers=tuple(layers)), SHAPES)
