"""Compiled, GIL-free, multi-core kernels for classical machine learning."""

from typing import TYPE_CHECKING

import lazy_loader

__version__ = "0.3.0"

if TYPE_CHECKING:
    from javelina import io, multilabel, ops
    from javelina._install import get_include, show_versions
    from javelina._precompile import precompile
    from javelina._to_sklearn import to_sklearn
    from javelina.bayes import BernoulliNB, GaussianNB, MultinomialNB
    from javelina.linear import (
        ElasticNet,
        ElasticNetCV,
        Lasso,
        LassoCV,
        LinearSVC,
        LinearSVR,
        LogisticRegression,
        LogisticRegressionCV,
        PegasosSVC,
        PoissonRegressor,
        Ridge,
        RidgeCV,
        SGDClassifier,
        SGDRegressor,
    )
    from javelina.multilabel import (
        BinaryRelevance,
        CalibratedLabelRanking,
        ChainEnsemble,
        ClassifierChain,
        LabelPowerset,
        LabelTree,
        MLkNN,
        RAkEL,
    )
    from javelina.neighbors import (
        KNeighborsClassifier,
        KNeighborsRegressor,
        KNeighborsTransformer,
        NearestNeighbors,
        RadiusNeighborsClassifier,
        RadiusNeighborsRegressor,
        RadiusNeighborsTransformer,
    )
    from javelina.rvm import RVC, RVR, RVCEnsemble
    from javelina.topics import PLSA, PLSACV

__all__ = [
    "PLSA",
    "PLSACV",
    "RVC",
    "RVR",
    "BernoulliNB",
    "BinaryRelevance",
    "CalibratedLabelRanking",
    "ChainEnsemble",
    "ClassifierChain",
    "ElasticNet",
    "ElasticNetCV",
    "GaussianNB",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LabelPowerset",
    "LabelTree",
    "Lasso",
    "LassoCV",
    "LinearSVC",
    "LinearSVR",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLkNN",
    "MultinomialNB",
    "NearestNeighbors",
    "PegasosSVC",
    "PoissonRegressor",
    "RAkEL",
    "RVCEnsemble",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "get_include",
    "io",
    "multilabel",
    "ops",
    "precompile",
    "show_versions",
    "to_sklearn",
]

if not TYPE_CHECKING:
    __getattr__, _, _ = lazy_loader.attach(
        __name__,
        submodules=["io", "mpi", "multilabel", "ops", "plot", "spark"],
        submod_attrs={
            "_install": ["get_include", "show_versions"],
            "_precompile": ["precompile"],
            "_to_sklearn": ["to_sklearn"],
            "bayes": ["BernoulliNB", "GaussianNB", "MultinomialNB"],
            "linear": [
                "ElasticNet",
                "ElasticNetCV",
                "Lasso",
                "LassoCV",
                "LinearSVC",
                "LinearSVR",
                "LogisticRegression",
                "LogisticRegressionCV",
                "PegasosSVC",
                "PoissonRegressor",
                "Ridge",
                "RidgeCV",
                "SGDClassifier",
                "SGDRegressor",
            ],
            "multilabel": [
                "BinaryRelevance",
                "CalibratedLabelRanking",
                "ChainEnsemble",
                "ClassifierChain",
                "LabelPowerset",
                "LabelTree",
                "MLkNN",
                "RAkEL",
            ],
            "neighbors": [
                "KNeighborsClassifier",
                "KNeighborsRegressor",
                "KNeighborsTransformer",
                "NearestNeighbors",
                "RadiusNeighborsClassifier",
                "RadiusNeighborsRegressor",
                "RadiusNeighborsTransformer",
            ],
            "rvm": ["RVC", "RVR", "RVCEnsemble"],
            "topics": ["PLSA", "PLSACV"],
        },
    )


def __dir__() -> list[str]:
    # Only `__all__`: tools that fetch every listed name must not start MPI or need an extra.
    return sorted(__all__)
