"""The four ensembles: the methods of binary relevance, each on an adapter of its own."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
import scipy.sparse as sp

from javelina._core.public import public
from javelina._core.validation import COUNT, draw_seed, one_of
from javelina._data.rows import Array, Matrix
from javelina.linear._estimators import LogisticRegression
from javelina.multilabel._binary_relevance.fitting import LabelModel
from javelina.multilabel._binary_relevance.prediction import linear_weights
from javelina.multilabel._ensembles.chains import ChainsAdapter, links_by_label
from javelina.multilabel._ensembles.kernels import CHAIN_METHODS
from javelina.multilabel._ensembles.powersets import PowersetsAdapter
from javelina.multilabel._interop import input_tags
from javelina.multilabel._learners.choice import adapter_for
from javelina.multilabel._learners.clones import ClonesAdapter
from javelina.multilabel._learners.linear import LinearAdapter
from javelina.multilabel._learners.protocol import Adapter
from javelina.multilabel._learners.statistics import StatisticsAdapter
from javelina.multilabel._targets import label_pattern


class Ensemble(LabelModel):
    """A model of labels whose adapter is composed around that of its learner."""

    layout = "auto"

    def _composed(self, inner: Adapter, *, is_fitted: bool) -> Adapter:
        """The ensemble's adapter. One for a new fit has drawn its seed, which folds then share."""
        raise NotImplementedError

    def _fresh_adapter(self) -> Adapter:
        inner = super()._fresh_adapter()
        if input_tags(inner.learner).pairwise:
            raise ValueError("estimator cannot take a precomputed kernel or distance matrix here.")
        return self._composed(inner, is_fitted=False)

    def _fitted_adapter(self) -> Adapter:
        self._require_fitted()
        kind = ClonesAdapter if "estimators_" in vars(self) else adapter_for
        return self._composed(kind(self.estimator_), is_fitted=True)

    def _block_plan(self, adapter: Adapter, X: Matrix, n_labels: int) -> tuple[int, int | None]:
        state = self._state
        n_outputs = state["orders"].size if "orders" in state else len(state["set_offsets"])
        return super()._block_plan(adapter, X, n_labels + n_outputs)


def _random_orders(n_chains: int, seed: int, n_labels: int) -> Array:
    rng = np.random.RandomState(seed)  # It gives scikit-learn's order for the same seed.
    return np.array([rng.permutation(n_labels) for _ in range(n_chains)], np.int64)


def _given_order(order: Any, n_labels: int) -> Array:
    order = np.arange(n_labels) if order is None else np.asarray(order)
    if order.ndim != 1 or sorted(order.tolist()) != list(range(n_labels)):
        raise ValueError(f"invalid order: it must list each of 0 to {n_labels - 1} once.")
    return np.array([order], np.int64)


class _Chains(Ensemble):
    _default_estimator = LogisticRegression

    def _contributions(self, X: Any, label: int) -> Any:
        adapter, fitted, X = self._queries(X, by_blocks=False)
        orders, chains = fitted.state["orders"], cast(ChainsAdapter, adapter)
        weights = linear_weights(self)[np.flatnonzero(orders == label)]
        passed = chains.link_scorer(fitted, chains.inner.scorer)(X)[1][:, links_by_label(orders)]
        of_labels = (passed * weights[:, X.shape[1] :]).mean(axis=1)
        return sp.hstack(
            [sp.csr_array(X).multiply(weights[:, : X.shape[1]].mean(axis=0)), of_labels]
        )


