"""`learning_rate="auto"`: the schedule and the coordinates, from the moments of the rows so far.

The rate at step t is gain / (t + delay), in the preconditioner's coordinates. That is Newton's
method averaged over the rows, if 1 / gain is the loss's curvature. Too large a gain only adds
noise, which averaging removes, so it is set for a nearly flat loss. In a column that the penalty
dominates, the rate becomes Pegasos's 1 / (alpha * t). The delay keeps the first steps stable.

No step goes past the zero of its row's linearised loss, so a wild row cannot throw the model off:
Asi and Duchi, "The Importance of Better Models in Stochastic Optimization".
"""

import math
from copy import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np

from javelina._data.classes import encode_classes
from javelina._data.fitted import require_array
from javelina._data.rows import Array, stored_entries
from javelina.linear import _preconditioner as pre
from javelina.linear._gradient import TRUNCATED
from javelina.linear._hinge_intercept import FAINT, settled_intercept
from javelina.linear._losses import HINGE, HUBER, PROPERTIES
from javelina.linear._moments import SAMPLE_ROWS, Moments, Sample, overlap, sample_of
from javelina.linear._narrowing import Narrowing
from javelina.linear._preconditioner import Preconditioner, serial_blas
from javelina.linear._sgd.kernels.optimizer_state import Hyperparameters
from javelina.linear._sgd.solvers.sorted_streams import Autocorrelation, model_from_moments
from javelina.linear._sharded import Hyperplane, Order, RowProblem, class_numbers
from javelina.runtime.compiler.jit import kernel
from javelina.runtime.memory import round_up
from javelina.runtime.parallel.shards import LocalShards, Shard, Shards
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES

_GAIN = 500.0  # It is divided by the loss's curvature at the start.
_QUADRATIC_GAIN = 10.0  # It serves where the curvature stays, and the columns are decorrelated.
_AMPLE, _MIN_DAMPING = 100, 0.05  # With fewer rows a column, the damping falls to this part of it.
_MAX_DECAY = 0.01  # One step on the penalty may shrink a weight by this part.
_SWEPT_PER_NONZERO = 4  # The steps on the penalty may visit so many weights for each nonzero.
_GROWTH = 3.0  # A column's weight is no longer trusted once its scale grows by this factor.
_FULL_EPOCH_STEPS = 64
_MAX_COPIED_ENTRIES = 1 << 21
_PLAN_ROWS = 32  # A stream's plan costs as much as so many dense rows.
_MAX_REACH = 256  # It serves at most so many rows for each that it has seen.
# From these autocorrelations on, descent is less accurate than a model from the moments.
_SORTED, _SORTED_AND_WIDE = 0.2, 0.5
_MOST_SORTED_ROWS = 1 << 16
_USUAL_TARGETS = 8.0  # A target counts as at most so many deviations from the mean.
_WIDE = 1024
_RARE, _RAREST = 0.25, 0.0025  # These are parts of the weight, outside the commonest class.


@kernel
def _follow_scales(
    summary: Array, damping: float, share: float, scales: Array, kept: Array
) -> bool:
    """Update the scales at which the weights were learnt, by a batch that is `share` of all rows.

    A weight that was learnt while its column seemed much smaller must shrink about the old mean:
    Ross, Mineiro and Langford, "Normalized Online Learning". `kept` gets the factors, and the
    result says whether any is below 1.
    """
    has_grown = False
    for column in range(len(scales)):
        frequency, earlier = summary[0, column], scales[column]
        present = math.sqrt(summary[2, column] / frequency + damping) if frequency else 0.0
        is_reset = present > _GROWTH * earlier
        # The weights catch up with a slow change by themselves.
        scales[column] = present if is_reset else earlier + (present - earlier) * share
        kept[column] = earlier / present if is_reset & (earlier > 0) else 1.0
        has_grown |= kept[column] < 1
    return has_grown


def _balance_of(sample: Sample) -> float:
    """1, unless the classes beside the commonest are rare."""
    sums = np.bincount(encode_classes(sample.y)[1], sample.weights).tolist()
    return min(_RARE, max(_RAREST, 1 - max(sums) / sum(sums))) / _RARE if sums else 1.0


