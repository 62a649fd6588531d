"""`LogisticRegressionCV`."""

import warnings
from dataclasses import KW_ONLY, dataclass
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import sklearn
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted

from javelina._core.base import all_or_nothing
from javelina._core.public import public
from javelina._core.sklearn_internals import Hidden
from javelina._core.validation import COUNT, one_of
from javelina._data.fitted import require_array
from javelina._data.rows import Array, Matrix, stored_entries
from javelina.linear._estimators.base import DEPRECATED, unless_deprecated
from javelina.linear._estimators.fold_scores import path_scores
from javelina.linear._estimators.folds import checked_grid, routed, router_of, split
from javelina.linear._estimators.logistic_base import LogisticModel
from javelina.linear._exact.fit import Start, fit
from javelina.linear._exact.path import Path, fit_path, paths_at_once
from javelina.linear._exact.solve import Outcome, Settings
from javelina.linear._exact.targets import Classes, Labels, Targets, class_labels
from javelina.linear._penalties import PENALTIES, penalty_of
from javelina.runtime.parallel.tasks import run_tasks

_DEFAULT_GRID = 10
_LEAST_PARALLEL_WORK = 20_000  # With fewer entries × outputs, a path mostly holds the GIL.
_WARN = Hidden(one_of("warn"))  # scikit-learn gives this to a parameter whose default will change.


class _Search(NamedTuple):
    """Each begins with the axes (folds, l1_ratios, Cs)."""

    models: Array  # Its further axes are (outputs, features + 1).
    scores: Array
    n_iter: Array
    outcome: Outcome


def _installed_version() -> tuple[int, ...]:
    return tuple(map(int, sklearn.__version__.split(".")[:2]))


def _targets(codes: Array, n_classes: int) -> Targets:
    return Classes(codes, n_classes) if n_classes > 2 else Labels(class_labels(codes, 2))


def _inverse(values: Any) -> Any:
    with np.errstate(divide="ignore"):
        return 1 / np.asarray(values, np.float64)


