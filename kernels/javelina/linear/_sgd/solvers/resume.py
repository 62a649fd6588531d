"""Starting a descent from given coefficients, or from where an earlier one stopped."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.linear._narrowing import Narrowing
from javelina.linear._preconditioner import Preconditioner
from javelina.linear._sgd.kernels.optimizer_state import (
    APPLIED_PENALTY,
    CUMULATIVE_PENALTY,
    INTERCEPT,
    INTERCEPT_SUM,
    N_AVERAGED,
    NEVER,
    STEP,
    WEIGHTS,
)
from javelina.linear._sgd.solvers.run import Run

_VECTORS = ("l1_paid", "last", "sum", "lead")  # the keys of a progress that have an entry a column


class Start(NamedTuple):
    """Where a descent begins, in the caller's columns. `progress` has a `progress_of` a problem."""

    coef: Array | None
    intercept: Array | None
    progress: Sequence[dict[str, Any]] = ()
    moments: dict[str, Any] | None = None  # in `partial_fit`, what `Automatic` has stored

    def used_columns(self, width: int) -> Iterator[Array]:
        """Masks and lists of numbers, which together hold each column that has any state."""
        for row in () if self.coef is None else self.coef:
            yield row != 0
        if self.moments and self.moments["columns"] is None:
            yield self.moments["features"]["nonzeros"][0] != 0
        marked = None
        for progress in (*self.progress, self.moments or {}):
            if progress.get("columns") is not None:
                if progress["columns"] is marked:
                    continue
                marked = progress["columns"]
                yield marked
            else:
                yield from (progress[key][:width] != 0 for key in _VECTORS if key in progress)


def checked_start(coef: Any, intercept: Any, n_problems: int, n_features: int) -> Start:
    return Start(
        None if coef is None else _shaped(coef, (n_problems, n_features), "coef"),
        None if intercept is None else _shaped(intercept, (n_problems,), "intercept"),
    )


def _shaped(given: Any, shape: tuple[int, ...], name: str) -> Array:
    """Floats are not copied, since they may be very wide."""
    is_float = isinstance(given, np.ndarray) and given.dtype.kind == "f"
    values: Array = np.array(given, None if is_float else np.float64, copy=None, ndmin=len(shape))
    if values.shape != shape:
        raise ValueError(
            f"The starting {name} ({name}_init, or {name}_ of the earlier fit) has shape "
            f"{np.shape(given)}, but this data needs {shape}."
        )
    return values


def _finite(values: Any, name: str) -> Any:
    if not np.isfinite(values).all():
        raise ValueError(f"The starting {name} ({name}_init) contains NaN or infinity.")
    return values


def start_from(
    runs: list[Run],
    start: Start,
    narrowing: Narrowing,
    preconditioner: Preconditioner | None,
    *,
    is_adaptive: bool,
) -> None:
    def fill(buffer: Array, weights: Array, intercept: float) -> float:
        """Write a model's weights as the solver has them, and return its intercept likewise."""
        if preconditioner is not None:
            weights, intercept = preconditioner.inward(weights, float(intercept))
        buffer[: len(weights)] = weights
        return intercept

    # All problems have the same columns in use.
    narrowed = narrowing.narrower(start.progress[0].get("columns") if start.progress else None)
    for index, run in enumerate(runs):
        state = run.state
        if start.intercept is not None:
            state[INTERCEPT] = _finite(start.intercept[index], "intercept")
        if start.coef is not None:
            weights = _finite(narrowing.narrowed(start.coef[index]), "coef")
            state[INTERCEPT] = fill(run.buffers[WEIGHTS], weights, state[INTERCEPT])
            run.coef[:], run.intercept = run.buffers[WEIGHTS], float(state[INTERCEPT])
        if not start.progress:
            continue
        progress = start.progress[index]
        state[STEP] = progress["step"]
        if is_adaptive and "lowered_rate" in progress:
            run.hyper = run.hyper._replace(rate=progress["lowered_rate"])
            run.is_rate_lowered = True
        if "l1_paid" in progress:
            state[CUMULATIVE_PENALTY] = progress["l1_owed"]
            paid = narrowed(progress["l1_paid"])
            run.buffers[APPLIED_PENALTY, : len(paid)] = paid
        if "lead" in progress:
            lead = progress["lead"]
            state[INTERCEPT] += fill(run.buffers[WEIGHTS], narrowed(lead[:-1]), lead[-1])
            run.buffers[WEIGHTS] += run.coef
        if "sum" in progress and run.hyper.average_from != NEVER:
            last, sums = progress["last"], progress["sum"]
            state[INTERCEPT] = fill(run.buffers[WEIGHTS], narrowed(last[:-1]), last[-1])
            state[INTERCEPT_SUM] = fill(run.weight_sums, narrowed(sums[:-1]), sums[-1])
            state[N_AVERAGED] = progress["count"]


def progress_of(
    run: Run,
    narrowing: Narrowing,
    preconditioner: Preconditioner | None,
    is_averaging: bool,
    has_lead: bool,
) -> dict[str, Any]:
    """What `partial_fit` needs beside `coef_` and `intercept_`. Stored models hold these keys."""
    state = run.state.tolist()
    n_features = narrowing.width if narrowing.columns is None else len(narrowing.columns)
    progress: dict[str, Any] = {"step": state[STEP]}
    if run.is_rate_lowered:
        progress["lowered_rate"] = run.hyper.rate
    if run.hyper.l1:
        progress["l1_owed"] = state[CUMULATIVE_PENALTY]
        progress["l1_paid"] = run.buffers[APPLIED_PENALTY, :n_features].copy()
    if is_averaging and state[N_AVERAGED]:
        progress["last"] = np.append(run.buffers[WEIGHTS, :n_features], state[INTERCEPT])
        progress["sum"] = np.append(run.weight_sums[:n_features], state[INTERCEPT_SUM])
        progress["count"] = state[N_AVERAGED]
    if has_lead:  # it is relative to the fitted model, which the caller may edit between batches
        lead = progress["lead"] = np.empty(n_features + 1)
        lead[:-1] = run.buffers[WEIGHTS, :n_features] - run.coef[:n_features]
        lead[-1] = state[INTERCEPT] - run.intercept
    if preconditioner is not None:
        for key in progress.keys() & {"last", "sum", "lead"}:
            progress[key] = preconditioner.outward(progress[key])
    if narrowing.columns is not None and any(key in progress for key in _VECTORS):
        progress["columns"] = narrowing.columns
    return progress
