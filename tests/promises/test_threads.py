"""The rules of docs/threads.md on thread counts and reproducibility, over every estimator."""

import re
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import normalize

import javelina
from javelina.multilabel import cross_validate
from javelina.runtime.parallel.team import Team
from tests.estimators import (
    KERNEL_MACHINES,
    NAMES,
    answers,
    assert_same_answers,
    each,
    large_problem,
    make,
    problem,
    taking,
)
from tests.host import ROOT, blas_limits

TABLE = re.findall(
    r"^\| `(\w+)\((.*)\)` \| (.+) \|$", (ROOT / "docs/threads.md").read_text("utf-8"), re.MULTILINE
)
WITHIN_TOL = "Within `tol` if large"


class Census:
    """Watches every team: the widest, and the most threads that worked at once in all."""

    def __init__(self, monkeypatch):
        self.widest = self.most_at_once = 0
        self._working = set()
        original = Team._step

        def step_counted(team, work, *how):
            # A worker that waits for its inner team sleeps, and may have lent its place.
            caller = self._working & {threading.get_ident()}
            self._working -= caller
            try:
                return original(team, lambda worker: self._count(work, worker), *how)
            finally:
                self._working |= caller

        monkeypatch.setattr(Team, "_step", step_counted)

    def _count(self, work, worker):
        self._working.add(threading.get_ident())
        self.widest = max(self.widest, worker + 1)
        self.most_at_once = max(self.most_at_once, len(self._working))
        try:
            return work(worker)
        finally:
            self._working.discard(threading.get_ident())


@pytest.fixture
def census(monkeypatch):
    return Census(monkeypatch)


def test_the_table_has_every_estimator_with_its_defaults():
    assert sorted(name for name, arguments, _ in TABLE if not arguments) == NAMES


@pytest.mark.usefixtures("blas_at_three")
@pytest.mark.parametrize(("name", "arguments", "promise"), TABLE)
def test_the_reproducibility_table(name, arguments, promise, census):
    X, y = large_problem(name)
    if promise == WITHIN_TOL:  # these rows are too few for the thread count to matter
        promise = "Bitwise"
    params = eval(f"dict({arguments})")
    if promise == "Not reproducible":
        params |= {"max_iter": 10, "learning_rate": "constant"}
    most = 2 if name in KERNEL_MACHINES else 3  # BLAS's threads spin when they outnumber the cores
    is_sparse_too = name not in KERNEL_MACHINES and promise == "Bitwise"
    for rows in [X, sp.csr_array(X)] if is_sparse_too else [X]:
        models = [make(name, n_jobs=n_jobs, **params).fit(rows, y) for n_jobs in (1, most)]
        alone, together = (answers(model, rows[:300]) for model in models)
        if promise == "Not reproducible":
            assert not np.array_equal(models[0].coef_, models[1].coef_)
            assert models[1].score(rows, y) == pytest.approx(models[0].score(rows, y), abs=0.05)
        else:
            rounding = 1e-4
            if name == "PLSA":  # rounding can end a document's folding in a step sooner
                np.testing.assert_allclose(*(model.components_ for model in models), 0, rounding)
                rounding = 5e-3
            assert_same_answers(together, alone, {"Bitwise": 0, "To rounding": rounding}[promise])
    if name != "RVR" and "matop" not in arguments:  # these use BLAS's threads, or none
        assert 1 < census.widest <= most
    assert census.most_at_once <= most


@pytest.mark.parametrize("name", [name for name, _, promise in TABLE if promise == WITHIN_TOL])
def test_a_large_linear_fit_repeats_at_one_count_and_agrees_at_others(name, monkeypatch):
    monkeypatch.setattr("javelina.linear._costs.DIVIDED_SWEEP", 0)
    X, y = large_problem(name)
    X = normalize(sp.csr_array(X * (np.quantile(X, 0.95) < X)))
    alone, first, second = (
        answers(make(name, n_jobs=n_jobs).fit(X, y), X[:300]) for n_jobs in (1, 7, 7)
    )
    assert_same_answers(first, second)
    for method, expected in alone.items():
        # A score errs by the root of `tol`, and a near tie may go the other way.
        is_close = np.isclose(first[method], expected, 0, 0.05 * np.abs(expected).max())
        assert is_close.mean() > 0.97, method


@each()
def test_one_job_starts_no_helper(name, census):
    X, y = large_problem(name)
    answers(make(name, n_jobs=1).fit(X, y), X[:300])
    assert census.widest <= 1


@each()
def test_the_default_honours_omp_num_threads(name, census, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    X, y = large_problem(name)
    answers(make(name).fit(X, y), X[:300])
    assert census.widest <= 1


@each()
def test_bad_n_jobs_is_named(name):
    for n_jobs in (0, 1.5):
        with pytest.raises(ValueError, match="'n_jobs' parameter"):
            make(name, n_jobs=n_jobs).fit(*problem(name))


class BlasWatcher(RidgeClassifier):
    def fit(self, X, y):
        assert set(blas_limits()) == {1}
        return super().fit(X, y)


@pytest.mark.usefixtures("blas_at_three")
@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("name", ["BinaryRelevance", "CalibratedLabelRanking"])
@pytest.mark.parametrize("learner", [javelina.LinearSVC(n_jobs=16), BlasWatcher()], ids=type)
def test_folds_labels_and_blas_share_one_budget(name, learner, n_jobs, census):
    X, Y = problem(name, 3000, 300)
    cross_validate(make(name, estimator=learner, n_jobs=16), X, Y, cv=2, n_jobs=n_jobs)
    assert min(n_jobs, 2) <= census.most_at_once <= n_jobs


@pytest.mark.parametrize("n_estimators", [1, 2])
def test_an_ensemble_caps_its_members(n_estimators, census):
    model = make("RVCEnsemble", estimator=javelina.RVC(n_jobs=16), n_estimators=n_estimators)
    model.set_params(n_jobs=1).fit(*problem("RVCEnsemble"))
    assert census.widest == 1


@each(taking("verbose"))
def test_verbose_shows_a_bar_and_changes_nothing(name, capsys):
    X, y = problem(name)
    expected = answers(make(name).fit(X, y), X)
    assert capsys.readouterr() == ("", "")
    assert_same_answers(answers(make(name, verbose=1).fit(X, y), X), expected)
    output, bar = capsys.readouterr()
    assert not output
    assert re.search(r"it/s|s/it", bar)
