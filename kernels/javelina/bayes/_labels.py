"""What a naive Bayes model offers a multi-label learner: a problem of two classes a label."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina.bayes._gaussian_scores import UNEXPANDED, UNEXPANDED_OUTPUTS
from javelina.bayes._group_sums import Sums, group_sums
from javelina.bayes._sums import label_sides
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team, stop_if_cancelled

CERTAIN = 36.0  # Beyond these log-odds a probability rounds to one.
_IMPOSSIBLE = -1e30  # It stands for the logarithm of zero.
BLOCK_ENTRIES = 1 << 16  # Temporaries of this size stay in cache.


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
        step = max(1, BLOCK_ENTRIES // (2 * sums.moments[0].size))

        def terms(first: int, last: int) -> dict[str, Array]:
            return self._log_odds(*label_sides(sums, n_labels, first, last), sums.shift)

        return self._joined(sums, [*range(0, n_labels, step), n_labels], terms)

    def masked_model(self, sums: Sums, masks: Array) -> dict[str, Array]:
        """As `model`, where `masks` (labels, k) says which of the last k columns a label has."""
        width = len(sums.shift)

        def terms(first: int, last: int) -> dict[str, Array]:
            used = np.flatnonzero(np.append(np.ones(width - masks.shape[1], bool), masks[first]))
            counts, moments = label_sides(sums, len(masks), first, last)
            found = self._log_odds(counts, moments[..., used], sums.shift[used])
            for name, part in found.items():
                if part.ndim == 2:
                    found[name] = np.zeros((1, width))
                    found[name][:, used] = part
                elif name == UNEXPANDED[1]:
                    found[name] = used[part]
            return found

        return self._joined(sums, list(range(len(masks) + 1)), terms)

    def class_model(self, sums: Sums, edges: list[int], is_rest: Array) -> dict[str, Array]:
        """Joint log-likelihoods, where the labels between two `edges` are one problem's classes.

        A class that `is_rest` has the rows without its label.
        """

        def terms(first: int, last: int) -> dict[str, Array]:
            side = np.newaxis, np.arange(last - first), 1 - is_rest[first:last]
            counts, moments = label_sides(sums, edges[-1], first, last)
            fitted = self._learner._estimate(counts[side], moments[side], sums.shift)
            apart = {name: part.swapaxes(0, 1) for name, part in fitted.items() if part.ndim > 1}
            found: dict[str, Array] = self._learner._terms(apart, np.ones((last - first, 1)))
            found["constant"] += np.maximum(self._learner._log_prior(fitted)[0], _IMPOSSIBLE)
            return found

        return self._joined(sums, edges, terms)

    def _joined(
        self, sums: Sums, edges: list[int], terms: Callable[[int, int], dict[str, Array]]
    ) -> dict[str, Array]:
        """The `terms` of the labels between each two `edges`, as one state."""
        self._learner._require_finite(sums)
        n_labels = edges[-1]
        job = f"A model of {n_labels:,} labels and {len(sums.shift):,} features"
        needed = n_labels * sums.moments[0].nbytes
        require_memory(needed, job, "Drop rare features, or fit the labels in groups.")
        state: dict[str, Array] = {}
        unexpanded: dict[str, list[Array]] = {}
        for first, last in pairwise(edges):
            stop_if_cancelled()
            for name, part in terms(first, last).items():
                if name in UNEXPANDED:
                    offset = first if name == UNEXPANDED_OUTPUTS else 0
                    unexpanded.setdefault(name, []).append(part + offset)
                else:
                    if not first:
                        state[name] = np.empty((n_labels, *part.shape[1:]))
                    state[name][first:last] = part
        return state | {name: np.concatenate(parts) for name, parts in unexpanded.items()}

    def _log_odds(self, counts: Array, moments: Array, shift: Array) -> dict[str, Array]:
        counts, moments = self._learner._weighted(np.arange(2), counts, moments)
        fitted = self._learner._estimate(counts, moments, shift)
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
