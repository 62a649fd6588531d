"""Arithmetic on vectors.

Operators work lane by lane; a scalar operand is cast to the vector's dtype. Comparisons give a
mask: a vector of booleans, which `& | ^ ~` combine.
"""

import operator
from collections.abc import Callable
from typing import Any

from javelina.runtime.compiler.deferred import before_compiling, extending, ir, numba, types
from javelina.runtime.simd.vector import (
    LANES,
    int32,
    is_vector,
    lane_count,
    lanewise,
    operands,
    primitive,
    shuffle,
    vector_class,
    vector_type,
)


def _common(*kinds: Any) -> Any:
    """The one vector type among operands that are otherwise scalars."""
    vectors = {kind for kind in kinds if is_vector(kind)}
    known = all(is_vector(kind) or isinstance(kind, types.Number | types.Boolean) for kind in kinds)
    return vectors.pop() if known and len(vectors) == 1 else None


def _required(*kinds: Any) -> Any:
    vector = _common(*kinds)
    if vector is None:
        raise numba.TypingError(f"expected vectors of one type, or scalars; got {kinds}")
    return vector


@primitive
def fma(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`. `llvm.fma` would be a library call on a CPU without the unit."""
    vector = _required(left, right, addend)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        a, b, c = operands(context, builder, sig.args, args, vector)
        if isinstance(vector.dtype, types.Float):
            return lanewise(builder, "fmuladd", a, b, c)
        return builder.add(builder.mul(a, b), c)

    return vector(left, right, addend), codegen


@primitive
def where(typing: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    vector = _required(if_true, if_false)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.select(args[0], *operands(context, builder, sig.args[1:], args[1:], vector))

    return vector(mask, if_true, if_false), codegen


def _compare(builder: Any, dtype: Any, symbol: str, left: Any, right: Any) -> Any:
    if isinstance(dtype, types.Float):
        method = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        method = builder.icmp_signed if getattr(dtype, "signed", False) else builder.icmp_unsigned
    return method(symbol, left, right)


def _combine(builder: Any, dtype: Any, symbol: str, left: Any, right: Any) -> Any:
    """Add, or keep the operand that wins the comparison (the right one if either is NaN)."""
    if symbol == "+":
        return (builder.fadd if isinstance(dtype, types.Float) else builder.add)(left, right)
    return builder.select(_compare(builder, dtype, symbol, left, right), left, right)


def _extreme(symbol: str) -> Any:
    def extreme(typing: Any, left: Any, right: Any) -> Any:
        vector = _required(left, right)
        return vector(left, right), lambda context, builder, sig, args: _combine(
            builder, vector.dtype, symbol, *operands(context, builder, sig.args, args, vector)
        )

    return primitive(extreme)


def _reduction(symbol: str) -> Any:
    def reduction(typing: Any, vector: Any) -> Any:
        def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            value, width = args[0], vector.lanes
            while width > 1:  # A fixed tree rounds alike on every CPU.
                width //= 2
                low = shuffle(builder, value, range(width))
                high = shuffle(builder, value, range(width, 2 * width))
                value = _combine(builder, vector.dtype, symbol, low, high)
            return builder.extract_element(value, int32(0))

        return vector.dtype(vector), codegen

    return primitive(reduction)


def _unary(name: str) -> Any:
    def unary(typing: Any, vector: Any) -> Any:
        return vector(vector), lambda context, builder, sig, args: lanewise(builder, name, args[0])

    return primitive(unary)


minimum, maximum = _extreme("<"), _extreme(">")
reduce_sum, reduce_min, reduce_max = _reduction("+"), _reduction("<"), _reduction(">")
sqrt, absolute = _unary("sqrt"), _unary("fabs")


@primitive
def to_bits(typing: Any, mask: Any) -> Any:
    """A mask as an int64 whose bit `i` is lane `i`."""
    return types.int64(mask), lambda context, builder, sig, args: builder.zext(
        builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64)
    )


@primitive
def to_mask(typing: Any, bits: Any, lanes: Any = LANES) -> Any:
    """The mask whose lane `i` is bit `i` of an integer."""
    mask = vector_type(types.boolean, lane_count(lanes))

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        wide = context.cast(builder, args[0], sig.args[0], types.int64)
        packed = builder.trunc(wide, ir.IntType(mask.lanes))
        return builder.bitcast(packed, context.get_value_type(mask))

    return mask(bits, types.Omitted(lanes) if isinstance(lanes, int) else lanes), codegen


def _define_operator(
    function: Any, emit: Callable[[Any, Any, Any, Any], Any], *, gives_mask: bool = False
) -> None:
    def typer(typing: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            vector = _common(left, right)
            return vector_type(types.boolean, vector.lanes) if vector and gives_mask else vector

        return result

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = _required(*sig.args)
        return emit(builder, vector.dtype, *operands(context, builder, sig.args, args, vector))

    extending.type_callable(function)(typer)
    vector, number = vector_class(), types.Number
    for kinds in ((vector, vector), (vector, number), (number, vector)):
        extending.lower_builtin(function, *kinds)(lower)


def _arithmetic(on_floats: str, on_signed: str, on_unsigned: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        on_integers = on_signed if getattr(dtype, "signed", False) else on_unsigned
        instruction = on_floats if isinstance(dtype, types.Float) else on_integers
        return getattr(builder, instruction)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, left, right: _compare(builder, dtype, symbol, left, right)


def _define_unary(function: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    extending.type_callable(function)(lambda typing: lambda v: v if is_vector(v) else None)
    extending.lower_builtin(function, vector_class())(
        lambda context, builder, sig, args: emit(builder, sig.args[0].dtype, args[0])
    )


def _define_operators() -> None:
    instructions = {
        "add": ("fadd", "add", "add"),
        "sub": ("fsub", "sub", "sub"),
        "mul": ("fmul", "mul", "mul"),
        "truediv": ("fdiv", "sdiv", "udiv"),
        "and": ("and_",) * 3,
        "or": ("or_",) * 3,
        "xor": ("xor",) * 3,
        "lshift": ("shl",) * 3,
        "rshift": ("ashr", "ashr", "lshr"),
    }
    for name, by_dtype in instructions.items():
        for variant in (f"__{name}__", f"__i{name}__"):
            _define_operator(getattr(operator, variant), _arithmetic(*by_dtype))
    symbols = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
    for name, symbol in symbols.items():
        _define_operator(getattr(operator, name), _comparison(symbol), gives_mask=True)

    def negate(builder: Any, dtype: Any, vector: Any) -> Any:
        return builder.fneg(vector) if isinstance(dtype, types.Float) else builder.neg(vector)

    _define_unary(operator.neg, negate)
    _define_unary(operator.invert, lambda builder, dtype, v: builder.not_(v))


before_compiling(_define_operators)
