"""The rows that a search may find: all but the removed ones, and those that `where` rules out.

Every index skips the others before it measures or ranks them, so a search among some rows gives
what an index of only those rows would.

A row is excluded if its stamp is from 1 to the selection's count. A removal stamps its rows in
place with the new count, so it takes no pass, and a search that is under way does not see it.
"""

from typing import NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.neighbors._metrics.dtypes import load_up_to
from javelina.runtime import simd
from javelina.runtime.compiler.jit import inline
from javelina.runtime.simd import LANES
from javelina.runtime.simd.machine import lowest_bit, read, write


class Selection(NamedTuple):
    stamps: Array  # The rows beyond its end are admitted.
    n_excluded: int

    def share(self, n_rows: int) -> float:
        """The proportion of the rows that are admitted, for costs. It is never zero."""
        return max(1, n_rows - self.n_excluded) / n_rows

    def excluded(self) -> Array:
        return np.flatnonzero((self.stamps > 0) & (self.stamps <= self.n_excluded))

    def admitted(self, rows: Array) -> Array:
        """Those of some ascending row numbers that are not excluded."""
        stamps = self.stamps[rows[: rows.searchsorted(len(self.stamps))]]
        return np.delete(rows, np.flatnonzero((stamps > 0) & (stamps <= self.n_excluded)))

    def without(self, rows: Array) -> "Selection":
        """Exclude some ascending row numbers as well. Only the newest selection may be asked."""
        rows, stamps = self.admitted(rows), self.stamps
        if len(rows) and rows[-1] >= len(stamps):
            stamps = np.zeros(2 * rows[-1] + 1, np.uint32)
            stamps[: len(self.stamps)] = self.stamps
        stamps[rows] = self.n_excluded + len(rows)
        return Selection(stamps, self.n_excluded + len(rows))

    def within(self, mask: Array) -> "Selection":
        excluded = ~mask
        if self.n_excluded:
            excluded[: len(self.stamps)] |= self.stamps[: len(mask)] > 0
        return Selection(excluded.astype(np.uint32), int(np.count_nonzero(excluded)))


ALL_ROWS = Selection(np.zeros(0, np.uint32), 0)


@inline
def is_excluded(selection: Selection, row: int) -> bool:
    stamp = read(selection.stamps, row) if row < len(selection.stamps) else 0
    return (stamp > 0) & (stamp <= selection.n_excluded)


@inline
def list_admitted(selection: Selection, start: int, stop: int, rows: Array) -> tuple[int, int]:
    """Put admitted rows of a range in `rows`. Returns their count, and where to go on."""
    count, n_stamps = 0, len(selection.stamps)
    while start < stop and count + LANES <= len(rows):
        n_lanes, at = min(LANES, stop - start), min(start, n_stamps)
        stamps = load_up_to(selection.stamps, at, n_stamps - at)
        lanes = ~simd.to_bits((stamps > 0) & (stamps <= selection.n_excluded)) & (1 << n_lanes) - 1
        while lanes:
            write(rows, count, start + lowest_bit(lanes))
            count, lanes = count + 1, lanes & (lanes - 1)
        start += n_lanes
    return count, start
