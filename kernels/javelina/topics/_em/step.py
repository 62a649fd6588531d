"""PLSA's fused EM step: equations 7 (the E-step) and 4 to 6 (the M-step) of Hong et al.

The model is P(d, z), P(w, z) and P(z), as float32 rows padded to whole vectors. With
u = P(d|z)^β P(z)^(1-β) and v = P(w, z)^β, the tempered posterior is u v / (u · v). So an entry
costs one dot product and two scaled adds, of weight / (u · v) times the other side's row; a row
is multiplied by its own factor once, when its sums are complete.

A step is one sweep with no barrier in it. Whoever runs a band's first block turns the band into
u or v in place, and whoever runs its last block turns it into the new model, while it is in
that worker's cache. Padding lanes of u are zero, so they add nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina._ext.scheduler import Scheduler
from javelina.runtime import simd
from javelina.runtime.compiler.deferred import ir, types
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.team import INLINE_WORK, Team, stop_if_cancelled
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write
from javelina.runtime.simd.vector_math import power_from_log2, quick_log2
from javelina.topics._em.blocks import FLOOR, QUAD, Blocks
from javelina.topics._em.factors import (
    BATCH,
    four_dots,
    prefetch_rows,
    rows_of_quad,
    topic_scale,
    weighted_logs,
)

SEARCHES_ALL = {"two_forward": False, "search_all": True}  # The keys are the schedulers' names.
_FINISHED = -1  # The scheduler ends a sweep with this code.
_TALL = 1 << 16  # With more documents, a frequent word's sum is too long for float32.
_CARRY_QUADS_PER_WORD = 8
_STRIP = 2048  # So many floats stay in L1 between the two passes of `temper`.
_BATCH_FLOATS = BATCH * LANES  # With so many quads × topics, a batch's rows stay in L1.


class Side(NamedTuple):
    """The documents' or the words' half of a model."""

    factors: Array
    sums: Array  # These are zero between steps.
    saved: Array  # A step first copies `factors` here, unless this has no rows.


class _Bands(NamedTuple):
    """What a sweep keeps for each band. Only the band's current worker touches it."""

    visits: Array  # The row bands come first, and then the column bands.
    prior: Array
    objective: Array
    carry: Array  # A tall matrix has the words' sums here too, in float64.
    uncarried: Array  # A column band has had so many quads since its last carry.


class Step(NamedTuple):
    prior: Array
    objective: float  # It is that of the model before the step: at β = 1, its log-likelihood.
    scheduler: Scheduler


def new_side(factors: Array) -> Side:
    return Side(factors, aligned_zeros(factors.shape, np.float32), factors[:0])


