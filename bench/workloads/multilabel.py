"""Multi-label data: three real training sets, and generated data of NUS-WIDE's shapes."""

from functools import cache

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import Normalizer, StandardScaler, normalize

import javelina
from tests.data import data_path

FULL_ROWS = 269_648
N_LABELS = 81

# Width and share of nonzero values, from Table 1 of Rodriguez, Godoy, Mateos and Zunino.
TABLE_1 = {500: 0.3970, 64: 0.4543, 225: 0.7414, 144: 0.6483, 73: 0.4862, 128: 0.6214, 1002: 0.0086}

_FILES = {
    "bibtex": ("mulan_bibtex", "bibtex-train.arff.gz", "bibtex.xml"),
    "delicious": ("mulan_delicious", "delicious-train.arff.gz", "delicious.xml"),
    "IMDB": ("meka", "Imdb.arff.bz2", None),
}
_BLOCK_ROWS = 8192
_LABELS_PER_ROW = 1.9
_SPARSE_BELOW = 0.1


@cache
def real_training_set(name):
    """Float32 CSR `X` with rows of unit length, and dense int32 `Y`. Shared: do not modify."""
    folder, arff, xml = _FILES[name]
    data = javelina.io.load_arff(data_path(folder, arff), labels=xml and data_path(folder, xml))
    X = normalize(sp.csr_matrix(data.X, dtype=np.float32))
    Y = data.Y.toarray() if sp.issparse(data.Y) else data.Y
    return X, np.ascontiguousarray(Y, np.int32)


def real_split(name):
    """`X`, `Y`, and both for the test rows, of bibtex or delicious. All are float32 CSR."""
    folder, arff, xml = _FILES[name]
    parts = []
    for file in (arff, arff.replace("-train", "-test")):
        data = javelina.io.load_arff(data_path(folder, file), labels=data_path(folder, xml))
        X, Y = (sp.csr_matrix(part, dtype=np.float32) for part in (data.X, data.Y))
        parts += [normalize(X), Y]
    return parts


@cache
def mulan(name):
    """MULAN's own split, with dense `Y`. Tables are standardised, and text has unit rows."""
    folder = data_path(f"mulan_{name}")
    train, test = (
        javelina.io.load_arff(
            next(folder.glob(f"*-{part}.arff*")), labels=next(folder.glob("*.xml"))
        )
        for part in ("train", "test")
    )
    scaler = Normalizer() if sp.issparse(train.X) else StandardScaler()
    X, X_test = scaler.fit_transform(train.X.astype(float)), scaler.transform(test.X.astype(float))
    Y, Y_test = (sp.csr_array(part.Y).toarray().astype(np.int64) for part in (train, test))
    is_seen = Y.any(axis=0)  # scikit-learn's chain refuses a label that no training row has
    return X, Y[:, is_seen], X_test, Y_test[:, is_seen]


def many_labels(n_rows, n_labels, n_features=200_000):
    """Generated text: float32 CSR `X` with unit rows of about 50 words, `Y` with up to 5 labels.

    A row's labels come from one topic of about 50. Its words come from its labels' own ten, its
    topic's hundred, and the whole vocabulary. Topics, labels and words all have skewed frequencies.
    """
    rng = np.random.default_rng(0)
    n_topics = max(1, n_labels // 50)

    def skewed(count, size):
        """Ranks with probability about proportional to 1 / (rank + 10)."""
        return (10 * (1 + count / 10) ** rng.random(size) - 10).astype(np.int32)

    def words_of(owners, n_owners, n_words):
        words = rng.integers(n_features, size=(n_owners, n_words), dtype=np.int32)
        return words[owners, rng.integers(n_words, size=owners.shape)]

    def pattern(columns, width):
        offsets = np.arange(0, columns.size + 1, columns.shape[1])
        ones = np.ones(columns.size, np.float32)
        matrix = sp.csr_matrix((ones, columns.ravel(), offsets), (n_rows, width))
        matrix.sum_duplicates()
        return matrix.sign()

    topics = skewed(n_topics, (n_rows, 1))
    labels = skewed(n_labels // n_topics, (n_rows, 5)) * n_topics + topics
    words = [
        words_of(labels.repeat(2, axis=1), n_labels, 10),
        words_of(topics.repeat(10, axis=1), n_topics, 100),
        skewed(n_features, (n_rows, 30)),
    ]
    return normalize(pattern(np.hstack(words), n_features)), pattern(labels, n_labels)


def nus_wide_shape(n_features, n_rows=FULL_ROWS, density=1.0, *, sparse=None):
    """Generated float32 `X` and int32 `Y`: 81 skewed labels that move the features' means.

    `X` is CSR if `sparse`, which by default holds below a density of 10%. Below full density
    the largest values are kept, so they are positive and their pattern depends on the labels.
    Fewer rows are a prefix of more.
    """
    sparse = density < _SPARSE_BELOW if sparse is None else sparse
    rng = np.random.default_rng(n_features)
    frequency = 1 / (np.arange(N_LABELS) + 2.0) ** 1.1
    frequency *= _LABELS_PER_ROW / frequency.sum()
    effects = rng.standard_normal((N_LABELS, n_features), np.float32)
    effects *= np.float32(2.5 / np.sqrt(n_features))
    Y = np.empty((n_rows, N_LABELS), np.int32)
    blocks = [] if sparse else np.empty((n_rows, n_features), np.float32)
    cut = None
    for start in range(0, n_rows, _BLOCK_ROWS):
        present = rng.random((_BLOCK_ROWS, N_LABELS), np.float32) < frequency
        block = rng.standard_normal((_BLOCK_ROWS, n_features), np.float32)
        block += sp.csr_array(present) @ effects
        if density < 1:
            cut = np.quantile(block, 1 - density) if cut is None else cut
            block = np.maximum(block - cut, 0)
        block = block[: n_rows - start]
        Y[start : start + len(block)] = present[: len(block)]
        if sparse:
            blocks.append(sp.csr_matrix(block))
        else:
            blocks[start : start + len(block)] = block
    return (sp.vstack(blocks, format="csr") if sparse else blocks), Y


def dense_multilabel(n_rows=50_000):
    """The first rows of the 128-feature shape, standardised, then of unit length."""
    X, Y = nus_wide_shape(128, n_rows)
    X -= X.mean(axis=0, dtype=np.float64)
    X /= X.std(axis=0, dtype=np.float64)
    return normalize(X), Y
