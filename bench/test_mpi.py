"""Two ranks against two threads, the paper's tables beside ours, and a cost model."""

import json
import math

import pytest

from bench import harness
from bench.rows import Row
from tests.data import data_path
from tests.mpi.launch import run_ranks

FLOOR = 1 / 1.15  # within 15% of two threads
# Reyes-Ortiz, Oneto and Anguita, Tables 1 (k = 10) and 2 (λ = 0.01): first step in s, later in ms.
PAPER = {
    "kNN query": {
        "MPI, 5 nodes × 4 cores": (3.2, 31.37),
        "Spark, 5 nodes × 4 cores": (34.73, 209.32),
        "MPI, 20 nodes × 16 cores": (0.8, 2.29),
        "Spark, 20 nodes × 16 cores": (7.31, 85.15),
    },
    "Pegasos step": {
        "MPI, 5 nodes × 4 cores": (3.2, 34.16),
        "Spark, 5 nodes × 4 cores": (37.58, 446.83),
        "MPI, 20 nodes × 16 cores": (0.8, 2.48),
        "Spark, 20 nodes × 16 cores": (7.74, 126.24),
    },
}
NODES, CORES = 20, 16
LATENCY = 50e-6  # assumed for Ethernet; a message is under a kilobyte, so its size costs nothing


@pytest.fixture(scope="module")
def figures():
    data_path("indian_pines")
    run = run_ranks(2, "-m", "bench.mpi_ranks", harness.size, timeout=580)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def steps(figures):
    """Each work's first and later seconds on two ranks, and its fixed cost on one and on two."""
    svm, search = figures["pegasos"], figures["neighbors"]
    return {
        "kNN query": (search["first"], search["later"], search["fixed"]),
        "Pegasos step": (svm["first"], svm["ranks"], svm["fixed"]),
    }


def shape(figures):
    return f"generated {figures['shape']['rows'] / 1e6:g}M × 28"


def test_two_ranks_against_two_threads(report, figures):
    votes = "kNN, k = {k}, {queries} queries".format(**figures["shape"])
    svm, search, rvm = (figures[name] for name in ("pegasos", "neighbors", "rvm"))
    for work, found, quality, is_met in [
        (
            f"Pegasos step, {shape(figures)}",
            svm,
            f"weights within {svm['error']:.0e}",
            svm["error"] < 1e-4,
        ),
        (f"{votes}, {shape(figures)}", search, "the same votes", search["same"]),
        (
            f"RVM pairs, {rvm['rows']:,} pixels of Indian Pines",
            rvm,
            f"{rvm['agreement']:.2%} of test pixels agree",
            rvm["agreement"] > 0.999,
        ),
    ]:
        title = f"Two one-thread ranks: {work}"
        report.add(
            Row(
                title,
                found["ranks"],
                "ours on two threads",
                found["threads"],
                FLOOR,
                quality,
                is_met,
            )
        )


def test_beside_the_paper(report, figures, steps):
    lines = []
    for work, (first, later, _) in steps.items():
        lines.append([work, "Ours: MPI, 2 ranks × 1 core", f"{first:.2f}", f"{later * 1e3:.1f}"])
        lines += [[work, f"Paper: {name}", *times] for name, times in PAPER[work].items()]
    report.table(
        "mpi",
        f"First and later steps. Ours: {shape(figures)}, in memory. Paper: HIGGS, from disk",
        ["Work", "Engine", "First (s)", "Later (ms)"],
        lines,
    )


def test_projection(report, figures, steps):
    n_rows = figures["shape"]["rows"]
    hops, lines = 2 * math.ceil(math.log2(NODES)), []
    for work, (_, later, (alone, fixed)) in steps.items():
        rate = n_rows / 2 / later
        kernel = n_rows / (NODES * CORES) / rate
        # A step or a query is one collective, in which two ranks make two hops.
        projected = kernel + alone + hops * ((fixed - alone) / 2 + LATENCY)
        at_worst = kernel + hops * (fixed / 2 + LATENCY)
        paper = PAPER[work][f"MPI, {NODES} nodes × {CORES} cores"][1]
        times = [f"{seconds * 1e3:.2f}" for seconds in (alone, fixed, kernel, projected, at_worst)]
        lines.append([work, f"{rate / 1e6:.0f}M", *times, paper])
        title = f"{work}, projected to {NODES * CORES} cores"
        floor = harness.sized(tiny=None, usual=1)
        report.add(Row(title, projected, "the paper's measurement", paper / 1e3, floor))
    report.table(
        "mpi-projection",
        f"A projection, not a measurement: {NODES} nodes × {CORES} cores. It assumes that every "
        f"core keeps the measured rate, {LATENCY * 1e6:.0f} µs a link, and {hops} hops a call, "
        "over which the fixed cost that a second rank adds grows in proportion",
        [
            "Work",
            "Rows a second and core (measured)",
            "Fixed cost on one rank, ms (measured)",
            "On two ranks, ms (measured)",
            "Kernel (ms)",
            "Projected (ms)",
            "If one rank's cost grew too (ms)",
            "The paper's (ms)",
        ],
        lines,
    )
