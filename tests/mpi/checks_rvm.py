"""One relevance vector machine, spread over the ranks, is the local one."""

import os
import pickle
import socket
import warnings
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics.pairwise import laplacian_kernel

from javelina import RVC, RVR, mpi
from javelina.mpi import _block_cyclic, _matrices, _scalapack
from javelina.runtime import memory
from javelina.rvm._solvers import many_rows, reestimation, sequential
from tests.mpi.registry import check, check_each, gathered, once, one_and_two, raises, rank, shard
from tests.mpi.spread_matrices import compare_with_numpy, need_scalapack
from tests.mpi.turns import short_turns

_generator = np.random.default_rng(0)
MANY = _generator.uniform(-2, 2, (280, 3))
WAVE = np.sin(2 * MANY[:, 0]) + MANY[:, 1] + 0.3 * _generator.standard_normal(len(MANY))
X, TARGET = MANY[np.argsort(WAVE[:90])], np.sort(WAVE[:90])  # so that shards lack classes
NAMES = np.array(["low", "middle", "high"])[np.digitize(TARGET, [-0.7, 0.7])]
WEIGHTS = np.arange(90) % 3
NEAR_COPIES = X.repeat(2, axis=0) + _generator.normal(0, 1e-4, (180, 3))
WILD = np.where(np.arange(90) == 50, -9999, TARGET)
UNEVEN, EMPTY_FIRST = [10, 65], [0, 40]
MATOP = {"parallel": "matop", "gamma": 0.5}
QUICK = {"calibrate": False, "gamma": 0.5}

FITS = {  # the estimator, X, y, weights and the cuts between shards; None passes all rows
    "all rows": (RVR(**QUICK), X, TARGET, None, None),
    "all rows, refitted pairs": (RVC(**MATOP, refit=True), X, NAMES, None, None),
    "calibrated": (RVR(), X, TARGET, WEIGHTS, UNEVEN),
    "tuned": (RVC(parallel="matop", gamma="tune"), X, TARGET > 0, None, EMPTY_FIRST),
    "refitted pairs": (RVC(parallel="matop"), X, NAMES, WEIGHTS, UNEVEN),
    "few vectors": (RVC(**MATOP, max_vectors=4), X, NAMES, None, UNEVEN),
    "copies and a wild target": (RVR(), NEAR_COPIES, WILD.repeat(2), None, EMPTY_FIRST),
    "weightless class": (RVC(**MATOP, class_weight={"low": 0}), X, NAMES, WEIGHTS, UNEVEN),
    "ovr": (RVC(**MATOP, multiclass="ovr", solver="sequential"), X, NAMES, None, UNEVEN),
    "sparse": (RVR(calibrate=False), sp.csr_array(X * (X > -1)), TARGET, None, EMPTY_FIRST),
    "rescaled": (RVR(kernel="linear", **QUICK), np.add(X, [0, 0, 2000]), TARGET, WEIGHTS, [0, 1]),
    "callable": (RVR(kernel=laplacian_kernel, **QUICK), X, TARGET, None, EMPTY_FIRST),
    "precomputed": (RVR(kernel="precomputed", **QUICK), laplacian_kernel(X), TARGET, None, UNEVEN),
    "frame": (RVR(**QUICK), pd.DataFrame(X, dtype="f4").add_prefix("x"), TARGET, None, EMPTY_FIRST),
}  # fmt: skip


@check_each(FITS)
def rvm_equals_the_local_one(estimator, X, y, weights=None, cuts=None):
    local = once(lambda: clone(estimator).fit(X, y, weights))
    own = [table if cuts is None else shard(table, cuts) for table in (X, y, weights)]
    model = mpi.fit(clone(estimator), *own[:2], sample_weight=own[2], sharded=cuts is not None)
    model = pickle.loads(pickle.dumps(model))
    assert vars(model).keys() == vars(local).keys()
    assert_allclose(model.log_evidence_, local.log_evidence_, rtol=1e-5)
    if estimator.kernel != "linear":  # of which any few rows make the same model
        assert_array_equal(model.relevance_, local.relevance_)
    method = "decision_function" if isinstance(model, RVC) else "predict"
    found, expected = (getattr(each, method)(X, return_std=True) for each in (model, local))
    assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    assert len(set(gathered(np.hstack(model.weights_).tobytes()))) == 1


@check
def rvm_in_batches_of_candidates():
    with patch.object(sequential, "FULL_BASIS_ROWS", 50):
        rvm_equals_the_local_one(RVR(**QUICK), X, TARGET, WEIGHTS, EMPTY_FIRST)
        rvm_equals_the_local_one(RVC(**MATOP, solver="sequential"), X, TARGET > 1.5, None, UNEVEN)


@check
def rvm_block_cyclic_matrices():
    compare_with_numpy()


