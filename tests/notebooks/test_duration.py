"""The sentences of the chapter on how long to run a test."""

import copy
from dataclasses import replace

import pytest

from tests.notebooks.harness import run_chapter


def page(analysis, **fields):
    assert analysis.fit_check.signal  # Computed once here, and not again for each copy.
    changed = copy.copy(analysis)
    vars(changed)["duration"] = replace(analysis.duration, **fields)
    return run_chapter("duration", changed)


def test_fading_is_named_with_its_figure_and_warned_of(weekly):
    text = page(weekly)
    assert "Effects clearly fade during a test on d7\\_return and d1\\_return." in text
    assert len(text.images) == 1
    assert "counts only the lasting part" in text.finding.warnings[0]


@pytest.mark.parametrize(("verdict", "words"), [("grows", "clearly grow"), ("steady", "No metric's effects")])
def test_without_fading_effects_are_as_measured(verdict, words, weekly):
    lives = {metric: replace(life, verdict=verdict) for metric, life in weekly.duration.metrics.items()}
    text = page(weekly, verdict=verdict, goal="as_measured", half_life=None, metrics=lives)
    assert (words in text, text.finding.warnings) == (True, ())


def test_a_goal_with_no_snapshots_is_warned_of(weekly):
    assert "may not last" in page(weekly, goal="may_fade").finding.warnings[0]


def test_with_no_snapshots_the_notes_say_what_they_would_add(example):
    finding = run_chapter("duration", example).finding
    assert finding.results is None
    assert "whether effects fade" in finding.answer


def test_where_tests_end_on_their_results_the_first_page_warns_that_effects_may_fade(weekly):
    text = page(weekly, verdict="cannot_tell", goal="as_measured", half_life=None, metrics={}, set_aside=200)
    assert "200 are left out" in text
    assert "the totals are too high" in text.finding.warnings[0]
