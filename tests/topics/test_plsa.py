import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from javelina import PLSA, io
from javelina.runtime.parallel.team import Team
from javelina.topics._em.counts import as_counts, split_tokens
from javelina.topics._solvers import tempered_em
from tests.contract import assert_same_bits, check_scikit_learn_contract
from tests.data import data_path
from tests.memory import peak_memory
from tests.reference import plsa as reference
from tests.topics.corpora import factors, fixed_steps, planted, real, scattered

X, TOPICS = planted(400)
X, UNSEEN = X[:300], X[300:]


def test_scikit_learn_contract():
    check_scikit_learn_contract(PLSA(3, max_iter=30))


@pytest.mark.parametrize("scheduler", ["two_forward", "search_all"])
@pytest.mark.parametrize("partition", ["fair", "even"])
@pytest.mark.parametrize(("n_blocks", "beta"), [(1, 1.0), (7, 0.8), (90, 1.0)])
def test_a_step_of_a_fit_equals_the_reference(n_blocks, beta, partition, scheduler):
    counts = scattered(80, 120, 0.3).toarray()
    grid = {"n_blocks": n_blocks, "partition": partition, "scheduler": scheduler, "beta": beta}
    before, after = (fixed_steps(7, steps, **grid).fit(counts) for steps in (3, 4))
    start = [np.float64(factor) for factor in factors(before)]
    for ours, theirs in zip(factors(after), reference.step(counts, *start, beta), strict=True):
        assert_allclose(ours, theirs, rtol=1e-5)
    objective = reference.objective(counts, *start, beta)
    assert after.history_["train_objective"][-1] == pytest.approx(objective, rel=1e-6)
    assert after.block_counts_.sum() == np.count_nonzero(counts)


def test_plain_em_runs_every_step_never_loses_likelihood_and_makes_no_denormals():
    model = fixed_steps(20, 600, tempered=False, beta=0.5).fit(X)
    assert (model.n_iter_, model.beta_) == (600, 1)
    assert np.diff(model.history_["train_objective"]).min() > -2e-6
    assert 1e-19 < model.components_[model.components_ > 0].min() < 1e-15


def test_tol_stops_a_fit_that_holds_nothing_out():
    model = fixed_steps(5, 500, tol=1e-4).fit(X)
    assert 10 < model.n_iter_ < 500
    assert np.diff(model.history_["train_objective"])[-1] < 1e-4


def test_any_number_of_threads_gives_the_same_bits():
    counts = scattered(1500, 2000, 0.05)
    models = [PLSA(20, max_iter=16, random_state=0, n_jobs=n).fit(counts) for n in (1, 2, 7)]
    assert models[2].profile(counts)["n_threads"] == 7
    first, *others = (
        [*factors(model), *model.history_.values(), model.transform(counts[:200])]
        for model in models
    )
    for other in others:
        for left, right in zip(first, other, strict=True):
            assert_same_bits(left, right)
    searched = PLSA(20, max_iter=16, random_state=0, n_jobs=7, scheduler="search_all").fit(counts)
    assert_allclose(searched.components_, models[0].components_, atol=1e-6)


def test_the_same_counts_in_any_form_give_the_same_model():
    backwards = sp.csr_array(X[:, ::-1])
    backwards.indices = X.shape[1] - 1 - backwards.indices
    with_zeros = sp.csr_array(X + 1)
    with_zeros.data -= 1
    expected = PLSA(4, max_iter=20, random_state=0).fit(X).components_
    for form in (backwards, with_zeros, sp.coo_matrix(X), X.astype(np.uint8)):
        assert_same_bits(PLSA(4, max_iter=20, random_state=0).fit(form).components_, expected)
    assert backwards.indices[0] > backwards.indices[1]
    assert with_zeros.nnz == X.size


@pytest.mark.parametrize("scale", [1e-200, 0.37, 1e200])
def test_the_scale_of_the_weights_does_not_matter(scale):
    plain, scaled = (fixed_steps(4, 10).fit(X * factor) for factor in (1, scale))
    assert_allclose(scaled.components_, plain.components_, atol=1e-6)
    assert_allclose(plain.transform(X * scale), plain.transform(X), atol=2e-3)
    assert np.isfinite(PLSA(4, random_state=0).fit(X * scale).perplexity(UNSEEN * scale))


def test_the_schedule_lowers_beta_and_closes_from_the_best_model():
    model = PLSA(20, random_state=0).fit(X)
    beta, held_out = model.history_["beta"], model.history_["held_out_log_likelihood"]
    assert np.isnan(held_out).tolist() == [False] * (model.n_iter_ - 5) + [True] * 5
    assert (np.diff(beta[:-5]) <= 0).all()
    levels = np.unique(beta)[::-1]
    assert_allclose(levels, 0.9 ** np.arange(len(levels)))
    best = np.nanargmax(held_out)
    assert best < model.n_iter_ - 6
    assert model.beta_ == beta[best] == beta[-1] < 1
    cut_short = PLSA(20, max_iter=best + 6, random_state=0).fit(X)
    assert_same_bits(cut_short.components_, model.components_)
    assert_allclose(model.topic_prior_ @ model.components_, X.sum(0) / X.sum(), rtol=1e-5)


