"""Few dimensions and everyday tables. The clock covers the fit as well as the queries."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn import neighbors as sklearn_neighbors
from sklearn.base import clone

from bench.harness import best_in_turn, race, sized
from bench.peers import faiss, intelex_neighbors, trees
from bench.rows import Row, everyday
from bench.test_neighbors import exactness
from bench.workloads.everyday import everyday_tables
from bench.workloads.points import N_QUERIES, N_ROWS, points
from javelina import KNeighborsClassifier, NearestNeighbors
from tests.reference.neighbors import nearest, within

SIZE = f"{N_ROWS:,} rows, {N_QUERIES:,} queries"


def search(X, queries, k, **settings):
    return NearestNeighbors(n_neighbors=k, **settings).fit(X).kneighbors(queries)


@pytest.mark.parametrize("width", [2, 3, 6])
@pytest.mark.parametrize("shape", ["uniform", "clustered"])
def test_low_dimensions(report, shape, width):
    X, queries = points(shape, width)
    searches = {"pykdtree": trees.pykdtree_search(), "SciPy KDTree": trees.scipy_search}
    report.add(
        race(
            f"Build and 10-NN, generated {shape} in {width} dimensions, {SIZE}",
            partial(search, X, queries, 10),
            {name: find and partial(find, X, queries, 10) for name, find in searches.items()},
            floor=1.5,
            quality=exactness(X, queries),
        )
    )


@pytest.mark.parametrize("shape", ["duplicate", "collinear", "sorted"])
def test_awkward_points(report, shape):
    X, queries = points(shape, 3)
    report.add(
        race(
            f"Build and 10-NN, generated {shape} in 3 dimensions, {SIZE}",
            partial(search, X, queries, 10),
            {"ours on uniform points": partial(search, *points("uniform", 3), 10)},
            floor=0.7,
            quality=lambda ours, _: exactness(X, queries)(ours, None),
        )
    )


@pytest.mark.parametrize("n_within", [10, 100])
def test_radius_in_two_dimensions(report, n_within):
    X, queries = points("uniform", 2)
    radius = np.sqrt(n_within / np.pi / N_ROWS)

    def quality(ours, theirs):
        expected = within(X, queries[:4], radius)[1]
        exact = np.array_equal(np.concatenate(ours[1][:4]), expected)
        same = list(map(len, ours[1])) == list(map(len, theirs))
        return f"4 lists checked: {'exact' if exact else 'WRONG'}; with distances, sorted", (
            exact and same
        )

    report.add(
        race(
            f"Build and radius search for about {n_within}, generated in 2 dimensions, {SIZE}",
            lambda: NearestNeighbors(radius=radius).fit(X).radius_neighbors(queries),
            {"SciPy KDTree": partial(trees.scipy_radius_search, X, queries, radius)},
            floor=1.5,
            quality=quality,
        )
    )


def test_everyday_tables(report):
    peers = {
        "scikit-learn": sklearn_neighbors.KNeighborsClassifier(),
        "scikit-learn, n_jobs=-1": sklearn_neighbors.KNeighborsClassifier(n_jobs=-1),
        "scikit-learn-intelex": intelex_neighbors.classifier(),
    }

    def predict(model, table):
        return model.fit(table.X, table.y).predict(table.X_test)

    def quality(table, ours, theirs):
        lists = nearest(table.X, table.X_test[:20], 5)[1]
        exact = ours[:20].tolist() == [np.bincount(votes).argmax() for votes in table.y[lists]]
        scores = " against ".join(f"{np.mean(one == table.y_test):.3f}" for one in (ours, theirs))
        return f"20 votes checked: {'exact' if exact else 'WRONG'}; accuracy {scores}", exact

    shapes = [
        race(
            f"5-NN, fit and predict, {table.title}",
            partial(predict, KNeighborsClassifier(), table),
            {name: peer and partial(predict, clone(peer), table) for name, peer in peers.items()},
            quality=partial(quality, table),
        )
        for table in everyday_tables()
    ]
    for row in everyday("5-NN on everyday tables", shapes, worst_floor=1.2, mean_floor=None):
        report.add(row)


@pytest.mark.study
@pytest.mark.parametrize("k", [1, 10, 100, 1000])
def test_every_width_and_count(report, k):
    n_rows, n_queries = sized(tiny=(2000, 50), usual=(30_000, 500))
    work = f"Build and {k}-NN, generated {n_rows:,} rows, worst of 1 to 1,024 dimensions"
    rows = []
    for width in sized(tiny=(2, 32), usual=(1, 2, 4, 8, 12, 16, 32, 128, 1024)):
        X, queries = map(np.float32, points("normal", width, n_rows, n_queries))
        finds = {"faiss IndexFlatL2": faiss.building_search()}
        if width <= 8:  # beyond that the trees are far behind
            finds |= {"pykdtree": trees.pykdtree_search(), "SciPy KDTree": trees.scipy_search}
        row = race(
            work,
            partial(search, X, queries, k),
            {name: find and partial(find, X, queries, k) for name, find in finds.items()},
            floor=1,
            quality=lambda ours, _, X=X, queries=queries: exactness(X, queries)(ours, None),
        )
        rows.append(replace(row, quality=f"{width} dimensions; {row.quality}"))
    report.add(min(rows, key=lambda row: (row.quality_met, row.ratio or 0)))


@pytest.mark.study
@pytest.mark.parametrize("k", [1, 10, 100, 1000])
def test_the_switch_between_tree_and_scan(report, k):
    n_rows, n_queries = sized(tiny=(2000, 50), usual=(20_000, 1000))
    work = f'algorithm="auto", k = {k}, generated {n_rows:,} rows, worst of 1 to 1,024 dimensions'
    rows = []
    for width in sized(tiny=(2, 32), usual=(1, 2, 4, 6, 8, 10, 12, 16, 24, 32, 64, 256, 1024)):
        X, queries = points("uniform", width, n_rows, n_queries)
        algorithms = ("auto", "brute", "kd_tree") if width <= 32 else ("auto", "brute")
        calls = {name: partial(search, X, queries, k, algorithm=name) for name in algorithms}
        runs = best_in_turn(calls, rounds=2)
        seconds, found = runs.pop("auto")
        best = min(runs, key=lambda name: runs[name][0])
        same = all(all(map(np.array_equal, found, other)) for _, other in runs.values())
        text = f"{width} dimensions; {'the same bits' if same else 'DIFFERENT bits'}"
        rows.append(Row(work, seconds, f"ours by {best}", runs[best][0], 0.6, text, same))
    report.add(min(rows, key=lambda row: (row.quality_met, row.ratio)))
