from dataclasses import replace

import pytest

from abtails import analyse
from tests.notebooks.harness import run_chapter


@pytest.mark.parametrize(
    ("p", "answer", "screening"),
    [
        (0.04, "Across 100 scored variants, offline scores have a clear link", True),
        (0.06, "Across 100 scored variants, offline scores have no clear link", False),
    ],
)
def test_each_verdict_has_its_sentence(p, answer, screening):
    analysis = analyse(simulate={"experiments": 100, "split_faults": 0, "missing_goal": 0})
    vars(analysis)["triage"] = replace(analysis.triage, rank_p=p, missing_mass_p=p)
    page = run_chapter("triage", analysis)
    assert page.finding.answer.startswith(answer)
    assert ("Few low-scoring ideas" in page) == screening


def test_no_scores_stop_the_chapter_in_a_line():
    page = run_chapter("triage", analyse(simulate={"experiments": 30, "offline_scores": 0}))
    assert "`offline_scores`" in page
    assert page.finding.results is None
    assert "screened" not in page
