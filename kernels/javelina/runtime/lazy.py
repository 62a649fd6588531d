"""A package's names, imported at first use from where it tells the type checker that they are."""

import ast
from collections import defaultdict
from importlib import import_module
from typing import Any

import lazy_loader


def lazy_imports(package: str, submodules: tuple[str, ...] = ()) -> Any:
    """`__getattr__`, `__dir__` and `__all__` for the imports under `if TYPE_CHECKING`.

    `lazy_loader.attach_stub` would need a second file, and cannot read one from a zip.
    """
    loader: Any = import_module(package).__loader__
    names = defaultdict[str, list[str]](list)
    for block in ast.parse(loader.get_source(package)).body:
        for line in block.body if isinstance(block, ast.If) else ():
            if isinstance(line, ast.ImportFrom) and (module := str(line.module)) != package:
                listed = [alias.name for alias in line.names]
                listed = import_module(module).__all__ if listed == ["*"] else listed
                names[module.removeprefix(f"{package}.")] += listed
    return lazy_loader.attach(package, submodules, names)
