"""Stable import paths for what is public, with its source kept within `inspect`'s sight.

`inspect` looks for a class in the file of its `__module__`, and reads that file through
`linecache`. So the cached lines of a public package are continued with the files that define its
classes. The package's own lines keep their numbers, and so tracebacks are not affected.
"""

import linecache
import sys
from collections.abc import Callable
from typing import TypeVar

Public = TypeVar("Public")


def _lines(module_name: str) -> tuple[str, list[str]]:
    module = sys.modules[module_name]
    path = getattr(module, "__file__", None) or ""
    return path, linecache.getlines(path, vars(module))


def _move_class(cls: type, package: str) -> None:
    """Set `cls.__module__`, such that `inspect.getsource(cls)` goes on working."""
    (path, listed), (_, defining) = _lines(package), _lines(cls.__module__)
    first_line = vars(cls).get("__firstlineno__")  # Python 3.13 finds the class by it.
    cls.__module__ = package
    if first_line is not None:
        cls.__firstlineno__ = len(listed) + first_line  # type: ignore[attr-defined]
    # An entry without a modification time is never thought outdated.
    linecache.cache[path] = 0, None, [*listed, *defining], path


def public(module: str) -> Callable[[Public], Public]:
    """Pin a class or function to its public path, so that pickles survive a move of its file."""

    def pin(definition: Public) -> Public:
        if isinstance(definition, type):
            _move_class(definition, module)
        else:
            definition.__module__ = module
        return definition

    return pin
