"""Dense search by codes: an integer register tile, compared where it is computed.

Rows are encoded a cache-sized chunk at a time (see `codes`), so they are searched in place.
Queries lie in lanes and a row's codes are broadcast, two int16s or four bytes to an instruction.
A few queries would leave most lanes idle, so for them a row's own codes lie in the lanes.
A tile in which a score (see `scores`) reaches its query's threshold is logged.

The log is worked off after each run of rows: one chunk, or many if their codes are kept. The rows
that score best are measured first. That brings the radii close to their final values, so few
other rows are measured, in whatever order the rows are stored.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from javelina._data.random import stratified_rows
from javelina._data.rows import Array, read_only
from javelina.neighbors._brute.codes import TILE_ROWS, Codes, chunk_rows, empty_codes, encode_chunk
from javelina.neighbors._brute.quantizer import ScalarQuantizer, uses_bytes
from javelina.neighbors._brute.scores import (
    ALL_PASS,
    NONE_PASS,
    SCORES,
    TILE_QUERIES,
    Panel,
    score_threshold,
)
from javelina.neighbors._collectors import Collector, Scan, push, scan_by
from javelina.neighbors._metrics import METRICS
from javelina.neighbors._metrics.definition import Embedding, Metric, Vector
from javelina.neighbors._metrics.dtypes import Dense, as_dense, load_up_to
from javelina.neighbors._metrics.exact import dense_distance
from javelina.neighbors._selection import ALL_ROWS, Selection, is_excluded
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.memory import CACHE_LINE, round_up
from javelina.runtime.simd import LANES
from javelina.runtime.simd.lanes import quad
from javelina.runtime.simd.machine import lowest_bit, prefetch, read, write

HALF_TILE = TILE_QUERIES // 2  # It serves a last block that has no more queries.
GROUP = 4  # A few queries are scored in groups of this many.
_SEEDS_PER_NEIGHBOR = 128  # About one row in 128 is then within the seeds' radius.
_MIN_SEEDED_NEIGHBORS = 8
_ROWS_PER_SEED = 32  # The seeds then add at most 3% to a scan.
_SEED_BYTES = 4 << 20
_PREFETCHING_BLOCKS = 4  # Their arithmetic takes longer than the reading of a chunk.
_LEAD_BYTES = 4096  # Kept codes are prefetched this far ahead.
_LEAD_ROWS = 2  # Rows to measure are prefetched this far ahead.
_GROUPS_PER_LEADER = 4  # Two of the k best rows then seldom share a group.
_RUN_BYTES = 8 << 20  # A run's codes stay in L3 while every block passes over them.
_RUN_ROWS = 20_000  # This bounds the log.


class _Scratch(NamedTuple):
    chunk: Codes  # Rows whose codes are not kept are encoded here.
    thresholds: Array  # (TILE_QUERIES,)
    tiles: Array  # Each logged tile starts at this row.
    scores: Array  # (tiles, TILE_ROWS, TILE_QUERIES)
    bests: Array  # (tiles, TILE_QUERIES)
    leaders: Array  # Its k rows hold the best scores, descending. Fixed radii have none.
    places: Array  # The rows to measure are at these places in `scores`.


class _Run(NamedTuple):
    start: int
    stop: int
    is_kept: bool  # Otherwise its codes are at the front of the scratch.
    error: float


def _tile_logger(add: Callable[..., Vector], lanes: int) -> Callable[..., int]:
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
    def log_tiles(
        panel: Panel, block: int, rows: Codes, run: _Run, scratch: _Scratch, coming: Any
    ) -> int:
        """Returns the count. `coming` is bytes to prefetch, a start, and how many in each tile."""
        raw, ahead, tile_bytes = coming
        depth, stride = panel.words.shape[1], rows.words.shape[1]
        pace = -(-tile_bytes // depth)
        start, offsets = block * depth * TILE_QUERIES, rows.offsets
        n_logged = 0
        for row in range(run.start, run.stop, TILE_ROWS):
            at = row if run.is_kept else row - run.start
            a, b = broadcast(offsets, at), broadcast(offsets, at + 1)
            c, d = broadcast(offsets, at + 2), broadcast(offsets, at + 3)
            sums = a, b, c, d, broadcast(offsets, at + 4), broadcast(offsets, at + 5)
            if pace:  # LLVM would leave this branch inside a single loop.
                for word in range(depth):
                    prefetch(raw, ahead + word * pace)
                    queries = simd.load(panel.words, start + word * TILE_QUERIES, lanes)
                    sums = add_word(sums, rows.words, at * stride + word, queries)
                ahead += tile_bytes
            else:
                for word in range(depth):
                    queries = simd.load(panel.words, start + word * TILE_QUERIES, lanes)
                    sums = add_word(sums, rows.words, at * stride + word, queries)
            a, b, c, d, e, f = sums
            best = simd.maximum(simd.maximum(a, b), simd.maximum(c, d))
            best = simd.maximum(best, simd.maximum(e, f))
            if simd.to_bits(best >= simd.load(scratch.thresholds, 0, lanes)):
                first = n_logged * TILE_ROWS * TILE_QUERIES
                simd.store(scratch.scores, first, a)
                simd.store(scratch.scores, first + TILE_QUERIES, b)
                simd.store(scratch.scores, first + 2 * TILE_QUERIES, c)
                simd.store(scratch.scores, first + 3 * TILE_QUERIES, d)
                simd.store(scratch.scores, first + 4 * TILE_QUERIES, e)
                simd.store(scratch.scores, first + 5 * TILE_QUERIES, f)
                simd.store(scratch.bests, n_logged * TILE_QUERIES, best)
                write(scratch.tiles, n_logged, row)
                n_logged += 1
        return n_logged

    return log_tiles


@inline
def _are_few(n_queries: int, n_words: int) -> bool:
    """A query's sum across the lanes costs as much as 48 words, and half a tile as 16 queries."""
    return -(-n_queries // GROUP) * GROUP * (n_words + 48) < HALF_TILE * n_words


def _row_logger(add: Callable[..., Vector]) -> Callable[..., int]:
    @inline
    def group_scores(panel: Panel, query: int, rows: Codes, at: int) -> Vector:
        """Of a row and `GROUP` queries, which share its loads."""
        stride, codes = rows.words.shape[1], panel.by_query
        a = b = c = d = simd.full(0, np.int32)
        for word in range(0, stride, LANES):
            there, left = query * stride + word, stride - word
            own = load_up_to(rows.words, at * stride + word, left)
            a = add(a, own, load_up_to(codes, there, left))
            if len(panel.exact) - query > 1:
                b = add(b, own, load_up_to(codes, there + stride, left))
                c = add(c, own, load_up_to(codes, there + 2 * stride, left))
                d = add(d, own, load_up_to(codes, there + 3 * stride, left))
        return quad(simd.sum(a), simd.sum(b), simd.sum(c), simd.sum(d)) + read(rows.offsets, at)

    @inline
    def log_rows(panel: Panel, base: int, rows: Codes, run: _Run, scratch: _Scratch) -> int:
        n_logged = 0
        for row in range(run.start, run.stop, TILE_ROWS):
            at, passing = row if run.is_kept else row - run.start, 0
            for query in range(0, len(panel.exact) - base, GROUP):
                best = simd.full(ALL_PASS, np.int32, GROUP)
                for member in range(TILE_ROWS):
                    scores = group_scores(panel, base + query, rows, at + member)
                    place = n_logged * TILE_ROWS + member
                    simd.store(scratch.scores, place * TILE_QUERIES + query, scores)
                    best = simd.maximum(best, scores)
                simd.store(scratch.bests, n_logged * TILE_QUERIES + query, best)
                passing |= simd.to_bits(best >= simd.load(scratch.thresholds, query, GROUP))
            write(scratch.tiles, n_logged, row)
            n_logged += passing != 0
        return n_logged

    return log_rows


@inline
def _row_at(scratch: _Scratch, place: int) -> int:
    return int(read(scratch.tiles, place // TILE_ROWS) + place % TILE_ROWS)


@inline
def _block_at(scores: Array, place: int) -> Vector:
    return simd.load(scores, place * TILE_QUERIES, TILE_QUERIES)


@inline
def _leading_scores(scratch: _Scratch, n_logged: int) -> Vector:
    """For each query, a score that k rows reach and few more: the k-th of some groups' bests."""
    k, lowest = len(scratch.leaders), simd.full(ALL_PASS, np.int32, TILE_QUERIES)
    for rank in range(k):
        simd.store(scratch.leaders, rank * TILE_QUERIES, lowest)
    for group in range(_GROUPS_PER_LEADER * k):
        best = lowest
        for tile in range(group, n_logged, _GROUPS_PER_LEADER * k):
            best = simd.maximum(best, _block_at(scratch.bests, tile))
        for rank in range(k):
            held = _block_at(scratch.leaders, rank)
            simd.store(scratch.leaders, rank * TILE_QUERIES, simd.maximum(held, best))
            best = simd.minimum(held, best)
    return _block_at(scratch.leaders, k - 1)


@inline
def _next_run(
    X: Dense, quantizer: ScalarQuantizer, kept: Codes, scratch: _Scratch, start: int, stop: int
) -> _Run:
    """Encode what the run lacks. A chunk with an unusual error would blunt it, and so ends it."""
    size = len(scratch.chunk.codes)
    end = min(stop // size * size, len(kept.codes), start + len(scratch.tiles) * TILE_ROWS)
    is_kept = start < end
    if not is_kept:
        end = min(start + size, stop)
    rows, error = kept if is_kept else scratch.chunk, 0.0
    for first in range(start, end, size):
        slot = first // size * is_kept
        own = encode_chunk(X, first, min(first + size, end), quantizer, rows, slot, is_kept)
        if first > start and max(own, error) > 2 * min(own, error) + 1:
            return _Run(start, first, is_kept, error)
        error = max(error, own)
    return _Run(start, end, is_kept, error)


@kernel_factory
def _scan_kernel(metric: str, in_bytes: bool) -> Callable[..., None]:
    exact, embedding = METRICS[metric].exact, cast(Embedding, METRICS[metric].embedding)
    add, min_score = SCORES[embedding.norm, in_bytes]
    log_tiles = _tile_logger(add, TILE_QUERIES)
    log_half_tiles = _tile_logger(add, HALF_TILE)
    log_rows = _row_logger(add)
    threshold_of = score_threshold(embedding, min_score)
    distance = dense_distance(exact)

    @inline
    def measure_log(
        X: Dense,
        selection: Selection,
        panel: Panel,
        base: int,
        run: _Run,
        scratch: _Scratch,
        n_logged: int,
        collector: Collector,
    ) -> None:
        """For the block of queries from `base` on: the leading rows, and then the others."""
        thresholds, row_bytes = scratch.thresholds, X.raw.shape[1]
        members = (1 << min(TILE_QUERIES, len(panel.exact) - base)) - 1
        floor = lowest = simd.full(ALL_PASS, np.int32, TILE_QUERIES)
        ceiling = simd.full(NONE_PASS, np.int32, TILE_QUERIES)
        has_leaders = 0 < _GROUPS_PER_LEADER * len(scratch.leaders) <= n_logged
        if has_leaders:
            floor = _leading_scores(scratch, n_logged)
        for _ in range(1 + has_leaders):
            least, count = simd.maximum(floor, _block_at(thresholds, 0)), 0
            for tile in range(n_logged):
                if members & simd.to_bits(_block_at(scratch.bests, tile) >= least):
                    for place in range(tile * TILE_ROWS, (tile + 1) * TILE_ROWS):
                        scores = _block_at(scratch.scores, place)
                        write(scratch.places, count, place)
                        count += members & simd.to_bits((scores >= least) & (scores < ceiling)) != 0
            for at in range(count):
                coming = _row_at(scratch, read(scratch.places, min(at + _LEAD_ROWS, count - 1)))
                for byte in range(0, min(row_bytes, _LEAD_BYTES) * run.is_kept, CACHE_LINE):
                    prefetch(X.raw, coming * row_bytes + byte)
                place = read(scratch.places, at)
                row, scores = _row_at(scratch, place), _block_at(scratch.scores, place)
                hits = members & simd.to_bits((scores >= least) & (scores < ceiling))
                while hits and row < run.stop and not is_excluded(selection, row):
                    query = base + lowest_bit(hits)
                    hits &= hits - 1
                    if push(collector, query, distance(X, row, panel.exact, query, panel.p), row):
                        threshold = threshold_of(panel, collector, query, run.error)
                        write(thresholds, query - base, threshold)
                        least = simd.maximum(floor, _block_at(thresholds, 0))
            floor, ceiling = lowest, floor

    @kernel
    def scan_tiles(
        X: Dense,
        selection: Selection,
        raw: Array,
        quantizer: ScalarQuantizer,
        kept: Codes,
        panel: Panel,
        scratch: _Scratch,
        collector: Collector,
        start: int,
        stop: int,
    ) -> None:
        """`raw` is what comes from memory, as bytes: the kept codes, or else the rows."""
        n_blocks, tile_bytes = len(panel.words), TILE_ROWS * raw.shape[1]
        parts = min(n_blocks, _PREFETCHING_BLOCKS)
        while start < stop:
            run = _next_run(X, quantizer, kept, scratch, start, stop)
            rows = kept if run.is_kept else scratch.chunk
            for block in range(n_blocks):
                base = block * TILE_QUERIES
                simd.store(scratch.thresholds, 0, simd.full(NONE_PASS, np.int32, TILE_QUERIES))
                for query in range(base, min(base + TILE_QUERIES, len(panel.exact))):
                    threshold = threshold_of(panel, collector, query, run.error)
                    write(scratch.thresholds, query - base, threshold)
                if run.is_kept:
                    coming = raw, start * raw.shape[1] + _LEAD_BYTES, tile_bytes
                else:  # The first blocks each read a part of the next chunk.
                    ahead = run.stop + block * (run.stop - start) // parts
                    coming = raw, ahead * raw.shape[1], tile_bytes // parts * (block < parts)
                if _are_few(len(panel.exact) - base, rows.words.shape[1]):
                    n_logged = log_rows(panel, base, rows, run, scratch)
                elif len(panel.exact) - base <= HALF_TILE:
                    n_logged = log_half_tiles(panel, block, rows, run, scratch, coming)
                else:
                    n_logged = log_tiles(panel, block, rows, run, scratch, coming)
                measure_log(X, selection, panel, base, run, scratch, n_logged, collector)
            start = run.stop

    return scan_tiles


def seed_sample(X: Array, k: int, selection: Selection) -> Array:
    """A copy of some rows from all over `X`, whose k-th distance bounds a query's from the start.

    Without it, rows that are stored by cluster would all pass until the query's own came up.
    """
    wanted = _SEEDS_PER_NEIGHBOR * max(k, _MIN_SEEDED_NEIGHBORS)
    count = min(wanted, len(X) // _ROWS_PER_SEED, _SEED_BYTES // X[0].nbytes)
    return read_only(X.take(selection.admitted(stratified_rows(len(X), count)), axis=0))


def _run_rows(X: Array, kept: Codes) -> int:
    """The most rows in a run, which are whole chunks."""
    most = min(len(kept.codes), _RUN_ROWS, _RUN_BYTES // kept.codes.strides[0])
    return round_up(max(1, most), chunk_rows(X))


def tile_scan(
    X: Array,
    metric: Metric,
    selection: Selection,
    quantizer: ScalarQuantizer,
    seeds: Array,
    panel: Panel,
    collector: Collector,
    kept: Codes | None = None,
) -> Scan:
    """With `kept`, ranges must start at whole chunks."""
    chunk = chunk_rows(X) if kept else min(chunk_rows(X), round_up(len(X), TILE_ROWS))
    n_tiles = (chunk if kept is None else _run_rows(X, kept)) // TILE_ROWS
    scratch = _Scratch(
        empty_codes(quantizer, 1, chunk),
        np.empty(TILE_QUERIES, np.int32),
        np.empty(n_tiles, np.int64),
        np.empty((n_tiles, TILE_ROWS, TILE_QUERIES), np.int32),
        np.empty((n_tiles, TILE_QUERIES), np.int32),
        np.empty((min(collector.n_neighbors * collector.shrinks, n_tiles), TILE_QUERIES), np.int32),
        np.empty(n_tiles * TILE_ROWS + 1, np.int64),
    )
    scan = _scan_kernel(metric.name, uses_bytes(quantizer))

    def scan_of(rows: Array, among: Selection, codes: Codes | None) -> Scan:
        raw = read_only(rows if codes is None else codes.codes).view(np.uint8)
        codes = codes or Codes(*(part[:0] for part in scratch.chunk))
        arguments = as_dense(rows), among, raw, quantizer, codes, panel, scratch
        return scan_by(scan, collector, *arguments)

    if len(seeds):
        scan_of(seeds, ALL_ROWS, None)(0, len(seeds))
        collector.keep_only_radii()
    return scan_of(X, selection, kept)
