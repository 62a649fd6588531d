"""The k points of least sum that a search has seen, kept sorted with hardly a branch.

A heap of exact distances would stall the search at every push: each step waits for a row, a root
and a mispredicted comparison. Here a point is one float64 key, its sum with its position in the
low bits, so that a vector minimum and maximum insert it.

`keys` ends with the k least keys and the next one. Zeros before them fill whole vectors, and one
more stands at the very front.
"""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.neighbors._metrics.definition import Vector
from javelina.runtime import simd
from javelina.runtime.compiler.deferred import ir
from javelina.runtime.compiler.jit import inline
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import lowest_bit, read, write

MAX_POINTS = 1 << 32

_POSITION = MAX_POINTS - 1
_SLACK = 1 + 2.0**-17  # A key keeps 20 bits of its sum.
_LEAST = 1e-300  # Keys lie between these two, so that none is subnormal or NaN.
_MOST = 1e300
_LOGGED_PER_NEIGHBOR = 8  # A search inserts two to five times k keys, unless very many tie.
_LOGGED = 1024


class Shortlist(NamedTuple):
    keys: Array
    log: Array  # It holds the inserted keys as far as there is room, and later the candidates.
    distances: Array  # (candidates,)
    lanes: Array  # (LANES,)
    k: int

    @staticmethod
    def empty(k: int) -> "Shortlist":
        keys = aligned_zeros(LANES + round_up(k + 1, LANES), np.float64)
        capacity = _LOGGED + _LOGGED_PER_NEIGHBOR * k
        return Shortlist(keys, np.empty(capacity), np.empty(capacity), np.empty(LANES), k)


_LANE_NUMBERS = np.arange(LANES)


@simd.primitive
def _shifted(typing: Any, vector: Any, first: Any) -> Any:
    """`first`, and then all lanes but the last."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        index = ir.IntType(32)
        picks = ir.Constant(ir.VectorType(index, LANES), [0, *range(LANES - 1)])
        moved = builder.shuffle_vector(args[0], args[0], picks)
        return builder.insert_element(moved, args[1], index(0))

    return vector(vector, vector.dtype), codegen


@inline
def _inserted(keys: Vector, before: float, key: float) -> Vector:
    return simd.minimum(simd.maximum(_shifted(keys, before), key), keys)


@inline
def clear(shortlist: Shortlist) -> None:
    keys = shortlist.keys
    for start in range(LANES, len(keys), LANES):
        is_used = simd.load(_LANE_NUMBERS, 0) + start >= len(keys) - 1 - shortlist.k
        simd.store(keys, start, simd.where(is_used, simd.full(np.inf, np.float64), 0.0))


@inline
def reach(shortlist: Shortlist, zero: float) -> float:
    """A sum a little above the k-th. `zero` is the metric's threshold for a radius of zero."""
    kth: float = read(shortlist.keys, len(shortlist.keys) - 2)
    return kth * _SLACK + 4 * zero


@inline
def insert(shortlist: Shortlist, n_logged: int, sums: Vector, first: int, lanes: int) -> int:
    """Take the points of some `lanes` (as bits), from position `first`. Returns `n_logged` anew."""
    keys = shortlist.keys
    bits = simd.reinterpret(simd.minimum(sums + _LEAST, _MOST), np.int64)
    positions = simd.load(_LANE_NUMBERS, 0) + first
    simd.store(shortlist.lanes, 0, simd.reinterpret((bits & ~_POSITION) | positions, np.float64))
    top = len(keys) - LANES
    largest = simd.load(keys, top)
    while lanes:
        key = read(shortlist.lanes, lowest_bit(lanes))
        lanes &= lanes - 1
        write(shortlist.log, min(n_logged, len(shortlist.log) - 1), key)
        n_logged += 1
        before = read(keys, top - 1)
        largest = _inserted(largest, before, key)
        start = top
        while key < before:
            start -= LANES
            before = read(keys, start - 1)
            simd.store(keys, start, _inserted(simd.load(keys, start), before, key))
    simd.store(keys, top, largest)
    return n_logged


@inline
def gather_candidates(shortlist: Shortlist, n_logged: int, limit: float) -> int:
    """Put the keys up to `limit` in the log, the k least last and descending. Returns their count.

    Returns zero if some are lost, or there are fewer than k.
    """
    keys, log, k = shortlist.keys, shortlist.log, shortlist.k
    kth = read(keys, len(keys) - 2)
    if kth == np.inf:
        return 0
    count = 0
    if read(keys, len(keys) - 1) <= limit * _SLACK:  # Others all but tie with the k-th.
        if n_logged > len(log):
            return 0
        for logged in range(n_logged):
            key = read(log, logged)
            write(log, count, key)
            count += (key > kth) & (key <= limit * _SLACK)
    for rank in range(k):
        write(log, count + rank, read(keys, len(keys) - 2 - rank))
    return count + k


@inline
def position_of(shortlist: Shortlist, candidate: int) -> int:
    bits = simd.reinterpret(simd.load(shortlist.log, candidate, 1), np.int64)
    position: int = simd.lane(bits, 0) & _POSITION
    return position
