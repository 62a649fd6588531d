"""An index that a service keeps: single queries, filters, removals and rows of bits."""

from functools import partial

import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn import neighbors as sklearn_neighbors
from sklearn.decomposition import PCA

from bench.harness import race, sized, timed
from bench.peers import faiss, intelex_neighbors
from bench.rows import Row
from bench.test_neighbors import exactness
from bench.workloads.neighbors import higgs_shape_search
from bench.workloads.points import points
from javelina import NearestNeighbors
from tests.data import data_path
from tests.reference.neighbors import nearest

N_POINTS = sized(tiny=3000, usual=300_000)
N_CODES = sized(tiny=2000, usual=200_000)


def embeddings():
    vectors = np.load(data_path("debian_packages", "embeddings.npy")).astype(np.float32)
    return vectors[: sized(tiny=1000, usual=None)]


def in_batches(find, queries, batch, k=10):
    lists = [find(queries[start : start + batch], k) for start in range(0, len(queries), batch)]
    return [np.vstack(part) for part in zip(*lists, strict=True)]


@pytest.mark.parametrize("width", [2, 3, 6])
def test_one_query_of_a_tree(report, width):
    X, queries = points("uniform", width, N_POINTS, sized(tiny=10, usual=1000))
    model, tree = NearestNeighbors(), KDTree(X)
    ours = partial(in_batches, model.kneighbors, queries, 1)
    work = f"10-NN, generated {N_POINTS:,} × {width}"
    model.fit(X)
    row = race(
        f"{work}, {len(queries):,} calls of one query",
        ours,
        {"SciPy KDTree": partial(in_batches, tree.query, queries, 1)},
        floor=1,
        quality=exactness(X, queries),
    )

    def first_calls(fit):
        return min(timed(partial(in_batches, fit(), queries[:10], 1))[0] for _ in range(3))

    scan = NearestNeighbors(algorithm="brute")
    seconds = (
        first_calls(lambda: model.fit(X).kneighbors),
        first_calls(lambda: scan.fit(X).kneighbors),
    )
    first = f"{work}, the first ten calls after a fit"
    report.add(row, Row(first, seconds[0], "ours by a scan", seconds[1], floor=5))


@pytest.mark.parametrize("share", [0.01, 0.2, 0.9])
@pytest.mark.parametrize("data", ["Debian embeddings", f"generated {N_POINTS:,} × 28"])
def test_among_some_rows(report, data, share):
    X = embeddings() if data.startswith("Debian") else higgs_shape_search(N_POINTS)[0]
    X, queries = X[100:], X[:100]
    where = np.random.default_rng(0).random(len(X)) < share
    where[:10] = True
    kept, theirs = np.flatnonzero(where), faiss.filtered_search(X, where)
    searches = {
        "where": partial(NearestNeighbors().fit(X).kneighbors, where=where),
        "remove": NearestNeighbors().fit(X).remove(np.flatnonzero(~where)).kneighbors,
    }

    def quality(ours, _):
        exact = np.array_equal(ours[1][:4], kept[nearest(X[kept], queries[:4], 10)[1]])
        return f"4 lists checked: {'exact' if exact else 'WRONG'}", exact

    for way, batch in (("where", 1), ("where", 100), ("remove", 10)):
        asked = queries[: 10 * batch]
        peer = theirs and partial(in_batches, theirs, asked, batch)
        report.add(
            race(
                f"10-NN among {share:.0%} of the rows by `{way}`, {data}, batches of {batch}",
                partial(in_batches, searches[way], asked, batch),
                {"faiss IndexFlatL2 with a selector": peer},
                floor=1,
                quality=quality,
            )
        )


def test_a_removal_takes_no_pass(report):
    def seconds(n_rows):
        model = NearestNeighbors(algorithm="brute").fit(np.zeros((n_rows, 4), np.float32))
        rounds = np.random.default_rng(0).choice(n_rows, (3, 200), replace=False).tolist()
        return min(
            timed(lambda rows=rows: [model.remove(row) for row in rows])[0] for rows in rounds
        )

    n_rows = 10 * N_POINTS
    work = f"200 calls of `remove`, generated {n_rows:,} rows"
    report.add(Row(work, seconds(n_rows), "ours on 1,000 rows", seconds(1000), floor=0.5))


def bits(width, density, n_rows):
    drawn = np.random.default_rng(0).integers(
        0, 100, (n_rows + sized(tiny=200, usual=1000), width), np.uint8
    )
    return np.vsplit(drawn < 100 * density, [n_rows])


@pytest.mark.parametrize("width", [64, 256, 1024])
def test_hamming_against_faiss(report, width):
    X, queries = bits(width, 0.5, N_CODES)
    model, theirs = NearestNeighbors(metric="hamming").fit(X), faiss.binary_search(X)

    def quality(ours, peers):
        same = peers is None or np.array_equal(ours[0] * width, peers[0])
        return "the same distances" if same else "DIFFERENT distances", same

    # The runs are long, since faiss's threads spin for milliseconds into our turn.
    for batch in (1, 16, 1000):
        asked = queries[: 100 * batch]
        peer = theirs and partial(in_batches, theirs, np.packbits(asked, axis=1), batch)
        report.add(
            race(
                f"Hamming 10-NN, generated {N_CODES:,} × {width:,} bits, batches of {batch}",
                partial(in_batches, model.kneighbors, asked, batch),
                {"faiss IndexBinaryFlat": peer},
                floor=1,
                quality=quality,
            )
        )


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_bits_against_scikit_learn(report, metric):
    X, queries = bits(512, 0.1, N_CODES // 10)
    queries = queries[:200]

    def search(kind):
        return kind(n_neighbors=10, metric=metric, n_jobs=-1).fit(X).kneighbors(queries)

    report.add(
        race(
            f"Fit and 10-NN by {metric}, generated {len(X):,} × 512 bits, {len(queries)} queries",
            partial(search, NearestNeighbors),
            {"scikit-learn": partial(search, sklearn_neighbors.NearestNeighbors)},
            floor=10,
            quality=exactness(X, queries, metric),
        )
    )


@pytest.mark.parametrize("width", [8, 16, 50])
def test_graph_of_reduced_embeddings(report, width):
    X = np.ascontiguousarray(PCA(width, random_state=0).fit_transform(embeddings()))

    def search(model):
        return model.fit(X).kneighbors(X, 15)

    peer = intelex_neighbors.searcher(algorithm="brute")
    report.add(
        race(
            f"Fit and 15-NN of every row, {len(X):,} Debian embeddings cut to {width} columns",
            partial(search, NearestNeighbors()),
            {"scikit-learn-intelex, brute force": peer and partial(search, peer)},
            floor=1.5,
            quality=exactness(X, X),
        )
    )
