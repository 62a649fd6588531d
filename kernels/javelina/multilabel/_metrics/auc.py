"""Exact areas under the ROC and precision-recall curves, from the scores of a few rows at a time.

The area is the fraction of (positive, negative) pairs that are in order, ties counting half: the
Mann-Whitney U statistic over the number of pairs. Only the positives' scores are kept. All scores
are then met in runs (labels x rows, NaN where the label is unknown), each sorted by NumPy's
vectorised sort and counted against the positives. The counts are integers, so they do not depend
on how rows were cut into runs. A label's precision-recall curve follows in the same way from how
many scores reach each of its positives.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, read_only
from javelina.multilabel._metrics.names import PRECISION_AREAS
from javelina.multilabel._metrics.row_sums import count_labels
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd.machine import lowest_bit, read, write

RUN_CELLS = 1 << 20  # Sorting so many takes about 10 ms.
_TILE = 16  # So many rows are transposed together, so that whole cache lines are written.
_WINDOW = 32  # One step of a search compares so many sorted scores at once.
_RECALL_STEPS = 9  # MULAN interpolates precision at ten recalls, from 0 to 1.


class Areas(NamedTuple):
    """Which ones are wanted: the pooled ROC area, each label's, each label's average precision."""

    micro: bool = False
    macro: bool = False
    precision: bool = False


@kernel
def fill_run(truth: LabelSets, rows: Array, scores: Array, run: Array, first: int) -> None:
    """Write a block of scores (rows x labels) into the columns of `run` from `first` on."""
    n_labels, width = run.shape
    for start in range(0, len(rows), _TILE):
        stop = min(start + _TILE, len(rows))
        for label in range(n_labels):
            for i in range(start, stop):
                write(run, label * width + first + i, read(scores, i * n_labels + label))
    for i, row in enumerate(rows):
        for position in range(truth.unknown_offsets[row], truth.unknown_offsets[row + 1]):
            run[truth.unknown_labels[position], first + i] = np.nan


@kernel
def gather_positives(
    truth: LabelSets, rows: Array, scores: Array, steps: tuple[int, int], ends: Array, out: Array
) -> None:
    """Append each positive's score to its label's part of `out`, and advance `ends`.

    `steps` are the distances in `scores` from one row to the next, and from label to label.
    """
    for i, row in enumerate(rows):
        for position in range(truth.positive_offsets[row], truth.positive_offsets[row + 1]):
            label = read(truth.positive_labels, position)
            out[ends[label]] = read(scores, i * steps[0] + label * steps[1])
            ends[label] += 1


@inline
def _passes(entry: float, value: float, or_equal: bool) -> bool:
    return entry <= value if or_equal else entry < value


@inline
def _gallop(values: Array, at: int, stop: int, value: float, or_equal: bool) -> int:
    """The first position from `at` on whose entry is not below `value` (or equal to it)."""
    step = _WINDOW
    while at + step <= stop and _passes(read(values, at + step - 1), value, or_equal):
        at += step
        step *= 2
    while step > _WINDOW:
        step >>= 1
        if at + step <= stop and _passes(read(values, at + step - 1), value, or_equal):
            at += step
    # One vector comparison, where the last steps of a search would each be a coin toss.
    window = simd.load_first(values, at, stop - at, _WINDOW)
    passed = simd.to_bits(window <= value) if or_equal else simd.to_bits(window < value)
    return int(min(at + lowest_bit(~passed), stop))


@inline
def _twice_below(few: Array, first: int, last: int, many: Array, start: int, stop: int) -> int:
    total, below, not_above = 0, start, start
    for position in range(first, last):
        value = read(few, position)
        below = _gallop(many, below, stop, value, False)
        not_above = max(not_above, below)
        if not_above < stop and read(many, not_above) == value:
            not_above = _gallop(many, not_above, stop, value, True)
        total += below + not_above - 2 * start
    return total


@kernel
def count_wins(positives: Array, offsets: Array, others: Array, wins: Array) -> None:
    """Add to `wins[j]` two for each pair in which a positive beats another score, one for a tie.

    The pairs are of `positives[offsets[j]:offsets[j + 1]]` and the row `others[j]`. Both must
    ascend; a row of `others` may end in NaNs, which are left out. All arrays are C-contiguous,
    the scores have one float dtype, and `offsets` and `wins` are int64. Nothing is checked.
    """
    n_sets, width = others.shape
    for j in range(n_sets):
        first, last = offsets[j], offsets[j + 1]
        start = j * width
        stop = _gallop(others, start, start + width, np.inf, True)
        if last - first <= stop - start:
            wins[j] += _twice_below(positives, first, last, others, start, stop)
        else:
            losses = _twice_below(others, start, stop, positives, first, last)
            wins[j] += 2 * (last - first) * (stop - start) - losses


@kernel
def _count_at_least(positives: Array, offsets: Array, others: Array, counts: Array) -> None:
    """Add to each positive's count the scores that reach it. The rest is as in `count_wins`."""
    n_sets, width = others.shape
    for j in range(n_sets):
        below = j * width
        stop = _gallop(others, below, below + width, np.inf, True)
        for position in range(offsets[j], offsets[j + 1]):
            below = _gallop(others, below, stop, read(positives, position), False)
            counts[position] += stop - below


