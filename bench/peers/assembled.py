"""The models that scikit-learn lacks, as its user would assemble them from its parts.

Each call converts a frame once, so that its parts do not each pay for that.
"""

from dataclasses import dataclass
from importlib import import_module
from itertools import combinations
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain
from sklearn.svm import LinearSVC

_TOP_WORDS = 10


def _matrix(X):
    return X if sp.issparse(X) else np.asarray(X, dtype=np.float64)


class _Assembled(BaseEstimator):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _Tagger(ClassifierMixin, _Assembled):
    def fit(self, X, Y):
        self._fit(_matrix(X), np.asarray(Y))
        return self


@dataclass(eq=False, repr=False)
class MLkNN(_Tagger):
    search: Any

    def _fit(self, X, Y):
        self.search_, self.Y_ = clone(self.search).fit(X), Y
        counts = Y[self.search_.kneighbors(return_distance=False)].sum(axis=1)
        seen = np.ones((2, Y.shape[1], self.search.n_neighbors + 1))
        np.add.at(seen, (Y, np.arange(Y.shape[1]), counts), 1)
        prior = (1 + Y.sum(axis=0)) / (2 + len(Y))
        joint = seen / seen.sum(axis=2, keepdims=True) * np.array([1 - prior, prior])[..., None]
        self.posterior_ = joint[1] / joint.sum(axis=0)

    def predict_proba(self, X):
        counts = self.Y_[self.search_.kneighbors(_matrix(X), return_distance=False)].sum(axis=1)
        return self.posterior_[np.arange(counts.shape[1]), counts]

    def predict(self, X):
        return self.predict_proba(X) > 0.5


@dataclass(eq=False, repr=False)
class Powersets(_Tagger):
    """A vote among the powersets of all subsets of `size` labels."""

    size: int

    def _fit(self, X, Y):
        self.members_, self.n_labels_ = [], Y.shape[1]
        for labels in map(list, combinations(range(Y.shape[1]), self.size)):
            learner = LinearSVC(random_state=0).fit(X, Y[:, labels] @ 2 ** np.arange(self.size))
            self.members_.append((labels, learner))

    def predict(self, X):
        X = _matrix(X)
        votes = np.zeros((X.shape[0], self.n_labels_))
        for labels, learner in self.members_:
            votes[:, labels] += (learner.predict(X)[:, None] >> np.arange(self.size) & 1) - 0.5
        return votes > 0


@dataclass(eq=False, repr=False)
class Chains(_Tagger):
    n_chains: int

    def _fit(self, X, Y):
        self.chains_ = [
            ClassifierChain(LogisticRegression(), order="random", random_state=seed).fit(X, Y)
            for seed in range(self.n_chains)
        ]

    def predict_proba(self, X):
        X = _matrix(X)
        return np.mean([chain.predict_proba(X) for chain in self.chains_], axis=0)

    def predict(self, X):
        return self.predict_proba(X) > 0.5


class LabelRanking(_Tagger):
    """The last column stands for the calibration label. One product scores every pair."""

    def _fit(self, X, Y):
        self.pairs_ = np.array(list(combinations(range(Y.shape[1] + 1), 2)))
        learners = []
        for first, second in self.pairs_:
            rows = slice(None) if second == Y.shape[1] else Y[:, first] != Y[:, second]
            learners.append(LinearSVC(random_state=0).fit(X[rows], Y[rows, first]))
        self.scorer_ = learners[0]
        self.scorer_.coef_ = np.vstack([each.coef_ for each in learners])
        self.scorer_.intercept_ = np.hstack([each.intercept_ for each in learners])

    def decision_function(self, X):
        wins = self.scorer_.decision_function(_matrix(X)) > 0
        first, second = np.eye(self.pairs_.max() + 1)[self.pairs_.T]
        votes = wins @ (first - second) + second.sum(axis=0)
        return votes[:, :-1] - votes[:, -1:]

    def predict(self, X):
        return self.decision_function(X) > 0


class NapkinTree(_Tagger):
    """napkinXC's `PLT`, which takes float32 rows and answers with lists."""

    def _fit(self, X, Y):
        self.folder_, self.n_labels_ = TemporaryDirectory(), Y.shape[1]
        self.tree_ = import_module("napkinxc.models").PLT(self.folder_.name, seed=0)
        self.tree_.fit(self._rows(X), sp.csr_matrix(Y, dtype=np.float32))

    def _rows(self, X):
        return X.astype(np.float32) if sp.issparse(X) else np.ascontiguousarray(X, np.float32)

    def predict_proba(self, X):
        return self.tree_.predict_proba(self._rows(X), top_k=self.n_labels_)

    def predict(self, X):
        return self.tree_.predict(self._rows(X), threshold=0.5)

    def score(self, X, Y):
        pairs = zip(self.predict(X), np.asarray(Y), strict=True)
        return np.mean([set(found) == set(np.flatnonzero(true)) for found, true in pairs])


@dataclass(eq=False, repr=False)
class TopicSearch(_Assembled):
    """Fits each number of topics to nine tenths of the rows, and the most coherent to all."""

    model: Any
    candidates: Any

    def fit(self, X, y=None):
        X = _matrix(X)
        is_held = np.arange(X.shape[0]) % 10 == 0
        training, held_out, present = X[~is_held], X[is_held], (X > 0).astype(np.float32)
        together = present.T @ present
        together = (together.toarray() if sp.issparse(X) else together) / X.shape[0] + 1e-12
        npmi = np.log(together / np.outer(*2 * [together.diagonal()])) / -np.log(together)

        def coherence(n_topics):
            model = clone(self.model).set_params(n_components=n_topics).fit(training)
            model.transform(held_out)  # A perplexity needs these mixtures.
            top = np.argsort(-model.components_)[:, :_TOP_WORDS]
            return np.nanmean(npmi[top[:, :, None], top[:, None]])

        best = max(self.candidates, key=coherence)
        self.best_ = clone(self.model).set_params(n_components=best).fit(X)
        return self

    def transform(self, X):
        return self.best_.transform(X)
