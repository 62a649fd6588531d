"""How an estimator tells a cluster back end the way in which its fit divides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

from javelina._data.rows import Array
from javelina.runtime.parallel.shards import Part, Shard, Shards

Plain: TypeAlias = Any  # It holds NumPy arrays, NumPy scalars and builtins, nested to any depth.


class StateCodec(NamedTuple):
    """What a solver hands to `Shards.checkpoint`, and its shard's state, in their stored form.

    `dump(solver_state, shard_state)` gives that form, and `load` gives both states back. A rank
    without rows has None for its shard's state. `upgrade(stored, version)` turns the form of an
    older format into today's. Format 1 pickled the states themselves: it is read as the pair of
    them, with each object of a private class as a dict of its fields.
    """

    dump: Callable[[Any, Any], Plain]
    load: Callable[[Plain], tuple[Any, Any]]
    upgrade: Callable[[Plain, int], Plain]


@dataclass(frozen=True)
class ByRows:
    """The fit is made of sums over rows, which stay where they are."""

    check_shard: Callable[[Any, Any, Any], Shard]  # It records the columns of X too.
    fit_shards: Callable[[Shards], None]
    codec: StateCodec | None = None  # A fit without one has no steps to save.
    warm_start: tuple[Any, ...] = ()  # The fit goes on from this part of the fitted model.
    is_asynchronous: bool = False  # Workers then descend alone, so each may hold all rows.
    is_random: bool = True  # A fit that draws no seed must not be lent one.


@dataclass(frozen=True)
class ByTasks:
    """The ordinary `fit` hands independent tasks, each of which needs all rows, to `run_tasks`."""

    one_at_a_time: bool = False  # A worker then gives all its threads and memory to one task.
    is_random: bool = True


class SpreadMatrix(Protocol):
    """A symmetric matrix of which each process holds a part. Vectors are whole on all of them."""

    def diagonal(self) -> Array: ...

    def scaled(self, factor: float) -> "SpreadMatrix":
        """A new matrix."""

    def keep(self, positions: Array) -> None:
        """Drop all other rows and columns."""

    def factor(self, ridge: Array) -> bool:
        """Become L, where LLᵀ = this + diag(`ridge`). False if that is not positive definite."""

    def solve(self, vector: Array) -> Array:
        """Of a factor: (LLᵀ)⁻¹ `vector`."""

    def inverse_diagonal(self) -> Array:
        """Of a factor, which is used up: the diagonal of (LLᵀ)⁻¹."""


class Processes(Protocol):
    """Those that share one problem. All make the same calls in the same order."""

    rank: int
    size: int

    def gather(self, purpose: str, part: Part) -> list[Part]:
        """Every process's part, in order."""

    def total(self, values: Array) -> Array:
        """The sum over the processes, with the same bits on all."""

    def node_total(self, count: int) -> int:
        """The sum over the processes that share this one's memory."""

    def gram(self, basis: Array, weights: Array) -> SpreadMatrix:
        """The sum of `basis` diag(`weights`) `basis`ᵀ. Needs `ByMatrices.spreads_matrices`."""


@dataclass(frozen=True)
class ByMatrices:
    """Every process runs the solver, and does its own rows' part of each matrix operation.

    `fit(processes, rows, are_sharded)` gets the targets and weights of all rows. If the rows are
    sharded, `rows.X` has only this process's, which begin at `rows.first_row`.
    """

    check_shard: Callable[[Any, Any, Any], Shard]  # It is as in `ByRows`.
    fit: Callable[[Processes, Shard, bool], object]
    spreads_matrices: bool  # Otherwise sums of small products are enough.
    otherwise: ByTasks | None = None  # It serves if the processes cannot share a problem.


Division: TypeAlias = ByRows | ByTasks


@runtime_checkable
class Divisible(Protocol):
    def __javelina_division__(self) -> Division | ByMatrices:
        """How a fit with these parameters divides. The callables are bound to this estimator.

        Raises ValueError if the parameters allow no division.
        """
