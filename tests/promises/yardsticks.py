"""What each estimator's defaults must match on held-out rows, after each change to the data.

Where a change alters the objective or the metric, the yardstick is an exact reference on the
changed data. Elsewhere it is the estimator's own fit to the clean data.
"""

import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logit
from sklearn import metrics, naive_bayes, neighbors
from sklearn.linear_model import LinearRegression
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

import javelina
from tests.estimators import KERNEL_MACHINES, MULTILABEL, NAMES, REGRESSORS
from tests.promises.changes import CHANGES
from tests.reference.ensembles import margins
from tests.reference.neighbors import mlknn_posteriors
from tests.reference.optimum import CORNER, optimum
from tests.reference.regression import elastic_net_optimum

_LIBRARIES = ThreadpoolController()
_CLEAN = {}  # each estimator's quality on unchanged data, beside that data
TOPICS = ["PLSA", "PLSACV"]
COUNTING = ["BernoulliNB", "MultinomialNB"]
SEARCHES = [name for name in NAMES if name == "NearestNeighbors" or name.endswith("Transformer")]


def kind_of(name):
    if name in TOPICS:
        return "topics"
    return "labels" if name in MULTILABEL else "targets" if name in REGRESSORS else "classes"


def applies(name, change):
    model, kind = getattr(javelina, name)(), kind_of(name)
    if change.startswith("weights"):
        return has_fit_parameter(model, "sample_weight")
    if change in ("unknown labels", "a label never known"):
        return kind == "labels"
    if change in ("unlike columns", "a timestamp column"):
        return kind != "topics"  # a count's size is its meaning
    if change == "unlike batches":
        return hasattr(model, "partial_fit")
    return change != "one percent positives" or kind == "classes"


class Answers(NamedTuple):
    predictions: np.ndarray
    scores: np.ndarray | None = None


def quality(data, answers):
    """Measures from 0 to 1, of which more is better."""
    y, (predictions, scores) = data.y_test, answers
    if data.kind == "topics":  # how well the found mixtures explain the planted ones
        return {"R²": LinearRegression().fit(predictions, y).score(predictions, y)}
    if data.kind == "targets":
        return {"R²": metrics.r2_score(y, predictions)}
    if data.kind == "labels":
        best = y[np.arange(len(y)), scores.argmax(axis=1)]
        return {"P@1": best.mean(), "micro-F1": metrics.f1_score(y, predictions, average="micro")}
    found = {"accuracy": np.mean(predictions == y)}
    if scores is not None and y.max() == 1:
        found["AUC"] = metrics.roc_auc_score(y, scores.reshape(len(y), -1)[:, -1])
    return found


def fitted(model, data, layout):
    if type(model).__name__.startswith("Radius"):
        # A radius is a length in the features' own unit, so no default can suit all data.
        distances, _ = neighbors.NearestNeighbors().fit(data.X).kneighbors(data.X_test, 1)
        model.set_params(radius=1.01 * distances.max() + 1e-12)
    y = None if data.kind == "topics" else data.y
    if data.batches is None or not hasattr(model, "partial_fit"):
        weights = {} if data.weight is None else {"sample_weight": data.weights}
        return model.fit(layout(data.X), y, **weights)
    has_classes = data.kind == "classes" and type(model).__name__ not in SEARCHES
    classes = {"classes": np.unique(y)} if has_classes else {}
    for rows in data.batches:
        model.partial_fit(layout(data.X[rows]), None if y is None else y[rows], **classes)
    return model


def answers_of(model, data, layout):
    name, queries = type(model).__name__, layout(data.X_test)
    if data.kind == "topics":
        return Answers(model.transform(queries))
    if name in SEARCHES:
        search = model.radius_neighbors_graph if "Radius" in name else model.kneighbors_graph
        graph = search(queries, mode="connectivity")
        rows = np.arange(len(data.y)) if data.batches is None else np.concatenate(data.batches)
        return Answers((graph @ np.eye(data.y.max() + 1)[data.y[rows]]).argmax(axis=1))
    methods = [each for each in ("decision_function", "predict_proba") if hasattr(model, each)]
    return Answers(model.predict(queries), getattr(model, methods[0])(queries) if methods else None)


