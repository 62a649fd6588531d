"""Tables for linear regression: two real ones, and generated shapes, raw and standardised."""

from functools import cache

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import StandardScaler

from bench.harness import sized
from bench.workloads.housing import raw_housing
from bench.workloads.tables import Shape, generated_table

# Rows, features, density and targets.
_GENERATED = {
    "tall": sized(tiny=(300, 6, 1, 1), usual=(200_000, 28, 1, 1), full=(1_000_000, 28, 1, 1)),
    "square": sized(tiny=(90, 20, 1, 1), usual=(5000, 400, 1, 1)),
    "wide": sized(tiny=(20, 60, 1, 1), usual=(200, 4000, 1, 1), full=(500, 10_000, 1, 1)),
    "sparse": sized(
        tiny=(60, 100, 0.1, 1), usual=(3000, 6000, 0.005, 1), full=(20_000, 50_000, 0.001, 1)
    ),
    "many targets": sized(tiny=(100, 8, 1, 3), usual=(10_000, 100, 1, 50)),
}
SHAPES = sized(tiny=["wide", "sparse", "many targets"], usual=["small", "housing", *_GENERATED])


@cache
def regression_table(shape, is_raw):
    """A title, the rows and the targets. A twentieth of the generated features matter, or ten."""
    scaling = "raw" if is_raw else "standardised"
    if shape in _GENERATED:
        n_rows, n_features, density, n_targets = _GENERATED[shape]
        X, _ = generated_table(Shape(0, n_rows, n_features, 2, density, "raw", 1))
        title = f"generated {n_rows:,} × {n_features:,}, {shape}"
    else:
        X, y = (
            load_diabetes(return_X_y=True, scaled=False) if shape == "small" else raw_housing()[1:3]
        )
        title = "diabetes" if shape == "small" else "California housing"
    Z = StandardScaler(with_mean=not sp.issparse(X)).fit_transform(X)
    if shape in _GENERATED:
        rng, size = np.random.default_rng(1), (n_features, n_targets)
        y = Z @ (rng.normal(size=size) * (rng.random(size) < max(0.05, 10 / n_features)))
        y = np.squeeze(3 + y / y.std(axis=0) + rng.normal(0, 0.5, y.shape))
    return f"{title}, {scaling}", X if is_raw else Z, y


def counts_of(y):
    """Generated counts whose log rate follows `y`."""
    return np.random.default_rng(2).poisson(np.exp((y - y.mean()) / y.std() / 2)).astype(float)
