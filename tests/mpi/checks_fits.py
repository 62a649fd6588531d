"""Fits on one, two and three ranks against the local ones. All data is generated."""

import os
import pickle
import socket
import time
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_multilabel_classification
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info

import javelina as jv
from javelina import mpi
from javelina.mpi import _wire
from javelina.mpi._ranks import joined
from javelina.mpi._tasks import dispatch
from javelina.runtime.parallel.team import thread_budget, thread_count
from tests.contract import assert_same_bits, modules_in_pickle
from tests.linear.sgd.helpers import problem
from tests.mpi.registry import check, check_each, gathered, once, one_and_two, rank, shard
from tests.topics.corpora import planted

X, SIGNS, TARGET = problem(300)
ORDER = np.argsort(TARGET)  # so that the small shards hold one class
X, SIGNS, TARGET = X[ORDER], SIGNS[ORDER], TARGET[ORDER]
NAMES = np.array(["a", "bb", "ccc"])[np.digitize(TARGET, [-0.5, 0.5])]
COUNTS, LABELS = make_multilabel_classification(300, 20, n_classes=40, n_labels=8, random_state=0)
UNKNOWNS = np.where((np.arange(300)[:, None] < 7) | (COUNTS[:, :1] > 4), np.nan, LABELS)
# The first label is never known, and of the second only the presence.
ONE_SIDED = np.c_[np.full(300, np.nan), np.where(LABELS[:, 0], 1, np.nan), LABELS[:, 1:20]]
WEIGHTS = np.where(np.arange(300) < 7, 0, 1 + np.arange(300) % 3)
SYNC = {"strategy": "sync", "batch_size": 32, "max_iter": 4, "tol": None, "random_state": 0}

BY_ROWS = {
    "Pegasos": (jv.PegasosSVC(max_iter=20, fit_intercept=True), X, NAMES),
    "Pegasos weighted": (jv.PegasosSVC(max_iter=20), X, SIGNS, WEIGHTS),
    "Pegasos minibatches": (jv.PegasosSVC(max_iter=20, batch_size=16, random_state=1), X, SIGNS),
    "SGD balanced": (jv.SGDClassifier("log_loss", class_weight="balanced", **SYNC), X, NAMES),
    "SGD early stopping": (jv.SGDRegressor(early_stopping=True, **SYNC), X, TARGET),
    "SGD sparse L1": (jv.SGDRegressor(penalty="l1", **SYNC), sp.csr_array(X), TARGET, WEIGHTS),
    "Ridge": (jv.Ridge([1, 9]), X + 1000, np.c_[TARGET, SIGNS], WEIGHTS),
    "Ridge positive": (jv.Ridge(positive=True, fit_intercept=False), sp.csr_array(X), TARGET),
    "GaussianNB": (jv.GaussianNB(), X + 1000, NAMES, WEIGHTS),
    "GaussianNB frame": (jv.GaussianNB(), pd.DataFrame(X).add_prefix("x"), pd.Series(NAMES)),
    "MultinomialNB": (jv.MultinomialNB(), sp.csr_array(COUNTS), NAMES),
    "BernoulliNB": (jv.BernoulliNB(), COUNTS, SIGNS),
    "binary relevance": (jv.BinaryRelevance(jv.GaussianNB()), COUNTS, UNKNOWNS),
    "one-sided sums": (jv.BinaryRelevance(jv.MultinomialNB()), COUNTS, ONE_SIDED),
}
BY_TASKS = {
    "RVM pairs": (jv.RVC(), X[::4], NAMES[::4]),
    "one RVM": (jv.RVC(parallel="multiclass"), X[::4], SIGNS[::4]),
    "members": (jv.RVCEnsemble(n_estimators=7, random_state=0), X[::4], SIGNS[::4]),
    "label blocks": (jv.BinaryRelevance(), X, LABELS, WEIGHTS),
    "tuned": (jv.BinaryRelevance(threshold="tuned", random_state=0), X, LABELS[:, :3]),
    "labels": (jv.BinaryRelevance(DecisionTreeClassifier(random_state=0)), X, LABELS[:, :8]),
    "links": (jv.ChainEnsemble(n_chains=4, random_state=0), X, LABELS[:, :9], WEIGHTS),
    "label sets": (jv.LabelPowerset(), X, LABELS[:, :6]),
    "powersets": (jv.RAkEL(DecisionTreeClassifier(), random_state=0), X, LABELS[:, :5]),
    "calibrated": (jv.BinaryRelevance(calibrate=True, random_state=0), X, LABELS),
    "label pairs": (jv.CalibratedLabelRanking(), X, LABELS[:, :5]),
    "one-sided labels": (jv.BinaryRelevance(prune="auto"), X, ONE_SIDED),
    "gated tree": (jv.LabelTree(), X / 100, np.tile(ONE_SIDED, 5)),
    "tree nodes": (jv.LabelTree(prune=0.01, n_trees=2), X / 4, np.tile(LABELS, 3)),
}


