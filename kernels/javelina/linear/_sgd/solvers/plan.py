"""Where a descent begins, and how its runs become the caller's model and can be taken up again."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.linear._narrowing import Narrowing
from javelina.linear._preconditioner import BYTES_PER_COLUMN
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sgd.solvers.automatic import Automatic
from javelina.linear._sgd.solvers.run import Run
from javelina.linear._sgd.solvers.scale import Scale
from javelina.linear._sharded import RowProblem, model_dtype
from javelina.runtime.memory import aligned_zeros, require_memory, round_up
from javelina.runtime.parallel.shards import Shards
from javelina.runtime.simd import LANES

_VECTORS = ("l1_paid", "last", "sum", "lead")  # These keys of a progress have an entry a column.


class Start(NamedTuple):
    """Where a descent begins, in the caller's columns. `progress` has a `progress_of` a problem."""

    coef: Array | None
    intercept: Array | None
    progress: Sequence[dict[str, Any]] = ()
    moments: dict[str, Any] | None = None  # In `partial_fit`, it is what `Automatic` has stored.

    @classmethod
    def of(cls, coef: Any, intercept: Any, shape: tuple[int, int], *rest: Any) -> "Start":
        coef = _checked(coef, shape, "coef")
        return cls(coef, _checked(intercept, shape[:1], "intercept"), *rest)

    def used_columns(self, width: int) -> Iterator[Array]:
        """Masks and lists of numbers, which together hold each column that has any state."""
        for row in () if self.coef is None else self.coef:
            yield row != 0
        if self.moments and self.moments["columns"] is None:
            yield self.moments["features"]["nonzeros"][0] != 0
        for own in (*self.progress[:1], self.moments or {}):  # All problems use the same columns.
            if own.get("columns") is not None:
                yield own["columns"]
        for own in self.progress:
            yield from (
                own[key][:width] != 0 for key in _VECTORS if key in own and "columns" not in own
            )


def _checked(given: Any, shape: tuple[int, ...], name: str) -> Array | None:
    """Floats are not copied, since they may be very wide."""
    if given is None:
        return None
    is_float = isinstance(given, np.ndarray) and given.dtype.kind == "f"
    values: Array = np.array(given, None if is_float else np.float64, copy=None, ndmin=len(shape))
    if values.shape != shape:
        raise ValueError(
            f"The starting {name} ({name}_init, or {name}_ of the earlier fit) has shape "
            f"{np.shape(given)}, but this data needs {shape}."
        )
    return values


