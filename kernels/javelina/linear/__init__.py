"""Linear models: exact solvers over blocks of labels, SGD and Pegasos."""

from typing import TYPE_CHECKING

from javelina.runtime.lazy import lazy_imports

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
else:
    __getattr__, __dir__, _ = lazy_imports(__name__)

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
