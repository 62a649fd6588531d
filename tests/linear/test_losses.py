import numpy as np
import pytest

from javelina.linear import _losses
from javelina.linear._losses import LOSSES, PROPERTIES, Loss
from javelina.runtime import simd
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.simd import LANES

COST, EPSILON = 0.7, 0.8
SCORES = np.linspace(-3.1, 2.9, LANES)
SIGNS = np.resize([1.0, -1.0, -1.0], LANES)
VALUES = {
    "hinge": lambda score, y: np.maximum(0, 1 - y * score),
    "squared_hinge": lambda score, y: np.maximum(0, 1 - y * score) ** 2,
    "log_loss": lambda score, y: np.logaddexp(0, -y * score),
    "squared_error": lambda score, y: (y - score) ** 2 / 2,
    "huber": lambda score, y: np.where(
        abs(y - score) < EPSILON, (y - score) ** 2 / 2, EPSILON * (abs(y - score) - EPSILON / 2)
    ),
    "perceptron": lambda score, y: np.maximum(0, -y * score),
    "modified_huber": lambda score, y: np.where(
        y * score < -1, -4 * y * score, np.maximum(0, 1 - y * score) ** 2
    ),
    "epsilon_insensitive": lambda score, y: np.maximum(0, abs(y - score) - EPSILON),
    "squared_epsilon_insensitive": lambda score, y: np.maximum(0, abs(y - score) - EPSILON) ** 2,
}


@kernel
def scalar_terms(loss, score, target):
    return _losses.derivatives(loss, score, target, COST, EPSILON)


@kernel
def vector_terms(loss, scores, targets, out):
    cost = simd.full(COST, scores)
    terms = _losses.derivatives(loss, simd.load(scores, 0), simd.load(targets, 0), cost, EPSILON)
    for index in range(3):
        simd.store(out, index * LANES, terms[index])


@kernel
def dual_terms(loss, scores, duals, out):
    ones, q_ii = simd.full(1, scores), simd.full(2 * COST, scores)
    step = _losses.dual_step(loss, simd.load(scores, 0), ones, simd.load(duals, 0), q_ii, True)
    simd.store(out, 0, step[0])
    simd.store(out, LANES, step[2])
    simd.store(out, 2 * LANES, step[3])


@pytest.mark.parametrize("name", LOSSES)
def test_scalars_and_vectors_match_the_formula_and_its_differences(name):
    step = 1e-4
    below, at, above = (COST * VALUES[name](SCORES + h, SIGNS) for h in (-step, 0, step))
    expected = [at, (below - above) / (2 * step), (below - 2 * at + above) / step**2]
    vectors = np.empty((3, LANES))
    vector_terms(LOSSES[name], SCORES, SIGNS, vectors)
    scalars = [scalar_terms(LOSSES[name], *row) for row in zip(SCORES, SIGNS, strict=True)]
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    np.testing.assert_allclose(np.transpose(scalars), vectors, atol=1e-12)
    assert vectors[2].max() <= COST * PROPERTIES[LOSSES[name]].max_hessian


@pytest.mark.parametrize("name", LOSSES)
def test_the_negative_gradient_is_the_dual_that_closes_the_gap(name):
    primal, dual = np.empty((2, 3, LANES))
    vector_terms(LOSSES[name], SCORES, np.ones(LANES), primal)
    optimum = primal[1] / COST
    dual_terms(Loss(LOSSES[name], EPSILON), SCORES, optimum, dual)
    np.testing.assert_allclose(dual, [optimum, primal[0] / COST, np.zeros(LANES)], atol=1e-12)
    dual_terms(Loss(LOSSES[name], EPSILON), SCORES, np.full(LANES, 0.45), dual)
    assert (dual[2] > 0).all()
    assert (np.sign(dual[0] - 0.45) == np.sign(optimum - 0.45)).all()


@pytest.mark.parametrize("code", [-1, 5, 99])
def test_an_unknown_code_raises(code):
    with pytest.raises(ValueError, match="loss code"):
        scalar_terms(code, 0.0, 1.0)
    with pytest.raises(ValueError, match="loss code"):
        dual_terms(Loss(code), SCORES, SCORES, np.empty((3, LANES)))
