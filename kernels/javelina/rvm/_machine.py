"""What the relevance vector classifier and regressor share."""

import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from sklearn.exceptions import ConvergenceWarning

from javelina._core import validation
from javelina._core.base import Estimator, all_or_nothing
from javelina._core.blocks import predict_in_blocks
from javelina._core.division import ByMatrices, ByTasks, Processes
from javelina._data.fitted import require_array, require_offsets
from javelina._data.rows import Array, Matrix
from javelina.runtime.parallel.blas import blas_threads
from javelina.runtime.parallel.shards import Shard
from javelina.runtime.parallel.team import INLINE_WORK
from javelina.rvm._copies import without_copies
from javelina.rvm._error_bars import NO_ANCHORS, Anchors
from javelina.rvm._gram.kernel_functions import (
    PRECOMPUTED,
    AnyKernel,
    basis_functions,
    is_badly_scaled,
    require_square,
    resolve_gamma,
)
from javelina.rvm._gram.kernel_matrix import KERNELS, Kernel, kind_of
from javelina.rvm._gram.products import counting_steps
from javelina.rvm._gram.rescaling import Rescaling, rescaling_for, standardising
from javelina.rvm._gram.table import ShardedTable, Table
from javelina.rvm._solvers.problem import MIN_NOISE, SparseModel, Stopping
from javelina.rvm._solvers.schedule import Options
from javelina.rvm._solvers.training import SOLVERS, require_room, train
from javelina.rvm._solvers.training_set import RvmTargets, TrainingSet
from javelina.rvm._tuning import Metric, measured_rows, tuned_metric

_BLOCK_CELLS = 1 << 17  # A block of kernel values stays in L2.
_MIN_BLOCK_ROWS = 64
_MAX_VECTORS = 2048  # One problem or second stage keeps no more, unless `max_vectors` is given.
_MAX_COUNT = 2**31 - 2  # The compiled solvers count in 32 bits.


