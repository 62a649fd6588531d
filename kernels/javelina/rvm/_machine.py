"""What the relevance vector classifier and regressor share."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from sklearn.exceptions import ConvergenceWarning

from javelina._core.base import Estimator
from javelina._core.blocks import predict_in_blocks
from javelina._core.division import ByMatrices, ByTasks, Processes
from javelina._core.validation import (
    COUNT,
    FLOATS,
    NON_NEGATIVE,
    POSITIVE,
    between,
    check_features,
    one_of,
    require_fitted,
)
from javelina._data.fitted import require_array, require_offsets
from javelina._data.rows import Array, Matrix
from javelina.runtime.parallel.shards import Shard
from javelina.runtime.parallel.team import INLINE_WORK
from javelina.rvm._error_bars import NO_ANCHORS, Anchors
from javelina.rvm._gram.kernel_functions import (
    PRECOMPUTED,
    AnyKernel,
    basis_functions,
    is_badly_scaled,
    require_square,
    resolve_gamma,
)
from javelina.rvm._gram.kernel_matrix import KERNELS, Kernel
from javelina.rvm._gram.rescaling import Rescaling, rescaling_for
from javelina.rvm._gram.table import ShardedTable, Table
from javelina.rvm._solvers.problem import Stopping
from javelina.rvm._solvers.sequential import max_vectors
from javelina.rvm._solvers.training import SOLVERS, Options, SparseModel, train
from javelina.rvm._solvers.training_set import Targets, TrainingSet
from javelina.rvm._tuning import tuned_gamma

_BLOCK_CELLS = 1 << 17  # a block of kernel values stays in L2
_MIN_BLOCK_ROWS = 64


class Machine(Estimator):
    intercept_: Any

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "kernel": [one_of(*KERNELS, PRECOMPUTED), callable],
        "gamma": [one_of("scale", "auto", "tune"), NON_NEGATIVE],
        "degree": [between(0, None, "left", Integral)],
        "coef0": [between(None, None, "neither", Real)],
        "fit_intercept": ["boolean"],
        "solver": [one_of(*SOLVERS)],
        "parallel": [one_of("auto", "multiclass", "matop", "hybrid")],
        "tol": [POSITIVE],
        "max_iter": [COUNT],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        gamma: str | float = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        parallel: str = "auto",
        tol: float = 0.01,
        max_iter: int = 2000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.parallel = parallel
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == PRECOMPUTED
        return tags

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "relevance_" in state:  # format 1 kept nothing but the posterior
            state |= {
                "_rescaling": None,
                "_anchors": tuple(NO_ANCHORS),
                "_anchor_rows": np.empty((0, state["n_features_in_"])),
            }

    def _check_private_arrays(self) -> None:
        if "_vectors" not in vars(self) or self._kernel == PRECOMPUTED:
            return
        for packed in (self._vectors, self._anchor_rows):
            if isinstance(packed, tuple):
                values = require_array(packed[0], "the vectors", (None,), FLOATS)
                require_array(packed[1], "the vectors", values.shape, below=self.n_features_in_)
                require_offsets(packed[2], "the vectors", max(len(packed[2]) - 1, 0), len(values))
            else:
                require_array(packed, "the vectors", (None, self.n_features_in_), FLOATS)

    @property
    def relevance_vectors_(self) -> Matrix:
        require_fitted(self)
        return self._unpacked(self._vectors)

    @property
    def gamma_(self) -> float:
        require_fitted(self)
        if not isinstance(self._kernel, tuple) or self._kernel[0] == "linear":
            raise AttributeError('gamma_ exists only for kernel="rbf" and "poly".')
        return float(self._kernel[1])

    def _fitted_kernel(self) -> AnyKernel:
        """As it was at `fit`, whatever `set_params` has done since."""
        return Kernel(*self._kernel) if isinstance(self._kernel, tuple) else self._kernel

    def _rescaled(self, X: Matrix) -> Matrix:
        return X if self._rescaling is None else Rescaling(*self._rescaling)(X)

    def _options(self) -> Options:
        name, stopping = (
            type(self).__name__,
            Stopping(min(int(self.max_iter), 2**31 - 1), float(self.tol)),
        )
        return Options(name, self.solver, self.parallel, stopping, self.n_jobs, self.verbose)

    def _check_shard(self, X: Any, y: Any, sample_weight: Any) -> Shard:
        raise NotImplementedError

    def _fit_table(self, table: Table, y: Array, sample_weight: Array | None) -> None:
        raise NotImplementedError

    def _by_matrices(self, otherwise: ByTasks | None = None) -> ByMatrices:
        def fit(processes: Processes, rows: Shard, are_sharded: bool) -> None:
            table = Table(rows.X, processes)
            if are_sharded:
                table = ShardedTable(rows.X, processes, rows.first_row, len(rows.y))
            self._fit_table(table, rows.y, rows.sample_weight)

        return ByMatrices(self._check_shard, fit, self.solver == "reestimate", otherwise)

    def _training_set(self, table: Table, targets: Targets) -> TrainingSet:
        """Settle the kernel."""
        self._kernel: Any = self.kernel
        self._rescaling: Any = None
        bias = float(self.fit_intercept)
        if self.kernel == PRECOMPUTED:
            require_square(table)
        elif isinstance(self.kernel, str):
            seen = table.subset(targets.all_rows())
            if self.kernel != "rbf":
                rescaling = rescaling_for(seen, may_shift=self.fit_intercept)
                self._rescaling = rescaling and tuple(rescaling)
                table, seen = table.mapped(self._rescaled), seen.mapped(self._rescaled)
                if is_badly_scaled(seen):
                    warnings.warn(
                        f"Most features vary too little beside the size of the rows for "
                        f"kernel={self.kernel!r} to see them. Centre and scale the features.",
                        stacklevel=5,
                    )
            if self.kernel == "linear":
                gamma = 0.0
            elif self.gamma != "tune":
                gamma = resolve_gamma(self.gamma, seen)
            elif self.kernel == "rbf":
                gamma = tuned_gamma(table, bias, targets)
            else:
                raise ValueError(
                    'gamma="tune" needs kernel="rbf". Search others with GridSearchCV.'
                )
            self._kernel = (self.kernel, gamma, int(self.degree), float(self.coef0))
        return TrainingSet(table, self._fitted_kernel(), bias)

    def _train(self, data: TrainingSet, targets: Targets) -> list[SparseModel]:
        models = train(data, targets, self._options())
        if stopped := next((model for model in models if not model.converged), None):
            cause = (
                f"after max_iter={self.max_iter} rounds; raise it"
                if stopped.n_iter >= self.max_iter
                else f"at its limit of {max_vectors(stopped.n_rows)} vectors; lower gamma"
            )
            message = f"{type(self).__name__} stopped {cause}."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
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
        if not isinstance(self._kernel, tuple) or self._kernel[0] != "linear":
            raise AttributeError('coef_ exists only for kernel="linear".')
        product = weights @ self._rescaled(self.relevance_vectors_)
        coefficients: Array = product.toarray() if sp.issparse(product) else product
        return coefficients if self._rescaling is None else coefficients * self._rescaling[1]

    def _intercept_shift(self, weights: Any) -> Any:
        """The bias less `intercept_`, which with the linear kernel is for the rows as given."""
        if self._rescaling is None or self._kernel[0] != "linear":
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
        with_novelty: bool = False,
    ) -> Array:
        """`finish` turns kernel values, vectors × rows, into one result of `row_shape` a row.

        It also gets each row's novelty, `with_novelty`.
        """
        X = check_features(self, X, reset=False)
        n_rows, n_features = X.shape
        anchors = Anchors(*self._anchors)
        evaluate = self._basis(self._vectors, self.relevance_)
        at_anchors = self._basis(self._anchor_rows, anchors.rows) if with_novelty else None
        n_vectors = len(self.relevance_) + with_novelty * len(anchors.rows)
        copied = n_features if isinstance(X, np.ndarray) else 0
        widest = max(1, n_vectors, copied, math.prod(row_shape), np.size(self.intercept_))
        block_rows = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // widest)
        is_small = n_rows * n_vectors * max(n_features, n_vectors) < INLINE_WORK

        def predict(block: Matrix) -> Array:
            if not isinstance(block, np.ndarray):  # SciPy or a callable may sort it in place
                block = block.astype(block.dtype, copy=True)
            block = self._rescaled(block)
            if at_anchors is None:
                return finish(evaluate(block))
            return finish(evaluate(block), anchors.novelty(at_anchors(block)))

        return predict_in_blocks(
            predict,
            X,
            block_rows,
            self.n_jobs,
            row_shape=row_shape,
            dtype=dtype,
            uses_blas=not is_small,
        )
