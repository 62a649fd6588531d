"""How small a duality gap ends a fit.

With small features or a small C, a gap that is small beside the objective can be large beside all
that there is to learn. So it must also be small beside the gain over a constant model, which is at
least the L2 term. The scores' spread is then smaller still, and the intercept must be right in
units of it: the loss's curvature times their variance is at least about gain² / objective.
"""

from javelina.runtime.compiler.jit import inline

ROUNDING = 1e-13  # This part of the objective is rounding.
_AMPLE = 0.1  # A weak model's gap may be `tol` of its gain over this.
_CLEAR = 0.03  # A model that gains this part of the objective needs no smaller gap.
_LEAST_SHARE = 1e-23  # It lets an optimum of no weights be reached.


def allowed_gaps(tol: float, value: float, ridge: float, baseline: float) -> tuple[float, float]:
    """The whole gap, and what a step of the intercept alone may still promise.

    `ridge` is the L2 term of the objective's `value`, and `baseline` a constant model's loss.
    """
    gain = max(baseline - value, ridge) / (value + 1e-300)
    share = min(max(gain / _AMPLE, (gain / _CLEAR) ** 2, _LEAST_SHARE), 1.0)
    whole = tol / (1 + tol) * value
    return whole * share, whole * min(max(gain * gain / _AMPLE, _LEAST_SHARE), 1.0)


compiled_allowed_gaps = inline(allowed_gaps)
