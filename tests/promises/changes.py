"""Changes to a data set that should not matter to a model, or only a little."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Data:
    """Dense rows. `y` holds class numbers, real targets, a matrix of labels, or topic mixtures."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    kind: str  # "classes", "targets", "labels" or "topics"
    are_counts: bool = False  # so that no change may make a value negative
    weight: float | None = None  # every row's
    batches: tuple | None = None  # row numbers, for `partial_fit`

    @property
    def weights(self):
        return np.full(len(self.X), self.weight or 1.0)

    def with_rows(self, rows):
        return replace(self, X=self.X[rows], y=self.y[rows])

    def with_columns(self, change):
        return replace(self, X=change(self.X), X_test=change(self.X_test))


def times(factor):
    return lambda data, rng: data.with_columns(lambda X: X * factor)


def weighing(weight):
    return lambda data, rng: replace(data, weight=weight)


def unlike_columns(data, rng):
    scales = rng.permutation(np.logspace(-2, 3, data.X.shape[1]))
    offsets = rng.uniform(0, 30, len(scales)) * data.X.std(axis=0) * (not data.are_counts)
    return data.with_columns(lambda X: (X + offsets) * scales)


def a_timestamp_column(data, rng):
    return data.with_columns(lambda X: np.column_stack([X, rng.uniform(1.7e9, 1.8e9, len(X))]))


def repeated_rows(data, rng):
    return data.with_rows(np.repeat(np.arange(len(data.X)), 3))


def sorted_rows(data, rng):
    return data.with_rows(np.argsort(_sort_key(data), kind="stable"))


def one_wild_cell(data, rng):
    X = data.X.copy()
    X[rng.integers(len(X)), X.std(axis=0).argmax()] = 1000 * np.abs(X).max()
    return replace(data, X=X)


def one_percent_positives(data, rng):
    """The last class against the rest. Their rows are repeated, with noise, to outnumber it."""
    is_rare, is_rare_in_test = (y == data.y.max() for y in (data.y, data.y_test))
    rare = np.flatnonzero(is_rare)[:20]
    rows = rng.permutation(np.append(rare, rng.choice(np.flatnonzero(~is_rare), 99 * len(rare))))
    noise = rng.normal(0, 0.1 * data.X.std(axis=0) * (not data.are_counts), data.X[rows].shape)
    y, y_test = is_rare[rows].astype(int), is_rare_in_test.astype(int)
    return replace(data, X=data.X[rows] + noise, y=y, y_test=y_test)


def empty_rows(data, rng):
    X = data.X.copy()
    X[rng.choice(len(X), len(X) // 50, replace=False)] = 0
    return replace(data, X=X)


def noise_columns(data, rng):
    """Half as many again: shuffled copies of some columns."""
    columns = rng.choice(data.X.shape[1], data.X.shape[1] // 2, replace=False)
    return data.with_columns(lambda X: np.hstack([X, rng.permuted(X[:, columns], axis=0)]))


def constant_columns(data, rng):
    return data.with_columns(lambda X: np.column_stack([np.zeros(len(X)), X, np.ones(len(X))]))


def unknown_labels(data, rng):
    return replace(data, y=np.where(rng.random(data.y.shape) < 0.5, np.nan, data.y))


def a_label_never_known(data, rng):
    y = np.column_stack([np.full(len(data.y), np.nan), data.y])
    return replace(data, y=y, y_test=np.column_stack([np.zeros(len(data.y_test)), data.y_test]))


def unlike_batches(data, rng):
    """Five passes, each from one row to half of them. The first few rows are all of one kind."""
    ends = (len(data.X) * np.array([0.02, 0.03, 0.5, 0.51, 0.7, 0.99])).astype(int)
    first = np.argsort(_sort_key(data), kind="stable")[:8]
    passes = [np.split(rng.permutation(len(data.X)), [1, *ends]) for _ in range(5)]
    return replace(data, batches=(first, *(rows for each in passes for rows in each if len(rows))))


def _sort_key(data):
    return data.y if data.y.ndim == 1 else data.y[:, 0]


CHANGES = {
    "none": lambda data, rng: data,
    "times 1e-4": times(1e-4),
    "times 1e4": times(1e4),
    "weights of 1e-4": weighing(1e-4),
    "weights of 1e3": weighing(1e3),
    **{
        change.__name__.replace("_", " "): change
        for change in (
            unlike_columns,
            a_timestamp_column,
            repeated_rows,
            sorted_rows,
            one_wild_cell,
            one_percent_positives,
            empty_rows,
            noise_columns,
            constant_columns,
            unknown_labels,
            a_label_never_known,
            unlike_batches,
        )
    },
}
