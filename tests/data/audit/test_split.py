import numpy as np
import pandas as pd
import pytest
from scipy import stats

from abtails.parameters.data import DataParameters
from tests.support import screened

EVEN = {f"even {i}": (10_000, 10_000 + 10 * i) for i in range(8)}


def splits(counts, plans=None, **parameters):
    rows = [
        {
            "experiment": name,
            "n": n,
            "successes": 10,
            "planned_share": (plans or {}).get(name, [np.nan] * len(arms))[i],
        }
        for name, arms in counts.items()
        for i, n in enumerate(arms)
    ]
    return screened(DataParameters(**parameters), pd.DataFrame(rows)).split.set_index("experiment")


def test_p_values_agree_with_scipy():
    counts = {"equal": (1000, 1100, 950), "planned": (5100, 2450, 2500)}
    split = splits(counts | EVEN, {"planned": (50, 25, 25)})
    planned = stats.chisquare(counts["planned"], np.array([0.5, 0.25, 0.25]) * 10_050)
    assert split.loc["equal", "p_value"] == pytest.approx(stats.chisquare(counts["equal"]).pvalue)
    assert split.loc["planned", "p_value"] == pytest.approx(planned.pvalue)
    assert split.loc[["equal", "planned"], "ratio"].tolist() == pytest.approx([1100 / 950, 2550 / 2450])


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("auto", ["failed", "unchecked", "unchecked"]),
        ("equal", ["failed", "failed", "failed"]),
        ("none", ["unchecked", "unchecked", "unchecked"]),
    ],
)
def test_a_fault_fails_and_a_design_does_not(mode, expected):
    odd = {"fault": (10_000, 11_500), "60:40": (59_900, 40_100), "90:10": (9000, 1000)}
    assert splits(EVEN | odd, split_check=mode).loc[list(odd), "status"].tolist() == expected


def test_auto_checks_nothing_when_most_splits_are_unequal():
    split = splits({"a": (55_000, 45_000), "b": (55_100, 44_900), "c": (500, 500)})
    assert split["status"].tolist() == ["unusual", "unusual", "unchecked"]
    assert split["p_value"].isna().all()


def test_a_plan_is_checked_however_unequal():
    split = splits({"kept": (9000, 1000), "missed": (5000, 5000)}, dict.fromkeys(["kept", "missed"], (0.9, 0.1)))
    assert split["status"].tolist() == ["passed", "failed"]


@pytest.mark.parametrize(("share", "status"), [(0.25, "passed"), (1 / 3, "passed"), (0.5, "failed")])
def test_a_treatments_share_is_of_the_pair_or_of_the_whole(share, status):
    frame = pd.DataFrame({"variant": ["b", "c"], "control_n": 10_000, "treatment_n": [5020, 4990]})
    history = screened(DataParameters(), frame.assign(experiment="a", effect=1, se=1, planned_share=share))
    assert history.split["status"].tolist() == [status]


def test_variants_with_their_own_controls_are_tested_in_pairs():
    frame = pd.DataFrame({"variant": ["b", "c"], "control_n": [1000, 9000], "treatment_n": [1100, 9000]})
    split = screened(DataParameters(split_check="equal"), frame.assign(experiment="a", effect=1, se=1)).split
    assert split["p_value"][0] == pytest.approx(2 * stats.chisquare([1000, 1100]).pvalue)


def test_a_metric_on_buyers_alone_condemns_nothing():
    frame = pd.DataFrame({"metric": ["basket", "visits"], "control_n": [1000, 50_000], "treatment_n": [1300, 50_000]})
    history = screened(DataParameters(split_check="equal"), frame.assign(experiment="a", effect=1, se=1))
    assert history.table["excluded_by"].tolist() == ["", ""]


def test_no_counts_means_no_check():
    split = screened(DataParameters(), pd.DataFrame({"experiment": ["a"], "effect": 1, "se": 1})).split
    assert split.empty
    assert list(split.columns) == ["experiment", "date", "ratio", "p_value", "status"]


