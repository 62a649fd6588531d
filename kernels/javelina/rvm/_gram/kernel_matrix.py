"""Kernel values between two sets of rows: one matrix product, finished in place."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Array, Matrix, read_only
from javelina._ext.laplace import MIN_PART_LENGTH
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.parallel.team import Team, stop_if_cancelled
from javelina.runtime.simd import vector_math
from javelina.rvm._gram.costs import kernel_values_work
from javelina.rvm._gram.products import in_parts, workers_of

_MIN_EXPONENT = -200.0  # Smaller values become zero, so that no product of them is denormal.
_MAX_VALUE = 1e60  # The solvers sum fourth powers of kernel values.
_MAX_NORM = 1e300
_CANCELLING = 1e7  # From this γ‖x‖² on, rounding reaches a value's ninth digit.
_ROUNDING = 1e-12  # A product loses less than this part of a squared norm.
_BLOCK_CELLS = 1 << 22
_CENTRAL_ROWS = 9


class Kernel(NamedTuple):
    name: str
    gamma: float
    degree: int = 3
    coef0: float = 0.0

    @property
    def kind(self) -> "KernelKind":
        return KERNELS[self.name]


class Points(NamedTuple):
    """Float64 rows from some origin, their squared norms, and the rows as they were given."""

    rows: Matrix
    norms: Array
    given: Matrix


def as_points(X: Matrix, origin: Array | None = None) -> Points:
    """Distances cancel less when dense rows are measured from an `origin` among them."""
    if not isinstance(X, np.ndarray):
        sparse: Any = X.astype(np.float64)
        return Points(sparse, np.asarray(sparse.multiply(sparse).sum(axis=1)).ravel(), sparse)
    rows = np.ascontiguousarray(X if origin is None else X - origin, np.float64)
    return Points(rows, np.einsum("ij,ij->i", rows, rows), X)


@kernel
def finish_rbf(products: Array, left_norms: Array, right_norms: Array, gamma: float) -> None:
    """Turn inner products, left × right, into exp(−γ‖x − y‖²) in place.

    The norms are squared. All three arrays are C-ordered float64; shapes are not checked.
    """
    height, width = products.shape
    for row in range(height):
        for first in range(0, width, simd.LANES):
            count = width - first
            position = row * width + first
            norms = simd.load_first(right_norms, first, count) + left_norms[row]
            squared = simd.fma(simd.load_first(products, position, count), -2.0, norms)
            exponent = simd.maximum(squared, 0.0) * -gamma
            value = simd.where(exponent < _MIN_EXPONENT, 0.0, vector_math.exp(exponent))
            simd.store_first(products, position, value, count)


def central_row(X: Matrix) -> Array | None:
    """An origin among dense rows, which a few wild ones cannot drag away."""
    if not isinstance(X, np.ndarray):
        return None
    first = np.sort(X[:_CENTRAL_ROWS], axis=0)
    return np.asarray(first[len(first) // 2], np.float64)


def squared_distances(X: Matrix, Y: Matrix | None = None) -> Array:
    """Rows of `X` × rows of `Y`, which by default are the same."""
    origin = None if sp.issparse(Y) else central_row(X)
    left = as_points(X, origin)
    right = left if Y is None else as_points(Y, origin)
    require_bounded(left.norms, _MAX_NORM)
    require_bounded(right.norms, _MAX_NORM)
    distances = np.empty((len(left.norms), len(right.norms)))
    _inner_products(left.rows, right.rows, distances)
    distances *= -2
    distances += right.norms
    distances += left.norms[:, None]
    if Y is None:
        np.fill_diagonal(distances, 0)
    return np.maximum(distances, 0, out=distances)


def rbf_of_distances(distances: Array, gamma: float, out: Array | None = None) -> Array:
    values = np.multiply(distances, -0.5, out=out)
    left, right = (read_only(np.zeros(count)) for count in distances.shape)
    finish_rbf(values, left, right, gamma)
    return values


def _inner_products(left: Matrix, right: Matrix, out: Array) -> None:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        workers_of(None).matmul_transposed(left, right, out)
    else:
        products = left @ cast(Any, right).T
        out[:] = products if isinstance(products, np.ndarray) else products.toarray()


def require_bounded(values: Array, max_abs: float = _MAX_VALUE) -> None:
    if values.size and not -max_abs < values.min() <= values.max() < max_abs:
        raise ValueError(
            "The kernel's values are not finite, or too large to work with. Scale the features, "
            "or lower gamma or degree."
        )


def _finish_by_differences(gamma: float, left: Points, right: Points, block: Array) -> None:
    """For rows so far from the origin that their products say only which pairs may be near."""
    is_far = np.logical_or.outer(*(side.norms > _CANCELLING / gamma for side in (left, right)))
    lower_bound = np.add.outer(left.norms, right.norms) * (1 - _ROUNDING) - 2 * block
    near = np.argwhere(is_far & (lower_bound < -_MIN_EXPONENT / gamma))
    finish_rbf(block, read_only(left.norms), read_only(right.norms), gamma)
    block[is_far] = 0
    first: Any = left.given  # Both are dense, or both are made sparse below.
    second: Any = right.given
    width = first.shape[1]
    if sp.issparse(first) or sp.issparse(second):
        first, second = sp.csr_array(first), sp.csr_array(second)
        width = sum(np.diff(rows.indptr).max() for rows in (first, second))
    step = 1 + _BLOCK_CELLS // (16 * width)
    for start in range(0, len(near), step):
        stop_if_cancelled()
        i, j = near[start : start + step].T
        squared = as_points(first[i].astype(np.float64) - second[j]).norms
        is_near = squared < -_MIN_EXPONENT / gamma
        block[i[is_near], j[is_near]] = np.exp(-gamma * squared[is_near])


def _finish_gaussian(spec: Kernel, left: Points, right: Points, block: Array) -> None:
    # A pair that is near has two like norms, so one far row alone does no harm.
    min_norm = min(left.norms.max(initial=0), right.norms.max(initial=0))
    if spec.gamma * float(min_norm) > _CANCELLING:
        _finish_by_differences(spec.gamma, left, right, block)
    else:
        finish_rbf(block, read_only(left.norms), read_only(right.norms), spec.gamma)


def _finish_polynomial(spec: Kernel, left: Points, right: Points, block: Array) -> None:
    with np.errstate(over="ignore"):
        block[:] = (spec.gamma * block + spec.coef0) ** spec.degree
    require_bounded(block)


class KernelKind(NamedTuple):
    """All that the family knows of a built-in kernel."""

    finish: Callable[[Kernel, Points, Points, Array], None]  # It turns products into values.
    is_radial: bool = False  # It depends on distances alone, and so its width can be tuned.
    is_linear: bool = False  # It has no `gamma_`, and its model has a `coef_`.


KERNELS = {
    "rbf": KernelKind(_finish_gaussian, is_radial=True),
    "linear": KernelKind(lambda spec, left, right, block: require_bounded(block), is_linear=True),
    "poly": KernelKind(_finish_polynomial),
}


def kind_of(kernel: object) -> KernelKind | None:
    """Of a `Kernel` or its name. A callable or precomputed kernel has none."""
    name = kernel.name if isinstance(kernel, Kernel) else kernel
    return KERNELS.get(name) if isinstance(name, str) else None


def kernel_values(spec: Kernel, left: Points, right: Points, team: Team | None = None) -> Array:
    """A new float64 array, left × right."""
    if spec.kind.is_radial:
        require_bounded(left.norms, _MAX_NORM)
        require_bounded(right.norms, _MAX_NORM)
    values = np.empty((len(left.norms), len(right.norms)))
    step = max(1, _BLOCK_CELLS // max(1, len(right.norms)))

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            stop_if_cancelled()
            rows = slice(first, min(first + step, stop))
            part = Points(left.rows[rows], left.norms[rows], left.given[rows])
            _inner_products(part.rows, right.rows, values[rows])
            spec.kind.finish(spec, part, right, values[rows])

    cost = kernel_values_work(values.size, left.rows.shape[1])
    in_parts(team, fill, len(values), cost, max(1, len(values) // MIN_PART_LENGTH))
    return values
