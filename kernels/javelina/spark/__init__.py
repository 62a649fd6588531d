"""Fit and apply estimators on Spark frames. Importing this starts no JVM."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from javelina.spark._apply import predict, transform
    from javelina.spark._fit import cross_validate, fit
    from javelina.spark._neighbors import ShardedNeighbors
    from javelina.spark._stage import Estimator, Model

__all__ = [
    "Estimator",
    "Model",
    "ShardedNeighbors",
    "cross_validate",
    "fit",
    "predict",
    "transform",
]

if not TYPE_CHECKING:
    __getattr__, __dir__, _ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "_apply": ["predict", "transform"],
            "_fit": ["cross_validate", "fit"],
            "_neighbors": ["ShardedNeighbors"],
            "_stage": ["Estimator", "Model"],
        },
    )
