"""Naive Bayes: one pass over dense or sparse rows, for classes or for all labels at once."""

from typing import TYPE_CHECKING

from javelina.runtime.exports import lazy_exports

if TYPE_CHECKING:
    from javelina.bayes._counts import BernoulliNB, MultinomialNB
    from javelina.bayes._gaussian import GaussianNB
else:
    __getattr__, __dir__ = lazy_exports(__name__)

__all__ = ["BernoulliNB", "GaussianNB", "MultinomialNB"]
