"""The transform, its neighbour tables, RLGR and the parts of the learned coder."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from puncta.attributes.cells import unit_of
from puncta.attributes.raht import batch, prediction, symbols
from puncta.attributes.raht.lessons import TRUTH, WEIGHT
from puncta.attributes.raht.neighbours import (
    family_of,
    neighbours_below,
    offsets,
    root_neighbours,
)
from puncta.attributes.raht.tree import build_tree, invert, transform
from puncta.nn.lanes import LANES
from puncta.nn.models import Models
from puncta.nn.net import new_net
from puncta.stream import rlgr
from puncta.stream.range_coder import finish, new_decoder, new_encoder, with_room

CELLS = {
    "one point": np.zeros((3, 1), int),
    "dense": np.random.default_rng(0).integers(0, 8, (3, 700)),
    "sparse": np.random.default_rng(1).integers(0, 2**21, (3, 300)),
    "all alike": np.full((3, 100), 5),
    "far duplicates": np.repeat([[0, 2**21 - 1], [3, 2**21 - 1], [1, 2**21 - 1]], 600, axis=1),
}


def test_the_transform_matches_a_case_worked_on_paper():
    # The first two points pair up along z, and then meet the third along x.
    tree = build_tree(np.array([[0, 0, 1], [0, 0, 0], [0, 1, 0]]))
    coefficients = transform(tree, np.array([[1.0], [3.0], [8.0]]))
    assert coefficients.ravel() == pytest.approx([4 * 3**0.5, 6 * (2 / 3) ** 0.5, 2 * 0.5**0.5])


@pytest.mark.parametrize("cells", CELLS.values(), ids=CELLS)
@pytest.mark.parametrize("channels", [1, 7])
def test_the_transform_preserves_energy_and_inverts(cells, channels):
    tree = build_tree(cells)
    values = np.random.default_rng(2).normal(3, 10, (cells.shape[1], channels))
    coefficients = transform(tree, values)
    assert sorted(tree.order) == list(range(len(values)))
    assert np.square(coefficients).sum(0) == pytest.approx(np.square(values).sum(0), rel=1e-6)
    assert invert(tree, coefficients) == pytest.approx(values, abs=1e-4)


def test_neighbours_are_those_that_a_search_finds():
    cells = np.unique(np.random.default_rng(3).integers(0, 8, (3, 300)), axis=1)
    tree, around = build_tree(cells), root_neighbours()
    for level, below in zip(tree.levels, tree.levels[1:], strict=False):
        around = neighbours_below(family_of(level, below, around), below)
    leaves = cells.T[tree.order]
    numbers = {tuple(cell): number for number, cell in enumerate(leaves, 1)}
    expected = [[numbers.get(tuple(cell + offset), 0) for offset in offsets()] for cell in leaves]
    assert around[1:].tolist() == expected


@pytest.mark.parametrize("step", [1, 0.01, 3])
def test_a_grid_is_found_from_float_positions(step):
    cells = np.random.default_rng(4).integers(0, 500, (3, 5000))
    assert unit_of((cells * step).astype(np.float32).astype(float)) == pytest.approx(step, 1e-4)


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-2, 2) | st.just(0), max_size=200))
def test_rlgr_round_trips_any_integers(values):
    assert rlgr.decode(rlgr.encode(np.array(values, np.int64)), len(values)).tolist() == values


@pytest.mark.parametrize("scale", [0.1, 1, 50])
def test_rlgr_comes_near_the_entropy(scale):
    values = np.rint(np.random.default_rng(5).laplace(0, scale, 50_000)).astype(int)
    shares = np.unique(values, return_counts=True)[1] / len(values)
    payload = rlgr.encode(values)
    assert np.array_equal(rlgr.decode(payload, len(values)), values)
    assert 8 * len(payload) / len(values) < -1.2 * (shares * np.log2(shares)).sum()


@given(st.binary(max_size=100))
def test_any_bytes_decode_as_rlgr(payload):
    assert len(rlgr.decode(payload, 300)) == 300


@pytest.fixture
def net():
    """A net whose outputs are random."""
    weights = Models.for_effort("fast", lossy=True)["raht-lead"]
    net = new_net(weights, batch.INPUTS, (batch.OUTPUTS,))
    net.units[:] = np.random.default_rng(6).normal(size=net.units.shape)
    return net


def test_free_bits_give_the_nearest_symbol_of_any_size(net):
    sent, received = batch.new_batch(), batch.new_batch()
    sizes = np.append([0, 0, 1, 2, 3], np.rint(np.geomspace(4, 2**20, LANES - 5)))
    sent.lesson[WEIGHT] = received.lesson[WEIGHT] = 1
    sent.lesson[batch.MISS] = (sizes + 0.25) * (-1) ** np.arange(LANES)
    symbols.choose_symbols(net, sent.lesson, batch.MISS, 0.0)
    coder = with_room(new_encoder(), LANES * symbols.MOST_BITS)
    symbols.code_symbols(coder, net, sent.lesson, sent.chances)
    symbols.code_symbols(new_decoder(finish(coder)), net, received.lesson, received.chances)
    assert received.lesson[symbols.SIZE].tolist() == sizes.tolist()
    assert received.lesson[symbols.NEGATIVE, 2:].tolist() == [0, 1] * 15


def test_adaptation_follows_the_gradient_of_the_training_loss(net):
    torch = pytest.importorskip("torch")
    from puncta.training.raht import batch, prediction_loss

    rng, lesson = np.random.default_rng(7), batch.new_batch().lesson
    lesson[:] = rng.normal(size=lesson.shape)
    lesson[WEIGHT], lesson[symbols.NEGATIVE] = 1, rng.integers(0, 2, LANES)
    lesson[symbols.SIZE] = rng.choice([0, 1, 2, 5, 40, 128, 512], LANES)
    outputs = net.units[net.output :][: batch.OUTPUTS]
    weighted = outputs[symbols.SYMBOL_OUTPUTS :] * lesson[batch.FIRST_TAP :]
    lesson[batch.MISS] = lesson[TRUTH] - prediction.KERNEL_GAIN * weighted.sum(0)
    prediction.blame_prediction(net, lesson)
    tensor = torch.tensor(outputs.T, requires_grad=True)
    prediction_loss(tensor, torch.tensor(lesson.T)).sum().backward()
    assert pytest.approx(tensor.grad.numpy(), abs=2e-3) == net.errors[net.output :].T
