"""scikit-learn-intelex's SVC, on all cores."""

from importlib import import_module
from importlib.util import find_spec


def svc_class():
    """None without the package."""
    return import_module("sklearnex.svm").SVC if find_spec("sklearnex") else None
