"""A call either stays within the memory that is left, or is refused before it takes much."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

from javelina import multilabel, ops
from javelina.neighbors import _within_radius
from javelina.runtime import memory
from tests.estimators import MULTILABEL, NAMES, REGRESSORS, each, make, queries
from tests.memory import peak_memory

pytestmark = pytest.mark.filterwarnings("ignore")
N_OUTPUTS, N_QUERIES = 24, 100_000
RESULT = 8 * N_OUTPUTS * N_QUERIES


@each([name for name in NAMES if name not in REGRESSORS and name != "PLSACV"])
@pytest.mark.parametrize("left", [0.4, 1.5])
def test_a_large_prediction(monkeypatch, name, left):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(3, (3 * N_OUTPUTS, 3)).astype(float), np.arange(3 * N_OUTPUTS) % N_OUTPUTS
    model = make(name, n_jobs=1)
    sizes = {"n_components": N_OUTPUTS, "n_neighbors": 12, "radius": 1.0}
    sizes["n_estimators"] = N_OUTPUTS if name == "RAkEL" else 1  # it must cover the labels
    model.set_params(**{key: sizes[key] for key in sizes.keys() & model.get_params(deep=False)})
    model.fit(X, np.eye(N_OUTPUTS, dtype=int)[y] if name in MULTILABEL else y)
    many = X[rng.integers(len(X), size=N_QUERIES)]
    for call in queries(model).values():
        call(many[:2000])  # compiles
    monkeypatch.setattr(memory, "ALWAYS_FITS", 0)
    for module in memory, _within_radius:
        monkeypatch.setattr(module, "available_memory", lambda: int(left * RESULT))

    def ask(call):
        try:
            call(many)
        except MemoryError as error:
            assert "is available" in str(error)  # noqa: PT017 - it need not raise

    peaks = {key: peak_memory(lambda call=call: ask(call)) for key, call in queries(model).items()}
    assert {key: peak / RESULT for key, peak in peaks.items() if peak > (left + 0.2) * RESULT} == {}


def counts(n_rows):
    return np.random.default_rng(0).poisson(3, (n_rows, 3)).astype(float)


def labels(n_rows, each=1):
    return (np.arange(N_OUTPUTS) < each).astype(np.int8) * np.ones((n_rows, 1), np.int8)


def wide(n_features):
    return sp.eye_array(4, 8 * n_features, format="csr")


def asked(name, method, *arguments, sparsify=False, **params):
    def call_on(n_rows):
        X, y = counts(3 * N_OUTPUTS), np.arange(3 * N_OUTPUTS) % N_OUTPUTS
        Y = np.eye(N_OUTPUTS, dtype=int)[y]
        model = make(name, n_jobs=1, **params).fit(X, Y if name in MULTILABEL else y)
        model = model.sparsify() if sparsify else model
        return partial(getattr(model, method), counts(n_rows), *arguments)

    return call_on


def even_topics(n_docs):
    shapes = (N_OUTPUTS, 3), (n_docs, N_OUTPUTS), (N_OUTPUTS,)
    return [np.full(shape, 1 / N_OUTPUTS, np.float32) for shape in shapes]


SIGNS = [1, -1, 1, -1]
CALLS = {  # each makes a call of a given size
    "top k": asked("BinaryRelevance", "predict_top_k", 20),
    "SGD's probabilities": asked("SGDClassifier", "predict_log_proba", loss="log_loss"),
    "sparsified": asked("LinearSVC", "decision_function", sparsify=True),
    "radius": asked("RadiusNeighborsClassifier", "predict_proba", radius=0.5),
    **{
        method: asked("PLSA", method, n_components=N_OUTPUTS)
        for method in ("top_documents", "ldavis_arrays", "score")
    },
    "dense counts": lambda n: partial(ops.fair_divide, counts(n), 2),
    "wide counts": lambda n: partial(ops.fair_divide, wide(n), 2),
    "plsa_step": lambda n: partial(ops.plsa_step, counts(n), *even_topics(n), n_jobs=1),
    "many labels": lambda n: partial(ops.label_sums, counts(n), labels(n, 20), n_jobs=1),
    "wide sums": lambda n: partial(ops.label_sums, wide(n), np.eye(4, 2), n_jobs=1),
    "folds": lambda n: partial(ops.stratified_folds, labels(n), 3, seed=0),
    "split": lambda n: partial(multilabel.train_test_split, counts(n), labels(n, 4)),
    "top_labels": lambda n: partial(ops.top_labels, counts(n), 3, n_jobs=1),
    "merge": lambda n: partial(ops.merge_neighbors, [[np.zeros((n, 5), int)] * 2] * 2, 8),
    "hinge": lambda n: partial(ops.hinge_gradient, wide(n), SIGNS, np.zeros(8 * n)),
    "epoch": lambda n: partial(ops.sgd_epoch, wide(n), SIGNS, np.zeros(8 * n), rate=0.1),
    "couple_pairs": lambda n: partial(ops.couple_pairs, counts(n), 3),
}


@pytest.mark.parametrize("case", CALLS)
def test_a_call_is_refused_if_it_would_not_fit_and_only_then(monkeypatch, case):
    call = CALLS[case](N_QUERIES)
    call()  # compiles
    needed = peak_memory(call)
    monkeypatch.setattr(memory, "ALWAYS_FITS", 0)

    def refused():
        with pytest.raises(MemoryError, match="is available"):
            call()

    def peak_within(limit):
        def left():
            return limit - tracemalloc.get_traced_memory()[0]

        monkeypatch.setattr(memory, "available_memory", left)
        return peak_memory(refused)

    for limit in (0.4 * needed, 0.8 * needed):
        assert peak_within(limit) < limit + 0.15 * needed
    monkeypatch.setattr(memory, "available_memory", lambda: 1.6 * needed)
    call()
