"""Problems of any size, in time that is in proportion to their rows.

A model of a sample comes first. It is then improved on all rows, among its own vectors and a batch
of other candidates, a few times at most. A regression sees the rows only through their moments. A
classifier holds the candidates' values, and where those would not fit, it thins out the rows that
its start finds easy.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import entr, expit

from javelina._data.rows import Array
from javelina.runtime.parallel.team import Team
from javelina.rvm._gram.factors import cholesky, ridge_for
from javelina.rvm._solvers import sequential
from javelina.rvm._solvers.problem import (
    BERNOULLI,
    SAMPLE_SIZE,
    RvmProblem,
    Solution,
    SparseModel,
    Stopping,
    finish,
)
from javelina.rvm._solvers.training_set import RvmTargets, TrainingSet

_MAX_CELLS = 150_000_000  # One problem then takes 1.2 GB.
_MIN_BATCH, _MAX_BATCH = 256, 1024  # Between these, the candidates are a multiple of the vectors.
_BATCH_PER_VECTOR = 3
_MAX_BATCHES = 4
_FRESH_FOR_CLASSES = 64
_MIN_BATCH_GAIN = 2e-3  # A batch that adds less of the gain so far is the last.
_EASY = 0.02  # A row that is surely right keeps this importance.
_START_TOLERANCE = 1e-5  # The first mode is found to so many nats.


def sequential_bytes(n_rows: int, n_own: int | None = None) -> int:
    """Of a process that works on `n_own` of the rows; by default, on all."""
    size = min(n_rows, sequential.FULL_BASIS_ROWS) + 1
    cells = (n_rows if n_own is None else n_own) * sequential.cells_per_row(size, size // 2)
    return 8 * (min(cells, _MAX_CELLS) + 4 * size**2)


def margins_of(
    data: TrainingSet, targets: RvmTargets, index: int, model: SparseModel, team: Team | None
) -> Array:
    """The log-odds of the right side, for each row of a binary problem."""
    rows = targets.rows(index)
    outputs = data.each_row(model.rows, rows, model.outputs, team)
    return np.asarray((2 * targets.target(index, rows) - 1) * outputs)


def importance(margins: Array) -> Array:
    """How much a row is likely to matter to the boundary."""
    return np.asarray(np.sqrt(expit(-margins)) + _EASY)


def _by_moments(
    data: TrainingSet, targets: RvmTargets, centres: Array, team: Team | None
) -> RvmProblem:
    """A regression with as few rows as functions, and with the same evidence for every model."""
    moments = data.moments(centres, targets, team)
    factor = cholesky(moments, ridge_for(moments))
    weight = targets.weights[targets.groups[0]].sum() / len(factor)
    factor /= np.sqrt(weight)
    weights, every = np.full(len(factor), weight), slice(None)
    return RvmProblem(
        centres, factor[-1], weights, targets.precision, lambda: factor[:-1], team, None, every
    )


def solve_among(
    data: TrainingSet,
    targets: RvmTargets,
    centres: Array,
    start: SparseModel,
    stopping: Stopping,
    team: Team | None,
    n_fresh: int = 0,
) -> SparseModel:
    """Improve the model of a single problem, with vectors from the ascending `centres` alone.

    With `n_fresh`, it starts by re-estimation of its functions and so many others.
    """
    rows, targets = targets.groups[0], targets._replace(precision=start.precision)
    max_vectors = min(stopping.max_vectors, 2 * len(start.rows) + _MIN_BATCH)
    max_rows = _MAX_CELLS // sequential.cells_per_row(len(centres) + 1, max_vectors)
    if start.precision != BERNOULLI:
        problem = _by_moments(data, targets, centres, team)
    else:
        if len(rows) > max_rows:
            importances = np.zeros(len(targets.y))
            importances[rows] = importance(margins_of(data, targets, 0, start, team))
            targets = targets.thinned(importances, max_rows)
        problem = data.problem(targets, 0, team, centres)

    is_kept = np.append(np.isin(start.rows, centres), np.isfinite(start.alpha[-1]))
    functions = np.append(np.searchsorted(centres, start.rows), len(centres))[is_kept]
    basis, stopping = problem.evaluate(), stopping._replace(max_vectors=max_vectors)
    if n_fresh:
        fresh = problem.shuffled_functions()[:n_fresh]
        first = sequential.reestimated(problem, basis, functions, fresh, stopping)
    else:
        first = Solution(functions, problem.solver(), start.n_iter, False)
        weights = start.weights[is_kept] * is_kept[:-1].all()  # A large one needs its partners.
        first.solver.start_at(basis[functions], start.alpha[is_kept], weights, _START_TOLERANCE)
    return finish(problem, sequential.maximise(problem, basis, first, stopping))


def _null_log_evidence(targets: RvmTargets) -> float:
    """That of a constant, which is no gain."""
    rows = targets.groups[0]
    target, weights = targets.target(0, rows), targets.weights[rows]
    if targets.positives is None:
        variance = np.average(np.square(target), weights=weights) or 1.0
        return -float(weights.sum() * (np.log(2 * np.pi * variance) + 1) / 2)
    positive = np.average(target, weights=weights)
    return -float(weights.sum() * (entr(positive) + entr(1 - positive)))


def solve_in_batches(
    data: TrainingSet,
    targets: RvmTargets,
    solver: Callable[[RvmProblem, Stopping], Solution],
    stopping: Stopping,
    team: Team | None,
) -> SparseModel:
    """Of a single problem. A rare class fills up to half of the sample and of the first batches."""
    problem = data.problem(targets.sampled(sequential.FULL_BASIS_ROWS // 2), 0, team)
    model = finish(problem, solver(problem, stopping))
    waiting, null = targets.balanced_rows(), _null_log_evidence(targets)
    # Under a wide kernel, more rows are fitted better only by groups, which re-estimation finds.
    n_fresh, best = _FRESH_FOR_CLASSES if targets.positives else SAMPLE_SIZE, None
    for _ in range(_MAX_BATCHES):
        size = np.clip(_BATCH_PER_VECTOR * len(model.rows), _MIN_BATCH, _MAX_BATCH)
        batch, waiting = np.split(waiting, [size])
        centres, before = np.union1d(model.rows, batch), best.log_evidence if best else null
        model = solve_among(data, targets, centres, model, stopping, team, n_fresh)
        best = model if best is None or model.log_evidence > before else best
        # A batch is a fair sample of the rows, so the next ones would bring as little.
        is_slight = model.log_evidence - before < _MIN_BATCH_GAIN * abs(before - null)
        if is_slight or not model.converged:
            break
        n_fresh = 0 if targets.positives else n_fresh  # On moments it costs little.
    return best or model
