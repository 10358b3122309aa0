"""One-metric histories, each with one thing that real teams do. The column `true` is the truth: drop it first.

python pitfalls.py NAME SEED > history.csv
"""

import sys

import numpy as np
import pandas as pd
from numpy.random import Generator


def _effects(true: np.ndarray, rng: Generator) -> pd.DataFrame:
    se = rng.lognormal(0, 0.35, true.size)
    names = [f"e{i:04}" for i in range(true.size)]
    return pd.DataFrame({"experiment": names, "effect": rng.normal(true, se), "se": se, "true": true})


def _arms(experiments: int, **columns: np.ndarray) -> pd.DataFrame:
    names = np.repeat([f"e{i:04}" for i in range(experiments)], 2)
    return pd.DataFrame({"experiment": names, "variant": np.tile(["control", "b"], experiments)} | columns)


def unequal_split(rng: Generator, n: int = 300, control: int = 10_000, treated: int = 90_000) -> pd.DataFrame:
    """Revenue with no true effect: 2% of users buy, and what they spend is skewed."""
    users = np.tile([control, treated], n)
    spent = [rng.lognormal(0, 1.5, buyers) for buyers in rng.binomial(users, 0.02)]
    total, squares = np.array([(x.sum(), x @ x) for x in spent]).T
    return _arms(
        n, n=users, mean=total / users, variance=(squares - total**2 / users) / (users - 1), true=np.zeros(2 * n)
    )


def stopped_early(
    rng: Generator, n: int = 200, looks: int = 14, daily: int = 2000, spread: float = 0.02
) -> pd.DataFrame:
    """Counts, checked each day and stopped on the first day that they show a significant win."""
    lift, users = rng.normal(0, spread, n), daily * np.arange(1, looks + 1)
    control = rng.binomial(daily, 0.1, (n, looks)).cumsum(axis=1)
    treated = rng.binomial(daily, 0.1 * (1 + lift[:, None]), (n, looks)).cumsum(axis=1)
    rate = (control + treated) / (2 * users)
    stops = (treated - control) / np.sqrt(2 * users * rate * (1 - rate)) > 1.96
    stops[:, -1] = True
    last = stops.argmax(axis=1)
    at = np.arange(n), last
    successes = np.column_stack([control[at], treated[at]]).ravel()
    true = np.repeat(100 * lift / (1 + lift / 2), 2)
    return _arms(n, n=np.repeat(users[last], 2), days=np.repeat(last + 1, 2), successes=successes, true=true)


def small_errors(rng: Generator, n: int = 300, aa: int = 60, factor: float = 0.7, spread: float = 0.0) -> pd.DataFrame:
    """Standard errors that are too small, which the A/A tests in the same file show."""
    history = _effects(np.r_[rng.normal(0, spread, n), np.zeros(aa)], rng)
    return history.assign(se=history["se"] * factor, aa=history.index >= n)


def confirmed_winners(rng: Generator, n: int = 250) -> pd.DataFrame:
    """Each significant winner is run once more. An idea delivers its effect once."""
    first = _effects(rng.standard_t(3, n), rng)
    first["idea"] = first["experiment"]
    again = first[first["effect"] / first["se"] > 1.96]
    again = again.assign(experiment=again["experiment"] + "-again", effect=rng.normal(again["true"], again["se"]))
    return pd.concat([first, again], ignore_index=True)


def mostly_null(
    rng: Generator, n: int = 300, real: float = 0.1, mean: float = 3.0, spread: float = 0.7
) -> pd.DataFrame:
    """Most ideas do exactly nothing."""
    return _effects((rng.random(n) < real) * rng.normal(mean, spread, n), rng)


def drying_up(rng: Generator, n: int = 400, first: float = 1.5, last: float = -0.5) -> pd.DataFrame:
    """Ideas get worse over four years."""
    dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(n) * 1460 // n, "D")
    return _effects(rng.normal(np.linspace(first, last, n), 0.5), rng).assign(date=dates)


def hidden_reason(rng: Generator, n: int = 300, true_corr: float = -0.2, noise_corr: float = 0.8) -> pd.DataFrame:
    """Teams ship on a proxy that the export leaves out."""
    true, noise = (rng.multivariate_normal([0, 0], [[1, r], [r, 1]], n) for r in (true_corr, noise_corr))
    true *= [0.5, 1.0]
    goal, proxy = (true + noise).T
    return _effects(true[:, 0], rng).assign(effect=goal, se=1.0, shipped=proxy > 1.645)


def best_of_siblings(
    rng: Generator, n: int = 400, variants: int = 4, alike: float = 0.9, bar: float = 0.0
) -> pd.DataFrame:
    """Variants share a control and part of their idea, and the best one ships."""

    def shared(share: float) -> np.ndarray:
        return share**0.5 * rng.normal(size=(n, 1)) + (1 - share) ** 0.5 * rng.normal(size=(n, variants))

    true = 0.8 * shared(alike)
    effect = true + shared(0.5)
    shipped = (effect == effect.max(axis=1, keepdims=True)) & (effect > bar)
    names = {
        "experiment": np.repeat([f"e{i}" for i in range(n)], variants),
        "variant": [f"v{j}" for j in range(variants)] * n,
    }
    return pd.DataFrame(names | {"effect": effect.ravel(), "se": 1.0, "shipped": shipped.ravel(), "true": true.ravel()})


def log_of_launches(rng: Generator, n: int = 3000, harmless: float = 0.12) -> pd.DataFrame:
    """Only what launched is exported: clear wins, and changes that only had to do no harm."""
    made = _effects(0.8 * rng.standard_t(3, n) - 0.2, rng)
    bar = np.where(rng.random(n) < harmless, rng.normal(-0.6, 0.5, n), rng.normal(2.4, 0.35, n))
    return made[made["effect"] / made["se"] > bar]


if __name__ == "__main__":
    globals()[sys.argv[1]](np.random.default_rng(int(sys.argv[2]))).to_csv(sys.stdout, index=False)
