"""What MPI and Spark have in common: which fits they run, and how rows become a shard."""

from collections.abc import Iterable
from copy import copy
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from javelina._core.base import rollback, validate_params
from javelina._core.division import ByMatrices, ByRows, ByTasks, Divisible, Division
from javelina._data.classes import ClassCodes
from javelina._data.rows import Array
from javelina.runtime.parallel.shards import Shard, Shards

Engine = Literal["mpi", "spark"]

_STRATEGIES = {"mpi": ("auto", "sync", "elastic", "hogwild"), "spark": ("auto", "sync")}


@overload
def division_of(estimator: Any, engine: Literal["spark"]) -> Division: ...
@overload
def division_of(estimator: Any, engine: Literal["mpi"]) -> Division | ByMatrices: ...
def division_of(estimator: Any, engine: Engine) -> Division | ByMatrices:
    """How `engine` divides this fit. An unsupported pair raises, and lists the supported ones."""
    if isinstance(estimator, type):
        raise TypeError(f"{engine}.fit takes an estimator, not a class: {estimator.__name__}().")
    if not isinstance(estimator, Divisible):
        raise _unsupported(type(estimator).__name__, engine)
    validate_params(estimator)
    try:
        division = estimator.__javelina_division__()
    except ValueError as error:
        raise _unsupported(_with_strategy(estimator), engine) from error
    # A Spark job is one step of all workers, so none can run ahead.
    if engine == "spark" and isinstance(division, ByRows) and division.is_asynchronous:
        raise _unsupported(_with_strategy(estimator), engine)
    if engine == "spark" and isinstance(division, ByMatrices):
        return division.otherwise or ByTasks(one_at_a_time=True, is_random=False)
    return division


def _with_strategy(estimator: Any) -> str:
    name = type(estimator).__name__
    strategy = estimator.get_params(deep=False).get("strategy")
    return name if strategy is None else f"{name}(strategy={strategy!r})"


def _unsupported(name: str, engine: Engine) -> ValueError:
    return ValueError(
        f"{engine}.fit does not support {name}. With sharded rows it fits Ridge, PegasosSVC, "
        "SGDClassifier, SGDRegressor, GaussianNB, MultinomialNB, BernoulliNB, PLSA and "
        f"BinaryRelevance of naive Bayes; SGD's strategy must be one of {_STRATEGIES[engine]}. "
        "As tasks on all rows it fits RVC, RVR, RVCEnsemble and every multi-label learner but "
        f"MLkNN. For nearest neighbours use {engine}.ShardedNeighbors. mpi.fit "
        'spreads the one problem of an RVR, or each of an RVC(parallel="matop"), over its ranks.'
    )


def replace_params(estimator: Any, **params: Any) -> dict[str, Any]:
    """Set those of the parameters that the estimator has, and return their earlier values.

    `set_params` would refuse one that a subclass leaves out of its signature, but still uses.
    """
    earlier = {name: getattr(estimator, name) for name in params if hasattr(estimator, name)}
    for name in earlier:
        setattr(estimator, name, params[name])
    return earlier


def check_takes_weights(estimator: Any, weights: Any, argument: str) -> None:
    if weights is not None and not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(f"{type(estimator).__name__} takes no weights, but {argument} is given.")


def fit_all_rows(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    """The ordinary `fit`, whose tasks the engine's dispatcher takes."""
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    return estimator.fit(X, y, **weights)


class Schema(NamedTuple):
    """What must be known everywhere about one shard, or about several together."""

    n_rows: int
    n_features: int
    feature_names: Array | None
    target_kind: str  # It is "strings" or "numbers".
    has_weight: bool

    def joined(self, other: "Schema") -> "Schema":
        """The schema of both shards' rows. Raises if they cannot belong to one table."""
        if self.n_features != other.n_features:
            raise ValueError(
                f"X has {self.n_features} features in one shard and {other.n_features} in another."
            )
        if not np.array_equal(np.asarray(self.feature_names), np.asarray(other.feature_names)):
            raise ValueError("The column names of X, or their order, differ between shards.")
        if self.target_kind != other.target_kind:
            raise ValueError("y holds strings in one shard and numbers in another.")
        return self._replace(
            n_rows=self.n_rows + other.n_rows, has_weight=self.has_weight or other.has_weight
        )


def schema_of(checked: Any, n_rows: int, y: Any, *, has_weight: bool = True) -> Schema:
    """`checked` is an estimator that has just validated these rows."""
    is_text = isinstance(y, np.ndarray | ClassCodes) and isinstance(np.ravel(y[:1]).item(0), str)
    names = getattr(checked, "feature_names_in_", None)
    kind = "strings" if is_text else "numbers"
    return Schema(n_rows, checked.n_features_in_, names, kind, has_weight)


def row_count(table: Any) -> int:
    """The rows of an argument that is not yet validated. None has no rows."""
    if table is None:
        return 0
    shape = table.shape if hasattr(table, "shape") else np.shape(table)
    return int(shape[0]) if shape else 1  # Validation says what is wrong with a scalar.


def is_empty(X: Any, **others: Any) -> bool:
    """Whether a shard has no rows. Then its targets and weights must have none either."""
    if row_count(X):
        return False
    for name, other in others.items():
        if not np.isscalar(other) and row_count(other):
            raise ValueError(f"X has no rows in this shard, but {name} has {row_count(other)}.")
    return True


def checked_shard(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> tuple[Shard, Schema] | None:
    """One rank's or partition's rows, validated as `fit` would; None if it has none.

    `estimator` is unchanged. The engine leaves empty shards out, and sets `index` and `first_row`
    of the others.
    """
    if is_empty(X, y=y, sample_weight=sample_weight):
        return None
    checker = copy(estimator)
    # One shard may be weightless, as long as the table is not.
    is_weightless = sample_weight is not None and not np.any(np.asarray(sample_weight, np.float64))
    if is_weightless:
        sample_weight = np.ones(np.shape(sample_weight)) if np.ndim(sample_weight) else 1.0
    shard: Shard = checker.__javelina_division__().check_shard(X, y, sample_weight)
    if is_weightless:
        shard.sample_weight = np.zeros(shard.X.shape[0])
    return shard, schema_of(checker, shard.X.shape[0], shard.y, has_weight=not is_weightless)


def whole_schema(schemas: Iterable[Schema | None]) -> Schema:
    """The schema of the table. None stands for an empty shard."""
    whole = None
    for schema in schemas:
        if schema is not None:
            whole = schema if whole is None else whole.joined(schema)
    if whole is None:
        raise ValueError("X has no rows in any shard.")
    if not whole.has_weight:
        raise ValueError("sample_weight must contain at least one non-zero number.")
    return whole


def adopt_columns(estimator: Any, whole: Schema) -> None:
    estimator.n_features_in_ = whole.n_features
    vars(estimator).pop("feature_names_in_", None)
    if whole.feature_names is not None:
        estimator.feature_names_in_ = whole.feature_names


def fit_shards(estimator: Any, division: ByRows, shards: Shards, whole: Schema) -> None:
    """Fit `estimator` in place. If the fit fails, the estimator is as it was."""
    with rollback(estimator):
        adopt_columns(estimator, whole)
        division.fit_shards(shards)
