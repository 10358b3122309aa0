from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abtails import Estimate, Withheld, analyse
from tests.notebooks.harness import run_chapter


@pytest.fixture(scope="module")
def analysis():
    return analyse(simulate={"experiments": 300})


@pytest.fixture
def page(analysis, monkeypatch):
    def run(**changes):
        monkeypatch.setitem(vars(analysis), "tails", replace(analysis.tails, **changes))
        return run_chapter("tails", analysis)

    return run


@pytest.mark.parametrize(
    ("verdict", "sentence"),
    [
        ("fat", "A few ideas move revenue far more than the rest"),
        ("fat_losses", "A few ideas do great harm to revenue, but gains"),
        ("thin", "No handful of ideas dwarfs the rest on revenue"),
        ("cannot_tell", "experiments cannot tell whether a few ideas dominate revenue"),
        ("uncertain_errors", "depends on how noisy its results really are"),
        ("no_signal", "vary no more than their noise explains"),
        ("too_few", "a fit needs 20"),
        ("failed", "the fit for revenue is unstable"),
    ],
)
def test_each_verdict_has_its_sentence(page, verdict, sentence):
    found = page(verdict=verdict, checks=None, obstacles=dict.fromkeys(["revenue", "conversion"], Withheld("", "")))
    assert sentence in found.finding.answer
    assert "Does the model fit" not in found


def test_a_withheld_metric_shows_its_reason_and_no_index(page):
    found = page(verdict="withheld", checks=None, obstacles={"revenue": Withheld("Only winners", "Export all")})
    assert found.finding.answer == "This history cannot tell. Only winners"
    assert "| – | – | withheld |" in found
    assert list(found.finding.headlines) == ["Tails"]


@pytest.mark.parametrize(
    ("advantage", "removed", "sentences"),
    [
        (1.0, 1, ["clearly better than", "rests on a single experiment", "Removing 1 experiment changes"]),
        (0.0, None, ["not clearly better or worse", "holds in all"]),
        (-1.0, 3, ["clearly worse than", "Removing 3 experiments changes"]),
    ],
)
def test_each_check_has_its_sentence(page, analysis, advantage, removed, sentences):
    tails = analysis.tails
    survival = replace(tails.checks.survival, observed=tails.checks.survival.upper + 0.01)
    checks = replace(tails.checks, advantage=Estimate.from_error(advantage, 0.1), changes_without=removed)
    fits = tails.fits | {"revenue": replace(tails.fit, verdict="fat")}
    found = page(checks=replace(checks, survival=survival), fits=fits, error_factor=Estimate(1.4, 1.1, 1.9))
    for sentence in [*sentences, "Large results are commoner", "real noise in revenue at 1.4"]:
        assert sentence in found


def test_with_no_goal_each_metric_has_its_verdict(rng):
    true = {"a": rng.standard_cauchy(400), "b": rng.uniform(-9, 9, 400), "c": np.resize([1.0, -1.0], 400)}
    rows = pd.DataFrame(true).reset_index(names="experiment").melt("experiment", var_name="metric", value_name="effect")
    answer = run_chapter("tails", analyse(rows.assign(se=1.0))).finding.answer
    assert answer == "Tails are fat on a. Tails are thin on b. This history cannot tell on c."


def test_a_lift_is_shown_over_its_control(rng):
    wins = np.append([100, 800], rng.binomial(10_000, rng.uniform(0.03, 0.05, 60)))
    control = pd.DataFrame({"variant": "control", "n": 10_000, "successes": np.full(62, 400)})
    arms = pd.concat([control, control.assign(variant="b", n=[30_000, *[10_000] * 61], successes=wins)])
    found = run_chapter("tails", analyse(arms.reset_index(names="experiment"), split_check="none")).replace("\\", "")
    assert "| −91.7% |" in found  # 100 in 30,000, against 400 in 10,000
    assert "| 100% |" in found