class Automatic:
    """`earlier` is a stream's `stored` state, empty at its start. It is None in `fit`."""

    def __init__(
        self,
        shards: Shards,
        hyper: Hyperparameters,
        problems: list[RowProblem],
        narrowing: Narrowing,
        earlier: dict[str, Any] | None,
    ) -> None:
        self._problems, self._is_stream, self._asked = problems, earlier is not None, hyper
        self._targets = Moments(**earlier["targets"]) if earlier and earlier["targets"] else None
        self.autocorrelation: Autocorrelation | None = None
        if earlier is None:  # A wide table's product with T would cost too much in every epoch.
            sample, n_rows = self._sample_targets(shards), shards.n_rows
            is_copied = n_rows * narrowing.width <= _MAX_COPIED_ENTRIES
            self._moments = pre.moments_of(sample, n_rows, narrowing.width, may_be_wide=is_copied)
        else:
            before, scales, so_far = _restored(earlier, narrowing, problems)
            self._moments = before
            sample = self._add(shards, so_far and so_far.added(cast(Shard, shards.own()), problems))
        self.first_intercept, spread = 0.0, 1.0
        if is_regression := self._targets is not None:
            _, mean, variance = self._targets.summary[:, 0].tolist()
            self.first_intercept = mean * hyper.intercept_gain
            spread = math.hypot(math.sqrt(variance), mean - self.first_intercept) or 1.0

        self._spread, properties = spread, PROPERTIES[hyper.loss]
        is_quadratic = properties.has_unbounded_gradient
        slope = math.inf if is_quadratic else (hyper.loss == HUBER and hyper.epsilon) or 1.0
        self._mean_weight = self._moments.weight / self._moments.n_rows or 1
        curvature = self._mean_weight * min(properties.max_hessian, slope / spread)
        is_steady = is_quadratic and self._targets and self._moments.scatter is not None
        scarcity = (
            0 if self._is_stream else pre.scarcity_of(self._moments, is_regression=is_regression)
        )
        # Where one class is nearly all, the loss is small and few rows bend it.
        self.balance = balance = 1.0 if is_regression or self._is_stream else _balance_of(sample)
        gain = (_QUADRATIC_GAIN if is_steady and not scarcity else _GAIN) / curvature / balance**0.5
        self._loss_unit, self._damping = curvature * spread**2 * balance, gain * hyper.l2
        self._set_schedule(hyper, sample, gain, curvature, scarcity)

        self.entry = self.preconditioner  # It takes the model so far to the solver's coordinates.
        if not self._is_stream and self.preconditioner is None and narrowing.width > _WIDE:
            self._moments = Moments.empty(0)  # They would dwarf the model, and help no stream.
        summary, n_seen = self._moments.summary, self._moments.n_rows
        kept = np.empty(summary.shape[1])
        self._scales = np.array(scales, float) if earlier else np.zeros_like(kept)
        self._n_planned, share = n_seen, 1 - (earlier or {}).get("n_planned", 0) / (n_seen or 1)
        if _follow_scales(summary, self._damping, share, self._scales, kept):
            own = self.entry or Preconditioner(np.zeros_like(kept), np.ones_like(kept))
            centre = kept * own.centre + (1 - kept) * before.summary[1] * hyper.intercept_gain
            self.entry = Preconditioner(centre, (own.factor.T / kept).T)

    def _sample_targets(self, shards: Shards, size: int = SAMPLE_ROWS) -> Sample:
        """Draw a sample of the rows, and add a real target to its moments."""
        sample = sample_of(shards, size)
        if self._problems[0].positive is None:
            column = sample._replace(X=sample.y[:, None], rows=np.arange(len(sample.y)))
            self._targets = (self._targets or Moments.empty(1)).added(column, shards.n_rows)
        return sample.class_weighted(self._problems[0]) if len(self._problems) == 1 else sample

    def _add(self, shards: Shards, autocorrelation: Autocorrelation | None) -> Sample:
        """Add a stream's rows to its moments. A sorted one's model rests on them, so all count."""
        self.autocorrelation = autocorrelation
        size = _MOST_SORTED_ROWS if self.is_sorted(autocorrelation) else SAMPLE_ROWS
        sample = self._sample_targets(shards, size)
        if self._targets is None:
            numbers = class_numbers(sample.y, self._problems)
            self._moments = self._moments.added(sample, shards.n_rows, numbers)
        else:
            _, mean, variance = self._targets.summary[:, 0]
            reach = _USUAL_TARGETS * math.sqrt(variance)
            sample = sample._replace(y=np.clip(sample.y, mean - reach, mean + reach))
            self._moments = self._moments.added(sample, shards.n_rows)
        self._latest = sample
        return sample

    def is_sorted(self, autocorrelation: Autocorrelation | None) -> bool:
        least = _SORTED if self._moments.scatter is not None else _SORTED_AND_WIDE
        return autocorrelation is not None and autocorrelation.exceeds(least)

    def extended(self, shards: Shards, autocorrelation: Autocorrelation | None) -> "Automatic":
        """The same schedule, with further rows in its moments."""
        extended = copy(self)
        with serial_blas(shards):
            extended._add(shards, autocorrelation)
        return extended

    def _set_schedule(
        self, hyper: Hyperparameters, sample: Sample, gain: float, curvature: float, scarcity: float
    ) -> None:
        moments, properties = self._moments, PROPERTIES[hyper.loss]
        damping, is_centred = self._damping, bool(hyper.intercept_gain)
        if moments.scatter is not None and not self._is_stream:
            # A fit on few rows ends before its rate falls, so faint columns need longer steps.
            damping *= min(1.0, max(_MIN_DAMPING, moments.n_rows / len(moments.scatter) / _AMPLE))
        found = pre.preconditioner_of(
            moments, damping, scarcity, is_centred=is_centred, is_stream=self._is_stream
        )
        # A stream's ledger of L1 penalties must keep its unit from batch to batch.
        uniform = None if hyper.l1 and self._is_stream else found.uniform
        self.preconditioner = None if uniform else found
        unit, squared_norm = uniform or (1.0, found.squared_norm)
        is_cornered = hyper.loss == HINGE and hyper.intercept_gain and squared_norm < FAINT
        self._faint_rows = sample if is_cornered and not self._is_stream else None
        # Faint features move the scores so little that a lively intercept would drown them.
        intercept_norm = min(1.0, max(squared_norm, FAINT))
        batch_norm = (squared_norm + intercept_norm) / hyper.batch_size
        if hyper.batch_size > 1:  # A batch's mean step is as long as its rows are alike.
            batch_norm += intercept_norm
            if uniform or moments.scatter is None:
                few = pre.few_rows(sample)
                rows = sample.X[few] if uniform else found.transformed(sample.X, few)
                batch_norm += unit * overlap(rows)
        self._stable_rate = unit / (curvature * batch_norm)
        # A wide model's plan costs as much as many sparse rows do.
        affordable = _PLAN_ROWS * (moments.summary.shape[1] / (1 + moments.summary[0].sum()) - 1)
        self._n_served = min(max(moments.n_rows, affordable), _MAX_REACH * moments.n_rows)
        self._usual_norm = (squared_norm + 1) / unit
        self._hyper = hyper._replace(
            rate=gain * unit,
            delay=gain * curvature * batch_norm,
            power=1.0,
            intercept_gain=hyper.intercept_gain * intercept_norm / unit,
            curvature=properties.max_hessian if properties.has_unbounded_gradient else 0.0,
            passive_aggressive=TRUNCATED,
        )
        if not uniform and (hyper.l1 or hyper.l2):
            self._hyper = _with_factored_penalty(self._hyper, found.factor, moments)

    def adapted(self, hyper: Hyperparameters, problem: RowProblem) -> tuple[Hyperparameters, float]:
        """As `Scale.adapted`. All problems have the same."""
        return self._hyper, self._stable_rate

    def room_for(self, batch: Shard) -> float:
        """The part of a stream's schedule that a transformed batch would use up."""
        values = batch.X.ravel() if isinstance(batch.X, np.ndarray) else batch.X.data
        size = np.einsum("i,i", values, values) / self._usual_norm
        if self._targets is not None:
            size = max(size, np.square((batch.y - self.first_intercept) / self._spread).sum())
        if batch.sample_weight is not None:
            size *= batch.sample_weight.mean()
        return float(max(size / self._mean_weight / _GROWTH, len(batch.y)) / self._n_served)

    def settled(self, models: list[Hyperplane]) -> list[Hyperplane]:
        """The fitted models, which differ from the descent's where that cannot find them."""
        moments, problems, asked = self._moments, self._problems, self._asked
        if self.is_sorted(self.autocorrelation) and moments.weight:
            variance = self._targets.summary[2, 0] if self._targets else 0.0
            with serial_blas(LocalShards(Shard(self._latest.X), Team(1))):
                return model_from_moments(moments, self._latest, problems, variance, asked)
        if (sample := self._faint_rows) is None:
            return models
        # The sample of a single problem holds its class weights already.
        samples = [sample.class_weighted(one) for one in problems] if len(models) > 1 else [sample]
        pairs = zip(samples, models, strict=True)
        return [one._replace(intercept=settled_intercept(own, *one, 0.0)) for own, one in pairs]

    def tol_unit(self, n_steps: int) -> float:
        """`tol` is in the loss's own unit, and an epoch of few steps is asked for less."""
        return self._loss_unit * math.sqrt(min(1.0, n_steps / _FULL_EPOCH_STEPS))

    def preconditioned(self, shards: Shards, order: Order) -> Shards:
        """Transform a small table once. Other rows are left to `order`, so they need no copy."""
        if self.preconditioner is None:
            return shards
        if (local := shards.local()) is not None:
            shard, team = local
            is_joint = self.preconditioner.factor.ndim == 2
            entries = math.prod(shard.X.shape) if is_joint else stored_entries(shard.X)
            if entries <= _MAX_COPIED_ENTRIES:
                return LocalShards(replace(shard, X=self.preconditioner.transformed(shard.X)), team)
        order.transform = self.preconditioner.transformed
        return shards

    def stored(self, narrowing: Narrowing) -> dict[str, Any]:
        """What `partial_fit` goes on from. `fit` leaves out the covariance, for its size."""
        if not self._moments.n_rows:
            return {}
        features = self._moments.stored()
        features["nonzeros"] = narrowing.trimmed(self._moments.nonzeros)
        if (products := self._moments.products) is not None and narrowing.columns is not None:
            features["products"] = np.hstack([narrowing.trimmed(products), products[:, -1:]])
        return {
            "features": features if self._is_stream else features | {"scatter": None},
            "targets": self._targets and self._targets.stored(),
            "autocorrelation": self.autocorrelation and self.autocorrelation._asdict(),
            "scales": narrowing.trimmed(self._scales),
            "n_planned": self._n_planned,
            "columns": narrowing.columns,
        }