@public("javelina.multilabel")
@dataclass(repr=False, eq=False, kw_only=True)
class ClassifierChain(_Chains):
    """A classifier for each label, which also sees the labels before it.

    It has the methods and attributes of `BinaryRelevance`, and the model of scikit-learn's chain.

    Parameters
    ----------
    estimator : classifier, default=None
        None is `LogisticRegression()`; nested parameters such as `estimator__C` work on it too.
    order : array-like of shape (n_labels,), "random" or None, default=None
        The columns of `Y`, from the first link to the last. None is their own order.
    cv : int, splitter or iterable, default=None
        Train each link on cross-validated predictions of the earlier labels. None uses the true
        ones, and is much faster.
    chain_method : str or list of str, default="predict"
        What a link passes on: "predict", "predict_proba", "predict_log_proba" or
        "decision_function". Of a list, the first that the learner has.
    threshold, min_labels, memory_limit, random_state, n_jobs, verbose
        As in `BinaryRelevance`. `threshold` changes the answers, and not what links pass on.

    Attributes
    ----------
    order_ : ndarray of shape (n_labels,)
    chain_method_ : str
    coef_ : ndarray of shape (n_labels, n_features + n_labels)
        Only for our linear learners: each link's weights for `X`, and then for the columns of `Y`.
    estimators_ : list of length n_labels
        Only for a learner that is cloned: the links, with None for a label that was constant.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Ensemble._parameter_constraints,
        "order": ["array-like", one_of("random"), None],
        "cv": ["cv_object"],
        "chain_method": [list, tuple, one_of(*CHAIN_METHODS)],
    }

    order: Any = None
    cv: Any = None
    chain_method: Any = "predict"

    @property
    def order_(self) -> Array:
        self._require_fitted()
        return np.array(self._state["orders"][0])

    def _is_random(self) -> bool:
        return isinstance(self.order, str) or super()._is_random()

    def _composed(self, inner: Adapter, *, is_fitted: bool) -> ChainsAdapter:
        orders = partial(_given_order, self.order)
        if is_fitted:
            return ChainsAdapter(inner, orders, self.chain_method_)
        asked = [self.chain_method] if isinstance(self.chain_method, str) else self.chain_method
        offered = [name for name in asked if name in CHAIN_METHODS and hasattr(inner.learner, name)]
        if not offered:
            raise ValueError(f"{type(inner.learner).__name__} has no chain_method among {asked}.")
        self.chain_method_: str = offered[0]
        if isinstance(inner, StatisticsAdapter) and offered[0] != "predict":
            inner = ClonesAdapter(inner.learner)  # Its score is linear only in a zero or a one.
        if isinstance(self.order, str):
            orders = partial(_random_orders, 1, draw_seed(self.random_state))
        return ChainsAdapter(inner, orders, offered[0], self.cv)


@public("javelina.multilabel")
@dataclass(repr=False, eq=False, kw_only=True)
class ChainEnsemble(_Chains):
    """The mean of several classifier chains in random orders.

    It averages their probabilities, or their decision functions if the learner has none, and has
    the methods and attributes of `BinaryRelevance`.

    Parameters
    ----------
    estimator : classifier, default=None
        None is `LogisticRegression()`; nested parameters such as `estimator__C` work on it too.
    n_chains : int, default=10
    threshold, min_labels, memory_limit, random_state, n_jobs, verbose
        As in `BinaryRelevance`. `random_state` also seeds the orders.

    Attributes
    ----------
    orders_ : ndarray of shape (n_chains, n_labels)
    coef_, estimators_
        As in `ClassifierChain`, for one chain after another.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Ensemble._parameter_constraints,
        "n_chains": [COUNT],
    }
    _draws_members = True

    n_chains: int = 10

    @property
    def orders_(self) -> Array:
        self._require_fitted()
        return np.array(self._state["orders"])

    def _composed(self, inner: Adapter, *, is_fitted: bool) -> ChainsAdapter:
        seed = 0 if is_fitted else draw_seed(self.random_state)
        return ChainsAdapter(inner, partial(_random_orders, self.n_chains, seed), "predict")


def _of_classes(inner: Adapter) -> Adapter:
    """Clones, unless the learner's own model of several classes can be fitted jointly."""
    is_coupled = isinstance(inner, LinearAdapter) and not inner.joint.is_one_against_rest
    is_weighted = getattr(inner.learner, "class_weight", None) is not None
    return ClonesAdapter(inner.learner) if is_coupled or is_weighted else inner


def _overlapping(n_labels: int, size: int, count: int, rng: np.random.Generator) -> list[Array]:
    """Distinct sets that each take the labels used least so far, so that all get like votes."""
    uses, found = np.zeros(n_labels), dict[bytes, Array]()
    evenness = 1.0
    while len(found) < count:
        labels = np.sort(np.argpartition(evenness * uses + rng.random(n_labels), size - 1)[:size])
        is_new = found.setdefault(labels.tobytes(), labels) is labels
        uses[labels] += is_new
        evenness = 1.0 if is_new else evenness / 2
    return list(found.values())


