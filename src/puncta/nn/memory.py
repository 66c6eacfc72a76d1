"""Moves vectors between kernels and contiguous float32 or int32 arrays.

Whatever an array's shape, its *row* `r` is the 32 elements that start at element `32 r`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from puncta.jit import intrinsic
from puncta.nn.lanes import FLOATS, INTS, LANES, Vector, as_vector, shuffle

RECORD = 4  # elements that `gather` fetches for each lane
I64 = ir.IntType(64)


def vector_of(array: Any) -> Vector:
    return {types.float32: FLOATS, types.int32: INTS}[array.dtype]


class Elements:
    """Pointers into an array. They are checked whenever Numba's own indexing is."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self._context, self._builder = context, builder
        self._array = context.make_array(kind)(context, builder, array)

    def at(self, element: Any, length: int = 1) -> Any:
        builder = self._builder
        if self._context.enable_boundscheck:
            starts = builder.sub(self._array.nitems, I64(length - 1))
            cgutils.do_boundscheck(self._context, builder, element, starts)
        pointer = builder.gep(self._array.data, [element])
        vector = ir.VectorType(pointer.type.pointee, length)
        return pointer if length == 1 else builder.bitcast(pointer, vector.as_pointer())

    def row(self, row: Any) -> Any:
        return self.at(self._builder.mul(row, I64(LANES)), LANES)


@intrinsic
def get(_: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.load(Elements(context, builder, array, values[0]).row(values[1]), align=4)

    return vector_of(array)(array, types.int64), generate


@intrinsic
def put(_: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        vector = as_vector(context, builder, values[2], value, vector_of(array))
        builder.store(vector, Elements(context, builder, array, values[0]).row(values[1]), align=4)
        return context.get_dummy_value()

    return types.void(array, types.int64, value), generate


def element_at(context: Any, builder: Any, call: Any, values: Any) -> Any:
    elements = Elements(context, builder, call.args[0], values[0])
    return elements.at(builder.add(builder.mul(values[1], I64(LANES)), values[2]))


@intrinsic
def get_lane(_: Any, array: Any, row: Any, lane: Any) -> Any:
    """`array[row, lane]`, with the row's length known when compiling."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.load(element_at(context, builder, call, values))

    return array.dtype(array, types.int64, types.int64), generate


@intrinsic
def put_lane(_: Any, array: Any, row: Any, lane: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        builder.store(values[3], element_at(context, builder, call, values))
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64, array.dtype), generate


@intrinsic
def gather(_: Any, table: Any, indices: Any, first: Any, stride: Any) -> Any:
    """The four columns of `table[indices[first + lane * stride]]`.

    One short load a lane and a few shuffles are several times quicker than gather instructions.
    """

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        records = Elements(context, builder, table, values[0])
        picks = Elements(context, builder, indices, values[1])
        parts = []
        for lane in range(LANES):
            index = builder.load(
                picks.at(builder.add(values[2], builder.mul(values[3], I64(lane))))
            )
            start = builder.mul(builder.zext(index, I64), I64(RECORD))
            parts.append(builder.load(records.at(start, RECORD), align=4))
        while len(parts) > 1:
            joined = range(2 * parts[0].type.count)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, left, right, joined) for left, right in pairs]
        columns = [
            shuffle(builder, parts[0], parts[0], range(column, RECORD * LANES, RECORD))
            for column in range(RECORD)
        ]
        return context.make_tuple(builder, call.return_type, columns)

    result = types.UniTuple(vector_of(table), RECORD)
    return result(table, indices, types.int64, types.int64), generate
