"""What every reader shares: text, compression, limits, blocks and threads."""

import bz2
import gzip
import lzma
import re

import pytest

from javelina._ext import number_rows
from javelina.io import _bzip2, _source, load_ldac
from tests.host import our_threads
from tests.io.files import SAMPLES, assert_same, loader, write

COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".XZ": lzma.compress}
every_format = pytest.mark.parametrize("kind", SAMPLES)


@every_format
@pytest.mark.parametrize("block_bytes", [1, 7, 1 << 19])
def test_the_way_of_saving_changes_nothing(load, monkeypatch, kind, block_bytes):
    text = SAMPLES[kind]
    expected = load(kind, text)
    monkeypatch.setattr(_source, "BLOCK_BYTES", block_bytes)
    for variant in [
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        "\ufeff" + text,
        text[:-1],
        "\n" + text.replace("\n", "\n \n"),
        "% é\n" + text.replace("\n", " % 1 '\n\t% 2\n"),
        "\t" + text.replace("\n", " \t\n  "),
        re.sub(r"(?<=\d) (?=\d)|(?<=@attribute) ", "\t", text),
    ]:
        assert_same(load(kind, variant, n_jobs=3), expected)
    for encoding in ["utf-16", "cp1252"]:
        assert_same(load(kind, text.encode(encoding), encoding=encoding), expected)


@every_format
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_whole_and_cut_short(load, tmp_path, kind, suffix):
    packed, path = COMPRESSORS[suffix](SAMPLES[kind].encode()), tmp_path / f"data{suffix}"
    assert_same(loader(kind)(write(path, packed)), load(kind, SAMPLES[kind]))
    for content in [packed[:5], packed[: len(packed) // 2], packed[:-1], SAMPLES[kind]]:
        with pytest.raises(ValueError, match=f"data{suffix}, line .*: the compressed data is dam"):
            loader(kind)(write(path, content))


def test_a_wrong_encoding_is_named_with_its_line(load):
    with pytest.raises(
        ValueError, match=r"line 3: the text is not utf-8-sig \(byte 0xe8.*encoding="
    ):
        load("arff", SAMPLES["arff"].encode("cp1252"))
    with pytest.raises(LookupError):
        load("arff", SAMPLES["arff"], encoding="nope")


def test_bad_arguments(load, tmp_path):
    with pytest.raises(FileNotFoundError):
        load_ldac(tmp_path / "absent.gz")
    with pytest.raises(TypeError):
        load_ldac(0)
    with pytest.raises(ValueError, match="n_jobs"):
        load("ldac", "0\n", n_jobs=0)


def test_line_limit(load, monkeypatch):
    monkeypatch.setattr(_source, "BLOCK_BYTES", 16)
    monkeypatch.setattr(_source, "MAX_LINE_BYTES", 100)
    assert load("ldac", "0\n0" + " " * 99 + "\n").X.shape == (2, 0)
    with pytest.raises(ValueError, match="line 2: the line is longer than the limit of 100 bytes"):
        load("ldac", "0\n0" + " " * 100 + "\n")


@pytest.mark.parametrize(
    ("kind", "start", "filler", "suffix"),
    [
        ("arff", "", b"%%%\n", ".gz"),
        ("arff", "@relation ", b"a", ".gz"),
        ("cluto", "1 1 1\n", b"\n", ".gz"),
        ("xc", "1 1 1\n", b" ", ".bz2"),
    ],
)
def test_a_bomb_is_refused_long_before_its_end(tmp_path, kind, start, filler, suffix):
    compress = COMPRESSORS[suffix]
    mebibyte = compress(filler * ((1 << 20) // len(filler)))
    assert len(mebibyte) * _source.MAX_EXPANSION < 1 << 20
    path = write(tmp_path / f"bomb{suffix}", compress(start.encode()) + mebibyte * 10_000)
    with pytest.raises(ValueError, match=r"bomb.*(expands to more than|longer than the limit)"):
        loader(kind)(path)


def test_rows_that_outgrow_memory_are_refused(load, monkeypatch):
    monkeypatch.setattr("javelina.runtime.memory.available_memory", lambda: 10**6)
    monkeypatch.setattr("javelina.runtime.memory.ALWAYS_FITS", 0)
    with pytest.raises(MemoryError, match=r"Loading .*data needs about"):
        load("ldac", "1 0:1\n" * 100_000)


@pytest.mark.parametrize("n_jobs", [1, 2, 7])
def test_threads_keep_the_order_of_rows_and_report_the_first_fault(load, monkeypatch, n_jobs):
    monkeypatch.setattr(_source, "BLOCK_BYTES", 256)
    lines = [f"1 0:{row + 1}\n" for row in range(5000)]
    assert load("ldac", "".join(lines), n_jobs=n_jobs).X.data.tolist() == list(range(1, 5001))
    lines[3000:] = ["x\n"] * 2000
    with pytest.raises(ValueError, match="line 3001: "):
        load("ldac", "".join(lines), n_jobs=n_jobs)
    assert not our_threads()


def test_a_tokeniser_refuses_text_without_its_last_newline():
    with pytest.raises(ValueError, match="whole lines"):
        number_rows.ldac(b"1 0:1", 1, None)


@pytest.fixture(scope="module")
def many_bzip2_blocks():
    text = "".join(f"1 {row * row % 23}:{row + 1}\n" for row in range(80_000)).encode()
    return text, bz2.compress(text, 1)  # At this level a block has 100 kB of text.


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_bzip2_blocks_are_read_apart(tmp_path, monkeypatch, many_bzip2_blocks, n_jobs):
    text, packed = many_bzip2_blocks
    path = write(tmp_path / "data.bz2", packed + bz2.compress(b"") + packed)
    monkeypatch.setattr(_bzip2, "_CHUNK_BYTES", 10_000)
    monkeypatch.delattr(_bzip2, "_texts_in_order")
    assert_same(load_ldac(path, n_jobs=n_jobs), load_ldac(write(tmp_path / "data", 2 * text)))


def test_bzip2_with_a_mark_by_chance_or_padding(tmp_path, monkeypatch, many_bzip2_blocks):
    text, packed = many_bzip2_blocks
    expected, marks = load_ldac(write(tmp_path / "data", text)), _bzip2._marks
    assert_same(load_ldac(write(tmp_path / "data.bz2", packed + bytes(500))), expected)
    monkeypatch.setattr(_bzip2, "_marks", lambda data: [*marks(data), 4 * len(data)])
    assert_same(load_ldac(write(tmp_path / "data.bz2", packed), n_jobs=3), expected)


@pytest.mark.parametrize("place", [5, 11, 30_000, -30_000, -8, -2])
def test_a_changed_byte_of_bzip2_is_refused(tmp_path, many_bzip2_blocks, place):
    packed = bytearray(many_bzip2_blocks[1])
    packed[place] ^= 0xFF
    with pytest.raises(ValueError, match=r"data\.bz2, line"):
        load_ldac(write(tmp_path / "data.bz2", bytes(packed)), n_jobs=3)


@pytest.mark.parametrize("place", [5, 11, 30, 60])
def test_a_damaged_later_stream_of_bzip2_is_not_taken_for_padding(tmp_path, place):
    stream = bz2.compress(b"".join(b"1 %d:1\n" % row for row in range(200)))
    damaged, path = bytearray(stream), tmp_path / "streams.ldac.bz2"
    damaged[place] ^= 16
    path.write_bytes(stream * 3 + bytes(9))
    assert load_ldac(path).X.shape[0] == 600
    path.write_bytes(stream + damaged + stream)
    with pytest.raises(ValueError, match="damaged"):
        load_ldac(path)
