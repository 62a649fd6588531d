"""Each family on more cores: the speed-up measured on two, and bounds on more, from `replay`.

A call that a change makes serial again misses its floors. One that is known to fall short of
them then misses its condition too.
"""

from functools import partial
from statistics import geometric_mean

import pytest

from bench.harness import best_in_turn, sized
from bench.replay import gil_seconds, replayed_seconds, worker_costs
from bench.rows import Row
from bench.workloads import cores
from javelina.runtime.parallel.team import thread_budget
from tests.memory import peak_memory

ALONE = "ours on one thread"
REPLAYED = sized(tiny=[16], usual=[2, 8, 16, 64])
ROUNDS = sized(tiny=1, usual=2)
MEASURED_FLOORS, BOUND_FLOORS = (1.5, 1.75), (6, 10)  # of each call, and of their mean
TENFOLD_FLOOR = 24
SERIAL_BELOW = sized(tiny=0, usual=1.5)  # of the bound on 16
SLACK_BYTES = sized(tiny=8 << 20, usual=0)  # tiny data is smaller than the threads' buffers

TALL, SPARSE = "generated 1M × 28", "generated 200,000 sparse rows"
FITS = {
    "Gaussian NB, 81 labels, generated 269,648 × 128": cores.gaussian_bayes,
    "BinaryRelevance, 81 labels, generated 50,000 × 128": cores.dense_labels,
    "BinaryRelevance, IMDB": cores.imdb,
    "LabelTree, Debian dependencies": cores.label_tree,
    **{
        f"{name}, {TALL}": partial(cores.tall, name)
        for name in ("LogisticRegression", "SGDClassifier", "PegasosSVC")
    },
    **{
        f"{name}, {SPARSE}": partial(cores.sparse, name)
        for name in ("LogisticRegression", "LinearSVC", "SGDClassifier")
    },
    "RVC(gamma=0.01), Indian Pines": cores.pines,
    "RVC, phoneme": cores.phoneme,
    f"Fit and 5-NN, {TALL}, 2,000 queries": partial(cores.neighbors, 28, 2000),
    "Fit and 5-NN, generated 1M × 3, 200,000 queries": partial(cores.neighbors, 3, 200_000),
    "PLSA(32), la12": partial(cores.topics, "la12"),
    **{
        f"{name}, {TALL}": partial(cores.regression, name)
        for name in ("Ridge", "RidgeCV", "Lasso", "LassoCV", "LinearSVR", "PoissonRegressor")
    },
}
PREDICTIONS = {
    "Gaussian NB, 81 labels, generated 269,648 × 128": "predict_proba",
    "BinaryRelevance, IMDB": "predict",
    "LabelTree, Debian dependencies": "predict",
    f"LogisticRegression, {TALL}": "predict_proba",
    f"LinearSVC, {SPARSE}": "predict",
    "RVC(gamma=0.01), Indian Pines": "predict",
    "PLSA(32), la12": "transform",
}
TENFOLD = {
    "Gaussian NB, 81 labels, generated 2.7M × 128": cores.gaussian_bayes,
    "BinaryRelevance, 81 labels, generated 500,000 × 128": cores.dense_labels,
    "LabelTree, generated 450,000 rows and 120,000 labels": cores.generated_tree,
    "LogisticRegression, generated 10M × 28": partial(cores.tall, "LogisticRegression"),
    "PegasosSVC, generated 10M × 28": partial(cores.tall, "PegasosSVC"),
    "Fit and 5-NN, generated 10M × 28, 2,000 queries": partial(cores.neighbors, 28, 2000),
    "PLSA(32), ten copies of la12": partial(cores.topics, "la12"),
}


def on_threads(count, call):
    with thread_budget(count):
        call()


