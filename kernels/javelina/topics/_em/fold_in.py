"""Fold-in: EM on one document's P(z|d), with the topics fixed.

A document's words are gathered once, tempered, into contiguous rows that stay in the cache
through all its iterations. Documents are independent, and each stops by itself.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.fitted import require_array
from javelina._data.rows import Array, Csr, read_only, span
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros, require_result, round_up
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write
from javelina.runtime.simd.vector_math import power
from javelina.topics._em.blocks import FLOOR, QUAD
from javelina.topics._em.factors import four_dots, topic_scale

_MOST_STEPS = 100


class FoldIn(NamedTuple):
    beta: float
    power_of_topics: float  # It is β, or 1 if they are tempered already.
    doc_prior: float
    tolerance: float = 1e-3  # A step that changes P(z|d) by less, in L1, is the last.


@inline
def _gather(
    counts: Csr, doc: int, topics: Array, scale: Array, beta: float, rows: Array, weights: Array
) -> tuple[int, float]:
    """Fill `rows` and `weights` with the known words, in whole quads.

    Returns their number, and the count that a weight of one stands for.
    """
    stride, width = topics.shape[1], len(scale)
    start, stop = span(counts, doc)
    length = 0
    max_count = 0.0
    for position in range(start, stop):
        word = read(counts.indices, position)
        max_probability = simd.full(0, np.float32)
        for z in range(0, width, LANES):
            given = simd.load_first(topics, word * stride + z, stride - z)
            max_probability = simd.maximum(max_probability, given)
            given = simd.maximum(given, FLOOR)
            by = simd.load(scale, z)
            tempered = simd.maximum((given if beta == 1 else power(given, beta)) * by, FLOOR)
            simd.store(rows, length * width + z, simd.where(by > 0, tempered, 0))
        count = read(counts.data, position)
        if count > 0 and simd.max(max_probability) > 0:
            write(weights, length, count)
            max_count = max(max_count, count)
            length += 1
    for slot in range(length):
        write(weights, slot, max(read(weights, slot) / max_count, FLOOR))
    while length % QUAD:
        for z in range(0, width, LANES):
            simd.store(rows, length * width + z, simd.load(rows, z))
        write(weights, length, 0.0)
        length += 1
    return length, max_count


@inline
def _mixture_step(
    rows: Array, weights: Array, length: int, beta: float, smoothing: float, state: Array
) -> Any:
    """One EM step on the mixture in `state[0]`. Returns the L1 change.

    `state[3]` is one for each topic, and zero in the padding.
    """
    width = state.shape[1]
    tempered, sums = width, 2 * width
    for z in range(0, width, LANES):
        mixture = simd.load(state, z)
        simd.store(state, tempered + z, mixture if beta == 1 else power(mixture, beta))
        simd.store(state, sums + z, simd.full(FLOOR, np.float32))
    for slot in range(0, length, QUAD):
        a, b, c, d = slot * width, (slot + 1) * width, (slot + 2) * width, (slot + 3) * width
        dots = four_dots(state, tempered, rows, (a, b, c, d), width)
        ratios = simd.cast(simd.load(weights, slot, QUAD), np.float32) / dots
        for z in range(0, width, LANES):
            gain = simd.lane(ratios, 0) * simd.load(rows, a + z)
            gain = simd.fma(simd.lane(ratios, 1), simd.load(rows, b + z), gain)
            gain = simd.fma(simd.lane(ratios, 2), simd.load(rows, c + z), gain)
            gain = simd.fma(simd.lane(ratios, 3), simd.load(rows, d + z), gain)
            simd.store(state, sums + z, simd.load(state, sums + z) + gain)
    total = change = simd.full(0, np.float32)
    for z in range(0, width, LANES):
        tokens = simd.maximum(simd.load(state, tempered + z) * simd.load(state, sums + z), FLOOR)
        tokens += simd.load(state, 3 * width + z) * smoothing
        simd.store(state, sums + z, tokens)
        total += tokens
    for z in range(0, width, LANES):
        mixture = simd.maximum(simd.load(state, sums + z) / simd.sum(total), FLOOR)
        change += simd.abs(mixture - simd.load(state, z))
        simd.store(state, z, mixture)
    return simd.sum(change)


@kernel
def _fold_in(
    counts: Csr,
    topics: Array,
    prior: Array,
    scale: Array,
    settings: FoldIn,
    scratch: tuple[Array, Array, Array],
    mixtures: Array,
    first: int,
    last: int,
) -> None:
    rows, weights, state = scratch
    beta, power_of_topics, doc_prior, tolerance = settings
    n_topics = mixtures.shape[1]
    for doc in range(first, last):
        length, unit = _gather(counts, doc, topics, scale, power_of_topics, rows, weights)
        for z in range(0, len(scale), LANES):
            simd.store(state, z, simd.maximum(simd.load(prior, z), FLOOR))
        smoothing = min(doc_prior / unit, 1 / FLOOR)
        for _ in range(_MOST_STEPS if length else 0):
            if _mixture_step(rows, weights, length, beta, smoothing, state) < tolerance:
                break
        for z in range(0, n_topics, LANES):
            simd.store_first(mixtures, doc * n_topics + z, simd.load(state, z), n_topics - z)


def fold_in(
    counts: Csr, components: Array, prior: Array, beta: float, team: Team, doc_prior: float = 0.0
) -> Array:
    """P(z|d) as float32. Words that no topic has are skipped; with none left, it is `prior`."""
    require_array(prior, "topic_prior_", (max(len(components), 1),))
    require_array(components, "components_", (len(prior), counts.shape[1]))
    topics = np.ascontiguousarray(components.T, np.float32)
    return fold_in_rows(counts, topics, prior, FoldIn(beta, beta, doc_prior), team)


def fold_in_rows(counts: Csr, topics: Array, prior: Array, settings: FoldIn, team: Team) -> Array:
    """`fold_in` for float32 words × topics, whose rows may be padded."""
    scale = topic_scale(np.maximum(prior, FLOOR) ** (1 - settings.beta))
    model = read_only(topics), topic_scale(prior), scale, FoldIn(*map(float, settings))
    require_result(counts.shape[0], len(prior), 4)
    mixtures = np.empty((counts.shape[0], len(prior)), np.float32)

    def part(first: int, last: int) -> None:
        longest = round_up(int(np.diff(counts.indptr[first : last + 1]).max(initial=1)), QUAD)
        rows = aligned_zeros((longest, len(scale)), np.float32)
        scratch = rows, np.empty(longest), aligned_zeros((4, len(scale)), np.float32)
        scratch[2][3, : len(prior)] = 1
        _fold_in(counts, *model, scratch, mixtures, first, last)

    passes = 1 / (8 * settings.tolerance**0.5)  # A loose tolerance leaves threads little to share.
    team.map_rows(part, len(mixtures), passes * (len(counts.data) + len(mixtures)) * len(scale))
    return mixtures
