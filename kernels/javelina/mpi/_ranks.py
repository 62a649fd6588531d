"""The ranks of one call: their one collective, and how an error on any of them reaches all.

Every collective is the same all-reduce, up and down a binomial tree. So a rank that fails anywhere
joins one more with its error, and meets the others at whichever collective they come to.
"""

import itertools
import operator
import os
import pickle
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from javelina._cluster.messages import Message, unpack
from javelina.mpi import _wire as wire
from javelina.runtime.parallel.shards import Part, first
from javelina.runtime.parallel.team import check_n_jobs, thread_count

_N_TAGS = 1 << 15  # MPI promises no more.
_LAUNCHED_RANKS = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")  # MPICH and Open MPI set these.


class _Failure(NamedTuple):
    rank: int
    error: BaseException


def _failure(rank: int, error: BaseException) -> _Failure:
    """With a copy of the error that can travel, and that says where it came from."""
    try:
        portable = pickle.loads(pickle.dumps(error))
    except Exception:
        portable = RuntimeError(f"{type(error).__name__}: {error}")
    frames = "".join(traceback.format_tb(error.__traceback__, limit=-3))
    portable.add_note(f"Raised on MPI rank {rank}:\n{frames}")
    return _Failure(rank, portable)


class Ranks:
    """A private communicator. Every rank must make the same calls in the same order."""

    def __init__(self, comm: Any, tag: int = wire.COLLECTIVE) -> None:
        self.comm = comm
        self._tag = tag
        self.rank: int = comm.Get_rank()
        self.size: int = comm.Get_size()
        self._can_communicate = True  # An announced error or a broken all-reduce ends this.
        lowest_bit = self.rank & -self.rank
        self._parent = self.rank - lowest_bit if self.rank else None
        subtree_size = min(lowest_bit or self.size, self.size - self.rank)
        self._children = [self.rank + (1 << bit) for bit in range((subtree_size - 1).bit_length())]

    def reduce(self, purpose: str, part: Any, merge: Callable[[Any, Any], Any]) -> Any:
        """The merge of all ranks' parts in rank order, with the same bits everywhere.

        A part that is None is left out.
        """
        outcome = self._all_reduce((purpose, part), merge)
        if isinstance(outcome, _Failure):
            raise outcome.error
        return outcome[1]

    def gather(self, purpose: str, part: Part) -> list[Part]:
        parts: list[Part] = self.reduce(purpose, [part], operator.add)
        return parts

    def broadcast(self, purpose: str, value: Part) -> Part:
        """Rank 0's value."""
        chosen: Part = self.reduce(purpose, None if self.rank else value, first)
        return chosen

    def meet(self, purpose: str) -> None:
        """Wait for all ranks. If one has failed, every rank raises."""
        self.reduce(purpose, None, first)

    def announce(self, error: BaseException) -> None:
        """Make every other rank raise at its next collective."""
        if self._can_communicate:
            self._all_reduce(_failure(self.rank, error), first)

    def _all_reduce(self, outcome: Any, merge: Callable[[Any, Any], Any]) -> Any:
        self._can_communicate = False
        for child in self._children:
            outcome = self._merged(outcome, wire.receive(self.comm, child, self._tag), merge)
        if self.size > 1:
            try:
                message = wire.pack(outcome)
            except Exception as error:
                message = wire.pack(outcome := _failure(self.rank, error))
            if self._parent is not None:
                wire.send(self.comm, message, self._parent, self._tag)
                message = wire.receive(self.comm, self._parent, self._tag)
            for child in reversed(self._children):
                wire.send(self.comm, message, child, self._tag)
            if self._parent is not None:
                self._can_communicate = True  # A failure to unpack is this rank's alone.
                outcome = unpack(message)
        self._can_communicate = not isinstance(outcome, _Failure)
        return outcome

    def _merged(self, left: Any, message: Message, merge: Callable[[Any, Any], Any]) -> Any:
        if isinstance(left, _Failure):
            return left
        try:
            right = unpack(message)
            if isinstance(right, _Failure):
                return right
            (purpose, part), (other_purpose, other) = left, right
            if purpose != other_purpose:
                raise RuntimeError(
                    f"The ranks are out of step: one is at {purpose!r} and another at "
                    f"{other_purpose!r}. All must make the same calls with the same settings."
                )
            if part is None or other is None:
                return right if part is None else left
            return purpose, merge(part, other)
        except Exception as error:
            return _failure(self.rank, error)

    def threads(self, n_jobs: int | None) -> int:
        """This rank's part of the cores that it shares with other ranks, unless `n_jobs` says."""
        check_n_jobs(n_jobs)
        node = wire.library().Get_processor_name()
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        affinities = self.gather("sharing cores", (node, cores))
        if n_jobs is not None and n_jobs > 0:
            return thread_count(n_jobs)
        colocated = [
            rank
            for rank, (its_node, its_cores) in enumerate(affinities)
            if its_node == node and its_cores & cores
        ]
        is_alone = sum(its_node == node for its_node, _ in affinities) == 1
        if is_alone and self.rank == 0 and _is_bound_by_open_mpi(len(cores)):
            warnings.warn(
                f"Open MPI has bound this rank to {len(cores)} of {os.cpu_count()} CPUs. "
                "Start it with --bind-to none to use them all.",
                stacklevel=4,
            )
        each, spare = divmod(thread_count(-1), len(colocated))
        own = max(1, each + (colocated.index(self.rank) < spare))
        return min(own, thread_count(None)) if n_jobs is None else own


