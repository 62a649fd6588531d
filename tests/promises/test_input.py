"""The rules of docs/input.md, over every estimator."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

from javelina import RVC, ops
from javelina.multilabel import evaluate
from tests import forms
from tests.estimators import (
    CLASSIFIERS,
    KERNEL_MACHINES,
    MULTILABEL,
    NAMES,
    REGRESSORS,
    UNSUPERVISED,
    answers,
    assert_same_answers,
    each,
    make,
    needs_counts,
    problem,
    queries,
    taking,
)
from tests.memory import peak_memory

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
SUPERVISED = [name for name in NAMES if name not in UNSUPERVISED]
LAYOUTS = pytest.mark.parametrize("layout", [np.array, sp.csr_array], ids=["dense", "sparse"])


def fit_and_answer(name, X, y):
    """Also checks that neither argument is changed."""
    before = forms.stored_bytes(X), pickle.dumps(y)
    result = answers(make(name).fit(X, y), X)
    assert (forms.stored_bytes(X), pickle.dumps(y)) == before
    return result


@cache
def plain_answers(name, layout):
    X, y = problem(name)
    return fit_and_answer(name, layout(X), y)


def tolerance(name):
    """Solvers that stop at a relative gap of 0.1% pin their scores less tightly than sums do."""
    stops_early = [
        "BinaryRelevance",
        "CalibratedLabelRanking",
        "LinearSVC",
        "LinearSVR",
        "PoissonRegressor",
        "LogisticRegression",
        "LogisticRegressionCV",
    ]
    return 0.03 if name in stops_early else 1e-4


@each()
@pytest.mark.parametrize("form", forms.DENSE)
def test_any_dense_form_gives_the_same_bits(name, form):
    X, y = problem(name)
    got = fit_and_answer(name, forms.DENSE[form](X), y)
    assert_same_answers(got, plain_answers(name, np.array))


@each()
@pytest.mark.parametrize("form", forms.SPARSE)
def test_any_sparse_form_gives_the_same_bits(name, form):
    X, y = problem(name)
    got = fit_and_answer(name, forms.SPARSE[form](X), y)
    assert_same_answers(got, plain_answers(name, sp.csr_array))


@each()
@pytest.mark.parametrize("form", forms.REORDERED)
def test_another_layout_or_precision_gives_the_same_model(name, form):
    X, y = problem(name)
    got = fit_and_answer(name, forms.REORDERED[form](X), y)
    assert_same_answers(got, plain_answers(name, np.array), tolerance(name))


@each()
def test_a_model_answers_rows_of_another_layout_and_precision(name):
    X, y = problem(name)
    narrow = sp.csr_array(X.astype(np.float32))
    for trained_on, asked in [(X, narrow), (narrow, X)]:
        model = make(name).fit(trained_on, y)
        assert_same_answers(answers(model, asked), answers(model, trained_on), 1e-4)


@each()
def test_read_only_memory_maps_with_unsorted_64_bit_indices(name, tmp_path):
    X, y = problem(name)
    dense = forms.memory_mapped(X, tmp_path / "X.npy")
    assert_same_answers(fit_and_answer(name, dense, y), plain_answers(name, np.array))

    shuffled = forms.unsorted(X)
    parts = [shuffled.data, shuffled.indices.astype(np.int64), shuffled.indptr.astype(np.int64)]
    mapped = [forms.memory_mapped(part, tmp_path / f"{at}.npy") for at, part in enumerate(parts)]
    got = fit_and_answer(name, forms.raw_csr(X.shape, *mapped), y)
    assert_same_answers(got, plain_answers(name, np.array), tolerance(name))


@each(SUPERVISED)
def test_any_form_of_the_target_gives_the_same_bits(name):
    X, y = problem(name)
    frame = pd.DataFrame if y.ndim == 2 else pd.Series
    big_endian = y.astype(y.dtype.newbyteorder(">"))
    for target in (y.tolist(), forms.read_only(y), y.repeat(2, axis=0)[::2], frame(y), big_endian):
        got = answers(make(name).fit(X, target), X)
        got["predict"] = got["predict"].astype(plain_answers(name, np.array)["predict"].dtype)
        assert_same_answers(got, plain_answers(name, np.array))


@each(taking("sample_weight", "fit"))
def test_any_form_of_the_weights_gives_the_same_bits(name):
    X, y = problem(name)
    weights = forms.read_only(1.0 + np.arange(len(X)) % 4)
    expected = answers(make(name).fit(X, y, sample_weight=weights), X)
    for form in (weights.tolist(), weights.astype(np.int8), weights.repeat(2)[::2]):
        assert_same_answers(answers(make(name).fit(X, y, sample_weight=form), X), expected)


SOLVERS = [
    *((name, {}) for name in CLASSIFIERS),
    ("LinearSVC", {"loss": "hinge"}),
    ("LinearSVC", {"tol": 1e-8}),
    ("RVC", {"solver": "reestimate"}),
    ("RVC", {"solver": "sequential"}),
    ("RVC", {"multiclass": "ovr"}),
    ("RVCEnsemble", {"voting": "soft"}),
    *(("SGDClassifier", {"strategy": way, "n_jobs": 1}) for way in ("sync", "hogwild", "elastic")),
]


@pytest.mark.parametrize(("name", "params"), SOLVERS, ids=str)
@pytest.mark.parametrize("classes", [[3, 7, 100], ["ant", "bee", "cat"], [-128, 127]], ids=str)
def test_classes_keep_the_users_values_through_every_solver(name, params, classes):
    X, y = problem(name)
    classes, y = np.array(classes, np.int8 if len(classes) == 2 else None), y % len(classes)
    expected = answers(make(name, **params).fit(X, y), X)
    model = make(name, **params).fit(X, classes[y])
    assert model.classes_.tolist() == classes.tolist()
    assert_same_answers(answers(model, X), {**expected, "predict": classes[expected["predict"]]})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_loss_of_sgd_is_precise_over_very_many_float32_rows():
    X = np.full((2**25, 1), 0.1, np.float32)
    y = np.full(len(X), 0.3)
    read_only = {"learning_rate": "constant", "eta0": 1e-30, "alpha": 0, "max_iter": 1, "n_jobs": 1}
    model = make("SGDRegressor", shuffle=False, **read_only).fit(X, y)
    assert model.loss_curve_[0] == pytest.approx(0.3**2 / 2, rel=1e-6)


def test_a_linear_fit_is_precise_over_very_many_float32_rows():
    X, y, copies = np.float32([[0.1], [0.3], [0.7], [0.9]]), np.int8([0, 1, 0, 1]), 2**23
    few = make("LinearSVC", tol=1e-12).fit(X, y)
    many = make("LinearSVC", C=1 / copies, tol=1e-12, n_jobs=1)
    many.fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    np.testing.assert_allclose(many.coef_, few.coef_, rtol=1e-6)


def test_measures_are_precise_over_very_many_float32_rows():
    Y, scores = np.array([[1, 0, 1], [0, 1, 0]], bool), np.float32([[1, 2, 3], [6, 4, 5]])
    Y, scores = np.tile(Y, (2**24, 1)), np.tile(scores, (2**24, 1))
    measures = evaluate(Y, scores=scores, metrics="average_precision", n_jobs=1)
    assert measures["average_precision"] == pytest.approx((5 / 6 + 1 / 3) / 2, rel=1e-6)


@pytest.fixture(scope="module")
def tall_rows():
    """A function from a layout and a dtype to rows for `problem`'s targets."""
    X = problem("GaussianNB", 9000, 400)[0] / 128
    return cache(lambda layout, dtype: layout(X.astype(dtype)))


