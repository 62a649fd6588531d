"""The arithmetic of `Sums`: adding batches and shards, and taking groups and folds away."""

import numpy as np

from javelina._data.rows import Array
from javelina.bayes._group_sums import Sums, far_from_zero

_ROUNDING = 1e-13  # This is the relative error of a long float64 sum.
_MIN_REMAINDER = 1e-3  # A subtraction that leaves this part loses three digits at most.


def beyond_rounding(difference: Array, scale: Array) -> Array:
    """Zero what a subtraction from `scale` leaves by rounding alone.

    Smoothing is so slight that noise in place of a zero variance or count would change scores.
    """
    difference[difference <= _ROUNDING * scale] = 0
    return difference


def _moments_about(sums: Sums, shift: Array) -> Array:
    """The moments about another shift."""
    move = sums.shift - shift
    if not move.any():
        return sums.moments
    weight, first, second = sums.counts[:, :1], sums.moments[:, 0], sums.moments[:, 1]
    outer = second + weight * move**2
    return np.stack([first + weight * move, beyond_rounding(outer + 2 * move * first, outer)], 1)


def _common_shift(left: Sums, right: Sums) -> Array:
    weight = left.counts[0, 0] + right.counts[0, 0]
    if weight == 0 or np.array_equal(left.shift, right.shift):
        return left.shift
    zero = np.zeros_like(left.shift)
    totals = [Sums(part.counts[:1], part.moments[:1], part.shift) for part in (left, right)]
    about_zero = _moments_about(totals[0], zero) + _moments_about(totals[1], zero)
    mean, mean_square = about_zero[0] / weight
    nearer = np.where(abs(left.shift - mean) <= abs(right.shift - mean), left.shift, right.shift)
    return np.where(far_from_zero(mean, mean_square), nearer, 0.0)


def add_sums(left: Sums, right: Sums) -> Sums:
    """The sums over both sets of rows. Only one of them may have groups of unknowns."""
    if len(left.counts) < len(right.counts):
        left, right = right, left
    with np.errstate(over="ignore", invalid="ignore"):
        shift = _common_shift(left, right)
        counts, moments = left.counts.copy(), _moments_about(left, shift).copy()
        counts[: len(right.counts)] += right.counts
        moments[: len(right.counts)] += _moments_about(right, shift)
    return Sums(counts, moments, shift)


def _remainder(whole: Sums, counts: Array, moments: Array) -> Sums:
    """`whole` without a part of it. Row counts are exact, so they tell which groups are empty."""
    counts, moments = np.maximum(whole.counts - counts, 0), whole.moments - moments
    beyond_rounding(moments[:, -1], whole.moments[:, -1])
    empty = (counts == 0).any(axis=1)
    counts[empty], moments[empty] = 0, 0
    moments[:, 0][moments[:, -1] == 0] = 0
    return Sums(counts, moments, whole.shift)


def subtract_sums(whole: Sums, part: Sums) -> Sums | None:
    """The sums over the other rows; None if `part` dwarfs them, so that they would be noise."""
    rest = _remainder(whole, part.counts, part.moments)
    precise = rest.moments[0, -1].max() >= _MIN_REMAINDER * whole.moments[0, -1].max()
    return rest if precise else None


def label_sides(sums: Sums, n_labels: int, first: int, last: int) -> tuple[Array, Array]:
    """The negatives' and the positives' weights (labels, 2) and moments, for a range of labels."""
    positives = slice(1 + first, 1 + last)
    counts, moments = sums.counts[positives], sums.moments[positives]
    if len(sums.counts) > 1 + n_labels:
        unknowns = slice(1 + n_labels + first, 1 + n_labels + last)
        counts, moments = counts + sums.counts[unknowns], moments + sums.moments[unknowns]
    negatives = _remainder(Sums(sums.counts[:1], sums.moments[:1], sums.shift), counts, moments)
    return (
        np.stack([negatives.counts[:, 0], sums.counts[positives, 0]], axis=1),
        np.stack([negatives.moments, sums.moments[positives]], axis=1),
    )


def among_classes(sums: Sums, own: Array, classes: Array) -> Sums:
    """Sums by the sorted classes `own`, with empty groups for the rest of `classes`."""
    if len(own) == len(classes):
        return sums
    groups = np.concatenate([[0], 1 + np.searchsorted(classes, own)])
    counts = np.zeros((1 + len(classes), 2))
    moments = np.zeros((1 + len(classes), *sums.moments.shape[1:]))
    counts[groups], moments[groups] = sums.counts, sums.moments
    return Sums(counts, moments, sums.shift)


def among_labels(sums: Sums, places: Array, n_labels: int) -> Sums:
    """Sums whose labels move to ascending `places` among more, which are absent from their rows."""
    kinds = np.arange((len(sums.counts) - 1) // len(places))  # Unknowns may follow the positives.
    own = np.add.outer(kinds * n_labels, places).ravel()
    return among_classes(sums, own, np.arange(len(kinds) * n_labels))


def add_class_sums(left: tuple[Array, Sums], right: tuple[Array, Sums]) -> tuple[Array, Sums]:
    """Merge two pairs of sorted classes and their sums."""
    classes = np.union1d(left[0], right[0])
    parts = [among_classes(sums, own, classes) for own, sums in (left, right)]
    return classes, add_sums(*parts)