def _average_precisions(positives: Array, at_least: Array) -> tuple[float, float]:
    """One label's, plain and interpolated. `positives` ascends; ties share their worst rank."""
    count = len(positives)
    precision = (count - np.searchsorted(positives, positives)) / at_least
    best_further_on = np.maximum.accumulate(precision)
    recalled = np.maximum(1, -(-np.arange(_RECALL_STEPS + 1) * count // _RECALL_STEPS))
    return precision.mean(), best_further_on[count - recalled].mean()


def label_counts(truth: LabelSets, rows: Array) -> tuple[Array, Array, int]:
    """Over `rows`: each label's positives and known entries, and the rows with a known label."""
    positives, unknowns = np.zeros((2, truth.n_labels), np.int64)
    informative = count_labels(truth, rows, positives, unknowns)
    return positives, len(rows) - unknowns, informative


class Positives:
    """The positives' scores: `add` them all, `sort`, then `count` each run, then take the areas."""

    def __init__(self, counts: Array, known: Array, dtype: np.dtype[Any], wanted: Areas) -> None:
        self._counts, self._known = counts, known
        self._wanted = wanted
        self.dtype = dtype
        self._offsets = np.concatenate([[0], np.cumsum(counts)])
        self._ends = self._offsets[:-1].copy()
        self._by_label = self._pooled = np.empty(self._offsets[-1], dtype)
        self._at_least = np.zeros(self._offsets[-1] * wanted.precision, np.int64)
        self._wins = np.zeros(len(counts), np.int64)
        self._pooled_wins = 0  # This count can pass 64 bits.
        self._lock = threading.Lock()

    def add(self, truth: LabelSets, rows: Array, scores: Array, *, is_run: bool) -> None:
        steps = (1, len(rows)) if is_run else (truth.n_labels, 1)
        gather_positives(truth, rows, read_only(scores), steps, self._ends, self._by_label)

    def sort(self) -> None:
        if self._wanted.micro:
            self._pooled = np.sort(self._by_label)
        if self._wanted.macro or self._wanted.precision:
            for label in np.flatnonzero(self._counts > 1):
                self._by_label[self._offsets[label] : self._offsets[label + 1]].sort()

    def count(self, run: Array) -> None:
        """Add the positives' wins over a run, from any thread. Leaves the run in another order."""
        wins = np.zeros(len(run) + 1, np.int64)
        if self._wanted.macro or self._wanted.precision:
            run.sort(axis=1)
            count_wins(self._by_label, self._offsets, run, wins[:-1])
        if self._wanted.precision:
            with self._lock:
                _count_at_least(self._by_label, self._offsets, run, self._at_least)
        if self._wanted.micro:
            pool = run.reshape(1, -1)
            pool.sort(axis=1)
            count_wins(self._pooled, self._offsets[[0, -1]], pool, wins[-1:])
        with self._lock:
            self._wins += wins[:-1]
            self._pooled_wins += int(wins[-1])

    def areas(self) -> tuple[Array, float]:
        """Each label's area and the pooled one: NaN without a positive or without a negative."""
        # The runs held the positives too, which win p * p times among themselves.
        counts, known, total = self._counts, self._known, int(self._counts.sum())
        with np.errstate(invalid="ignore", divide="ignore"):
            by_label = (self._wins - counts * counts) / (2 * counts * (known - counts))
        pairs = total * (int(known.sum()) - total)
        return by_label, (self._pooled_wins - total * total) / (2 * pairs) if pairs else np.nan

    def figures(self) -> dict[str, float]:
        """The measures, which mean nothing unless they were wanted."""
        by_label, pooled = self.areas()
        defined = by_label[(self._counts > 0) & (self._counts < self._known)]
        figures = {"micro_auc": pooled, "macro_auc": defined.mean() if len(defined) else np.nan}
        present = np.flatnonzero(self._counts)
        if not (self._wanted.precision and len(present)):
            return figures | dict.fromkeys(PRECISION_AREAS, np.nan)
        parts = (slice(self._offsets[label], self._offsets[label + 1]) for label in present)
        each = np.array(
            [_average_precisions(self._by_label[own], self._at_least[own]) for own in parts]
        )
        means = np.column_stack([each.mean(axis=0), np.exp(np.log(each).mean(axis=0))])
        return figures | dict(zip(PRECISION_AREAS, means.ravel(), strict=True))


def count_pairs(truth: LabelSets, scores: Array, team: Team, wanted: Areas) -> Positives:
    """With all runs counted, for a C-ordered matrix of scores that holds no NaN."""
    rows, scores = np.arange(len(scores)), read_only(scores)
    positives = Positives(*label_counts(truth, rows)[:2], scores.dtype, wanted)
    positives.add(truth, rows, scores, is_run=False)
    positives.sort()
    height = max(1, RUN_CELLS // truth.n_labels)

    def count(start: int) -> None:
        block = slice(start, start + height)
        run = np.empty(scores[block].shape[::-1], scores.dtype)
        fill_run(truth, rows[block], scores[block], run, 0)
        positives.count(run)

    team.map(count, range(0, len(rows), height))
    return positives


def checked_scores(scores: object, shape: tuple[int, int], name: str) -> Array:
    """A C-ordered float matrix without NaN. Infinite scores have an order, so they may stay."""
    array = np.asarray(scores)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be a dense matrix of real numbers, with one for each label.")
    if array.shape != shape:
        raise ValueError(f"{name} must have the labels' shape {shape}, but has {array.shape}.")
    array = np.require(array, np.float32 if array.dtype == np.float32 else np.float64, ["C", "A"])
    if array.size and np.isnan(array.min()):
        raise ValueError(f"{name} contains NaN; every label needs a score.")
    return read_only(array)
