"""Each question has one answer, which agrees with the numbers beside it and can be acted on."""

import copy
import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abtails import Estimate, Withheld, analyse
from abtails.figures.impact import claimed_and_delivered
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


@pytest.fixture(scope="module")
def pages(example):
    return run_chapters(example)


def test_the_first_page_has_the_total_the_last_year_in_money_and_the_simulated_truth(example, pages):
    page, last_year = unescaped(pages["summary"]), example.impact.last_year
    assert re.search(r"\*\*From January 2022 to October 2024, 108 launches raised 120-day revenue by .*, worth €", page)
    assert re.search(rf"In the 12 months to October 2024, {last_year.launches} launches .*?, worth €", page)
    assert f"true total is {example.true_total:.0f}%." in page
    dates = example.comparisons.about["date"]
    assert last_year.launches == (example.launches.launched & (dates > dates.max() - pd.DateOffset(years=1))).sum()


def test_a_part_of_a_year_is_marked(example):
    years = claimed_and_delivered(example.impact, Wording(example)).axes[0].get_xticklabels()
    assert [year.get_text() for year in years] == ["2022", "2023", "2024\n(Jan–Oct only)"]


def test_each_number_on_the_first_page_is_in_the_chapter_that_it_links_to(pages):
    def numbers(text):
        return set(re.findall(r"−?\d+(?:[.,]\d+)*", text))

    actions = pages["summary"].finding.results["ranked_actions"]
    assert len(actions) == 3
    for name, action in actions.items():
        assert numbers(" ".join(action[key] for key in ("what", "gain", "risk", "how"))) <= numbers(pages[name])
    assert numbers(pages["impact"].finding.answer) <= numbers(pages["impact"])


def test_a_chapter_has_at_most_two_tables_and_two_figures_and_no_equation(pages):
    for name, page in pages.items():
        assert page.count("{#tbl-") <= 2, name
        assert len(page.images) <= 2, name
        assert "$$" not in page


def test_the_chapter_on_a_few_ideas_gives_their_share(example, pages):
    assert pages["tails"].finding.answer.startswith(
        f"The best 2% of ideas bring {example.planning.worth.top_share.mean:.0%}"
    )
    assert [name for name, page in pages.items() if "2% of ideas" in page] == ["tails"]


def test_a_table_shows_the_common_metrics_and_one_line_for_the_rest(rng):
    rows = pd.DataFrame({"experiment": range(120), "effect": rng.normal(0, 3, 120), "se": 1.0})
    rare = [rows[k : k + 10].assign(metric=f"rare{k}") for k in range(6)]
    analysis = analyse(
        pd.concat([rows.assign(metric="goal"), rows[::-1].assign(metric="other", experiment=range(120)), *rare]),
        goal="goal",
    )
    vars(analysis)["planning"] = Withheld("Not needed.", "")
    page = run_chapter("tails", analysis)
    assert re.findall(r"(?m)^\| (\w+) \| \d", page) == ["goal", "other"]
    assert "rare0, rare1, rare2 and 3 others." in page


def test_a_rule_that_is_advised_for_safety_has_that_as_its_gain(example):
    action = run_chapter("release", changed(example, release=replace(example.release, verdict="safer"))).finding.action
    assert action.gain.partition(",")[0].endswith("of launches would break a guardrail")


def test_the_cost_that_is_saved_is_told_from_the_change_in_the_metric():
    analysis, _ = normal_world(1000, 0, 1, ship_cost=2)
    best, today = analysis.release.best, analysis.release.today
    assert best.lead.mean - best.lead_on_goal.mean == pytest.approx(2 * (today.launches - best.launches))
    assert best.lead_on_goal.mean < 0 < best.lead.mean
    said = advice.lead(analysis.release, Wording(analysis))
    assert re.search(r"beaten shipping every significant win by \d.* its gain is −", said)


