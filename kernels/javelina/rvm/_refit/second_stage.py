"""Every binary problem again, on the vectors of them all.

Prediction pays for the kernel at every vector, yet each problem of the first stage uses only its
own, with a prior that asks for few weights and not for a wide margin. Here the shared vectors are
whitened by their own kernel matrix, so that a ridge penalty is the kernel's norm, as in an SVM.
The penalty, and the factor that makes log-odds of margins, are chosen on leave-one-out margins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from javelina._data.rows import Array
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.team import Team
from javelina.rvm._gram.factors import whitening
from javelina.rvm._refit.squared_hinge import HingeFit, fit_squared_hinge
from javelina.rvm._search import descend, logistic_scale_and_shift
from javelina.rvm._solvers.many_rows import importance, margins_of
from javelina.rvm._solvers.problem import SparseModel
from javelina.rvm._solvers.training import used_rows
from javelina.rvm._solvers.training_set import RvmTargets, TrainingSet

_MIN_ADDED = 48  # The second stage adds at least so many vectors.
_VECTORS_PER_HARD_ROW = 0.4  # An SVM would keep nearly every hard row.
_HARD_MARGIN = 4.0  # A row is hard if its log-odds in the first stage are less.
_MAX_GROWTH = 5.0  # The vectors grow to at most this multiple of the first stage's.
_GROWN_FROM = 1000  # Beyond so many hard rows, that multiple follows their fourth root.
_MAX_CELLS = 130_000_000  # The features and their copies then take 1 GB.
_PENALTY_RATIO = 4.0  # A step of the search multiplies by this.
_FIRST_PENALTY = 0.05  # The features have a total variance of one.
_MAX_STEPS = 8  # The search goes so far in either direction.
_SEARCHED_PROBLEMS = 16  # The hardest problems hold most of the loss.
_NEAR_BOUNDARY = 3.0  # A row starts active if its log-odds in the first stage are less.
_MAX_LEAD = 1.5  # Beyond these log-odds of the classes' proportions, the costs make up for them.
_MIN_ACTIVE, _ROWS_PER_ACTIVE = 8, 6  # Each class starts with enough active rows.


class _Binary(NamedTuple):
    rows: Array
    signs: Array  # ±1
    margins: Array  # The first stage gave them.


class SecondStage(NamedTuple):
    vectors: Array  # They are training rows, ascending.
    weights: Array  # problems × vectors
    intercepts: Array


def _with_added(vectors: Array, difficulty: Array, count: int) -> Array:
    """Also some rows near the boundaries, drawn without replacement by their difficulty."""
    difficulty[vectors] = 0
    keys = np.sqrt(difficulty) / np.random.default_rng(0).exponential(size=len(difficulty))
    drawn = np.argsort(-keys, kind="stable")[:count]
    return np.union1d(vectors, drawn[keys[drawn] > 0])


def _first_active(problem: _Binary) -> Array:
    _, signs, margins = problem
    is_active: Array = margins < _NEAR_BOUNDARY
    for side in (np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)):
        count = max(_MIN_ACTIVE, min(len(side), len(signs) // 2) // _ROWS_PER_ACTIVE)
        is_active[side[np.argsort(margins[side], kind="stable")[:count]]] = True
    return is_active


def _lead(problem: _Binary, costs: Array) -> float:
    """The log-odds of the classes' proportions."""
    totals = np.bincount(problem.signs > 0, costs[problem.rows], 2)
    return float(np.log(totals[1] / totals[0])) if totals.all() else 0.0


