"""Each question has one answer, which agrees with the numbers beside it and can be acted on."""

import copy
import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abtails import Estimate, analyse, score
from abtails.parameters.load import read_file
from abtails.report.chapter import summarise
from abtails.report.project import Project
from abtails.report.workspace import Finding
from abtails.stored.run import store_record
from abtails.tables import advice
from abtails.tables import audit as audit_tables
from abtails.tables import planning as planning_tables
from abtails.tables.experiments import catalogue
from abtails.text import PLAIN, Wording, show
from abtails.text.markdown import unescaped
from tests.advice.weekly import normal_world, shop
from tests.notebooks.harness import run_chapter, run_chapters
from tests.support import ROOT


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(show, "figure", lambda *_, **__: None)


def changed(analysis, **parts):
    analysis = copy.copy(analysis)
    vars(analysis).update(parts)
    return analysis


def test_the_headline_has_its_period_and_the_simulated_truth_and_the_first_action_follows_it(example):
    page = unescaped(run_chapters(example, "impact", "release")["summary"])
    headline, heading, action = page.split("\n\n")[2:5]
    assert re.match(r"\*\*From January 2022 to \w+ 2024, the 108 launches claimed", headline)
    assert f"true total is {example.true_total:.0f}%." in headline
    assert heading.startswith("## What to do")
    assert "*How:* When a test ends, without waiting for the goal, run `abtails score" in action


def test_a_rule_that_is_advised_for_safety_has_that_as_its_gain(example):
    action = run_chapter("release", changed(example, release=replace(example.release, verdict="safer"))).finding.action
    assert action.gain.startswith("Launches that break a guardrail go from")


def test_the_cost_that_is_saved_is_told_from_the_change_in_the_metric():
    analysis, _ = normal_world(1000, 0, 1, ship_cost=2)
    best, today = analysis.release.best, analysis.release.today
    assert best.lead.mean - best.lead_on_goal.mean == pytest.approx(2 * (today.launches - best.launches))
    assert best.lead_on_goal.mean < 0 < best.lead.mean
    said = advice.lead(analysis.release, Wording(analysis))
    assert re.match(
        r".* changed sales by −.*assumed to be today's practice\. It also saves costs of shipping",
        said,
    )


def test_the_worked_examples_are_what_score_decides():
    arms, analysis, run = shop()
    assert [example.ships for example in analysis.release.examples] == [True, False]
    for example in analysis.release.examples:
        rows = arms[(arms["experiment"] == example.experiment) & arms["metric"].isin(analysis.release.known)]
        scored = score(run, rows).query("variant == @example.variant").iloc[0]
        assert (scored["decision"] == "ship") == example.ships
        assert scored["goal_posterior_mean"] == pytest.approx(example.likely, abs=0.02)  # Monte Carlo error


def test_no_size_is_given_that_the_history_cannot_tell(example):
    vague = replace(example.planning, multiple=Estimate(7, 1, 7060))
    assert "cannot tell" in planning_tables.to_prove(vague, PLAIN)
    assert planning_tables.size(replace(vague.enough, days=14_000), PLAIN).endswith("over more than a year")
    assert PLAIN.cell(Estimate(1.0, -math.inf, 2.0)) == "1.0 (2.0 or less)"
    assert PLAIN.cell(Estimate(1.0, -math.inf, math.inf)) == "cannot tell"


def test_the_planning_chapter_names_one_size(example):
    assert len(set(re.findall(r"[\d,.]+(?: million)? users over", run_chapter("planning", example)))) == 1


def test_verdicts_agree_with_their_intervals(example):
    for analysis in example, shop()[1]:
        assert (analysis.teams.verdict == "differ") == (analysis.teams.ratio.lower > 1)
        for each in analysis.ranking.candidates:
            assert (each.verdict == "opposes") == (each.delivered.upper < 0)


def test_harm_that_a_holdback_clearly_shows_is_on_the_first_page(example):
    checks = [replace(each, measured=Estimate(-3, -4, -2)) for each in example.holdbacks if each.metric == "crashes"]
    answer = run_chapter("impact", changed(example, holdbacks=checks)).finding.answer
    assert "A holdback shows clear harm: its launches raised crashes by 3.0%" in answer


def test_an_only_launch_has_one_interval():
    effect = np.random.default_rng(0).normal(0, 1.5, 40)
    rows = pd.DataFrame({"experiment": range(40), "effect": effect, "se": 1.0, "shipped": np.arange(40) == 0})
    analysis = analyse(rows)
    page, total = run_chapter("impact", analysis), PLAIN.cell(analysis.impact.total.delivered)
    listed = next(
        column for column in catalogue(analysis, Wording(analysis)).columns if column.title == "Likely effect"
    )
    assert "the one launch" in page
    assert "tbl-largest" not in page
    assert listed.cells[0].replace("\u00a0", " ") == total


def test_after_an_audit_the_invalid_are_not_counted_as_used_and_every_row_has_a_status():
    effect = np.random.default_rng(0).normal(0, 2, 60)
    rows = pd.DataFrame({"experiment": range(60), "effect": effect, "se": 1.0, "shipped": np.arange(60) < 5})
    analysis = analyse(rows.assign(valid_prob=[0.2, 0.0, 1.0, *[np.nan] * 57], aa=np.arange(60) == 59))
    page, statuses = run_chapter("audit", analysis), catalogue(analysis, Wording(analysis)).columns[-1].cells
    assert "uses 57 experiments: 57 variants" in page
    assert "5 variants that shipped, of which the report leaves out 2." in page
    assert audit_tables.funnel(analysis)[-1]["Rows left"] == 57
    assert pd.Series(statuses).value_counts().to_dict() == {
        "Not shipped": 54,
        "Launched": 3,
        "Shipped, but in no total. Left out: Found invalid by the audit": 2,
        "Left out: A/A tests": 1,
    }


def test_a_new_label_moves_no_figure_and_a_new_rule_does(example, tmp_path):
    def headlines(analysis, release):
        words = Wording(analysis)
        return advice.headlines(release, words) | {f"Verdict on {words.own('trial_starts')}": "helps"}

    results = {"summary": {"headlines": headlines(example, example.release)}}
    store_record(tmp_path, example.params, results, {"run": "one", "chapters": [], "created": "2026-12-01"})
    values = read_file(ROOT / "params/example.yml") | {"previous": str(tmp_path)}
    relabelled = analyse(**values | {"labels": {"revenue_120d": "takings"}})

    def moved(release):
        finding = Finding("", "", headlines=headlines(relabelled, release))
        changes = summarise({"release": finding}, relabelled.params, Project.open()).changes
        return [each.figure for each in changes.figures if each.before != each.now]

    assert moved(example.release) == []
    assert moved(replace(example.release, rule=replace(example.release.rule, bar=0.1))) == ["The rule ships"]
