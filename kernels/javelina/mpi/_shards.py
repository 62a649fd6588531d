"""A shard a rank. Every rank runs the solver, also one that has no rows."""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from javelina.mpi._checkpoint import Checkpoints, Saved
from javelina.mpi._ranks import Ranks
from javelina.mpi._server import Handler, serving
from javelina.runtime.parallel.shards import (
    Merge,
    Part,
    Partial,
    Peers,
    Shard,
    Shards,
    State,
    first,
)
from javelina.runtime.parallel.team import Team


@dataclass
class RankShards(Shards):
    """With `are_copies` there is one shard, of all rows, and every rank has a copy of it.

    The ranks are also the `Peers` of an asynchronous solver.
    """

    ranks: Ranks
    shard: Shard | None
    team: Team
    count: int
    n_rows: int
    n_features: int
    are_copies: bool
    checkpoints: Checkpoints | None
    saved: Saved | None
    random_state: Any

    def reduce(self, partial: Partial[Part], merge: Merge[Part] = operator.add) -> Part:
        own = None if self.shard is None else partial(self.shard, self.team)
        merged: Part = self.ranks.reduce("a step", own, first if self.are_copies else merge)
        return merged

    update = reduce

    def resume(self, fresh: State) -> State:
        saved, self.saved = self.saved, None
        if saved is None:
            return fresh
        if self.shard is not None:
            self.shard.state = saved.shard_state
        state: State = saved.solver_state
        return state

    def checkpoint(self, state: object) -> None:
        if self.checkpoints is not None:
            shard_state = self.shard and self.shard.state
            self.checkpoints.count_step(Saved(self.random_state, state, shard_state))

    def own(self) -> Shard | None:
        return self.shard

    def any(self, flag: bool) -> bool:
        return any(self.ranks.gather("a vote", flag))

    def peers(self) -> Peers:
        return self

    def gather(self, purpose: str, part: Part) -> list[Part]:
        return self.ranks.gather(purpose, part)

    def broadcast(self, purpose: str, value: Part) -> Part:
        return self.ranks.broadcast(purpose, value)

    def serve(self, purpose: str, handler: Handler) -> AbstractContextManager[Callable[[Any], Any]]:
        return serving(self.ranks, purpose, handler)
