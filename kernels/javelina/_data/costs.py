"""The unit of every family's `_costs` module, and the costs that they share.

The unit is a nanosecond of one core. Estimates choose a method and divide its work, so only their
ratios matter. `python -m bench.costs` measures them again.
"""

LONGEST_CALL = 10e6  # A longer call of a kernel would delay Ctrl-C.
WORTH_THREADS = 500_000.0  # A shorter job is over before a second thread has helped.
_WORK_PER_NANOSECOND = 2


def as_work(nanoseconds: float) -> float:
    """A cost as a `Team` counts it: in multiply-adds on data that streams from memory."""
    return nanoseconds * _WORK_PER_NANOSECOND
