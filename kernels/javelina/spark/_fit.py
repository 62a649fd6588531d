"""`fit` and `cross_validate` on a frame."""

import os
from contextlib import closing
from copy import copy
from functools import partial
from typing import Any

from sklearn.utils import get_tags

from javelina import multilabel
from javelina._cluster.division import (
    check_takes_weights,
    checked_shard,
    division_of,
    fit_all_rows,
    fit_shards,
    replace_params,
    whole_schema,
)
from javelina._core.division import ByRows, ByTasks, Division
from javelina._core.public import public
from javelina.runtime.parallel.tasks import dispatching
from javelina.spark._barrier import check_barrier_fit, fit_in_barrier
from javelina.spark._columns import Names, selection
from javelina.spark._partitions import Partitions, PartitionShards
from javelina.spark._tasks import collect_rows, dispatch

MAX_BYTES = 500e6  # This is half of Spark's default limit for all results of a job.


@public("javelina.spark")
def fit(
    estimator: Any,
    df: Any,
    *,
    features_col: Names = "features",
    label_col: Names | None = "label",
    weight_col: str | None = None,
    max_bytes: float = MAX_BYTES,
    barrier: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: int = 10,
) -> Any:
    """Fit `estimator` on a Spark frame, and return it as an ordinary fitted model.

    Parameters
    ----------
    estimator : estimator
        With sharded rows: `Ridge`, `PegasosSVC`, synchronous SGD, naive Bayes alone or under
        `BinaryRelevance`, and `PLSA`. As tasks on broadcast rows: `RVC`, `RVR`, `RVCEnsemble`,
        any other `BinaryRelevance`, and the other multi-label learners but `MLkNN`.
    df : pyspark.sql.DataFrame
    features_col : str or list of str, default="features"
        One column of arrays or `ml.linalg` vectors, or numeric columns.
    label_col : str or list of str, default="label"
        One column of numbers or strings. A multi-label target takes the forms of `features_col`.
        `PLSA` ignores it.
    weight_col : str, default=None
        The rows' `sample_weight`.
    max_bytes : float, default=500e6
        The most data that a fit by tasks may broadcast, counted as 8 bytes a stored value.
    barrier : bool, default=False
        Run the whole fit as one MPI job inside a barrier stage, with a rank for each partition,
        rather than as a Spark job a step. It takes the estimators with sharded rows, and SGD of
        any parallel strategy. The driver and the executors need MPICH, and the executors mpi4py.
    checkpoint : path, default=None
        With `barrier`, a folder that all executors share, in which Pegasos, SGD and PLSA save
        their progress. A retry goes on from it, and so does the same call made again.
    checkpoint_every : int, default=10
        The steps (for SGD, epochs) between checkpoints.

    Returns
    -------
    estimator
        If the fit fails, it is as it was.
    """
    division: Division
    if barrier:
        division = check_barrier_fit(estimator, checkpoint, checkpoint_every)
    elif checkpoint is not None:
        raise ValueError("checkpoint needs barrier=True. Without it, Spark redoes lost work.")
    else:
        division = division_of(estimator, "spark")
    name = type(estimator).__name__
    if not get_tags(estimator).target_tags.required:
        label_col = None
    elif label_col is None:
        raise ValueError(f"{name} needs a label_col.")
    check_takes_weights(estimator, weight_col, "weight_col")
    selected, reader = selection(df, features_col, label_col=label_col, weight_col=weight_col)

    if barrier and isinstance(division, ByRows):
        fit_in_barrier(estimator, division, selected, reader, checkpoint, checkpoint_every)
        return estimator
    if isinstance(division, ByTasks):
        X, y, weights = collect_rows(selected, reader, max_bytes, name)
        with dispatching(partial(dispatch, df.sparkSession.sparkContext)):
            return fit_all_rows(estimator, X, y, weights)

    checker = copy(estimator)
    replace_params(checker, callback=None)  # It runs on the driver, and need not be picklable.
    build = partial(checked_shard, checker)
    with closing(Partitions(selected, reader, build, needs_order=False)) as partitions:
        whole = whole_schema(partitions.summaries)
        shards = PartitionShards(partitions, whole.n_rows, whole.n_features, estimator.n_jobs)
        fit_shards(estimator, division, shards, whole)
    return estimator


@public("javelina.spark")
def cross_validate(
    estimator: Any,
    df: Any,
    *,
    features_col: Names = "features",
    label_col: Names = "label",
    group_col: str | None = None,
    cv: Any = 10,
    metrics: Any = None,
    max_bytes: float = MAX_BYTES,
) -> Any:
    """`multilabel.cross_validate` with each fold as a task on broadcast rows.

    `group_col` holds its `groups`. The other columns and `max_bytes` are as in `fit`.
    """
    selected, reader = selection(df, features_col, label_col=label_col, group_col=group_col)
    X, Y, groups = collect_rows(selected, reader, max_bytes, "cross_validate")
    with dispatching(partial(dispatch, df.sparkSession.sparkContext)):
        return multilabel.cross_validate(estimator, X, Y, cv=cv, groups=groups, metrics=metrics)
