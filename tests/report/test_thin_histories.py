"""Histories that cannot answer some question must say so, and claim nothing."""

import pytest

from abtails import analyse
from tests.advice.weekly import store
from tests.notebooks.harness import results_of, run_chapters
from tests.support import frame
from validation.paper import WORLD

PAIR = {"proxy": "p", "goal": "g"}


def test_three_experiments(rng):
    found = results_of(run_chapters(analyse(frame(WORLD.corpus(3, rng)[0]), **PAIR)))
    assert [fit["status"] for fit in found["tails"]["fits"]] == ["too_few"] * 2
    assert "takes 20 experiments" in found["summary"]["answers"]["tails"]
    assert found["proxy"]["parameters"] is found["release"]["simulation"] is None
    assert not found["impact"]["clear_gain"]
    assert all(action.startswith("Use this rule") for action in found["summary"]["actions"])


def test_with_no_goal_the_summary_asks_for_one(rng):
    found = results_of(run_chapters(analyse(frame(WORLD.corpus(60, rng)[0]))))
    assert found["release"] is found["impact"] is found["planning"] is None
    assert "which metric is the goal" in found["summary"]["answers"]["release"]


def test_an_unknown_noise_correlation_is_never_assumed(rng):
    pair = analyse(frame(WORLD.corpus(600, rng)[0]), **PAIR).pair
    across = [each.mean for each in pair.across.values()]
    assert (pair.answer, pair.verdict) == (None, "cannot_tell")
    assert across[0] > 0.5 > 0.2 > across[-1]


@pytest.mark.slow
def test_launches_chosen_on_the_proxy_are_valued_with_it_and_with_no_release_simulation(rng):
    pairs, (_, true) = WORLD.corpus(1500, rng)
    shipped = pairs.proxy / pairs.proxy_se > 1.645
    analysis = analyse(frame(pairs, shipped=shipped, noise_corr=0.9), **PAIR)
    total = results_of(run_chapters(analysis, "audit", "impact"))["impact"]["total"]
    delivered = total["delivered"]
    assert total["claimed"] > 0 > true[shipped].sum()
    assert delivered["mean"] == pytest.approx(true[shipped].sum(), abs=delivered["upper"] - delivered["lower"])
    assert delivered["upper"] < total["claimed"] / 2
    assert (store(analysis) / "models.json").exists()  # All that `--only impact` does besides.
    assert [part for part in ("impact", "study", "backtest", "pair") if analysis.computed(part)] == ["impact"]


@pytest.mark.slow
def test_a_simulated_audit_gives_the_truth_beside_the_estimate():
    flukes = {"fluke_share": 0.05, "flukes": {"scale": 3, "alpha": "normal"}, "audited": True}
    analysis = analyse(simulate=flukes | {"proxy": None, "experiments": 1500})
    found = results_of(run_chapters(analysis, "tails"))["tails"]
    (weighted,), (unweighted,), (truth,) = found["fits"], found["unweighted_fits"], found["truth"]["revenue"]
    assert weighted["alpha"] == pytest.approx(truth["alpha"], abs=4 * weighted["alpha_se"])
    assert unweighted["alpha_interval"][1] < truth["alpha"]
