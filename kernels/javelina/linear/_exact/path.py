"""Models of growing C on the same rows, each started from the one before."""

import math
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Matrix, stored_entries
from javelina.linear._exact.lbfgs import solver as lbfgs
from javelina.linear._exact.solve import Outcome, Settings, solve
from javelina.linear._exact.table import Table, working_memory
from javelina.linear._exact.targets import Classes, Targets
from javelina.runtime.limits import available_memory
from javelina.runtime.memory import require_memory


class Path(NamedTuple):
    models: Array  # (Cs, outputs, features + 1). The intercept is last.
    n_iter: Array  # (Cs,). Each is the most that any output took.
    outcome: Outcome


def paths_at_once(
    X: Matrix, targets: Targets, settings: list[Settings], n_Cs: int, n_folds: int
) -> int | None:
    """How many paths fit in memory beside all their results. Refuses the job if none does."""
    n_models = n_folds * len(settings) * n_Cs * targets.n_outputs
    results = 2 * 8 * n_models * (X.shape[1] + 1)  # They are held by path, and again gathered.
    each = 12 * stored_entries(X) // n_folds + max(  # A scorer copies the held-out rows.
        working_memory(X, targets.n_outputs, one, isinstance(targets, Classes)) for one in settings
    )
    require_memory(
        results + each,
        f"Cross-validating {n_models:,} linear models of {X.shape[1]:,} features",
        "Try fewer values or folds, or use GridSearchCV, which keeps no coefs_paths_.",
    )
    available = available_memory()
    return None if available is None else max(1, (available - results) // each)


def fit_path(
    X: Matrix,
    targets: Targets,
    settings: Settings,
    Cs: Array,
    *,
    sample_weight: Array | None = None,
    rows: Array | None = None,
    n_jobs: int | None = None,
) -> Path:
    """A model for each of `Cs`, which take the place of `settings.C` and may be in any order."""
    # The rows are set up at the largest C, so that the check for overflow covers them all.
    largest = float(Cs[np.isfinite(Cs)].max(initial=1))
    table = Table(X, targets, settings._replace(C=largest), sample_weight, rows, n_jobs)
    models = np.zeros((len(Cs), targets.n_outputs, X.shape[1] + 1))
    columns = np.arange(X.shape[1]) if table.columns is None else table.columns
    n_iter, outcomes = np.zeros(len(Cs), np.int32), []
    for group in table.groups:
        problem, state = table.set_up(group)
        for index in np.argsort(Cs, kind="stable").tolist():
            C = float(Cs[index])
            state.active, state.n_iter = problem.constant.is_solvable, np.zeros_like(state.n_iter)
            step = problem.rescaled(C / largest if math.isfinite(C) else 1 / table.settings.C)
            outcomes.append(solve(step, state, C, settings.control(n_jobs), len(group)))
            # On long sparse rows, dual descent from nothing beats Newton's method from nearby.
            state.is_warm = not problem.n_classes or lbfgs.suits(problem.block.X)
            coef, models[index, group, -1] = table.callers_models(state, len(group))
            models[index][group[:, np.newaxis], columns] = coef
            n_iter[index] = max(n_iter[index], state.n_iter.max())
    return Path(models, n_iter, Outcome.total(outcomes))
