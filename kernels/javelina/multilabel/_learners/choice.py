"""The one place that looks at a learner's type."""

from collections.abc import Mapping
from typing import Any

from javelina.bayes._counts import BernoulliNB, MultinomialNB
from javelina.bayes._gaussian import GaussianNB
from javelina.linear._estimators import LinearSVC, LogisticRegression
from javelina.multilabel._learners.clones import ClonesAdapter
from javelina.multilabel._learners.composed import CalibratedAdapter
from javelina.multilabel._learners.linear import LinearAdapter, PrunedAdapter
from javelina.multilabel._learners.protocol import Adapter
from javelina.multilabel._learners.statistics import StatisticsAdapter

_ADAPTERS: dict[type, type[Adapter]] = {
    LinearSVC: LinearAdapter,
    LogisticRegression: LinearAdapter,
    GaussianNB: StatisticsAdapter,
    MultinomialNB: StatisticsAdapter,
    BernoulliNB: StatisticsAdapter,
}

# The adapters above call neither of these, so they would bypass a subclass's own.
_BYPASSED_METHODS = ("fit", "partial_fit")


def _listed_base(kind: type) -> type | None:
    return next((base for base in kind.__mro__ if base in _ADAPTERS), None)


def adapter_for(learner: Any) -> Adapter:
    """The adapter for a new fit. A subclass that fits in its own way gets clones."""
    base = _listed_base(kind := type(learner))
    methods = ((getattr(kind, name, None), getattr(base, name, None)) for name in _BYPASSED_METHODS)
    if base is None or (kind is not base and any(own is not ours for own, ours in methods)):
        return ClonesAdapter(learner)
    return _ADAPTERS[base](learner)


def adapter_of_model(learner: Any, model: Mapping[str, Any]) -> Adapter:
    """The adapter that made `model`.

    What is stored decides, and not the learner's methods: a pickle may hold the joint state of a
    subclass that `adapter_for` would clone.
    """
    base, state = _listed_base(type(learner)), model["_state"]
    if base is None or ("estimators_" in model and "constant" in state):
        adapter: Adapter = ClonesAdapter(learner)
    else:
        adapter = PrunedAdapter(learner) if "offsets" in state else _ADAPTERS[base](learner)
    return CalibratedAdapter(adapter) if "sigmoids" in state else adapter
