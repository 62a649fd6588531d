"""Calls that take each family, on generated data, through all of its kernels."""

import gc
import warnings
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import product
from unittest import mock

import numpy as np
import scipy.sparse as sp

import javelina
from javelina import multilabel, ops
from javelina._data.label_sets import label_sets
from javelina._data.layouts import csr_from
from javelina._data.structure import checked_matrix
from javelina.linear._exact import choice
from javelina.linear._sgd.kernels.exchange import elastic_update
from javelina.neighbors._brute import quantizer
from javelina.neighbors._metrics import METRICS
from javelina.runtime.compiler import jit, shipped
from javelina.runtime.parallel.team import INLINE_WORK
from tests import estimators
from tests.shipping.sweep import as_input

_ROWS, _FEATURES, _CLASSES = 600, 24, 6
_FEW_ROWS, _MANY_ROWS = 120, 4 * INLINE_WORK // _FEATURES


def generated(dtype, layout, rows):
    return as_input(np.random.default_rng(0).poisson(0.5, (rows, _FEATURES)), dtype, layout)


def _labels(X, count=_CLASSES):
    return np.asarray(X @ np.eye(X.shape[1], count) > 0)


def _classes(X, count=_CLASSES):
    return np.arange(X.shape[0]) % count


def _use(model, X, y=None, **options):
    """Fit, then predict in every way. One row and many rows take different kernels."""
    model.fit(X, y, **options)
    for method in ("predict", "predict_proba", "decision_function", "transform", "kneighbors"):
        if hasattr(model, method):
            getattr(model, method)(X)
            getattr(model, method)(X[:1])


def _naive_bayes():
    return [javelina.GaussianNB(), javelina.MultinomialNB(), javelina.BernoulliNB()]


def _bayes(generate):
    X = generate(_ROWS)
    for model, count in product(_naive_bayes(), (2, _CLASSES)):
        _use(model, X, _classes(X, count))
        _use(model, X, _classes(X, count), sample_weight=np.full(X.shape[0], 2.0))
    # A feature that is constant within a class is scored apart.
    _use(javelina.GaussianNB(), X, X @ np.eye(X.shape[1])[0])


