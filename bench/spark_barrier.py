"""What `test_spark.py` runs in a network of its own. It prints the figures as JSON.

`python -m bench.spark_barrier <size> <folder>` is Spark's driver. It also starts this module on two
ranks, with `mpi` for the folder, to time plain MPI between its own fits.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np

from bench import harness
from bench.harness import ROUNDS, best_in_turn, sized, timed
from bench.workloads.sgd import higgs_shape
from javelina import PegasosSVC, mpi, spark
from tests.mpi.launch import run_ranks
from tests.spark.engine import spark_session

ALPHA, GAP, SLOTS = 0.01, 1e-3, 2
SETTINGS = {"spark.driver.memory": "6g", "spark.sql.files.maxPartitionBytes": "2g"}
FEW_STEPS = 10  # a shorter fit ends with a check that would spoil the difference


def parquet_frame(session, rows, folder):
    """The rows as a frame of Parquet files, with a partition for each slot."""
    import pyarrow as pa  # noqa: PLC0415 - the extra may be missing
    from pyarrow import parquet  # noqa: PLC0415

    folder.mkdir()
    for slot, (X, y) in enumerate(zip(*(np.array_split(a, SLOTS) for a in rows), strict=True)):
        table = pa.table({"features": pa.FixedSizeListArray.from_arrays(X.ravel(), 28), "label": y})
        parquet.write_table(table, folder / f"{slot}.parquet", use_dictionary=False)
    return session.read.parquet(str(folder))


def objective(weights, X, y):
    weights = np.ravel(weights).astype(np.float32)
    hinge = np.maximum(0, 1 - (2 * y - 1) * (X @ weights)).mean(dtype=np.float64)
    return float(hinge + ALPHA / 2 * float(weights @ weights))


def to_the_same_objective(rows, files, **options):
    """Each side reads a cached frame in its own form, and runs the fewest steps that suffice."""
    from pyspark.ml import classification, functions  # noqa: PLC0415

    arrays = files.cache()
    vectors = files.select(functions.array_to_vector("features").alias("features"), "label").cache()
    svm = partial(PegasosSVC, alpha=ALPHA, fit_intercept=False)  # the peer's objective
    curve = svm(max_iter=200).fit(*rows).loss_curve_
    target = (1 + GAP) * curve.min()
    peer = classification.LinearSVC(regParam=ALPHA, fitIntercept=False, standardization=False)
    history = peer.setMaxIter(20).fit(vectors).summary().objectiveHistory
    spark.fit(PegasosSVC(max_iter=1), arrays, **options)  # as warm as the peer now is
    # Both curves start with the objective of zero weights.
    steps, iterations = (int(np.flatnonzero(np.array(c) <= target)[0]) for c in (curve, history))
    (ours, model), (theirs, their_model) = best_in_turn(
        {
            "ours": lambda: spark.fit(svm(max_iter=steps), arrays, **options),
            "theirs": lambda: peer.setMaxIter(iterations).fit(vectors),
        }
    ).values()
    arrays.unpersist()
    vectors.unpersist()
    found = objective(model.coef_, *rows), objective(their_model.coefficients.toArray(), *rows)
    quality = f"objective {found[0]:.5f} in {steps} steps; theirs {found[1]:.5f} in {iterations}"
    return {
        "work": f"hinge objective within {GAP:.1%}, generated {len(rows[1]):,} × 28",
        "ours": ours,
        "theirs": theirs,
        "quality": quality,
        "is_met": bool(found[0] <= target),
    }


def step_time(fit, extra_steps):
    """The difference of a short and a long fit, over the steps between; the short one's weights."""
    calls = {n: partial(fit, PegasosSVC(max_iter=n)) for n in (FEW_STEPS, FEW_STEPS + extra_steps)}
    rounds = [[timed(call) for call in calls.values()] for _ in range(sized(tiny=1, usual=ROUNDS))]
    short, long = (min(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
    return (long - short) / extra_steps, rounds[0][0][1].coef_.tolist()


def steps_of(n_rows, ours, theirs):
    error = float(np.linalg.norm(np.subtract(ours[1], theirs[1])) / np.linalg.norm(theirs[1]))
    return {
        "work": f"Pegasos step, generated {n_rows:,} × 28",
        "ours": ours[0],
        "theirs": theirs[0],
        "quality": f"weights within {error:.0e}",
        "is_met": error < 1e-4,
    }


def against_jobs(session, folder):
    n_rows = sized(tiny=2_000, usual=200_000)
    df = parquet_frame(session, higgs_shape(n_rows), folder).cache()
    ours = step_time(partial(spark.fit, df=df, barrier=True), sized(tiny=10, usual=2_000))
    theirs = step_time(partial(spark.fit, df=df), sized(tiny=2, usual=15))
    df.unpersist()
    return steps_of(n_rows, ours, theirs)


def mpi_case():
    """The rows, and the extra steps."""
    return higgs_shape(sized(tiny=5_000, usual=1_000_000)), sized(tiny=10, usual=600)


def against_mpi(session, folder):
    rows, extra_steps = mpi_case()
    df = parquet_frame(session, rows, folder).cache()
    ours = step_time(partial(spark.fit, df=df, barrier=True), extra_steps)
    df.unpersist()
    run = run_ranks(SLOTS, "-m", "bench.spark_barrier", harness.size, "mpi", timeout=200)
    assert run.returncode == 0, run.stderr
    return steps_of(len(rows[1]), ours, json.loads(run.stdout.splitlines()[-1]))


def on_a_rank():
    from mpi4py import MPI  # noqa: PLC0415 - importing it starts MPI

    rows, extra_steps = mpi_case()
    X, y = (np.array_split(table, SLOTS)[MPI.COMM_WORLD.rank] for table in rows)
    found = step_time(lambda model: mpi.fit(model.set_params(n_jobs=1), X, y), extra_steps)
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps(found))


def on_the_driver(folder):
    with spark_session(f"local[{SLOTS}]", folder, **SETTINGS) as session:
        figures = {"jobs": against_jobs(session, folder / "small")}
        figures["mpi"] = against_mpi(session, folder / "medium")
        rows = higgs_shape(sized(tiny=20_000, usual=10_000_000))
        files = parquet_frame(session, rows, folder / "large")
        figures["ml"] = to_the_same_objective(rows, files, barrier=True)
    print(json.dumps(figures))


if __name__ == "__main__":
    harness.size = sys.argv[1]
    on_a_rank() if sys.argv[2] == "mpi" else on_the_driver(Path(sys.argv[2]))
