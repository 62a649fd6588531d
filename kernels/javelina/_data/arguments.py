"""The check of a function's whole-number argument. It needs no scikit-learn."""

from numbers import Integral
from typing import Any


def check_integer(value: Any, name: str, least: int, most: int | None = None) -> int:
    if isinstance(value, Integral) and least <= int(value) and (most is None or int(value) <= most):
        return int(value)
    bounds = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise ValueError(f"{name} must be an integer {bounds}, got {value!r}.")
