"""Sparse convolution on the engine: a neighbour table, a gather and a matrix product.

Features have a row for each node, and a multiple of 32 channels. A table has a row for each output
and a column for each tap, and holds the number of an input row plus one, or 0 for none.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from puncta.errors import StreamError
from puncta.jit import inline, kernel
from puncta.nn.lanes import LANES, aligned, floats, fma, most, sum_of
from puncta.nn.matrix import ROW_MULTIPLE, multiply
from puncta.nn.memory import get, put
from puncta.nn.models import Weights
from puncta.workers import Workers

BLOCK = 192  # outputs that stay in cache while every tap is added
MOST_CHANNELS = 128
PIECE = 12 * BLOCK
SHARE = 2 * PIECE  # the fewest outputs that are worth a thread
VARIANCE_FLOOR = 1e-5
OWN_ROW = np.zeros((0, 1), np.uint32)
"""The table of a dense layer, whose one tap is the output's own row."""

Features = Any
"""An array to the engine, and a tensor in training."""


class Shape(NamedTuple):
    """A layer's matrix has a row for each tap and input, and then one of biases."""

    taps: int
    inputs: int
    outputs: int

    @property
    def matrix(self) -> tuple[int, int]:
        return self.taps * self.inputs + 1, self.outputs


class Layers(Protocol):
    """What a net is written in, once, for the engine and for torch."""

    def __call__(
        self,
        name: str,
        inputs: Features,
        table: np.ndarray = OWN_ROW,
        *,
        rectified: bool = False,
        onto: Features | None = None,
    ) -> Features:
        """A layer's outputs, from inputs that may be `rectified` first. `onto` is used up."""

    def normalised(self, inputs: Features, affine: Features) -> Features:
        """Each row at mean 0 and variance 1, times 1 + `affine`'s first half, plus its second."""

    def pooled(self, inputs: Features, rows: int) -> Features:
        """The greatest of every so many rows."""

    def by_rows(self, part: "Part", rows: int) -> Features:
        """What `part` gives for all rows. It may be asked a few at a time, to stay in cache."""


Part = Callable[[Layers, slice], Features]


