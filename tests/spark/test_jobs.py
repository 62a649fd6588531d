"""What the jobs of a fit cost, and what they survive."""

import gc
import operator
import os
import signal
import weakref
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import javelina as jv
from javelina import spark
from tests.spark.engine import MARKS, before_request, frame, labelled
from tests.topics.corpora import fixed_steps, planted

pytest.importorskip("pyspark")
pytestmark = MARKS

from javelina.spark import _garbage, _jobs, _partitions, _store  # noqa: E402


def dying_once(marker):
    def wrap(work):
        def run(shard, team):
            part = work(shard, team)
            if shard.index == 1 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return part

        return run

    return wrap


def test_a_killed_worker_changes_nothing(session, monkeypatch, tmp_path):
    X, _ = planted(240, 40)
    df, model = frame(session, [70], features=X), fixed_steps(3, 3)
    monkeypatch.setattr(_store, "LONGEST_LINEAGE", 2)
    unbroken = spark.fit(clone(model), df)
    before_request(monkeypatch, 5, dying_once(tmp_path / "died"))  # the second EM step
    assert_array_equal(spark.fit(model, df).components_, unbroken.components_)
    assert (tmp_path / "died").exists()
    assert_allclose(model.components_, clone(model).fit(X).components_, atol=1e-5)


def test_rows_are_read_once_and_a_step_is_one_job(session):
    context, (X, y) = session.sparkContext, labelled()
    df, reads = frame(session, [70], features=X, label=y), context.accumulator(0)
    df = df.rdd.map(lambda row: reads.add(1) or row).toDF(df.schema)

    def jobs(steps):
        context.addJobTag(tag := f"steps-{steps}")
        spark.fit(jv.PegasosSVC(max_iter=steps), df)
        context.clearJobTags()
        context._jsc.sc().listenerBus().waitUntilEmpty()
        return len(context._jsc.sc().statusTracker().getJobIdsForTag(tag))

    assert jobs(2) - jobs(1) == 1
    assert reads.value == 2 * len(X)


def test_a_task_away_from_its_file_reads_the_cache(session, sessions):
    X, _ = labelled()
    with spark.ShardedNeighbors().fit(frame(session, [70], features=X)) as index:
        (file,) = sessions.directory.glob("*/javelina-*/1-*")
        file.unlink()
        assert_array_equal(index.kneighbors(X, 1, return_distance=False)[:, 0], range(len(X)))


def test_rows_that_differ_when_computed_again_are_refused(session):
    df = frame(session, features=[[0.0]] * 5)
    df = df.rdd.map(lambda row: ([float.fromhex(os.urandom(4).hex())],)).toDF(df.schema)
    with spark.ShardedNeighbors().fit(df) as index:
        for rdd in session.sparkContext._jsc.getPersistentRDDs().values():
            rdd.unpersist(True)
        with pytest.raises(ValueError, match="Make df deterministic"):
            index.kneighbors([[0.0]])


@pytest.mark.parametrize("again", [([0, 0], None), ([0, 1], [2.0, 1.0]), None])
def test_other_labels_other_weights_or_no_rows_are_refused_too(again):
    def cached(y, weights):
        return _partitions._to_cache(
            lambda *table: (table, None), False, np.eye(2), np.array(y), weights
        )

    first = cached([0, 1], None)
    partitions = {0: _partitions.Partition(0, 0, first.metadata.checksum)}
    with pytest.raises(ValueError, match="Make df deterministic"):
        _partitions._on_partition(partitions, print, 0, again and cached(*again))


def test_a_workers_garbage_is_spared_for_one_collection_only(monkeypatch):
    class Cycle:
        def __init__(self):
            self.itself = self

    freezer, kept = _garbage._Freezer(), Cycle()
    alive = weakref.ref(kept)
    monkeypatch.setattr(_garbage, "FULL_EVERY", 3)
    try:
        freezer.freeze()
        del kept
        for _ in range(2):  # PySpark collects between tasks
            gc.collect()
            assert alive() is not None
            assert id(alive()) in map(id, gc.get_objects())  # which leaves out frozen ones
            freezer.freeze()
        gc.collect()
        assert alive() is None
    finally:
        gc.callbacks.remove(freezer._thaw)
        gc.unfreeze()


def test_an_interrupted_fit_leaves_nothing(session, monkeypatch):
    def interrupt(work):
        raise KeyboardInterrupt

    X, y = labelled()
    model = jv.PegasosSVC()
    before_request(monkeypatch, 2, interrupt)
    with pytest.raises(KeyboardInterrupt):
        spark.fit(model, frame(session, features=X, label=y))
    assert vars(model) == vars(jv.PegasosSVC())


def test_large_parts_merge_in_order_over_a_tree(session):
    context, count = session.sparkContext, _jobs.FAN_IN + 2
    with closing(_jobs.Broadcast(context, np.arange(200_000))) as broadcast:  # It has two pieces.

        def part_of(partition, elements):
            list(elements)
            return None if partition == 3 else [(partition, broadcast.load())]

        def merge(left, right):
            return [*operator.add(left, right), (-os.getpid(), None)]

        merged = _jobs.merge_parts(context.parallelize(range(count), count), part_of, merge)
    parts = [(number, values) for number, values in merged if number >= 0]
    assert [number for number, _ in parts] == [n for n in range(count) if n != 3]
    assert_array_equal(parts[-1][1], np.arange(200_000))
    assert [number for number, _ in merged].count(-os.getpid()) == 1  # the rest on executors
