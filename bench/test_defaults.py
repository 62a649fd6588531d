"""A study: every estimator's defaults on real data, through changes that should not matter.

`tests/promises/test_defaults.py` makes the same changes to generated data. Nothing is timed.
"""

from collections import defaultdict
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.model_selection import train_test_split

from bench.harness import sized
from bench.workloads import everyday
from bench.workloads.housing import raw_housing
from javelina import io
from tests.data import data_path
from tests.estimators import NAMES
from tests.promises.changes import CHANGES, Data
from tests.promises.yardsticks import COUNTING, applies, held_out, kind_of

MOST_ROWS = sized(tiny=300, usual=800, full=4000)  # the references are slow
TRIED = sized(tiny=["none"], usual=list(CHANGES))
# One test row of the smallest table is worth 0.016.
MEAN_SLACK, WORST_SLACK = 0.02, 0.08
_COMMONEST_WORDS = 300
_LABELLED = sized(
    tiny=["emotions-train.arff"],
    usual=["emotions-train.arff", "yeast-train.arff.gz", "flags-train.arff"],
)


def _cut(X, y, X_test, y_test, kind, are_counts=False):
    parts = (np.asarray(part[:MOST_ROWS]) for part in (X, y, X_test, y_test))
    return Data(*parts, kind, are_counts)


def _split(X, y, kind, are_counts=False):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
    return _cut(X, y, X_test, y_test, kind, are_counts)


def _labelled(file):
    name = file.partition("-")[0]
    data = io.load_arff(*(data_path(f"mulan_{name}", each) for each in (file, f"{name}.xml")))
    return _split(data.X, data.Y, "labels")


def _news(kind):
    """The counts of tr45's commonest words. Each document's class stands for its topic."""
    corpus = io.load_cluto(data_path("cluto_tr45", "tr45.mat.gz"))
    counts = corpus.X[:, np.argsort(-corpus.X.count_nonzero(axis=0))[:_COMMONEST_WORDS]].toarray()
    classes = np.unique(corpus.row_classes, return_inverse=True)[1]
    y = classes if kind == "classes" else np.eye(classes.max() + 1)[classes]
    return _split(counts, y, kind, are_counts=True)


@cache
def data_sets(kind, needs_counts):
    if needs_counts:
        return {"tr45": _news(kind)}
    if kind == "labels":
        return {file.partition("-")[0]: _labelled(file) for file in _LABELLED}
    if kind == "targets":
        return {"housing": _cut(*raw_housing()[1:], kind)}
    return {name: _cut(*everyday.everyday_table(name, False)[1:], kind) for name in everyday.NAMES}


def shortfalls(name):
    """For each change, how far each measure on each data set is below its yardstick."""
    kind, found = kind_of(name), defaultdict(dict)
    for title, data in data_sets(kind, kind == "topics" or name in COUNTING).items():
        for change in (change for change in TRIED if applies(name, change)):
            layout = sp.csr_array if data.are_counts else np.asarray
            for measure, (ours, yardstick) in held_out(name, data, change, layout).items():
                found[change][f"{measure} on {title}"] = yardstick - ours
    return found


@pytest.mark.study
@pytest.mark.parametrize("name", NAMES)
def test_defaults(name):
    faults = []
    for change, gaps in shortfalls(name).items():
        worst, mean = max(gaps, key=gaps.get), np.mean(list(gaps.values()))
        line = f"{name}, {change}: {mean:+.3f} short on average, and {gaps[worst]:+.3f} in {worst}"
        print(line)
        if gaps[worst] > WORST_SLACK or (len(gaps) > 2 and mean > MEAN_SLACK):
            faults.append(line)
    assert not faults, "\n".join(faults)
