"""Choosing a function by its arguments' types, when the caller is compiled."""

from collections.abc import Callable
from typing import Any

from javelina.runtime.compiler.deferred import before_compiling, extending, types
from javelina.runtime.compiler.jit import semantics


def overload(function: Any, choose: Callable[..., Any], *, strict: bool = True) -> None:
    """In compiled code, `function` is what `choose` returns for the arguments' types, inlined."""

    def register() -> None:
        options = {"forceinline": True, **semantics()}
        extending.overload(function, jit_options=options, strict=strict)(choose)

    before_compiling(register)


def by_first_argument(
    is_kind: Callable[[Any], bool], if_so: Any, otherwise: Any
) -> Callable[..., Any]:
    """One name for two functions, of which only the one that fits is compiled.

    `if_so` serves a first argument whose Numba type passes `is_kind`.
    """

    def chosen(*args: Any) -> Any:
        raise TypeError(f"{if_so.__name__} can only be called from compiled code.")

    overload(chosen, lambda *args: if_so if is_kind(args[0]) else otherwise, strict=False)
    return chosen


def is_array(kind: Any) -> bool:
    return isinstance(kind, types.Array)
