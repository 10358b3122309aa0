from dataclasses import replace

import pandas as pd
import pytest

from abtails import analyse
from abtails.data.audit.habits import Reruns, Stopping
from abtails.parameters.load import read_file
from tests.notebooks.harness import run_chapter
from tests.support import ROOT
from validation.worlds.exports import BROKEN, fat_tails, pitfall


def test_the_example_shows_its_habits_and_keeps_the_operators_advice_for_the_notes():
    page = run_chapter("audit", analyse(**read_file(ROOT / "params" / "example.yml")))
    for text in (
        "simulated experiments",
        "It allows for the signs of early stopping and reruns.",
        "Some tests stopped early. The",
        "Winners were the likelier to return",
        "The data has 1 holdback",
        "no metric is clearly noisier than stated",
        "left out.",
        "the largest effects and a random sample",
    ):
        assert text in page
    assert "`" not in page
    assert "`audit.xlsx`" in page.finding.notes[0]
    assert page.finding.results["stopping"]["metric"] in ("trial_starts", "lessons_done", "app_opens")


def test_a_short_plain_history(rng):
    page = run_chapter("audit", analyse(fat_tails(8)(rng)))
    for text in (
        "8 experiments: 8 variants on 1 metric, with 8 results in all. It sets none aside.",
        "found nothing else to correct",
        "no user counts",
        "no A/A test",
        "too few wins",
        "The list to check has all 8 variants.",
    ):
        assert text in page
    for text in "random sample", "simulated", "run again?", "## Were launches", "LASSO":
        assert text not in page
    assert (page.finding.warnings, page.finding.action) == ((), None)


def test_a_selected_export_leads_the_chapter(rng):
    page = run_chapter("audit", analyse(BROKEN["Winners only"](rng)))
    assert "No advice can rest on the metric" in page.finding.answer
    assert "`complete_export`" in page.finding.warnings[0]


def test_a_history_of_only_winners_is_named_until_the_user_vouches_for_it(rng):
    rows = fat_tails(30)(rng).assign(effect=rng.normal(9, 2, 30))
    page = run_chapter("audit", analyse(rows))
    assert "Nearly every test won or shipped" in page.finding.warnings[0]
    assert "No advice" not in page
    assert run_chapter("audit", analyse(rows, complete_export=True)).finding.warnings == ()


def test_unusual_splits_are_named(rng):
    rows = fat_tails(20)(rng).assign(control_n=50_000, treatment_n=[31_000, 29_000, 28_000, 19_000] + [50_000] * 16)
    (warning,) = run_chapter("audit", analyse(rows)).finding.warnings
    assert all(words in warning for words in ("In 4 experiments", "fits no usual plan", "“3”"))


def test_errors_that_are_too_small_get_a_warning_and_an_action(rng):
    page = run_chapter("audit", analyse(pitfall("small_errors")(rng)))
    assert "stated errors are too small on 1 metric" in page.finding.warnings[0]
    assert page.finding.warnings[0] in page
    assert "errors are too small" in page.finding.action.what
    assert "has 3 A/A tests, too few" in run_chapter("audit", analyse(pitfall("small_errors", aa=3)(rng)))


@pytest.mark.parametrize(
    ("found", "sentence"),
    [
        ({"stopping": Stopping("fewer_days", "metric", 9, 20, 5.5, 14, 0.002)}, "5.5 days on average, against 14.0"),
        ({"stopping": Stopping("larger_errors", "metric", 9, 20, 3, 2, 0.002)}, "have errors 1.50 times those of"),
        ({"stopping": Stopping("pile_up", "metric")}, "pile up just past significance"),
        ({"stopping": Stopping("no_sign")}, "Nothing shows that wins ended sooner"),
        ({"stopping": Stopping("untimed")}, "does not say how long tests ran"),
        ({"reruns": Reruns("some", 2, 3, 0, "metric")}, "2 ideas came back in 3 later experiments. They were not"),
    ],
)
def test_each_habit_has_its_sentence(found, sentence, rng):
    analysis = analyse(fat_tails(30)(rng))
    vars(analysis)["audit"] = replace(analysis.audit, **found)
    assert sentence in run_chapter("audit", analysis)


@pytest.mark.parametrize(
    ("faulty", "check", "sentence"),
    [
        ([], "equal", "Of 120 experiments checked, none failed."),
        ([5], "equal", "1 failed and is left out."),
        (range(31, 51), "equal", "Failures bunch in February 2024."),
        ([5], "none", "No split was checked"),
    ],
)
def test_each_verdict_on_splits_has_its_sentence(faulty, check, sentence, rng):
    rows = fat_tails(120)(rng).assign(control_n=10_000, treatment_n=10_000, date=pd.date_range("2024", periods=120))
    rows.loc[list(faulty), "treatment_n"] = 9000
    assert sentence in run_chapter("audit", analyse(rows, split_check=check))


def test_an_audit_that_is_begun_and_one_that_is_done(rng):
    rows = fat_tails(30)(rng)
    page = run_chapter("audit", analyse(rows.assign(valid_prob=[0, 1, 1] + [None] * 27)))
    assert "A person checked 3 variants and found 1 invalid. The list has all 30 variants. That leaves 27" in page
    rows["valid_prob"] = 1.0 * (rows["effect"].abs() < 1)
    page = run_chapter("audit", analyse(rows, audit={"weights": "appendix"}))
    for text in "That completes the list", "takes the LASSO's prediction", "it keeps the absolute effect", "fig-lasso":
        assert text in page
