"""Online EM, after Cappé and Moulines, "On-line Expectation-Maximization Algorithm for Latent Data
Models", with a step for each word.

The model stands for a table of tokens, n(w, z). A word's row always adds up to the tokens of it
that were seen, so no word or subject is forgotten, whatever the batches' order. Only the row's
division among the topics moves towards the batch's. The step is the batch's part of that word's
tokens, times a constant, so that late tokens weigh more than those that met poor topics.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array, Csr, read_only
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write
from javelina.topics._em.blocks import FLOOR, build_blocks, even_edges
from javelina.topics._em.counts import margins, require_tokens
from javelina.topics._em.factors import padded, padded_width, topic_scale
from javelina.topics._em.fold_in import FoldIn, fold_in_rows
from javelina.topics._em.step import em_step, new_side, temper
from javelina.topics._solvers.state import Topics

_LENGTHS, _BETAS = (5, 40), (0.6, 0.9)  # A length counts distinct words, so it ignores scale.
_NETWORK_BETA = 0.1  # A network of words has longer rows, and needs less tempering.
_LIKENESSES, _PARTING_BETAS = (0.3, 0.7), (0.6, 0.8)  # Topics that are alike need a higher β.
_RECENCY = 6.0  # A token's weight grows with its number to this power, less one.
_MAX_STEP = 0.5  # Recency alone never moves a word further towards one batch.
_BACKGROUND = 0.04  # Every topic gets this much of the corpus, so no word is tied to its first one.
_YOUNG_BACKGROUND = 0.4  # Topics get this much more, times the ratio of new tokens to earlier ones.
_MAX_ODDS = 10  # The ratio of new tokens to earlier ones counts as at most this.
_NOISE_ROWS = 1024
_TOLERANCE = 0.06  # A loose fold-in is enough, since an E-step follows it.
_LARGE_PART = 0.6  # A batch with more of all tokens has too little to lean on for one step.
_LARGE_STEPS = 60  # A batch with most of all tokens gets this many steps of batch EM.
_PRIOR_PART = 0.25  # Pseudo-counts beyond this part of the tokens would make young topics alike.
_DEVIATIONS = 3.0  # Chance moves a word's share of a batch by this many standard deviations.
_NEW_SUBJECT = 0.015  # This part of a batch's tokens, if no topic explains it, may claim a topic.


class _Batch(NamedTuple):
    counts: Csr  # Its columns are only the words that occur.
    by_doc: Array
    by_word: Array
    n_docs: Array  # Each word is in so many documents.


class Stream(NamedTuple):
    model: Topics
    n_tokens: float
    word_prior: float  # The pseudo-count that each entry of n(w, z) includes.


def stream_beta(documents: Csr, *, is_network: bool) -> float:
    """By the length of a token's document: a stream has no held-out tokens to choose it by."""
    lengths = np.diff(documents.indptr)
    betas = np.interp(np.log(np.maximum(lengths, 1)), np.log(_LENGTHS), _BETAS)
    betas = np.minimum(betas + is_network * _NETWORK_BETA, _BETAS[-1])
    return float((betas * lengths).sum() / lengths.sum())


@kernel
def _decay(topics: Array, factors: Array, added: Array, out: Array) -> None:
    """`out = topics * factors + added`, words × topics. Zeros stay, and nothing else underflows."""
    n_topics = len(factors)
    for origin in range(0, topics.size, n_topics):
        for z in range(n_topics):
            old = read(topics, origin + z)
            least = np.float32(FLOOR) if old > 0 else np.float32(0)
            write(out, origin + z, max(old * read(factors, z) + read(added, z), least))


def _own_words(counts: Csr, team: Team) -> tuple[_Batch, Array]:
    """The counts over only the words that occur, and those words."""
    by_doc, by_word, n_docs = margins(counts, team)
    words = np.flatnonzero(n_docs > 0)
    numbers = np.empty(counts.shape[1], np.int32)
    numbers[words] = np.arange(len(words), dtype=np.int32)
    columns, shape = read_only(numbers.take(counts.indices)), (len(by_doc), len(words))
    own = counts._replace(indices=columns, shape=shape)
    return _Batch(own, by_doc, by_word.take(words), n_docs.take(words)), words


@cache
def _noise(n_topics: int) -> Array:
    """Factors of mean one. Topics that have become alike could never part without them."""
    rng = np.random.default_rng(0)
    return padded(rng.standard_exponential((_NOISE_ROWS, n_topics), np.float32))


