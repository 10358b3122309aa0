"""The sentence that each verdict gets, in the chapters that rest on the model."""

import copy
from dataclasses import replace
from typing import get_args, get_type_hints

import pytest

from abtails import Estimate, Withheld
from abtails.advice.impact.delivery import Impact
from abtails.advice.impact.holdbacks import HoldbackCheck
from abtails.advice.impact.teams import Teams
from abtails.advice.impact.totals import Tally, Total
from abtails.advice.release.backtest import Backtest
from abtails.advice.release.choice import Release
from abtails.advice.release.ranking import Candidate, Ranking
from abtails.data.reach import Reach
from abtails.text import show
from tests.notebooks.harness import run_chapter

NONE = Withheld("It is broken.", "Mend it.")
# For each field that holds a verdict: its chapter, its part, and words that only that verdict's sentence has.
SENTENCES = {
    ("impact", "impact", Impact, "verdict"): {
        "gain": None,
        "loss": "which is a net loss",
        "unclear": "The true effect may be zero",
        "may_fade": "How much of that lasts is not known",
        "none": "nothing to add up",
    },
    ("impact", "reach", Reach, "verdict"): {
        "given": "share of users that it reaches.",
        "partly": "which is taken to be all",
        "assumed": "every launch reaches all users",
        "unsettled": "no company-wide total",
    },
    ("impact", "holdbacks", HoldbackCheck, "verdict"): {
        "agrees": "The two agree",
        "less": "clearly less",
        "more": "clearly more",
        "unmatched": "covers none of the launches",
    },
    ("release", "release", Release, "verdict"): {
        "switch": "a rule that gains more",
        "safer": "break fewer guardrails",
        "keep": "No other rule is clearly better",
        "adopt": "Give all teams one rule",
        "stay": "Keep deciding as you do",
    },
    ("release", "release", Release, "practice"): {
        "assumed": "does not say what shipped",
        "followed": "each area has a rule of its own",
        "loose": "No simple rule explains the record",
    },
    ("release", "backtest", Backtest, "verdict"): {
        "confirms": "It confirms",
        "unclear": "too noisy to tell",
        "contradicts": "clearly worse than today's",
    },
    ("proxy", "ranking", Ranking, "verdict"): {
        "ranked": "best single guide",
        "together": "No single metric",
        "cannot_tell": "cannot show that any",
    },
    ("areas", "teams", Teams, "trend"): {
        "worse": "are getting worse",
        "better": "are getting better",
        "smaller": "are getting smaller",
        "larger": "are getting larger",
        "steady": "no clear trend",
        "borderline": "evidence of a trend is borderline",
        "undated": None,
    },
    ("areas", "teams", Teams, "verdict"): {
        "differ": "**Yes: the average idea",
        "alike": "No area's ideas clearly",
        "too_few": "too few areas",
    },
}


def single(claimed, delivered, launches=1):
    each = Tally(launches, launches, claimed, delivered)
    return Total(**vars(each), each=each)


@pytest.fixture
def page(example, monkeypatch):
    """A chapter of the example with some parts replaced, and without the papers' sections or the cost of drawing."""
    monkeypatch.setattr(show, "figure", lambda *_, **__: None)

    def build(chapter, **parts):
        analysis = copy.copy(example)
        vars(analysis).update(dict.fromkeys(["study", "pair", "area_tails"], NONE) | parts)
        return run_chapter(chapter, analysis)

    example.impact, example.holdbacks, example.backtest, example.ranking, example.teams, example.fit_check  # noqa: B018
    return build


@pytest.mark.parametrize(
    ("chapter", "part", "kind", "field"), SENTENCES, ids=lambda each: getattr(each, "__name__", each)
)
def test_each_verdict_has_its_own_sentence(chapter, part, kind, field, example, page):
    sentences, found = SENTENCES[chapter, part, kind, field], getattr(example, part)
    assert set(sentences) == set(get_args(get_type_hints(kind)[field]))
    if part == "teams":  # A borderline gap has a sentence of its own.
        found = replace(found, gap=replace(found.gap, size=Estimate(2.0, 1.0, 3.0)))
    for verdict, words in sentences.items():
        changed = [replace(found[0], **{field: verdict})] if part == "holdbacks" else replace(found, **{field: verdict})
        text = page(chapter, **{part: changed})
        others = [other for other in sentences.values() if other and other != words]
        assert words is None or words in text
        assert not [other for other in others if other in text]


def test_a_misleading_metric_is_named_and_advised_against(example, page):
    assert set(get_args(get_type_hints(Candidate)["verdict"])) == {"helps", "unclear", "opposes", "flatters"}
    first = example.ranking.candidates[0]
    for verdict, words in {
        "opposes": "a win on it is misleading",
        "flatters": "a win on it is misleading",
        "helps": None,
        "unclear": None,
    }.items():
        ranking = replace(
            example.ranking, candidates=[replace(first, verdict=verdict)], misleading=[first.metric] * bool(words)
        )
        text = page("proxy", ranking=ranking)
        assert ("a win on it is misleading" in text, text.finding.action is not None) == (bool(words), bool(words))


