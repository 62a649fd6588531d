"""Dense search for many queries: an integer register tile, compared where it is computed.

Rows are encoded a cache-sized chunk at a time (see `codes`), so they are searched in place.
Queries lie in lanes and a row's codes are broadcast, two int16s or four bytes to an instruction.
A row whose score (see `scores`) reaches its query's threshold is measured exactly.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from javelina._data.random import stratified_rows
from javelina._data.rows import Array, read_only
from javelina.neighbors._brute.codes import TILE_ROWS, Codes, chunk_rows, empty_codes, encode_chunk
from javelina.neighbors._brute.quantizer import ScalarQuantizer, uses_bytes
from javelina.neighbors._brute.scores import NONE_PASS, SCORES, TILE_QUERIES, Panel, score_threshold
from javelina.neighbors._collectors import Collector, Scan, push, scan_by
from javelina.neighbors._metrics import METRICS
from javelina.neighbors._metrics.definition import (
    Embedding,
    Metric,
    Vector,
)
from javelina.neighbors._metrics.exact import dense_distance
from javelina.neighbors._metrics.half import half_bits
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.simd.machine import lowest_bit, prefetch, read, write

HALF_TILE = TILE_QUERIES // 2  # for a last block that has no more queries
_SEEDS_PER_NEIGHBOR = 128  # so about one row in 128 is within the seeds' radius
_MIN_SEEDED_NEIGHBORS = 8
_ROWS_PER_SEED = 32  # at least, so that the seeds add at most 3% to a scan
_SEED_BYTES = 4 << 20
_PREFETCHING_BLOCKS = 4  # whose arithmetic takes longer than the reading of a chunk


class _Scratch(NamedTuple):
    chunk: Codes  # for rows whose codes are not kept
    thresholds: Array  # of one block of queries
    scores: Array  # of one tile


class _Prefetch(NamedTuple):
    """A part of the next chunk's rows and codes, which is read while a block's tiles compute."""

    raw: Array  # the rows as bytes
    raw_start: int  # where row 0 of the current codes would prefetch
    raw_pace: int  # for each word of a tile
    words_start: int
    words_pace: int  # 0 for no prefetch


@inline
def _prefetch_for(
    raw: Array, rows: Codes, panel: Panel, block: int, first: int, following: int, size: int
) -> _Prefetch:
    """For the chunk of `size` rows whose codes start at `first`, which `following` comes after."""
    n_blocks, depth, _ = panel.words.shape
    parts = min(n_blocks, _PREFETCHING_BLOCKS)
    start = following + block * size // parts
    words_done = first // TILE_ROWS * depth
    # With its codes kept, a few queries measure too few of a chunk's rows to repay reading all.
    slot = following // size
    skips_rows = n_blocks <= parts and 0 < slot < len(rows.is_encoded) and rows.is_encoded[slot] > 0
    raw_pace = 0 if skips_rows else -(-TILE_ROWS * raw.shape[1] // (depth * parts))
    words_pace = -(-TILE_ROWS * rows.words.shape[1] // (depth * parts)) if block < parts else 0
    raw_start = start * raw.shape[1] - words_done * raw_pace
    words_start = start * rows.words.shape[1] - words_done * words_pace
    return _Prefetch(raw, raw_start, raw_pace, words_start, words_pace)


def _tile_search(add: Callable[[Vector, Vector, Vector], Vector], lanes: int) -> Callable[..., int]:
    @inline
    def broadcast(array: Array, position: int) -> Vector:
        return simd.full(read(array, position), np.int32, lanes)

    @inline
    def add_word(sums: Vector, words: Array, at: int, queries: Vector) -> Vector:
        stride = words.shape[1]
        return (
            add(sums[0], broadcast(words, at), queries),
            add(sums[1], broadcast(words, at + stride), queries),
            add(sums[2], broadcast(words, at + 2 * stride), queries),
            add(sums[3], broadcast(words, at + 3 * stride), queries),
            add(sums[4], broadcast(words, at + 4 * stride), queries),
            add(sums[5], broadcast(words, at + 5 * stride), queries),
        )

    @inline
    def next_tile(
        panel: Array,
        block: int,
        rows: Codes,
        scratch: _Scratch,
        first: int,
        end: int,
        ahead: _Prefetch,
    ) -> int:
        """The first tile from row `first` on with a score at its threshold, left in `scores`."""
        words = rows.words
        offsets = rows.offsets
        depth = panel.shape[1]
        stride = words.shape[1]
        thresholds = simd.load(scratch.thresholds, 0, lanes)
        while first < end:
            a, b = broadcast(offsets, first), broadcast(offsets, first + 1)
            c, d = broadcast(offsets, first + 2), broadcast(offsets, first + 3)
            e, f = broadcast(offsets, first + 4), broadcast(offsets, first + 5)
            sums = a, b, c, d, e, f
            start = block * depth * TILE_QUERIES
            if ahead.words_pace:  # LLVM would leave this branch inside a single loop
                words_done = first // TILE_ROWS * depth
                for word in range(depth):
                    prefetch(ahead.raw, ahead.raw_start + (words_done + word) * ahead.raw_pace)
                    prefetch(words, ahead.words_start + (words_done + word) * ahead.words_pace)
                    queries = simd.load(panel, start + word * TILE_QUERIES, lanes)
                    sums = add_word(sums, words, first * stride + word, queries)
            else:
                for word in range(depth):
                    queries = simd.load(panel, start + word * TILE_QUERIES, lanes)
                    sums = add_word(sums, words, first * stride + word, queries)
            a, b, c, d, e, f = sums
            best = simd.maximum(simd.maximum(a, b), simd.maximum(c, d))
            if simd.to_bits(simd.maximum(best, simd.maximum(e, f)) >= thresholds):
                simd.store(scratch.scores, 0, a)
                simd.store(scratch.scores, TILE_QUERIES, b)
                simd.store(scratch.scores, 2 * TILE_QUERIES, c)
                simd.store(scratch.scores, 3 * TILE_QUERIES, d)
                simd.store(scratch.scores, 4 * TILE_QUERIES, e)
                simd.store(scratch.scores, 5 * TILE_QUERIES, f)
                break
            first += TILE_ROWS
        return first

    return next_tile


@kernel_factory
def _scan_kernel(metric: str, in_bytes: bool) -> Callable[..., None]:
    exact, embedding = METRICS[metric].exact, cast(Embedding, METRICS[metric].embedding)
    add, min_score = SCORES[embedding.norm, in_bytes]
    next_tile = _tile_search(add, TILE_QUERIES)
    next_half_tile = _tile_search(add, HALF_TILE)
    threshold_of = score_threshold(embedding, min_score)
    distance = dense_distance(exact)

    @kernel
    def scan_tiles(
        X: Array,
        raw: Array,
        quantizer: ScalarQuantizer,
        p: float,
        kept: Codes,
        jump: int,
        panel: Panel,
        scratch: _Scratch,
        collector: Collector,
        start: int,
        stop: int,
    ) -> None:
        thresholds = scratch.thresholds
        size = len(scratch.chunk.codes)
        n_kept = min(len(kept.codes), len(X) // size * size)
        for position in range(start, stop, size):
            count = min(size, stop - position)
            is_kept = position < n_kept
            chunk = position * jump % n_kept if is_kept else position
            following = (chunk + jump * size) % n_kept if is_kept else chunk + size
            rows = kept if is_kept else scratch.chunk
            first = chunk * is_kept  # among `rows`
            encode_chunk(X, chunk, chunk + count, quantizer, rows, first // size, is_kept)
            error = rows.errors[first // size]
            end = first + count
            for block in range(len(panel.words)):
                base = block * TILE_QUERIES
                simd.store(thresholds, 0, simd.full(NONE_PASS, np.int32, TILE_QUERIES))
                for query in range(base, min(base + TILE_QUERIES, len(panel.exact))):
                    write(thresholds, query - base, threshold_of(panel, collector, query, error))
                ahead = _prefetch_for(raw, rows, panel, block, first, following, size)
                is_half = len(panel.exact) - base <= HALF_TILE
                tile = first
                while tile < end:
                    if is_half:
                        tile = next_half_tile(panel.words, block, rows, scratch, tile, end, ahead)
                    else:
                        tile = next_tile(panel.words, block, rows, scratch, tile, end, ahead)
                    for in_tile in range(min(TILE_ROWS, end - tile)):
                        row = chunk + tile - first + in_tile
                        scores = simd.load(scratch.scores, in_tile * TILE_QUERIES, TILE_QUERIES)
                        hits = simd.to_bits(scores >= simd.load(thresholds, 0, TILE_QUERIES))
                        while hits:
                            query = base + lowest_bit(hits)
                            hits &= hits - 1
                            measured = distance(X, row, panel.exact, query, p)
                            if push(collector, query, measured, row):
                                threshold = threshold_of(panel, collector, query, error)
                                write(thresholds, query - base, threshold)
                    tile += TILE_ROWS

    return scan_tiles


def seed_sample(X: Array, k: int) -> Array:
    """A copy of some rows from all over `X`, whose k-th distance bounds a query's from the start.

    Without it, rows that are stored by cluster would all pass until the query's own came up.
    """
    wanted = _SEEDS_PER_NEIGHBOR * max(k, _MIN_SEEDED_NEIGHBORS)
    count = min(wanted, len(X) // _ROWS_PER_SEED, _SEED_BYTES // X[0].nbytes)
    return read_only(X.take(stratified_rows(len(X), count), axis=0))


def _coprime_jump(n_chunks: int) -> int:
    """A jump that reaches every chunk once, and spreads the first ones evenly."""
    golden_section = round(n_chunks * (math.sqrt(5) - 1) / 2)
    return next(jump for jump in itertools.count(golden_section) if math.gcd(jump, n_chunks) == 1)


def tile_scan(
    X: Array,
    metric: Metric,
    quantizer: ScalarQuantizer,
    seeds: Array,
    panel: Panel,
    collector: Collector,
    kept: Codes | None = None,
) -> Scan:
    """With `kept`, ranges must start at whole chunks, and stand for chunks all over the rows.

    That order does the seeds' work, less well but at no cost.
    """
    assert metric.embedding is not None
    chunk = min(chunk_rows(X), round_up(len(X), TILE_ROWS))
    scratch = _Scratch(
        empty_codes(quantizer, 1, chunk),
        aligned_zeros(TILE_QUERIES, np.int32),
        aligned_zeros((TILE_ROWS, TILE_QUERIES), np.int32),
    )
    none_kept = Codes(*(part[:0] for part in scratch.chunk))
    scan = _scan_kernel(metric.name, uses_bytes(quantizer))

    jump = _coprime_jump(len(X) // chunk)

    def scan_of(rows: Array, codes: Codes) -> Scan:
        raw = rows.view(np.uint8)
        return scan_by(
            scan, collector, half_bits(rows), raw, quantizer, metric.p, codes, jump, panel, scratch
        )

    if len(seeds):
        scan_of(seeds, none_kept)(0, len(seeds))
        collector.keep_only_radii()
    return scan_of(X, kept or none_kept)
