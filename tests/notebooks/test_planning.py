import copy
from dataclasses import replace

import pytest

from abtails import Withheld
from abtails.advice.planning.plan import plan_tests
from tests.advice.weekly import normal_world
from tests.notebooks.harness import run_chapter


def with_signal():
    """A short history of weak effects, with no check of fit to withhold the advice."""
    analysis = copy.copy(normal_world(45, 0.0, 0.5)[0])
    vars(analysis)["fit_check"] = Withheld("Not checked.", "")
    return analysis


def test_a_small_history_still_gets_an_action():
    page = run_chapter("planning", with_signal())
    assert page.finding.answer.startswith("At their usual size of 20,000 users in each arm over about 10 days")
    assert "can detect an effect of 2.8% or more" in page
    assert "as proof" in page.finding.action.what
    assert {"bar_z", "value", "twice_the_ideas", "published", "usual", "priors"} <= set(page.finding.results)


@pytest.mark.parametrize(("days", "needs_proof", "larger"), [(1, True, True), (1, False, False), (80, True, False)])
def test_a_larger_test_is_advised_only_if_the_rule_needs_it_and_a_team_could_run_it(days, needs_proof, larger):
    analysis = with_signal()
    planner = analysis.planner("sales")
    planner = replace(planner, past=replace(planner.past, about=planner.past.about.assign(days=days)))
    vars(analysis)["planning"] = plan = plan_tests(planner, 0.0, needs_proof=needs_proof)
    action = run_chapter("planning", analysis).finding.action
    assert plan.next_test == (plan.enough if larger else plan.typical)
    assert action.what.startswith("Run larger tests" if larger else "Do not treat")
    assert "false" in action.gain.lower()


@pytest.mark.parametrize(("verdict", "answer"), [("more_ideas", "at half the size"), ("keep", "Keep tests at")])
def test_each_other_verdict_has_its_sentence(verdict, answer):
    analysis = with_signal()
    vars(analysis)["planning"] = replace(analysis.planning, verdict=verdict)
    finding = run_chapter("planning", analysis).finding
    assert answer in finding.answer
    if verdict == "keep":
        assert finding.action is None
    else:
        assert finding.action.what.startswith("If you have twice as many good ideas, and one more costs")
        assert finding.action.worth is None  # A gain that takes ideas to be free must not outrank a sure one.


def test_priors_are_left_out_where_effects_are_not_lifts():
    page = run_chapter("planning", normal_world(20, 0.0, 1.0, effects_are=None)[0])
    assert page.finding.results["priors"] is None
    assert "nan" not in page.split()


def test_a_handful_of_tests_stops_the_chapter_in_a_line():
    page = run_chapter("planning", normal_world(6, 0.0, 1.0)[0])
    assert "cannot tell" in page.finding.answer
    assert page.finding.results is None
