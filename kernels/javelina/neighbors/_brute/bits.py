"""Hamming and Jaccard search among boolean rows, packed 64 to a word.

Both distances follow from d, the number of bits in which a row and a query differ. Hamming's is
d / width. Jaccard's is 2d / (|x| + |q| + d), where |x| counts the set bits, and it is zero between
empty rows. So a row is within a radius if d is at most a linear function of |x|. The words are
stored in blocks of a vector's rows, so that each lane counts for one row.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.neighbors._brute.codes import KeptCodes
from javelina.neighbors._collectors import Collector, Scan, push, radius, scan_by
from javelina.neighbors._metrics.definition import Metric, Vector
from javelina.neighbors._selection import Selection, is_excluded
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import lowest_bit, read
from javelina.runtime.simd.vector import lanewise

_CHUNK_WORDS = 1 << 11  # They stay in L1 while every query passes over them.
_SLACK = 1 + 1e-5  # The filter computes in float32.


class _Panel(NamedTuple):
    words: Array  # A query of zeros follows the packed ones.
    sizes: Array  # They count each query's set bits.
    width: int  # It is zero for Jaccard's distance.
    row_sizes: Array  # The set bits of a chunk's rows are counted here.


def is_boolean(values: Array) -> bool:
    return bool(np.count_nonzero(values) == np.count_nonzero(values == 1))


def _packed(X: Array, n_rows: int) -> Array:
    """Each row as int64 words, in which a value that is not zero sets its bit."""
    bits = np.zeros((n_rows, round_up(X.shape[1], 64) // 8), np.uint8)
    bits[: len(X), : -(-X.shape[1] // 8)] = np.packbits(X != 0, axis=1)
    return bits.view(np.int64)


def packed_blocks(X: Array, metric: Metric, codes: KeptCodes, team: Team) -> Array | None:
    """(blocks, words, LANES), with the new rows packed. None if the metric needs their values."""
    blocks, n_packed = codes.packed or (np.empty((0, -(-X.shape[1] // 64), LANES), np.int64), 0)
    if n_packed < len(X) and not codes.declined_rows:
        if len(blocks) * LANES < len(X):
            earlier, n_blocks = blocks, len(X) // LANES + 1 + len(blocks) // 2
            blocks = aligned_zeros((n_blocks, *blocks.shape[1:]), np.int64)
            blocks[: len(earlier)] = earlier

        def pack(start: int, stop: int) -> bool:
            values = X[n_packed + start : n_packed + stop]
            rows = n_packed + np.arange(start, stop)
            blocks[rows // LANES, :, rows % LANES] = _packed(values, len(values))
            return metric.plain is None or is_boolean(values)

        if all(team.map_rows(pack, len(X) - n_packed, X[n_packed:].size)):
            codes.packed = blocks, len(X)
        else:
            codes.packed, codes.declined_rows = None, len(X)
            return None
    return blocks if len(blocks) else None


@simd.primitive
def _set_bits(typing: Any, words: Any) -> Any:
    return words(words), lambda context, builder, sig, args: lanewise(builder, "ctpop", args[0])


@inline
def _differing(blocks: Array, first: int, panel: _Panel, query: int) -> Vector:
    """Between a query and the block of rows from `first` on. A full adder halves the counting."""
    n_words = blocks.shape[1]
    here, there = first * n_words, query * n_words
    ones = twos = simd.full(0, np.int64)
    if n_words & 1:
        ones = simd.load(blocks, here) ^ read(panel.words, there)
    for word in range(n_words & 1, n_words, 2):
        a = simd.load(blocks, here + word * LANES) ^ read(panel.words, there + word)
        b = simd.load(blocks, here + (word + 1) * LANES) ^ read(panel.words, there + word + 1)
        twos += _set_bits((a & b) | (ones & (a ^ b)))
        ones = ones ^ a ^ b
    return simd.cast(twos + twos + _set_bits(ones), np.int32)


@inline
def _bound(panel: _Panel, collector: Collector, query: int) -> tuple[Any, Any]:
    """The most bits in which a row may differ, as a slope in its set bits and an intercept."""
    reach = min(radius(collector, query), 1.0) * _SLACK
    slope = 0.0 if panel.width else reach / (2 - reach)
    return np.float32(slope), np.float32(reach * panel.width + slope * read(panel.sizes, query))


@kernel
def _scan_bits(
    blocks: Array, selection: Selection, panel: _Panel, collector: Collector, start: int, stop: int
) -> None:
    n_queries = len(panel.sizes)
    for first in range(start, stop, len(panel.row_sizes)):
        count = min(len(panel.row_sizes), stop - first)
        for base in range(0, 0 if panel.width else count, LANES):
            simd.store(panel.row_sizes, base, _differing(blocks, first + base, panel, n_queries))
        for query in range(n_queries):
            slope, intercept = _bound(panel, collector, query)
            for base in range(0, count, LANES):
                counts = _differing(blocks, first + base, panel, query)
                sizes = simd.cast(simd.load(panel.row_sizes, base), np.float32)
                most = simd.fma(sizes, slope, intercept)
                hits = simd.to_bits(simd.cast(counts, np.float32) <= most)
                while hits:
                    at = base + lowest_bit(hits)
                    hits &= hits - 1
                    if at >= count or is_excluded(selection, first + at):
                        continue
                    differing = simd.lane(counts, at - base)
                    union = (read(panel.row_sizes, at) + read(panel.sizes, query) + differing) // 2
                    distance = differing / max(1, panel.width if panel.width else union)
                    if push(collector, query, distance, first + at):
                        slope, intercept = _bound(panel, collector, query)


def bit_scan(
    blocks: Array, metric: Metric, selection: Selection, queries: Array, collector: Collector
) -> Scan:
    """Ranges must start at whole blocks."""
    panel = _Panel(
        _packed(queries, len(queries) + 1),
        np.count_nonzero(queries, axis=1),
        {"hamming": queries.shape[1], "jaccard": 0}[metric.name],
        np.zeros(round_up(-(-_CHUNK_WORDS // blocks.shape[1]), LANES), np.int32),
    )
    return scan_by(_scan_bits, collector, blocks, selection, panel)
