"""Seeds for estimators whose clones are fitted side by side.

Unseeded clones would draw from NumPy's global generator in whatever order their threads reach it.
So one seed is drawn first, and lent to them.
"""

from collections.abc import Callable
from typing import Any

from sklearn.base import clone


def unset_seeds(estimator: Any) -> list[str]:
    """The parameters, nested ones too, for which a fit would draw from the global generator."""
    parameters = estimator.get_params()
    return [
        name
        for name, value in parameters.items()
        if value is None and name.rpartition("__")[2] == "random_state"
        if getattr(parameters.get(name.rpartition("__")[0], estimator), "_draws_a_seed", True)
    ]


def seeded(estimator: Any, draw: Callable[[], int]) -> Any:
    """`estimator` itself if it has no unset seed, or else a clone with a seed for each."""
    if not (names := unset_seeds(estimator)):
        return estimator
    seed = draw()
    return clone(estimator).set_params(
        **{name: (seed + place) % 2**32 for place, name in enumerate(names)}
    )
