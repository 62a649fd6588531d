"""Regressions, generated and real, and Indian Pines with few labels."""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from bench.workloads.everyday import everyday_table
from tests.data import data_path


def generated_regression(n_rows, seed=0, noise=1):
    """Friedman's first function of five uniform features, with noise of this deviation."""
    generator = np.random.default_rng(seed)
    X = generator.random((n_rows, 5))
    signal = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:] @ [10, 5]
    return X, signal + noise * generator.standard_normal(n_rows)


def housing():
    """Raw training X and y, then test rows. Missing cells have their column's median."""
    frame = pd.read_csv(data_path("california_housing", "housing.csv.gz"))
    y = frame.pop("median_house_value").to_numpy(np.float64)
    frame = pd.get_dummies(frame).astype(np.float64)
    X = np.ascontiguousarray(frame.fillna(frame.median()))
    X, test_X, y, test_y = train_test_split(X, y, test_size=0.2, random_state=1)
    return X, y, test_X, test_y


def one_feature_from_the_others(name, n_rows, seed):
    """Standardised training X and y, then test rows. y is the last feature of many values."""
    if name == "HIGGS":
        X = np.loadtxt(data_path("higgs", "higgs.csv.gz"), delimiter=",", skiprows=1)[:, :-1]
    else:
        table = everyday_table(name, False)
        X = np.vstack([table.X, table.X_test])
    X = X[np.random.default_rng(seed).permutation(len(X))][: n_rows + 3000]
    n_rows = min(n_rows, int(0.7 * len(X)))
    X = (X - X[:n_rows].mean(axis=0)) / np.where(
        X[:n_rows].std(axis=0) > 0, X[:n_rows].std(axis=0), 1
    )
    target = max(column for column in range(X.shape[1]) if len(np.unique(X[:, column])) > 10)
    X, y = np.delete(X, target, axis=1), X[:, target]
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def sixteen_classes(seed, fraction=0.1):
    """Indian Pines's labelled pixels, prepared as for nine classes: training X, y and test X, y."""
    folder = data_path("indian_pines")
    X = np.log(np.load(folder / "Indian_pines_corrected.npy").reshape(-1, 200).astype(np.float64))
    y = np.load(folder / "Indian_pines_gt.npy").reshape(-1)
    X, test_X, y, test_y = train_test_split(
        X[y > 0], y[y > 0], train_size=fraction, stratify=y[y > 0], random_state=seed
    )
    mean, scale = X.mean(axis=0), np.sqrt(X.var(axis=0).mean())
    return (X - mean) / scale, y, (test_X - mean) / scale, test_y