def _linear_optimum(data, loss, penalty, **options):
    """One problem against the rest for each class, or one for each label on its known rows."""
    if data.kind == "targets":
        model = optimum(data.X, data.y[:, None], data.weights, loss, penalty, **options)
        return Answers(model.scores(data.X_test).ravel())
    Y = data.y if data.kind == "labels" else np.eye(data.y.max() + 1)[data.y]
    is_binary = data.kind == "classes" and Y.shape[1] == 2
    if loss == "logistic" and data.kind == "classes" and not is_binary:
        scores = optimum(data.X, Y, data.weights, "multinomial", penalty).scores(data.X_test)
        return Answers(scores.argmax(axis=1), scores)
    scores = np.full((len(data.X_test), Y.shape[1]), -np.inf)
    for column in range(is_binary, Y.shape[1]):
        if (known := np.isfinite(Y[:, column])).any():
            signs = 2 * Y[known, column, None] - 1
            model = optimum(data.X[known], signs, data.weights[known], loss, penalty, **options)
            scores[:, column] = model.scores(data.X_test).ravel()
    if is_binary:
        return Answers(scores[:, 1] > 0, scores[:, 1])
    if loss == "hinge":
        # Classes that are not worth their penalty all score −1, to within the reference's rounded
        # corner. Which of them wins a row is then an accident of that rounding, so it is drawn.
        is_tied = scores > scores.max(axis=1, keepdims=True) - CORNER
        return Answers((is_tied * np.random.default_rng(0).random(scores.shape)).argmax(axis=1))
    return Answers(scores > 0 if data.kind == "labels" else scores.argmax(axis=1), scores)


def _svm(model, data):
    return _linear_optimum(data, "squared_hinge", 1, penalize_intercept=True)


def _logistic(model, data):
    return _linear_optimum(data, "logistic", 1 / np.mean(getattr(model, "C_", 1)))


def _chain(model, data):
    """One chain passes its mistakes on, so even an exact one ranks below binary relevance."""
    earlier, links = data.y, []
    if np.isnan(earlier).any():
        guesses = _logistic(model, replace(data, X_test=data.X)).predictions
        earlier = np.where(np.isnan(earlier), guesses, earlier)
    for place in range(data.y.shape[1]):
        X = np.hstack([data.X, earlier[:, :place]])
        X_test = np.hstack([data.X_test, *(link.predictions for link in links)])
        links.append(_logistic(model, replace(data, X=X, y=data.y[:, [place]], X_test=X_test)))
    return Answers(*map(np.hstack, zip(*links, strict=True)))


def _powerset(model, data):
    sets, y = np.unique(data.y, axis=0, return_inverse=True)
    best, scores = _svm(model, replace(data, y=y, kind="classes"))
    return Answers(sets[best], margins(scores, sets))


def _mean_loss(loss, model, data):
    return _linear_optimum(data, loss, model.alpha * len(data.X))


def _pegasos(model, data):
    """Its mean loss is a weighted mean, and its intercept is penalised."""
    return _linear_optimum(data, "hinge", model.alpha * data.weights.sum(), penalize_intercept=True)


def _ridge(model, data):
    return _linear_optimum(data, "squared", getattr(model, "alpha_", 1))


def _elastic_net(model, data):
    alpha, ratio = getattr(model, "alpha_", 1), getattr(model, "l1_ratio", 1)
    strengths = alpha * ratio, alpha * (1 - ratio)
    coef, intercept = elastic_net_optimum(data.X, data.y, data.weights, *strengths)
    return Answers(data.X_test @ coef + intercept)


