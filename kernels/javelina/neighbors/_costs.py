"""What the steps of a neighbour search cost, in nanoseconds of one core."""

import math
from typing import NamedTuple

PLANNING = 20_000  # Python's choice between the scans and the tree
LEAST_RANGE = 500_000  # worth a call of its own, whose arguments are passed under the GIL

# The scans.
DIRECT_PAIR = 2.0  # of a row and a query, beside its terms
TERM = 0.083  # of one column of a dense pair, in the usual metrics
TILED_PAIR = 0.067
TILED_TERM = 0.0104
SPARSE_PAIR = 10.0
POSTED_ENTRY = 1.7  # for a strip of queries
MERGED_ENTRY = 3.3  # of two sparse rows, beside twenty terms
PRECOMPUTED_ENTRY = 2.0
ENCODED_VALUE = 1.0
KEPT_CODE = 0.083  # to read
QUANTIZER = 330_000  # to fit, besides the search of its sample queries
KEPT_QUERIES = 200_000  # to encode the queries and the seeds

# For each neighbour.
NEIGHBOR = 67  # to push and sort
PRECOMPUTED_NEIGHBOR = 200  # likewise, from given distances
DISPLACED = 200  # a scan pushes rows that later ones displace
SAMPLED = 90  # likewise, when its radii come from a sample
APPENDED = 17  # to append and sort
SORTED = 3
HEAP_LEVEL = 6.7
SAMPLING = 500_000  # to set up radii from a sample

# The tree.
BUILD = 133_000
BUILT_VALUE = 0.83  # at each level


class TreeCosts(NamedTuple):
    node: int
    vector: int  # of a leaf's points
    exact: int  # a row's distance, and its place among the neighbours


def tree_costs(width: int, shortlisted: int | None) -> TreeCosts:
    """For so many neighbours in the tree's own shortlist, or None for a heap."""
    ranking = 33 if shortlisted is None else shortlisted // 5
    return TreeCosts(17 + 5 * width // 3, 5 + 5 * width // 3, 60 + width // 6 + ranking)


def build_cost(n_rows: int, width: int) -> float:
    """The calls, and a pass over the columns and the row numbers at each level."""
    return BUILD + BUILT_VALUE * n_rows * (width + 2) * math.log2(2 + n_rows / 20)


def exact_cost(width: int) -> float:
    """Of measuring a row that passed a filter."""
    return 10 + TERM * width


def later_row_cost(width: int) -> float:
    """Of measuring a row that a tree lacks. It is seldom kept."""
    return 6.7 + 2 * TERM * width


def heap_cost(n_rows: int, width: int, k: int) -> float:
    return k * (1 + math.log(n_rows / k)) * (HEAP_LEVEL * math.log2(k) + exact_cost(width))
