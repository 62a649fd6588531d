"""A reproducible way for one large problem to use several threads."""

import math
from functools import partial
from typing import Any

from javelina._data.rows import Array
from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sgd.solvers.hogwild import MAX_HOT_LINES, Hogwild, Segment
from javelina.linear._sgd.solvers.run import Run
from javelina.linear._sgd.solvers.sampling import nonzero_row_work
from javelina.linear._sharded import Order
from javelina.runtime.parallel.shards import Shard
from javelina.runtime.simd import LANES

_MIN_VISITS_PER_COPY = 250_000  # With fewer, the copies need more epochs than they save time.
_MAX_COPIES, _MAX_PATIENT_COPIES = 4, 16
_MAX_PATIENCE = 5  # More epochs would not make short rounds pay.
_SEGMENT_WORK = 5_000_000  # It is longer than Hogwild's, since the threads wait for each other.
_MIN_WORK_PER_FEATURE = 1000  # With less, merging the copies would cost too much.


def lockstep_copies(shard: Shard, order: Order, runs: list[Run], patience: int) -> int:
    """How many copies of the model to descend on; 1 where lockstep does not suit.

    A fit that goes on until it has stalled for `patience` epochs makes up for a noisier start.
    """
    hyper, visits = runs[0].hyper, order.n_rows * min(max(1, patience), _MAX_PATIENCE)
    most = _MAX_PATIENT_COPIES if patience else _MAX_COPIES
    copies = min(most, visits // _MIN_VISITS_PER_COPY)
    # Merged copies would blur L1's zeros, and their longer steps need a rate that decays.
    is_plain = len(runs) == 1 and hyper.batch_size == 1 and hyper.power > 0 and not hyper.l1
    if copies < 2 or not is_plain or order.seed is None:
        return 1
    affordable = visits * nonzero_row_work(shard) / _MIN_WORK_PER_FEATURE
    is_narrow = shard.X.shape[1] <= min(MAX_HOT_LINES * LANES, affordable)
    return 1 << copies.bit_length() - 1 if is_narrow else 1  # A power of two divides among cores.


class Lockstep(Hogwild):
    """Hogwild without its race: a fixed number of whole copies, merged in order after each round.

    A round is one segment for each copy, and its segments are equally long.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.gain = float(self.n_workers)
        # The segments shape the model, so they must not depend on how the rows are stored.
        self.segment_rows = int(_SEGMENT_WORK / nonzero_row_work(self.shard)) + 1

    def _length(self, start: int, max_rows: float, earlier: list[Segment]) -> int:
        if len(earlier) % self.n_workers:
            return earlier[-1].stop - earlier[-1].start
        remaining = (self.n_rows - start) / self.n_workers
        return math.ceil(remaining / math.ceil(remaining / min(self.segment_rows, max_rows)))

    def _run_segments(
        self, run: Run, hyper: opt.Hyperparameters, epoch: int, segments: list[Segment]
    ) -> list[Array]:
        def work(round_: list[Segment], worker: int) -> tuple[Segment, Array, float]:
            own, segment, stretch = _stretched(hyper, round_[worker], round_)
            for buffer in opt.WEIGHTS, opt.SUM_CORRECTION:
                self._update(worker, buffer, 0.0)
            return segment, self._descend_on_copies(run, own, epoch, worker, segment), stretch

        sums = []
        for first in range(0, len(segments), self.n_workers):
            round_ = segments[first : first + self.n_workers]
            results = self.team.map(partial(work, round_), range(len(round_)))
            sums += [self._merge(run, worker, *result) for worker, result in enumerate(results)]
        return sums


def _stretched(
    hyper: opt.Hyperparameters, segment: Segment, round_: list[Segment]
) -> tuple[opt.Hyperparameters, Segment, float]:
    """Make a segment span its round's schedule, so that all copies decay alike.

    Each of its steps then stands for as many of the round's as the last result says. If each copy
    had only its own segment's decay, one at the optimum would be shrunk by the later segments'.
    """
    stretch = (round_[-1].stop - round_[0].start) / (segment.stop - segment.start)
    state = round_[0].state.copy()
    step = int(state[opt.STEP])
    own_step = math.ceil(step / stretch)
    state[opt.STEP] = own_step
    state[opt.SCALE_SUM] /= stretch
    hyper = hyper._replace(
        rate=hyper.rate * stretch ** (1 - hyper.power),
        delay=(step + hyper.delay) / stretch - own_step,
        max_rate=hyper.max_rate * stretch,
        average_from=own_step + math.ceil((hyper.average_from - step) / stretch),
        private_gain=hyper.private_gain / stretch,
    )
    return hyper, segment._replace(state=state), stretch
