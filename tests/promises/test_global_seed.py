"""`np.random.seed` makes an unseeded fit repeatable, as it does in scikit-learn."""

import numpy as np
import pytest
from sklearn.tree import ExtraTreeClassifier

from javelina import BinaryRelevance, CalibratedLabelRanking, LinearSVC, SGDClassifier, multilabel
from tests.estimators import (
    answers,
    assert_same_answers,
    each,
    large_problem,
    make,
    problem,
    taking,
)


def after_seed(seed, call):
    np.random.seed(seed)  # noqa: NPY002
    return call()


@each(taking("random_state"))
def test_the_same_global_seed_gives_the_same_model(name):
    X, y = problem(name)

    def fit():
        return answers(make(name, random_state=None).fit(X, y), X)

    assert_same_answers(after_seed(0, fit), after_seed(0, fit))


@pytest.mark.parametrize("wrapper", [BinaryRelevance, CalibratedLabelRanking])
@pytest.mark.parametrize(
    "learner", [SGDClassifier(max_iter=2, tol=None), ExtraTreeClassifier(max_depth=3)], ids=repr
)
def test_learners_on_threads_do_not_race_for_the_generator(wrapper, learner):
    X, Y = (table[:3000] for table in large_problem("BinaryRelevance"))

    def fit(n_jobs):
        return answers(wrapper(learner, n_jobs=n_jobs).fit(X, Y), X[:200])

    def figures(n_jobs):
        return dict(multilabel.cross_validate(wrapper(learner), X, Y, cv=3, n_jobs=n_jobs))

    serial = after_seed(0, lambda: fit(1))
    assert_same_answers(after_seed(0, lambda: fit(4)), serial)
    assert (after_seed(1, lambda: fit(1))["decision_function"] != serial["decision_function"]).any()
    np.testing.assert_equal(after_seed(0, lambda: figures(4)), after_seed(0, lambda: figures(1)))


def test_a_split_follows_the_global_seed():
    X, Y = problem("BinaryRelevance")

    def split():
        return multilabel.train_test_split(X, Y)[0]

    np.testing.assert_array_equal(after_seed(0, split), after_seed(0, split))
    assert (after_seed(0, split) != after_seed(1, split)).any()


@pytest.mark.parametrize(
    "model", [LinearSVC(), make("GaussianNB"), make("KNeighborsClassifier")], ids=repr
)
def test_a_fit_that_needs_no_seed_draws_none(model):
    after_seed(0, lambda: model.fit(*problem("LinearSVC")))
    assert np.random.random() == np.random.RandomState(0).random()  # noqa: NPY002
