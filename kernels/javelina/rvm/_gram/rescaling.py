"""Changes of the columns' scales that keep sparse rows sparse."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Array, Matrix
from javelina.rvm._gram.table import Table

_LARGEST_RATIO = 30.0  # An offset or range of so many usual ranges drowns the other columns.
_TAME_SHARE = 0.99  # A column's reach is the greatest deviation among this part of its cells.
_WILD_REACHES = 8.0
_CHUNK = 512  # So many columns are made dense at a time.
_MAX_DENSE_WIDTH = 1024  # With more columns in use, rows that are nearly empty are like text.
_MIN_DENSITY = 0.125


class Rescaling(NamedTuple):
    """z = (x − origin) × factors. With `gains`, it is gains × asinh(z), moved so that 0 stays 0."""

    origin: Array
    factors: Array
    gains: Array | None = None

    def apply(self, X: Matrix) -> Matrix:
        if isinstance(X, np.ndarray):
            return self._of_cells(X, slice(None))
        if self.gains is not None:
            given = sp.csr_array(X)
            cells = self._of_cells(given.data, given.indices)
            rows: Matrix = sp.csr_array((cells, given.indices, given.indptr), X.shape, copy=True)
            return rows
        # A column that is far from zero has no zeros, so the shift fills nothing in.
        shift: Any = sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(self.origin[None])
        rows = sp.csr_array((X - shift).multiply(self.factors))
        return rows

    def _of_cells(self, cells: Array, columns: Array | slice) -> Array:
        moved: Array = cells - self.origin[columns]
        with np.errstate(over="ignore"):
            moved *= self.factors[columns]
        if self.gains is not None:
            np.arcsinh(moved, out=moved)
            moved -= np.arcsinh(-self.origin[columns] * self.factors[columns])
            moved *= self.gains[columns]
        return moved

    def softened(self, knee: float) -> "Rescaling":
        """The same up to about `knee` from the origin, and logarithmic beyond."""
        return Rescaling(self.origin, self.factors / knee, np.full(len(self.origin), knee))

    def without_fill(self, may_shift: bool) -> "Rescaling":
        """Centre only the columns that are far from zero."""
        is_far = may_shift & (abs(self.origin * self.factors) > _LARGEST_RATIO)
        return self._replace(origin=np.where(is_far, self.origin, 0))


def used_columns(X: Matrix) -> Array:
    if isinstance(X, np.ndarray):
        return np.flatnonzero(X.any(axis=0))
    return np.unique(sp.csr_array(X).nonzero()[1])


def dense_columns(X: Matrix, columns: Array) -> Array:
    part: Any = X[:, columns]
    return np.ascontiguousarray(part.toarray() if sp.issparse(part) else part, np.float64)


def nonzeros_per_row(X: Matrix) -> float:
    return float(np.count_nonzero(X if isinstance(X, np.ndarray) else X.data) / X.shape[0])


def is_like_text(sample: Matrix) -> bool:
    """Whether the columns are so many and so empty that none has a spread worth measuring."""
    if sample.shape[1] <= _MAX_DENSE_WIDTH:
        return False
    width = len(used_columns(sample))
    return width > max(_MAX_DENSE_WIDTH, nonzeros_per_row(sample) / _MIN_DENSITY)


def standardising(sample: Matrix) -> Rescaling:
    """By the median, and the deviation of the cells that are not wild. A constant becomes 0."""
    origin, factors = np.zeros((2, sample.shape[1]))
    used, n_rows = used_columns(sample), sample.shape[0]
    for first in range(0, len(used), _CHUNK):
        columns = used[first : first + _CHUNK]
        cells = np.sort(dense_columns(sample, columns), axis=0)
        origin[columns] = cells[n_rows // 2]
        cells -= origin[columns]
        sizes = np.sort(abs(cells), axis=0)
        reach = sizes[int(_TAME_SHARE * (n_rows - 1))]
        reach = np.where(reach > 0, reach, sizes[-1])
        reach[reach < 1e-290] = np.inf  # Its inverse would overflow.
        is_tame = abs(cells) / _WILD_REACHES <= reach
        spread = (np.where(is_tame, cells, 0) / reach).std(axis=0)
        factors[columns] = 1 / np.where(spread > 0, spread, 1) / reach
    return Rescaling(origin, factors)


def _own_ranges(X: Matrix) -> tuple[Array, Array]:
    if isinstance(X, np.ndarray):
        return X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    csr = sp.csr_array(X, dtype=np.float64)
    return csr.min(axis=0).toarray().ravel(), csr.max(axis=0).toarray().ravel()


def column_ranges(table: Table) -> tuple[Array, Array]:
    """Each column's least and greatest value."""
    lows, highs = zip(*table.summaries(_own_ranges), strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)


def rescaling_for(table: Table, *, may_shift: bool) -> Rescaling | None:
    """For columns that would drown the others, such as years and timestamps. None if none would.

    The Hessian holds a kernel value's square, so under an inner product a feature that varies by
    a thousandth of a row's length is lost in rounding.
    """
    low, high = column_ranges(table)
    with np.errstate(over="ignore"):
        ranges, middles = high - low, low / 2 + high / 2
    if not (ranges.any() and np.isfinite(ranges).all()):
        return None
    usual = np.quantile(ranges[ranges > 0], 0.5, method="lower")
    is_far = may_shift & (abs(middles) > _LARGEST_RATIO * usual) & (abs(middles) > ranges / 2)
    origin = np.where(is_far, middles, 0)
    extents = np.maximum(high - origin, origin - low)
    is_wide = extents > _LARGEST_RATIO * usual
    if not (is_far | is_wide).any():
        return None
    return Rescaling(origin, usual / np.where(is_wide, extents, usual))
