"""The end of a report: notes for whoever builds it, its settings and its provenance. No local path shows."""

from collections.abc import Mapping
from typing import Any

from abtails.parameters.model import Parameters
from abtails.report.finding import Finding
from abtails.stored.paths import PATH_KEYS, paths_in
from abtails.stored.settings import differences, portable
from abtails.tables.summary import against_defaults
from abtails.text.markdown import pipe_table

_FILES = {"data": "Data", "audit.worksheet": "Audit worksheet", "noise_correlation": "Noise correlations"}


def appendices(findings: Mapping[str, Finding], params: Parameters, manifest: dict[str, Any]) -> list[str]:
    return [page for page in (_notes(findings), _settings(params), _provenance(params, manifest)) if page]


def _notes(findings: Mapping[str, Finding]) -> str:
    """Each chapter's notes, and why any chapter had nothing to say."""
    notes = {f.question: f.notes or ((f.answer,) if f.results is None and f.answer else ()) for f in findings.values()}
    lists = [
        f"**{question}**\n\n" + "\n".join(f"- {note}" for note in each) for question, each in notes.items() if each
    ]
    lead = "What whoever builds this report could add or check, to learn more."
    return _page("Notes for the analyst", "notes", lead, *lists) if lists else ""


def _settings(params: Parameters) -> str:
    changed = differences(Parameters(), params)
    if not changed:
        return _page("Settings", "settings", "Every setting is at its default.")
    return _page(
        "Settings", "settings", "These differ from the defaults.", pipe_table(against_defaults(changed), text_columns=2)
    )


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
    rows = [{"Item": item, "Record": record} for item, record in facts.items()]
    return _page("Provenance", "provenance", pipe_table(rows, text_columns=2))


def _page(title: str, name: str, *blocks: str) -> str:
    return "\n\n".join([f"# {title} {{#appendix-{name} .unnumbered .back}}", *blocks])
