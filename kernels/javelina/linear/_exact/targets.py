"""The kinds of target, and the one place that knows how kernels hold them.

`Labels` are binary problems and `Values` real ones, each a lane of a block. `Classes` are one
multinomial problem, whose outputs are coupled. A kind `encode`s a group of its outputs as
`BlockTargets`, which kernels decode `across_lanes` for one row or `along_rows` for one lane.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from javelina._data.costs import as_work
from javelina._data.label_sets import LabelSets, class_sets
from javelina._data.rows import Array, read_only
from javelina.linear import _costs
from javelina.linear._losses import Loss, best_of_classes, derivatives
from javelina.linear._penalties import Regulariser
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline, kernel
from javelina.runtime.parallel.team import Team
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import prefetch, read, write

_KNOWN_SHIFT = 16
_NO_VALUES = read_only(np.empty((0, 1)))
_BITS = 1 << np.arange(LANES)
_LEAST_PRIOR = 1e-15  # A class without weight gets this part of the largest class's.

# It maps labels, and the (2, labels) cost of their negatives and positives, to class weights.
ClassFactors = Callable[[Array, Array], Array]


class BlockTargets(NamedTuple):
    """The targets of a block's rows, in their order."""

    codes: Array  # Each uint32 is a class number, or has bits for positive and then known lanes.
    costs: Array  # Each is C times the sample weight.
    factors: Array  # (2, lanes). They are the class weights of negatives and of positives.
    values: Array = _NO_VALUES  # (rows, lanes). It is empty unless the targets are real.
    n_classes: int = 0  # It is 0 unless the problem is multinomial.

    def sample(self, kept: Array, factor: float) -> "BlockTargets":
        """Some of the rows, with their costs times `factor`."""
        values = read_only(self.values[kept]) if len(self.values) else self.values
        costs = read_only(self.costs[kept] * factor)
        return self._replace(codes=self.codes[kept], costs=costs, values=values)

    def of_lane(self, lane: int) -> "BlockTargets":
        if self.n_classes or self.factors.shape[1] == 1:
            return self
        values = read_only(self.values[:, lane : lane + 1].copy())
        codes = self.codes >> lane & (1 | 1 << _KNOWN_SHIFT)
        return BlockTargets(codes, self.costs, self.factors[:, lane : lane + 1].copy(), values)

    def are_separated_by(self, scores: Array) -> bool:
        """Whether one problem's (outputs, rows) put every row that counts in its own class."""
        if self.n_classes:
            own = scores[self.codes, np.arange(len(self.codes))]
            return bool(((scores >= own).sum(axis=0) == 1).all())
        counts = (self.codes >> _KNOWN_SHIFT) * self.factors[self.codes & 1, 0] > 0
        is_right = np.where(self.codes & 1, scores[0] > 0, scores[0] < 0)
        return not len(self.values) and bool(is_right[counts].all())


class Constant(NamedTuple):
    """The model of no weights, from which a fit starts and by which it measures its gain."""

    intercept: Array  # (outputs,). It is about the best.
    loss: Array  # (lanes,). It is taken at the best free intercept.
    class_costs: Array  # (classes, lanes). Real targets count as two equal classes.
    is_solvable: Array  # (lanes,). It says whether there is an optimum to look for.
    spread: Array  # (lanes,). Real targets lie this far from the intercept, and classes have 1.


Encoded = tuple[BlockTargets, Constant]


def _lane_decoder(lanes: int) -> Any:
    @inline
    def decode(targets: BlockTargets, index: int, wanted: int, like: Array) -> tuple[Any, Any, Any]:
        """A row's targets and costs in the dtype of `like`, and the `wanted` lanes that know it."""
        code, factors = np.int64(read(targets.codes, index)), targets.factors
        positive, known = simd.to_mask(code, lanes), wanted & code >> _KNOWN_SHIFT
        cost = simd.where(positive, simd.load(factors, lanes, lanes), simd.load(factors, 0, lanes))
        cost = simd.cast(cost * read(targets.costs, index), like)
        cost = simd.where(simd.to_mask(known, lanes), cost, 0.0)
        target = simd.where(positive, simd.full(1, like, lanes), -1.0)
        if len(targets.values):
            target = simd.cast(simd.load(targets.values, index * lanes, lanes), like)
        return target, cost, known

    return decode


ACROSS_LANES = {lanes: _lane_decoder(lanes) for lanes in (1, LANES)}


