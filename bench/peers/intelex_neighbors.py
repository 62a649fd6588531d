"""scikit-learn-intelex's nearest-neighbour estimators, on all cores."""

from importlib import import_module
from importlib.util import find_spec


def classifier():
    """An unfitted estimator, or None without the package."""
    return find_spec("sklearnex") and import_module("sklearnex.neighbors").KNeighborsClassifier()


def searcher(**settings):
    """Likewise, for `NearestNeighbors`."""
    return find_spec("sklearnex") and import_module("sklearnex.neighbors").NearestNeighbors(
        **settings
    )
