"""The stored rows, their metric and their index, which every neighbour estimator builds on."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted, validate_data

from javelina._core.base import Estimator
from javelina._core.validation import COUNT, FLOATS, N_JOBS, between, check_features, one_of
from javelina._data.fitted import require_array
from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Csr, Matrix, Rows, as_rows, read_only
from javelina._data.structure import checked_matrix
from javelina.neighbors import _store as store
from javelina.neighbors._choice import ALGORITHMS, LEAF_SIZE, ChosenIndex
from javelina.neighbors._metrics import ALIASES, METRICS, metric_named
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._metrics.plain import callable_metric
from javelina.neighbors._precomputed import PRECOMPUTED, Precomputed, checked_distances
from javelina.neighbors._search import searchable
from javelina.neighbors._selection import ALL_ROWS, Selection


def _resolved_metric(name: Any, p: Any, given: dict[str, Any] | None) -> tuple[Any, dict[str, Any]]:
    """scikit-learn's `effective_metric_` and `effective_metric_params_`."""
    params = dict(given or {})
    if callable(name):
        return name, params
    known = ("p", "w") if name == "minkowski" else ()
    if unknown := [key for key in params if key not in known]:
        takes = " and ".join(known) or "none"
        raise ValueError(f"metric_params has {unknown}, but the {name} metric takes {takes}.")
    if name != "minkowski":
        return ALIASES.get(name, name), params
    p = params.get("p", p)
    plain_name = metric_named(name, p).name
    weights = params.get("w")
    if weights is not None:
        return name, {"p": p, "w": np.array(weights, np.float64)}
    return plain_name, {"p": p, "w": None} if plain_name == name else {}


def _metric(name: Any, params: dict[str, Any]) -> Metric | None:
    if callable(name):
        return callable_metric(name, params)
    if name == PRECOMPUTED:
        return None
    metric = metric_named(name, float(params.get("p", 2)))
    if params.get("w") is None:
        return metric
    return replace(metric, transform=partial(_weighted, weights=params["w"], p=params["p"]))


def _weighted(X: Any, weights: Array, p: float) -> Any:
    """Rows whose plain Minkowski distances are the weighted ones of `X`."""
    if weights.shape != X.shape[1:] or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"w in metric_params must hold {X.shape[1]} finite numbers that are not negative."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        scales = np.where(weights > 0, weights ** (1 / p), 0)
        scaled = X @ sp.diags_array(scales) if sp.issparse(X) else X * scales
    return checked_matrix(scaled, "X, weighted by w,")


