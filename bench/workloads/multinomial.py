"""Single tables on which logistic regression is hard: many classes, or nearly separable rows."""

import re
from collections import Counter

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler, normalize

from bench.workloads.debian import _packages
from tests.data import data_path

_PREFIXES = 24
_POSITIONS, _LETTERS, _RARE_LETTERS = 60, 4, 47


def package_prefixes(n_rows):
    """Tf-idf of 1- and 2-grams of descriptions and dependencies, and the name's prefix as class.

    The commonest prefixes have a class each, and the others share one.
    """
    listed = _packages()[: n_rows * 8 // 5]
    prefixes = [re.match("lib|[a-z0-9]*", package["package"])[0] for package in listed]
    codes = {name: code for code, (name, _) in enumerate(Counter(prefixes).most_common(_PREFIXES))}
    y = np.array([codes.get(prefix, _PREFIXES) for prefix in prefixes[:n_rows]])
    texts = [f"{package['description']} {package['depends']}" for package in listed]
    X = TfidfVectorizer(ngram_range=(1, 2), min_df=2).fit_transform(texts)
    return X[:n_rows].sorted_indices(), np.unique(y, return_inverse=True)[1]


def probe(n_rows, n_classes, standardised):
    """Sentence embeddings, whose class is the nearest of some of them, with a little noise."""
    X = np.load(data_path("debian_packages", "embeddings.npy"))[:n_rows].astype(np.float32)
    X, rng = normalize(X), np.random.default_rng(0)
    scores = X @ X[rng.choice(n_rows, n_classes, replace=False)].T
    y = (scores + rng.normal(0, 0.02, scores.shape)).argmax(axis=1)
    return StandardScaler().fit_transform(X) if standardised else X, y


def sequences(n_rows):
    """Generated like DNA splice sites: one-hot, standardised letters, and two planted motifs."""
    rng = np.random.default_rng(0)
    y = rng.choice(3, n_rows, p=[0.24, 0.24, 0.52])
    letters = rng.integers(_LETTERS, size=(n_rows, _POSITIONS))
    for code, first in enumerate((28, 24)):
        for position, fidelity in enumerate([0.5, 0.7, 0.98, 0.98, 0.6, 0.6, 0.5], first):
            letters[(y == code) & (rng.random(n_rows) < fidelity), position] = rng.integers(4)
    letters[rng.choice(n_rows, _RARE_LETTERS), np.arange(_RARE_LETTERS)] = _LETTERS
    X = np.column_stack([column[:, np.newaxis] == np.unique(column) for column in letters.T])
    return StandardScaler().fit_transform(X.astype(float)), y


def normal_table(n_rows, n_features, n_classes):
    """Standard normal features, and classes of a noisy linear rule on the first thirty."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    scores = X[:, :30] @ rng.normal(0, 0.5, (30, n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
