"""Every ```python block in the docs runs, and so does each `speechnlp` line of a tutorial."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import speechnlp as sn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "example"})


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "docs/tutorial.md"], ids=lambda p: p.name
)
def test_command_examples_run(page, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(sn.bundled("one.wav").parent, "corpora")
    lines = re.findall(r"^speechnlp (.*)", "\n".join(blocks(page, "sh")), re.M)
    assert lines
    for line in lines:
        result = command.run(*shlex.split(line, comments=True))
        assert result.status == 0, (line, result.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


PUBLIC = {
    f"{space.__name__}.{name}": getattr(space, name)
    for space in (sn, sn.lpc, sn.plot)
    for name in space.__all__
}


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if callable(value)])
def test_each_public_name_has_an_example_that_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    test = doctest.DocTestParser().get_doctest(
        PUBLIC[name].__doc__, {"sn": sn, "np": np}, name, None, 0
    )
    failed, tried = doctest.DocTestRunner().run(test)
    pytest.importorskip("matplotlib.pyplot").close("all")
    assert tried and not failed


def test_the_notebook_runs_from_lpc_to_a_sustained_vowel(tmp_path):
    notebook = pytest.importorskip("nbformat").read(ROOT / "docs/from_lpc_to_a_vowel.ipynb", 4)
    pytest.importorskip("nbclient").execute(notebook, cwd=tmp_path)
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum("image/png" in each for each in shown) >= 5
    assert any(
        "sustained" in each.get("text/html", "") and "<audio" in each["text/html"] for each in shown
    )
