"""The adapter for learners whose fit is a sum of sufficient statistics over rows: naive Bayes.

Sums add over batches and shards, and a fold's are those of all rows less those of its test rows.
"""

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array, Matrix
from javelina.bayes._gaussian_scores import UNEXPANDED
from javelina.bayes._group_sums import Sums
from javelina.bayes._labels import BayesLabels
from javelina.bayes._sums import add_sums, among_labels, subtract_sums
from javelina.multilabel._learners.joint import JointAdapter, distinct_rows
from javelina.multilabel._learners.protocol import FoldMemory, Learnt, TrainingSet
from javelina.multilabel._one_sided import NEVER, unknown_is_absent
from javelina.runtime.parallel.team import Team

_SUMS_PER_FOLD = 4  # A fold holds the sums of all rows, of its two parts, and the model.


def _is_partition(train: Array, test: Array, n_rows: int) -> bool:
    covered = np.zeros(n_rows, bool)
    covered[train] = covered[test] = True
    return len(train) + len(test) == n_rows and bool(covered.all())


class StatisticsAdapter(JointAdapter):
    """`_state` holds the terms of each label's log-odds, and `_sums` the statistics."""

    joint: BayesLabels
    can_extend = scores_in_strips = True

    def check_values(self, X: Matrix) -> None:
        self.joint.check_values(X)

    def fit(self, data: TrainingSet, rows: Array | None) -> Learnt:
        return self.model_of(self.sums_of(data, rows), data.labels.n_labels, data.masks)

    def sums_of(self, data: TrainingSet, rows: Array | None) -> Sums:
        rows, weights = distinct_rows(data, rows)
        return self._all_sums(data) if rows is None else self._sums(data, weights, rows)

    def prepare_folds(self, data: TrainingSet) -> None:
        self._all_sums(data)

    def fit_fold(self, data: TrainingSet, train: Array, test: Array) -> Learnt:
        if len(test) < len(train) and _is_partition(train, test, data.X.shape[0]):
            whole = self._all_sums(data)
            rest = subtract_sums(whole, self._sums(data, data.weights, test, whole.shift))
            if rest is not None:  # It is None if the difference would lose too many digits.
                return {"_state": self._terms(rest, data.labels.n_labels)}
        return {"_state": self.fit(data, train)["_state"]}

    def extend(self, data: TrainingSet, earlier: Learnt) -> Learnt:
        sums = self._all_sums(data)
        if earlier:
            places = np.arange(len(earlier["_state"]["constant"]))
            before = among_labels(Sums.from_stored(earlier["_sums"]), places, data.labels.n_labels)
            sums = add_sums(before, sums)
        return self.model_of(sums, data.labels.n_labels)

    def state_of(self, state: dict[str, Array], labels: slice) -> dict[str, Array]:
        """Unexpanded terms are listed with their label; the rest are rows."""
        part = {name: rows[labels] for name, rows in state.items() if name not in UNEXPANDED}
        outputs = UNEXPANDED[0]
        if outputs in state:
            listed = slice(*np.searchsorted(state[outputs], [labels.start, labels.stop]))
            part |= {name: state[name][listed] for name in UNEXPANDED}
            part[outputs] = part[outputs] - labels.start
        return part

    def fold_memory(self, X: Matrix, labels: LabelSets) -> FoldMemory:
        sums = self.joint.memory(X, labels.n_labels)
        return FoldMemory(model=_SUMS_PER_FOLD * sums, thread=sums)

    def model_of(self, sums: Sums, n_labels: int, masks: Array | None = None) -> Learnt:
        return {"_state": self._terms(sums, n_labels, masks), "_sums": sums.stored()}

    def _terms(self, sums: Sums, n_labels: int, masks: Array | None = None) -> dict[str, Array]:
        """One-sided labels are settled here, where all batches and shards have been added."""
        positives, unknowns = np.split(sums.counts[1:, 1], [n_labels])
        n_rows = sums.counts[0, 1]
        if len(unknowns) and any(absent := unknown_is_absent(positives, unknowns, n_rows)):
            sums = sums._replace(counts=sums.counts.copy(), moments=sums.moments.copy())
            sums.counts[-n_labels:][absent] = sums.moments[-n_labels:][absent] = 0
        if masks is None:
            terms = self.joint.model(sums, n_labels)
        else:
            terms = self.joint.masked_model(sums, masks)
        terms["constant"][positives == 0] = NEVER
        return terms

    def _all_sums(self, data: TrainingSet) -> Sums:
        if data.cache is None:
            data.cache = self._sums(data, data.weights, None)
        sums: Sums = data.cache
        return sums

    def _sums(
        self,
        data: TrainingSet,
        weights: Array | None,
        rows: Array | None,
        shift: Array | None = None,
    ) -> Sums:
        with Team(self._threads(data, first_is_free=True)) as team:  # Its sums are the model.
            return self.joint.sums(data.X, data.labels, weights, team, rows, shift)