def local_fit(estimator, X, y, weights=None):
    return once(lambda: clone(estimator).fit(X, y, **weighted(weights)))


def weighted(weights):
    return {} if weights is None else {"sample_weight": weights}


def scores(model, X):
    return getattr(model, "decision_function", getattr(model, "predict_proba", model.predict))(X)


def assert_same_model(model, local, X):
    assert type(model) is type(local)
    assert vars(model).keys() == vars(local).keys()
    assert not any("mpi" in module for module in modules_in_pickle(model))
    assert_allclose(scores(model, X), scores(local, X), rtol=1e-7, atol=1e-7)
    assert_allclose(vars(model).get("loss_curve_", 0), vars(local).get("loss_curve_", 0))
    assert_array_equal(vars(model).get("classes_"), vars(local).get("classes_"))


@check_each(BY_ROWS)
def sharded_rows_give_the_local_model(estimator, X, y, weights=None):
    local = local_fit(estimator, X, y, weights)

    def fit(cuts, comm=None):
        own = partial(shard, cuts=cuts, index=comm and comm.rank)
        return mpi.fit(clone(estimator), own(X), own(y), sample_weight=own(weights), comm=comm)

    models = [fit(cuts) for cuts in ([7, 100], [0, 1], [200, 200], [0, 0])]
    models.append(mpi.fit(clone(estimator), X, y, sample_weight=weights, replicated=True))
    with one_and_two() as comm:
        models.append(fit([70] * (comm.size - 1), comm))
    everyones = gathered(scores(models[0], X))
    for model in models:
        assert_same_model(model, local, X)
    assert_same_bits(everyones[0], everyones[rank()])


@check_each(BY_TASKS)
def tasks_give_the_local_model(estimator, X, y, weights=None):
    local = local_fit(estimator, X, y, weights)
    models = [mpi.fit(clone(estimator), X, y, sample_weight=weights)]
    with one_and_two() as comm:
        threaded = clone(estimator).set_params(n_jobs=2)
        models.append(mpi.fit(threaded, X, y, sample_weight=weights, comm=comm))
    for model in models:
        assert_same_model(model, local, X)


@check
def topics_are_the_local_ones_and_documents_stay():
    counts, estimator = planted()[0], jv.PLSA(5, max_iter=25, random_state=0)
    local = local_fit(estimator, counts, None)
    fits = [(mpi.fit(clone(estimator), shard(counts, c)), c, rank()) for c in ([1, 90], [0, 90])]
    with one_and_two() as comm:
        cuts = [70] * (comm.size - 1)
        model = mpi.fit(clone(estimator), shard(counts, cuts, comm.rank), comm=comm)
        fits.append((model, cuts, comm.rank))
    for model, cuts, index in fits:
        assert_allclose(model.components_, local.components_, atol=1e-5)
        own = shard(local.doc_given_topic_, cuts, index)
        assert_allclose(model.doc_given_topic_, own, atol=1e-5, strict=True)


@check
def ranks_agree_on_a_random_seed():
    svm, ensemble = jv.PegasosSVC(batch_size=30, max_iter=10), jv.RVCEnsemble(n_estimators=3)
    mpi.fit(ensemble, X[::4], SIGNS[::4])
    samples = gathered(ensemble.estimators_samples_)
    mpi.fit(svm.set_params(random_state=5 + rank()), X, SIGNS, replicated=True)
    assert_array_equal(samples[0], samples[rank()])
    assert (ensemble.random_state, svm.random_state) == (None, 5 + rank())
    assert_allclose(svm.coef_, clone(svm).set_params(random_state=5).fit(X, SIGNS).coef_)


@check
def one_ranks_callback_stops_all():
    model = jv.SGDRegressor(**SYNC, callback=lambda model: rank() == 2 and model.n_iter_ == 2)
    own = [None, None] if rank() == 2 else [shard(X, [100, 300]), shard(TARGET, [100, 300])]
    assert mpi.fit(model, *own).n_iter_ == 2


@check
def folds_are_rank_zeros_and_give_the_local_figures():
    estimator = jv.BinaryRelevance(jv.GaussianNB())
    folds = partial(KFold, 7, shuffle=True)
    local = once(
        lambda: jv.multilabel.cross_validate(estimator, X, LABELS, cv=folds(random_state=0))
    )
    found = mpi.cross_validate(estimator, X, LABELS, cv=folds(random_state=rank()))
    assert found.keys() == local.keys()
    for name, figures in local.items():
        assert_allclose(found[name], figures, rtol=1e-9)


