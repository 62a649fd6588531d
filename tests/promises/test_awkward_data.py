"""On awkward but ordinary data, a model is about as good as scikit-learn's, or it says why not."""

import warnings

import numpy as np
from sklearn import linear_model, multioutput, naive_bayes, neighbors, svm
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import javelina
from tests.estimators import CLASSIFIERS, MULTILABEL, REGRESSORS, each


class Powerset(svm.LinearSVC):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y @ [1, 2, 4], sample_weight)

    def score(self, X, y):
        return super().score(X, y @ [1, 2, 4])


OTHERS = {
    "PegasosSVC": lambda: linear_model.SGDClassifier(alpha=0.01, fit_intercept=False),
    "RVC": svm.SVC,
    "RVCEnsemble": svm.SVC,
    "RVR": svm.SVR,
    **dict.fromkeys(
        ["ChainEnsemble", "ClassifierChain"],
        lambda: multioutput.ClassifierChain(linear_model.LogisticRegression()),
    ),
    **dict.fromkeys(["LabelPowerset", "RAkEL"], Powerset),  # three labels make one member
    "MLkNN": lambda: neighbors.KNeighborsClassifier(10),
    **dict.fromkeys(
        ["BinaryRelevance", "CalibratedLabelRanking", "LabelTree"],
        lambda: OneVsRestClassifier(svm.LinearSVC()),
    ),
}
SETTINGS = {
    "LogisticRegressionCV": {"Cs": [0.1, 10.0], "cv": 2},
    "RadiusNeighborsClassifier": {"radius": 1.5, "outlier_label": "most_frequent"},
    "RadiusNeighborsRegressor": {"radius": 3.0},
}
N_ROWS = 300


def awkward_tables():
    """Name, rows (the training ones first), latent scores, and the training rows' weights."""
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(3 * N_ROWS, 4))
    scores = Z @ [2.0, -1.5, 1, 0] + rng.normal(0, 0.4, len(Z))
    wild = Z.copy()
    wild[0, 0] = -999_999 * np.sign(scores[0])
    yield "a year", np.c_[Z, rng.integers(2010, 2021, len(Z))], scores, None
    yield "a timestamp", np.c_[Z, rng.uniform(1.6e9, 1.7e9, len(Z))], scores, None
    yield "one wild cell", wild, scores, None
    yield "mixed units", Z * [1e-2, 1, 1e3, 1e5], scores, None
    yield "constant and duplicate columns", np.c_[Z, Z[:, :2], np.full(len(Z), 7)], scores, None
    yield "a rare class", Z, scores - 5, None
    yield "large weights", Z, scores, rng.uniform(1e5, 1e6, N_ROWS)


def counterpart(name):
    if name in OTHERS:
        return OTHERS[name]()
    module = next(
        each for each in (naive_bayes, neighbors, svm, linear_model) if hasattr(each, name)
    )
    return getattr(module, name)(**SETTINGS.get(name, {}))


def quality(model, X, y, weights):
    """Held-out accuracy, or R² from 0 up; None if the model warned or raised."""
    if "random_state" in model.get_params(deep=False):
        model.set_params(random_state=0)
    options = {} if weights is None else {"sample_weight": weights}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            score = max(
                model.fit(X[:N_ROWS], y[:N_ROWS], **options).score(X[N_ROWS:], y[N_ROWS:]), 0
            )
        except ValueError:
            return None
    return None if caught and type(model).__module__.startswith("javelina") else score


@each(CLASSIFIERS + MULTILABEL + REGRESSORS)
def test_about_as_good_as_scikit_learn_or_says_so(name):
    worse, compared = [], 0
    for title, rows, scores, weights in awkward_tables():
        ours, theirs = getattr(javelina, name)(**SETTINGS.get(name, {})), counterpart(name)
        if weights is not None and not has_fit_parameter(theirs, "sample_weight"):
            continue
        if weights is not None and isinstance(theirs, svm.SVC | svm.SVR):  # minutes at such a C
            theirs.set_params(C=1e-5)
        X = (
            rows - np.minimum(rows.min(axis=0), 0)
            if get_tags(ours).input_tags.positive_only
            else rows
        )
        y = scores if name in REGRESSORS else (scores > 0) * 1
        y = np.exp(y / 4) if name == "PoissonRegressor" else y
        y = np.c_[y, scores > 1, scores < -1] if name in MULTILABEL else y
        found, other = quality(ours, X, y, weights), quality(theirs, X, y, weights)
        if found is not None and other is not None:
            compared += 1
            worse += [f"{title}: {found:.3f} against {other:.3f}"] * (found < other - 0.06)
    assert compared
    assert not worse
