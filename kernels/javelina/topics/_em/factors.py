"""PLSA's factors: padded float32 rows, their random start, priors and likelihood.

A Dirichlet prior is a pseudo-count that is added after an M-step, which is its MAP form.
Logarithms are taken a batch of quads at a time, so that they fill whole vectors.
"""

import math
from typing import Any

import numpy as np

from javelina._data.random import mix, uniform
from javelina._data.rows import Array, read_only
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.parallel.team import INLINE_WORK, Team
from javelina.runtime.simd import LANES, vector_math
from javelina.runtime.simd.lanes import four_sums
from javelina.runtime.simd.machine import prefetch, read, write
from javelina.topics._em.blocks import FLOOR, QUAD, Blocks

BATCH = 64  # A batch has at most this many quads.
_QUADS_AHEAD = 16


def padded_width(n_topics: int) -> int:
    return round_up(n_topics, LANES)


def padded(values: Array) -> Array:
    """An aligned float32 copy, floored, with rows of whole vectors."""
    n_topics = values.shape[-1]
    result = aligned_zeros((*values.shape[:-1], padded_width(n_topics)), np.float32)
    result[..., :n_topics] = values
    np.maximum(result, FLOOR, out=result)
    return result


def conditional(factors: Array, topic_sums: Array, used: Array) -> Array:
    """Padded joint probabilities, divided by each topic's sum. Unused rows lose their floor."""
    result: Array = factors[:, : len(topic_sums)] / topic_sums.astype(np.float32)
    result[~used] = 0
    np.minimum(result, 1, out=result)
    return result


def smooth_docs(docs: Array, p_doc: Array, n_topics: int, pseudo_mass: float) -> Array:
    """P(z|d) ∝ n(d, z) + α in place, for padded P(d, z). Returns these documents' part of P(z).

    `pseudo_mass` is α over the corpus's tokens.
    """
    joint = docs[:, :n_topics]
    joint += np.float32(pseudo_mass)
    kept = p_doc / (joint.sum(axis=1, dtype=np.float64))
    joint *= kept.astype(np.float32)[:, None]
    np.maximum(joint, FLOOR, out=joint)
    return np.asarray(joint.sum(axis=0, dtype=np.float64))


def smooth_words(words: Array, prior: Array, pseudo_mass: float) -> None:
    """P(w|z) ∝ n(w, z) + η in place, for padded P(w, z), whose sums become `prior`."""
    joint = words[:, : len(prior)]
    joint += np.float32(pseudo_mass)
    joint *= (prior / joint.sum(axis=0, dtype=np.float64)).astype(np.float32)
    np.maximum(joint, FLOOR, out=joint)


def topic_scale(values: Array) -> Array:
    """One float32 a topic, and zero in the padding."""
    scale = np.zeros(padded_width(len(values)), np.float32)
    scale[: len(values)] = values
    return scale


@inline
def rows_of_quad(blocks: Blocks, quad: int, width: int) -> tuple[int, int, int, int]:
    """Where the rows of a quad's words begin."""
    words, slot = blocks.words, quad * QUAD
    a, b = read(words, slot) * width, read(words, slot + 1) * width
    return a, b, read(words, slot + 2) * width, read(words, slot + 3) * width


@inline
def prefetch_rows(blocks: Blocks, quad: int, words: Array, width: int) -> None:
    """A quad past the end stands for the last one."""
    a, b, c, d = rows_of_quad(blocks, min(quad, len(blocks.docs) - 1), width)
    for z in range(0, width, LANES):
        prefetch(words, a + z)
        prefetch(words, b + z)
        prefetch(words, c + z)
        prefetch(words, d + z)


@inline
def four_dots(docs: Array, doc: int, words: Array, rows: tuple[int, ...], width: int) -> Any:
    """The products of the row that begins at `doc` with those that begin at the four `rows`."""
    a, b, c, d = rows
    dot_a = dot_b = dot_c = dot_d = simd.full(0, np.float32)
    for z in range(0, width, LANES):
        own = simd.load(docs, doc + z)
        dot_a = simd.fma(own, simd.load(words, a + z), dot_a)
        dot_b = simd.fma(own, simd.load(words, b + z), dot_b)
        dot_c = simd.fma(own, simd.load(words, c + z), dot_c)
        dot_d = simd.fma(own, simd.load(words, d + z), dot_d)
    return four_sums(dot_a, dot_b, dot_c, dot_d)


@inline
def weighted_logs(blocks: Blocks, first: int, last: int, likelihoods: Array) -> Any:
    total = simd.full(0, np.float32)
    count = (last - first) * QUAD
    for slot in range(0, count, LANES):
        weight = simd.load_first(blocks.weights, first * QUAD + slot, count - slot)
        total = simd.fma(weight, vector_math.log(simd.load(likelihoods, slot)), total)
    return simd.sum(simd.cast(total, np.float64))


@kernel
def _log_likelihood(
    blocks: Blocks, docs: Array, words: Array, scale: Array, scratch: Array, start: int, stop: int
) -> float:
    total, width, scaled = 0.0, len(scale), BATCH * QUAD
    for first in range(start, stop, BATCH):
        last = min(first + BATCH, stop)
        for quad in range(first, last):
            prefetch_rows(blocks, quad + _QUADS_AHEAD, words, width)
            doc = read(blocks.docs, quad) * width
            for z in range(0, width, LANES):
                simd.store(scratch, scaled + z, simd.load(docs, doc + z) * simd.load(scale, z))
            dots = four_dots(scratch, scaled, words, rows_of_quad(blocks, quad, width), width)
            simd.store(scratch, (quad - first) * QUAD, dots)
        total += weighted_logs(blocks, first, last, scratch)
    return total


def log_likelihood(blocks: Blocks, docs: Array, words: Array, scale: Array, team: Team) -> float:
    """The sum over entries of weight × log Σ docs × words × scale, for padded factors."""
    factors = read_only(docs), read_only(words), topic_scale(scale)

    def part(start: int, stop: int) -> float:
        scratch = np.ones(BATCH * QUAD + docs.shape[1], np.float32)
        return _log_likelihood(blocks, *factors, scratch, start, stop)

    # Each further thread costs a waking, so the quickest number grows as the root of the work.
    work = blocks.weights.size * docs.shape[1]
    most = 2 * math.isqrt(work // INLINE_WORK)
    return sum(team.map_rows(part, len(blocks.docs), work, most=most))


@kernel
def _random_rows(
    margin: Array, n_topics: int, seed: int, first_row: int, factors: Array, first: int, last: int
) -> None:
    width = factors.shape[1]
    for row in range(first, last):
        key = mix(mix(seed, 1), first_row + row)
        total = 0.0
        for z in range(n_topics):
            draw = uniform(key, z)
            write(factors, row * width + z, draw)
            total += draw
        for at in range(row * width, (row + 1) * width, LANES):
            joint = simd.load(factors, at) * max(margin[row] / total, FLOOR)
            simd.store(factors, at, simd.maximum(joint, FLOOR))


def random_factors(margin: Array, n_topics: int, seed: int, first_row: int, team: Team) -> Array:
    """Each row's probability spread over the topics at random, the same on any shards."""
    factors = aligned_zeros((len(margin), padded_width(n_topics)), np.float32)
    team.map_rows(
        lambda a, b: _random_rows(margin, n_topics, seed, first_row, factors, a, b),
        len(margin),
        4 * factors.size,
    )
    return factors
