"""The metrics. Each has a file here, which fills in a `definition.Metric`, and a place below."""

from dataclasses import replace

from javelina.neighbors._metrics.chebyshev import CHEBYSHEV
from javelina.neighbors._metrics.cosine import CORRELATION, COSINE
from javelina.neighbors._metrics.definition import Metric
from javelina.neighbors._metrics.euclidean import EUCLIDEAN, SQEUCLIDEAN
from javelina.neighbors._metrics.haversine import HAVERSINE
from javelina.neighbors._metrics.inner_product import INNER_PRODUCT
from javelina.neighbors._metrics.manhattan import MANHATTAN
from javelina.neighbors._metrics.minkowski import MINKOWSKI
from javelina.neighbors._metrics.plain import HAMMING, JACCARD, NAN_EUCLIDEAN

_BOUNDED = MANHATTAN, EUCLIDEAN, CHEBYSHEV, MINKOWSKI, COSINE, INNER_PRODUCT, HAVERSINE
_PLAIN = HAMMING, JACCARD, NAN_EUCLIDEAN
_VARIANTS = {"sqeuclidean": SQEUCLIDEAN, "correlation": CORRELATION}  # They share kernels.
METRICS = {metric.name: metric for metric in _BOUNDED + _PLAIN} | _VARIANTS
ALIASES = {alias: name for name, metric in METRICS.items() for alias in metric.aliases}
_OWN_DEFINITION = {metric.p: metric.name for metric in (MANHATTAN, EUCLIDEAN, CHEBYSHEV)}


def metric_named(name: str, p: float = 2.0) -> Metric:
    """Only "minkowski" reads `p`."""
    if name not in METRICS:
        raise ValueError(f"metric must be one of {sorted(METRICS)}, got {name!r}.")
    metric = METRICS[effective_metric(name, p)]
    return replace(metric, p=float(p)) if metric is MINKOWSKI else metric


def effective_metric(metric: str, p: float) -> str:
    """The key of `METRICS` that scikit-learn's `metric` and `p` stand for."""
    if metric != MINKOWSKI.name:
        return ALIASES.get(metric, metric)
    if p is None or not p > 0:
        raise ValueError(f"The Minkowski metric needs p > 0, got p={p!r}.")
    return _OWN_DEFINITION.get(p, metric)
