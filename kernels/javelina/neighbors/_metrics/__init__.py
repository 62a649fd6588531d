"""The metrics. Each has a file here, which fills in a `definition.Metric`, and a place below."""

from dataclasses import replace
from numbers import Real
from typing import Any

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
_OWN_DEFINITION = {metric.p: metric for metric in (MANHATTAN, EUCLIDEAN, CHEBYSHEV)}


def metric_named(name: str, p: Any = 2.0) -> Metric:
    """Only "minkowski" reads `p`."""
    if name not in METRICS:
        raise ValueError(f"metric must be one of {sorted(METRICS)}, got {name!r}.")
    if name != MINKOWSKI.name:
        return METRICS[name]
    if not (isinstance(p, Real) and float(p) > 0):
        raise ValueError(f"The Minkowski metric needs p above zero, got p={p!r}.")
    return _OWN_DEFINITION.get(float(p)) or replace(MINKOWSKI, p=float(p))
