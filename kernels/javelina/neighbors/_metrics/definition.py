"""What a metric consists of: its exact distance, and a lower bound for each kind of filter.

Every search ranks by the exact distance. A bound only skips rows that are surely beyond a query's
radius, so a loose bound costs time and never a neighbour. The functions are `inline` ones unless
it says otherwise; a scan closes over them, and so is compiled once for each metric. Minkowski's
exponent `p` reaches them as an argument, so that all exponents use one compilation.

A metric without bounds is one `plain` function of a query and a row, which measures every pair.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from javelina._data.rows import Array, Rows

Vector: TypeAlias = Any  # The type of `runtime.simd` exists only in compiled code.
Accumulate: TypeAlias = Callable[[Vector, Vector, Vector, Any], Vector]  # (partials, row, query, p)

UNDERFLOW = 1e-145  # The square of a length below this loses digits in float64.
FLOAT32_SMALL = 1e-30  # Between these two, a float32 sum neither underflows nor overflows.
FLOAT32_LARGE = 1e30
ROUNDING = 2.0**-48  # Times (terms + 16), it is well above the relative error of a float64 sum.
NO_NORM: Literal[0] = 0  # An `Embedding` with this norm is compared by inner product.


class ExactDistance(NamedTuple):
    """In float64. A column in which both rows are zero must leave its partial result as it is."""

    accumulate: Accumulate
    finish: Callable[[Vector, float, float, Any], float]  # (partials, |row|², |query|², p)
    # Only the columns in which both rows are nonzero count. Only then may `finish` read the
    # squared lengths, and `SparseBound.exceeds` which rows are disjoint. `size_term` is the square.
    is_inner_product: bool = False
    # A pair whose `finish` is NaN gets two more passes. The first gives a unit, and the second,
    # which gets (p, unit) in place of p, the distance.
    rescue: tuple[Any, Any] | None = None


class RoundedBound(NamedTuple):
    """The distance in the rows' own precision, to which a query is rounded."""

    accumulate: Accumulate
    # (radius, the norm of what rounding changed in the query, |query|, a sum's relative error, p)
    threshold: Callable[[float, float, float, float, float], Any]
    exceeds: Callable[[Vector, float, Any], bool]  # (partials, |row|², threshold)
    error_norm: Literal[1, 2] = 2
    normalizes: bool = False  # The query is first scaled to length one.


class Embedding(NamedTuple):
    """Rows within a distance of each other are within `radius` in an L1 or L2 norm.

    With `NO_NORM`, the distance is minus their inner product.
    """

    norm: Literal[0, 1, 2]
    normalizes: bool  # The rows are first scaled to length one.
    # It takes (distance, the distance's rounding error, p). NumPy calls it too, so it is plain.
    radius: Callable[[Any, float, float], Any]


class SparseBound(NamedTuple):
    """An estimate from two rows' sizes, and a float32 sum over the columns that both store.

    A row's size is the sum of `size_term` over its values, and its length is the root of that.
    The estimate is off by at most a known proportion of its scale.
    """

    size_term: Callable[[float], float]
    overlap_term: Callable[[Vector, float], Vector]  # A query's zero must give zero.
    # It maps (overlap, queries' lengths, the row's length) to (estimate, scale), in any lanes.
    estimate: Callable[[Any, Any, float], tuple[Any, Any]]
    # It maps (lowest estimates, scales, radii, which are disjoint, p) to a mask, false at NaN.
    exceeds: Callable[[Vector, Vector, Vector, Vector, float], Vector]
    to_distance: Callable[[float, float, float], float]  # It rises with (estimate, scale > 0, p).


class TreeBound(NamedTuple):
    """A float64 sum over the gaps from a query to a point, or to a box, one coordinate at a time.

    Where it is above `threshold`, the point or all of the box is beyond the radius.
    """

    accumulate: Callable[[Vector, Vector, float], Vector]  # (sums, gaps of either sign, p)
    threshold: Callable[[float, int, float], float]  # (radius, the rows' columns, p)
    # Rows as float64 coordinates, if they are not their own; NaN where they have no distance.
    # Not decorated.
    points: Callable[[Array], Array] | None = None


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric without one of the bounds is searched without the scan or the tree that needs it."""

    name: str  # It names the kernels, which a variant may share.
    exact: ExactDistance | None = None  # A metric has this and `rounded`, or else `plain`.
    rounded: RoundedBound | None = None
    embedding: Embedding | None = None
    sparse: SparseBound | None = None
    tree: TreeBound | None = None
    plain: Callable[[Array, Array], float] | None = None  # It gives NaN for no distance.
    counts_bits: bool = False  # Boolean rows are packed. Without `plain`, all rows count as such.
    allows_nan: bool = False
    transform: Callable[[Any], Any] | None = None  # Checked rows pass through it to be stored.
    aliases: tuple[str, ...] = ()
    p: float = 0.0  # This is a Minkowski distance's exponent.
    is_similarity: bool = False  # Users see minus the distance, and so the largest first.
    columns: tuple[str, ...] = ()  # Rows of a fixed form must hold these.
    check_values: Callable[[Rows], None] | None = None  # It raises for rows outside the domain.
    slowness: float = 1  # A term in `rounded` takes this many times a Euclidean one's time.

    def check_rows(self, rows: Rows) -> None:
        if self.columns and not (
            isinstance(rows, np.ndarray) and rows.shape[1] == len(self.columns)
        ):
            layout = "dense" if isinstance(rows, np.ndarray) else "sparse"
            raise ValueError(
                f"The {self.name} metric needs a dense X with {len(self.columns)} columns "
                f"({', '.join(self.columns)}), but X is {layout} and has {rows.shape[1]}."
            )
        if self.exact is None:
            require_dense(rows, self.name)


def require_dense(rows: Any, metric: str) -> None:
    if not isinstance(rows, np.ndarray):
        raise ValueError(f"The {metric} metric needs a dense X, but X is sparse. Use X.toarray().")


def unit_rows(rows: Array) -> Array:
    """Rows of length one. A row of zeros stays so, and one whose length float64 loses is NaN."""
    rows = rows.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->i", rows, rows)
    lengths = np.sqrt(squares)
    lengths[(squares == np.inf) | (squares < UNDERFLOW**2)] = np.nan
    lengths[squares == 0] = 1
    scaled: Array = rows / lengths[:, None]
    return scaled
