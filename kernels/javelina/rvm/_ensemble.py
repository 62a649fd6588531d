"""Relevance vector classifiers on fractions of each class, and their vote."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone

from javelina._core import validation
from javelina._core.base import MetaEstimator, all_or_nothing, validate_params
from javelina._core.blocks import predict_in_blocks
from javelina._core.division import ByTasks
from javelina._core.public import public
from javelina._data.fitted import require_array
from javelina._data.rows import Array, Matrix
from javelina.runtime.parallel.tasks import run_tasks
from javelina.rvm._classifier import RVC
from javelina.rvm._gram.kernel_functions import PRECOMPUTED, require_square

_BLOCK_ROWS = 1024
_TIE_BREAK = 1e-6  # The mean probabilities count as this part of a vote.


@public("javelina.rvm")
@dataclass(eq=False, repr=False)
class RVCEnsemble(ClassifierMixin, MetaEstimator):  # type: ignore[misc]
    """Dong and Tian's ensemble: many small machines in place of one large one.

    Parameters
    ----------
    estimator : RVC, default=None
        The member to clone; None is `RVC()`. Its scaling and width are tuned once, for all.
    n_estimators : int, default=32
    sample_rate : float, default=0.4
        The fraction of each class that a member draws, without replacement; at least one row.
    voting : {"hard", "soft"}, default="hard"
        Count the members' predictions, ties going to the higher mean probability; or average
        their probabilities.
    random_state : int, RandomState or None, default=None
    n_jobs : int, default=None
    verbose : int, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of RVC
    estimators_samples_ : ndarray of shape (n_estimators, n_drawn)
        Each member's training rows. Its own `relevance_` counts within them.
    """

    _default_estimator = RVC
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MetaEstimator._parameter_constraints,
        "estimator": [RVC, None],
        "n_estimators": [validation.COUNT],
        "sample_rate": [validation.between(0, 1, "right")],
        "voting": [validation.one_of("hard", "soft")],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    estimator: RVC | None = None
    _: KW_ONLY
    n_estimators: int = 32
    sample_rate: float = 0.4
    voting: str = "hard"
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self.estimator, "kernel", None) == PRECOMPUTED
        return tags

    def __javelina_division__(self) -> ByTasks:
        return ByTasks()

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members, as tasks. They draw from the rows of positive `sample_weight`."""
        X = validation.check_features(self, X, reset=True)
        target = validation.check_classes(y, X.shape[0], self)
        self.classes_, codes, y = target.classes, target.codes, target[:]
        validation.require_two_classes(self.classes_, self)
        template = RVC() if self.estimator is None else self.estimator
        is_precomputed = template.kernel == PRECOMPUTED
        if is_precomputed:
            require_square(X)

        generator = np.random.default_rng(validation.draw_seed(self.random_state))
        weights = validation.check_sample_weight(sample_weight, len(y))
        groups = [np.flatnonzero(codes == code) for code in range(len(self.classes_))]
        if weights is not None:  # A class without weight keeps its rows, so that members know it.
            groups = [rows[weights[rows] > 0] if weights[rows].any() else rows for rows in groups]

        metric = None
        if template._is_tuned:
            validate_params(template)
            tuner = clone(template).set_params(n_jobs=self.n_jobs)
            metric = tuner._tune_for_members(X, y, weights, float(self.sample_rate))

        def draw(rows: Array) -> Array:
            return generator.choice(rows, max(1, round(self.sample_rate * len(rows))), False)

        def fit_member(rows: Array) -> Any:
            own = X[np.ix_(rows, rows)] if is_precomputed else X[rows]
            weighted = {} if weights is None else {"sample_weight": weights[rows]}
            member = clone(template)
            if metric is not None:
                member._given_metric = metric
            return member.fit(own, y[rows], **weighted)

        samples = [np.sort(np.concatenate([*map(draw, groups)])) for _ in range(self.n_estimators)]
        self.estimators_ = run_tasks(
            fit_member, samples, n_jobs=self.n_jobs, verbose=self.verbose, label="members"
        )
        self.estimators_samples_ = np.array(samples)
        return self

    def _vote(self, X: Matrix) -> Array:
        require_array(self.classes_, "classes_", np.shape(self.estimators_[0].classes_))
        votes, soft = np.zeros((2, X.shape[0], len(self.classes_)))
        for member, rows in zip(self.estimators_, self.estimators_samples_, strict=True):
            own = X
            if member.kernel == PRECOMPUTED:
                own = X[:, require_array(rows, "estimators_samples_", (None,), below=X.shape[1])]
            probabilities = member.predict_proba(own)
            votes[np.arange(len(votes)), probabilities.argmax(axis=1)] += 1
            soft += probabilities / len(self.estimators_)
        if self.voting == "soft":
            return np.asarray(soft)
        return np.asarray((votes + _TIE_BREAK * soft) / (len(self.estimators_) + _TIE_BREAK))

    def predict_proba(self, X: Any) -> Array:
        """Each class's fraction of the votes, or its mean probability."""
        X = validation.check_features(self, X, reset=False)
        return predict_in_blocks(
            self._vote, X, _BLOCK_ROWS, self.n_jobs, row_shape=self.classes_.shape, uses_blas=True
        )

    def predict(self, X: Any) -> Array:
        """The class that wins the vote."""
        codes = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_.take(codes))
