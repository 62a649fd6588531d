"""Naive Bayes: one pass over dense or sparse rows, for classes or for all labels at once."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from javelina.bayes._counts import BernoulliNB, MultinomialNB
    from javelina.bayes._gaussian import GaussianNB

__all__ = ["BernoulliNB", "GaussianNB", "MultinomialNB"]

if not TYPE_CHECKING:
    __getattr__, __dir__, _ = lazy_loader.attach(
        __name__,
        submod_attrs={"_counts": ["BernoulliNB", "MultinomialNB"], "_gaussian": ["GaussianNB"]},
    )
