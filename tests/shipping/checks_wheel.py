"""These are slow, so only `make test-package` runs them, on the wheel."""

import pytest

from tests import estimators
from tests.shipping.sweep import as_input
from tests.shipping.test_shipped import assert_only_the_control_compiles
from tests.shipping.workloads import FAMILIES, just_in_time, reached_by


@pytest.mark.parametrize("family", FAMILIES)
def test_no_option_on_any_input_imports_numba(family):
    assert_only_the_control_compiles(family, is_quick=False)


@estimators.each()
def test_shipped_and_just_in_time_kernels_agree(name):
    X, y = estimators.problem(name)
    X, found = as_input(X, "float64", "dense"), []

    def fit_and_answer():
        found.append(estimators.answers(estimators.make(name).fit(X, y), X))

    assert "shipped" in reached_by(fit_and_answer).values()
    with just_in_time():
        assert "shipped" not in reached_by(fit_and_answer).values()
    estimators.assert_same_answers(*found, tolerance=1e-9)
