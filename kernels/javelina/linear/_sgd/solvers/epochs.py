"""SGD's outer loop: epochs, stopping and history. How an epoch is run is up to a `Strategy`.

For each problem it minimises, over the weights w and the intercept b,

    1 / n * sum_i weight_i * loss(y_i, w . x_i + b) + l2 / 2 * ||w||_2**2 + l1 * ||w||_1.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from javelina.linear._sgd.kernels import optimizer_state as opt
from javelina.linear._sgd.kernels.factored_penalty import factored_penalty, shrink
from javelina.linear._sgd.solvers.run import Descent, Run, Strategy
from javelina.runtime.parallel.progress import progress
from javelina.runtime.parallel.shards import Shards
from javelina.runtime.parallel.team import stop_if_cancelled

_TAIL = 0.5  # `average="auto"` takes the mean of this part of an epoch.
_RECENCY = 4  # The first part p of the steps has p to this power of the weight.
_AVERAGE_FROM = opt.Hyperparameters._fields.index("average_from")
# Both are as in scikit-learn's `learning_rate="adaptive"`.
_ADAPTIVE_DIVISOR = 5
_MIN_ADAPTIVE_RATE = 1e-6


class EpochSettings(NamedTuple):
    max_iter: int
    tol: float | None
    patience: int
    early_stopping: bool
    adaptive: bool
    average_tail: bool
    is_automatic: bool  # The schedule then comes from the data.
    verbose: int
    loss_limit: float = math.inf  # A mean loss above it is a divergence.
    first_epoch: int = 0


def solve(
    shards: Shards,
    runs: list[Run],
    strategy: Strategy,
    settings: EpochSettings,
    validation_loss: Callable[[Run], float] | None,
    should_stop: Callable[[Descent], object] | None,
) -> Descent:
    descent = shards.resume(Descent(runs))
    runs, active = descent.runs, [run for run in descent.runs if run.is_active]
    with progress(settings.max_iter, "epochs", settings.verbose) as advance:
        while not descent.is_stopped and (epoch := len(descent.objectives)) < settings.max_iter:
            stop_if_cancelled()
            for run in active:
                _begin_epoch(run, strategy.n_steps, settings)
            strategy.epoch(active, settings.first_epoch + epoch)
            for run in active:
                end_epoch(run, strategy.n_rows, strategy.n_steps, epoch, settings)
                if validation_loss is not None:
                    run.validation_loss = validation_loss(run)
                _check_convergence(run, settings)
            active = [run for run in active if run.is_active]
            descent.objectives.append(sum([run.objective for run in runs]) / len(runs))
            if validation_loss is not None:
                descent.validation_losses.append(sum(r.validation_loss for r in runs) / len(runs))
            is_asked = should_stop is not None and bool(should_stop(descent))
            descent.is_stopped = is_asked or not active
            shards.checkpoint(descent)
            advance()
    for run in runs:
        if run.best_model is not None:
            run.coef, run.intercept = run.best_model
    return descent


def _kept(step: float, n_steps: int) -> float:
    """The weight of all earlier steps, beside the `n_steps` that lead up to `step`."""
    return max(0.0, 1 - n_steps / (step - 1)) ** _RECENCY


def forget_l1(run: Run, n_steps: int, settings: EpochSettings) -> None:
    """The first rates are large, and what a zero did not pay of them would hold it for ever."""
    if settings.is_automatic and run.hyper.l1:
        run.forget_penalties(_kept(run.state[opt.STEP] + n_steps, n_steps))


def _begin_epoch(run: Run, n_steps: int, settings: EpochSettings) -> None:
    state, step = run.state, int(run.state.item(opt.STEP))
    state[opt.LOSS_SUM] = 0.0
    forget_l1(run, n_steps, settings)
    if settings.average_tail:
        state[opt.N_AVERAGED] = state[opt.INTERCEPT_SUM] = 0.0
        run.weight_sums.fill(0.0)
        first = step + int(n_steps * (1 - _TAIL))
        if settings.first_epoch:  # A stream meets its rows once, so all of a later batch counts.
            first = int(max(step, (step + n_steps) * (1 - _TAIL)))
        hyper: Any = run.hyper  # `_replace` would be a tenth of a small epoch.
        run.hyper = hyper._make((*hyper[:_AVERAGE_FROM], first, *hyper[_AVERAGE_FROM + 1 :]))


def end_epoch(run: Run, n_rows: int, n_steps: int, epoch: int, settings: EpochSettings) -> None:
    hyper, keep_zeros = run.hyper, settings.average_tail and run.hyper.l1 > 0
    if run.has_oblique_l1():
        shrink(hyper.factor, 0.0, False, run.buffers, run.state)
        keep_zeros = False
    state = run.state.tolist()
    is_blended = settings.average_tail and settings.is_automatic
    kept = _kept(state[opt.STEP], n_steps) if is_blended else 0.0
    model = run.buffers, run.weight_sums, run.state
    penalty = opt.finish_epoch(hyper, *model, keep_zeros, kept, run.coef)
    if len(hyper.factor):
        penalty = factored_penalty(hyper, run.coef)
    n_averaged = state[opt.N_AVERAGED]
    intercept = state[opt.INTERCEPT_SUM] / n_averaged if n_averaged else state[opt.INTERCEPT]
    run.intercept = intercept + kept * (run.intercept - intercept)
    loss = state[opt.LOSS_SUM] / n_rows
    run.objective = loss + penalty
    if loss > settings.loss_limit or not math.isfinite(run.objective + run.intercept):
        raise ValueError(
            f"SGD diverged in epoch {epoch + 1}: the learning rate is too large for the scale of "
            "the data. Standardise X (and a real y), lower eta0, or choose a learning_rate that "
            "decays."
        )


def _check_convergence(run: Run, settings: EpochSettings) -> None:
    """Keep the best model, and stop or slow a run that has stalled."""
    loss = run.validation_loss if settings.early_stopping else run.objective
    has_stalled = settings.tol is not None and loss > run.best_loss - settings.tol
    run.n_stalls = run.n_stalls + 1 if has_stalled else 0
    if loss < run.best_loss:
        run.best_loss = loss
        if settings.early_stopping:
            run.best_model = run.coef.copy(), run.intercept
    if run.n_stalls >= settings.patience:
        if settings.adaptive and run.hyper.rate > _MIN_ADAPTIVE_RATE:
            rate = min(run.hyper.rate, run.hyper.max_rate) / _ADAPTIVE_DIVISOR
            run.hyper = run.hyper._replace(rate=rate)
            run.is_rate_lowered = True
            run.n_stalls = 0
        else:
            run.is_active = False
