"""Dual descent on one large block, whose rows several threads divide.

After Ma, Smith, Jaggi, Jordan, Richtárik and Takáč, "Adding vs. Averaging in Distributed
Primal-Dual Optimization". Each of K parts sweeps some rows on a copy of the weights, which it moves
σ times as far as its steps warrant, since the others will move them too. That is the usual sweep
with σ times the costs. The paper's σ is K. Anything above K / 2 still ascends and takes longer
steps, and merging several times a sweep soon damps what overshoots.
"""

from itertools import pairwise

import numpy as np

from javelina.linear._exact.block import Block
from javelina.linear._exact.dual.descent import Descent, begin_pass, end_pass
from javelina.linear._exact.dual.sweep import SWEEP, SweepBuffers
from javelina.runtime.memory import aligned_zeros
from javelina.runtime.parallel.team import Team

MOST_PARTS = 4  # More need so many more sweeps that they gain nothing.
DAMPING_PER_PART = 0.65
_MERGES_PER_SWEEP = 4


def descend_in_parts(block: Block, job: Descent, n_parts: int, most_visits: int) -> None:
    run, weights, sweep = job.runs[0], job.weights[0], SWEEP[job.duals.shape[1]]
    sigma = DAMPING_PER_PART * n_parts
    block = block._replace(targets=block.targets._replace(factors=job.factors[0] * sigma))
    shared = job.duals, job.bias_square[0], job.norms, job.order
    parts = [
        SweepBuffers(
            aligned_zeros(weights.shape, weights.dtype), *shared, job.sums.copy(), job.masks
        )
        for _ in range(n_parts)
    ]

    def visit(task: tuple[SweepBuffers, tuple[int, int]]) -> slice:
        """Leaves the part's change of the weights. Returns where its active rows now stand."""
        part, (first, last) = task
        part.weights[:], part.sums[:] = weights, 0
        kept = sweep(block, part, int(run["open"]), first, last, first, not run["is_check"])
        part.weights[:] -= weights
        return slice(first, kept)

    with Team(n_parts) as team:
        while run["open"]:
            begin_pass(job, 0)
            n_rounds = max(_MERGES_PER_SWEEP, run["n_active"] // (n_parts * most_visits))
            edges = np.linspace(0, run["n_active"], n_rounds * n_parts + 1, dtype=int).tolist()
            for at in range(0, n_rounds * n_parts, n_parts):
                ranges = pairwise(edges[at : at + n_parts + 1])
                for kept in team.map(visit, list(zip(parts, ranges, strict=True))):
                    start, run["kept"] = run["kept"], run["kept"] + kept.stop - kept.start
                    job.order[start : run["kept"]] = job.order[kept]
                weights += sum(part.weights for part in parts) / sigma
                job.sums[:] += sum(part.sums for part in parts) / sigma
            end_pass(job, 0)