def test_no_size_is_given_that_the_history_cannot_tell(example):
    vague = replace(example.planning, multiple=Estimate(7, 1, 7060))
    assert "cannot tell" in planning_tables.to_prove(vague, PLAIN)
    assert planning_tables.size(replace(vague.enough, days=14_000), PLAIN).endswith("over more than a year")
    assert PLAIN.cell(Estimate(1.0, -math.inf, 2.0)) == "1.0 (2.0 or less)"
    assert PLAIN.cell(Estimate(1.0, -math.inf, math.inf)) == "cannot tell"


def test_the_planning_chapter_names_one_size(example):
    assert len(set(re.findall(r"[\d,.]+(?: million)? users in each arm over", run_chapter("planning", example)))) == 1


def test_verdicts_agree_with_their_intervals(example):
    for analysis in example, shop()[1]:
        assert (analysis.teams.verdict == "differ") == (analysis.teams.gap.size.lower > 0)
        for each in analysis.ranking.candidates:
            assert (each.verdict == "opposes") == (each.delivered.upper < 0)


def test_harm_that_a_holdback_clearly_shows_is_on_the_first_page(example):
    checks = [replace(each, measured=Estimate(-3, -4, -2)) for each in example.holdbacks if each.metric == "crashes"]
    answer = run_chapter("impact", changed(example, holdbacks=checks)).finding.answer
    assert "A holdback found that its launches raised crashes by 3.0%" in answer


def test_an_only_launch_has_one_interval():
    effect = np.random.default_rng(0).normal(0, 1.5, 40)
    rows = pd.DataFrame({"experiment": range(40), "effect": effect, "se": 1.0, "shipped": np.arange(40) == 0})
    analysis = analyse(rows)
    page, total = run_chapter("impact", analysis), PLAIN.cell(analysis.impact.total.delivered)
    listed = next(
        column for column in catalogue(analysis, Wording(analysis)).columns if column.title == "Likely effect"
    )
    assert "the one launch" in page
    assert "mattered most" not in page
    assert listed.cells[0].replace("\u00a0", " ") == total


def test_after_an_audit_the_invalid_are_not_counted_as_used_and_every_row_has_a_status():
    effect = np.random.default_rng(0).normal(0, 2, 60)
    rows = pd.DataFrame({"experiment": range(60), "effect": effect, "se": 1.0, "shipped": np.arange(60) < 5})
    analysis = analyse(rows.assign(valid_prob=[0.2, 0.0, 1.0, *[np.nan] * 57], aa=np.arange(60) == 59))
    page, statuses = run_chapter("audit", analysis), catalogue(analysis, Wording(analysis)).columns[-1].cells
    assert "uses 57 experiments, with 57 variants" in page
    assert audit_tables.funnel(analysis)[-1]["Rows left"] == 57
    assert pd.Series(statuses).value_counts().to_dict() == {
        "Not shipped": 54,
        "Launched": 3,
        "Shipped, but not in the total. Left out: Found invalid by the audit": 2,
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


def test_a_goal_where_lower_is_better_has_one_sign_throughout():
    effect = np.random.default_rng(0).normal(0, 3, 80)
    rows = pd.DataFrame(
        {"experiment": range(80), "metric": "refunds", "effect": effect, "se": 1.0, "shipped": effect < -2}
    )
    analysis = analyse(rows, lower_is_better=["refunds"], effects_are="pooled_percent")
    words = Wording(analysis)
    assert "launches lowered refunds by" in run_chapter("impact", analysis).finding.answer
    assert words.change(analysis.impact.total.delivered).startswith("−")
    assert all(bar.get_height() < 0 for bar in claimed_and_delivered(analysis.impact, words).axes[0].patches)


def test_the_cost_of_shipping_does_not_change_which_metrics_are_good_guides(example):
    costly = analyse(**read_file(ROOT / "params/example.yml") | {"ship_cost": 0.5})
    vars(costly).update(model=example.model, posterior=example.posterior)
    free, paid = ({each.metric: each.verdict for each in one.ranking.candidates} for one in (example, costly))
    assert free == paid
