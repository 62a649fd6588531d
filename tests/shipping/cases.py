"""Every call that must find its kernels shipped. `make signatures` lists what they reach."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

from javelina.runtime.compiler import jit
from tests.shipping import sweep, workloads


class Case(NamedTuple):
    label: str
    users: tuple[str, ...]  # the dtype and the layout, by which `precompile` chooses
    call: Callable[[], object]


def cases(family, *, is_quick=False):
    """A quick list gives each option one type of input, in rotation, and not all six."""
    names = workloads.estimators_of(family)
    for workload, users in product(workloads.WORKLOADS, sweep.INPUTS):
        yield Case(f"{workload.__name__}{users}", users, partial(workload, family, *users))
    for name, (turn, users) in product(names, enumerate(sweep.INPUTS)):
        for position, (label, call) in enumerate(sweep.of_options(name, *users)):
            if not is_quick or position % len(sweep.INPUTS) == turn:
                yield Case(f"{name} {label} {users}", users, call)
    rare = [
        (f"{name} {label}", call) for name in names for label, call in sweep.of_rare_forms(name)
    ]
    if family == "bayes":
        rare += sweep.of_large_inputs()
    if family == "neighbors":
        rare += sweep.of_services()
    if family == "multilabel":
        rare += [*sweep.of_measures(), *sweep.of_operations(), *sweep.of_readers()]
    for label, call in rare:
        yield Case(str(label), ("float32", "float64", "dense", "sparse"), call)


class _NoCompiler:
    """Notes and refuses each import of Numba, so that a failure takes no time to compile."""

    def __init__(self):
        self.attempts = 0

    def find_spec(self, name, *_):
        if name in ("numba", "llvmlite"):
            self.attempts += 1
            raise ImportError("no compiler")


def print_compiles(chosen):
    """In a fresh process, print each case that asks for the compiler, and then the count of all."""
    assert "numba" not in sys.modules
    sys.meta_path.insert(0, compiler := _NoCompiler())
    warnings.simplefilter("ignore")
    count = 0
    for count, case in enumerate(chosen, 1):  # noqa: B007
        compiler.attempts = 0
        jit.reached.clear()
        try:
            case.call()
        except Exception:
            if not compiler.attempts:
                raise
        if compiler.attempts:
            print(case.label, {call: how for call, how in jit.reached.items() if how != "shipped"})
    print(count, "cases")
