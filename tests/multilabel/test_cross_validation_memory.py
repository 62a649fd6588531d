import errno
import io
import os
import signal
import tempfile
import threading
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB

import javelina
from javelina.multilabel import cross_validate, evaluate
from tests.host import our_threads
from tests.memory import peak_memory

LIMIT = 8_000_000


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((24_000, 8), np.float32)
    return X, X @ rng.standard_normal((8, 100)) + rng.standard_normal((len(X), 100)) > 7


def bayes():
    return javelina.BinaryRelevance(javelina.GaussianNB())


def open_files(folder):
    """Of this process in `folder`, where they have no names."""
    if not Path("/proc/self/fd").exists():
        pytest.skip("needs /proc")
    targets = map(os.path.realpath, Path("/proc/self/fd").iterdir())
    return [target for target in targets if target.startswith(str(folder.resolve()))]


def watcher(folder, on_file):
    """An estimator that calls `on_file` when it predicts while `folder` holds scores."""

    class Watcher(BaseEstimator):
        def fit(self, X, Y):
            self.weights_ = X[:100].T @ Y[:100]
            return self

        def decision_function(self, X):
            if open_files(folder):
                assert not list(folder.iterdir())  # so a killed process leaves nothing
                on_file()
            return (X @ self.weights_).astype(np.float64)

    return Watcher()


def spill(estimator, data, folder, **options):
    options = {"cv": 3, "metrics": "macro_auc", "memory_limit": LIMIT, **options}
    return cross_validate(estimator, *data, spill_dir=folder, **options)


def test_an_8_mb_limit_is_kept_and_changes_no_bit(data, tmp_path):
    expected = cross_validate(bayes(), *data, cv=3, spill_dir=tmp_path, n_jobs=1)
    assert expected.spilled_bytes == 0
    results = [cross_validate(bayes(), *data, cv=3, n_jobs=8)]
    for n_jobs in (1, 4):
        peak = peak_memory(
            lambda n=n_jobs: results.append(spill(bayes(), data, tmp_path, metrics=None, n_jobs=n))
        )
        assert peak <= LIMIT
        assert results[-1].spilled_bytes > 0
    for result in results:
        np.testing.assert_equal(dict(result), dict(expected))
    assert not open_files(tmp_path)

    X, Y = data
    model = bayes().fit(X[8000:], Y[8000:])
    first = evaluate(Y[:8000], model.predict(X[:8000]), model.decision_function(X[:8000]))
    assert {name: values[0] for name, values in expected.items()} == pytest.approx(first, abs=1e-5)


def test_files_are_written_and_then_removed(data, tmp_path):
    seen = []
    spill(watcher(tmp_path, lambda: seen.append(True)), data, tmp_path)
    assert seen
    assert not open_files(tmp_path)


def test_measures_that_are_sums_spill_nothing(data, tmp_path):
    assert spill(bayes(), data, tmp_path, metrics=["micro_f1", "coverage"]).spilled_bytes == 0


def test_files_are_removed_after_an_error(data, tmp_path):
    with pytest.raises(ZeroDivisionError):
        spill(watcher(tmp_path, lambda: 1 / 0), data, tmp_path)
    assert not open_files(tmp_path)


@pytest.mark.parametrize("limit", [LIMIT, 2 * LIMIT])
def test_files_are_removed_after_ctrl_c(data, tmp_path, limit):
    once = threading.Lock()

    def interrupt():
        if once.acquire(blocking=False):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        spill(watcher(tmp_path, interrupt), data, tmp_path, memory_limit=limit, n_jobs=2)
    assert not open_files(tmp_path)
    assert not our_threads()


def test_a_full_disk_gives_a_clear_error_and_leaves_no_file(data, tmp_path, monkeypatch):
    class OnASmallDisk(io.BytesIO):
        def write(self, content):
            if self.tell() >= 1000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(content[:1000])

    file = OnASmallDisk()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: file)
    with pytest.raises(OSError, match=r"No space left on device.*another spill_dir") as caught:
        spill(bayes(), data, tmp_path, n_jobs=1)
    assert caught.value.errno == errno.ENOSPC
    assert str(tmp_path) in str(caught.value)
    assert file.closed


def test_a_limit_too_low_for_one_fold_is_refused_with_the_size_needed(data):
    with pytest.raises(MemoryError, match=r"needs about \d\.\d\d MB.*memory_limit is 0.10 MB"):
        cross_validate(bayes(), *data, memory_limit=100_000)


def test_the_limit_covers_the_copies_for_another_librarys_learner():
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((12_000, 64), np.float32), rng.choice([0, 1, np.nan], (12_000, 6))
    model = javelina.BinaryRelevance(GaussianNB())
    cross_validate(model, X[:100], Y[:100], cv=2)  # compiles
    assert peak_memory(lambda: spill(model, (X, Y), None, memory_limit=1e7, n_jobs=4)) <= 1e7


def test_row_lists_do_not_pile_up_over_many_folds(data):
    def peak(n_folds):
        cv = ShuffleSplit(n_folds, test_size=50, random_state=0)
        X, Y = data[0], data[1][:, :2]
        return peak_memory(lambda: spill(bayes(), (X, Y), None, cv=cv, n_jobs=1))

    peak(1)  # compiles
    assert peak(60) < 1.2 * peak(6) < LIMIT


@pytest.mark.parametrize("learner", ["MultinomialNB", "LinearSVC"])
def test_a_million_sparse_columns_stay_sparse_whatever_the_fold_count(learner):
    rng = np.random.default_rng(0)
    Y = rng.random((20_000, 3)) < 0.3
    columns = rng.integers(3, 1_000_000, (20_000, 10))
    columns[:, :3] = np.where(Y, np.arange(3), columns[:, :3])
    X = sp.csr_array(
        (np.ones(columns.size), (np.arange(20_000).repeat(10), columns.ravel())),
        (20_000, 1_000_000),
    )
    estimator, results = javelina.BinaryRelevance(getattr(javelina, learner)()), []

    def peak(n_folds):
        folds = islice(KFold(5).split(X), n_folds)  # of one size: a fit costs by its columns in use
        return peak_memory(
            lambda: results.append(cross_validate(estimator, X, Y, cv=folds, n_jobs=1))
        )

    cross_validate(estimator, X[:100, :100], Y[:100], cv=2)  # compiles
    assert peak(5) < min(1.1 * peak(2), 400e6)
    assert results[0]["macro_auc"].min() > 0.9
