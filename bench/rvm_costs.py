"""Measures the constants of `javelina.rvm._gram.costs` again: `python -m bench.rvm_costs`."""

from functools import partial

import numpy as np

from bench.harness import best_in_turn
from bench.workloads.rvm import generated_regression
from javelina import RVC, ops
from javelina.rvm._gram import costs

N_ROWS, WIDE = 1000, 512


def measured():
    X, y = generated_regression(N_ROWS)
    wide, y = np.random.default_rng(0).random((N_ROWS, WIDE)), y > y.mean()
    machine = partial(RVC, gamma="scale", n_jobs=1)
    calls = {
        "narrow": partial(ops.rbf_matrix, X, X, 1.0, n_jobs=1),
        "wide": partial(ops.rbf_matrix, wide, wide, 0.01, n_jobs=1),
        "sequential": partial(machine().fit, X, y),
        "dense": partial(machine(solver="reestimate").fit, X, y),
        "threaded": partial(machine(solver="reestimate", parallel="matop", n_jobs=2).fit, X, y),
    }
    ns = {name: 1e9 * seconds for name, (seconds, _) in best_in_turn(calls).items()}
    return {
        "NS_PER_KERNEL_VALUE": ns["narrow"] / N_ROWS**2,
        "NS_PER_MULTIPLY_ADD": (ns["wide"] - ns["narrow"]) / N_ROWS**2 / (WIDE - X.shape[1]),
        "NS_PER_SQUARED_ROW": ns["sequential"] / N_ROWS**2,
        "NS_PER_CUBED_ROW": ns["dense"] / N_ROWS**3,
        "THREAD_EFFICIENCY": ns["dense"] / ns["threaded"] - 1,
    }


if __name__ == "__main__":
    for name, value in measured().items():
        print(f"{name} = {value:.3g}  # now {getattr(costs, name):g}")
