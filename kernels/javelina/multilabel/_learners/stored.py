"""The check and the upgrade of what the learners store, for a model that is being opened."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from javelina._core.validation import FLOATS
from javelina._data.fitted import require_array, require_offsets
from javelina.bayes._gaussian_scores import UNEXPANDED
from javelina.multilabel._one_sided import NEVER


def require_state(state: Mapping[str, Any], n_labels: int, n_features: int) -> None:
    for name in state.keys() & {"coef", "linear", "quadratic"}:
        require_array(state[name], name, (n_labels, n_features), FLOATS)
    for name in state.keys() & {"intercept", "constant"}:
        require_array(state[name], name, (n_labels,), FLOATS)
    if "sigmoids" in state:
        require_array(state["sigmoids"], "sigmoids", (n_labels, 2), FLOATS)
    if "offsets" in state:
        count = len(require_array(state["values"], "values", (None,), (np.float32,)))
        require_array(state["outputs"], "outputs", (count,), below=n_labels)
        require_offsets(state["offsets"], "offsets", n_features, count)
    if UNEXPANDED[0] in state:
        outputs, features, *numbers = UNEXPANDED
        count = len(require_array(state[outputs], outputs, (None,), (np.int64,), below=n_labels))
        require_array(state[features], features, (count,), (np.int64,), below=n_features)
        for name in numbers:
            require_array(state[name], name, (count,), (np.float64,))


def with_unknown_labels_last(model: Mapping[str, Any]) -> dict[str, Any]:
    """The `_state` of a model of format 1 or 2, where a label that was never known scored 0."""
    state = model["_state"]
    name = "intercept" if "intercept" in state else "constant"
    is_last = state[name] == 0
    if "_sums" in model:
        is_last = model["_sums"]["tally"][1 : 1 + len(is_last), 1] == 0
    elif "estimators_" in model:
        is_last &= [clone is None for clone in model["estimators_"]]
        state = state | {"only_ones": np.array(False)}  # Its unknowns never counted as absent.
    elif "outputs" in state:
        is_last[state["outputs"]] = False
    else:
        is_last &= ~state["coef"].any(axis=1)
    return dict(state, **{name: np.where(is_last, NEVER, state[name])})
