"""Every estimator's defaults, on generated data, through changes that should not matter.

`bench/test_defaults.py` makes the same changes to the real tables.
"""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp

from tests.estimators import ENSEMBLES, NAMES
from tests.promises.changes import CHANGES, Data
from tests.promises.yardsticks import COUNTING, TOPICS, applies, held_out, kind_of

N_TRAIN, N_TEST, N_FACTORS = 500, 600, 5
SLACK = 0.03
# These are other models than their yardstick, which is binary relevance.
WIDER_SLACK = dict.fromkeys(["CalibratedLabelRanking", "LabelTree", *ENSEMBLES], 0.06)


@cache
def generated(kind, are_counts):
    """Five hidden factors behind eight correlated measurements, or behind counts of 60 words."""
    rng, n_rows = np.random.default_rng(0), N_TRAIN + N_TEST
    mixtures = rng.dirichlet(np.full(N_FACTORS, 0.3), n_rows)
    if are_counts:
        topics = rng.dirichlet(np.full(60, 0.1), N_FACTORS)
        X = rng.multinomial(rng.integers(20, 60, n_rows), mixtures @ topics).astype(float)
    else:
        X = 3 * mixtures @ rng.normal(size=(N_FACTORS, 8)) + 0.5 * rng.normal(size=(n_rows, 8))
    y = {
        "classes": mixtures[:, :3].argmax(axis=1),
        "targets": 50 + 10 * mixtures @ np.arange(N_FACTORS) + rng.normal(0, 2, n_rows),
        "labels": (mixtures > 0.3).astype(int),
        "topics": mixtures,
    }[kind]
    return Data(X[:N_TRAIN], y[:N_TRAIN], X[N_TRAIN:], y[N_TRAIN:], kind, are_counts)


FORMS = {
    "table": (False, np.asarray),
    "sparse float32 table": (False, lambda X: sp.csr_array(X.astype(np.float32))),
    "counts": (True, sp.csr_array),
}
CASES = [
    (name, form, change)
    for name in NAMES
    for form in (["counts"] if name in COUNTING + TOPICS else FORMS)
    for change in CHANGES
    if applies(name, change)
]


@pytest.mark.parametrize(("name", "form", "change"), CASES)
def test_held_out_quality(name, form, change):
    are_counts, layout = FORMS[form]
    measures = held_out(name, generated(kind_of(name), are_counts), change, layout)
    slack = WIDER_SLACK.get(name, SLACK)
    assert measures
    for measure, (ours, yardstick) in measures.items():
        assert ours >= yardstick - slack, f"{measure} is {ours:.3f}, against {yardstick:.3f}"
        if change == "none":  # or a poor yardstick would let anything pass
            assert ours > 0.5, measure
