"""A tile's integer score of a row and a query, the queries' codes, and their thresholds.

With row codes c, query codes q and m the middle code, a tile's score is

    c.(q - m) - floor(c.(c - 2m) / 2)  >=  (|q|^2 - |c - q|^2) / 2,

or minus the sum of |c - q| for the L1 norm, or c.q for the inner product. No row whose score is
below a query's threshold can be within its radius.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.neighbors._brute.quantizer import ScalarQuantizer, encode_rows, uses_bytes
from javelina.neighbors._collectors import Collector, radius
from javelina.neighbors._metrics.definition import NO_NORM, ROUNDING, UNDERFLOW, Embedding, Vector
from javelina.neighbors._metrics.dtypes import as_dense
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.simd.integer_dot import REGISTER_LANES, dot_bytes, dot_pairs
from javelina.runtime.simd.machine import read

# Twelve accumulators: enough to hide the latency, and few enough for AVX2's sixteen registers.
TILE_QUERIES = max(8, 2 * REGISTER_LANES)
ALL_PASS = -(2**31)
NONE_PASS = 2**31 - 1


class Panel(NamedTuple):
    exact: Array  # (queries, features) float64
    words: Array  # (blocks, words a row, TILE_QUERIES) int32
    by_query: Array  # (queries, words a row) int32
    terms: Array  # Each query's least score is made of three terms.
    p: float


@inline
def _add_gaps(scores: Vector, row: Vector, queries: Vector) -> Vector:
    gaps = simd.reinterpret(row, np.int16) - simd.reinterpret(queries, np.int16)
    absolute = simd.reinterpret(simd.maximum(gaps, -gaps), np.int32)
    return dot_pairs(scores, absolute, row | -1)  # Each word of `row | -1` is a pair of -1.


@inline
def _add_pairs(scores: Vector, row: Vector, queries: Vector) -> Vector:
    return dot_pairs(scores, row, queries)


@inline
def _add_bytes(scores: Vector, row: Vector, queries: Vector) -> Vector:
    return dot_bytes(scores, row, queries)


@inline
def _code_radius(
    distance: float, row_error: float, rounding: float, terms: Array, at: int
) -> float:
    """The terms are the quantiser's scale, the query's error and |q|^2."""
    scaled = (distance + UNDERFLOW) * read(terms, at)
    code_radius: float = (scaled + row_error + read(terms, at + 1)) * (1 + rounding)
    return code_radius


@inline
def _min_l1_score(
    distance: float, row_error: float, rounding: float, terms: Array, at: int
) -> float:
    return -_code_radius(distance, row_error, rounding, terms, at)


@inline
def _min_l2_score(
    distance: float, row_error: float, rounding: float, terms: Array, at: int
) -> float:
    code_radius = _code_radius(distance, row_error, rounding, terms, at)
    score: float = (read(terms, at + 2) - code_radius * code_radius) / 2
    return score


@inline
def _min_dot_score(
    distance: float, row_error: float, rounding: float, terms: Array, at: int
) -> float:
    """`_encode_for_inner_product` gives the terms."""
    scaled: float = -distance * read(terms, at)
    score: float = scaled + read(terms, at + 2) - row_error * read(terms, at + 1)
    return score - rounding * abs(scaled)


# By norm and by whether the codes are bytes: a word's score, and the least score within a radius.
SCORES = {
    (1, False): (_add_gaps, _min_l1_score),
    (2, False): (_add_pairs, _min_l2_score),
    (2, True): (_add_bytes, _min_l2_score),
    (NO_NORM, False): (_add_pairs, _min_dot_score),
    (NO_NORM, True): (_add_bytes, _min_dot_score),
}


def score_threshold(embedding: Embedding, min_score: Callable[..., float]) -> Callable[..., int]:
    embedded_radius = inline(embedding.radius)

    @inline
    def threshold(panel: Panel, collector: Collector, query: int, row_error: float) -> int:
        """The least score of a row within a query's radius."""
        rounding = (panel.exact.shape[1] + 16) * ROUNDING
        distance = embedded_radius(radius(collector, query), rounding, panel.p)
        score = min_score(distance, row_error, rounding, panel.terms, 3 * query) - 1
        return int(min(score, NONE_PASS - 1)) if score > ALL_PASS else ALL_PASS

    return threshold