def _poisson(model, data):
    scale = data.y.mean()  # so that the search begins near the intercept
    penalty = data.weights.sum() / scale
    scores = _linear_optimum(replace(data, y=data.y / scale), "poisson", penalty).predictions
    return Answers(scale * np.exp(scores))


def _svr(model, data):
    return _linear_optimum(data, "absolute", 1, penalize_intercept=True)


def _mlknn(model, data):
    posteriors = mlknn_posteriors(data.X, data.y, data.X_test, model.n_neighbors)
    return Answers(posteriors > 0.5, logit(posteriors))


def _planted_topics(model, data):
    """Noise columns are words that the likelihood must explain too, so they move its optimum."""
    best = javelina.PLSA(data.y.shape[1], n_init=4, random_state=0).fit(data.X)
    return Answers(best.transform(data.X_test))


def _twin(model, data):
    name = type(model).__name__
    twin = getattr(naive_bayes if name.endswith("NB") else neighbors, name)()
    if data.batches is not None:
        data = replace(data.with_rows(np.concatenate(data.batches)), batches=None)
    return answers_of(fitted(twin, data, np.asarray), data, np.asarray)


EXACT = {
    **dict.fromkeys(["LinearSVC", "BinaryRelevance", "CalibratedLabelRanking", "LabelTree"], _svm),
    **dict.fromkeys(["LogisticRegression", "LogisticRegressionCV"], _logistic),
    "ChainEnsemble": _logistic,
    "ClassifierChain": _chain,
    "LabelPowerset": _powerset,
    "RAkEL": _svm,
    "SGDClassifier": partial(_mean_loss, "hinge"),
    "PegasosSVC": _pegasos,
    "SGDRegressor": partial(_mean_loss, "squared"),
    **dict.fromkeys(["Ridge", "RidgeCV"], _ridge),
    **dict.fromkeys(["Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"], _elastic_net),
    "LinearSVR": _svr,
    "PoissonRegressor": _poisson,
    "MLkNN": _mlknn,
    **{name: _twin for name in NAMES if "Neighbors" in name or name.endswith("NB")},
}
# For these, what the exact reference does with the change would itself be a fault.
AS_IF_CLEAN = {("MLkNN", "empty rows"), ("MLkNN", "a label never known")}
AS_IF_CLEAN |= {("LabelPowerset", "unknown labels"), ("LabelPowerset", "a label never known")}


def held_out(name, clean, change, layout, seed=0):
    """Each measure of the defaults after the change, and its yardstick. A warning raises."""

    def default_fit(data):
        model = getattr(javelina, name)()
        if "random_state" in model.get_params():
            model.set_params(random_state=seed)
        if name == "RVCEnsemble":
            model.set_params(n_estimators=6)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return model, quality(data, answers_of(fitted(model, data, layout), data, layout))

    data = CHANGES[change](clean, np.random.default_rng(seed))
    model, ours = default_fit(data)
    if name in EXACT and (name, change) not in AS_IF_CLEAN:
        with warnings.catch_warnings(), _LIBRARIES.limit(limits=1):  # threads slow tiny products
            warnings.simplefilter("ignore")
            theirs = quality(data, EXACT[name](model, data))
    elif (name, change) == ("PLSACV", "noise columns"):
        theirs = quality(data, _planted_topics(model, data))
    elif name in KERNEL_MACHINES and change == "one percent positives":
        # The test rows keep their proportions, so a calibrated model is rightly slow to say yes.
        theirs = {"AUC": quality(data, _linear_optimum(data, "logistic", 1))["AUC"]}
    else:
        if (key := (name, id(clean), layout, seed)) not in _CLEAN:
            _CLEAN[key] = clean, default_fit(clean)[1]
        theirs = _CLEAN[key][1]
    return {measure: (ours[measure], theirs[measure]) for measure in ours.keys() & theirs.keys()}
