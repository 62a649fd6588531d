"""One signature of a kernel as an object file, with the entry that `kernel_call` calls.

This runs only while the package is built. It reaches far into Numba, so the build's requirements
bound Numba's version. The objects then work beside any version.
"""

import gc
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, typed_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.np.arrayobj import populate_array

from javelina._ext.kernel_call import MAX_RESULTS
from javelina.runtime.compiler import internals
from javelina.runtime.compiler.jit import Kernel, without_wrapper
from javelina.runtime.compiler.signature import numba_types

_WORD = ir.IntType(64)
_STATUS = ir.IntType(32)
_TEXT = ir.IntType(8).as_pointer()
_ENTRY = ir.FunctionType(_STATUS, [_WORD.as_pointer(), _WORD.as_pointer(), _TEXT.as_pointer()])
_HOST_PREFIXES = ("numba_", "NRT_", "Py", "_Py", ".numba")
_IN_LIBM = {"numba_nextafter": "nextafter"}  # These helpers of Numba's only call the C library.


def _skip(*arguments: object, **keywords: object) -> None:
    pass


def stop_running_code() -> None:
    """Numba makes machine code of every helper that it meets. None of that runs in a build."""
    context = cpu_target.target_context
    context.refresh()
    codegen = import_module("numba.core.codegen")
    codegen.JITCPUCodegen._add_module = _skip
    codegen.JITCodeLibrary._finalize_specific = _skip
    type(context).get_executable = lambda *args: [].append  # Numba expects a new built-in.
    type(context).create_cfunc_wrapper = type(context).create_cpython_wrapper = _skip
    Kernel._cached_dispatcher = staticmethod(without_wrapper)  # type: ignore[method-assign,assignment]


def skip_repeated_work() -> None:
    """These shortcuts save a quarter of a build's time, and leave the machine code as it is."""
    gc.set_threshold(100_000)
    internals.type_of_callable = cache(internals.type_of_callable)
    # This pass fuses expressions of whole arrays, which a kernel could not allocate.
    typed_passes.NopythonRewrites.run_pass = lambda self, state: False
    # Numba would try each template of an operator again, at each use in each round of inference.
    resolve = types.BaseFunction.get_call_type
    remembered = cache(lambda function, context, args: resolve(function, context, args, {}))
    types.BaseFunction.get_call_type = lambda self, context, args, keywords: (
        resolve(self, context, args, keywords)
        if keywords
        else remembered(self, context, tuple(args))
    )


@global_compiler_lock  # type: ignore[untyped-decorator]
def object_code(kernel: Kernel, signature: str) -> bytes:
    kernel.compile_signature(signature)
    compiled = kernel.dispatcher.overloads[numba_types(signature)]
    symbol = kernel.symbol(signature)
    module = binding.parse_assembly(str(_entry(compiled, symbol)))
    module.link_in(compiled.library._get_module_for_linking(), preserve=True)
    machine = _target_machine()
    _keep_only(module, symbol, machine)
    for function in module.functions:
        if function.name in _IN_LIBM:
            function.name = _IN_LIBM[function.name]
    used = [value.name for value in (*module.functions, *module.global_variables)]
    if foreign := [name for name in used if name.startswith(_HOST_PREFIXES)]:
        raise ValueError(f"it needs {', '.join(foreign)}")
    return bytes(machine.emit_object(module))


def _target_machine() -> Any:
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=3, reloc="pic", codemodel="small")


def _keep_only(module: Any, symbol: str, machine: Any) -> None:
    """Numba has optimised the kernel, so the code stays as it would be just in time."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    passes = binding.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))


def _entry(compiled: Any, symbol: str) -> Any:
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(symbol)
    entry = ir.Function(module, _ENTRY, symbol)
    frame, results, text = entry.args
    builder = ir.IRBuilder(entry.append_basic_block())
    words = (builder.gep(frame, [_WORD(at)]) for at in range(2**16))
    status, result = context.call_conv.call_function(
        builder,
        context.declare_function(module, compiled.fndesc),
        signature.return_type,
        signature.args,
        [_read(context, builder, kind, words) for kind in signature.args],
    )
    with builder.if_then(status.is_error, likely=False):
        exception = builder.load(status.excinfoptr)  # It holds a pickle and its size.
        builder.store(builder.extract_value(exception, 0), text)
        builder.ret(builder.extract_value(exception, 1))
    form = _write(context, builder, signature.return_type, result, results)
    builder.store(context.insert_const_string(module, form), text)
    builder.ret(_STATUS(0))
    return module


def _read(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    def next_as(stored: Any) -> Any:
        return builder.load(builder.bitcast(next(words), stored.as_pointer()), typ=stored)

    if isinstance(kind, types.BaseTuple):
        members = [_read(context, builder, member, words) for member in kind]
        return context.make_tuple(builder, kind, members)
    if isinstance(kind, types.NoneType):
        return context.get_dummy_value()
    if not isinstance(kind, types.Array):
        model = context.data_model_manager[kind]
        return model.from_data(builder, next_as(model.get_data_type()))
    array = context.make_array(kind)(context, builder)
    element = context.get_data_type(kind.dtype)
    data = next_as(element.as_pointer())
    shape, strides = (
        cgutils.pack_array(builder, [next_as(_WORD) for _ in range(kind.ndim)], _WORD)
        for _ in range(2)
    )
    populate_array(array, data, shape, strides, context.get_abi_sizeof(element), meminfo=None)
    return array._getvalue()


def _write(context: Any, builder: Any, kind: Any, result: Any, results: Any) -> str:
    """Store a scalar, or a tuple of them, a word each. Returns their codes in `struct`."""
    if isinstance(kind, types.NoneType):
        return ""
    is_tuple = isinstance(kind, types.BaseAnonymousTuple) and len(kind) <= MAX_RESULTS
    values = cgutils.unpack_tuple(builder, result, len(kind)) if is_tuple else [result]
    form = "(" * is_tuple
    for at, (member, value) in enumerate(zip(kind if is_tuple else [kind], values, strict=True)):
        code, wide = _widened(member)
        word = builder.bitcast(context.cast(builder, value, member, wide), _WORD)
        builder.store(word, builder.gep(results, [_WORD(at)]))
        form += code
    return form


def _widened(kind: Any) -> tuple[str, Any]:
    if isinstance(kind, types.Boolean):
        return "?", types.int64
    if isinstance(kind, types.Integer):
        return ("q", types.int64) if kind.signed else ("Q", types.uint64)
    if isinstance(kind, types.Float):
        return "d", types.float64
    raise ValueError(f"it returns {kind}")
