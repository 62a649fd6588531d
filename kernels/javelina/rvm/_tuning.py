"""The columns' scaling and the Gaussian kernel's width, by held-out loss.

The evidence favours too narrow a kernel, and a machine for each choice and fold would cost a
hundred fits. Kernel ridge regression on a sample stands in for it, since one factorisation gives
its output on every row as if that row had been left out.

The columns are tried as given, standardised, and standardised with their tails drawn in. Each then
gets a width of its own from the model's mean squared gradient, as in Radhakrishnan, Beaglehole,
Pandit and Belkin's recursive feature machine, if that gains more than fitting the widths could by
chance.
"""

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Matrix
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.team import Team
from javelina.rvm._gram.factors import column_norms, inverse_cholesky
from javelina.rvm._gram.kernel_matrix import rbf_of_distances, squared_distances
from javelina.rvm._gram.products import end_step
from javelina.rvm._gram.rescaling import (
    Rescaling,
    dense_columns,
    is_like_text,
    rescaling_for,
    standardising,
    used_columns,
)
from javelina.rvm._gram.table import Table
from javelina.rvm._search import logistic_scale
from javelina.rvm._solvers.training_set import RvmTargets, capped

_SAMPLE_ROWS = (450, 1400)  # Between these limits, the sample is a quarter of the rows.
_MEASURED_ROWS = 2048  # The columns' spreads are taken from so many rows.
_MIN_THREADED_ROWS = 200
_STEPS_AT_ONCE = 8  # Each has a Gram matrix of its own.
_MAX_CLASSES = 100  # The sample keeps no more, so that each has several rows.
_RARE = 0.02  # A class with less of the weight counts for less, since its loss is mostly chance.
_UNSCALED_COST = 1.03  # In a near tie, the scaling that owes nothing to the columns' units wins.
_KNEES = (30.0, 1.0)  # Beyond so many deviations, a standardised column is logarithmic.
_GAMMA_RATIO, _RIDGE_RATIO = 2.5, 4.0  # A step of the search multiplies by these.
_FIRST_RIDGE, _MIN_RIDGE = 0.1, 1e-8
_MAX_STEPS = 9  # The search goes so far in either direction.
_STEP_COST = 0.012  # A step adds this part of the loss, so a slight slope leads to no extreme.
_MIN_GAIN = 0.002  # The search goes on while the loss falls by this part.
_MAX_WIDTH_ROUNDS = 6
_MIN_ROUND_GAIN = 0.02  # The widths get another round while the loss falls by this part.
_MAX_MOVE = 2.5  # One refinement changes a column's scale by at most this factor.
_GRADIENT_ROWS = 256
_MIN_RELEVANCE = 1e-6  # A column keeps at least this part of the greatest relevance.
_CHOICES_PER_KEPT = 3.0  # A column that keeps its width costs this, times the log of the choice.
_NATS_PER_CHOICE = 0.4  # Each choice lowers a classifier's loss so much by chance.
_REVIVED = 0.3  # A curved column gets at least this part of the greatest relevance.
_MIN_CURVED = 4.0  # At this t statistic, a column's square explains the held-out errors.
_FEW_ROWS = 300  # With so few, a regression's loss falls twice as far by chance.
_POWERS = (0.5, 1.0)  # These powers of the gradients give a cautious step and a bold one.
_MIN_IN_TURN = 0.25  # Below this part of the held-out loss, the second loss is not believed.
_GROWTH = 0.2  # γ follows the rows' count to the power 2 / (4 + dimension), here for six.
_MAX_GROWN_ROWS = 10  # γ grows up to this multiple of the sample's rows.
_MAX_DECAY = 0.35  # A classifier widens once γ × the squared distance to a nearest row is more.
_DECAY_POWER = 0.9

_Step = tuple[int, int]  # A step has a place on the grid of γ, and one on that of the ridge.


class Metric(NamedTuple):
    rescaling: Rescaling | None
    gamma: float


