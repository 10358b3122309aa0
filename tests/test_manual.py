"""The manual's examples. Those of docs/your-data.md are in tests/history."""

import doctest
import re
import textwrap

import nbformat
import pandas as pd
import yaml
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from abtails.parameters.load import validate
from tests.support import ROOT, abtails, report, results
from tools import list_parameters


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_python_examples():
    outcome = doctest.testfile(str(ROOT / "docs/python-api.md"), module_relative=False, encoding="utf-8")
    assert outcome.attempted
    assert not outcome.failed


def test_the_parameters_page_is_current():
    assert validate(yaml.safe_load(block("parameters.md", "yaml"))).goal == "revenue"
    assert list_parameters.PAGE.read_text("utf-8") == list_parameters.page(), "Run `make outputs`."


def test_every_link_leads_somewhere():
    for page in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        for target, anchor in re.findall(r"\]\((?!http)([^#)]+)#?([^)]*)\)", page.read_text("utf-8")):
            headings = re.findall("^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
            assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)], (page, target)


def test_a_chapter_of_ones_own(tmp_path):
    heading, code, index, command = (
        textwrap.dedent(block("adding-a-chapter.md", language)) for language in ("markdown", "python", "yaml", "sh")
    )
    assert abtails("copy", "mine", cwd=tmp_path).returncode == 0
    assert abtails("copy", "mine", cwd=tmp_path).returncode == 2  # It never overwrites.
    cells = [new_markdown_cell(heading), new_code_cell("", metadata={"tags": ["parameters"]}), new_code_cell(code)]
    kernel = {"name": "python3", "language": "python", "display_name": "Python 3"}  # As JupyterLab records it.
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), tmp_path / "mine/largest.ipynb")
    (tmp_path / "mine/chapters.yml").write_text(index)
    run = report(*command.removeprefix("abtails report").split(), cwd=tmp_path)
    used, page = pd.read_csv(run / "experiments.csv").query("weight > 0"), (run / "report.html").read_text("utf-8")
    assert abs(results(run)["largest"]["largest"] - used["effect"].max()) < 1e-6
    assert page.count("The largest effect was") == 2
    assert 'id="sec-largest"' in page
