"""Histories in which a guardrail seldom moves, or the goal is mostly noise that other metrics share."""

import numpy as np
import pandas as pd

CRASHES = {
    "goal": "orders",
    "columns": {"end_date": "end_date"},
    "lower_is_better": ["crashes"],
    "guardrails": {"crashes": 3},
}
LENDER = {
    "goal": "interest",
    "lower_is_better": ["complaints"],
    "guardrails": {"complaints": 4},
    "effects_are": "pooled_percent",
}


def quiet_crashes(*, regressions):
    """Eighty tests that barely move crashes, but for four `regressions` of 5% to 10%. Significant wins shipped."""
    rng, rows = np.random.default_rng(1), []
    for i in range(80):
        users, days, lift = int(rng.integers(150, 300)) * 1000, int(rng.choice([14, 21, 28])), rng.normal(0.2, 2.0)
        start = pd.Timestamp("2025-01-06") + pd.Timedelta(days=int(i * 4.3))
        bug = rng.uniform(5, 10) if regressions and i % 20 == 7 else 0
        true = {"orders": (0.1, lift)}
        if not regressions:
            true["retention_d7"] = 0.3, 0.3 * lift + rng.normal(0, 0.4)
        true["crashes"] = 0.05, rng.normal(0, 0.7) + bug
        arms = {m: (rng.binomial(users, p), rng.binomial(users, p * (1 + e / 100))) for m, (p, e) in true.items()}
        z = {metric: (new - old) / np.sqrt(old + new) for metric, (old, new) in arms.items()}
        ships = z["orders"] > 1.9 and z["crashes"] < 1.9
        about = {"experiment": f"exp{i:02}", "date": start, "end_date": start + pd.Timedelta(days=days)}
        about |= {"planned_days": days, "status": "Complete", "n": users}
        for metric, (old, new) in arms.items():
            rows.append(about | {"metric": metric, "variant": "control", "successes": old, "shipped": False})
            rows.append(about | {"metric": metric, "variant": "new", "successes": new, "shipped": ships})
    return pd.DataFrame(rows)


def lender(seed, count=150):
    """A funnel. Luck in applications moves interest earned far more than a true lift in them does."""
    rng = np.random.default_rng(seed)
    visits = 0.8 * rng.standard_t(4, count) * (rng.random(count) < 0.6)
    applications = 0.7 * visits + 0.9 * rng.standard_t(4, count) * (visits != 0)
    true = {
        "interest": 0.6 * applications + rng.normal(0, 0.2, count),
        "applications": applications,
        "visits": visits,
        "complaints": rng.normal(0, 0.3, count),
    }
    errors = {"interest": 3.5, "applications": 0.9, "visits": 0.4, "complaints": 2.0}
    loadings = {"interest": 0.8, "applications": 0.9, "visits": 0.5, "complaints": 0.1}
    size, luck, results = rng.lognormal(0, 0.3, count), rng.standard_normal(count), {}
    for metric, loading in loadings.items():
        noise = loading * luck + np.sqrt(1 - loading**2) * rng.standard_normal(count)
        se = errors[metric] * size
        results[metric] = pd.DataFrame({"metric": metric, "effect": true[metric] + se * noise, "se": se})
    shipped = results["applications"].eval("effect / se > 1.96")
    names = [f"loan{i:03}" for i in range(count)]
    return pd.concat(rows.assign(experiment=names, days=21, shipped=shipped) for rows in results.values())


def one_metric(count, metric):
    """Tests with an error of 0.5% whose significant wins shipped, and their true effects."""
    rng = np.random.default_rng(0)
    true = 0.6 * rng.standard_t(4, count)
    effect = true + 0.5 * rng.standard_normal(count)
    date = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.linspace(0, 700, count).round(), "D")
    rows = pd.DataFrame({"experiment": [f"t{i}" for i in range(count)], "effect": effect, "se": 0.5, "date": date})
    return rows.assign(metric=metric, days=14, shipped=effect > 0.98), true
