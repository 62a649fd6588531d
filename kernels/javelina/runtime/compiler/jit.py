"""The decorators that make compiled, GIL-free functions. Nothing compiles until the first call.

Both turn off Numba's reference counting, which otherwise costs two atomic operations each time
an array is passed on. So compiled code cannot allocate or return an array: it writes into
buffers that it is given. Division by zero follows NumPy and does not raise.
"""

import ast
import pkgutil
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, ParamSpec, TypeVar, cast

from javelina.runtime.compiler import internals, shipped
from javelina.runtime.compiler.cache import KernelCache, short_hash, source_digest
from javelina.runtime.compiler.deferred import Deferred, numba
from javelina.runtime.compiler.notice import announcing
from javelina.runtime.compiler.signature import (
    declared_for,
    field_names,
    numba_types,
    signature_of,
)
from javelina.runtime.interrupts import uninterrupted

Params = ParamSpec("Params")
Result = TypeVar("Result")

# For each kernel's name and signature that this process has called: "shipped", "listed" or
# "unlisted". The last two came from the compiler or its cache.
reached: dict[tuple[str, str], str] = {}


def semantics() -> dict[str, Any]:
    return {"error_model": "numpy", **internals.known_options(_nrt=False)}


def _options() -> dict[str, Any]:
    return {"nogil": True, **semantics(), **internals.known_options(no_cfunc_wrapper=True)}


class Kernel(shipped.Caller, Deferred):
    """A call runs shipped code if there is any for this source and these types, or else Numba's."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._variant, self._digest = _stamp(function)
        super().__init__(function, self._cached_dispatcher)
        self.name = f"{function.__module__}.{function.__name__}".removeprefix("javelina.")
        self._types: dict[int, object] = {}

    def _cached_dispatcher(self, function: Callable[..., Any]) -> Any:
        if internals.setting("DISABLE_JIT"):
            raise RuntimeError(
                "javelina's kernels use vector instructions, and cannot run as Python. "
                "Unset NUMBA_DISABLE_JIT."
            )
        dispatcher = numba.njit(**_options())(function)
        internals.attach_cache(dispatcher, KernelCache(function, self._variant, self._digest))
        internals.wrap_compiles(dispatcher, announcing(self.name))
        dispatcher.compile = uninterrupted()(dispatcher.compile)
        return dispatcher

    def symbol(self, signature: str) -> str:
        """A hash of all that shapes the code, so that stale code is never found."""
        source = (self.name, self._variant, self._digest)
        return f"javelina_{short_hash(source, signature, field_names(signature))}"

    def shipped_address(self, signature: str) -> int | None:
        return shipped.address_of(self.symbol(signature))

    def compile_signature(self, signature: str) -> Any:
        return self.dispatcher.compile(numba_types(signature))

    def _target(self, arguments: tuple[Any, ...]) -> Any:
        self._keep_types(arguments)
        signature = signature_of(arguments)
        declared = declared_for(self.name, signature)
        address = declared and self.shipped_address(declared)
        reached[self.name, signature] = (
            "shipped" if address else "listed" if declared else "unlisted"
        )
        return address or (self.compile_signature(declared) if declared else self.dispatcher)

    def _call_without_frame(self, *arguments: Any, **keywords: Any) -> Any:
        reached[self.name, "(?)"] = "unlisted"
        return self.dispatcher(*arguments, **keywords)

    def _keep_types(self, value: Any) -> None:
        """`Caller` knows a tuple's class and a record's dtype by an address, so they must live."""
        kind = type(value) if isinstance(value, tuple) else getattr(value, "dtype", None)
        self._types[id(kind)] = kind
        if isinstance(value, tuple):
            for member in value:
                self._keep_types(member)

    def __getattr__(self, attribute: str) -> Any:
        """What Numba's dispatcher offers, such as `signatures` and `inspect_asm`."""
        if attribute.startswith("_") or attribute == "dispatcher":
            raise AttributeError(attribute)
        return getattr(self.dispatcher, attribute)

    def __reduce__(self) -> tuple[Any, ...]:
        return kernel_named, (self.name,)


def kernel(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """A function that Python calls."""
    return cast(Callable[Params, Result], Kernel(function))


def inline(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """A helper that only compiled code calls. LLVM inlines it, so vectors stay in registers."""
    _stamp(function)
    return cast(
        Callable[Params, Result], Deferred(function, partial(without_wrapper, forceinline=True))
    )


def without_wrapper(function: Callable[..., Any], **options: Any) -> Any:
    return internals.njit_without_wrapper(function, **options, **_options())


def kernel_factory(factory: Callable[Params, Result]) -> Callable[Params, Result]:
    """A function from literals to a kernel, or to a tuple of them, which get the call as name."""

    @wraps(factory)
    def named(*literals: Any) -> Any:
        made = cast(Any, factory)(*literals)
        call = f"{factory.__module__}.{factory.__name__}{list(literals)}".removeprefix("javelina.")
        for one in made if isinstance(made, tuple) else (made,):
            one.name = f"{call}{one.py_func.__name__}"
        return made

    return cast(Callable[Params, Result], cache(named))


def kernel_named(name: str) -> Kernel:
    path, _, call = name.partition("[")
    found = pkgutil.resolve_name(":".join(f"javelina.{path}".rsplit(".", 1)))
    if call:
        found = found(*ast.literal_eval(f"[{call.rpartition(']')[0]}]"))
    (named,) = (
        one for one in (found if isinstance(found, tuple) else (found,)) if one.name == name
    )
    return cast(Kernel, named)


def _stamp(function: Callable[..., Any]) -> tuple[str, str]:
    """Rename a function after what it closes over and after its source, and return both parts.

    Numba links by name: closures of one factory, cached by different processes, would otherwise
    run each other's code.
    """
    variant = function.__name__
    if cells := [cell.cell_contents for cell in function.__closure__ or ()]:
        described = [getattr(value, "__qualname__", None) or repr(value) for value in cells]
        variant = f"{variant}_{short_hash(function.__qualname__, *described)}"
    digest = source_digest(sys.modules[function.__module__])
    function.__qualname__ = f"{variant}_{digest}"
    return variant, digest
