"""Relevance vector machines."""

from typing import TYPE_CHECKING

from javelina.runtime.lazy import lazy_imports

if TYPE_CHECKING:
    from javelina.rvm._classifier import RVC
    from javelina.rvm._ensemble import RVCEnsemble
    from javelina.rvm._regressor import RVR
else:
    __getattr__, __dir__, _ = lazy_imports(__name__)

__all__ = ["RVC", "RVR", "RVCEnsemble"]
