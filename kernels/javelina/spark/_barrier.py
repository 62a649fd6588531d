"""The driver's side of a fit in a barrier stage: slots, the job, and retries."""

import json
import os
import re
import time
import uuid
import warnings
from concurrent.futures import Future, wait
from contextlib import closing, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np
from pyspark import InheritableThread

from javelina._cluster.division import division_of
from javelina._core.base import validate_params
from javelina._core.division import ByRows, Divisible
from javelina._core.validation import draw_seed
from javelina.mpi._fit import check_checkpoint
from javelina.spark import _pmi as pmi
from javelina.spark._columns import Reader
from javelina.spark._jobs import Broadcast, is_local, outcome
from javelina.spark._pieces import from_pieces
from javelina.spark._pyspark_internals import active_tasks, binary_rdd, pinned, slot_count
from javelina.spark._rank import INVITATION, Fitted, NoMPIError, Plan, run_task

STARTING_SECONDS = 10  # A new session's executors register after it has started.
REPLACING_SECONDS = 120  # The cluster manager gets this long to replace a lost executor.
_ENDING_SECONDS = 10  # Spark kills a cancelled task's worker within about four seconds.
_POLL_SECONDS = 0.05
_SLOT_POLL_SECONDS = 1

# Spark's errors reach Python as text.
_LOST_STAGE = "Could not recover from a failed barrier ResultStage"
_FAILED_TASK, _JAVA_TRACE = "finished unsuccessfully.", "\n\tat "
_UNSUPPORTED_LINEAGE = "BarrierJobUnsupportedRDDChainException"
_NO_MPI = re.compile(rf"{NoMPIError.__name__}: (.*)")


def check_barrier_fit(estimator: Any, checkpoint: Any, checkpoint_every: Any) -> ByRows:
    # The engine's name is in the error for a class, or for an estimator that never divides.
    is_divisible = isinstance(estimator, Divisible) and not isinstance(estimator, type)
    division: object = None if is_divisible else division_of(estimator, "spark")
    validate_params(estimator)
    with suppress(ValueError):  # Its message would speak of mpi.fit.
        division = division_of(estimator, "mpi")
    if not isinstance(division, ByRows):
        raise ValueError(
            f"barrier=True does not support this {type(estimator).__name__}. It fits PegasosSVC, "
            'Ridge, PLSA, naive Bayes, and SGD with any strategy but "serial", on sharded rows.'
        )
    check_checkpoint(estimator, division, checkpoint, checkpoint_every)
    if checkpoint is not None and "://" in os.fspath(checkpoint):
        raise ValueError(f"checkpoint must be a folder that executors mount, not {checkpoint!r}.")
    return division


def fit_in_barrier(
    estimator: Any,
    division: ByRows,
    selected: Any,
    reader: Reader,
    checkpoint: Any,
    checkpoint_every: int,
) -> None:
    """Fit `estimator` in place. If the fit fails, the estimator is as it was."""
    context = selected.sparkSession.sparkContext
    if not is_local(context) and _setting(context, "dynamicAllocation.enabled", "") == "true":
        raise ValueError("barrier=True needs spark.dynamicAllocation.enabled to be false.")
    folder = None if checkpoint is None else os.path.abspath(checkpoint)
    seed = draw_seed(None) if division.is_random and estimator.random_state is None else None
    plan = Broadcast(context, Plan(estimator, reader, folder, checkpoint_every, seed))
    with closing(plan):
        pieces = _run_with_retries(selected, plan)
    fitted: Fitted
    (fitted,) = map(outcome, from_pieces(pieces))
    for warning in fitted.warnings:
        warnings.warn(warning, stacklevel=3)
    if isinstance(fitted.random_state, np.random.RandomState):  # It moves on, as in a local fit.
        estimator.random_state.set_state(fitted.random_state.get_state(legacy=False))
    kept = {*estimator.get_params(deep=False), "n_jobs"}
    own = {name: value for name, value in vars(estimator).items() if name in kept}
    estimator.__dict__ = own | fitted.attributes


def _setting(context: Any, name: str, default: str) -> str:
    return str(context.getConf().get(f"spark.{name}", default)).lower()


