"""The vector engine against plain NumPy."""

import numpy as np
import pytest
from numba import njit

from puncta.errors import StreamError
from puncta.nn import adapt
from puncta.nn.functions import exp, sigmoid
from puncta.nn.lanes import LANES
from puncta.nn.memory import gather, get, put
from puncta.nn.models import Weights
from puncta.nn.net import new_net, predict

WIDTHS = 64, 96, 32, 16


def random_weights(schedule=(0.05, 100, 2, 1e9, 1), widths=WIDTHS):
    rng = np.random.default_rng(0)
    shapes = zip(widths[1:], widths, strict=False)
    layers = [(rng.normal(size=shape) / shape[1] ** 0.5).astype("f2") for shape in shapes]
    return Weights(tuple(layers), np.array(schedule, "f4"))


def forward(layers, inputs):
    """Each layer's inputs, then the outputs."""
    units = [inputs.astype(float)]
    for depth, layer in enumerate(layers):
        units[-1] = np.maximum(units[-1], 0) if depth else units[-1]
        units[-1][-1] = 1
        units.append(layer.astype(float) @ units[-1])
    return units


def backward(layers, units, errors):
    gradients = []
    for layer, inputs in zip(layers[::-1], units[-2::-1], strict=True):
        gradients.insert(0, errors @ inputs.T)
        errors = layer.astype(float).T @ errors * (inputs > 0)
        errors[-1] = 0
    return gradients


def lesson(net, seed):
    rng = np.random.default_rng(seed)
    inputs, errors = rng.normal(size=(WIDTHS[0], LANES)), rng.normal(size=(WIDTHS[-1], LANES))
    net.units[: WIDTHS[0]] = inputs
    predict(net)
    net.errors[net.output :] = errors
    adapt.learn(net)
    return inputs, errors


def test_outputs_and_gradients_match_numpy():
    weights = random_weights()
    net = new_net(weights, 64, (16,))
    inputs, errors = lesson(net, 1)
    units = forward(weights.layers, inputs)
    np.testing.assert_allclose(net.units[net.output :], units[-1], atol=1e-5)
    expected = np.concatenate([g.ravel() for g in backward(weights.layers, units, errors)])
    np.testing.assert_allclose(net.gradients, expected, atol=1e-4)


def test_a_step_is_the_whitened_gradient():
    weights = random_weights()
    net = new_net(weights, 64, (16,))
    inputs, errors = map(np.hstack, zip(lesson(net, 1), lesson(net, 2), strict=True))
    units = forward(weights.layers, inputs)
    rate = 0.05 / np.sqrt(1 + 3 / 100) / (1 + adapt.WARM_UP)
    expected = []
    for below, gradient in zip(units, backward(weights.layers, units, errors), strict=False):
        covariance = below @ below.T / 2
        damping = np.trace(covariance) / len(below) * (adapt.DAMPING + adapt.EARLY_DAMPING)
        whitened = gradient @ np.linalg.inv(covariance + damping * np.eye(len(below)))
        size = np.sqrt((whitened * gradient).mean(1, keepdims=True) + adapt.VARIANCE_FLOOR)
        expected.append((-rate * whitened / size).ravel())
    change = net.weights - np.concatenate([layer.ravel() for layer in weights.layers])
    assert np.abs(change).max() > 1e-4
    np.testing.assert_allclose(change, np.concatenate(expected), atol=1e-6)


def test_adapting_learns_a_function():
    net, rng = new_net(random_weights(), 64, (16,)), np.random.default_rng(3)
    target, losses = rng.normal(size=(16, 4)), []
    for _ in range(600):
        net.units[:64] = rng.normal(size=(64, LANES))
        wanted = target @ np.abs(net.units[:4])
        predict(net)
        net.errors[net.output :] = net.units[net.output :] - wanted
        losses.append(np.square(net.errors[net.output :]).mean())
        adapt.learn(net)
    assert np.mean(losses[-20:]) < np.mean(losses[:20]) / 20


@njit
def curves(values, rising, steps):
    for row in range(len(values) // LANES):
        put(rising, row, exp(get(values, row)))
        put(steps, row, sigmoid(get(values, row)))


def test_exp_is_close_and_the_sigmoid_never_falls():
    # The joins between powers of two are where an approximation could step back.
    joins = np.float32(np.arange(-28, 29) * np.log(2))[:, None]
    around = joins + np.spacing(joins) * np.arange(-64, 64)
    values = np.sort(np.append(around, np.linspace(-19.9, 19.9, 1 << 16))).astype("f4")
    rising, steps = np.empty_like(values), np.empty_like(values)
    curves(values, rising, steps)
    np.testing.assert_allclose(rising, np.exp(values), rtol=2e-4)
    assert (np.diff(rising) >= 0).all()
    assert (np.diff(steps) >= 0).all()


def test_gather_fetches_records_by_lane():
    @njit
    def fetch(table, indices, columns):
        for row, column in enumerate(gather(table, indices, 1, 3)):
            put(columns, row, column)

    rng = np.random.default_rng(4)
    table, indices = rng.integers(0, 999, (50, 4), "i4"), rng.integers(0, 50, 3 * LANES, "i4")
    columns = np.zeros((4, LANES), "i4")
    fetch(table, indices, columns)
    assert np.array_equal(columns, table[indices[1::3]].T)


@pytest.mark.parametrize(
    "weights",
    [
        random_weights(widths=(96, 32, 16)),
        random_weights(widths=(64, 33, 16)),
        random_weights(widths=(64, 32, 24)),
        random_weights(schedule=(0.1, 1, 0, 1, 1)),
        random_weights(schedule=(np.nan, 1, 1, 1, 1)),
        random_weights(schedule=(0.1, 1, 1)),
        random_weights()._replace(layers=()),
        random_weights()._replace(layers=(np.full((16, 64), np.inf, "f2"),)),
        random_weights()._replace(layers=(np.zeros((32, 64), "f2"), np.zeros((16, 64), "f2"))),
    ],
)
def test_a_net_that_kernels_could_not_trust_is_refused(weights):
    with pytest.raises(StreamError, match="does not fit"):
        new_net(weights, 64, (16,))
