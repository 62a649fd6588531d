"""From a beam's candidates to each row's best labels, or to those above a threshold."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp
from scipy.special import log_expit

from javelina._core.blocks import map_blocks
from javelina._data.rows import Array, Matrix
from javelina.multilabel._label_scores import keep_top_labels
from javelina.multilabel._tree import search as beam
from javelina.multilabel._tree.search import CHILD_BITS, NO_LABEL, NODE_SHIFT, Forest
from javelina.multilabel._tree.shape import halvings, smallest_leaf
from javelina.runtime.memory import require_result
from javelina.runtime.parallel.team import SHARD_WORK

Part = TypeVar("Part")

USUAL_BEAM = 10
_SAMPLE_ROWS, _MOST_MISSED = 512, 0.005
_BLOCK_CANDIDATES = 1 << 16  # This many stay in cache.
_LEAST_WIDTH = 32  # A row costs as much as this many candidates, however few it has.


def _path_slots(forest: Forest, label: int) -> Array:
    """The places in `children` from each root to the label, but for those that no row had."""
    owners = np.arange(len(forest.first_child) - 1).repeat(np.diff(forest.first_child))
    n_nodes = (len(forest.first_child) - 1) // forest.n_trees  # The leaves are the last of them.
    in_leaf = owners % n_nodes >= n_nodes - 2 ** halvings(forest.n_labels)
    levels = [np.flatnonzero(in_leaf & (forest.children == label))]
    while len(levels) < forest.n_levels:
        levels.append(np.flatnonzero(~in_leaf & np.isin(forest.children, owners[levels[-1]])))
    slots: Array = np.concatenate(levels)
    return slots[np.isfinite(forest.intercepts[slots])]


class BeamSearch(NamedTuple):
    forest: Forest
    beam_size: int
    n_jobs: int | None

    def top_k(self, X: Matrix, k: int) -> tuple[Array, Array]:
        """(rows, k) labels and scores, best first."""
        require_result(X.shape[0], k, 16)
        labels, best = np.empty((X.shape[0], k), np.int64), np.empty((X.shape[0], k))

        def fill(rows: slice, found: Array, scores: Array) -> None:
            places, best[rows] = keep_top_labels(scores, k)
            labels[rows] = found[np.arange(len(found))[:, np.newaxis], places]

        self._map_blocks(fill, X, k)
        return labels, best

    def widened_for(self, X: Matrix) -> "BeamSearch":
        """With the beam doubled until it seldom misses the best label of one of these rows."""
        n_leaves, search = 2 ** halvings(self.forest.n_labels), self
        if n_leaves > self.beam_size:
            sample = X[np.random.default_rng(0).integers(X.shape[0], size=_SAMPLE_ROWS)]
            best = self._replace(beam_size=n_leaves).top_k(sample, 1)[1]
            while np.mean(search.top_k(sample, 1)[1] < best) > _MOST_MISSED:
                search = search._replace(beam_size=2 * search.beam_size)
        return search

    def all_scores(self, X: Matrix) -> Array:
        """(rows, labels), with 0 for the labels that the beam misses."""
        out = np.zeros((X.shape[0], self.forest.n_labels))

        def fill(rows: slice, found: Array, scores: Array) -> None:
            row, place = np.nonzero(scores != NO_LABEL)
            out[rows][row, found[row, place]] = scores[row, place]

        self._map_blocks(fill, X, 1)
        return out

    def above(self, X: Matrix, thresholds: Array, min_labels: int) -> Array:
        """The labels above their thresholds, made up to `min_labels`, as cells of rows × labels."""

        def choose(rows: slice, found: Array, scores: Array) -> Any:
            is_chosen = scores > (thresholds[found] if thresholds.ndim else thresholds)
            if min_labels:
                chosen_first = np.where(is_chosen, np.inf, scores)
                places, _ = keep_top_labels(chosen_first, min_labels)
                np.put_along_axis(is_chosen, places, True, axis=1)
            at = np.flatnonzero(is_chosen)
            return (rows.start + at // found.shape[1]) * self.forest.n_labels + found.take(at)

        return np.concatenate(self._map_blocks(choose, X, min_labels))

    def contributions(self, X: Matrix, label: int) -> Any:
        """What the logarithm of the label's score loses without each entry, in the trees' mean."""
        forest, entries = self.forest, sp.coo_array(X)
        sizes, lost = np.diff(forest.runs % (1 << NODE_SHIFT)), np.zeros(entries.nnz)
        nodes = (forest.runs[:-1] >> NODE_SHIFT).repeat(sizes)
        slots = forest.first_child[nodes] + forest.packed % (1 << CHILD_BITS)
        columns = forest.columns.repeat(np.diff(forest.first_run)).repeat(sizes)
        values = (forest.packed >> CHILD_BITS << CHILD_BITS).view(np.float32)
        weights = sp.csr_array((values, (slots, columns)), (len(forest.children), X.shape[1]))
        for slot in _path_slots(forest, label):
            terms = entries.data * weights[[slot]].toarray()[0, entries.col]
            scores = np.bincount(entries.row, terms)[entries.row] + forest.intercepts[slot]
            lost += log_expit(forest.slope * scores) - log_expit(forest.slope * (scores - terms))
        return sp.coo_array((lost / forest.n_trees, entries.coords), X.shape)

    def _map_blocks(
        self, work: Callable[[slice, Array, Array], Part], X: Any, least: int
    ) -> list[Part]:
        """`work(rows, labels, scores)`, from a beam that is sure to find `least` labels."""
        beam_size = max(self.beam_size, -(-least // smallest_leaf(self.forest.n_labels)))
        width = max(beam.candidate_count(self.forest, beam_size), _LEAST_WIDTH)
        step = max(1, min(_BLOCK_CANDIDATES, SHARD_WORK // (1 + X.size // X.shape[0])) // width)

        def search(rows: slice, block: Matrix) -> Part:
            return work(rows, *beam.candidates(block, self.forest, beam_size))

        return map_blocks(search, X, step, self.n_jobs)
