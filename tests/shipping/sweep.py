"""Calls made from the estimators' own descriptions, so that a new option or estimator joins them.

`workloads.py` aims at kernels that it knows of. This tries each option, form of input and type of
number blindly, on few rows. Each generator yields a label and a call.
"""

import inspect
from contextlib import suppress
from functools import partial
from itertools import product
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import Interval, Options

import javelina
from javelina import io, multilabel, ops
from javelina.neighbors._metrics import METRICS
from tests import estimators, forms

INPUTS = [*product(("float64", "float32"), ("dense", "sparse", "sparse64"))]
_RARE_DTYPES = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint64")
_RARE_FORMS = {
    **forms.DENSE,
    **{name: forms.SPARSE[name] for name in ("csc", "coo", "mixed indices", "repeated")},
    **{name: forms.REORDERED[name] for name in ("unsorted", "unsorted integers")},
    **{dtype: partial(np.asarray, dtype=dtype) for dtype in _RARE_DTYPES},
    "float32 fortran": partial(np.asfortranarray, dtype=np.float32),
    "uint8 csr": partial(sp.csr_array, dtype=np.uint8),
    "wide csc": lambda X: forms.with_index_dtypes(X.astype(np.float32), np.int64, np.int64).tocsc(),
}
# What the constraints do not list. Each applies to every estimator that has all of its keys.
_SETTINGS = [
    {"batch_size": 8},
    {"batch_size": 8, "strategy": "sync"},
    {"binarize": None},
    {"cv": 2},
    {"gamma": 0.1},
    {"l1_ratio": 0.5},
    {"l1_ratio": 1},
    {"l1_ratios": [0.5]},
    {"max_vectors": 3},
    {"memory_limit": 1 << 22},
    {"min_labels": 1},
    {"n_trees": 2},
    {"p": 1.5},
    {"p": np.inf},
    {"penalty": None},
    {"prune": 0.01},
    {"threshold": 0},
    {"doc_topic_prior": 0.1, "topic_word_prior": 0.1},
    *({"learning_rate": rate, "eta0": 0.01} for rate in ("adaptive", "constant", "invscaling")),
    *({"penalty": "l1", "strategy": way} for way in ("elastic", "hogwild", "sync")),
    *({"average": True, "strategy": way} for way in ("elastic", "hogwild", "sync")),
]
_LEARNERS = ("BernoulliNB", "GaussianNB", "MultinomialNB", "LogisticRegression", "SGDClassifier")
# One column is in both of NumPy's orders, and needs no preconditioner. So many rows are sampled.
_ONE_COLUMN = (150, 1)
_NO_KERNELS = ("n_jobs", "random_state", "scoring", "verbose")


def as_input(X, dtype, layout):
    X, index = X.astype(dtype), np.int64 if layout == "sparse64" else np.int32
    return X if layout == "dense" else forms.with_index_dtypes(X, index, index)


def _narrow(value):
    return {bool: np.bool_, int: np.int32, float: np.float32}.get(type(value), lambda x: x)(value)


def _settings(model):
    own = model.get_params(deep=False)
    for name, value in own.items():
        rules = model._parameter_constraints[name]
        for rule in rules if isinstance(rules, list) and name not in _NO_KERNELS else ():
            if isinstance(rule, Options):
                yield from ({name: one} for one in sorted(rule.options - {value}, key=str))
            elif rule == "boolean":
                yield from ({name: flag} for flag in (False, True) if flag is not value)
    for setting in _SETTINGS:
        if setting.keys() <= own.keys():
            yield from (setting, {name: _narrow(value) for name, value in setting.items()})
    if "estimator" in own and type(model).__name__ in estimators.MULTILABEL:
        yield from ({"estimator": estimators.make(name)} for name in _LEARNERS)


def _odd_numbers(model):
    """Each parameter as a NumPy scalar, and then the real ones as integers where they can be."""
    own = {name: one for name, one in model.get_params(deep=False).items() if isinstance(one, Real)}
    whole = {
        name: 1
        for name, value in own.items()
        if isinstance(value, float)
        for rule in model._parameter_constraints[name]
        if isinstance(rule, Interval) and rule.is_satisfied_by(1)
    }
    return {name: _narrow(value) for name, value in own.items()}, whole


