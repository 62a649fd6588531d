"""Which strategy runs the epochs, given what was asked for and what workers the shards offer."""

from typing import NamedTuple

from javelina.linear._sgd.solvers.elastic import Elastic, ElasticCoupling
from javelina.linear._sgd.solvers.hogwild import Hogwild, HogwildCoupling
from javelina.linear._sgd.solvers.lockstep import Lockstep, lockstep_copies
from javelina.linear._sgd.solvers.parameter_server import Coupling, ParameterServer
from javelina.linear._sgd.solvers.run import Run, Strategy
from javelina.linear._sgd.solvers.sampling import block_size
from javelina.linear._sgd.solvers.serial import Serial
from javelina.linear._sgd.solvers.skew import are_skewed
from javelina.linear._sgd.solvers.synchronous import Sync
from javelina.linear._sharded import Order, row_work
from javelina.runtime.parallel.shards import Shards
from javelina.runtime.parallel.team import INLINE_WORK

STRATEGIES = ("auto", "serial", "hogwild", "sync", "elastic")
ASYNCHRONOUS = ("hogwild", "elastic")

_SYNC_BATCH = 256
_MIN_BATCH_WORK_PER_FEATURE = 16  # Each thread that shares a batch sums a whole gradient.


class Parallelism(NamedTuple):
    """The estimators' parameters of these names, and how long the fit waits for a stall."""

    strategy: str
    elasticity: float
    communication_period: int | None
    waitall_period: int | None
    patience: int  # It is 0 for a named schedule, or a set number of epochs.


def safe_strategy(shards: Shards, name: str) -> str:
    """Workers that descend alone on unlike shards pull apart, so they step together."""
    is_apart = name in ASYNCHRONOUS and shards.local() is None and not shards.peers().are_copies
    return "sync" if is_apart and are_skewed(shards.peers()) else name


def default_batch_size(shards: Shards, strategy: str) -> int:
    is_synchronous = strategy == "sync" or (strategy == "auto" and shards.local() is None)
    return _SYNC_BATCH if is_synchronous else 1


def choose_strategy(shards: Shards, order: Order, runs: list[Run], asked: Parallelism) -> Strategy:
    name, batch_size = asked.strategy, runs[0].hyper.batch_size
    local = shards.local()
    if local is None:
        return _between_processes(shards, order, batch_size, asked)
    shard, team = local
    if batch_size == 1 and name != "sync":
        order.block = block_size(shard)
    if name == "serial":
        return Serial(shard, team, order, batch_size)
    if name == "hogwild":
        return Hogwild(shard, team, order, runs[0].hyper, team.size)
    if name == "elastic":
        return Elastic(shard, team, order, batch_size, asked.elasticity, asked.communication_period)
    if name == "auto" and (copies := lockstep_copies(shard, order, runs, asked.patience)) > 1:
        return Lockstep(shard, team, order, runs[0].hyper, copies, is_even=asked.patience > 0)
    # A batch too small to split gets the same updates from one thread, and sooner.
    min_work = max(2 * INLINE_WORK, _MIN_BATCH_WORK_PER_FEATURE * shards.n_features)
    if batch_size > 1 and batch_size * row_work(shard) >= min_work:
        return Sync(shards, order, batch_size)
    return Serial(shard, team, order, batch_size)


def _between_processes(
    shards: Shards, order: Order, batch_size: int, asked: Parallelism
) -> Strategy:
    if asked.strategy in ("auto", "sync"):
        return Sync(shards, order, batch_size)
    coupling: Coupling
    if asked.strategy == "hogwild":
        coupling = HogwildCoupling(asked.waitall_period)
    elif asked.strategy == "elastic":
        coupling = ElasticCoupling(asked.elasticity)
    else:
        raise ValueError(f"strategy={asked.strategy!r} needs all rows in one process; use 'sync'.")
    return ParameterServer(shards.peers(), order, batch_size, asked.communication_period, coupling)
