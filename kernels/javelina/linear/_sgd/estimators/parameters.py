"""The parameters that the SGD estimators share, and the learning rates that they stand for."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar

from javelina._core.base import Estimator
from javelina._core.validation import COUNT, NON_NEGATIVE, between, one_of
from javelina.linear._losses import LOSSES
from javelina.linear._penalties import PENALTIES, penalty_of
from javelina.linear._sgd.kernels.optimizer_state import NEVER, Hyperparameters
from javelina.linear._sgd.solvers import strategies

_PA_VARIANTS = {"pa1": 1, "pa2": 2}
_SCHEDULES = ("auto", "constant", "optimal", "invscaling", "adaptive", *_PA_VARIANTS)
_ETA0 = 0.01


@dataclass(eq=False, repr=False)
class SGDParameters(Estimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "penalty": [one_of(*PENALTIES), None],
        "alpha": [NON_NEGATIVE],
        "l1_ratio": [between(0, 1, "both"), None],
        "fit_intercept": ["boolean"],
        "max_iter": [COUNT],
        "tol": [NON_NEGATIVE, None],
        "shuffle": ["boolean"],
        "epsilon": [NON_NEGATIVE],
        "learning_rate": [one_of(*_SCHEDULES)],
        "eta0": [NON_NEGATIVE, None],
        "power_t": [NON_NEGATIVE],
        "early_stopping": ["boolean"],
        "validation_fraction": [between(0, 1, "neither")],
        "n_iter_no_change": [COUNT],
        "warm_start": ["boolean"],
        "average": [one_of("auto"), "boolean", between(0, None, "left", Integral)],
        "strategy": [one_of(*strategies.STRATEGIES)],
        "batch_size": [COUNT, None],
        "elasticity": [between(0, 1, "right")],
        "communication_period": [COUNT, None],
        "waitall_period": [COUNT, None],
        "callback": [callable, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _passive_aggressive_loss: ClassVar[str]
    _schedule_with_eta0: ClassVar[str]  # With an `eta0`, "auto" stands for this.

    loss: str = "hinge"
    _: KW_ONLY
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float | None = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    shuffle: bool = True
    epsilon: float = 0.1
    learning_rate: str = "auto"
    eta0: float | None = None
    power_t: float = 0.5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    warm_start: bool = False
    average: bool | int | str = "auto"
    strategy: str = "auto"
    batch_size: int | None = None
    elasticity: float = 0.8
    communication_period: int | None = None
    waitall_period: int | None = 25
    callback: Callable[[Any], object] | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def _schedule_name(self) -> str:
        is_named = self.learning_rate == "auto" and self.eta0 is not None
        return self._schedule_with_eta0 if is_named else self.learning_rate

    @property
    def _implied_parameters(self) -> dict[str, Any]:
        return {"eta0": _ETA0} if self.eta0 is None and self.learning_rate != "auto" else {}

    def _hyperparameters(self, batch_size: int) -> Hyperparameters:
        rate, delay, power = self._schedule(batch_size)
        penalty = penalty_of(self.penalty, float(self.alpha), self.l1_ratio)
        average_from = NEVER if self.average == "auto" else min(int(self.average) or NEVER, NEVER)
        return Hyperparameters(
            LOSSES[self.loss],
            float(self.epsilon),
            rate,
            delay,
            power,
            l2=penalty.l2,
            l1=penalty.l1,
            intercept_gain=float(self.fit_intercept),
            batch_size=batch_size,
            average_from=average_from,
            passive_aggressive=_PA_VARIANTS.get(self.learning_rate, 0),
        )

    def _schedule(self, batch_size: int) -> tuple[float, float, float]:
        """The terms of the learning rate at step t, `rate / (t + delay) ** power`."""
        name, eta0 = self._schedule_name(), _ETA0 if self.eta0 is None else float(self.eta0)
        if name == "auto":
            return 0.0, 0.0, 0.0  # `Automatic` takes them from the data.
        if eta0 == 0 and name != "optimal":
            raise ValueError(f"eta0 must be > 0 with learning_rate={name!r}.")
        if name in _PA_VARIANTS and self.loss != self._passive_aggressive_loss:
            raise ValueError(
                f"learning_rate={name!r} only works with "
                f"loss={self._passive_aggressive_loss!r}, not {self.loss!r}."
            )
        if name in ("constant", "adaptive", *_PA_VARIANTS):
            return eta0, 0.0, 0.0
        if name == "invscaling":
            power = float(self.power_t)
            if self.batch_size is None:  # In a batch of our choosing, a row keeps its own rate.
                eta0 *= batch_size ** (1 - power)
            return eta0, 0.0, power
        if (alpha := float(self.alpha)) == 0:
            raise ValueError("alpha must be > 0: learning_rate='optimal' divides by it.")
        return 1 / alpha, alpha**-0.75 - 1, 1.0  # The first rate of "optimal" is alpha**-0.25.
