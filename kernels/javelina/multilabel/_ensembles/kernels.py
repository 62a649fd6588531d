"""From the scores of an ensemble's members to those of the labels, for a block of rows."""

from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write

CHAIN_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
_PREDICT, _PROBABILITY, _LOG_PROBABILITY, _DECISION = range(4)
VOTES, MARGINALS, MARGINS = range(3)


@inline
def _passed_on(score: float, method: int) -> float:
    if method == _PREDICT:
        return 1.0 if score > 0 else 0.0
    if method == _DECISION:
        return score
    logarithm = min(score, 0.0) - np.log1p(np.exp(-abs(score)))
    return float(np.exp(logarithm) if method == _PROBABILITY else logarithm)


@kernel
def follow_chains(orders: Array, pulls: Array, method: int, scores: Array, passed: Array) -> None:
    """Add to each link's score what the earlier links of its chain pass on.

    `orders` is (chains, labels). Links are numbered by chain and then by place. `scores` is
    (rows, links), and `pulls` (labels, links) has each link's weight for each label. What a link
    passes on goes to `passed` (rows, links).
    """
    n_labels, n_links = orders.shape[1], orders.size
    for origin in range(0, scores.size, n_links):
        for first in range(0, n_links, n_labels):
            last = first + n_labels
            for link in range(first, last):
                value = _passed_on(read(scores, origin + link), method)
                write(passed, origin + link, value)
                for later in range(link + 1, last if value else 0, LANES):
                    pull = simd.load_first(
                        pulls, read(orders, link) * n_links + later, last - later
                    )
                    total = simd.load_first(scores, origin + later, last - later) + pull * value
                    simd.store_first(scores, origin + later, total, last - later)


class Classes(NamedTuple):
    """The label sets that the members of a powerset ensemble tell apart. All are int64."""

    edges: Array  # Member `m` has the classes `edges[m]:edges[m + 1]`.
    set_offsets: Array  # Class `c` has the labels `set_labels[set_offsets[c]:set_offsets[c + 1]]`.
    set_labels: Array


@inline
def _listed(classes: Classes, first: int, last: int) -> range:
    return range(read(classes.set_offsets, first), read(classes.set_offsets, last))


@inline
def _best_without(classes: Classes, first: int, last: int, scores: Array, label: int) -> float:
    best = -np.inf
    for rival in range(first, last):
        if read(scores, rival) > best:
            has_label = False
            for at in _listed(classes, rival, rival + 1):
                has_label |= read(classes.set_labels, at) == label
            best = best if has_label else read(scores, rival)
    return best


@inline
def _add_margins(
    classes: Classes, first: int, last: int, best: int, scores: Array, work: Array, out: Array
) -> None:
    labels, top = classes.set_labels, read(scores, best)
    for each in range(first, last):
        for at in _listed(classes, each, each + 1):
            label = read(labels, at)
            write(work, label, max(read(work, label), read(scores, each) - top))
    for at in _listed(classes, best, best + 1):
        label = read(labels, at)
        write(work, label, top - _best_without(classes, first, last, scores, label))
    for at in _listed(classes, first, last):
        label = read(labels, at)
        if read(work, label) > -np.inf:
            write(out, label, read(out, label) + read(work, label))
            write(work, label, -np.inf)


@kernel
def pool_members(classes: Classes, rule: int, block: Array, work: Array, pooled: Array) -> None:
    """Add to `pooled` (rows, labels) what each member makes of the scores (rows, classes).

    That is a vote for the labels of its best set; or each label's probability under a softmax; or
    the best score of a set with the label less the best without. `work` has -inf for each label.
    """
    for row in range(len(block)):
        scores, out = block[row], pooled[row]
        for member in range(len(classes.edges) - 1):
            first, last = read(classes.edges, member), read(classes.edges, member + 1)
            best, top = first, read(scores, first)
            for start in range(first, last, LANES):
                if start + LANES > last or simd.to_bits(simd.load(scores, start) > top):
                    for each in range(start, min(start + LANES, last)):
                        best = each if read(scores, each) > top else best
                        top = max(top, read(scores, each))
            if rule == MARGINS:
                _add_margins(classes, first, last, best, scores, work, out)
                continue
            total = 0.0
            if rule == VOTES:
                first, last = best, best + 1
            for each in range(first, last):
                write(scores, each, 1.0 if each == best else np.exp(read(scores, each) - top))
                total += read(scores, each)
            for each in range(first, last):
                for at in _listed(classes, each, each + 1):
                    label = read(classes.set_labels, at)
                    write(out, label, read(out, label) + read(scores, each) / total)