# PLSA's blocks, ML-kNN's queries and kernel matrices are as large as the rows that they come from.
# A label tree makes sorted float32 CSR of every form, and its nodes copy their rows.
COPYING = {"ChainEnsemble", "ClassifierChain", "LabelTree", "MLkNN", "PLSA", "PLSACV"}


@each(sorted(set(NAMES) - {*COPYING, *KERNEL_MACHINES}))
@LAYOUTS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ready_rows_are_used_in_place(name, layout, dtype, tall_rows):
    rows, y = tall_rows(layout, dtype), problem(name, 9000)[1]
    borrow = {"copy": False} if "Neighbors" in name else {}
    model = make(name, n_jobs=1, **borrow).fit(rows, y)
    values = rows.data if sp.issparse(rows) else rows
    # From NumPy 2.5 on, the peak includes LAPACK's workspace for the eigenvectors.
    workspace = 3 * 8 * rows.shape[1] ** 2 if name == "RidgeCV" else 0
    assert peak_memory(lambda: model.fit(rows, y)) < 0.9 * values.nbytes + workspace


def widened(X, n_features):
    """The same entries, with the columns spread far apart."""
    X = sp.csr_array(X)
    index = np.int32 if n_features < 2**31 else np.int64
    columns = X.indices.astype(index) * (n_features // X.shape[1])
    return forms.raw_csr((X.shape[0], n_features), X.data, columns, X.indptr.astype(index))


@each()
def test_sparse_rows_are_never_made_dense(name):
    X, y = problem(name, 600)
    wide = widened(X, 100_000)
    fit_and_answer(name, sp.csr_array(X[:48]), None if y is None else y[:48])  # compiles
    peak = peak_memory(lambda: answers(make(name, n_jobs=1).fit(wide, y), wide))
    assert peak < 4 * np.prod(wide.shape)


def test_a_label_tree_costs_by_the_columns_in_use_and_not_by_the_width():
    X, Y = problem("LabelTree")
    wide, model = widened(X, 2**40), make("LabelTree")
    assert_same_answers(answers(model.fit(wide, Y), wide), answers(model.fit(X, Y), X))


@each([name for name in NAMES if name not in ["LabelTree", *KERNEL_MACHINES]])
def test_a_model_too_wide_for_memory_is_refused_with_its_size_and_a_way_out(name):
    X, y = problem(name)
    wide = widened(X, 2**31 - 1 if "PLSA" in name else 2**40)
    sizes = {"PLSA": {"n_components": 4096}, "PLSACV": {"candidates": [4096]}}
    model = make(name, **sizes.get(name, {}))
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB .* available\. [A-Z]\w+ "):
        answers(model.fit(wide, y), wide)


@each(KERNEL_MACHINES)
def test_a_kernel_too_large_for_memory_is_refused_with_its_size_and_a_way_out(name):
    X, y = problem(name, 10**6, 1)
    dense = {"solver": "reestimate"}
    model = make(name, estimator=RVC(**dense)) if name == "RVCEnsemble" else make(name, **dense)
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB .* available\. Use "):
        model.fit(X, y)


@each()
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_have_the_documented_precision(name, dtype):
    X, y = problem(name)
    prefixes = ("ElasticNet", "Lasso", "Logistic", "Pegasos", "Poisson", "Ridge", "SGD")
    follows_X = {name: dtype} if name.startswith(prefixes) else {}
    expected = {**follows_X, "PLSA": np.float32, "PLSACV": np.float32}.get(name, np.float64)
    got = fit_and_answer(name, X.astype(dtype), y).values()
    assert {value.dtype.type for value in got if value.dtype.kind == "f"} == {expected}


ARRAY_FUNCTIONS = {
    "fair_divide": lambda X, Y: ops.fair_divide(X, 2),
    "fit_linear": ops.fit_linear,
    "hinge_gradient": lambda X, Y: ops.hinge_gradient(X, 2 * Y[:, 0] - 1, np.ones(8)),
    "label_auc": lambda X, Y: ops.label_auc(X, np.ones(X.shape)),
    "label_sums": ops.label_sums,
    "linear_scores": lambda X, Y: ops.linear_scores(X, np.ones((2, 8))),
    "nearest_neighbors": lambda X, Y: ops.nearest_neighbors(X, np.ones((2, 8)), 1),
    "nearest_neighbors' queries": lambda X, Y: ops.nearest_neighbors(np.ones((2, 8)), X, 1),
    "plsa_fold_in": lambda X, Y: ops.plsa_fold_in(X, np.ones((1, 8)) / 8, [1]),
    "plsa_step": lambda X, Y: ops.plsa_step(X, np.ones((1, 8)) / 8, np.ones((48, 1)) / 48, [1]),
    "rbf_matrix": lambda X, Y: ops.rbf_matrix(X, X, 1.0),
    "sgd_epoch": lambda X, Y: ops.sgd_epoch(X, 2 * Y[:, 0] - 1, np.ones(8), rate=0.1),
    "stratified_folds": lambda X, Y: ops.stratified_folds(X, 2),
    "to_dense": lambda X, Y: ops.to_dense(X),
    "to_sparse": lambda X, Y: ops.to_sparse(X),
}


@pytest.mark.parametrize("function", ARRAY_FUNCTIONS)
def test_array_functions_check_the_structure_too(function):
    X, Y = problem("BinaryRelevance")
    for damage, cause in forms.MALFORMED:
        with pytest.raises(ValueError, match=f"is a malformed sparse matrix: .*{cause}"):
            ARRAY_FUNCTIONS[function](damage(X.clip(0, 1)), Y)


def every_call(name):
    """Each method that takes rows, as a function of the rows alone."""
    X, y = problem(name)
    model = make(name).fit(X, y)
    calls = [*queries(model).values(), lambda rows: make(name).fit(rows, y)]
    if hasattr(model, "partial_fit"):
        calls.append(lambda rows: model.partial_fit(rows, y))
    return X, calls


@each()
def test_a_malformed_sparse_matrix_reaches_no_kernel(name):
    X, calls = every_call(name)
    for damage, cause in forms.MALFORMED:
        for call in calls:
            with pytest.raises(ValueError, match=f"X is a malformed sparse matrix: .*{cause}"):
                call(damage(X))


@each()
@LAYOUTS
def test_values_that_are_not_finite_are_named(name, layout):
    X, calls = every_call(name)
    for value, cause in [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")]:
        X[-1, -1] = value
        for call in calls:
            with pytest.raises(ValueError, match=f"X contains {cause}"):
                call(layout(X))


@each()
def test_missing_values_of_other_libraries_are_refused(name):
    X, calls = every_call(name)
    frame = pd.DataFrame(X).astype("Int16")
    frame.iloc[3, 2] = pd.NA
    for call in calls:
        with pytest.raises(ValueError, match="X contains NaN"):
            call(frame)
        with pytest.raises(ValueError, match="X has masked values"):
            call(np.ma.masked_equal(X, 2))


@each()
@LAYOUTS
def test_a_wrong_shape_is_named(name, layout):
    X, y = problem(name)
    with pytest.raises(NotFittedError):
        answers(make(name), layout(X))
    for call in queries(make(name).fit(X, y)).values():
        for width in (7, 16):
            with pytest.raises(ValueError, match=f"X has {width} features, .* expecting 8"):
                call(layout(np.tile(X, 2)[:, :width]))
        with pytest.raises(ValueError, match="0 sample"):
            call(layout(X[:0]))
        with pytest.raises(ValueError, match="2D"):
            call(X[0] if isinstance(layout(X), np.ndarray) else sp.coo_array(X[0]))


@each(SUPERVISED)
def test_a_target_of_the_wrong_length_is_named(name):
    X, y = problem(name)
    for target in (y[:-1], np.concatenate([y, y])):
        with pytest.raises(ValueError, match=rf"X has 48 rows and [yY] has {len(target)}"):
            make(name).fit(X, target)


@each(CLASSIFIERS + REGRESSORS)
def test_a_missing_target_is_named(name):
    X, y = problem(name)
    is_missing = np.arange(len(y)) == 5
    targets = [
        np.where(is_missing, np.nan, y),
        np.where(is_missing, np.inf, y),
        np.ma.array(y, mask=is_missing),
        pd.Series(y).convert_dtypes().mask(is_missing),
    ]
    if name in CLASSIFIERS:
        words = y.astype(str).astype(object)
        targets += [np.where(is_missing, None, words), pd.Series(words).mask(is_missing)]
    for target in targets:
        with pytest.raises(ValueError, match=r"\by (contains|has) (NaN|infinity|masked|missing)"):
            make(name).fit(X, target)


@each(MULTILABEL)
def test_nan_in_labels_is_unknown_but_something_must_be_known(name):
    X, Y = problem(name)
    partly = np.where(np.arange(Y.size).reshape(Y.shape) % 7 == 0, np.nan, Y)
    assert np.mean(make(name).fit(X, partly).predict(X) == Y) > 0.75
    with pytest.raises(ValueError, match=r"Y.*known"):
        make(name).fit(X, np.full(Y.shape, np.nan))


@each(taking("sample_weight", "fit"))
def test_bad_weights_are_named(name):
    X, y = problem(name)
    ones = np.ones(len(X))
    masked = np.ma.array(ones, mask=y.reshape(len(X), -1)[:, 0] > 0)
    for weights in (ones[1:], ones[:, None], -ones, 0 * ones, np.nan * ones, ones + 1j, masked):
        with pytest.raises(ValueError, match="sample_weight"):
            make(name).fit(X, y, sample_weight=weights)


@each([name for name in NAMES if needs_counts(name)])
@LAYOUTS
def test_a_negative_count_is_named(name, layout):
    X, y = problem(name)
    X[7, 3] = -2
    with pytest.raises(ValueError, match=r"Negative values .* X .* -2"):
        make(name).fit(layout(X), y)
