"""Compiled, GIL-free, multi-core kernels for classical machine learning."""

from typing import TYPE_CHECKING

from javelina.runtime.exports import lazy_exports

__version__ = "0.3.0"

if TYPE_CHECKING:
    from javelina import io, mpi, multilabel, ops, plot, spark  # noqa: F401
    from javelina._install import get_include, show_versions
    from javelina._precompile import precompile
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
else:
    __getattr__, __dir__ = lazy_exports(__name__)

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
]
