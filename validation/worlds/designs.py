"""Honest histories whose designs could trip a check, and the same histories with a fault put in."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from validation.worlds.exports import World, effects, fat_tails, pitfall

METRICS = ("revenue", "clicks", "visits")


def many_variants(tests: int, variants: int, mean: float = 0.3, *, ships_best: bool = False) -> World:
    """Six teams and three metrics. A test's variants share their control, and half the variance of their effects."""

    def export(rng: Generator) -> pd.DataFrame:
        def half_shared() -> np.ndarray:
            return (rng.normal(size=(tests, 1)) + rng.normal(size=(tests, variants))).ravel() / np.sqrt(2)

        test, variant = np.divmod(np.arange(tests * variants), variants)
        about = pd.DataFrame({"experiment": test, "variant": [f"v{each}" for each in variant], "area": test % 6})
        results = {metric: mean + 1.4 * half_shared() + half_shared() for metric in METRICS}
        if ships_best:
            about["shipped"] = variant == results[METRICS[0]].reshape(tests, variants).argmax(axis=1)[test]
        return pd.concat(about.assign(metric=metric, effect=effect, se=1.0) for metric, effect in results.items())

    return export


def mostly_winners(tests: int, mean: float, spread: float, bar: float = 1.96) -> World:
    """Six teams whose true effects have this `mean` and `spread` on three metrics. They ship past the z-score `bar`."""

    def export(rng: Generator) -> pd.DataFrame:
        se = rng.lognormal(0, 0.3, tests)
        results = {metric: rng.normal(rng.normal(mean, spread, tests), se) for metric in METRICS}
        shipped = results[METRICS[0]] > bar * se
        about = pd.DataFrame({"experiment": range(tests), "area": np.arange(tests) % 6, "se": se, "shipped": shipped})
        return pd.concat(about.assign(metric=metric, effect=effect) for metric, effect in results.items())

    return export


def varying_sizes(spread: float, power: float = 0.0, *, counts: bool) -> World:
    """The log of the users has this `spread`, and true effects grow with this `power` of the error."""

    def export(rng: Generator) -> pd.DataFrame:
        users = 20 + rng.lognormal(10, spread, 300).round()
        se = 150 * rng.lognormal(0, 0.3, users.size) / np.sqrt(users)
        rows = effects(rng.normal(se**power * rng.normal(0.3, 1.2, se.size), se), se)
        return rows.assign(n=users) if counts else rows

    return export


def two_sizes(share: float, traffic: float, power: float = 0.0, *, counts: bool = False) -> World:
    """A `share` of the tests have this many times the `traffic` of the rest."""

    def export(rng: Generator) -> pd.DataFrame:
        users = 100_000 * rng.lognormal(0, 0.8, 200) * np.where(np.arange(200) < 200 * share, traffic, 1)
        se = np.sqrt(100_000 / users)
        rows = effects(rng.normal(se**power * rng.normal(0.3, 1.2, se.size), se), se)
        return rows.assign(n=users.round()) if counts else rows

    return export


