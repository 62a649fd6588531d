"""Pegasos's state as checkpoints store it. A change to the fields of `State` is a new format."""

import numpy as np

from javelina._core.division import Plain, StateCodec
from javelina.linear._pegasos.solver import State
from javelina.linear._sharded import ShardState

_NO_METRIC = {"dual_weights": np.empty((0, 0)), "lead": np.empty((0, 0)), "lengths": np.empty(0)}
_FORMAT_1_KEYS = {"violation": "dual_mean", "primal": "primal_sum"}


def _dump(state: State, shard_state: ShardState | None) -> Plain:
    return {"solver": dict(vars(state)), "shard": shard_state and dict(vars(shard_state))}


def _load(stored: Plain) -> tuple[State, ShardState | None]:
    return State(**stored["solver"]), stored["shard"] and ShardState(**stored["shard"])


def _upgrade(stored: Plain, version: int) -> Plain:
    state, shard_state = stored if version == 1 else (stored["solver"], stored["shard"])
    renamed = {_FORMAT_1_KEYS.get(key, key): value for key, value in state.items()}
    return {"solver": renamed | _NO_METRIC, "shard": shard_state}


CODEC = StateCodec(_dump, _load, _upgrade)
