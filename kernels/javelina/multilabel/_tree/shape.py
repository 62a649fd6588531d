"""The shape of a label tree, which depends on the number of labels alone.

The labels are put in an order, and halved until the parts are small enough to be leaves. So a node
is a range of that order. Up to four halvings make one level, since 16 children fill the lanes.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array

LARGEST_LEAF = 96  # It is Parabel's 100 labels, rounded to whole blocks of lanes.
HALVINGS_PER_LEVEL = 4


class Node(NamedTuple):
    edges: Array  # They bound its children's ranges. A leaf's children are single labels.
    share: float  # It learns from this share of the rows with no label below it.
    is_leaf: bool


def halvings(n_labels: int) -> int:
    return ((n_labels - 1) // LARGEST_LEAF).bit_length()


def smallest_leaf(n_labels: int) -> int:
    """The other leaves have at most one label more."""
    return n_labels >> halvings(n_labels)


def part_edges(n_labels: int, depth: int) -> Array:
    """The edges of the parts after `depth` halvings. Each depth's edges are among the next's."""
    return np.arange((1 << depth) + 1) * n_labels >> depth


def level_depths(n_labels: int) -> list[int]:
    """The halvings above each level, from the root's 0 to the leaves'."""
    total = halvings(n_labels)
    return [*range(0, total, HALVINGS_PER_LEVEL), total]


def nodes(n_labels: int, leaf_share: float = 0.0) -> list[Node]:
    """Level by level, and from left to right: the children of all nodes follow in this order."""
    depths = level_depths(n_labels)
    found = []
    for above, below in pairwise(depths):
        edges, fan = part_edges(n_labels, below), 2 ** (below - above)
        found += [Node(edges[at : at + fan + 1], 0.0, False) for at in range(0, 2**below, fan)]
    leaves = pairwise(part_edges(n_labels, depths[-1]))
    found += [Node(np.arange(first, last + 1), leaf_share, True) for first, last in leaves]
    return [found[0]._replace(share=1.0), *found[1:]]
