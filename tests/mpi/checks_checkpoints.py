"""Checkpoints: going on from one, and refusing one that is not this fit's."""

import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.base import clone

import javelina as jv
from javelina import mpi
from javelina.mpi import _checkpoint
from javelina.mpi._checkpoint import CHECKPOINT_FORMAT, Checkpoints
from tests.contract import assert_same_bits
from tests.linear.sgd.helpers import problem
from tests.mpi.checks_fits import SIGNS, SYNC, TARGET, X
from tests.mpi.registry import check, check_each, gathered, one_and_two, raises, rank, shard
from tests.mpi.stored_checkpoints import assert_arrays_and_builtins
from tests.topics.corpora import planted

CUTS = [0, 90]
SVM = jv.PegasosSVC(max_iter=25, batch_size=50, random_state=0)


def fit(estimator, folder, X=X, y=SIGNS, fail_at=None):
    """The model, and the steps that this call ran. Rank 1 fails before it saves step `fail_at`."""
    count_step, steps = Checkpoints.count_step, []

    def counted(self, saved):
        steps.append(None)
        if rank() == 1 and len(steps) == fail_at:
            raise OSError("the disk is full")
        count_step(self, saved)

    with patch.object(Checkpoints, "count_step", counted):
        own = shard(X, CUTS), shard(y, CUTS)
        model = mpi.fit(clone(estimator), *own, checkpoint=folder, checkpoint_every=3)
    return model, len(steps)


@check_each(
    {
        "Pegasos": (SVM, X, SIGNS, "coef_"),
        "RandomState": (
            clone(SVM).set_params(random_state=np.random.RandomState(0)),
            X,
            -SIGNS,
            "coef_",
        ),
        "SGD": (jv.SGDRegressor(**SYNC | {"max_iter": 8}, early_stopping=True), X, TARGET, "coef_"),
        "PLSA": (jv.PLSA(5, max_iter=20, random_state=0), planted()[0], None, "doc_given_topic_"),
    }
)
def a_resumed_fit_equals_an_unbroken_one(estimator, X, y, attribute):
    folder = f"resumed-{gathered(id(estimator))[0]}"
    unbroken, all_steps = fit(estimator, folder + "-unbroken", X, y)
    with raises("disk is full", OSError):
        fit(estimator, folder, X, y, fail_at=6)  # the other ranks have written step 6
    resumed, later_steps = fit(estimator, folder, X, y)
    assert later_steps == all_steps - 3
    assert_same_bits(getattr(resumed, attribute), getattr(unbroken, attribute))
    (file,) = Path(folder).glob(f"rank{rank()}*")
    assert_arrays_and_builtins(file)


@check
def a_drawn_seed_is_resumed_too():
    unseeded = clone(SVM).set_params(random_state=None)
    (first, _), (again, steps) = fit(unseeded, "unseeded"), fit(unseeded, "unseeded")
    assert steps == 1
    assert_same_bits(again.coef_, first.coef_)


@check
def a_first_checkpoint_that_some_ranks_lack_starts_over():
    with raises("disk is full", OSError):
        fit(SVM, "first", fail_at=3)
    assert fit(SVM, "first")[1] == 25


@check
def an_asynchronous_fit_goes_on_from_its_centre():
    estimator = jv.SGDRegressor(strategy="elastic", max_iter=8, tol=None, eta0=0.1)
    X, _, target = problem(1000)
    earlier, _ = fit(estimator, "elastic", X, target)
    model, steps = fit(estimator, "elastic", X, target)
    assert (steps, model.n_iter_) == (2, 8)
    assert_same_bits(model.loss_curve_[:6], earlier.loss_curve_[:6])
    assert np.linalg.norm(model.coef_ - earlier.coef_) < 0.2 * np.linalg.norm(earlier.coef_)


@check
def another_fits_checkpoint_is_refused():
    fit(SVM, "other")
    changed = X.copy()
    changed[-1, -1] += 1e-9
    with raises("differs in X"):
        fit(SVM, "other", X=changed)
    with raises("differs in y"):
        fit(SVM, "other", y=-SIGNS)
    with raises("differs in alpha"):
        fit(clone(SVM).set_params(alpha=1), "other")
    with one_and_two() as comm, raises("number of ranks"):
        mpi.fit(clone(SVM), X, SIGNS, comm=comm, checkpoint="other")
    with raises("no steps to save"):
        fit(jv.GaussianNB(), "other")
    with raises("checkpoint_every"):
        mpi.fit(clone(SVM), X, SIGNS, checkpoint="other", checkpoint_every=0)
    assert fit(clone(SVM).set_params(n_jobs=2), "other")[1] == 1


@check
def a_newer_format_is_refused():
    with patch.object(_checkpoint, "CHECKPOINT_FORMAT", CHECKPOINT_FORMAT + 1):
        fit(SVM, "newer")
    with raises(f"is in format {CHECKPOINT_FORMAT + 1}.*Upgrade javelina"):
        fit(SVM, "newer")


@check
def a_parameter_that_is_newer_than_the_checkpoint_must_be_at_its_default():
    class Earlier(jv.PegasosSVC):
        def __init__(self, *, max_iter=25):
            super().__init__(max_iter=max_iter)

    class Later(jv.PegasosSVC):
        def __init__(self, *, max_iter=25, added=3):
            super().__init__(max_iter=max_iter)
            self.added = added

    Later.__name__ = Earlier.__name__
    fit(Earlier(), "added")
    for other in 4, None:
        with raises("differs in added"):
            fit(Later(added=other), "added")
    assert fit(Later(), "added")[1] == 1


@check
def a_former_default_is_named_until_it_is_spelled_out():
    class Earlier(jv.PegasosSVC):
        def __init__(self, *, max_iter=25, fit_intercept=False):
            super().__init__(max_iter=max_iter, fit_intercept=fit_intercept, precondition=False)

    Earlier.__name__ = "PegasosSVC"
    fit(Earlier(), "former")
    today = jv.PegasosSVC(max_iter=25)
    with raises("pass fit_intercept=False, precondition=False"):
        fit(today, "former")
    assert fit(today.set_params(fit_intercept=False, precondition=False), "former")[1] == 1


@check
def a_damaged_checkpoint_is_refused():
    fit(SVM, "damaged")
    path = Path("damaged", f"rank{rank()}-step24.checkpoint")
    whole = path.read_bytes()
    for content in whole[:-1], whole[:10], b"", whole[:-9] + b"?" + whole[-8:]:
        path.write_bytes(content if rank() == 2 else whole)
        with raises("rank2-step24.checkpoint is cut off or damaged"):
            fit(SVM, "damaged")
    if rank() == 2:
        shutil.move(path, "elsewhere")
    with raises("incomplete"):
        fit(SVM, "damaged")
