"""Small stored models. `python -m tests.promises.store` adds those that this format lacks.

A stored file stands for the models that users hold, so it is never written again. A change to what
a model stores raises `FORMAT_VERSION`, and this command then fills a new folder.
"""

import pickle
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from javelina._core.base import FORMAT_VERSION
from tests.estimators import NAMES, answers, make, problem, taking

STORE = Path(__file__).with_name("stored")

# Beyond each estimator's defaults, the settings under which it stores other things.
CASES = {
    **{name: (name, {}, np.array) for name in NAMES},
    **{f"{name}-sparse": (name, {}, sp.csr_array) for name in ("NearestNeighbors", "RVC")},
    "BinaryRelevance-pruned": (
        "BinaryRelevance",
        {"prune": 0.1, "threshold": "micro_f1", "min_labels": 1},
        np.array,
    ),
    "LogisticRegressionCV-arrays": (
        "LogisticRegressionCV",
        {"l1_ratios": [0.5, 1.0], "use_legacy_attributes": False},
        np.array,
    ),
    "SGDClassifier-averaged": ("SGDClassifier", {"average": True, "penalty": "l1"}, np.array),
    **{
        f"{name}-{learner}": (name, {"estimator": make(learner)}, np.array)
        for name in ("BinaryRelevance", "CalibratedLabelRanking")
        for learner in ("GaussianNB", "SGDClassifier")
    },
}

# The settings under which SGD carries other things from one batch to the next.
_SGD_SETTINGS = {
    "mean": ({"average": True}, np.array),
    "late-mean": ({"average": 80}, np.array),  # it begins in the second batch
    "no-mean": ({"average": False}, np.array),
    "l1": ({"penalty": "l1", "alpha": 0.03}, np.array),
    "elasticnet": ({"penalty": "elasticnet", "alpha": 0.1, "average": True}, np.array),
    "adaptive": ({"learning_rate": "adaptive", "tol": 100, "n_iter_no_change": 1}, np.array),
    "sync": ({"strategy": "sync", "batch_size": 4, "average": True}, np.array),
    "float32": ({"penalty": "elasticnet", "average": True}, np.float32),
    "sparse": ({"penalty": "elasticnet", "average": True}, sp.csr_array),
}
_SGD = ("SGDClassifier", "SGDRegressor")
_BAYES = ("BernoulliNB", "GaussianNB", "MultinomialNB")
_WARM_STARTED = ("ElasticNet", "Lasso", "LinearSVC", "LogisticRegression", "PoissonRegressor")

# Models that go on learning. One that is also in `CASES` goes on from that pickle.
CONTINUED = {
    **{name: CASES[name] for name in (*_SGD, *_BAYES, *_WARM_STARTED, "PLSA")},
    **{
        f"{name}-{setting}": (name, params, layout)
        for name in _SGD
        for setting, (params, layout) in _SGD_SETTINGS.items()
    },
    "SGDClassifier-binary": ("SGDClassifier", {"loss": "log_loss", "average": True}, np.array),
    **{f"{name}-weighted": (name, {"class_weight": "balanced"}, sp.csr_array) for name in _BAYES},
    **{
        f"BinaryRelevance-{learner}": ("BinaryRelevance", {"estimator": make(learner)}, np.array)
        for learner in (*_BAYES, "SGDClassifier")
    },
    "BinaryRelevance-SGDClassifier-l1": (
        "BinaryRelevance",
        {"estimator": make("SGDClassifier", penalty="l1", alpha=0.03, average=True)},
        sp.csr_array,
    ),
    **{name: CASES[name] for name in NAMES if "Neighbors" in name},
    "PLSA-plain": ("PLSA", {"tempered": False}, sp.csr_array),
}


def batch(case, n_rows=24, seed=0):
    X, y = problem((CASES | CONTINUED)[case][0], n_rows, 6, seed)
    return X, y % 2 if case.endswith("-binary") else y


def fitted(case):
    name, params, layout = (CASES | CONTINUED)[case]
    X, y = batch(case)
    return make(name, **params).fit(layout(X), y)


def pickle_of(folder, case):
    released = folder / f"{case}.pickle"
    return released if released.exists() else folder / "continued" / f"{case}.pickle"


def continued_answers(folder, case, X, y, queries):
    """What the stored model answers once it has learned from `X` and `y`, in each way it can."""
    name, _, layout = CONTINUED[case]
    stored, models = pickle_of(folder, case).read_bytes(), {}
    if hasattr(pickle.loads(stored), "partial_fit"):
        models["partial_fit"] = pickle.loads(stored).partial_fit(layout(X), y)
    if name in taking("warm_start"):
        models["warm_start"] = pickle.loads(stored).set_params(warm_start=True).fit(layout(X), y)
    return {
        f"{way}.{method}": answer
        for way, model in models.items()
        for method, answer in answers(model, queries).items()
    }


def current_folder(store=STORE):
    return store / f"format-{FORMAT_VERSION}"


def add_missing(store=STORE, cases=CASES):
    """Returns the cases that it wrote."""
    folder = current_folder(store)
    folder.mkdir(parents=True, exist_ok=True)
    missing = [case for case in cases if not any(folder.glob(f"{case}.*"))]
    for case in missing:
        model, X = fitted(case), problem(CASES[case][0], 9, 6, seed=1)[0]
        np.savez(folder / f"{case}.npz", X=X, **answers(model, X))
        (folder / f"{case}.pickle").write_bytes(pickle.dumps(model, protocol=4))
    return missing


def add_missing_continuations(store=STORE, cases=CONTINUED):
    """Returns the cases that it wrote."""
    folder = current_folder(store)
    (folder / "continued").mkdir(parents=True, exist_ok=True)
    missing = [case for case in cases if not any(folder.glob(f"continued/{case}.*"))]
    for case in missing:
        if not (path := pickle_of(folder, case)).exists():
            path.write_bytes(pickle.dumps(fitted(case), protocol=4))
        (X, y), queries = batch(case, 18, seed=2), batch(case, 9, seed=1)[0]
        given = {"X": X, "queries": queries} | ({} if y is None else {"y": y})
        expected = continued_answers(folder, case, X, y, queries)
        np.savez_compressed(folder / "continued" / f"{case}.npz", **given, **expected)
    return missing


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    models, continuations = add_missing(), add_missing_continuations()
    print(f"{current_folder()}: added {len(models)} models and {len(continuations)} continuations.")
