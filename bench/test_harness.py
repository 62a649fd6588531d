"""The benchmarks' own rules: verdicts, the exit status, and what publishing replaces."""

import csv
import re
import shutil
import subprocess
import sys
from dataclasses import asdict

import pytest

from bench import replay
from bench.publish import HEADLINES, ROOT, publish
from bench.rows import Row, everyday


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        (Row("", 1, "peer", 4, 4), "met"),
        (Row("", 1, "peer", 3.9, 4), "MISSED"),
        (Row("", 1, "peer", 9, 4, quality_met=False), "MISSED (quality)"),
        (Row("", 1, "peer", 0.5, 0.05), "slower, floor held"),
        (Row("", 1, "peer", 0.5), "slower"),
        (Row("", 1, "peer", 2), "no floor"),
        (Row("", 1, "peer", None, 4), "peer missing"),
        (Row("", 2.1, limit=2), "MISSED"),
        (Row("", 1.9, limit=2), "met"),
    ],
)
def test_verdict(row, verdict):
    assert row.verdict == verdict


def test_everyday_shapes_give_their_worst_ratio_and_geometric_mean():
    shapes = [Row("tall", 1, "peer", 32), Row("wide", 4, "peer", 2)]
    *kept, worst, mean = everyday("Fit", shapes, worst_floor=1, mean_floor=3)
    assert kept == shapes
    assert (worst.ratio, worst.quality, worst.verdict) == (0.5, "wide", "MISSED")
    assert (mean.ratio, mean.verdict) == (pytest.approx(4), "met")


def test_a_missed_floor_fails_the_run(tmp_path):
    (tmp_path / "test_io.py").write_text(
        "from bench.rows import Row\n"
        "def test_met(report): report.add(Row('ahead', 1, 'peer', 3, 2))\n"
        "def test_missed(report): report.add(Row('behind', 1, 'peer', 1, 2))\n"
    )
    options = ["-p", "bench.conftest", f"--save={tmp_path / 'run.json'}"]
    command = [sys.executable, "-m", "pytest", *options, tmp_path]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "1 failed, 1 passed" in run.stdout


def records(docs):
    with open(docs / "benchmarks.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_publishing_replaces_only_what_ran(tmp_path):
    docs = shutil.copytree(ROOT / "docs", tmp_path / "docs")
    before, page = records(docs), (docs / "replications.md").read_text(encoding="utf-8")
    assert set(HEADLINES) <= {record["case"] for record in before}
    row = {"family": "io", **asdict(Row("Loading IMDB, plain", 1, "liac-arff", 2, 8))}
    publish([{"cpu": "another", "rows": [row], "tables": {"mlknn": "A new table"}}], docs)

    (changed,) = (new for old, new in zip(before, records(docs), strict=True) if old != new)
    assert (changed["ratio"], changed["verdict"], changed["cpu"]) == ("2", "MISSED", "another")
    losses = (docs / "performance.md").read_text(encoding="utf-8").partition("<!-- losses -->")[2]
    assert "Loading IMDB, plain" in losses
    new_page = (docs / "replications.md").read_text(encoding="utf-8")
    assert "A new table" in new_page
    assert new_page.count("**") == page.count("**") - 2


def test_the_tests_do_not_import_the_benchmarks():
    statement = re.compile(r"^\s*(from|import) bench\b", re.MULTILINE)
    files = (ROOT / "tests").rglob("*.py")
    assert [path for path in files if statement.search(path.read_text(encoding="utf-8"))] == []


def test_a_replay_schedules_lends_and_pays_for_its_workers(monkeypatch):
    monkeypatch.setattr(replay, "worker_costs", lambda: replay.WorkerCosts(start=0, wake=0))
    inner = replay.Step(size=1, wanted=4, n_lenders=1, tasks=[[1.0]] * 4)
    outer = replay.Step(size=2, wanted=2, n_lenders=0, tasks=[[2.0, inner], [1.0]])
    assert replay.played_seconds([0.5, outer]) == 0.5 + 2 + 4 / 2
    monkeypatch.setattr(replay, "worker_costs", lambda: replay.WorkerCosts(start=0.5, wake=0.25))
    even = replay.Step(size=3, wanted=3, n_lenders=0, tasks=[[2.0]] * 3)
    assert replay.played_seconds([even, even]) == (2 * 0.5 + 2) + (2 * 0.25 + 2)