class Scratch(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray
    gathered: np.ndarray
    products: np.ndarray


def new_scratch() -> Scratch:
    sources, targets = np.zeros((2, BLOCK + 1), np.uint32)
    gathered, products = aligned((2, BLOCK * MOST_CHANNELS))
    return Scratch(sources, targets, gathered, products)


@inline
def list_pairs(table: np.ndarray, tap: int, start: int, end: int, scratch: Scratch) -> int:
    """The outputs from `start` to `end` that have an input at this tap, and those inputs."""
    pairs = np.uint64(0)
    for target in range(start, end):
        source = table[np.uint64(target), np.uint64(tap)] if len(table) else np.uint32(target + 1)
        scratch.sources[pairs], scratch.targets[pairs] = source - 1, target
        pairs += np.uint64(source > 0)
    return int(np.int64(pairs))


@inline
def gather_rows(
    features: np.ndarray, rows: np.ndarray, count: int, rectified: bool, gathered: np.ndarray
) -> None:
    vectors, lowest = features.shape[1] // LANES, floats(0.0 if rectified else -np.inf)
    for vector in range(vectors):
        for at in range(count):
            row = get(features, rows[np.uint64(at)] * vectors + vector)
            put(gathered, at * vectors + vector, most(row, lowest))


@inline
def add_products(
    gathered: np.ndarray,
    matrix: np.ndarray,
    tap: int,
    shape: tuple[int, int],
    result: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Add so many gathered rows of so many inputs, times a tap's matrix, to the listed rows."""
    (count, inputs), (outputs, rows, products) = shape, result
    vectors, padded = outputs.shape[1] // LANES, -(-count // ROW_MULTIPLE) * ROW_MULTIPLE
    for vector in range(vectors):
        weights = matrix, tap * inputs * vectors + vector, vectors
        multiply((products, 0, 1), (gathered, 0, inputs, 1), weights, (padded, inputs), False)
        for at in range(count):
            row = rows[np.uint64(at)] * vectors + vector
            put(outputs, row, get(outputs, row) + get(products, at))


@kernel
def convolve(
    inputs: np.ndarray,
    table: np.ndarray,
    matrix: np.ndarray,
    outputs: np.ndarray,
    options: tuple[int, int, bool, bool],
    scratch: Scratch,
) -> None:
    first, last, rectified, adds = options
    vectors, result = outputs.shape[1] // LANES, (outputs, scratch.targets, scratch.products)
    for start in range(first, last, BLOCK):
        end = min(start + BLOCK, last)
        for vector in range(vectors):
            bias = get(matrix, (len(matrix) - 1) * vectors + vector)
            for row in range(start * vectors + vector, end * vectors, vectors):
                put(outputs, row, get(outputs, row) + bias if adds else bias)
        for tap in range(table.shape[1]):
            pairs = list_pairs(table, tap, start, end, scratch)
            gather_rows(inputs, scratch.sources, pairs, rectified, scratch.gathered)
            add_products(scratch.gathered, matrix, tap, (pairs, inputs.shape[1]), result)


@kernel
def normalise(inputs: np.ndarray, affine: np.ndarray, outputs: np.ndarray) -> None:
    vectors, share = inputs.shape[1] // LANES, np.float32(1 / inputs.shape[1])
    for first in range(0, len(inputs) * vectors, vectors):
        total, squares = floats(0.0), floats(0.0)
        for row in range(first, first + vectors):
            total += get(inputs, row)
        mean = sum_of(total) * share
        for row in range(first, first + vectors):
            squares = fma(get(inputs, row) - mean, get(inputs, row) - mean, squares)
        scale = np.float32(1) / np.sqrt(sum_of(squares) * share + np.float32(VARIANCE_FLOOR))
        for vector in range(vectors):
            unit = (get(inputs, first + vector) - mean) * scale
            styled = fma(unit, get(affine, vector) + 1.0, get(affine, vectors + vector))
            put(outputs, first + vector, styled)


def matrices_of(weights: Weights, shapes: Mapping[str, Shape]) -> dict[str, np.ndarray]:
    """A net that may have come from a stream, once kernels can trust it."""
    found = [(layer.shape, layer.dtype, np.isfinite(layer).all()) for layer in weights.layers]
    if found != [(shape.matrix, np.float16, True) for shape in shapes.values()]:
        raise StreamError("its model does not fit this version's coders")
    matrices = {name: aligned(shape.matrix) for name, shape in shapes.items()}
    for matrix, layer in zip(matrices.values(), weights.layers, strict=True):
        matrix[:] = layer
    return matrices


class ExactLayers:
    """`Layers` with the same result everywhere. Threads share out the rows of each layer."""

    def __init__(self, matrices: Mapping[str, np.ndarray], workers: Workers | None) -> None:
        self.matrices, self.workers = matrices, workers

    def shared_out(self, task: Callable[[int, int], None], rows: int) -> None:
        if not self.workers or rows < 2 * SHARE:
            task(0, rows)
        else:
            parts = min(rows // SHARE, 2 * self.workers.threads)
            ends = [rows * part // parts for part in range(parts + 1)]
            self.workers.map(lambda part: task(ends[part], ends[part + 1]), range(parts))

    def __call__(
        self,
        name: str,
        inputs: np.ndarray,
        table: np.ndarray = OWN_ROW,
        *,
        rectified: bool = False,
        onto: np.ndarray | None = None,
    ) -> np.ndarray:
        matrix, rows = self.matrices[name], len(table) or len(inputs)
        outputs = aligned((rows, matrix.shape[1]), blank=False) if onto is None else onto

        def run(first: int, last: int) -> None:
            options = first, last, rectified, onto is not None
            convolve(inputs, table, matrix, outputs, options, new_scratch())

        self.shared_out(run, rows)
        return outputs

    def normalised(self, inputs: np.ndarray, affine: np.ndarray) -> np.ndarray:
        outputs = aligned(inputs.shape, blank=False)
        self.shared_out(lambda a, b: normalise(inputs[a:b], affine, outputs[a:b]), len(inputs))
        return outputs

    def by_rows(self, part: Part, rows: int) -> np.ndarray:
        alone = ExactLayers(self.matrices, None)
        start = part(alone, slice(0, PIECE))
        outputs = aligned((rows, *start.shape[1:]), blank=False)
        outputs[:PIECE] = start

        def run(first: int, last: int) -> None:
            for row in range(PIECE + first, PIECE + last, PIECE):
                piece = slice(row, min(row + PIECE, PIECE + last))
                outputs[piece] = part(alone, piece)

        self.shared_out(run, rows - PIECE)
        return outputs

    def pooled(self, inputs: np.ndarray, rows: int) -> np.ndarray:
        return inputs.reshape(-1, rows, inputs.shape[1]).max(axis=1)
