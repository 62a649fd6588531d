"""Holds a fold's runs of scores until all its positives are known: in memory, or in a file."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from javelina._data.rows import Array
from javelina.runtime.memory import format_bytes
from javelina.runtime.parallel.team import Team, stop_if_cancelled


class RunStore:
    """Keeps up to `room` bytes in memory and writes the rest to one file in `folder`.

    The file has no name, so even a killed process leaves none.
    """

    def __init__(self, room: float, folder: str | None) -> None:
        self._room = room
        self._folder = folder
        self._kept: list[Array] = []
        self._written: list[tuple[tuple[int, ...], np.dtype[Any]]] = []
        self._file: Any = None
        self.spilled_bytes = 0

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def add(self, run: Array) -> None:
        if run.nbytes <= self._room:
            self._room -= run.nbytes
            self._kept.append(run)
            return
        with self._explained():
            if self._file is None:
                # Unbuffered, or closing it on a full disk would fail again and hide the cause.
                self._file = tempfile.TemporaryFile(  # noqa: SIM115
                    buffering=0, prefix="javelina-", suffix=".scores", dir=self._folder
                )
            pending = run.data.cast("B")
            while pending:
                pending = pending[self._file.write(pending) :]
        self._written.append((run.shape, run.dtype))
        self.spilled_bytes += run.nbytes

    def drain(self, use: Callable[[Array], None], team: Team) -> None:
        """Call `use` on each run. Those from the file come one at a time, in one buffer."""
        team.map(use, self._kept)
        self._kept.clear()
        if not self._written:
            return
        self._file.seek(0)
        buffer = np.empty(*self._written[0]).reshape(-1)
        for shape, _ in self._written:  # Only a fold's last run is shorter than the others.
            stop_if_cancelled()
            run = buffer[: shape[0] * shape[1]]
            with self._explained():
                if self._file.readinto(run.data) != run.nbytes:
                    raise OSError(None, "the file was cut short")
            use(run.reshape(shape))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"Could not spill scores to {self._folder or tempfile.gettempdir()} "
                f"({error.strerror or error}, after {format_bytes(self.spilled_bytes)}). Free some "
                "disk space, choose another spill_dir, raise memory_limit, or leave micro_auc "
                "and macro_auc out of metrics.",
            ) from error
