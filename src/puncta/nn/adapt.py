"""Online learning: gradient steps on what was just coded.

A layer's gradient is multiplied by the inverse covariance of its inputs, as if they had been
whitened, and each unit's step is scaled by its own recent size. A coder's inputs are strongly
correlated, so this fits a cloud in far fewer steps than Adam does.
"""

from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush
from puncta.nn.lanes import LANES, floats, fma, sum_of, where
from puncta.nn.matrix import ROW_MULTIPLE, invert, multiply, transpose
from puncta.nn.memory import get, put
from puncta.nn.net import BATCHES, LESSONS, Net, Schedule

DAMPING, EARLY_DAMPING = 0.05, 4.0  # as shares of the mean variance; the second fades
COVARIANCE_EVERY, INVERT_EVERY = 4, 128  # in steps
COVARIANCE_MEMORY, VARIANCE_MEMORY = 50, 200
VARIANCE_FLOOR = 1e-4  # keeps units still whose gradient is all but nothing
WARM_UP = 20
STEP_LIMIT = 0.25


class Layer(NamedTuple):
    inputs: int
    outputs: int
    below: int  # its first row of units
    weights: int  # where its part starts, among the weights and among the covariances
    square: int


@inline
def is_learning(net: Net) -> bool:
    batches, schedule = net.clock[BATCHES], net.schedule
    due = batches % int(schedule[Schedule.THEN_EVERY.value]) == 0
    return schedule[Schedule.RATE.value] > 0 and (due or batches < schedule[Schedule.EAGER.value])


@inline
def accumulate(net: Net, layer: Layer, with_covariance: bool) -> None:
    blocks, turned = layer.inputs // LANES, (net.scratch, 0, 1)
    for block in range(blocks):
        transpose(net.units, layer.below + block * LANES, net.scratch)
        result = net.gradients, layer.weights // LANES + block, blocks
        causes = net.errors, (layer.below + layer.inputs) * LANES, LANES, 1
        multiply(result, causes, turned, (layer.outputs, LANES), True)
        if with_covariance:
            result = net.covariances, layer.square // LANES + block, blocks
            causes = net.units, layer.below * LANES, LANES, 1
            multiply(result, causes, turned, (layer.inputs, LANES), True)


@inline
def pass_back(net: Net, layer: Layer) -> None:
    errors, above = net.errors, layer.below + layer.inputs
    result, matrix = (errors, layer.below, 1), (net.weights, layer.weights, 1, layer.inputs)
    multiply(result, matrix, (errors, above, 1), (layer.inputs, layer.outputs), False)
    for unit in range(layer.below, above):
        put(errors, unit, where(get(net.units, unit) > 0.0, flush(get(errors, unit)), 0.0))
    put(errors, above - 1, 0.0)


@inline
def whiten(net: Net, layer: Layer, steps: int) -> None:
    """Invert the mean covariance, and let the sum behind it fade."""
    size, first = layer.inputs, layer.square // LANES
    inverse = net.inverses[layer.square :]
    scale = LANES / net.covariances[layer.square + size * size - 1]  # the last input is 1
    for row in range(size * size // LANES):
        total = get(net.covariances, first + row)
        put(inverse, row, total * scale)
        put(net.covariances, first + row, flush(total * min(scale * COVARIANCE_MEMORY, 1.0)))
    trace = 0.0
    for unit in range(size):
        trace += inverse[unit * size + unit]
    for unit in range(size):
        inverse[unit * size + unit] += trace / size * (DAMPING + EARLY_DAMPING / steps)
    invert(inverse, size)


@inline
def step(net: Net, layer: Layer, steps: int) -> None:
    age = steps / net.schedule[Schedule.HALF_LIFE.value]
    rate = net.schedule[Schedule.RATE.value] / np.sqrt(1 + 3 * age) * steps / (steps + WARM_UP)
    blocks, whitened = layer.inputs // LANES, net.scratch
    for top in range(0, layer.outputs, ROW_MULTIPLE):
        first = layer.weights // LANES + top * blocks
        for block in range(blocks):
            gradient = net.gradients, first * LANES, layer.inputs, 1
            inverse = net.inverses, layer.square // LANES + block, blocks
            shape = ROW_MULTIPLE, layer.inputs
            multiply((whitened, block, blocks), gradient, inverse, shape, False)
        for row in range(ROW_MULTIPLE):
            rows, size = range(row * blocks, (row + 1) * blocks), floats(0.0)
            for at in rows:
                size = fma(get(whitened, at), get(net.gradients, first + at), size)
                put(net.gradients, first + at, 0.0)
            unit = layer.below + layer.inputs + top + row
            variance = abs(sum_of(size)) / layer.inputs + VARIANCE_FLOOR
            net.variances[unit] += (variance - net.variances[unit]) / min(steps, VARIANCE_MEMORY)
            scale = rate / np.sqrt(net.variances[unit])
            for at in rows:
                change = flush(clamp(get(whitened, at) * scale, STEP_LIMIT))
                put(net.weights, first + at, get(net.weights, first + at) - change)


@kernel
def learn(net: Net) -> None:
    net.clock[LESSONS] += 1
    steps, pending = divmod(net.clock[LESSONS], int(net.schedule[Schedule.STEP_EVERY.value]))
    renews = steps % INVERT_EVERY == 0 or steps == 1 or steps == 8 or steps == 32
    observes = steps < 1 or (not pending and (steps < 32 or steps % COVARIANCE_EVERY == 0))
    below, weights, square = net.output, len(net.weights), len(net.covariances)
    for depth in range(len(net.widths) - 2, -1, -1):
        inputs, outputs = net.widths[depth], net.widths[depth + 1]
        below, weights, square = below - inputs, weights - inputs * outputs, square - inputs**2
        layer = Layer(inputs, outputs, below, weights, square)
        accumulate(net, layer, observes)
        if depth:
            pass_back(net, layer)
        if not pending:
            if renews:
                whiten(net, layer, steps)
            step(net, layer, steps)
