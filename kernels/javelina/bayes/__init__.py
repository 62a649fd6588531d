"""Naive Bayes: one pass over dense or sparse rows, for classes or for all labels at once."""

from typing import TYPE_CHECKING

from javelina.runtime.lazy import lazy_imports

if TYPE_CHECKING:
    from javelina.bayes._counts import BernoulliNB, MultinomialNB
    from javelina.bayes._gaussian import GaussianNB
else:
    __getattr__, __dir__, _ = lazy_imports(__name__)

__all__ = ["BernoulliNB", "GaussianNB", "MultinomialNB"]
