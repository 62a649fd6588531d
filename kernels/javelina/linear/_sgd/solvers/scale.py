"""What the scale of the data means for a descent: its stable rate, and when to warn of it."""

import math

import numpy as np

from javelina.linear._baseline import poor_fit_warning
from javelina.linear._gradient import RowLoss
from javelina.linear._losses import PROPERTIES
from javelina.linear._sgd.kernels.optimizer_state import STEP, Hyperparameters, rate_at
from javelina.linear._sgd.solvers.run import Run
from javelina.linear._sgd.solvers.sampling import row_sizes
from javelina.linear._sharded import RowProblem
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import Team

_UNSCALED = 1000.0  # Features with this mean square are far from standardised.
# A step on the intercept moves every row's score, but one on faint features only its own row's.
_FAINT_INTERCEPT_RATE = 0.03
_EXPLOSION = 1e8  # A loss has diverged at so many times the largest of a model of zeros.
_REMEDY = "leave learning_rate and eta0 at their defaults"


class Scale:
    """With `is_capped`, the rate is held below the one at which `loss` would blow up."""

    preconditioner = entry = None
    first_intercept = 0.0

    def __init__(self, shards: Shards, loss: int, *, is_capped: bool) -> None:
        properties = PROPERTIES[loss]
        self._curvature = properties.max_hessian if properties.has_unbounded_gradient else 0.0
        self._shards = shards
        self._is_capped = is_capped
        norm, self._weight, self._is_faint = row_sizes(shards)
        self._norm = norm if self._curvature else 0.0
        if not math.isfinite(self._norm):
            raise ValueError("X is too large: its rows' squared norms overflow. Standardise X.")
        self._mean_square = self._norm / (self._weight or 1) / shards.n_features

    def adapted(self, hyper: Hyperparameters, problem: RowProblem) -> tuple[Hyperparameters, float]:
        """One problem's hyperparameters, and about the largest rate at which it is stable."""
        # A real target may be offset by any amount, which a slow intercept would not reach.
        if self._is_faint and problem.positive is not None:
            # The mean of a batch is less noisy than a row, by the root of its size.
            hyper = hyper._replace(max_intercept_rate=_FAINT_INTERCEPT_RATE * hyper.batch_size**0.5)
        if not (hyper.power or hyper.passive_aggressive) and (excess := hyper.rate * hyper.l2) > 1:
            # Each step's decay would erase all earlier ones, and leave weights far too large.
            hyper = hyper._replace(rate=1 / hyper.l2, intercept_gain=hyper.intercept_gain * excess)
        factor = self._curvature * sum(problem.class_weights) / 2
        if self._is_capped:
            # A cap that large features force would freeze the intercept, so its feature grows too.
            excess = hyper.rate / (1 + hyper.delay) ** hyper.power * factor * self._norm
            growth = max(1.0, min(excess, self._mean_square))
            hyper = hyper._replace(intercept_gain=hyper.intercept_gain * growth)
        lipschitz = factor * (self._norm + hyper.intercept_gain * self._weight)
        stable_rate = 1 / lipschitz if lipschitz else math.inf
        if self._is_capped:
            hyper = hyper._replace(max_rate=stable_rate, curvature=self._curvature)
        return hyper, stable_rate

    def loss_limit(self, runs: list[Run]) -> float:
        """The mean loss above which a descent has diverged."""
        if self._is_capped or not self._curvature:
            return math.inf
        heaviest = max(max(run.problem.class_weights) for run in runs)
        return _EXPLOSION * heaviest * self._shards.reduce(_max_initial_loss, max)

    def warning(self, runs: list[Run]) -> str | None:
        """Why finished runs may be far from their optimum, although their loss is finite."""
        at_cap = (rate_at(r.hyper, int(r.state[STEP]))[0] == r.hyper.max_rate for r in runs)
        if self._is_capped and self._mean_square > _UNSCALED and any(at_cap):
            return (
                f"had to lower its learning rate throughout, since the features' root mean square "
                f"is {self._mean_square**0.5:.3g}. Smaller features may be unfitted: "
                f"standardise X, or {_REMEDY}."
            )
        hyper, models = runs[0].hyper, [run.model(None) for run in runs]
        loss, has_intercept = RowLoss(hyper.loss, hyper.epsilon), hyper.intercept_gain != 0
        return poor_fit_warning(self._shards, models, loss, _REMEDY, has_intercept=has_intercept)


def _max_initial_loss(shard: Shard, team: Team) -> float:
    """A bound on a row's weighted loss under a model of zeros."""
    target = 1.0 if len(shard.state.labels) else max(1.0, float(np.abs(shard.y).max()))
    weight = 1 if shard.sample_weight is None else float(shard.sample_weight.max())
    return target * target * weight
