"""Exact search against faiss and scikit-learn. Both sides are fitted before the clock starts."""

import numpy as np
import pytest
from sklearn import neighbors as sklearn_neighbors
from sklearn.metrics.pairwise import cosine_distances
from sklearn.model_selection import RepeatedKFold

from bench.harness import SEEDS, best_in_turn, race, sized, study_case
from bench.limits import gemm_rate, read_bandwidth
from bench.peers.faiss import cosine_index, flat_search, unit_rows
from bench.rows import Row
from bench.workloads.neighbors import far_clusters, fashion_mnist, higgs_shape_search
from javelina import MLkNN, NearestNeighbors, io, multilabel
from tests.data import data_path
from tests.memory import peak_memory
from tests.reference.neighbors import nearest, within

FAISS = "faiss IndexFlatL2"
FAISS_IP = "faiss IndexFlatIP"
N_ROWS = sized(tiny=10_000, usual=1_000_000)
HIGGS = f"generated {N_ROWS / 1e6:g}M × 28"


@pytest.fixture(scope="module")
def higgs():
    return higgs_shape_search(N_ROWS)


@pytest.fixture(scope="module")
def embeddings():
    """(rows, queries). The peer gets both scaled to length one before the clock starts."""
    vectors = np.load(data_path("debian_packages", "embeddings.npy")).astype(np.float32)
    return vectors[2000 : sized(tiny=3000, usual=None)], vectors[: sized(tiny=40, usual=2000)]


def exactness(X, queries, metric="euclidean"):
    """Holds a few queries' lists to float64 brute force, and counts where the peer differs."""

    def quality(ours, theirs):
        indices = ours[1]
        picks = np.linspace(0, len(queries) - 1, 4, dtype=int)
        exact = np.array_equal(
            indices[picks], nearest(X, queries[picks], indices.shape[1], metric)[1]
        )
        text = f"{len(picks)} lists checked: {'exact' if exact else 'WRONG'}"
        if theirs is not None:
            text += f"; the peer agrees on {(theirs[1] == indices).mean():.2%} of all places"
        return text, exact

    return quality


def race_faiss(work, X, queries, k, floor, full):
    model, search = NearestNeighbors(n_neighbors=k).fit(X), flat_search(X)
    floats = queries.astype(np.float32)
    peers = {FAISS: search and (lambda: search(floats, k))}
    if full:
        theirs = sklearn_neighbors.NearestNeighbors(n_neighbors=k, algorithm="brute", n_jobs=-1)
        theirs.fit(X.astype(np.float32))
        peers["scikit-learn"] = lambda: theirs.kneighbors(floats)
    row = race(
        work, lambda: model.kneighbors(queries), peers, floor=floor, quality=exactness(X, queries)
    )
    row.quality += f"; {2 * X.size * len(queries) / row.ours / gemm_rate():.0%} of float32 GEMM"
    return row


@pytest.mark.parametrize(("k", "floor"), [(10, 3), study_case(100, 2)])
def test_many_queries(report, full, higgs, k, floor):
    report.add(race_faiss(f"{k}-NN, {HIGGS}, {len(higgs[1]):,} queries", *higgs, k, floor, full))


def test_one_query_a_call(report, higgs):
    X, queries = higgs[0], higgs[1][:20]
    model, search = NearestNeighbors().fit(X), flat_search(X)

    def one_by_one(find):
        lists = [find(query[None], 10) for query in queries]
        return [np.vstack(part) for part in zip(*lists, strict=True)]

    row = race(
        f"10-NN, {HIGGS}, 20 calls of one query",
        lambda: one_by_one(model.kneighbors),
        {FAISS: search and (lambda: one_by_one(search))},
        floor=2.5,
        quality=exactness(X, queries),
    )
    row.quality += f"; {len(queries) * X.nbytes / row.ours / read_bandwidth():.0%} of bandwidth"
    report.add(row)


@pytest.mark.parametrize(("dtype", "floor"), [("float32", 1), ("uint8", 1.5)])
def test_fashion_mnist(report, full, dtype, floor):
    work, images = f"10-NN, Fashion-MNIST as {dtype}", fashion_mnist()
    if images is None:
        pytest.skip("needs Debian's dataset-fashion-mnist")
    report.add(race_faiss(work, *(part.astype(dtype) for part in images), 10, floor, full))


@pytest.mark.parametrize(
    "batch", sized(tiny=[1, 24], usual=[1, 2, 4, 8, 12, 17, 24, 33, 48, 100, 400, 2000])
)
def test_embeddings_in_batches(report, embeddings, batch):
    X, queries = embeddings[0], embeddings[1][: 20 * batch]
    model, index = NearestNeighbors(metric="cosine").fit(X), cosine_index(X)
    units = unit_rows(queries)

    def in_batches(find, asked):
        lists = [find(asked[start : start + batch], 10) for start in range(0, len(asked), batch)]
        return [np.vstack(part) for part in zip(*lists, strict=True)]

    report.add(
        race(
            f"Cosine 10-NN, Debian embeddings, {len(queries):,} queries in batches of {batch:,}",
            lambda: in_batches(model.kneighbors, queries),
            {FAISS_IP: index and (lambda: in_batches(index.search, units))},
            floor=2.5,
            quality=exactness(X, queries, "cosine"),
        )
    )


