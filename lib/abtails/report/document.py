"""One document from a run's executed notebooks: the chapters, the glossary and the appendices."""

import base64
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nbformat
import yaml

from abtails.parameters.model import Parameters
from abtails.report.project import Project
from abtails.report.workspace import Finding, Workspace
from abtails.stored.changes import differences, portable
from abtails.stored.run import PATH_KEYS, paths_in
from abtails.tables.summary import changed_settings
from abtails.text.markdown import escape, pipe_table, shorten

if TYPE_CHECKING:
    from abtails.analysis import Analysis


_CITATION = r"(?<!\\)\[[^\[\]]+\]\(references\.bib#([\w-]+)\)"


@dataclass(frozen=True)
class Assets:
    """What the Markdown refers to.

    Attributes:
        images: The figures, by file name.
        narrow: A phone's version of a figure, in base 64, by the class that its image has.
        fragments: HTML that Quarto must not touch, by the comment that holds its place.
    """

    images: dict[str, bytes] = field(default_factory=dict)
    narrow: dict[str, str] = field(default_factory=dict)
    fragments: dict[str, str] = field(default_factory=dict)


def chapter_text(name: str, cells: list[Any], assets: Assets) -> str:
    """The cells' prose and displayed outputs as Quarto's Markdown, adding to `assets`.

    Code and printed text are left out. So is a Markdown cell tagged `if-next`, if the code cell after it shows nothing.
    A notebook holds plain Markdown, which reads well in JupyterLab, and gains Quarto's markup here.
    """
    text = "\n\n".join(_blocks(cells, assets))
    text = re.sub(r"\A(# [^{\n]+)$", rf"\1 {{#sec-{name}}}", text, flags=re.MULTILINE)
    text = re.sub(rf"(?<!\\)\({_CITATION}\)", r"[@\1]", text)
    text = re.sub(_CITATION, r"@\1", text)
    return re.sub(r"(?<!\\)\[the [\w-]+ chapter\]\(([\w-]+)\.ipynb\)", r"@sec-\1", text)


def _prose(cell: Any) -> str:
    """A Markdown cell, with the `attributes` in its metadata, if any, after its heading."""
    heading, newline, rest = cell.source.partition("\n")
    if attributes := cell.metadata.get("attributes"):
        heading += f" {{{attributes}}}"
    return f"{heading}{newline}{rest}"


def _blocks(cells: list[Any], assets: Assets) -> Iterator[str]:
    waiting: list[Any] = []
    for cell in cells:
        if cell.cell_type == "markdown":
            waiting.append(cell)
        elif cell.cell_type == "code":
            outputs = list(takewhile(lambda output: output.output_type != "error", cell.outputs))
            shown = [text for output in outputs if (text := _output(output, assets))]
            yield from (_prose(each) for each in waiting if shown or "if-next" not in each.metadata.get("tags", []))
            yield from shown
            if len(outputs) < len(cell.outputs):  # The chapter stopped here.
                return
            waiting = []
    yield from map(_prose, waiting)


def _output(output: Any, assets: Assets) -> str:
    data, about = output.get("data", {}), output.get("metadata", {}).get("abtails")
    if "image/png" in data:
        name = f"figure-{len(assets.images) + 1}"
        assets.images[f"{name}.png"] = base64.b64decode(data["image/png"])
        if not about:
            return f"![]({name}.png)"
        if about.get("narrow"):
            assets.narrow[f"abtails-{name}"] = about["narrow"]
        return f'![{about.caption}]({name}.png){{#fig-{about.label} .abtails-{name} fig-alt="{about.alt}" width=100%}}'
    if about and "text/html" in data:
        place = f"<!--abtails-fragment-{len(assets.fragments) + 1}-->"
        assets.fragments[place] = data["text/html"]
        return (
            f'::: {{.content-visible when-format="html"}}\n{about.about}\n\n```{{=html}}\n{place}\n```\n:::\n\n'
            f'::: {{.content-hidden when-format="html"}}\n{data["text/markdown"]}\n:::'
        )
    if "text/markdown" in data:
        return str(about["markdown"] if about else data["text/markdown"])
    return "  \n".join(escape(line) for line in data.get("text/plain", "").splitlines())


_TERMS = [
    (name, term["written"], term["meaning"])
    for name, term in yaml.safe_load(Path(__file__).with_name("glossary.yml").read_bytes()).items()
]
_TERM = "|".join(rf"(?P<t{k}>\b(?:{pattern})(?![\w/]|\\?[-_]\w))" for k, (_, pattern, _) in enumerate(_TERMS))
_ANY_TERM = re.compile(_TERM.replace(r"\b", ""), re.IGNORECASE)
_NOT_PROSE = (
    r"^```.*?^```",
    r"^::: \{#tbl-.*?^:::",
    r"^(?:#|\||:::|!\[)[^\n]*",  # Headings, tables, the fences of divs, and figures.
    r"\\.",
    r"\$\$.*?\$\$|\$[^$\n]+\$",
    r"`[^`]*`",
    r"\[(?:\\.|[^\]\\])*\](?:\([^)]*\))?",  # Links and citations.
    r"\{[^}\n]*\}|<[a-z/!][^>\n]*>|@[\w-]+|https?://\S+",
)


