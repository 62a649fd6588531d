"""What a metric consists of: its exact distance, and a lower bound for each kind of filter.

Every search ranks by the exact distance. A bound only skips rows that are surely beyond a query's
radius, so a loose bound costs time and never a neighbour. The functions are `inline` ones unless
it says otherwise; a scan closes over them, and so is compiled once for each metric. Minkowski's
exponent `p` reaches them as an argument, so that all exponents use one compilation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from javelina._data.rows import Array, Rows

Vector: TypeAlias = Any  # of `runtime.simd`, which exists only in compiled code
Accumulate: TypeAlias = Callable[[Vector, Vector, Vector, Any], Vector]  # (partials, row, query, p)

UNDERFLOW = 1e-145  # the square of a length below this loses digits in float64
FLOAT32_SMALL = 1e-30  # float32 sums between these two have neither underflow nor overflow
FLOAT32_LARGE = 1e30
ROUNDING = 2.0**-48  # times (terms + 16), well above the relative error of any float64 sum here
NO_NORM: Literal[0] = 0  # of an `Embedding` that is compared by inner product


class ExactDistance(NamedTuple):
    """In float64. A column in which both rows are zero must leave its partial result as it is."""

    accumulate: Accumulate
    finish: Callable[[Vector, float, float, Any], float]  # (partials, |row|², |query|², p)
    # Only the columns in which both rows are nonzero count. Only then may `finish` read the
    # squared lengths, and `SparseBound.exceeds` its last argument. `size_term` must be the square.
    is_inner_product: bool = False
    # Two more passes for a pair whose `finish` is NaN. The first gives a unit, and the second,
    # which gets (p, unit) in place of p, the distance.
    rescue: tuple[Any, Any] | None = None


class RoundedBound(NamedTuple):
    """The distance in the rows' own precision, to which a query is rounded."""

    accumulate: Accumulate
    # (radius, the norm of what rounding changed in the query, |query|, a sum's relative error, p)
    threshold: Callable[[float, float, float, float, float], Any]
    exceeds: Callable[[Vector, float, Any], bool]  # (partials, |row|², threshold)
    error_norm: Literal[1, 2] = 2
    normalizes: bool = False  # the query is first scaled to length one


class Embedding(NamedTuple):
    """Rows within a distance of each other are within `radius` in an L1 or L2 norm.

    With `NO_NORM`, the distance is minus their inner product.
    """

    norm: Literal[0, 1, 2]
    normalizes: bool  # the rows are first scaled to length one
    # (distance, columns, the distance's rounding error). Not decorated: NumPy calls it too.
    radius: Callable[[Any, int, float], Any]


class SparseBound(NamedTuple):
    """An estimate from two rows' sizes, and a float32 sum over the columns that both store.

    A row's size is the sum of `size_term` over its values, and its length is the root of that.
    The estimate is off by at most a known proportion of its scale.
    """

    size_term: Callable[[float], float]
    overlap_term: Callable[[Vector, float], Vector]  # (queries' values, the row's); 0 at a zero
    # (overlap, queries' lengths, the row's length) to (estimate, scale), as vectors or as floats
    estimate: Callable[[Any, Any, float], tuple[Any, Any]]
    # (lowest estimates, scales, radii, whether no column is in common) to a mask, false at NaN
    exceeds: Callable[[Vector, Vector, Vector, Vector], Vector]
    to_distance: Callable[[float, float], float]  # (estimate, positive scale); never falls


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

    name: str
    exact: ExactDistance
    rounded: RoundedBound
    embedding: Embedding | None = None
    sparse: SparseBound | None = None
    tree: TreeBound | None = None
    aliases: tuple[str, ...] = ()
    p: float = 0.0  # of a Minkowski distance
    is_similarity: bool = False  # users see minus the distance, and so the largest first
    columns: tuple[str, ...] = ()  # what they must hold, if the rows have a fixed form
    check_values: Callable[[Rows], None] | None = None  # raises for rows outside its domain
    slowness: float = 1  # of a term in `rounded`, beside the Euclidean metric's

    def check_rows(self, rows: Rows) -> None:
        if self.columns and not (
            isinstance(rows, np.ndarray) and rows.shape[1] == len(self.columns)
        ):
            layout = "dense" if isinstance(rows, np.ndarray) else "sparse"
            raise ValueError(
                f"The {self.name} metric needs a dense X with {len(self.columns)} columns "
                f"({', '.join(self.columns)}), but X is {layout} and has {rows.shape[1]}."
            )


def same_radius(distance: Any, width: int, rounding: float) -> Any:
    """`Embedding.radius` of a metric that is the norm itself."""
    return distance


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
