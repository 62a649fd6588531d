import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from javelina import PLSA, PLSACV, RVC, RVR, PegasosSVC, SGDClassifier, plot

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

# As mathtext the first would fail to draw, and a legend would drop the second.
AWKWARD = [r"$\nonsense_$", "_hidden", "$5 to $10"]
COUNTS = np.random.default_rng(0).poisson(np.tile([[9, 4, 1], [1, 3, 9]], (20, 1)))
X, CODES = make_blobs(60, centers=3, cluster_std=0.8, random_state=0)


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def topics():
    return PLSA(2, n_blocks=2, random_state=0).fit(pd.DataFrame(COUNTS, columns=AWKWARD))


def strings(texts):
    return [text.get_text() for text in texts]


def assert_drawn_verbatim(ax, words):
    ax.figure.canvas.draw()
    found = [text for text in ax.figure.findobj(Text) if text.get_text() in words]
    assert set(strings(found)) == set(words)
    assert not any(text.get_parse_math() for text in found)


def test_convergence_shows_the_held_out_likelihood_and_beta(topics):
    ax = plot.convergence(topics)
    assert_array_equal(ax.lines[0].get_ydata(), topics.history_["held_out_log_likelihood"])
    assert_array_equal(ax.figure.axes[1].lines[0].get_ydata(), topics.history_["beta"])


def test_convergence_with_nothing_held_out_shows_the_training_objective():
    model = PLSA(2, validation_fraction=0, max_iter=1).fit(COUNTS)
    ax = plot.convergence(model)
    assert_array_equal(ax.lines[0].get_xydata(), [[1, model.history_["train_objective"][0]]])
    assert "training" in ax.get_ylabel()


def test_convergence_shows_each_loss_curve():
    sgd = SGDClassifier(alpha=1, max_iter=3, tol=None, random_state=0)
    sgd.fit(X, CODES, X_val=X[:9], y_val=CODES[:9])
    svm = PegasosSVC(alpha=10, max_iter=4).fit(X, CODES)
    curves = {sgd: [sgd.loss_curve_, sgd.validation_loss_curve_], svm: [svm.loss_curve_]}
    for model, expected in curves.items():
        assert_array_equal([line.get_ydata() for line in plot.convergence(model).lines], expected)


def test_top_words_are_in_order_on_bars_of_their_probability(topics):
    ax = plot.top_words(topics, topics=[1, 0])
    assert strings(ax.texts) == topics.top_words(3)[::-1].ravel().tolist()
    ranked = -np.sort(-topics.components_[::-1])
    widths = np.reshape([bar.get_width() for bar in ax.patches], (2, 3))
    assert_allclose(widths / widths[:, :1], ranked / ranked[:, :1], rtol=1e-5)
    assert_drawn_verbatim(ax, AWKWARD)


def test_block_load_is_relative_to_the_mean(topics):
    counts = topics.block_counts_
    assert_allclose(plot.block_load(topics).images[0].get_array(), counts / counts.mean())
    assert "2.50" in plot.block_load([[5, 1], [2, 0]]).get_title()


def test_regions_have_the_colour_of_the_predicted_class():
    frame, y = pd.DataFrame(X, columns=["$a_$", "_b"]), np.array(AWKWARD)[CODES]
    model = RVC().fit(frame, y)
    ax = plot.relevance_vectors(model, frame, y)
    mesh, *classes, rings = ax.collections
    assert_array_equal(rings.get_offsets(), X[model.relevance_])
    corners = mesh.get_coordinates()
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2)[::9, ::9].reshape(-1, 2)
    predicted = model.predict(pd.DataFrame(centres, columns=frame.columns))
    colours = mesh.get_array()[::9, ::9, :3].reshape(-1, 3)
    for name, points in zip(model.classes_, classes, strict=True):
        assert_array_equal(points.get_offsets(), X[y == name])
        assert_allclose(
            np.unique(colours[predicted == name], axis=0), points.get_facecolor()[:, :3]
        )
    assert_drawn_verbatim(ax, [*AWKWARD, *frame.columns])


def test_the_band_is_two_deviations_about_the_mean():
    x, y = X[:, :1], np.sin(X[:, 0]) + 0.1 * X[:, 1]
    model = RVR().fit(x, y)
    ax = plot.relevance_vectors(model, x, y)
    band, _, rings = ax.collections
    edge = band.get_paths()[0].vertices
    mean, std = model.predict(edge[:, :1], return_std=True)
    assert_allclose(np.abs(edge[:, 1] - mean), 2 * std)
    assert_array_equal(rings.get_offsets()[:, 0], x[model.relevance_, 0])


def test_a_regression_on_two_sparse_features_is_a_map():
    rows = sp.csr_array(X)
    model = RVR(kernel="linear").fit(rows, X[:, 0])
    mesh = plot.relevance_vectors(model, rows, X[:, 0]).collections[0]
    edges = mesh.get_coordinates()[1:, :, 0]
    assert_allclose(mesh.get_array(), (edges[:, 1:] + edges[:, :-1]) / 2, atol=0.01)


