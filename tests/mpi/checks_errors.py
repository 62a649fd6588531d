"""What goes wrong on one rank is raised on all of them, and none hangs."""

import threading
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier

import javelina as jv
from javelina import mpi
from javelina.mpi import _wire
from javelina.mpi._ranks import joined
from javelina.mpi._server import serving
from javelina.runtime.parallel.shards import first
from tests.host import our_threads
from tests.mpi.checks_fits import COUNTS, LABELS, NAMES, SIGNS, SYNC, TARGET, X
from tests.mpi.registry import check, check_each, raises, rank

SPOILT = np.where(np.arange(300)[:, None] == 5, np.nan, COUNTS)


def on(culprit, wrong, right):
    return wrong if rank() == culprit else right


@check_each({f"rank {culprit}": (culprit,) for culprit in range(3)})
def nan_on_one_rank(culprit):
    for estimator in jv.PegasosSVC(), jv.GaussianNB(), jv.SGDClassifier(), jv.PLSA():
        with raises("NaN") as caught:
            mpi.fit(estimator, on(culprit, SPOILT, COUNTS), SIGNS)
        assert "n_features_in_" not in vars(estimator)
        assert rank() == culprit or f"rank {culprit}" in caught.value.__notes__[0]
    with raises("NaN"):
        mpi.ShardedNeighbors().fit(on(culprit, SPOILT, COUNTS))


FRAME = pd.DataFrame(X).add_prefix("x")
NB = jv.GaussianNB()
MISMATCHES = {  # rank 1's arguments, and the others'
    "21 features in one shard and 20": ((NB, X[:, 1:], SIGNS), (NB, X, SIGNS)),
    "column names": ((NB, FRAME.iloc[:, ::-1], SIGNS), (NB, FRAME, SIGNS)),
    "strings in one shard": ((NB, X, NAMES), (NB, X, SIGNS)),
    "no rows in this shard, but y has 300": ((NB, X[:0], SIGNS), (NB, X, SIGNS)),
    "no rows in any shard": ((NB, None, None), (NB, X[:0], SIGNS[:0])),
    "y is None": ((NB, X, None), (NB, X, SIGNS)),
    "in alpha": ((jv.PegasosSVC(alpha=1), X, SIGNS), (jv.PegasosSVC(), X, SIGNS)),
    "'alpha' parameter": ((jv.PegasosSVC(alpha=-1), X, SIGNS), (jv.PegasosSVC(), X, SIGNS)),
    "only one class": ((jv.PegasosSVC(), X[:3], SIGNS[:3]),) * 2,
    "RVC needs all rows": ((jv.RVC(), X[1:], SIGNS[1:]), (jv.RVC(), X, SIGNS)),
    "Y has 3 labels": (
        (jv.BinaryRelevance(NB), X, LABELS[:, :3]),
        (jv.BinaryRelevance(NB), X, LABELS),
    ),
    "not support LinearSVC.*Pegasos.*RVC.*ShardedNeighbors": ((jv.LinearSVC(), X, SIGNS),) * 2,
    "not support SGDRegressor.strategy='serial'": ((jv.SGDRegressor(strategy="serial"), X),) * 2,
    "not support DecisionTreeClassifier": ((DecisionTreeClassifier(), X, SIGNS),) * 2,
}


@check_each({message: (message, *arguments) for message, arguments in MISMATCHES.items()})
def refused(message, odd, usual):
    with raises(message):
        mpi.fit(*on(1, odd, usual))


@check
def bad_options():
    with raises("at least one non-zero"):
        mpi.fit(jv.GaussianNB(), X, SIGNS, sample_weight=np.zeros(300))
    with raises("replicated=True needs all rows"):
        mpi.fit(jv.GaussianNB(), X + rank(), SIGNS, replicated=True)
    with raises("X has 299 rows and y has 300"):
        mpi.fit(jv.GaussianNB(), X[1:], SIGNS, replicated=True)
    with raises("intracommunicator"):
        mpi.fit(jv.GaussianNB(), X, SIGNS, comm=3)
    with raises("Cross-validation needs all rows"):
        mpi.cross_validate(jv.BinaryRelevance(), X + rank(), LABELS)
    with raises("differs from rank 0 in metrics"):
        mpi.cross_validate(jv.BinaryRelevance(), X, LABELS, metrics=on(1, "micro_f1", None))
    with raises("PLSA takes no weights"):
        mpi.fit(jv.PLSA(), X, SIGNS, sample_weight=np.ones(300))
    with raises(r"not a class: GaussianNB\(\)", TypeError):
        mpi.fit(jv.GaussianNB, X, SIGNS)


