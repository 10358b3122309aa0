"""What the check of fit says, in its chapter and on the first page."""

import copy
import math
from dataclasses import replace

import pandas as pd
import pytest

from abtails import Action, analyse
from abtails.report.workspace import Finding
from tests.notebooks.harness import run_chapter, run_chapters

OTHERS = {
    name: Finding("Why?", f"Answer of {name}.", Action(f"Advice of {name}."), (f"Beware of {name}.",), results={})
    for name in ("audit", "proxy", "release", "impact", "planning")
}


def pages(example, **changes):
    """The chapter and the first page, with some fields of the check replaced."""
    check, analysis = replace(example.fit_check, **changes), copy.copy(example)
    vars(analysis)["fit_check"] = check
    chapter = run_chapter("fit", analysis)
    return chapter, run_chapter("summary", analysis, findings=OTHERS | {"fit": chapter.finding})


def test_a_model_that_fits_leaves_the_advice_alone(example):
    chapter, summary = pages(example)
    assert chapter.finding.answer.startswith("Yes.")
    assert (chapter.finding.warnings, chapter.finding.action) == ((), None)
    assert "Advice of release." in summary


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"kind": "area", "name": "*Ads*", "verdict": "noisy", "factor": 1.9}, r"In \*Ads\*, results scatter as if"),
        ({"kind": "latest", "name": "2025-03-09", "verdict": "missed"}, "In tests from March 2025 on, only"),
        ({"kind": "size", "name": "small", "verdict": "quiet", "factor": 0.5}, "In small tests, results scatter"),
        ({"verdict": "missed"}, "In all experiments, only"),
        (None, "A simpler model predicts the goal clearly better"),
    ],
)
def test_a_failure_leads_the_first_page_with_its_cause_and_keeps_the_numbers(changes, words, example):
    causes = [replace(example.fit_check.groups[0], **changes)] if changes else []
    chapter, summary = pages(example, verdict="fails", causes=causes, beaten=not causes)
    assert "**No. The model was clearly wrong" in chapter
    assert words in chapter
    assert summary.index("does not fit") < summary.index(words) < summary.index("Beware of audit.")
    assert "Advice of release." in summary


@pytest.mark.parametrize("verdict", ["no_signal", "fails"])
def test_with_no_signal_the_first_page_gives_no_advice_that_rests_on_the_prior(verdict, example):
    _, summary = pages(example, verdict=verdict, signal=False)
    audit, own = summary.finding.results["actions"]
    assert (audit, own.split()[0]) == ("Advice of audit.", "Measure")
    assert [name for name in OTHERS if f"Advice of {name}." in summary] == ["audit"]
    assert summary.index("no signal") < summary.index("Beware of audit.")


@pytest.mark.parametrize(("odds", "close"), [(1, False), (10, True), (40, True), (1000, False)])
def test_evidence_of_a_signal_near_the_bar_is_a_close_call_on_the_first_page(odds, close, example):
    _, summary = pages(example, signal=odds > 20, evidence=math.log(odds))
    assert ("another random seed" in summary) == close


def test_a_total_that_moves_with_the_prior_is_a_warning(example):
    chapter, summary = pages(example, prior_sensitivity=replace(example.fit_check.prior_sensitivity, moves=True))
    assert "delivered depends on" in chapter
    assert "depends on the model's assumptions" in summary


def test_a_small_history_says_on_the_first_page_that_it_cannot_tell():
    tests = pd.DataFrame({"experiment": list("abcd"), "effect": [3.0, -1.0, 0.5, 2.5], "se": 1.0})
    found = run_chapters(analyse(tests), "fit")
    assert found["fit"].finding.results == {"verdict": "too_few"}
    assert "too short to check the model" in found["summary"]
