"""Chains against scikit-learn's, and powersets against the slow references."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, multioutput, naive_bayes, svm
from sklearn.datasets import make_multilabel_classification
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize
from sklearn.tree import DecisionTreeClassifier

import javelina
from javelina import ChainEnsemble, ClassifierChain, LabelPowerset, RAkEL
from javelina.multilabel import cross_validate, evaluate, scorer
from tests.contract import check_scikit_learn_contract
from tests.estimators import ENSEMBLES, each, make
from tests.memory import peak_memory
from tests.reference import ensembles as reference

COUNTS, Y = make_multilabel_classification(260, 12, n_classes=5, length=20, random_state=0)
X, QUERIES, Y, TRUTH = normalize(COUNTS[:200]), normalize(COUNTS[200:]), Y[:200], Y[200:]
ORDER = [3, 0, 4, 2, 1]
TREE = DecisionTreeClassifier(max_depth=4, random_state=0)
PAIRS = {
    "logistic": (
        javelina.LogisticRegression(C=10, tol=1e-12),
        linear_model.LogisticRegression(C=10, tol=1e-10, solver="newton-cholesky"),
    ),
    "svm": (javelina.LinearSVC(tol=1e-12), svm.LinearSVC(tol=1e-10)),
    "gaussian": (javelina.GaussianNB(), naive_bayes.GaussianNB()),
    "multinomial": (javelina.MultinomialNB(), naive_bayes.MultinomialNB()),
    "bernoulli": (javelina.BernoulliNB(binarize=0.2), naive_bayes.BernoulliNB(binarize=0.2)),
    "foreign svm": (svm.LinearSVC(tol=1e-10), svm.LinearSVC(tol=1e-10)),
    "foreign bayes": (naive_bayes.MultinomialNB(), naive_bayes.MultinomialNB()),
}
LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])


def scores_of(model):
    return "predict_proba" if hasattr(model, "predict_proba") else "decision_function"


def assert_same_chain(ours, theirs, layout=np.asarray):
    ours.fit(layout(X), Y), theirs.fit(X, Y)
    method = scores_of(theirs)
    assert_array_equal(ours.order_, theirs.order_)
    assert_array_equal(ours.predict(layout(QUERIES)), theirs.predict(QUERIES))
    assert_allclose(
        getattr(ours, method)(layout(QUERIES)), getattr(theirs, method)(QUERIES), atol=1e-4
    )


@LAYOUTS
@pytest.mark.parametrize("pair", [*PAIRS.values(), (TREE, TREE)], ids=[*PAIRS, "tree"])
def test_a_chain_is_scikit_learns(pair, layout):
    chain = ClassifierChain(pair[0], order=ORDER)
    assert_same_chain(chain, multioutput.ClassifierChain(pair[1], order=ORDER), layout)


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        ("logistic", {"order": "random", "random_state": 3}),
        ("logistic", {"chain_method": "predict_proba"}),
        ("logistic", {"chain_method": "predict_log_proba"}),
        ("logistic", {"cv": 3, "order": ORDER, "chain_method": "predict_proba"}),
        ("svm", {"chain_method": ["predict_proba", "decision_function"]}),
        ("svm", {"cv": 2}),
        ("gaussian", {"chain_method": "predict_proba"}),
    ],
)
def test_a_chains_options_are_scikit_learns(learner, options):
    ours, theirs = PAIRS[learner]
    assert_same_chain(
        ClassifierChain(ours, **options), multioutput.ClassifierChain(theirs, **options)
    )


@pytest.mark.parametrize(
    ("width", "density", "options"),
    [
        (30, 1, {}),
        (400, 0.02, {}),
        (400, 0.02, {"tol": 1e-8}),
        (20_000, 0.0004, {}),
        (30, 0.3, {"l1_ratio": 1.0}),
    ],
    ids=["L-BFGS", "descent", "Newton", "unused columns", "proximal"],
)
def test_every_solver_keeps_a_link_from_the_later_labels(width, density, options):
    rows = normalize(sp.random_array((200, width), density=density, rng=0, format="csr"))
    rows = rows.toarray() * 30 if density == 1 else rows
    learner = javelina.LogisticRegression(**{"tol": 1e-5} | options)
    chain = ClassifierChain(learner, order=ORDER).fit(rows, Y)
    for place, label in enumerate(ORDER):
        assert not chain.coef_[place, width:][ORDER[place:]].any()
        own = sp.hstack([sp.csr_array(rows), sp.csr_array(Y[:, ORDER[:place]])], format="csr")
        alone = learner.fit(own, Y[:, label]).coef_[0]
        columns = np.append(np.arange(width), width + np.array(ORDER[:place], int))
        assert_allclose(chain.coef_[place, columns], alone, atol=0.02)


@pytest.mark.parametrize("learner", ["logistic", "svm", "multinomial", "foreign bayes"])
def test_an_ensemble_is_the_mean_of_its_chains(learner):
    ours, theirs = PAIRS[learner]
    model = ChainEnsemble(ours, n_chains=4, random_state=0).fit(X, Y)
    method = scores_of(model)
    expected = reference.mean_of_chains(theirs, model.orders_, X, Y, QUERIES, method)
    assert len(np.unique(model.orders_, axis=0)) > 1
    assert_allclose(getattr(model, method)(QUERIES), expected, atol=1e-4)
    assert_array_equal(model.predict(QUERIES), expected > 0.5 * (method == "predict_proba"))


@LAYOUTS
@pytest.mark.parametrize("learner", PAIRS)
@pytest.mark.parametrize(
    "model",
    [LabelPowerset(), RAkEL(random_state=0), RAkEL(labelset_size=2, disjoint=True, random_state=0)],
    ids=["powerset", "overlapping", "disjoint"],
)
def test_powersets_match_the_reference(model, learner, layout):
    ours, theirs = PAIRS[learner]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    if learner == "gaussian":  # scikit-learn's smoothing ignores the weights
        weights = None
    model.set_params(estimator=ours).fit(layout(X), Y, weights)
    members = getattr(model, "members_", [np.arange(5)])
    labels, scores = reference.rakel(theirs, members, X, Y, QUERIES, weights)
    assert_array_equal(model.predict(layout(QUERIES)), labels)
    assert_allclose(getattr(model, scores_of(model))(layout(QUERIES)), scores, atol=1e-4)


def test_a_logistic_powerset_of_one_set_against_the_rest():
    learner = javelina.LogisticRegression(multi_class="ovr", tol=1e-12)
    model = LabelPowerset(learner).fit(X, Y)
    labels, probabilities = reference.powerset(learner, X, Y, QUERIES)
    assert model.coef_.shape == (len(np.unique(Y, axis=0)), X.shape[1])
    assert_array_equal(model.predict(QUERIES), labels)
    assert_allclose(model.predict_proba(QUERIES), probabilities, atol=1e-5)


@pytest.mark.parametrize("learner", ["svm", "multinomial", "foreign bayes"])
def test_a_rare_set_counts_for_its_largest_frequent_subset(learner):
    ours, theirs = PAIRS[learner]
    model = LabelPowerset(ours, min_count=9).fit(X, Y)
    rows, sets = reference.pruned(Y, 9)
    assert model.label_sets_.shape[0] == len(np.unique(sets, axis=0)) < len(np.unique(Y, axis=0))
    assert_array_equal(
        model.predict(QUERIES), reference.powerset(theirs, X[rows], sets, QUERIES)[0]
    )


def test_members_differ_and_share_the_labels_evenly():
    wide = np.random.default_rng(0).random((len(X), 20)) < 0.1
    members = RAkEL(javelina.BernoulliNB(), random_state=0).fit(X, wide).members_
    assert len({tuple(member) for member in members}) == 40
    assert set(np.bincount(np.concatenate(members))) <= {5, 6, 7}
    assert len(RAkEL(n_estimators=99).fit(X, Y).members_) == 10


def test_too_many_label_sets_are_refused_with_the_way_out():
    rng = np.random.default_rng(0)
    rows = sp.eye_array(20_000, 2**26, format="csr")
    with pytest.raises(MemoryError, match=r"label sets.*min_count"):
        LabelPowerset().fit(rows, rng.random((20_000, 40)) < 0.3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ClassifierChain(order=[0, 1, 2, 3, 3]), "invalid order"),
        (ClassifierChain(javelina.LinearSVC(), chain_method="predict_proba"), "no chain_method"),
        (RAkEL(n_estimators=1), "cannot cover 5 labels"),
        (LabelPowerset(min_count=150), "No label set is in"),
        (RAkEL(svm.SVC(kernel="precomputed")), "precomputed"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
    assert not [name for name in vars(model) if name.endswith("_")]


@each(ENSEMBLES)
@pytest.mark.parametrize("learner", [None, javelina.MultinomialNB(), TREE])
def test_labels_that_are_unknown_or_constant(name, learner):
    gaps = np.where(np.random.default_rng(0).random(Y.shape) < 0.2, np.nan, Y)
    target = np.column_stack([np.full(len(Y), np.nan), gaps, np.zeros(len(Y)), np.ones(len(Y))])
    model = pickle.loads(pickle.dumps(make(name, estimator=learner).fit(X, target)))
    predicted, scores = model.predict(QUERIES), model.decision_function(QUERIES)
    assert np.isfinite(scores).all()
    assert (scores[:, 0] == scores.min(axis=1)).all()
    assert_array_equal(predicted[:, [0, -2, -1]], [[0, 0, 1]] * len(QUERIES))
    whole = make(name, estimator=learner).fit(X, Y).predict(QUERIES)
    assert np.mean(predicted[:, 1:-2] == TRUTH) > np.mean(whole == TRUTH) - 0.06


@each(ENSEMBLES)
def test_thresholds_and_the_other_ways_to_predict(name):
    model = make(name, threshold="micro_f1", min_labels=1).fit(X, Y)
    scores, predicted = getattr(model, scores_of(model))(QUERIES), model.predict(QUERIES)
    expected = scores > model.thresholds_
    expected[np.arange(len(scores)), scores.argmax(axis=1)] = True
    assert_array_equal(predicted, expected)
    assert_array_equal(model.predict(QUERIES, sparse=True).toarray(), predicted)
    assert_array_equal(model.predict_top_k(QUERIES, 1)[0][:, 0], scores.argmax(axis=1))
    plain = javelina.BinaryRelevance(model.estimator_, threshold="micro_f1", random_state=0)
    f1 = [
        evaluate(TRUTH, found)["micro_f1"]
        for found in (predicted, plain.fit(X, Y).predict(QUERIES))
    ]
    assert f1[0] > f1[1] - 0.05


@each(ENSEMBLES)
def test_cross_validation_and_searches(name):
    folds = [(np.arange(100), np.arange(100, 200))]
    found = cross_validate(make(name), X, Y, cv=folds, metrics="micro_f1")["micro_f1"]
    grid = {"estimator__C": [1e-6, 1.0]}
    search = GridSearchCV(make(name), grid, scoring=scorer("micro_f1"), cv=folds).fit(X, Y)
    assert search.best_params_ == {"estimator__C": 1.0}
    assert search.best_score_ == pytest.approx(found[0])


@pytest.mark.parametrize(("model", "copies"), [(ChainEnsemble(), 1), (RAkEL(), 0)])
def test_no_member_copies_the_rows(model, copies):
    rows, target = np.tile(X, (20, 50)), np.tile(Y, (20, 1))
    model.set_params(estimator=javelina.MultinomialNB()).fit(rows, target)
    assert peak_memory(lambda: model.fit(rows, target)) < (copies + 0.5) * rows.nbytes


def test_a_sparse_copy_is_counted_at_its_peak():
    rows = sp.random_array((4000, 500), density=0.2, format="csr", rng=0)
    target, model = np.tile(Y, (20, 1)), ClassifierChain(javelina.MultinomialNB(), n_jobs=1)
    model.fit(rows[:200], Y)
    peak = peak_memory(lambda: model.fit(rows, target))
    with pytest.raises(MemoryError, match="copy of X with the labels"):
        model.set_params(memory_limit=0.85 * peak).fit(rows, target)


def test_a_memory_limit_that_has_no_room_for_the_joined_rows():
    with pytest.raises(MemoryError, match="copy of X with the labels"):
        ClassifierChain(memory_limit=X.nbytes / 2).fit(X, Y)


@each(ENSEMBLES)
def test_the_contract(name):
    expected = {"check_supervised_y_2d": "a column is one label, so it cannot hold three classes"}
    check_scikit_learn_contract(make(name, estimator__tol=1e-15), expected)