def _driver_addresses(context: Any) -> tuple[str, str]:
    """The address at which Spark's own driver listens, and the one that its executors call."""
    if is_local(context):
        return "127.0.0.1", "127.0.0.1"
    host = _setting(context, "driver.host", "")
    return _setting(context, "driver.bindAddress", host), host


def _run_with_retries(selected: Any, plan: Broadcast) -> list[bytes]:
    """Spark does not repeat a job's last stage if it is a barrier, and MPI must start anew."""
    context = selected.sparkSession.sparkContext
    most_attempts = int(_setting(context, "stage.maxConsecutiveAttempts", "4"))
    n_failures, needs_pinning = 0, False
    while True:
        try:
            with pinned(selected) if needs_pinning else nullcontext(selected) as rows:
                stage = rows.mapInArrow(partial(run_task, plan), "piece binary", barrier=True)
                patience = REPLACING_SECONDS if n_failures else STARTING_SECONDS
                return _run(binary_rdd(stage), patience)
        except Exception as error:
            text = str(error)
            if _UNSUPPORTED_LINEAGE in text and not needs_pinning:  # `coalesce` and `union` do so.
                needs_pinning = True
                continue
            if _LOST_STAGE not in text:
                raise
            if missing := _NO_MPI.search(text):
                raise RuntimeError(missing[1]) from None
            n_failures += 1
            if n_failures >= most_attempts:
                cause = text.rpartition(_FAILED_TASK)[2].partition(_JAVA_TRACE)[0].strip()
                raise RuntimeError(
                    f"The barrier stage failed {n_failures} times, last with: {cause}"
                ) from error


def _run(stage: Any, patience: float) -> list[bytes]:
    """One attempt. When it ends, so have its processes."""
    context, n_ranks = stage.context, stage.getNumPartitions()
    if not n_ranks:
        raise ValueError("df has no rows.")
    _require_slots(context, n_ranks, patience)
    job = _Job(stage)
    try:
        with pmi.launcher(*_driver_addresses(context), n_ranks) as invitation:
            job.start(invitation)
            # Spark would wait for ever for an executor that was lost before the tasks began.
            while not job.has_ended(_SLOT_POLL_SECONDS):
                _require_slots(context, n_ranks, REPLACING_SECONDS, unless=job)
            return job.pieces.result()
    finally:
        job.stop()


def _require_slots(
    context: Any, n_ranks: int, patience: float, unless: "_Job | None" = None
) -> None:
    """Spark's own check gives up after ten minutes."""
    deadline = time.monotonic() + (0 if is_local(context) else patience)
    while (slots := slot_count(context)) < n_ranks and not (unless and unless.has_ended(0)):
        if time.monotonic() >= deadline:
            advice = f"Use df.coalesce({slots}), or add executors." if slots else "Add executors."
            raise ValueError(
                f"barrier=True runs all {n_ranks} partitions of df at once, but Spark has slots "
                f"for {slots}. {advice}"
            )
        time.sleep(_POLL_SECONDS)


class _Job:
    """Runs in a thread, so that the caller can watch the cluster, and cancel this job alone."""

    def __init__(self, stage: Any) -> None:
        self._stage = stage
        self._tag = f"javelina-{uuid.uuid4().hex}"
        self._has_started = False
        self.pieces: Future[list[bytes]] = Future()

    def start(self, invitation: pmi.Invitation) -> None:
        self._has_started = True
        InheritableThread(partial(self._collect, invitation), daemon=True).start()

    def _collect(self, invitation: pmi.Invitation) -> None:
        try:
            self._stage.context.addJobTag(self._tag)
            self._stage.context.setLocalProperty(INVITATION, json.dumps(invitation))
            self.pieces.set_result(self._stage.collect())
        except BaseException as error:
            self.pieces.set_exception(error)

    def has_ended(self, timeout: float) -> bool:
        return bool(wait([self.pieces], timeout).done)

    def stop(self) -> None:
        """Cancel the job unless it has succeeded, and wait for its tasks."""
        if not self._has_started or (self.pieces.done() and not self.pieces.exception()):
            return
        context, deadline = self._stage.context, time.monotonic() + _ENDING_SECONDS
        while time.monotonic() < deadline:
            context.cancelJobsWithTag(self._tag)  # This is repeated, as the job may not exist yet.
            time.sleep(_POLL_SECONDS)
            if self.pieces.done() and not active_tasks(context, self._tag):
                return