def _own_rows(model: Topics, words: Array) -> Array:
    """The words' P(w|z), as rows padded with zeros."""
    rows = aligned_zeros((len(words), padded_width(len(model.prior))), np.float32)
    rows[:, : len(model.prior)] = model.components.T.take(words, axis=0)
    return rows


def _surplus(batch: _Batch, rows: Array, model: Topics, team: Team) -> Array:
    """Each word's share of the batch beyond what the topics and chance explain."""
    counts, by_doc, by_word, n_docs = batch
    least = by_word / by_doc.sum() * (1 - _DEVIATIONS / np.sqrt(n_docs))
    surplus: Array = np.maximum(least - np.einsum("wz,z", rows, topic_scale(model.prior)), 0)
    if surplus.sum() < _NEW_SUBJECT:  # Most batches resemble the stream, and need no fold-in.
        return surplus
    settings = FoldIn(model.beta, model.beta, model.doc_prior, _TOLERANCE)
    mixtures = fold_in_rows(counts, rows, model.prior, settings, team)
    usage = topic_scale(np.einsum("d,dz->z", by_doc / by_doc.sum(), mixtures))
    return np.asarray(np.maximum(least - np.einsum("wz,z->w", rows, usage), 0))


def _with_free_topic(model: Topics, gain: float) -> tuple[Topics, int | None]:
    """Merge the pair of topics that loses least by Ward's criterion, if that is below `gain`."""
    roots, prior = np.sqrt(model.components, order="C"), model.prior.copy()
    losses = (1 - np.einsum("aw,bw->ab", roots, roots)) / (1 / prior + 1 / prior[:, None])
    np.fill_diagonal(losses, np.inf)
    if losses.min() >= gain:
        return model, None
    pair = list(np.unravel_index(losses.argmin(), losses.shape))
    freed, kept = sorted(pair, key=prior.__getitem__)
    components = model.components.copy(order="F")
    components[kept] = np.average(components[pair], axis=0, weights=prior[pair])
    prior[kept], prior[freed] = prior[pair].sum(), FLOOR
    return model._replace(components=components, prior=prior), int(freed)


def _parting_beta(topics: Array, by_word: Array, beta: float) -> float:
    """A low β draws topics together, so it is raised while they are alike."""
    if beta >= _PARTING_BETAS[-1] or topics.shape[1] == 1:
        return beta
    # This is 1 for a word that one topic has, and the number of topics for one that all share.
    spread = np.einsum("wz->w", topics) ** 2 / np.maximum(
        np.einsum("wz,wz->w", topics, topics), FLOOR
    )
    likeness = (np.average(spread, weights=by_word) - 1) / (topics.shape[1] - 1)
    return max(beta, float(np.interp(likeness, _LIKENESSES, _PARTING_BETAS)))


def _expect(batch: _Batch, rows: Array, model: Topics, n_steps: int, team: Team) -> None:
    """Turn the padded P(w|z) of the batch's words into its P(w, z).

    All topics are equally likely here, or one that fell behind early would never recover.
    """
    counts, prior = batch.counts, np.full(len(model.prior), 1 / len(model.prior))
    words = new_side(rows)  # An even prior cancels in the posterior, as a document's length does.
    temper(words, 0, rows.size, model.beta)  # The fold-in and the first step share this work.
    settings = FoldIn(model.beta, 1, model.doc_prior, _TOLERANCE)
    mixtures = fold_in_rows(counts, rows, prior, settings, team)
    if n_steps > 1:  # EM is slow to revive a topic that a document has dropped.
        mixtures = (mixtures + prior) / 2
    docs = new_side(padded(mixtures**model.beta))
    edges = even_edges(counts, 1 if n_steps == 1 else 8)
    blocks = build_blocks(counts, float(batch.by_doc.sum()), edges, team)
    for step in range(n_steps):
        prior = em_step(blocks, docs, words, prior, model.beta if step else 1, False, team).prior


