"""A simulated company's A/B history, with the truth. On purpose, it does not follow abtails' own models.

    python company.py SEED FOLDER [EXPERIMENTS]

The shop runs three years of tests in six teams, on ten metrics. Its goal is noisy and arrives 90 days late. It ships
on conversion, which pushy ideas lift at the cost of the goal, and a quarter of its tests stop at their first win.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

START, DAYS, LOOKS = pd.Timestamp("2024-01-01"), 1080, 4


@dataclass(frozen=True)
class Company:
    """The first metric is the goal, and teams ship on the second. Effects are in percent, and not yet signed."""

    metrics: tuple[str, ...]
    guardrails: tuple[str, ...]  # lower is better
    baseline: np.ndarray
    sd_over_mean: np.ndarray
    noise_factors: np.ndarray  # the user-level correlation is their product, off the diagonal
    teams: dict[str, tuple[float, float]]  # share of the experiments, and size of the effects
    idea: Callable[[np.random.Generator], np.ndarray]
    users: tuple[float, float] = (3e4, 3e6)  # in an arm
    traffic_power: float = -0.25  # effects are larger on small surfaces
    yearly_decay: float = 0.35
    peeking: float = 0.25  # the share of tests that stop at their first significant weekly look
    goal_delay: int = 90

    @property
    def noise(self) -> np.ndarray:
        matrix = self.noise_factors @ self.noise_factors.T
        np.fill_diagonal(matrix, 1.0)
        return matrix


def shop_idea(rng: np.random.Generator) -> np.ndarray:
    """Nearly half do almost nothing. A pushy idea lifts conversion and refunds, and lowers lifetime value."""
    size = (0.08 if rng.random() < 0.45 else 1.0) * rng.lognormal(0, 0.55)
    buy = rng.normal(-0.05, 0.75)
    buy *= 1.25 if buy < 0 else 1.0
    stay, bait, basket = rng.normal([-0.02, 0.3, 0], [0.35, 1.3, 0.3])
    pushy = rng.exponential(0.9) * (rng.random() < 0.25)
    shared = [
        0.6 * buy + 0.5 * basket + stay - 0.25 * pushy,
        buy + 0.6 * pushy,
        buy + 0.6 * pushy + basket,
        0.6 * buy + 0.5 * pushy + 0.3 * bait,
        stay - 0.15 * pushy,
        0.8 * stay,
        bait,
        5 * pushy,
        2.5 * pushy,
        0.2,
    ]
    return size * rng.normal(shared, [0.1, 0, 0, 0.3, 0, 0.4, 0, 0.5, 0.8, 0.6])


SHOP = Company(
    metrics=(
        *("ltv_90d", "conversion", "revenue_per_user", "add_to_cart", "d7_retention", "sessions", "ctr"),
        *("refund_rate", "support_contacts", "page_load_ms"),
    ),
    guardrails=("refund_rate", "support_contacts", "page_load_ms"),
    baseline=np.array([60, 0.08, 9, 0.22, 0.35, 3.1, 0.3, 0.012, 0.02, 1400]),
    sd_over_mean=np.array([3.2, 3.39, 4.5, 1.88, 1.36, 1.3, 1.53, 9.07, 7, 0.8]),
    noise_factors=np.array(
        [[0.7, 0.75, 0.8, 0.55, 0.15, 0.2, 0.3, 0.3, 0.1, 0], [0.3, 0.2, 0.15, 0.35, 0.55, 0.75, 0.6, 0.05, 0.1, 0.05]]
    ).T,
    teams={
        "Search": (0.27, 1.0),
        "Checkout": (0.2, 1.5),
        "Recs": (0.2, 0.9),
        "CRM": (0.13, 0.6),
        "Pricing": (0.1, 1.6),
        "Growth": (0.1, 0.7),
    },
    idea=shop_idea,
)


def simulate(
    company: Company, seed: int, experiments: int = 360, days: tuple[int, int] = (0, DAYS)
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The arms, under abtails' column names, and the true effects, signed so that positive is good.

    Tests start between two `days`, and the export is made on the second.
    """
    rng = np.random.default_rng(seed)
    metrics, root = np.array(company.metrics), np.linalg.cholesky(company.noise)
    guarded = np.isin(metrics, company.guardrails)
    arms, truth = [], []
    for i, day in enumerate(np.sort(rng.integers(*days, experiments))):
        team = rng.choice(list(company.teams), p=[share for share, _ in company.teams.values()])
        planned = np.exp(rng.uniform(*np.log(company.users)))
        size = company.teams[team][1] * (planned / np.sqrt(np.prod(company.users))) ** company.traffic_power
        size *= np.exp(-company.yearly_decay * (day - DAYS / 2) / 365)
        variants, core = rng.choice([1, 2, 3, 4], p=[0.62, 0.23, 0.1, 0.05]), company.idea(rng)
        ideas = [core] if variants == 1 else [0.75 * core + 0.66 * company.idea(rng) for _ in range(variants)]
        true = size * np.array([0 * core, *ideas])

        weekly = rng.standard_normal((LOOKS, variants + 1, metrics.size)) @ root.T
        peeks = rng.random() < company.peeking
        for look in range(1, LOOKS + 1):
            users = planned * look / LOOKS
            seen = 1 + true / 100 + weekly[:look].sum(axis=0) * company.sd_over_mean / np.sqrt(look * users)
            z = (seen[1:] - seen[0]) / (company.sd_over_mean * np.sqrt(2 / users))
            if peeks and z[:, 1].max() > 1.96:
                break
        best = z[:, 1].argmax()
        wanted = z[best, 1] > 1.96 or (z[best, 1] > -0.5 and rng.random() < 0.12)
        ships = wanted and z[best, guarded].max() < 2.33

        for arm in range(variants + 1):
            row = {
                "experiment": f"EXP-{1000 + i}",
                "variant": f"variant_{'abcd'[arm - 1]}" if arm else "control",
                "area": team,
                "date": (START + pd.Timedelta(days=int(day))).date(),
                "days": 7 * look,
                "shipped": bool(ships and arm == best + 1),
            }
            n = round(rng.normal(users, np.sqrt(users * variants / (variants + 1))))
            spread = company.baseline * company.sd_over_mean
            for k, metric in enumerate(metrics):
                if k or day + 7 * look + company.goal_delay <= days[1]:
                    mean = company.baseline[k] * seen[arm, k]
                    arms.append(row | {"metric": metric, "n": n, "mean": mean, "variance": spread[k] ** 2})
            if arm:
                truth.append(row | dict(zip(metrics, np.where(guarded, -1, 1) * true[arm], strict=True)))
    return pd.DataFrame(arms), pd.DataFrame(truth)


