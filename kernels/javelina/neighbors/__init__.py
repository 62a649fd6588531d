"""Exact nearest neighbours: search, classification and regression."""

from typing import TYPE_CHECKING

from javelina.runtime.lazy import lazy_imports

if TYPE_CHECKING:
    from javelina.neighbors._radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
    from javelina.neighbors._supervised import KNeighborsClassifier, KNeighborsRegressor
    from javelina.neighbors._unsupervised import (
        KNeighborsTransformer,
        NearestNeighbors,
        RadiusNeighborsTransformer,
    )
else:
    __getattr__, __dir__, _ = lazy_imports(__name__)

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
]
