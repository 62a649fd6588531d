"""Classification and regression by the k nearest training rows."""

from collections.abc import Iterable
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from javelina._core.public import public
from javelina._data.rows import Array
from javelina.neighbors import _votes as votes
from javelina.neighbors._queries import NeighborSearch, check_n_neighbors
from javelina.neighbors._targets import Classifier, Regressor, Supervised, outputs_of
from javelina.neighbors._votes import VoteTargets, Weighting


@dataclass(eq=False, repr=False)
class _NearestVote(Supervised, NeighborSearch):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Supervised._parameter_constraints,
        **NeighborSearch._parameter_constraints,
    }

    n_neighbors: int = 5
    _: KW_ONLY
    weights: Weighting = "uniform"

    def _predict_from(self, distances: Array, indices: Array) -> Array:
        raise NotImplementedError

    def _store_targets(self, targets: VoteTargets) -> None:
        raise NotImplementedError

    def __javelina_voter__(self, distances: Array, indices: Array, targets: VoteTargets) -> Self:
        voter = copy(self)
        voter._store_targets(targets)
        voter.__dict__["_search"] = lambda X: (distances, indices)
        return voter

    def predict(self, X: Any) -> Array:
        """Predict for the rows `X`, or with None for each training row from the other ones."""
        self._require_room(X)
        return self._predict_from(*self._search(X))

    def score_n_neighbors(
        self, X: Any, y: Any, n_neighbors: Iterable[int], sample_weight: Any = None
    ) -> Array:
        """Return `score` for each of the counts `n_neighbors`, in their order, from one search.

        With `X=None` each training row is predicted from the other ones: leave-one-out.
        """
        if not isinstance(n_neighbors, Iterable):
            raise TypeError(f"n_neighbors must be a list of counts, got {n_neighbors!r}.")
        counts = [check_n_neighbors(count) for count in n_neighbors]
        if not counts:
            raise ValueError("n_neighbors must hold at least one count.")
        distances, indices = self._search(X, max(counts))
        predictions = (self._predict_from(distances[:, :k], indices[:, :k]) for k in counts)
        weights = self._scored_weights(X, sample_weight)
        return np.array([self._score_predictions(y, each, weights) for each in predictions])


@public("javelina.neighbors")
class KNeighborsClassifier(Classifier, _NearestVote):
    """A vote among the exact nearest training rows. See `NearestNeighbors` for the search.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of voters.
    weights : "uniform", "distance" or callable, default="uniform"
        "distance" weighs a vote by the inverse of its distance; if some neighbours are at zero,
        only they vote. A callable maps an array of distances to weights of the same shape.
    algorithm, leaf_size, metric, p, metric_params, copy, n_jobs
        As in `NearestNeighbors`, whose fitted attributes this estimator has too.

    Attributes
    ----------
    classes_ : array of shape (n_classes,), or a list with one for each output
        The sorted classes. A tied vote goes to the first.
    outputs_2d_ : bool
        Whether `y` had several columns.
    """

    def _store_targets(self, targets: VoteTargets) -> None:
        outputs = zip(targets.classes, targets.values.T, strict=True)
        self._store_classes(targets.classes, [np.searchsorted(*output) for output in outputs], 0)

    def __javelina_targets__(self) -> VoteTargets:
        values = outputs_of(self._training_targets()).T
        return VoteTargets(values, [classes for classes, _ in self._classes_and_codes()])

    def _predict_from(self, distances: Array, indices: Array) -> Array:
        weights = votes.neighbor_weights(distances, self._weighting())
        outputs = [
            classes[votes.winning_classes(codes[indices], weights, len(classes))]
            for classes, codes in self._classes_and_codes()
        ]
        return np.column_stack(outputs) if self.outputs_2d_ else outputs[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's part of the vote, as (n_queries, n_classes); a list for several outputs."""
        self._require_room(X, sum(vars(self).get("_n_classes", ())))
        distances, indices = self._search(X)
        weights = votes.neighbor_weights(distances, self._weighting())
        outputs = [
            votes.class_proportions(codes[indices], weights, len(classes))
            for classes, codes in self._classes_and_codes()
        ]
        return outputs if self.outputs_2d_ else outputs[0]


@public("javelina.neighbors")
class KNeighborsRegressor(Regressor, _NearestVote):
    """The mean target of the exact nearest training rows. See `NearestNeighbors` for the search.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of rows averaged.
    weights : "uniform", "distance" or callable, default="uniform"
        "distance" weighs a row by the inverse of its distance; if some neighbours are at zero,
        only they count. A callable maps an array of distances to weights of the same shape.
    algorithm, leaf_size, metric, p, metric_params, copy, n_jobs
        As in `NearestNeighbors`, whose fitted attributes this estimator has too.
    """

    def _store_targets(self, targets: VoteTargets) -> None:
        self._targets = targets.values

    def __javelina_targets__(self) -> VoteTargets:
        return VoteTargets(self._targets, [])

    def _predict_from(self, distances: Array, indices: Array) -> Array:
        weights = votes.neighbor_weights(distances, self._weighting())
        totals = weights.sum(axis=1)
        outputs = [(y[indices] * weights).sum(axis=1) / totals for y in outputs_of(self._targets)]
        return np.column_stack(outputs) if self._targets.ndim == 2 else outputs[0]
