"""The family's cost estimates, in nanoseconds of one core.

`bench/rvm_costs.py` measures the constants again. They only order and divide work, so an error of
a factor of two does little harm.
"""

NS_PER_KERNEL_VALUE = 4.0
NS_PER_MULTIPLY_ADD = 0.0625  # inside a matrix product
NS_PER_SQUARED_ROW = 100.0  # of a problem under the sequential solver
NS_PER_CUBED_ROW = 0.4  # of a problem under re-estimation
MIN_THREADED_NS = 2.5e7  # on a shorter problem, more threads cost more than they bring
THREAD_EFFICIENCY = 0.4  # what a problem's second thread adds, as a fraction of a second task
_NS_PER_WORK = 0.5  # the runtime counts work in multiply-adds on data that streams from memory
_QUADRATIC_ROWS = 2048  # beyond these, the sequential solver's time is in proportion to the rows


def kernel_values_ns(count: int, n_features: int) -> float:
    return count * (NS_PER_KERNEL_VALUE + n_features * NS_PER_MULTIPLY_ADD)


def sequential_ns(n_rows: int) -> float:
    return NS_PER_SQUARED_ROW * n_rows * min(n_rows, _QUADRATIC_ROWS)


def reestimation_ns(n_rows: int) -> float:
    return NS_PER_CUBED_ROW * n_rows**3


def as_work(nanoseconds: float) -> float:
    """In the unit by which a `Team` cuts rows."""
    return nanoseconds / _NS_PER_WORK