@pytest.mark.parametrize("n_features", [1, 2])
def test_a_model_without_vectors_is_drawn(n_features):
    rows, y = np.ones((5, n_features)), np.full(5, 3.0)
    ax = plot.relevance_vectors(RVR().fit(rows, y), rows, y)
    assert_drawn_verbatim(ax, ["vectors (0)"])


def test_label_scores_are_sorted_and_keep_their_names():
    scores = pd.DataFrame({"_f1": [0.9, np.nan, 0.2], "$a_$": [0.1, 0.5, 0.3]}, index=AWKWARD)
    ax = plot.label_scores(scores)
    assert strings(ax.get_yticklabels()) == [AWKWARD[2], AWKWARD[0], AWKWARD[1]]
    assert [bar.get_width() for bar in ax.patches] == [0.2, 0.9, 0, 0.3, 0.1, 0.5]
    assert strings(ax.texts) == [" undefined"]
    assert_drawn_verbatim(ax, [*AWKWARD, *scores.columns])


def test_of_many_labels_the_lowest_are_shown():
    ax = plot.label_scores(np.linspace(1, 0, 5000), max_labels=2)
    assert strings(ax.get_yticklabels()) == ["4999", "4998"]
    assert ax.get_title("left") == "The 2 lowest of 5,000 labels"


def test_given_axes_are_used_and_nothing_else_changes(topics):
    figure, panels = plt.subplots(5)
    settings = dict(plt.rcParams)
    calls = {
        plot.convergence: [topics],
        plot.top_words: [topics],
        plot.block_load: [topics],
        plot.relevance_vectors: [RVC().fit(X, CODES), X, CODES],
        plot.label_scores: [[0.5]],
    }
    for ax, (draw, arguments) in zip(panels, calls.items(), strict=True):
        assert draw(*arguments, ax=ax) is ax
        assert ax.has_data()
    assert plt.get_fignums() == [figure.number]
    assert dict(plt.rcParams) == settings


def draw_fitted(model, rows, shown=CODES):
    return plot.relevance_vectors(model.fit(rows, CODES), rows, shown)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: plot.convergence(PLSA()), NotFittedError, "not fitted"),
        (lambda m: plot.top_words(make_pipeline(m)), TypeError, "PLSA, not Pipeline"),
        (lambda m: plot.top_words(m, topics=[2]), ValueError, "from 0 to 1"),
        (lambda m: plot.top_words(m, topics=[]), ValueError, "from 0 to 1"),
        (lambda m: plot.top_words(m, 2, ["one"]), ValueError, "vocabulary must list 3"),
        (lambda m: plot.block_load([[0, 0]]), ValueError, "not all zero"),
        (lambda m: plot.block_load({"block_seconds": [[1]]}), ValueError, "2-D grid"),
        (lambda m: draw_fitted(RVC(), X[:, :1]), ValueError, "two features"),
        (lambda m: draw_fitted(RVR(), np.tile(X, 2)), ValueError, "this RVR has 4"),
        (lambda m: draw_fitted(RVC(kernel="precomputed"), X @ X.T), ValueError, "precomputed"),
        (lambda m: draw_fitted(RVC(), X, CODES + 1), ValueError, r"does not know: \[3\]"),
        (lambda m: draw_fitted(RVC(), X, CODES[1:]), ValueError, "60 rows and y has 59"),
        (lambda m: plot.label_scores({"micro_f1": 0.5}), ValueError, "one value a label"),
        (lambda m: plot.label_scores({"a": [1], "b": [1, 0]}), ValueError, "one value a label"),
        (lambda m: plot.label_scores([np.inf]), ValueError, "infinity"),
        (lambda m: plot.label_scores([1, 0], ["one"]), ValueError, "1 names for 2 labels"),
        (lambda m: plot.label_scores([1], max_labels=0), ValueError, "max_labels"),
    ],
)
def test_bad_input_is_named_and_opens_no_figure(topics, call, error, message):
    with pytest.raises(error, match=message):
        call(topics)
    assert not plt.get_fignums()


def test_control_characters_are_drawn_as_escapes(tmp_path):
    model = PLSA(2, max_iter=3, random_state=0).fit(np.eye(2) + 1)
    ax = plot.top_words(model, vocabulary=["bell\x07", "esc\x1b[0m"])
    assert {text.get_text() for text in ax.texts} == {"bell\\x07", "esc\\x1b[0m"}


def test_topic_counts_mark_the_choice():
    counts = np.random.default_rng(0).poisson(1, (40, 12))
    search = PLSACV([2, 3], random_state=0).fit(counts)
    lines = {line.get_label(): line for line in plot.topic_counts(search).lines}
    assert list(lines["coherence"].get_ydata()) == list(search.results_["coherence"])
    assert lines["chosen"].get_xdata()[0] == search.n_components_
    band = lines["score"].axes.collections[0].get_paths()[0].vertices[:, 1]
    assert band.min() == (search.results_["score"] - search.results_["score_error"]).min()
