import numpy as np
import pytest

from bench.workloads.sgd import higgs_shape, rcv1_shape
from javelina._data.random import shuffled
from javelina._data.rows import as_rows, read_only
from javelina.linear._gradient import RowLoss, RowTargets, squared_norms, sum_gradient
from javelina.linear._losses import HINGE, LOGISTIC
from javelina.linear._pegasos.kernels import hinge_sums
from javelina.linear._sgd.kernels import exchange, optimizer_state, updates
from javelina.linear._sgd.kernels.optimizer_state import Hyperparameters, new_state
from javelina.runtime.memory import aligned_zeros, round_up
from javelina.runtime.simd import LANES

N_ROWS = 50_000
HYPER = Hyperparameters(HINGE, rate=1e4, delay=1e3, power=1.0, l2=1e-4, intercept_gain=1.0)


class Case:
    def __init__(self, X, y):
        self.X, self.targets = as_rows(X), RowTargets(read_only(y.astype(np.int32)))
        self.rows, self.width = shuffled(N_ROWS, 0, 0, 0, N_ROWS), round_up(X.shape[1], LANES)

    def state(self):
        return aligned_zeros((3, self.width), np.float32), np.zeros(self.width), new_state()


@pytest.fixture(scope="module", params=[higgs_shape, rcv1_shape])
def case(request):
    return Case(*request.param(N_ROWS))


def test_shuffle(benchmark):
    benchmark(shuffled, N_ROWS, 0, 0, 0, N_ROWS)


@pytest.mark.parametrize(
    "change",
    [{}, {"loss": LOGISTIC}, {"l1": 1e-5}, {"average_from": 1}],
    ids=["hinge", "logistic", "l1", "averaged"],
)
def test_descend(benchmark, case, change):
    given = case.X, case.targets, case.rows, HYPER._replace(**change)
    benchmark(lambda: updates.descend(*given, *case.state(), np.empty(1), None))


def test_descend_elastically(benchmark, case):
    given, centre = (case.X, case.targets, case.rows, HYPER), case.state()[::2]
    descend = exchange.descend_elastically
    benchmark(lambda: descend(*given, case.state(), np.empty(1), centre, 5000, 0.4))


def test_sum_gradient(benchmark, case):
    weights = case.state()[0][0]
    sums = np.zeros((1, case.width))
    given = case.X, case.targets, case.rows, RowLoss(HINGE)
    benchmark(sum_gradient, *given, 0.0, weights, 1.0, 0.0, sums)


def test_apply_gradient(benchmark, case):
    benchmark(updates.apply_gradient, np.ones((1, case.width)), 1.0, 1, HYPER, *case.state())


def test_squared_norms(benchmark, case):
    benchmark(squared_norms, case.X, case.rows, np.empty(N_ROWS))


def test_finish_epoch(benchmark, case):
    coef = np.empty(case.width, np.float32)
    benchmark(optimizer_state.finish_epoch, HYPER, *case.state(), False, 0.0, coef)


def test_skip(benchmark):
    benchmark(lambda: optimizer_state.skip(HYPER, new_state(), 1_000_000))


def test_flush(benchmark, case):
    shared, private, seen = (case.state()[0][0] for _ in range(3))
    lines = np.arange(case.width // LANES)

    def change_and_flush():
        private[:] += 1
        exchange.hogwild_update(shared, private, 0, seen, lines, 0.5)

    benchmark(change_and_flush)


def test_hinge_sums(benchmark, case):
    benchmark(hinge_sums, case.X, case.targets, range(N_ROWS), case.state()[0][0], 0.0)
