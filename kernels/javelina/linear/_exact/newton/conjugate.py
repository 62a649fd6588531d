"""Preconditioned conjugate gradients for the Newton systems of linear models, one a lane.

Nocedal and Wright, "Numerical Optimization", Algorithm 5.3, for H s = −g. The residual r has the
opposite sign to theirs. The preconditioner M is the Hessian's diagonal after the features are
centred on their curvature-weighted means, which removes both their scales and their tie to the
intercept. Arrays are (panels, features + 1, lanes), as in `passes`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel, kernel_factory
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import read, write

_MAX_STEPS = 500
# The bounds on how far a solve reduces rᵀM⁻¹r: the square of an inexact Newton's forcing term.
_LOOSEST_FORCING = 0.02
_TIGHTEST_FORCING = 1e-6
_LEAST_MASS = 1e-12  # With this part of the heaviest lane's, no lane divides by zero.
_LEAST_VARIANCE = 1e-14  # A smaller part of the second moment is rounding.


class System(NamedTuple):
    step: Array
    residual: Array
    direction: Array
    product: Array  # A step leaves the penalty's part of H d, and a pass adds the rest.
    means: Array
    inverse: Array  # It inverts the centred diagonal, and a 0 holds an unknown at zero.
    progress: Array  # (2, lanes). It holds rho = rᵀM⁻¹r, and then its goal.
    intercept_penalty: float  # For a free intercept, it is a damping.
    n_classes: int  # It is 0 unless the lanes are the classes of one multinomial system.


@kernel
def set_up_system(system: System, moments: Array, fit_intercept: bool) -> None:
    """Begin at s = 0 and r = −g, and make the preconditioner.

    `moments` holds g, Σ loss″ x and Σ loss″ x². With the intercept's x = 1, the last of a panel's
    Σ loss″ x is the mass Σ loss″. A feature's mean is then Σ loss″ x / mass, and its centred
    diagonal is Σ loss″ (x − mean)², plus 1 for the penalty.
    """
    _, panels, height, lanes = moments.shape
    gradient, first_moments, second_moments = moments[0], moments[1], moments[2]
    heaviest = 0.0
    for panel in range(panels):
        for lane in range(lanes):
            heaviest = max(heaviest, first_moments[panel, height - 1, lane])
    extra_mass = system.intercept_penalty + _LEAST_MASS * heaviest + 1e-200
    for panel in range(panels):
        intercept = ((panel + 1) * height - 1) * lanes
        used = min(lanes, system.n_classes - panel * lanes) if system.n_classes else lanes
        for start in range(panel * height * lanes, intercept + 1, lanes):
            for lane in range(lanes):
                at = start + lane
                mass = read(first_moments, intercept + lane) + extra_mass
                first, second = read(first_moments, at), read(second_moments, at)
                mean = first / mass if fit_intercept else 0.0
                inverse = 1 / (max(second - mean * first, _LEAST_VARIANCE * second) + 1)
                if start == intercept:
                    inverse = fit_intercept / mass
                write(system.means, at, mean)
                write(system.inverse, at, inverse if lane < used else 0.0)
                write(system.residual, at, -read(gradient, at))
                write(system.step, at, 0)
                write(system.direction, at, 0)
                write(system.product, at, 0)
    for at in range(2 * lanes):
        write(system.progress, at, 0)


@kernel_factory
def _conjugate_kernel(lanes: int) -> Any:
    @inline
    def inner(left: Array, right: Array, coupled: bool) -> Any:
        total = simd.full(0, np.float64, lanes)
        for at in range(0, left.size, lanes):
            total = simd.fma(simd.load(left, at, lanes), simd.load(right, at, lanes), total)
        return simd.full(simd.sum(total), np.float64, lanes) if coupled else total

    @inline
    def precondition(system: System, out: Array) -> None:
        """Write M⁻¹r."""
        size = out.shape[1] * lanes
        for start in range(0, out.size, size):
            last = start + size - lanes
            offset = simd.load(system.residual, last, lanes)
            intercept = offset * simd.load(system.inverse, last, lanes)
            for at in range(start, last, lanes):
                mean = simd.load(system.means, at, lanes)
                centred = simd.load(system.residual, at, lanes) - mean * offset
                scaled = centred * simd.load(system.inverse, at, lanes)
                simd.store(out, at, scaled)
                intercept -= mean * scaled
            simd.store(out, last, intercept)
        if system.n_classes:
            # The optimum sums to zero over the classes. Only the penalty curves the directions
            # that leave that plane, so they would be the slowest to converge.
            for start in range(0, size, lanes):
                total = 0.0
                for at in range(start, out.size, size):
                    total += simd.sum(simd.load(out, at, lanes))
                for at in range(start, out.size, size):
                    centred = simd.load(out, at, lanes) - total / system.n_classes
                    is_free = simd.load(system.inverse, at, lanes) > 0
                    simd.store(out, at, simd.where(is_free, centred, 0.0))

    @kernel
    def conjugate_step(system: System, objective: Array, begins: bool) -> bool:
        """Advance along `direction` and choose the next. Tells whether any lane goes on.

        A system that `begins` has zeros but for its residual. Its goal is set to tighten as the
        expected gain becomes small beside the `objective`, for superlinear convergence.
        """
        direction, product = system.direction, system.product
        coupled = system.n_classes > 0
        rho = simd.load(system.progress, 0, lanes)
        goal = simd.load(system.progress, lanes, lanes)
        curvature = inner(direction, product, coupled)
        active = curvature > 0
        alpha = simd.where(active, rho / curvature, 0.0)
        for at in range(0, product.size, lanes):
            step = simd.load(system.step, at, lanes) + alpha * simd.load(direction, at, lanes)
            residual = simd.load(system.residual, at, lanes) - alpha * simd.load(product, at, lanes)
            simd.store(system.step, at, step)
            simd.store(system.residual, at, residual)
        precondition(system, product)
        new_rho = inner(system.residual, product, coupled)
        if begins:
            gain = new_rho / simd.load(objective, 0, lanes)
            forcing = simd.minimum(simd.sqrt(gain), _LOOSEST_FORCING)
            goal = new_rho * simd.maximum(forcing, _TIGHTEST_FORCING)
            active = new_rho > 0
        active &= new_rho > goal
        beta = simd.where(rho > 0, new_rho / rho, 0.0)
        size = product.shape[1] * lanes
        for start in range(0, product.size, size):
            for at in range(start, start + size, lanes):
                following = simd.load(product, at, lanes) + beta * simd.load(direction, at, lanes)
                following = simd.where(active, following, 0.0)
                simd.store(direction, at, following)
                simd.store(product, at, following)
            last = start + size - lanes
            simd.store(product, last, simd.load(direction, last, lanes) * system.intercept_penalty)
        simd.store(system.progress, 0, new_rho)
        simd.store(system.progress, lanes, goal)
        return bool(simd.to_bits(active) != 0)

    return conjugate_step


CONJUGATE_STEP = {lanes: _conjugate_kernel(lanes) for lanes in (1, LANES)}


def conjugate_gradients(
    step: Callable[[System, Array, bool], bool], hessian_product: Callable[..., None]
) -> Callable[[System, Array, tuple[Any, ...]], None]:
    """The loop that solves a system, to be run by Python or, if both parts are kernels, compiled.

    `hessian_product(*operands)` must add the loss's Hessian times `direction` to `product`.
    """

    def solve_system(system: System, objective: Array, operands: tuple[Any, ...]) -> None:
        for count in range(_MAX_STEPS):
            if not step(system, objective, count == 0):
                return
            hessian_product(*operands)

    return solve_system