@simd.primitive
def _next_block(typing: Any, handle: Any, worker: Any) -> Any:
    """Call the scheduler. Its address is an argument, since a cached constant would go stale."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        integer, pointer = ir.IntType(64), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(integer, [pointer, integer]).as_pointer()
        function = builder.inttoptr(builder.extract_value(args[0], 0), kind)
        sweep = builder.inttoptr(builder.extract_value(args[0], 1), pointer)
        return builder.call(function, [sweep, args[1]])

    return types.int64(handle, types.int64), codegen


@inline
def _add_quads(
    blocks: Blocks, first: int, last: int, docs: Side, words: Side, width: int, likelihoods: Array
) -> None:
    """In two passes, each of which fetches the words' rows that the next one needs."""
    u, v, doc_sums, word_sums = docs.factors, words.factors, docs.sums, words.sums
    for quad in range(first, last):
        doc, rows = read(blocks.docs, quad) * width, rows_of_quad(blocks, quad, width)
        simd.store(likelihoods, (quad - first) * QUAD, four_dots(u, doc, v, rows, width))
        prefetch_rows(blocks, quad, word_sums, width)
    for quad in range(first, last):
        prefetch_rows(blocks, quad + last - first, v, width)
        doc, (a, b, c, d) = read(blocks.docs, quad) * width, rows_of_quad(blocks, quad, width)
        dots = simd.load(likelihoods, (quad - first) * QUAD, QUAD)
        ratios = simd.load(blocks.weights, quad * QUAD, QUAD) / dots
        ratio_a, ratio_b = simd.lane(ratios, 0), simd.lane(ratios, 1)
        ratio_c, ratio_d = simd.lane(ratios, 2), simd.lane(ratios, 3)
        for z in range(0, width, LANES):
            own = simd.load(u, doc + z)
            doc_sum = simd.fma(ratio_b, simd.load(v, b + z), ratio_a * simd.load(v, a + z))
            doc_sum = simd.fma(ratio_c, simd.load(v, c + z), doc_sum)
            doc_sum = simd.fma(ratio_d, simd.load(v, d + z), doc_sum)
            sum_a = simd.fma(ratio_a, own, simd.load(word_sums, a + z))
            sum_b = simd.fma(ratio_b, own, simd.load(word_sums, b + z))
            sum_c = simd.fma(ratio_c, own, simd.load(word_sums, c + z))
            sum_d = simd.fma(ratio_d, own, simd.load(word_sums, d + z))
            simd.store(doc_sums, doc + z, simd.load(doc_sums, doc + z) + doc_sum)
            # Backwards, so that a word's real entry overwrites the padding that repeats it.
            simd.store(word_sums, d + z, sum_d)
            simd.store(word_sums, c + z, sum_c)
            simd.store(word_sums, b + z, sum_b)
            simd.store(word_sums, a + z, sum_a)


@kernel
def temper(side: Side, start: int, stop: int, beta: float) -> None:
    if len(side.saved):
        for at in range(start, stop, LANES):
            simd.store(side.saved, at, simd.load(side.factors, at))
    if beta != 1:
        # Two short chains of instructions overlap better than one long one.
        for strip in range(start, stop, _STRIP):
            for at in range(strip, min(strip + _STRIP, stop), LANES):
                simd.store(side.factors, at, quick_log2(simd.load(side.factors, at)))
            for at in range(strip, min(strip + _STRIP, stop), LANES):
                simd.store(side.factors, at, power_from_log2(simd.load(side.factors, at), beta))


@inline
def _rescale(factors: Array, start: int, stop: int, scale: Array) -> None:
    for row in range(start, stop, len(scale)):
        for z in range(0, len(scale), LANES):
            by = simd.load(scale, z)
            scaled = simd.maximum(simd.load(factors, row + z) * by, FLOOR)
            simd.store(factors, row + z, simd.where(by > 0, scaled, 0))


@inline
def _maximise(side: Side, at: int) -> Any:
    joint = simd.load(side.factors, at) * simd.maximum(simd.load(side.sums, at), FLOOR)
    joint = simd.maximum(joint, FLOOR)
    simd.store(side.factors, at, joint)
    simd.store(side.sums, at, simd.full(0, np.float32))
    return joint


@inline
def _carry(sums: Array, carry: Array, start: int, stop: int) -> None:
    for at in range(start, stop, LANES):
        simd.store(carry, at, simd.load(carry, at) + simd.cast(simd.load(sums, at), np.float64))
        simd.store(sums, at, simd.full(0, np.float32))


