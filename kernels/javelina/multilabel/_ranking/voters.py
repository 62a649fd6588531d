"""Voting on a block of rows, for each of the two forms in which pairwise models are stored.

`vote` gives the labels' margins, as `qweighted` defines them, and each row's count of matches. With
`quick`, a margin shows only on which side of the calibration label its label ends.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from javelina._data.costs import as_work
from javelina._data.rows import Array, Matrix, as_rows
from javelina.multilabel import _costs
from javelina.multilabel._interop import read_only_matrix
from javelina.multilabel._learners.protocol import Adapter, PairModel
from javelina.multilabel._ranking import qweighted
from javelina.runtime.parallel.team import shard_ranges, stop_if_cancelled

_BLOCK_ROWS = 8192  # A pair's model is asked about this many rows at once.
_LEAST_ROWS = 8  # A block's scratch space costs as much as a few rows' matches.


class LinearVoter(NamedTuple):
    """A match is one dot product, so each row chooses its own matches, in compiled code."""

    coef: Array
    intercept: Array
    keep_ties: bool

    def block_rows(self, X: Any) -> int:
        work = (1 + len(self.coef)) * (X.size + as_work(_costs.MATCH) * X.shape[0])
        return shard_ranges(X.shape[0], work, most=X.shape[0] // _LEAST_ROWS)[0][1] + 1

    def vote(self, X: Matrix, wins: Array, *, quick: bool) -> tuple[Array, Any]:
        inputs, margins = (as_rows(X), self.coef, self.intercept, wins), np.empty(wins.shape)
        if not quick:
            qweighted.full_votes(*inputs, margins)
            return margins, len(self.coef)
        scratch, matches = qweighted.tournament(wins.shape[1]), np.zeros(len(wins), np.int64)
        qweighted.quick_votes(*inputs, self.keep_ties, scratch, margins, matches)
        return margins, matches


class BatchVoter(NamedTuple):
    """A call to a model is dear, so rows cannot each choose their next match.

    Instead the pairs are gone through twice, first those with a label that beat the calibration
    label. By QWeighted's rule, a row skips a match between two labels that are decided.
    """

    adapter: Adapter
    models: list[PairModel]
    keep_ties: bool

    def block_rows(self, X: Any) -> int:
        return _BLOCK_ROWS

    def vote(self, X: Matrix, wins: Array, *, quick: bool) -> tuple[Array, Any]:
        X = read_only_matrix(X) if self.adapter.copies_rows else X
        n_rows, n_labels = wins.shape
        calibration_losses = wins.sum(axis=1) + self.keep_ties
        won = np.ascontiguousarray(wins.T)
        losses = (~won).astype(np.int64)
        remaining = np.full_like(losses, n_labels - 1)
        matches = np.zeros(n_rows, np.int64)

        for has_winner in (True, False) if quick else (None,):
            for model, (a, b) in zip(self.models, combinations(range(n_labels), 2), strict=True):
                stop_if_cancelled()
                rows = np.arange(n_rows)
                if quick:
                    is_due = (won[a] | won[b]) == has_winner
                    standing = losses[[a, b]], remaining[[a, b]], calibration_losses
                    rows = rows[is_due & ~qweighted.is_decided(*standing).all(axis=0)]
                a_wins: Any = model is True
                if len(rows) and not isinstance(model, bool):
                    a_wins = self.adapter.predict_pair(model, X if len(rows) == n_rows else X[rows])
                losses[np.where(a_wins, b, a), rows] += 1
                remaining[[[a], [b]], rows] -= 1
                matches[rows] += 1
        return (calibration_losses - self.keep_ties - losses).T, matches