@inline
def along_rows(targets: BlockTargets, lane: int, first: int, count: int) -> tuple[Any, Any]:
    """The targets and costs of up to 16 rows. A target is ±1, a class number or a real value."""
    codes = simd.cast(simd.load_first(targets.codes, first, count), np.int64)
    cost = simd.load_first(targets.costs, first, count)
    if targets.n_classes:
        return simd.cast(codes, np.float64), cost
    positive, known = codes & (1 << lane) != 0, codes & (1 << (lane + _KNOWN_SHIFT)) != 0
    cost = simd.where(positive, cost * targets.factors[1, lane], cost * targets.factors[0, lane])
    cost = simd.where(known, cost, 0.0)
    target = simd.where(positive, simd.full(1, np.float64), -1.0)
    if len(targets.values) and targets.values.shape[1] == 1:
        return simd.load_first(targets.values, first, count), cost
    for row in range(min(count, LANES) if len(targets.values) else 0):
        target = simd.where(simd.to_mask(1 << row), targets.values[first + row, lane], target)
    return target, cost


@inline
def class_of(targets: BlockTargets, index: int) -> tuple[int, float]:
    """A multinomial row's class number and cost."""
    return int(read(targets.codes, index)), read(targets.costs, index)


@inline
def prefetch_targets(targets: BlockTargets, index: int) -> None:
    prefetch(targets.codes, index)
    prefetch(targets.costs, index)


@inline
def block_of_batch(targets: BlockTargets, own: slice, factors: Array) -> BlockTargets:
    return BlockTargets(targets.codes[own], targets.costs[own], factors, targets.values[own], 0)


@inline
def _lane_bits(offsets: Array, labels: Array, row: int, bit_of_label: Array) -> int:
    if not len(labels):
        return 0
    # The first label is read without a branch: whether a row has one cannot be predicted.
    start, stop = read(offsets, row), read(offsets, row + 1)
    bits: int = read(bit_of_label, read(labels, min(start, len(labels) - 1))) * (start < stop)
    for position in range(start + 1, stop):
        bits |= read(bit_of_label, read(labels, position))
    return bits


@kernel
def label_codes(labels: LabelSets, bit_of_label: Array, used: int, rows: Array, out: Array) -> None:
    """`bit_of_label` is 1 << lane for the labels of the block, and `used` has all those bits."""
    for index, row in enumerate(rows):
        positive = _lane_bits(labels.positive_offsets, labels.positive_labels, row, bit_of_label)
        known = used & ~_lane_bits(labels.unknown_offsets, labels.unknown_labels, row, bit_of_label)
        write(out, index, positive | known << _KNOWN_SHIFT)


@kernel
def _class_totals(offsets: Array, codes: Array, costs: Array, out: Array) -> None:
    """Fill `out` (2, blocks, lanes) with the cost of each lane's negatives and positives."""
    _, n_blocks, lanes = out.shape
    for block in range(n_blocks):
        negatives = positives = zero = simd.full(0, np.float64)
        start, stop = offsets[block], offsets[block + 1]
        if lanes == 1:  # A vector holds sixteen rows, in place of sixteen lanes.
            for first in range(start, stop, LANES):
                bits = simd.load_first(codes, first, stop - first)
                cost = simd.load_first(costs, first, stop - first)
                negatives += simd.where(bits == 1 << _KNOWN_SHIFT, cost, zero)
                positives += simd.where(bits == 1 | 1 << _KNOWN_SHIFT, cost, zero)
            out[0, block, 0], out[1, block, 0] = simd.sum(negatives), simd.sum(positives)
            continue
        for position in range(start, stop):
            code, weight = np.int64(read(codes, position)), read(costs, position)
            known = code >> _KNOWN_SHIFT
            negatives += simd.where(simd.to_mask(known & ~code), weight, zero)
            positives += simd.where(simd.to_mask(known & code), weight, zero)
        simd.store(out, block * LANES, negatives)
        simd.store(out, (n_blocks + block) * LANES, positives)


@kernel
def _constant_loss(loss: Loss, targets: BlockTargets, lane: int, score: float) -> float:
    total, n_rows = simd.full(0, np.float64), len(targets.costs)
    for first in range(0, n_rows, LANES):
        target, cost = along_rows(targets, lane, first, n_rows - first)
        total += derivatives(loss.code, simd.full(score, np.float64), target, cost, loss.epsilon)[0]
    return simd.sum(total)  # type: ignore[no-any-return]


def _binary(
    codes: Array, costs: Array, factors: Array, totals: Array, loss: Loss, penalty: Regulariser
) -> Encoded:
    class_costs = totals * factors
    if penalty.has_free_intercept:
        is_solvable = np.minimum(class_costs[0], class_costs[1]) > 0
        padded = class_costs
        # With one class, a free intercept would run to infinity. It gets half a row of the other.
        if np.count_nonzero(is_solvable) < len(is_solvable):
            padded = class_costs + np.where(is_solvable, 0, costs.mean() / 2 if len(costs) else 1)
    else:
        is_solvable, padded = np.maximum(class_costs[0], class_costs[1]) > 0, class_costs + 1
    negatives, positives = padded[0], padded[1]
    if loss.properties.scores_are_log_odds:
        prior = np.log(positives) - np.log(negatives)
    else:
        prior = (positives - negatives) / (positives + negatives)
    least, spread = best_of_classes(loss, class_costs), np.ones(len(prior))
    constant = Constant(prior * penalty.fit_intercept, least, class_costs, is_solvable, spread)
    return BlockTargets(codes, costs, factors), constant


