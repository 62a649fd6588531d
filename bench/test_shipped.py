"""Each headline's call on the shipped kernels, beside the same call on just-in-time ones."""

from functools import partial

import numpy as np
import pytest

import javelina
from bench.harness import race, sized
from bench.workloads.debian import debian
from bench.workloads.multilabel import nus_wide_shape, real_training_set
from bench.workloads.neighbors import fashion_mnist, higgs_shape_search
from bench.workloads.sgd import rcv1_shape
from bench.workloads.topics import corpus
from javelina.multilabel import cross_validate
from tests.rvm.data import indian_pines
from tests.shipping.workloads import just_in_time, kernels, reached_by

pytestmark = pytest.mark.study
FLOOR, ROUNDS = 1 / 1.05, 25  # a 5% gap only shows in the best of many


def cut(*parts):
    return [part[: sized(tiny=300, usual=None)] for part in parts]


def fit(model, *parts):
    return partial(model.fit, *cut(*parts))


def search(rows, queries):
    rows, queries = (part.astype(np.float32) for part in cut(rows, queries))
    return lambda: javelina.NearestNeighbors(n_neighbors=10).fit(rows).kneighbors(queries)


def bayes():
    return javelina.BinaryRelevance(javelina.GaussianNB())


def on_bibtex(learner):
    return fit(javelina.BinaryRelevance(learner), *real_training_set("bibtex"))


CALLS = {
    "Gaussian NB, 81 labels (generated)": lambda: fit(bayes(), *nus_wide_shape(128)),
    "Linear SVM, bibtex": lambda: on_bibtex(javelina.LinearSVC()),
    "Logistic regression, bibtex": lambda: on_bibtex(javelina.LogisticRegression()),
    "LabelTree, Debian dependencies": lambda: fit(
        javelina.LabelTree(random_state=0), *debian("dependencies")[:2]
    ),
    "10-fold Gaussian NB (generated)": lambda: partial(
        cross_validate, bayes(), *nus_wide_shape(128, 30_000), metrics=["micro_f1"]
    ),
    "RVC, a fifth of Indian Pines": lambda: fit(
        javelina.RVC(gamma="scale"), *(part[::5] for part in indian_pines()[:2])
    ),
    "PLSA, ten steps on la12": lambda: fit(
        javelina.PLSA(32, tempered=False, validation_fraction=0, tol=0, max_iter=10), corpus("la12")
    ),
    "Sparse SGD (generated)": lambda: fit(
        javelina.SGDClassifier(alpha=1e-5, max_iter=2, tol=None, random_state=0), *rcv1_shape()
    ),
    "10-NN, 1M × 28 (generated)": lambda: search(*higgs_shape_search(1_000_000)),
    "10-NN, Fashion-MNIST": lambda: search(*(fashion_mnist() or pytest.skip("no Fashion-MNIST"))),
}


def with_targets_of_now(call):
    """`call`, on whichever code serves it at present."""
    sources = set(reached_by(call).values())
    saved = [(kernel.targets, dict(kernel.targets)) for kernel in kernels() if kernel.targets]

    def restored():
        for targets, own in saved:
            targets.update(own)
        call()
        return sources

    return restored


@pytest.mark.parametrize("name", sized(tiny=["Linear SVM, bibtex"], usual=CALLS))
def test_shipped_beside_just_in_time(report, name):
    call = CALLS[name]()
    shipped = with_targets_of_now(call)
    with just_in_time():
        compiled = with_targets_of_now(call)

    def all_shipped(sources, _):
        is_met = sized(tiny=True, usual=sources == {"shipped"})
        return f"kernels: {', '.join(sorted(sources))}", is_met

    peers = {"our just-in-time kernels": compiled}
    report.add(race(name, shipped, peers, floor=FLOOR, quality=all_shipped, rounds=ROUNDS))
