"""What the steps of a neighbour search cost, in nanoseconds of one core."""

import math
from typing import NamedTuple

PLANNING = 30_000  # Python takes this long to choose between the scans and the tree.
LEAST_RANGE = 2e6  # Each range costs a call under the GIL, and measures its own best rows.

# A scan pays these for each pair of a row and a query, or for each value that it handles.
DIRECT_PAIR = 2.0
TERM = 0.083  # Each column adds this to a dense pair, in the usual metrics.
TILED_PAIR = 0.067
TILED_TERM = 0.0104
SPARSE_PAIR = 10.0
POSTED_ENTRY = 1.7  # A strip of queries shares this cost.
MERGED_ENTRY = 3.3  # Merging two sparse rows costs this for each entry, and twenty terms.
PRECOMPUTED_ENTRY = 2.0
PLAIN_TERM = 0.2
CALLED_PAIR = 2000  # A metric that the user wrote runs in Python.
PACKED_WORD = 0.06
TESTED_ROW = 0.5  # A selection is asked once for each row, whatever the queries.
ENCODED_VALUE = 1.0
KEPT_CODE = 0.03  # A code that was kept has only to be read.
QUANTIZER = 330_000  # Fitting one costs this, and the search of its sample queries.
KEPT_QUERIES = 100_000  # The queries must be encoded even if the rows are.

# A search pays these for each neighbour.
NEIGHBOR = 67  # A neighbour is pushed to a heap and then sorted.
PRECOMPUTED_NEIGHBOR = 200
DISPLACED = 200  # A scan also pushes rows that later ones displace.
SAMPLED = 90  # Fewer rows are displaced when the radii come from a sample.
APPENDED = 17  # Within a fixed radius, a neighbour is only appended and sorted.
SORTED = 3
HEAP_LEVEL = 6.7

SAMPLING = 500_000  # A search pays this once to take its radii from a sample.
BUILD = 133_000
BUILT_VALUE = 0.83  # Building a tree moves each value once at each level.
MAX_K = 512  # An insertion into a tree's shortlist moves k / 2 keys, so for more a heap is quicker.


class TreeCosts(NamedTuple):
    node: int
    vector: int  # A leaf's points are measured a vector at a time.
    exact: int  # A row is measured exactly and placed among the neighbours.


def step_costs(width: int, k: int) -> TreeCosts:
    ranking = k // 5 if k <= MAX_K else 33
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
