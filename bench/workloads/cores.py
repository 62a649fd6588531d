"""One large call of each family. Each function takes a scale, and returns the call to be timed."""

from functools import partial

import numpy as np
import scipy.sparse as sp

import javelina
from bench.harness import sized
from bench.workloads.debian import debian
from bench.workloads.everyday import everyday_table
from bench.workloads.multilabel import (
    FULL_ROWS,
    dense_multilabel,
    many_labels,
    nus_wide_shape,
    real_training_set,
)
from bench.workloads.points import points
from bench.workloads.sgd import higgs_shape, rcv1_shape
from bench.workloads.topics import corpus
from tests.rvm.data import GAMMA, indian_pines

_SHARE = sized(tiny=0.002, usual=1)


def _rows(count, scale=1):
    return int(count * scale * _SHARE)


def _first(*tables):
    return [table[: sized(tiny=300, usual=None)] for table in tables]


def _fit(model, X, y=None):
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    return partial(model.fit, X, y)


def gaussian_bayes(scale=1):
    X, Y = nus_wide_shape(128, _rows(FULL_ROWS, scale))
    return _fit(javelina.BinaryRelevance(javelina.GaussianNB()), X, Y)


def dense_labels(scale=1):
    X, Y = dense_multilabel(_rows(50_000, scale) + 200)
    return _fit(javelina.BinaryRelevance(), X, Y)


def imdb():
    return _fit(javelina.BinaryRelevance(), *_first(*real_training_set("IMDB")))


def label_tree():
    X, Y = sized(tiny=lambda: many_labels(300, 40), usual=lambda: debian("dependencies")[:2])()
    return _fit(javelina.LabelTree(), X, Y)


def generated_tree(scale):
    return _fit(javelina.LabelTree(), *many_labels(_rows(45_000, scale), _rows(12_000, scale)))


def tall(name, scale=1):
    return _fit(getattr(javelina, name)(), *higgs_shape(_rows(1_000_000, scale)))


def sparse(name):
    return _fit(getattr(javelina, name)(), *rcv1_shape(_rows(200_000)))


def pines():
    X, y = (part[:: sized(tiny=40, usual=1)] for part in indian_pines()[:2])
    return _fit(javelina.RVC(gamma=GAMMA), X, y)


def phoneme():
    return _fit(javelina.RVC(), *_first(*everyday_table("phoneme", True)[1:3]))


def neighbors(width, n_queries, scale=1):
    X, queries = points("normal", width, _rows(1_000_000, scale), _rows(n_queries))
    return partial(_search, X.astype(np.float32), queries.astype(np.float32))


def _search(X, queries):
    return javelina.NearestNeighbors().fit(X).kneighbors(queries)


def regression(name):
    """The target is a count whose logarithm is linear in the features."""
    X, _ = higgs_shape(_rows(1_000_000))
    rng = np.random.default_rng(1)
    y = rng.poisson(np.exp(1 + X @ rng.normal(0, 0.1, X.shape[1]))).astype(float)
    return _fit(getattr(javelina, name)(**{"alpha": 0.01} if name == "Lasso" else {}), X, y)


def topics(name, scale=1):
    return _fit(javelina.PLSA(32), sp.vstack([corpus(name)] * scale, "csr"))


def prediction(fit, method):
    """That of the training rows of another case. Labels come as a sparse matrix."""
    model = fit()
    options = {"sparse": True} if isinstance(model, javelina.LabelTree) else {}
    return partial(getattr(model, method), fit.args[0], **options)


def input_bytes(call):
    tables = [table for table in call.args if table is not None]
    return sum(t.data.nbytes + t.indices.nbytes if sp.issparse(t) else t.nbytes for t in tables)
