"""Topic models: probabilistic latent semantic analysis."""

from typing import TYPE_CHECKING

from javelina.runtime.lazy import lazy_imports

if TYPE_CHECKING:
    from javelina.topics._plsa import PLSA
    from javelina.topics._plsa_cv import PLSACV
else:
    __getattr__, __dir__, _ = lazy_imports(__name__)

__all__ = ["PLSA", "PLSACV"]
