"""A barrier task: it reads its partition, and a fork of it runs `mpi.fit` as one rank.

The worker cannot be the rank itself: MPI starts once in a process, and Spark uses workers again.
"""

import json
import multiprocessing
import os
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from javelina import mpi
from javelina._cluster.division import replace_params
from javelina.mpi._ranks import joined
from javelina.mpi._wire import library
from javelina.runtime.parallel.team import thread_count
from javelina.spark import _pmi as pmi
from javelina.spark._columns import Reader
from javelina.spark._garbage import shorten_next_collection
from javelina.spark._jobs import Broadcast, Failure, attempt, outcome, task_threads
from javelina.spark._pieces import from_pieces, to_pieces
from javelina.spark._row_hashes import in_first_order

INVITATION = "javelina.secret"  # Spark's logs redact a job's property that has such a name.
_POLL_SECONDS = 0.05
_FINALIZE_SECONDS = 2  # The result is safe by then, and MPI's end can hang over TCP.
_OWN_ROWS_ATTRIBUTES = ("doc_given_topic_",)  # Rank 0's would pass for those of all rows.


class NoMPIError(RuntimeError):
    """No retry can cure it. It is raised, not returned, so that Spark stops the other tasks."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"barrier=True needs MPICH and mpi4py on every executor, but on "
            f"{socket.gethostname()} {' '.join(cause.split())}"
        )


class Plan(NamedTuple):
    estimator: Any
    reader: Reader
    checkpoint: str | None
    checkpoint_every: int
    global_seed: int | None  # The driver draws it for a random fit with no `random_state`.


class Fitted(NamedTuple):
    attributes: dict[str, Any]  # The parameters are left out.
    random_state: Any
    warnings: list[Warning | str]


def run_task(broadcast: Broadcast, batches: Iterator[Any]) -> Iterator[Any]:
    """Yields a `Failure`, or rank 0's `Fitted`, in pieces. It raises if the job is lost."""
    shorten_next_collection()
    if "mpi4py.MPI" in sys.modules:
        raise NoMPIError("other code has already imported mpi4py.MPI in Spark's Python worker.")
    _check_library()
    plan, task = broadcast.load(), TaskContext.get()
    rank, invitation = task.partitionId(), json.loads(task.getLocalProperty(INVITATION))
    tables = attempt(plan.reader.read, batches)
    for _ in batches:  # Spark discards a worker that leaves input unread.
        pass
    with (
        pmi.connect(job := pmi.Invitation(*invitation)) as launcher,
        _forked(_run_rank, launcher, rank, job.n_ranks, plan, tables) as (process, pipe),
    ):
        while not pipe.poll(_POLL_SECONDS):
            if pmi.has_ended(launcher) and not pipe.poll():
                raise RuntimeError(f"The MPI job ended while rank {rank} was at work.")
        pieces = _received(process, pipe, f"MPI rank {rank}")
        process.join(_FINALIZE_SECONDS)
    if isinstance(pieces, str):
        raise NoMPIError(pieces)
    for piece in pieces:
        yield pa.record_batch([pa.array([piece], pa.binary())], ["piece"])


@cache
def _check_library() -> None:
    """What is missing is found before any row is read."""
    with _forked(_load_library) as (process, pipe):
        if cause := _received(process, pipe, "The check of the MPI library"):
            raise NoMPIError(cause)


def _load_library(pipe: Any) -> None:
    os.environ["MPI4PY_RC_INITIALIZE"] = "0"
    try:
        vendor, _ = library().get_vendor()
    except (ImportError, RuntimeError, OSError) as error:
        pipe.send(f"mpi4py does not load: {error}")
    else:
        pipe.send("mpi4py uses Open MPI." if vendor == "Open MPI" else None)


@contextmanager
def _forked(target: Callable[..., None], *arguments: Any) -> Iterator[tuple[Any, Any]]:
    """Run `target(pipe, *arguments)` in a process that outlives neither the block nor this one."""
    context = multiprocessing.get_context("fork")
    receiving, sending = context.Pipe(duplex=False)

    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    def run() -> None:
        threading.Thread(target=exit_with_parent, daemon=True).start()
        target(sending, *arguments)

    process = context.Process(target=run)
    with receiving, sending:
        process.start()
        try:
            sending.close()
            yield process, receiving
        finally:
            process.kill()
            process.join()


def _received(process: Any, pipe: Any, name: str) -> Any:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        process.join(_FINALIZE_SECONDS)
        raise RuntimeError(
            f"{name} died on {socket.gethostname()} with exit code {process.exitcode}. "
            "Its output is in the executor's log."
        ) from None


def _run_rank(pipe: Any, launcher: Any, rank: int, n_ranks: int, plan: Plan, tables: Any) -> None:
    os.environ.update(PMI_FD=str(launcher.fileno()), PMI_RANK=str(rank), PMI_SIZE=str(n_ranks))
    try:
        with joined(None) as ranks:  # Bad rows on one rank raise on all, before any fits.
            tables = outcome(tables)
            if plan.checkpoint is not None and tables[0] is not None:
                tables[:] = in_first_order(tables, Path(plan.checkpoint), ranks.rank)
        with joined(None) as ranks:  # No rank ends the job before the result is ready.
            fitted = _fit(plan, *tables)
            pieces = [] if ranks.rank else list(to_pieces(fitted))
    except Exception as error:
        pieces = list(to_pieces(Failure(_portable(error))))
    pipe.send(pieces)
    library().Finalize()


def _portable(error: Exception) -> Exception:
    try:
        next(from_pieces(to_pieces(error)))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def _fit(plan: Plan, X: Any, y: Any, sample_weight: Any) -> Fitted:
    model = plan.estimator
    np.random.seed(plan.global_seed)  # noqa: NPY002 (this process is a fork for one fit)
    with task_threads(), warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("default")
        # Spark has divided the machine's cores already, and MPI would divide them again.
        lent = replace_params(model, n_jobs=thread_count(model.n_jobs))
        mpi.fit(
            model,
            X,
            y,
            sample_weight=sample_weight,
            checkpoint=plan.checkpoint,
            checkpoint_every=plan.checkpoint_every,
        )
    parameters = model.get_params(deep=False) | lent
    attributes = {
        name: value[:0].copy() if name in _OWN_ROWS_ATTRIBUTES else value
        for name, value in vars(model).items()
        if name not in parameters
    }
    return Fitted(attributes, parameters.get("random_state"), [each.message for each in raised])
