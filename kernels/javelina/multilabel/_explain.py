"""The features behind a label's score."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.pipeline import Pipeline

from javelina._core.public import public
from javelina._data.rows import Array
from javelina.multilabel._top_k import check_integer, final_estimator, final_input


def _feature_names(model: Any) -> Any:
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline) and len(model) > 1:
        has_names = all(hasattr(step, "get_feature_names_out") for _, step in model.steps[:-1])
        return model[:-1].get_feature_names_out() if has_names else None
    return getattr(model, "feature_names_in_", None)


@public("javelina.multilabel")
def explain(
    model: Any, X: Any, label: Any, k: int = 10, feature_names: Any = None
) -> tuple[Array, Array]:
    """Each row's `k` features that add most to a label's score, and what each adds.

    Parameters
    ----------
    model : fitted BinaryRelevance, LabelTree, ClassifierChain or ChainEnsemble
        With a linear learner, and alone or at the end of a `Pipeline` or a search.
    X : whatever `model.predict` takes
    label : str or int
        A name among `label_names_` or the classes, or else a column of `Y`.
    k : int, default=10
    feature_names : array-like of shape (n_features,), default=None
        None takes those of the pipeline or the frame, or else the column numbers.

    Returns
    -------
    features : ndarray of shape (n_samples, k)
        Largest first; "" or -1 where nothing is added. A chain's earlier labels are features too,
        named in brackets or numbered after the columns of `X`.
    amounts : ndarray of shape (n_samples, k)
        Terms of the decision function, averaged over chains. For a tree, what the logarithm of
        the probability would lose without the feature.
    """
    final = final_estimator(model)
    if not hasattr(final, "_contributions"):
        raise TypeError(f"explain needs binary relevance, a tree or chains, not {final!r}.")
    final._require_fitted()
    labels = list(getattr(final, "label_names_", final.classes_))
    if label not in labels and not (isinstance(label, Integral) and label in range(len(labels))):
        raise ValueError(f"label must be one of the model's {len(labels)} labels, got {label!r}.")
    check_integer(k, "k", 1)
    column = labels.index(label) if label in labels else int(label)
    terms = sp.coo_array(final._contributions(final_input(model, X), column))
    terms.eliminate_zeros()
    (n_rows, width), order = terms.shape, np.lexsort((terms.col, -terms.data, terms.row))
    rows, values, counts = terms.row[order], terms.data[order], np.bincount(terms.row, None, n_rows)
    places = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    places += (values < 0) * (width - counts[rows])  # A row's zeros rank above its negative terms.
    features, amounts, kept = np.full((n_rows, k), -1), np.zeros((n_rows, k)), places < k
    features[rows[kept], places[kept]] = terms.col[order][kept]
    amounts[rows[kept], places[kept]] = values[kept]
    if (names := _feature_names(model) if feature_names is None else feature_names) is None:
        return features, amounts
    if len(names) != final.n_features_in_:
        raise ValueError(f"feature_names must have {final.n_features_in_} names, not {len(names)}.")
    return np.array([*names, *(f"[{name}]" for name in labels), ""], object)[features], amounts
