"""Topic models: probabilistic latent semantic analysis."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from javelina.topics._plsa import PLSA
    from javelina.topics._plsa_cv import PLSACV

__all__ = ["PLSA", "PLSACV"]

if not TYPE_CHECKING:
    __getattr__, __dir__, _ = lazy_loader.attach(
        __name__, submod_attrs={"_plsa": ["PLSA"], "_plsa_cv": ["PLSACV"]}
    )
