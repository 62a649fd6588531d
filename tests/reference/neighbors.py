"""Brute force in float64, and ML-kNN as its paper states it."""

import numpy as np
import scipy.sparse as sp


def _dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def distances_to(X, query, metric, p=2):
    """The inner product comes negated, so that the best row has the least distance."""
    if metric == "chebyshev":
        return np.abs(X - query).max(axis=1)
    if metric == "minkowski":
        return (np.abs(X - query) ** p).sum(axis=1) ** (1 / p)
    if metric == "inner_product":
        return 0.0 - (X * query).sum(axis=1)
    if metric == "haversine":
        squares = np.sin((X - query) / 2) ** 2
        haversines = squares[:, 0] + np.cos(X[:, 0]) * np.cos(query[0]) * squares[:, 1]
        return 2 * np.arcsin(np.sqrt(np.clip(haversines, 0, 1)))
    if metric == "euclidean":
        return np.sqrt(((X - query) ** 2).sum(axis=1))
    if metric == "sqeuclidean":
        return ((X - query) ** 2).sum(axis=1)
    if metric == "nan_euclidean":
        gaps = np.ma.masked_invalid(X - query)
        return np.sqrt((gaps**2).mean(axis=1) * len(query)).filled(np.nan)
    if metric == "hamming":
        return np.mean(query != X, axis=1)
    if metric == "jaccard":
        X, query = X != 0, query != 0
        return (X ^ query).sum(axis=1) / np.maximum((X | query).sum(axis=1), 1)
    if metric == "correlation":
        return distances_to(X - X.mean(axis=1, keepdims=True), query - query.mean(), "cosine")
    if metric == "manhattan":
        return np.abs(X - query).sum(axis=1)
    if metric != "cosine":
        raise ValueError(f"Unknown metric {metric!r}.")
    lengths = np.sqrt((X * X).sum(axis=1) * (query * query).sum())
    return np.clip(1 - (X * query).sum(axis=1) / np.where(lengths > 0, lengths, 1), 0, 2)


def _table(X, queries, metric, p):
    """With `queries=None`, between the rows, with NaN for a row and itself."""
    X = _dense(X)
    table = np.array(
        [distances_to(X, query, metric, p) for query in (X if queries is None else _dense(queries))]
    )
    if queries is None:
        np.fill_diagonal(table, np.nan)
    return table


def nearest(X, queries, k, metric="euclidean", p=2):
    """With `queries=None`, each row's nearest other rows."""
    table = _table(X, queries, metric, p)
    order = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, order, axis=1), order


def within(X, queries, radius, metric="euclidean", p=2):
    """(distances, rows, indptr) of the rows at most `radius` from each query, nearest first."""
    table = _table(X, queries, metric, p)
    order = np.argsort(table, axis=1, kind="stable")
    distances = np.take_along_axis(table, order, axis=1)
    is_within = distances <= np.reshape(radius, (-1, 1))
    return distances[is_within], order[is_within], np.append(0, is_within.sum(axis=1).cumsum())


def mlknn_posteriors(X, Y, queries, k, smoothing=1.0):
    """NaN in `Y` is unknown: that row teaches nothing about the label, and is no vote for it."""
    own_counts = (Y == 1)[nearest(X, None, k)[1]].sum(axis=1)
    query_counts = (Y == 1)[nearest(X, queries, k)[1]].sum(axis=1)
    posteriors = np.empty(query_counts.shape)
    for label in range(Y.shape[1]):
        n_known = np.isfinite(Y[:, label]).sum()
        joint = []
        for value in (0, 1):
            counts = own_counts[Y[:, label] == value, label]
            prior = (smoothing + len(counts)) / (2 * smoothing + n_known)
            matches = np.array([(counts == count).sum() for count in query_counts[:, label]])
            joint.append(prior * (smoothing + matches) / (smoothing * (k + 1) + len(counts)))
        posteriors[:, label] = joint[1] / (joint[0] + joint[1])
    return posteriors
