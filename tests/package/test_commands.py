"""`python -m javelina`, and the functions behind its commands."""

import re
from pathlib import Path

import numba
import pytest
import scipy

import javelina
from javelina.__main__ import main
from tests.host import run_python

PRECOMPILE = """
import numpy as np, javelina
from javelina.__main__ import main
from tests.shipping.workloads import kernels

def is_ready_for(model, X):
    before = sum(len(kernel.signatures) for kernel in kernels())
    model.fit(X, np.arange(len(X)) % 3).predict(X)
    return sum(len(kernel.signatures) for kernel in kernels()) == before

main("precompile --families bayes --dtypes float64 --layouts dense".split())
X = np.random.default_rng(0).random((20_000, 40))
print(is_ready_for(javelina.GaussianNB(), X), is_ready_for(javelina.KNeighborsClassifier(), X[:50]))
"""


def test_the_demo_reports_a_good_model_of_each_family(capsys):
    main([])
    printed = capsys.readouterr().out
    lines = dict(re.findall(r"^(\S.*?) +\d+ ms  (.*)$", printed, re.MULTILINE))
    figures = {name: list(map(float, re.findall(r"\d+\.\d+", lines[name]))) for name in lines}

    assert figures["BinaryRelevance(GaussianNB)"][0] > 0.8
    assert figures["BinaryRelevance(LinearSVC)"][0] > 0.9
    assert "derived" in lines["BinaryRelevance(LinearSVC)"]
    assert figures["RVC"][0] > 95
    assert figures["SGDClassifier, Hogwild"][0] > 90
    assert figures["KNeighborsClassifier"][0] > 97
    ten_topics, one_topic = figures["PLSA, ten topics"]
    assert ten_topics < 0.9 * one_topic


def test_precompile_compiles_what_it_is_asked_for_and_no_more():
    assert run_python(PRECOMPILE, JAVELINA_KERNELS="none") == "True False"


@pytest.mark.parametrize(
    "options", [{"families": ["trees"]}, {"families": "rvm"}, {"dtypes": ["i1"]}, {"layouts": [1]}]
)
def test_precompile_names_a_bad_argument(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be a list of names from"):
        javelina.precompile(**options)


def test_versions_shows_libraries_cpu_blas_and_thread_settings(capsys, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    main(["versions"])
    printed = capsys.readouterr().out
    assert f" numba: {numba.__version__}\n" in printed
    assert f" scipy: {scipy.__version__}\n" in printed
    assert " threads: 1 by default" in printed
    assert " setting: OMP_NUM_THREADS=1\n" in printed
    assert re.search(r"CPU features: \w+", printed)
    assert re.search(r"kernels: (shipped for|compiled at first use, since) \w+", printed)
    assert re.search(r" blas: \w+", printed)


def test_get_include_holds_the_declarations():
    declarations = Path(javelina.get_include(), "javelina", "_ext").glob("*.pxd")
    assert {path.name for path in declarations} == {"laplace.pxd"}