def clustered(share: float, clusters: int, *, counts_users: bool) -> World:
    """A `share` of the tests randomise this many stores or periods, of about 1,000 users each, and vary in size.

    Their errors allow for an intra-cluster correlation of 0.05. The arms' counts are of clusters, or of their users.
    """

    def export(rng: Generator) -> pd.DataFrame:
        is_clustered = np.arange(150) < 150 * share
        users = rng.lognormal(12, 0.7, 150).astype(int)
        control = rng.binomial(users, 0.5)
        counts = np.column_stack([control, users - control]).astype(float)
        in_clusters = rng.lognormal(np.log(1000), 0.5, (150, 2, clusters // 2)).sum(axis=2).round()
        counts[is_clustered] = in_clusters[is_clustered]
        se = 200 * np.sqrt((1 / counts).sum(axis=1) * np.where(is_clustered, 1 + 0.05 * 1000, 1))
        if not counts_users:
            counts[is_clustered] = clusters // 2
        rows = effects(rng.normal(rng.standard_t(3, 150), se), se)
        return rows.assign(control_n=counts[:, 0], treatment_n=counts[:, 1])

    return export


_PLANS = {
    (0.5, 0.5): 0.6, (0.9, 0.1): 0.15, (0.2, 0.8): 0.04, (0.6, 0.4): 0.02, (2 / 3, 1 / 3): 0.02, (0.95, 0.05): 0.02,
    (1 / 3, 1 / 3, 1 / 3): 0.08, (0.5, 0.25, 0.25): 0.03, (0.7, 0.2, 0.1): 0.01, (0.45, 0.45, 0.1): 0.01,
    (2 / 7, *[1 / 7] * 5): 0.01, (0.1, *[0.9 / 20] * 20): 0.01,
}  # fmt: skip


def mixed_splits(users: int, lossy: int = 0, *, stated: bool = False) -> World:
    """100 tests on twelve plans. The first `lossy` lose 35% to 45% of the users in their last arm."""

    def export(rng: Generator) -> pd.DataFrame:
        plans, arms = list(_PLANS), []
        for test, drawn in enumerate(rng.choice(len(plans), 100, p=list(_PLANS.values()))):
            counts = rng.multinomial(users, plans[drawn])
            if test < lossy:
                counts[-1] *= rng.uniform(0.55, 0.65)
            arms += [(test, f"v{arm}" if arm else "control", n, plans[drawn][arm]) for arm, n in enumerate(counts)]
        rows = pd.DataFrame(arms, columns=["experiment", "variant", "n", "planned_share"])
        rows["successes"] = rng.binomial(rows["n"], 0.1)
        rows["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * rows["experiment"], "D")
        return rows if stated else rows.drop(columns="planned_share")

    return export


def two_kinds_of_page(share: float) -> World:
    """Rates written as fractions, of about 0.6% on most pages and 60% on a `share` of them."""

    def export(rng: Generator) -> pd.DataFrame:
        rates = np.where(np.arange(100) < 100 * share, 0.6, 0.006) * rng.uniform(0.7, 1.3, 100)
        arms = pd.DataFrame({"experiment": np.arange(200) // 2, "variant": ["control", "b"] * 100, "n": 50_000})
        return arms.assign(rate=rng.binomial(50_000, rates.repeat(2)) / 50_000)

    return export


def snapshots(tests: int, looks: int, swing: float, *, cumulative: bool, novelty: float = 0.0) -> World:
    """Arms, with a row a day. Traffic moves by the share `swing` in a week, and `novelty` is a lift that fades."""

    def export(rng: Generator) -> pd.DataFrame:
        test, arm, day = np.indices((tests, 2, looks))
        users = rng.poisson(20_000 * (1 + swing * np.sin(2 * np.pi * day / 7 + test)))
        lift = 0.02 * rng.normal(size=(tests, 1, 1)) + novelty * 0.6**day
        successes = rng.binomial(users, 0.1 * (1 + arm * lift))
        if cumulative:
            users, successes = users.cumsum(axis=2), successes.cumsum(axis=2)
        columns = {"experiment": test, "variant": np.where(arm, "b", "control"), "snapshot": day + 1}
        return pd.DataFrame({name: x.ravel() for name, x in (columns | {"n": users, "successes": successes}).items()})

    return export


def fixed_cohort(rng: Generator) -> pd.DataFrame:
    """Everyone enters on the first day, as with an email, and then spends. Each week gives the difference so far."""
    test, week = np.indices((60, 6))
    spent = rng.normal(rng.normal(0, 0.5, (60, 1)), 1, test.shape).cumsum(axis=1)
    columns = {"experiment": test, "snapshot": week + 1, "effect": spent, "se": np.sqrt(week + 1)}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}).assign(n=50_000)


def as_lifts(world: World) -> World:
    """Snapshots of two arms as percent lifts and their errors, with no counts."""

    def export(rng: Generator) -> pd.DataFrame:
        arms = world(rng).set_index(["variant", "experiment", "snapshot"])
        control, treated = arms.loc["control"], arms.loc["b"]
        rate = (control["successes"] + treated["successes"]) / (control["n"] + treated["n"])
        difference = treated["successes"] / treated["n"] - control["successes"] / control["n"]
        se = np.sqrt(rate * (1 - rate) * (1 / control["n"] + 1 / treated["n"]))
        return pd.DataFrame({"effect": 100 * difference / rate, "se": 100 * se / rate}).reset_index()

    return export


def audited_at_random(rng: Generator) -> pd.DataFrame:
    """A person checked the 30 largest of 300 results and a fifth of the others. One in ten is invalid, at any size."""
    rows = fat_tails(300)(rng)
    checked = (rows["effect"].abs().rank(ascending=False) <= 30) | (rng.random(300) < 0.2)
    return rows.assign(valid_prob=np.where(checked, rng.random(300) < 0.9, np.nan))


def in_other_units(share: float, factor: float) -> World:
    def export(rng: Generator) -> pd.DataFrame:
        rows = fat_tails(150)(rng)
        rows.loc[rows.index < share * len(rows), ["effect", "se"]] *= factor
        return rows

    return export


def all_shipped(world: World) -> World:
    return lambda rng: world(rng).assign(shipped=lambda rows: rows.get("variant") != "control")


DESIGNS: dict[str, World] = {
    "60 tests of 20 variants": many_variants(60, 20),
    "20 tests of 50 variants": many_variants(20, 50),
    "60 tests of 20 variants, whose best always ships": many_variants(60, 20, ships_best=True),
    "60 tests of 8 variants that mostly win": many_variants(60, 8, mean=3.0),
    "Most of 60 tests win narrowly": mostly_winners(60, 2.5, 0.7),
    "Most of 60 tests win clearly": mostly_winners(60, 4.0, 1.0),
    "Most of 30 tests win by far": mostly_winners(30, 6.0, 2.0),
    "Most of 200 tests win clearly": mostly_winners(200, 4.0, 1.0),
    "Most of 60 tests win, and any gain ships": mostly_winners(60, 2.5, 0.7, bar=0.0),
    "Each of 60 tests ships, whatever it showed": mostly_winners(60, 0.3, 1.0, bar=-np.inf),
    "Sizes vary widely, with counts": varying_sizes(3.0, counts=True),
    "Sizes vary widely, with no counts": varying_sizes(3.0, counts=False),
    "Sizes and effects vary widely together": varying_sizes(3.0, 1.0, counts=False),
    "2% of tests have 2,500 times the traffic": two_sizes(0.02, 2500),
    "2% of tests are huge, with effects as small as their errors": two_sizes(0.02, 2500, 1.0),
    "30% of tests have 10,000 times the traffic": two_sizes(0.3, 10_000),
    "30% of tests are huge, with counts, and effects as small as their errors": two_sizes(
        0.3, 10_000, 1.0, counts=True
    ),
    "15% of tests have a 2,500th of the traffic": two_sizes(0.15, 1 / 2500),
    "15% are switchbacks, counted in periods": clustered(0.15, 336, counts_users=False),
    "Half randomise 40 stores, counted in stores": clustered(0.5, 40, counts_users=False),
    "15% randomise 40 stores, counted in users": clustered(0.15, 40, counts_users=True),
    "All randomise 40 stores, counted in users": clustered(1.0, 40, counts_users=True),
    "Twelve planned splits, none stated": mixed_splits(200_000),
    "5% of pages convert 100 times as often": two_kinds_of_page(0.05),
    "Cumulative snapshots": snapshots(40, 14, 0.15, cumulative=True),
    "Cumulative lifts with no counts, and strong novelty": as_lifts(
        snapshots(40, 4, 0.15, cumulative=True, novelty=0.3)
    ),
    "Cumulative snapshots of a fixed cohort": fixed_cohort,
    "An audit that finds flukes at every size": audited_at_random,
    "60 A/A tests with right errors": pitfall("small_errors", factor=1.0),
}
# Honest histories whose numbers are just those of a fault, so that only the user can tell them apart.
LIKE_A_FAULT: dict[str, World] = {
    "30% of tests have 10,000 times the traffic, no counts, and effects as small as their errors": two_sizes(
        0.3, 10_000, 1.0
    ),
    "20% of pages convert 100 times as often, written as bare rates": two_kinds_of_page(0.2),
}
TO_REFUSE: dict[str, World] = {
    "Half of the rows are fractions among percents": in_other_units(0.5, 0.01),
    "15% of the rows are fractions among percents": in_other_units(0.15, 0.01),
    "15% of the rows are percents among fractions": in_other_units(0.15, 100),
    "5% of the rows are fractions among percents": in_other_units(0.05, 0.01),
    "5% of the rows are percents among fractions": in_other_units(0.05, 100),
    "Snapshots of each day alone": snapshots(40, 14, 0.15, cumulative=False),
    "The same, with steady traffic": snapshots(40, 14, 0.0, cumulative=False),
    "The same, as lifts with no counts": as_lifts(snapshots(40, 14, 0.0, cumulative=False)),
    "The same, in 20 tests of four snapshots": as_lifts(snapshots(20, 4, 0.0, cumulative=False)),
}
LOST_ARMS: dict[str, World] = {
    "Three of 100 tests of 200,000 users lose 35% to 45% of an arm": mixed_splits(200_000, 3),
    "The same, with 20,000 users": mixed_splits(20_000, 3),
    "The same, with 20,000 users and stated plans": mixed_splits(20_000, 3, stated=True),
}
MARKED_LOGS: dict[str, World] = {
    f"Launches only, of {tests:,}, all marked as shipped": all_shipped(pitfall("log_of_launches", n=tests))
    for tests in (200, 1000)
}
