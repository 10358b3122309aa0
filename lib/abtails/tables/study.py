"""Tables of the study of four release rules, and its part of `results.json`."""

import math
from collections.abc import Mapping
from typing import Any

from abtails.arrays import Estimate
from abtails.errors import Withheld
from abtails.estimators.proxy.pairs import RULES
from abtails.simulators.study import THRESHOLDS, RuleContest, Study
from abtails.text import PLAIN, SHARE, Units, Wording, count, listing, number

Rows = list[dict[str, object]]
Published = Mapping[str, Mapping[str, float]]

RULE_NAMES = {
    "proxy_significant": "Proxy significant",
    "goal_significant": "Goal significant",
    "posterior_95": "Posterior 95%",
    "posterior_mean": "Posterior mean",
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
    """A world that the parameters set is not in the history's units.

    >>> study = abtails.analyse(world={}, corpora=20, corpus_size=10, sensitivity_corpora=0).study
    >>> units(study, words).axis("Gain"), words.units.axis("Gain")
    ('Gain', 'Gain (%)')
    """
    return PLAIN if study.source == "parameters" else words.units


def design(study: RuleContest, words: Wording) -> str:
    """Sentences of Markdown on what was simulated.

    >>> study = abtails.analyse(world={}, corpora=20, corpus_size=10, sensitivity_corpora=0).study
    >>> design(study, words).partition(" from ")[0]
    'The study draws 20 histories of 10 experiments'
    """
    main = study.main
    drawn = f"The study draws {count(main.corpora, 'history', 'histories')} of {main.size} experiments"
    capped = f"with this history's own standard errors, and no true effect beyond ±{words.units(study.cap)}"
    source = {
        "parameters": "from a world that was set by hand, and says nothing about this history",
        "pair": f"from the fit of the proxy and the goal, {capped}",
        "tails": f"from the fit of the goal alone in @sec-tails, {capped}",
    }[study.source]
    refit = "as each grows, so a decision uses only earlier experiments" if study.sequential else "to each"
    failed = f" In {main.failures:,} of them a fit failed its checks, and the posterior rules released nothing."
    return f"{drawn} {source}. The model is refitted {refit}." + failed * bool(main.failures)


def rules(study: RuleContest, words: Wording, published: Published) -> Rows:
    """The paper's Table 2, each row followed by any published one.

    >>> study = abtails.analyse(world={}, corpora=20, corpus_size=10, sensitivity_corpora=0).study
    >>> [row["Rule"] for row in rules(study, words, published={})]
    ['Proxy significant', 'Goal significant', 'Posterior 95%', 'Posterior mean']
    """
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
    """The paper's Table 1, in the same way.

    >>> study = abtails.analyse(world={}, corpora=20, corpus_size=10, sensitivity_corpora=0).study
    >>> errors(study, published={"observed": {"mse": 0.27, "mae": 0.41}})[1]
    {'Estimate of the goal': '(published)', 'Mean squared error': '0.27', 'Mean absolute error': '0.41'}
    """
    rows = []
    for estimate in "observed", "posterior":
        rows.append((estimate.capitalize(), *map(PLAIN.cell, study.main.goal_error(estimate).values())))
        if paper := published.get(estimate):
            rows.append(("(published)", *(number(paper.get(key, math.nan), place=-2) for key in ("mse", "mae"))))
    header = "Estimate of the goal", "Mean squared error", "Mean absolute error"
    return [dict(zip(header, row, strict=True)) for row in rows]


def sensitivity(study: RuleContest, words: Wording) -> Rows:
    """Each rule's gain for the average experiment, in each scenario; empty if none was run.

    >>> study = abtails.analyse(world={}, corpora=20, corpus_size=10, sensitivity_corpora=2).study
    >>> [row["Scenario"] for row in sensitivity(study, words)[:2]]
    ['As above', 'Noise correlation taken 0.3 too low']
    """
    cases = {"As above": study.main} | {_scenario(name): each for name, each in study.scenarios.items()}
    margin = units(study, words).margin
    return [
        {"Scenario": label} | {RULE_NAMES[rule]: margin(each.gain(rule)) for rule in each.rules}
        for label, each in cases.items()
        if study.scenarios
    ]


def reversals(study: RuleContest) -> Rows:
    """The scenarios in which the ranking of the rules clearly changes.

    >>> study = abtails.analyse(world={}, corpora=20, corpus_size=10, sensitivity_corpora=0).study
    >>> reversals(study)  # No other scenario was run.
    []
    """
    return [
        {
            "Scenario": _scenario(name),
            "Change": listing(f"“{RULE_NAMES[b]}” overtakes “{RULE_NAMES[a]}”" for a, b in pairs),
        }
        for name, pairs in study.reversals.items()
    ]


def results(study: RuleContest | Withheld) -> dict[str, Any]:
    """The study's part of `results.json`.

    >>> study = abtails.analyse(world={}, corpora=20, corpus_size=10, sensitivity_corpora=0).study
    >>> results(study)["simulation"]["experiments"]
    200
    """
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
