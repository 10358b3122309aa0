import re

import pytest

from abtails.report.document import link_terms
from abtails.text import escape


def linked(text, names=()):
    return re.findall(r"\[([^\]]*)\]\(#term-", link_terms([text], names)[0][0])


def test_the_first_use_in_each_chapter_is_linked_to_an_entry():
    chapters, glossary = link_terms([r"A z\-score, a Proxy, a proxy.", "Two proxies."], [])
    assert [re.findall(r"\(#(term-[\w-]+)", chapter) for chapter in chapters] == [
        ["term-z-score", "term-proxy"],
        ["term-proxy"],
    ]
    assert re.findall(r"\{#(term-[\w-]+)", glossary) == ["term-proxy", "term-z-score"]


@pytest.mark.parametrize(
    "text",
    [
        "## The proxy {#sec-proxy}",
        "Set `proxy`.",
        r"$\text{proxy}$ and $$a\\ proxy$$",
        "See @sec-proxy and [the proxy](#sec-proxy).",
        "::: {#tbl-proxy}\n| proxy |\n|--|\n\nThe proxy.\n:::",
        '![A proxy](f.png){#fig-a fig-alt="proxy"}',
        escape("my_proxy and proxy_rate"),
    ],
)
def test_only_prose_is_linked(text):
    assert linked(f"{text}\n\nA guardrail.") == ["guardrail"]


def test_a_users_name_is_left_alone():
    name = "Guardrail (new) holdback"
    assert linked(f"{escape(name)} beat its guardrails.", [name]) == ["guardrails"]
