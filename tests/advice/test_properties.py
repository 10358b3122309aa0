"""What must hold of `score` for any test, after histories of several kinds."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import abtails
from abtails.advice.release.policy import STRONG_EVIDENCE
from tests.advice import histories, weekly
from validation.worlds import studio, subscription

pytestmark = pytest.mark.filterwarnings("ignore:On this history")
BASES = 12


def _studio():
    arms = studio.simulate(1, 120, weekly=True)[0].query("metric in ['d7_return', 'd1_return', 'payers', 'crashes']")
    return abtails.analyse(arms, goal="d7_return", lower_is_better=["crashes"], guardrails={"crashes": 2})


def _subscription():
    guarded = {"lower_is_better": subscription.LOWER_IS_BETTER, "guardrails": dict.fromkeys(subscription.GUARDRAILS, 2)}
    metrics = [subscription.GOAL, *subscription.GUARDRAILS, "paid_starts", "cancellations"]
    arms = subscription.simulate(1, 100)[0]
    return abtails.analyse(arms[arms["metric"].isin(metrics)], goal=subscription.GOAL, **guarded)


HISTORIES = {
    "shop": lambda: weekly.shop()[1],
    "studio with snapshots": _studio,
    "subscription": _subscription,
    "quiet guardrail": lambda: abtails.analyse(histories.quiet_crashes(regressions=False), **histories.CRASHES),
    "noisy goal": lambda: abtails.analyse(histories.lender(0), **histories.LENDER),
    "today's rule": lambda: abtails.analyse(histories.lender(1), **histories.LENDER, rule="practice"),
}
SLOW = {"subscription", "quiet guardrail", "noisy goal"}


@dataclass
class Company:
    analysis: abtails.Analysis
    run: object

    @property
    def metrics(self):
        return self.analysis.comparisons.metrics

    def like_past_tests(self, seed):
        """Some z-scores and errors: past results with fresh noise, and for half of them a lift on every metric."""
        rng, past = np.random.default_rng(seed), self.analysis.comparisons
        at = rng.choice(np.flatnonzero(np.isfinite(past.se[:, 0])), BASES)
        z = np.nan_to_num(past.z[at]).clip(-3, 3) + rng.normal(0, 0.5, past.z[at].shape)
        z[::2] += 1.5
        return z, np.where(np.isnan(past.se[at]), np.nanmedian(past.se, axis=0), past.se[at])

    def score(self, z, se, **columns):
        """Each of `score`'s columns by test and metric, for z-scores that are signed so that positive is good."""
        z, se = (each.reshape(-1, len(self.metrics)) for each in np.broadcast_arrays(z, se))
        sign = np.where(np.isin(self.metrics, self.analysis.turned), -1, 1)
        tests = pd.DataFrame({"experiment": [f"t{i:05}" for i in range(len(z))], "valid_prob": 1.0} | columns)
        rows = [
            tests.assign(metric=m, effect=sign[j] * z[:, j] * se[:, j], se=se[:, j]) for j, m in enumerate(self.metrics)
        ]
        scored = abtails.score(self.run, pd.concat(rows).dropna(subset="effect"))
        return scored.pivot(index="experiment", columns="metric").reindex(columns=self.metrics, level="metric")

    def decide(self, z, se, **columns):
        return self.score(z, se, **columns).xs(self.analysis.goal, axis=1, level="metric")


@cache
def company(name):
    analysis = HISTORIES[name]()
    return Company(analysis, weekly.store(analysis))


def everywhere(test):
    quick = settings(max_examples=2, deadline=None, derandomize=True, phases=[Phase.generate])
    names = [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in HISTORIES]
    return pytest.mark.parametrize("name", names)(quick(given(seed=st.integers(0, 2**32 - 1))(test)))


def on_day(day, se):
    """The errors so far, and the columns, of a test of 28 days."""
    return se * (28 / day) ** 0.5, {"status": "running", "days": day, "planned_days": 28}


def with_each(z, j, values):
    """`z` again for each of the `values` on one metric."""
    changed = np.repeat(z[None], len(values), axis=0)
    changed[:, :, j] = np.reshape(values, (len(values), -1))
    return changed


@pytest.mark.parametrize("day", [None, 3])
@everywhere
def test_a_result_eight_errors_from_zero_keeps_most_of_its_size(name, day, seed):
    own = company(name)
    # Beside a clear result on a metric that shares its noise, part of it is rightly taken for their shared luck.
    z, se = (each[1:6:2] for each in own.like_past_tests(seed))
    z = z.clip(-2, 2)
    z[0], z[1, 0] = 0.0, np.nan
    se, columns = on_day(day, se) if day else (se, {})
    tests = np.array([with_each(z, j, [-8, 8]) for j in range(len(own.metrics))])
    scored = own.score(tests, se, **columns)
    kept = (scored["posterior_mean"] / scored["effect"]).to_numpy(float).reshape(tests.shape)
    assert min(kept[j, ..., j].min() for j in range(len(own.metrics))) >= 0.7


