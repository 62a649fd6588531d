from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

PART_WORK: int
MIN_PART_LENGTH: int

class Workers:
    def __init__(self, divide: Callable[..., Any] | None, check: Callable[[], None]) -> None: ...
    def matmul_transposed(self, left: _Array, right: _Array, out: _Array) -> None: ...

class Solver:
    functions: _Array
    alpha: _Array
    weights: _Array
    outputs: _Array
    covariance: _Array
    precision: float
    log_evidence: float
    def __init__(
        self, target: _Array, row_weights: _Array, precision: float, workers: Workers
    ) -> None: ...
    def start_at(self, basis: _Array, alpha: _Array, weights: _Array, tolerance: float) -> None: ...
    def refine(self, tolerance: float) -> None: ...
    def reestimate(
        self, basis: _Array, n_sampled: int, max_iter: int, tol: float
    ) -> tuple[int, bool]: ...
    def maximise(
        self, candidates: _Array, active: _Array, max_size: int, max_iter: int, tol: float
    ) -> tuple[int, bool]: ...

def cholesky(gram: _Array, ridge: _Array) -> None: ...
def invert_lower(factor: _Array) -> None: ...
