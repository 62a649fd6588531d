"""From neighbours' distances and targets to predictions. Nothing here knows where rows live."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np

from javelina._data.rows import Array
from javelina.neighbors._order import Lists

Weighting: TypeAlias = str | Callable[[Array], Array] | None

BLOCK_VOTES = 1 << 20  # queries times classes that are counted at once: 8 MB


class Targets(NamedTuple):
    """What some training rows vote for."""

    values: Array  # by row. A classifier's are the classes themselves, in a column for each output
    classes: list[Array]  # sorted, for each output of a classifier; empty for a regressor


@runtime_checkable
class Voter(Protocol):
    """An estimator that can predict from neighbours that were found elsewhere, as on a cluster."""

    def __javelina_targets__(self) -> Targets:
        """The targets of the fitted rows."""

    def __javelina_voter__(self, distances: Array, indices: Array, targets: Targets) -> Self:
        """A copy that takes these as its queries' neighbours. `indices` point into `targets`."""


def neighbor_weights(distances: Array, weighting: Weighting) -> Array:
    """A weight for each neighbour. By distance, those at zero share the whole weight."""
    if weighting is None or weighting == "uniform":
        return np.ones(distances.shape)
    if weighting == "distance":
        with np.errstate(divide="ignore", over="ignore"):
            inverse = 1 / distances
        coincides = np.isinf(inverse)
        return _rescaled(np.where(coincides.any(axis=1, keepdims=True), coincides, inverse))
    weights = np.asarray(_function(weighting)(distances.copy()), np.float64)
    if weights.shape != distances.shape:
        raise ValueError(f"weights returned shape {weights.shape}, expected {distances.shape}.")
    _check_weights(weights, weights.max(axis=1))
    return _rescaled(weights)


def neighborhood_weights(found: Lists, weighting: Weighting) -> Array:
    """`neighbor_weights` for lists of any length. A callable gets an array of arrays."""
    if weighting is None or weighting == "uniform":
        return np.ones(len(found.rows))
    lengths = np.diff(found.indptr)
    firsts, lengths = found.indptr[:-1][lengths > 0], lengths[lengths > 0]
    if weighting == "distance":
        nearest = np.repeat(found.distances[firsts], lengths)
        ones = np.ones(len(nearest))
        ratios: Array = np.divide(nearest, found.distances, out=ones, where=found.distances > 0)
        return ratios
    given = found.split(found.distances.copy())
    parts = [np.asarray(part, np.float64) for part in _function(weighting)(given)]
    if [part.shape for part in parts] != [part.shape for part in given]:
        raise ValueError("weights must return an array for each query, as long as its distances.")
    weights = np.concatenate(parts)
    largest = np.maximum.reduceat(weights, firsts)
    _check_weights(weights, largest)
    scaled: Array = weights / np.repeat(largest, lengths)
    return scaled


def _function(weighting: Weighting) -> Callable[[Array], Array]:
    if not callable(weighting):  # set after `fit`, which checks it
        raise ValueError(f'weights must be "uniform", "distance" or a callable, got {weighting!r}.')
    return weighting


def _check_weights(weights: Array, largest: Array) -> None:
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("weights must return finite numbers that are not negative.")
    if not largest.all():
        raise ValueError("All neighbors of some sample get zero weights; change `weights`.")


def _rescaled(weights: Array) -> Array:
    """Each query's largest weight near one, so that no sum overflows. A power of two is exact."""
    scaled: Array = np.ldexp(weights, -np.frexp(weights.max(axis=1, keepdims=True))[1])
    return scaled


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


def weighted_means(targets: Array, weights: Array) -> Array:
    """One mean a query, from the neighbours' (n_queries, k) targets."""
    means: Array = (targets * weights).sum(axis=1) / weights.sum(axis=1)
    return means