class _Powersets(Ensemble):
    @property
    def label_sets_(self) -> Any:
        self._require_fitted()
        listed = self._state["set_offsets"], self._state["set_labels"]
        return label_pattern(*listed, self._n_labels, copy=True)


@public("javelina.multilabel")
@dataclass(repr=False, eq=False, kw_only=True)
class LabelPowerset(_Powersets):
    """One classifier whose classes are the sets of labels that occur.

    It has the methods and attributes of `BinaryRelevance`. `predict` gives the best set, unless
    `threshold` is set. A label's probability is the sum over its sets. Without probabilities, its
    decision function is the best score of a set with the label less the best without.

    Parameters
    ----------
    estimator : classifier, default=None
        None is `LinearSVC()`; nested parameters such as `estimator__C` work on it too.
    min_count : int, default=1
        A row whose set is in fewer rows counts for the largest subset that is in so many, and is
        left out if there is none.
    threshold, min_labels, memory_limit, random_state, n_jobs, verbose
        As in `BinaryRelevance`.

    Attributes
    ----------
    label_sets_ : csr_array of shape (n_sets, n_labels)
    coef_ : ndarray of shape (n_sets, n_features)
        Only for a linear learner of ours that fits one class against the rest.
    estimators_ : list of length 1
        Only for a learner that is cloned. Its classes are the rows of `label_sets_`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Ensemble._parameter_constraints,
        "min_count": [COUNT],
    }

    min_count: int = 1

    def _composed(self, inner: Adapter, *, is_fitted: bool) -> PowersetsAdapter:
        return PowersetsAdapter(
            _of_classes(inner), lambda count: [np.arange(count)], self.min_count
        )


@public("javelina.multilabel")
@dataclass(repr=False, eq=False, kw_only=True)
class RAkEL(_Powersets):
    """Random k-labelsets: a vote among small label powersets.

    It has the methods and attributes of `BinaryRelevance`. `predict` gives the labels that most of
    their members vote for, unless `threshold` is set. Scores are the means of the members' own.

    Parameters
    ----------
    estimator : classifier, default=None
        None is `LinearSVC()`; nested parameters such as `estimator__C` work on it too.
    labelset_size : int, default=3
        The labels of a member, or all if there are fewer.
    n_estimators : int, default=None
        The members, or as many as can differ. None is twice the labels.
    disjoint : bool, default=False
        Give each label to one member. `n_estimators` is then ignored.
    threshold, min_labels, memory_limit, random_state, n_jobs, verbose
        As in `BinaryRelevance`. `random_state` also seeds the members.

    Attributes
    ----------
    members_ : list of ndarray
        Each member's columns of `Y`.
    label_sets_, coef_, estimators_
        As in `LabelPowerset`, for one member after another.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Ensemble._parameter_constraints,
        "labelset_size": [COUNT],
        "n_estimators": [COUNT, None],
        "disjoint": ["boolean"],
    }
    _draws_members = True

    labelset_size: int = 3
    n_estimators: int | None = None
    disjoint: bool = False

    def _draw_members(self, seed: int, n_labels: int) -> list[Array]:
        size, rng = min(int(self.labelset_size), n_labels), np.random.default_rng(seed)
        count = min(self.n_estimators or 2 * n_labels, math.comb(n_labels, size))
        if self.disjoint:
            parts = np.split(rng.permutation(n_labels), range(size, n_labels, size))
            self.members_ = [np.sort(part) for part in parts]
        elif count * size >= n_labels:
            self.members_ = _overlapping(n_labels, size, count, rng)
        else:
            raise ValueError(
                f"n_estimators={count} members of {size} labels cannot cover {n_labels} labels. "
                f"Use at least {-(-n_labels // size)}."
            )
        return self.members_

    def _composed(self, inner: Adapter, *, is_fitted: bool) -> PowersetsAdapter:
        seed = 0 if is_fitted else draw_seed(self.random_state)
        return PowersetsAdapter(_of_classes(inner), partial(self._draw_members, seed), 1)
