"""The check of a model's array before a kernel sees it.

Kernels check no bounds, users slice and replace fitted arrays, and a stored model may be damaged.
A public array is checked at each use, and a private one when its model is opened.
"""

from typing import Any

import numpy as np

from javelina._data.rows import Array


def require_array(
    array: Any,
    name: str,
    shape: tuple[int | None, ...],
    dtypes: tuple[Any, ...] = (),
    *,
    below: int | None = None,
) -> Array:
    """Return `array`, or raise `ValueError`.

    None in `shape` is any length, and no `dtypes` is any. With `below`, it must hold positions.
    """
    found: Array = np.asarray(array)
    matching = (wanted in (None, size) for wanted, size in zip(shape, found.shape, strict=True))
    if found.shape != shape and not (found.ndim == len(shape) and all(matching)):
        wanted = str(shape).replace("None", "any")
        raise misfit(name, f"has shape {found.shape}, where the others need {wanted}")
    if dtypes and found.dtype not in dtypes:
        raise misfit(name, f"has dtype {found.dtype}, and not {np.dtype(dtypes[0])}")
    if below is not None and found.size:
        is_whole = found.dtype.kind in "iu"
        if not (is_whole and found.min() >= 0 and found.max() < below):
            raise misfit(name, f"must hold integers from 0 to {below - 1}")
    return found


def require_offsets(array: Any, name: str, n_runs: int, total: int, *, least: int = 0) -> None:
    """Raise unless `array` cuts `total` items into `n_runs` runs, of at least `least` each."""
    offsets = require_array(array, name, (n_runs + 1,), (np.int64, np.int32))
    if offsets[0] != 0 or offsets[-1] != total or (np.diff(offsets) < least).any():
        raise misfit(name, f"must rise from 0 to {total}")


def misfit(name: str, fault: str) -> ValueError:
    return ValueError(f"The fitted arrays do not fit each other: {name} {fault}.")


def named_classes(classes: Any, numbers: Array, n_classes: int) -> Array:
    """`classes_` at these numbers, of a model that tells `n_classes` apart."""
    return require_array(classes, "classes_", (n_classes,)).take(numbers)
