import numpy as np
import pandas as pd
import pytest
from scipy import stats

from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from tests.support import screened

COMPARISON = "experiment,control_n,control_mean,control_variance,treatment_n,treatment_mean,treatment_variance\n"


def estimate(history):
    return history.table.loc[0, ["effect", "se"]].tolist()


def test_a_lift_is_over_the_pooled_mean(load):
    history = load(COMPARISON + "a,100,10,900,300,14,4800\n")
    assert estimate(history) == pytest.approx(
        [400 / 13, 100 / 13 * ((99 * 900 + 299 * 4800) / 398 * (1 / 100 + 1 / 300)) ** 0.5]
    )
    assert history.table.loc[0, ["n", "control_share"]].tolist() == pytest.approx([400, 3 / 4])
    assert (history.shape, history.percent, history.lift_declared) == ("comparisons", True, True)


def test_a_difference_agrees_with_students_test(load):
    history = load(COMPARISON + "a,100,10,900,300,14,4800\n", effect_scale="difference")
    student = stats.ttest_ind_from_stats(14, 4800**0.5, 300, 10, 30, 100)
    assert estimate(history) == pytest.approx([4, 4 / student.statistic])
    assert not history.percent


@pytest.mark.parametrize("users", [(1000, 9000), (9000, 1000)])
def test_an_unequal_split_of_a_skewed_metric_invents_no_effect(rng, users):
    n = np.tile(users, 1000)
    spent = [rng.lognormal(0, 1.5, buyers) for buyers in rng.binomial(n, 0.05)]
    total, squares = np.array([(each.sum(), each @ each) for each in spent]).T
    arms = {"experiment": np.arange(2000) // 2, "n": n, "mean": total / n, "variance": squares / n - (total / n) ** 2}
    table = screened(DataParameters(), pd.DataFrame(arms)).table
    z = table["effect"] / table["se"]
    assert abs(z.mean()) < 3 / np.sqrt(1000)
    assert z.std() == pytest.approx(1, abs=0.1)


def test_successes_agree_with_pearsons_test(load):
    effect, se = estimate(load("experiment,n,successes\na,1000,50\na,4000,260\n"))
    pearson = stats.chi2_contingency([[50, 950], [260, 3740]], correction=False)
    assert (effect / se) ** 2 == pytest.approx(pearson.statistic)


def test_a_negative_baseline_keeps_the_sign(load):
    assert estimate(load(COMPARISON + "a,100,-11,1,100,-9,1\n"))[0] == pytest.approx(20)


@pytest.mark.parametrize(
    ("columns", "control", "treatment"),
    [
        ("variance", "900", "1600"),
        ("sd", "30", "40"),
        ("se", "3", "4"),
        ("ci_lower,ci_upper", "3.120108,14.879892", "3.160144,18.839856"),
    ],
)
def test_each_spread_of_an_arm(load, columns, control, treatment):
    history = load(f"experiment,n,mean,{columns}\na,100,9,{control}\na,100,11,{treatment}\n")
    assert estimate(history) == pytest.approx([20, 50])


@pytest.mark.parametrize(
    ("columns", "cells", "level"),
    [
        ("effect_variance", "4", 0.95),
        ("variance", "4", 0.95),
        ("sd", "2", 0.95),
        ("ci_lower,ci_upper", "-2.919928,4.919928", 0.95),
        ("ci_lower,ci_upper", "-2.289707,4.289707", 0.9),
    ],
)
def test_each_spread_of_an_effect(load, columns, cells, level):
    history = load(f"experiment,effect,{columns}\na,1,{cells}\n", confidence_level=level)
    assert estimate(history) == pytest.approx([1, 2])


@pytest.mark.parametrize(("declared", "whole"), [("ratio", 1), ("ratio_percent", 100)])
@pytest.mark.parametrize("interval", [False, True])
def test_a_declared_ratio_matches_its_arms_for_rare_events(declared, whole, interval):
    n_c, n_t = 1e7, np.array([1e7, 3e7, 5e6])
    p_c, p_t = 1e-4, np.array([3e-4, 0.4e-4, 1.2e-4])
    counts = {"experiment": ["a", "b", "c"], "control_n": n_c, "treatment_n": n_t}
    arms = pd.DataFrame(counts | {"control_successes": n_c * p_c, "treatment_successes": n_t * p_t})
    ratio, log_se = p_t / p_c, np.sqrt((1 - p_t) / (n_t * p_t) + (1 - p_c) / (n_c * p_c))
    spread = {"se": whole * ratio * log_se}
    if interval:
        spread = {
            name: whole * (ratio * np.exp(z * log_se) - 1)
            for name, z in (("ci_lower", -1.959964), ("ci_upper", 1.959964))
        }
    history = screened(
        DataParameters(effects_are=declared), pd.DataFrame(counts | spread | {"effect": whole * (ratio - 1)})
    )
    expected = screened(DataParameters(), arms).table
    # The conversion neglects terms of the order of the rate.
    np.testing.assert_allclose(history.table[["effect", "se"]], expected[["effect", "se"]], rtol=3e-4)
    assert history.percent and history.lift_declared


@pytest.mark.parametrize("declared", ["ratio", "ratio_percent"])
def test_a_percent_sign_settles_a_ratios_units(load, declared):
    assert estimate(load("experiment,effect,se\na,50%,5%\n", effects_are=declared))[0] == pytest.approx(40)


def test_lifts_cannot_become_differences(load):
    with pytest.raises(InputError, match="cannot be had from lifts"):
        load("experiment,effect,se\na,1,1\n", effects_are="ratio", effect_scale="difference")


@pytest.mark.parametrize(
    ("text", "reason", "row", "column"),
    [
        ("experiment,effect,se\na,1,0", "bad_se", 2, "se"),
        ("experiment,effect,se\na,1,-1", "bad_se", 2, "se"),
        ("experiment,effect,se\na,1,inf", "bad_se", 2, "se"),
        ("experiment,effect,se\na,1,N/A", "missing_se", 2, "se"),
        ("experiment,effect,se\na,,1", "missing_effect", 2, "effect"),
        ("experiment,effect,variance\na,1,-4", "bad_se", 2, "variance"),
        ("experiment,effect,ci_lower,ci_upper\na,1,2,0", "bad_se", 2, "ci_lower"),
        ("experiment,effect,ci_lower,ci_upper\na,5,0.04,0.06", "bad_se", 2, "ci_lower"),
        ("experiment,n,successes\na,10,11\na,10,1", "bad_count", 2, "successes"),
        ("experiment,n,successes\na,10,1\na,10,-1", "bad_count", 3, "successes"),
        ("experiment,n,successes\na,10,1\na,10,0.2", "bad_count", 3, "successes"),
        ("experiment,n,successes\na,10,1\na,10,", "missing_effect", 3, "successes"),
        ("experiment,n,successes\na,10,1\na,0,0", "bad_count", 3, "n"),
        ("experiment,n,successes\na,10,0\na,10,0", "zero_baseline", 3, "successes"),
        ("experiment,n,successes\na,10,10\na,10,10", "bad_se", 3, "successes"),
        ("experiment,n,mean,sd\na,10,2,-1\na,10,2,3", "bad_se", 2, "sd"),
        ("experiment,n,mean,sd\na,10,2,0\na,10,2,3", "bad_se", 2, "sd"),
        (COMPARISON + "a,10,-1,1,10,1,1", "zero_baseline", 2, "treatment_mean"),
    ],
)
def test_a_bad_value_is_counted_with_its_row_and_column(load, text, reason, row, column):
    history = load(text)
    assert history.table["excluded_by"].tolist() == [reason]
    assert history.bad_values[["row", "column"]].to_numpy().tolist() == [[row, column]]


def test_percentages_declared_as_fractions_are_refused(load):
    with pytest.raises(InputError, match="ratio_percent"):
        load("experiment,effect,se\na,5,2\nb,-3,2\nc,-2,2\n", effects_are="ratio")


@pytest.mark.parametrize(("header", "level"), [("confidence_level", "90"), ("CI level", "90%"), ("alpha", "0.1")])
def test_a_rows_own_level(load, header, level):
    assert estimate(load(f"experiment,effect,ci_lower,ci_upper,{header}\na,1,-2.289707,4.289707,{level}\n")) == (
        pytest.approx([1, 2])
    )


def test_p_values_show_an_undeclared_level(load):
    text = "experiment,effect,ci_lower,ci_upper,p_value\na,4,0.71,7.29,0.0455\nb,-1,-4.29,2.29,0.617\n"
    with pytest.raises(InputError, match=r"about 0\.90, not 0\.95"):
        load(text)
    assert load(text, confidence_level=0.9).table["se"].tolist() == pytest.approx([2, 2], abs=0.001)


@pytest.mark.parametrize("lift", [0.5, -0.5])
def test_a_negative_baseline_takes_its_sign_from_the_means(load, lift):
    text = f"experiment,effect,se,control_mean,treatment_mean\na,{lift},0.1,-10,-5\nb,{lift},0.1,-10,\n"
    table = load(text, effects_are="ratio").table
    assert table["effect"][0] == pytest.approx(500 / 7.5)
    assert table["excluded_by"].tolist() == ["", "missing_effect"]


@pytest.mark.parametrize("declared", [None, "ratio"])
def test_ratios_around_one_are_not_taken_for_gains(load, declared):
    with pytest.raises(InputError, match="multiplier"):
        load("experiment,effect,se\na,1.02,0.01\nb,0.99,0.02\n", effects_are=declared)