def test_no_word_or_document_is_held_out_whole():
    counts = np.hstack([X, np.eye(300)])
    counts[:40, :200] = 0
    model = PLSA(3, validation_fraction=0.6, random_state=0).fit(counts)
    assert np.nanmin(model.history_["held_out_log_likelihood"][:3]) > -12  # a floor costs 40
    drawn = split_tokens(as_counts(X), 0.1, 0, 0, Team(1))[0].data
    assert drawn.sum() / X.sum() == pytest.approx(0.1, abs=0.01)
    assert_array_equal(drawn, drawn.round())
    assert not split_tokens(as_counts(np.eye(50)), 0.9, 0, 0, Team(1))[0].data.any()


def test_restarts_keep_the_best():
    runs = [PLSA(8, max_iter=25, n_init=n, random_state=0).fit(X) for n in range(1, 7)]
    scores = [np.nanmax(run.history_["held_out_log_likelihood"]) for run in runs]
    assert scores == sorted(scores)
    assert scores[-1] > scores[0]
    winner = runs[scores.index(scores[-1])]
    for left, right in zip(factors(winner), factors(runs[-1]), strict=True):
        assert_same_bits(left, right)


def test_narrow_integer_parameters_do_not_wrap_round():
    narrow, usual = (
        PLSA(kind(127), n_blocks=kind(127), n_init=kind(2), max_iter=kind(64), random_state=0)
        for kind in (np.int8, int)
    )
    assert_same_bits(narrow.fit(X[:20]).components_, usual.fit(X[:20]).components_)


def test_warm_start():
    model = fixed_steps(5, 10, warm_start=True).fit(X).fit(X)
    assert_allclose(model.components_, fixed_steps(5, 20).fit(X).components_, atol=1e-6)
    before = model.components_
    assert model.fit(UNSEEN).doc_given_topic_.shape == (100, 5)
    assert_array_equal((model.components_ @ before.T).argmax(axis=1), np.arange(5))
    with pytest.raises(ValueError, match="features"):
        model.fit(X[:, :50])
    with pytest.raises(ValueError, match="cannot change n_components"):
        model.set_params(n_components=6).fit(X)


def test_an_empty_document_an_unused_word_and_an_unseen_word():
    counts = np.pad(X, ((0, 1), (0, 1)))
    model = PLSA(5, random_state=0).fit(counts)
    assert_allclose(model.components_.sum(axis=1), 1, rtol=1e-5)
    assert_allclose(model.doc_given_topic_.sum(axis=0), 1, rtol=1e-5)
    assert not model.components_[:, -1].any()
    assert not model.doc_given_topic_[-1].any()
    with_unseen = counts.copy()
    with_unseen[:, -1] = 3
    mixtures = model.transform(with_unseen)
    assert_same_bits(mixtures, model.transform(counts))
    assert_allclose(mixtures.sum(axis=1), 1, rtol=1e-5)
    assert_allclose(mixtures[-1], model.topic_prior_)
    assert model.perplexity(with_unseen) == model.perplexity(counts) < 200


def test_planted_topics_are_found_and_so_is_their_number():
    search = GridSearchCV(PLSA(n_init=3, random_state=0), {"n_components": [2, 3, 5, 10, 25]}, cv=3)
    found = search.fit(X).best_estimator_
    assert found.n_components == 5
    distances = np.abs(TOPICS[:, None] - found.components_).sum(axis=2)
    assert distances.min(axis=1).max() < 0.25


def test_perplexity_predicts_tokens_that_fold_in_did_not_see():
    model = PLSA(5, random_state=0).fit(X)
    counts = sp.csr_array(UNSEEN * model.components_.any(axis=0))
    half = counts.copy()
    half.data = split_tokens(as_counts(counts), 0.5, 0, 0, Team(1))[0].data
    predicted = np.float64(model.transform(counts - half)) @ model.components_
    expected = np.average(np.log(predicted[half.tocoo().coords]), weights=half.data)
    assert model.score(UNSEEN) == pytest.approx(expected, rel=1e-6)
    assert model.perplexity(UNSEEN) == pytest.approx(np.exp(-expected), rel=1e-5)


@pytest.mark.parametrize("name", ["kos", "la12"])
def test_tempering_beats_plain_em_on_unseen_documents(name):
    counts = real(name)
    unseen = np.arange(counts.shape[0]) % 10 == 0
    tempered, plain = (
        PLSA(32, tempered=flag, random_state=0).fit(counts[~unseen]).perplexity(counts[unseen])
        for flag in (True, False)
    )
    assert tempered < 0.95 * plain


def test_memory_is_three_copies_of_the_factors_and_the_entries():
    counts, model = scattered(5000, 20000, 0.01), PLSA(200, max_iter=8, random_state=0)
    PLSA(2, max_iter=4).fit(X)  # compiling allocates too
    peak = peak_memory(lambda: model.fit(counts))
    assert peak < 3 * 25000 * 208 * 4 + 24 * counts.nnz


