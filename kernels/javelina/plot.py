"""Pictures of fitted models. Each function draws on `ax`, or on a new figure, and returns the axes.

Needs matplotlib, which the `plot` extra installs.
"""

import copy
import unicodedata
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted, check_scalar

from javelina._core.validation import check_class_target, check_features, check_real_target
from javelina._data.layouts import dense_layout
from javelina._data.rows import Array
from javelina.linear import PegasosSVC, SGDClassifier, SGDRegressor
from javelina.rvm import RVC, RVR
from javelina.topics import PLSA, PLSACV

__all__ = [
    "block_load",
    "convergence",
    "explanation",
    "label_scores",
    "relevance_vectors",
    "top_words",
    "topic_counts",
]

# A user's words are neither mathtext nor TeX.
_VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
_GRID_POINTS = 200
_MARKERS = "os^Dv<>P"


def convergence(
    model: PLSA | SGDClassifier | SGDRegressor | PegasosSVC, *, ax: Axes | None = None
) -> Axes:
    """Draw a fit's progress: PLSA's likelihood with β, or the loss of SGD or Pegasos.

    PLSA shows its held-out likelihood, or its training objective if nothing was held out.
    """
    _require_fitted(model, PLSA, SGDClassifier, SGDRegressor, PegasosSVC)
    ax = _axes(ax)
    if isinstance(model, PLSA):
        _draw_tempering(ax, model.history_)
    else:
        _draw_losses(ax, model)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return ax


def _draw_tempering(ax: Axes, history: dict[str, Array]) -> None:
    values, name = history["held_out_log_likelihood"], "held-out log-likelihood"
    if np.isnan(values).all():
        values, name = history["train_objective"], "training objective"
    steps = np.arange(1, len(values) + 1)
    ax.plot(steps, values, ".-", color="C0", markersize=3)
    ax.set_xlabel("EM step")
    ax.set_ylabel(f"{name} per token", color="C0")
    twin = ax.twinx()
    twin.plot(steps, history["beta"], color="C1", drawstyle="steps-mid")
    twin.set_ylabel(r"$\beta$", color="C1")
    twin.set_ylim(0, 1.05)


def topic_counts(search: PLSACV, *, ax: Axes | None = None) -> Axes:
    """Draw each candidate's measures and its score's standard error, and mark the chosen one.

    The held-out perplexity goes on a second y-axis.
    """
    _require_fitted(search, PLSACV)
    ax, results = _axes(ax), search.results_
    for name in ("coherence", "distinctness", "score"):
        (line,) = ax.plot(results["n_components"], results[name], ".-", label=name)
    low, high = (results["score"] + sign * results["score_error"] for sign in (-1, 1))
    band: dict[str, Any] = {"color": line.get_color(), "alpha": 0.2, "label": "standard error"}
    ax.fill_between(results["n_components"], low, high, **band)
    ax.axvline(search.n_components_, color="black", linewidth=0.8, label="chosen")
    ax.set_xlabel("topics")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.legend()
    twin = ax.twinx()
    twin.plot(results["n_components"], results["perplexity"], ".:", color="C3")
    twin.set_ylabel("held-out perplexity", color="C3")
    return ax


def _draw_losses(ax: Axes, model: SGDClassifier | SGDRegressor | PegasosSVC) -> None:
    steps = np.arange(1, model.n_iter_ + 1)
    lines, names = ax.plot(steps, model.loss_curve_, ".-"), ["training loss + penalty"]
    if not isinstance(model, PegasosSVC) and len(model.validation_loss_curve_):
        lines += ax.plot(steps, model.validation_loss_curve_, ".-")
        names.append("validation loss")
    ax.set(xlabel="step" if isinstance(model, PegasosSVC) else "epoch", ylabel="loss")
    _legend(ax, lines, names)


