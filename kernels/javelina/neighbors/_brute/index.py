"""The brute-force index: choose a scan, and divide its queries or its rows among threads.

A scan filters rows by one of the metric's lower bounds, and measures the rest exactly. Every scan
pushes the same distances, so no choice made here changes a result.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from javelina._data.costs import LONGEST_CALL, WORTH_THREADS
from javelina._data.rows import Array, Csr, Rows, as_rows, read_only, stored_entries
from javelina.neighbors import _costs
from javelina.neighbors._brute.bits import bit_scan, is_boolean, packed_blocks
from javelina.neighbors._brute.codes import Encoding, KeptCodes, chunk_rows, empty_codes
from javelina.neighbors._brute.direct import direct_scan, has_groups, round_queries
from javelina.neighbors._brute.plain import plain_scan
from javelina.neighbors._brute.postings import STRIP
from javelina.neighbors._brute.quantizer import ScalarQuantizer, fit_quantizer, lossless_quantizer
from javelina.neighbors._brute.scores import encode_queries
from javelina.neighbors._brute.sparse import sparse_scan
from javelina.neighbors._brute.tile import GROUP, HALF_TILE, seed_sample, tile_scan
from javelina.neighbors._collectors import Collector, Scan, TopK
from javelina.neighbors._metrics.definition import Embedding, Metric
from javelina.neighbors._metrics.plain import CALLABLE
from javelina.neighbors._selection import ALL_ROWS, Selection
from javelina.runtime.limits import available_memory
from javelina.runtime.memory import round_up
from javelina.runtime.parallel.team import Team, stop_if_cancelled
from javelina.runtime.simd import LANES
from javelina.runtime.simd.integer_dot import HAS_BYTE_DOT

# A panel is the queries that one pass over the rows serves. A thread with a panel of its own reads
# or encodes all rows, so it needs at least this many.
_MIN_DIRECT_PANEL = 24
_MIN_TILED_PANEL = 256
_MIN_KEPT_PANEL = 17
_MIN_SPARSE_PANEL = 4 * STRIP
_PANEL_QUERIES = 1024
_PANEL_VALUES = 1 << 20  # A panel's queries hold at most so many, as float64.
_PANEL_NEIGHBORS = 1 << 18
_CACHED_NEIGHBORS = 1 << 16  # A panel has no more, unless a pass over the rows costs more.
_GROUPED_SHARE = 0.5  # A term in a group of the direct scan costs this part of one alone.
_FEW_ROWS, _FEWER_PUSHES = 4096, 0.4  # Among few rows, tiles find the best first and push fewer.
_KEPT_ROOM = 1.5  # Once the rows have grown, the codes get room for this many times as many.
_KEPT_MEMORY = 0.25  # The codes take at most this part of what is available.
_TILED_ROWS_PER_NEIGHBOR = 8  # With fewer, the filter has too little to rule out.
_RANGES_PER_THREAD = 16  # The threads then finish together.
_REPEATED_PAIRS = 1 << 19  # A call on no more pairs is soon repeated.
_SAMPLE_QUERIES = 4  # Their distances to their neighbours set the quantiser's step.
_SAMPLE_NEIGHBORS = 16
_MAX_SAMPLE_NEIGHBORS = 64  # More would only allow a coarser step.


class _Plan(NamedTuple):
    scan_for: Callable[[Any, Collector], Scan]  # It takes a prepared panel and a collector.
    pair_cost: float  # One row and one query cost this.
    min_panel: int  # With fewer queries for each thread, the threads split the rows.
    prepare: Callable[[Any], Any] = lambda queries: queries  # One call serves all threads.
    row_multiple: int = 1  # A range starts at a multiple of this.
    thread_cost: int = 1  # A further thread takes this many times the usual work to repay.


class BruteForce(NamedTuple):
    rows: Rows
    metric: Metric
    codes: KeptCodes | None = None

    def search(
        self, queries: Rows, collector: Collector, team: Team, selection: Selection = ALL_ROWS
    ) -> None:
        X, metric, codes = self
        if not isinstance(X, np.ndarray):
            plan = _sparse_plan(X, metric, selection, queries)
        elif metric.exact is None:
            plan = _boundless_plan(team, X, metric, selection, codes or KeptCodes(), queries)
        else:
            plan = _dense_plan(team, X, metric, selection, codes, queries, collector)
        # A function that the user wrote holds the GIL, and need not be safe on threads.
        _run(Team(1) if metric.name == CALLABLE else team, plan, X, queries, collector)


def _sparse_plan(X: Csr, metric: Metric, selection: Selection, queries: Rows) -> _Plan:
    n_queries = max(queries.shape[0], 1)
    entries = stored_entries(X) / X.shape[0]
    if metric.sparse is None:
        merged = entries + stored_entries(queries) / n_queries
        entry_cost = _costs.MERGED_ENTRY + 20 * _costs.TERM * metric.slowness
        pair_cost = _costs.SPARSE_PAIR + merged * entry_cost
    else:
        pair_cost = (_costs.SPARSE_PAIR + _costs.POSTED_ENTRY * entries) / min(n_queries, 2 * STRIP)
    return _Plan(partial(sparse_scan, X, metric, selection), pair_cost, _MIN_SPARSE_PANEL)


def _boundless_plan(
    team: Team, X: Array, metric: Metric, selection: Selection, codes: KeptCodes, queries: Rows
) -> _Plan:
    values = queries if isinstance(queries, np.ndarray) else queries.data
    has_bits = metric.counts_bits and (metric.plain is None or is_boolean(values))
    if has_bits and (blocks := packed_blocks(X, metric, codes, team)) is not None:
        pair_cost = _costs.PACKED_WORD * (1 + blocks.shape[1]) * (1 + 2 / max(queries.shape[0], 1))
        scan_for = partial(bit_scan, blocks, metric, selection)
        return _Plan(scan_for, pair_cost, _MIN_DIRECT_PANEL, row_multiple=LANES)
    terms = _costs.CALLED_PAIR if metric.name == CALLABLE else _costs.PLAIN_TERM * X.shape[1]
    scan_for = partial(plain_scan, X, metric, selection)
    return _Plan(scan_for, _costs.DIRECT_PAIR + terms, _MIN_DIRECT_PANEL)


def _direct_pair_cost(X: Array, metric: Metric, n_queries: int, share: float) -> float:
    """`share` of the rows are selected."""
    terms = X.shape[1] * _costs.TERM * metric.slowness
    terms *= _GROUPED_SHARE if n_queries > 1 and has_groups(X, metric) else 1
    return float((_costs.DIRECT_PAIR + terms) * share + (share < 1) * _costs.TESTED_ROW / n_queries)


def _direct_plan(X: Array, metric: Metric, selection: Selection, n_queries: int) -> _Plan:
    pair_cost = _direct_pair_cost(X, metric, n_queries, selection.share(len(X)))
    scan_for = partial(direct_scan, X, metric, selection)
    return _Plan(scan_for, pair_cost, _MIN_DIRECT_PANEL, partial(round_queries, X, metric))


def scanned_briefly(
    X: Rows, metric: Metric, selection: Selection, queries: Rows, collector: Collector
) -> bool:
    """Scan directly, if that is over before a better search would have been planned."""
    n_rows, n_queries = X.shape[0], queries.shape[0]
    if not (isinstance(X, np.ndarray) and metric.exact and n_queries):
        return False
    pair_cost = _direct_pair_cost(X, metric, n_queries, selection.share(n_rows))
    if is_brief := n_rows * n_queries * pair_cost < _costs.PLANNING:
        prepared = round_queries(X, metric, panel(X, queries, 0, n_queries))
        direct_scan(X, metric, selection, prepared, collector)(0, n_rows)
        collector.finish()
    return bool(is_brief)


def _tile_pair_cost(X: Array) -> float:
    return float(_costs.TILED_PAIR + _costs.TILED_TERM * X.shape[1])


def _sampled_k(k: int) -> int:
    return min(max(k, _SAMPLE_NEIGHBORS), _MAX_SAMPLE_NEIGHBORS)


class _Costs(NamedTuple):
    direct: float
    tiled: float  # This includes a new quantiser, and encoding the rows on the way.
    kept: float  # A tiled scan of kept codes costs this.


def _dense_costs(X: Array, metric: Metric, n_queries: int, k: int, share: float) -> _Costs:
    n_rows, width = X.shape
    one_query = n_rows * _direct_pair_cost(X, metric, n_queries, share)
    if metric.embedding is None or _TILED_ROWS_PER_NEIGHBOR * _sampled_k(k) > n_rows:
        return _Costs(n_queries * one_query, np.inf, np.inf)
    tiles = n_rows * round_up(n_queries, HALF_TILE) * _tile_pair_cost(X)
    encoding = n_rows * round_up(width, LANES) * _costs.ENCODED_VALUE
    reading = X.size * _costs.KEPT_CODE
    lanes_used = min(1, round_up(n_queries, GROUP) * (1 + 192 / width) / HALF_TILE)  # See `tile`.
    return _Costs(
        direct=n_queries * one_query,
        tiled=tiles + encoding + _costs.QUANTIZER + _SAMPLE_QUERIES * one_query,
        kept=max(tiles * lanes_used / (1 + HAS_BYTE_DOT), reading) + _costs.KEPT_QUERIES,
    )


def scan_cost(
    X: Array, metric: Metric, n_queries: int, share: float, pushes: float = 0, is_kept: bool = False
) -> float:
    """The cost of a query in a dense scan, where `pushes` is that of the rows that it pushes."""
    direct, tiled, kept = (one / n_queries for one in _dense_costs(X, metric, n_queries, 0, share))
    tiled_pushes = pushes * (_FEWER_PUSHES if len(X) < _FEW_ROWS else 1)
    return min(direct + pushes, (kept if is_kept else tiled) + tiled_pushes)


def _dense_plan(
    team: Team,
    X: Array,
    metric: Metric,
    selection: Selection,
    codes: KeptCodes | None,
    queries: Rows,
    collector: Collector,
) -> _Plan:
    n_queries, k = max(queries.shape[0], 1), collector.n_neighbors
    costs = _dense_costs(X, metric, n_queries, k, selection.share(len(X)))
    encoding = None
    if codes is not None and costs.kept < costs.direct:
        encoding = codes.for_rows(X) or _start_keeping(team, X, metric, codes, k, costs)
    if encoding is None and costs.direct <= costs.tiled:
        return _direct_plan(X, metric, selection, n_queries)
    quantizer = encoding.quantizer if encoding else _quantizer_for(team, X, metric, queries, k)
    # Kept codes are scanned in long runs, whose best rows do the work of seeds.
    seeds = seed_sample(X, k, selection) if collector.shrinks and not encoding else X[:0]
    scan_for = partial(tile_scan, X, metric, selection, quantizer, seeds)
    prepare = partial(encode_queries, quantizer, metric.p)
    if encoding is None:
        return _Plan(scan_for, _tile_pair_cost(X), _MIN_TILED_PANEL, prepare)
    scan_for, pair_cost = partial(scan_for, kept=encoding.codes), costs.kept / n_queries / len(X)
    return _Plan(scan_for, pair_cost, _MIN_KEPT_PANEL, prepare, chunk_rows(X), thread_cost=3)


def _start_keeping(
    team: Team, X: Array, metric: Metric, codes: KeptCodes, k: int, costs: _Costs
) -> Encoding | None:
    """Make room for the codes, once earlier searches have lost as much as encoding costs.

    So a model that is searched once keeps nothing, and no series of searches costs more than about
    twice what the better choice would have.
    """
    if len(X) < _KEPT_ROOM * codes.declined_rows:
        return None
    if codes.lost_time < (costs.tiled - costs.kept) / 2:
        codes.lost_time += min(costs.direct, costs.tiled) - costs.kept
        return None
    chunk = chunk_rows(X)
    n_chunks = int(len(X) * (1 if codes.encoding is None else _KEPT_ROOM)) // chunk
    codes.encoding = None
    # The rows stand in for the queries to come. Codes that fold would not suit far ones.
    quantizer = _quantizer_for(team, X, metric, X, k)
    needed = n_chunks * chunk * (2 * len(quantizer.origin) + 4)
    if quantizer.folds or needed > _KEPT_MEMORY * (available_memory() or np.inf):
        codes.declined_rows = len(X)
        return None
    encoding = Encoding(quantizer, empty_codes(quantizer, n_chunks, chunk), X.dtype)
    codes.encoding = encoding
    return encoding


def _quantizer_for(team: Team, X: Array, metric: Metric, queries: Rows, k: int) -> ScalarQuantizer:
    embedding = cast(Embedding, metric.embedding)

    def sample_radii() -> Array:
        picks = np.arange(_SAMPLE_QUERIES) * (queries.shape[0] - 1) // (_SAMPLE_QUERIES - 1)
        sample = np.vstack([panel(X, queries, query, query + 1) for query in picks])
        nearest = TopK.empty(_SAMPLE_QUERIES, _sampled_k(k))
        _run(team, _direct_plan(X, metric, ALL_ROWS, _SAMPLE_QUERIES), X, sample, nearest)
        return np.asarray(embedding.radius(nearest.distances, 0.0, metric.p))

    return lossless_quantizer(X, embedding) or fit_quantizer(X, embedding, k, sample_radii)


def panel(X: Rows, queries: Rows, start: int, stop: int) -> Any:
    """Some queries as float64 in the layout of `X`, so that scans compile for `X` alone."""
    if isinstance(queries, np.ndarray):
        dense = queries[start:stop].astype(np.float64, copy=False)
        if isinstance(X, np.ndarray):
            return read_only(dense) if dense.flags.writeable else dense
        return panel(X, as_rows(sp.csr_array(dense)), 0, stop - start)
    entries = slice(queries.indptr[start], queries.indptr[stop])
    parts = (
        queries.data[entries].astype(np.float64),
        queries.indices[entries].astype(np.int64),
        queries.indptr[start : stop + 1].astype(np.int64) - entries.start,
    )
    shape = int(stop - start), queries.shape[1]
    if isinstance(X, np.ndarray):
        return read_only(sp.csr_array(parts, shape=shape).toarray())
    return Csr(*parts, shape)


def _run(team: Team, plan: _Plan, X: Rows, queries: Rows, collector: Collector) -> None:
    n_queries = queries.shape[0]
    if n_queries == 0:
        return
    n_rows, width = X.shape
    k = collector.n_neighbors
    cost = n_queries * (n_rows * plan.pair_cost + _costs.NEIGHBOR * k)
    threads = team.size if cost > plan.thread_cost * WORTH_THREADS else 1
    threads_per_panel = 1 if n_queries >= threads * plan.min_panel else threads

    n_neighbors = min(max(stored_entries(X), _CACHED_NEIGHBORS), _PANEL_NEIGHBORS)
    max_panel = min(_PANEL_QUERIES, n_neighbors // k)
    if isinstance(X, np.ndarray) or isinstance(queries, np.ndarray):
        max_panel = min(max_panel, _PANEL_VALUES // width)
    n_panels = round_up(-(-n_queries // max(max_panel, STRIP)), threads // threads_per_panel)
    panel_size = round_up(-(-n_queries // n_panels), STRIP)

    def search_panel(start: int) -> None:
        stop = min(start + panel_size, n_queries)
        prepared = plan.prepare(panel(X, queries, start, stop))
        step = max(1, int(LONGEST_CALL / plan.pair_cost / (stop - start)))
        if threads_per_panel > 1:
            per_thread = int(min(max(cost / threads // _costs.LEAST_RANGE, 1), _RANGES_PER_THREAD))
            step = min(step, -(-n_rows // (per_thread * threads)))
        if not collector.shrinks:  # A call that finds more than there is room for is repeated.
            step = min(step, max(n_rows // _RANGES_PER_THREAD, _REPEATED_PAIRS // (stop - start)))
        step = round_up(step, plan.row_multiple)
        firsts = range(0, n_rows, step)
        result = collector if n_queries <= panel_size else collector.for_queries(start, stop)

        def scan_rows(worker: int, waiting: Iterable[int]) -> Collector:
            own = result if worker == 0 else result.empty_like()
            scan = plan.scan_for(prepared, own)
            for first in waiting:
                stop_if_cancelled()
                scan(first, min(first + step, n_rows))
            own.finish()
            return own

        parts = team.drain(scan_rows, firsts) if threads_per_panel > 1 else [scan_rows(0, firsts)]
        for part in parts[1:]:
            result.merge(part)

    starts = range(0, n_queries, panel_size)
    if threads > threads_per_panel:
        team.map(search_panel, starts)
    else:
        for start in starts:
            search_panel(start)