class _Sample(NamedTuple):
    X: Matrix
    Y: Array  # Its columns are the target, or one indicator a class.
    weights: Array
    bias: float
    team: Team
    spares: list[Array]  # Gram matrices are reused, since fresh pages cost as much as the kernel.

    def loss(self, outputs: Array) -> float:
        """Squared error; or for classes, the log-loss of the margin over the best wrong one."""
        if self.Y.shape[1] == 1:
            return float(self.weights @ np.square(outputs - self.Y)[:, 0])
        margins = outputs[self.Y > 0] - np.where(self.Y > 0, -np.inf, outputs).max(axis=1)
        return logistic_scale(margins, self.weights)[1]

    def with_optimism(self, loss: float, choices: float) -> float:
        """What to expect on new rows, if so many parameters were fitted to the held-out ones."""
        if self.Y.shape[1] == 1:
            return loss * math.exp(min(choices / len(self.Y) * (1 + _FEW_ROWS / len(self.Y)), 100))
        # The gradients of several classes' outputs are averaged, which leaves less to chance.
        return loss + _NATS_PER_CHOICE * choices / math.sqrt(self.Y.shape[1] - 1)


class _Search:
    """The leave-one-out loss under one scaling, on a grid of widths and ridges."""

    def __init__(self, sample: _Sample, rescaling: Rescaling | None) -> None:
        self.sample, self.rescaling = sample, rescaling
        self.X = sample.X if rescaling is None else rescaling.apply(sample.X)
        self.distances = squared_distances(self.X)
        some = self.distances[:: 1 + len(self.distances) // 16]
        self.usual = float(np.median(some[some > 1e-300])) if some.max() > 1e-300 else 2.0
        self.losses: dict[_Step, float] = {}  # It has the steps that the search has asked for.
        self.measured: dict[_Step, float] = {}  # It also has those that idle threads took ahead.
        self.fits: dict[_Step, tuple[Array, Array]] = {}  # Each is (coefficients, held-out errors).

    @property
    def best(self) -> _Step:
        return min(self.losses, key=lambda step: (self.losses[step], step))

    @property
    def loss(self) -> float:
        return self.losses[self.best]

    def gamma(self, step: float) -> float:
        return float(2 / self.usual * _GAMMA_RATIO**step)  # At 0 it is about what "scale" gives.

    def ridges(self, step: _Step) -> Array:
        """A wide kernel is nearly linear, and so keeps its fit if the ridge shrinks with γ."""
        ridge = _FIRST_RIDGE * _RIDGE_RATIO ** step[1] * _GAMMA_RATIO ** min(step[0], 0)
        return max(ridge, _MIN_RIDGE) / self.sample.weights

    def measure(self, step: _Step) -> None:
        """A row's held-out error is (K + λ)⁻¹Y over that inverse's diagonal."""
        end_step()
        _, Y, _, bias, _, spares = self.sample
        gram = rbf_of_distances(self.distances, self.gamma(step[0]), spares.pop())
        gram += bias
        factor = inverse_cholesky(gram, self.ridges(step))
        coefficients = factor.T @ (factor @ Y)
        errors = coefficients / column_norms(factor)[:, None]
        self.fits[step], loss = (coefficients, errors), self.sample.loss(Y - errors)
        if Y.shape[1] == 1:
            # Predicting each row from only those before it gives a second loss, and a steadier one.
            # But rows that agree in the target and in a few columns can take it to zero.
            in_turn = np.vdot(Y, coefficients) / np.exp(2 * np.log(factor.diagonal()).mean())
            loss = math.sqrt(loss * max(float(in_turn), _MIN_IN_TURN * loss))
        spares.append(gram)
        self.measured[step] = loss * (1 + _STEP_COST * abs(step[0]))

    def visit(self, *steps: _Step) -> "_Search":
        """Idle threads measure the steps nearby, but the search sees only what it asks for."""
        asked = [step for step in steps if max(map(abs, step)) <= _MAX_STEPS]
        missing = [step for step in asked if step not in self.measured]
        if missing and self.losses:
            width, ridge = self.best
            around = ((width + i, ridge + j) for i in range(-2, 3) for j in range(-2, 3))
            nearby = [step for step in around if step not in (*self.measured, *missing)]
            nearby.sort(key=lambda step: math.dist(step, self.best) + math.dist(step, missing[0]))
            missing += nearby[: max(min(self.sample.team.size, _STEPS_AT_ONCE) - len(missing), 0)]

        def measure(step: _Step) -> None:
            with suppress(*[] if step in asked else [FloatingPointError]):
                self.measure(step)

        self.sample.team.map(measure, missing)
        self.losses |= {step: self.measured[step] for step in asked}
        return self

    def descend(self, rounds: int = _MAX_STEPS) -> "_Search":
        for _ in range(rounds):
            before = self.loss
            width, ridge = self.best
            width, ridge = self.visit((width, ridge - 1), (width, ridge + 1)).best
            self.visit((width - 1, ridge), (width + 1, ridge))
            if self.loss >= (1 - _MIN_GAIN) * before:
                break
        return self

    def best_gamma(self) -> float:
        """At the vertex of a parabola through the best width and its neighbours."""
        width, ridge = self.best
        below, above = (self.losses.get((width + side, ridge), math.inf) for side in (-1, 1))
        curvature = below + above - 2 * self.loss
        shift = (below - above) / curvature / 2 if 0 < curvature < math.inf else 0
        return self.gamma(width + shift)

    def relevance(self) -> Array:
        """Each column's mean squared gradient, in its scaled unit, up to a common factor."""
        columns = used_columns(self.X)
        X = self.centred(columns)
        near = rbf_of_distances(self.distances[:_GRADIENT_ROWS], self.gamma(self.best[0]))
        relevance = np.zeros(self.X.shape[1])
        for own in self.fits[self.best][0].T:
            end_step()
            gradients = near @ (own[:, None] * X) - (near @ own)[:, None] * X[:_GRADIENT_ROWS]
            relevance[columns] += column_norms(gradients)
        return relevance

    def refined(self) -> "_Search":
        """A regression's widths, each moved by what narrowing it would gain over what it costs.

        Gradients alone make a column narrow if it has a steep slope, though that may be straight.
        """
        assert self.rescaling is not None
        step, columns, ratios = self.best, used_columns(self.X), np.ones(self.X.shape[1])
        gram, X = rbf_of_distances(self.distances, self.gamma(step[0])), self.centred(columns)
        factor = inverse_cholesky(gram + self.sample.bias, self.ridges(step))
        own, gains = self.fits[step][0], np.asarray(self.rescaling.gains)

        def slope(pairs: Array) -> Array:
            """−Σ `pairs` × K × each column's squared difference, halved."""
            pairs *= gram
            return np.asarray((pairs @ X * X).sum(axis=0) - pairs.sum(axis=1) @ X**2)

        gain = slope(own @ own.T / np.vdot(own, self.sample.Y))
        cost = slope(factor.T @ factor / len(own))
        ratios[columns] = np.clip(gain / np.where(cost > 0, cost, np.inf), 1 / _MAX_MOVE, _MAX_MOVE)
        rescaling = self.rescaling._replace(gains=gains * ratios)
        return _Search(self.sample, rescaling).visit(step).descend(1)

    def centred(self, columns: Array) -> Array:
        X = dense_columns(self.X, columns)
        return np.asarray(X - X.mean(axis=0))

    def curved_columns(self) -> Array:
        """Those whose square explains the errors. A wide kernel has no gradient along them."""
        columns, errors = used_columns(self.X), self.fits[self.best][1]
        squares = np.square(self.centred(columns))
        squares -= squares.mean(axis=0)
        errors = errors - errors.mean(axis=0)
        is_curved = (squares.T @ errors) ** 2 > _MIN_CURVED**2 * (squares.T**2 @ errors**2)
        return np.asarray(columns[is_curved.any(axis=1)])


def _with_own_widths(best: _Search, standard: Rescaling, knee: float, start: _Search) -> _Search:
    """`start` has the `standard` columns, softened at `knee`. It may be `best` itself."""
    width = int(np.count_nonzero(standard.factors))
    search, squares, least = start, np.ones(len(standard.factors)), best.loss

    def tried(squares: Array, knee: float) -> tuple[_Search, Array]:
        squares = np.maximum(squares / squares.max(), _MIN_RELEVANCE)
        rescaling = standard.softened(knee)._replace(gains=knee * np.sqrt(squares))
        return _Search(start.sample, rescaling).visit(search.best), squares

    for _ in range(_MAX_WIDTH_ROUNDS if width > 1 else 0):
        gradients, before = squares * search.relevance(), search.loss
        if not gradients.max() > 0:
            break
        curved = search.curved_columns()
        gradients[curved] = np.maximum(gradients[curved], _REVIVED * gradients.max())
        steps = start.sample.team.map(partial(tried, knee=knee), [gradients**p for p in _POWERS])
        search, squares = min(steps, key=lambda step: step[0].loss)
        if search.loss > (1 - _MIN_ROUND_GAIN) * before:
            break
        # The widths have seen the held-out rows. They cost as much as choosing that many columns.
        kept = min(squares.sum() ** 2 / (squares @ squares), width)
        choices = min(width, _CHOICES_PER_KEPT * kept * (1 + math.log(width / kept)))
        loss = start.sample.with_optimism(search.descend(1).loss, choices)
        if loss < least:
            best, least, best_squares = search, loss, squares
    if least == best.loss:
        return best
    search = best
    others = [tried(best_squares, other)[0] for other in _KNEES if other != knee]
    best = min(best, *others, key=lambda search: search.loss)
    for _ in range(_MAX_WIDTH_ROUNDS if start.sample.Y.shape[1] == 1 else 0):
        if start.sample.with_optimism((search := best.refined()).loss, width / 4) >= best.loss:
            break
        best = search
    return best


def _sampled_rows(targets: RvmTargets) -> Array:
    rows = targets.balanced_rows()
    if targets.positives is not None:
        commonest = np.argsort(-np.bincount(targets.y[rows]), kind="stable")[:_MAX_CLASSES]
        rows = rows[np.isin(targets.y[rows], commonest)]
    return rows[: np.clip(len(rows) // 4, *_SAMPLE_ROWS)]


def measured_rows(table: Table, targets: RvmTargets) -> Matrix:
    """A sample from which to take the columns' spreads."""
    return table.take(targets.shuffled_rows()[:_MEASURED_ROWS])


def tuned_metric(
    table: Table,
    targets: RvmTargets,
    bias: float,
    n_jobs: int | None,
    may_scale: bool,
    share: float,
) -> Metric:
    """For a machine that is fitted to this `share` of the rows."""
    rows = _sampled_rows(targets)
    y, weights = targets.y[rows], capped(targets.weights[rows])
    if targets.positives is not None:
        # Classes count alike, or the kernel would fit the common ones and rank a rare one badly.
        weights = weights / (np.bincount(y, weights)[y] + _RARE * weights.sum())
    weights = weights / weights.mean()
    Y = y[:, None] if targets.positives is None else (y[:, None] == np.unique(y)) * 1.0
    rescalings: list[Rescaling | None] = [None]
    if may_scale and not is_like_text(measured := measured_rows(table, targets)):
        standard = standardising(measured)
        rescalings[:0] = [standard.softened(knee) for knee in _KNEES]
    elif may_scale and (shrinking := rescaling_for(Table(measured, None), may_shift=True)):
        rescalings.append(shrinking)

    with blas_threads(1), Team(n_jobs if len(rows) >= _MIN_THREADED_ROWS else 1) as team:
        spares = [np.empty((len(rows), len(rows))) for _ in range(_STEPS_AT_ONCE)]
        sample = _Sample(table.take(rows), Y, weights, bias, team, spares)
        searches = team.map(lambda each: _Search(sample, each).visit((0, 0)), rescalings)
        best = min(searches, key=lambda each: each.loss * (1 if each.rescaling else _UNSCALED_COST))
        # The loss may be flat where the kernel is too wide, and dip only at a far narrower one.
        # That one also shrinks a noisy target's outputs, so it must beat a larger ridge too.
        best.visit((2, 0), (5, 0), *[(0, 2)] * (targets.positives is None)).descend()
        if rescalings[0] is not None:
            knee, start = min(zip(_KNEES, searches, strict=False), key=lambda each: each[1].loss)
            best = _with_own_widths(best, standard, knee, start).descend()
    growth = min(share * len(targets.all_rows()) / len(rows), _MAX_GROWN_ROWS) ** _GROWTH
    gamma = growth * best.best_gamma()
    if targets.positives is not None:
        # Ridge regression has a function at every row, and a classifier's few must reach further.
        decay = gamma * float(np.median(np.partition(best.distances, 1)[:, 1]))
        allowed = _MAX_DECAY * max(_FEW_ROWS / len(rows), 1)  # Of few rows, many are vectors.
        gamma /= max(decay / allowed, 1) ** _DECAY_POWER
    return Metric(best.rescaling, gamma)