def top_words(
    model: PLSA,
    n_words: int = 6,
    vocabulary: Any = None,
    *,
    topics: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a row for each topic: its likeliest words, on bars in proportion to P(w|z).

    Parameters
    ----------
    model : fitted PLSA
    n_words : int, default=6
    vocabulary : array-like of shape (n_features,), default=None
        The columns' words. None takes `feature_names_in_`, or else the column numbers.
    topics : sequence of int, default=None
        The topics to show, from the top down. None is all, the likeliest first.
    """
    _require_fitted(model, PLSA)
    prior = model.topic_prior_
    chosen = np.argsort(-prior, kind="stable") if topics is None else np.asarray(topics)
    if not (
        chosen.ndim == 1 and chosen.dtype.kind in "iu" and np.isin(chosen, range(len(prior))).all()
    ):
        raise ValueError(f"topics must list numbers from 0 to {len(prior) - 1}, got {topics!r}.")
    words = model.top_words(n_words, vocabulary)[chosen]
    columns = model.top_words(n_words, np.arange(model.n_features_in_))[chosen]
    probabilities = model.components_[chosen[:, None], columns]

    n_rows, n_columns = words.shape
    column_inches = 0.3 + 0.085 * max(8, *(len(_shown(word)) for word in words.flat))
    ax = _axes(ax, (1.4 + column_inches * n_columns, 0.9 + 0.35 * n_rows))
    rows, ranks = np.indices(words.shape).reshape(2, -1)
    lengths = 0.95 * probabilities / probabilities[:, :1]
    ax.barh(rows, lengths.ravel(), left=ranks, color="C0", alpha=0.3)
    for row, rank, word in zip(rows, ranks, words.flat, strict=True):
        ax.text(rank + 0.03, row, _shown(word), va="center", clip_on=True, **_VERBATIM)
    ax.set_yticks(range(n_rows), [f"{z} ({prior[z]:.0%})" for z in chosen], **_VERBATIM)
    ax.set(xlim=(0, n_columns), ylim=(n_rows - 0.5, -0.5), xticks=[])
    ax.set(xlabel="probability, relative to the topic's first word", ylabel="topic (share)")
    return ax


def block_load(load: Any, *, ax: Axes | None = None) -> Axes:
    """Draw PLSA's grid of blocks, each coloured by its load over the mean load.

    `load` is a fitted `PLSA`, or an array such as the `"block_seconds"` of `PLSA.profile`.
    """
    if hasattr(load, "fit"):
        _require_fitted(load, PLSA)
        load = load.block_counts_
    grid = np.asarray(load)
    is_grid = grid.ndim == 2 and grid.dtype.kind in "iuf"
    if not (is_grid and np.isfinite(grid).all() and (grid >= 0).all() and grid.any()):
        raise ValueError("load must be a 2-D grid of finite, non-negative numbers, not all zero.")
    ratios = grid / grid.mean()
    ax = _axes(ax, (5.2, 4.2))
    # The scale starts at zero and spans the mean twice, so that an even grid looks even.
    image = ax.imshow(ratios, cmap="Blues", vmin=0, vmax=max(2, ratios.max()))
    ax.figure.colorbar(image, ax=ax, label="load / mean load")
    ax.set(xlabel="word band", ylabel="document band")
    ax.set_title(f"Heaviest block: {ratios.max():.2f} × the mean")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def relevance_vectors(model: RVC | RVR, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw rows over what a relevance vector machine predicts, and ring its vectors.

    `RVC` on two features shows each class's region, paler where it is less sure. `RVR` on one
    feature shows its mean within a band of two standard deviations, and on two a map of its mean.

    Parameters
    ----------
    model : fitted RVC or RVR
        With any kernel but `"precomputed"`.
    X : array-like or sparse matrix of shape (n_samples, 1) or (n_samples, 2)
        The rows to show: the training rows, or any others.
    y : array-like of shape (n_samples,)
    """
    _require_fitted(model, RVC, RVR)
    if model.kernel == "precomputed":
        raise ValueError('A model with kernel="precomputed" has no feature space to draw.')
    if model.n_features_in_ > 2 or (isinstance(model, RVC) and model.n_features_in_ == 1):
        raise ValueError(
            "The picture needs two features, or one for an RVR, "
            f"but this {type(model).__name__} has {model.n_features_in_}."
        )
    X = dense_layout(check_features(model, X, reset=False), 1)
    vectors = dense_layout(model.relevance_vectors_, 1)
    y = (check_class_target if isinstance(model, RVC) else check_real_target)(y, len(X), model)
    if isinstance(model, RVC) and (unknown := set(y.tolist()) - set(model.classes_.tolist())):
        raise ValueError(f"y has classes that the model does not know: {sorted(unknown)}.")

    model = copy.copy(model)  # Without column names, the copy takes a plain grid with no warning.
    numbered = [f"feature {column}" for column in range(X.shape[1])]
    titles = list(model.__dict__.pop("feature_names_in_", numbered))
    spans = [_span(column) for column in np.vstack([X, vectors]).T]
    ax = _axes(ax)
    if isinstance(model, RVC):
        handles, names = _draw_regions(ax, model, X, y, spans)
    elif len(spans) == 2:
        handles, names = _draw_map(ax, model, X, y, spans)
    else:
        handles, names = _draw_band(ax, model, X, y, spans[0])
        heights = model.predict(vectors) if len(vectors) else np.empty(0)
        vectors, titles = np.column_stack([vectors, heights]), [*titles, "target"]
    rings = ax.scatter(vectors[:, 0], vectors[:, 1], s=130, c="none", edgecolors="k", zorder=3)
    ax.set_xlabel(_shown(titles[0]), **_VERBATIM)
    ax.set_ylabel(_shown(titles[1]), **_VERBATIM)
    _legend(ax, [*handles, rings], [*names, f"vectors ({len(vectors)})"], loc="best")
    return ax


_Entries = tuple[list[Artist], list[Any]]  # A legend has handles and names.


def _draw_regions(ax: Axes, model: RVC, X: Array, y: Array, spans: list[Array]) -> _Entries:
    probabilities = model.predict_proba(_plane(spans)).reshape(_GRID_POINTS, _GRID_POINTS, -1)
    n_classes = len(model.classes_)
    palette = plt.get_cmap("tab10") if n_classes <= 10 else plt.get_cmap("turbo", n_classes)
    colours = palette(np.arange(n_classes))
    runner_up, best = np.moveaxis(np.sort(probabilities)[..., -2:], -1, 0)
    shading = colours[probabilities.argmax(axis=-1)]
    shading[..., 3] = 0.08 + 0.3 * (best - runner_up)
    ax.pcolormesh(*spans, shading, rasterized=True)
    handles: list[Artist] = [
        ax.scatter(X[y == name, 0], X[y == name, 1], s=14, color=colour, marker=marker)
        for name, colour, marker in zip(model.classes_, colours, cycle(_MARKERS))
    ]
    return handles, list(model.classes_)


def _draw_map(ax: Axes, model: RVR, X: Array, y: Array, spans: list[Array]) -> _Entries:
    mean = model.predict(_plane(spans)).reshape(_GRID_POINTS, _GRID_POINTS)
    norm = Normalize(y.min(), y.max())
    mesh = ax.pcolormesh(*spans, mean, norm=norm, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="target")
    rows = ax.scatter(X[:, 0], X[:, 1], c=y, norm=norm, s=22, edgecolors="white", linewidths=0.5)
    return [rows], ["rows"]


def _draw_band(ax: Axes, model: RVR, X: Array, y: Array, span: Array) -> _Entries:
    mean, std = model.predict(span[:, None], return_std=True)
    band = ax.fill_between(span, mean - 2 * std, mean + 2 * std, color="C0", alpha=0.2, lw=0)
    rows = ax.scatter(X[:, 0], y, s=10, color="gray")
    (line,) = ax.plot(span, mean, color="C0")
    return [rows, line, band], ["rows", "mean", "± 2 std"]


def _span(values: Array) -> Array:
    low, high = float(values.min()), float(values.max())
    margin = 0.06 * (high - low or abs(low) or 1.0)
    return np.linspace(low - margin, high + margin, _GRID_POINTS)


def _plane(spans: list[Array]) -> Array:
    return np.column_stack([coordinate.ravel() for coordinate in np.meshgrid(*spans)])


def label_scores(
    scores: Any, label_names: Any = None, *, max_labels: int = 40, ax: Axes | None = None
) -> Axes:
    """Draw a row of bars for each label, from the lowest first measure down to the highest.

    Parameters
    ----------
    scores : array-like of shape (n_labels,), or a dict or frame of them
        One value a label, for one measure or several named ones. NaN is marked as undefined.
    label_names : array-like of shape (n_labels,), default=None
        None takes the index of a pandas series or frame, or else the column numbers.
    max_labels : int, default=40
        With more labels, only the lowest are shown, and the title says so.
    """
    check_scalar(max_labels, "max_labels", (int, np.integer), min_val=1)
    is_named = isinstance(scores, dict) or hasattr(scores, "columns")
    measures = list(scores.keys()) if is_named else ["score"]
    series = [scores[name] for name in measures] if is_named else [scores]
    shapes = sorted({np.shape(each) for each in series})
    if len(shapes) != 1 or len(shapes[0]) != 1 or shapes[0] == (0,):
        raise ValueError(f"scores needs one value a label for each measure, got shapes {shapes}.")
    table, (n_labels,) = np.array(series, np.float64), shapes[0]
    if np.isinf(table).any():
        raise ValueError("scores contains infinity.")
    if label_names is None:
        label_names = scores.index if hasattr(scores, "iloc") else range(n_labels)
    names = [_shown(name) for name in label_names]
    if len(names) != n_labels:
        raise ValueError(f"label_names has {len(names)} names for {n_labels} labels.")

    shown = np.argsort(table[0], kind="stable")[:max_labels]
    ax = _axes(ax, (6.4, 1.3 + (0.14 + 0.08 * len(table)) * len(shown)))
    thickness, bars = 0.8 / len(table), []
    for position, values in enumerate(table[:, shown]):
        centres = np.arange(len(shown)) - 0.4 + (position + 0.5) * thickness
        bars.append(ax.barh(centres, np.nan_to_num(values), thickness)[0])
        for centre in centres[np.isnan(values)]:
            ax.text(0, centre, " undefined", va="center", fontsize="x-small")
    ax.set_yticks(range(len(shown)), [names[label] for label in shown], **_VERBATIM)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.set_xlabel(_shown(measures[0]) if len(measures) == 1 else "score", **_VERBATIM)
    if len(shown) < n_labels:
        ax.set_title(f"The {len(shown)} lowest of {n_labels:,} labels", loc="left")
    if len(measures) > 1:
        ax.set_ylim(top=-1.5)  # The legend gets a row, or it would hide bars.
        _legend(ax, bars, measures, loc="upper left", ncols=len(measures), frameon=False)
    return ax


def explanation(features: Any, amounts: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a bar for each feature behind a label, from one row of `multilabel.explain`'s pair."""
    features, amounts = np.atleast_2d(features), np.atleast_2d(np.asarray(amounts, np.float64))
    if not features.shape == amounts.shape == (1, amounts.size):
        raise ValueError("features and amounts must be one row of each result of explain.")
    features, amounts = features[amounts != 0], amounts[amounts != 0]
    ax, places = _axes(ax, (5.2, 1 + 0.3 * len(amounts))), -np.arange(len(amounts))
    ax.barh(places, amounts, color=["C0" if amount > 0 else "C3" for amount in amounts])
    ax.set_yticks(places, [_shown(name) for name in features], **_VERBATIM)
    ax.set_xlabel("added to the label's score")
    return ax


def _require_fitted(model: Any, *kinds: type) -> None:
    if not isinstance(model, kinds):
        expected = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(
            f"This picture needs javelina's {expected}, not {type(model).__name__}. "
            "From a pipeline or a search, pass the fitted model inside it."
        )
    check_is_fitted(model)


def _axes(ax: Axes | None, inches: tuple[float, float] | None = None) -> Axes:
    return plt.subplots(figsize=inches, layout="constrained")[1] if ax is None else ax


def _shown(name: object) -> str:
    """With control characters as escapes: they have no glyph, and would make an SVG ill-formed."""
    return "".join(
        repr(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs", "Cn") else letter
        for letter in str(name)
    )


def _legend(ax: Axes, handles: Sequence[Artist], names: Sequence[Any], **style: Any) -> None:
    """The names go in afterwards, since a legend may drop those that start with an underscore."""
    legend = ax.legend(handles, ["entry"] * len(handles), fontsize="small", **style)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=_shown(name), **_VERBATIM)
