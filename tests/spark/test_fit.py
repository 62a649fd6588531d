import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import javelina as jv
from javelina import multilabel, spark
from tests.spark.engine import MARKS, SHARDINGS, assert_same_model, frame, labelled, multi_labelled
from tests.topics.corpora import planted

Vectors = pytest.importorskip("pyspark.ml.linalg").Vectors
pytestmark = MARKS


def vectors(X, dense_rows=()):
    return [
        Vectors.dense(row) if at in dense_rows else Vectors.sparse(len(row), *sparse_parts(row))
        for at, row in enumerate(X)
    ]


def sparse_parts(row):
    return np.flatnonzero(row).tolist(), row[row != 0].tolist()


@pytest.mark.parametrize("shards", SHARDINGS)
def test_pegasos_equals_the_local_fit(session, shards):
    X, y = labelled(3)
    y, weights = np.array(["a", "bb", "ccc"])[y], np.arange(len(y)) % 3.0
    df = frame(session, SHARDINGS[shards], features=X, label=y, weight=weights)
    model = jv.PegasosSVC(max_iter=3, fit_intercept=True, random_state=0)
    model.batch_size = 100 if shards == 2 else None
    local = clone(model).fit(X, y, weights)
    assert spark.fit(model, df, weight_col="weight") is model
    assert_same_model(model, local, "coef_", "intercept_", "loss_curve_")
    assert_array_equal(model.classes_, local.classes_, strict=True)


def test_ridge_equals_the_local_fit(session):
    X, y = labelled()
    weights = np.arange(len(y)) % 3.0
    df = frame(session, SHARDINGS[3], features=X, label=y, weight=weights)
    model = spark.fit(jv.Ridge(), df, weight_col="weight")
    assert_same_model(model, jv.Ridge().fit(X, y, weights), "coef_", "intercept_")


@pytest.mark.parametrize("shards", SHARDINGS)
def test_synchronous_sgd_equals_the_local_fit(session, shards):
    X, y = labelled()
    settings = {"strategy": "sync", "batch_size": 150, "max_iter": 1, "tol": None}
    model = {
        1: jv.SGDRegressor(**settings),
        2: jv.SGDClassifier(**settings, early_stopping=True),
        3: jv.SGDClassifier(**settings, class_weight="balanced"),
    }[shards].set_params(random_state=0)
    local = clone(model).fit(X, y)
    seen = []
    model.callback = lambda model: seen.append(session)  # a session cannot be pickled
    spark.fit(model, frame(session, SHARDINGS[shards], features=X, label=y))
    assert len(seen) == 1
    model.callback = None
    assert_same_model(model, local, "coef_", "intercept_", "validation_loss_curve_")


@pytest.mark.parametrize(
    ("shards", "model"), [(1, jv.BernoulliNB()), (2, jv.MultinomialNB()), (3, jv.GaussianNB())]
)
def test_naive_bayes_on_sparse_dense_and_mixed_vectors(session, shards, model):
    X, Y = multi_labelled()
    y = np.sort(Y.sum(axis=1))
    df = frame(session, SHARDINGS[shards], features=vectors(X, range(90)), label=y)
    local = clone(model).fit(sp.csr_array(X), y)
    assert_same_model(spark.fit(model, df), local, "class_count_")
    assert_allclose(model.predict_joint_log_proba(X), local.predict_joint_log_proba(X), 1e-9)


@pytest.mark.parametrize("shards", SHARDINGS)
def test_binary_relevance_of_naive_bayes_on_plain_columns(session, shards):
    X, Y = multi_labelled()
    X, Y = pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(Y, columns=list("xyz"))
    columns = {name: column.to_numpy() for name, column in X.join(Y).items()}
    df = frame(session, SHARDINGS[shards], **columns)
    model = jv.BinaryRelevance(jv.GaussianNB())
    local = clone(model).fit(X, Y)
    spark.fit(model, df, features_col=list(X), label_col=list(Y), max_bytes=0)
    assert_same_model(model, local)
    assert_allclose(model.predict_proba(X), local.predict_proba(X), 1e-9)
    assert model.feature_names_in_.tolist() == list(X)
    assert model.label_names_.tolist() == list(Y)


