"""Fitting regularised linear models: the one way from a table and its targets to their weights."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from javelina._data.rows import Array, Matrix, stored_entries
from javelina.linear._exact.solve import Outcome, Settings, blocks_at_once, solve, warm_start
from javelina.linear._exact.table import Table
from javelina.linear._exact.targets import Classes, Targets
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.progress import progress
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import INLINE_WORK

Kept = TypeVar("Kept")


class LinearFit(NamedTuple):
    """Each array has an element or a row an output."""

    coef: Array
    intercept: Array
    n_iter: Array
    unconverged: Array
    outcome: Outcome


class BlockFit(NamedTuple):
    """The models of some outputs, as their solver left them."""

    labels: Array  # These are the outputs' numbers.
    columns: Array | None  # `coef` covers these columns of `X`, which ascend, or all if None.
    coef: Array  # (outputs, columns). It may be float32, and is seldom contiguous.
    intercept: Array
    n_iter: Array
    unconverged: Array

    def write_to(self, coef: Array, intercept: Array) -> None:
        where = self.labels if self.columns is None else np.ix_(self.labels, self.columns)
        coef[where], intercept[self.labels] = self.coef, self.intercept


class Start(NamedTuple):
    """A model near the optimum, for a warm start."""

    coef: Array
    intercept: Array


def fit_blocks(
    X: Matrix,
    targets: Targets,
    settings: Settings,
    finish: Callable[[BlockFit], Kept],
    *,
    sample_weight: Array | None = None,
    rows: Array | None = None,
    start: Start | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> tuple[list[Kept], Outcome]:
    """A model for each output of `targets`, on the given `rows` of a checked `X`.

    `finish` runs in each block's own task, and only what it returns outlives the block.
    """
    table = Table(X, targets, settings, sample_weight, rows, n_jobs)
    groups, is_multinomial = table.groups, isinstance(targets, Classes)
    is_small = len(groups) > 1 and stored_entries(X) * len(groups) < INLINE_WORK // 4

    def fit_group(group: Array) -> tuple[Kept, Outcome]:
        problem, state = table.set_up(group)
        if start is not None:
            models = table.solvers_models(start.coef[group], start.intercept[group])
            warm_start(problem, state, table.settings, models, n_jobs)
        with progress(None, "Newton steps", verbose * is_multinomial) as advance:
            control = settings.control(n_jobs)._replace(on_step=advance)
            outcome = solve(problem, state, settings.C, control, len(group))
        lanes = np.zeros_like(group) if is_multinomial else slice(len(group))
        coef, intercept = table.callers_models(state, len(group))
        progress_made = state.n_iter[lanes], state.active[lanes]
        return finish(BlockFit(group, table.columns, coef, intercept, *progress_made)), outcome

    results = run_tasks(
        fit_group,
        groups,
        n_jobs=1 if is_small else n_jobs,
        most_at_once=blocks_at_once(X, targets.n_outputs, settings, n_jobs),
        uses_blas=False,
        verbose=verbose * (not is_multinomial),
        label="label blocks",
    )
    return [kept for kept, _ in results], Outcome.total([one for _, one in results])


def fit(X: Matrix, targets: Targets, settings: Settings, **options: Any) -> LinearFit:
    """`fit_blocks` with its `options`, and all the weights in one dense float64 array."""
    n_models, width = targets.n_outputs, X.shape[1]
    require_memory(
        n_models * (8 * width + 4 * min(width, stored_entries(X))),  # The solvers hold a copy.
        f"Fitting {n_models:,} linear models of {width:,} features",
        "Use BinaryRelevance(prune='auto'), which keeps only the large weights, or LabelTree.",
    )
    blocks, outcome = fit_blocks(X, targets, settings, lambda block: block, **options)
    coef, intercept = np.zeros((n_models, width)), np.empty(n_models)
    n_iter, unconverged = np.empty(n_models, np.int32), np.empty(n_models, bool)
    for block in blocks:
        block.write_to(coef, intercept)
        n_iter[block.labels], unconverged[block.labels] = block.n_iter, block.unconverged
    return LinearFit(coef, intercept, n_iter, unconverged, outcome)
