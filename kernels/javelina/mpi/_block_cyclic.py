"""Block-cyclic matrices, which ScaLAPACK factors, solves with and inverts.

ScaLAPACK and MPI know nothing of a rank that has failed, and would wait for it for ever. So all
that can fail, such as allocating, comes first, and then the ranks meet in a collective of ours.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm

from javelina._data.rows import Array
from javelina.mpi import _scalapack as scalapack
from javelina.mpi._ranks import Ranks

BLOCK = 128  # A block has so many rows and columns. Smaller ones cost more messages.
_MOVED_ENTRIES = 1 << 26  # PDGEMR2D counts the bytes of its buffers in 32 bits.
_DENSE = 1  # A descriptor of a dense matrix begins with this code.


class Grid(NamedTuple):
    """The ranks as a BLACS process grid, in row-major order."""

    ranks: Ranks
    context: int
    height: int
    width: int

    def own(self, n_rows: int, n_columns: int) -> tuple[Array, Array]:
        """The rows and the columns of a matrix that this rank holds."""
        row, column = divmod(self.ranks.rank, self.width)
        return (
            np.flatnonzero(np.arange(n_rows) // BLOCK % self.height == row),
            np.flatnonzero(np.arange(n_columns) // BLOCK % self.width == column),
        )


class Grids(NamedTuple):
    column: Grid  # Every rank holds whole rows, so it can fill them and drop columns by itself.
    square: Grid  # The nearer a grid is to a square, the less traffic it makes.


@contextmanager
def _grid(ranks: Ranks, width: int) -> Iterator[Grid]:
    context, height = np.array(ranks.comm.py2f(), np.intc), ranks.size // width
    ranks.meet("making a process grid")
    scalapack.call("blacs_gridinit", context, "R", height, width)
    try:
        yield Grid(ranks, int(context), height, width)
    finally:
        scalapack.call("blacs_gridexit", context)


@contextmanager
def process_grids(ranks: Ranks) -> Iterator[Grids]:
    width = max(each for each in range(1, math.isqrt(ranks.size) + 1) if ranks.size % each == 0)
    with ExitStack() as stack:
        column = stack.enter_context(_grid(ranks, 1))
        yield Grids(column, column if width == 1 else stack.enter_context(_grid(ranks, width)))


class CyclicMatrix:
    """This rank's part of a matrix, in Fortran order. It starts as zeros, or as `local`."""

    def __init__(self, grid: Grid, shape: tuple[int, int], local: Array | None = None) -> None:
        self.grid, self.shape = grid, shape
        self.rows, self.columns = grid.own(*shape)
        own_shape = len(self.rows), len(self.columns)
        if math.prod(own_shape) > np.iinfo(np.intc).max:
            raise ValueError(
                f"A rank's part of a {shape[0]:,} × {shape[1]:,} matrix is too large for "
                "ScaLAPACK's 32-bit indices. Start more ranks."
            )
        self.local = np.zeros(own_shape, order="F") if local is None else np.asfortranarray(local)
        layout = [_DENSE, grid.context, *shape, BLOCK, BLOCK, 0, 0, max(1, len(self.rows))]
        self.whole = self.local, 1, 1, np.array(layout, np.intc)  # A routine takes these four.

    def call(self, routine: str, *arguments: Any) -> None:
        self.grid.ranks.meet(f"{routine} of {self.shape}")
        scalapack.call(routine, *arguments)

    def on(self, grid: Grid) -> "CyclicMatrix":
        """This matrix itself, if it is there already."""
        if grid is self.grid:
            return self
        moved, (n_rows, n_columns) = CyclicMatrix(grid, self.shape), self.shape
        width = max(1, _MOVED_ENTRIES // n_rows)
        for start in range(0, n_columns, width):
            strip = n_rows, min(width, n_columns - start)
            self.call("pdgemr2d", *strip, *self._from(start), *moved._from(start), grid.context)
        return moved

    def _from(self, column: int) -> tuple[Any, ...]:
        """`whole`, without the columns before this one."""
        return self.local, 1, column + 1, self.whole[-1]

    def transposed(self) -> "CyclicMatrix":
        out = CyclicMatrix(self.grid, (self.shape[1], self.shape[0]))
        self.call("pdtran", *out.shape, 1.0, *self.whole, 0.0, *out.whole)
        return out

    def with_columns(self, positions: Array) -> "CyclicMatrix":
        """Only on a grid of one column."""
        return CyclicMatrix(self.grid, (self.shape[0], len(positions)), self.local.T[positions].T)

    def own_diagonal(self) -> tuple[Array, tuple[Array, Array]]:
        """Which entries of the diagonal this rank holds, and their places in `local`."""
        numbers, rows, columns = np.intersect1d(self.rows, self.columns, True, True)
        return numbers, (rows, columns)

    def assembled(self, positions: Array, values: Array) -> Array:
        """The sum of all ranks' `values`, each at its `positions` in a vector for the rows."""
        vector = np.zeros(self.shape[0])
        vector[positions] = values
        total: Array = self.grid.ranks.reduce(f"a vector of {len(vector)}", vector, np.add)
        return total


class Symmetric:
    """A `SpreadMatrix`. Its upper triangle counts, and the rest is zero unless it is mirrored.

    A product lies on the column of ranks, where it can be pruned, and a factor on the square.
    The factor is Lᵀ: a strip of it then lies on one row of the grid, which saves messages.
    """

    def __init__(self, grids: Grids, blocks: CyclicMatrix, *, is_mirrored: bool = False) -> None:
        self._grids, self._blocks, self._is_mirrored = grids, blocks, is_mirrored

    def diagonal(self) -> Array:
        numbers, places = self._blocks.own_diagonal()
        return self._blocks.assembled(numbers, self._blocks.local[places])

    def scaled(self, factor: float) -> "Symmetric":
        blocks = self._blocks.on(self._grids.square)
        if blocks is self._blocks:
            blocks = CyclicMatrix(blocks.grid, blocks.shape, blocks.local * factor)
        else:  # The move has made a copy.
            blocks.local *= factor
        return Symmetric(self._grids, blocks, is_mirrored=self._is_mirrored)

    def keep(self, positions: Array) -> None:
        """Columns are dropped in place, and rows as the columns of the transpose."""
        if len(positions) == self._blocks.shape[0]:
            return
        if not self._is_mirrored:
            self._blocks.local[self._blocks.own_diagonal()[1]] /= 2
            self._blocks.local += self._blocks.transposed().local
            self._is_mirrored = True
        self._blocks = self._blocks.with_columns(positions)
        self._blocks = self._blocks.transposed()
        self._blocks = self._blocks.with_columns(positions)

    def factor(self, ridge: Array) -> bool:
        self._blocks = blocks = self._blocks.on(self._grids.square)
        size, info = blocks.shape[0], np.zeros((), np.intc)
        if self._is_mirrored:
            local, _, _, descriptor = blocks.whole
            scalapack.call("pdlaset", "L", size - 1, size - 1, 0.0, 0.0, local, 2, 1, descriptor)
            self._is_mirrored = False
        numbers, places = blocks.own_diagonal()
        blocks.local[places] += ridge[numbers]
        blocks.call("pdpotrf", "U", size, *blocks.whole, info)
        return not info

    def solve(self, vector: Array) -> Array:
        factor = self._blocks
        x = CyclicMatrix(factor.grid, (len(vector), 1))
        x.local[:] = vector[x.rows, None]
        for transpose in "TN":
            factor.call("pdtrsv", "U", transpose, "N", len(vector), *factor.whole, *x.whole, 1)
        return x.assembled(x.rows, x.local.sum(axis=1))  # Some ranks hold no column.

    def inverse_diagonal(self) -> Array:
        factor, info = self._blocks, np.zeros((), np.intc)
        factor.call("pdtrtri", "U", "N", factor.shape[0], *factor.whole, info)
        return factor.assembled(factor.rows, np.einsum("ij,ij->i", factor.local, factor.local))


def gram(grids: Grids, basis: Array, weights: Array) -> Symmetric:
    """The sum over the ranks of `basis` diag(`weights`) `basis`ᵀ, from functions × own rows.

    Each rank multiplies its own rows, a strip at a time, and MPI sums the strips into place.
    PDSYRK would send the basis itself, which is larger, and works only 32 rows at a time.
    """
    ranks, (size, n_own) = grids.column.ranks, basis.shape
    out = CyclicMatrix(grids.column, (size, size))
    for start in range(0, size, BLOCK):
        scaled = basis[start : start + BLOCK] * weights
        height = len(scaled)
        if n_own:
            strip = dgemm(1.0, scaled.T, basis[start:].T, trans_a=True)
        else:
            strip = np.zeros((height, size - start), order="F")
        strip[:, :height] = np.triu(strip[:, :height])
        cycle, owner = divmod(start // BLOCK, ranks.size)
        total = np.empty_like(strip) if ranks.rank == owner else None
        ranks.meet(f"a strip of {strip.shape}")
        ranks.comm.Reduce(strip, total, root=owner)
        if total is not None:
            out.local[cycle * BLOCK : cycle * BLOCK + height, start:] = total
    return Symmetric(grids, out)