@pytest.mark.parametrize("shards", SHARDINGS)
def test_plsa_equals_the_local_fit(session, shards):
    X, _ = planted(240, 40)
    df = frame(session, SHARDINGS[shards], features=vectors(X))
    model = jv.PLSA(3, max_iter=2, validation_fraction=0.1 * (shards == 2), random_state=0)
    local = clone(model).fit(X)
    assert_same_model(spark.fit(model, df), local, "components_", "topic_prior_", tolerance=1e-5)
    assert model.doc_given_topic_.shape == (0, 3)


@pytest.mark.parametrize(
    "model",
    [
        jv.RVC(),
        jv.RVCEnsemble(n_estimators=9, random_state=0),  # more tasks than slots, and than bundles
        jv.BinaryRelevance(jv.LogisticRegression()),
        jv.CalibratedLabelRanking(),
        jv.ChainEnsemble(random_state=0),
        jv.RAkEL(jv.LogisticRegression(), labelset_size=2, random_state=0),
        jv.LabelTree(prune=0, n_trees=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_fit_by_tasks_equals_the_local_one(session, model):
    is_rvm = isinstance(model, jv.RVC | jv.RVCEnsemble)
    X, y = labelled(3, 60) if is_rvm else multi_labelled(60)
    local = clone(model).fit(X, y)
    spark.fit(model, frame(session, [25], features=X, label=y))
    assert_same_model(model, local)
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    assert_allclose(getattr(model, method)(X), getattr(local, method)(X), 1e-7, 1e-9)


def test_a_relevance_vector_regression_equals_the_local_one(session):
    X, _ = labelled(3, 60)
    y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, len(X))
    model = spark.fit(jv.RVR(), frame(session, [25], features=X, label=y))
    assert_allclose(model.predict_interval(X), jv.RVR().fit(X, y).predict_interval(X), 1e-7, 1e-9)


def test_tasks_run_on_workers_and_their_warnings_reach_the_driver(session):
    class Located(LogisticRegression):
        def fit(self, X, y):
            from pyspark import TaskContext  # noqa: PLC0415

            self.partition_ = TaskContext.get().partitionId()
            return super().fit(X, y)

    X, Y = multi_labelled()
    with pytest.warns(ConvergenceWarning):
        model = spark.fit(
            jv.BinaryRelevance(Located(max_iter=1)), frame(session, features=X, label=Y)
        )
    assert {member.partition_ for member in model.estimators_} == {0, 1, 2}


def test_cross_validation_equals_the_local_one(session):
    X, Y = multi_labelled()
    groups, model = np.arange(len(X)) % 7, jv.BinaryRelevance(jv.GaussianNB())
    df = frame(session, [70], features=X, label=vectors(Y.astype(float)), group=groups)
    found = spark.cross_validate(model, df, group_col="group", cv=3)
    for measure, values in multilabel.cross_validate(model, X, Y, groups=groups, cv=3).items():
        assert_allclose(found[measure], values)


@pytest.mark.parametrize("shards", SHARDINGS)
def test_sharded_neighbors_equal_the_local_ones(session, shards):
    X, y = labelled(3)
    X[200] = X[0]  # a tie between shards
    local = {1: jv.KNeighborsRegressor(), 2: jv.KNeighborsClassifier(weights="distance")}.get(
        shards, jv.KNeighborsClassifier()
    )
    df, queries = frame(session, SHARDINGS[shards], features=X, label=y), X[::7]
    with spark.ShardedNeighbors(local).fit(df, label_col="label") as index:
        local.fit(X, y)
        assert_array_equal(index.kneighbors(queries, 9), local.kneighbors(queries, 9))
        assert_array_equal(index.predict(queries), local.predict(queries))
        with pytest.raises(ValueError, match="X has 2 features"):
            index.predict(queries[:, :2])
    with pytest.raises(ValueError, match="not fitted"):
        index.kneighbors(queries)
