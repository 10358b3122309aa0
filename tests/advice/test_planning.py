"""`plan` and the planning results, against closed forms and simulated ideas."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from abtails import Estimate, InputError, Withheld, analyse, plan
from abtails.cli import main
from tests.advice.weekly import normal_world, shop, store


def test_a_normal_world_has_its_known_rates(rng):
    (test,) = plan(normal_world(2000, 0.0, 1.5)[1], users=160_000).itertuples()
    assert (test.users, test.days, test.se, test.mde) == pytest.approx((160_000, 40, 0.5, 0.5 * 2.8016), rel=1e-4)
    true = rng.normal(0, 1.5, 400_000)
    seen = rng.normal(true, 0.5)
    won = seen > 0.98
    assert test.win_rate == pytest.approx(stats.norm.sf(0.98 / math.hypot(1.5, 0.5)), abs=0.03)
    assert test.false_win_rate_lower < (true[won] <= 0).mean() < test.false_win_rate_upper
    assert test.exaggeration == pytest.approx(1 + 0.5**2 / 1.5**2, abs=0.03)


def test_the_rates_are_those_of_the_models_own_fresh_ideas(rng):
    analysis = shop()[1]
    planner, true = analysis.planner("conversion"), analysis.model.ideas(analysis.comparisons, ["conversion"], rng)
    true = true["conversion"].clip(-planner.cap, planner.cap)
    scenarios, wins = planner.scenarios(0.4), stats.norm.sf(1.96 - true / 0.4)
    with_exact_zeros, _ = np.hsplit(scenarios["all_tests"], 2)
    win_rate, false_win_rate, _ = np.median(with_exact_zeros, axis=1)
    assert win_rate == pytest.approx(wins.mean(), rel=0.04)
    assert false_win_rate == pytest.approx(wins[true <= 0].sum() / wins.sum(), rel=0.1)
    assert planner.at(0.4).win_rate == Estimate.from_median([each[0] for each in scenarios.values()])


def test_it_works_back_from_an_effect_or_a_win_rate():
    run = normal_world(2000, 0.0, 1.5)[1]
    forward = plan(run, users=90_000).iloc[0]
    assert plan(run, effect=forward["mde"])["users"].item() == pytest.approx(90_000, rel=1e-4)
    assert plan(run, win_rate=forward["win_rate"])["users"].item() == pytest.approx(90_000, rel=1e-2)


def test_an_area_has_its_own_ideas_and_the_goal_is_the_default():
    run = shop()[2]
    large, small = (plan(run, users=1e6, metric="conversion", area=area).iloc[0] for area in ("Checkout", "CRM"))
    assert large["win_rate"] > small["win_rate"]
    assert large["se"] == pytest.approx(339 * 2 / 1000, rel=0.02)
    usual = plan(run)
    assert set(usual["metric"]) == {"ltv_90d"}
    assert usual["users"].is_monotonic_increasing
    assert usual["false_win_rate"].is_monotonic_decreasing


def test_errors_that_are_too_small_raise_the_detectable_effect(rng):
    effect = np.append(rng.normal(0, math.hypot(2, 1.5), 300), rng.normal(0, 1.5, 150))
    rows = pd.DataFrame({"experiment": range(450), "effect": effect, "se": 1, "aa": np.arange(450) >= 300})
    run = store(analyse(rows))
    assert plan(run, se=1)["mde"].item() == pytest.approx(1.96 + 0.8416 * 1.5, rel=0.05)
    assert plan(run, effect=2)["users"].isna().all()
    with pytest.raises(InputError, match="too large"):
        plan(run, effect=1e6)
    with pytest.raises(InputError, match=r"no user counts.*--se"):
        plan(run, users=1000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"users": 0}, "a count of 2 or more"),
        ({"users": math.nan}, "a count of 2 or more"),
        ({"effect": -1}, "a positive number"),
        ({"effect": 1e6}, "too large to size a test for"),
        ({"se": 1e6}, "too large to size a test for"),
        ({"effect": 1e-9}, "too small to size a test for"),
        ({"win_rate": 20}, "between 0 and 1"),
        ({"win_rate": 0.9}, "No test wins 90%"),
        ({"win_rate": 0.01}, "by luck"),
        ({"users": 100, "se": 1}, "only one"),
        ({"metric": "convresion"}, "Did you mean 'conversion'"),
        ({"area": "Nowhere"}, "in an area 'Nowhere'"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        plan(shop()[2], **arguments)


def test_the_command(capsys, monkeypatch):
    command = ["plan", str(normal_world(2000, 0.0, 1.5)[1]), "--users", "40000"]
    assert main(command) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["se"].item() == pytest.approx(1)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    main(command)
    assert "Detects, with 80% power         2.8%" in capsys.readouterr().out


def test_the_worth_of_a_test_in_a_normal_world():
    planning = normal_world(2000, 0.0, 1.5)[0].planning
    assert planning.worth.value.mean == pytest.approx(1.5**2 / math.hypot(1.5, 1) / math.tau**0.5, rel=0.1)
    assert planning.worth.bar_z.mean == pytest.approx(0, abs=0.15)
    assert planning.worthwhile.mean == pytest.approx(1.5 * math.sqrt(2 * math.log(2)), rel=0.2)


@pytest.mark.slow
def test_small_weak_tests_are_underpowered_and_a_handful_say_nothing():
    assert normal_world(45, 0.0, 0.5)[0].planning.verdict == "underpowered"
    assert normal_world(400, 0.0, 5.0)[0].planning.verdict == "more_ideas"
    analysis, run = normal_world(6, 0.0, 1.0)
    assert isinstance(analysis.planning, Withheld)
    with pytest.raises(InputError, match="cannot tell"):
        plan(run, users=1000)
