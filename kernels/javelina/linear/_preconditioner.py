"""The coordinates in which SGD and Pegasos descend on columns of any scale, offset and correlation.

A row x becomes z = (x - centre) T, and the weights are w = T v. Scores and penalties are those of
w, so the objective is unchanged. With C for the columns' covariance, T T' is the inverse of
C + damping * I. That is the Hessian up to a factor, if `damping` is the L2 strength over the
loss's curvature.

A narrow table's T is a Cholesky factor. On a wide one, T is diagonal. Then only columns that are
mostly nonzero are centred, so sparse rows stay sparse.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dtrtri, dtrtrs

from javelina._data.row_algebra import prefetch_rows
from javelina._data.rows import Array, Matrix, Rows, as_rows, entry, is_dense, span, stored_entries
from javelina.linear._moments import Moments, Sample, overlap
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.shards import Shards
from javelina.runtime.simd.machine import read, write

_NARROW = 128  # The covariance of so many columns costs less than the epochs that it saves.
BYTES_PER_COLUMN = 128  # The moments, and what is made of them, take this much.
_AHEAD = 8  # rows
_FEW_ROWS = 48  # So many rows are enough for `overlap`.
_MAX_JOINT = 1024
MAX_JOINT_STREAM = 256  # columns
_SMALL_PRODUCT = 1_000_000  # multiply-adds
_FILLED = 0.25  # A wide table with a smaller part of nonzeros gets no covariance.
_CORRELATED = 3.0  # A covariance pays once a column's squared correlations add up to this.
_FREQUENT = 0.5  # A rarer column's mean is less than its deviation.
_RARE = 0.01  # Without L2, a rarer column is scaled as if it had this frequency.
_AMPLE, _SCARCE, _DETERMINED = 0.1, 0.3, 0.8  # columns per row
_STREAM_SHRINKAGE = 0.3
_MAX_SHRINKAGE = 30.0  # The shrinkage is at most so many times a column's own variance.
_ROUNDING = 1e-12  # This part of a second moment keeps the covariance positive definite.
_TOLERATED_NOISE = 3.0  # Plain steps may be so many times noisier than preconditioned ones.


def dot(left: Array, right: Array) -> float:
    """BLAS would sum a long vector in an order that depends on its threads."""
    return float(left @ right if len(left) <= _MAX_JOINT else np.einsum("i,i", left, right))


def serial_blas(shards: Shards) -> AbstractContextManager[None]:
    """Holds BLAS to one thread where it might use more for a Cholesky factor and its products."""
    width = shards.n_features
    is_small = (shards.n_rows + width) * width**2 < _SMALL_PRODUCT
    is_diagonal = width > _MAX_JOINT
    if width > MAX_JOINT_STREAM and (local := shards.local()):
        is_diagonal |= stored_entries(local[0].X) < _FILLED / 2 * shards.n_rows * width
    return nullcontext() if is_small or is_diagonal else blas_threads(1)


def moments_of(sample: Sample, n_rows: int, width: int, *, may_be_wide: bool = True) -> Moments:
    """For all rows of a fit, with the covariance if it pays. `width` is the caller's."""
    n_features = sample.X.shape[1]
    is_joint = width <= _NARROW
    moments = Moments.empty(n_features, is_joint=is_joint).added(sample, n_rows)
    if may_be_wide and _NARROW < width <= _MAX_JOINT and moments.summary[0].mean() > _FILLED:
        few, deviations = sample.X[few_rows(sample)], np.sqrt(moments.summary[2])
        rows = (few if isinstance(few, np.ndarray) else few.toarray()) - moments.summary[1]
        rows /= np.where(deviations > 0, deviations, np.inf)
        if overlap(rows) ** 2 > _CORRELATED * width:
            return Moments.empty(n_features, is_joint=True).added(sample, n_rows)
    return moments


