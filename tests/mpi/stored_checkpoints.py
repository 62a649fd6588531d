"""Checkpoints of interrupted fits. `mpiexec -n N python -m tests.mpi.stored_checkpoints` adds the
cases of N ranks that this format lacks. Given a folder, it resumes those that were copied there.

A case holds each rank's checkpoint and `fit.npz`: the data, and the model of the unbroken fit.
"""

import io
import pickle
import shutil
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp

import javelina
from javelina import mpi
from javelina.mpi._checkpoint import CHECKPOINT_FORMAT
from tests.estimators import problem
from tests.promises.store import STORE

CURRENT = STORE / f"format-{CHECKPOINT_FORMAT}" / "checkpoints"
N_ROWS = 48
ONE, TWO, IDLE = (0, N_ROWS), (0, 20, N_ROWS), (0, N_ROWS, N_ROWS)
LEARNED = (
    *("coef_", "intercept_", "n_iter_", "loss_curve_"),
    *("components_", "doc_given_topic_", "topic_prior_", "beta_"),
)


class Case(NamedTuple):
    name: str
    params: dict
    edges: tuple  # of the ranks' rows
    step: int  # the last one saved; a negative one counts from the end
    layout: object = np.array
    n_classes: int = 3
    is_warm: bool = False  # it goes on from the estimator's stored model of format 1


_PEGASOS = {"max_iter": 12, "batch_size": 16, "alpha": 0.13}
_SGD = {"max_iter": 8, "tol": None, "alpha": 0.13}
_SYNC = _SGD | {"strategy": "sync", "batch_size": 8}
_STOPPING = _SYNC | {"early_stopping": True, "validation_fraction": 0.25, "tol": 1e-3}
_MEAN = _SYNC | {"average": True, "penalty": "elasticnet"}
_ADAPTIVE = _SYNC | {"learning_rate": "adaptive", "tol": 100, "n_iter_no_change": 2}
_PLSA = {"n_components": 3, "max_iter": 60, "validation_fraction": 0.2, "tol": 1e-2}
_PLAIN = {"n_components": 3, "max_iter": 10, "tempered": False}
_DRAWN = {"random_state": np.random.RandomState(0)}
# Before format 3. A checkpoint from then resumes once they are spelled out.
FORMER_DEFAULTS = {
    "PegasosSVC": {"fit_intercept": False, "precondition": False},
    "SGDClassifier": {"learning_rate": "optimal"},
    "SGDRegressor": {"learning_rate": "invscaling"},
}

CASES = {
    "pegasos": Case("PegasosSVC", _PEGASOS, ONE, 5, n_classes=2),
    "pegasos-two": Case("PegasosSVC", _PEGASOS | {"fit_intercept": True}, TWO, 5, sp.csr_array),
    "pegasos-idle-rank": Case("PegasosSVC", _PEGASOS, IDLE, 5),
    "pegasos-random-state": Case("PegasosSVC", _PEGASOS | _DRAWN, TWO, 5),
    "sgd": Case("SGDClassifier", _SGD, ONE, 3, n_classes=2),
    "sgd-sync": Case("SGDClassifier", _SYNC | {"class_weight": "balanced"}, TWO, 3),
    "sgd-stopping": Case("SGDClassifier", _STOPPING | {"loss": "log_loss"}, TWO, 3),
    "sgd-mean": Case("SGDClassifier", _MEAN, TWO, 3, sp.csr_array),
    "sgd-idle-rank": Case("SGDClassifier", _SYNC, IDLE, 3, n_classes=2),
    "sgd-random-state": Case("SGDClassifier", _SYNC | _DRAWN, ONE, 3, n_classes=2),
    "sgd-elastic": Case("SGDClassifier", _SGD | {"strategy": "elastic"}, TWO, 4, n_classes=2),
    "sgd-hogwild": Case("SGDClassifier", _SGD | {"strategy": "hogwild"}, TWO, 4, n_classes=2),
    "regressor-stopping": Case("SGDRegressor", _STOPPING, ONE, 3),
    "regressor-mean": Case("SGDRegressor", _MEAN | {"loss": "huber"}, TWO, 3, np.float32),
    "regressor-adaptive": Case("SGDRegressor", _ADAPTIVE, TWO, 4),
    "regressor-elastic": Case("SGDRegressor", _SGD | {"strategy": "elastic"}, TWO, 4),
    "regressor-hogwild": Case("SGDRegressor", _SGD | {"strategy": "hogwild"}, TWO, 4),
    "plsa-first-beta": Case("PLSA", _PLSA, TWO, 1),
    "plsa-lower-beta": Case("PLSA", _PLSA, TWO, -7),
    "plsa-closing": Case("PLSA", _PLSA, TWO, -3),
    "plsa-second-run": Case("PLSA", _PLSA | {"n_init": 2}, ONE, -7, sp.csr_array),
    "plsa-idle-rank": Case("PLSA", _PLSA, IDLE, -7),
    "plsa-plain": Case("PLSA", _PLAIN, ONE, 4),
    "plsa-nothing-held-out": Case("PLSA", _PLAIN | {"validation_fraction": 0}, TWO, 4),
    "plsa-plain-blocks": Case("PLSA", _PLAIN | {"n_blocks": 2} | _DRAWN, TWO, 4, sp.csr_array),
    "sgd-warm": Case("SGDClassifier", _SYNC, TWO, 3, is_warm=True),
    "regressor-warm": Case("SGDRegressor", _MEAN, TWO, 3, is_warm=True),
    "plsa-warm": Case("PLSA", _PLSA | {"max_iter": 10, "tol": 0}, TWO, 4, is_warm=True),
}