def test_top_words_and_coherence():
    names = np.array([f"w{column}" for column in range(200)])
    model = PLSA(5, random_state=0).fit(X)
    columns = np.argsort(-model.components_, axis=1, kind="stable")
    assert_array_equal(model.top_words(999), columns)
    assert_array_equal(model.top_words(3, list(names)), names[columns[:, :3]])
    named = PLSA(5, random_state=0).fit(pd.DataFrame(X, columns=names))
    assert_array_equal(named.top_words(3), names[columns[:, :3]])
    for counts in (X, X[:4], np.ones((2, 200))):
        expected = [reference.npmi(counts, words) for words in columns[:, :8]]
        assert_allclose(model.coherence(counts, 8), expected, atol=1e-12)


def test_it_follows_a_count_vectorizer():
    texts = ["cat dog pet cat", "dog pet vet cat", "bond fund tax", "tax fund bank bond"] * 10
    pipeline = make_pipeline(CountVectorizer(), PLSA(2, random_state=0))
    topics = pipeline.fit_transform(texts).argmax(axis=1)
    assert topics[0] == topics[1] != topics[2] == topics[3]
    assert list(pipeline.get_feature_names_out()) == ["plsa0", "plsa1"]


def test_profile_accounts_for_every_block_and_changes_nothing():
    model = fixed_steps(5, 3, n_blocks=3).fit(X)
    before = model.components_.copy()
    profile = model.profile(X)
    assert_array_equal(profile["block_counts"], model.block_counts_)
    assert (profile["block_seconds"] > 0).all()
    assert profile["overhead_seconds"] > 0
    assert profile["idle_seconds"] >= 0
    assert_same_bits(model.components_, before)


def test_bad_input_is_refused():
    model = fixed_steps(2, 2).fit(X)
    for message, call in [
        ("Negative values", lambda: model.transform(-X)),
        ("no tokens", lambda: PLSA().fit(X * 0)),
        ("overflows", lambda: PLSA().fit(np.full((3, 3), 1e308))),
        ("too few tokens", lambda: model.perplexity(np.eye(200))),
        ("vocabulary must list 200", lambda: model.top_words(3, ["a"])),
        ("n_words", lambda: model.coherence(X, 1)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(MemoryError, match="fewer topics"):
        PLSA(10**12).fit(X)


def test_the_example_prints_topics(tmp_path, monkeypatch, capsys):
    (tmp_path / "c.ldac").write_text("2 0:5 1:3\n2 2:4 3:6\n" * 20)
    (tmp_path / "words").write_text("cat\ndog\nbond\ntax\n")
    paths = [str(tmp_path / "c.ldac"), "--vocabulary", str(tmp_path / "words")]
    monkeypatch.setattr(sys, "argv", ["", "ldac", *paths, "--topics", "2", "--words", "2"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/print_topics.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "cat dog" in printed
    assert "tax bond" in printed


def test_tempering_goes_on_when_the_first_lower_betas_still_overfit():
    counts, _ = planted(400, n_words=2000, length=20)
    tempered, plain = (
        PLSA(20, tempered=flag, random_state=0).fit(counts[40:]) for flag in (True, False)
    )
    assert tempered.beta_ < 0.7
    assert tempered.perplexity(counts[:40]) < 0.8 * plain.perplexity(counts[:40])


def test_a_long_plateau_does_not_collapse_the_topics_into_one():
    counts, _ = planted(1500, n_words=300, length=200, likeness=5)
    model, single = (PLSA(k, random_state=0).fit(counts[150:]) for k in (5, 1))
    assert model.perplexity(counts[:150]) < 0.995 * single.perplexity(counts[:150])
    assert model.components_.std(axis=0).sum() > 0.3


def test_the_plateau_is_measured_against_the_one_topic_model(monkeypatch):
    runs, start = [], tempered_em._start_run
    monkeypatch.setattr(tempered_em, "_start_run", lambda *a: runs.append(start(*a)) or runs[-1])
    single = PLSA(1, random_state=0).fit(X)
    expected = pytest.approx(single.history_["held_out_log_likelihood"][0], rel=1e-6)
    assert [run.one_topic_score for run in runs] == [expected]
    assert single.n_iter_ < 50


def test_a_beta_that_helps_only_in_passing_is_not_kept():
    counts = io.load_ldac(data_path("ldac_reuters", "reuters.ldac")).X
    unseen = np.arange(counts.shape[0]) % 10 == 0
    model = PLSA(128, random_state=0).fit(counts[~unseen])
    best = np.nanargmax(model.history_["held_out_log_likelihood"])
    passing = model.history_["beta"][best]
    assert model.beta_ == model.history_["beta"][-1] == pytest.approx(passing / 0.9**0.5)
    cut_short = PLSA(128, max_iter=best + 6, random_state=0).fit(counts[~unseen])
    assert cut_short.beta_ == passing
    assert model.perplexity(counts[unseen]) < 0.95 * cut_short.perplexity(counts[unseen])
