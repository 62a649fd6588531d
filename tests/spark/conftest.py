from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.spark.engine import spark_session

# These JVMs live for seconds, so optimising compilers cost more than they bring.
BRIEF_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SETTINGS = {
    "spark.driver.extraJavaOptions": BRIEF_JVM,
    "spark.executor.extraJavaOptions": BRIEF_JVM,
    "spark.sql.codegen.wholeStage": "false",
}


class Sessions:
    """A process can have one session at a time, so the last one lives until another is needed."""

    def __init__(self, directories):
        self.directories, self.stack, self.master = directories, ExitStack(), None

    def get(self, master, **settings):
        if master != self.master:
            self.stack.close()
            self.master, self.directory = None, self.directories.mktemp("spark")
            self.session = self.stack.enter_context(
                spark_session(master, self.directory, **SETTINGS, **settings)
            )
            self.master = master
        return self.session

    def leftovers(self):
        """Cached RDDs, the files of Python broadcasts, and our scratch files."""
        context = self.session.sparkContext
        return [
            *context._jsc.getPersistentRDDs(),
            *Path(context._temp_dir).iterdir(),
            *self.directory.glob("*/javelina-*"),
        ]


@pytest.fixture(scope="session")
def sessions(tmp_path_factory):
    sessions = Sessions(tmp_path_factory)
    with sessions.stack:
        yield sessions


@pytest.fixture
def session(sessions):
    """Two slots, and three tries a task. Every test must leave nothing behind in it."""
    # Small batches, so that a partition of a test has several.
    yield sessions.get("local[2,3]", **{"spark.sql.execution.arrow.maxRecordsPerBatch": "100"})
    assert not sessions.leftovers()
