"""Exact stand-ins for the library functions, whose last bits differ between systems."""

from puncta.jit import inline
from puncta.nn.lanes import Floats, floats, floor, fma, ints, least, most, reinterpret, where

LOG2_E = 1.442695
EXPONENT_LIMIT = 20.0  # products of a few results stay clear of denormals
MANTISSA_BITS, EXPONENT_BIAS = 23, 127
NEGLIGIBLE = 1e-9


@inline
def clamp(x: Floats, limit: float) -> Floats:
    return least(most(x, -limit), limit)


@inline
def exp(x: Floats) -> Floats:
    """Within 0.02%, and never falling as x rises: the range coder relies on that."""
    power = least(most(x, -EXPONENT_LIMIT), EXPONENT_LIMIT) * LOG2_E
    whole = floor(power)
    part = power - whole
    curve = fma(fma(fma(part, 0.0790, 0.2251), part, 0.69589), part, 1.0)
    return reinterpret(reinterpret(curve) + (ints(whole) << MANTISSA_BITS))


@inline
def sigmoid(x: Floats) -> Floats:
    return 1.0 / (1.0 + exp(-x))


@inline
def rough_log2(x: Floats) -> Floats:
    """Linear between powers of two, which is enough for a net's input."""
    return floats(reinterpret(x) - (EXPONENT_BIAS << MANTISSA_BITS)) * (1 / (1 << MANTISSA_BITS))


@inline
def squash(x: Floats) -> Floats:
    """Near x for small values, and always between -4 and 4."""
    return x / fma(abs(x), 0.25, 1.0)


@inline
def flush(x: Floats) -> Floats:
    """Zero in place of values that could decay into denormals."""
    return where(abs(x) > NEGLIGIBLE, x, 0.0)
