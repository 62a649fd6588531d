"""PLSA on arrays: the partition, one EM step, and fold-in."""

from numbers import Real
from typing import Any

import numpy as np

from javelina._core.public import public
from javelina._data.arguments import check_integer
from javelina._data.rows import Array, Csr
from javelina._data.structure import checked_matrix
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.team import Team
from javelina.topics._em.blocks import MOST_BANDS, fair_edges, fair_edges_kernel
from javelina.topics._em.counts import as_counts
from javelina.topics._em.fold_in import fold_in
from javelina.topics._solvers.single_step import next_model
from javelina.topics._solvers.state import Topics

__all__ = ["fair_divide", "fair_edges_kernel", "plsa_fold_in", "plsa_step"]


@public("javelina.ops")
def fair_divide(X: Any, n_blocks: int) -> tuple[Array, Array]:
    """Cut rows and columns into bands with nearly equal numbers of nonzeros (FairDividing).

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_columns)
    n_blocks : int
        Bands a side, from 1 to 1,024. Some are empty if there are too few rows or columns.

    Returns
    -------
    row_edges, col_edges : int64 arrays of shape (n_blocks + 1,)
        Band `i` is `edges[i]:edges[i + 1]`.
    """
    n_blocks = check_integer(n_blocks, "n_blocks", 1, MOST_BANDS)
    counts = as_counts(checked_matrix(X, "X"))
    require_memory(32 * counts.shape[1], "Counting each column", "Drop the unused columns.")
    return fair_edges(counts, np.bincount(counts.indices, minlength=counts.shape[1]), n_blocks)


@public("javelina.ops")
def plsa_step(
    X: Any,
    components: Any,
    doc_given_topic: Any,
    topic_prior: Any,
    *,
    beta: float = 1.0,
    n_jobs: int | None = None,
) -> tuple[Array, Array, Array]:
    """One step of tempered EM. It lays `X` out anew, so `PLSA` is faster for many steps.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_docs, n_words)
        Non-negative counts, not all zero.
    components : array of shape (n_topics, n_words)
        P(w|z).
    doc_given_topic : array of shape (n_docs, n_topics)
        P(d|z).
    topic_prior : array of shape (n_topics,)
        P(z).
    beta : float in (0, 1], default=1.0
    n_jobs : int, default=None

    Returns
    -------
    components, doc_given_topic, topic_prior : float32 arrays of the same shapes
    """
    counts, components, prior = _checked_model(X, components, topic_prior, beta, n_jobs)
    docs = _probabilities(doc_given_topic, "doc_given_topic", (counts.shape[0], len(prior)))
    with Team(n_jobs) as team:
        model = next_model(counts, Topics(components, prior, beta, docs), team)
    return model.components, model.doc_given_topic, model.prior


@public("javelina.ops")
def plsa_fold_in(
    X: Any, components: Any, topic_prior: Any, *, beta: float = 1.0, n_jobs: int | None = None
) -> Array:
    """P(z|d) of each document, by EM with the topics fixed.

    Words that no topic has are skipped, and a document with no other gets `topic_prior`.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_docs, n_words)
        Non-negative counts.
    components : array of shape (n_topics, n_words)
        P(w|z). Fortran-ordered float32 is used in place.
    topic_prior : array of shape (n_topics,)
        P(z).
    beta : float in (0, 1], default=1.0
    n_jobs : int, default=None

    Returns
    -------
    float32 array of shape (n_docs, n_topics)
    """
    counts, components, prior = _checked_model(X, components, topic_prior, beta, n_jobs)
    with Team(n_jobs) as team:
        return fold_in(counts, components, prior, beta, team)


def _probabilities(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    array: Array = np.asarray(values)
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, but has {array.shape}.")
    if array.dtype.kind not in "biuf" or not (array.min() >= 0 and array.max() <= 1):
        raise ValueError(f"{name} must hold probabilities: real numbers from 0 to 1.")
    return array


def _checked_model(
    X: Any, components: Any, topic_prior: Any, beta: Any, n_jobs: int | None
) -> tuple[Csr, Array, Array]:
    if not (isinstance(beta, Real) and 0 < float(beta) <= 1):
        raise ValueError(f"beta must be above 0 and at most 1, got {beta!r}.")
    counts = as_counts(checked_matrix(X, "X", n_jobs=n_jobs))
    if min(counts.shape) == 0 or np.size(topic_prior) == 0:
        raise ValueError("X and topic_prior must not be empty.")
    if counts.data.min(initial=0) < 0:
        raise ValueError(f"X must hold counts, but has {counts.data.min():g}.")
    prior = _probabilities(topic_prior, "topic_prior", (np.size(topic_prior),)).astype(np.float64)
    if abs(prior.sum() - 1) > 1e-3:
        raise ValueError(f"topic_prior must sum to 1, but sums to {prior.sum():g}.")
    return counts, _probabilities(components, "components", (len(prior), counts.shape[1])), prior
