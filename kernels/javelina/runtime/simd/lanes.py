"""Moving values between the lanes of `simd` vectors, and sizing what fills them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from javelina.runtime.compiler.deferred import ir, types
from javelina.runtime.simd.vector import address, int32, primitive, shuffle, vector_type


@primitive
def item_bytes(typing: Any, array: Any) -> Any:
    """`array.itemsize` as a constant. Numba reads that attribute at run time."""
    return types.int64(array), lambda context, builder, sig, args: context.get_constant(
        types.int64, array.dtype.bitwidth // 8
    )


@primitive
def load_like(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`simd.load` of as many lanes as `vector` has. The dtypes must be the same."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pointer, kind = address(context, builder, sig, args, vector.lanes), args[2].type
        return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1, typ=kind)

    return (vector(array, offset, vector), codegen) if array.dtype == vector.dtype else None


@primitive
def quad(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Four scalars of one type as a vector. Where gathers are slow, this is the faster way."""
    vector = vector_type(first, 4)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for index, scalar in enumerate(args):
            result = builder.insert_element(result, scalar, int32(index))
        return result

    return vector(first, first, first, first), codegen


def _add_lanes(builder: Any, left: Any, right: Any, *picks: Sequence[int]) -> Any:
    """The sum of two shuffles of the same two vectors."""
    return builder.fadd(*(shuffle(builder, left, lanes, right) for lanes in picks))


@primitive
def pair_sums(typing: Any, left: Any, right: Any) -> Any:
    """The sums of neighbouring lanes of two float vectors: `left`'s, then `right`'s.

    A tree of these turns as many vectors as there are lanes into one vector of their totals.
    """

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        even, odd = range(0, 2 * left.lanes, 2), range(1, 2 * left.lanes, 2)
        return _add_lanes(builder, args[0], args[1], even, odd)

    return left(left, left), codegen


@primitive
def four_sums(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """The totals of four float vectors, as one of four lanes, in a third of the shuffles."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        added = partial(_add_lanes, builder)

        def folded(vector: Any) -> Any:
            while (half := vector.type.count // 2) >= 4:
                vector = added(vector, vector, range(half), range(half, 2 * half))
            return vector

        a, b, c, d = map(folded, args)
        within_halves = (0, 4, 2, 6), (1, 5, 3, 7)
        ab, cd = added(a, b, *within_halves), added(c, d, *within_halves)
        return added(ab, cd, (0, 1, 4, 5), (2, 3, 6, 7))

    return vector_type(first.dtype, 4)(first, first, first, first), codegen
