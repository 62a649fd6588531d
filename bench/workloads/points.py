"""Generated points in few dimensions."""

import numpy as np

from bench.harness import sized

N_ROWS = sized(tiny=4000, usual=200_000)
N_QUERIES = N_ROWS // 4

SHAPES = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "clustered": lambda rng, n, d: (
        rng.random((50, d))[rng.integers(0, 50, n)] + 0.02 * rng.normal(size=(n, d))
    ),
    "duplicate": lambda rng, n, d: rng.random((100, d))[rng.integers(0, 100, n)],
    "collinear": lambda rng, n, d: rng.random((n, 1)) * np.arange(1.0, d + 1),
    "sorted": lambda rng, n, d: rng.random((n, d)),
}


def points(shape, width, n_rows=N_ROWS, n_queries=N_QUERIES):
    """Rows and queries from one distribution."""
    drawn = SHAPES[shape](np.random.default_rng(0), n_rows + n_queries, width)
    X = drawn[n_queries:]
    return X[X[:, 0].argsort()] if shape == "sorted" else X, drawn[:n_queries]
