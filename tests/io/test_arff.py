import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import issparse

from javelina.io import _arff_header
from tests.io.files import SAMPLES, assert_same, dense, write

NAN = np.nan


def arff(attributes, rows, relation="r"):
    declared = "".join(f"@attribute {attribute}\n" for attribute in attributes)
    return f"@relation {relation}\n{declared}@data\n{rows}"


FOUR = ["a numeric", "b {0,1}", "c numeric", "d {0,1}"]


def test_sample_with_every_kind_of_value(load):
    data = load("arff", SAMPLES["arff"])
    assert_array_equal(dense(data.X), [[120.5, 0], [-1e-3, 1], [0.12345678901234568, 0], [0, 0]])
    assert_array_equal(data.Y, [[1, 0], [0, NAN], [1, 1], [0, 1]])
    assert (data.feature_names, data.label_names) == (["tempo", "key"], ["calm", "très loud"])
    assert data.categories == {"key": ["major", "minor, 'natural'"]}
    assert data.strings["title"].tolist() == ["A été", None, "x", ""]
    assert_array_equal(data.sample_weight, [1, 2, 1, 0.5])
    assert data.relation == "songs: -C 2"


def test_types_of_the_results(load):
    data = load("arff", arff(FOUR, "1,0,?,1\n"), -1)
    assert (type(data.X), data.X.dtype, data.Y.dtype) == (np.ndarray, np.float64, np.int32)
    assert data.X.flags.writeable
    assert data.sample_weight is None
    X = load("arff", arff(FOUR, "1,0,0,1\n{2 5,0 0,1 1}\n")).X
    assert (X.format, X.indices.dtype, X.nnz, X.has_canonical_format) == ("csr", np.int32, 4, True)
    assert_array_equal(load("arff", arff(FOUR, "0.5,0,1,1\n"), 1).Y, [[0.5]])


def test_empty_rows_and_unused_columns_are_kept(load):
    data = load("arff", arff([*FOUR, "e numeric", "f {0,1}"], "{}\n{2 5}\n{ }\n"), -1)
    assert_array_equal(data.X.toarray(), [[0] * 5, [0, 0, 5, 0, 0], [0] * 5])
    assert_array_equal(data.Y, [[0], [0], [0]])


def test_no_rows_and_no_features(load):
    assert load("arff", arff(FOUR, ""), 1).X.shape == (0, 3)
    assert load("arff", arff(FOUR, "1,1,1,1\n"), 4).X.shape == (1, 0)
    assert load("arff", arff(FOUR, "{1 1}\n"), 4).X.shape == (1, 0)


@pytest.mark.parametrize(
    ("values", "numbers", "is_coded"),
    [
        ("0,1", [0, 1], False),
        ("1,0", [1, 0], False),
        ("3,-1.5,10", [3, -1.5, 10], False),
        ("YES,NO", [1, 0], False),
        ("false,true", [0, 1], False),
        ("red,green,blue", [0, 1, 2], True),
        ("no,yes,maybe", [0, 1, 2], True),
        ("2,02,7", [0, 1, 2], True),
    ],
)
def test_omitted_nominal_is_its_first_value_as_in_the_dense_twin(load, values, numbers, is_coded):
    attributes, declared = [f"x {{{values}}}", f"y {{{values}}}"], values.split(",")
    twin = load("arff", arff(attributes, "".join(f"{v},{v}\n" for v in declared)), -1)
    rows = "{}\n" + "".join(f"{{0 {v},1 {v}}}\n" for v in declared[1:])
    data = load("arff", arff(attributes, rows), -1)
    assert issparse(data.X)
    assert_same(data, twin)
    assert twin.X[:, 0].tolist() == twin.Y[:, 0].tolist() == numbers
    assert data.categories == ({"x": declared, "y": declared} if is_coded else {})


def test_quotes_and_escapes(load):
    names = [r"'a b'", r'"it\'s \"%\""', r"m\'usica", r"dise\~no", r"'\t\\\101{}'", "'{'"]
    data = load("arff", arff([f"{name} real" for name in names], "1 2\t3 , '4',\"5\",6, % c\n"))
    assert data.feature_names == ["a b", 'it\'s "%"', r"m\'usica", r"dise\~no", "\t\\A{}", "{"]
    assert_array_equal(data.X, [[1, 2, 3, 4, 5, 6]])
    assert_array_equal(load("arff", arff(["q{'','?'}"], "'?'\n?\n''\n")).X, [[1], [NAN], [0]])


def test_dates_are_text_and_ranges_are_ignored(load):
    text = arff(["day DATE 'yyyy-MM-dd HH:mm'", "n INTEGER [0, 9]"], "'2001-04-03 12:12',3\n")
    data = load("arff", text.replace("@attribute", "@ATTRIBUTE").replace("@data", " @Data % c"))
    assert (data.strings["day"].tolist(), data.X.tolist()) == (["2001-04-03 12:12"], [[3]])


@pytest.mark.parametrize(
    ("relation", "labels", "expected"),
    [
        ("'r: -C 1'", None, ["a"]),
        ("'r: -C -2 -split-number 9'", None, ["c", "d"]),
        ("r:-c 2", None, ["a", "b"]),
        ("'r: -C 1'", np.int64(-1), ["d"]),
        ("'r: -C 1'", 0, []),
        ("'vitamin-C 2'", None, []),
        ("'r-weka.filters.supervised.instance.SMOTE -C 2'", None, []),
    ],
)
def test_label_counts(load, relation, labels, expected):
    data = load("arff", arff(FOUR, "1,0,0,1\n", relation), labels)
    assert data.label_names == expected
    assert data.feature_names == [name for name in "abcd" if name not in expected]
    assert (data.Y is None) == (not expected)


