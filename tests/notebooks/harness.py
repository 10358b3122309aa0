"""Runs a chapter in this process against a given analysis, so that a test can set any part and read the prose."""

import re
from unittest.mock import patch

import nbformat
from nbformat.v4 import new_output

from abtails import Chapter
from abtails.report import chapter as chapter_module
from abtails.report.document import Assets, chapter_text
from abtails.report.project import Project
from abtails.text import show
from tests.support import ROOT


class Page(str):
    """A chapter's Markdown, with the `finding` that it recorded and its `images`."""


def run_chapter(name, analysis, *, findings=None):
    """The Markdown of `reports/NAME.ipynb`. `findings` stands in for those of the chapters that it needs."""
    cells, namespace = nbformat.read(ROOT / "reports" / f"{name}.ipynb", 4).cells, {}

    def display(bundle, metadata=None):
        cell.outputs.append(new_output("display_data", dict(bundle), metadata=metadata or {}))

    with (
        patch.object(chapter_module, "validate", lambda _: analysis.params),
        patch.object(Chapter, "analysis", analysis),
        patch.object(Chapter, "findings", lambda _: findings or {}),
        patch.object(show, "_display", display),
    ):
        for cell in (cell for cell in cells if cell.cell_type == "code"):
            cell.outputs = []
            if "parameters" in cell.metadata.get("tags", []):
                continue
            try:
                exec(compile(cell.source, f"{name}.ipynb", "exec"), namespace)
            except SystemExit:
                cell.outputs.append(new_output("error", ename="SystemExit", evalue="0", traceback=[]))
                break
    assets = Assets()
    page = Page(chapter_text(name, cells, assets))
    assert not re.search(r"(?m)^## .*(\n\n##? |\n*\Z)", page), "A heading has nothing under it."
    page.finding, page.images = namespace["chapter"]._workspace.finding(name), assets.images
    namespace["chapter"]._temporary.cleanup()
    return page


def run_chapters(analysis, *names):
    """The pages of the chapters named, or of them all, and then the summary of those."""
    pages = {name: run_chapter(name, analysis) for name in names or Project.open().needs["summary"]}
    findings = {name: page.finding for name, page in pages.items()}
    return pages | {"summary": run_chapter("summary", analysis, findings=findings)}


def results_of(pages):
    """What `results.json` would hold."""
    return {name: page.finding.results for name, page in pages.items()}
