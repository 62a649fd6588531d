"""Hogwild: workers update one model, and none waits for another.

Niu, Recht, Ré and Wright, "Hogwild!: A Lock-Free Approach to Parallelizing Stochastic Gradient
Descent". A worker descends on private copies for a segment of the rows, and `hogwild_update` then
adds its changes to the model. Adding all changes in full would overshoot wherever each worker has
corrected the same error, so each of p workers adds about 1 / p of its own. `Hogwild` does so
between threads, and `HogwildCoupling` through a parameter server.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Matrix
from javelina.linear._gradient import TRUNCATED
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sgd.kernels.exchange import hogwild_update
from javelina.linear._sgd.kernels.updates import descend
from javelina.linear._sgd.solvers.parameter_server import (
    SENT_SCALARS,
    Snapshot,
    sent_buffers,
    snapshot,
)
from javelina.linear._sgd.solvers.run import Run
from javelina.linear._sgd.solvers.serial import Serial
from javelina.linear._sharded import Order
from javelina.runtime.memory import aligned_zeros, require_memory, round_up
from javelina.runtime.parallel.shards import Shard
from javelina.runtime.parallel.team import Team, stop_if_cancelled
from javelina.runtime.simd import LANES

_SEGMENT_WORK = 2_500_000  # A thread does this much between its updates of the shared model.
_MIN_SEGMENTS_PER_THREAD = 4
_MIN_SEGMENT_ROWS = 32
_LAST_SEGMENTS_DIVISOR = 8  # An epoch's last segments are up to so many times shorter.
_MAX_SERIAL_ROWS = 1024  # After so many, the threads are tried again.
_MAX_STALE_DECAY = 0.2  # The weights may decay by this much while a thread's copies age.
_INTERCEPT_MEMORY = 10.0  # After this sum of rates, the intercept has forgotten where it was.
_SAFE_OVERSHOOT = 0.7  # Of the threads' corrections of one error, this many may be counted twice.
MAX_HOT_LINES = 8192  # A thread's copies should fit its own cache.
_SAMPLE_ROWS = 2048  # The lines' uses are counted in so many rows.


class Segment(NamedTuple):
    """Positions in the epoch's order, and the optimiser state that is due at the first."""

    start: int
    stop: int
    state: Array


class _Copies(NamedTuple):
    """A thread's private copies of the hot lines."""

    buffers: Array  # The copies lie side by side in it.
    origin: int  # The first copy starts at this column.
    offsets: Array | None  # It has each line's distance to its copy, or is None if all are copied.
    seen: Array  # It holds the copies as they were after the thread's last update.


