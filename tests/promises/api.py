"""The public names and signatures. `python -m tests.promises.api` writes them to api.txt."""

import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

import javelina

SNAPSHOT = Path(__file__).with_name("api.txt")
EXTRAS = {"javelina.mpi": "mpi4py", "javelina.plot": "matplotlib", "javelina.spark": "pyspark"}
MODULES = [
    "javelina",
    *(
        f"javelina.{module.name}"
        for module in pkgutil.iter_modules(javelina.__path__)
        if not module.name.startswith("_") and module.name != "runtime"
    ),
]


def _signature(function):
    if inspect.isclass(function) and issubclass(function, dict):
        return "(dict)"  # a builtin constructor has no signature
    signature = inspect.signature(getattr(function, "py_func", function))
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def _members(cls):
    """What our own classes define. What scikit-learn adds changes with its version."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("javelina")]
    parameters = getattr(cls, "_get_param_names", list)()  # The signature shows them.
    for name in sorted({name for base in ours for name in vars(base)}.difference(parameters)):
        if not name.startswith("_") and not name.endswith("_request"):
            member = getattr(cls, name)
            yield name + (_signature(member) if callable(member) else "")


def describe(module_name):
    module = import_module(module_name)
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module_name}.{name}"
        if not callable(value):
            yield path
        elif inspect.isclass(value) and module_name == "javelina":
            yield f"{path} = {value.__module__}.{name}"
        else:
            yield path + _signature(value)
            if inspect.isclass(value):
                yield from (f"    {name}.{member}" for member in _members(value))


def section(module_name):
    return "\n".join([f"# {module_name}", *describe(module_name)]) + "\n"


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(map(section, MODULES)), "utf-8")
