"""The weights of many linear models, without the small ones, and `X @ coef.T + intercept` on them.

They are stored by feature, as an inverted index. A row then reads only the weights of its own
features, so it costs its outputs plus those weights, however wide the model is.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Matrix, Rows, as_rows, entry, read_only, span
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.simd.machine import read, write

Prune: TypeAlias = float | str  # It is a magnitude, or "auto".

_UNIT_ROW_PRUNE = 0.1
_LONG_ROW = 0.9  # It is a quantile, so that a few wild cells do not count.
_SAMPLE_ROWS = 256
_WEAK_BELOW = 0.8  # A block is weak if it would keep less than this share of its squared weights.
_WEAK_KEPT = 0.98  # A weak block keeps this share instead.
_TINY = float(np.finfo(np.float32).tiny)
_LEAST_KEPT = 0.5  # Keeping a smaller share of the squared weights brings a warning.
_LARGEST_DROPPED = 5.0  # Dropping a weight that could add more to a score brings a warning.
_CHUNK_WEIGHTS = 1 << 16  # The temporaries for this many weights stay in cache.


class KeptWeights(NamedTuple):
    """Some models' weights as triples, in any order."""

    features: Array
    outputs: Array
    values: Array


class SparseWeights(NamedTuple):
    """CSR of features × outputs: int64 offsets, int32 outputs and float32 values."""

    offsets: Array
    outputs: Array
    values: Array

    def by_output(self, n_outputs: int) -> Any:
        """A CSR copy of outputs × features."""
        shape = len(self.offsets) - 1, n_outputs
        offsets = self.offsets.astype(np.int32 if len(self.values) < 2**31 else np.int64)
        by_feature: Any = csr_from(self.values, self.outputs, offsets, shape)
        return by_feature.T.tocsr()


def is_kept(weights: Array, prune: float) -> Array:
    # Comparing with the least float32 also drops what would be stored as a zero.
    least = max(prune, _TINY)
    return np.asarray(np.abs(weights) >= min(least, float(np.finfo(weights.dtype).max)))


def keep_large(coef: Array, prune: float, outputs: Array, features: Array | None) -> KeptWeights:
    """The weights whose magnitude is at least `prune`.

    `outputs` and `features` (None for all) number the rows and columns of `coef`, which is read
    fastest in Fortran order.
    """
    count, width = coef.shape
    step = max(1, _CHUNK_WEIGHTS // count)
    chunks = (
        start * count + np.flatnonzero(is_kept(coef.T[start : start + step], prune))
        for start in range(0, width, step)
    )
    columns, rows = np.divmod(np.concatenate([np.empty(0, np.int64), *chunks]), count)
    values = coef[rows, columns].astype(np.float32)
    columns = columns if features is None else features[columns]
    index = np.int32 if columns.max(initial=0) < 2**31 else np.int64
    return KeptWeights(columns.astype(index), outputs.astype(np.int32)[rows], values)


class Pruning(NamedTuple):
    """Which weights a fit drops.

    Weights below t move a row's score by about t times the row's length, so "auto" divides
    Parabel's 0.1 by the length of a long row. A strongly regularised model has only small weights
    and small scores, so "auto" also goes lower where a block would lose much of itself.
    """

    least: float
    is_auto: bool
    row_length: float

    @staticmethod
    def of(prune: Prune, X: Matrix, rows: Array | None = None) -> "Pruning":
        rows = np.arange(X.shape[0]) if rows is None else rows
        sample = sp.csr_array(X[rows[:: 1 + len(rows) // _SAMPLE_ROWS]], dtype=np.float64)
        squares = sample.multiply(sample).sum(axis=1)
        length = np.quantile(squares[squares > 0], _LONG_ROW) ** 0.5 if squares.any() else 1.0
        is_auto = prune == "auto"
        return Pruning(_UNIT_ROW_PRUNE / length if is_auto else float(prune), is_auto, length)

    def least_for(self, squares: Callable[[float], tuple[float, float]]) -> float:
        """`squares(t)` sums a block's squared weights: those of magnitude t or more, and all."""
        least = self.least
        kept, whole = squares(least)
        is_weak = self.is_auto and kept < _WEAK_BELOW * whole
        while is_weak and kept < _WEAK_KEPT * whole and least > _TINY:
            least = min(least, whole**0.5) / 2
            kept, whole = squares(least)
        return least

    def least_of(self, coef: Array) -> float:
        def squares(least: float) -> tuple[float, float]:
            parts = coef[is_kept(coef, least)], coef.ravel("K")
            kept, whole = (np.einsum("i,i->", part, part, dtype=np.float64) for part in parts)
            return kept, whole

        return self.least_for(squares) if self.is_auto else self.least

    def warn_if_harmful(self, kept: float, whole: float) -> None:
        """From the weights' sum of squares after pruning, and before."""
        if self.is_auto:
            return
        if kept < _LEAST_KEPT * whole:
            cause = f"drops {1 - kept / whole:.0%} of the weights' sum of squares"
        elif kept < whole and self.least * self.row_length > _LARGEST_DROPPED:
            cause = f"drops weights that matter on rows of length {self.row_length:.3g}"
        else:
            return
        warnings.warn(
            f'prune={self.least:g} {cause}, so the model may predict poorly. Use prune="auto", '
            "which needs neither rows of unit length nor sample weights of mean 1.",
            UserWarning,
            stacklevel=5,
        )


def join_weights(parts: list[KeptWeights], n_features: int, n_outputs: int) -> SparseWeights:
    features, outputs, values = map(np.concatenate, zip(*parts, strict=True))
    joined = sp.csr_array((values, (features, outputs)), shape=(n_features, n_outputs))
    offsets = joined.indptr.astype(np.int64, copy=False)
    return SparseWeights(offsets, joined.indices.astype(np.int32, copy=False), joined.data)


@kernel
def _fill_scores(X: Rows, weights: SparseWeights, intercept: Array, out: Array) -> None:
    n_outputs = len(intercept)
    for row in range(len(out)):
        origin = row * n_outputs
        for output in range(n_outputs):
            write(out, origin + output, read(intercept, output))
        start, stop = span(X, row)
        for position in range(start, stop):
            feature, stored = entry(X, start, position)
            if stored == 0:
                continue
            value = np.float64(stored)
            for weight in range(read(weights.offsets, feature), read(weights.offsets, feature + 1)):
                at = origin + read(weights.outputs, weight)
                write(out, at, read(out, at) + value * read(weights.values, weight))


def sparse_scorer(weights: SparseWeights, intercept: Array) -> Callable[[Matrix], Array]:
    """A serial, thread-safe function from a block of a checked matrix to float64 scores."""
    frozen, bias = SparseWeights(*map(read_only, weights)), read_only(intercept)
    n_features = len(weights.offsets) - 1

    def score(block: Matrix) -> Array:
        if block.shape[1] != n_features:
            raise ValueError(f"X has {block.shape[1]} features, but the weights {n_features}.")
        out = np.empty((block.shape[0], len(bias)))
        _fill_scores(as_rows(block), frozen, bias, out)
        return out

    return score