def test_the_action_has_the_gain_over_today_and_a_contradicting_replay_among_its_risks(example, page):
    release, backtest = replace(example.release, verdict="switch"), replace(example.backtest, verdict="contradicts")
    action = page("release", release=release, backtest=backtest).finding.action
    assert action.worth is None
    assert page("release", release=release, backtest=NONE).finding.action.worth == release.best.lead.mean
    assert "beaten today's practice" in action.gain
    assert "break a guardrail" in action.gain
    assert "worse than today's" in action.risk


def test_large_lifts_have_one_figure_each_and_their_scale_is_named(example, page):
    assert "differ from a dashboard" not in page("impact")
    # Arms of 1 and 2 differ by two thirds of their mean, and arms of 2 and 3 by two fifths.
    measured = single(200 / 3, Estimate(40.0, 30.0, 50.0))
    found = page("impact", impact=replace(example.impact, measured=measured, overclaimed=True, dominant=None))
    assert "differ from a dashboard" in found
    assert "measured 67% for the users it reached, but its true effect was 40%" in found.finding.action.gain


def test_a_rule_with_no_launch_is_said_to_have_none(example, page):
    release = replace(example.release, best=replace(example.release.best, launches=0.0))
    assert "would launch nothing" in page("release", release=release)


def test_effects_that_do_not_add_up_are_given_as_averages(example, page):
    assert "the average of 108 launches" in page("impact", impact=replace(example.impact, additive=False, money=None))
    release = replace(example.release, pace=replace(example.release.pace, additive=False))
    assert "per experiment" in page("release", release=release).finding.action.gain


@pytest.mark.parametrize(("lower", "verdicts"), [(0.1, ("gain", "differ")), (-0.1, ("unclear", "alike"))])
def test_a_verdict_that_another_seed_could_change_reads_the_same_either_way(lower, verdicts, example, page):
    near = Estimate(5.0, lower, 10.0)
    impact = replace(example.impact, verdict=verdicts[0], total=replace(example.impact.total, delivered=near))
    assert page("impact", impact=impact).finding.answer.count("the evidence of a real effect is borderline") == 1
    teams = replace(example.teams, verdict=verdicts[1], gap=replace(example.teams.gap, size=near))
    assert page("areas", teams=teams).finding.answer == "The evidence is borderline."
    assert "close call" in page("release", release=replace(example.release, borderline=True)).finding.action.risk
    assert not Estimate(5.0, 10 * lower, 10.0).borderline


@pytest.mark.parametrize("chapter", ["impact", "release", "proxy", "areas", "planning", "experiments"])
def test_a_sampler_that_did_not_converge_is_reported_in_each(chapter, example, page):
    assert "> It did not converge" in page(chapter, fitting=replace(example.fitting, warning="It did not converge"))


@pytest.mark.parametrize("chapter", ["impact", "release", "proxy", "areas"])
def test_what_is_withheld_gets_its_reason_and_no_advice(chapter, page):
    text = page(chapter, **dict.fromkeys(["impact", "release", "backtest", "ranking", "teams", "tags"], NONE))
    assert "It is broken" in text.finding.answer
    assert text.finding.action is text.finding.results is None
    assert "%" not in text


def test_a_kept_rule_is_held_to_the_guardrails(example, page):
    release = replace(example.release, verdict="keep", rule=example.release.applying("practice"))
    assert "ship what passes its own area's rule, provided that it fails no guardrail." in page(
        "release", release=release
    )


def test_a_safer_rule_that_gains_less_than_today_is_given_with_the_price_of_the_guardrails(example, page):
    best = replace(example.release.best, lead=Estimate(-1.0, -3.0, 1.0))
    text = page("release", release=replace(example.release, verdict="safer", best=best))
    assert "That has a price" in text.finding.action.gain
    assert "by 1% (−1% to 3%) a year, because it ships changes that fail the guardrails" in text


@pytest.mark.parametrize(("lower", "is_offered"), [(-1.0, True), (0.5, False)])
def test_a_safer_rule_with_no_clear_lead_is_given_beside_todays_rule_within_the_guardrails(
    lower, is_offered, example, page
):
    release = replace(example.release, verdict="safer", within_guardrails=Estimate(1.0, lower, 3.0))
    assert ("might do as well" in page("release", release=release).finding.action.risk) == is_offered


@pytest.mark.parametrize("chapter", ["release", "proxy", "planning", "areas"])
def test_with_no_signal_the_chapters_withhold_their_advice_as_the_first_page_does(chapter, example, page):
    # The comparison of tags rests on no model, and so would still be shown.
    text = page(chapter, fit_check=replace(example.fit_check, verdict="no_signal", signal=False), tags=[])
    assert "shows no signal" in text.finding.answer
    assert text.finding.action is None
    assert "%" not in text
    assert text.finding.results  # A program can still read the figures.
