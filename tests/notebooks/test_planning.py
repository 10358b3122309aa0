import copy
from dataclasses import replace

import pytest

from abtails.advice.planning.plan import plan_tests
from tests.advice.weekly import normal_world
from tests.notebooks.harness import run_chapter


def test_a_small_history_still_gets_an_action():
    page = run_chapter("planning", normal_world(45, 0.0, 0.5)[0])
    assert page.finding.answer.startswith("Run the next test with 40,000 users over about 10 days")
    assert "reliably detects 2.8% or more" in page.finding.answer
    assert "not as proof" in page.finding.action.what
    assert "no advice to shrink tests" in page
    assert "GrowthBook" in page
    assert {"bar_z", "value", "more_ideas", "smaller_caps", "published", "usual", "priors"} <= set(page.finding.results)


@pytest.mark.parametrize(("days", "needs_proof", "larger"), [(1, True, True), (1, False, False), (80, True, False)])
def test_a_larger_test_is_advised_only_if_the_rule_needs_it_and_a_team_could_run_it(days, needs_proof, larger):
    analysis = copy.copy(normal_world(45, 0.0, 0.5)[0])
    planner = analysis.planner("sales")
    planner = replace(planner, past=replace(planner.past, about=planner.past.about.assign(days=days)))
    vars(analysis)["planning"] = plan = plan_tests(planner, 0.0, needs_proof=needs_proof)
    action = run_chapter("planning", analysis).finding.action
    assert plan.next_test == (plan.enough if larger else plan.typical)
    assert action.what.startswith("Run the next test with" if larger else "Take one test's win")
    assert "false" in action.gain


@pytest.mark.parametrize(("verdict", "answer"), [("more_ideas", "half a typical one"), ("keep", "no clear case")])
def test_each_other_verdict_has_its_sentence(verdict, answer):
    analysis = copy.copy(normal_world(45, 0.0, 0.5)[0])
    vars(analysis)["planning"] = replace(analysis.planning, verdict=verdict)
    finding = run_chapter("planning", analysis).finding
    assert answer in finding.answer
    if verdict == "keep":
        assert finding.action is None
    else:
        assert finding.action.what.startswith("Run the next test with")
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