def _ask(model, X):
    """Call every public method that needs nothing but rows, and again with each flag reversed."""
    for name in dir(type(model)):
        method = inspect.getattr_static(model, name)
        if name.startswith(("_", "fit", "partial")) or name.endswith("_") or name == "get_params":
            continue
        if not isinstance(method, property) and callable(method := getattr(model, name, None)):
            parameters = inspect.signature(method).parameters
            needed = [key for key, one in parameters.items() if one.default is one.empty]
            if "X" in parameters and set(needed) <= {"X"}:
                call = partial(method, X, **({"k": 2} if "k" in parameters else {}))
                call()
                for key, one in parameters.items():
                    if isinstance(one.default, bool):
                        with suppress(ValueError):  # Some flags suit only some models.
                            call(**{key: not one.default})


def _exercise(name, setting, form, asked=(), shape=()):
    model, (X, y) = estimators.make(name, **setting), estimators.problem(name, *shape)
    if setting.get("metric") == "haversine":
        X = X[:, :2].clip(0, 1)
    if "precomputed" in (setting.get("metric"), setting.get("kernel")):
        X = X @ X.T + 1
    rows = form(X)
    _ask(model.fit(rows, y), rows)
    for other in asked:
        for part in (X, X[:1]):
            for method in estimators.queries(model).values():
                method(other(part))
    return model, rows, y


def _unless_refused(name, setting, form):
    """Some options suit only some data, or only go with other options."""
    for shape in [(), _ONE_COLUMN][: 1 if name in estimators.KERNEL_MACHINES else 2]:
        with suppress(ValueError, TypeError):
            model, X, y = _exercise(name, setting, form, shape=shape)
            if hasattr(model, "partial_fit"):
                model.partial_fit(X, y)


def _weigh_and_go_on(name, form):
    others = [partial(as_input, dtype=dtype, layout=layout) for dtype, layout in INPUTS]
    model, X, y = _exercise(name, {}, form, others)
    if hasattr(model, "partial_fit"):
        for batch in (X, X[:1], *(other(estimators.problem(name)[0]) for other in others)):
            model.partial_fit(batch, None if y is None else y[: batch.shape[0]])
        _ask(model, X)
    if name in estimators.taking("sample_weight", "fit"):
        for dtype in (np.float32, np.int32):
            model.fit(X, y, sample_weight=np.arange(1, len(y) + 1, dtype=dtype))
    if y is not None:
        for dtype in (np.float32, np.int8, bool):
            model.fit(X, y.astype(dtype))


def of_options(name, dtype, layout):
    form, model = partial(as_input, dtype=dtype, layout=layout), estimators.make(name)
    yield "weights, other inputs and partial_fit", partial(_weigh_and_go_on, name, form)
    for setting in (*_settings(model), *_odd_numbers(model)):
        yield setting, partial(_unless_refused, name, setting, form)


def _map_from_disk(name, form):
    """Every array of such a model is read-only."""
    model, X, _ = _exercise(name, {}, form)
    with TemporaryDirectory() as folder:
        joblib.dump(model, path := Path(folder, "model"))
        _ask(joblib.load(path, mmap_mode="r"), X)


def of_rare_forms(name):
    plain = [np.asarray, sp.csr_array]
    for label, form in _RARE_FORMS.items():
        yield label, partial(_exercise, name, {}, form, plain)
    for form in plain:
        yield "rare queries", partial(_exercise, name, {}, form, _RARE_FORMS.values())
        yield "mapped from disk", partial(_map_from_disk, name, form)


def _fit_many(form, dtype):
    X, y = estimators.problem("GaussianNB", 20_000, 16)
    javelina.GaussianNB().fit(form(X), y.astype(dtype)).predict(form(X))


def of_large_inputs():
    """Only many rows are checked, converted and encoded by kernels."""
    for label, form in _RARE_FORMS.items():
        yield f"large {label}", partial(_fit_many, form, int)
    for dtype in (*_RARE_DTYPES, "float16", "float32", "float64", "U1", "U3", ">i4"):
        yield f"many classes as {dtype}", partial(_fit_many, np.asarray, dtype)


def _serve(metric, algorithm, X):
    """A model prepares more for later requests once they have cost enough time."""
    model = javelina.NearestNeighbors(metric=metric, algorithm=algorithm, p=3).fit(X)
    for request in range(40):
        model.kneighbors(X[request : request + 1])
    for queries in (X[:40], X[:2].astype(np.float32), X[:2].astype(np.float64)):
        distances, _ = model.kneighbors(queries)
        model.radius_neighbors(queries[:2], float(distances[0, -1]))


