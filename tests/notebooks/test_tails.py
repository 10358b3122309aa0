from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abtails import Withheld, analyse
from tests.notebooks.harness import run_chapter


@pytest.fixture(scope="module")
def analysis():
    analysis = analyse(simulate={"experiments": 300})
    vars(analysis)["planning"] = Withheld("Without the share of the best ideas, the tails are the answer.", "")
    return analysis


@pytest.fixture
def page(analysis, monkeypatch):
    def run(**changes):
        monkeypatch.setitem(vars(analysis), "tails", replace(analysis.tails, **changes))
        return run_chapter("tails", analysis)

    return run


@pytest.mark.parametrize(
    ("verdict", "sentence"),
    [
        ("fat", "Effects on revenue have fat tails"),
        ("fat_losses", "Losses on revenue have fat tails"),
        ("thin", "have thin tails"),
        ("cannot_tell", "too uncertain to call"),
        ("uncertain_errors", "depends on how noisy the results really are"),
        ("no_signal", "too noisy to give a tail index"),
        ("too_few", "takes 20 experiments"),
        ("failed", "could not be estimated"),
    ],
)
def test_each_verdict_has_its_sentence(page, verdict, sentence):
    found = page(verdict=verdict, obstacles=dict.fromkeys(["revenue", "conversion"], Withheld("", "")))
    assert sentence in found.finding.answer


def test_a_withheld_metric_shows_its_reason_and_no_index(page):
    found = page(verdict="withheld", obstacles={"revenue": Withheld("Only winners", "Export all")})
    assert found.finding.answer == "This history cannot tell. Only winners"
    assert "| – | – | withheld |" in found
    assert list(found.finding.headlines) == ["Tails"]


def test_a_verdict_that_rests_on_one_experiment_says_so(page):
    assert "rests on a single experiment" in page(rests_on_one=True)


def test_with_no_goal_each_metric_has_its_verdict(rng):
    true = {"a": rng.standard_cauchy(400), "b": rng.uniform(-9, 9, 400), "c": np.resize([1.0, -1.0], 400)}
    rows = pd.DataFrame(true).reset_index(names="experiment").melt("experiment", var_name="metric", value_name="effect")
    answer = run_chapter("tails", analyse(rows.assign(se=1.0))).finding.answer
    assert answer == "Tails are fat on a. Tails are thin on b. The data cannot tell fat tails from thin on c."