def _linear(generate):
    X = generate(_ROWS)
    # With the hinge a small C takes the dual descent, and a large one Newton's method.
    for C, count in product((0.01, 10.0), (2, _CLASSES)):
        _use(javelina.LinearSVC(C=C, loss="hinge", max_iter=3), X, _classes(X, count))
        _use(javelina.LogisticRegression(C=C, max_iter=3), X, _classes(X, count))
    # Repeated columns make coordinate descent crawl, so that conjugate gradients take over.
    repeated = X[:, np.arange(2 * X.shape[1]) % X.shape[1]]
    repeated = repeated if sp.issparse(X) else np.ascontiguousarray(repeated)
    javelina.LogisticRegression(l1_ratio=0.5, C=1e3, max_iter=9).fit(repeated, _classes(X, 3))
    iris, species = estimators.iris_for("LogisticRegression")  # and so do full, like columns
    iris = sp.csr_array(iris) if sp.issparse(X) else iris
    javelina.LogisticRegression(l1_ratio=1).fit(iris.astype(X.dtype), species)
    javelina.LogisticRegressionCV(Cs=[1.0], cv=2, max_iter=3).fit(X, _classes(X, 2))
    javelina.Lasso(0.01).fit(X[: _FEATURES // 2], _classes(X)[: _FEATURES // 2])  # by columns
    if sp.issparse(X):  # The products of a large, thin table are summed entry by entry.
        thin = sp.csr_array((X.data[:400], X.indices[:400], np.r_[:401].astype(X.indptr.dtype)))
        thin.resize(400, 380)
        javelina.RidgeCV().fit(thin, np.arange(400.0))
    many = generate(_MANY_ROWS)  # only on more data does Python call each conjugate step
    for count in (2, _CLASSES):
        javelina.LinearSVC(C=10.0, loss="hinge", max_iter=1).fit(many, _classes(many, count))
        with mock.patch.object(choice, "_plan_descent", return_value=(2, 3)):  # as on large data
            javelina.LinearSVC(max_iter=3).fit(X, _classes(X, count))
            javelina.LogisticRegression(max_iter=3).fit(X, _classes(X, count))


def _sgd(generate):
    X = generate(_ROWS)
    options = {"max_iter": 2, "tol": None, "random_state": 0, "n_jobs": 2}
    for strategy in ("serial", "hogwild", "sync", "elastic"):
        for count in (2, _CLASSES):
            _use(javelina.SGDClassifier(strategy=strategy, **options), X, _classes(X, count))
        _use(javelina.SGDRegressor(strategy=strategy, **options), X, _classes(X) / _CLASSES)
    for rows in (X * 1000, X / 1000):  # the columns are transformed, or the intercept is settled
        _use(javelina.SGDClassifier(penalty="elasticnet", **options), rows, _classes(X, 2))
        _use(javelina.SGDClassifier(**options), rows, _classes(X, 2))
    _use(javelina.SGDClassifier(learning_rate="optimal", **options), X, _classes(X, 2))
    many = generate(_MANY_ROWS)  # threads only share a large batch
    synchronous = javelina.SGDClassifier(strategy="sync", batch_size=many.shape[0], **options)
    synchronous.fit(many, _classes(many, 2))
    buffers, state = np.zeros((3, 16), X.dtype), np.zeros(16)  # as a cluster's centre has them
    elastic_update(buffers, state, buffers.copy(), state.copy(), 1, 0.5)
    for batch_size in (None, 8):
        _use(javelina.PegasosSVC(batch_size=batch_size, **options), many, _classes(many, 2))
    if sp.issparse(X):  # on a wide model, Hogwild's threads copy only the busiest weights
        X = csr_from(X.data, X.indices, X.indptr, (_ROWS, 2**18))
        _use(javelina.SGDClassifier(**options), X, _classes(X, 2))  # on the columns in use
        start = np.ones((1, X.shape[1]))  # which puts every column to use
        hogwild = javelina.SGDClassifier(strategy="hogwild", learning_rate="optimal", **options)
        _use(hogwild, X, _classes(X, 2), coef_init=start)


def _rvm(generate):
    X = generate(_FEW_ROWS)
    _use(javelina.RVC(), X, _classes(X, 3))


def _topics(generate):
    X = generate(_ROWS)
    model = javelina.PLSA(max_iter=3, random_state=0)
    _use(model, X)
    model.partial_fit(X).perplexity(X)


def _search(searcher, X):
    searcher.fit(X)
    for queries in (X, X[:1]):
        searcher.kneighbors(queries)
        searcher.radius_neighbors(queries)


def _neighbors(generate):
    X = generate(_ROWS)
    _use(javelina.KNeighborsClassifier(n_jobs=2), X, _classes(X))
    javelina.NearestNeighbors(n_neighbors=_ROWS // 2).fit(X).kneighbors(X)  # radii by a sample
    for name, algorithm in product(METRICS, ("brute", "kd_tree")):
        metric = METRICS[name]
        if isinstance(X, np.ndarray) or (metric.exact and not (metric.columns or metric.transform)):
            rows = np.sqrt(X[:, :2].clip(0, 2) if name == "haversine" else X)
            _search(javelina.NearestNeighbors(metric=name, p=3, algorithm=algorithm), rows)
    if isinstance(X, np.ndarray):  # Whether codes are bytes otherwise depends on the data and CPU.
        for name, has_bytes in product(("euclidean", "cosine", "inner_product"), (False, True)):
            with mock.patch.multiple(
                quantizer, HAS_BYTE_DOT=has_bytes, _max_safe_code=lambda _: 255
            ):
                _search(javelina.NearestNeighbors(metric=name, algorithm="brute"), np.sqrt(X))
    distances = generate(_FEATURES)
    searcher = javelina.NearestNeighbors(n_neighbors=1, metric="precomputed").fit(distances)
    searcher.kneighbors(distances)
    searcher.radius_neighbors(distances)
    found = ops.nearest_neighbors(X, X[:1], 1)
    ops.merge_neighbors([found, found], 1)


def _multilabel(generate):
    X = generate(_ROWS)
    Y = _labels(X)
    linear = [javelina.LinearSVC(C=C, max_iter=3) for C in (0.01, 10.0)]
    for base in (*_naive_bayes(), *linear):
        for layout in ("dense", "sparse"):
            model = javelina.BinaryRelevance(base, layout=layout)
            _use(model, X, Y)
            model.predict_top_k(X, 2)
        multilabel.cross_validate(javelina.BinaryRelevance(base), X, Y, cv=2)
    _use(javelina.BinaryRelevance(linear[0], threshold="tuned", random_state=0), X, Y)
    pruned = javelina.BinaryRelevance(linear[0], prune=0.01).fit(X, Y)
    multilabel.evaluate(Y, scores=pruned.predict_top_k(X))
    _use(ranking := javelina.CalibratedLabelRanking(linear[0]), X, Y)
    ranking.predict(X, return_evaluations=True)
    tree = javelina.LabelTree(linear[0], prune=0, threshold="micro_f1")
    _use(tree, X, np.tile(Y, 20))  # enough labels to be clustered
    _use(javelina.MLkNN(), X, Y)
    for base in (*_naive_bayes(), linear[0]):
        _use(javelina.ChainEnsemble(base, n_chains=2, random_state=0), X, Y)
        _use(javelina.RAkEL(base, n_estimators=Y.shape[1], random_state=0), X, Y)
    multilabel.evaluate(Y, Y, Y.astype(X.dtype), metrics="all")
    multilabel.evaluate(Y, scores=Y.astype(X.dtype), metrics="log_loss")
    multilabel.train_test_split(X, Y, random_state=0)


def _input_checks(generate):
    """The checks that only a large matrix, or one with unsorted columns, reaches."""
    X = generate(_MANY_ROWS)
    if not isinstance(X, np.ndarray):
        X.indices = _FEATURES - 1 - X.indices
    checked_matrix(X, "X")
    if isinstance(X, np.ndarray):  # Columns are gathered, and many classes are hashed.
        for kind in (np.int8, np.int32, np.int64):
            javelina.GaussianNB().fit(np.asfortranarray(X), _classes(X).astype(kind))
        javelina.Ridge().fit(X[:_ROWS], X[:_ROWS, 0]).predict(np.asfortranarray(X))


FAMILIES = {
    "bayes": _bayes,
    "linear": _linear,
    "multilabel": _multilabel,
    "neighbors": _neighbors,
    "rvm": _rvm,
    "sgd": _sgd,
    "topics": _topics,
}


def estimators_of(family):
    if family == "sgd":
        return ["PegasosSVC", "SGDClassifier", "SGDRegressor"]
    offered = import_module(f"javelina.{family}").__all__
    others = estimators_of("sgd")
    return [name for name in estimators.NAMES if name in offered and name not in others]


def defaults(family, dtype, layout):
    """What a first trial does."""
    for name in estimators_of(family):
        X, y = estimators.iris_for(name)
        _use(getattr(javelina, name)(), as_input(X, dtype, layout), y)
    if family == "neighbors":  # a few thousand rows get a tree, and many neighbours get radii
        X = as_input(np.random.default_rng(0).random((3000, 3)), dtype, layout)
        for k in (5, 500):
            javelina.NearestNeighbors(n_neighbors=k).fit(X).kneighbors(X)
    if family == "multilabel":
        for kind in (np.int8, np.int32, np.float32, np.float64):
            label_sets(np.eye(3, dtype=kind))
        label_sets(sp.csr_array(np.eye(3)))


def large_tables(family, dtype, layout):
    for name in estimators_of(family):
        X, y = estimators.large_problem(name)
        model = estimators.make(name).fit(as_input(X, dtype, layout), y)
        estimators.answers(model, as_input(X[:600], dtype, layout))


def options(family, dtype, layout):
    generate = partial(generated, dtype, layout)
    _input_checks(generate)
    FAMILIES[family](generate)


WORKLOADS = (defaults, large_tables, options)


def kernels():
    return [value for value in gc.get_objects() if type(value) is jit.Kernel]


def forget_targets():
    for kernel in kernels():
        kernel.targets.clear()
    jit.reached.clear()


@contextmanager
def just_in_time():
    """Kernels come from the compiler, as if none had been shipped."""
    forget_targets()
    with mock.patch.object(shipped, "address_of", return_value=None):
        yield
    forget_targets()


def reached_by(workload, *arguments):
    """For each kernel's name and signature that the workload calls, what served it."""
    forget_targets()
    with warnings.catch_warnings(action="ignore"):
        workload(*arguments)
    return dict(jit.reached)
