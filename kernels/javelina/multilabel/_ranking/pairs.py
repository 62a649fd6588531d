"""Fitting one model for each pair of labels, on lists of rows."""

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix, stored_entries
from javelina.multilabel._interop import with_callers_config
from javelina.multilabel._learners.protocol import Adapter, PairModel
from javelina.multilabel._one_sided import settle
from javelina.multilabel._targets import rows_by_label
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import INLINE_WORK, stop_if_cancelled

_PAIRS_PER_TASK = 16  # A task's pairs have the same first label, and so one target.
_AMPLE_SIDE = 30  # A side with this many rows needs no more.


def fit_pairs(
    adapter: Adapter,
    X: Matrix,
    labels: LabelSets,
    weights: Array | None,
    n_jobs: int | None,
    verbose: int,
) -> list[PairModel]:
    """A pair learns from the rows that have exactly one of its labels and know both.

    If that leaves a side few of its rows, the pair's unknowns count as absent. With a fifth of `Y`
    known, only one row in 25 knows both labels, and such pairs would vote at random.
    """
    labels = settle(labels, weights).labels
    n_labels = labels.n_labels
    present, unknown = (
        lists if weights is None else [rows[weights[rows] > 0] for rows in lists]
        for lists in rows_by_label(labels)
    )
    fit_together = adapter.pairs_fitter(X, weights)

    def pair_rows(first: int, second: int, has_first: Array) -> Array:
        rows = either = np.setxor1d(present[first], present[second], assume_unique=True)
        for missing in (unknown[first], unknown[second]):
            if len(missing):
                rows = np.setdiff1d(rows, missing, assume_unique=True)
        if rows is either:
            return rows
        kept, sides = (np.bincount(has_first[some], minlength=2) for some in (rows, either))
        return rows if (kept >= np.minimum(sides / 2, _AMPLE_SIDE)).all() else either

    standing = [(len(own), -len(gaps)) for own, gaps in zip(present, unknown, strict=True)]

    def fit_some(task: tuple[int, range]) -> list[PairModel]:
        first, seconds = task
        has_first = np.zeros(labels.n_rows, np.int8)
        has_first[present[first]] = 1
        models: dict[int, PairModel] = {}
        contested: dict[int, Array] = {}
        for second in seconds:
            stop_if_cancelled()
            rows = pair_rows(first, second, has_first)
            wins = np.count_nonzero(has_first[rows])
            if not len(rows):
                models[second] = standing[first] >= standing[second]
            elif wins in (0, len(rows)):
                models[second] = bool(wins)
            else:
                contested[second] = rows
        if contested:
            fitted = fit_together(has_first, list(contested.values()))
            models.update(zip(contested, fitted, strict=True))
        return [models[second] for second in seconds]

    tasks = [
        (first, range(start, min(start + _PAIRS_PER_TASK, n_labels)))
        for first in range(n_labels)
        for start in range(first + 1, n_labels, _PAIRS_PER_TASK)
    ]
    costs = [sum(len(present[a]) + len(present[b]) for b in others) for a, others in tasks]
    work = sum(costs) * stored_entries(X) / X.shape[0]
    is_small = not adapter.copies_rows and work < INLINE_WORK
    fitted = run_tasks(
        with_callers_config(fit_some),
        tasks,
        costs=costs,
        n_jobs=1 if is_small else n_jobs,
        uses_blas=adapter.uses_blas,
        verbose=verbose,
        label="label pairs",
    )
    return [model for models in fitted for model in models]
