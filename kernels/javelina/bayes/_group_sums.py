"""Sums of rows by label, for all labels in one read of `X`.

A row is added, in float64, to the total, to each of its positive labels and to each of its
unknown ones. A label's negatives are what is left of the total, and a fold's training rows are
what is left of all rows. Squares are taken about a shift where a column lies far from zero, so
that its variance does not cancel. Other columns keep their zeros, whose sums are exact.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from javelina._data.fitted import misfit, require_array
from javelina._data.label_sets import LabelSets
from javelina._data.rows import (
    Array,
    Matrix,
    Rows,
    SparseMatrix,
    as_rows,
    entry,
    is_dense,
    read_only,
    span,
    stored_entries,
    values,
)
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros, require_memory, round_up
from javelina.runtime.parallel.shards import Part
from javelina.runtime.parallel.team import SHARD_WORK, Team, shard_ranges, stop_if_cancelled
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import prefetch, read, write

_MAX_SAMPLE_ROWS = 64  # The shift is chosen from a sample.
_MIN_SAMPLE_ROWS = 8
_FAR_FROM_ZERO = 16  # A column whose squared mean is so many variances has under 6% zeros.
_WORK_PER_SUM = 16  # A shard must do so much to pay for clearing and merging its own sums.
_MAX_SHARDS = 64
_BLOCK_SIZE = 1 << 17
_PREFETCH_ROWS = 4
_NO_ROWS = read_only(np.empty(0, np.int64))
_NO_WEIGHTS = read_only(np.empty(0))


class SufficientStatistic(NamedTuple):
    """T(x), which is summed: x, x and its square, or whether x exceeds a threshold."""

    squares: bool = False
    threshold: float | None = None


class Sums(NamedTuple):
    """The sufficient statistics of groups of rows.

    Group 0 is all rows; each label's positives follow, then its unknowns if there are any.
    """

    counts: Array  # (groups, 2): the weight, and the number of rows that have weight
    moments: Array  # (groups, 1 or 2, features): sums of `x - shift`, and of its square
    shift: Array  # (features,)

    def stored(self) -> dict[str, Array]:
        """As fitted state. The keys belong to the stored format."""
        return {"tally": self.counts, "moments": self.moments, "shift": self.shift}

    @staticmethod
    def from_stored(stored: Mapping[str, Array]) -> "Sums":
        counts = require_array(stored["tally"], "tally", (None, 2), (np.float64,))
        shift = require_array(stored["shift"], "shift", (None,), (np.float64,))
        shape = len(counts), None, len(shift)
        moments = require_array(stored["moments"], "moments", shape, (np.float64,))
        if moments.shape[1] != 2 and (moments.shape[1] != 1 or shift.any()):
            raise misfit("moments", "must have one power without a shift, or two")
        return Sums(counts, moments, shift)


@inline
def _add_chunk(chunk: Any, weight: float, squares: bool, sums: Array, at: int) -> None:
    weighted = chunk * weight
    simd.store(sums, at, simd.load(sums, at) + weighted)
    if squares:
        at += sums.shape[2]
        simd.store(sums, at, simd.fma(weighted, chunk, simd.load(sums, at)))


@inline
def _add_row(
    X: Rows, row: int, weight: float, shift: Array, threshold: float, sums: Array, group: int
) -> None:
    start, stop = span(X, row)
    squares = sums.shape[1] == 2
    binary = threshold >= 0
    origin = group * sums.shape[1] * sums.shape[2]
    if is_dense(X):
        for column in range(0, stop - start, LANES):
            if start + column + LANES <= stop:
                given = simd.load(values(X), start + column)
            else:
                given = simd.load_first(values(X), start + column, stop - start - column)
            if binary:
                chunk = simd.cast(given > threshold, np.float64)
            else:
                chunk = simd.cast(given, np.float64) - simd.load(shift, column)
            _add_chunk(chunk, weight, squares, sums, origin + column)
    else:
        for position in range(start, stop):
            column, stored = entry(X, start, position)
            value = np.float64(stored > simd.cast(threshold, values(X)) if binary else stored)
            at = origin + column
            write(sums, at, read(sums, at) + weight * value)
            if squares:
                at += sums.shape[2]
                write(sums, at, read(sums, at) + weight * value * value)


@kernel
def _add_rows(
    X: Rows,
    labels: LabelSets,
    weights: Array,
    rows: Array,
    first: int,
    last: int,
    shift: Array,
    threshold: float,
    with_total: bool,
    counts: Array,
    sums: Array,
) -> None:
    """Add `rows[first:last]`, or that range if `rows` is empty. No `weights` means ones.

    `sums` and `shift` are padded to whole vectors. A sparse `X` is not shifted, and a negative
    `threshold` stands for none.
    """
    for index in range(first, last):
        row = read(rows, index) if len(rows) else index
        if index + _PREFETCH_ROWS < len(rows):  # The hardware cannot guess a list's next row.
            start, stop = span(X, read(rows, index + _PREFETCH_ROWS))
            for position in range(start, min(stop, start + 8 * LANES), LANES):
                prefetch(values(X), position)
        weight = read(weights, row) if len(weights) else 1.0
        if weight == 0:
            continue
        positive, unknown = read(labels.positive_offsets, row), read(labels.unknown_offsets, row)
        n_positive = read(labels.positive_offsets, row + 1) - positive
        n_unknown = read(labels.unknown_offsets, row + 1) - unknown
        for step in range(-1 if with_total else 0, n_positive + n_unknown):
            if step < 0:
                group = 0
            elif step < n_positive:
                group = 1 + read(labels.positive_labels, positive + step)
            else:
                label = read(labels.unknown_labels, unknown + step - n_positive)
                group = 1 + labels.n_labels + label
            write(counts, 2 * group, read(counts, 2 * group) + weight)
            write(counts, 2 * group + 1, read(counts, 2 * group + 1) + 1)
            _add_row(X, row, weight, shift, threshold, sums, group)


def far_from_zero(mean: Array, mean_square: Array) -> Array:
    far: Array = mean**2 > _FAR_FROM_ZERO * (mean_square - mean**2)
    return far


def _choose_shift(X: Matrix, weights: Array | None, rows: Array | None) -> Array:
    """Zero, or one of the column's own values, so that a constant column sums to exactly zero."""
    if weights is not None:
        rows = np.flatnonzero(weights) if rows is None else rows[weights[rows] > 0]
    count = X.shape[0] if rows is None else len(rows)
    affordable = _BLOCK_SIZE * X.shape[0] // max(1, stored_entries(X))
    wanted = min(max(affordable, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
    picked = np.arange(0, count, -(-count // wanted) or 1)
    sample = X[picked if rows is None else rows[picked]]
    shift = np.zeros(X.shape[1])
    columns = np.arange(X.shape[1])
    if not isinstance(sample, np.ndarray):
        columns = np.flatnonzero(np.bincount(sample.indices) > len(picked) / 2)
        sample = sample[:, columns].toarray()
    if sample.size:
        sample = sample.astype(np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = sample.mean(axis=0)
            far = np.flatnonzero(far_from_zero(mean, np.square(sample).mean(axis=0)))
        if len(far):
            shift[columns[far]] = sample[abs(sample[:, far] - mean[far]).argmin(axis=0), far]
    return shift


def merge_in_waves(
    team: Team,
    work: Callable[[int, int], Part],
    ranges: Sequence[tuple[int, int]],
    absorb: Callable[[Part, Part], None],
) -> Part:
    """Absorb the ranges' parts into the first, in order, holding only one more a thread."""
    if len(ranges) == 1:
        return work(*ranges[0])
    merged: list[Part] = []
    for first in range(0, len(ranges), team.size):
        parts = team.map(lambda rows: work(*rows), ranges[first : first + team.size])
        merged = merged or [parts.pop(0)]
        while parts:
            absorb(merged[0], parts.pop(0))
    return merged[0]


def _absorb(into: tuple[Array, ...], part: tuple[Array, ...]) -> None:
    with np.errstate(over="ignore", invalid="ignore"):  # Whoever reads the sums checks them.
        for total, addend in zip(into, part, strict=True):
            np.add(total, addend, out=total)


def _labels_of(labels: LabelSets, start: int, stop: int) -> LabelSets:
    return labels._replace(
        positive_offsets=labels.positive_offsets[start : stop + 1],
        unknown_offsets=labels.unknown_offsets[start : stop + 1],
    )


def _shifted_columns(
    X: SparseMatrix, labels: LabelSets, weights: Array | None, rows: Array | None, shift: Array
) -> Array:
    """The moments of a sparse matrix's few shifted columns, whose unstored zeros count too."""
    columns = np.flatnonzero(shift)
    if rows is not None:
        weights = np.bincount(rows, minlength=X.shape[0]) * (1.0 if weights is None else weights)
    step = max(1, _BLOCK_SIZE * X.shape[0] // (stored_entries(X) + X.shape[0] * len(columns)))
    moments: Any = 0
    for start in range(0, X.shape[0], step):
        stop = start + step
        moments += group_sums(
            X[start:stop][:, columns].toarray(),
            _labels_of(labels, start, stop),
            None if weights is None else weights[start:stop],
            None,
            SufficientStatistic(squares=True),
            Team(1),
            shift=shift[columns],
        ).moments
    return np.asarray(moments)


def group_sums(
    X: Matrix,
    labels: LabelSets,
    weights: Array | None,
    rows: Array | None,
    statistic: SufficientStatistic,
    team: Team,
    *,
    shift: Array | None = None,
    exclusive: bool = False,
    earlier: Sums | None = None,
) -> Sums:
    """The sums over `rows` (None for all) of a checked `X`.

    `exclusive` says that each row has exactly one label, which spares adding it to the total.
    The rows are added to a copy of `earlier`, whose shape and shift must be the result's.
    """
    n_rows, n_features = X.shape
    count = n_rows if rows is None else len(rows)
    n_groups = 1 + labels.n_labels * (2 if len(labels.unknown_labels) else 1)
    shape = n_groups, 1 + statistic.squares, round_up(n_features, LANES)
    size = shape[0] * shape[1] * shape[2]
    require_memory(
        8 * (size + 4 * shape[2]),  # The shift, its copy and the groups' total count too.
        f"Summing {n_features:,} features for {labels.n_labels:,} classes or labels",
        "Drop rare features, or fit the labels in groups.",
    )
    if shift is None:
        shift = _choose_shift(X, weights, rows) if statistic.squares else np.zeros(n_features)
    padded = np.zeros(shape[2])
    padded[:n_features] = shift
    threshold = -1.0 if statistic.threshold is None else float(statistic.threshold)
    inputs = (
        as_rows(X),
        labels,
        _NO_WEIGHTS if weights is None else read_only(weights),
        _NO_ROWS if rows is None else read_only(np.ascontiguousarray(rows, np.int64)),
    )
    memberships = 1 + (len(labels.positive_labels) + len(labels.unknown_labels)) / n_rows
    row_work = (LANES + stored_entries(X) / n_rows) * memberships
    step = max(1, int(SHARD_WORK / row_work))

    def shard(first: int, last: int) -> tuple[Array, ...]:
        counts = np.zeros((n_groups, 2))
        sums = aligned_zeros(shape, np.float64)
        if earlier is not None and first == 0:
            counts[:], sums[:, :, :n_features] = earlier.counts, earlier.moments
        for start in range(first, last, step):
            stop_if_cancelled()
            stop = min(start + step, last)
            _add_rows(*inputs, start, stop, padded, threshold, not exclusive, counts, sums)
        return counts, sums

    max_shards = min(_MAX_SHARDS, int(count * row_work / (_WORK_PER_SUM * size)))
    ranges = shard_ranges(count, count * row_work, most=max_shards)
    counts, sums = merge_in_waves(team, shard, ranges, _absorb)
    moments = sums[:, :, :n_features]
    if exclusive:
        with np.errstate(over="ignore", invalid="ignore"):
            counts[0], moments[0] = counts[1:].sum(axis=0), moments[1:].sum(axis=0)
    if not isinstance(X, np.ndarray) and shift.any():
        moments[:, :, shift != 0] = _shifted_columns(X, labels, weights, rows, shift)
    return Sums(counts, moments, shift)
