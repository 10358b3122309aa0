"""Tables of the study of four release rules, and its part of `results.json`."""

import math
from collections.abc import Mapping
from typing import Any

from abtails.arrays import Estimate
from abtails.errors import Withheld
from abtails.estimators.proxy.pairs import RULES
from abtails.simulators.study import THRESHOLDS, RuleContest, Study
from abtails.text import PLAIN, SHARE, Units, Wording, count, number

Rows = list[dict[str, object]]
Published = Mapping[str, Mapping[str, float]]

RULE_NAMES = {
    "proxy_significant": "Proxy significant",
    "goal_significant": "Goal significant",
    "posterior_95": "Posterior 95%",
    "posterior_mean": "Posterior mean",
}
RULES_IN_WORDS = {
    "proxy_significant": "the proxy is significant",
    "goal_significant": "the goal is significant",
    "posterior_95": "a gain is 95% likely",
    "posterior_mean": "the likely effect is positive",
}
_WRONG_WORLDS = {
    "noise_understated": "Noise correlation taken 0.3 too low",
    "noise_overstated": "Noise correlation taken up to 0.3 too high",
    "skewed": "Losses twice the size of gains",
    "mostly_null": "80% of ideas do nothing",
    "negative_mean": "Mean lower by one scale",
    "heavier_tails": "Tail index halved",
}


def units(study: RuleContest, words: Wording) -> Units:
    """A world that the parameters set is not in the history's units."""
    return PLAIN if study.source == "parameters" else words.units


def design(study: RuleContest, words: Wording) -> str:
    """Sentences of Markdown on what was simulated."""
    main = study.main
    drawn = f"{count(main.corpora, 'history', 'histories')} of {main.size} experiments"
    source = {
        "parameters": "from effects set in the parameters, so it says nothing about this history",
        "pair": "with effects on the proxy and the goal like those in this history",
        "tails": f"with effects on {words.goal} like those in this history",
    }[study.source]
    sequential = " Each decision uses only earlier experiments." * study.sequential
    failed = f" The fit failed in {main.failures:,} of them, and the rules that need it shipped nothing."
    return f"The simulation draws {drawn} {source}.{sequential}" + failed * bool(main.failures)


def rules(study: RuleContest, words: Wording, published: Published) -> Rows:
    """The paper's Table 2, each row followed by any published one."""
    main, rows = study.main, []
    for rule in main.rules:
        score = main.score(rule)
        cte = PLAIN.cell(main.gain(rule).times(10_000))
        rows.append((RULE_NAMES[rule], SHARE.cell(score.release_rate), cte, SHARE.cell(score.type_s)))
        if paper := published.get(rule):
            rate, gain, type_s = (paper.get(key, math.nan) for key in ("release_rate", "cte", "type_s"))
            rows.append(
                ("(published)", SHARE(rate, 1 + (rate >= 0.1)), number(gain), SHARE(type_s, 1 + (type_s >= 0.1)))
            )
    header = "Rule", "Release rate", units(study, words).axis("CTE per 10,000"), "Type S error"
    return [dict(zip(header, row, strict=True)) for row in rows]


def errors(study: RuleContest, published: Published) -> Rows:
    """The paper's Table 1, in the same way."""
    rows = []
    for estimate in "observed", "posterior":
        rows.append((estimate.capitalize(), *map(PLAIN.cell, study.main.goal_error(estimate).values())))
        if paper := published.get(estimate):
            rows.append(("(published)", *(number(paper.get(key, math.nan), place=-2) for key in ("mse", "mae"))))
    header = "Estimate of the goal", "Mean squared error", "Mean absolute error"
    return [dict(zip(header, row, strict=True)) for row in rows]


def sensitivity(study: RuleContest, words: Wording) -> Rows:
    """Each rule's gain for the average experiment, in each scenario; empty if none was run."""
    cases = {"As above": study.main} | {_scenario(name): each for name, each in study.scenarios.items()}
    margin = units(study, words).margin
    return [
        {"Scenario": label} | {RULE_NAMES[rule]: margin(each.gain(rule)) for rule in each.rules}
        for label, each in cases.items()
        if study.scenarios
    ]


def results(study: RuleContest | Withheld) -> dict[str, Any]:
    """The study's part of `results.json`."""
    if isinstance(study, Withheld):
        return {"simulation": None, "sensitivity": {}}
    main, changes = study.main, study.reversals
    return {
        "simulation": _record(main)
        | {
            "source": "parameters" if study.source == "parameters" else "fit",
            "sequential": study.sequential,
            "cap": study.cap,
            "goal_error": {estimate: _flat(main.goal_error(estimate)) for estimate in ("observed", "posterior")},
            "thresholds": {threshold: main.score(threshold) for threshold in THRESHOLDS},
        },
        "sensitivity": {
            name: _record(each) | {"reversals": changes.get(name, [])} for name, each in study.scenarios.items()
        },
    }


def _scenario(name: str) -> str:
    return _WRONG_WORLDS.get(name) or f"Histories of {name.removeprefix('size_')} experiments"


def _flat(estimates: Mapping[str, Estimate]) -> dict[str, object]:
    intervals = {f"{key}_interval": [e.lower, e.upper] for key, e in estimates.items()}
    return {**{key: e.mean for key, e in estimates.items()}, **intervals}


def _record(study: Study) -> dict[str, Any]:
    return {
        "experiments": study.experiments,
        "corpora": study.corpora,
        "corpus_size": study.size,
        "failed_corpora": study.failures,
        "ranking": study.ranking,
        "rules": {rule: _flat(vars(study.score(rule))) if rule in study.rules else None for rule in RULES},
    }