@pytest.mark.parametrize("radius", [0.3, 0.5])
def test_embeddings_within_a_radius(report, embeddings, radius):
    X, queries = embeddings
    model, index = NearestNeighbors(metric="cosine", radius=radius).fit(X), cosine_index(X)
    units = unit_rows(queries)

    def quality(ours, theirs):
        lists = ours[1]
        picks = np.linspace(0, len(queries) - 1, 20, dtype=int)
        _, rows, indptr = within(X, queries[picks], radius, "cosine")
        exact = all(map(np.array_equal, lists[picks], np.split(rows, indptr[1:-1])))
        text = f"{len(picks)} lists checked: {'exact' if exact else 'WRONG'}"
        text += f"; {sum(map(len, lists)):,} pairs"
        return text + ("" if theirs is None else f", the peer {len(theirs[2]):,}"), exact

    report.add(
        race(
            f"Cosine radius {radius}, Debian embeddings, {len(queries):,} queries",
            lambda: model.radius_neighbors(queries),
            {f"{FAISS_IP} range_search": index and (lambda: index.range_search(units, 1 - radius))},
            floor=1.5,
            quality=quality,
        )
    )


def test_sparse_cosine(report):
    X = io.load_cluto(data_path("cluto_la12", "la12.mat.gz")).X[: sized(tiny=400, usual=None)]
    ours = NearestNeighbors(n_neighbors=10, metric="cosine").fit(X)
    theirs = sklearn_neighbors.NearestNeighbors(n_neighbors=10, metric="cosine", n_jobs=-1)
    floats = X.astype(np.float32)
    theirs.fit(floats)

    def quality(found, _):
        doubles = X.astype(np.float64)
        expected = np.sort(cosine_distances(doubles[::20], doubles))[:, :10]
        gap = np.abs(found[0][::20] - expected).max()
        return f"every 20th list within {gap:.0e} of float64 brute force", gap < 1e-12

    peers = {"scikit-learn": lambda: theirs.kneighbors(floats)}
    work = "Cosine 10-NN, la12 against itself"
    report.add(race(work, lambda: ours.kneighbors(X), peers, floor=3, quality=quality))


@pytest.mark.study
def test_time_is_linear_in_the_rows(report, higgs):
    queries = higgs[1][:600]
    small, large = (
        NearestNeighbors(n_neighbors=10).fit(X)
        for X in (higgs[0], higgs_shape_search(int(10.5 * N_ROWS))[0])
    )
    calls = {"1M": lambda: small.kneighbors(queries), "10.5M": lambda: large.kneighbors(queries)}
    seconds = {name: run[0] for name, run in best_in_turn(calls).items()}
    peaks = {name: peak_memory(call) for name, call in calls.items()}
    report.add(
        Row(
            f"10-NN, generated {10.5 * N_ROWS / 1e6:g}M × 28, {len(queries)} queries",
            seconds["10.5M"],
            f"ours on {N_ROWS / 1e6:g}M rows, times 10.5",
            10.5 * seconds["1M"],
            floor=0.9,
            quality=f"working memory on the fewer rows: {peaks['1M'] / 1e6:.1f} MB",
            quality_met=peaks["10.5M"] < 1.25 * max(peaks["1M"], sized(tiny=12e6, usual=0)),
            peak_bytes=peaks["10.5M"],
        )
    )


@pytest.mark.study
def test_far_apart_clusters(report, higgs):
    X, queries = far_clusters(N_ROWS)
    X = X[np.argsort(X[:, 0])]
    clustered, plain = (NearestNeighbors(n_neighbors=10).fit(rows) for rows in (X, higgs[0]))
    report.add(
        race(
            f"10-NN, {HIGGS}, stored as four far-apart clusters",
            lambda: clustered.kneighbors(queries),
            {"ours on one cluster": lambda: plain.kneighbors(higgs[1])},
            quality=lambda ours, _: exactness(X, queries)(ours, None),
        )
    )


@pytest.mark.study
def test_one_thread_against_two(report, higgs):
    X, queries = higgs
    one, two = (NearestNeighbors(n_neighbors=10, n_jobs=n_jobs).fit(X) for n_jobs in (1, 2))
    report.add(
        race(
            f"10-NN, {HIGGS}, two threads",
            lambda: two.kneighbors(queries),
            {"ours on one thread": lambda: one.kneighbors(queries)},
            quality=lambda ours, theirs: ("the same bits", all(map(np.array_equal, ours, theirs))),
        )
    )


@pytest.mark.study
def test_mlknn_measures(report):
    measures = ["hamming_loss", "one_error", "coverage", "ranking_loss", "average_precision"]
    lines = []
    for name in ("yeast", "scene"):
        folder = data_path(f"mulan_{name}")
        parts = [
            io.load_arff(path, folder / f"{name}.xml") for path in sorted(folder.glob("*.arff.gz"))
        ]
        X, Y = np.vstack([part.X for part in parts]), np.vstack([part.Y for part in parts])
        folds = RepeatedKFold(
            n_splits=sized(tiny=2, usual=10), n_repeats=len(SEEDS), random_state=0
        )
        scores = multilabel.cross_validate(MLkNN(), X, Y, cv=folds, metrics=measures)
        lines.append(
            [name, *(f"{np.mean(scores[m]):.3f} ± {np.std(scores[m]):.3f}" for m in measures)]
        )
    title = "MLkNN, k = 10, ten random folds, three times over (coverage counts from 1)"
    report.table("mlknn", title, ["Data", *measures], lines)