def _is_bound_by_open_mpi(n_cpus: int) -> bool:
    is_bound = "OMPI_COMM_WORLD_SIZE" in os.environ and hasattr(os, "sched_getaffinity")
    return is_bound and n_cpus < (os.cpu_count() or 1)


def _checked(comm: Any) -> Any:
    mpi = wire.library()
    comm = mpi.COMM_WORLD if comm is None else comm
    if not isinstance(comm, mpi.Intracomm) or comm == mpi.COMM_NULL:
        raise ValueError(f"comm must be an mpi4py intracommunicator or None, got {comm!r}.")
    if comm.Get_size() == 1 == mpi.COMM_WORLD.Get_size():
        for name in _LAUNCHED_RANKS:
            if os.environ.get(name, "1") != "1":
                raise RuntimeError(
                    f"The launcher started {os.environ[name]} ranks ({name}), but this one is "
                    f"alone in its world. Use the mpiexec of mpi4py's own {mpi.get_vendor()[0]}."
                )
    return comm


def _duplicate(comm: Any) -> Any:
    """The caller's own messages can never match those on the duplicate."""
    private, request = comm.Idup()
    wire.poll(request.Test)
    return private


@contextmanager
def joined(comm: Any) -> Iterator[Ranks]:
    """Run a block on all ranks of `comm` (None is the world). If one raises, all do."""
    ranks = Ranks(_duplicate(_checked(comm)))
    try:
        yield ranks
        ranks.meet("the end")
    except BaseException as error:
        ranks.announce(error)
        raise
    finally:
        ranks.comm.Free()


@cache
def _key_of_duplicate() -> Any:
    return wire.library().Comm.Create_keyval(delete_fn=lambda comm, key, kept: kept[0].Free())


def reduce_once(
    comm: Any, purpose: str, partial: Callable[[], Part], merge: Callable[[Part, Part], Part]
) -> Any:
    """A whole call in one collective. If `partial` raises on one rank, all do.

    Such calls share a duplicate that lives as long as `comm`. Each has a tag of its own, so that
    it never takes the messages of one that was cut short.
    """
    comm, key = _checked(comm), _key_of_duplicate()
    if comm.Get_attr(key) is None:
        comm.Set_attr(key, (_duplicate(comm), itertools.count()))
    private, calls = comm.Get_attr(key)
    ranks = Ranks(private, next(calls) % _N_TAGS)
    try:
        part = partial()
    except BaseException as error:
        ranks.announce(error)
        raise
    return ranks.reduce(purpose, part, merge)
