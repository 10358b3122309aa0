"""The manual's examples. Those of docs/your-data.md are in tests/data/read."""

import doctest
import io
import pkgutil
import re
import sys
import textwrap

import nbformat
import numpy as np
import pandas as pd
import pytest
import yaml
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from abtails import analyse
from abtails.parameters.load import all_keys, validate
from tests.support import ROOT, abtails, report, results
from tools import list_parameters


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_python_examples():
    outcome = doctest.testfile(str(ROOT / "docs/python-api.md"), module_relative=False, encoding="utf-8")
    assert outcome.attempted
    assert not outcome.failed


def test_the_pages_of_parameters_are_current_and_list_each_key_once():
    assert validate(yaml.safe_load(block("parameters.md", "yaml"))).goal == "revenue"
    listed = []
    for path in list_parameters.PARAMETERS, list_parameters.SIMULATION:
        page = path.read_text("utf-8")
        assert page == list_parameters.page(path), "Run `make outputs`."
        listed += re.findall(r"^\| `([\w.]+)` \|", page, re.MULTILINE)
    assert sorted(listed) == sorted(key for key, _ in all_keys())
    assert [key for key, field in all_keys() if not field.description] == []


def test_published_figures_turn_on_the_papers_tables():
    planning = {"scale": 1, "alpha": 2, "sigma": 1, "users": 100}
    assert not validate({}).wants_paper_tables
    assert validate({"paper_tables": True}).wants_paper_tables
    assert validate({"published": {"planning": planning}}).wants_paper_tables
    assert validate({"published": {"release": {"posterior_95": {"cte": 1}}}}).wants_paper_tables


def test_every_link_leads_somewhere():
    for page in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        for target, anchor in re.findall(r"\]\((?!http)([^#)]+)#?([^)]*)\)", page.read_text("utf-8")):
            headings = re.findall("^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
            assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)], (page, target)


def test_a_row_takes_the_way_that_the_architecture_traces():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    named = re.findall(r"`((?:data|estimators|advice|text|report)\.\w+\.[\w.]+)`", page)
    found = {name: pkgutil.resolve_name(f"abtails.{name}") for name in named}
    steps = re.findall(r"^\|[ \w]+\| `([\w.]+)` \|", page[page.index("| Read |") : page.index("| Say |")], re.MULTILINE)
    code = {found[name].__code__: name for name in steps}

    row = pd.read_csv(io.StringIO(block("architecture.md", "csv")))
    successes = np.random.default_rng(0).binomial(1000, 0.1, (30, 2))
    others = [row.assign(experiment=f"test {k}", successes=pair, shipped="no") for k, pair in enumerate(successes)]
    analysis, called = analyse(pd.concat([row, *others])), []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(code.get(frame.f_code)))
    try:
        _, _, total = analysis.audit, analysis.posterior, analysis.impact.total
    finally:
        sys.setprofile(None)

    assert list(dict.fromkeys(filter(None, called))) == steps
    assert analysis.history.table.loc[0, ["effect", "se"]].astype(float).round(1).tolist() == [20.0, 13.4]
    assert (total.launches, round(total.claimed)) == (1, 20)
    assert total.delivered.mean < 20


@pytest.mark.slow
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
