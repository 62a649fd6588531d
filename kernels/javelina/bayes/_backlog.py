"""`partial_fit` that costs by a sparse batch's entries, however wide the model is.

Estimating costs classes × features, so small batches wait until they are as large as the model or
until a fitted attribute is needed. They are added row by row, so the bits do not depend on when.
"""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from javelina._data.fitted import require_array
from javelina._data.label_sets import class_sets
from javelina._data.rows import Array, stored_entries
from javelina.bayes._base import NaiveBayes
from javelina.bayes._group_sums import Sums, group_sums
from javelina.runtime.parallel.shards import Shard
from javelina.runtime.parallel.team import Team

_ESTIMATES = ("class_count_", "class_log_prior_", "feature_count_", "feature_log_prob_")
_ENTRIES_PER_BATCH, _ENTRIES_PER_ROW = 4096, 8  # Holding a batch costs as much as so many entries.
_NEVER_OVERFLOWS = 1e140  # The product of two such numbers is lost beside the largest float64.


class _Backlog(NamedTuple):
    """It is replaced and never changed, so a failed call can be rolled back."""

    parameters: dict[str, Any] | None = None  # These have passed an estimate.
    batches: tuple[tuple[Any, Array, Array], ...] = ()  # Each has rows, class numbers and weights.
    size: int = 0


_NO_BACKLOG = _Backlog()


class BackloggedNB(NaiveBayes):
    """For a model of plain sums. While batches wait, its estimates are absent from `vars`."""

    def _add_batch(self, shard: Shard, classes: Array) -> None:
        X: Any = shard.X
        state = self.__dict__
        size = _ENTRIES_PER_BATCH + _ENTRIES_PER_ROW * X.shape[0] + stored_entries(X)
        weights = np.ones(X.shape[0]) if shard.sample_weight is None else shard.sample_weight.copy()
        capacity = len(classes) * X.shape[1]
        is_small = "_sums" in state and not isinstance(X, np.ndarray) and 4 * size < capacity
        if not (is_small and max(float(X.data.max(initial=0)), weights.max()) < _NEVER_OVERFLOWS):
            self._settle()
            return super()._add_batch(shard, classes)
        require_array(state["_sums"]["moments"], "moments", (1 + len(classes), 1, X.shape[1]))
        parameters = {name: copy(getattr(self, name)) for name in self._parameter_constraints}
        passed = state.get("_backlog", _NO_BACKLOG).parameters
        is_known = passed and all(map(np.array_equal, parameters.values(), passed.values()))
        if not is_known:
            self._settle()
        _, batches, held = state.get("_backlog", _NO_BACKLOG)
        batch = X.copy(), classes.searchsorted(shard.y.classes)[shard.y.codes], weights
        state["_backlog"] = _Backlog(parameters, (*batches, batch), held + size)
        for name in _ESTIMATES:
            state.pop(name, None)
        if not is_known or held + size > capacity:
            self._settle()

    def _settle(self) -> None:
        """Add the waiting batches. Threads that predict may do so at the same time."""
        state = vars(self).copy()
        parameters, batches, _ = state.get("_backlog", _NO_BACKLOG)
        if not batches:
            return
        model, before = object.__new__(type(self)), Sums.from_stored(state["_sums"])
        model.__dict__.update(state | parameters)
        rows, codes, weight_parts = zip(*batches, strict=True)
        X, weights = sp.vstack(rows, "csr"), np.concatenate(weight_parts)
        sets = class_sets(np.concatenate(codes, dtype=np.int32), len(before.counts) - 1)
        summed = model._sufficient_statistic()
        with Team(self.n_jobs) as team:
            sums = group_sums(X, sets, weights, None, summed, team, exclusive=True, earlier=before)
        model._finish(state["classes_"], sums)
        estimates = {name: vars(model)[name] for name in _ESTIMATES if name not in state}
        self.__dict__.update(estimates, _sums=model._sums, _backlog=_Backlog(parameters))

    def _finish(self, classes: Array, sums: Sums) -> None:
        super()._finish(classes, sums)
        self.__dict__.pop("_backlog", None)

    def __getattr__(self, name: str) -> Any:
        if name in _ESTIMATES:
            self._settle()
        return object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        self._settle()
        return list(super().__dir__())

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return {name: value for name, value in super().__getstate__().items() if name != "_backlog"}
