"""`Ridge` and `RidgeCV`."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv

from javelina._core.base import all_or_nothing
from javelina._core.division import ByRows
from javelina._core.public import public
from javelina._core.sklearn_internals import check_method_params
from javelina._core.validation import COUNT, NON_NEGATIVE, POSITIVE, one_of
from javelina._data.rows import Array, stored_entries
from javelina.linear._estimators.folds import checked_grid, routed, router_of, split
from javelina.linear._estimators.regressor import ExactRegressor, repeatable_blas
from javelina.linear._exact.fit import fit
from javelina.linear._exact.least_squares import ridge
from javelina.linear._exact.least_squares.descent import Rule
from javelina.linear._exact.least_squares.elastic_net import Design
from javelina.linear._exact.least_squares.moments import Moments, Samples, moments_of, samples_of
from javelina.linear._exact.solve import Outcome, Settings
from javelina.linear._exact.targets import Values
from javelina.linear._losses import SQUARED_ERROR, Loss
from javelina.linear._penalties import Regulariser
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import Team

_SMALL_SYSTEM = 256  # Factoring so few unknowns costs less than iterating on any sparse table.
_LARGEST = float(np.finfo(float).max)


def _method(samples: Samples, may_iterate: bool = True) -> str:
    n_rows, size = len(samples.rows), samples.X.shape[1]
    room = max(_SMALL_SYSTEM**2, stored_entries(samples.X) * (size < n_rows))
    is_large = not isinstance(samples.X, np.ndarray) and min(n_rows, size) ** 2 > room
    return "iterative" if is_large and may_iterate else "tall" if n_rows > size + 1 else "wide"


def _shard_moments(shard: Shard, team: Team) -> Moments:
    return moments_of(samples_of(shard.X, shard.y, shard.sample_weight, True), team)


@public("javelina.linear")
@dataclass(eq=False, repr=False)
class Ridge(ExactRegressor):
    """Least squares with an L2 penalty: Σ weight × (y − w·x − b)² + alpha ‖w‖².

    `copy_X`, `solver` and `random_state` have no effect: `X` is never changed, and its shape
    chooses the method.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
    positive : bool, default=False
        Allow no negative weight.
    tol, max_iter : float and int, default=1e-4 and None
        Only for `positive` or a large sparse `X`, which are solved by iterating. They stop at a
        relative duality gap of `tol` squared.
    n_jobs : int, default=None

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
        1 for a closed form.
    solver_ : str
        scikit-learn's name for the nearest method.
    """

    _takes_several_targets = True
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactRegressor._parameter_constraints,
        "alpha": [NON_NEGATIVE, "array-like"],
        "max_iter": [COUNT, None],
        "solver": [one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")],
    }
    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None
    n_jobs: int | None = None

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse `X`, and `y` of shape (n_samples,) or (n_samples, n_targets)."""
        samples, is_matrix = self._check_training_set(X, y, sample_weight)
        with repeatable_blas(samples, by_moments=True), Team(self.n_jobs) as team:
            coef, intercept = self._solve(samples, self._alphas(samples.Y.shape[1]), team)
        self._store(samples, coef[0], intercept[0], is_matrix)
        return self

    def _alphas(self, n_targets: int) -> Array:
        alphas = checked_grid(np.ravel(self.alpha), "alpha", 0, _LARGEST)
        if len(alphas) not in (1, n_targets):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {n_targets} targets.")
        return alphas * np.ones((1, n_targets))

    def _solve(self, given: Samples | Moments, alphas: Array, team: Team) -> tuple[Array, Array]:
        """Weights and intercepts for `alphas` of (models, targets)."""
        self.n_iter_, self.solver_ = np.ones(alphas.shape[1], np.int32), "cholesky"
        if isinstance(given, Samples) and _method(given) == "tall":
            given = moments_of(given, team).for_model(given.fit_intercept)
        tol, max_iter = float(self.tol) ** 2, int(self.max_iter or 1000)
        if self.positive:
            design, rule = Design(given, team), Rule(True, tol, max_iter)
            found = design.fit(alphas.T[..., np.newaxis] * [0, 1 / design.weight], rule, None, team)
            self.n_iter_, self.solver_ = found.points["n_iter"].copy(), "lbfgs"
            self._warn_of(Outcome(alphas.size, found.points["is_open"].sum()))
            return found.coef[np.newaxis], found.intercept[np.newaxis]
        if isinstance(given, Moments):
            return ridge.solve_tall(given, alphas)
        if _method(given) == "wide":
            return ridge.WideRidge(given, alphas, team).solve(alphas)
        self.solver_ = "sparse_cg"
        coef, intercept = np.empty((*alphas.shape, given.X.shape[1])), np.empty(alphas.shape)
        common = Regulariser(given.fit_intercept, False), tol, max_iter
        options = {"sample_weight": given.weights, "rows": given.rows, "n_jobs": self.n_jobs}
        for alpha in set(alphas.ravel().tolist()):
            places = np.nonzero(alphas == alpha)
            settings = Settings(Loss(SQUARED_ERROR), 1 / alpha if alpha else np.inf, *common)
            fitted = fit(given.X, Values(given.Y[:, places[1]]), settings, **options)
            coef[places], intercept[places], self.n_iter_[places[1]] = fitted[:3]
            self._warn_of(fitted.outcome._replace(n_separable=0))
        return coef, intercept

    def __javelina_division__(self) -> ByRows:
        return ByRows(self._check_shard, self._fit_shards, is_random=False)

    def _check_shard(self, X: Any, y: Any, sample_weight: Any) -> Shard:
        samples, is_matrix = self._check_training_set(X, y, sample_weight, sums_squares=False)
        return Shard(samples.X, samples.Y if is_matrix else samples.Y[:, 0], samples.weights)

    def _fit_shards(self, shards: Shards) -> None:
        shapes = set(shards.reduce(lambda shard, team: [shard.y.shape[1:]]))
        if len(shapes) > 1:
            raise ValueError(f"The rows of y have other shapes in other shards: {sorted(shapes)}.")
        moments = shards.reduce(_shard_moments, Moments.merged).for_model(self.fit_intercept)
        with blas_threads(1), Team(self.n_jobs) as team:
            coef, intercept = self._solve(moments, self._alphas(len(moments.squares)), team)
        self._store(None, coef[0], intercept[0], shapes != {()})


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer predictions that are already made."""

    def predict(self, predictions: Array) -> Array:
        return predictions


@public("javelina.linear")
@dataclass(eq=False, repr=False)
class RidgeCV(ExactRegressor):
    """`Ridge` with the best of some `alphas`, by leaving out each row or by folds.

    `gcv_mode` has no effect, and the parameters not listed are as in `Ridge`.

    Parameters
    ----------
    alphas : array-like, default=(0.1, 1.0, 10.0)
    scoring : str or callable, default=None
        None is the negative mean squared error, or R² if `cv` is set.
    cv : int, splitter or iterable, default=None
        None leaves out one row at a time, in closed form.
    store_cv_results, alpha_per_target : bool, default=False
        Keep `cv_results_`; choose for each target. Both need `cv=None`.

    Attributes
    ----------
    coef_, intercept_ : as in `Ridge`
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's weighted squared error, or with `scoring` its prediction.
    """

    _takes_several_targets = True
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactRegressor._parameter_constraints,
        "alphas": ["array-like", POSITIVE],
        "scoring": [one_of(*get_scorer_names()), callable, None],
        "gcv_mode": [one_of("auto", "svd", "eigen"), None],
    }
    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False
    n_jobs: int | None = None

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha and fit. With metadata routing, `params` reach the splitter and scorer."""
        alphas = checked_grid(np.ravel(self.alphas), "alphas", 1e-300 * (self.cv is None), _LARGEST)
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise ValueError("store_cv_results and alpha_per_target need cv=None.")
        samples, is_matrix = self._check_training_set(X, y, sample_weight)
        routes = routed(self, "fit", samples.weights, params)
        y = samples.Y if is_matrix else samples.Y[:, 0]
        search = self._by_rows if self.cv is None else self._by_folds
        with repeatable_blas(samples), Team(self.n_jobs) as team:
            scores, solve = search(samples, y, alphas, routes, team)
            if np.isnan(scores).all(axis=-1).any():
                raise ValueError("Every alpha scores NaN. Use fewer folds, or another scoring.")
            best = np.nanargmax(scores, axis=-1)
            coef, intercept = solve(alphas[best] * np.ones((1, samples.Y.shape[1])))
        self.alpha_, self.best_score_ = alphas[best], np.nanmax(scores, axis=-1)
        self._store(samples, coef[0], intercept[0], is_matrix)
        return self

    def get_metadata_routing(self) -> Any:
        """How `fit` hands its keyword arguments to the splitter and the scorer."""
        return router_of(self, get_scorer(self.scoring), "fit")

    def _by_rows(self, samples: Samples, y: Array, alphas: Array, routes: Any, team: Team) -> Any:
        """The scores, as (alphas,) or (targets, alphas), and a function that fits to all rows."""
        Y, is_kept = samples.Y, self.store_cv_results or self.scoring is not None
        require_memory(
            24 * Y.size * len(alphas) * is_kept, "Each row's errors", "Try fewer alphas."
        )
        errors = np.zeros((len(Y) * is_kept, Y.shape[1], len(alphas)))
        if _method(samples, may_iterate=False) == "wide":
            wide = ridge.WideRidge(samples, alphas, team)
            sums, solve = wide.errors(alphas, errors, samples.rows), wide.solve
        else:
            moments = moments_of(samples, team).for_model(samples.fit_intercept)
            sums = ridge.tall_errors(samples, moments, alphas, errors, team)
            solve = partial(ridge.solve_tall, moments)
        is_each = self.alpha_per_target and Y.shape[1] > 1
        scores = -(sums if is_each else sums.mean(axis=0)) / len(Y)
        self.__dict__.pop("cv_results_", None)
        if self.scoring is not None:
            results = Y[:, :, np.newaxis] - errors
            scorer, echo = partial(get_scorer(self.scoring), **routes[1]), _Echo()
            parts = range(Y.shape[1]) if is_each else [slice(None) if y.ndim > 1 else 0]
            found = [[scorer(echo, one.T[:, at], Y[:, at]) for one in results.T] for at in parts]
            scores = np.reshape(found, scores.shape)
        elif is_kept:
            results = (np.square(errors).T * (1 if samples.weights is None else samples.weights)).T
        if self.store_cv_results:
            self.cv_results_ = results.reshape(*y.shape, -1)
        return scores, solve

    def _by_folds(self, samples: Samples, y: Array, alphas: Array, routes: Any, team: Team) -> Any:
        scorer, grid = get_scorer(self.scoring or "r2"), np.outer(alphas, [1] * len(samples.Y.T))
        new = partial(Ridge, fit_intercept=self.fit_intercept, n_jobs=self.n_jobs)

        def scores(fold: list[Array]) -> list[float]:
            (train, test), model, found = fold, new(), []
            X, params = samples.X[test], check_method_params(y, routes[1], test)
            solved = model._solve(samples.on(train), grid, Team(1))
            for coef, intercept in zip(*solved, strict=True):
                model._store(None, coef, intercept, y.ndim > 1)
                found.append(scorer(model, X, y[test], **params))
            return found

        folds = split(check_cv(self.cv), samples.X, y, samples.weights, routes[0])
        return np.mean(team.map(scores, folds), axis=0), partial(new()._solve, samples, team=team)
