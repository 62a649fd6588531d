"""The declared list of signatures, and its notation."""

import ast
from pathlib import Path

import numpy as np
import pytest

import javelina
from javelina._data.rows import Csr, read_only
from javelina.runtime.compiler import jit, signature
from javelina.runtime.compiler.deferred import numba
from tests.shipping.workloads import kernels

PACKAGE = Path(javelina.__file__).parent


def named_by_compiled_code(path):
    for function in ast.walk(ast.parse(path.read_text("utf-8"))):
        if {"kernel", "inline"} & set(map(ast.unparse, getattr(function, "decorator_list", ()))):
            for node in ast.walk(function):
                yield getattr(node, "id", None) or getattr(node, "attr", None)


def test_every_kernel_is_listed_unless_only_other_code_calls_it():
    listed = {jit.kernel_named(line.kernel).__name__ for line in signature.declarations()}
    ours = [kernel for kernel in kernels() if kernel.__module__.startswith("javelina.")]
    inner = {name for path in PACKAGE.rglob("*.py") for name in named_by_compiled_code(path)}
    assert {kernel.__name__ for kernel in ours} - listed - inner == set()


def test_the_text_means_the_types_that_numba_sees():
    table = np.zeros((3, 4), np.float32)
    rows = Csr(read_only(np.zeros(2)), np.zeros(2, np.int32), np.zeros(2, np.int64), (1, 2))
    records = np.zeros(2, [("steps", np.int64), ("value", np.float64)])
    arguments = (table, table.T, table[:, ::2], rows, records, (1, 2.0), True, None, np.uint8(3))
    text = signature.signature_of(arguments)
    assert text == (
        "(f4[2]!,f4[2F]!,f4[2A]!,rows.Csr(f8[1],i4[1]!,i8[1]!,(i8,i8)),"
        "{steps:i8;value:f8}[1]!,(i8,f8),b1,None,u1)"
    )
    assert signature.numba_types(text) == tuple(map(numba.typeof, arguments))


@pytest.mark.parametrize(
    ("one", "other", "both"),
    [
        ("(f8[1]!,i8[2],f8[1]!)", "(f8[1],i8[2]!,f8[1]!)", "(f8[1],i8[2],f8[1]!)"),
        ("(f8[1]!,i8)", "(f4[1]!,i8)", None),
        ("(f8[2])", "(f8[2F])", None),
    ],
)
def test_only_writability_is_merged(one, other, both):
    assert signature.common(one, other) == both
