"""The one interface of rules, and the manual's recipe for a new one."""

import copy
import json
import re
import textwrap
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import abtails
from abtails import form
from abtails.advice.release import rules
from abtails.advice.release.policy import Policy
from abtails.estimators.proxy import pairs
from abtails.tables.release import rule_in_words
from abtails.tables.study import RULE_NAMES
from abtails.text import Wording
from tests.advice.weekly import store
from tests.estimators.effects.support import comparisons
from tests.notebooks.harness import run_chapter
from tests.support import ROOT


def blocks(language):
    page = (ROOT / "docs/adding-a-rule.md").read_text("utf-8")
    return [textwrap.dedent(block) for block in re.findall(f"```{language}\n(.*?) *```", page, re.DOTALL)]


def test_a_rule_added_as_the_manual_says_is_valued_replayed_shown_stored_and_applied(rng, monkeypatch):
    edited = dict(vars(rules))
    exec("\n".join(blocks("python")), edited)
    for name in "RULES", "APPLIED":
        monkeypatch.setattr(rules, name, edited[name])
    history = pd.DataFrame({"experiment": range(400), "metric": "sales", "effect": rng.normal(0, 2, 400), "se": 1.0})
    analysis = abtails.analyse(history, corpora=2, sensitivity_corpora=0)

    rule, outcome = analysis.release.listed[-1]
    likely = analysis.posterior.prob_positive[:, 0] >= 0.8
    assert rule == edited["LikelyGain"]()
    assert outcome.launches == pytest.approx(100 * likely.mean())
    assert outcome.gain.mean == pytest.approx(100 * (likely * analysis.posterior.mean[:, 0]).mean(), rel=0.01)

    replayed = analysis.backtest.rules
    assert replayed["posterior_95"].launches < replayed["likely_gain"].launches < replayed["posterior_mean"].launches
    assert replayed["likely_gain"].gain.covers(outcome.gain.mean)
    page = run_chapter("release", analysis)
    assert page.count("| A likely gain |") == 1
    assert "does not apply the rule recommended here. It ships the best variant when its chance of a gain" in page

    run = store(analysis)
    stored = json.loads((run / "models.json").read_bytes())["terms"]["rule"]["threshold"]
    assert stored == {"chance": 0.8, "name": "likely_gain"}
    new = pd.DataFrame({"experiment": ["clear", "slight"], "metric": "sales", "effect": [3.0, 0.5], "se": 1.0})
    clear, slight = abtails.score(run, new).itertuples()
    assert (clear.decision, slight.decision) == ("ship", "do_not_ship")
    assert clear.reason.startswith(blocks("text")[0].strip())
    assert slight.reason.startswith("It fails the rule “A likely gain”")
    assert slight.goal_posterior_mean > 0  # The model's rule would have shipped it.


@dataclass(frozen=True)
class Surest(rules.Rule):
    name: str = "surest"
    title = "The surest"

    def passes(self, comparisons, posterior):
        return posterior.mean > 0

    def merit(self, comparisons, posterior):
        return comparisons.z_on("sales")

    def in_words(self, words):
        return "the surest variant"


def sales(rng):
    return abtails.analyse(
        pd.DataFrame({"experiment": range(200), "metric": "sales", "effect": rng.normal(0, 3, 200), "se": 1.0})
    )


def test_score_picks_the_variant_that_the_rule_was_valued_for(rng, monkeypatch):
    monkeypatch.setattr(rules, "RULES", [Surest])
    monkeypatch.setattr(rules, "APPLIED", "surest")
    run = store(sales(rng))
    new = pd.DataFrame(
        {"experiment": "a", "variant": ["B", "C"], "metric": "sales", "effect": [3, 5], "se": [0.5, 1.5]}
    )
    sure, large = abtails.score(run, new).itertuples()
    assert sure.posterior_mean < large.posterior_mean
    assert (sure.decision, large.decision) == ("ship", "do_not_ship")

    monkeypatch.setattr(rules, "RULES", [])
    with pytest.raises(abtails.InputError, match="no rule is named 'surest'"):
        abtails.score(run, new)


def test_a_rule_that_does_not_suit_the_history_decides_nothing(rng, monkeypatch):
    monkeypatch.setattr(rules, "APPLIED", "proxy_significant")
    new = pd.DataFrame({"experiment": ["a"], "metric": "sales", "effect": 5.0, "se": 1.0})
    (scored,) = abtails.score(store(sales(rng)), new).itertuples()
    assert scored.decision == "cannot_tell"
    assert "“Proxy significant” does not apply" in scored.reason


@pytest.mark.parametrize("name", ["model", "practice", "goal_significant", "posterior_95", "posterior_mean"])
def test_any_rule_is_stored_put_into_words_and_applied(name, example, monkeypatch):
    policy = example.release.applying(name)
    assert form.load(Policy, form.dump(policy)) == policy
    assert (policy.threshold or policy).name == name
    said = rule_in_words(policy.threshold or policy, Wording(example))
    assert (
        "its own area's rule" if name == "practice" else "variant if its" if name == "model" else "variant when"
    ) in said

    monkeypatch.setattr(rules, "APPLIED", name)
    analysis = copy.copy(example)
    for stale in "scorer", "applied_rule":
        vars(analysis).pop(stale, None)
    new = pd.DataFrame({"experiment": "a", "metric": example.metrics, "effect": -5.0, "se": 1.0})
    new = new.assign(area="Lessons", test_type="", primary_metric="lessons_done")
    assert analysis.scorer.terms.rule == policy
    assert set(abtails.score(store(analysis), new)["decision"]) == {"do_not_ship"}


@pytest.mark.parametrize("threshold", [{"name": "unheard_of"}, {"metric": "sales"}, [], 3])
def test_a_stored_rule_that_is_unknown_or_incomplete_is_refused(threshold):
    stored = form.dump(replace(Policy("sales", 0.0, {}), threshold=threshold))
    with pytest.raises(ValueError, match="threshold"):
        form.load(Policy, stored)


def test_the_textbook_rules_are_those_that_the_papers_study_simulates(rng):
    data, mean, chance = comparisons(rng.normal(1, 1, (5000, 2)), 1.0), rng.standard_normal(5000), rng.random(5000)
    (goal, proxy), ones, listed = data.effect.T, np.ones(5000), rules.listed_rules("m0", "m1")
    simulated = pairs.decide(pairs.Pairs(proxy, goal, ones, ones, 0 * ones, data.experiment), mean, chance)
    assert [(rule.name, rule.title) for rule in listed] == list(RULE_NAMES.items())
    assert np.array_equal([rule.ships(data, rules.GoalPosterior(mean, chance, {})) for rule in listed], simulated)
