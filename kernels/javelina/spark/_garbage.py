"""Keeps PySpark's garbage collection after our tasks short, and leaves other tasks' alone.

A worker runs a full collection after every task, and walking the objects of Numba and
scikit-learn takes longer than the rest of a step. But the worker also runs the user's functions,
and an object that stayed frozen could never be freed if it became part of a dead cycle.
"""

import gc

FULL_EVERY = 64  # What dies while it is frozen is freed within this many tasks.
_OLDEST_GENERATION = 2


class _Freezer:
    def __init__(self) -> None:
        self._n_tasks = 0
        self._is_frozen = False

    def freeze(self) -> None:
        """Hide the present objects from one full collection. Call it before loading rows."""
        if not self._n_tasks:
            gc.callbacks.append(self._thaw)  # Removing it later would skip the next callback.
        self._n_tasks += 1
        if self._n_tasks % FULL_EVERY:
            gc.freeze()
            self._is_frozen = True

    def _thaw(self, phase: str, info: dict[str, int]) -> None:
        if self._is_frozen and phase == "stop" and info["generation"] == _OLDEST_GENERATION:
            self._is_frozen = False
            gc.unfreeze()


shorten_next_collection = _Freezer().freeze
