"""PLSA with the number of topics chosen for the user."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from javelina._core import validation
from javelina._core.base import MetaEstimator, all_or_nothing
from javelina._core.public import public
from javelina._data.layouts import csr_from
from javelina._data.rows import Array
from javelina.runtime.memory import require_memory
from javelina.runtime.parallel.tasks import run_tasks
from javelina.runtime.parallel.team import INLINE_WORK
from javelina.topics._em.counts import as_counts
from javelina.topics._plsa import PLSA, CountsTransformer
from javelina.topics._solvers.measures import TooFewTokens, distinctness


@public("javelina.topics")
@dataclass(eq=False, repr=False)
class PLSACV(CountsTransformer, MetaEstimator):
    """Fits `PLSA` for several numbers of topics, and keeps the most coherent and distinct.

    It takes the least number whose score is within one standard error of the best.
    Held-out perplexity goes on falling long after the topics have become hard to read, so it is
    reported but does not choose.

    Parameters
    ----------
    candidates : sequence of int, default=(5, 10, 15, 20, 30, 50)
        The numbers of topics, each at least 2.
    estimator : PLSA, default=None
        The model to clone, for its other parameters; None is `PLSA()`.
    held_out_fraction : float in [0, 1), default=0.1
        Of the documents, for the perplexity. The chosen model is then fitted on all.
    random_state : int, RandomState or None, default=None
        It takes the place of the estimator's, unless it is None.
    n_jobs : int, default=None
    verbose : int, default=0

    Attributes
    ----------
    n_components_ : int
    best_estimator_ : PLSA
    results_ : dict of arrays of shape (n_candidates,)
        "n_components", ascending; "coherence", the topics' mean NPMI; "distinctness", the mean
        Hellinger distance from a topic to its nearest one; "score", their product, which
        chooses; "score_error", its standard error over the topics; and "perplexity", which is NaN
        if the held-out documents have too few tokens. A negative coherence is multiplied by 2 less
        the distinctness.
    """

    _default_estimator = PLSA
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MetaEstimator._parameter_constraints,
        "candidates": ["array-like", range],
        "estimator": [PLSA, None],
        "held_out_fraction": [validation.between(0, 1, "left")],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    candidates: Any = (5, 10, 15, 20, 30, 50)
    _: KW_ONLY
    estimator: PLSA | None = None
    held_out_fraction: float = 0.1
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose and fit a model for non-negative counts of shape (n_docs, n_features)."""
        counts = list(self.candidates)
        if not counts or not all(isinstance(each, Integral) and int(each) > 1 for each in counts):
            raise ValueError(f"candidates must list integers of at least 2, got {counts!r}.")
        candidates = sorted(set(map(int, counts)))
        matrix = validation.check_features(self, X, reset=True)
        validation.require_non_negative(matrix, self)
        if matrix.shape[1] < 2:
            raise ValueError("Coherence needs pairs of words, but X has n_features=1.")
        corpus: Any = csr_from(*as_counts(matrix))
        template = PLSA() if self.estimator is None else self.estimator
        seed = validation.draw_seed(
            template.random_state if self.random_state is None else self.random_state
        )
        template = clone(template).set_params(random_state=seed % 2**32, n_jobs=self.n_jobs)

        needed = 28 * corpus.nnz + 48 * corpus.shape[0]  # SciPy widens the indices too.
        require_memory(needed, "Holding out documents", "Choose on a sample of them.")
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(np.diff(corpus.indptr)))
        is_held = np.zeros(corpus.shape[0], bool)
        is_held[rows[: int(self.held_out_fraction * len(rows))]] = True
        training, held_out = corpus[~is_held], corpus[is_held]

        def measure(n_topics: int) -> tuple[float, float, float, float]:
            model = clone(template).set_params(n_components=n_topics).fit(training)
            try:
                perplexity = model.perplexity(held_out) if is_held.any() else np.nan
            except TooFewTokens:
                perplexity = np.nan
            coherences = model.coherence(corpus)
            error = coherences.std(ddof=1) / np.sqrt(n_topics)
            return coherences.mean(), error, distinctness(model.components_), perplexity

        is_large = corpus.nnz * sum(candidates) > INLINE_WORK / 4  # Else threads only add waiting.
        options: dict[str, Any] = {"n_jobs": self.n_jobs if is_large else 1, "uses_blas": is_large}
        options |= {"verbose": self.verbose, "label": "models"}
        figures = run_tasks(measure, candidates, costs=candidates, **options)
        coherence, error, distinct, perplexity = np.array(figures).T.copy()
        factor = np.where(coherence > 0, distinct, 2 - distinct)
        score, error = coherence * factor, error * factor
        self.results_ = {
            "n_components": np.array(candidates),
            "coherence": coherence,
            "distinctness": distinct,
            "score": score,
            "score_error": error,
            "perplexity": perplexity,
        }
        is_tied = score >= score.max() - error[score.argmax()]
        self.n_components_ = candidates[int(is_tied.argmax())]
        self.best_estimator_: PLSA = template.set_params(n_components=self.n_components_).fit(X)
        return self

    def transform(self, X: Any) -> Array:
        """P(z|d) under `best_estimator_`."""
        validation.require_fitted(self)
        return self.best_estimator_._mixtures(X)

    def score(self, X: Any, y: Any = None) -> float:
        """That of `best_estimator_`."""
        validation.require_fitted(self)
        return self.best_estimator_.score(X)

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 3 and "results_" in state:  # Its other candidates are gone, so it stands.
            unknown = np.full(len(state["results_"]["score"]), np.nan)
            state["results_"] = state["results_"] | {"score_error": unknown}

    @property
    def _n_features_out(self) -> int:
        return self.n_components_
