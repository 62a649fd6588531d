"""Every use of PySpark beyond its documented interface, so that a change there is met here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyspark import RDD
from pyspark.cloudpickle import dumps as cloud_dumps
from pyspark.serializers import NoOpSerializer
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type


def binary_rdd(df: Any) -> Any:
    """A frame of one binary column as an RDD of bytes. `df.rdd` would pickle them as text."""
    context = df.sparkSession.sparkContext
    encoder = context._jvm.org.apache.spark.sql.Encoders.BINARY()
    return RDD(getattr(df._jdf, "as")(encoder).javaRDD(), context, NoOpSerializer())


def forget_parent(rdd: Any) -> None:
    """For an RDD whose lineage is cut. PySpark would keep every earlier step on the driver."""
    rdd.prev = None


def scratch_directories() -> list[Path]:
    """An executor's own. Spark names them to its workers, and deletes them when it ends."""
    return [Path(root) for root in os.environ["SPARK_LOCAL_DIRS"].split(",")]


def collect_batches(df: Any) -> Any:
    """The frame as Arrow batches on the driver. `toArrow` came with PySpark 4."""
    return df.toArrow().to_batches() if hasattr(type(df), "toArrow") else df._collect_as_arrow()


def slot_count(context: Any) -> int:
    """The tasks that can run at once, as Spark counts them before a barrier stage."""
    scala = context._jsc.sc()
    return int(scala.maxNumConcurrentTasks(scala.resourceProfileManager().defaultResourceProfile()))


def active_tasks(context: Any, tag: str) -> int:
    """Those of the tagged jobs. A job that fails or is cancelled ends before its tasks do."""
    scala, tracker = context._jsc.sc(), context.statusTracker()
    jobs = map(tracker.getJobInfo, scala.statusTracker().getJobIdsForTag(tag))
    stages = (tracker.getStageInfo(stage) for job in jobs if job for stage in job.stageIds)
    return sum(stage.numActiveTasks for stage in stages if stage)


@contextmanager
def pinned(df: Any) -> Iterator[Any]:
    """The frame's rows in the executors' caches, without lineage. `unpersist` would miss them."""
    checkpointed = df.localCheckpoint(eager=False)
    rdd = checkpointed._jdf.queryExecution().analyzed().rdd()
    try:
        rdd.count()
        yield checkpointed
    finally:
        rdd.unpersist(False)


def restore_uid(stage: Any, uid: str) -> None:
    """A saved grid of parameters finds its stages by their uids."""
    stage._resetUid(uid)
