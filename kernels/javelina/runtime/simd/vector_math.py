"""`exp` and `log` on float vectors, within a few units in the last place; and a quick `power`."""

import math
from typing import Any

import numpy as np

from javelina.runtime import simd
from javelina.runtime.compiler.deferred import types
from javelina.runtime.compiler.dispatch import overload
from javelina.runtime.compiler.jit import inline

_LOG2_E = 1 / math.log(2)
_LN2_HIGH = 0.693145751953125  # It has so few bits that its product with an exponent is exact.
_LN2_LOW = 1.4286068203094172e-06
_ROOT_HALF = int(np.float32(math.sqrt(0.5)).view(np.int32))
_ROUNDER = 1.5 * 2.0**23
# Chebyshev interpolants: log2((1 + r) / (1 − r)) / r in r², and 2**x for |x| <= 1/2.
_LOG2 = (0.595759607, 0.961588947, 2.88539042)
_EXP2 = (0.00133813025, 0.00966636852, 0.0555038101, 0.24022349, 0.693147181, 1.0)


def _layout(vector: Any) -> tuple[Any, int, int]:
    """The integer type of the same width, the mantissa's bits and the exponent's bias."""
    return (np.int32, 23, 127) if vector.dtype == types.float32 else (np.int64, 52, 1023)


@inline
def _polynomial(x: Any, highest_first: tuple[float, ...]) -> Any:
    value = simd.fma(x, highest_first[0], highest_first[1])
    for index in range(2, len(highest_first)):
        value = simd.fma(value, x, highest_first[index])
    return value


@inline
def quick_log2(vector: Any) -> Any:
    """For positive, normal float32."""
    bits = simd.reinterpret(vector, np.int32)
    octave = (bits - _ROOT_HALF) >> 23
    near_one = simd.reinterpret(bits - (octave << 23), vector)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square = ratio * ratio
    series = simd.fma(simd.fma(square, _LOG2[0], _LOG2[1]), square, _LOG2[2])
    return simd.fma(ratio, series, simd.cast(octave, vector))


@inline
def power_from_log2(log2: Any, exponent: float) -> Any:
    shifted = simd.fma(log2, exponent, _ROUNDER)
    rest = simd.fma(log2, exponent, _ROUNDER - shifted)
    mantissa = simd.reinterpret(_polynomial(rest, _EXP2), np.int32)
    return simd.reinterpret(mantissa + (simd.reinterpret(shifted, np.int32) << 23), log2)


@inline
def power(vector: Any, exponent: float) -> Any:
    """For positive, normal float32 and an exponent in [0, 1]. The relative error is under 1e-5."""
    return power_from_log2(quick_log2(vector), exponent)


def exp(vector: Any) -> Any:
    """Results are clamped to normal numbers: no infinity, and no slow denormals."""
    raise TypeError("exp can only be called from compiled code.")


def log(vector: Any) -> Any:
    """For positive, normal numbers."""
    raise TypeError("log can only be called from compiled code.")


def _exp(vector: Any) -> Any:
    integer, mantissa, bias = _layout(vector)
    limit = (bias - 2) * math.log(2)
    rounder = 1.5 * 2.0**mantissa  # Adding it leaves the nearest integer in the low bits.
    degree = 7 if mantissa == 23 else 13
    taylor = tuple(1 / math.factorial(power) for power in range(degree, -1, -1))

    def body(vector: Any) -> Any:
        x = simd.minimum(limit, simd.maximum(-limit, vector))
        shifted = simd.fma(x, _LOG2_E, rounder)
        power = shifted - rounder
        rest = simd.fma(power, -_LN2_LOW, simd.fma(power, -_LN2_HIGH, x))
        scale = (simd.reinterpret(shifted, integer) + bias) << mantissa
        return _polynomial(rest, taylor) * simd.reinterpret(scale, vector)

    return body


def _log(vector: Any) -> Any:
    integer, mantissa, _ = _layout(vector)
    root_half = int(np.array(math.sqrt(0.5), str(vector.dtype)).view(integer))
    terms = 5 if mantissa == 23 else 11
    artanh = tuple(2 / (2 * term + 1) for term in range(terms - 1, -1, -1))

    def body(vector: Any) -> Any:
        bits = simd.reinterpret(vector, integer)
        exponent = (bits - root_half) >> mantissa
        near_one = simd.reinterpret(bits - (exponent << mantissa), vector)
        ratio = (near_one - 1.0) / (near_one + 1.0)
        power = simd.cast(simd.cast(exponent, np.int32), vector)
        small = simd.fma(power, _LN2_LOW, ratio * _polynomial(ratio * ratio, artanh))
        return simd.fma(power, _LN2_HIGH, small)

    return body


overload(exp, _exp)
overload(log, _log)