def link_terms(chapters: Sequence[str], names: Iterable[str]) -> tuple[list[str], str]:
    """The chapters with the first use of each term linked, and a glossary of the terms that they use.

    Only prose is linked: no heading, table, caption, code or maths, and nothing inside one of the user's `names`.
    """
    whole = "\n".join(chapters)
    written = {escape(form) for name in names if _ANY_TERM.search(name) for form in (name, shorten(name))}
    # Of thousands of names, prose quotes a few.
    quoted = sorted((name for name in written if name in whole), key=len, reverse=True)
    skipped = "|".join([*(rf"(?-i:{re.escape(name)})(?!\w)" for name in quoted), *_NOT_PROSE])
    scanner = re.compile(f"{skipped}|{_TERM}", re.IGNORECASE | re.MULTILINE | re.DOTALL)
    used = {found.lastgroup for found in re.finditer(_TERM, whole, re.IGNORECASE)}
    linked = [_link_first_uses(chapter, scanner) for chapter in chapters]
    entries = [
        f"[**{escape(name)}.**]{{#{_anchor(name)}}} {meaning}"
        for k, (name, _, meaning) in enumerate(_TERMS)
        if f"t{k}" in used
    ]
    return linked, "\n\n".join(["# Glossary {#appendix-glossary .unnumbered .back}", *entries]) if entries else ""


def _link_first_uses(chapter: str, scanner: re.Pattern[str]) -> str:
    seen: set[str] = set()

    def replace(found: re.Match[str]) -> str:
        if found.lastgroup is None or found.lastgroup in seen:
            return found[0]
        seen.add(found.lastgroup)
        name, _, meaning = _TERMS[int(found.lastgroup[1:])]
        return f'[{found[0]}](#{_anchor(name)} "{meaning}"){{.term}}'

    return scanner.sub(replace, chapter)


def _anchor(name: str) -> str:
    return "term-" + re.sub(r"\W+", "-", name.lower())


_FILES = {"data": "Data", "audit.worksheet": "Audit worksheet", "noise_correlation": "Noise correlations"}


def appendices(
    findings: Mapping[str, Finding], omitted: Collection[str], params: Parameters, manifest: dict[str, Any]
) -> list[str]:
    return [page for page in (_notes(findings, omitted), _provenance(params, manifest)) if page]


def _notes(findings: Mapping[str, Finding], omitted: Collection[str]) -> str:
    """Why each of the `omitted` chapters had nothing to say, and every chapter's notes."""
    notes = []
    for name, found in findings.items():
        notes += [f"**{found.question}** {found.answer}"] * (name in omitted) + list(found.notes)
    lead = "These would add to the next report, or make it more precise."
    listed = "\n".join(f"- {note}" for note in dict.fromkeys(notes) if note)
    return _page("Notes for the analyst", "notes", lead, listed) if notes else ""


def _only_says_why_not(text: str, found: Finding) -> bool:
    """Whether a chapter that the data cannot support has just its heading and the reason."""
    return bool(found.answer) and (found.stopped or found.results is None) and text.count("\n\n") <= 1


def _provenance(params: Parameters, manifest: dict[str, Any]) -> str:
    names = paths_in(portable(params))
    facts = {"Version": manifest["run"], "Built": manifest["created"], "Data": "Simulated"}
    for key in (key for key in _FILES if key in names):
        facts[_FILES[key]] = f"{names[key]}, SHA-256 {manifest[PATH_KEYS[key] + '_hash'][:16]}"
    facts |= {
        "Seed": str(params.seed),
        "Code": f"SHA-256 {manifest['code_hash'][:16]}",
        "Software": ", ".join(f"{name} {number}" for name, number in manifest["packages"].items()),
    }
    rows = [{"Item": item, "Value": fact} for item, fact in facts.items()]
    rows += changed_settings(differences(Parameters(), params))
    lead = "The settings at the end of this table are those that differ from the defaults."
    return _page("How this report was built", "provenance", lead, pipe_table(rows, text_columns=2))


def _page(title: str, name: str, *blocks: str) -> str:
    return "\n\n".join([f"# {title} {{#appendix-{name} .unnumbered .back}}", *blocks])


_METHOD = Path(__file__).with_name("method.md").read_text("utf-8")
_REFERENCES = "# References {#appendix-references .unnumbered .back}\n\n::: {#refs}\n:::"
_CONTENTS = """```{=typst}
#pagebreak(weak: true)
#outline(title: [Contents], depth: 1)
```"""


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
        chapter: chapter_text(chapter, nbformat.read(workspace.executed(chapter), 4).cells, assets)  # type: ignore[no-untyped-call]
        for chapter in ran
    }
    findings = {chapter: found for chapter in ran if (found := workspace.finding(chapter))}
    omitted = [chapter for chapter, found in findings.items() if _only_says_why_not(texts[chapter], found)]
    shown = [chapter for chapter in ran if chapter not in omitted]
    pages, terms = link_terms([texts[chapter] for chapter in shown], names)
    if "summary" in shown:
        at = shown.index("summary")
        first_page, heading, rest = pages[at].partition("\n\n# ")
        pages[at] = f"{first_page}\n\n{_CONTENTS}{heading}{rest}"
    method = _METHOD if "impact" in shown else ""
    body = "\n\n".join([*pages, method, terms, *appendices(findings, omitted, params, manifest)])
    for chapter in omitted:
        body = re.sub(rf"(?<![\w\\])@sec-{re.escape(chapter)}(?![\w-])", "[the notes](#appendix-notes)", body)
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
