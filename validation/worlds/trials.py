"""Running one test week by week, and exporting its arms. It knows nothing of where true effects come from."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

START, DAYS = pd.Timestamp("2024-01-01"), 1090


@dataclass(frozen=True)
class Metric:
    """`loadings` give the user-level correlations, and `delay` is the days from a test's end to its result."""

    baseline: float
    sd_over_mean: float
    loadings: tuple[float, float, float]
    lower_is_better: bool = False
    delay: int = 0


@dataclass(frozen=True)
class Result:
    """`users` and `means` have a row an arm, the control first. `z` has one a variant, and positive is good."""

    weeks: int
    users: np.ndarray
    means: np.ndarray
    z: dict[str, np.ndarray]


class Platform:
    """A testing platform, with its metrics."""

    def __init__(self, metrics: Mapping[str, Metric]) -> None:
        self.metrics = metrics
        self._sign = np.array([-1 if each.lower_is_better else 1 for each in metrics.values()])
        self._spread = np.array([each.sd_over_mean for each in metrics.values()])
        loadings = np.array([each.loadings for each in metrics.values()])
        correlation = loadings @ loadings.T
        np.fill_diagonal(correlation, 1.0)
        self._root = np.linalg.cholesky(correlation)

    def run(
        self,
        rng: np.random.Generator,
        lifts: list[dict[str, float]],
        weekly_users: float,
        weeks: int,
        stops: Callable[[Result], bool],
    ) -> Result:
        """`lifts` are each variant's true ones, in percent and not yet signed. The arms share the users equally."""
        true = np.array([[lift.get(metric, 0.0) for metric in self.metrics] for lift in [{}, *lifts]])
        arms = len(true)
        users, sums = np.zeros((arms, 1)), np.zeros(true.shape)
        for week in range(1, weeks + 1):
            added = rng.multinomial(round(weekly_users), np.full(arms, 1 / arms))[:, None]
            noise = rng.standard_normal(true.shape) @ self._root.T * self._spread * np.sqrt(added)
            users = users + added
            sums = sums + added * (1 + true / 100) + noise
            means = sums / users
            se = self._spread * np.sqrt(1 / users[1:] + 1 / users[0])
            z = self._sign * (means[1:] - means[0]) / se
            result = Result(week, users[:, 0], means, dict(zip(self.metrics, z.T, strict=True)))
            if stops(result):
                break
        return result

    def arms(
        self, about: Mapping[str, object], day: int, result: Result, winner: int | None, lacks: Collection[str]
    ) -> list[dict[str, object]]:
        """A row for each arm and each metric that is measured and already in. `winner` numbers the variants from 0."""
        days, rows = 7 * result.weeks, []
        when = {"date": (START + pd.Timedelta(days=day)).date(), "days": days}
        for arm, users in enumerate(result.users):
            variant = {"variant": f"v{arm}" if arm else "control", "shipped": arm - 1 == winner, "n": int(users)}
            for (name, metric), mean in zip(self.metrics.items(), result.means[arm], strict=True):
                is_in = not metric.delay or day + days + metric.delay <= DAYS
                if is_in and name not in lacks:
                    values = {"mean": metric.baseline * mean, "sd": metric.baseline * metric.sd_over_mean}
                    rows.append({**about, **when, **variant, "metric": name, **values})
        return rows

    def truth(self, about: Mapping[str, object], lifts: list[dict[str, float]], winner: int | None) -> list[dict]:
        """A row for each variant, in percent of the two arms' mean, and signed so that positive is good."""
        rows = []
        for at, lift in enumerate(lifts):
            over_control = np.array([lift.get(metric, 0.0) for metric in self.metrics])
            over_both = over_control / (1 + over_control / 200)
            signed = dict(zip(self.metrics, self._sign * over_both, strict=True))
            rows.append({**about, "variant": f"v{at + 1}", "shipped": at == winner, **signed})
        return rows
