"""Which metrics' names say that lower is better."""

import re
from collections.abc import Iterable

from abtails.data.read.names import words_of

_FALLING = re.compile(
    r"\b(?:(?:refund|chargeback|error|crash|churn|bounce|complaint|timeout|defect|fraud|dispute)(?:e?s|e?d)?"
    r"|latenc(?:y|ies)|cancel\w*|unsub\w*|uninstall\w*|abandon\w*|fail(?:ures?|ed)?|opt ?outs?|drop ?offs?|spam"
    r"|page ?load(?! (?:count|success))|(?:load|loading|response|wait|render|startup) (?:times?|ms|sec\w*|duration)"
    r"|(?:support|service|cs) (?:contact|ticket|call|request|case)s?|contact rate|rebuffer\w*|ttfb|lcp|cac|cpa)\b"
)
_PERHAPS_FALLING = re.compile(r"\b(?:returns?|costs?|exits?|tickets?|ms|delays?|late|time to|zero results?|bugs?)\b")
_REVERSED = re.compile(
    r"\b(?:free|no|non|not|without|net|after|less|minus|excl\w*|saved?|saves|prevent\w*|avoid\w*|recover\w*|resol\w*"
    r"|reduc\w*|retained|winback|deflect\w*|speed|score|success\w*|satisfaction|adj\w*|revenue)\b"
)


def falling_metrics(metrics: Iterable[str]) -> tuple[list[str], list[str]]:
    """The metrics whose names plainly say that lower is better, and those whose names only hint at it."""
    words = {metric: words_of(metric) for metric in metrics}
    plain = [metric for metric, name in words.items() if _FALLING.search(name) and not _REVERSED.search(name)]
    hinted = [metric for metric, name in words.items() if _FALLING.search(name) or _PERHAPS_FALLING.search(name)]
    return plain, [metric for metric in hinted if metric not in plain]
