"""The coordinates in which SGD and Pegasos descend on columns of any scale, offset and correlation.

A row x becomes z = (x - centre) T, and the weights are w = T v. Scores and penalties are those of
w, so the objective is unchanged. With C for the columns' covariance, T T' is the inverse of
C + damping * I. That is the Hessian up to a factor, if `damping` is the L2 strength over the
loss's curvature.

A narrow table's T is a Cholesky factor. On a wide one, T is diagonal. Then only columns that are
mostly nonzero are centred, so sparse rows stay sparse.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dtrtri

from javelina._data.layouts import csr_from
from javelina._data.row_algebra import prefetch_rows
from javelina._data.rows import Array, Matrix, Rows, as_rows, entry, is_dense, span
from javelina.linear._moments import Moments, Sample, dense_rows, overlap
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.shards import Shards
from javelina.runtime.simd.machine import read, write

_NARROW = 128  # the covariance of so many columns costs less than the epochs that it saves
BYTES_PER_COLUMN = 128  # of the moments, and of what is made of them
_AHEAD = 8  # rows
_FEW_ROWS = 48  # for `overlap`
_MAX_JOINT = 1024
_SMALL_PRODUCT = 1_000_000  # multiply-adds
_CORRELATED = 3.0  # the mean over the columns of the sum of their squared correlations
_FREQUENT = 0.5  # a rarer column's mean is less than its deviation
_RARE = 0.01  # without L2, a rarer column is scaled as if it had this frequency
_AMPLE, _SCARCE, _DETERMINED = 0.1, 0.3, 0.8  # columns per row
_STREAM_SHRINKAGE = 0.3
_MAX_SHRINKAGE = 30.0  # times a column's own variance
_ROUNDING = 1e-12  # of a second moment; it keeps the covariance positive definite
_TOLERATED_NOISE = 3.0  # times that of preconditioned steps


def dot(left: Array, right: Array) -> float:
    """BLAS would sum a long vector in an order that depends on its threads."""
    return float(np.einsum("i,i", left, right))


def serial_blas(shards: Shards) -> AbstractContextManager[None]:
    """Holds BLAS to one thread where it might use more for a Cholesky factor and its products."""
    width = shards.n_features
    is_small = (shards.n_rows + width) * width**2 < _SMALL_PRODUCT
    return nullcontext() if is_small or width > _MAX_JOINT else blas_threads(1)


def moments_of(sample: Sample, n_rows: int, width: int, *, may_be_wide: bool = True) -> Moments:
    """For all rows of a fit, with the covariance if it pays. `width` is the caller's."""
    n_features = sample.X.shape[1]
    is_joint = width <= _NARROW
    moments = Moments.empty(n_features, is_joint=is_joint).added(sample, n_rows)
    if may_be_wide and _NARROW < width <= _MAX_JOINT and moments.frequencies.mean() > 0.25:
        deviations = np.sqrt(moments.variances)
        rows = dense_rows(sample.X, few_rows(sample)) - moments.means
        rows /= np.where(deviations > 0, deviations, np.inf)
        if overlap(rows) ** 2 > _CORRELATED * width:
            return Moments.empty(n_features, is_joint=True).added(sample, n_rows)
    return moments