@kernel
def _move_rows(
    rows: Array, sums: Array, added: Array, prior: tuple[float, int], joint: Array, change: Array
) -> None:
    """Turn the batch's `joint` into its words' new rows of n(w, z), and sum what that changes."""
    (pseudo_count, n_topics), width = prior, len(sums)
    for row in range(len(rows)):
        origin = row * width
        tokens = expected = simd.full(0, np.float32)
        for z in range(0, width, LANES):
            tokens += simd.load(rows, origin + z) * simd.load(sums, z)
            expected += simd.load(joint, origin + z)
        earlier = float(simd.sum(tokens))
        total = earlier + read(added, row)
        part = read(added, row) / total
        step = max(part, min(_RECENCY * part, _MAX_STEP))
        pseudo = min(pseudo_count * n_topics, earlier)
        smoothing = np.float32(step * pseudo / n_topics)
        kept = np.float32((1 - step) * total / max(earlier, FLOOR))
        gained = np.float32(step * (total - pseudo) / simd.sum(expected))
        for z in range(0, width, LANES):
            old = simd.load(rows, origin + z) * simd.load(sums, z)
            new = kept * old + gained * simd.load(joint, origin + z) + smoothing
            simd.store(joint, origin + z, new)
            simd.store(change, z, simd.load(change, z) + simd.cast(new - old, np.float64))


def online_step(
    stream: Stream, documents: Csr, beta: float | None, word_prior: float, team: Team
) -> Stream:
    """The stream after `documents`, in new arrays. Its β moves towards `beta`, if there is one."""
    components, prior = np.asfortranarray(stream.model.components), stream.model.prior
    model = stream.model._replace(components=components, prior=np.maximum(prior, FLOOR))
    batch, words = _own_words(documents, team)
    by_word = batch.by_word
    n_tokens = require_tokens(stream.n_tokens + float(by_word.sum()))
    part = float(by_word.sum()) / n_tokens
    if beta is not None:
        step = max(part, min(_RECENCY * part, _MAX_STEP))
        model = model._replace(beta=model.beta + step * (beta - model.beta))

    # A new subject gets a topic of its own. Spread over all of them, it would stay there.
    own = _own_rows(model, words)
    surplus, freed = _surplus(batch, own, model, team), None
    if surplus.sum() >= _NEW_SUBJECT and part <= _LARGE_PART:
        model, freed = _with_free_topic(model, part * float(surplus.sum()))
        own = _own_rows(model, words)

    # From here on, tokens and pseudo-counts are fractions of all tokens.
    n_topics, n_words = model.components.shape
    allowed = max(stream.word_prior, _PRIOR_PART * n_tokens / (n_topics * n_words))
    word_prior = min(word_prior, allowed)
    had, has = (min(each / n_tokens, 1 / FLOOR) for each in (stream.word_prior, word_prior))
    sums = np.maximum((1 - part) * model.prior.astype(np.float64) + had * n_words, FLOOR)
    earlier, added = topic_scale(sums), np.maximum(by_word / n_tokens, FLOOR)

    background = _BACKGROUND + _YOUNG_BACKGROUND * part / max(1 - part, 1 / _MAX_ODDS)
    # Each topic gets a noisy part of each word's frequency.
    rows, picks = aligned_zeros(own.shape, np.float32), (words + len(documents.data)) % _NOISE_ROWS
    _noise(n_topics).take(picks, axis=0, out=rows, mode="clip")
    rows *= (background * (np.einsum("wz,z", own, earlier) + added)).astype(np.float32)[:, None]
    np.maximum(rows + own, FLOOR, out=rows)
    if freed is not None:
        rows[:, freed] = (by_word / by_word.sum() + surplus / surplus.sum()) / 2 + FLOOR
    e_beta = model.beta if beta is None else _parting_beta(rows[:, :n_topics], by_word, model.beta)
    n_steps = _LARGE_STEPS if part > _LARGE_PART else 1
    _expect(batch, rows, model._replace(beta=e_beta), n_steps, team)

    topics, change = read_only(model.components.T), np.zeros(rows.shape[1])
    _move_rows(own, earlier, added, (had, n_topics), rows, change)
    new_sums = np.maximum(sums + change[:n_topics] + (has - had) * n_words, FLOOR)
    factors, shift, unit = ((each / new_sums).astype(np.float32) for each in (sums, has - had, 1))
    new = np.empty_like(topics)
    _decay(topics, factors, shift, new)
    new[words] = np.maximum(rows[:, :n_topics] * unit + shift, FLOOR)
    prior = np.maximum(new_sums - has * n_words, FLOOR)
    model = model._replace(components=new.T, prior=(prior / prior.sum()).astype(np.float32))
    return Stream(model, n_tokens, word_prior)