class Labels(NamedTuple):
    sets: LabelSets | Array  # A single label may be each row's 0 or 1.
    class_factors: ClassFactors | None = None
    masks: Array | None = None  # (labels, k). A label may use these of the last k columns.

    @property
    def n_outputs(self) -> int:
        return self.sets.n_labels if isinstance(self.sets, LabelSets) else 1

    def groups(self, lanes: int) -> list[Array]:
        """Labels of like frequency converge together, and leave out the same rows."""
        if not isinstance(self.sets, LabelSets) or (count := self.n_outputs) == 1:
            return [np.zeros(1, np.intp)]
        ranked = np.argsort(-np.bincount(self.sets.positive_labels, minlength=count), kind="stable")
        return [ranked[first : first + lanes] for first in range(0, count, lanes)]

    def encode(
        self, group: Array, lanes: int, rows: Array, costs: Array, loss: Loss, penalty: Regulariser
    ) -> Encoded:
        count, bit_of_label = len(group), np.zeros(self.n_outputs, np.int64)
        bit_of_label[group] = _BITS[:count]
        codes = np.empty(len(rows), np.uint32)

        def encode_rows(first: int, last: int) -> Array:
            totals, used = np.empty((2, 1, lanes)), (1 << count) - 1
            if isinstance(self.sets, LabelSets):
                label_codes(self.sets, bit_of_label, used, rows[first:last], codes[first:last])
            else:
                codes[first:last] = self.sets.take(rows[first:last]) | 1 << _KNOWN_SHIFT
            _class_totals(np.array([first, last]), codes, costs, totals)
            return totals[:, 0]

        with Team(None) as team:
            parts = team.map_rows(encode_rows, len(rows), as_work(_costs.CODED_ROW * len(rows)))
        totals, factors = sum(parts[1:], parts[0]), np.ones((2, lanes))
        if self.class_factors is not None:
            factors[:, :count] = self.class_factors(group, totals[:, :count])
        return _binary(codes, costs, factors, totals, loss, penalty)


class Classes(NamedTuple):
    """Their loss is the multinomial one, whatever the settings give for binary problems."""

    codes: Array
    n_outputs: int

    def groups(self, lanes: int) -> list[Array]:
        return [np.arange(self.n_outputs)]

    def encode(
        self, group: Array, lanes: int, rows: Array, costs: Array, loss: Loss, penalty: Regulariser
    ) -> Encoded:
        codes = self.codes[rows].astype(np.uint32)
        totals = np.bincount(codes, costs, self.n_outputs)
        log_prior = np.log(np.maximum(totals, _LEAST_PRIOR * totals.max()))
        prior = (log_prior - log_prior.mean()) * penalty.has_free_intercept
        least, ones = np.full(lanes, best_of_classes(loss, totals)), np.ones((2, lanes))
        constant = Constant(prior, least, totals[:, np.newaxis], np.ones(lanes, bool), ones[0])
        return BlockTargets(codes, costs, ones, n_classes=self.n_outputs), constant


class Values(NamedTuple):
    Y: Array  # (rows, outputs). All are finite.

    @property
    def n_outputs(self) -> int:
        return int(self.Y.shape[1])

    def groups(self, lanes: int) -> list[Array]:
        return np.split(np.arange(self.n_outputs), range(lanes, self.n_outputs, lanes))

    def encode(
        self, group: Array, lanes: int, rows: Array, costs: Array, loss: Loss, penalty: Regulariser
    ) -> Encoded:
        values, is_used = self.Y[:, group[0] : group[-1] + 1], np.arange(lanes) < len(group)
        if len(rows) != len(values) or not (rows[1:] > rows[:-1]).all():
            values = values.take(rows, axis=0)
        if len(group) < lanes:
            values = np.hstack([values, np.zeros((len(rows), lanes - len(group)))])
        values = read_only(np.ascontiguousarray(values, float))
        codes = np.empty(len(rows), np.uint32)
        targets = BlockTargets(codes, costs, np.ones((2, lanes)), values)
        best, used = np.zeros(lanes), values.T[: len(group)]
        best[is_used] = [loss.properties.best_constant(own, costs) for own in used]
        means = used.mean(axis=1)

        def measure(first: int, last: int) -> Array:
            """By lane: the constant's loss, the deviation, the cost, and whether targets differ."""
            own, sums = slice(first, last), np.zeros((4, lanes))
            codes[own] = (1 << len(group)) - 1 << _KNOWN_SHIFT
            part = BlockTargets(codes[own], costs[own], targets.factors, values[own])
            for lane, given in enumerate(used[:, own]):
                sums[0, lane] = _constant_loss(loss, part, lane, best[lane])
                sums[1, lane] = np.abs(given - means[lane]).sum()
                sums[2:, lane] = costs[own].sum(), (given != values[0, lane]).any()
            return sums

        with Team(None) as team:
            parts = team.map_rows(measure, len(rows), as_work(_costs.LOSS * used.size))
        least, deviation, total, differ = sum(parts[1:], parts[0])
        spread = np.where(differ, deviation / len(rows), np.abs(values[0]))
        halves, spread = np.stack([total, total]) / 2, np.where(spread, spread, 1)
        # A free intercept fits a constant target, and any gap would then be rounding.
        is_open = differ > 0 if penalty.has_free_intercept else is_used
        return targets, Constant(best * penalty.fit_intercept, least, halves, is_open, spread)