def few_rows(sample: Sample) -> Array:
    return sample.rows[:: len(sample.rows) // _FEW_ROWS + 1]


@kernel
def _shift_and_scale(X: Rows, rows: Array, centre: Array, scales: Array, out: Array) -> None:
    for index in range(len(rows)):
        prefetch_rows(X, rows[min(index + _AHEAD, len(rows) - 1)], rows[index], len(centre))
        own = out[index]
        if not is_dense(X):
            for column in range(len(own)):
                own[column] = -centre[column] * scales[column]
        start, stop = span(X, rows[index])
        for position in range(start, stop):
            column, value = entry(X, start, position)
            write(own, column, (value - read(centre, column)) * read(scales, column))


class Preconditioner(NamedTuple):
    centre: Array
    factor: Array  # T, or its diagonal
    squared_norm: float = 0.0  # the mean of the transformed rows'
    # If one factor on the rows as they are would do nearly as well: its square, and their norm.
    uniform: tuple[float, float] | None = None

    def transformed(self, X: Matrix, rows: Array) -> Matrix:
        """The centre is subtracted in float64, and the result has the dtype of `X`."""
        is_joint = self.factor.ndim == 2
        if is_joint or isinstance(X, np.ndarray):
            out = np.empty((len(rows), X.shape[1]), X.dtype)
            scales = np.diagonal(self.factor).copy() if is_joint else self.factor
            _shift_and_scale(as_rows(X), rows, self.centre, scales, out)
            return out @ (self.factor / scales[:, None]).astype(X.dtype) if is_joint else out
        centred: Any = X[rows]
        if self.centre.any():
            ones = sp.csr_array(np.ones((len(rows), 1)))
            centred = centred - ones @ sp.csr_array(self.centre[None])
        data = (centred.data * self.factor[centred.indices]).astype(X.dtype)
        indices, indptr = (a.astype(X.indices.dtype) for a in (centred.indices, centred.indptr))
        return csr_from(data, indices, indptr, centred.shape)

    def weights_of(self, inner: Array) -> Array:
        return np.asarray(self.factor @ inner if self.factor.ndim == 2 else self.factor * inner)

    def outward(self, model: Array) -> Array:
        """The caller's weights, from the solver's. Both end with the intercept."""
        weights = self.weights_of(model[:-1])
        return np.append(weights, model[-1] - dot(self.centre, weights))

    def zeroed(self, weights: Array, is_zero: Array) -> Array:
        """The caller's weights with these zeros, and the others moved to keep the scores."""
        rows = self.factor[is_zero]
        lengths = np.linalg.norm(rows, axis=1)
        change = np.linalg.lstsq(rows / lengths[:, None], weights[is_zero] / lengths)[0]
        return np.where(is_zero, 0, weights - self.factor @ change)

    def inward(self, model: Array) -> Array:
        outer, T = model[:-1], self.factor
        weights = outer / T if T.ndim == 1 else dtrtri(T)[0] @ outer
        return np.append(weights, model[-1] + dot(self.centre, outer))


def scarcity_of(moments: Moments, *, is_regression: bool = False) -> float:
    """From 0 to 1, how far the preconditioner must lean toward the columns' own units.

    Few rows can be fitted in many ways. The penalty picks the shortest weights in those units, and
    steps pick the shortest in theirs, long before a weak penalty tells. A regression on
    more rows than columns has only one fit, which decorrelated steps find soonest.
    """
    ratio = int(np.count_nonzero(moments.variances)) / moments.n_rows
    if is_regression and moments.scatter is not None and ratio < _DETERMINED:
        return 0.0
    return min(1.0, max(0.0, (ratio - _AMPLE) / (_SCARCE - _AMPLE)))


def preconditioner_of(
    moments: Moments, damping: float, scarcity: float, *, is_centred: bool, is_stream: bool = False
) -> Preconditioner:
    means, variances, frequencies = moments.means, moments.variances, moments.frequencies
    is_shifted = is_centred & ((frequencies > _FREQUENT) | (moments.scatter is not None))
    centre = means * is_shifted
    offsets = means - centre
    squares = variances + offsets**2
    floor = damping + _ROUNDING * squares
    if is_stream:  # its rows are only few so far, but they understate most directions' variance
        if moments.scatter is not None:
            floor += variances * _STREAM_SHRINKAGE * (len(means) / moments.n_rows) ** 2
    elif scarcity:
        # Most columns of a wide table are rare, so its usual column lies higher.
        varying = variances[variances > 0]
        rank = int(len(varying) * (0.9 if moments.scatter is None else 0.5))
        usual = np.partition(varying, rank)[rank]
        floor += scarcity * np.minimum(usual, _MAX_SHRINKAGE * variances)
    if not damping:
        floor += squares * (_RARE / np.clip(frequencies, _ROUNDING, _RARE) - 1)
        floor[squares == 0] = 1 + centre[squares == 0] ** 2
    if moments.scatter is None:
        factor = 1 / np.sqrt(squares + floor)
        squared_norm = dot(squares, factor**2)
        largest = float((factor * (squares > 0)).max() or factor.min()) ** 2
    else:
        second_moment = moments.scatter / (moments.weight or 1) + np.outer(offsets, offsets)
        factor = dtrtri(np.linalg.cholesky(second_moment + np.diag(floor)).T)[0]
        squared_norm = float(np.vdot(second_moment @ factor, factor))
        largest = float(np.square(factor).sum(axis=1).max())
    # One rate must suit the slowest column, which makes the steps of all others noisier.
    plain_norm = largest * (float(variances.sum()) + dot(means, means))
    is_uniform = plain_norm <= _TOLERATED_NOISE * squared_norm
    is_uniform &= largest * dot(centre, centre) <= 1 + squared_norm / 4
    uniform = (largest, plain_norm) if is_uniform else None
    return Preconditioner(centre, factor, squared_norm, uniform)
