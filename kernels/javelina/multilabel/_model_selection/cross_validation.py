"""Cross-validation with folds in parallel, in bounded memory."""

import math
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv

from javelina._core.public import public
from javelina._core.seeds import seeded
from javelina._core.sklearn_internals import num_samples
from javelina._core.validation import draw_seed
from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array
from javelina.multilabel._interop import with_callers_config
from javelina.multilabel._metrics.names import measure_names
from javelina.multilabel._metrics.propensity import estimated_propensities
from javelina.multilabel._metrics.statistics import Measures
from javelina.multilabel._model_selection import predictions
from javelina.multilabel._model_selection.fold_models import FoldModels, fold_models
from javelina.multilabel._model_selection.fold_scoring import Scoring, score_fold
from javelina.multilabel._model_selection.folds import IterativeStratifiedKFold, indexable_rows
from javelina.multilabel._tags import are_tags
from javelina.multilabel._targets import MultiLabelMixin, check_label_matrix, positive_pattern
from javelina.multilabel._top_k import final_estimator, gives_scores
from javelina.runtime.limits import available_memory
from javelina.runtime.memory import format_bytes, require_memory
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import thread_budget, thread_count

_WAVE_BYTES = 16 << 20  # Row lists may take this much, or what one pass over the rows needs.
_SPLITTER_ROW_BYTES = 34  # A scikit-learn splitter that has paused holds masks and row lists.


@public("javelina.multilabel")
class CrossValidationResult(dict[str, Array]):
    """A dict from each measure to an array of one value a fold. It prints as a table.

    Attributes
    ----------
    spilled_bytes : int
        The scores that were written to `spill_dir`, over all folds.
    """

    spilled_bytes: int = 0

    def to_frame(self) -> Any:
        """A pandas frame with a row for each fold and a column for each measure."""
        import pandas as pd  # noqa: PLC0415 - not a dependency

        return pd.DataFrame(self).rename_axis("fold")

    def __repr__(self) -> str:
        width = max(map(len, ["measure", *self]))
        header = "".join(f"{title:>10}" for title in ("mean", "std", "min", "max"))
        lines = [f"{'measure':<{width}}{header}{'folds':>7}"]
        for name, values in self.items():
            defined = values[~np.isnan(values)]
            sample = defined if len(defined) else np.array([np.nan])
            summary = sample.mean(), sample.std(), sample.min(), sample.max()
            cells = "".join(f" {figure:>9.4f}" for figure in summary)
            lines.append(f"{name:<{width}}{cells}{len(defined):>7}")
        return "\n".join(lines)


class _Split(NamedTuple):
    """A fold's rows. `train` is None for all the others in order, which then take no room."""

    train: Array | None
    test: Array

    @property
    def nbytes(self) -> int:
        return self.test.nbytes + (0 if self.train is None else self.train.nbytes)

    def training_rows(self, n_rows: int) -> Array:
        if self.train is not None:
            return self.train
        is_training = np.ones(n_rows, bool)
        is_training[self.test] = False
        return np.flatnonzero(is_training)


