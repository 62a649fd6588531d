"""Relevance vector machines."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from javelina.rvm._classifier import RVC
    from javelina.rvm._ensemble import RVCEnsemble
    from javelina.rvm._regressor import RVR

__all__ = ["RVC", "RVR", "RVCEnsemble"]

if not TYPE_CHECKING:
    __getattr__, __dir__, _ = lazy_loader.attach(
        __name__,
        submod_attrs={"_classifier": ["RVC"], "_ensemble": ["RVCEnsemble"], "_regressor": ["RVR"]},
    )
