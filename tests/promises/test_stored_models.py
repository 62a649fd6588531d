"""A model that any release stored opens in every later one, and predicts and learns as it did."""

import pickle

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from javelina._core import base as _base
from tests.contract import modules_in_pickle
from tests.estimators import NAMES, answers, assert_same_answers, each, make, problem
from tests.promises.api import MODULES
from tests.promises.store import (
    CASES,
    CONTINUED,
    STORE,
    add_missing,
    add_missing_continuations,
    batch,
    continued_answers,
    current_folder,
    fitted,
    pickle_of,
)


@pytest.mark.parametrize(
    "path", sorted(STORE.glob("*/*.pickle")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_stored_model_predicts_as_it_did(path):
    model = pickle.loads(path.read_bytes())
    with np.load(path.with_suffix(".npz")) as stored:
        expected = dict(stored)
    got = answers(model, expected.pop("X"))
    assert_same_answers({method: got[method] for method in expected}, expected, 1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "path",
    sorted(STORE.glob("*/continued/*.npz")),
    ids=lambda path: f"{path.parents[1].name}/{path.stem}",
)
def test_a_stored_model_goes_on_learning_as_it_did(path):
    with np.load(path) as stored:
        expected = dict(stored)
    given = expected.pop("X"), expected.pop("y", None), expected.pop("queries")
    got = continued_answers(path.parents[1], path.stem, *given)
    if path.stem.startswith("PLSA") and path.parents[1].name in ("format-1", "format-2"):
        # Those releases weighed a batch by its documents. The next test holds today's rule.
        expected = {way: value for way, value in expected.items() if "warm_start" in way}
    # An exact solver's warm start may stop anywhere within `tol` of the optimum.
    tolerance = 3e-3 if path.stem == "LogisticRegression" else 1e-4
    assert_same_answers({method: got[method] for method in expected}, expected, tolerance)


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
@pytest.mark.parametrize("case", ["PLSA", "PLSA-plain"])
def test_an_older_topic_model_weighs_a_batch_by_its_tokens(folder, case):
    model = pickle.loads(pickle_of(STORE / folder, case).read_bytes())
    tokens, titles = batch(case)[0].sum(axis=0), np.eye(6)[[0] * 24]
    model.partial_fit(titles)
    expected = (tokens[0] + 24) / (tokens.sum() + 24)  # By documents, it would be over a half.
    assert model.topic_prior_ @ model.components_[:, 0] == pytest.approx(expected, abs=0.1)


def test_every_estimator_that_can_go_on_learning_has_its_continuations():
    models = {name: make(name) for name in NAMES}
    able = {n for n, m in models.items() if hasattr(m, "partial_fit") or hasattr(m, "warm_start")}
    assert able <= {name for name, _, _ in CONTINUED.values()}
    stored = {path.stem for path in current_folder().glob("continued/*.npz")}
    assert stored == set(CONTINUED), "Run `python -m tests.promises.store`."


def test_every_format_has_its_models():
    formats = {f"format-{version}" for version in range(1, _base.FORMAT_VERSION + 1)}
    assert {path.parent.name for path in STORE.glob("*/*.pickle")} == formats
    stored = {path.stem for path in current_folder().glob("*.pickle")}
    assert stored == set(CASES), "Run `python -m tests.promises.store`."


@pytest.mark.parametrize("case", CASES)
def test_what_a_model_stores_changes_only_with_the_format(case):
    stored = pickle.loads((current_folder() / f"{case}.pickle").read_bytes())
    assert sorted(vars(fitted(case))) == sorted(vars(stored)), "Raise FORMAT_VERSION."


def test_the_writer_adds_files_and_never_replaces_one(tmp_path):
    assert add_missing(tmp_path, ["GaussianNB"]) == ["GaussianNB"]
    released = current_folder(tmp_path) / "GaussianNB.pickle"
    released.write_bytes(b"as released")
    assert add_missing(tmp_path, ["GaussianNB", "BernoulliNB"]) == ["BernoulliNB"]
    assert released.read_bytes() == b"as released"


def test_the_writer_never_replaces_a_continuation(tmp_path):
    assert add_missing_continuations(tmp_path, ["GaussianNB"]) == ["GaussianNB"]
    released = pickle_of(current_folder(tmp_path), "GaussianNB")
    released.write_bytes(b"as released")
    assert add_missing_continuations(tmp_path, ["GaussianNB", "BernoulliNB"]) == ["BernoulliNB"]
    assert released.read_bytes() == b"as released"


@each()
def test_a_model_from_a_newer_format_is_refused(name, monkeypatch):
    newer = _base.FORMAT_VERSION + 1
    with monkeypatch.context() as patch:
        patch.setattr(_base, "FORMAT_VERSION", newer)
        stored = pickle.dumps(make(name).fit(*problem(name)))
    with pytest.raises(ValueError, match=f"was stored in format {newer}, .* Upgrade javelina"):
        pickle.loads(stored)


@each()
@pytest.mark.parametrize("layout", [np.array, sp.csr_array], ids=["dense", "sparse"])
def test_a_model_is_arrays_and_builtins_and_works_from_a_read_only_map(name, layout, tmp_path):
    X, y = problem(name)
    model = make(name).fit(layout(X), y)
    foreign = {module for module in modules_in_pickle(model) if module.split(".")[0] != "numpy"}
    assert foreign <= {*MODULES, "builtins"}
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_same_answers(answers(mapped, layout(X)), answers(model, layout(X)))


@pytest.mark.parametrize("case", sorted(path.stem for path in STORE.glob("format-1/*.pickle")))
def test_a_model_of_the_first_format_has_todays_attributes_and_refits(case):
    old, new = pickle.loads((STORE / "format-1" / f"{case}.pickle").read_bytes()), fitted(case)
    assert sorted(vars(old)) == sorted(vars(new))
    X, y = batch(case)
    X = CASES[case][2](X)
    changed = ("learning_rate", "eta0", "fit_intercept", "precondition")  # their defaults have
    changed += ("gamma", "scale", "refit", "noise")
    today = {name: value for name, value in new.get_params().items() if name.endswith(changed)}
    assert_same_answers(answers(clone(old).set_params(**today).fit(X, y), X), answers(new, X))
