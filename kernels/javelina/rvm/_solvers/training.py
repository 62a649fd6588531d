"""From a training set's problems to their sparse models, within the memory that there is."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from javelina._data.rows import Array
from javelina.runtime.limits import available_memory
from javelina.runtime.memory import ALWAYS_FITS, require_memory
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.team import Team
from javelina.rvm._gram.costs import reestimation_ns, sequential_ns
from javelina.rvm._gram.table import Table
from javelina.rvm._solvers import sequential
from javelina.rvm._solvers.many_rows import sequential_bytes, solve_among, solve_in_batches
from javelina.rvm._solvers.problem import MIN_NOISE, SparseModel, finish
from javelina.rvm._solvers.reestimation import reestimation_bytes, solve_by_reestimation
from javelina.rvm._solvers.schedule import Options, solve_all
from javelina.rvm._solvers.training_set import RvmTargets, TrainingSet

SOLVERS = {
    "auto": sequential.solve_from_sample,
    "reestimate": solve_by_reestimation,
    "sequential": sequential.solve_from_nothing,
}
_KEPT_SHARE = 0.7  # Each step down to `max_vectors` keeps this part of the vectors.
_TASK_BYTES = 1.5e9  # The problems that are solved at once take no more.
_WHOLE_GRAM_ROWS = 2048  # Up to here, several problems take their values from one matrix.
_SMALL_PROBLEM_ROWS = 256  # A larger pair computes its values sooner than it gathers them.


def _require_memory(needed: int, options: Options, n_rows: int, place: str = "") -> None:
    other = (
        'Use solver="sequential" or "auto", or' if options.solver == "reestimate" else "Instead,"
    )
    require_memory(
        needed,
        f"{options.name} with solver={options.solver!r} on {n_rows:,} rows{place}",
        f"{other} train on a fraction of the rows, as RVCEnsemble does, or spread the fit over "
        "more machines with mpi.fit.",
    )


def _with_shared_values(
    data: TrainingSet, targets: RvmTargets, sizes: list[int], options: Options
) -> tuple[TrainingSet, int]:
    """With the kernel values that several problems use. Also how many problems fit in memory."""
    is_dense, problems = options.solver == "reestimate", targets.problems
    wants_gram = len(problems) > 1 and len(targets.y) <= _WHOLE_GRAM_ROWS
    wants_gram &= len(targets.groups) == 1 or max(sizes) <= _SMALL_PROBLEM_ROWS
    with_full_basis = [
        group
        for groups, size in zip(problems, sizes, strict=True)
        for group in groups
        if is_dense or size <= sequential.FULL_BASIS_ROWS
    ]
    shared = np.flatnonzero(np.bincount(with_full_basis, minlength=1) > 1).tolist()
    cached = {group: targets.groups[group] for group in shared}
    cached_bytes = 8 * sum(
        len(rows) ** 2 for rows in ([targets.y] if wants_gram else cached.values())
    )
    n_rows = max(sizes)
    task_bytes = reestimation_bytes(n_rows, n_rows, 1) if is_dense else sequential_bytes(n_rows)
    _require_memory(cached_bytes + task_bytes, options, n_rows)
    is_small = cached_bytes + len(problems) * task_bytes <= ALWAYS_FITS
    spare = np.inf if is_small else (available_memory() or np.inf) - cached_bytes
    if not is_dense:
        spare = min(spare, _TASK_BYTES)
    if wants_gram or cached:
        with blas_threads(1), Team(options.n_jobs) as team:
            data = data.with_gram(team) if wants_gram else data.with_blocks(cached, team)
    return data, int(max(1, min(spare / max(task_bytes, 1), len(problems))))


def _problem_sizes(targets: RvmTargets) -> list[int]:
    return [sum(len(targets.groups[group]) for group in groups) for groups in targets.problems]


def require_room(table: Table, targets: RvmTargets, options: Options) -> None:
    """Refuse a fit whose largest problem cannot be solved, before any work is spent on it."""
    rows, processes = targets.rows(int(np.argmax(_problem_sizes(targets)))), table.processes
    n_rows, n_own, place = len(rows), len(rows[table.own(rows)]), ""
    if options.solver == "reestimate":
        needed = reestimation_bytes(n_rows, n_own, processes.size if processes else 1)
    else:
        needed = sequential_bytes(n_rows, n_own)
    if processes is not None:
        needed = processes.node_total(needed)
        place = f", in this node's part of {processes.size} ranks,"
    _require_memory(needed, options, n_rows, place)


def used_rows(models: Sequence[SparseModel]) -> Array:
    return np.unique(np.concatenate([model.rows for model in models]))


def _most_relevant(models: Sequence[SparseModel], count: int) -> Array:
    """Each problem has one vote, which its vectors share by their weights' significance."""
    votes = [model.weights[:-1] ** 2 / model.covariance.diagonal()[:-1] for model in models]
    rows, places = np.unique(np.concatenate([model.rows for model in models]), return_inverse=True)
    totals = np.bincount(places, np.concatenate([own / (own.sum() or 1) for own in votes]))
    return np.sort(rows[np.argsort(-totals, kind="stable")[:count]])


def train(
    data: TrainingSet, targets: RvmTargets, options: Options, max_shared: int | None = None
) -> list[SparseModel]:
    """One model a problem. Together they use at most `max_shared` rows."""
    is_dense, processes = options.solver == "reestimate", data.table.processes
    sizes, at_once = _problem_sizes(targets), 0
    if processes is None:
        data, at_once = _with_shared_values(data, targets, sizes, options)
    solver, stopping = SOLVERS[options.solver], options.stopping
    # The target is given in the unit in which the solvers' own floor on the noise is `min_noise`.
    unit = math.sqrt(options.min_noise / MIN_NOISE)
    if unit != 1:
        precision = min(targets.precision * unit**2, 1 / MIN_NOISE)
        targets = targets._replace(y=targets.y / unit, precision=precision)

    def solve(index: int, team: Team | None) -> SparseModel:
        if not is_dense and sizes[index] > sequential.FULL_BASIS_ROWS:
            return solve_in_batches(data, targets.only(index), solver, stopping, team)
        problem = data.problem(targets, index, team)
        return finish(problem, solver(problem, stopping))

    def solve_again(
        starts: Sequence[SparseModel], centres: Array, index: int, team: Team | None
    ) -> SparseModel:
        return solve_among(data, targets.only(index), centres, starts[index], stopping, team)

    costs = list(map(reestimation_ns if is_dense else sequential_ns, sizes))
    models = solve_all(solve, costs, options, at_once)
    while max_shared is not None and (count := len(used_rows(models))) > max_shared:
        kept = _most_relevant(models, max(max_shared, int(_KEPT_SHARE * count)))
        models = solve_all(partial(solve_again, models, kept), costs, options, at_once)
    if unit == 1:
        return models
    totals = (targets.weights[targets.rows(index)].sum() for index in range(len(models)))
    return [model.scaled(unit, total) for model, total in zip(models, totals, strict=True)]
