"""One shard's part of each step of tempered EM.

The document side never leaves its shard. The word side is handed in with each request, and each
shard returns its own part of the next one; the parts add up. In one process the solver hands
back the shard's own buffer, so nothing is copied.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from javelina._data.rows import Array, Csr
from javelina.runtime.memory import aligned_zeros, require_memory
from javelina.runtime.parallel.team import Team
from javelina.topics._em.blocks import FLOOR, Blocks, build_blocks, grid_edges
from javelina.topics._em.counts import margins, split_tokens
from javelina.topics._em.factors import (
    conditional,
    log_likelihood,
    padded,
    padded_width,
    random_factors,
)
from javelina.topics._em.fold_in import fold_in
from javelina.topics._em.step import SEARCHES_ALL, Side, Step, em_step
from javelina.topics._solvers.state import Corpus, Layout, Topics

_BYTES_PER_FACTOR = 12  # A factor, its sum and its saved copy are each a float32.
_BYTES_PER_ENTRY = 64  # The counts, their two parts and the quads are all held at one time.


def margin_likelihood(held_out: Array, training: Array, n_training_tokens: float) -> float:
    """One side's part of the held-out log-likelihood, under a model with one topic."""
    log_probabilities = np.log(np.maximum(training / n_training_tokens, FLOOR))
    return float((held_out / n_training_tokens * log_probabilities).sum())


@dataclass(eq=False)
class ShardState:
    """It does not hold the shard's counts, which checkpoints and Spark would then copy."""

    layout: Layout
    edges: tuple[Array, Array]
    doc_tokens: Array
    word_tokens: Array
    blocks: Blocks | None = None  # EM steps on these tokens.
    held_out: Blocks | None = None
    doc_likelihood: float = 0.0  # This is these documents' `margin_likelihood`.
    docs: Array | None = None  # P(d, z), padded
    doc_given_topic: Array | None = None  # It comes from the best finished run.
    saved: dict[str, Array] = field(default_factory=dict)  # It has the best "docs" and "words".
    scratch: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, counts: Csr, layout: Layout, team: Team) -> Self:
        n_docs, n_words = counts.shape
        width = padded_width(layout.n_topics)
        require_memory(
            _BYTES_PER_FACTOR * sum(counts.shape) * width + _BYTES_PER_ENTRY * len(counts.data),
            f"PLSA with {layout.n_topics:,} topics on {n_docs:,} documents and {n_words:,} words",
            "Use fewer topics, or drop rare words.",
        )
        doc_tokens, word_tokens, entries = margins(counts, team)
        edges = grid_edges(counts, entries, width, layout.n_blocks, layout.partition)
        return cls(layout, edges, doc_tokens, word_tokens)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "scratch": {}}

    def hold_out(
        self, counts: Csr, first_row: int, fraction: float, corpus: Corpus, team: Team
    ) -> None:
        """Lay out a random `fraction` of the tokens for validation, and the rest for training."""
        n_tokens, spared = corpus.n_training_tokens, corpus.never_held_out
        drawn, training = split_tokens(counts, fraction, corpus.seed, first_row, team, spared)
        self.held_out = build_blocks(drawn, n_tokens, None, team)
        by_doc = margins(training, team)[0]
        self.doc_likelihood = margin_likelihood(self.doc_tokens - by_doc, by_doc, n_tokens)
        self._train_on(training, n_tokens, team)

    def use_all(self, counts: Csr, n_tokens: float, team: Team) -> None:
        self.held_out = None
        self._train_on(counts, n_tokens, team)

    def _train_on(self, counts: Csr, n_tokens: float, team: Team) -> None:
        self.blocks = None  # The old blocks are freed before the new ones are made.
        self.blocks = build_blocks(counts, n_tokens, self.edges, team)

    def start_at_random(self, first_row: int, corpus: Corpus, seed: int, team: Team) -> Array:
        """Returns P(w, z), which is the same on every shard."""
        n_topics = self.layout.n_topics
        p_word = corpus.word_tokens / corpus.n_tokens
        p_doc = self.doc_tokens / corpus.n_tokens
        self.docs = random_factors(p_doc, n_topics, seed, len(p_word) + first_row, team)
        self.scratch["words"] = random_factors(p_word, n_topics, seed, 0, team)
        return self.scratch["words"]

    def start_from(self, counts: Csr, model: Topics, n_tokens: float, team: Team) -> Array:
        """Go on from the model's documents if these have their lengths; else fold these in."""
        p_doc = self.doc_tokens / n_tokens
        known = model.doc_given_topic
        if len(known) == len(p_doc) and np.allclose(known @ model.prior, p_doc, rtol=1e-4, atol=0):
            self.docs = padded(known * model.prior)
        else:
            mixtures = fold_in(
                counts, model.components, model.prior, model.beta, team, model.doc_prior
            )
            self.docs = padded(mixtures * p_doc[:, None].astype(np.float32))
        self.scratch["words"] = padded(model.components.T * model.prior)
        return self.scratch["words"]

    def step(
        self, words: Array, prior: Array, beta: float, save: bool, team: Team
    ) -> tuple[Array, Step]:
        """This shard's part of the next model. With `save`, `restore` brings back the given one."""
        assert self.blocks is not None
        assert self.docs is not None
        own = _buffer(self.scratch, "words", words)
        if own is not words:
            own[...] = words
        sides = self._side("docs", self.docs, save), self._side("words", own, save)
        search_all = SEARCHES_ALL[self.layout.scheduler]
        return own, em_step(self.blocks, *sides, prior, beta, search_all, team)

    def _side(self, name: str, factors: Array, save: bool) -> Side:
        saved = _buffer(self.saved, name, factors) if save else factors[:0]
        return Side(factors, _buffer(self.scratch, f"sums of {name}", factors), saved)

    def restore(self) -> Array:
        self.docs = self.saved.pop("docs")
        self.scratch["words"] = self.saved.pop("words")
        return self.scratch["words"]

    def held_out_likelihood(self, words: Array, prior: Array, team: Team) -> float:
        assert self.held_out is not None
        assert self.docs is not None
        return log_likelihood(self.held_out, self.docs, words, 1 / prior, team)

    def end_run(self, prior: Array, is_best: bool) -> None:
        assert self.docs is not None
        self.saved.clear()
        self.scratch.clear()
        if is_best:
            self.doc_given_topic = conditional(self.docs, prior, self.doc_tokens > 0)
        self.docs = None


def _buffer(buffers: dict[str, Array], name: str, like: Array) -> Array:
    if name not in buffers:
        buffers[name] = aligned_zeros(like.shape, np.float32)
    return buffers[name]
