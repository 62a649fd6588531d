"""Rows of any searched dtype as one type, so that each search is compiled once.

A kernel gets an array for each dtype, of which all but one are empty, and picks at each load. That
branch is always predicted. Numba has no float16 arrays, so their bits are read as uint16.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array, Csr, read_only
from javelina.runtime import simd
from javelina.runtime.compiler.deferred import ir, types
from javelina.runtime.compiler.jit import inline
from javelina.runtime.compiler.shipped import cpu_features
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read

# Without the instruction, LLVM would call a library function that may not be in the process.
_HAS_CONVERSION = not {"+f16c", "+neon"}.isdisjoint(cpu_features())
_EMPTY = {code: read_only(np.empty((0, 1), code)) for code in "fdHb"}


class Dense(NamedTuple):
    singles: Array
    doubles: Array
    halves: Array
    signed: Array
    raw: Array  # These are the rows' bytes, whatever their dtype.
    itemsize: int
    shape: tuple[int, ...]


def as_dense(X: Array) -> Dense:
    """Read-only rows as a kernel takes them. Copies nothing."""
    typed = X.view(np.uint16) if X.dtype == np.float16 else X
    singles, doubles, halves, signed, *_ = (_EMPTY | {typed.dtype.char: typed}).values()
    return Dense(singles, doubles, halves, signed, X.view(np.uint8), X.itemsize, X.shape)


def as_sparse(X: Csr) -> Csr:
    """Each of the three arrays becomes a pair, of 32 and of 64 bits, for `either`."""

    def pair(array: Array) -> Any:
        empty = read_only(np.empty(0, f"{array.dtype.kind}{12 - array.itemsize}"))
        return (read_only(array), empty)[:: 1 if array.itemsize == 4 else -1]

    return Csr(pair(X.data), pair(X.indices), pair(X.indptr), X.shape)


@inline
def either(pair: Any, position: int) -> Any:
    return read(pair[0], position) if len(pair[0]) else read(pair[1], position)


def _convert_by_shifts(builder: Any, bits: Any, floats: Any) -> Any:
    """Move the fields to float32's places, and correct the exponent's bias. For finite values."""
    words = ir.VectorType(ir.IntType(32), floats.count)
    shifted = builder.shl(builder.sext(bits, words), ir.Constant(words, [13] * floats.count))
    fields = builder.and_(shifted, ir.Constant(words, [~0x70000000] * floats.count))
    bias = ir.Constant(floats, [2.0 ** (127 - 15)] * floats.count)
    return builder.fmul(builder.bitcast(fields, floats), bias)


@simd.primitive
def _from_halves(typing: Any, bits: Any) -> Any:
    result = simd.vector_type(types.float32, bits.lanes)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        floats = context.get_value_type(result)
        if not _HAS_CONVERSION:
            return _convert_by_shifts(builder, args[0], floats)
        halves = builder.bitcast(args[0], ir.VectorType(ir.HalfType(), bits.lanes))
        return builder.fpext(halves, floats)

    return result(bits), codegen


@inline
def load_up_to(values: Array, position: int, count: int) -> Any:
    """A vector whose lanes from `count` on are zeros."""
    if count >= LANES:
        return simd.load(values, position)
    return simd.load_first(values, position, count)


@inline
def load_dense(X: Dense, position: int, count: int, like: Any) -> Any:
    """`load_up_to`, converted to the dtype of the vector `like`."""
    if len(X.singles):
        return simd.cast(load_up_to(X.singles, position, count), like)
    if len(X.doubles):
        return simd.cast(load_up_to(X.doubles, position, count), like)
    if len(X.halves):
        return simd.cast(_from_halves(load_up_to(X.halves, position, count)), like)
    if len(X.signed):
        return simd.cast(load_up_to(X.signed, position, count), like)
    return simd.cast(load_up_to(X.raw, position, count), like)
