"""A stage on disk, in any file system that Spark writes.

`metadata` is Spark's own JSON, with the uid, the stage's own parameters and our format's number.
`data` is Parquet with the columns `number` and `piece`: a pickle of the estimator, in pieces.
"""

import pickle
import posixpath
from typing import Any

from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReader, MLWriter

from javelina.spark._pieces import PIECE_BYTES
from javelina.spark._pyspark_internals import restore_uid

# Raise it when the files change, and teach `StageReader` the older ones.
STAGE_FORMAT = 1
_FORMAT_KEY = "javelinaFormat"
_PICKLE_PROTOCOL = 5


class StageWriter(MLWriter):  # type: ignore[misc]
    """`bare` is a stage without the estimator's parameters, which JSON might not hold."""

    def __init__(self, bare: Any, estimator: Any) -> None:
        super().__init__()
        self._bare = bare
        self._pickled = pickle.dumps(estimator, _PICKLE_PROTOCOL)  # A failure here harms no file.

    def saveImpl(self, path: str) -> None:
        DefaultParamsWriter.saveMetadata(self._bare, path, self.sc, {_FORMAT_KEY: STAGE_FORMAT})
        starts = range(0, len(self._pickled), PIECE_BYTES)
        rows = [(n, self._pickled[at : at + PIECE_BYTES]) for n, at in enumerate(starts)]
        # A task a piece, since Spark limits the size of a task.
        rdd = self.sc.parallelize(rows, len(rows))
        data = self.sparkSession.createDataFrame(rdd, "number int, piece binary")
        data.write.parquet(posixpath.join(path, "data"))


class StageReader(MLReader):  # type: ignore[misc]
    def __init__(self, kind: type) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        metadata = DefaultParamsReader.loadMetadata(path, self.sc)
        expected = f"{self._kind.__module__}.{self._kind.__name__}"
        if metadata["class"] != expected:
            raise ValueError(f"{path} holds a {metadata['class']}, not a {expected}.")
        if (version := metadata[_FORMAT_KEY]) > STAGE_FORMAT:
            raise ValueError(
                f"The stage in {path} is in format {version}, but this javelina reads formats up "
                f"to {STAGE_FORMAT}. Upgrade javelina to open it."
            )
        rows = self.sparkSession.read.parquet(posixpath.join(path, "data")).collect()
        try:
            estimator = pickle.loads(b"".join(piece for _, piece in sorted(rows)))
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"The stage in {path} is cut off or damaged.") from error
        stage = self._kind(estimator)
        restore_uid(stage, metadata["uid"])
        DefaultParamsReader.getAndSetParams(stage, metadata)
        return stage
