"""The collective calls that fit an estimator or cross-validate one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import partial
from numbers import Integral
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from javelina import multilabel
from javelina._cluster.division import (
    check_takes_weights,
    checked_shard,
    division_of,
    fit_all_rows,
    fit_shards,
    replace_params,
    row_count,
    whole_schema,
)
from javelina._core.base import Estimator, rollback
from javelina._core.division import ByMatrices, ByRows, ByTasks, Division
from javelina._core.public import public
from javelina._core.seeds import seeded
from javelina._core.validation import draw_seed
from javelina.mpi._agreement import WARM_START, described, fingerprint, require_same, settings_of
from javelina.mpi._checkpoint import Checkpoints, Saved
from javelina.mpi._matrices import can_share, fit_by_matrices
from javelina.mpi._ranks import Ranks, joined
from javelina.mpi._shards import RankShards
from javelina.mpi._tasks import dispatch
from javelina.runtime.parallel.tasks import dispatching
from javelina.runtime.parallel.team import Team, thread_budget

AnyEstimator = TypeVar("AnyEstimator")
Data = dict[str, Any]  # The keys are X, y and sample_weight.

_SAME_CALL = "Every rank must pass the same estimator and options."


@public("javelina.mpi")
def fit(
    estimator: AnyEstimator,
    X: Any,
    y: Any = None,
    *,
    comm: Any = None,
    sample_weight: Any = None,
    replicated: bool = False,
    sharded: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: int = 10,
) -> AnyEstimator:
    """Fit `estimator` on all ranks together. Every rank calls it, and every rank gets the model.

    An error on any rank is raised on all of them, and leaves the estimator as it was.

    Parameters
    ----------
    estimator : estimator
        `Ridge`, Pegasos, SGD, naive Bayes (alone or under `BinaryRelevance`) and PLSA take shards.
        `RVC`, `RVCEnsemble`, and the multi-label learners in any other form, but for `MLkNN`,
        are divided into tasks, and need all rows on every rank. `RVR` and `RVC(parallel="matop")`
        spread each problem over the ranks, for which `solver="reestimate"` needs ScaLAPACK.
        `n_jobs` counts one rank's threads; None shares a node's cores among its ranks. Rank 0's
        `random_state` holds for all.
    X, y, sample_weight
        This rank's rows, as `fit` takes them. The table is the shards in rank order. A shard may
        be empty, or None.
    comm : mpi4py.MPI.Intracomm, default=None
        None is `COMM_WORLD`.
    replicated : bool, default=False
        Every rank passes all rows, rather than its shard. Fits by tasks always do.
    sharded : bool, default=False
        Every rank passes its shard to `RVR` or `RVC(parallel="matop")`, which otherwise take all
        rows. Fits by rows take shards without it.
    checkpoint : path, default=None
        A folder in which Pegasos, SGD and PLSA save their progress. The same call goes on from it.
    checkpoint_every : int, default=10
        The steps (for SGD, epochs) between checkpoints.

    Returns
    -------
    estimator
        The same object, fitted. PLSA's `doc_given_topic_` has this rank's documents only.
    """
    data = {"X": X, "y": y, "sample_weight": sample_weight}
    # Another rank may fail after this one has finished. What is no estimator is refused inside.
    with (
        rollback(estimator) if isinstance(estimator, Estimator) else nullcontext(),
        joined(comm) as ranks,
    ):
        division = division_of(estimator, "mpi")
        check_takes_weights(estimator, sample_weight, "sample_weight")
        check_checkpoint(estimator, division, checkpoint, checkpoint_every)
        _check_sharded(estimator, division, sharded=sharded, replicated=replicated)
        # Every rank runs the solver on its own copy of the model, so all must start from the same.
        warm_start = division.warm_start if isinstance(division, ByRows) else ()
        settings = settings_of(estimator) | {
            "replicated": replicated,
            WARM_START: fingerprint(*warm_start),
        }
        every = None if checkpoint is None else checkpoint_every
        call = {"checkpoint": every, "sharded": sharded, "random_state": 0}
        require_same(ranks, settings | call, _SAME_CALL)
        with thread_budget(ranks.threads(cast(Estimator, estimator).n_jobs)):
            if isinstance(division, ByTasks):
                _fit_by_tasks(ranks, estimator, division, data)
            elif isinstance(division, ByMatrices):
                _fit_by_matrices(ranks, estimator, division, data, sharded=sharded)
            else:
                checkpoints = None
                if checkpoint is not None and division.codec is not None:
                    checkpoints = Checkpoints(
                        ranks,
                        checkpoint,
                        every=int(checkpoint_every),
                        estimator=estimator,
                        codec=division.codec,
                        identity=_identity(settings, data),
                    )
                _fit_by_rows(
                    ranks, estimator, division, data, replicated=replicated, checkpoints=checkpoints
                )
    return estimator


@public("javelina.mpi")
def cross_validate(estimator: Any, X: Any, Y: Any, *, comm: Any = None, **options: Any) -> Any:
    """`multilabel.cross_validate`, with each fold handed to an idle rank.

    Every rank passes all rows and gets the whole result. The folds are those of rank 0's splitter.
    `comm` is as in `fit`; `options` are those of `multilabel.cross_validate`.
    """
    with joined(comm) as ranks:
        measures = {"metrics": described(options.get("metrics"))}
        require_same(ranks, settings_of(estimator) | measures, _SAME_CALL)
        _require_all_rows(ranks, {"X": X, "Y": Y}, "Cross-validation")
        estimator = seeded(
            estimator, lambda: ranks.broadcast("agreeing on a seed", draw_seed(None))
        )
        verbose = options.get("verbose", 0)
        with (
            thread_budget(ranks.threads(options.get("n_jobs"))),
            dispatching(partial(dispatch, ranks, one_at_a_time=True, verbose=verbose)),
        ):
            return multilabel.cross_validate(estimator, X, Y, **options)


@contextmanager
def _in_step(ranks: Ranks, estimator: Any, random_state: Any) -> Iterator[None]:
    """Lend the estimator a common random state, and leave the progress bar to rank 0."""
    quiet = {"verbose": 0} if ranks.rank else {}
    own = replace_params(estimator, random_state=random_state, **quiet)
    yield
    replace_params(estimator, **own)


def _common_random_state(ranks: Ranks, estimator: Any, division: Division) -> Any:
    own = getattr(estimator, "random_state", None)
    if own is None and division.is_random:
        own = draw_seed(None)
    return ranks.broadcast("agreeing on a seed", own)


def _check_sharded(
    estimator: Any, division: Division | ByMatrices, *, sharded: bool, replicated: bool
) -> None:
    if sharded and replicated:
        raise ValueError("sharded=True and replicated=True contradict each other.")
    if sharded and isinstance(division, ByTasks):
        raise ValueError(
            f"This {type(estimator).__name__} is divided into tasks, which need all rows on every "
            'rank. sharded=True applies to RVR, and to RVC with parallel="matop".'
        )


def check_checkpoint(
    estimator: Any, division: Division | ByMatrices, folder: Any, every: Any
) -> None:
    if not isinstance(every, Integral) or int(every) < 1:
        raise ValueError(f"checkpoint_every must be a positive integer, got {every!r}.")
    if folder is not None and (not isinstance(division, ByRows) or division.codec is None):
        raise ValueError(
            f"{type(estimator).__name__} has no steps to save. checkpoint applies to PegasosSVC, "
            "SGDClassifier, SGDRegressor and PLSA."
        )


def _identity(settings: dict[str, Any], data: Data) -> dict[str, Any]:
    """All that decides where a fit is after a number of steps. A callback does not."""
    prints = {name: fingerprint(table) for name, table in data.items()}
    return settings | prints | {"callback": None}


def _require_all_rows(ranks: Ranks, data: Data, job: str, hint: str = "") -> None:
    if ranks.size > 1:
        prints = {name: fingerprint(table) for name, table in data.items()}
        require_same(ranks, prints, f"{job} needs all rows, in one order, on every rank.{hint}")


def _fit_by_tasks(ranks: Ranks, estimator: Any, division: ByTasks, data: Data) -> None:
    _require_all_rows(ranks, data, type(estimator).__name__)
    dispatcher = partial(
        dispatch, ranks, one_at_a_time=division.one_at_a_time, verbose=estimator.verbose
    )
    seed = _common_random_state(ranks, estimator, division)
    with _in_step(ranks, estimator, seed), dispatching(dispatcher):
        fit_all_rows(estimator, **data)


def _fit_by_matrices(
    ranks: Ranks, estimator: Any, division: ByMatrices, data: Data, *, sharded: bool
) -> None:
    if not sharded:
        _require_all_rows(ranks, data, type(estimator).__name__, " For shards, pass sharded=True.")
    if ranks.size == 1:  # The local fit is the same, and needs no ScaLAPACK.
        fit_all_rows(estimator, **data)
    elif can_share(ranks, division, sharded=sharded):
        with _in_step(ranks, estimator, None):
            fit_by_matrices(ranks, estimator, division, data, sharded=sharded)
    elif division.otherwise is not None:
        _fit_by_tasks(ranks, estimator, division.otherwise, data)


def _own_rows(ranks: Ranks, data: Data) -> Data:
    """This rank's even part of rows that all ranks hold."""
    n_rows = row_count(data["X"])
    own = dict(data)
    rows = slice(n_rows * ranks.rank // ranks.size, n_rows * (ranks.rank + 1) // ranks.size)
    for name, table in data.items():
        if table is None or np.isscalar(table):
            continue
        if row_count(table) != n_rows:
            raise ValueError(f"X has {n_rows} rows and {name} has {row_count(table)}.")
        sliceable: Any = table.tocsr() if sp.issparse(table) else getattr(table, "iloc", table)
        own[name] = sliceable[rows]
    return own


def _fit_by_rows(
    ranks: Ranks,
    estimator: Any,
    division: ByRows,
    data: Data,
    *,
    replicated: bool,
    checkpoints: Checkpoints | None,
) -> None:
    are_copies = replicated and division.is_asynchronous
    if replicated:
        _require_all_rows(ranks, data, "replicated=True")
        data = data if are_copies else _own_rows(ranks, data)
    shard, schema = checked_shard(estimator, **data) or (None, None)
    schemas = [schema] if are_copies else ranks.gather("comparing shards", schema)
    whole = whole_schema(schemas)
    sizes = [0 if schema is None else schema.n_rows for schema in schemas]
    if shard is not None and not are_copies:
        shard.index = sum(map(bool, sizes[: ranks.rank]))
        shard.first_row = sum(sizes[: ranks.rank])

    saved: Saved | None = None if checkpoints is None else checkpoints.load()
    seed = _common_random_state(ranks, estimator, division) if saved is None else saved.random_state
    with _in_step(ranks, estimator, seed), Team(estimator.n_jobs) as team:
        shards = RankShards(
            ranks,
            shard,
            team,
            count=sum(map(bool, sizes)),
            n_rows=whole.n_rows,
            n_features=whole.n_features,
            are_copies=are_copies,
            checkpoints=checkpoints,
            saved=saved,
            random_state=deepcopy(seed),  # A RandomState moves on as the fit draws from it.
        )
        del saved
        fit_shards(estimator, division, shards, whole)
