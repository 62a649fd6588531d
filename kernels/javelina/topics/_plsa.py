"""The PLSA estimator."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from javelina._core import validation
from javelina._core.base import Estimator, all_or_nothing, rollback, validate_params
from javelina._core.division import ByRows
from javelina._core.public import public
from javelina._data.fitted import require_array
from javelina._data.layouts import csr_from
from javelina._data.rows import Array, Csr
from javelina.runtime.parallel.progress import progress
from javelina.runtime.parallel.shards import LocalShards, Shard, Shards
from javelina.runtime.parallel.team import Team
from javelina.topics._checkpoint import CODEC
from javelina.topics._cooccurrence import word_network
from javelina.topics._em.blocks import MOST_BANDS
from javelina.topics._em.counts import as_counts, margins, require_tokens, without_wild_counts
from javelina.topics._em.factors import conditional, padded
from javelina.topics._em.fold_in import fold_in
from javelina.topics._em.step import SEARCHES_ALL
from javelina.topics._reading import ReadingMixin
from javelina.topics._solvers.measures import completion_likelihood
from javelina.topics._solvers.online import Stream, online_step, stream_beta
from javelina.topics._solvers.single_step import profile_step
from javelina.topics._solvers.state import HISTORY, Layout, Topics
from javelina.topics._solvers.tempered_em import Schedule, solve

_FIRST_STEPS = 25  # Batch EM takes this many steps on a stream's first batch.


class CountsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


@public("javelina.topics")
@dataclass(eq=False, repr=False)
class PLSA(ReadingMixin, CountsTransformer, Estimator):
    """Probabilistic latent semantic analysis: P(d, w) = Σ P(z) P(d|z) P(w|z), by tempered EM.

    After Hofmann, "Probabilistic Latent Semantic Indexing", with the blocks and schedulers of
    Hong et al., "Parallelization and Characterization of Probabilistic Latent Semantic Analysis".

    Parameters
    ----------
    n_components : int, default=10
        The number of topics.
    tempered : bool, default=True
        Lower β whenever the held-out likelihood stops improving. False is plain EM, at β = 1,
        which also leaves uncapped a count that dwarfs the rest of its document.
    validation_fraction : float in [0, 1), default=0.1
        The fraction of tokens held out to choose β and when to stop. With 0, β stays at `beta`.
    max_iter : int, default=500
        The most EM steps of a run, the closing steps on all tokens included.
    tol : float, default=1e-4
        The least gain in log-likelihood a token that counts as an improvement.
    n_blocks : int or "auto", default="auto"
        Bands a side of the grid, at most 1,024. No more threads than bands can work.
    partition : {"fair", "even"}, default="fair"
        Bands with equal numbers of nonzeros (FairDividing), or of rows and columns.
    scheduler : {"two_forward", "search_all"}, default="two_forward"
        Only TwoForward gives the same bits on any number of threads.
    beta : float in (0, 1], default=1.0
        The first β of a tempered fit.
    beta_decay : float in (0, 1), default=0.9
        The factor that lowers β.
    doc_topic_prior, topic_word_prior : float, default=0.0
        Dirichlet priors, as the pseudo-counts that are added to each document's tokens of each
        topic, and to each topic's tokens of each word.
    short_texts : bool, default=False
        Learn the topics from the pairs of words that share a document. It gives more coherent
        topics for titles and posts, and takes memory by the square of a document's length.
    n_init : int, default=1
        Runs from different random starts. The best held-out likelihood wins, or the best
        training objective if nothing is held out.
    warm_start : bool, default=False
        Make one run on from the fitted topics, at `beta_`. Nothing is held out, since the
        model may have seen every token. The documents may be new ones.
    random_state : int, RandomState or None, default=None
    n_jobs : int, default=None
    verbose : int, default=0

    Attributes
    ----------
    components_ : float32 array of shape (n_components, n_features)
        P(w|z). It is zero for a word that no document had, unless there is a prior.
    doc_given_topic_ : float32 array of shape (n_docs, n_components)
        P(d|z) of the training documents. `partial_fit` keeps none.
    topic_prior_ : float32 array of shape (n_components,)
        P(z).
    beta_ : float
        The β of the fitted model, which `transform` uses too. A stream moves it.
    n_documents_seen_ : int
    n_iter_ : int
        The steps of the winning run, and one for each later batch.
    history_ : dict of arrays of shape (n_iter_,)
        "beta"; "train_objective", the mean of log Σ P(z) [P(d|z) P(w|z)]^β before each step,
        which is the log-likelihood at β = 1; and "held_out_log_likelihood", the mean of
        log P(d, w) after each step, or NaN when nothing was held out.
    block_counts_ : int64 array of shape (n_bands, n_bands)
        The nonzeros in each block, document bands × word bands.
    """

    components_: Array = field(init=False)
    topic_prior_: Array = field(init=False)
    doc_given_topic_: Array = field(init=False)
    n_documents_seen_: int = field(init=False)
    beta_: float = field(init=False)
    _n_tokens: float | None = field(init=False)
    _word_prior: float = field(init=False)

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "n_components": [validation.COUNT],
        "tempered": ["boolean"],
        "validation_fraction": [validation.between(0, 1, "left")],
        "max_iter": [validation.COUNT],
        "tol": [validation.NON_NEGATIVE],
        "n_blocks": [
            validation.between(1, MOST_BANDS, "both", Integral),
            validation.one_of("auto"),
        ],
        "partition": [validation.one_of("fair", "even")],
        "scheduler": [validation.one_of(*SEARCHES_ALL)],
        "beta": [validation.between(0, 1, "right")],
        "beta_decay": [validation.between(0, 1, "neither")],
        "doc_topic_prior": [validation.NON_NEGATIVE],
        "topic_word_prior": [validation.NON_NEGATIVE],
        "short_texts": ["boolean"],
        "n_init": [validation.COUNT],
        "warm_start": ["boolean"],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    n_components: int = 10
    _: KW_ONLY
    tempered: bool = True
    validation_fraction: float = 0.1
    max_iter: int = 500
    tol: float = 1e-4
    n_blocks: int | str = "auto"
    partition: str = "fair"
    scheduler: str = "two_forward"
    beta: float = 1.0
    beta_decay: float = 0.9
    doc_topic_prior: float = 0.0
    topic_word_prior: float = 0.0
    short_texts: bool = False
    n_init: int = 1
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn topics from non-negative counts of shape (n_docs, n_features)."""
        with Team(self.n_jobs) as team:
            counts = self._check_counts(X, reset=not self._is_warm())
            training = self._training_counts(counts)
            if self.short_texts and not len(training.data):
                raise ValueError("short_texts=True needs a document of two tokens or more.")
            self._fit_shards(LocalShards(Shard(csr_from(*training)), team))
            if self.short_texts:
                lengths = margins(counts, team)[0]
                joint = padded(self._fold_in(counts, team) * (lengths / lengths.sum())[:, None])
                sums = joint[:, : self.n_components].sum(axis=0, dtype=np.float64)
                self.doc_given_topic_ = conditional(joint, sums, lengths > 0)
                self.topic_prior_ = (sums / sums.sum()).astype(np.float32)
                self.n_documents_seen_ = len(lengths)
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take one step of online EM on a batch of documents, from the present model if any.

        The model's size does not grow with the documents. Every batch has all the columns, but a
        word may first occur in any. A batch without tokens changes nothing.
        """
        if getattr(X, "ndim", None) == 2 and X.shape[0] == 0:
            return self
        is_first = not hasattr(self, "components_")
        unchanged = rollback(self)
        documents = self._check_counts(X, reset=is_first)
        counts = self._training_counts(documents)
        if not len(counts.data):
            unchanged.restore()
            return self
        with np.errstate(over="ignore"):
            require_tokens(float(counts.data.sum()))
        follows_lengths = self.tempered and self.beta == 1
        beta = stream_beta(documents, is_network=self.short_texts) if follows_lengths else None
        with Team(self.n_jobs) as team:
            if is_first:
                first = replace(self._schedule(None), validation_fraction=0, max_iter=_FIRST_STEPS)
                # A word prior would outweigh so few tokens.
                first = replace(first, beta=beta or first.beta, word_prior=0.0)
                self._solve(LocalShards(Shard(csr_from(*counts)), team), first, None)
                self.n_documents_seen_ = 0
            else:
                self._doc_prior = float(self.doc_topic_prior)
                n_tokens = self._tokens_seen(counts, documents.shape[0])
                stream = Stream(self._start(), n_tokens, self._word_prior)
                model, self._n_tokens, self._word_prior = online_step(
                    stream, counts, beta, float(self.topic_word_prior), team
                )
                self.components_, self.topic_prior_, self.beta_ = model[:3]
                self.n_iter_ += 1
        self.doc_given_topic_ = np.empty((0, self.n_components), np.float32)
        self.n_documents_seen_ += documents.shape[0]
        return self

    def transform(self, X: Any) -> Array:
        """P(z|d) by fold-in, as float32. A document with no known word gets `topic_prior_`."""
        return self._mixtures(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log P(w|d) of half of each document's tokens, with the other half folded in.

        The halves depend on `X` alone. Words that the fit never saw are left out.
        """
        counts = self._check_counts(X, reset=False)
        with Team(self.n_jobs) as team:
            return completion_likelihood(counts, self._model(), team)

    def perplexity(self, X: Any) -> float:
        """`exp(-score(X))`: lower is better. It is meant for documents that the fit did not see."""
        return math.exp(-self.score(X))

    def profile(self, X: Any) -> dict[str, Any]:
        """Time an EM step on `X` with the current grid, scheduler and threads. Changes nothing.

        Returns "n_threads", the step's "seconds", "block_counts" and "block_seconds" (document
        bands × word bands), and "overhead_seconds" and "idle_seconds" summed over the threads.
        Idle time is counted between the first block's start and the last one's end.
        """
        validate_params(self)
        counts = self._check_counts(X, reset=False)
        with Team(self.n_jobs) as team:
            return profile_step(counts, self._layout(len(self.components_)), self._model(), team)

    def __javelina_division__(self) -> ByRows:
        if self.short_texts:
            raise ValueError("A network of words cannot be divided by documents.")
        names = ("components_", "topic_prior_", "beta_") if self.warm_start else ()
        warm_start = tuple(map(vars(self).get, names))
        return ByRows(self._check_shard, self._fit_shards, CODEC, warm_start)

    def _check_counts(self, X: Any, *, reset: bool) -> Csr:
        matrix = validation.check_features(self, X, reset=reset)
        validation.require_non_negative(matrix, self)
        return as_counts(matrix)

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "components_" in state:
            state |= {"n_documents_seen_": len(state["doc_given_topic_"]), "_doc_prior": 0.0}
        if version < 3 and "components_" in state:
            state |= {"_n_tokens": None, "_word_prior": float(state["topic_word_prior"])}

    def _tokens_seen(self, batch: Csr, n_docs: int) -> float:
        """Formats 1 and 2 kept only the nonzeros of a fit, or of a stream's first batch."""
        if self._n_tokens is not None:
            return self._n_tokens
        nonzeros = float(self.block_counts_.sum())
        if n_later := self.n_iter_ - len(self.history_["beta"]):
            nonzeros = max(
                nonzeros * (1 + n_later), self.n_documents_seen_ * len(batch.data) / n_docs
            )
        return nonzeros * float(batch.data.mean())

    def _training_counts(self, documents: Csr) -> Csr:
        documents = without_wild_counts(documents) if self.tempered else documents
        return word_network(documents) if self.short_texts else documents

    def _mixtures(self, X: Any) -> Array:
        counts = self._check_counts(X, reset=False)
        with Team(self.n_jobs) as team:
            return self._fold_in(counts, team)

    def _fold_in(self, counts: Csr, team: Team) -> Array:
        components, prior, beta, _, doc_prior = self._model()
        return fold_in(counts, components, prior, beta, team, doc_prior)

    def _check_shard(self, X: Any, y: Any = None, sample_weight: Any = None) -> Shard:
        if sample_weight is not None:
            raise ValueError("PLSA takes no sample_weight; scale the rows of X instead.")
        counts = self._check_counts(X, reset=not self._is_warm())
        return Shard(csr_from(*self._training_counts(counts)))

    def _fit_shards(self, shards: Shards) -> None:
        start = self._start() if self._is_warm() else None
        self._solve(shards, self._schedule(start), start)

    def _start(self) -> Topics:
        start = self._model()
        if len(start.prior) != self.n_components:
            raise ValueError(
                f"warm_start and partial_fit cannot change n_components from {len(start.prior)} "
                f"to {self.n_components}."
            )
        return start

    def _schedule(self, start: Topics | None) -> Schedule:
        return Schedule(
            beta=float(start.beta if start else self.beta) if self.tempered else 1.0,
            beta_decay=float(self.beta_decay) if self.tempered else None,
            validation_fraction=0.0 if start else float(self.validation_fraction),
            max_iter=int(self.max_iter),
            tol=self.tol,
            n_init=1 if start else int(self.n_init),
            seed=validation.draw_seed(self.random_state),
            doc_prior=float(self.doc_topic_prior),
            word_prior=float(self.topic_word_prior),
        )

    def _solve(self, shards: Shards, schedule: Schedule, start: Topics | None) -> None:
        layout = self._layout(self.n_components)
        with progress(schedule.n_init * schedule.max_iter, "PLSA", self.verbose) as count_step:
            result, docs, n_tokens = solve(shards, layout, schedule, start, count_step)
        self.components_ = result.components
        self.topic_prior_ = result.prior
        self.doc_given_topic_ = docs
        self.beta_ = result.beta
        self._doc_prior, self._word_prior = schedule.doc_prior, schedule.word_prior
        self._n_tokens = n_tokens
        self.n_documents_seen_ = shards.n_rows
        self.n_iter_: int = len(result.history)
        self.history_ = dict(zip(HISTORY, np.array(result.history).T.copy(), strict=True))
        self.block_counts_ = result.block_counts

    def _is_warm(self) -> bool:
        return self.warm_start and hasattr(self, "components_")

    def _model(self) -> Topics:
        """Users slice and edit topics, so their arrays are checked against each other."""
        if "components_" not in vars(self):
            validation.require_fitted(self)
        components = require_array(self.components_, "components_", (None, self.n_features_in_))
        prior = require_array(self.topic_prior_, "topic_prior_", (max(len(components), 1),))
        components, prior = (each.astype(np.float32, copy=False) for each in (components, prior))
        require_array(components, "components_", (len(prior), None))
        docs = np.asarray(self.doc_given_topic_)
        docs = docs if docs.shape[1:] == prior.shape else np.empty((0, len(prior)), np.float32)
        return Topics(components, prior, float(self.beta_), docs, self._doc_prior)

    def _layout(self, n_topics: int) -> Layout:
        n_blocks = self.n_blocks if isinstance(self.n_blocks, str) else int(self.n_blocks)
        return Layout(int(n_topics), n_blocks, self.partition, self.scheduler)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
