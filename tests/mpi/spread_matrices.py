"""Block-cyclic matrices against NumPy's, on any number of ranks."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from javelina.mpi import _block_cyclic as block_cyclic
from javelina.mpi import _scalapack as scalapack
from javelina.mpi._ranks import joined
from javelina.runtime.parallel.blas import blas_threads
from tests.mpi.turns import short_turns


def need_scalapack():
    try:
        scalapack.library()
    except ImportError:
        pytest.skip("needs ScaLAPACK")


def compare_factor(spread, whole):
    ridge, vector = np.linspace(1, 2, len(whole)), np.cos(np.arange(len(whole)))
    assert_allclose(spread.diagonal(), whole.diagonal())
    assert spread.factor(ridge)
    hessian = whole + np.diag(ridge)
    assert_allclose(spread.diagonal(), np.linalg.cholesky(hessian).diagonal())
    assert_allclose(spread.solve(vector), np.linalg.solve(hessian, vector), atol=1e-10)
    assert_allclose(spread.inverse_diagonal(), np.linalg.inv(hessian).diagonal())


@short_turns()
@mock.patch.object(block_cyclic, "_MOVED_ENTRIES", 60_000)  # Panels then end inside blocks.
def compare_with_numpy():
    """Rank 1 has no rows, and the last matrix is so small that it lies on one rank."""
    need_scalapack()
    generator = np.random.default_rng(0)
    basis, weights = generator.standard_normal((400, 90)), generator.random(90)
    whole = (basis * weights) @ basis.T
    with joined(None) as ranks, block_cyclic.process_grids(ranks) as grids, blas_threads(1):
        owners = np.resize(np.delete(np.arange(ranks.size), 1), len(weights))
        own = np.flatnonzero(owners == ranks.rank)
        gram = block_cyclic.gram(grids, basis.take(own, axis=1), weights[own])
        compare_factor(gram.scaled(3.0), 3 * whole)
        for size in (270, 5):
            kept = np.sort(generator.permutation(len(whole))[:size])
            gram.keep(kept)
            whole = whole[np.ix_(kept, kept)]
            compare_factor(gram.scaled(0.5), whole / 2)
        assert not gram.scaled(-1.0).factor(np.zeros(len(whole)))


if __name__ == "__main__":
    try:
        compare_with_numpy()
    except pytest.skip.Exception:
        print("skipped")
