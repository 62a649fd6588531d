"""Multi-label learning: learners, measures, folds and cross-validation."""

from typing import TYPE_CHECKING

from javelina.runtime.lazy import lazy_imports

if TYPE_CHECKING:
    from javelina.multilabel._binary_relevance.estimator import BinaryRelevance
    from javelina.multilabel._ensembles.estimators import (
        ChainEnsemble,
        ClassifierChain,
        LabelPowerset,
        RAkEL,
    )
    from javelina.multilabel._explain import explain
    from javelina.multilabel._metrics.evaluate import evaluate
    from javelina.multilabel._metrics.propensity import label_propensities
    from javelina.multilabel._mlknn import MLkNN
    from javelina.multilabel._model_selection.cross_validation import (
        CrossValidationResult,
        cross_validate,
    )
    from javelina.multilabel._model_selection.folds import (
        IterativeStratifiedKFold,
        train_test_split,
    )
    from javelina.multilabel._model_selection.scorers import Scorer, scorer
    from javelina.multilabel._ranking.estimator import CalibratedLabelRanking
    from javelina.multilabel._top_k import predict_top_k
    from javelina.multilabel._tree.estimator import LabelTree
else:
    __getattr__, __dir__, _ = lazy_imports(__name__)

__all__ = [
    "BinaryRelevance",
    "CalibratedLabelRanking",
    "ChainEnsemble",
    "ClassifierChain",
    "CrossValidationResult",
    "IterativeStratifiedKFold",
    "LabelPowerset",
    "LabelTree",
    "MLkNN",
    "RAkEL",
    "Scorer",
    "cross_validate",
    "evaluate",
    "explain",
    "label_propensities",
    "predict_top_k",
    "scorer",
    "train_test_split",
]
