"""The report's terms and their meanings, and the links to them from its prose."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from abtails.text.markdown import escape, shorten

_TERMS = [
    (name, term["written"], term["meaning"])
    for name, term in yaml.safe_load(Path(__file__).with_suffix(".yml").read_bytes()).items()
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


def link(chapters: Sequence[str], names: Iterable[str]) -> tuple[list[str], str]:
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
