"""The manual's code runs, its links lead somewhere, and its reference is current."""

import json
import re
import runpy
from pathlib import Path

import pytest

from xr21cm.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def run(sources, name):
    namespace = {"__name__": "manual"}
    for source in sources:
        exec(compile(source, name, "exec"), namespace)
    return namespace


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("error::xr21cm.core.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page.stem != "tutorial"], ids=lambda page: page.stem
)
def test_the_code_of_a_page_runs(page):
    assert run(blocks(page), page.name).keys() - {"__name__", "__builtins__"}


def test_the_tutorial_recovers_its_signal():
    page = ROOT / "docs/tutorial.md"
    found = run(blocks(page), page.name)
    assert found["result"].status == "passed" and found["result"].log_bayes_detection > 5
    amplitude = found["result"].amplitude
    assert amplitude.mean() == pytest.approx(0.3, abs=3 * float(amplitude.std()))
    Path("study.toml").write_text(blocks(page, "toml")[0])
    assert main(["run", "study.toml", "--check"]) == 0


def test_the_notebook_runs():
    cells = json.loads((ROOT / "examples/workflow.ipynb").read_text("utf-8"))["cells"]
    found = run(["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"], "workflow.ipynb")
    assert found["posterior"].converged


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_reference_is_built_from_the_current_docstrings():
    for path, text in runpy.run_path(str(ROOT / "docs/reference/build.py"))["pages"]().items():
        assert path.read_text("utf-8") == text, "run python docs/reference/build.py"
