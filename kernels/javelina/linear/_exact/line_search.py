"""The search along a line for a step that meets Wolfe's conditions.

Nocedal and Wright, "Numerical Optimization", Section 3.5, for a convex function. A caller that
has no slope at its trial points gives NaN. The search then backtracks to Armijo's condition.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from javelina._data.rows import Array
from javelina.linear._exact.stopping import ROUNDING
from javelina.runtime.compiler.jit import inline, kernel

MAX_TRIALS = 40
CUTS = 0.01, 0.9  # A trial falls within this part of its bracket.
_SUFFICIENT_DECREASE = 1e-4
_CURVATURE = 0.9
_EXPANSION = 4.0
_EXPONENTIAL = 1e30  # A value that has grown so many times is no ramp, and its minimum is far back.

# A line has a value and a slope where it begins, and at the lengths that bracket its minimum.
_ENDS = [end + part for end in ("low", "high") for part in ("", "_value", "_slope")]
LINE = [(name, np.float64) for name in ("value", "slope", "length", *_ENDS)]
_LINE = np.dtype(LINE)


@inline
def _interpolate(line: Any, cuts: tuple[float, float]) -> float:
    """The minimum within the bracket, if the slope rises linearly from some point on.

    That is how a row enters the squared hinge's active set. A slope that rises from the start, or
    sooner, gives the vertex of a parabola.
    """
    span = line.high - line.low
    rise = 2 * (line.high_value - line.low_value - line.low_slope * span) / span
    part, ramp = -line.low_slope / rise, rise / (line.high_slope - line.low_slope)
    if ramp <= 1 and line.high_value < _EXPONENTIAL * line.low_value:
        part = 1 - max(ramp, 0.0) * line.high_slope / (line.high_slope - line.low_slope)
    part = min(part, cuts[1]) if part > cuts[0] else cuts[0]
    return line.low + part * span  # type: ignore[no-any-return]


@inline
def ends_search(line: Any, value: float, slope: float, cuts: tuple[float, float]) -> bool:
    """Judge the trial at `line.length`, and if it fails, choose the next. A `high` of 0 is none.

    Where rounding hides the decrease the slope stands in for it, as in Hager and Zhang, "A New
    Conjugate Gradient Method with Guaranteed Descent and an Efficient Line Search".
    """
    if not (line.low or line.high):
        line.low_value, line.low_slope = line.value, line.slope
    is_lower = value - line.value <= _SUFFICIENT_DECREASE * line.length * line.slope
    if abs(value - line.value) <= ROUNDING * line.value:
        is_lower = not slope > -_CURVATURE * line.slope
    if is_lower:
        line.low, line.low_value, line.low_slope = line.length, value, slope
        if not slope < _CURVATURE * line.slope:
            return True
    else:
        line.high, line.high_value, line.high_slope = line.length, value, slope
    line.length = _interpolate(line, cuts) if line.high else line.length * _EXPANSION
    return False


@kernel
def _all_end(lines: Array, trials: Array, cuts: tuple[float, float]) -> bool:
    count = 0
    for at, line in enumerate(lines):
        count += ends_search(line, trials[0, at], trials[1, at], cuts)
    return count == len(lines)


def search_line(
    move: Callable[[Any], Any],
    value: Any,
    slope: Any,
    most: int = MAX_TRIALS,
    cuts: tuple[float, float] = CUTS,
    slope_there: Callable[[], Any] = lambda: np.nan,
) -> Any:
    """Search from a length of 1, for one problem or in each lane of several.

    `move(length)` goes to that length and returns the objective. So does this, where it ends.
    """
    lines, trials = np.zeros(np.size(value), _LINE), np.empty((2, np.size(value)))
    lines["value"], lines["slope"], lines["length"] = value, slope, 1
    lanes = slice(None) if np.ndim(value) else 0
    for _ in range(most):
        trials[0] = reached = move(lines["length"][lanes])
        trials[1] = slope_there()
        if _all_end(lines, trials, cuts):
            return reached
    return move(lines["low"][lanes])
