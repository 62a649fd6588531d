"""A descent as checkpoints store it: arrays and builtins, with the loss by name.

A change to these keys, or to the fields of the tuples and of `Descent`, is a new format.
"""

from typing import Any

from javelina._core.division import Plain, StateCodec
from javelina.linear._losses import LOSSES
from javelina.linear._sgd.kernels.optimizer_state import Hyperparameters, new_buffers
from javelina.linear._sgd.solvers.run import Descent, Run
from javelina.linear._sharded import RowProblem, ShardState

_LOSS_NAMES = {code: name for name, code in LOSSES.items()}
_RUN_ARRAYS = ("buffers", "weight_sums", "state", "coef")
_RESULTS = ("intercept", "objective", "validation_loss")
_RUN_VALUES = (*_RESULTS, "best_loss", "best_model", "n_stalls", "is_active", "is_rate_lowered")

_FORMAT_1_LOSSES = ("hinge", "squared_hinge", "log_loss", "squared_error", "huber")
_FORMAT_1_RUN_KEYS = {
    "rule": "hyper",
    "model": "buffers",
    "totals": "weight_sums",
    "clock": "state",
    "lowest": "best_loss",
    "best": "best_model",
    "stalls": "n_stalls",
    "is_slowed": "is_rate_lowered",
}
_FORMAT_1_HYPER_KEYS = {"ceiling": "max_rate", "bias": "intercept_gain", "boost": "private_gain"}


def _dump(descent: Descent, shard_state: ShardState | None) -> Plain:
    runs = [_dump_run(run) for run in descent.runs]
    return vars(descent) | {"runs": runs, "shard": shard_state and dict(vars(shard_state))}


def _dump_run(run: Run) -> Plain:
    return {
        "problem": run.problem._asdict(),
        "hyper": run.hyper._asdict() | {"loss": _LOSS_NAMES[run.hyper.loss]},
        "stable_rate": run.stable_rate,
        **{name: getattr(run, name) for name in _RUN_ARRAYS + _RUN_VALUES},
    }


def _load(stored: Plain) -> tuple[Descent, ShardState | None]:
    runs = [_load_run(run) for run in stored["runs"]]
    descent = Descent(runs, stored["objectives"], stored["validation_losses"], stored["is_stopped"])
    return descent, stored["shard"] and ShardState(**stored["shard"])


def _load_run(stored: Plain) -> Run:
    problem = RowProblem(**stored["problem"])
    hyper = Hyperparameters(**stored["hyper"] | {"loss": LOSSES[stored["hyper"]["loss"]]})
    buffers = new_buffers(len(stored["coef"]), stored["coef"].dtype)
    run = Run(problem, hyper, stored["stable_rate"], buffers)
    for name in _RUN_ARRAYS:
        # A pickle's arrays are not aligned, and an older `state` is shorter.
        getattr(run, name)[: len(stored[name])] = stored[name]
    for name in _RUN_VALUES:
        setattr(run, name, stored[name])
    return run


def _upgrade(stored: Plain, version: int) -> Plain:
    if version == 2:  # The hyperparameters that it lacks have defaults.
        return stored
    descent, shard_state = stored
    return descent | {"runs": [_upgrade_run(run) for run in descent["runs"]], "shard": shard_state}


def _upgrade_run(stored: Plain) -> Plain:
    run = _renamed(stored, _FORMAT_1_RUN_KEYS)
    hyper = _renamed(run["hyper"], _FORMAT_1_HYPER_KEYS)
    return run | {"hyper": hyper | {"loss": _FORMAT_1_LOSSES[hyper["loss"]]}}


def _renamed(fields: dict[str, Any], new_keys: dict[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in fields.items()}


CODEC = StateCodec(_dump, _load, _upgrade)
