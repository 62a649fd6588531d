"""The two rules by which SGD workers merge what they have learnt, between threads or processes.

Neither takes a lock.
"""

from javelina._data.rows import Array, Rows
from javelina.linear._gradient import RowTargets
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sgd.kernels.updates import descend
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import add_relaxed, read, read_relaxed


@kernel
def hogwild_update(
    shared: Array, private: Array, origin: int, seen: Array, lines: Array, fraction: float
) -> None:
    """Add `fraction` of a worker's changes to some lines of a buffer, and refresh its copies.

    A line is `LANES` entries. The copies lie side by side from position `origin` of `private`;
    `seen` is what they last were. Two threads that write one line within nanoseconds lose a
    change, as Hogwild allows. Atomic adds would prevent that at sixteen locked instructions a line.
    """
    for index in range(len(lines)):
        shared_at = read(lines, index) * LANES
        seen_at = index * LANES
        change = simd.load(private, origin + seen_at) - simd.load(seen, seen_at)
        merged = simd.fma(change, fraction, simd.load(shared, shared_at))
        if simd.to_bits(change != 0):
            simd.store(shared, shared_at, merged)
        simd.store(private, origin + seen_at, merged)
        simd.store(seen, seen_at, merged)


@kernel
def elastic_update(
    buffers: Array,
    state: Array,
    centre_buffers: Array,
    centre_state: Array,
    n_features: int,
    moving_rate: float,
) -> None:
    """Move a rescaled worker and the centre toward each other by `moving_rate` of the distance."""
    for column in range(n_features):
        distance = buffers[opt.WEIGHTS, column] - read_relaxed(centre_buffers, column)
        move = simd.cast(moving_rate * distance, buffers)
        if move != 0:
            buffers[opt.WEIGHTS, column] -= move
            add_relaxed(centre_buffers, column, move)
    shift = moving_rate * (state[opt.INTERCEPT] - read_relaxed(centre_state, opt.INTERCEPT))
    state[opt.INTERCEPT] -= shift
    add_relaxed(centre_state, opt.INTERCEPT, shift)


@kernel
def descend_elastically(
    X: Rows,
    targets: RowTargets,
    rows: Array,
    hyper: opt.Hyperparameters,
    worker: tuple[Array, Array, Array],
    scratch: Array,
    centre: tuple[Array, Array],
    period: int,
    moving_rate: float,
) -> None:
    """`descend`, with an `elastic_update` after every `period` of the worker's steps."""
    buffers, weight_sums, state = worker
    first = 0
    while first < len(rows):
        n_steps = period - (int(state[opt.STEP]) - 1) % period
        stop = min(len(rows), first + n_steps * hyper.batch_size)
        descend(X, targets, rows[first:stop], hyper, buffers, weight_sums, state, scratch, None)
        if (int(state[opt.STEP]) - 1) % period == 0:
            opt.rescale(buffers, weight_sums, state)
            elastic_update(buffers, state, centre[0], centre[1], X.shape[1], moving_rate)
        first = stop