@public("javelina.linear")
@dataclass(eq=False, repr=False)
class LogisticRegressionCV(LogisticModel):
    """Logistic regression whose C and `l1_ratio` are chosen by cross-validation.

    Folds run in parallel, and in each the values of C are fitted in rising order, each from the
    last one's optimum. Parameters that are not described here are `LogisticRegression`'s.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values of C, or how many to space logarithmically from 1e-4 to 1e4.
    alphas : int or array-like, default=10
        Another way to give `Cs`, as 1 / alphas. Leave one of the two at 10.
    l1_ratios : array-like, default=None
        The values of `l1_ratio`. None is the L2 penalty alone.
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
        "auto" and "elasticnet" follow `l1_ratios`; the others overrule it.
    cv : int, splitter or iterable of (train, test), default=None
        None is five stratified folds.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name, which `score` uses too. None is accuracy.
    refit : bool, default=True
        Fit all rows with the values whose mean score is best. Otherwise average each fold's best
        model, and its values.
    use_legacy_attributes : bool or "auto", default="auto"
        True gives the attributes the layout of scikit-learn up to 1.9: `scores_` and
        `coefs_paths_` are dicts by class, and `C_` and `l1_ratio_` have an element a class. False
        gives the layout of 1.10, listed below. "auto" follows the installed scikit-learn.
    class_weight : dict or "balanced", default=None
        It is worked out from all rows. It weighs the fits, and as in the installed scikit-learn,
        from 1.10 on also the folds' scores.
    multi_class : {"auto", "ovr", "multinomial"}, default="auto"
        Only a binary model of two classes and a multinomial model of more are offered.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    C_, alpha_, l1_ratio_ : float
        The values chosen.
    Cs_, alphas_, l1_ratios_ : ndarray
        The values tried.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, len(coef_), n_features + 1)
        The intercept is last, and absent unless it is fitted.
    solver_ : str
        `solver`, with scikit-learn's default in place of "auto".
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LogisticModel._parameter_constraints,
        "Cs": [COUNT, "array-like", DEPRECATED],
        "alphas": [COUNT, "array-like"],
        "l1_ratios": ["array-like", None, _WARN],
        "penalty": [one_of("auto", *PENALTIES), DEPRECATED],
        "cv": ["cv_object"],
        "scoring": [one_of(*get_scorer_names()), callable, None, _WARN],
        "refit": ["boolean"],
        "use_legacy_attributes": ["boolean", one_of("auto"), _WARN, DEPRECATED],
    }
    _: KW_ONLY
    Cs: Any = 10
    alphas: Any = 10
    l1_ratios: Any = None
    penalty: str = "auto"
    cv: Any = None
    scoring: Any = None
    refit: bool = True
    use_legacy_attributes: bool | str = "auto"

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty, and fit the model.

        A weight multiplies its row's loss, and its part of a score. `params`, such as `groups`, go
        to the splitter and the scorer, and need metadata routing.
        """
        Cs, l1_ratios = self._grid_of_C(), self._grid_of_l1_ratios()
        X, codes, factors, weights = self._check_training_set(X, y, sample_weight)
        if self._is_multinomial() != (len(factors) > 2):
            raise ValueError(
                f"multi_class={self.multi_class!r} with solver={self.solver!r} is not offered for "
                f"{len(factors)} classes. Leave both at their defaults, or for one class against "
                "the rest use OneVsRestClassifier(LogisticRegressionCV(...))."
            )
        given, weights = weights, self._row_weights(codes, factors, weights)
        routes = routed(self, "fit", given, params)
        if self.class_weight is not None and _installed_version() >= (1, 10):
            by_class = factors[codes] * routes[1].get("sample_weight", 1)
            routes = routes[0], {**routes[1], "sample_weight": by_class}
        settings = [self._settings_at(1.0, penalty_of("elasticnet", 1.0, r)) for r in l1_ratios]
        search = self._search(X, codes, weights, settings, Cs, routes)

        # Of equal scores, the first C wins, and then the first ratio. NaN never does.
        scores = np.where(np.isnan(search.scores), -np.inf, search.scores).transpose(0, 2, 1)
        if self.refit:
            scores = np.broadcast_to(scores.sum(axis=0), scores.shape)
        if not (scores > -np.inf).any(axis=(1, 2)).all():
            raise ValueError(
                f"scoring={self.scoring!r} is NaN for every C in some fold. "
                "Use fewer folds, so that each holds every class."
            )
        best_C, best_ratio = np.divmod(scores.reshape(len(scores), -1).argmax(1), len(l1_ratios))
        mean = search.models[np.arange(len(scores)), best_ratio, best_C].mean(axis=0)
        model, outcome = Start(mean[:, :-1].copy(), mean[:, -1].copy()), search.outcome
        if self.refit:
            C, l1_ratio = Cs[best_C[0]], l1_ratios[best_ratio[0]]
            chosen, targets = settings[best_ratio[0]]._replace(C=C), _targets(codes, len(factors))
            last = fit(X, targets, chosen, sample_weight=weights, start=model, n_jobs=self.n_jobs)
            model = Start(last.coef, last.intercept)
            outcome = Outcome.total([outcome, last.outcome])
        else:
            C, l1_ratio = self._mean_C(Cs[best_C]), l1_ratios[best_ratio].mean()
        self._warn_of(outcome)
        self._store_model(X, model)
        self.Cs_ = Cs
        self.alphas_ = _inverse(Cs)
        self.l1_ratios_ = l1_ratios
        self._store_search(search, float(C), float(l1_ratio))
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """The measure that `scoring` names, on these rows."""
        scorer = get_scorer(self._scoring())
        check_is_fitted(self, "coef_")
        require_array(self.classes_, "classes_", (max(np.size(self.intercept_), 2),))
        return float(scorer(self, X, y, **routed(self, "score", sample_weight, score_params)[1]))

    def get_metadata_routing(self) -> Any:
        """How `fit` and `score` hand their keyword arguments to the splitter and the scorer."""
        return router_of(self, get_scorer(self._scoring()), "fit", "score")

    def _scoring(self) -> Any:
        return "accuracy" if self.scoring in (None, "warn") else self.scoring

    def _has_alphas(self) -> bool:
        return not (isinstance(self.alphas, Integral) and int(self.alphas) == _DEFAULT_GRID)

    def _grid_of_C(self) -> Array:
        grid = unless_deprecated(self.Cs, _DEFAULT_GRID)
        if self._has_alphas():
            if not (isinstance(grid, Integral) and int(grid) == _DEFAULT_GRID):
                raise ValueError("Set either alphas or Cs, which are 1 / alphas, but not both.")
            grid = self.alphas
            if not isinstance(grid, Integral):
                grid = _inverse(checked_grid(grid, "alphas", 0, 1 / np.finfo(float).tiny))
        if isinstance(grid, Integral):
            return np.logspace(-4, 4, int(grid))
        return checked_grid(grid, "Cs", float(np.finfo(float).tiny), np.inf)

    def _has_l1_ratios(self) -> bool:
        return not (self.l1_ratios is None or isinstance(self.l1_ratios, str))

    def _grid_of_l1_ratios(self) -> Array:
        ratios = checked_grid(self.l1_ratios, "l1_ratios", 0, 1) if self._has_l1_ratios() else None
        if self.penalty in ("l1", "l2"):
            ratio = float(self.penalty == "l1")
            if ratios is not None and ratios.any() and (ratios != ratio).any():
                message = f"penalty={self.penalty!r} overrules l1_ratios. Leave it at its default."
                warnings.warn(message, stacklevel=4)
            return np.array([ratio])
        if ratios is None and self.penalty == "elasticnet":
            raise ValueError("l1_ratios must be set when penalty is 'elasticnet'.")
        return np.zeros(1) if ratios is None else ratios

    def _mean_C(self, Cs: Array) -> float:
        """The mean of the values as the user gave them."""
        return float(_inverse(_inverse(Cs).mean()) if self._has_alphas() else Cs.mean())

    def _search(
        self,
        X: Matrix,
        codes: Array,
        weights: Array | None,
        settings: list[Settings],
        Cs: Array,
        routes: tuple[Any, Any],
    ) -> _Search:
        for_splitter, for_scorer = routes
        splitter = check_cv(self.cv, codes, classifier=True)
        folds = split(splitter, X, codes, weights, for_splitter)
        classes, scoring, n_jobs = self.classes_, self._scoring(), self.n_jobs
        targets = _targets(codes, len(classes))

        def run(task: tuple[list[Array], Settings]) -> tuple[Path, Array]:
            (train, test), one = task
            path = fit_path(X, targets, one, Cs, sample_weight=weights, rows=train, n_jobs=n_jobs)
            return path, path_scores(scoring, path.models, X, codes, classes, test, for_scorer)

        tasks = list(product(folds, settings))
        is_small = stored_entries(X) * (len(classes) - 1) < _LEAST_PARALLEL_WORK
        results = run_tasks(
            run,
            tasks,
            n_jobs=1 if is_small else n_jobs,
            most_at_once=paths_at_once(X, targets, settings, len(Cs), len(folds)),
            uses_blas=False,
            verbose=self.verbose,
            label="folds",
        )
        grid = len(folds), len(settings), len(Cs)
        models = np.stack([path.models for path, _ in results])
        return _Search(
            models.reshape(*grid, *models.shape[2:]),
            np.reshape([scores for _, scores in results], grid),
            np.reshape([path.n_iter for path, _ in results], grid),
            Outcome.total([path.outcome for path, _ in results]),
        )

    def _is_legacy(self) -> bool:
        if not isinstance(self.use_legacy_attributes, str):
            return bool(self.use_legacy_attributes)
        return _installed_version() < (1, 10)

    def _store_search(self, search: _Search, C: float, l1_ratio: float) -> None:
        paths = search.models if self.fit_intercept else search.models[..., :-1]
        chosen = {"C_": C, "alpha_": float(_inverse(C)), "l1_ratio_": l1_ratio}
        tables = {"coefs_paths_": paths, "scores_": search.scores, "n_iter_": search.n_iter}
        if not self._is_legacy():
            self.__dict__.update(chosen | tables)
            return
        paths, scores, n_iter = (
            table.swapaxes(1, 2) if self._has_l1_ratios() else table[:, 0]
            for table in tables.values()
        )
        names = self.classes_[-len(self.coef_) :].tolist()
        self.__dict__.update({name: np.full(len(names), value) for name, value in chosen.items()})
        self.coefs_paths_ = {name: paths[..., index, :] for index, name in enumerate(names)}
        self.scores_ = {name: scores.copy() for name in names}
        self.n_iter_ = n_iter[np.newaxis]