Targets = Labels | Classes | Values


class Batch(NamedTuple):
    """Blocks of binary problems on one matrix. Block `b` has `offsets[b]:offsets[b + 1]`."""

    offsets: Array  # int64
    rows: Array  # The int64 row numbers ascend within a block.
    codes: Array  # They are as in `BlockTargets`.

    @staticmethod
    def of_row_lists(y: Array, row_lists: list[Array]) -> "Batch":
        """A block of one lane for each list of rows. `y` is each row's 0 or 1."""
        offsets, rows = np.cumsum([0, *map(len, row_lists)]), np.concatenate(row_lists)
        return Batch(offsets, rows, y[rows].astype(np.uint32) | 1 << _KNOWN_SHIFT)

    @staticmethod
    def on_all_rows(n_rows: int, counts: Array, positives: Array, unknowns: Any = None) -> "Batch":
        """Blocks of 16 problems. One that has no positive is left out.

        `positives` lists `counts` rows for each problem in turn, and may repeat one. `unknowns` is
        a list of problems and one of rows.
        """
        blocks, lanes = np.divmod(np.arange(len(counts)), LANES)
        starts, bits = blocks * n_rows, _BITS[lanes].astype(np.uint32)
        known = np.add.reduceat(bits * (counts > 0), np.flatnonzero(lanes == 0), dtype=np.uint32)
        codes = (known << _KNOWN_SHIFT).repeat(n_rows)
        np.bitwise_or.at(codes, starts.repeat(counts) + positives, bits.repeat(counts))
        if unknowns is not None:
            problems, rows = unknowns
            np.bitwise_and.at(codes, starts[problems] + rows, ~(bits[problems] << _KNOWN_SHIFT))
        offsets = np.arange(len(known) + 1) * n_rows
        return Batch(offsets, np.tile(np.arange(n_rows), len(known)), codes)

    def of_block(self, block: int) -> "Batch":
        first, last = self.offsets[block : block + 2]
        return Batch(np.array([0, last - first]), self.rows[first:last], self.codes[first:last])

    def encode(
        self, lanes: int, costs: Array, weigh: ClassFactors | None, loss: Loss, penalty: Regulariser
    ) -> Encoded:
        """With the lanes of all blocks side by side, which is also how `weigh` numbers them."""
        by_block = np.empty((2, len(self.offsets) - 1, lanes))
        _class_totals(self.offsets, self.codes, costs, by_block)
        totals = by_block.reshape(2, -1)
        factors = weigh(np.arange(totals.shape[1]), totals) if weigh else np.ones_like(totals)
        return _binary(self.codes, costs, factors, totals, loss, penalty)

    def alone(self, block: int, n_rows: int) -> tuple[Array, Array, LabelSets]:
        """A block's rows, the lanes that know any of them, and those lanes' labels."""
        _, rows, codes = self.of_block(block)
        known = codes >> _KNOWN_SHIFT
        lanes = np.flatnonzero(np.bitwise_or.reduce(known) >> np.arange(LANES) & 1)

        def listed(bits: Array) -> tuple[Array, Array]:
            place, lane = np.nonzero(bits[:, np.newaxis] >> lanes.astype(np.uint32) & 1)
            offsets = np.cumsum(np.bincount(rows[place] + 1, minlength=n_rows + 1))
            return read_only(offsets), read_only(lane.astype(np.int32))

        return rows, lanes, LabelSets(*listed(codes & known), *listed(~known), len(lanes))


def class_labels(codes: Array, n_classes: int) -> LabelSets | Array:
    """A label a class; for two classes, only the second one's."""
    return class_sets(codes, n_classes) if n_classes > 2 else codes
