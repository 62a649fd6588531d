"""What the naive Bayes models share: sum the rows, estimate from the sums, and score in blocks."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from javelina._core import validation
from javelina._core.base import Estimator, all_or_nothing
from javelina._core.blocks import predict_in_blocks
from javelina._core.class_weight import CLASS_WEIGHT, class_weights
from javelina._core.division import ByRows
from javelina._data.class_scores import softmax, winners
from javelina._data.fitted import require_array
from javelina._data.frames import Columns, checked_values
from javelina._data.label_sets import class_sets
from javelina._data.rows import Array, Matrix, stored_entries
from javelina._data.scores import linear_scores
from javelina.bayes._derived import derived
from javelina.bayes._group_sums import SufficientStatistic, Sums, group_sums
from javelina.bayes._labels import BLOCK_ENTRIES, BayesLabels
from javelina.bayes._sums import add_class_sums, add_sums, among_classes
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.shards import LocalShards, Shard, Shards
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES

Arrays = Mapping[str, Array]

_BLOCK_SCORES = 1 << 18
_MIN_KEPT_WEIGHTS = 1 << 14  # Fewer are turned into terms within a prediction's own overhead.
_WEIGHT_REUSE = 16  # A block must use each weight so often to gain from packed weights.


def log_or_minus_infinity(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities))


def check_priors(priors: Any, name: str, n_classes: int) -> Array:
    checked = np.array(priors, np.float64)
    if checked.shape != (n_classes,):
        raise ValueError(
            f"Number of priors must match number of classes: {name} has shape {checked.shape}, "
            f"but there are {n_classes} classes."
        )
    if not (np.isfinite(checked).all() and checked.min() >= 0 and checked.any()):
        raise ValueError(f"Priors must be non-negative, finite and not all zero: {name}={priors}.")
    return checked


def proportions(counts: Array) -> Array:
    """Each class's proportion of the weight; zeros where there is none."""
    total = counts.sum(axis=-1, keepdims=True)
    return np.asarray(counts / np.where(total > 0, total, 1))


