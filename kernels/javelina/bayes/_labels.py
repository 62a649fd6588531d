"""What a naive Bayes model offers a multi-label learner: a problem of two classes a label."""

from collections.abc import Callable
from typing import Any

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina.bayes._gaussian_scores import UNEXPANDED, UNEXPANDED_OUTPUTS
from javelina.bayes._group_sums import Sums, group_sums
from javelina.bayes._sums import label_sides
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team, stop_if_cancelled

CERTAIN = 36.0  # log-odds beyond which a probability rounds to one
BLOCK_ENTRIES = 1 << 16  # of the temporaries of estimating and scoring, which stay in cache


class BayesLabels:
    gives_probabilities = True

    def __init__(self, learner: Any) -> None:
        self._learner = learner
        self.check_values: Callable[[Matrix], None] = learner._check_values

    def sums(
        self,
        X: Matrix,
        labels: LabelSets,
        weights: Array | None,
        team: Team,
        rows: Array | None = None,
        shift: Array | None = None,
    ) -> Sums:
        statistic = self._learner._sufficient_statistic()
        return group_sums(X, labels, weights, rows, statistic, team, shift=shift)

    def model(self, sums: Sums, n_labels: int) -> dict[str, Array]:
        """Each label's log-odds, as terms. A label that lacks a side gets a constant."""
        self._learner._require_finite(sums)
        job = f"A model of {n_labels:,} labels and {len(sums.shift):,} features"
        needed = n_labels * sums.moments[0].nbytes
        require_memory(needed, job, "Drop rare features, or fit the labels in groups.")
        step = max(1, BLOCK_ENTRIES // (2 * sums.moments[0].size))
        state: dict[str, Array] = {}
        unexpanded: dict[str, list[Array]] = {}
        for first in range(0, n_labels, step):
            stop_if_cancelled()
            last = min(first + step, n_labels)
            for name, part in self._terms_of(sums, n_labels, first, last).items():
                if name in UNEXPANDED:
                    offset = first if name == UNEXPANDED_OUTPUTS else 0
                    unexpanded.setdefault(name, []).append(part + offset)
                else:
                    if not first:
                        state[name] = np.empty((n_labels, *part.shape[1:]))
                    state[name][first:last] = part
        return state | {name: np.concatenate(parts) for name, parts in unexpanded.items()}

    def _terms_of(self, sums: Sums, n_labels: int, first: int, last: int) -> dict[str, Array]:
        sides = label_sides(sums, n_labels, first, last)
        counts, moments = self._learner._weighted(np.arange(2), *sides)
        fitted = self._learner._estimate(counts, moments, sums.shift)
        log_prior = self._learner._log_prior(fitted)
        possible = (counts > 0) & np.isfinite(log_prior)
        two_sided = possible[:, :1] & possible[:, 1:]
        terms: dict[str, Array] = self._learner._terms(fitted, two_sided * np.array([-1.0, 1.0]))
        side_log_prior = np.where(two_sided, log_prior, CERTAIN * possible)
        terms["constant"] += side_log_prior[:, 1] - side_log_prior[:, 0]
        return terms

    def fit(
        self,
        X: Matrix,
        labels: LabelSets,
        weights: Array | None,
        rows: Array | None,
        n_jobs: int | None,
    ) -> dict[str, Array]:
        self.check_values(X)
        with Team(n_jobs) as team:
            return self.model(self.sums(X, labels, weights, team, rows), labels.n_labels)

    def scorer(self, state: dict[str, Array]) -> Callable[[Matrix], Array]:
        return self._learner._label_scorer(state)  # type: ignore[no-any-return]

    def memory(self, X: Matrix, n_labels: int) -> int:
        """One thread's sums, with room for unknowns."""
        moments = 1 + self._learner._sufficient_statistic().squares
        return int(8 * (1 + 2 * n_labels) * moments * X.shape[1])
