"""The kernels against the slow reference."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import log_expit, logsumexp

from javelina import ops
from javelina._ext.laplace import Solver
from javelina.runtime.parallel.team import Team
from javelina.rvm._gram.products import workers_of
from tests.reference import rvm as reference


def problem(n_rows, n_functions, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n_rows, 3))
    y = (X[:, 0] * X[:, 1] + 0.5 * generator.standard_normal(n_rows) > 0).astype(float)
    design = reference.with_bias(reference.rbf(X, X[: n_functions - 1], 0.5))
    return design, y, generator.uniform(0.01, 2, n_functions)


@pytest.mark.parametrize("shape", [(5, 1), (40, 7), (513, 33), (1100, 20), (30, 31)])
def test_mode_hessian_and_evidence(shape):
    design, y, alpha = problem(*shape)
    weights, covariance, evidence = ops.logistic_posterior(design, y, alpha)
    expected = reference.mode(design, y, alpha)
    assert_allclose(weights, expected, atol=1e-8)
    hessian = reference.hessian(design, alpha, expected)
    assert_allclose(covariance @ hessian, np.eye(len(alpha)), atol=1e-6)
    assert evidence == pytest.approx(reference.log_evidence(design, y, alpha, expected), abs=1e-6)


def solver_at(design, y, alpha, *, precision=0.0, start=0.0, weights=None, team=None):
    weights = np.ones(len(y)) if weights is None else weights
    solver = Solver(y, weights, precision, workers_of(team))
    solver.start_at(design.T.copy(), alpha, np.full(len(alpha), start), 1e-16)
    return solver


def test_products_and_the_hessian_in_parts():
    design, y, alpha = problem(3001, 300)
    tall = np.tile(design.T, (3, 1)).copy(order="C")
    with Team(2) as team:
        for height in (1, 30):
            out = np.empty((height, len(tall)))
            workers_of(team).matmul_transposed(tall[:height], tall, out)
            assert_allclose(out, tall[:height] @ tall.T)
        solver = solver_at(design, y, alpha, team=team)
    assert_allclose(solver.weights, reference.mode(design, y, alpha), atol=1e-8)


def test_line_search_recovers_from_a_wild_start():
    design, y, alpha = problem(60, 9)
    found = solver_at(design, y, alpha, start=300.0).weights
    assert_allclose(found, reference.mode(design, y, alpha), atol=1e-7)


@pytest.mark.parametrize("precision", [0.0, 4.0])
def test_on_the_same_functions_a_weight_is_a_repeated_row(precision):
    design, y, alpha = problem(60, 30)
    counts = 1 + np.arange(60) % 3
    weighted = solver_at(design, y, alpha, precision=precision, weights=counts * 1.0)
    repeated = solver_at(design.repeat(counts, 0), y.repeat(counts), alpha, precision=precision)
    assert_allclose(weighted.weights, repeated.weights, atol=1e-8)
    assert_allclose(weighted.covariance, repeated.covariance, atol=1e-7)
    assert weighted.log_evidence == pytest.approx(repeated.log_evidence)


def test_laplace_evidence_is_close_to_the_integral():
    design, y, alpha = problem(60, 2)
    axis = np.linspace(-12, 12, 401)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    joint = log_expit(grid @ design.T * (2 * y - 1)).sum(axis=1) - grid**2 @ alpha / 2
    integral = logsumexp(joint) + np.log(np.sqrt(alpha.prod()) / (2 * np.pi) * 0.06**2)
    assert ops.logistic_posterior(design, y, alpha)[2] == pytest.approx(integral, abs=0.03)


def test_gaussian_evidence_is_exact():
    design, _, alpha = problem(50, 8)
    y = np.sin(np.arange(50.0))
    posterior = solver_at(design, y, alpha, precision=4.0)
    expected = reference.gaussian_log_evidence(design, y, alpha, 0.25)
    assert posterior.log_evidence == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_moves_end_where_no_single_function_gains(seed):
    """There are enough candidates for a working set."""
    design, y, _ = problem(300, 301, seed)
    solver = Solver(y, np.ones(300), 9.0, workers_of(None))
    assert solver.maximise(design.T.copy(), np.empty(0, np.int64), 301, 500, 1e-3)[1]
    own, noise = design[:, solver.functions], 1 / solver.precision
    expected = reference.gaussian_log_evidence(own, y, solver.alpha, noise)
    assert solver.log_evidence == pytest.approx(expected)
    whitened = np.linalg.solve(noise * np.eye(300) + own / solver.alpha @ own.T, design)
    ratios = np.delete((y @ whitened) ** 2 / (design * whitened).sum(axis=0), solver.functions)
    assert (ratios - 1 - np.log(ratios))[ratios > 1].max(initial=0) / 2 < 5e-3


@pytest.mark.parametrize("convert", [np.asarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("n_rows", [1, 15, 16, 70])
def test_rbf_matrix(convert, n_rows):
    X, Y = np.random.default_rng(0).integers(0, 4, (2, n_rows, 5)).astype(float)
    assert_allclose(ops.rbf_matrix(convert(X), convert(Y), 0.3), reference.rbf(X, Y, 0.3), 1e-12)


def test_rbf_matrix_far_from_the_origin():
    X = np.random.default_rng(0).standard_normal((20, 4)) + 1e8
    assert_allclose(ops.rbf_matrix(X, X, 0.3), reference.rbf(X, X, 0.3), 1e-10)


@pytest.mark.parametrize("n_classes", [2, 3, 9])
def test_coupling(n_classes):
    log_odds = np.random.default_rng(0).normal(0, 3, (20, n_classes * (n_classes - 1) // 2))
    expected = [reference.couple(row, n_classes) for row in log_odds]
    assert_allclose(ops.couple_pairs(log_odds, n_classes), expected, atol=1e-12)


def test_coupling_recovers_consistent_probabilities():
    p = np.array([0.1, 0.2, 0.7])
    assert_allclose(ops.couple_pairs([np.log(p[[1, 2, 2]] / p[[0, 0, 1]])], 3)[0], p)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("rbf_matrix", (np.eye(2), np.eye(3), 1.0), "features"),
        ("rbf_matrix", (np.eye(2), np.eye(2), -1.0), "gamma"),
        ("logistic_posterior", (np.eye(2), [0, 2], [1, 1]), "0 or a 1"),
        ("logistic_posterior", (np.eye(2), [0, 1], [1, 0]), "alpha"),
        ("couple_pairs", (np.eye(2), 3), "3 pairs"),
    ],
)
def test_bad_arguments_are_named(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(ops, name)(*arguments)
