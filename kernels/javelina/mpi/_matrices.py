"""One problem on all ranks: each runs the solver, and does its rows' part of every product."""

import warnings
from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from javelina._cluster.division import adopt_columns, checked_shard, whole_schema
from javelina._core.division import ByMatrices, SpreadMatrix
from javelina._data.rows import Array
from javelina.mpi import _block_cyclic as block_cyclic
from javelina.mpi import _scalapack as scalapack
from javelina.mpi import _wire as wire
from javelina.mpi._agreement import fingerprint
from javelina.mpi._ranks import Ranks
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.shards import Part, Shard
from javelina.runtime.parallel.team import thread_budget, thread_count

_PROBE_SIZE = 200  # BLAS uses its threads at this size.
_UNLIKE = (
    "The ranks round differently, so their copies of the solver would part ways. They need one "
    "kind of CPU, one BLAS with the same settings, and the same versions of NumPy and SciPy."
)


class RankProcesses:
    def __init__(self, ranks: Ranks, grids: block_cyclic.Grids | None) -> None:
        self._ranks, self._grids = ranks, grids
        self.rank, self.size = ranks.rank, ranks.size

    def gather(self, purpose: str, part: Part) -> list[Part]:
        return self._ranks.gather(purpose, part)

    def total(self, values: Array) -> Array:
        total: Array = self._ranks.reduce(f"a sum of {values.size} numbers", values, np.add)
        return total

    def node_total(self, count: int) -> int:
        node = wire.library().Get_processor_name()
        counts = self.gather("a node's total", (node, count))
        return sum(its_count for its_node, its_count in counts if its_node == node)

    def gram(self, basis: Array, weights: Array) -> SpreadMatrix:
        if self._grids is None:
            raise RuntimeError("This fit's division did not ask for spread matrices.")
        return block_cyclic.gram(self._grids, basis, weights)


def _common_threads(ranks: Ranks) -> int:
    """BLAS rounds differently on each number of threads."""
    fewest: int = ranks.reduce("agreeing on threads", thread_count(None), min)
    return fewest


def _arithmetic(threads: int) -> str:
    """A digest of the kinds of work that every rank repeats."""
    values = np.random.default_rng(0).random((_PROBE_SIZE, 2 * _PROBE_SIZE))
    with blas_threads(threads):
        factor = lapack.dtrtri(lapack.dpotrf(blas.dsyrk(1.0, values))[0])[0]
        return fingerprint(blas.dgemv(1.0, factor, values[:, 0]), np.exp(values), np.log(values))


def _obstacle(ranks: Ranks, division: ByMatrices) -> Exception | None:
    """Why the ranks cannot share a problem. All get the same answer."""
    missing = None
    if division.spreads_matrices:
        try:
            scalapack.library()
        except ImportError as error:
            missing = error
            missing.add_note(f"Raised on MPI rank {ranks.rank}.")
    if any(found := ranks.gather("looking for ScaLAPACK", missing)):
        return next(filter(None, found))
    digests = ranks.gather("comparing arithmetic", _arithmetic(_common_threads(ranks)))
    return RuntimeError(_UNLIKE) if len(set(digests)) > 1 else None


def can_share(ranks: Ranks, division: ByMatrices, *, sharded: bool) -> bool:
    """False if the fit must be divided in its other way. Without one, the obstacle is raised."""
    obstacle = _obstacle(ranks, division)
    if obstacle is None:
        return True
    if sharded or division.otherwise is None:
        raise obstacle
    if ranks.rank == 0:
        warnings.warn(f"Each problem is fitted on a single rank. {obstacle}", stacklevel=4)
    return False


def _with_all_targets(ranks: Ranks, estimator: Any, data: dict[str, Any]) -> Shard:
    """This rank's rows of X, and the targets and weights of all."""
    shard, schema = checked_shard(estimator, **data) or (None, None)
    whole = whole_schema(ranks.gather("comparing shards", schema))
    adopt_columns(estimator, whole)
    own = [] if shard is None else [(ranks.rank, shard.y, shard.sample_weight)]
    parts = [part for parts in ranks.gather("gathering targets", own) for part in parts]
    return Shard(
        np.empty((0, whole.n_features), np.float32) if shard is None else shard.X,
        np.concatenate([y for _, y, _ in parts]),
        np.concatenate([np.ones(len(y)) if given is None else given for _, y, given in parts]),
        first_row=sum(len(y) for rank, y, _ in parts if rank < ranks.rank),
    )


def fit_by_matrices(
    ranks: Ranks, estimator: Any, division: ByMatrices, data: dict[str, Any], *, sharded: bool
) -> None:
    if sharded:
        rows = _with_all_targets(ranks, estimator, data)
    else:
        rows = division.check_shard(data["X"], data["y"], data["sample_weight"])
    with (
        thread_budget(_common_threads(ranks)),
        block_cyclic.process_grids(ranks) if division.spreads_matrices else nullcontext() as grids,
    ):
        division.fit(RankProcesses(ranks, grids), rows, sharded)