def holdback(company: Company, truth: pd.DataFrame, year: int, seed: int) -> pd.DataFrame:
    """One more experiment, whose treatment is every launch of that year."""
    rng, users = np.random.default_rng([seed, year]), 500_000
    launched = truth[truth["shipped"] & (pd.to_datetime(truth["date"]).dt.year == year)]
    total = launched[list(company.metrics)].sum().to_numpy() * np.where(
        np.isin(company.metrics, company.guardrails), -1, 1
    )
    arms = []
    for variant, effect in ("control", 0.0), (f"all_{year}_launches", total):
        noise = rng.multivariate_normal(0 * total, company.noise) * company.sd_over_mean / np.sqrt(users)
        names = {"experiment": f"HOLDBACK-{year}", "variant": variant, "area": "Platform", "metric": company.metrics}
        when = {"date": f"{year}-12-01", "days": 60, "shipped": variant != "control", "n": users}
        spread = company.baseline * company.sd_over_mean
        arms.append(
            pd.DataFrame(names | when | {"mean": company.baseline * (1 + effect / 100 + noise), "variance": spread**2})
        )
    return pd.concat(arms)


def as_exported(arms: pd.DataFrame) -> pd.DataFrame:
    """The arms under a warehouse's own names and words."""
    names = {"experiment": "experiment_id", "variant": "variant_name", "area": "team", "date": "start_date"}
    names |= {"metric": "metric_name", "n": "users", "mean": "metric_mean"}
    export = arms.assign(
        metric_stddev=np.sqrt(arms["variance"]),
        is_control=arms["variant"] == "control",
        decision=np.where(arms["shipped"], "shipped", "not shipped"),
    )
    return export.drop(columns=["variance", "shipped"]).rename(columns=names)


def write(company: Company, seed: int, folder: Path, experiments: int = 360) -> None:
    arms, truth = simulate(company, seed, experiments)
    folder.mkdir(parents=True, exist_ok=True)
    arms.to_csv(folder / "history.csv", index=False)
    as_exported(pd.concat([arms, holdback(company, truth, 2025, seed)])).to_csv(folder / "export.csv", index=False)
    truth.to_csv(folder / "truth.csv", index=False)
    pd.DataFrame(company.noise, company.metrics, company.metrics).to_csv(folder / "noise.csv", index_label="metric")


if __name__ == "__main__":
    write(SHOP, int(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))
