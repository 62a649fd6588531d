"""Keeping what is derived from fitted arrays, for as long as nobody can have edited them.

Users edit fitted arrays in place, and to notice that by reading them would cost as much as the
model is large. So an attribute lends its array, as a view that every further view keeps alive.
Lending drops what was derived, and nothing is kept until the loan has ended.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from javelina._data.rows import Array

Result = TypeVar("Result")


class _Record:
    def __init__(self) -> None:
        self.loan: Callable[[], Array | None] = lambda: None  # Lending makes it a weak reference.
        self.kept: list[Any] = []  # All the arrays of a result share one list of it.


# By an array's id. It is no part of an estimator, whose stored state and copies must not carry it.
_records: dict[int, _Record] = {}


def _record_of(array: Array) -> _Record:
    if id(array) not in _records:
        weakref.finalize(array, _records.pop, id(array), None)
    return _records.setdefault(id(array), _Record())


class Watched:
    """A fitted array that `derived` may rely on. It lives in the instance's `__dict__` as usual."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        if self._name not in vars(estimator):
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        if not isinstance(array := vars(estimator)[self._name], np.ndarray):
            return array
        record = _record_of(array)
        if (lent := record.loan()) is None:
            lent = np.asarray(array.data)  # A view of a plain view would refer to the array.
        record.loan, record.kept = weakref.ref(lent), []
        return lent

    def __set__(self, estimator: Any, array: Any) -> None:
        if isinstance(array, np.ndarray):  # Whoever assigns an array may hold it for ever.
            record = _record_of(array)
            record.loan, record.kept = weakref.ref(array), []
        vars(estimator)[self._name] = array

    def __delete__(self, estimator: Any) -> None:
        self.__get__(estimator, type(estimator))
        del vars(estimator)[self._name]


def derived(estimator: Any, names: Sequence[str], compute: Callable[..., Result]) -> Result:
    """`compute` of the named `Watched` arrays. The result must not refer to them, or change."""
    arrays = [vars(estimator)[name] for name in names]
    if not all(isinstance(array, np.ndarray) for array in arrays):
        return compute(*arrays)
    records = [_record_of(array) for array in arrays]
    if (kept := records[0].kept) and all(record.kept is kept for record in records):
        return cast(Result, kept[0])
    kept = []
    for record in records:  # This comes first, so that a loan made meanwhile drops the result.
        record.kept = kept if record.loan() is None else []
    kept.append(compute(*arrays))
    return cast(Result, kept[0])
