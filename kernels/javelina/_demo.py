"""Each family at work on the handwritten digits that scikit-learn ships."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split

import javelina
from javelina._data.rows import Array
from javelina._install import kernels_in_use
from javelina.runtime.parallel.team import thread_count

_DERIVED_LABELS = {
    "even": [0, 2, 4, 6, 8],
    "above four": [5, 6, 7, 8, 9],
    "prime": [2, 3, 5, 7],
    "has a loop": [0, 6, 8, 9],
}
_MOST_INK = 16


class _Digits(NamedTuple):
    counts: Array  # Each of 8 × 8 cells has so many inked points.
    digit: Array

    @property
    def X(self) -> Array:
        return self.counts / _MOST_INK

    @property
    def Y(self) -> Array:
        return np.column_stack([np.isin(self.digit, held) for held in _DERIVED_LABELS.values()])


def _label(base: Any, train: _Digits, test: _Digits) -> str:
    predicted = javelina.BinaryRelevance(base, random_state=0).fit(train.X, train.Y).predict(test.X)
    return f"micro-F1 {f1_score(test.Y, predicted, average='micro'):.3f} (derived labels)"


def _classify(model: Any, train: _Digits, test: _Digits) -> str:
    return f"accuracy {model.fit(train.X, train.digit).score(test.X, test.digit):.1%}"


def _classify_sparsely(train: _Digits, test: _Digits) -> str:
    model = javelina.RVC()
    return f"{_classify(model, train, test)} with {len(model.relevance_)} vectors"


def _find_topics(train: _Digits, test: _Digits) -> str:
    ten, one = (
        javelina.PLSA(n_topics, random_state=0).fit(train.counts).perplexity(test.counts)
        for n_topics in (10, 1)
    )
    return f"perplexity {ten:.1f} (one topic: {one:.1f})"


def run_demo() -> None:
    counts, digit = load_digits(return_X_y=True)
    train, test = (
        _Digits(counts[rows], digit[rows])
        for rows in train_test_split(np.arange(len(digit)), stratify=digit, random_state=0)
    )
    hogwild = javelina.SGDClassifier(strategy="hogwild", random_state=0)
    steps: dict[str, Callable[[_Digits, _Digits], str]] = {
        "BinaryRelevance(GaussianNB)": partial(_label, javelina.GaussianNB(var_smoothing=0.1)),
        "BinaryRelevance(LinearSVC)": partial(_label, javelina.LinearSVC()),
        "RVC": _classify_sparsely,
        "PLSA, ten topics": _find_topics,
        "SGDClassifier, Hogwild": partial(_classify, hogwild),
        "KNeighborsClassifier": partial(_classify, javelina.KNeighborsClassifier()),
    }
    print(
        f"javelina {javelina.__version__}, threads: {thread_count(None)}\n"
        f"Handwritten digits: {len(train.digit):,} images to fit, {len(test.digit)} to test.\n"
        f"Labels derived from each digit: {', '.join(_DERIVED_LABELS)}.\n"
        "PLSA reads an image as a document, and its cells as words.\n"
        f"Kernels: {kernels_in_use()}.\n\n"
        f"{'Model':<28}{'Fit and test':>13}  Quality on the test images",
        flush=True,
    )
    for name, step in steps.items():
        step(train, test)  # This call is not timed, since it may compile.
        start = time.perf_counter()
        quality = step(train, test)
        print(f"{name:<28}{(time.perf_counter() - start) * 1e3:>10.0f} ms  {quality}", flush=True)
