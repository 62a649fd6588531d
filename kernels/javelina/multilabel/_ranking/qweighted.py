"""QWeighted voting: its stopping rule, and the kernels for linear pairwise models.

Every label meets every other and the calibration label, and is relevant if it loses less often
than that one, or with `keep_ties` no more often: that is as if the calibration label had lost once
more. QWeighted (Park and Fürnkranz, "Efficient pairwise classification"; Loza Mencía,
Park and Fürnkranz, "Efficient voting prediction for pairwise multilabel classification") plays
the undecided label with the fewest losses against its strongest opponent. A label is decided as
soon as its remaining matches cannot change the outcome.

Pairs (i, j), i < j, are numbered in row-major order, and a positive score is a win for i. `wins`
(rows, labels) says which labels beat the calibration label. A label's margin is the calibration
label's losses less its own.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.row_algebra import row_dot
from javelina._data.rows import Array, Rows
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import round_up
from javelina.runtime.simd import LANES

_LOSS = 1 << 32  # A key is losses × _LOSS + label, so the least key names the strongest label.
_NOBODY = 1 << 62


class Tournament(NamedTuple):
    """One thread's scratch space, padded to whole vectors."""

    keys: Array
    decided: Array  # It holds the row for which a label was last decided.
    played: Array  # It holds the row for which two labels last met, as (labels, padded labels).
    remaining: Array


def tournament(n_labels: int) -> Tournament:
    width = round_up(n_labels, LANES)
    return Tournament(
        keys=np.full(width, _NOBODY),
        decided=np.full(width, -1),
        played=np.full((n_labels, width), -1),
        remaining=np.zeros(width, np.int64),
    )


def is_decided(losses: Any, remaining: Any, calibration_losses: Any) -> Any:
    """Whether a label ends on its side of the calibration label, however its other matches go."""
    return (losses + remaining < calibration_losses) | (losses >= calibration_losses)


_is_decided = inline(is_decided)  # The rule takes arrays in Python, and integers here.


@inline
def _loser(X: Rows, row: int, coef: Array, intercept: Array, n_labels: int, a: int, b: int) -> int:
    low, high = min(a, b), max(a, b)
    pair = low * (2 * n_labels - low - 1) // 2 + high - low - 1
    return high if row_dot(X, row, coef, pair * coef.shape[1]) + intercept[pair] > 0 else low


@inline
def _least_key(keys: Array, stamps: Array, origin: int, row: int) -> int:
    """Among the labels that `stamps` does not mark with `row`."""
    least = simd.full(_NOBODY, np.int64)
    for at in range(0, len(keys), LANES):
        is_marked = simd.load(stamps, origin + at) == row
        least = simd.minimum(least, simd.where(is_marked, _NOBODY, simd.load(keys, at)))
    return int(simd.min(least))


@kernel
def quick_votes(
    X: Rows,
    coef: Array,
    intercept: Array,
    wins: Array,
    keep_ties: bool,
    scratch: Tournament,
    margins: Array,
    matches: Array,
) -> None:
    """Fill `margins` as far as their signs need, and add each row's matches to `matches`."""
    keys, decided, played, remaining = scratch
    n_labels = wins.shape[1]
    for row in range(len(wins)):
        calibration_losses = wins[row].sum() + keep_ties
        for label in range(n_labels):
            keys[label] = label if wins[row, label] else label + _LOSS
            played[label, label] = row
            remaining[label] = n_labels - 1
        while True:
            key = _least_key(keys, decided, 0, row)
            if key // _LOSS >= calibration_losses:
                break  # All the other undecided labels have lost as often.
            label = key % _LOSS
            if _is_decided(key // _LOSS, remaining[label], calibration_losses):
                decided[label] = row
                continue
            rival = _least_key(keys, played, label * len(keys), row) % _LOSS
            keys[_loser(X, row, coef, intercept, n_labels, label, rival)] += _LOSS
            played[label, rival] = played[rival, label] = row
            remaining[label] -= 1
            remaining[rival] -= 1
            matches[row] += 1
        for label in range(n_labels):
            margins[row, label] = calibration_losses - keep_ties - keys[label] // _LOSS


@kernel
def full_votes(X: Rows, coef: Array, intercept: Array, wins: Array, margins: Array) -> None:
    """Fill `margins` from every match, with the rounding of `quick_votes`."""
    n_rows, n_labels = wins.shape
    for row in range(n_rows):
        calibration_losses = wins[row].sum()
        for label in range(n_labels):
            margins[row, label] = calibration_losses - 1 + wins[row, label]
    for low in range(n_labels):  # One label's models stay in cache over the rows.
        for row in range(n_rows):
            for high in range(low + 1, n_labels):
                margins[row, _loser(X, row, coef, intercept, n_labels, low, high)] -= 1
