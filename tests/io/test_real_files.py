"""The public data sets load to their published shapes."""

import gzip
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from javelina.io import load_arff, load_bow, load_cluto, load_ldac
from tests.data import data_path
from tests.io.files import dense


@pytest.mark.parametrize(
    ("name", "shape", "cardinality"),
    [
        ("emotions", (593, 72, 6), 1.869),
        ("scene", (2407, 294, 6), 1.074),
        ("yeast", (2417, 103, 14), 4.237),
        ("flags", (194, 19, 7), 3.392),
        ("enron", (1702, 1001, 53), 3.378),
        ("medical", (978, 1449, 45), 1.245),
        ("bibtex", (7395, 1836, 159), 2.402),
        ("delicious", (16105, 500, 983), 19.020),
        ("tmc2007", (28596, 500, 22), 2.158),
    ],
)
def test_mulan(name, shape, cardinality):
    folder = data_path(f"mulan_{name}")
    first, second = (load_arff(path, *folder.glob("*.xml")) for path in folder.glob("*.arff*"))
    assert (first.feature_names, first.label_names) == (second.feature_names, second.label_names)
    Y = np.vstack([first.Y, second.Y])
    assert (first.X.shape[0] + second.X.shape[0], first.X.shape[1], Y.shape[1]) == shape
    assert Y.sum(axis=1).mean() == pytest.approx(cardinality, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "rows", "features", "labels"),
    [("Music.arff", 592, 71, 6), ("Imdb.arff.bz2", 120_919, 1001, 28)],
)
def test_meka(name, rows, features, labels):
    data = load_arff(data_path("meka", name))
    assert (data.X.shape, data.Y.shape) == ((rows, features), (rows, labels))


def test_yeast_has_the_values_of_its_text_although_its_xml_is_in_another_order():
    path = data_path("mulan_yeast", "yeast-test.arff.gz")
    data = load_arff(path, path.with_name("yeast.xml"))
    with gzip.open(path, "rt") as file:
        assert_array_equal(
            np.hstack([data.X, data.Y]), np.loadtxt(file, comments="@", delimiter=",")
        )
    assert data.label_names == [f"Class{number}" for number in range(1, 15)]


def test_medicals_stale_label_count_is_refused():
    path = data_path("mulan_medical", "medical-train.arff")
    with pytest.raises(ValueError, match=r"says -C 45, but .* may not be the labels"):
        load_arff(path)
    by_xml, by_count = load_arff(path, path.with_name("medical.xml")), load_arff(path, -45)
    assert_array_equal(by_xml.Y, by_count.Y)
    assert_array_equal(dense(by_xml.X), dense(by_count.X))


@pytest.mark.parametrize(
    ("name", "shape", "nonzeros", "has_words"),
    [
        ("cranmed", (2431, 41_681), 140_658, False),
        ("la12", (6279, 31_472), 939_407, True),
        ("fbis", (2463, 2000), 393_386, False),
        ("tr45", (690, 8261), 193_605, True),
    ],
)
def test_cluto(name, shape, nonzeros, has_words):
    # fbis's .clabel is a C4.5 names file: a line of classes, then a placeholder for each column.
    with pytest.warns(UserWarning, match="2,001 names") if name == "fbis" else nullcontext():
        data = load_cluto(data_path(f"cluto_{name}", f"{name}.mat.gz"))
    assert (data.X.shape, data.X.nnz, len(data.row_classes)) == (shape, nonzeros, shape[0])
    assert len(data.feature_names or []) == shape[1] * has_words


def test_kos_keeps_its_words_in_place():
    folder = data_path("uci_kos")
    with pytest.warns(UserWarning, match="line 6907: 'temp'"):
        data = load_bow(folder / "docword.kos.txt.gz", folder / "vocab.kos.txt")
    assert (data.X.shape, data.X.nnz, len(data.feature_names)) == ((3430, 6906), 353_160, 6906)
    assert [data.feature_names[j] for j in np.argsort(-data.X.sum(axis=0))[:2]] == ["bush", "kerry"]


def test_reuters():
    folder = data_path("ldac_reuters")
    data = load_ldac(folder / "reuters.ldac", folder / "reuters.tokens")
    assert (data.X.shape, data.X.nnz, data.feature_names[0]) == ((395, 4258), 60_114, "church")
