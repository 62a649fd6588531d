"""However a stream is cut and ordered, it predicts held-out documents about as a fit does."""

import pickle
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfTransformer

from javelina import PLSA
from javelina._core import base
from tests.topics.corpora import real

_rng = np.random.default_rng(0)
TOPICS = _rng.dirichlet(np.full(300, 0.05), 8)


def generated(n_docs, length):
    mixtures = _rng.dirichlet(np.full(8, 0.2), n_docs)
    return sp.csr_array(_rng.multinomial(length, mixtures @ TOPICS).astype(float))


DOCS, HELD_OUT, TITLES = generated(3000, 80), generated(300, 80), generated(10_000, 4)


def cut(X, size):
    return [X[first : first + size] for first in range(0, X.shape[0], size)]


def streamed(batches, n_topics=8, **parameters):
    model = PLSA(n_topics, random_state=0, **parameters)
    for batch in batches:
        model.partial_fit(batch)
    return model


@cache
def fitted():
    return PLSA(8, random_state=0).fit(DOCS)


STREAMS = {
    "titles first": lambda: [TITLES[:1000], *cut(DOCS, 100) * 3],
    "many titles first": lambda: cut(TITLES, 500) + cut(DOCS, 100) * 2,
    "titles last": lambda: [*cut(DOCS, 100), TITLES[:1000]],
    "one at a time": lambda: cut(DOCS[:800], 1),
    "huge after small": lambda: [*cut(DOCS[:10], 2), DOCS],
    "by subject": lambda: cut(DOCS[np.argsort((DOCS @ TOPICS.T).argmax(axis=1))], 100) * 3,
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_finds_the_planted_topics(name):
    """A local optimum that joins two topics costs up to a tenth, and a fit meets those too."""
    model = streamed(STREAMS[name]())
    assert model.perplexity(HELD_OUT) < 1.12 * fitted().perplexity(HELD_OUT)
    assert_allclose(model.components_.sum(axis=1), 1, rtol=1e-4)


def test_titles_alone_do_not_make_the_topics_alike():
    one_topic = PLSA(1).fit(TITLES).perplexity(HELD_OUT)
    assert streamed(cut(TITLES, 500)).perplexity(HELD_OUT) < 0.8 * one_topic


def test_words_keep_their_frequencies_in_the_whole_stream():
    model = streamed([TITLES[:50], *cut(DOCS, 700), TITLES])
    tokens = TITLES[:50].sum(axis=0) + DOCS.sum(axis=0) + TITLES.sum(axis=0)
    assert_allclose(model.topic_prior_ @ model.components_, tokens / tokens.sum(), 1e-4, 1e-12)


@pytest.mark.parametrize("scale", [2.0**-14, 2.0**14])
def test_the_scale_of_the_counts_does_not_matter(scale):
    plain, scaled = (streamed(cut(DOCS[:600] * each, 100)) for each in (1, scale))
    assert_allclose(scaled.components_, plain.components_, atol=1e-6)


def test_tf_idf_weights():
    weigh = TfidfTransformer().fit(DOCS).transform
    whole, held_out = PLSA(8, random_state=0).fit(weigh(DOCS)), weigh(HELD_OUT)
    assert streamed(cut(weigh(DOCS), 100)).perplexity(held_out) < 1.05 * whole.perplexity(held_out)


def test_empty_batches_and_documents_change_nothing():
    batches, empty = cut(DOCS[:400], 100), sp.csr_array((500, 300))
    assert vars(streamed([empty, empty[:0]])) == vars(streamed([]))
    padded = [each for X in batches for each in (empty, empty[:0], sp.vstack([X, empty]))]
    assert_allclose(streamed(padded).components_, streamed(batches).components_, atol=1e-6)


@pytest.mark.parametrize("version", [2, base.FORMAT_VERSION])
def test_a_few_titles_hardly_move_a_fitted_model(version, monkeypatch):
    held_out, training = real("kos")[:300], real("kos")[300:1500]
    rng = np.random.default_rng(0)
    titles = [rng.multinomial(4, row / row.sum()) for row in training[:400].toarray() * 1.0]
    with monkeypatch.context() as patch:
        patch.setattr(base, "FORMAT_VERSION", version)  # Opening format 2 drops the token count.
        stored = pickle.dumps(PLSA(10, random_state=0).fit(training))
    model = pickle.loads(stored)
    before = model.perplexity(held_out)
    assert model.partial_fit(np.array(titles)).perplexity(held_out) < 1.01 * before


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_one_wild_count_takes_over_no_topic(method):
    X = DOCS.copy()
    X.data[100] = 1e6
    clean, wild = (getattr(PLSA(8, random_state=0), method)(each) for each in (DOCS, X))
    assert wild.perplexity(HELD_OUT) < 1.12 * clean.perplexity(HELD_OUT)
