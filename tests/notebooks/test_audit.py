from dataclasses import replace

import pandas as pd
import pytest

from abtails import analyse
from abtails.data.audit.habits import Reruns, Stopping
from abtails.parameters.load import read_file
from abtails.text.markdown import unescaped
from tests.notebooks.harness import run_chapter
from tests.support import ROOT
from validation.worlds.exports import BROKEN, fat_tails, pitfall


def test_the_example_shows_its_habits_and_keeps_the_operators_advice_for_the_notes():
    page = run_chapter("audit", analyse(**read_file(ROOT / "params" / "example.yml")))
    for text in (
        "simulated experiments",
        "It corrects for early stopping and repeated tests.",
        "Found: tests that won on",
        "ideas tested again; each counts once",
        "No problem found in 12 A/A tests",
        "in 3 of 326 experiments, which the report leaves out",
    ):
        assert text in unescaped(page)
    assert any("`planned_share`" in note for note in page.finding.notes)
    assert page.finding.results["stopping"]["metric"] in ("trial_starts", "lessons_done", "app_opens")


def test_a_short_plain_history(rng):
    page = run_chapter("audit", analyse(fat_tails(8)(rng)))
    for text in (
        "8 experiments, with 8 variants and 1 metric.",
        "finds no sign of early stopping",
        "no user counts",
        "no A/A tests",
        "Too few wins",
        "lists 8 variants to review",
    ):
        assert text in unescaped(page)
    for text in "simulated", "## When did":
        assert text not in page
    assert (page.finding.warnings, page.finding.action) == ((), None)


def test_a_selected_export_leads_the_chapter(rng):
    page = run_chapter("audit", analyse(BROKEN["Winners only"](rng)))
    assert "The results on the metric cannot be used" in page.finding.answer
    assert "`complete_export`" in page.finding.warnings[0]


def test_a_history_of_only_winners_is_named_until_the_user_vouches_for_it(rng):
    rows = fat_tails(30)(rng).assign(effect=rng.normal(9, 2, 30))
    page = run_chapter("audit", analyse(rows))
    assert "Nearly every test won or shipped" in page.finding.warnings[0]
    assert "cannot be used" not in page
    assert run_chapter("audit", analyse(rows, complete_export=True)).finding.warnings == ()


def test_unusual_splits_are_named(rng):
    rows = fat_tails(20)(rng).assign(control_n=50_000, treatment_n=[31_000, 29_000, 28_000, 19_000] + [50_000] * 16)
    page = run_chapter("audit", analyse(rows))
    assert all(words in page for words in ("In 4 experiments", "fits no usual plan", "“3”"))
    assert page.finding.warnings[0].startswith("**The data has unusual splits**")


def test_errors_that_are_too_small_get_an_action(rng):
    page = run_chapter("audit", analyse(pitfall("small_errors")(rng)))
    assert "Too small on 1 metric" in page
    assert "errors are too small" in page.finding.action.what
    assert "too few A/A tests" in unescaped(run_chapter("audit", analyse(pitfall("small_errors", aa=3)(rng))))


@pytest.mark.parametrize(
    ("found", "sentence"),
    [
        ({"stopping": Stopping("fewer_days", "metric", 9, 20, 5.5, 14, 0.002)}, "6 days on average, against 14"),
        ({"stopping": Stopping("larger_errors", "metric", 9, 20, 3, 2, 0.002)}, "errors 1.5 times as large"),
        ({"stopping": Stopping("pile_up", "metric")}, "pile up just past significance"),
        ({"stopping": Stopping("no_sign")}, "No sign that winning tests"),
        ({"stopping": Stopping("untimed")}, "does not say how long tests ran"),
        ({"reruns": Reruns("some", 2, 3)}, "2 ideas tested again"),
    ],
)
def test_each_habit_has_its_sentence(found, sentence, rng):
    analysis = analyse(fat_tails(30)(rng))
    vars(analysis)["audit"] = replace(analysis.audit, **found)
    assert sentence in unescaped(run_chapter("audit", analysis))


@pytest.mark.parametrize(
    ("faulty", "check", "sentence"),
    [
        ([], "equal", "No mismatch in 120 experiments"),
        ([5], "equal", "in 1 of 120 experiments"),
        (range(31, 51), "equal", "cluster in February 2024"),
        ([5], "none", "planned splits are unknown"),
    ],
)
def test_each_verdict_on_splits_has_its_sentence(faulty, check, sentence, rng):
    rows = fat_tails(120)(rng).assign(control_n=10_000, treatment_n=10_000, date=pd.date_range("2024", periods=120))
    rows.loc[list(faulty), "treatment_n"] = 9000
    assert sentence in run_chapter("audit", analyse(rows, split_check=check))


def test_an_audit_that_is_begun_and_one_that_is_done(rng):
    rows = fat_tails(30)(rng)
    page = run_chapter("audit", analyse(rows.assign(valid_prob=[0, 1, 1] + [None] * 27), audit={"random": 30}))
    assert "3 variants reviewed and 1 found invalid, with 27 still to review" in unescaped(page)
    rows["valid_prob"] = 1.0 * (rows["effect"].abs() < 1)
    analysis = analyse(rows, audit={"weights": "appendix"})
    assert "with 0 still to review" in run_chapter("audit", analysis)
    assert "absolute effect" in analysis.lasso.terms