@pytest.mark.parametrize("day", [None, 10])
@everywhere
def test_a_measured_breach_never_ships_or_leans_to_shipping(name, day, seed):
    own = company(name)
    z, se = own.like_past_tests(seed)
    z[:, 0] = 6.0
    se, columns = on_day(day, se) if day else (se, {})
    for metric, tolerance in own.analysis.params.guardrails.items():
        j = own.metrics.index(metric)
        barely = -np.maximum(1.97, 1.01 * tolerance / se[:, j])
        decided = own.decide(with_each(z, j, [barely, 3 * barely]), se, **columns)
        assert "ship" not in {*decided["decision"], *decided["leaning"]}
        assert (
            decided["reason"]
            .str.contains(f"fails the guardrail on {own.analysis.params.labels.get(metric, metric)}")
            .all()
        )


@everywhere
def test_a_running_test_stops_at_eight_errors_of_harm(name, seed):
    own = company(name)
    z, se = own.like_past_tests(seed)
    z[::3, 0] = np.nan
    se, columns = on_day(28 - seed % 28, se)
    watched = {own.analysis.goal, *own.analysis.params.guardrails, *own.analysis.practice.drivers}
    tests = np.array([with_each(z, own.metrics.index(metric), [-8]) for metric in sorted(watched)])
    decided = own.decide(tests, se, **columns)
    assert {*decided["decision"], *decided["leaning"]} == {"do_not_ship"}
    assert decided["reason"].str.startswith("Stop it now").all()


def assert_never_reverses(own, tests, se):
    """`tests` runs from bad results to good ones. A refusal may follow a launch only at a bar of the rule."""
    decided, rule = own.decide(tests, se), own.analysis.applied_rule
    ships = (decided["decision"] == "ship").to_numpy().reshape(len(tests), -1)
    # A posterior's Monte Carlo error is a twentieth of its standard deviation, which is a quarter of its interval.
    error = (decided["upper"] - decided["lower"]) / 80
    at_the_bar = ((decided["goal_posterior_mean"] - rule.least_gain).abs() < 3 * error).to_numpy().reshape(ships.shape)
    at_the_bar = at_the_bar | ((decided["goal_prob_positive"] - STRONG_EVIDENCE).abs() < 0.03).to_numpy().reshape(
        ships.shape
    )
    risk = decided["reason"].str.extract(r"is (\d+)%, and the limit")[0].astype(float) / 100
    at_the_bar = at_the_bar | (risk < rule.guardrail_risk + 0.03).to_numpy().reshape(ships.shape)
    clearly_ships, clearly_refused = ships & ~at_the_bar, ~ships & ~at_the_bar
    reversed_ = np.maximum.accumulate(clearly_ships) & clearly_refused
    assert not reversed_.any(), decided["reason"][reversed_.ravel()].tolist()


@everywhere
def test_a_better_result_on_the_goal_never_stops_a_launch(name, seed):
    own = company(name)
    z, se = own.like_past_tests(seed)
    assert_never_reverses(own, with_each(z, 0, [-5, -2, 0, 1, 2, 3, 5, 8, 12]), se)


@everywhere
def test_more_harm_never_brings_a_launch(name, seed):
    own = company(name)
    z, se = own.like_past_tests(seed)
    z[:, 0] = np.where(np.arange(BASES) % 3, z[:, 0] + 1.5, np.nan)
    clear_harm = [-40, -14, -9, -7, -5, -3.5, -3]
    scans = [
        with_each(z, j, [-9, -5, -2.5, -1.5, -1, -0.5, 0] if metric in own.analysis.params.guardrails else clear_harm)
        for j, metric in enumerate(own.metrics[1:], 1)
    ]
    assert_never_reverses(own, np.stack(scans, axis=1), se)


@everywhere
def test_identical_arms_ship_only_in_a_non_inferiority_test(name, seed):
    own = company(name)
    _, se = own.like_past_tests(seed)
    areas = np.resize(own.analysis.comparisons.about["area"].unique().to_numpy(), BASES)
    decided = own.decide(0.0, se, area=areas)
    assert set(decided["decision"]) == {"do_not_ship"}
    assert decided["reason"].str.startswith("There is no reason to ship").all()
    assert "ship" in set(own.decide(0.0, se / 2, area=areas, test_type="non_inferiority")["decision"])


@everywhere
def test_nothing_ships_before_the_least_days_unless_it_is_plainly_finished(name, seed):
    own, rng = company(name), np.random.default_rng(seed)
    z, se = own.like_past_tests(seed)
    z[:] = np.where(np.isin(own.metrics, list(own.analysis.params.guardrails)), 1.0, 5.0)
    early = {"days": rng.integers(1, 7, BASES), "planned_days": rng.choice([np.nan, 3, 7, 28], BASES)}
    status = np.resize(["", "Running", "Paused", "Enrolling"], BASES)
    assert "ship" not in set(own.decide(z, se, **early, status=status)["decision"])
    assert "ship" not in set(own.decide(z, se, **early)["decision"])
    assert "ship" in set(own.decide(z, se, **early, status="Complete")["decision"])
