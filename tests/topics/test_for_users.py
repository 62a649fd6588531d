"""Streams, priors, short texts, the number of topics, and reading a model."""

import csv
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer

from javelina import PLSA, PLSACV
from tests.contract import assert_same_bits, check_scikit_learn_contract
from tests.data import data_path
from tests.topics.corpora import fixed_steps, planted, real

X, TOPICS = planted(n_docs=600)


def streamed(model, X, passes=1, size=100):
    for first in list(range(0, X.shape[0], size)) * passes:
        model.partial_fit(X[first : first + size])
    return model


def distance_to_planted(model):
    return np.abs(TOPICS[:, None] - model.components_).sum(axis=2).min(axis=1).max()


def test_a_stream_comes_close_to_a_fit():
    training, held_out = real("kos")[300:], real("kos")[:300]
    online = streamed(PLSA(20, random_state=0), training, 3)
    whole = PLSA(20, random_state=0).fit(training)
    assert online.perplexity(held_out) < 1.08 * whole.perplexity(held_out)
    assert_allclose(online.components_.sum(axis=1), 1, rtol=1e-4)


def test_a_stream_keeps_its_size_and_resumes_from_a_pickle():
    model = streamed(PLSA(5, random_state=0), X)
    stored = pickle.dumps(model)
    streamed(model, X, 3)
    assert len(pickle.dumps(model)) <= len(stored) + 16
    assert model.n_documents_seen_ == 2400
    assert_same_bits(streamed(pickle.loads(stored), X, 3).components_, model.components_)
    assert distance_to_planted(model) < 0.25


def test_a_late_word_joins_its_documents_topic():
    model = PLSA(5, random_state=0).fit(np.c_[X, np.zeros(600)])
    share = model.transform(np.c_[X, np.zeros(600)])[:, 2]
    streamed(model, np.c_[X, 5.0 * (share > 0.7)], 2)
    assert model.components_[2, -1] > 5 * np.delete(model.components_[:, -1], 2).max() > 0


def test_an_empty_batch_changes_nothing_and_another_count_of_topics_is_refused():
    model = streamed(PLSA(5, random_state=0), X)
    before = model.components_
    assert model.partial_fit(np.zeros((3, 200))).components_ is before
    with pytest.raises(ValueError, match="from 5 to 6"):
        model.set_params(n_components=6).partial_fit(X)


@pytest.mark.parametrize(("alpha", "eta"), [(0.5, 0), (0, 0.2), (2, 3)])
def test_a_step_with_priors_is_the_map_step(alpha, eta):
    settings = {"doc_topic_prior": alpha, "topic_word_prior": eta, "tempered": False}
    before, after = (fixed_steps(3, steps, **settings).fit(X) for steps in (3, 4))
    joint = before.doc_given_topic_.astype(float) * before.topic_prior_
    ratios = X / np.maximum(joint @ before.components_, 1e-300)
    words = before.components_ * (joint.T @ ratios) + eta
    docs = joint * (ratios @ before.components_.T) + alpha
    assert_allclose(after.components_, words / words.sum(axis=1, keepdims=True), atol=1e-6)
    mixtures = after.doc_given_topic_ * after.topic_prior_ * 600
    assert_allclose(mixtures, docs / docs.sum(axis=1, keepdims=True), atol=1e-5)


def test_priors_reach_transform_and_streams():
    model = streamed(PLSA(5, doc_topic_prior=1, topic_word_prior=0.1), np.c_[X, np.zeros(600)])
    assert model.components_.min() > 1e-7
    assert_allclose(model.components_.sum(axis=1), 1, rtol=1e-4)
    one_word = model.transform(np.eye(201)[[X.sum(axis=0).argmax()]])
    assert 1 / 6 - 1e-4 <= one_word.min() <= one_word.max() <= 2 / 6 + 1e-4


