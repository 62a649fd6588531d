"""Linear models: exact solvers over blocks of labels, SGD and Pegasos."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from javelina.linear._estimators.any_loss import LinearSVR, PoissonRegressor
    from javelina.linear._estimators.elastic_net import ElasticNet, ElasticNetCV, Lasso, LassoCV
    from javelina.linear._estimators.logistic import LogisticRegression
    from javelina.linear._estimators.logistic_cv import LogisticRegressionCV
    from javelina.linear._estimators.ridge import Ridge, RidgeCV
    from javelina.linear._estimators.svc import LinearSVC
    from javelina.linear._pegasos.estimator import PegasosSVC
    from javelina.linear._sgd.estimators.classifier import SGDClassifier
    from javelina.linear._sgd.estimators.regressor import SGDRegressor

__all__ = [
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
]

if not TYPE_CHECKING:
    __getattr__, __dir__, _ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "_estimators.any_loss": ["LinearSVR", "PoissonRegressor"],
            "_estimators.elastic_net": ["ElasticNet", "ElasticNetCV", "Lasso", "LassoCV"],
            "_estimators.logistic": ["LogisticRegression"],
            "_estimators.logistic_cv": ["LogisticRegressionCV"],
            "_estimators.ridge": ["Ridge", "RidgeCV"],
            "_estimators.svc": ["LinearSVC"],
            "_pegasos.estimator": ["PegasosSVC"],
            "_sgd.estimators.classifier": ["SGDClassifier"],
            "_sgd.estimators.regressor": ["SGDRegressor"],
        },
    )
