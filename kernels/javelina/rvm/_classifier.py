"""The relevance vector classifier."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, log_expit, softmax
from sklearn.base import ClassifierMixin

from javelina._core import validation
from javelina._core.class_weight import CLASS_WEIGHT, class_weights
from javelina._core.division import ByMatrices, ByTasks
from javelina._core.public import public
from javelina._data.classes import encode_classes
from javelina._data.fitted import misfit, require_array
from javelina._data.rows import Array
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.shards import Shard
from javelina.rvm._coupling import coupled, pairs_with_rivals
from javelina.rvm._error_bars import Anchors, choose_anchors, posterior_variance
from javelina.rvm._gram.table import Table
from javelina.rvm._machine import Machine
from javelina.rvm._refit.second_stage import refit
from javelina.rvm._solvers.training import used_rows
from javelina.rvm._solvers.training_set import RvmTargets, unit_weights
from javelina.rvm._tuning import Metric

_PROBLEM_BYTES = 2000  # A binary model's Python objects take at least this much.
_FIRST_STAGE_ROWS = (1024, 512)  # A lone problem, or one pair of several, finds vectors in these.
_DENSE_FROM = 0.5  # The weights are multiplied as a dense matrix once this share of it is filled.


def _logarithm(probabilities: Array) -> Array:
    np.maximum(probabilities, np.finfo(np.float64).tiny, out=probabilities)
    return np.log(probabilities, out=probabilities)


@public("javelina.rvm")
@dataclass(eq=False, repr=False, kw_only=True)
class RVC(ClassifierMixin, Machine):  # type: ignore[misc]
    """A sparse, probabilistic kernel classifier.

    After Tipping, "Sparse Bayesian Learning and the Relevance Vector Machine". By default it
    scales the columns, tunes the kernel and adds a second stage. With any other `gamma` it is
    Tipping's model on the columns as given.

    Parameters
    ----------
    kernel : "rbf", "linear", "poly", "precomputed" or callable, default="rbf"
        A callable takes two matrices of rows and returns their kernel matrix.
    gamma : "tune", "scale", "auto" or float, default="tune"
        "tune" chooses the width of the "rbf" kernel on held-out loss; for other kernels it is
        "scale". The other values, `degree` and `coef0` mean what they do in scikit-learn's `SVC`.
    scale : "auto" or bool, default="auto"
        True divides each column by its deviation, under a built-in kernel. "auto" chooses the
        columns' scaling together with a tuned width, and is otherwise False.
    refit : "auto" or bool, default="auto"
        Add a second stage, in which every problem uses all the vectors and some further rows. It
        is more accurate, and its probabilities are calibrated on held-out rows. "auto" adds it
        when the width is tuned.
    max_vectors : int, default=None
        The most training rows that the model may keep. None allows 2,048 a problem.
    degree : int, default=3
    coef0 : float, default=0.0
    fit_intercept : bool, default=True
        Offer a bias, which is kept only if the evidence wants it.
    solver : {"auto", "reestimate", "sequential"}, default="auto"
        "reestimate" starts from every row. "sequential" starts from none. "auto" is the
        sequential solver, started from re-estimation on a sample.
    parallel : {"auto", "multiclass", "matop", "hybrid"}, default="auto"
        A problem a worker; BLAS threads inside one problem; or each where it pays ("auto").
        Under `mpi.fit`, "matop" spreads each problem over the ranks.
    multiclass : {"ovo", "ovr"}, default="ovo"
        A problem a pair of classes, with coupled probabilities; or a problem a class.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        For pairs of more than two classes: each class's log-probability, or each pair's log-odds.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the log-likelihood of each class's rows.
    tol : float, default=0.01
        The least gain in log evidence that justifies a move; for "reestimate", the largest change
        of a log α at convergence.
    max_iter : int, default=2000
        The most rounds a problem.
    n_jobs : int, default=None
    verbose : int, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    gamma_ : float
        Only for the "rbf" and "poly" kernels. It applies to the scaled columns.
    relevance_ : ndarray of shape (n_vectors,)
        The training rows that any problem uses, ascending.
    relevance_vectors_ : {ndarray, sparse array} of shape (n_vectors, n_features)
    vector_indices_ : list of ndarray
        For each binary problem, the positions in `relevance_` of its vectors. Pairs are in the
        order (0, 1), (0, 2), …, and a positive output favours the second class.
    weights_ : list of ndarray
        For each problem, its vectors' weights.
    intercept_ : ndarray of shape (n_problems,)
    alpha_, covariance_ : list of ndarray
        For each problem, the prior precisions and the posterior covariance of its weights and,
        last, its bias. An unused bias has an infinite α. With `refit`, these and the evidence are
        of the first stage, which under a tuned width sees only a sample of a large problem.
    log_evidence_, n_iter_ : ndarray of shape (n_problems,)
    coef_ : ndarray of shape (n_problems, n_features)
        Only for the linear kernel.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Machine._parameter_constraints,
        "multiclass": [validation.one_of("ovo", "ovr")],
        "decision_function_shape": [validation.one_of("ovo", "ovr")],
        "class_weight": CLASS_WEIGHT,
    }

    multiclass: str = "ovo"
    decision_function_shape: str = "ovr"
    class_weight: Any = None

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        super()._upgrade_state(state, version)
        if version < 2 and "relevance_" in state:
            state |= {"_first_stage": None, "_mean_squares": np.zeros(len(state["intercept_"]))}

    def _targets(self, y: Array, sample_weight: Array | None) -> RvmTargets:
        self.classes_, codes = encode_classes(y)
        validation.require_two_classes(self.classes_, self)
        n_classes = len(self.classes_)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.max()
        totals = np.bincount(codes, weights, n_classes)
        weights = weights * class_weights(self.class_weight, self.classes_, totals)[codes]
        rows = np.flatnonzero(weights)
        counts = np.bincount(codes[rows], minlength=n_classes)
        if np.count_nonzero(counts) < 2:
            raise ValueError("RVC needs rows of positive weight in at least two classes.")
        weights = unit_weights(weights)
        self._by_pairs = self.multiclass == "ovo" or n_classes == 2
        n_problems = math.comb(n_classes, 2) if self._by_pairs else n_classes
        require_memory(
            _PROBLEM_BYTES * n_problems,
            f"RVC's {n_problems:,} binary problems for {n_classes:,} classes",
            "Merge rare classes, or use LabelTree; if y is a quantity, use RVR.",
        )
        if not self._by_pairs:
            return RvmTargets(codes, weights, [rows], [(0,)] * n_classes, range(n_classes))
        groups = np.split(rows[np.argsort(codes[rows], kind="stable")], counts.cumsum()[:-1])
        pairs = list(combinations(range(n_classes), 2))
        return RvmTargets(codes, weights, groups, pairs, [second for _, second in pairs])

    def _check_shard(self, X: Any, y: Any, sample_weight: Any) -> Shard:
        X = validation.check_features(self, X, reset=True)
        y = validation.check_class_target(y, X.shape[0], self)
        return Shard(X, y, validation.check_sample_weight(sample_weight, len(y)))

    def _tune_for_members(self, X: Any, y: Array, weights: Array | None, share: float) -> Metric:
        """For machines that each see a `share` of the rows, and find this in `_given_metric`."""
        table = Table(X, None)
        return self._metric(table, self._without_copies(table, self._targets(y, weights)), share)

    def _fit_table(self, table: Table, y: Array, sample_weight: Array | None) -> None:
        targets = first = self._targets(y, sample_weight)
        if self.gamma == "tune" or self._is_refitted:
            targets = self._without_copies(table, targets)
        if self.gamma == "tune":
            is_sampled = self._is_tuned and self._is_refitted and self.solver != "reestimate"
            count = _FIRST_STAGE_ROWS[len(targets.groups) > 2]
            first = targets.sampled(count) if is_sampled else targets
        metric = self.__dict__.pop("_given_metric", None)
        data = self._training_set(table, targets if self._is_tuned else first, metric)
        options, second = self._options(), None
        models = self._train(data, first, options)
        with blas_threads(1):
            anchors = choose_anchors(data, targets.all_rows())
        if self._is_refitted:
            second = refit(data, targets, models, options.stopping.max_vectors, self.n_jobs)
        self._keep_rows(table, second.vectors if second else used_rows(models), anchors)

        indices = [np.searchsorted(self.relevance_, model.rows) for model in models]
        if second is None:
            self.vector_indices_, self._first_stage = indices, None
            self.weights_ = [model.weights[:-1] for model in models]
            biases = np.array([model.weights[-1] for model in models])
        else:
            self.vector_indices_ = [np.arange(len(second.vectors))] * len(models)
            self._first_stage = indices
            self.weights_, biases = list(second.weights), second.intercepts
        self.intercept_ = biases - self._intercept_shift(self._weight_matrix())
        self.alpha_ = [model.alpha for model in models]
        self.covariance_ = [model.covariance for model in models]
        self._mean_squares = np.array([model.mean_square for model in models])
        self.log_evidence_ = np.array([model.log_evidence for model in models])
        self.n_iter_ = np.array([model.n_iter for model in models])

    def __javelina_division__(self) -> ByTasks | ByMatrices:
        tasks = ByTasks(one_at_a_time=self.parallel != "multiclass", is_random=False)
        has_own_fit = type(self).fit is not RVC.fit  # Only tasks would call a subclass's.
        return self._by_matrices(tasks) if self.parallel == "matop" and not has_own_fit else tasks

    @property
    def coef_(self) -> Array:
        validation.require_fitted(self)
        return self._linear_coefficients(self._weight_matrix())

    def _weight_matrix(self) -> Any:
        """Problems × vectors."""
        try:  # A check of each problem's arrays would outlast a one-row prediction.
            lengths = list(map(len, self.vector_indices_))
            is_paired = lengths == list(map(len, self.weights_))
            weights = np.concatenate(self.weights_, dtype=np.float64)
            indices = np.concatenate(self.vector_indices_)
        except (TypeError, ValueError):
            is_paired = False
        if not (is_paired and weights.ndim == 1):
            raise misfit(
                "weights_ and vector_indices_", "must be lists of equally long real vectors"
            )
        shape = len(lengths), len(require_array(self.relevance_, "relevance_", (None,)))
        require_array(indices, "vector_indices_", (None,), below=shape[1])
        matrix = sp.csr_array((weights, indices, np.cumsum([0, *lengths])), shape=shape)
        return matrix.toarray() if len(weights) > _DENSE_FROM * math.prod(shape) else matrix

    def _log_odds_function(self) -> Callable[[Array], Array]:
        """From kernel values to rows × problems."""
        n_classes = len(require_array(self.classes_, "classes_", (None,)))
        n_problems = math.comb(n_classes, 2) if self._by_pairs else n_classes
        require_array(self.intercept_, "intercept_", (n_problems,))
        weights = self._weight_matrix()
        if weights.shape[0] != n_problems:
            raise misfit("weights_", f"must have {n_problems} arrays, one a problem")
        biases = self.intercept_ + self._intercept_shift(weights)
        return lambda values: (weights @ values).T + biases

    def _probabilities(self, log_odds: Array) -> Array:
        if len(self.classes_) == 2:
            return np.asarray(expit(log_odds * [-1, 1]))
        if self._by_pairs:
            return coupled(log_odds, len(self.classes_))
        return np.asarray(softmax(log_expit(log_odds), axis=1))

    def decision_function(self, X: Any, return_std: bool = False) -> Any:
        """Log-odds, one a row for two classes; for more, see `decision_function_shape`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the deviation of each latent score, which grows away from the data. For
            a class of a pairwise model, it is that of its pair with its strongest rival.

        Returns
        -------
        scores : ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
        std : ndarray of the same shape
            Only with `return_std`.
        """
        validation.require_fitted(self)
        n_classes = len(self.classes_)
        by_class = n_classes > 2 and self._by_pairs and self.decision_function_shape == "ovr"
        width = n_classes if by_class else len(self.intercept_)
        columns = 0 if n_classes == 2 else slice(None)
        log_odds = self._log_odds_function()

        def scores(values: Array) -> Array:
            return (
                _logarithm(self._probabilities(log_odds(values))) if by_class else log_odds(values)
            )

        def with_std(values: Array, at_anchors: Array) -> Array:
            own, std = scores(values), self._latent_std(values, at_anchors)
            if by_class:
                std = np.take_along_axis(std, pairs_with_rivals(own), axis=1)
            return np.stack([own, std], axis=1)

        if not return_std:
            return self._predict_in_blocks(X, scores, (width,))[:, columns]
        both = self._predict_in_blocks(X, with_std, (2, width), with_anchors=True)
        return both[:, 0, columns], both[:, 1, columns]

    def _latent_std(self, values: Array, at_anchors: Array) -> Array:
        """Far from the data, a score may be as large as the scores among them."""
        posteriors = zip(self.covariance_, self._first_stage or self.vector_indices_, strict=True)
        variances = [
            posterior_variance(
                covariance,
                values[require_array(own, "vector_indices_", (None,), below=len(values))],
            )
            for covariance, own in posteriors
        ]
        remoteness = Anchors(*self._anchors).remoteness(at_anchors)
        return np.asarray(
            np.sqrt(np.transpose(variances) + np.outer(remoteness, self._mean_squares))
        )

    def predict_proba(self, X: Any) -> Array:
        """Rows × classes."""
        validation.require_fitted(self)
        log_odds, shape = self._log_odds_function(), self.classes_.shape
        return self._predict_in_blocks(X, lambda block: self._probabilities(log_odds(block)), shape)

    def predict_log_proba(self, X: Any) -> Array:
        """Rows × classes."""
        return _logarithm(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        validation.require_fitted(self)
        log_odds = self._log_odds_function()
        codes = self._predict_in_blocks(
            X, lambda block: self._probabilities(log_odds(block)).argmax(axis=1), dtype=np.intp
        )
        return np.asarray(self.classes_[codes])
