"""A machine's kernel, whether built in, callable or precomputed, behind one interface."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Array, Matrix
from javelina.runtime.parallel.team import Team
from javelina.rvm._gram.kernel_matrix import (
    Kernel,
    as_points,
    central_row,
    kernel_values,
    require_bounded,
)
from javelina.rvm._gram.rescaling import column_ranges
from javelina.rvm._gram.table import Table

PRECOMPUTED = "precomputed"
AnyKernel: TypeAlias = Kernel | Callable[..., Any] | str  # The only string is PRECOMPUTED.
_RESOLUTION = 3e-3  # The Hessian holds fourth powers, so it loses a smaller part of a row's length.


def _moments(X: Matrix) -> tuple[int, float, float]:
    """The number of cells, their mean and their variance."""
    cells = X.shape[0] * X.shape[1]
    if isinstance(X, np.ndarray):
        return cells, float(X.mean(dtype=np.float64)), float(X.var(dtype=np.float64))
    stored = X.data[: X.indptr[-1]].astype(np.float64)
    mean = stored.sum() / cells
    return cells, mean, (np.square(stored - mean).sum() + (cells - len(stored)) * mean**2) / cells


def resolve_gamma(gamma: str | float, table: Table) -> float:
    """As in scikit-learn's `SVC`. Here "tune" is "scale"."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / int(table.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        cells, means, variances = np.transpose(table.summaries(_moments))
        fractions = cells / cells.sum()
        variance = fractions @ (variances + np.square(means - fractions @ means))
    return float(1 / (table.shape[1] * variance)) if 1e-300 < variance < np.inf else 1.0


def is_badly_scaled(table: Table) -> bool:
    """Whether most features vary too little to show in the rows' inner products."""
    low, high = column_ranges(table)
    with np.errstate(over="ignore"):
        ranges = (high - low)[high > low]
        length = np.sqrt(np.median(table.each_row(lambda X: as_points(X).norms)))
    return bool(len(ranges) and np.median(ranges) < _RESOLUTION * length)


def require_square(X: Matrix | Table) -> None:
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be square at fit, but X is {X.shape}.")


def _checked(values: Any, shape: tuple[int, int]) -> Array:
    dense = np.asarray(values.toarray() if sp.issparse(values) else values, np.float64)
    if dense.shape != shape:
        raise ValueError(f"kernel(X, Y) must give an array of shape {shape}, not {dense.shape}.")
    require_bounded(dense)
    return np.ascontiguousarray(dense.T)


def basis_functions(
    kernel: AnyKernel,
    centres: Matrix,
    numbers: Array,
    team: Team | None = None,
) -> Callable[[Matrix], Array]:
    """A function from rows to the values, centres × rows, of the kernel at each centre.

    A precomputed kernel knows its centres by their `numbers` among the training rows.
    """
    if not len(numbers):
        return lambda X: np.empty((0, X.shape[0]))
    if isinstance(kernel, str):
        return lambda X: _checked(X[:, numbers], (X.shape[0], len(numbers)))
    if not isinstance(kernel, Kernel):
        return lambda X: _checked(kernel(X, centres), (X.shape[0], len(numbers)))
    if not kernel.kind.is_radial or not isinstance(centres, np.ndarray):
        points = as_points(centres)
        return lambda X: kernel_values(kernel, points, as_points(X), team)

    origin = central_row(centres)
    centred = as_points(centres, origin)

    def evaluate(X: Matrix) -> Array:
        if sp.issparse(X):  # A shift would fill it.
            return kernel_values(kernel, as_points(centres), as_points(X), team)
        return kernel_values(kernel, centred, as_points(X, origin), team)

    return evaluate