@check
def ranks_must_share_a_warm_start():
    model = mpi.fit(jv.SGDRegressor(**SYNC | {"max_iter": 1}, warm_start=True), X, TARGET)
    mpi.fit(model, X, TARGET)
    model.intercept_ = model.intercept_ + on(2, 1, 0)
    with raises("Rank 2 differs from rank 0 in the model of the warm start"):
        mpi.fit(model, X, TARGET)


@check
def too_low_a_thread_level_is_refused():
    library = _wire.library()
    with (
        patch.object(library, "Query_thread", lambda: library.THREAD_FUNNELED),
        raises("below MPI_THREAD_SERIALIZED", RuntimeError),
    ):
        mpi.fit(jv.SGDRegressor(strategy="elastic"), X, TARGET)


@check
def bad_queries():
    sharded = mpi.ShardedNeighbors()
    with raises("not fitted", NotFittedError):
        sharded.kneighbors(X)
    sharded.fit(X[:4])
    for message, call in {
        "NaN": lambda: sharded.kneighbors(on(2, X * np.nan, X)),
        "X is None": lambda: sharded.kneighbors(on(2, None, X)),
        "same queries": lambda: sharded.kneighbors(X + rank()),
        "n_samples_fit = 12": lambda: sharded.kneighbors(X, 13),
        "has no predict": lambda: sharded.predict(X),
        "does not support RVC": lambda: mpi.ShardedNeighbors(jv.RVC()).fit(X),
    }.items():
        with raises(message):
            call()
    assert sharded.kneighbors(X[:1], 3, return_distance=False).tolist() == [[0, 4, 8]]


@check
def a_query_ignores_the_messages_of_one_that_was_cut_short():
    sharded = mpi.ShardedNeighbors().fit(X[:4])
    sharded.kneighbors(X[:1])
    with patch.object(_wire, "receive", side_effect=KeyboardInterrupt), suppress(KeyboardInterrupt):
        sharded.kneighbors(X[1:2])
    assert sharded.kneighbors(X[2:3], 3, return_distance=False).tolist() == [[2, 6, 10]]


@check_each({"first epoch": (1,), "last epoch": (4,)})
def an_error_between_steps_leaves_the_earlier_model(epoch):
    class Unpicklable(Exception):
        pass

    def fail(model):
        if rank() == 1 and model.n_iter_ == epoch:
            raise Unpicklable("out of coffee")

    model = mpi.fit(jv.SGDRegressor(**SYNC | {"max_iter": 1}), X, TARGET)
    before = model.coef_
    with raises("out of coffee", on(1, Unpicklable, RuntimeError)):
        mpi.fit(model.set_params(callback=fail, max_iter=4), X, -TARGET)
    assert model.coef_ is before


class Fussy(DecisionTreeClassifier):
    def fit(self, X, y):
        if np.array_equal(y, LABELS[:, 5]):
            raise OSError("a fussy label")
        return super().fit(X, y)


class Homebound(DecisionTreeClassifier):
    def fit(self, X, y):
        self.lock_ = threading.Lock()
        return super().fit(X, y)


@check
def a_task_that_fails_or_cannot_travel():
    with raises("a fussy label", OSError):
        mpi.fit(jv.BinaryRelevance(Fussy(max_depth=1), n_jobs=2), X, LABELS)
    with raises("cannot pickle", TypeError):
        mpi.fit(jv.BinaryRelevance(Homebound(max_depth=1)), X, LABELS)
    assert not our_threads()


@check
def an_error_in_the_server():
    def work():
        with joined(None) as ranks, serving(ranks, "asking", lambda rank, zero: 1 / zero) as ask:
            ask(0)

    with raises("division by zero", ZeroDivisionError):
        work()


@check
def ranks_out_of_step():
    with raises("out of step", RuntimeError), joined(None) as ranks:
        ranks.reduce(on(2, "this", "that"), 1, first)