def of_services():
    rng = np.random.default_rng(0)
    for (algorithm, width), metric in product((("brute", 96), ("kd_tree", 3)), METRICS):
        X = rng.uniform(1, 100, (3000, width))
        if metric == "haversine":
            X = X[:, :2] / 70
        for dtype in ("float64", "float32", "float16", "int8", "uint8"):
            yield (metric, algorithm, dtype), partial(_serve, metric, algorithm, X.astype(dtype))


def _measure(Y, scores):
    multilabel.evaluate(Y, Y, scores.toarray() if sp.issparse(scores) else scores, metrics="all")
    multilabel.label_propensities(Y)
    multilabel.train_test_split(np.eye(Y.shape[0]), Y, random_state=0)


def _tag(name, form):
    X, Y = estimators.problem(name)
    estimators.make(name).fit(X, form(Y)).score(X, form(Y))


def _explain_and_validate(form):
    X, Y = estimators.problem("BinaryRelevance")
    for name in estimators.MULTILABEL:
        multilabel.cross_validate(estimators.make(name), form(X), Y, cv=2, metrics="all")
    multilabel.explain(javelina.BinaryRelevance().fit(form(X), Y), form(X), 0)


def of_measures():
    _, Y = estimators.problem("BinaryRelevance")
    usual = {key: partial(as_input, dtype=key[0], layout=key[1]) for key in INPUTS}
    skipped = ("lists", "repeated")
    for label, form in {**usual, **_RARE_FORMS}.items():
        if label not in skipped:
            yield label, partial(_measure, form(Y.astype(float)), form(Y.astype(float)))
            yield label, partial(_tag, "BinaryRelevance", lambda Y, form=form: form(Y * 1.0))
    for label, form in usual.items():
        yield label, partial(_explain_and_validate, form)


def _operate(form):
    X, Y = estimators.problem("BinaryRelevance")
    rows, signs, dense = form(X), 2 * Y[:, 0] - 1, sp.csr_array(form(X)).toarray()
    topics, documents = np.full((2, X.shape[1]), 1 / X.shape[1]), np.full((len(X), 2), 1 / len(X))
    ops.to_dense(rows)
    ops.to_sparse(rows)
    ops.top_labels(dense, 2)
    ops.label_sums(rows, Y)
    ops.label_auc(Y, dense[:, : Y.shape[1]])
    ops.stratified_folds(Y, 2)
    ops.linear_scores(rows, dense[:1])
    ops.linear_scores(rows, dense)
    ops.fit_linear(rows, Y)
    ops.hinge_gradient(rows, signs, dense[0], 0)
    ops.sgd_epoch(rows, signs, dense[0], rate=1e-3)
    ops.rbf_matrix(dense, dense, 1)
    ops.couple_pairs(dense[:, :3], 3)
    ops.logistic_posterior(dense, Y[:, 0], np.ones(X.shape[1]))
    ops.fair_divide(rows, 2)
    ops.plsa_fold_in(rows, topics, [0.5, 0.5])
    ops.plsa_step(rows, topics, documents, [0.5, 0.5])


def of_operations():
    for dtype, layout in INPUTS:
        form = partial(as_input, dtype=dtype, layout=layout)
        yield f"ops on {dtype}, {layout}", partial(_operate, form)


_FILES = {
    "arff": "@relation r\n@attribute a numeric\n@attribute y {0,1}\n@data\n1.5,0\n{0 2,1 1}\n",
    "bow": "2\n3\n2\n1 2 4\n2 1 1\n",
    "cluto": "2 3 2\n2 4\n1 1\n",
    "ldac": "1 1:4\n2 2:1 0:1\n",
    "xc": "2 3 2\n0,1 1:4\n1 2:1 0:1\n",
}


def _read(kind):
    with TemporaryDirectory() as folder:
        (path := Path(folder, "file")).write_text(_FILES[kind])
        getattr(io, f"load_{kind}")(path, **({"labels": -1} if kind == "arff" else {}))
        if batches := getattr(io, f"iter_{kind}", None):
            list(batches(path, **({"n_words": 3} if kind == "ldac" else {})))


def of_readers():
    for name in io.__all__:
        if name.startswith("load_"):
            yield name, partial(_read, name.removeprefix("load_"))
