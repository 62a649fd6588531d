"""What a new process with an empty kernel cache waits for, from its start to a prediction."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from bench.harness import ROUNDS, race, sized, study_case
from bench.rows import Row
from tests.estimators import NAMES, iris_for

IMPORT_LIMIT, FLOOR = 0.1, 1 / 1.3
ONE_VS_REST = "multiclass", "OneVsRestClassifier(sklearn.svm.LinearSVC())"
CHAIN = "multioutput", "ClassifierChain(sklearn.svm.LinearSVC())"
# scikit-learn's module and estimator, where its class has another name than ours.
NEAREST = {
    "BinaryRelevance": ONE_VS_REST,
    "CalibratedLabelRanking": ONE_VS_REST,
    "ChainEnsemble": CHAIN,
    "ClassifierChain": CHAIN,
    "LabelPowerset": ONE_VS_REST,
    "LabelTree": ONE_VS_REST,
    "MLkNN": ("neighbors", "KNeighborsClassifier()"),
    "PLSA": ("decomposition", "NMF()"),
    "PLSACV": ("decomposition", "LatentDirichletAllocation()"),
    "PegasosSVC": ("svm", "LinearSVC()"),
    "RAkEL": ONE_VS_REST,
    "RVC": ("svm", "SVC()"),
    "RVCEnsemble": ("ensemble", "BaggingClassifier(sklearn.svm.SVC())"),
    "RVR": ("svm", "SVR()"),
}
MODULES = {"NB": "naive_bayes", "Neighbors": "neighbors", "SV": "svm", "": "linear_model"}
USUAL = ["BinaryRelevance", "GaussianNB", "KNeighborsClassifier", "LogisticRegression", "RVC"]

FIRST_PREDICTION = """
import sys, numpy, scipy.sparse, {modules}
X, y = numpy.load({data!r}).values()
X = scipy.sparse.csr_array(X) if {is_sparse} else X
model = {estimator}.fit(X, y)
methods = [name for name in ("predict", "transform", "kneighbors") if hasattr(model, name)]
getattr(model, methods[0])(X)
print("numba" in sys.modules)
"""
TIMED_IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def printed_by(code, **environment):
    command = [sys.executable, "-W", "ignore", "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def counterpart(name):
    same_name = next(module for part, module in MODULES.items() if part in name), f"{name}()"
    module, estimator = NEAREST.get(name, same_name)
    inner = ", sklearn.svm" * ("sklearn.svm" in estimator)
    return {"modules": f"sklearn.{module}{inner}", "estimator": f"sklearn.{module}.{estimator}"}


def test_import(report):
    rounds = range(sized(tiny=1, usual=ROUNDS))
    seconds = min(float(printed_by(TIMED_IMPORT.format("javelina"))) for _ in rounds)
    report.add(Row("import javelina", seconds, limit=IMPORT_LIMIT))


@pytest.mark.parametrize("layout", sized(tiny=["dense"], usual=["dense", study_case("sparse")]))
@pytest.mark.parametrize("name", sized(tiny=["GaussianNB"], usual=USUAL, full=NAMES))
def test_first_prediction(report, name, layout, tmp_path):
    np.savez(data := tmp_path / "iris.npz", *iris_for(name))
    code = partial(FIRST_PREDICTION.format, data=str(data), is_sparse=layout == "sparse")
    ours = code(modules="javelina", estimator=f"javelina.{name}()")
    # scikit-learn's GaussianNB takes no sparse rows.
    theirs = code(**counterpart(name), is_sparse=layout == "sparse" and name != "GaussianNB")
    caches = (str(tmp_path / f"cache{number}") for number in range(100))

    def nothing_compiled(has_numba, _):
        return (
            "Numba is not imported" if has_numba == "False" else "it compiles",
            has_numba == "False",
        )

    report.add(
        race(
            f"Process start to a first prediction, {name}, {layout} iris",
            lambda: printed_by(ours, NUMBA_CACHE_DIR=next(caches)),
            {"scikit-learn": partial(printed_by, theirs)},
            floor=FLOOR,
            quality=nothing_compiled,
        )
    )
