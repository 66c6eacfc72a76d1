"""The matrix operations behind every layer, forward and backward."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from puncta.jit import inline, intrinsic
from puncta.nn.functions import flush
from puncta.nn.lanes import FLOAT_VECTOR, LANES, broadcast, call, fma, interleave
from puncta.nn.memory import I64, Elements, get, put

ROW_MULTIPLE = 8


def rows_in_registers(context: Any) -> int:
    """How many sums to carry at once. It changes the speed, never the order of any sum."""
    triple, _, features = context.codegen().magic_tuple()
    return ROW_MULTIPLE if "+avx512f" in features else 2 if triple.startswith("x86") else 1


@intrinsic
def multiply(_: Any, result: Any, scalars: Any, vectors: Any, shape: Any, add: Any) -> Any:
    """result[i] (+)= the sum over k, in order, of scalars[i, k] * vectors[k].

    `result` and `vectors` are (array, first row, row step), `scalars` is (array, first element,
    step for i, step for k), and `shape` counts i, a multiple of 8, and k.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def unpack(position: int) -> list[Any]:
            array, *numbers = cgutils.unpack_tuple(builder, values[position])
            return [Elements(context, builder, signature.args[position][0], array), *numbers]

        def offset(first: Any, index: Any, step: Any) -> Any:
            return builder.add(first, builder.mul(index, step))

        target, target_first, target_step = unpack(0)
        left, left_first, row_step, term_step = unpack(1)
        right, right_first, right_step = unpack(2)
        rows, terms = cgutils.unpack_tuple(builder, values[3])
        block = rows_in_registers(context)
        sums = [cgutils.alloca_once(builder, FLOAT_VECTOR) for _ in range(block)]
        with cgutils.for_range_slice(builder, I64(0), rows, I64(block)) as (top, _):
            numbers = [builder.add(top, I64(row)) for row in range(block)]
            slots = [target.row(offset(target_first, row, target_step)) for row in numbers]
            starts = [offset(left_first, row, row_step) for row in numbers]
            for total, slot in zip(sums, slots, strict=True):
                before = builder.load(slot, align=4)
                builder.store(builder.select(values[4], before, FLOAT_VECTOR(None)), total)
            with cgutils.for_range(builder, terms) as term:
                source = right.row(offset(right_first, term.index, right_step))
                vector = builder.load(source, align=4)
                for total, start in zip(sums, starts, strict=True):
                    scalar = builder.load(left.at(offset(start, term.index, term_step)))
                    operands = broadcast(builder, scalar), vector, builder.load(total)
                    builder.store(call(builder, "fma", *operands), total)
            for total, slot in zip(sums, slots, strict=True):
                builder.store(builder.load(total), slot, align=4)
        return context.get_dummy_value()

    return types.void(result, scalars, vectors, shape, types.boolean), generate


@inline
def riffle(source: np.ndarray, first: int, target: np.ndarray, start: int) -> None:
    for row in range(LANES // 2):
        low, high = interleave(get(source, first + row), get(source, first + row + LANES // 2))
        put(target, start + 2 * row, low)
        put(target, start + 2 * row + 1, high)


@inline
def transpose(source: np.ndarray, first: int, scratch: np.ndarray) -> None:
    """Turn 32 rows into the first 32 of `scratch`, which has 64: five perfect shuffles."""
    riffle(source, first, scratch, 0)
    for turn in range(4):
        riffle(scratch, turn % 2 * LANES, scratch, LANES - turn % 2 * LANES)


@inline
def invert(matrix: np.ndarray, size: int) -> None:
    """In place, by Gauss-Jordan elimination. The matrix is flat and positive definite."""
    blocks = size // LANES
    for pivot in range(size):
        scale = np.float32(1) / matrix[pivot * size + pivot]
        matrix[pivot * size + pivot] = 1
        for block in range(pivot * blocks, (pivot + 1) * blocks):
            put(matrix, block, flush(get(matrix, block) * scale))
        for row in range(size):
            if row != pivot:
                factor = -matrix[row * size + pivot]
                for block in range(blocks):
                    at = row * blocks + block
                    reduced = fma(get(matrix, pivot * blocks + block), factor, get(matrix, at))
                    put(matrix, at, flush(reduced))
                matrix[row * size + pivot] = factor * scale
