"""The engine: a small ReLU net that predicts for 32 points at once.

A coder writes a row of `net.units` for each input, calls `predict`, and reads the rows from
`net.output` on. To adapt, it writes the gradient of the code length to the same rows of
`net.errors` and calls `adapt.learn`. The decoder does just the same, so the two nets stay equal.

There are no separate biases: the last input of every layer is held at 1.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from puncta.errors import StreamError
from puncta.jit import kernel
from puncta.nn.lanes import LANES, aligned, most
from puncta.nn.matrix import ROW_MULTIPLE, multiply
from puncta.nn.memory import get, put
from puncta.nn.models import Weights

MAX_LAYERS, MAX_WIDTH = 8, 512


class Schedule(IntEnum):
    """The entries of a net's schedule. A batch is one call of `predict`."""

    RATE = 0  # the size of the first steps; 0 freezes the net
    HALF_LIFE = 1  # steps until it has halved; it falls as 1 / sqrt
    STEP_EVERY = 2  # batches whose gradients make one step
    EAGER = 3  # batches that are all learnt from
    THEN_EVERY = 4  # one in how many after those


BATCHES, LESSONS = range(2)


class Net(NamedTuple):
    """Arrays with a part for each layer are flat, with the first layer's part first."""

    widths: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    errors: np.ndarray
    output: int
    schedule: np.ndarray
    clock: np.ndarray
    gradients: np.ndarray
    covariances: np.ndarray  # of each layer's inputs
    inverses: np.ndarray
    variances: np.ndarray  # of each unit's whitened gradient
    scratch: np.ndarray


def check(weights: Weights, inputs: range, outputs: tuple[int, ...]) -> list[int]:
    """The widths of a net that may have come from a stream, once kernels can trust them."""
    layers, schedule = weights
    if 0 < len(layers) <= MAX_LAYERS and all(layer.ndim == 2 for layer in layers):
        widths = [layers[0].shape[1], *(len(layer) for layer in layers)]
        if (
            [layer.shape[1] for layer in layers] == widths[:-1]
            and widths[0] in inputs
            and widths[-1] in outputs
            and all(0 < width <= MAX_WIDTH and width % LANES == 0 for width in widths[:-1])
            and all(layer.dtype == np.float16 and np.isfinite(layer).all() for layer in layers)
            and schedule.shape == (len(Schedule),)
            and schedule.dtype == np.float32
            and 0 <= schedule[Schedule.RATE] < 1
            and ((schedule[1:] >= 1) & (schedule[1:] < 2**31)).all()
        ):
            return widths
    raise StreamError("its model does not fit this version's coders")


def new_net(weights: Weights, most_inputs: int, outputs: tuple[int, ...]) -> Net:
    """A net of its own for one run of a coder, which offers up to `most_inputs` inputs."""
    widths = check(weights, range(most_inputs + 1), outputs)
    flat = aligned(sum(layer.size for layer in weights.layers))
    flat[:] = np.concatenate([layer.ravel() for layer in weights.layers])
    squares = sum(width**2 for width in widths[:-1])
    return Net(
        np.array(widths, np.int64),
        flat,
        aligned((max(sum(widths), most_inputs), LANES)),
        aligned((sum(widths), LANES)),
        sum(widths[:-1]),
        weights.schedule.astype(np.float64),
        np.zeros(2, np.int64),
        aligned(flat.size),
        aligned(squares),
        aligned(squares),
        np.zeros(sum(widths), np.float32),
        aligned(max(2 * LANES**2, ROW_MULTIPLE * max(widths))),
    )


@kernel
def predict(net: Net) -> None:
    units, row, at = net.units, 0, 0
    for layer in range(len(net.widths) - 1):
        inputs, outputs = net.widths[layer], net.widths[layer + 1]
        if layer:
            for unit in range(row, row + inputs):
                put(units, unit, most(get(units, unit), 0.0))
        put(units, row + inputs - 1, 1.0)
        result, matrix = (units, row + inputs, 1), (net.weights, at, inputs, 1)
        multiply(result, matrix, (units, row, 1), (outputs, inputs), False)
        row += inputs
        at += inputs * outputs
    net.clock[BATCHES] += 1