def test_short_texts_give_better_topics():
    path = data_path("debian_packages", "packages.tsv.gz")
    lines = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, nrows=20_000).description
    texts = CountVectorizer(stop_words="english", min_df=5).fit_transform(lines.fillna(""))
    model = PLSA(30, short_texts=True, random_state=0).fit(texts)
    plain = PLSA(30, random_state=0).fit(texts)
    assert model.coherence(texts).mean() > plain.coherence(texts).mean() + 0.03
    lengths = model.doc_given_topic_ @ model.topic_prior_ * texts.sum()
    assert_allclose(lengths, np.ravel(texts.sum(axis=1)), rtol=1e-3)
    assert model.partial_fit(texts).n_documents_seen_ == 40_000
    with pytest.raises(ValueError, match="two tokens"):
        PLSA(short_texts=True).fit(np.eye(4))


@pytest.mark.parametrize("n_topics", [5, 8])
def test_the_planted_number_of_topics_is_found(n_topics):
    counts, _ = planted(n_docs=800, n_topics=n_topics)
    search = PLSACV([12, 3, 5, 8, 20], random_state=0).fit(counts)
    assert search.n_components_ == search.best_estimator_.n_components == n_topics
    assert search.results_["n_components"].tolist() == [3, 5, 8, 12, 20]
    assert all(np.isfinite(values).all() for values in search.results_.values())


@pytest.mark.filterwarnings("ignore")
def test_contract():
    check_scikit_learn_contract(PLSACV([2, 3], estimator=PLSA(max_iter=20)))


@pytest.mark.parametrize("candidates", [[], [1, 2], [2.5]])
def test_bad_candidates_are_named(candidates):
    with pytest.raises(ValueError, match="candidates"):
        PLSACV(candidates).fit(X)


def test_relevance_keeps_a_word_of_all_topics_from_the_head():
    model = PLSA(5, random_state=0).fit(np.c_[X, np.full(600, 20)])
    assert (model.top_words(1) == 200).all()
    assert (model.top_words(3, relevance=0.3) != 200).all()


def test_top_documents_are_about_their_topic_and_not_merely_short():
    model = PLSA(5, random_state=0).fit(X)
    rows = np.vstack([X, np.eye(200)])
    top = model.top_documents(rows, 3)
    assert top.max() < 600
    assert np.take_along_axis(model.transform(rows).T, top, axis=1).min() > 0.8


def test_the_arrays_for_ldavis_agree_with_each_other():
    model = PLSA(5, random_state=0).fit(X)
    arrays = model.ldavis_arrays(sp.csr_array(np.vstack([X, np.zeros(200)])))
    assert arrays["doc_topic_dists"].shape == (len(arrays["doc_lengths"]), 5) == (600, 5)
    assert_array_equal(arrays["vocab"], np.flatnonzero(X.sum(axis=0)).astype(str))
    assert arrays["topic_term_dists"].shape == (5, len(arrays["term_frequency"]))
    for name in ("topic_term_dists", "doc_topic_dists"):
        assert_allclose(arrays[name].sum(axis=1), 1, atol=1e-12)


def test_the_streaming_example():
    example = Path(__file__).parents[2] / "examples" / "stream_topics.py"
    files = data_path("uci_kos", "docword.kos.txt.gz"), data_path("uci_kos", "vocab.kos.txt")
    output = subprocess.check_output([sys.executable, example, *files, "--passes=1"], text=True)
    assert output.startswith("3,430 documents")
    assert "iraq" in output


def test_a_word_prior_does_not_collapse_a_streams_topics():
    model = streamed(PLSA(20, topic_word_prior=0.1, random_state=0), real("la12")[:2000])
    assert np.count_nonzero(model.topic_prior_ > 0.01) >= 10


def test_the_least_count_within_the_noise_of_the_best_is_chosen():
    stories = real("tr45")
    search = PLSACV([8, 10, 12, 14], random_state=0).fit(stories)
    counts, score, error = (search.results_[k] for k in ("n_components", "score", "score_error"))
    assert (error > 0).all()
    assert search.n_components_ == counts[score >= score.max() - error[score.argmax()]].min()
    assert search.n_components_ < counts[score.argmax()]