def _row_numbers(rows: Any, n_rows: int, part: str) -> Array:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ValueError(f"cv gave a fold with no {part} rows.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(f"cv must give {part} rows as integers from 0 to {n_rows - 1}.")
    return np.require(rows, np.int64, ["C", "A", "W"])


def _compact(train: Any, test: Any, n_rows: int) -> _Split:
    train = _row_numbers(train, n_rows, "training")
    split = _Split(None, _row_numbers(test, n_rows, "test").copy())  # A view pins its base.
    is_rest = np.array_equal(train, split.training_rows(n_rows))
    return split if is_rest else split._replace(train=train.copy())


def _waves(pairs: Iterable[Any], n_rows: int, room: float) -> Iterator[tuple[list[_Split], bool]]:
    """Lists of folds whose rows just pass `room` bytes, and whether the splitter has more."""
    wave, size = [], 0
    for train, test in pairs:
        wave.append(_compact(train, test, n_rows))
        del train, test
        size += wave[-1].nbytes
        if size > room:
            yield wave, True
            wave.clear()
            size = 0
    if wave:
        yield wave, False


def _pairs(cv: Any, X: Any, Y: Any, groups: Any, labels: LabelSets) -> Iterable[Any]:
    if isinstance(cv, Integral):
        cv = KFold(cv) if groups is None else GroupKFold(cv)
    elif isinstance(cv, Iterable) and not hasattr(cv, "split"):
        return cv  # `check_cv` would hold every fold of a generator at once.
    target = labels if type(cv) is IterativeStratifiedKFold else Y
    pairs: Iterable[Any] = check_cv(cv).split(X, target, groups)
    return pairs


def _run_fold(
    models: FoldModels, scoring: Scoring, room: float, split: _Split
) -> tuple[dict[str, float], int]:
    predict = models.fit(split.training_rows(scoring.truth.n_rows), split.test, room)
    spare = room - models.model_memory - scoring.least_memory(split.test)
    return score_fold(scoring, predict, split.test, max(0, spare), thread_safe=models.thread_safe)


def _divide_memory(
    models: FoldModels, scoring: Scoring, wave: list[_Split], held: float, limit: float | None
) -> tuple[int, float]:
    """How many folds may run at once, and the bytes that each then has."""
    n_rows = scoring.truth.n_rows
    held += sum(array.nbytes for array in scoring.truth[:4]) + models.shared_memory
    held += sum(split.nbytes for split in wave)
    least = max(
        max(
            models.fit_memory(n_rows - len(test) if train is None else len(train)),
            scoring.least_memory(test),
        )
        for train, test in wave
    )
    if limit is None:
        require_memory(least, "One fold of this cross-validation", "Use fewer rows or features.")
        room = max(least, (available_memory() or sys.maxsize) / 2)
    elif (room := min(limit, sys.maxsize) - held) < least:
        raise MemoryError(
            f"This cross-validation needs about {format_bytes(held + least)} with one fold at a "
            f"time, but memory_limit is {format_bytes(limit)}. Raise memory_limit{models.hint}."
        )
    at_once = max(1, int(min(room / (least + models.model_memory), thread_count(None), len(wave))))
    return at_once, room / at_once


def _measures(estimator: Any, labels: LabelSets, metrics: Any, propensities: Any) -> Measures:
    has_scores = gives_scores(estimator)
    scores_all = not predictions.searches_for_top_k(estimator)
    names = measure_names(
        metrics,
        has_labels=True,
        depth=labels.n_labels * has_scores,
        has_all_scores=has_scores and scores_all,
        has_propensities=propensities is not None,
        has_probabilities=scores_all and hasattr(estimator, "predict_proba"),
    )
    if propensities is None:
        propensities = estimated_propensities(labels)
    measures = Measures(names, labels.n_labels, propensities)
    predictions.require_outputs(estimator, measures)
    return measures


@public("javelina.multilabel")
def cross_validate(
    estimator: Any,
    X: Any,
    Y: Any,
    *,
    cv: Any = 10,
    groups: Any = None,
    metrics: str | Iterable[str] | None = None,
    propensities: Any = None,
    memory_limit: float | None = None,
    spill_dir: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> CrossValidationResult:
    """Fit a clone of `estimator` on each fold's training rows and measure it on the test rows.

    Parameters
    ----------
    estimator : multi-label classifier
        Ours, scikit-learn's, or a `Pipeline` that ends in one. Scores come from its
        `decision_function`, or else its `predict_proba`.
    X : array, sparse matrix, frame or list with one entry a row
    Y : array, sparse matrix or frame of shape (rows, labels), or lists of tag names
        Zeros and ones. NaN is an unknown label, if the estimator can learn from such rows.
    cv : int, splitter, or iterable of (train, test) row numbers, default=10
        An int is scikit-learn's `KFold`, which does not shuffle, or with `groups` its
        `GroupKFold`. `IterativeStratifiedKFold` balances the labels.
    groups : array of shape (rows,), default=None
        Passed to the splitter.
    metrics : str or list of str, default=None
        Names as in `evaluate`. None is the usual ones that the estimator allows, and "all" adds the
        rest. For `LabelTree`, both leave out those that need a score for every label.
    propensities : array of shape (labels,), default=None
        For `psprecision_at_<k>`. If such a measure is named, None is `label_propensities(Y)`.
    memory_limit : int, default=None
        Bytes of working memory beyond the inputs and the fitted models. It bounds the folds that
        run at once, and the scores that wait in memory for the areas under curves. The
        figures do not depend on it. A limit too low for one fold raises `MemoryError`.
    spill_dir : path, default=None
        The folder for scores that do not fit; None is the system's temporary folder. Files are
        removed when their fold ends, however it ends.
    n_jobs : int, default=None
        Threads for the folds and the estimators inside them together. None is every core.
    verbose : int, default=0
        Show a progress bar over the folds.

    Returns
    -------
    CrossValidationResult
        A dict from each measure to an array of one value a fold, with `to_frame()`.
    """
    if memory_limit is not None and not (isinstance(memory_limit, Real) and memory_limit > 0):
        raise ValueError(f"memory_limit must be a positive number of bytes, got {memory_limit!r}.")
    if spill_dir is not None and not os.path.isdir(spill_dir):
        raise ValueError(f"spill_dir must be an existing folder, got {os.fspath(spill_dir)!r}.")
    folder = None if spill_dir is None else os.path.abspath(spill_dir)
    with thread_budget(thread_count(n_jobs)):
        X = indexable_rows(X, "X")
        labels, _ = check_label_matrix(Y, num_samples(X), estimator)
        if are_tags(Y):  # All folds get the same columns. Others' estimators may need them dense.
            Y = positive_pattern(labels).astype(np.int32)
            Y = Y if isinstance(final_estimator(estimator), MultiLabelMixin) else Y.toarray()
        measures = _measures(estimator, labels, metrics, propensities)
        pairs = _pairs(cv, X, Y, groups, labels)
        models = fold_models(seeded(estimator, partial(draw_seed, None)), X, Y, labels, measures)
        depth = predictions.list_depth(estimator, measures, labels)
        scoring = Scoring(labels, measures, models.row_bytes, folder, depth)

        folds = []
        wave_room = max(8 * labels.n_rows, min(_WAVE_BYTES, (memory_limit or math.inf) / 16))
        for wave, has_more in _waves(pairs, labels.n_rows, wave_room):
            held = has_more * _SPLITTER_ROW_BYTES * labels.n_rows
            at_once, room = _divide_memory(models, scoring, wave, held, memory_limit)
            work = with_callers_config(partial(_run_fold, models, scoring, room))
            folds += run_tasks(
                work, wave, n_jobs=n_jobs, most_at_once=at_once, verbose=verbose, label="folds"
            )
    if not folds:
        raise ValueError("cv gave no folds.")
    result = CrossValidationResult(
        {name: np.array([figures[name] for figures, _ in folds]) for name in measures.names}
    )
    result.spilled_bytes = sum(spilled for _, spilled in folds)
    return result
