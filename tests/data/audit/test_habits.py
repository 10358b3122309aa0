"""Early stopping, A/A tests, reruns and holdbacks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from abtails.data.audit.habits import check_errors
from tests.data.audit.support import audit_of
from validation.worlds import pitfalls
from validation.worlds.exports import fat_tails, pitfall, shop, small_surfaces


@pytest.mark.parametrize(
    ("world", "verdict"),
    [
        (pitfall("stopped_early"), "fewer_days"),
        (pitfall("stopped_early", "days"), "larger_errors"),
        (lambda rng: pitfall("stopped_early")(rng).assign(days=14), "larger_errors"),
        (lambda rng: pitfall("mostly_null")(rng).assign(days=rng.choice([7, 14], 300)), "no_sign"),
        (pitfall("confirmed_winners"), "untimed"),
        (small_surfaces(1.5), "untimed"),
        (fat_tails(8), "too_few"),
    ],
)
def test_early_stopping_is_found_where_it_happened(world, verdict, rng):
    audit = audit_of(world(rng))
    assert (audit.stopping.verdict, audit.stopped_early) == (verdict, verdict in ("fewer_days", "larger_errors"))


def test_stopping_is_found_though_the_days_are_only_the_plan(rng):
    arms = pitfall("stopped_early", n=2000, spread=0.05)(rng)
    audit = audit_of(arms.assign(days=np.repeat(rng.choice([14, 21], 2000), 2)))
    assert (audit.stopping.verdict, audit.obstacles) == ("pile_up", {})


def test_the_metric_that_the_shop_watches_is_named(rng):
    stopping = audit_of(shop()(rng)).stopping
    assert (stopping.verdict, stopping.metric) == ("fewer_days", "conversion")


def test_the_test_of_durations_is_mann_whitneys(rng):
    rows = fat_tails(400)(rng)
    z = rows["effect"] / rows["se"]
    rows["days"] = 7 * (1 + rng.binomial(3, np.where(z > 1.96, 0.5, 0.7)))
    days = rows["days"][z > 1.96], rows["days"][z.abs() <= 1.96]
    stopping = audit_of(rows).stopping
    assert stopping.p_value == pytest.approx(stats.mannwhitneyu(*days, False, "less").pvalue)
    assert (stopping.of_wins, stopping.of_others) == pytest.approx([each.mean() for each in days])


def test_the_factor_of_independent_aa_tests_has_the_chi_square_interval(rng):
    rows = pitfall("small_errors")(rng)
    squares = ((rows["effect"] / rows["se"])[rows["aa"]] ** 2).sum()
    audit = audit_of(rows)
    factor = audit.error_factors["metric"]
    assert (factor.lower, factor.upper) == pytest.approx(np.sqrt(squares / stats.chi2.ppf([0.975, 0.025], 60)))
    assert factor.covers(1 / 0.7)
    assert audit.aa.verdict == "too_small"


def test_errors_are_never_narrowed_nor_judged_from_a_few_tests(rng):
    audit = audit_of(pitfall("small_errors", factor=2.0)(rng))
    assert (audit.aa.verdict, audit.error_factors) == ("sound", {})
    assert audit.aa.measured["metric"].covers(0.5)
    audit = audit_of(pitfall("small_errors", aa=4)(rng))
    assert (audit.aa.verdict, audit.error_factors) == ("too_few", {})


def test_the_interval_covers_where_aa_arms_share_a_control(rng):
    """Taking these 48 results for independent covers in about 75%."""
    table = pd.DataFrame({"experiment": np.repeat(range(6), 8), "metric": "m", "excluded_by": "aa_test"})
    table = table.assign(se=np.sqrt(2), control_share=0.5, valid_prob=np.nan)
    arms = rng.standard_normal((300, 6, 9))
    found = [check_errors(table.assign(effect=(each[:, 1:] - each[:, :1]).ravel())) for each in arms]
    assert 0.92 <= np.mean([each.measured["m"].covers(1) for each in found]) <= 0.995


def test_reruns_are_counted_and_told_from_variations_in_one_experiment(rng):
    rows = pitfalls.confirmed_winners(rng).drop(columns="true")
    reruns, again = audit_of(rows).reruns, len(rows) - 250
    assert (reruns.verdict, reruns.ideas, reruns.experiments) == ("some", again, again)
    first = rows[:250]
    assert audit_of(pd.concat([first, first[::5].assign(experiment=first["idea"] + "b")])).reruns.verdict == "some"
    assert audit_of(pd.concat([first.assign(variant="x"), first.assign(variant="y")])).reruns.verdict == "none"
    assert audit_of(first.drop(columns="idea")).reruns.verdict == "unnamed"


def test_a_holdback_is_listed_and_is_not_in_use(rng):
    rows = fat_tails(30)(rng)
    assert audit_of(rows).holdbacks.verdict == "none"
    audit = audit_of(rows, holdbacks={"7": ["2024-01-01", "2024-12-31"]})
    assert (audit.holdbacks.experiments, len(audit.rows)) == (["7"], 29)
