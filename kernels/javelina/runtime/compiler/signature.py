"""The types of a kernel's arguments, as text that needs no Numba, and the declared list of them.

    f8  i8  b1  None     scalars, by NumPy's codes
    f4[2]                a C-contiguous array of two dimensions; f4[2F] is Fortran's, f4[2A] any
    f4[2]!               the same, and it must be writable
    {a:f8;b:i8}[1]       an array of packed records
    (i8,i8)              a tuple
    rows.Csr(...)        a named tuple, after its module

A declared signature serves every call that differs from it only in having more writable arrays.
"""

import pkgutil
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from javelina.runtime.compiler.deferred import numba, types

_TOKEN = re.compile(r"[\w.]*\(|\)|[\w{:;}]+\[\w+\]!?|\w+")
_ARRAY = re.compile(r"(.+)\[(\d)(\w?)\](!?)")


class Declared(NamedTuple):
    """A line of `signatures.txt`."""

    kernel: str
    signature: str
    users: str  # These families, dtypes and layouts reach it. The demo counts as "demo".


@cache
def declarations() -> list[Declared]:
    text = pkgutil.get_data(__package__, "signatures.txt") or b""
    return [Declared(*line.split("\t")) for line in text.decode().splitlines() if line[0] != "#"]


def declared_for(kernel: str, signature: str) -> str | None:
    """The declared signature that serves a call, if there is one."""
    for line in declarations():
        if line.kernel == kernel and common(line.signature, signature) == line.signature:
            return line.signature
    return None


def common(one: str, other: str) -> str | None:
    """The signature that serves the calls of both, if they differ only in what is writable."""
    if one.replace("!", "") != other.replace("!", ""):
        return None
    pairs = zip(re.split("(?<=])", one), re.split("(?<=])", other), strict=True)
    return "".join(min(pair, key=len) for pair in pairs)


def signature_of(value: Any) -> str:
    """The text for a value that `kernel_call` has accepted. A call's arguments are a tuple."""
    if isinstance(value, tuple):
        return f"{_tuple_name(type(value))}({','.join(map(signature_of, value))})"
    if value is None:
        return "None"
    code = _code(np.asarray(value).dtype)
    if not isinstance(value, np.ndarray):
        return code
    flags = value.flags
    layout = "" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
    return f"{code}[{value.ndim}{layout}]{'!' * flags.writeable}"


def _code(dtype: np.dtype[Any]) -> str:
    if dtype.names is None:
        return dtype.str[1:]
    code = f"{{{';'.join(f'{name}:{dtype[name].str[1:]}' for name in dtype.names)}}}"
    return code if _dtype(code) == dtype else "padded"


def _dtype(code: str) -> np.dtype[Any]:
    return np.dtype(re.findall(r"(\w+):(\w+)", code) or code)


def _tuple_name(kind: type) -> str:
    if kind is tuple:
        return ""
    is_ours = kind.__module__.startswith("javelina.")
    return f"{kind.__module__.rpartition('.')[2] if is_ours else 'foreign'}.{kind.__name__}"


@cache
def _tuple_class(name: str) -> Any:
    if not name:
        return tuple
    (kind,) = (kind for kind in tuple.__subclasses__() if _tuple_name(kind) == name)
    return kind


def field_names(signature: str) -> list[tuple[str, ...]]:
    """Those of each named tuple. Machine code knows a field by its position alone."""
    return [_tuple_class(name)._fields for name in re.findall(r"([\w.]+)\(", signature)]


def numba_types(signature: str) -> tuple[Any, ...]:
    return tuple(_members(iter(_TOKEN.findall(signature)[1:])))


def _members(tokens: Iterator[str]) -> Iterator[Any]:
    while (token := next(tokens)) != ")":
        if token.endswith("("):
            yield types.BaseTuple.from_types(list(_members(tokens)), _tuple_class(token[:-1]))
        elif array := _ARRAY.fullmatch(token):
            code, ndim, layout, writable = array.groups()
            element = numba.from_dtype(_dtype(code))
            yield types.Array(element, int(ndim), layout or "C", readonly=not writable)
        else:
            yield types.none if token == "None" else numba.from_dtype(np.dtype(token))
