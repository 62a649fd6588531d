"""The parts of a file, in order, are the whole file."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

from javelina import io
from javelina.io import _ranges, _source
from tests.io.files import SAMPLES, dense, loader, write

pytestmark = pytest.mark.filterwarnings("error")
ENDS = pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])


def parts(path, count, parse=lambda file: file.read(), **options):
    for index in range(count):
        with io.open_part(path, (index, count), **options) as file:
            yield parse(file)


def assert_parts_are_the_whole(load, path, counts, **options):
    whole = load(path, **options)
    for count in counts:
        found = [load(path, part=(index, count), **options) for index in range(count)]
        for name in whole.keys() & {"X", "Y"}:
            joined = np.vstack([dense(each[name]) for each in found])
            np.testing.assert_array_equal(joined, dense(whole[name]))
        assert all(each.get("feature_names") == whole.get("feature_names") for each in found)


@ENDS
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("header_lines", [0, 2])
def test_each_line_is_in_one_part_wherever_the_cuts_fall(
    tmp_path, monkeypatch, end, mark, header_lines
):
    monkeypatch.setattr(_ranges, "_PIECE_BYTES", 3)
    monkeypatch.setattr(_source, "BLOCK_BYTES", 5)
    lines = ["a,é", "", "1,2", "", "", "\ufeff日本\u2028\x0c", "a longer line", "9"]
    header, body = (
        "".join(f"{line}\n" for line in each).encode()
        for each in (lines[:header_lines], lines[header_lines:])
    )
    for last in ("", end, end + "\x1a"):
        path = write(tmp_path / "file", mark + end.join(lines) + last)
        for count in (1, 2, 3, 60):
            found = list(parts(path, count, header_lines=header_lines))
            assert all(text.startswith(header) for text in found)
            assert b"".join(text[len(header) :] for text in found) == body


def test_pandas_numpy_and_scikit_learn_parse_a_part(tmp_path):
    table = pd.DataFrame({"größe": np.arange(30) / 4, "n": np.arange(30)})
    path = write(tmp_path / "file", table.to_csv(index=False).encode("cp1252"))
    options = {"header_lines": 1, "encoding": "cp1252"}
    frames = list(parts(path, 3, pd.read_csv, **options))
    assert all(9 <= len(frame) <= 11 for frame in frames)
    pd.testing.assert_frame_equal(pd.concat(frames, ignore_index=True), table)
    arrays = parts(path, 3, lambda file: np.loadtxt(file, delimiter=",", skiprows=1), **options)
    np.testing.assert_array_equal(np.vstack(list(arrays)), table)

    def libsvm(file):
        return load_svmlight_file(file, n_features=3, zero_based=False)[0].toarray()

    found = parts(write(path, "1 1:2\r0 2:3\r1 3:4"), 5, libsvm, header_lines=0)
    np.testing.assert_array_equal(np.vstack(list(found)), np.diag([2, 3, 4]))


def test_pandas_refuses_a_cut_inside_quotes(tmp_path):
    path = write(tmp_path / "file", 'a,b\n1,"one\ntwo"\n')
    with pytest.raises(pd.errors.ParserError, match="EOF inside string"):
        list(parts(path, 2, pd.read_csv, header_lines=1))


@ENDS
@pytest.mark.parametrize("kind", ["arff", "xc", "ldac"])
def test_our_formats(tmp_path, kind, end):
    path = write(tmp_path / "file", "\ufeff% a note\n\n".replace("\n", end))
    write(path, path.read_bytes() + SAMPLES[kind].replace("\n", end).encode())
    options = {"vocabulary": write(tmp_path / "words", "a\nb\nc\nd\ne")} if kind == "ldac" else {}
    assert_parts_are_the_whole(loader(kind), path, (1, 2, 3, 40), **options)


@pytest.mark.parametrize("n_rows", [3, 5, 6, 7])
def test_blank_lines_of_xc_are_rows_as_in_the_whole_file(tmp_path, n_rows):
    path = write(tmp_path / "file", f"{n_rows} 3 2\n0 0:1\n\n# note\n1 1:2\n \n 2:3\n\n%\n\n\n")
    assert_parts_are_the_whole(io.load_xc, path, (1, 2, 5, 35))


@ENDS
def test_a_fault_has_its_line_in_the_whole_file(tmp_path, end):
    path = write(tmp_path / "file", end.join(["20 3 2", *["0 0:1"] * 18, "0 7:1", "0 0:1"]))
    assert io.load_xc(path, part=(0, 2)).X.shape == (10, 3)
    with pytest.raises(ValueError, match="line 20: expected a feature"):
        io.load_xc(path, part=(1, 2))
    write(path, end.join(["1 0:1"] * 9 + ["0", "1 5:1"]))
    with pytest.raises(ValueError, match="line 11: word 5 is beyond n_words=5"):
        io.load_ldac(path, n_words=5, part=(1, 2))


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's count of bytes read")
def test_little_but_the_part_is_read(tmp_path):
    def bytes_read():
        with open("/proc/self/io", encoding="ascii") as file:
            return int(file.readline().split()[1])

    path = write(tmp_path / "file", "1000000 3 2\n" + "0,1 0:0.25 2:0.5\n" * 1_000_000)
    before = bytes_read()
    assert io.load_xc(path, part=(9, 10)).X.shape == (100_000, 3)
    assert bytes_read() - before < 0.16 * path.stat().st_size


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_what_cannot_be_divided_says_why(tmp_path):
    plain = write(tmp_path / "file", "1 0:1\n")
    packed = write(tmp_path / "file.gz", gzip.compress(b"1 0:1\n"))
    os.mkfifo(tmp_path / "pipe")
    for path, options, cause in [
        (packed, {}, "Decompress it first"),
        (tmp_path / "pipe", {}, "Save it as a file"),
        (plain, {"encoding": "utf-16"}, "Convert it to UTF-8"),
        (plain, {"header_lines": 2}, "ends within its header"),
        (plain, {"header_lines": -1}, "header_lines must be"),
        *((plain, {"part": part}, "part must be") for part in [(2, 2), (-1, 2), (0.0, 1), 1, None]),
    ]:
        with pytest.raises(ValueError, match=cause):
            io.open_part(path, **{"part": (0, 2), "header_lines": 0} | options)
    with pytest.raises(ValueError, match="Pass vocabulary or n_words"):
        io.load_ldac(plain, part=(0, 2))
