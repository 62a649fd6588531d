"""Files as Weka, MEKA, MOA and KEEL write them, and the way out for what is not read."""

import gzip
import io as streams
import zipfile

import numpy as np
import pytest

from javelina import io
from tests.io.files import SAMPLES, assert_same, loader, write
from tests.memory import peak_memory

pytestmark = pytest.mark.filterwarnings("error")


def arff(tmp_path, attributes, rows, relation="r", **options):
    text = "\n".join([f"@relation {relation}", *attributes, "@data", *rows])
    return io.load_arff(write(tmp_path / "file.arff", text), **options)


@pytest.mark.parametrize(
    ("relation", "labels"),
    [
        ("'generators.RandomRBFGenerator -c 3 -a 4'", []),
        ("'songs -C 1'", []),
        ("'songs -c 2: -C 1'", ["a"]),
        ("'weka.filters.x-songs: -C -1'", ["c"]),
        ("'songs:-c 2'", ["a", "b"]),
        ("'songs-weka.filters.unsupervised.attribute.Remove-R1: -C 2'", ["a", "b"]),
        ("'songs: -c 1 -C +2'", ["a", "b"]),
        ("'songs: -C 1.5'", []),
        ("'ConceptDriftStream -s (ArffFileStream -f C:/songs.arff -c 2)'", []),
    ],
)
def test_a_label_count_stands_after_the_first_colon(tmp_path, relation, labels):
    attributes = [f"@attribute {name} numeric" for name in "abc"]
    assert arff(tmp_path, attributes, ["1,0,1"], relation).label_names == labels


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        *[("y", "n"), ("T", "F"), ("pos", "neg"), ("+", "-"), ("yes", "0"), ("1", "no")],
        *[("Y", "false"), ("+1", "neg"), ("tested_positive", "tested_negative")],
        *[("HasDiseaseYes", "HasDiseaseNo"), ("class_1", "class_0"), ("spam", "nonspam")],
        *[("recurrence-events", "no-recurrence-events"), ("is_toxic", "is_not_toxic")],
    ],
)
def test_yes_and_no_are_read_by_meaning(tmp_path, yes, no):
    attributes = [f"@attribute a {{{yes},{no}}}", f"@attribute b {{{no},{yes}}}"]
    data = arff(tmp_path, attributes, [f"{yes},{yes}", f"{no},{no}", "{}"], labels=2)
    assert data.Y.tolist() == [[1, 1], [0, 0], [1, 0]]
    assert data.categories == {"a": [no, yes], "b": [no, yes]}


@pytest.mark.parametrize("values", ["spam,ham", "f,m", "no,n", "yes,unknown", "class_1,class_2"])
def test_a_pair_with_no_meaning_is_refused_until_its_positive_value_is_named(tmp_path, values):
    attributes, rows = [f"@attribute a {{{values}}}"], values.split(",")
    with pytest.raises(ValueError, match=r"line 2: the label 'a' .* positive="):
        arff(tmp_path, attributes, rows, labels=1)
    for positive in (rows[0], rows[:1], {"a": rows[0]}):
        assert arff(tmp_path, attributes, rows, labels=1, positive=positive).Y.tolist() == [
            [1],
            [0],
        ]


def test_a_named_positive_value_overrules_words_and_numbers(tmp_path):
    attributes = ["@attribute a {no,yes}", "@attribute b {1,2}", "@attribute c {1,2}"]
    data = arff(tmp_path, attributes, ["no,1,1", "yes,2,2"], labels=2, positive=["no", "2"])
    assert (data.Y.tolist(), data.X.tolist()) == ([[1, 0], [0, 1]], [[1], [2]])


@pytest.mark.parametrize(
    ("positive", "error", "cause"),
    [
        ("Spam", ValueError, "has the value 'Spam'"),
        (["spam", "ham"], ValueError, "both values of 'a'"),
        ({"b": "spam"}, ValueError, "no two-valued label 'b'"),
        (1, TypeError, "as the file spells it"),
    ],
)
def test_a_positive_value_that_settles_nothing_is_refused(tmp_path, positive, error, cause):
    with pytest.raises(error, match=cause):
        arff(tmp_path, ["@attribute a {spam,ham}"], [], labels=1, positive=positive)