def hot_lines(X: Matrix, segment_rows: int) -> Array:
    """The lines of `LANES` features that a thread keeps copies of: all, or the most used."""
    n_lines = -(-X.shape[1] // LANES)
    if isinstance(X, np.ndarray) or n_lines <= MAX_HOT_LINES:
        return np.arange(n_lines)
    rows = np.arange(0, X.shape[0], -(-X.shape[0] // _SAMPLE_ROWS))
    columns = np.concatenate([X.indices[X.indptr[row] : X.indptr[row + 1]] for row in rows])
    lines, uses = np.unique(columns.astype(np.int64) // LANES, return_counts=True)
    most_used = np.argsort(-uses, kind="stable")[:MAX_HOT_LINES]
    # A copy pays if it is used more often than it is merged.
    return np.sort(lines[most_used[uses[most_used] > max(1, len(rows) / segment_rows)]])


def _allocate(X: Matrix, lines: Array, n_workers: int) -> tuple[Array, list[_Copies]]:
    """The shared buffers, and each thread's copies."""
    width, n_hot = round_up(X.shape[1], LANES), len(lines) * LANES
    needed = 2 * opt.N_BUFFERS * n_workers * n_hot * X.dtype.itemsize
    require_memory(needed, "Hogwild", "Lower n_jobs.")
    seen = [opt.new_buffers(n_hot, X.dtype) for _ in range(n_workers)]
    if n_hot == width:
        copies = [_Copies(opt.new_buffers(width, X.dtype), 0, None, own) for own in seen]
        return opt.new_buffers(width, X.dtype), copies
    # The copies follow the shared columns, so that one index reaches a weight of either kind.
    shared = opt.new_buffers(width + n_workers * n_hot, X.dtype)
    copies = []
    for worker, own in enumerate(seen):
        origin = width + worker * n_hot
        offsets = np.zeros(width // LANES, np.int64)
        offsets[lines] = origin + (np.arange(len(lines)) - lines) * LANES
        copies.append(_Copies(shared, origin, offsets, own))
    return shared, copies


class Hogwild(Serial):
    """Threads take segments from one queue.

    They would fight over the cache lines of frequent features, so those and the intercept are what
    a thread copies; it writes the other weights in place. It moves its copies as if all threads
    had made its step. The decay comes from the step number, so no scale is shared: an epoch goes
    in chunks, for each of which the optimiser state is worked out beforehand.
    """

    def __init__(
        self, shard: Shard, team: Team, order: Order, hyper: opt.Hyperparameters, n_workers: int
    ) -> None:
        super().__init__(shard, team, order, hyper.batch_size)
        self.n_workers = n_workers
        # Amplified steps make a copy noisy, which blurs the loss. Truncated ones can bear less.
        is_bounded = hyper.passive_aggressive == TRUNCATED and not hyper.curvature and not hyper.l1
        self.gain = n_workers - _SAFE_OVERSHOOT * is_bounded
        longest = self.n_rows / (_MIN_SEGMENTS_PER_THREAD * n_workers)
        self.segment_rows = self.whole_batches(min(_SEGMENT_WORK / self.row_work, longest))
        self._lines = hot_lines(shard.X, self.segment_rows)
        if len(hyper.factor):  # Its decay touches every weight, so none can be shared.
            self._lines = np.arange(-(-shard.X.shape[1] // LANES))
        self._shared, self._copies = _allocate(shard.X, self._lines, n_workers)

    def epoch(self, runs: list[Run], number: int) -> None:
        if self.n_workers == 1 or self.segment_rows < _MIN_SEGMENT_ROWS:
            super().epoch(runs, number)
            return
        for run in runs:
            position = 0
            while position < self.n_rows:
                stop_if_cancelled()
                position = self._run_chunk(run, number, position)

    def _run_chunk(self, run: Run, epoch: int, start: int) -> int:
        """Descend from `start` until the weights must be rescaled. Returns the new position."""
        # A step on a thread's copies stands for one of each thread. It must stay within what is
        # stable, or within the rate that was asked for.
        max_rate = run.stable_rate if run.hyper.curvature else max(run.stable_rate, run.hyper.rate)
        hyper = run.hyper._replace(max_rate=max_rate / self.n_workers, private_gain=self.gain)
        segments, end_state = self._plan_chunk(hyper, run.state, start)
        if not segments:  # The weights decay too fast for copies to be of use.
            n_rows = self.whole_batches(min(self.segment_rows, _MAX_SERIAL_ROWS))
            stop = min(self.n_rows, start + n_rows)
            self.visit([run], epoch, start, stop)
            return stop
        # An intercept that converges within a segment would only get noisier if amplified.
        rate = opt.rate_at(hyper, int(end_state[opt.STEP]))[0]
        rate_sum = rate * self.segment_rows / self.batch_size
        damping = max(1 / self.n_workers, _INTERCEPT_MEMORY / (_INTERCEPT_MEMORY + rate_sum))
        hyper = hyper._replace(intercept_gain=hyper.intercept_gain * damping)

        self._shared[:, : run.width] = run.buffers
        loss, intercept_sum = np.sum(self._run_segments(run, hyper, epoch, segments), axis=0)
        run.buffers[:] = self._shared[:, : run.width]

        end_state[opt.INTERCEPT] = run.state[opt.INTERCEPT]
        end_state[opt.LOSS_SUM] += loss
        end_state[opt.INTERCEPT_SUM] += intercept_sum
        run.state[:] = end_state
        opt.rescale(run.buffers, run.weight_sums, run.state)
        return segments[-1].stop

    def _plan_chunk(
        self, hyper: opt.Hyperparameters, state: Array, start: int
    ) -> tuple[list[Segment], Array]:
        """The chunk's segments, and the optimiser state after the last."""
        state = state.copy()
        segments: list[Segment] = []
        while start < self.n_rows and state[opt.SCALE] > 2 * opt.MIN_SCALE:
            decay = opt.rate_at(hyper, int(state[opt.STEP]))[0] * hyper.l2 * self.n_workers
            max_steps = _MAX_STALE_DECAY / decay if decay else self.segment_rows
            max_rows = max_steps * self.batch_size
            if max_steps < 1 or max_rows < _MIN_SEGMENT_ROWS:
                break
            length = self._length(start, max_rows, segments)
            stop = min(self.n_rows, start + length)
            segments.append(Segment(start, stop, state.copy()))
            opt.skip(hyper, state, -(-(stop - start) // self.batch_size))
            start = stop
        return segments, state

    def _length(self, start: int, max_rows: float, earlier: list[Segment]) -> int:
        """Segments shorten toward the end, so that the threads finish together."""
        shortest = self.segment_rows / _LAST_SEGMENTS_DIVISOR
        remaining = max((self.n_rows - start) / self.n_workers, shortest)
        return self.whole_batches(min(self.segment_rows, max_rows, remaining))

    def _run_segments(
        self, run: Run, hyper: opt.Hyperparameters, epoch: int, segments: list[Segment]
    ) -> list[Array]:
        """Returns what `_merge` did, for each segment."""

        def work(worker: int, queue: Iterator[Segment]) -> list[Array]:
            for buffer in range(opt.N_BUFFERS):
                self._update(worker, buffer, 0.0)
            sums = []
            for segment in queue:
                state = self._descend_on_copies(run, hyper, epoch, worker, segment)
                sums.append(self._merge(run, worker, segment, state))
            return sums

        return [sums for own in self.team.drain(work, segments, self.n_workers) for sums in own]

    def _descend_on_copies(
        self, run: Run, hyper: opt.Hyperparameters, epoch: int, worker: int, segment: Segment
    ) -> Array:
        """Returns the worker's optimiser state, with the intercept's change for the intercept."""
        stop_if_cancelled()
        buffers, _, offsets, _ = self._copies[worker]
        rows = self.order.rows(self.shard, epoch, segment.start, segment.stop)
        scratch = aligned_zeros(self.batch_size, float)
        state = aligned_zeros(opt.STATE_SIZE, float)
        state[:] = segment.state
        state[opt.INTERCEPT] = before = float(run.state[opt.INTERCEPT])
        for block in self.order.blocks(self.shard, rows, self.batch_size):
            arguments = block.arguments(self.targets(run.problem))
            descend(*arguments, hyper, buffers, run.weight_sums, state, scratch, offsets)
        state[opt.INTERCEPT] = float(state[opt.INTERCEPT]) - before
        return state

    def _merge(
        self, run: Run, worker: int, segment: Segment, state: Array, stretch: float = 1
    ) -> Array:
        """Add a worker's part of its changes. Returns the segment's sums of losses and intercepts.

        In the average, each of its steps counts `stretch` times.
        """
        fraction = 1 / self.gain
        self._update(worker, opt.WEIGHTS, fraction)
        if state[opt.N_AVERAGED]:
            self._update(worker, opt.SUM_CORRECTION, fraction * stretch)
        if run.hyper.l1:
            self._update(worker, opt.APPLIED_PENALTY, fraction)
        # Python's floats overflow without a warning, and the solver reports a divergence.
        run.state[opt.INTERCEPT] = (
            float(run.state[opt.INTERCEPT]) + float(state[opt.INTERCEPT]) * fraction
        )
        sums = (opt.LOSS_SUM, opt.INTERCEPT_SUM)
        return np.array([float(state[at]) - float(segment.state[at]) for at in sums])

    def _update(self, worker: int, buffer: int, fraction: float) -> None:
        private, origin, _, seen = self._copies[worker]
        shared = self._shared[buffer]
        hogwild_update(shared, private[buffer], origin, seen[buffer], self._lines, fraction)


class HogwildCoupling:
    """A worker copies the whole centre, and reports its changes."""

    name = "hogwild"

    def __init__(self, waitall_period: int | None) -> None:
        self.waitall_period = waitall_period

    def report(self, reached: list[Snapshot], assigned: list[Snapshot] | None) -> list[Snapshot]:
        for model, before in zip(reached, assigned or (), strict=True):
            model.buffers[:] -= before.buffers
            model.state[SENT_SCALARS] -= before.state[SENT_SCALARS]
        return reached

    def merge(
        self, centre: Run, report: Snapshot, n_workers: int, n_rows: int, segment_rows: int
    ) -> None:
        fraction = 1 / n_workers
        lines = np.arange(centre.width // LANES)
        for shared, change in zip(sent_buffers(centre), report.buffers, strict=True):
            hogwild_update(shared, change, 0, np.zeros_like(change), lines, fraction)
        centre.state[SENT_SCALARS] += report.state[SENT_SCALARS] * fraction

    def reply(
        self, centres: list[Run], report: list[Snapshot] | None, has_rows: bool
    ) -> list[Snapshot] | None:
        return list(map(snapshot, centres)) if has_rows else None