def _encode_for_norm(queries: Array, quantizer: ScalarQuantizer, codes: Array) -> Array:
    """Write the queries' codes, and return their terms."""
    codes, terms = codes[: len(queries)], np.empty((len(queries), 3))
    terms[:, 0] = quantizer.scale
    rows, unused_offsets = as_dense(queries), np.empty(len(codes), np.int32)
    for start in range(0, len(queries), TILE_QUERIES):
        stop = min(start + TILE_QUERIES, len(queries))
        error = encode_rows(rows, start, stop, quantizer, codes, unused_offsets, start)
        terms[start:stop, 1] = error
    terms[:, 2] = np.einsum("qj,qj->q", codes, codes, dtype=np.float64)
    if quantizer.norm == 2:
        codes -= (quantizer.max_code + 1) // 2  # Bytes wrap round to their signed form.
    return terms


def _encode_for_inner_product(queries: Array, quantizer: ScalarQuantizer, codes: Array) -> Array:
    """As `_encode_for_norm`, but each query has a scale of its own, to u, whose codes are q.

    With a row at y = scale * (x - origin) - m, which is within its error e of c - m,

        scale * x.u = y.u + centre.u  <=  (c - m).q + e |u| + |c - m| |u - q| + centre.u,

    where centre = scale * origin + m, and |c - m| is at most m times the root of the width.
    """
    n_queries, width = queries.shape
    middle = (quantizer.max_code + 1) // 2
    rounding = (width + 16) * ROUNDING
    with np.errstate(all="ignore"):
        largest = np.abs(queries).max(axis=1)
        scales = np.where(largest > 1e-300, (middle - 1) / largest, 1)
        scaled = queries * scales[:, None]
        rounded = np.rint(scaled)
        lengths = np.linalg.norm(scaled, axis=1) * (1 + rounding)
        centre = quantizer.scale * quantizer.origin[:width] + middle
        max_length = middle * math.sqrt(width)
        errors = max_length * np.linalg.norm(scaled - rounded, axis=1)
        errors += 2 * rounding * lengths * (np.linalg.norm(centre) + 2 * max_length)
        constants = middle * rounded.sum(axis=1) - np.einsum("qj,j->q", scaled, centre) - errors
        gains = scales * quantizer.scale
    # Where float64's products might overflow or underflow, every row is measured.
    constants[~((gains > UNDERFLOW) & (gains < 1 / UNDERFLOW))] = -np.inf
    codes[:n_queries, :width] = rounded.astype(np.int16)
    return np.column_stack([gains, lengths, constants])


def encode_queries(quantizer: ScalarQuantizer, p: float, queries: Array) -> Panel:
    n_queries, width = queries.shape
    n_blocks = -(-n_queries // TILE_QUERIES)
    dtype = np.uint8 if uses_bytes(quantizer) else np.int16
    codes = aligned_zeros((n_blocks * TILE_QUERIES, len(quantizer.origin)), dtype)
    encode = _encode_for_inner_product if quantizer.norm == NO_NORM else _encode_for_norm
    terms = encode(queries, quantizer, codes)
    depth = -(-width * codes.itemsize // 4)
    words = aligned_zeros((n_blocks, depth, TILE_QUERIES), np.int32)
    blocks = codes.view(np.int32).reshape(n_blocks, TILE_QUERIES, -1)
    words[:] = blocks[:, :, :depth].transpose(0, 2, 1)
    return Panel(queries, words, codes.view(np.int32), terms, p)
