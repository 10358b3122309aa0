"""Histories that cannot answer some question must say so, and claim nothing."""

import pytest

from tests.support import QUICK, abtails, frame, report, results
from validation.paper import WORLD


def build(rows, folder, *arguments):
    rows.to_csv(folder / "d.csv", index=False)
    return results(report("d.csv", *QUICK, "--format", "none", *arguments, cwd=folder))


def test_three_experiments(tmp_path, rng):
    found = build(frame(WORLD.corpus(3, rng)[0]), tmp_path, "--set", "proxy=p", "--set", "goal=g")
    assert [fit["status"] for fit in found["tails"]["fits"]] == ["too_few"] * 2
    for chapter in "tails", "proxy", "release", "impact", "planning":
        assert "cannot tell" in found["summary"]["answers"][chapter]


def test_init_leaves_the_goal_to_the_user_and_so_does_the_summary(tmp_path, rng):
    frame(WORLD.corpus(60, rng)[0]).to_csv(tmp_path / "d.csv", index=False)
    assert abtails("init", "d.csv", cwd=tmp_path).stdout.endswith("\nd.yml\n")
    assert abtails("init", "d.csv", cwd=tmp_path).returncode == 2  # It never overwrites.
    found = results(report("d.yml", "--format", "none", cwd=tmp_path))
    assert found["release"] is found["impact"] is found["planning"] is None
    assert "which metric is the goal" in found["summary"]["answers"]["release"]


def test_an_unknown_noise_correlation_is_never_assumed(tmp_path, rng):
    found = build(frame(WORLD.corpus(600, rng)[0]), tmp_path, "--only=proxy", "--set=proxy=p", "--set=goal=g")["proxy"]
    across = [row["true_corr"]["mean"] for row in found["noise_range"]]
    assert (found["parameters"], found["verdict"], found["advice_uses_proxy"]) == (None, "cannot_tell", False)
    assert across[0] > 0.5 > 0.2 > across[-1]


@pytest.mark.slow
def test_an_export_of_winners_gets_a_warning_and_no_advice(tmp_path, rng):
    found = build(frame(WORLD.corpus(500, rng)[0]).query("metric == 'p' and effect / se > 1.96"), tmp_path)
    assert "chosen by their outcome" in found["summary"]["warnings"][0]
    assert found["impact"] is found["planning"] is None
    assert found["tails"]["fits"][0]["verdict"] == "cannot_tell"


def test_launches_chosen_on_the_proxy_are_valued_with_it(tmp_path, rng):
    pairs, (_, true) = WORLD.corpus(1500, rng)
    shipped = pairs.proxy / pairs.proxy_se > 1.645
    settings = "--only=impact", "--set=proxy=p", "--set=goal=g"
    found = build(frame(pairs, shipped=shipped, noise_corr=0.9), tmp_path, *settings)["impact"]
    delivered = found["total"]["delivered"]
    assert found["uses_proxy"]
    assert found["total"]["claimed"] > 0 > true[shipped].sum()
    assert delivered["mean"] == pytest.approx(true[shipped].sum(), abs=delivered["upper"] - delivered["lower"])


@pytest.mark.slow
def test_a_simulated_audit_gives_the_truth_beside_the_estimate(tmp_path):
    flukes = "{fluke_share: 0.05, flukes: {scale: 3, alpha: normal}, audited: true, proxy: null, experiments: 1500}"
    found = results(report("--set", f"simulate={flukes}", "--only", "tails", "--format", "none", cwd=tmp_path))["tails"]
    (weighted,), (unweighted,), (truth,) = found["fits"], found["unweighted_fits"], found["truth"]["revenue"]
    assert weighted["alpha"] == pytest.approx(truth["alpha"], abs=4 * weighted["alpha_se"])
    assert unweighted["alpha_interval"][1] < truth["alpha"]