@dataclass(eq=False, repr=False, kw_only=True)
class Machine(Estimator):
    intercept_: Any = field(init=False)

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "kernel": [validation.one_of(*KERNELS, PRECOMPUTED), callable],
        "gamma": [validation.one_of("scale", "auto", "tune"), validation.NON_NEGATIVE],
        "scale": [validation.one_of("auto"), "boolean"],
        "refit": [validation.one_of("auto"), "boolean"],
        "max_vectors": [validation.COUNT, None],
        "degree": [validation.between(0, None, "left", Integral)],
        "coef0": [validation.between(None, None, "neither", Real)],
        "fit_intercept": ["boolean"],
        "solver": [validation.one_of(*SOLVERS)],
        "parallel": [validation.one_of("auto", "multiclass", "matop", "hybrid")],
        "tol": [validation.POSITIVE],
        "max_iter": [validation.COUNT],
        "verbose": ["verbose"],
    }

    kernel: str | Callable[..., Any] = "rbf"
    gamma: str | float = "tune"
    scale: str | bool = "auto"
    refit: str | bool = "auto"
    max_vectors: int | None = None
    degree: int = 3
    coef0: float = 0.0
    fit_intercept: bool = True
    solver: str = "auto"
    parallel: str = "auto"
    tol: float = 0.01
    max_iter: int = 2000
    n_jobs: int | None = None
    verbose: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == PRECOMPUTED
        return tags

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 3:
            state["scale"] = False
            state["refit"] = state["refit"] != "auto" and state["refit"]
        if version < 2 and "relevance_" in state:  # Format 1 kept nothing but the posterior.
            state |= {
                "_rescaling": None,
                "_anchors": tuple(NO_ANCHORS),
                "_anchor_rows": np.empty((0, state["n_features_in_"])),
            }

    def _check_private_arrays(self) -> None:
        if "_vectors" not in vars(self) or self._kernel == PRECOMPUTED:
            return
        for array in self._rescaling or ():
            if array is not None:
                require_array(array, "the columns' scaling", (self.n_features_in_,), (np.float64,))
        for packed in (self._vectors, self._anchor_rows):
            if isinstance(packed, tuple):
                values = require_array(packed[0], "the vectors", (None,), validation.FLOATS)
                require_array(packed[1], "the vectors", values.shape, below=self.n_features_in_)
                require_offsets(packed[2], "the vectors", max(len(packed[2]) - 1, 0), len(values))
            else:
                require_array(packed, "the vectors", (None, self.n_features_in_), validation.FLOATS)

    @property
    def relevance_vectors_(self) -> Matrix:
        validation.require_fitted(self)
        return self._unpacked(self._vectors)

    @property
    def gamma_(self) -> float:
        validation.require_fitted(self)
        if (kind := kind_of(self._fitted_kernel())) is None or kind.is_linear:
            raise AttributeError('gamma_ exists only for kernel="rbf" and "poly".')
        return float(self._kernel[1])

    def _fitted_kernel(self) -> AnyKernel:
        """As it was at `fit`, whatever `set_params` has done since."""
        return Kernel(*self._kernel) if isinstance(self._kernel, tuple) else self._kernel

    def _rescaled(self, X: Matrix) -> Matrix:
        return X if self._rescaling is None else Rescaling(*self._rescaling).apply(X)

    @property
    def _is_tuned(self) -> bool:
        kind = kind_of(self.kernel)
        return self.gamma == "tune" and kind is not None and kind.is_radial

    @property
    def _is_refitted(self) -> bool:
        return self._is_tuned if self.refit == "auto" else bool(self.refit)

    @property
    def _is_linear(self) -> bool:
        return (kind := kind_of(self._fitted_kernel())) is not None and kind.is_linear

    def _options(self, min_noise: float = MIN_NOISE) -> Options:
        counts = (self.max_iter, self.max_vectors or _MAX_VECTORS)
        max_iter, max_vectors = (min(int(count), _MAX_COUNT) for count in counts)
        name, stopping = type(self).__name__, Stopping(max_iter, float(self.tol), max_vectors)
        return Options(
            name, self.solver, self.parallel, stopping, self.n_jobs, self.verbose, min_noise
        )

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the weights, their priors and the error bars.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's log-likelihood, once scaled to a mean of 1. A row of weight 0 is
            left out.
        """
        rows = self._check_shard(X, y, sample_weight)
        self._fit_rows(Table(rows.X, None), rows)
        return self

    def _check_shard(self, X: Any, y: Any, sample_weight: Any) -> Shard:
        raise NotImplementedError

    def _fit_table(self, table: Table, y: Array, sample_weight: Array | None) -> None:
        raise NotImplementedError

    def _fit_rows(self, table: Table, rows: Shard) -> None:
        if self.kernel == PRECOMPUTED:
            require_square(table)
        # Each outermost change of BLAS's threads would show in a small fit, so one serves all.
        guard = blas_threads(1) if self._options().uses_team else nullcontext()
        with guard, counting_steps(self.verbose):
            self._fit_table(table, rows.y, rows.sample_weight)
        if (kind := kind_of(self.kernel)) and not kind.is_radial:
            weights = np.ones(len(rows.y)) if rows.sample_weight is None else rows.sample_weight
            if is_badly_scaled(table.subset(np.flatnonzero(weights)).mapped(self._rescaled)):
                warnings.warn(
                    f"Most features vary too little beside the size of the rows for "
                    f"kernel={self.kernel!r} to see them. Centre and scale the features.",
                    stacklevel=4,
                )

    def _by_matrices(self, otherwise: ByTasks | None = None) -> ByMatrices:
        def fit(processes: Processes, rows: Shard, are_sharded: bool) -> None:
            table = Table(rows.X, processes)
            if are_sharded:
                table = ShardedTable(rows.X, processes, rows.first_row, len(rows.y))
            self._fit_rows(table, rows)

        return ByMatrices(self._check_shard, fit, self.solver == "reestimate", otherwise)

    def _without_copies(self, table: Table, targets: RvmTargets) -> RvmTargets:
        with blas_threads(1):
            return without_copies(table, targets, has_distances=self.kernel != PRECOMPUTED)

    def _metric(self, table: Table, targets: RvmTargets, share: float = 1.0) -> Metric:
        """Of a built-in kernel, for a machine that is fitted to this `share` of the rows."""
        kind, rescaling = KERNELS[str(self.kernel)], None
        if self.scale != "auto" and self.scale:
            rescaling = standardising(measured_rows(table, targets))
            rescaling = rescaling.without_fill(self.fit_intercept or kind.is_radial)
        elif not kind.is_radial:
            seen = table.subset(targets.all_rows())
            rescaling = rescaling_for(seen, may_shift=self.fit_intercept)
        table = table if rescaling is None else table.mapped(rescaling.apply)
        if self._is_tuned:
            bias, may_scale = float(self.fit_intercept), self.scale == "auto"
            tuned = tuned_metric(table, targets, bias, self.n_jobs, may_scale, share)
            return Metric(rescaling or tuned.rescaling, tuned.gamma)
        seen = table.subset(targets.all_rows())
        return Metric(rescaling, 0.0 if kind.is_linear else resolve_gamma(self.gamma, seen))

    def _training_set(
        self, table: Table, targets: RvmTargets, metric: Metric | None = None
    ) -> TrainingSet:
        """Settle the kernel, unless its `metric` is given."""
        require_room(table, targets, self._options())
        self._kernel: Any = self.kernel
        self._rescaling: Any = None
        if kind_of(self.kernel):
            rescaling, gamma = metric or self._metric(table, targets)
            self._rescaling = rescaling and tuple(rescaling)
            self._kernel = (self.kernel, gamma, int(self.degree), float(self.coef0))
        table = table.mapped(self._rescaled)
        return TrainingSet(table, self._fitted_kernel(), float(self.fit_intercept))

    def _train(self, data: TrainingSet, targets: RvmTargets, options: Options) -> list[SparseModel]:
        models = train(data, targets, options, self.max_vectors)
        if not all(model.converged for model in models):
            message = f"{options.name} stopped after max_iter={self.max_iter} rounds; raise it."
            warnings.warn(message, ConvergenceWarning, stacklevel=6)
        return models

    def _packed(self, table: Table, rows: Array) -> Any:
        """Some rows as arrays and builtins."""
        if self.kernel == PRECOMPUTED:
            return np.empty((0, 0))
        own = table.take(rows)
        return own if isinstance(own, np.ndarray) else (own.data, own.indices, own.indptr)

    def _unpacked(self, packed: Any) -> Matrix:
        if not isinstance(packed, tuple):
            return np.asarray(packed)
        rows: Matrix = sp.csr_array(packed, shape=(len(packed[2]) - 1, self.n_features_in_))
        return rows

    def _keep_rows(self, table: Table, vectors: Array, anchors: Anchors) -> None:
        self.relevance_ = vectors
        self._vectors = self._packed(table, vectors)
        self._anchors: Any = tuple(anchors)
        self._anchor_rows = self._packed(table, anchors.rows)

    def _linear_coefficients(self, weights: Any) -> Array:
        if not self._is_linear:
            raise AttributeError('coef_ exists only for kernel="linear".')
        product = weights @ self._rescaled(self.relevance_vectors_)
        coefficients: Array = product.toarray() if sp.issparse(product) else product
        return coefficients if self._rescaling is None else coefficients * self._rescaling[1]

    def _intercept_shift(self, weights: Any) -> Any:
        """The bias less `intercept_`, which with the linear kernel is for the rows as given."""
        if self._rescaling is None or not self._is_linear:
            return 0.0
        return self._linear_coefficients(weights) @ self._rescaling[0]

    def _basis(self, packed: Any, numbers: Array) -> Callable[[Matrix], Array]:
        centres = self._unpacked(packed)
        if self._kernel == PRECOMPUTED:
            require_array(numbers, "relevance_", (None,), below=self.n_features_in_)
        else:
            require_array(numbers, "relevance_", centres.shape[:1])
            centres = self._rescaled(centres)
        return basis_functions(self._fitted_kernel(), centres, numbers)

    def _predict_in_blocks(
        self,
        X: Any,
        finish: Callable[..., Array],
        row_shape: tuple[int, ...] = (),
        dtype: DTypeLike = np.float64,
        *,
        with_anchors: bool = False,
    ) -> Array:
        """`finish` turns kernel values, vectors × rows, into one result of `row_shape` a row.

        With `with_anchors`, it also gets the values at the anchors.
        """
        X = validation.check_features(self, X, reset=False)
        n_rows, n_features = X.shape
        anchors = Anchors(*self._anchors)
        evaluate = self._basis(self._vectors, self.relevance_)
        at_anchors = self._basis(self._anchor_rows, anchors.rows) if with_anchors else None
        n_vectors = len(self.relevance_) + with_anchors * len(anchors.rows)
        copied = n_features if isinstance(X, np.ndarray) else 0
        widest = max(1, n_vectors, copied, math.prod(row_shape), np.size(self.intercept_))
        block_rows = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // widest)
        is_small = n_rows * n_vectors * max(n_features, n_vectors) < INLINE_WORK

        def predict(block: Matrix) -> Array:
            if not isinstance(block, np.ndarray):  # SciPy or a callable may sort it in place.
                block = block.astype(block.dtype, copy=True)
            block = self._rescaled(block)
            if at_anchors is None:
                return finish(evaluate(block))
            return finish(evaluate(block), at_anchors(block))

        return predict_in_blocks(
            predict,
            X,
            block_rows,
            self.n_jobs,
            row_shape=row_shape,
            dtype=dtype,
            uses_blas=not is_small,
        )
