"""What a reader asks of a fitted topic model: its words, its documents, and how well they fit."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from javelina._data.arguments import check_integer
from javelina._data.rows import Array, Csr
from javelina.runtime.memory import require_result
from javelina.runtime.parallel.team import Team
from javelina.topics._em.counts import margins
from javelina.topics._solvers.measures import npmi, relevance_of_words, top_columns
from javelina.topics._solvers.state import Topics

_DOUBT = 10.0  # Each document gets so many average tokens, so that the shortest do not lead.


class ReadingMixin:
    n_features_in_: int
    _mixtures: Callable[..., Array]
    _model: Callable[..., Topics]
    _check_counts: Callable[..., Csr]

    def top_words(
        self, n_words: int = 10, vocabulary: Any = None, *, relevance: float = 1.0
    ) -> Array:
        """Each topic's first words, of shape (n_components, min(n_words, n_features)).

        Parameters
        ----------
        n_words : int, default=10
        vocabulary : array-like of shape (n_features,), default=None
            The words. Without it they are `feature_names_in_`, or else column numbers.
        relevance : float in [0, 1], default=1.0
            The λ of Sievert and Shirley, "LDAvis": words are ranked by P(w|z) / P(w)^(1 − λ). At 1
            the likeliest come first. They advise 0.6, at which frequent words do not head every
            topic.
        """
        if not (isinstance(relevance, Real) and 0 <= float(relevance) <= 1):
            raise ValueError(f"relevance must be a number from 0 to 1, got {relevance!r}.")
        scores = relevance_of_words(self._model(), float(relevance))
        count = min(check_integer(n_words, "n_words", 1), self.n_features_in_)
        return self._names(vocabulary).take(top_columns(scores, count))

    def top_documents(self, X: Any, n_documents: int = 10) -> Array:
        """The rows of `X` that are most about each topic, of shape (n_components, n_documents).

        They are ranked by P(z|d), which counts for less in a document of only a few words.
        """
        count = check_integer(n_documents, "n_documents", 1)
        lengths = margins(self._check_counts(X, reset=False), Team(1))[0]
        require_result(len(lengths), len(self._model().prior) + 3, 12)
        excess = (self._mixtures(X) - self._model().prior).T
        return top_columns(excess * (lengths / (lengths + _DOUBT)), min(count, len(lengths)))

    def coherence(self, X: Any, n_words: int = 10) -> Array:
        """Each topic's mean NPMI over pairs of its top words, by their documents in `X`.

        It runs from -1 (never in one document) through 0 (independent) to 1 (always together).
        """
        components = self._model().components
        count = min(check_integer(n_words, "n_words", 2), self.n_features_in_)
        if count < 2:
            raise ValueError("Coherence needs pairs of words, but the model has only one word.")
        return npmi(self._check_counts(X, reset=False), top_columns(components, count))

    def ldavis_arrays(self, X: Any, vocabulary: Any = None) -> dict[str, Array]:
        """The arguments of `pyLDAvis.prepare`, for the corpus `X`.

        Empty documents are left out, as are words that `X` or the model lacks.
        """
        components = self._model().components
        lengths, frequencies, _ = margins(self._check_counts(X, reset=False), Team(1))
        words = (frequencies > 0) & (components.max(axis=0) > 0)
        require_result(len(lengths) + len(words), len(components) + 1, 16)
        topics = components[:, words].astype(np.float64)
        mixtures = self._mixtures(X)[lengths > 0].astype(np.float64)
        return {
            "topic_term_dists": topics / topics.sum(axis=1, keepdims=True),
            "doc_topic_dists": mixtures / mixtures.sum(axis=1, keepdims=True),
            "doc_lengths": lengths[lengths > 0],
            "vocab": self._names(vocabulary)[words].astype(str),
            "term_frequency": frequencies[words],
        }

    def _names(self, vocabulary: Any) -> Array:
        if vocabulary is None:
            vocabulary = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        names: Array = np.asarray(vocabulary)
        if names.shape != (self.n_features_in_,):
            raise ValueError(
                f"vocabulary must list {self.n_features_in_} words in column order, "
                f"but its shape is {names.shape}."
            )
        return names
