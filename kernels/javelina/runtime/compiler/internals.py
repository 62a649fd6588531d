"""Every use of Numba beyond its documented interface.

Numba may change any of this in a release. So each function here has a harmless outcome when it
finds something else than it expects: a kernel is compiled again, or a shortcut is not taken.
"""

import pickle
import sys
from contextlib import suppress
from typing import Any, Protocol

from javelina.runtime.interrupts import import_whole


class Store(Protocol):
    """Bytes under a key, which stands for a signature and a CPU."""

    def load(self, key: object) -> bytes | None: ...

    def save(self, key: object, payload: bytes) -> None: ...


def _core(name: str) -> Any:
    return import_whole(f"numba.core.{name}")


def setting(name: str) -> Any:
    """The value in force of the documented variable `NUMBA_<name>`."""
    return getattr(_core("config"), name, None)


class _DispatcherCache:
    """A store, in the form that Numba's dispatcher calls."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def load_overload(self, *args: Any) -> Any:
        with suppress(Exception):
            signature, context = args
            context.refresh()
            payload = self._store.load((str(signature), context.codegen().magic_tuple()))
            if payload is not None:
                return _core("compiler").CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, *args: Any) -> None:
        with suppress(Exception):
            signature, result = args
            if not result.library.has_dynamic_globals:  # An address is only good in this process.
                payload = _core("serialize").dumps(result._reduce())
                self._store.save((str(signature), result.codegen.magic_tuple()), payload)


def attach_cache(dispatcher: Any, store: Store) -> None:
    """Make `dispatcher` look in `store` before it compiles, and leave its code there after."""
    with suppress(Exception):
        cache = _DispatcherCache(store)
        # Numba's own idle cache goes on answering whatever else a dispatcher asks of it.
        dispatcher._cache.load_overload = cache.load_overload
        dispatcher._cache.save_overload = cache.save_overload


def wrap_compiles(dispatcher: Any, decorator: Any) -> None:
    """Decorate the step that `dispatcher` takes only when its cache has nothing to offer."""
    with suppress(Exception):
        dispatcher._compiler.compile = decorator(dispatcher._compiler.compile)


def known_options(**options: bool) -> dict[str, bool]:
    """Those of the options that this Numba has. They save time, and code is right without them."""
    with suppress(Exception):
        known = _core("cpu").CPUTargetOptions
        return {name: value for name, value in options.items() if hasattr(known, name)}
    return {}


def njit_without_wrapper(function: Any, **options: Any) -> Any:
    """A dispatcher for compiled callers only. A call from Python would crash, and so raises."""

    def refuse(*args: object, **kwargs: object) -> None:
        raise TypeError(f"{function.__name__} can only be called from compiled code.")

    njit = import_whole("numba").njit
    dispatcher = njit(**options, **known_options(no_cpython_wrapper=True))(function)
    if not (hasattr(dispatcher, "_compile_for_args") and hasattr(dispatcher, "_insert")):
        return njit(**options)(function)
    dispatcher._compile_for_args = refuse
    dispatcher._insert = lambda *args, **kwargs: None
    return dispatcher


def type_of_callable(function: Any) -> Any:
    """Numba's type for a dispatcher or an intrinsic, which may be newer than the compile."""
    with suppress(Exception):
        target = _core("registry").cpu_target
        target.target_context.refresh()
        target.typing_context.refresh()
        return target.typing_context.resolve_value_type(function)
    return import_whole("numba").typeof(function)


def borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Return from an intrinsic a reference that one of its arguments holds."""
    if getattr(context, "enable_nrt", True):
        context.nrt.incref(builder, kind, value)
    return value


def check_bounds(context: Any, builder: Any, index: Any, size: Any) -> None:
    """Emit Numba's `IndexError` check. Only `NUMBA_BOUNDSCHECK=1` asks for it."""
    _core("cgutils").do_boundscheck(context, builder, index, size)


def cpu_target() -> tuple[str, str, str]:
    """The triple, the name and the features of the CPU that kernels are compiled for."""
    with suppress(Exception):
        triple, name, features = _core("registry").cpu_target.target_context.codegen().magic_tuple()
        return triple, name, features
    return "unknown", "unknown", ""


def cpu_features() -> str:
    """The features of `cpu_target`, without the cost of starting a code generator."""
    with suppress(Exception):
        chosen = setting("CPU_FEATURES")
        return str(_core("codegen").get_host_cpu_features() if chosen is None else chosen)
    return ""


def compiler_lock() -> Any:
    """The lock that Numba holds while it compiles, or None if nobody has imported Numba."""
    return getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
