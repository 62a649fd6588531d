"""Packages whose names are imported at first use, so that `ops` loads without scikit-learn.

A package lists its imports once, under `if TYPE_CHECKING:`, where mypy and mkdocs read them too.
lazy_loader's own stub files would do the same, but it cannot read them from a zip archive.
"""

import ast
import sys
from collections.abc import Callable
from typing import Any

import lazy_loader


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__`, for the names that the package imports from within itself."""
    module: Any = sys.modules[package]
    names: dict[str, list[str]] = {}
    for node in ast.walk(ast.parse(module.__loader__.get_data(module.__file__))):
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith(f"{package}."):
            source = str(node.module).removeprefix(package).lstrip(".")
            names.setdefault(source, []).extend(alias.name for alias in node.names)
    submodules = names.pop("", [])
    get_attribute, _, _ = lazy_loader.attach(package, submodules, names)
    # Tools that fetch every name in `dir` must not start MPI or need an extra.
    return get_attribute, lambda: sorted(module.__all__)
