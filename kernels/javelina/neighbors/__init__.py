"""Exact nearest neighbours: search, classification and regression."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from javelina.neighbors._radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
    from javelina.neighbors._supervised import KNeighborsClassifier, KNeighborsRegressor
    from javelina.neighbors._unsupervised import (
        KNeighborsTransformer,
        NearestNeighbors,
        RadiusNeighborsTransformer,
    )

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
]

if not TYPE_CHECKING:
    __getattr__, __dir__, _ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "_unsupervised": [
                "KNeighborsTransformer",
                "NearestNeighbors",
                "RadiusNeighborsTransformer",
            ],
            "_radius": ["RadiusNeighborsClassifier", "RadiusNeighborsRegressor"],
            "_supervised": ["KNeighborsClassifier", "KNeighborsRegressor"],
        },
    )