@check
def idle_ranks_take_the_tasks():
    """Rank 1 holds its first task until the others, rank 0 among them, have done all the rest."""

    def work(task):
        open(f"task{task}-rank{rank()}", "x").close()
        while rank() == 1 and sum(name.startswith("task") for name in os.listdir()) < 12:
            time.sleep(0.005)
        while len({name[-1] for name in os.listdir() if name.startswith("task")}) < 3:
            time.sleep(0.005)
        return task, rank()

    with joined(None) as ranks:
        done = dispatch(ranks, work, list(range(12)), 1, one_at_a_time=True, verbose=0)
    tasks, workers = zip(*done, strict=True)
    assert tasks == tuple(range(12))
    assert workers.count(1) == 1
    assert set(workers) == {0, 1, 2}


@check_each({"MatOp": (True, 2), "a task a thread": (False, 1)})
def threads_inside_a_rank(one_at_a_time, expected):
    def blas():
        return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    def work(task):
        return thread_count(None), blas()

    most = blas()
    with joined(None) as ranks, thread_budget(2):
        seen = dispatch(ranks, work, [0] * 6, None, one_at_a_time=one_at_a_time, verbose=0)
    assert set(seen) == {(expected, min(expected, most))}


@check
def a_nodes_cores_are_shared_among_its_ranks():
    seen = []
    model = jv.SGDRegressor(**SYNC, callback=lambda model: seen.append(thread_count(None)))
    mpi.fit(model.set_params(n_jobs=-1), X, TARGET, replicated=True)
    mpi.fit(model.set_params(n_jobs=5), X, TARGET, replicated=True)
    hosts, counts = gathered(socket.gethostname()), gathered(seen[0])
    for host in set(hosts):
        own = [count for count, its_host in zip(counts, hosts, strict=True) if its_host == host]
        assert sum(own) == max(len(own), thread_count(-1))
    assert seen[-1] == 5


@check
def a_large_message_is_sent_in_pieces():
    """With pieces of 50 kB in place of 1 GiB, and a communicator that refuses larger ones."""

    class Narrow(_wire.library().Intracomm):
        def Isend(self, buffer, *address):
            sizes.append(len(buffer[0]))
            return super().Isend(buffer, *address)

    sizes, whole = [], _wire.PIECE_BYTES
    part = np.arange(100_001.0) * rank(), "x" * 120_000
    _wire.PIECE_BYTES = 50_000
    try:
        with joined(None) as ranks:
            ranks.comm = Narrow(ranks.comm)
            total, text = ranks.reduce("sum", part, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    finally:
        _wire.PIECE_BYTES = whole
    assert max(sizes) == 50_000
    assert whole < 2**31
    assert_array_equal(total, np.arange(100_001.0) * 3)
    assert total.flags.writeable
    assert text == "x" * 360_000


@check
def ranks_agree_on_a_seed_that_a_subclass_hides():
    class Topics(jv.PLSA):
        def __init__(self):
            super().__init__(3, max_iter=3)

    model = mpi.fit(Topics(), COUNTS[100 * rank() :][:100])
    assert model.random_state is None
    assert len({topics.tobytes() for topics in gathered(model.components_)}) == 1


@check
def the_callers_own_messages_are_left_alone():
    world = _wire.library().COMM_WORLD
    request = world.isend(rank(), (rank() + 1) % 3, tag=0)
    model = mpi.fit(jv.GaussianNB(), X, SIGNS, replicated=True)
    assert world.recv(tag=0) == (rank() - 1) % 3
    request.wait()
    assert pickle.loads(pickle.dumps(model)).class_count_.sum() == len(X)


DUPLICATES = np.round(X[:, :3] * 2)  # many rows coincide, so ties decide
NEIGHBORS = {
    "search": (jv.NearestNeighbors(n_neighbors=9), DUPLICATES, None),
    "sparse cosine": (jv.NearestNeighbors(metric="cosine"), sp.csr_array(X), None),
    "vote": (jv.KNeighborsClassifier(9), DUPLICATES, NAMES),
    "labels": (jv.KNeighborsClassifier(weights="distance"), X, LABELS[:, :3]),
    "mean": (jv.KNeighborsRegressor(weights="distance"), DUPLICATES, TARGET),
    "means": (jv.KNeighborsRegressor(), X, np.column_stack([TARGET, SIGNS])),
}


@check_each(NEIGHBORS)
def sharded_neighbors_are_the_local_ones(estimator, X, y):
    queries = X[::17]
    methods = [
        name for name in ("kneighbors", "predict", "predict_proba") if hasattr(estimator, name)
    ]
    local = once(lambda: [getattr(clone(estimator).fit(X, y), name)(queries) for name in methods])

    def answers(cuts, comm=None):
        own = partial(shard, cuts=cuts, index=comm and comm.rank)
        sharded = mpi.ShardedNeighbors(estimator, comm=comm).fit(own(X), own(y))
        return [getattr(sharded, name)(queries) for name in methods]

    found = [answers([2, 100]), answers([0, 150])]
    with one_and_two() as comm:
        found.append(answers([70] * (comm.size - 1), comm))
    for answer in found:
        np.testing.assert_equal(answer, local)