def drawn(rng, shares, users=100_000):
    return {f"{i:03}": tuple(rng.multinomial(users, share)) for i, share in enumerate(shares)}


@pytest.mark.parametrize("plan", [(0.55, 0.45), (0.45, 0.55), (0.4, 0.3, 0.3), (0.34, 0.33, 0.33)])
@pytest.mark.parametrize("equal", [5, 60])
def test_a_split_that_many_share_is_a_design(rng, plan, equal):
    shares = [(0.52, 0.48), *[plan] * 12, *[(0.5, 0.5)] * equal]
    assert splits(drawn(rng, shares, 1_000_000)).query("status == 'failed'").index.tolist() == ["000"]


@pytest.mark.parametrize("lost", [np.full(12, 0.1), np.linspace(0.06, 0.25, 30)])
def test_faults_are_no_design(rng, lost):
    shares = [*(np.array([1, 1 - each]) / (2 - each) for each in lost), *[(0.5, 0.5)] * 80]
    assert set(splits(drawn(rng, shares))["status"][: lost.size]) == {"failed"}


@pytest.mark.parametrize(("arms", "equal"), [(2, 8), (2, 15), (2, 80), (4, 15)])
def test_five_experiments_that_lose_the_same_users_are_no_design(rng, arms, equal):
    lossy = np.array([1, *[0.96] * (arms - 1)])
    found = splits(drawn(rng, [*[lossy / lossy.sum()] * 5, *[(0.5, 0.5)] * equal], 200_000))
    assert found["status"].tolist() == ["failed"] * 5 + ["passed"] * equal


@pytest.mark.parametrize(
    ("plan", "count"), [((0.6, 0.4), 4), ((2 / 3, 1 / 3), 4), ((0.55, 0.45), 4), ((0.51, 0.49), 20)]
)
def test_a_round_split_or_one_that_much_of_the_history_has_is_a_design(rng, plan, count):
    found = splits(drawn(rng, [*[plan] * count, *[(0.5, 0.5)] * 30], 200_000))
    assert found["status"].tolist() == ["unchecked"] * count + ["passed"] * 30


def lossy(plan, lost):
    shares = np.array([*plan[:-1], plan[-1] * (1 - lost)])
    return shares / shares.sum()


@pytest.mark.parametrize("equal", [17, 97])
@pytest.mark.parametrize("plan", [(0.5, 0.5), (0.9, 0.1), (1 / 3, 1 / 3, 1 / 3), (1 / 21,) * 21])
def test_a_test_that_lost_much_of_one_arm_fails_beside_real_unequal_splits(rng, plan, equal):
    planned = [(0.9, 0.1)] * 10 + [(0.2, 0.8), (0.7, 0.2, 0.1), (0.45, 0.45, 0.1), (2 / 7, *[1 / 7] * 5)]
    shares = [*(lossy(plan, lost) for lost in (0.37, 0.41, 0.45)), *planned]
    found = splits(drawn(rng, shares, 200_000) | {f"equal {i}": (100_000, 100_000 + i) for i in range(equal)})
    assert found["status"].tolist() == ["failed"] * 3 + ["unchecked"] * 14 + ["passed"] * equal


def test_a_lost_arm_that_lands_on_a_round_split_fails_only_against_a_stated_plan():
    counts = EVEN | {"halved": (10_000, 5_000)}
    assert splits(counts).loc["halved", "status"] == "unchecked"
    assert splits(counts, {"halved": (0.5, 0.5)}).loc["halved", "status"] == "failed"


def test_wide_splits_that_are_too_common_to_be_faults_are_kept_as_unusual(rng):
    ramps = [(share, 1 - share) for share in (0.62, 0.63, 0.64, 0.72, 0.78)]
    found = splits(drawn(rng, [*ramps, *[(0.5, 0.5)] * 20]))
    assert found["status"].tolist() == ["unusual"] * 5 + ["passed"] * 20