@inline
def _run_block(
    blocks: Blocks, row: int, column: int, docs: Side, words: Side, bands: _Bands, scratch: Array
) -> None:
    width = docs.factors.shape[1]
    block = row * len(bands.objective) + column
    low, high = read(blocks.col_edges, column), read(blocks.col_edges, column + 1)
    stop = read(blocks.starts, block + 1)
    objective, batch = 0.0, max(_BATCH_FLOATS // width, 4)
    uncarried = read(bands.uncarried, column)
    for first in range(read(blocks.starts, block), stop, batch):
        last = min(first + batch, stop)
        # A constant width lets LLVM unroll the short topic loops.
        if width == LANES:
            _add_quads(blocks, first, last, docs, words, LANES, scratch)
        elif width == 2 * LANES:
            _add_quads(blocks, first, last, docs, words, 2 * LANES, scratch)
        elif width == 4 * LANES:
            _add_quads(blocks, first, last, docs, words, 4 * LANES, scratch)
        else:
            _add_quads(blocks, first, last, docs, words, width, scratch)
        objective += weighted_logs(blocks, first, last, scratch)
        uncarried += last - first
        if len(bands.carry) and uncarried >= _CARRY_QUADS_PER_WORD * (high - low):
            _carry(words.sums, bands.carry, low * width, high * width)
            uncarried = 0
    write(bands.uncarried, column, uncarried)
    write(bands.objective, row, read(bands.objective, row) + objective)


@kernel
def _run_blocks(
    handle: tuple[int, int],
    worker: int,
    blocks: Blocks,
    docs: Side,
    words: Side,
    beta: float,
    scale: Array,
    bands: _Bands,
    scratch: Array,
) -> int:
    """Run blocks until the scheduler ends the sweep or this worker's time slice."""
    n_bands, width = len(bands.objective), len(scale)
    while True:
        block = _next_block(handle, worker)
        if block < 0:
            return int(block)
        row, column = divmod(block, n_bands)
        top, bottom = read(blocks.row_edges, row) * width, read(blocks.row_edges, row + 1) * width
        left = read(blocks.col_edges, column) * width
        right = read(blocks.col_edges, column + 1) * width
        row_visits, column_visits = read(bands.visits, row), read(bands.visits, n_bands + column)
        write(bands.visits, row, row_visits + 1)
        write(bands.visits, n_bands + column, column_visits + 1)
        if row_visits == 0:
            temper(docs, top, bottom, beta)
            _rescale(docs.factors, top, bottom, scale)
        if column_visits == 0:
            temper(words, left, right, beta)
        _run_block(blocks, row, column, docs, words, bands, scratch)
        if row_visits == n_bands - 1:
            for doc in range(top, bottom, width):
                for z in range(0, width, LANES):
                    joint = simd.cast(_maximise(docs, doc + z), np.float64)
                    at = row * width + z
                    simd.store(bands.prior, at, simd.load(bands.prior, at) + joint)
        if column_visits == n_bands - 1:
            for at in range(left, right, LANES):
                if len(bands.carry):
                    carried = simd.cast(simd.load(bands.carry, at), np.float32)
                    simd.store(words.sums, at, simd.load(words.sums, at) + carried)
                _maximise(words, at)


def em_step(
    blocks: Blocks, docs: Side, words: Side, prior: Array, beta: float, search_all: bool, team: Team
) -> Step:
    """Replace both sides' factors by the next model's part of P(d, z) and P(w, z)."""
    n_bands, width = len(blocks.row_edges) - 1, docs.factors.shape[1]
    is_small = n_bands == 1 or blocks.weights.size * width < 4 * INLINE_WORK
    workers = 1 if is_small else min(team.size, n_bands)
    scheduler = Scheduler(n_bands, workers, search_all)
    scale = topic_scale(prior ** (1 - 2 * beta))
    bands = _Bands(
        np.zeros((2, n_bands), np.int64),
        aligned_zeros((n_bands, width), np.float64),
        np.zeros(n_bands),
        np.zeros((len(words.factors) if len(docs.factors) > _TALL else 0, width)),
        np.zeros(n_bands, np.int64),
    )

    def sweep(worker: int) -> None:
        scratch = np.ones(BATCH * QUAD, np.float32)
        task = scheduler.handle, worker, blocks, docs, words, float(beta), scale, bands, scratch
        try:
            while _run_blocks(*task) != _FINISHED:
                stop_if_cancelled()
        except BaseException:
            scheduler.abort()
            raise

    team.map(sweep, range(workers))
    return Step(bands.prior.sum(axis=0)[: len(prior)], float(bands.objective.sum()), scheduler)