@check_each(
    {
        "regression": (RVR(solver="reestimate", tol=0.1, **QUICK), WAVE, None),
        "classes": (RVC(solver="reestimate", tol=0.5, **MATOP), WAVE[:257] > 0, [0, 100]),
    }
)
def rvm_by_reestimation(estimator, y, cuts):
    need_scalapack()
    with (
        patch.object(reestimation, "MAX_WHOLE_HESSIAN", 0),
        patch.object(_scalapack, "call", wraps=_scalapack.call) as call,
        short_turns(),
    ):
        rvm_equals_the_local_one(estimator, MANY[: len(y)], y, None, cuts)
    routines = {each.args[0] for each in call.call_args_list}
    assert "pdpotrf" in routines
    assert ("pdtran" in routines) == isinstance(estimator, RVR)  # which prunes its Gram matrix


@check
def rvm_on_part_of_the_world():
    need_scalapack()
    machine = RVR(solver="reestimate", tol=0.1, **QUICK)
    with one_and_two() as comm, patch.object(reestimation, "MAX_WHOLE_HESSIAN", 0):
        evidence = mpi.fit(machine, MANY, WAVE, comm=comm).log_evidence_
    assert_allclose(gathered(evidence), evidence)


def on_rank_one(context):
    return context if rank() == 1 else nullcontext()


@check_each(
    {
        "no ScaLAPACK": (
            lambda: patch.dict(os.environ, JAVELINA_SCALAPACK="no-such-library.so"),
            "no-such-library.*libscalapack-mpich",
            ImportError,
        ),
        "unlike arithmetic": (
            lambda: patch.object(_matrices, "_arithmetic", str),
            "round differently",
            RuntimeError,
        ),
    }
)
def rvm_that_cannot_be_spread(obstacle, message, kind):
    """What worked as tasks still does."""
    need_scalapack()
    classifier = RVC(solver="reestimate", **MATOP)
    with on_rank_one(obstacle()):
        with raises(message, kind):
            mpi.fit(RVR(solver="reestimate"), X, TARGET)
        with raises(message, kind):
            mpi.fit(classifier, X, NAMES, sharded=True)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            mpi.fit(classifier, X, NAMES)
    assert ["on a single rank" in str(each.message) for each in caught] == [True] * (rank() == 0)
    assert_allclose(classifier.log_evidence_, clone(classifier).fit(X, NAMES).log_evidence_)


@check
def rvm_by_sums_needs_no_scalapack():
    with patch.dict(os.environ, JAVELINA_SCALAPACK="no-such-library.so"), warnings.catch_warnings():
        warnings.simplefilter("error")
        mpi.fit(RVC(**MATOP), X, TARGET > 0)


@check_each({name: (name,) for name in ("dgemm", "CyclicMatrix.transposed", "Symmetric.solve")})
def rvm_fails_between_calls_of_scalapack(name):
    need_scalapack()
    machine = RVR(solver="reestimate", **QUICK)
    failing = patch(f"{_block_cyclic.__name__}.{name}", side_effect=MemoryError("no room"))
    with (
        patch.object(reestimation, "MAX_WHOLE_HESSIAN", 0),
        short_turns(),
        on_rank_one(failing),
        raises("no room", MemoryError),
    ):
        mpi.fit(machine, MANY, WAVE)
    assert "n_features_in_" not in vars(machine)


@check
def rvm_with_a_kernel_that_fails_on_one_rank():
    def kernel(rows, centres):
        return laplacian_kernel(rows, centres) * (np.nan if rank() == 2 else 1)

    with raises("not finite"):
        mpi.fit(RVR(kernel=kernel), shard(X, UNEVEN), shard(TARGET, UNEVEN), sharded=True)


@check
def rvm_counts_the_memory_of_a_nodes_ranks():
    one_rank = many_rows.sequential_bytes(90, 30)
    hosts = gathered(socket.gethostname())
    fewest = min(map(hosts.count, hosts))
    with (
        patch.multiple(memory, ALWAYS_FITS=0, available_memory=lambda: (fewest - 0.5) * one_rank),
        raises("this node's part of 3 ranks", MemoryError),
    ):
        mpi.fit(RVR(), X, TARGET)


@check
def rvm_refuses_bad_calls():
    rows, y, names = (shard(table, UNEVEN) for table in (X, TARGET, NAMES))
    for message, (estimator, *data), options in [
        ("needs all rows.*sharded=True", (RVR(), rows, y), {}),
        ("needs all rows.*sharded=True", (RVC(**MATOP), rows, names), {}),
        ("differs from rank 0 in sharded", (RVR(), X, TARGET), {"sharded": rank() == 1}),
        ("contradict", (RVR(), X, TARGET), {"sharded": True, "replicated": True}),
        ("no steps to save", (RVR(), X, TARGET), {"checkpoint": "unused"}),
        ('parallel="matop"', (RVC(), rows, names), {"sharded": True}),
        ("NaN", (RVR(), rows, y * (np.nan if rank() == 1 else 1)), {"sharded": True}),
        ("features in one shard", (RVR(), rows[:, rank() :], y), {"sharded": True}),
        ("no rows in any shard", (RVR(), None, None), {"sharded": True}),
        ("only one class", (RVC(**MATOP), rows, y < 99), {"sharded": True}),
        ("must be square", (RVR(kernel="precomputed"), rows, y), {"sharded": True}),
    ]:
        with raises(message):
            mpi.fit(estimator, *data, **options)
