"""From neighbours' distances and targets to predictions. Nothing here knows where rows live."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np

from javelina._data.rows import Array
from javelina.neighbors._order import Lists

Weighting: TypeAlias = str | Callable[[Array], Array] | None

BLOCK_VOTES = 1 << 20  # So many pairs of a query and a class are counted at once, in 8 MB.


class VoteTargets(NamedTuple):
    """What some training rows vote for."""

    values: Array  # A classifier's are the rows' classes themselves, in a column for each output.
    classes: list[Array]  # A classifier has each output's, sorted, and a regressor has none.


@runtime_checkable
class Voter(Protocol):
    """An estimator that can predict from neighbours that were found elsewhere, as on a cluster."""

    def __javelina_targets__(self) -> VoteTargets:
        """The targets of the fitted rows."""

    def __javelina_voter__(self, distances: Array, indices: Array, targets: VoteTargets) -> Self:
        """A copy that takes these as its queries' neighbours. `indices` point into `targets`."""


def neighbor_weights(distances: Array, weighting: Weighting) -> Array:
    """A weight for each neighbour. Those whose weight is infinite share the whole of it."""
    if weighting is None or weighting == "uniform":
        return np.ones(distances.shape)
    weights = np.asarray(_weighed(distances.copy(), weighting), np.float64)
    if weights.shape != distances.shape:
        raise ValueError(f"weights returned shape {weights.shape}, expected {distances.shape}.")
    return _rescaled(weights, weights.max(axis=1, keepdims=True))


def neighborhood_weights(found: Lists, weighting: Weighting) -> Array:
    """`neighbor_weights` for lists of any length. A callable gets an array of arrays."""
    if weighting is None or weighting == "uniform":
        return np.ones(len(found.rows))
    if weighting == "distance":
        weights = _weighed(found.distances, weighting)
    else:
        given = found.split(found.distances.copy())
        parts = [np.asarray(part, np.float64) for part in _weighed(given, weighting)]
        if [part.shape for part in parts] != [part.shape for part in given]:
            raise ValueError("weights must return an array for each query, of its length.")
        weights = np.concatenate(parts)
    lengths = np.diff(found.indptr)
    largest = np.maximum.reduceat(weights, found.indptr[:-1][lengths > 0])
    return _rescaled(weights, np.repeat(largest, lengths[lengths > 0]))


def _weighed(distances: Array, weighting: Weighting) -> Array:
    function = np.reciprocal if weighting == "distance" else weighting
    if not callable(function):  # It was set after `fit`, which checks it.
        raise ValueError(f'weights must be "uniform", "distance" or a callable, got {weighting!r}.')
    with np.errstate(divide="ignore", over="ignore"):
        return function(distances)


def _rescaled(weights: Array, largest: Array) -> Array:
    """Each query's largest weight near one, so that no sum overflows. A power of two is exact."""
    if not (weights >= 0).all():
        raise ValueError("weights must return numbers that are not negative or NaN.")
    if not largest.all():
        raise ValueError("All neighbors of some sample get zero weights; change `weights`.")
    scaled = np.ldexp(weights, -np.frexp(largest)[1])
    return np.where(largest == np.inf, weights == np.inf, scaled)


def class_proportions(codes: Array, weights: Array, n_classes: int) -> Array:
    """(n_queries, n_classes) proportions of the vote, from the neighbours' class numbers."""
    cells = codes + n_classes * np.arange(len(codes))[:, None]
    votes = np.bincount(cells.ravel(), weights.ravel(), len(codes) * n_classes)
    proportions: Array = votes.reshape(-1, n_classes) / weights.sum(axis=1, keepdims=True)
    return proportions


def winning_classes(codes: Array, weights: Array, n_classes: int) -> Array:
    """The argmax of `class_proportions`, in bounded memory. A tie goes to the lower class."""
    step = max(1, BLOCK_VOTES // n_classes)
    winners = np.empty(len(codes), np.intp)
    for start in range(0, len(codes), step):
        block = slice(start, start + step)
        class_proportions(codes[block], weights[block], n_classes).argmax(1, winners[block])
    return winners
