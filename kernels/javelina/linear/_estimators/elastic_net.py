"""`Lasso` and `ElasticNet`, and their cross-validated forms."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import check_cv

from javelina._core.base import all_or_nothing
from javelina._core.public import public
from javelina._core.validation import COUNT, between, one_of
from javelina._data.rows import Array
from javelina.linear._estimators.folds import checked_grid, routed, router_of, split
from javelina.linear._estimators.regressor import ExactRegressor, repeatable_blas
from javelina.linear._exact.least_squares import elastic_net
from javelina.linear._exact.least_squares.descent import Rule
from javelina.linear._exact.least_squares.elastic_net import Design
from javelina.linear._exact.least_squares.moments import Samples
from javelina.linear._exact.solve import Outcome
from javelina.linear._model import dense_coef
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import Team


@dataclass(eq=False, repr=False, kw_only=True)
class _Descended(ExactRegressor):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactRegressor._parameter_constraints,
        "l1_ratio": [between(0, 1, "both")],
        "precompute": ["boolean", "array-like", one_of("auto")],
        "selection": [one_of("cyclic", "random")],
    }
    fit_intercept: bool = True
    positive: bool = False
    tol: float = 1e-4
    max_iter: int = 1000
    precompute: Any = False
    copy_X: bool = True
    selection: str = "cyclic"
    random_state: Any = None
    n_jobs: int | None = None

    def _rule(self) -> Rule:
        return Rule(bool(self.positive), float(self.tol), int(self.max_iter))

    def _keep(
        self, samples: Samples, found: elastic_net.Path, is_matrix: bool, *others: Array
    ) -> None:
        """`others` tell which points of the folds were left unsolved."""
        points, is_open = found.points, np.concatenate([found.points["is_open"], *others])
        self._warn_of(Outcome(len(is_open), is_open.sum()))
        self._store(samples, found.coef, found.intercept, is_matrix)
        n_iter, gaps = points["n_iter"].tolist(), np.maximum(points["gap"], 0)
        self.n_iter_, self.dual_gap_ = (n_iter, gaps) if len(points) > 1 else (n_iter[0], gaps[0])


@public("javelina.linear")
@dataclass(eq=False, repr=False)
class Lasso(_Descended):
    """Least squares with an L1 penalty: ½ mean (y − w·x − b)² + alpha ‖w‖₁.

    `precompute`, `copy_X`, `selection` and `random_state` have no effect: `X` is never changed,
    and its shape chooses the method.

    Parameters
    ----------
    alpha : float, default=1.0
    fit_intercept : bool, default=True
    positive : bool, default=False
        Allow no negative weight.
    tol : float, default=1e-4
        Stop when the duality gap shows the objective to be within this fraction of its minimum.
    max_iter : int, default=1000
        The most rounds, each of several sweeps over the features in play.
    warm_start : bool, default=False
        Start from the last fit's `coef_`.
    n_jobs : int, default=None

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_, dual_gap_ : float or ndarray of shape (n_targets,)
    n_iter_ : int or list of int
    """

    _takes_several_targets = True
    alpha: float = 1.0
    _: KW_ONLY
    warm_start: bool = False

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to dense or sparse `X`, and one target or several. Input is always checked."""
        samples, is_matrix = self._check_training_set(X, y, sample_weight)
        start, ratio = self._last_model(samples.Y.shape[1]), getattr(self, "l1_ratio", 1)
        strengths = np.array([[[ratio, 1 - ratio]]], float) * float(self.alpha)
        with Team(self.n_jobs) as team:  # One model takes no product of BLAS, and so no guard.
            found = Design(samples, team).fit(strengths, self._rule(), start and start.coef, team)
        self._keep(samples, found, is_matrix)
        return self

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a CSR matrix of shape (n_targets, n_features)."""
        return sp.csr_matrix(np.atleast_2d(dense_coef(self.coef_)))


@public("javelina.linear")
@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNet(Lasso):
    """`Lasso` with the penalty alpha (r ‖w‖₁ + (1 − r) ½‖w‖²), which keeps like features together.

    Parameters
    ----------
    l1_ratio : float, default=0.5
        r, from 0 to 1. The other parameters and the attributes are `Lasso`'s.
    """

    l1_ratio: float = 0.5


@public("javelina.linear")
@dataclass(eq=False, repr=False, kw_only=True)
class LassoCV(_Descended):
    """`Lasso` for one target, with the alpha of the least mean squared error over folds.

    Parameters
    ----------
    alphas : int or array-like, default=100
        The values to try, or how many, from the least that leaves no weight down to `eps` of it.
    eps : float, default=1e-3
    cv : int, splitter or iterable, default=None
        None is five folds, in the rows' order.
    verbose : int, default=0
        Show a progress bar over the folds. The other parameters are `Lasso`'s.

    Attributes
    ----------
    coef_, intercept_, dual_gap_, n_iter_ : as in `Lasso`
    alpha_ : float
    alphas_ : ndarray of shape (n_alphas,)
    mse_path_ : ndarray of shape (n_alphas, n_folds)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_Descended._parameter_constraints,
        "l1_ratio": [between(0, 1, "both"), "array-like"],
        "alphas": [COUNT, "array-like"],
    }
    alphas: Any = 100
    eps: float = 1e-3
    cv: Any = None
    precompute: Any = "auto"
    verbose: int = 0

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty and fit. With metadata routing, `params` reach the splitter."""
        ratios = checked_grid(np.ravel(getattr(self, "l1_ratio", 1)), "l1_ratio", 0, 1)
        samples, _ = self._check_training_set(X, y, sample_weight)
        weights, (for_splitter, _) = samples.weights, routed(self, "fit", samples.weights, params)
        splits: Any = 5 if self.cv is None else self.cv
        if not (type(splits) is int and 1 < splits <= len(samples.Y) and weights is None):
            splits = split(check_cv(splits), samples.X, samples.Y[:, 0], weights, for_splitter)
        if weights is not None:  # Rows without weight can score no model.
            splits = [fold for fold in splits if weights[fold[1]].any()]
        if not splits:
            raise ValueError("No fold of cv has a row with a positive weight to score.")
        with repeatable_blas(samples), Team(self.n_jobs) as team:
            whole, folds = elastic_net.folds_of(samples, splits, team)
            alphas = self._grid(ratios, Design(whole, team).largest_pull(bool(self.positive)))
            at_once = elastic_net.folds_at_once(folds, alphas.shape[1])
            strengths = alphas[..., np.newaxis] * np.stack([ratios, 1 - ratios], 1)[:, np.newaxis]
            options: Any = {"n_jobs": self.n_jobs, "verbose": self.verbose, "label": "folds"}
            paths = partial(self._paths, strengths=strengths)
            found = run_tasks(paths, folds, most_at_once=at_once, **options)
            errors = np.stack([errors for errors, _ in found], axis=2)
            best = np.unravel_index(errors.mean(axis=2).argmin(), alphas.shape)
            last = Design(whole, team).fit(strengths[best][None, None], self._rule(), None, team)
        self.alpha_, self.mse_path_ = float(alphas[best]), np.squeeze(errors)
        self.alphas_ = alphas if len(ratios) > 1 and np.ndim(self.alphas) == 0 else alphas[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = float(ratios[best[0]])
        self._keep(samples, last, False, *(is_open for _, is_open in found))
        return self

    def get_metadata_routing(self) -> Any:
        """How `fit` hands its keyword arguments to the splitter."""
        return router_of(self)

    def _paths(self, fold: elastic_net.Fold, strengths: Array) -> tuple[Array, Array]:
        """The held-out errors, at scikit-learn's looser gap, and which points are unsolved."""
        with Team(self.n_jobs) as team:
            design = Design(fold[0], team)
        rule = self._rule()._replace(ample=float(self.tol))
        paths = (design.fit(own[np.newaxis], rule, None, Team(1)) for own in strengths)
        errors, points = zip(*((one.errors(fold[1]), one.points) for one in paths), strict=True)
        return np.array(errors), np.concatenate([own["is_open"] for own in points])

    def _grid(self, ratios: Array, largest: float) -> Array:
        if np.ndim(self.alphas):
            alphas = checked_grid(self.alphas, "alphas", 0, float(np.finfo(float).max))
            return np.tile(np.sort(alphas)[::-1], (len(ratios), 1))
        if not ratios.all():
            raise ValueError("No grid can be made for l1_ratio=0. List the values as alphas.")
        return np.outer((largest or 1e-15) / ratios, self.eps ** np.linspace(0, 1, self.alphas))


@public("javelina.linear")
@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetCV(LassoCV):
    """`LassoCV` for `ElasticNet`.

    Parameters
    ----------
    l1_ratio : float or array-like, default=0.5
        The best is kept as `l1_ratio_`. With several, `mse_path_` begins with an axis for them,
        and so does a grid of `alphas_` that was not given.
    """

    l1_ratio: Any = 0.5
