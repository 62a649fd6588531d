"""Fit and apply estimators on Spark frames. Importing this starts no JVM."""

from typing import TYPE_CHECKING

from javelina.runtime.lazy import lazy_imports

if TYPE_CHECKING:
    from javelina.spark._apply import predict, transform
    from javelina.spark._fit import cross_validate, fit
    from javelina.spark._neighbors import ShardedNeighbors
    from javelina.spark._stage import Estimator, Model
else:
    __getattr__, __dir__, _ = lazy_imports(__name__)

__all__ = [
    "Estimator",
    "Model",
    "ShardedNeighbors",
    "cross_validate",
    "fit",
    "predict",
    "transform",
]
