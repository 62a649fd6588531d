"""Chains and label powersets, one clone at a time, on dense rows."""

from collections import Counter

import numpy as np
from sklearn.base import clone
from sklearn.multioutput import ClassifierChain


def mean_of_chains(learner, orders, X, Y, queries, method):
    chains = [ClassifierChain(learner, order=order).fit(X, Y) for order in orders]
    return np.mean([getattr(chain, method)(queries) for chain in chains], axis=0)


def pruned(Y, min_count):
    """The rows that keep a set, and those sets. Ties between subsets are left to the caller."""
    sets = [frozenset(np.flatnonzero(row)) for row in Y]
    counts = Counter(sets)
    rows, kept = [], []
    for row, own in enumerate(sets):
        subsets = [s for s in counts if counts[s] >= min_count and s <= own and (s or not own)]
        if subsets:
            best = max(subsets, key=lambda s: (len(s), counts[s]))
            rows.append(row)
            kept.append([label in best for label in range(Y.shape[1])])
    return np.array(rows), np.array(kept, int)


def powerset(learner, X, Y, queries, weights=None):
    """The best sets, and each label's probability, or else its margin."""
    sets, y = np.unique(Y, axis=0, return_inverse=True)
    model = clone(learner).fit(X, y, sample_weight=weights)
    best = sets[model.predict(queries)]
    if hasattr(model, "predict_proba"):
        return best, model.predict_proba(queries) @ sets
    scores = model.decision_function(queries)
    return best, margins(scores if scores.ndim == 2 else np.outer(scores, [-1, 1]), sets)


def margins(scores, sets):
    """The best score of a set with each label, less the best without."""
    sides = [[scores[:, column == side].max(axis=1) for column in sets.T] for side in (0, 1)]
    return np.subtract(sides[1], sides[0]).T


def rakel(learner, members, X, Y, queries, weights=None):
    """The majority's labels, and the mean of the members' scores."""
    votes, scores = np.zeros((2, len(queries), Y.shape[1]))
    for labels in members:
        best, own = powerset(learner, X, Y[:, labels], queries, weights)
        votes[:, labels] += best
        scores[:, labels] += own
    voters = np.bincount(np.concatenate(members))
    return votes / voters > 0.5, scores / voters
