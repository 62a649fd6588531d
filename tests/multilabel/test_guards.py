"""Taggers that would otherwise be quietly wrong."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_multilabel_classification
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

import javelina
from javelina import BinaryRelevance, LabelTree
from javelina.multilabel import scorer

COUNTS, Y = make_multilabel_classification(900, 40, n_classes=6, random_state=0)
X = normalize(COUNTS)
each_tagger = pytest.mark.parametrize("kind", [BinaryRelevance, LabelTree])


@each_tagger
def test_a_rare_label_that_cannot_be_learnt_is_not_given_to_every_row(kind):
    noise = np.random.default_rng(0).random((900, 20)) < 0.008
    model = kind(threshold="macro_f1", random_state=0).fit(X, np.c_[Y, noise])
    assert model.predict(X)[:, 6:].mean(axis=0).max() < 0.1


@each_tagger
def test_a_magnitude_that_prunes_the_model_away_is_reported(kind):
    with pytest.warns(UserWarning, match='sum of squares.*prune="auto"'):
        kind(prune=0.1).fit(100 * X, Y)


@each_tagger
def test_a_scorer_refuses_other_columns(kind):
    frame = pd.DataFrame(Y, columns=list("abcdef"))
    model, precision = kind().fit(X, frame), scorer("precision_at_1")
    with pytest.raises(ValueError, match="5 labels"):
        precision(model, X, Y[:, 1:])
    with pytest.raises(ValueError, match="label_names_"):
        precision(model, X, frame.iloc[:, ::-1])


@pytest.mark.filterwarnings("ignore:The scoring")
def test_a_search_with_several_scorers_takes_weights():
    scoring = {"p": scorer("precision_at_3")}
    search = GridSearchCV(LabelTree(), {"prune": [0.1]}, scoring=scoring, refit="p", cv=2)
    assert search.fit(X, Y, sample_weight=np.ones(900)).best_score_ > 0.3


@pytest.mark.parametrize(
    "kind", ["BinaryRelevance", "CalibratedLabelRanking", "LabelTree", "MLkNN"]
)
@pytest.mark.parametrize("names", [[0, 1, 2], [2, 0, 1], [70, 8, 19], ["sea", "sky", "sun"]])
def test_score_refuses_reordered_columns_of_any_name(kind, names):
    rows = np.random.default_rng(0).normal(size=(90, 3))
    labels = (rows > 0).astype(int)
    frame = pd.DataFrame(labels, columns=names)
    model = getattr(javelina, kind)().fit(rows, frame)
    assert model.score(rows, frame) == model.score(rows, labels) > 0.6
    with pytest.raises(ValueError, match="another order"):
        model.score(rows, frame[names[::-1]])
    if set(names) != {0, 1, 2}:  # A frame without names says nothing of the order.
        assert model.score(rows, pd.DataFrame(labels)) == model.score(rows, labels)
