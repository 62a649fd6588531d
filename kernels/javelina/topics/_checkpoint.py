"""The stored form of an unfinished fit: each record as a dict of its fields.

So the field names in `state` and of `ShardState` and `Blocks` are part of the format. To change
one, raise the format's number and add a step to `upgrade`.
"""

import math
from typing import Any

from javelina._core.division import Plain, StateCodec
from javelina.topics._em.blocks import Blocks
from javelina.topics._solvers.shard import ShardState
from javelina.topics._solvers.state import Corpus, Layout, Result, Run, SolverState

_SOLVER_RECORDS = {"corpus": Corpus, "run": Run, "best": Result}
_SHARD_RECORDS = {"layout": Layout, "blocks": Blocks, "held_out": Blocks}


def _fields(record: Any) -> dict[str, Any]:
    return record._asdict() if isinstance(record, Blocks) else dict(vars(record))


def _dumped(fields: dict[str, Any], records: dict[str, Any]) -> dict[str, Plain]:
    return fields | {name: _fields(fields[name]) for name in records if fields[name] is not None}


def _loaded(stored: dict[str, Plain], records: dict[str, Any]) -> dict[str, Any]:
    present = (name for name in records if stored[name] is not None)
    return stored | {name: records[name](**stored[name]) for name in present}


def dump(solver: SolverState, shard: ShardState | None) -> Plain:
    stored: dict[str, Plain] = {"solver": _dumped(_fields(solver), _SOLVER_RECORDS), "shard": None}
    if shard is not None:
        stored["shard"] = _dumped(_fields(shard), _SHARD_RECORDS)
        del stored["shard"]["scratch"]
    return stored


def load(stored: Plain) -> tuple[SolverState, ShardState | None]:
    solver = SolverState(**_loaded(stored["solver"], _SOLVER_RECORDS))
    if stored["shard"] is None:
        return solver, None
    return solver, ShardState(**_loaded(stored["shard"], _SHARD_RECORDS))


def upgrade(stored: Plain, version: int) -> Plain:
    """A checkpoint follows a step, so it always has the tokens and a run."""
    if version >= 2:
        return stored
    progress, old_shard = stored
    tokens, run = progress["tokens"], dict(progress["run"])
    run["is_holding_out"] = run.pop("searching")
    run["best_prior"], run["best_beta"] = run.pop("best") or (None, math.nan)
    corpus = {
        "word_tokens": tokens["by_word"],
        "n_tokens": tokens["total"],
        "never_held_out": tokens["spared"],
        "n_training_tokens": tokens["kept"],
        "word_likelihood": tokens["word_likelihood"],
        "seed": tokens["seed"],
    }
    solver = {
        "corpus": corpus,
        "finished_runs": progress["finished_runs"],
        "run": run,
        "best": progress["result"],
    }
    if old_shard is None:
        return {"solver": solver, "shard": None}
    # Format 1 left out the attributes that a shard did not have at that step.
    shard = {"held_out": None, "doc_likelihood": 0.0, "doc_given_topic": None} | old_shard
    shard["saved"] = shard.pop("_saved")
    del shard["_scratch"]
    return {"solver": solver, "shard": shard}


CODEC = StateCodec(dump, load, upgrade)