def check_stored(stored: dict[str, Any], width: int) -> None:
    if (columns := stored["columns"]) is not None:
        width = len(require_array(columns, "the columns in use", (None,), below=width))
    require_array(stored["scales"], "the columns' scales", (width,), (np.float64,))
    for moments, size in (stored["features"], width), (stored["targets"], 1):
        if moments is not None:
            require_array(moments["nonzeros"], "the moments", (3, size), (np.float64,))
            if moments["scatter"] is not None:
                require_array(moments["scatter"], "the covariance", (size, size), (np.float64,))


def _restored(
    earlier: dict[str, Any], narrowing: Narrowing, problems: list[RowProblem]
) -> tuple[Moments, Any, Autocorrelation | None]:
    """A stream's moments, scales and autocorrelation, on the columns now in use."""
    n_targets = 1 if problems[0].positive is None else max(2, len(problems))
    if not earlier:
        size = narrowing.size or narrowing.width
        moments = Moments.empty(size, is_joint=narrowing.width <= pre.MAX_JOINT_STREAM)
        moments.products = np.zeros((n_targets, size + 1))
        return moments, None, Autocorrelation(np.empty(0, np.int64), np.zeros(n_targets))
    check_stored(earlier, narrowing.width)  # Kernels trust the width, which a caller may change.
    narrowed, moments = narrowing.narrower(earlier["columns"]), Moments(**earlier["features"])
    moments.nonzeros = np.require(narrowed(moments.nonzeros), float, ["C", "W"])
    if moments.products is None:  # The stream goes on from `fit`.
        return moments, narrowed(earlier["scales"]), None
    shape = n_targets, len(earlier["scales"]) + 1
    products = require_array(moments.products, "the targets' moments", shape)
    if narrowing.columns is not None or earlier["columns"] is not None:
        moments.products = np.hstack([narrowed(products[:, :-1]), products[:, -1:]])
    return moments, narrowed(earlier["scales"]), Autocorrelation(**earlier["autocorrelation"])


def _with_factored_penalty(
    hyper: Hyperparameters, factor: Array, moments: Moments
) -> Hyperparameters:
    """The penalty's step touches every weight, so it is rare enough to keep a row O(nonzeros)."""
    n_features = len(factor)
    rows = factor.reshape(-1, n_features)
    padded = np.full((len(rows), round_up(n_features, LANES)), float(len(rows) == 1))
    padded[:, :n_features] = rows
    sparse_period = n_features / (1 + moments.summary[0].sum()) / _SWEPT_PER_NONZERO
    period = n_features if len(rows) > 1 else sparse_period
    period = math.ceil(max(period / hyper.batch_size, _MAX_DECAY * hyper.delay))
    return hyper._replace(l2=0.0, factor=padded, factored_l2=hyper.l2, penalty_period=period)
