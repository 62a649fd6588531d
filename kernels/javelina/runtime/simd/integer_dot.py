"""Exact dot products of small integers packed into int32 lanes.

Each is one instruction where the target has it, and plain vector arithmetic elsewhere. The
instructions are named outright because LLVM does not find them once an operand is a broadcast.
"""

from typing import Any

from javelina.runtime.compiler import internals
from javelina.runtime.compiler.deferred import ir
from javelina.runtime.compiler.shipped import cpu_features
from javelina.runtime.simd.vector import call_llvm, primitive, shuffle

_FEATURES = cpu_features()

# The int32 lanes of the widest register that multiplies pairs, or 0 where we name no instruction.
REGISTER_LANES = 16 if "+avx512bw" in _FEATURES else 8 if "+avx2" in _FEATURES else 0
HAS_BYTE_DOT = {16: "+avx512vnni", 8: "+avxvnni"}.get(REGISTER_LANES) in _FEATURES


def _portable(builder: Any, total: Any, left: Any, right: Any, parts: int) -> Any:
    count = total.type.count * parts
    narrow = ir.VectorType(ir.IntType(32 // parts), count)
    wide = ir.VectorType(ir.IntType(32), count)
    widen_left = builder.zext if parts == 4 else builder.sext
    products = builder.mul(
        widen_left(builder.bitcast(left, narrow), wide),
        builder.sext(builder.bitcast(right, narrow), wide),
    )
    while count > total.type.count:
        even, odd = (shuffle(builder, products, range(at, count, 2)) for at in (0, 1))
        products, count = builder.add(even, odd), count // 2
    return builder.add(total, products)


def _native(builder: Any, total: Any, left: Any, right: Any, parts: int) -> Any:
    lanes = total.type.count
    if lanes > REGISTER_LANES:
        low, high = (
            _native(builder, *(shuffle(builder, v, half) for v in (total, left, right)), parts)  # type: ignore[call-arg]
            for half in (range(lanes // 2), range(lanes // 2, lanes))
        )
        return shuffle(builder, low, range(lanes), high)
    if HAS_BYTE_DOT:
        name = f"llvm.x86.avx512.{'vpdpbusd' if parts == 4 else 'vpdpwssd'}.{32 * lanes}"
        return call_llvm(builder, name, total.type, [total, left, right])
    name = "llvm.x86.avx512.pmaddw.d.512" if lanes == 16 else "llvm.x86.avx2.pmadd.wd"
    pairs = [builder.bitcast(v, ir.VectorType(ir.IntType(16), 2 * lanes)) for v in (left, right)]
    return builder.add(total, call_llvm(builder, name, total.type, pairs))


def _dot(parts: int, is_native: bool) -> Any:
    def dot(typing: Any, total: Any, left: Any, right: Any) -> Any:
        # Numba turns AVX off on some guests that run the shipped level, and LLVM would abort.
        is_enabled = set(_FEATURES) <= set(internals.cpu_features().split(","))
        emit = _native if is_native and is_enabled and total.lanes >= REGISTER_LANES else _portable
        return total(total, total, total), lambda context, builder, sig, args: emit(
            builder, args[0], args[1], args[2], parts
        )

    return primitive(dot)


# `(total, left, right)`, all int32 vectors: each lane of `total` plus the products of that lane's
# two int16s, or of its four bytes (unsigned on the left, signed on the right).
dot_pairs = _dot(2, REGISTER_LANES > 0)
dot_bytes = _dot(4, HAS_BYTE_DOT)
