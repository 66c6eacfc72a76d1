"""Vectors of 32 floats or integers as values inside kernels.

A coder works on 32 points at once, one to a lane, and its arithmetic reads like that of one point.
Each operation is one portable LLVM instruction with an IEEE result, so that every processor agrees
whatever its own vector width. A scalar operand is spread over the lanes, and a comparison gives
1.0 or 0.0 in each.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature
from numba.extending import lower_builtin, models, register_model, type_callable

from puncta.jit import intrinsic

LANES = 32
ALIGNMENT = 64

# For annotations: these types exist only inside kernels.
Floats = Any
Ints = Any

I32 = ir.IntType(32)
FLOAT_VECTOR, INT_VECTOR = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I32, LANES)


class Vector(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"lanes({element})")


FLOATS, INTS = Vector(types.float32), Vector(types.int32)


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, FLOAT_VECTOR if kind == FLOATS else INT_VECTOR)


def aligned(
    shape: int | tuple[int, ...], dtype: type = np.float32, *, blank: bool = True
) -> np.ndarray:
    """An array, of zeros if `blank`, that starts on a cache line, as vectors load fastest."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = (np.zeros if blank else np.empty)(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def whole_batches(count: int) -> int:
    return -(-count // LANES)


def shuffle(builder: Any, left: Any, right: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(left, right, ir.VectorType(I32, len(picks))(picks))


def broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, I32(0))
    return shuffle(builder, first, first, [0] * LANES)


def call(builder: Any, name: str, *operands: Any) -> Any:
    kind = ir.FunctionType(FLOAT_VECTOR, [FLOAT_VECTOR] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, operands)


def as_vector(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    if not isinstance(kind, Vector):
        return broadcast(builder, context.cast(builder, value, kind, wanted.element))
    return value if kind == wanted else builder.sitofp(value, FLOAT_VECTOR)


def common(kinds: tuple[Any, ...]) -> Vector:
    return (
        INTS if all(kind == INTS or isinstance(kind, types.Integer) for kind in kinds) else FLOATS
    )


def lanewise(function: Any, arity: int, emit: Callable[..., Any], result: Any = None) -> None:
    """Give a Python operator or built-in its meaning on vectors."""

    def infer(*kinds: Any) -> Any:
        if any(isinstance(kind, Vector) for kind in kinds):
            return signature(result or common(kinds), *kinds)
        return None

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        wanted = common(call.args)
        pairs = zip(values, call.args, strict=True)
        return emit(builder, *(as_vector(context, builder, *pair, wanted) for pair in pairs))

    typer = (lambda a: infer(a)) if arity == 1 else (lambda a, b: infer(a, b))
    type_callable(function)(lambda context: typer)
    mixed = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for kinds in mixed if arity == 2 else [(Vector,)]:
        lower_builtin(function, *kinds)(lower)


def compare(builder: Any, relation: str, left: Any, right: Any) -> Any:
    is_float = left.type == FLOAT_VECTOR
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(relation, left, right)


def arithmetic(on_floats: str, on_ints: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, on_ints if a.type == INT_VECTOR else on_floats)(
        a, b
    )


def comparison(relation: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(compare(builder, relation, a, b), FLOAT_VECTOR)


def extreme(relation: str) -> Callable[..., Any]:
    """The second operand wins a tie or against NaN, so clamping also removes NaN."""
    return lambda builder, a, b: builder.select(compare(builder, relation, a, b), a, b)


for name, on_floats, on_ints in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and_", "", "and_"),
    ("or_", "", "or_"),
    ("lshift", "", "shl"),
    ("rshift", "", "ashr"),
]:
    for spelling in name, "i" + name.rstrip("_"):
        lanewise(getattr(operator, spelling), 2, arithmetic(on_floats, on_ints))
for name, relation in [("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")]:
    lanewise(getattr(operator, name), 2, comparison(relation), FLOATS)
lanewise(operator.neg, 1, lambda builder, a: builder.fneg(a))
lanewise(abs, 1, lambda builder, a: call(builder, "fabs", a))


def operation(emit: Callable[..., Any], kinds: Any, operand: Any = None, result: Any = None) -> Any:
    """An intrinsic's signature and code, with every operand made a vector first."""
    operand = operand or common(kinds)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pairs = zip(values, kinds, strict=True)
        return emit(builder, *(as_vector(context, builder, *pair, operand) for pair in pairs))

    return signature(result or operand, *kinds), generate


@intrinsic
def floats(_: Any, value: Any) -> Any:
    """A scalar in every lane, or integers converted."""
    return operation(lambda builder, a: a, (value,), FLOATS)


@intrinsic
def ints(_: Any, value: Any) -> Any:
    """A scalar in every lane, or floats truncated. They must be in range."""
    if value == FLOATS:
        return operation(lambda builder, a: builder.fptosi(a, INT_VECTOR), (value,), FLOATS, INTS)
    return operation(lambda builder, a: a, (value,), INTS)


@intrinsic
def reinterpret(_: Any, value: Any) -> Any:
    """Floats as their bits, or the reverse."""
    result, vector = (INTS, INT_VECTOR) if value == FLOATS else (FLOATS, FLOAT_VECTOR)
    return operation(lambda builder, a: builder.bitcast(a, vector), (value,), value, result)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return operation(lambda builder, *values: call(builder, "fma", *values), (a, b, c), FLOATS)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return operation(lambda builder, a: call(builder, "sqrt", a), (value,), FLOATS)


@intrinsic
def floor(_: Any, value: Any) -> Any:
    return operation(lambda builder, a: call(builder, "floor", a), (value,), FLOATS)


@intrinsic
def least(_: Any, a: Any, b: Any) -> Any:
    return operation(extreme("<"), (a, b))


@intrinsic
def most(_: Any, a: Any, b: Any) -> Any:
    return operation(extreme(">"), (a, b))


def holds(builder: Any, condition: Any) -> Any:
    return builder.fcmp_unordered("!=", condition, FLOAT_VECTOR(None))


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, condition: Any, a: Any, b: Any) -> Any:
        return builder.select(holds(builder, condition), a, b)

    return operation(emit, (condition, a, b), FLOATS)


@intrinsic
def mask_of(_: Any, condition: Any) -> Any:
    """An integer with a bit for each lane where the condition holds."""

    def emit(builder: Any, condition: Any) -> Any:
        return builder.zext(builder.bitcast(holds(builder, condition), I32), ir.IntType(64))

    return operation(emit, (condition,), FLOATS, types.int64)


def folded(emit: Callable[..., Any], kind: Vector) -> Any:
    """Combine the lanes by halves: a fixed order, unlike LLVM's own reductions."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        vector = values[0]
        for half in 16, 8, 4, 2, 1:
            upper = shuffle(builder, vector, vector, (lane ^ half for lane in range(LANES)))
            vector = emit(builder, vector, upper)
        return builder.extract_element(vector, I32(0))

    return kind.element(kind), generate


@intrinsic
def sum_of(_: Any, value: Any) -> Any:
    return folded(arithmetic("fadd", "add"), value)


@intrinsic
def least_of(_: Any, value: Any) -> Any:
    return folded(extreme("<"), value)


@intrinsic
def most_of(_: Any, value: Any) -> Any:
    return folded(extreme(">"), value)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return INTS(), lambda *_: INT_VECTOR(list(range(LANES)))


@intrinsic
def interleave(_: Any, a: Any, b: Any) -> Any:
    """a[0], b[0], a[1], b[1] and so on, as two vectors."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        picks = [lane + side for lane in range(LANES) for side in (0, LANES)]
        left, right = values
        halves = [shuffle(builder, left, right, half) for half in (picks[:LANES], picks[LANES:])]
        return context.make_tuple(builder, call.return_type, halves)

    return types.UniTuple(a, 2)(a, b), generate


@intrinsic
def count_bits(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(_: Any, value: Any) -> Any:
    """The position of the lowest set bit, or 64."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(
        values[0], cgutils.false_bit
    )


@intrinsic
def bit_length(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.sub(values[0].type(64), builder.ctlz(values[0], cgutils.false_bit))

    return types.int64(types.int64), generate
