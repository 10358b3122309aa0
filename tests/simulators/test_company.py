import numpy as np
import pytest

from abtails.arrays import KEY
from abtails.parameters.load import read_file, validate
from abtails.simulators import company
from tests.data.audit.support import audited
from tests.support import ROOT

EXAMPLE = read_file(ROOT / "params" / "example.yml")


@pytest.fixture(scope="module")
def example():
    return audited(**EXAMPLE)


def test_the_example_is_read_under_the_companys_own_settings(example):
    own = validate(company.SETTINGS)
    assert all(getattr(example.params, key) == getattr(own, key) for key in company.SETTINGS)
    assert (example.history.shape, example.simulated, example.recipe) == ("arms", True, None)


def test_the_audit_finds_the_companys_habits(example):
    audit = example.audit
    assert (audit.obstacles, audit.aa.experiments, audit.holdbacks.experiments) == ({}, 12, [company.HOLDBACK])
    assert audit.reruns.ideas > 0
    assert audit.stopping.metric in {team.ships_on for team in company.TEAMS.values()}
    table = example.history.table
    assert table.loc[table["excluded_by"] == "split_mismatch", "fluke"].mean() > 0.5


def test_measured_effects_scatter_round_the_truth_as_their_errors_and_the_noise_matrix_say():
    rows = audited(**EXAMPLE | {"simulate": {"company": True, "experiments": 1500}}).audit.rows
    rows = rows[~rows["fluke"] & (rows["variant"] == "B")]
    noise = rows.assign(z=rows["sign"] * (rows["effect"] - rows["true_effect"]) / rows["se"])
    noise = noise.pivot(index=KEY, columns="metric", values="z")[list(company.METRICS)]
    assert noise.cov().to_numpy() == pytest.approx(company.NOISE, abs=0.13)
    assert noise.mean().abs().max() < 0.1


def test_the_holdback_measures_that_years_launches(example):
    table = example.history.table
    held = table[(table["shipped"] == 1) & (table["date"].dt.year == 2023)]
    held = (held["true_effect"] * held["reach"]).groupby(held["metric"]).sum()
    assert example.truth.loc[(company.HOLDBACK, "B"), held.index].to_numpy() == pytest.approx(held.to_numpy())


def test_the_goal_is_late_and_its_truth_is_not(example):
    rows = example.history.table
    last = rows.groupby("metric")["date"].max()
    assert (last["trial_starts"] - last[company.GOAL]).days > 60
    assert example.truth.notna().all(axis=None)


def test_app_opens_mislead_and_ideas_dry_up(rng):
    export, truth = company.simulate_company(rng, 2000)
    truth = truth.drop(company.HOLDBACK)
    assert truth[company.GOAL].corr(truth["app_opens"]) < 0 < company.NOISE[0, company.METRICS.index("app_opens")]
    year = export.groupby(KEY)["date"].first().str[:4]
    by_year = truth[company.GOAL].groupby(year).mean()
    assert by_year["2022"] > by_year["2024"]


def test_the_house_rule_takes_the_best_variant_unless_a_guardrail_objects():
    z = np.zeros((2, len(company.METRICS)))
    assert (company.house_rule(z, "trial_starts"), company.house_rule(z, None)) == (None, 0)
    z[:, 1] = 2, 3
    assert (company.house_rule(z, "trial_starts"), company.house_rule(z, "app_opens")) == (1, None)
    z[1, -1] = -3
    assert company.house_rule(z, "trial_starts") is None


def test_the_smallest_company_can_be_audited():
    assert audited(simulate={"company": True, "experiments": 1}).review.experiments >= 1
