"""What every estimator shares: a stored format and all-or-nothing fits."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, wraps
from typing import Any, ClassVar, Self, TypeVar, cast

from sklearn.base import BaseEstimator

from javelina._core.sklearn_internals import validate_parameter_constraints
from javelina._core.validation import N_JOBS

Method = TypeVar("Method", bound=Callable[..., Any])

# Raise it when a fitted attribute changes, and upgrade older states in `_upgrade_state`.
FORMAT_VERSION = 3


class rollback(AbstractContextManager["rollback"]):
    """Leave an estimator as it was if the block fails or is interrupted.

    The block must bind new arrays to attributes, never write into the ones it finds there.
    """

    def __init__(self, estimator: object) -> None:
        self._estimator = estimator
        self._before = dict(vars(estimator))

    def restore(self) -> None:
        self._estimator.__dict__ = self._before

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is not None:
            self.restore()


def validate_params(estimator: Any) -> None:
    """Raise unless the parameters meet the class's `_parameter_constraints`.

    Those still at our defaults are passed over: checking them would be a tenth of a small fit.
    """
    kind = type(estimator)
    defaults = _parameter_defaults(cast(type, kind))
    given = {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in defaults or value is not defaults[name]
    }
    validate_parameter_constraints(estimator._parameter_constraints, given, kind.__name__)


def all_or_nothing(fit: Method) -> Method:
    """Check the parameters, then run `fit` under `rollback`."""

    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        validate_params(self)
        before = rollback(self)
        try:  # Under `with`, Ctrl-C could strike in `__exit__` and leave the new model behind.
            return fit(self, *args, **kwargs)
        except BaseException:
            before.restore()
            raise

    return cast(Method, guarded)


@cache
def _parameter_names(kind: Any) -> tuple[str, ...]:
    return tuple(super(Estimator, kind)._get_param_names())


def our_class(kind: type) -> type:
    """The class itself, or the nearest of ours that a user has derived it from."""
    return next(base for base in kind.__mro__ if base.__module__.startswith("javelina."))


@cache
def _parameter_defaults(kind: type) -> dict[str, Any]:
    """Those of our nearest constructor, which a user's subclass may not repeat."""
    parameters = inspect.signature(our_class(kind)).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Fitted state is NumPy arrays and builtins, apart from objects that the user handed in."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {"n_jobs": N_JOBS}
    _auto_request_sample_weight = True  # scikit-learn's own estimators do so from 1.10 on.
    n_jobs: int | None
    n_features_in_: int

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """Reading the signature at each call would be a tenth of a small fit."""
        return list(_parameter_names(cast(type, cls)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, but this javelina "
                f"reads formats up to {FORMAT_VERSION}. Upgrade javelina to open it."
            )
        if version < FORMAT_VERSION:
            state = _parameter_defaults(cast(type, type(self))) | state
            self._upgrade_state(state, version)
        self.__dict__.update(state)
        if "n_features_in_" in state:
            self._check_private_arrays()

    def _check_private_arrays(self) -> None:
        """Raise `ValueError` unless a stored model's private arrays fit each other."""

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        """Turn the attributes of an older format, fitted or not, into today's, in place.

        Parameters that the format lacked are already there, at their defaults.
        """


class MetaEstimator(Estimator):
    """Wraps `estimator`, where None stands for a default."""

    _default_estimator: ClassVar[Callable[[], Any]]
    estimator: Any

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested one, such as `estimator__C`, reaches the default too."""
        nested = any(name.startswith("estimator__") for name in params)
        if nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = type(self)._default_estimator()
        super().set_params(**params)
        return self
