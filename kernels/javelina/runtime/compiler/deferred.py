"""Numba and llvmlite, imported only when something must be compiled.

Importing them takes longer than a small fit, and shipped kernels need neither. So a module of
kernels only notes its definitions, and Numba is told of them when it starts.
"""

import os
import threading
from collections.abc import Callable
from functools import cache, update_wrapper
from typing import Any

from javelina.runtime.compiler import internals
from javelina.runtime.interrupts import import_whole, uninterrupted

_pending: list[Callable[[], object]] = []
_importing = threading.Lock()
_held_for_fork = threading.local()


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_") and attribute != "__version__":  # A probe must not import.
            raise AttributeError(attribute)
        return getattr(import_whole(self._name), attribute)


numba: Any = _Module("numba")
extending: Any = _Module("numba.extending")
types: Any = _Module("numba.types")
llvmlite: Any = _Module("llvmlite")
ir: Any = _Module("llvmlite.ir")


def before_compiling(register: Callable[[], object]) -> None:
    """Have `register` called once, before any later function is compiled."""
    _pending.append(register)


@cache
def compiler_lock() -> Any:
    """Import Numba, and return the lock that it holds while it compiles."""
    with _importing:
        import_whole("numba")
        return internals.compiler_lock() or threading.RLock()


def register_pending() -> None:
    with compiler_lock(), uninterrupted():
        while _pending:
            _pending.pop(0)()


class Deferred:
    """Stands, in compiled code, for what `build` makes of a function."""

    def __init__(self, function: Callable[..., Any], build: Callable[[Any], Any]) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self._build = build
        self._built = None

    @property
    def dispatcher(self) -> Any:
        with compiler_lock(), uninterrupted():
            register_pending()
            if self._built is None:
                self._built = self._build(self.py_func)
            return self._built

    @property
    def _numba_type_(self) -> Any:
        return internals.type_of_callable(self.dispatcher)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"{self.py_func.__name__} can only be called from compiled code.")

    def __repr__(self) -> str:
        return f"<compiled {self.py_func.__qualname__}>"


def _before_fork() -> None:
    """A child forked in mid-import, or in anybody's compile, would wait for ever for the lock."""
    with _importing:
        compiling = internals.compiler_lock()
    # In the order of a compile that asks for `compiler_lock` for the first time.
    _held_for_fork.locks = [lock for lock in (compiling, _importing) if lock]
    for lock in _held_for_fork.locks:
        lock.acquire()


def _after_fork() -> None:
    for lock in _held_for_fork.locks:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