class NaiveBayes(ClassifierMixin, Estimator):  # type: ignore[misc]
    """A subclass says what to sum, and turns sums into attributes and attributes into scores.

    Its hooks see a stack of problems, as arrays of (problems, classes, ...): one problem for the
    estimator alone, or a problem of two classes for each label.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "class_weight": CLASS_WEIGHT,
    }
    _is_linear: ClassVar[bool] = False
    class_weight: Any
    classes_: Array

    def _sufficient_statistic(self) -> SufficientStatistic:
        raise NotImplementedError

    def _check_values(self, X: Matrix) -> None:
        """Raise if the model cannot be fitted to these finite values."""

    def _estimate(
        self, counts: Array, moments: Array, shift: Array, n_jobs: int | None = 1
    ) -> dict[str, Array]:
        """The fitted attributes, by name."""
        raise NotImplementedError

    def _log_prior(self, fitted: Arrays) -> Array:
        raise NotImplementedError

    def _terms(self, fitted: Arrays, signs: Array) -> dict[str, Array]:
        """What `_label_scorer` needs for each problem's log-likelihoods, summed with `signs`."""
        raise NotImplementedError

    def _label_scorer(self, state: Arrays, team: Team | None = None) -> Callable[[Matrix], Array]:
        raise NotImplementedError

    def _class_terms(self) -> dict[str, Array]:
        """`_terms` with each fitted class as a problem of its own."""
        raise NotImplementedError

    def _kept(self, compute: Callable[..., dict[str, Array]], *names: str) -> dict[str, Array]:
        """`compute` of the named fitted arrays, which a large model keeps between calls."""
        if len(self.classes_) * self.n_features_in_ < _MIN_KEPT_WEIGHTS:
            return compute(*(vars(self)[name] for name in names))
        return derived(self, names, compute)

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model in one pass over the dense or sparse rows `X` and their classes `y`."""
        with Team(self.n_jobs) as team:
            self._fit_shards(LocalShards(self._check_shard(X, y, sample_weight), team))
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows. The result is that of one `fit` on all batches.

        The first call needs `classes`, which lists all that any batch may hold.
        """
        first_call = "classes_" not in vars(self)
        if first_call and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if classes is None:
            classes = require_array(self.classes_, "classes_", (None,))
        else:
            classes = np.unique(classes)
        if not first_call and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                f"was: {self.classes_!r}"
            )
        shard = self._check_shard(X, y, sample_weight, reset=first_call)
        if unseen := sorted(set(shard.y.classes.tolist()) - set(classes.tolist())):
            raise ValueError(
                f"The target label(s) {unseen} in y do not exist in the initial classes "
                f"{classes.tolist()}."
            )
        self._add_batch(shard, classes)
        return self

    def _add_batch(self, shard: Shard, classes: Array) -> None:
        with Team(self.n_jobs) as team:
            present, sums = _class_sums(self._sufficient_statistic(), shard, team)
        sums = among_classes(sums, present, classes)
        if "classes_" in vars(self):
            for name, own in sums.stored().items():
                require_array(self._sums[name], name, own.shape)
            sums = add_sums(Sums.from_stored(self._sums), sums)
        self._finish(classes, sums)

    def __javelina_division__(self) -> ByRows:
        return ByRows(self._check_shard, self._fit_shards, is_random=False)

    def _check_shard(
        self, X: Any, y: Any, sample_weight: Any = None, *, reset: bool = True
    ) -> Shard:
        X = validation.check_features(self, X, reset=reset)
        self._check_values(X)
        y = validation.check_classes(y, X.shape[0], self)
        return Shard(X, y, validation.check_sample_weight(sample_weight, X.shape[0]))

    def _fit_shards(self, shards: Shards) -> None:
        found = shards.reduce(partial(_class_sums, self._sufficient_statistic()), add_class_sums)
        self.n_features_in_ = shards.n_features
        self._finish(*found)

    def _finish(self, classes: Array, sums: Sums) -> None:
        self._require_finite(sums)
        job = f"A model of {len(classes):,} classes and {len(sums.shift):,} features"
        require_memory(3 * sums.moments.nbytes, job, "Drop rare features.")
        counts, moments = self._weighted(classes, sums.counts[None, 1:, 0], sums.moments[None, 1:])
        if not counts.any():
            raise ValueError("class_weight leaves no row with any weight.")
        # An array that is set as an attribute would count as lent.
        for name, stack in self._estimate(counts, moments, sums.shift, self.n_jobs).items():
            self.__dict__[name] = stack[0] if stack.ndim > 1 else float(stack[0])
        self.classes_ = classes
        self._sums: dict[str, Array] = sums.stored()

    def _require_finite(self, sums: Sums) -> None:
        if not (np.isfinite(sums.moments[0]).all() and np.isfinite(sums.counts[0, 0])):
            raise ValueError(
                f"X or sample_weight is too large for {type(self).__name__}: the sums over the "
                "rows overflow float64. Scale them down."
            )

    def _weighted(self, classes: Array, counts: Array, moments: Array) -> tuple[Array, Array]:
        if self.class_weight is None:
            return counts, moments
        factors = np.array([class_weights(self.class_weight, classes, own) for own in counts])
        return counts * factors, moments * factors[:, :, None, None]

    def __javelina_labels__(self) -> BayesLabels:
        return BayesLabels(self)

    def _by_blocks(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """`finish` of each block's joint log-likelihoods, while they are in cache."""
        X = validation.check_query(self, X)
        terms = self._class_terms()
        log_prior = self._log_prior(vars(self))
        n_classes = len(require_array(self.classes_, "classes_", (None,)))
        if not len(terms["constant"]) == np.size(log_prior) == n_classes:
            raise ValueError(
                f"The fitted arrays do not fit each other: they have {n_classes} classes, "
                f"{np.size(log_prior)} priors and {len(terms['constant'])} rows of weights."
            )
        terms = terms | {"constant": terms["constant"] + log_prior}
        if self._is_linear and n_classes <= LANES:  # So few scores need no blocks.
            return finish(linear_scores(X, terms["linear"], terms["constant"], self.n_jobs))
        X = X if isinstance(X, Columns) else checked_values(X, self.n_jobs)
        step = _block_rows(X, n_classes)
        if X.shape[0] <= step and not isinstance(X, Columns):
            with Team(self.n_jobs) as team:
                return finish(self._label_scorer(terms, team)(X))
        score, like = self._label_scorer(terms), finish(np.zeros((1, n_classes)))
        return predict_in_blocks(
            lambda block: finish(score(block)),
            X,
            step,
            self.n_jobs,
            row_shape=like.shape[1:],
            dtype=like.dtype,
        )

    def predict(self, X: Any) -> Array:
        """Each row's most probable class, as an array of shape (n_samples,)."""
        numbers = self._by_blocks(X, partial(winners, n_jobs=self.n_jobs))
        return np.asarray(self.classes_).take(numbers)

    def predict_joint_log_proba(self, X: Any) -> Array:
        """log P(x, class), as an array of shape (n_samples, n_classes)."""
        return self._by_blocks(X, np.asarray)

    def predict_log_proba(self, X: Any) -> Array:
        """log P(class | x), as an array of shape (n_samples, n_classes)."""
        return self._by_blocks(X, partial(softmax, n_jobs=self.n_jobs, logarithm=True))

    def predict_proba(self, X: Any) -> Array:
        """P(class | x), as an array of shape (n_samples, n_classes)."""
        return self._by_blocks(X, partial(softmax, n_jobs=self.n_jobs))


def _block_rows(X: Matrix | Columns, n_classes: int) -> int:
    if isinstance(X, Columns):
        return min(X.block_rows, 1 + _BLOCK_SCORES // n_classes)
    row_entries = 1 + stored_entries(X) / X.shape[0]
    min_rows = _WEIGHT_REUSE * min(X.shape[1] / row_entries, BLOCK_ENTRIES / n_classes)
    return int(max(_BLOCK_SCORES / (row_entries + n_classes), min_rows, 1))


def _class_sums(statistic: SufficientStatistic, shard: Shard, team: Team) -> tuple[Array, Sums]:
    sets = class_sets(shard.y.codes, len(shard.y.classes))
    sums = group_sums(shard.X, sets, shard.sample_weight, None, statistic, team, exclusive=True)
    return shard.y.classes, sums
