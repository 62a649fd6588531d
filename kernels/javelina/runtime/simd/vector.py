"""A vector type for kernels. LLVM lowers it to whatever the CPU has.

Numba does not vectorise short or irregular loops, so kernels spell the vectors out. A vector
has `LANES` lanes unless a constant count is given, and the dtype of what it was made from.

Offsets count elements from the start of a C-contiguous array of any dimension. They are
checked only under `NUMBA_BOUNDSCHECK=1`.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from javelina.runtime.compiler.deferred import Deferred, extending, ir, numba, types
from javelina.runtime.compiler.internals import check_bounds, setting

LANES = 16


@cache
def vector_class() -> Any:
    class Vector(types.Type):  # type: ignore[misc]
        def __init__(self, dtype: Any, lanes: int) -> None:
            self.dtype, self.lanes = dtype, lanes
            super().__init__(name=f"Vector({dtype}, {lanes})")

    class VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
        def __init__(self, manager: Any, vector: Vector) -> None:
            element = manager.lookup(vector.dtype).get_value_type()
            super().__init__(manager, vector, ir.VectorType(element, vector.lanes))

    extending.register_model(Vector)(VectorModel)
    return Vector


def vector_type(dtype: Any, lanes: int) -> Any:
    return vector_class()(dtype, lanes)


def is_vector(kind: Any) -> bool:
    return isinstance(kind, vector_class())


def int32(value: int) -> Any:
    return ir.IntType(32)(value)


def int64(value: int) -> Any:
    return ir.IntType(64)(value)


def primitive(typer: Callable[..., Any]) -> Any:
    """An intrinsic whose typer returns `(signature, codegen)` and sees constants as literals."""
    return Deferred(typer, _intrinsic)


def _intrinsic(typer: Callable[..., Any]) -> Any:
    return extending.intrinsic(prefer_literal=True)(typer)


def lane_count(lanes: Any) -> int:
    if isinstance(lanes, int):
        return lanes
    if isinstance(lanes, types.Omitted):
        return int(lanes.value)
    if isinstance(lanes, types.IntegerLiteral):
        return int(lanes.literal_value)
    raise numba.TypingError("the lane count must be a constant")


def _mangled(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{_mangled(kind.element)}"
    return {"float": "f32", "double": "f64"}.get(str(kind), str(kind))


def call_llvm(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    declared = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(declared, args)


def lanewise(builder: Any, name: str, *args: Any) -> Any:
    return call_llvm(builder, f"llvm.{name}.{_mangled(args[0].type)}", args[0].type, list(args))


def shuffle(builder: Any, left: Any, picks: Sequence[int], right: Any = None) -> Any:
    """The lanes at `picks`, where those of `right` are numbered after those of `left`."""
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), list(picks))
    return builder.shuffle_vector(left, right or ir.Constant(left.type, ir.Undefined), order)


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, scalar, int32(0)), [0] * lanes)


def operands(context: Any, builder: Any, kinds: Any, values: Any, vector: Any) -> list[Any]:
    return [
        value
        if is_vector(kind)
        else _broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def address(context: Any, builder: Any, sig: Any, args: Any, count: Any = 1) -> Any:
    """A pointer to element `args[1]` of the array `args[0]`, with `count` elements to spare."""
    if sig.args[0].layout != "C":
        raise numba.TypingError("flat offsets need a C-contiguous array")
    array = context.make_array(sig.args[0])(context, builder, args[0])
    offset = context.cast(builder, args[1], sig.args[1], types.int64)
    if setting("BOUNDSCHECK") and count is not None:
        count = int64(count) if isinstance(count, int) else count
        with builder.if_then(builder.icmp_signed(">", count, int64(0))):
            for index in (offset, builder.add(offset, builder.sub(count, int64(1)))):
                check_bounds(context, builder, index, array.nitems)
    return builder.gep(array.data, [offset], inbounds=count is not None)


def _first_lanes(context: Any, builder: Any, kind: Any, value: Any, lanes: int) -> tuple[Any, Any]:
    count = context.cast(builder, value, kind, types.int64)
    count = lanewise(builder, "smax", lanewise(builder, "smin", count, int64(lanes)), int64(0))
    positions = ir.Constant(ir.VectorType(ir.IntType(32), lanes), list(range(lanes)))
    limit = _broadcast(builder, builder.trunc(count, ir.IntType(32)), lanes)
    return count, builder.icmp_signed("<", positions, limit)


@primitive
def load(typing: Any, array: Any, offset: Any, lanes: Any = LANES) -> Any:
    vector = vector_type(array.dtype, lane_count(lanes))

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pointer = address(context, builder, sig, args, vector.lanes)
        kind = context.get_value_type(vector)
        return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1, typ=kind)

    return vector(array, offset, types.Omitted(lanes) if isinstance(lanes, int) else lanes), codegen


@primitive
def load_first(typing: Any, array: Any, offset: Any, count: Any, lanes: Any = LANES) -> Any:
    """The first `count` lanes from memory and zeros after them. Reads nothing past `count`."""
    vector = vector_type(array.dtype, lane_count(lanes))

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        used, mask = _first_lanes(context, builder, sig.args[2], args[2], vector.lanes)
        kind = context.get_value_type(vector)
        pointer = builder.bitcast(address(context, builder, sig, args, used), kind.as_pointer())
        name = f"llvm.masked.load.{_mangled(kind)}.p0"
        return call_llvm(builder, name, kind, [pointer, int32(1), mask, ir.Constant(kind, None)])

    given = types.Omitted(lanes) if isinstance(lanes, int) else lanes
    return vector(array, offset, count, given), codegen


def _require_writable(array: Any, vector: Any) -> None:
    if not array.mutable or array.dtype != vector.dtype:
        raise numba.TypingError(f"cannot store {vector} into {array}")


@primitive
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    _require_writable(array, vector)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        pointer = address(context, builder, sig, args, vector.lanes)
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=1)

    return types.none(array, offset, vector), codegen


@primitive
def store_first(typing: Any, array: Any, offset: Any, vector: Any, count: Any) -> Any:
    """Write only the first `count` lanes."""
    _require_writable(array, vector)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        used, mask = _first_lanes(context, builder, sig.args[3], args[3], vector.lanes)
        kind = args[2].type
        pointer = builder.bitcast(address(context, builder, sig, args, used), kind.as_pointer())
        name = f"llvm.masked.store.{_mangled(kind)}.p0"
        call_llvm(builder, name, ir.VoidType(), [args[2], pointer, int32(1), mask])

    return types.none(array, offset, vector, count), codegen


def _dtype_of(kind: Any) -> Any:
    """The element type that `np.float32`, `array.dtype`, an array or a vector stands for."""
    return kind.instance_type if isinstance(kind, types.NumberClass) else kind.dtype


@primitive
def full(typing: Any, value: Any, dtype: Any, lanes: Any = LANES) -> Any:
    """A vector of `value` in each lane."""
    vector = vector_type(_dtype_of(dtype), lane_count(lanes))

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return operands(context, builder, sig.args[:1], args[:1], vector)[0]

    return vector(value, dtype, types.Omitted(lanes) if isinstance(lanes, int) else lanes), codegen


@primitive
def cast(typing: Any, value: Any, dtype: Any) -> Any:
    """Convert a vector's lanes, or a scalar, to `dtype`."""
    target = _dtype_of(dtype)
    if not is_vector(value):
        return target(value, dtype), lambda context, builder, sig, args: context.cast(
            builder, args[0], sig.args[0], target
        )
    source, result = value.dtype, vector_type(target, value.lanes)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if source == target:
            return args[0]
        signed = getattr(source, "signed", False)
        widens = target.bitwidth > getattr(source, "bitwidth", 1)
        if isinstance(source, types.Float):
            if isinstance(target, types.Float):
                name = "fpext" if widens else "fptrunc"
            else:
                name = "fptosi" if target.signed else "fptoui"
        elif isinstance(target, types.Float):
            name = "sitofp" if signed else "uitofp"
        elif widens:
            name = "sext" if signed else "zext"
        else:
            name = "trunc" if target.bitwidth < source.bitwidth else "bitcast"
        return getattr(builder, name)(args[0], context.get_value_type(result))

    return result(value, dtype), codegen


@primitive
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    target = _dtype_of(dtype)
    result = vector_type(target, vector.lanes * vector.dtype.bitwidth // target.bitwidth)
    return result(vector, dtype), lambda context, builder, sig, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


@primitive
def lane(typing: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, index), lambda context, builder, sig, args: builder.extract_element(
        *args
    )
