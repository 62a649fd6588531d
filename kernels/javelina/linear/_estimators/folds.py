"""What the cross-validated estimators share: grids, folds and metadata routing."""

from typing import Any

import numpy as np
import sklearn
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from javelina._data.rows import Array, Matrix
from javelina.runtime.memory import require_memory

_SPLIT_BYTES = 40  # A row takes so many at the peak of StratifiedKFold.


def checked_grid(values: Any, name: str, low: float, high: float) -> Array:
    numbers = np.asarray(values)
    is_vector = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "biuf"
    if not (is_vector and ((numbers >= low) & (numbers <= high)).all()):
        raise ValueError(f"{name} must list numbers from {low:g} to {high:g}, got {values!r}.")
    return numbers.astype(np.float64)


def _checked_rows(rows: Any, n_rows: int) -> Array:
    """Row numbers that a kernel can trust, from one side of a user's split."""
    try:
        numbers: Array = np.arange(n_rows)[np.asarray(rows)]
    except IndexError as error:
        raise ValueError(f"A fold of cv does not index the {n_rows} rows: {error}") from error
    if numbers.ndim != 1 or not len(numbers):
        raise ValueError("Each fold of cv must have a vector of rows to fit, and one to score.")
    return numbers


def split(
    splitter: Any, X: Matrix, y: Array, weights: Array | None, params: dict[str, Any]
) -> list[list[Array]]:
    """Each fold's rows to fit, and those to score."""
    folds, room = [], (_SPLIT_BYTES * len(y), f"Splitting {len(y):,} rows", "Use fewer folds.")
    require_memory(*room)
    for sides in splitter.split(X, y, **params):
        folds.append([_checked_rows(rows, len(y)) for rows in sides])
        if weights is not None and not weights[folds[-1][0]].any():
            raise ValueError("A fold of cv has no row with a positive weight to fit.")
        require_memory(*room)  # A splitter need not know how many more folds it will give.
    if not folds:
        raise ValueError("cv gave no folds.")
    return folds


def router_of(estimator: Any, scorer: Any = None, *callers: str) -> Any:
    """From `fit` to the splitter, and from the `callers` to the scorer."""
    router, scoring = MetadataRouter(owner=type(estimator).__name__), MethodMapping()
    splitting = MethodMapping().add(caller="fit", callee="split")
    router.add_self_request(estimator).add(splitter=estimator.cv, method_mapping=splitting)
    for caller in callers:
        scoring.add(caller=caller, callee="score")
    return router.add(scorer=scorer, method_mapping=scoring)


def routed(estimator: Any, method: str, weights: Any, params: dict[str, Any]) -> tuple[Any, Any]:
    """The keyword arguments of the splitter, and those of the scorer."""
    weighted = {} if weights is None else {"sample_weight": weights}
    if sklearn.get_config()["enable_metadata_routing"]:
        found = process_routing(estimator, method, **weighted, **params)
        return found.splitter.get("split", {}), found.scorer.get("score", {})
    if params:
        raise ValueError(
            f"{method} takes {sorted(params)} only after "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return {}, weighted
