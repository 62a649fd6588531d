"""Rows that may live in several places, as a solver whose steps are sums sees them.

A solver asks for `partial(shard) → merge` and finishes the result itself. In one process there
is one shard; MPI and Spark have one a rank or a partition, and differ only in how parts travel.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from javelina.runtime.parallel.team import Team

if TYPE_CHECKING:
    from javelina._data.rows import Array, Matrix

Part = TypeVar("Part")
State = TypeVar("State")


@dataclass
class Shard:
    """One or more validated rows. `state` is the solver's own, and stays with the rows."""

    X: Matrix
    y: Any = None
    sample_weight: Array | None = None
    index: int = 0  # The shards are numbered in the order of their rows.
    first_row: int = 0  # The rows are numbered over all shards.
    state: Any = None


Partial = Callable[[Shard, Team], Part]
Merge = Callable[[Part, Part], Part]


def first(left: Part, right: Part) -> Part:
    """The merge of parts that are all alike."""
    return left


class Peers(Protocol):
    """Processes that each run the solver and exchange messages. They are numbered from 0.

    All must make the same calls in the same order; `purpose` names a call in an error.
    """

    shard: Shard | None  # It holds this process's rows.
    team: Team
    are_copies: bool  # Every process holds all rows.

    def gather(self, purpose: str, part: Part) -> list[Part]:
        """Every process's part, in order."""

    def broadcast(self, purpose: str, value: Part) -> Part:
        """The first process's value."""

    def serve(
        self, purpose: str, handler: Callable[[int, Any], dict[int, Any]]
    ) -> AbstractContextManager[Callable[[Any], Any]]:
        """Yield a function that sends a request to the first process and waits for its reply.

        There `handler(sender, request)` returns replies by process, and may put off some until a
        later call. Once a process has failed, every reply is None.
        """


class Shards(Protocol):
    """`partial` may be pickled and run elsewhere, more than once: it closes over small things.

    A subclass needs only `reduce` and `update`. The other methods suit one solver that keeps no
    checkpoints, and whose rows are elsewhere.
    """

    count: int
    n_rows: int
    n_features: int

    def reduce(self, partial: Partial[Part], merge: Merge[Part] = operator.add) -> Part:
        """Merge the parts of all shards, in a fixed order. `partial` changes nothing."""

    def update(self, partial: Partial[Part], merge: Merge[Part] = operator.add) -> Part:
        """As `reduce`, but `partial` may change or replace `shard.state`."""

    def resume(self, fresh: State) -> State:
        """The last checkpoint's solver state, with each shard's restored; else `fresh`."""
        return fresh

    def checkpoint(self, state: object) -> None:
        """Offer the solver's picklable state after a step, for a later `resume`."""
        return

    def own(self) -> Shard | None:
        """The shard that lives in this process, if one does."""
        return None

    def local(self) -> tuple[Shard, Team] | None:
        """All rows and the threads that share them, if the fit is this process's alone."""
        return None

    def any(self, flag: bool) -> bool:
        """Whether the flag is set in any process that runs the solver."""
        return flag

    def peers(self) -> Peers:
        """The processes as workers, for a solver in which none waits for the others' sums."""
        raise ValueError("These shards have no asynchronous workers; use a synchronous strategy.")


class LocalShards(Shards):
    """All rows in this process."""

    count = 1

    def __init__(self, shard: Shard, team: Team) -> None:
        self._shard, self._team = shard, team
        self.n_rows: int = shard.X.shape[0]
        self.n_features: int = shard.X.shape[1]

    def reduce(self, partial: Partial[Part], merge: Merge[Part] = operator.add) -> Part:
        return partial(self._shard, self._team)

    update = reduce

    def own(self) -> Shard | None:
        return self._shard

    def local(self) -> tuple[Shard, Team]:
        return self._shard, self._team