def can_grow(estimator: Any) -> bool:
    if estimator.metric == PRECOMPUTED:
        raise AttributeError("Precomputed distances cannot grow: call fit with the whole matrix.")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class StoredRows(Estimator):
    """Keeps the training rows themselves, as an array or as the parts of a CSR matrix.

    `_index` holds what searches have derived from them. It is never pickled.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "algorithm": [one_of(*ALGORITHMS)],
        "leaf_size": [COUNT],
        "metric": [one_of(PRECOMPUTED, *METRICS, *ALIASES), callable],
        "p": [between(0, None, "right", Real), None],
        "metric_params": [dict, None],
        "copy": ["boolean"],
        "n_jobs": N_JOBS,
    }

    algorithm: str = "auto"
    leaf_size: int = LEAF_SIZE
    metric: str | Callable[..., float] = "minkowski"
    p: float = 2
    metric_params: dict[str, Any] | None = None
    copy: bool = True
    n_jobs: int | None = None

    _selection = ALL_ROWS  # An instance has its own once a row is removed.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == PRECOMPUTED
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_index", None)
        if "_selection" in state:
            state["_removed"] = state.pop("_selection").excluded()
            state |= self._erased(state["_removed"])
        return state

    def _erased(self, removed: Array) -> dict[str, Any]:
        """The attributes that hold something for each row, with nothing of the `removed` ones."""
        is_square = self.effective_metric_ == PRECOMPUTED
        rows = store.overwritten(self._stored_rows(), removed, columns_too=is_square)
        return {"_rows": rows if isinstance(rows, np.ndarray) else rows[:3]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_rows" in state:
            self._index: ChosenIndex | Precomputed = self._new_index()
        if (removed := self.__dict__.pop("_removed", None)) is not None:
            require_array(
                removed, "the removed rows", (None,), (np.int64,), below=self.n_samples_fit_
            )
            self._selection = ALL_ROWS.without(np.unique(removed))

    def remove(self, indices: Any) -> Self:
        """Leave some training rows out of every later search. All rows keep their numbers.

        `indices` is a row number or a list of them. Removing a row twice changes nothing. A pickle
        holds neither the removed rows' values nor their targets.
        """
        n_rows, rows = self._fitted_index().rows.shape[0], np.unique(indices)
        if rows.size and rows.dtype.kind not in "iu":
            raise TypeError(
                f"indices must be row numbers, not {rows.dtype}. For a mask, use np.flatnonzero."
            )
        if rows.size and not 0 <= rows[0] <= rows[-1] < n_rows:
            wrong = rows[0] if rows[0] < 0 else rows[-1]
            raise ValueError(f"indices must be from 0 to {n_rows - 1}, but one is {wrong}.")
        self._forget(self._selection.admitted(rows.astype(np.int64)))
        return self

    def _forget(self, rows: Array) -> None:
        self._selection = self._selection.without(rows)

    def _selected(self, where: Any) -> Selection:
        if where is None:
            return self._selection
        mask = np.asarray(where)
        if mask.dtype != bool or mask.shape != (self._fitted_index().rows.shape[0],):
            raise ValueError(
                f"where must hold a boolean for each of the {self.n_samples_fit_} training rows, "
                f"removed ones included, but it is {mask.dtype} of shape {mask.shape}."
            )
        return self._selection.within(mask)

    def _check_private_arrays(self) -> None:
        if "_rows" in vars(self):
            store.require_rows(self._rows, self.n_samples_fit_, self.n_features_in_)

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "effective_metric_" in state:
            state["effective_metric_params_"] = {}

    def _asked_metric(self) -> Metric | None:
        """The metric that the parameters stand for. None is "precomputed"."""
        return _metric(*_resolved_metric(self.metric, self.p, self.metric_params))

    def _checked_matrix(self, X: Any, metric: Metric | None, *, reset: bool) -> Matrix:
        if reset and (hasattr(X, "kneighbors") or type(X).__name__.endswith("Tree")):
            raise TypeError(
                f"X must be rows, not a {type(X).__name__}. Pass the rows that it holds."
            )
        if metric is None:
            return checked_distances(self, X, reset=reset)
        if metric.allows_nan:
            X = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X
            options = {"dtype": FLOATS, "order": "C", "ensure_all_finite": "allow-nan"}
            rows: Array = np.require(validate_data(self, X, reset=reset, **options), None, "A")
            return rows
        matrix = store.checked_rows(partial(check_features, self, reset=reset), X, "X")
        return metric.transform(matrix) if metric.transform else matrix

    def _as_rows(self, matrix: Matrix) -> Rows:
        return as_rows(matrix) if self.effective_metric_ == PRECOMPUTED else searchable(matrix)

    def _store_rows(self, X: Any, *, reset: bool = True) -> int:
        """Keep `X`, after the earlier rows unless `reset`. Returns its number of rows."""
        if reset:
            resolved = _resolved_metric(self.metric, self.p, self.metric_params)
            self.effective_metric_, self.effective_metric_params_ = resolved
            matrix = self._checked_matrix(X, _metric(*resolved), reset=True)
            self.__dict__.pop("_selection", None)
            rows = self._as_rows(matrix)
            callers = store.callers_arrays(X, matrix) if self.copy else []
            keep = partial(store.owned, callers=callers, n_jobs=self.n_jobs)
            self._rows: Any = (
                keep(rows) if isinstance(rows, np.ndarray) else tuple(map(keep, rows[:3]))
            )
            self.n_samples_fit_ = int(rows.shape[0])
            self._index = self._new_index()
            if isinstance(self._index, ChosenIndex):
                self._index.prepare(self.n_jobs)
        else:
            index = self._fitted_index()
            if not isinstance(index, ChosenIndex):
                raise ValueError("This estimator was fitted on precomputed distances; call fit.")
            rows = self._rows_like_fitted(X)
            index.check_values(rows)
            self._rows = store.appended_rows(self._rows, rows)
            self.n_samples_fit_ += int(rows.shape[0])
            self._index = index.extended(self._stored_rows())
        return int(rows.shape[0])

    def _add_rows(self, X: Any) -> int:
        return self._store_rows(X, reset="n_samples_fit_" not in vars(self))

    def _stored_rows(self) -> Rows:
        if isinstance(self._rows, np.ndarray):
            return as_rows(self._rows)
        data, indices, indptr = map(read_only, self._rows)
        return Csr(data, indices, indptr, (len(indptr) - 1, self.n_features_in_))

    def _training_set(self) -> tuple[Matrix, Array | None]:
        """What scikit-learn's class of the same name must be fitted on to answer alike."""
        rows, y = self._fitted_index().rows, self._training_targets()
        X: Any = rows if isinstance(rows, np.ndarray) else csr_from(*rows)
        if self._selection.n_excluded:
            if y is None or self.effective_metric_ == PRECOMPUTED:
                raise ValueError(
                    "Rows were removed, and the others' numbers would shift. Fit again."
                )
            kept = self._selection.admitted(np.arange(len(y)))
            X, y = X[kept], y[kept]
        params = self.effective_metric_params_
        if self.effective_metric_ == "minkowski" and (w := params.get("w")) is not None:
            X = _weighted(X, np.divide(1, w, out=np.zeros_like(w), where=w > 0), params["p"])
        return X.astype(np.float64), y

    def _training_targets(self) -> Array | None:
        return None

    def _new_index(self) -> ChosenIndex | Precomputed:
        rows = self._stored_rows()
        metric = _metric(self.effective_metric_, self.effective_metric_params_)
        if metric is None:
            return Precomputed(rows)
        return ChosenIndex(rows, metric, self.algorithm, self.leaf_size)

    def _fitted_index(self) -> ChosenIndex | Precomputed:
        if "_index" not in vars(self):
            check_is_fitted(self, "_index")
        return self._index

    def _index_for(self, queries: Rows | None) -> ChosenIndex | Precomputed:
        """Removed rows are no queries. A copy has erased them, as an opened model has."""
        model = copy(self) if queries is None and self._selection.n_excluded else self
        return model._fitted_index()

    def _checked_queries(self, X: Any) -> Rows | None:
        return None if X is None else self._rows_like_fitted(X)

    def _rows_like_fitted(self, X: Any) -> Rows:
        index = self._fitted_index()
        metric, is_usual = index.metric, type(X) is np.ndarray and X.dtype.char in "df"
        if is_usual and metric and metric.exact and not metric.transform:  # Calls show in one row.
            rows = as_rows(check_features(self, X, reset=False))
        else:
            rows = self._as_rows(self._checked_matrix(X, metric, reset=False))
        if rows.shape[1] != index.rows.shape[1]:
            raise ValueError("n_features_in_ is not the width of the fitted rows; fit again.")
        return rows