class OnlyNumPy(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.partition(".")[0] in ("numpy", "builtins"), f"{module}.{name}"
        assert not module.startswith("numpy.random"), f"{module}.{name}"
        return super().find_class(module, name)


def assert_arrays_and_builtins(path):
    identity, _, state = OnlyNumPy(io.BytesIO(path.read_bytes()[32:])).load()
    assert identity["format"] == CHECKPOINT_FORMAT
    OnlyNumPy(io.BytesIO(state)).load()


def estimator_of(case):
    params = pickle.loads(pickle.dumps({"random_state": 0} | case.params))  # a fresh RandomState
    if not case.is_warm:
        return getattr(javelina, case.name)(**params)
    model = pickle.loads((STORE / "format-1" / f"{case.name}.pickle").read_bytes())
    return model.set_params(warm_start=True, **params)


def fit(case, data, folder, rank, last_step=None):
    """The model's arrays, and as `steps` how many checkpoints this call wrote."""
    rows, replace, written = slice(*case.edges[rank : rank + 2]), Path.replace, []

    def counted(path, target):
        if Path(target).suffix == ".checkpoint":
            if len(written) == last_step:
                raise InterruptedError
            written.append(target)
        return replace(path, target)

    model = estimator_of(case)
    X, y = case.layout(data["X"][rows]), data["y"][rows] if "y" in data else None
    with patch.object(Path, "replace", counted):
        mpi.fit(model, X, y, checkpoint=folder, checkpoint_every=1)
    learned = {name: np.asarray(getattr(model, name)) for name in LEARNED if hasattr(model, name)}
    return learned | {"steps": len(written)}


def data_of(case):
    X, y = problem(case.name, N_ROWS, 6)
    if y is None:
        return {"X": 3 * X}
    X *= np.random.default_rng(1).uniform(0.5, 1, X.shape)  # so that no margin is exactly 1
    return {"X": X, "y": y % case.n_classes if y.dtype.kind == "i" else y}


def add_missing(comm):
    for name, case in CASES.items():
        if len(case.edges) - 1 != comm.size or comm.bcast((CURRENT / name).exists()):
            continue
        data = data_of(case)
        with tempfile.TemporaryDirectory() as own:
            unbroken = fit(case, data, Path(own, "unbroken"), comm.rank)
            step = case.step % unbroken["steps"]
            with suppress(InterruptedError):
                fit(case, data, Path(own, "broken"), comm.rank, step)
            (CURRENT / name).mkdir(parents=True, exist_ok=True)
            (file,) = Path(own, "broken").glob("*.checkpoint")
            shutil.copy(file, CURRENT / name)
        unbroken["steps"] -= step  # those left to a resumed fit
        models = {
            f"rank{rank}.{key}": value
            for rank, model in enumerate(comm.allgather(unbroken))
            for key, value in model.items()
        }
        if comm.rank == 0:
            np.savez_compressed(CURRENT / name / "fit.npz", **data, **models)


def resume(comm, copies):
    """Leaves in each case's folder every rank's model, or its traceback."""
    for folder in sorted(copies.glob("*/*")):
        case = CASES[folder.name]
        if len(case.edges) - 1 != comm.size:
            continue
        with np.load(folder / "fit.npz") as stored:
            data = dict(stored)
        if folder.parent.name in ("format-1", "format-2"):
            case = case._replace(params=FORMER_DEFAULTS.get(case.name, {}) | case.params)
        try:
            outcome = fit(case, data, folder, comm.rank)
        except Exception:
            outcome = traceback.format_exc()
        (folder / f"outcome{comm.rank}").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    from mpi4py import MPI

    if sys.argv[1:]:
        resume(MPI.COMM_WORLD, Path(sys.argv[1]))
    else:
        add_missing(MPI.COMM_WORLD)