def test_bad_label_counts(load):
    with pytest.raises(ValueError, match=r"line 1: labels=-5 asks for more labels than the 4"):
        load("arff", arff(FOUR, ""), -5)
    with pytest.raises(ValueError, match=r"line 2: 's' is a string .* cannot be a label"):
        load("arff", arff(["s string"], ""), 1)
    for labels in (True, 2.0, ["a"]):
        with pytest.raises(TypeError, match="labels must be"):
            load("arff", arff(FOUR, ""), labels)


@pytest.mark.parametrize(
    "xml",
    [
        '<labels xmlns="urn:labels"><label name="d"/><label name="b"></label></labels>',
        '<m:labels xmlns:m="urn:labels"><m:label name="d"><m:label name="b"/></m:label></m:labels>',
        '<labels><!-- <label name="a"/> --><label name="&#100;"/><label name="b"/></labels>'.encode(
            "utf-16"
        ),
    ],
)
def test_xml_wins_over_the_relation_and_keeps_the_order_of_the_file(load, tmp_path, xml):
    text = arff(FOUR, "5,0,6,1\n7,1,8,1\n", "'r: -C 1'")
    data = load("arff", text, write(tmp_path / "labels.xml", xml))
    assert (data.feature_names, data.label_names) == (["a", "c"], ["b", "d"])
    assert (data.X.tolist(), data.Y.tolist()) == ([[5, 6], [7, 8]], [[0, 1], [1, 1]])


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ('<labels>\n<label name="z"/></labels>', "line 2: the label 'z' is no attribute of"),
        ('<l><label name="a"/>\n<label name="a"/></l>', "line 2: the label 'a' is listed twice"),
        ("<labels><label/></labels>", "line 1: the label has no name"),
        ("<labels/>", "line 1: the file has no <label"),
        ('<labels>\n<label name="a"/>', "line 2: the XML is malformed"),
        ('<?xml version="1.0" encoding="nope"?><labels/>', "line 1: unknown encoding"),
        ('<!DOCTYPE l [<!ENTITY e "a">]><l><label name="&e;"/></l>', "line 1: .* DOCTYPE"),
    ],
)
def test_bad_xml(load, tmp_path, xml, message):
    with pytest.raises(ValueError, match=r"labels\.xml, " + message):
        load("arff", arff(FOUR, ""), str(write(tmp_path / "labels.xml", xml)))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,0,2", "declares 4 attributes, but the row has values for only 3"),
        ("1,0,2,1,1", "declares 4 attributes, but the row has more values"),
        ("1,0,,2,1", "expected a number or ? for 'c', found ',2'"),
        ("1;0;2;1", "expected a number or ? for 'a', found '1;0;2;1'"),
        ("1,2,2,1", "expected a declared value or ? for 'b', found '2'"),
        ("1,0,'2,1", "is never closed"),
        ("1,0,'2'3,1", "is closed in the middle of a word"),
        ("1,0,2,1,{-1}", "expected a row weight"),
        ("1,0,2,1,{2", "expected a row weight"),
        ("{0 1,4 1}", "expected an attribute index from 0 to 3 or a closing brace, found '4'"),
        ("{18446744073709551617 1}", "expected an attribute index"),
        ("{0 1,1 1", "or a closing brace, found the end of the line"),
        ("{0 1,2}", "expected a number or ? for 'c', found '}'"),
        ("{2 1,0 1,2 1}", "gives attribute 2 twice"),
        ("{0 1} 5", "expected the end of the row, found '5'"),
    ],
)
def test_bad_rows(load, row, cause):
    with pytest.raises(ValueError, match=r"data, line 9: .*" + re.escape(cause)):
        load("arff", arff(FOUR, f"1,0,2,1\n% comment\n{row}\n1,0,2,1\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file ends before its @data"),
        ("% c\na,b\n1,2\n", "line 2: expected @relation, found 'a,b'"),
        ("@relation r\n@attribute a real\n\n1\n", "line 4: expected @attribute, or @data"),
        (arff([], ""), "line 2: expected @attribute, found '@data'"),
        (arff(["a real", "a real"], ""), "line 3: the attribute 'a' is declared twice"),
        (arff(["a"], ""), "line 2: an attribute needs a name and a type"),
        (arff(["my name real"], ""), "line 2: .* A name with spaces needs quotes"),
        (arff(["a {x,y"], ""), "line 2: 'a' needs one value or more between braces"),
        (arff(["a {x,x}"], ""), "line 2: 'a' declares a value twice"),
        (arff(["bag relational"], ""), "line 2: 'bag' is relational"),
    ],
)
def test_bad_headers(load, text, message):
    with pytest.raises(ValueError, match="data, " + message):
        load("arff", text)


def test_attribute_limit(load, monkeypatch):
    monkeypatch.setattr(_arff_header, "MAX_ATTRIBUTES", 3)
    with pytest.raises(ValueError, match="line 5: there are more attributes than the limit of 3"):
        load("arff", arff(FOUR, ""))


@pytest.mark.parametrize(("values", "labels"), [("1,2", 0), ("0,1", 2000)])
def test_short_rows_that_stand_for_too_much_are_refused(load, monkeypatch, values, labels):
    monkeypatch.setattr("javelina.runtime.memory.available_memory", lambda: 10**8)
    text = arff([f"a{i} {{{values}}}" for i in range(2000)], "{}\n" * 100_000)
    with pytest.raises(MemoryError, match=r"Loading .*data needs about"):
        load("arff", text, labels)
