"""The manual's `python` fences run, and the API reference lists what the package exports."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import javelina
from tests.data import data_path

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^( *)```python\b.*\n((?:.*\n)*?)\1```", re.MULTILINE)


def snippets(page):
    """Each fence, compiled so that a traceback names the page and its line."""
    text = page.read_text(encoding="utf-8")
    return [
        compile(
            "\n" * text.count("\n", 0, fence.start(2)) + textwrap.dedent(fence[2]), page, "exec"
        )
        for fence in FENCE.finditer(text)
    ]


def run(page):
    """Run the fences in order, and return the names that they define."""
    module = ModuleType("manual_page")
    module.__file__ = str(page)  # the kernel cache hashes a kernel's file
    sys.modules[module.__name__] = module
    try:
        for snippet in snippets(page):
            exec(snippet, vars(module))
    finally:
        del sys.modules[module.__name__]
    return vars(module)


@pytest.fixture(autouse=True)
def _scratch_folder_and_no_window(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page != TUTORIAL and "```python" in page.read_text(encoding="utf-8")
    ],
    ids=lambda page: page.name,
)
def test_a_page_runs(page):
    if page.name == "serving.md":
        pytest.importorskip("skl2onnx", exc_type=ImportError)
    assert len(snippets(page)) == page.read_text(encoding="utf-8").count("```python")
    run(page)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_the_tutorial_gives_what_it_says(tmp_path, capsys):
    """On the games and a sixth of the other packages, where the F1 is a little lower."""
    table = pd.read_table(data_path("debian_packages", "packages.tsv.gz"), quoting=3)
    is_kept = (table.index % 6 == 0) | table.tags.str.contains("game::", na=False)
    index = "".join(
        f"Package: {name}\nDescription: {text}\nTag: {tags.replace(' ', ', ')}\n\n"
        for name, text, tags in table[is_kept].fillna("")[["package", "description", "tags"]].values
    )
    script = ROOT / "examples" / "debian_packages.py"
    subprocess.run([sys.executable, script], input=index.encode(), check=True)
    np.random.seed(0)  # noqa: NPY002 - the page leaves its seeds unset
    names = run(TUTORIAL)

    promised = re.findall(r"^print\(.*\)  # (.*)$", TUTORIAL.read_text("utf-8"), re.MULTILINE)
    f1, *others = capsys.readouterr().out.splitlines()
    assert float(f1) == pytest.approx(float(promised[0]), abs=0.11)
    assert others == promised[1:]
    assert set(names["words"][0, :2]) == {"game", "chess"}
    assert plt.imread(tmp_path / "explanation.png").std() > 0


def test_a_broken_fence_fails_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nx = 0\n```\n```py\nnot run\n```\n- item\n  ```python\n  1 / x\n  ```\n"
    )
    with pytest.raises(ZeroDivisionError) as raised:
        run(page)
    assert raised.traceback[-1].path == page
    assert raised.tb.tb_next.tb_next.tb_lineno == 9


def test_the_reference_covers_everything_that_the_package_exports():
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.md"))
    listed = set(re.findall(r"^::: (\S+)", text, re.MULTILINE))
    for name in javelina.__all__:
        home = getattr(getattr(javelina, name), "__module__", None)
        assert listed & {f"javelina.{name}", home}, name
