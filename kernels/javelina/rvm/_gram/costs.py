"""The family's cost estimates, in nanoseconds of one core.

`bench/rvm_costs.py` measures the constants again. They only order and divide work, so an error of
a factor of two does little harm.
"""

NS_PER_KERNEL_VALUE = 4.0
NS_PER_MULTIPLY_ADD = 0.0625  # This is the rate inside a matrix product.
NS_PER_SQUARED_ROW = 100.0  # The sequential solver's time follows the square of the rows.
NS_PER_CUBED_ROW = 0.4  # Re-estimation's time follows their cube.
MIN_THREADED_NS = 2.5e7  # On a shorter problem, more threads cost more than they bring.
THREAD_EFFICIENCY = 0.4  # A problem's second thread brings this part of what a second task would.
_NS_PER_WORK = 0.5  # A team counts work in multiply-adds on data that streams from memory.
_QUADRATIC_ROWS = 2048  # Beyond these, the sequential solver's time is in proportion to the rows.


def kernel_values_work(count: int, n_features: int) -> float:
    return count * (NS_PER_KERNEL_VALUE + n_features * NS_PER_MULTIPLY_ADD) / _NS_PER_WORK


def sequential_ns(n_rows: int) -> float:
    return NS_PER_SQUARED_ROW * n_rows * min(n_rows, _QUADRATIC_ROWS)


def reestimation_ns(n_rows: int) -> float:
    return NS_PER_CUBED_ROW * n_rows**3
