"""Voting over all rows, for each of the two forms in which pairwise models are stored.

`wins` is (rows, labels): whether each label beat the calibration label. `quick` gives the relevant
labels and each row's count of matches; `full` gives each label's losses as float64.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from javelina._core.blocks import map_blocks
from javelina._data.costs import as_work
from javelina._data.rows import Array, Matrix, as_rows, stored_entries
from javelina.multilabel import _costs
from javelina.multilabel._interop import read_only_matrix, with_callers_config
from javelina.multilabel._learners.protocol import Adapter, PairModel
from javelina.multilabel._ranking import qweighted
from javelina.runtime.parallel.team import Team, stop_if_cancelled, thread_budget, thread_count

_BLOCK_ROWS = 8192  # A pair's model is asked about this many rows at once.


class LinearVoter(NamedTuple):
    """A match is one dot product, so each row chooses its own matches, in compiled code."""

    coef: Array
    intercept: Array
    keep_ties: bool
    n_jobs: int | None

    def quick(self, X: Matrix, wins: Array) -> tuple[Array, Array]:
        n_rows, n_labels = wins.shape
        relevant = np.zeros(wins.shape, np.int64)
        matches = np.zeros(n_rows, np.int64)
        inputs = as_rows(X), self.coef, self.intercept

        def vote(first: int, last: int) -> None:
            scratch = qweighted.tournament(n_labels)
            qweighted.quick_votes(
                *inputs, wins, self.keep_ties, first, last, scratch, relevant, matches
            )

        self._map_rows(vote, X, n_labels * (1 + wins.sum() / n_rows))
        return relevant, matches

    def full(self, X: Matrix, wins: Array) -> Array:
        losses = (~wins).astype(np.float64)
        inputs = as_rows(X), self.coef, self.intercept
        self._map_rows(lambda a, b: qweighted.full_votes(*inputs, a, b, losses), X, len(self.coef))
        return losses

    def _map_rows(self, vote: Callable[[int, int], None], X: Matrix, row_matches: float) -> None:
        work = row_matches * (stored_entries(X) + as_work(_costs.MATCH) * X.shape[0])
        with Team(self.n_jobs) as team:
            team.map_rows(vote, X.shape[0], work)


class BatchVoter(NamedTuple):
    """A call to a model is dear, so rows cannot each choose their next match.

    Instead the pairs are gone through twice, first those with a label that beat the calibration
    label. By QWeighted's rule, a row skips a match between two labels that are decided.
    """

    adapter: Adapter
    models: list[PairModel]
    keep_ties: bool
    n_jobs: int | None

    def quick(self, X: Matrix, wins: Array) -> tuple[Array, Array]:
        losses, matches = self._vote(X, wins, quick=True)
        calibration_losses = wins.sum(axis=1, keepdims=True) + self.keep_ties
        return qweighted.is_relevant(losses, 0, calibration_losses).astype(np.int64), matches

    def full(self, X: Matrix, wins: Array) -> Array:
        return self._vote(X, wins, quick=False)[0].astype(np.float64)

    def _vote(self, X: Matrix, wins: Array, *, quick: bool) -> tuple[Array, Array]:
        @with_callers_config
        def vote(rows: slice, block: Matrix) -> tuple[Array, Array]:
            block = read_only_matrix(block) if self.adapter.copies_rows else block
            return self._count_losses(block, wins[rows], quick=quick)

        with thread_budget(thread_count(self.n_jobs)):  # a single block runs without a team
            uses_blas = X.shape[0] > _BLOCK_ROWS
            parts = map_blocks(vote, X, _BLOCK_ROWS, self.n_jobs, uses_blas=uses_blas)
        losses, matches = zip(*parts, strict=True)
        return np.concatenate(losses), np.concatenate(matches)

    def _count_losses(self, X: Matrix, wins: Array, *, quick: bool) -> tuple[Array, Array]:
        """With `quick`, the losses show only on which side of the calibration label one ends."""
        n_rows, n_labels = wins.shape
        calibration_losses = wins.sum(axis=1) + self.keep_ties
        won = np.ascontiguousarray(wins.T)
        losses = (~won).astype(np.int64)
        remaining = np.full_like(losses, n_labels - 1)
        matches = np.zeros(n_rows, np.int64)

        def is_decided(label: int) -> Array:
            relevant = qweighted.is_relevant(losses[label], remaining[label], calibration_losses)
            return np.asarray(relevant | qweighted.is_irrelevant(losses[label], calibration_losses))

        for has_winner in (True, False) if quick else (None,):
            for model, (a, b) in zip(self.models, combinations(range(n_labels), 2), strict=True):
                stop_if_cancelled()
                rows = np.arange(n_rows)
                if quick:
                    is_due = (won[a] | won[b]) == has_winner
                    rows = rows[is_due & ~(is_decided(a) & is_decided(b))]
                a_wins: Any = model is True
                if len(rows) and not isinstance(model, bool):
                    a_wins = self.adapter.predict_pair(model, X if len(rows) == n_rows else X[rows])
                losses[np.where(a_wins, b, a), rows] += 1
                remaining[[[a], [b]], rows] -= 1
                matches[rows] += 1
        return losses.T, matches