def _fit_all(features: Array, problems: Sequence[_Binary], costs: Array, team: Team) -> Array:
    """Problems × features, scaled to give log-odds. The features have a total variance of one."""
    at_once = _MAX_CELLS // (2 * features.shape[1] * max(len(each.rows) for each in problems) + 1)
    # Margins lean toward the commoner class, so the log-odds are moved by a share of its lead.
    leads = np.array([_lead(problem, costs) for problem in problems]) * features[0, -1]
    # A far commoner class would also take all the weights, to hold its own rows at the margin.
    excess = leads - np.clip(leads, -_MAX_LEAD, _MAX_LEAD)
    active = [_first_active(problem) for problem in problems]
    fits: dict[int, dict[int, HingeFit]] = {}  # The keys are the search's step, then the problem.

    def fit_at(step: int, indices: Sequence[int]) -> None:
        penalty = _FIRST_PENALTY * _PENALTY_RATIO**-step
        nearest = fits[min(fits, key=lambda done: abs(done - step))] if fits else {}

        def fit(index: int) -> HingeFit:
            rows, signs, _ = problems[index]
            own = features if len(rows) == len(features) else features[rows]
            guess = nearest[index].margins < 1 if index in nearest else active[index]
            balanced = costs[rows] * np.exp(-signs * excess[index] / 2)
            with Team(None) as inner:
                found = fit_squared_hinge(own, signs, balanced, penalty, guess, inner)
            # Without the only row of a class there is no such class, so it cannot be held out.
            is_alone = np.bincount(signs > 0, minlength=2).min() == 1
            return found._replace(held_out=found.margins) if is_alone else found

        found = team.map(fit, indices, workers=max(at_once - 1, 1))
        fits.setdefault(step, {}).update(zip(indices, found, strict=True))

    def calibrated(step: int) -> tuple[float, float, float]:
        held_out = np.concatenate([fit.held_out for fit in fits[step].values()])
        shifts = np.concatenate([problems[index].signs * leads[index] for index in fits[step]])
        rows = np.concatenate([problems[index].rows for index in fits[step]])
        return logistic_scale_and_shift(held_out, shifts, costs[rows])

    order = sorted(range(len(problems)), key=lambda index: -active[index].sum())

    def loss_at(step: int) -> float:
        fit_at(step, order[:_SEARCHED_PROBLEMS])
        return calibrated(step)[2]

    best = descend(loss_at, _MAX_STEPS)
    if len(order) > _SEARCHED_PROBLEMS:
        fit_at(best, order[_SEARCHED_PROBLEMS:])
    weights = np.array([fits[best][index].weights for index in range(len(problems))])
    scale, share, _ = calibrated(best)
    weights *= scale
    weights[:, -1] += share * leads
    return weights


def _vector_count(n_first: int, n_hard: int, max_vectors: int) -> int:
    growth = _MAX_GROWTH * max(n_hard / _GROWN_FROM, 1) ** 0.25
    wanted = min(_VECTORS_PER_HARD_ROW * n_hard, growth * n_first + _MIN_ADDED)
    return max(n_first, min(max(int(wanted), n_first + _MIN_ADDED), max_vectors))


def refit(
    data: TrainingSet,
    targets: RvmTargets,
    models: Sequence[SparseModel],
    max_vectors: int,
    n_jobs: int | None,
) -> SecondStage:
    """Processes share the kernel's values, and then each solves the problems for itself."""
    with blas_threads(1), Team(n_jobs) as team:
        problems, least = [], np.full(len(targets.y), np.inf)
        difficulty = np.zeros(len(targets.y))
        for index, model in enumerate(models):
            rows, margins = targets.rows(index), margins_of(data, targets, index, model, team)
            problems.append(_Binary(rows, 2 * targets.target(index, rows) - 1, margins))
            difficulty[rows] += targets.weights[rows] * expit(-margins)
            least[rows] = np.minimum(least[rows], margins)
        vectors = used_rows(models)
        count = _vector_count(len(vectors), int((least < _HARD_MARGIN).sum()), max_vectors)
        vectors = _with_added(vectors, difficulty, count - len(vectors))

        n_rows, largest = len(targets.all_rows()), max(len(each.rows) for each in problems)
        cells = (count + 1) * (n_rows + 2 * largest)
        if cells > _MAX_CELLS:
            targets = targets.thinned(importance(least), n_rows * _MAX_CELLS // cells)
        require_memory(
            8 * (min(cells, _MAX_CELLS) + count * (4 * count + 3 * len(models))),
            f"RVC's refit of {n_rows:,} rows on {count:,} vectors",
            "Lower max_vectors, or use refit=False.",
        )
        rows = targets.all_rows()
        for index, (own, signs, margins) in enumerate(problems):
            order = np.argsort(own)
            kept = order[targets.weights[own[order]] > 0]
            problems[index] = _Binary(np.searchsorted(rows, own[kept]), signs[kept], margins[kept])
        costs = targets.weights[rows] / targets.weights[rows].mean()

        independent, factor = whitening(data.block(vectors, vectors, team))
        padded = np.vstack([factor, np.zeros(len(independent))]).T  # It leaves the bias a column.
        features = data.each_row(vectors[independent], rows, lambda block: block.T @ padded, team)
        origin = costs @ features / costs.sum() * data.bias
        features -= origin
        spread = np.sqrt(costs @ np.einsum("ij,ij->i", features, features) / costs.sum()) or 1.0
        features /= spread
        features[:, -1] = data.bias

        found = _fit_all(features, problems, costs, team)
        weights = np.zeros((len(problems), len(vectors)))
        weights[:, independent] = found[:, :-1] @ factor / spread
        return SecondStage(vectors, weights, found[:, -1] - found @ origin / spread)