class Plan:
    """`schedule` is a name that `learning_rate` takes."""

    def __init__(
        self,
        shards: Shards,
        problems: list[RowProblem],
        hyper: opt.Hyperparameters,
        schedule: str,
        start: Start,
        narrowing: Narrowing,
    ) -> None:
        self.problems, self.start, self.narrowing = problems, start, narrowing
        self.n_features, self.dtype = shards.n_features, model_dtype(shards)
        self._hyper, self._is_adaptive = hyper, schedule == "adaptive"
        # Three buffers, the run's `coef` and a float64 sum, to which a stream adds three vectors.
        each = 4 * self.dtype.itemsize + (8 if start.moments is None else 32)
        needed = len(problems) * (each * self.n_features + narrowing.width * self.dtype.itemsize)
        needed += (schedule == "auto") * BYTES_PER_COLUMN * self.n_features
        require_memory(needed, "SGD", "Use fewer features or classes.")
        self.scale: Scale | Automatic
        if schedule == "auto":
            self.scale = Automatic(shards, hyper, problems, narrowing, start.moments)
        else:
            self.scale = Scale(shards, hyper.loss, is_capped=schedule != "constant")

    def new_runs(self) -> list[Run]:
        # One allocation gets huge pages, which spare a wide model many faults and TLB misses.
        shape = len(self.problems), opt.N_BUFFERS, round_up(self.n_features, LANES)
        runs, (coef, intercept, progress, _) = [], self.start
        from_caller = self.narrowing.narrower(None)
        narrowed = self.narrowing.narrower(progress[0].get("columns") if progress else None)
        for index, buffers in enumerate(aligned_zeros(shape, self.dtype)):
            problem = self.problems[index]
            runs.append(run := Run(problem, *self.scale.adapted(self._hyper, problem), buffers))
            first = self.scale.first_intercept if coef is None else 0.0
            first = first if intercept is None else intercept[index]
            weights = np.empty(0) if coef is None else from_caller(coef[index])
            if not (np.isfinite(first) and np.isfinite(weights).all()):
                raise ValueError("The start (coef_init or intercept_init) has NaN or infinity.")
            if coef is not None:
                first = run.intercept = self._fill(buffers[opt.WEIGHTS], weights, first)
                run.coef[:] = buffers[opt.WEIGHTS]
            run.state[opt.INTERCEPT] = first
            if progress:
                self._resume(run, progress[index], narrowed)
        return runs

    def _fill(self, buffer: Array, weights: Array, intercept: float) -> float:
        """Write a model's weights as the solver has them, and return its intercept likewise."""
        if self.scale.entry is not None:
            weights, intercept = self.scale.entry.inward(weights, float(intercept))
        buffer[: len(weights)] = weights
        return float(intercept)

    def _resume(self, run: Run, progress: dict[str, Any], narrowed: Any) -> None:
        def fill(buffer: Array, key: str) -> float:
            return self._fill(buffer, narrowed(progress[key][:-1]), progress[key][-1])

        state, weights = run.state, run.buffers[opt.WEIGHTS]
        state[opt.STEP] = progress["step"]
        if self._is_adaptive and "lowered_rate" in progress:
            run.hyper = run.hyper._replace(rate=progress["lowered_rate"])
            run.is_rate_lowered = True
        if "l1_paid" in progress:
            state[opt.CUMULATIVE_PENALTY] = progress["l1_owed"]
            paid = narrowed(progress["l1_paid"])
            run.buffers[opt.APPLIED_PENALTY, : len(paid)] = paid
        if "lead" in progress:
            state[opt.INTERCEPT] += fill(weights, "lead")
            weights += run.coef
        if "sum" in progress and run.hyper.average_from != opt.NEVER:
            state[opt.INTERCEPT] = fill(weights, "last")
            state[opt.INTERCEPT_SUM] = fill(run.weight_sums, "sum")
            state[opt.N_AVERAGED] = progress["count"]

    def fitted(self, runs: Iterable[Run]) -> tuple[Array, Array]:
        """The caller's coefficients and intercepts."""
        models = [run.model(self.scale.preconditioner) for run in runs]
        if isinstance(self.scale, Automatic):
            models = self.scale.settled(models)
        coef = self.narrowing.widened([model.coef for model in models], self.dtype)
        return coef, np.array([model.intercept for model in models], self.dtype)

    def progress_of(self, run: Run, has_lead: bool) -> dict[str, Any]:
        """What `partial_fit` needs beside the fitted model. Stored models hold these keys."""

        def outward(weights: Array, intercept: float) -> Array:
            if self.scale.preconditioner is not None:
                weights, intercept = self.scale.preconditioner.outward(weights, intercept)
            return np.append(self.narrowing.trimmed(weights), intercept)

        state, weights = run.state.tolist(), run.buffers[opt.WEIGHTS]
        progress: dict[str, Any] = {"step": state[opt.STEP]}
        if run.is_rate_lowered:
            progress["lowered_rate"] = run.hyper.rate
        if run.hyper.l1:
            progress["l1_owed"] = state[opt.CUMULATIVE_PENALTY]
            progress["l1_paid"] = self.narrowing.trimmed(run.buffers[opt.APPLIED_PENALTY]).copy()
        if self._hyper.average_from != opt.NEVER and state[opt.N_AVERAGED]:
            progress["last"] = outward(weights, state[opt.INTERCEPT])
            progress["sum"] = outward(run.weight_sums, state[opt.INTERCEPT_SUM])
            progress["count"] = state[opt.N_AVERAGED]
        if has_lead:  # It is relative to the fitted model, which the caller may edit meanwhile.
            progress["lead"] = outward(weights - run.coef, state[opt.INTERCEPT] - run.intercept)
        if self.narrowing.columns is not None and any(key in progress for key in _VECTORS):
            progress["columns"] = self.narrowing.columns
        return progress
