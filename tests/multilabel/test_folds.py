import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

from javelina.multilabel import IterativeStratifiedKFold, train_test_split


def skewed_labels(n_rows=1003, n_labels=21, seed=0):
    frequency = 0.5 / np.arange(1, n_labels + 1) ** 1.2
    return (np.random.default_rng(seed).random((n_rows, n_labels)) < frequency).astype(int)


def fold_numbers(splitter, Y, groups=None):
    fold_of = np.full(Y.shape[0], -1)
    for fold, (train, test) in enumerate(splitter.split(Y, Y, groups)):
        assert len(test)
        assert (fold_of[test] == -1).all()
        np.testing.assert_array_equal(train, np.setdiff1d(np.arange(Y.shape[0]), test))
        fold_of[test] = fold
    assert fold_of.min() == 0
    return fold_of


def imbalance(Y, fold_of):
    """For each label, the gap between the folds with the most and the fewest positives."""
    return np.ptp([Y[fold_of == fold].sum(axis=0) for fold in np.unique(fold_of)], axis=0)


@pytest.mark.parametrize("n_splits", [2, 5, 10])
def test_folds_are_even_in_size_and_in_every_label(n_splits):
    Y = skewed_labels()
    fold_of = fold_numbers(IterativeStratifiedKFold(n_splits, random_state=0), Y)
    assert np.ptp(np.bincount(fold_of)) <= 1
    assert imbalance(Y, fold_of).max() <= 2
    assert imbalance(Y, fold_numbers(KFold(n_splits), Y)).max() > 10


def test_a_label_with_one_positive_a_fold_is_in_every_fold():
    Y = skewed_labels()
    Y[:, 3] = np.arange(len(Y)) < 10
    fold_of = fold_numbers(IterativeStratifiedKFold(10, random_state=0), Y)
    assert sorted(fold_of[:10]) == list(range(10))


@pytest.mark.parametrize("groups", [None, np.arange(1003) // 7])
def test_seeds_0_0_1_give_same_same_different(groups):
    Y = skewed_labels()
    first, again, other = (
        fold_numbers(IterativeStratifiedKFold(random_state=seed), Y, groups) for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert len(set(zip(first, other, strict=True))) > 5  # not the same folds renumbered


def test_no_seed_varies_and_no_shuffle_repeats():
    Y = skewed_labels()
    splitter = IterativeStratifiedKFold()
    assert (fold_numbers(splitter, Y) != fold_numbers(splitter, Y)).any()
    splitter = IterativeStratifiedKFold(shuffle=False)
    np.testing.assert_array_equal(fold_numbers(splitter, Y), fold_numbers(splitter, Y))


def test_no_group_is_in_two_folds():
    Y = skewed_labels()
    groups = np.random.default_rng(1).integers(200, size=len(Y)).astype(str)
    fold_of = fold_numbers(IterativeStratifiedKFold(random_state=0), Y, groups)
    assert all(len(set(fold_of[groups == group])) == 1 for group in set(groups))
    assert np.ptp(np.bincount(fold_of)) <= 10
    at_random = np.unique(groups, return_inverse=True)[1] % 5
    assert imbalance(Y, fold_of).sum() < imbalance(Y, at_random).sum() / 2


@pytest.mark.parametrize("seed", range(20))
def test_no_fold_is_empty_on_tiny_or_lopsided_data(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_labels = rng.integers(5, 30), rng.integers(1, 8)
    Y = rng.random((n_rows, n_labels)) < rng.choice([0, 0.3, 1])
    splitter = IterativeStratifiedKFold(random_state=seed)
    assert np.ptp(np.bincount(fold_numbers(splitter, Y))) <= 1
    fold_numbers(splitter, Y, np.minimum(np.arange(n_rows), 4))


def test_every_form_of_the_labels_gives_the_same_folds():
    Y = skewed_labels()
    splitter = IterativeStratifiedKFold(random_state=0)
    expected = fold_numbers(splitter, Y)
    for form in (sp.coo_array(Y), pd.DataFrame(Y), Y.astype(bool), np.where(Y, 1, np.nan)):
        np.testing.assert_array_equal(fold_numbers(splitter, form), expected)


def test_it_is_a_scikit_learn_splitter():
    Y = skewed_labels(100, 4)
    splitter = pickle.loads(pickle.dumps(IterativeStratifiedKFold(3, random_state=0)))
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=splitter)
    assert search.fit(Y, Y, groups=np.arange(100) // 2).n_splits_ == 3
    assert repr(splitter) == "IterativeStratifiedKFold(n_splits=3, random_state=0, shuffle=True)"
    assert splitter.get_metadata_routing().split.requests == {"groups": True}


@pytest.mark.parametrize(("test_size", "n_test"), [(0.25, 251), (0.9, 903), (100, 100)])
def test_train_test_split_has_the_size_asked_and_keeps_frequencies(test_size, n_test):
    Y = skewed_labels()
    rows = np.arange(len(Y))
    train, test, Y_train, Y_test = train_test_split(rows, Y, test_size=test_size, random_state=0)
    assert len(test) == n_test
    assert sorted([*train, *test]) == list(rows)
    np.testing.assert_array_equal(Y_train, Y[train])
    assert np.abs(Y_test.sum(axis=0) - Y.sum(axis=0) * n_test / len(Y)).max() <= 2


def test_train_test_split_takes_frames_sparse_matrices_lists_seeds_and_groups():
    Y = pd.DataFrame(skewed_labels(), index=np.arange(1003)[::-1]).add_prefix("label")
    X = pd.DataFrame({"text": Y.index.astype(str)}, index=Y.index)
    first, again, other = (train_test_split(X, Y, random_state=seed) for seed in (0, 0, 1))
    pd.testing.assert_frame_equal(first[1], again[1])
    pd.testing.assert_frame_equal(first[3], Y.loc[first[1].index])
    assert not first[1].equals(other[1])

    parts = train_test_split(list(X.text), sp.coo_matrix(Y), random_state=0)
    assert parts[1] == list(first[1].text)
    np.testing.assert_array_equal(parts[3].toarray(), first[3])

    groups = np.arange(len(Y)) // 10
    train, test, *_ = train_test_split(groups, Y, groups=groups, random_state=0)
    assert not set(train) & set(test)
    assert abs(len(test) - 251) <= 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda Y: IterativeStratifiedKFold(1), "n_splits"),
        (lambda Y: IterativeStratifiedKFold(shuffle=False, random_state=0), "no effect"),
        (lambda Y: IterativeStratifiedKFold(11).split(Y, Y), "11 parts from 10 rows"),
        (lambda Y: IterativeStratifiedKFold().split(Y, Y, [0, 1] * 5), "from 2 groups"),
        (lambda Y: IterativeStratifiedKFold().split(Y, Y, [0, 1]), "groups has 2"),
        (lambda Y: IterativeStratifiedKFold().split(Y, Y, [np.nan] * 10), "groups contains NaN"),
        (lambda Y: IterativeStratifiedKFold().split(Y), "y is None"),
        (lambda Y: train_test_split(Y, Y * 10), "value 10"),
        (lambda Y: train_test_split(Y[:5], Y), "inconsistent"),
        (lambda Y: train_test_split(Y, Y, test_size=1.0), "test_size"),
        (lambda Y: train_test_split(Y, Y, test_size=10), "empty"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(skewed_labels(10, 3))
