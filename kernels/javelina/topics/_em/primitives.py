"""What PLSA's kernels share: the floor, the quad, and the call of the scheduler."""

from typing import Any

from javelina.runtime import simd
from javelina.runtime.compiler.deferred import ir, types

# Factors and weights lie between this and 1, so a product of two is never a slow denormal.
FLOOR = 1e-18
QUAD = 4


@simd.primitive
def next_block(typing: Any, handle: Any, worker: Any) -> Any:
    """Call the scheduler. Its address is an argument, since a cached constant would go stale."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        integer, pointer = ir.IntType(64), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(integer, [pointer, integer]).as_pointer()
        function = builder.inttoptr(builder.extract_value(args[0], 0), kind)
        sweep = builder.inttoptr(builder.extract_value(args[0], 1), pointer)
        return builder.call(function, [sweep, args[1]])

    return types.int64(handle, types.int64), codegen
