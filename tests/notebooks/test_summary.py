import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from abtails import Action, Estimate, Withheld, analyse
from abtails.report import chapter as summary
from abtails.report.workspace import Finding
from abtails.stored.changes import Changes, Figure, Setting
from tests.notebooks.harness import run_chapter

RELEASED = Path(__file__).parents[1] / "stored/version_1"
DATA = pd.DataFrame({"experiment": range(30), "metric": "m", "effect": range(-15, 15), "se": 5.0})


def found(action=None, **more):
    return Finding("Why?", "Because.", action, **{"results": {}} | more)


def test_the_three_actions_worth_most_come_with_gain_risk_and_evidence():
    worths = {"a": None, "b": 1.0, "c": float("nan"), "d": 3.0, "e": -1.0}
    findings = {
        name: found(Action(f"Do {name}.", f"gain {name}", f"risk {name}", worth)) for name, worth in worths.items()
    }
    page = run_chapter("summary", analyse(DATA), findings=findings)
    assert page.finding.results["actions"] == ["Do d.", "Do b.", "Do e."]
    assert re.search(r"1\. \*\*Do d\.\*\*.*\n.*gain d.*\n.*risk d \[Details\]\(#sec-d\)", page)
    assert "Do a" not in page


def test_warnings_lead_and_a_chapter_with_nothing_to_say_is_left_out():
    findings = {"a": found(warnings=("Beware.",)), "b": found(results=None)}
    page = run_chapter("summary", analyse(DATA), findings=findings)
    assert page.index("> Beware.") < page.index("What to do") < page.index("(#sec-a) Because.")
    assert not re.search("#sec-b|Simulated|What has changed", page)
    assert "> **Simulated data.**" in run_chapter("summary", analyse())


def test_no_advice_says_why():
    analysis = analyse(DATA)
    assert "finds no change" in run_chapter("summary", analysis)
    vars(analysis)["audit"] = replace(analysis.audit, obstacles={"m": Withheld("Broken.", "")})
    assert "no advice on m until" in run_chapter("summary", analysis)
    assert "No metric is named as the `goal`" in run_chapter(
        "summary", analyse(pd.concat([DATA, DATA.assign(metric="n")]))
    )


def test_a_released_run_can_be_the_previous_one():
    analysis = analyse(RELEASED / "proxy.csv", goal="orders", previous=RELEASED / "runs/proxy")
    page = run_chapter("summary", analysis, findings={"a": found(headlines={"Experiments used": 120, "Launches": 9})})
    changes = page.finding.results["changes"]
    assert {"figure": "Launches", "before": 17, "now": 9} in changes
    assert "Experiments used" not in [change["figure"] for change in changes]
    assert "| goal | revenue | orders |" in page
    assert "The settings and the software changed, so any of them may be the cause." in page


@pytest.mark.parametrize(
    ("figures", "causes", "sentence"),
    [
        (
            [Figure("F", 1, 1)],
            [],
            "0 of 1 headline figure changed. The data, the settings and the software are the same.",
        ),
        ([Figure("F", 1, 1)], ["settings"], "Only the settings changed."),
        ([Figure("F", 1, 2)], ["data"], "1 of 1 headline figure changed. Only the data changed, so that is the cause."),
        ([], ["audit", "code"], "(version v). The audit's answers and the software changed."),
    ],
)
def test_each_cause_has_its_sentence(figures, causes, sentence, monkeypatch):
    monkeypatch.setattr(summary, "compare", lambda *_: Changes("v", figures, [Setting("seed", 1, 2)], causes))
    assert sentence in run_chapter("summary", analyse(DATA, previous=RELEASED / "runs/proxy"))


def test_impact_leads_with_its_figure_unless_it_is_withheld():
    analysis = analyse(RELEASED / "sides.csv")
    page = run_chapter("summary", analysis, findings={"impact": found()})
    assert page.index("**Because.**") < page.index("#fig-summary") < page.index("What to do")
    vars(analysis)["impact"] = Withheld("Broken.", "")
    assert not run_chapter("summary", analysis, findings={"impact": found()}).images


def test_the_largest_change_comes_first(monkeypatch):
    figures = [
        Figure("Rule", "keep", "switch"),
        Figure("Gain", Estimate(0.1, -2, 2), Estimate(-0.1, -2, 2)),
        Figure("Total", Estimate(10, 8, 12), Estimate(13, 11, 15)),
        Figure("Launches a year", 34.0, 5.0),
    ]
    monkeypatch.setattr(summary, "compare", lambda *_: Changes("v", figures, [], ["settings"]))
    page = run_chapter("summary", analyse(DATA, previous=RELEASED / "runs/proxy"))
    assert [each["figure"] for each in page.finding.results["changes"]] == ["Launches a year", "Total", "Gain", "Rule"]
    assert page.index("“Launches a year” went from 34 to 5.") < page.index("# What has changed")
