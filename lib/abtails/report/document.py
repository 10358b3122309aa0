"""One document from a run's executed notebooks: the chapters, the glossary and the appendices."""

import re
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

import nbformat

from abtails.parameters.model import Parameters
from abtails.report.appendices import appendices
from abtails.report.merge import Assets, chapter_text
from abtails.report.project import Project
from abtails.report.workspace import Workspace
from abtails.text import glossary

if TYPE_CHECKING:
    from abtails.analysis.whole import Analysis

_REFERENCES = "# References {#appendix-references .unnumbered .back}\n\n::: {#refs}\n:::"
_AFTER_SUMMARY = "```{=typst}\n#pagebreak(weak: true)\n#outline(title: [Contents], depth: 1)\n```"


@dataclass(frozen=True)
class Document:
    """A report as Markdown. Its title and subtitle are plain text."""

    title: str
    subtitle: str
    body: str
    assets: Assets


def assemble(
    workspace: Workspace, project: Project, params: Parameters, manifest: dict[str, Any], names: set[str]
) -> Document:
    """`names` are the user's own words, inside which no term is linked."""
    assets, ran = Assets(), [chapter for chapter in project.needs if chapter in manifest["chapters"]]
    texts = {
        chapter: chapter_text(nbformat.read(workspace.executed(chapter), 4).cells, assets)  # type: ignore[no-untyped-call]
        for chapter in ran
    }
    pages, terms = glossary.link(list(texts.values()), names)
    if "summary" in ran:
        pages.insert(ran.index("summary") + 1, _AFTER_SUMMARY)
    findings = {chapter: found for chapter in ran if (found := workspace.finding(chapter))}
    body = "\n\n".join([*pages, terms, *appendices(findings, params, manifest)])
    if re.search(r"(?<![\w\\])@(?!sec-|fig-|tbl-|eq-)\w", body):
        body += f"\n\n{_REFERENCES}"
    # A link to a chapter that this run lacks would stop Typst, so it becomes plain words.
    body = re.sub(r"(?<!\\)\[([^\[\]]*)\]\((#sec-[\w-]+)\)", lambda m: m[0] if f"{{{m[2]}" in body else m[1], body)
    day = date.fromisoformat(manifest["created"][:10])
    subtitle = "Simulated data · " * manifest["simulated"] + f"{day.day} {day:%B %Y} · Version {manifest['run']}"
    return Document(params.title, subtitle, body, assets)


def users_names(params: Parameters, analysis: "Analysis | None") -> set[str]:
    """The text from the parameters and the data that a chapter might quote."""
    names = {params.source or "", *params.labels.values(), *params.offline_scores}
    if analysis:
        for column in ("experiment", "variant", "metric", "area", "idea"):
            names.update(map(str, analysis.history.table[column].unique()))
    return names
