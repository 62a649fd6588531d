"""A stream's small batches, at a cost that follows their nonzeros and not the model's size.

Planning an automatic descent, and turning it into `coef_`, touch every weight. So one plan serves a
stretch of batches, whose runs stay as the kernel leaves them until the model is asked for. A
stretch ends once the rows have doubled, or sooner if their scale outgrows the plan.

Its batches are kept until then. They are added to the columns' moments together, and a call that
fails is undone by replaying the others.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from javelina._data.rows import Array, stored_entries
from javelina.linear._sgd.kernels.optimizer_state import LOSS_SUM, RECENCY, STEP
from javelina.linear._sgd.solvers.automatic import Automatic
from javelina.linear._sgd.solvers.epochs import EpochSettings, end_epoch, forget_l1
from javelina.linear._sgd.solvers.plan import Plan
from javelina.linear._sgd.solvers.run import Run
from javelina.linear._sgd.solvers.serial import Serial
from javelina.linear._sharded import Order
from javelina.runtime.parallel.shards import LocalShards, Shard
from javelina.runtime.parallel.team import Team

MAX_ENTRIES = 1 << 19  # A stretch keeps so many, or as many as the model has weights.
SPARE_COLUMNS = 1 << 16  # A narrowed stretch has room for at least so many new ones.
_MAX_BATCHES = 256


def own_copy(shard: Shard) -> Shard:
    """The caller may write into a batch's arrays after the call."""
    X, weights = copy(shard.X), shard.sample_weight
    if not isinstance(X, np.ndarray):
        X.data, X.indices, X.indptr = X.data.copy(), X.indices.copy(), X.indptr.copy()
    return Shard(X, shard.y[:].copy(), copy(weights), state=shard.state)


class Stretch:
    """The plan was made for the first batch. `identity` is what else must stay as it was."""

    def __init__(self, plan: Plan, settings: EpochSettings, identity: Any) -> None:
        self.plan, self.settings, self.identity = plan, settings, identity
        self.scale, self.runs = cast(Automatic, plan.scale), plan.new_runs()
        self.batches: list[tuple[Shard, int | None]] = []
        self.n_applied = 0  # It is -1 while the runs are between two batches, or are used up.
        self.shown: dict[str, Array] = {}  # It has copies of the weights that the caller has read.
        self._autocorrelation, self._slots = self.scale.autocorrelation, plan.narrowing.slots()
        self._n_entries, self._used_room = 0, 0.0
        self._first_steps = [run.state[STEP] for run in self.runs]
        for run in self.runs if settings.average_tail else ():
            run.hyper = run.hyper._replace(average_from=0)
            run.state[RECENCY] = 1 / run.state[STEP]

    def rewound(self, n_batches: int) -> "Stretch":
        if self.n_applied == n_batches:
            return self
        again = Stretch(self.plan, self.settings, self.identity)
        for shard, seed in self.batches[:n_batches]:
            again.descend(shard, Team(1), seed)
        return again

    def extend(self, shard: Shard, team: Team, seed: int | None) -> bool:
        """Descend on a batch in the caller's columns, unless the stretch must end before it."""
        room = max(MAX_ENTRIES, len(self.runs) * self.plan.n_features) - self._n_entries
        if len(self.batches) == _MAX_BATCHES or stored_entries(shard.X) > room:
            return False
        shard = own_copy(shard)
        if self._slots is not None:
            self.n_applied = -1
            if (renumbered := self.plan.narrowing.renumbered(shard.X, self._slots)) is not None:
                self.plan.narrowing, shard.X = renumbered
            self.n_applied = len(self.batches)
        return shard.X.shape[1] == self.plan.n_features and self.descend(shard, team, seed)

    def descend(self, shard: Shard, team: Team, seed: int | None) -> bool:
        n_rows, rows, used, so_far = len(shard.y), copy(shard), 0.0, self._autocorrelation
        with np.errstate(all="ignore"):  # Values that overflow are refused by the next plan.
            if self.scale.preconditioner is not None:
                rows.X = self.scale.preconditioner.transformed(shard.X)
            if self.batches:  # The plan has counted the first.
                if not (used := self._used_room + self.scale.room_for(rows)) <= 1:
                    return False
                so_far = so_far and so_far.added(shard, self.plan.problems)
        self.n_applied, self._used_room, self._autocorrelation = -1, used, so_far
        for run in self.runs:
            run.state[LOSS_SUM] = 0
            forget_l1(run, n_rows, self.settings)
        epoch = int(self.runs[0].state[STEP]) - 1
        Serial(rows, team, Order([n_rows], seed), 1).epoch(self.runs, epoch)
        self._n_entries += stored_entries(shard.X)
        self.batches.append((shard, seed))
        self.shown, self.n_applied = {}, len(self.batches)
        return True

    def finished(self, is_last: bool) -> Iterator[Run]:
        """The runs as an epoch's end leaves them. They are copies, unless the stretch ends."""
        self.n_applied = -1 if is_last else self.n_applied
        for own, first in zip(self.runs, self._first_steps, strict=True):
            run = own if is_last else own.copy()
            end_epoch(run, len(self.batches[-1][0].y), run.state[STEP] - first, 0, self.settings)
            own.objective = run.objective
            yield run

    def current_plan(self, is_last: bool) -> Plan:
        """With all batches in its moments, if those are to be stored or the model rests on them."""
        plan, shards = copy(self.plan), [shard for shard, _ in self.batches[1:]]
        if shards and (is_last or self.scale.is_sorted(self._autocorrelation)):
            parts: Any = [shard.X for shard in shards]
            is_dense = all(isinstance(part, np.ndarray) for part in parts)
            X = np.concatenate(parts) if is_dense else sp.vstack([*map(sp.csr_array, parts)], "csr")
            y = np.concatenate([shard.y for shard in shards])
            given = [(shard.sample_weight, len(shard.y)) for shard in shards]
            weights = np.concatenate([np.ones(n) if own is None else own for own, n in given])
            joined = LocalShards(Shard(X, y, weights), Team(1))
            plan.scale = self.scale.extended(joined, self._autocorrelation)
        return plan
