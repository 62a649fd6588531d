"""Inverse Cholesky factors of Gram matrices, which turn solves into products."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from javelina._data.rows import Array
from javelina._ext import laplace

_RANK_TOLERANCE = 1e-10  # A pivot below this part of the largest entry is mostly rounding.
_INDEFINITE = 1e-5  # Rounding leaves less than this part of the largest entry unexplained.
_ROUNDING = 1e-12  # Rounding takes less than this part from a sum of squares.


def cholesky(gram: Array, ridge: Array | float) -> Array:
    """L, where LLᵀ = `gram` + diag(`ridge`), in the place of `gram`."""
    laplace.cholesky(gram, np.full(len(gram), ridge))
    return gram


def inverse_cholesky(gram: Array, ridge: Array | float) -> Array:
    """L⁻¹, likewise."""
    laplace.invert_lower(cholesky(gram, ridge))
    return gram


def ridge_for(moments: Array) -> Array:
    """What must be added to the diagonal of a sum of outer products for it to be definite."""
    return np.asarray(_ROUNDING * np.maximum(moments.diagonal(), 1e-100))


def positive_part(gram: Array) -> Array:
    """With the magnitudes of its eigenvalues, so that even an indefinite kernel gives a norm."""
    values, vectors = np.linalg.eigh((gram + gram.T) / 2)
    return np.asarray(vectors * abs(values) @ vectors.T)


def whitening(gram: Array) -> tuple[Array, Array]:
    """The positions of independent functions, and L⁻¹ for their part of `gram`.

    An indefinite matrix is whitened by the magnitudes of its eigenvalues, with all its functions.
    """
    gram = (gram + gram.T) / 2
    largest = abs(gram).max(initial=0)
    if not largest:
        return np.empty(0, np.intp), np.empty((0, 0))
    _, pivots, rank, _ = dpstrf(gram, tol=_RANK_TOLERANCE * largest, lower=True)
    kept, rest = np.split(pivots.astype(np.intp) - 1, [rank])
    if rank and gram.diagonal().max() > _RANK_TOLERANCE * largest:
        factor = inverse_cholesky(gram[np.ix_(kept, kept)], _RANK_TOLERANCE * largest)
        explained = factor @ gram[np.ix_(kept, rest)]
        residual = gram[np.ix_(rest, rest)] - explained.T @ explained
        if abs(residual).max(initial=0) < _INDEFINITE * largest:
            return kept, factor
    values, vectors = np.linalg.eigh(gram)
    is_large = abs(values) > _RANK_TOLERANCE * abs(values).max()
    return np.arange(len(gram)), (vectors[:, is_large] / np.sqrt(abs(values[is_large]))).T


def column_norms(matrix: Array) -> Array:
    """Squared."""
    norms: Array = np.einsum("ij,ij->j", matrix, matrix)
    return norms
