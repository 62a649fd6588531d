"""Measures one fold's model, a block of test rows at a time.

Blocks are sized by the data's shape alone, and their statistics are merged in order. So neither
the memory limit nor the thread count can change a figure: they only decide how many blocks make a
run, how many are scored at once, and where runs wait.
"""

from collections.abc import Callable
from contextlib import closing
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from javelina._data.label_sets import LabelSets
from javelina._data.rows import Array
from javelina.multilabel._metrics.auc import RUN_CELLS, Positives, fill_run, label_counts
from javelina.multilabel._metrics.evaluate import checked_outputs
from javelina.multilabel._metrics.statistics import Measures, Outputs, Statistics
from javelina.multilabel._model_selection.spill import RunStore
from javelina.runtime.parallel.team import Team

Predictor = Callable[[Array], Outputs]  # It takes row numbers. Its result is unchecked.

BLOCK_BYTES = 1 << 20  # A block's features and scores of this size stay in cache.
_BLOCK_COPIES = 2.5  # A predictor has temporaries, and the predicted labels are listed.
_NAMES = Outputs("predict", "The score matrix", probabilities="predict_proba")
_SCORE_BYTES = 8
_LISTED_BYTES = 32  # A top label and its score each have a checked copy.


class Scoring(NamedTuple):
    """What all folds share. `row_bytes` is the mean size of a row of features."""

    truth: LabelSets
    measures: Measures
    row_bytes: float
    spill_dir: str | None
    depth: int | None = None  # If it is set, so many top labels stand for a row's scores.
    block_bytes: int = BLOCK_BYTES

    @property
    def block_row_bytes(self) -> float:
        if self.depth is not None:
            return self.row_bytes + _LISTED_BYTES * (1 + self.depth)
        matrices = 1 + self.measures.needs_probabilities
        return self.row_bytes + matrices * _SCORE_BYTES * self.truth.n_labels

    @property
    def block_rows(self) -> int:
        return max(1, int(self.block_bytes // self.block_row_bytes))

    def block_memory(self, n_rows: int) -> float:
        """The working bytes of one thread that scores blocks of a fold of `n_rows`."""
        return _BLOCK_COPIES * min(n_rows, self.block_rows) * self.block_row_bytes

    def run_memory(self, n_rows: int) -> int:
        return self.measures.needs_areas * n_rows * self.truth.n_labels * _SCORE_BYTES

    def least_memory(self, test: Array) -> float:
        """The bytes that a fold needs with one thread, and runs of one block that are spilled."""
        needed = self.block_memory(len(test)) + 16 * _SCORE_BYTES * self.truth.n_labels
        if self.measures.needs_areas:
            offsets = self.truth.positive_offsets
            n_positives = int((offsets[test + 1] - offsets[test]).sum())
            needed += (2 + self.measures.areas.precision) * _SCORE_BYTES * n_positives
        return needed + self.run_memory(min(len(test), self.block_rows))


def score_fold(
    scoring: Scoring, predict: Predictor, test: Array, spare: float, *, thread_safe: bool
) -> tuple[dict[str, float], int]:
    """A fold's figures, and the bytes that it spilled.

    `spare` is the memory that it may use beyond `least_memory`: a quarter for more threads, a
    quarter for longer runs, and half for the runs that wait.
    """
    truth, measures, block_rows = scoring.truth, scoring.measures, scoring.block_rows
    block_cells = block_rows * truth.n_labels
    blocks = int(min(RUN_CELLS / block_cells, 1 + spare / 4 / (_SCORE_BYTES * block_cells)))
    run_rows = max(1, blocks) * block_rows
    workers = int(min(max(1, blocks), 1 + spare / 4 / scoring.block_memory(len(test))))

    def outputs_of(block: Array) -> Outputs:
        return checked_outputs(predict(block), _NAMES, measures, (len(block), truth.n_labels), 1)

    def measure(rows: Array, run: Array | None, start: int) -> Statistics:
        block = rows[start : start + block_rows]
        outputs = ready.pop() if start == 0 and ready else outputs_of(block)
        if run is not None:
            fill_run(truth, block, outputs.scores, run, start)
        return measures.partial(truth, block, outputs)

    counts, statistics = label_counts(truth, test), measures.zero()
    positives, ready = None, list[Outputs]()
    if measures.needs_areas:  # Only a first block can tell the scores' dtype.
        ready.append(outputs_of(test[:block_rows]))
        positives = Positives(*counts[:2], ready[0].scores.dtype, measures.areas)
    with Team(None) as team, closing(RunStore(spare / 2, scoring.spill_dir)) as store:
        for first in range(0, len(test), run_rows):
            rows = test[first : first + run_rows]
            run = np.empty((truth.n_labels, len(rows)), positives.dtype) if positives else None
            work, starts = partial(measure, rows, run), range(0, len(rows), block_rows)
            parts = team.map(work, starts, workers=workers if thread_safe else 1)
            statistics = reduce(Statistics.merge, parts, statistics)
            if positives and run is not None:
                positives.add(truth, rows, run, is_run=True)
                store.add(run)
            del run, work  # A spilled run must go before the next is made.
        if positives:
            positives.sort()
            store.drain(positives.count, team)
    areas = positives.figures() if positives else {}
    return measures.finish(statistics, counts, areas), store.spilled_bytes