def few_rows(sample: Sample) -> Array:
    return sample.rows[:: len(sample.rows) // _FEW_ROWS + 1].copy()  # Kernels need it contiguous.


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
    factor: Array  # It is T, or its diagonal.
    squared_norm: float = 0.0  # It is the mean over the transformed rows.
    # If one factor on the plain rows does nearly as well, this has its square and their norm.
    uniform: tuple[float, float] | None = None
    mixing: Array = np.empty((0, 0))  # It is a full T, with each row over its diagonal entry.

    def transformed(self, X: Matrix, rows: Array | None = None) -> Matrix:
        """The centre is subtracted in float64, and the result has the dtype of `X`."""
        is_joint = self.factor.ndim == 2
        if is_joint or isinstance(X, np.ndarray):
            rows = np.arange(X.shape[0]) if rows is None else rows
            out = np.empty((len(rows), X.shape[1]), X.dtype)
            scales = self.factor.diagonal().copy() if is_joint else self.factor
            _shift_and_scale(as_rows(X), rows, self.centre, scales, out)
            if is_joint:  # BLAS leaves small pieces to one thread, so a stream needs no guard.
                mixing, width = self.mixing.astype(X.dtype, copy=False), X.shape[1]
                step = _SMALL_PRODUCT // (width**2 + 1) if width <= MAX_JOINT_STREAM else len(rows)
                for first in range(0, len(out), step):
                    out[first : first + step] = out[first : first + step] @ mixing
            return out
        centred: Any = copy(X) if rows is None else X[rows]
        if self.centre.any():
            ones = sp.csr_array(np.ones((centred.shape[0], 1)))
            centred = centred - ones @ sp.csr_array(self.centre[None])
        centred.data = (centred.data * self.factor[centred.indices]).astype(X.dtype)
        centred.indices = centred.indices.astype(X.indices.dtype, copy=False)
        centred.indptr = centred.indptr.astype(X.indices.dtype, copy=False)
        return cast(Matrix, centred)

    def outward(self, inner: Array, intercept: float) -> tuple[Array, float]:
        """The caller's weights and intercept, from the solver's, which may be padded."""
        T, inner = self.factor, inner[: len(self.centre)]
        weights = T @ inner if T.ndim == 2 else T * inner
        return weights, intercept - dot(self.centre, weights)

    def zeroed(self, weights: Array, is_zero: Array) -> Array:
        """The caller's weights with these zeros, and the others moved to keep the scores."""
        rows = self.factor[is_zero]
        lengths = np.linalg.norm(rows, axis=1)
        change = np.linalg.lstsq(rows / lengths[:, None], weights[is_zero] / lengths)[0]
        return np.where(is_zero, 0, weights - self.factor @ change)

    def inward(self, weights: Array, intercept: float) -> tuple[Array, float]:
        T = self.factor
        inner = weights / T if T.ndim == 1 else dtrtrs(T, weights)[0]
        return inner, intercept + dot(self.centre, weights)


def scarcity_of(moments: Moments, *, is_regression: bool = False) -> float:
    """From 0 to 1, how far the preconditioner must lean toward the columns' own units.

    Few rows can be fitted in many ways. The penalty picks the shortest weights in those units, and
    steps pick the shortest in theirs, long before a weak penalty tells. A regression on
    more rows than columns has only one fit, which decorrelated steps find soonest.
    """
    ratio = int(np.count_nonzero(moments.summary[2])) / moments.n_rows
    if is_regression and moments.scatter is not None and ratio < _DETERMINED:
        return 0.0
    return min(1.0, max(0.0, (ratio - _AMPLE) / (_SCARCE - _AMPLE)))


@kernel
def _diagonal(
    summary: Array, rarest_centred: float, damping: float, shrinkage: float, most: float, out: Array
) -> tuple[float, float, float, float]:
    """Write each column's centre, its diagonal factor, and what is added to its second moment.

    That includes `shrinkage` times its variance, but no more than `most`. Returns the mean squared
    norm of the plain rows, that of the centre and that of the transformed rows, and the largest
    squared factor of a column that varies.
    """
    plain_norm = centre_norm = squared_norm = largest = widest = 0.0
    for column in range(summary.shape[1]):
        frequency, mean, variance = summary[0, column], summary[1, column], summary[2, column]
        centre = mean * (frequency > rarest_centred)
        square = variance + (mean - centre) ** 2
        floor = damping + _ROUNDING * square + min(most, shrinkage * variance)
        if not damping:
            rarity = _RARE / min(max(frequency, _ROUNDING), _RARE)
            floor = floor + square * (rarity - 1) if square else 1 + centre**2
        gain = 1 / (square + floor)
        out[0, column], out[1, column], out[2, column] = centre, math.sqrt(gain), floor
        plain_norm += variance + mean**2
        centre_norm += centre**2
        squared_norm += square * gain
        largest, widest = max(largest, gain * (square > 0)), max(widest, floor)
    return plain_norm, centre_norm, squared_norm, largest or 1 / widest


def preconditioner_of(
    moments: Moments, damping: float, scarcity: float, *, is_centred: bool, is_stream: bool = False
) -> Preconditioner:
    summary, scatter = moments.summary, moments.scatter
    shrinkage, most = scarcity * _MAX_SHRINKAGE, math.inf
    if is_stream and scatter is not None:  # Its few rows so far understate most variances.
        shrinkage = _STREAM_SHRINKAGE * (len(scatter) / moments.n_rows) ** 2
    elif scarcity:
        # Most columns of a wide table are rare, so its usual column lies higher.
        varying = summary[2, summary[2] > 0]
        rank = int(len(varying) * (0.9 if scatter is None else 0.5))
        most = scarcity * float(np.partition(varying, rank)[rank])
    rarest_centred = math.inf if not is_centred else _FREQUENT if scatter is None else 0.0
    columns = np.empty(summary.shape)
    terms = rarest_centred, float(damping), float(shrinkage), most
    plain_norm, centre_norm, squared_norm, largest = _diagonal(summary, *terms, columns)
    centre, factor = columns[0], columns[1]
    if scatter is not None:
        second_moment = scatter / (moments.weight or 1)
        if not is_centred:
            second_moment += np.outer(summary[1], summary[1])
        factor = dtrtri(np.linalg.cholesky(second_moment + np.diag(columns[2])).T)[0]
        squared_norm = float(np.vdot(second_moment @ factor, factor))
        largest = max(np.vecdot(factor, factor).tolist())
    # One rate must suit the slowest column, which makes the steps of all others noisier.
    is_uniform = largest * plain_norm <= _TOLERATED_NOISE * squared_norm
    is_uniform &= largest * centre_norm <= 1 + squared_norm / 4
    uniform = (largest, largest * plain_norm) if is_uniform else None
    mixing = factor if scatter is None else np.divide(factor, factor.diagonal()[:, None], order="C")
    return Preconditioner(centre, factor, squared_norm, uniform, mixing)
