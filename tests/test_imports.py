"""The shape of the package: which modules may import which."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module

import nbformat
import pytest

import abtails
from abtails.parameters.model import Parameters
from tests.support import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT / "lib").with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "lib/abtails").rglob("*.py")
}
LAYERS = [
    "arrays errors", "estimators", "form machine", "parameters", "simulators", "data", "advice", "parts",
    "analysis", "stored", "api", "text", "figures tables", "report", "cli",
]  # fmt: skip
LAYER = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}


def imported(source):
    """The dotted name of all that the source imports from abtails, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (name for alias in node.names if (name := prefix + alias.name).split(".")[0] == "abtails")


def graph():
    return {
        module: {name if name in MODULES else name.rpartition(".")[0] for name in imported(path.read_text("utf-8"))}
        for module, path in MODULES.items()
    }


def test_imports_have_no_cycle():
    assert set(TopologicalSorter(graph()).static_order()) == set(MODULES)


def test_imports_point_only_backwards():
    pairs = [(module, other) for module, others in graph().items() if module != "abtails" for other in others]
    assert [(a, b) for a, b in pairs if b == "abtails" or LAYER[b.split(".")[1]] > LAYER[a.split(".")[1]]] == []


def folders_used_by(folder):
    used = {other for module, others in graph().items() if module.startswith(f"abtails.{folder}") for other in others}
    return {other.split(".")[1] for other in used} - {folder}


def test_the_estimators_and_the_simulators_stand_alone():
    assert folders_used_by("estimators") == {"arrays", "errors"}
    assert folders_used_by("simulators") <= {"arrays", "errors", "estimators", "parameters"}
    assert folders_used_by("parameters") == {"errors"}


def test_no_decision_rests_on_the_papers_fits():
    papers = ("abtails.estimators.tails", "abtails.estimators.proxy")
    users = [module for module, others in graph().items() if any(other.startswith(papers) for other in others)]
    assert [module for module in users if module.startswith("abtails.advice")] == ["abtails.advice.checks.pair"]


@pytest.mark.parametrize("path", sorted((ROOT / "reports").rglob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_uses_only_public_names(path):
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    source = re.sub(r"^%.*", "", "\n".join(cells), flags=re.MULTILINE)
    public = {f"{home}.{name}" for home in ("abtails", "abtails.text") for name in import_module(home).__all__}
    assert [
        n for n in imported(source) if n not in public and not re.match(r"abtails\.(figures|tables)\.[a-z]", n)
    ] == []
    # papermill sets each parameter as a variable, and an import under the same name would silently replace it.
    aliases = [a for n in ast.walk(ast.parse(source)) if isinstance(n, ast.ImportFrom) for a in n.names]
    assert {alias.asname or alias.name for alias in aliases}.isdisjoint(Parameters.model_fields)
    assert [n.attr for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Attribute) and n.attr[0] == "_"] == []


def test_the_worlds_that_judge_the_library_owe_it_nothing():
    for path in (ROOT / "validation/worlds").glob("*.py"):
        source = path.read_text("utf-8")
        assert list(imported(source)) == [], path.name
        assert re.findall(r"(?:from|import) validation\b(?!\.worlds)", source) == [], path.name


def test_every_public_name_exists():
    assert all(getattr(abtails, name) for name in abtails.__all__)


def test_heavy_libraries_load_only_when_needed():
    code = (
        "import sys; from abtails import analyse, score\n"
        "assert not {'matplotlib', 'IPython', 'papermill'} & set(sys.modules)\n"
        "from abtails import *\n"
        "assert 'pymc' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_reading_a_csv_file_needs_no_reader_of_another_format():
    code = (
        "import sys, abtails.data.audit.findings, abtails.data.read.results\n"
        "assert not {'bs4', 'openpyxl', 'pyarrow.parquet', 'scipy.stats', 'sklearn'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
