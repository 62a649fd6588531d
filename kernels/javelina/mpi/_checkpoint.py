"""Checkpoints: a file a rank and step, each written whole or not at all.

A rank removes its older file only when every rank has the newer one. So whenever a job dies,
some step is complete on all ranks, and they need no common file system.

A file is a SHA-256 digest and the pickle of `(identity, is_first, state)`. The identity holds the
format's number. The state is a pickle of its own, of arrays and builtins, and is opened only once
the format is known.
"""

import hashlib
import os
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from javelina._core.division import Plain, StateCodec
from javelina.mpi import _checkpoint_format1 as format1
from javelina.mpi._agreement import WARM_START, differences, former_settings
from javelina.mpi._ranks import Ranks

# Raise it when a codec's stored form changes, and teach that codec's `upgrade` the older form.
CHECKPOINT_FORMAT = 3

_START_OVER = "Remove the folder's files, or name another folder, to start over."
_DIGEST_BYTES = hashlib.sha256().digest_size


class Saved(NamedTuple):
    random_state: Any  # The fit began with this one.
    solver_state: Any
    shard_state: Any


def _dump_random_state(random_state: Any) -> Plain:
    if isinstance(random_state, np.random.RandomState):
        return random_state.get_state(legacy=False)
    return None if random_state is None else int(random_state)


def _load_random_state(stored: Plain) -> Any:
    if not isinstance(stored, dict):
        return stored
    random_state = np.random.RandomState(getattr(np.random, stored["bit_generator"])(0))
    random_state.set_state(stored)
    return random_state


def write_whole(path: Path, *parts: bytes) -> None:
    """A crash leaves all of the file or none. Its name begins with its rank and a hyphen."""
    unfinished = path.with_name(f"{path.name.partition('-')[0]}.unfinished")
    try:
        with unfinished.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    if os.name == "posix":  # A crash must not undo the rename once the older step is gone.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class Checkpoints:
    """`identity` holds all that must be the same for a fit to go on from another's files."""

    def __init__(
        self,
        ranks: Ranks,
        folder: str | os.PathLike[str],
        *,
        every: int,
        estimator: Any,
        codec: StateCodec,
        identity: dict[str, Any],
    ) -> None:
        self._ranks = ranks
        self._folder = Path(folder)
        self._every = every
        self._estimator = estimator
        self._codec = codec
        self._identity = identity | {"the number of ranks": ranks.size}
        self._step = 0
        self._folder.mkdir(parents=True, exist_ok=True)

    def _path(self, step: int) -> Path:
        return self._folder / f"rank{self._ranks.rank}-step{step}.checkpoint"

    def _own_steps(self) -> set[int]:
        files = self._folder.glob(f"rank{self._ranks.rank}-step*.checkpoint")
        numbers = (file.stem.rpartition("step")[2] for file in files)
        return {int(number) for number in numbers if number.isdecimal()}

    def load(self) -> Saved | None:
        """The latest step that all ranks have; None if no checkpoint was ever complete."""
        found = {step: self._read(self._path(step)) for step in self._own_steps()}
        steps = self._ranks.gather("finding a checkpoint", set(found))
        if complete := set.intersection(*steps):
            self._step = max(complete)
        elif not all(is_first for is_first, _ in found.values()):
            raise ValueError(
                f"The checkpoint in {self._folder} is incomplete: the ranks hold the steps "
                f"{[sorted(held) for held in steps]}. {_START_OVER}"
            )
        self._remove_others()  # A step that only some ranks wrote must not mix with its repeat.
        return found[self._step][1] if complete else None

    def _read(self, path: Path) -> tuple[bool, Saved]:
        content = memoryview(path.read_bytes())
        digest, body = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if hashlib.sha256(body).digest() != digest:
            raise ValueError(f"The checkpoint {path} is cut off or damaged. {_START_OVER}")
        identity, is_first, state = pickle.loads(body)
        version = identity.pop("format", 1)
        if version > CHECKPOINT_FORMAT:
            raise ValueError(
                f"The checkpoint {path} is in format {version}, but this javelina reads formats "
                f"up to {CHECKPOINT_FORMAT}. Upgrade javelina to go on from it. {_START_OVER}"
            )
        if differing := self._differences(identity, version):
            raise ValueError(
                f"The checkpoint {path} is from another fit: it differs in {differing}. "
                + _START_OVER
            )
        return is_first, self._decoded(state, version)

    def _differences(self, identity: dict[str, Any], version: int) -> str:
        expected = self._identity
        if version == 1:
            del identity["javelina's version"]
            expected = expected | {WARM_START: format1.warm_start_fingerprint(self._estimator)}
        stored = former_settings(self._estimator) | identity
        # A parameter may be left at a default that the other parameters give the stored value.
        for name, value in getattr(self._estimator, "_implied_parameters", {}).items():
            if stored[name] == value:
                stored[name] = expected[name]
        differing = differences(stored, expected)
        parameters = self._estimator.get_params(deep=False)
        if own := [
            f"{name}={stored[name]!r}" for name in differing.split(", ") if name in parameters
        ]:
            differing += f". To go on from it, pass {', '.join(own)}"
        return differing

    def _decoded(self, state: bytes, version: int) -> Saved:
        if version == 1:
            random_state, stored = format1.read_state(state)
        else:
            stored_random_state, stored = pickle.loads(state)
            random_state = _load_random_state(stored_random_state)
        if version < CHECKPOINT_FORMAT:
            stored = self._codec.upgrade(stored, version)
        return Saved(random_state, *self._codec.load(stored))

    def count_step(self, saved: Saved) -> None:
        """Write a checkpoint if one is due after this step."""
        self._step += 1
        if self._step % self._every:
            return
        stored = self._codec.dump(saved.solver_state, saved.shard_state)
        state = pickle.dumps((_dump_random_state(saved.random_state), stored), 5)
        identity = self._identity | {"format": CHECKPOINT_FORMAT}
        body = pickle.dumps((identity, self._step == self._every, state), 5)
        try:
            write_whole(self._path(self._step), hashlib.sha256(body).digest(), body)
        except OSError as error:
            cause = f"Could not write a checkpoint to {self._folder}: {error.strerror or error}"
            raise type(error)(error.errno, cause) from error
        self._ranks.meet("writing a checkpoint")
        self._remove_others()

    def _remove_others(self) -> None:
        for step in self._own_steps() - {self._step}:
            self._path(step).unlink()
