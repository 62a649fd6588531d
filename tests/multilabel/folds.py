from javelina._data.label_sets import label_sets
from javelina.multilabel._metrics.statistics import Measures
from javelina.multilabel._model_selection.fold_models import fold_models


def fold_fitter(model, X, Y):
    """Cross-validation's function from training and test rows to a fitted `BinaryRelevance`."""
    return fold_models(model, X, Y, label_sets(Y), Measures([], Y.shape[1])).fitted