@pytest.mark.parametrize(
    ("values", "numbers"),
    [("yes,no,unknown", [1, 0, 2]), ("unknown,N,Y", [2, 0, 1]), ("t", [1]), ("t,u,v", [0, 1, 2])],
)
def test_a_yes_or_no_among_other_values_is_not_inverted(tmp_path, values, numbers):
    data = arff(tmp_path, [f"@attribute a {{{values}}}"], values.split(","), labels=1)
    assert data.Y.ravel().tolist() == numbers


@pytest.mark.parametrize(
    ("count", "name"), [(1, "AddID-Cfirst"), (1, "RemoveUseless"), (-1, "StringToWordVector-R1")]
)
def test_after_a_filter_that_moves_attributes_their_types_must_confirm_the_count(
    tmp_path, count, name
):
    relation = f"'songs: -C {count} -weka.filters.unsupervised.attribute.{name}'"
    attributes = ["@attribute a {0,1}", "@attribute b real"][::count]
    assert arff(tmp_path, attributes, [], relation).label_names == ["a"]
    with pytest.raises(ValueError, match="may not be the labels"):
        arff(tmp_path, attributes[::-1], [], relation)


def test_wekas_attribute_weights_and_javas_numbers(tmp_path):
    kinds = ["numeric {0.5}", "{1,2} {2}", "{7}", "string {0.5}"]
    attributes = [f"@attribute a{at} {kind}" for at, kind in enumerate(kinds)]
    assert arff(tmp_path, attributes, ["1.5f,2,7,x", "2D,1,7,y"]).X.tolist() == [
        [1.5, 2, 7],
        [2, 1, 7],
    ]


def test_keel(tmp_path):
    attributes = ["@attribute a integer[1,10]", "@attribute b real [0.0, 1.0]"]
    attributes += ["@attribute Class{positive,negative}", "@inputs a, b", "@outputs Class"]
    data = arff(tmp_path, attributes, ["3, <null>, positive", "4, 1, <null>"])
    np.testing.assert_array_equal(data.X, [[3, np.nan], [4, 1]])
    np.testing.assert_array_equal(data.Y, [[1], [np.nan]])


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_last_ctrl_z_changes_nothing(tmp_path, kind):
    clean = loader(kind)(write(tmp_path / "clean", SAMPLES[kind]))
    for text in (SAMPLES[kind], SAMPLES[kind].rstrip("\n")):
        assert_same(loader(kind)(write(tmp_path / "dos", text + "\x1a\x1a")), clean)


def test_compression_without_its_suffix_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "file.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("file.arff", SAMPLES["arff"])
    write(tmp_path / "file", gzip.compress(SAMPLES["arff"].encode()))
    for name in ("file.zip", "file"):
        with pytest.raises(ValueError, match=r"encoding=.*suffix \.gz.*unpack a \.zip"):
            io.load_arff(tmp_path / name)


def test_other_sources_are_told_the_way(tmp_path):
    with pytest.raises(TypeError, match="write_text"):
        io.load_arff(streams.StringIO(SAMPLES["arff"]))
    with pytest.raises(ValueError, match="load_svmlight_file"):
        io.load_xc(write(tmp_path / "file", "0,2 1:0.5 3:2\n"))


def test_a_half_of_xcs_two_file_form_keeps_its_empty_rows(tmp_path):
    data = io.load_xc(write(tmp_path / "trn_X_Y.txt", "3 3\n0:1 2:1\n\n1:2\n"))
    assert data.X.toarray().tolist() == [[1, 0, 1], [0, 0, 0], [0, 2, 0]]
    assert data.Y is None


def test_one_column_takes_little_more_than_its_values(tmp_path):
    path = write(tmp_path / "file", "@relation r\n@attribute a real\n@data\n" + "1.5\n" * 4_000_000)
    assert peak_memory(lambda: io.load_arff(path, n_jobs=1)) < 3.3 * 8 * 4_000_000


def test_strings_count_against_the_memory_that_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr("javelina.runtime.memory.ALWAYS_FITS", 0)
    monkeypatch.setattr("javelina.runtime.memory.available_memory", lambda: 10**6)
    with pytest.raises(MemoryError, match="is available"):
        arff(tmp_path, ["@attribute a string"], ["word" * 100] * 5000)