def bounds(call, counts, rounds=ROUNDS):
    """The seconds on one thread, the least on each count, and those that hold the GIL at most."""
    for count in 1, counts[-1]:  # each may have kernels of its own to compile
        replayed_seconds(call, count)
    least = {n: min(replayed_seconds(call, n) for _ in range(rounds)) for n in [1, *counts]}
    with_gil = {count: gil_seconds(call, count) for count in counts if count >= 16}
    alone, most = least.pop(1), min(with_gil.values())
    return alone, {n: max(least[n], with_gil.get(n, most)) for n in counts}, most


def study(name, call):
    """The row measured on two cores, that of the bound on 16, and a line of the table."""
    measured = best_in_turn({n: partial(on_threads, n, call) for n in (1, 2)}, ROUNDS)
    one, two = (seconds for seconds, _ in measured.values())
    alone, least, with_gil = bounds(call, REPLAYED)
    size = cores.input_bytes(call)
    rate = f"{size / least[16] / 1e9:.2g}"
    quality = f"one read of the input in that time is {rate} GB/s"
    bound = Row(f"{name}, bound on 16 cores", least[16], ALONE, alone, quality=quality)
    bound.quality_met = bound.ratio > SERIAL_BELOW
    speedups = [f"{alone / seconds:.3g}" for seconds in least.values()]
    line = [
        name,
        f"{one * 1e3:,.0f}",
        f"{one / two:.2f}",
        *speedups,
        f"{with_gil / alone:.0%}",
        rate,
    ]
    return Row(f"{name}, measured on 2 cores", two, ALONE, one), bound, line


def _table(report, key, title, lines):
    costs = [f"{seconds * 1e6:.0f} µs" for seconds in worker_costs()]
    header = ["Call", "One thread, ms", "Measured on 2", *(f"Bound on {n}" for n in REPLAYED)]
    title = f"{title}. A worker costs {costs[0]} to start and {costs[1]} to wake"
    report.table(key, title, [*header, "GIL held", "GB/s on 16"], lines)


@pytest.mark.study
def test_fits(report):
    measured, bounded, lines = zip(
        *(study(name, make()) for name, make in FITS.items()), strict=True
    )
    for rows, floors, kind in (
        (measured, MEASURED_FLOORS, "measured on 2 cores"),
        (bounded, BOUND_FLOORS, "bound on 16 cores"),
    ):
        for row in rows:
            row.floor = floors[0]
        ours, alone = (geometric_mean(getattr(r, at) for r in rows) for at in ("ours", "theirs"))
        report.add(*rows, Row(f"All fits, geometric mean, {kind}", ours, ALONE, alone, floors[1]))
    _table(report, "cores-fits", "Speed-up of each fit over one thread", lines)


@pytest.mark.study
@pytest.mark.parametrize("name", sized(tiny=list(FITS)[:1], usual=FITS))
def test_memory_on_64_threads(name):
    call = FITS[name]()
    call()
    two, many = (peak_memory(partial(on_threads, count, call)) for count in (2, 64))
    print(f"{name}: {two / 1e6:.1f} MB on 2 threads, and {many / 1e6:.1f} MB on 64")
    assert many <= max(2 * two, cores.input_bytes(call)) + SLACK_BYTES


@pytest.mark.study
def test_predictions(report):
    lines = []
    for name, method in PREDICTIONS.items():
        *rows, line = study(f"{name}, {method}", cores.prediction(FITS[name](), method))
        report.add(*rows)
        lines.append(line)
    _table(report, "cores-predictions", "Speed-up of predicting the training rows", lines)


@pytest.mark.study
@pytest.mark.parametrize("name", sized(tiny=list(TENFOLD)[:1], usual=TENFOLD))
def test_ten_times_the_input(report, name):
    alone, least, with_gil = bounds(TENFOLD[name](scale=10), [64], rounds=1)
    quality = f"the GIL is held for {with_gil / alone:.1%}"
    report.add(Row(f"{name}, bound on 64 cores", least[64], ALONE, alone, TENFOLD_FLOOR, quality))
