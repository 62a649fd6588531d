"""Compiled kernels: arrays in, arrays out. Nothing here loads scikit-learn.

No function changes its arguments, and any number of threads may call them at once. `n_jobs` is the
number of threads, and None is every core. It changes no result, except in BLAS's rounding.
"""

import sys
from typing import TYPE_CHECKING

from javelina.runtime.lazy import lazy_imports

if TYPE_CHECKING:
    from javelina.ops._descent import hinge_gradient, sgd_epoch, shuffle_kernel
    from javelina.ops._evaluation import label_auc, stratified_folds
    from javelina.ops._labels import label_sums, to_dense, to_sparse, top_labels, top_labels_kernel
    from javelina.ops._linear import fit_linear, linear_scores, linear_scores_kernel
    from javelina.ops._neighbors import merge_neighbors, merge_neighbors_kernel, nearest_neighbors
    from javelina.ops._rvm import (
        couple_pairs,
        logistic_posterior,
        rbf_from_products_kernel,
        rbf_matrix,
    )
    from javelina.ops._topics import fair_divide, fair_edges_kernel, plsa_fold_in, plsa_step
else:
    __getattr__, __dir__, _ = lazy_imports(__name__)

__all__ = [
    "couple_pairs",
    "fair_divide",
    "fair_edges_kernel",
    "fit_linear",
    "hinge_gradient",
    "label_auc",
    "label_sums",
    "linear_scores",
    "linear_scores_kernel",
    "logistic_posterior",
    "merge_neighbors",
    "merge_neighbors_kernel",
    "nearest_neighbors",
    "plsa_fold_in",
    "plsa_step",
    "rbf_from_products_kernel",
    "rbf_matrix",
    "sgd_epoch",
    "shuffle_kernel",
    "stratified_folds",
    "to_dense",
    "to_sparse",
    "top_labels",
    "top_labels_kernel",
]

# Pickles of 0.1.0 name a function by the file that then held it.
for _family in ("bayes", "evaluation", "linear", "neighbors", "rvm", "sgd", "topics"):
    sys.modules[f"{__name__}._api_{_family}"] = sys.modules[__name__]
