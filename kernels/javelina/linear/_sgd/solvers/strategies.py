"""Which strategy runs the epochs, given what was asked for and what workers the shards offer."""

from javelina.linear._sgd.solvers.elastic import Elastic, ElasticCoupling
from javelina.linear._sgd.solvers.hogwild import Hogwild, HogwildCoupling
from javelina.linear._sgd.solvers.lockstep import Lockstep, lockstep_copies
from javelina.linear._sgd.solvers.parameter_server import ParameterServer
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


def safe_strategy(shards: Shards, name: str) -> str:
    """Workers that descend alone on unlike shards pull apart, so they step together."""
    is_apart = name in ASYNCHRONOUS and shards.local() is None and not shards.peers().are_copies
    return "sync" if is_apart and are_skewed(shards.peers()) else name


def default_batch_size(shards: Shards, strategy: str) -> int:
    is_synchronous = strategy == "sync" or (strategy == "auto" and shards.local() is None)
    return _SYNC_BATCH if is_synchronous else 1


def choose_strategy(
    shards: Shards,
    order: Order,
    runs: list[Run],
    name: str,
    patience: int,
    elasticity: float,
    period: int | None,
    waitall_period: int | None,
) -> Strategy:
    """`patience` is how long the fit waits for a stall; 0 for a named schedule or set epochs."""
    batch_size, period = runs[0].hyper.batch_size, period and int(period)
    if (local := shards.local()) is None:
        if name not in ASYNCHRONOUS:  # A cluster has refused "serial" before it comes here.
            return Sync(shards, order, batch_size)
        is_elastic = name == "elastic"
        coupling = ElasticCoupling(elasticity) if is_elastic else HogwildCoupling(waitall_period)
        return ParameterServer(shards.peers(), order, batch_size, period, coupling)
    shard, team = local
    if batch_size == 1 and name != "sync":
        order.block = block_size(shard)
    if name == "serial":
        return Serial(shard, team, order, batch_size)
    if name == "hogwild":
        return Hogwild(shard, team, order, runs[0].hyper, team.size)
    if name == "elastic":
        return Elastic(shard, team, order, batch_size, elasticity, period)
    if name == "auto" and (copies := lockstep_copies(shard, order, runs, patience)) > 1:
        return Lockstep(shard, team, order, runs[0].hyper, copies)
    # A batch too small to split gets the same updates from one thread, and sooner.
    min_work = max(2 * INLINE_WORK, _MIN_BATCH_WORK_PER_FEATURE * shards.n_features)
    if batch_size > 1 and batch_size * row_work(shard) >= min_work:
        return Sync(shards, order, batch_size)
    return Serial(shard, team, order, batch_size)
