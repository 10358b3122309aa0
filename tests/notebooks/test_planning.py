import copy
import math
from dataclasses import replace

import pytest

from tests.decisions.weekly import normal_world
from tests.notebooks.harness import run_chapter


def test_a_small_history_still_gets_an_action():
    page = run_chapter("planning", normal_world(45, 0.0, 0.5)[0])
    assert page.finding.answer.startswith("Tests are too small")
    assert "40,000 users over about 10 days, reliably detects only effects of 2.8%" in page.finding.answer
    assert "users over about" in page.finding.action.what + page.finding.action.risk
    assert "more, smaller tests" not in page
    assert "GrowthBook" in page
    assert {"bar_z", "value", "more_ideas", "smaller_caps", "published", "usual", "priors"} <= set(page.finding.results)


@pytest.mark.parametrize(
    ("days", "multiple", "advice"),
    [(60, 30, "plan for"), (500, 3, "not as proof"), (math.nan, 3, "plan for"), (math.nan, 30, "not as proof")],
)
def test_a_size_that_no_team_could_run_is_not_advised(days, multiple, advice):
    analysis = copy.copy(normal_world(45, 0.0, 0.5)[0])
    plan = analysis.planning
    enough, multiple = replace(plan.enough, days=days), replace(plan.multiple, mean=multiple)
    vars(analysis)["planning"] = replace(plan, enough=enough, multiple=multiple)
    action = run_chapter("planning", analysis).finding.action
    assert advice in action.what
    assert "false" in action.gain


@pytest.mark.parametrize(("verdict", "answer"), [("more_ideas", "could be smaller"), ("keep", "no clear case")])
def test_each_other_verdict_has_its_sentence(verdict, answer):
    analysis = copy.copy(normal_world(45, 0.0, 0.5)[0])
    vars(analysis)["planning"] = replace(analysis.planning, verdict=verdict)
    finding = run_chapter("planning", analysis).finding
    assert answer in finding.answer
    if verdict == "keep":
        assert finding.action is None
    else:
        assert finding.action.what.startswith("Run more, smaller tests")
        assert finding.action.worth is None  # A gain that takes ideas to be free must not outrank a sure one.


def test_priors_are_left_out_where_effects_are_not_lifts():
    page = run_chapter("planning", normal_world(20, 0.0, 1.0, effects_are=None)[0])
    assert "GrowthBook" not in page
    assert "not known to be lifts" in page.finding.notes[0]
    assert "nan" not in page.split()


def test_a_handful_of_tests_stops_the_chapter_in_a_line():
    page = run_chapter("planning", normal_world(6, 0.0, 1.0)[0])
    assert "cannot tell" in page.finding.answer
    assert page.finding.results is None
