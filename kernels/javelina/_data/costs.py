"""The unit of every family's `_costs` module is a nanosecond of one core."""

_WORK_PER_NANOSECOND = 2


def as_work(nanoseconds: float) -> float:
    """A cost as a `Team` counts it: in multiply-adds on data that streams from memory."""
    return nanoseconds * _WORK_PER_NANOSECOND
