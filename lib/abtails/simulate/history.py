"""A simulated history in the shape of an export, with the truth behind it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from abtails.arrays import Floats
from abtails.audit.validity import KEY
from abtails.papers.pairs import correlated_normals
from abtails.papers.prior import Prior, mixing_factor

_USERS_IN_ARM = 1_000_000


@dataclass(frozen=True)
class Metric:
    """A metric's true effects, and its median standard error."""

    name: str
    prior: Prior
    se: float


@dataclass(frozen=True)
class Area:
    """An area's relative size, and the true effects on the goal there."""

    name: str
    size: float
    prior: Prior


@dataclass(frozen=True)
class Recipe:
    """What to simulate.

    Attributes:
        goal: The first metric. Its prior holds wherever `areas` does not give another.
        proxy: A metric that shares the goal's tail index, with which its true effects correlate by
            `true_corr` and its noise by `noise_corr`.
        others: Independent metrics.
        variants: Treatments in each experiment, all compared with one control.
        se_spread: The standard deviation of the log of the standard errors.
        fluke_share: The share of comparisons whose results owe nothing to their true effects. On the goal
            they are drawn from `fluke`, and on other metrics in proportion to the standard errors.
        split_faults: The share of experiments whose arms are 3% out of balance.
        missing_goal: The share of experiments, the latest ones, with no result on the goal yet.
        offline_scores: How many offline t-statistics to record for `offline_experiments` of them. They say
            nothing about the online result, and most ideas that score under −2 never reach a test.
    """

    experiments: int
    goal: Metric
    se_spread: float
    proxy: Metric | None = None
    true_corr: float = 0.0
    noise_corr: float = 0.0
    others: tuple[Metric, ...] = ()
    areas: tuple[Area, ...] = ()
    variants: int = 1
    fluke_share: float = 0.0
    fluke: Prior | None = None
    split_faults: float = 0.0
    missing_goal: float = 0.0
    offline_scores: int = 0
    offline_experiments: int = 0

    @property
    def offline_names(self) -> list[str]:
        return [f"offline {k + 1}" for k in range(self.offline_scores)]

    @property
    def joint_truth(self) -> dict[str, float]:
        """The joint model's parameters, less those that differ between areas."""
        truth = {"true_corr": self.true_corr}
        if self.proxy:
            truth |= {"scale_proxy": self.proxy.prior.scale, "location_proxy": self.proxy.prior.location}
        for name, attribute in ("scale_goal", "scale"), ("location_goal", "location"), ("nu", "alpha"):
            if len(values := {getattr(prior, attribute) for prior in self.true_priors(self.goal.name)}) == 1:
                truth[name] = values.pop()
        return truth

    def true_priors(self, metric: str, area: str | None = None) -> list[Prior]:
        """The distributions that a metric's true effects come from, in one area or in all."""
        goal = [a.prior for a in self.areas if area in (None, a.name)] or [self.goal.prior]
        if self.proxy and metric == self.proxy.name:
            goal = [Prior(self.proxy.prior.location, self.proxy.prior.scale, prior.alpha) for prior in goal]
        return [other.prior for other in self.others if other.name == metric] or list(dict.fromkeys(goal))


def simulate_history(recipe: Recipe, rng: np.random.Generator) -> pd.DataFrame:
    """Rows of the effects shape, with two columns that no real export has: `true_effect` and `fluke`."""
    return simulate_with_truth(recipe, rng)[0]


def simulate_with_truth(recipe: Recipe, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those rows, and every true effect by experiment and variant, with a column a metric, measured yet or not."""
    count = recipe.experiments
    experiment = np.repeat(np.arange(count), recipe.variants)
    areas = recipe.areas or (Area("", 1.0, recipe.goal.prior),)
    edges = np.cumsum([area.size for area in areas])
    area = rng.permutation(np.searchsorted(edges / edges[-1], (np.arange(count) + 0.5) / count))[experiment]
    factor = np.exp(recipe.se_spread * rng.standard_normal(count))[experiment]
    fluke = rng.random(experiment.size) < recipe.fluke_share
    users = np.round(2 * _USERS_IN_ARM / factor[:: recipe.variants] ** 2).astype(int)
    control_n = rng.binomial(users, np.where(rng.random(count) < recipe.split_faults, 0.5075, 0.5))
    day = np.arange(count) * 3 * 365 // count
    shared = pd.DataFrame(
        {
            "experiment": pd.Series(experiment + 1).astype(str).str.zfill(len(str(count))).radd("sim-"),
            "variant": np.tile([f"v{k + 1}" for k in range(recipe.variants)], count),
            "area": np.array([a.name for a in areas])[area],
            "date": (np.datetime64("2022-01-01") + day)[experiment],
            "control_n": control_n[experiment],
            "treatment_n": (users - control_n)[experiment],
            "fluke": fluke,
        }
    )
    for name in recipe.offline_names:
        shared[name] = _offline_scores(count, recipe.offline_experiments, rng)[experiment]

    def noise(corr: float) -> Floats:
        control = correlated_normals(corr, (count,), rng)[:, experiment]
        return np.asarray((control + correlated_normals(corr, experiment.shape, rng)) / np.sqrt(2))

    def rows(metric: Metric, true: Floats, z: Floats) -> pd.DataFrame:
        se = metric.se * factor
        source = recipe.fluke.times(metric.se / recipe.goal.se).draw(se, rng) if recipe.fluke else true
        return shared.assign(metric=metric.name, effect=np.where(fluke, source, true) + se * z, se=se, true_effect=true)

    z_goal, z_proxy = noise(recipe.noise_corr)
    true = np.empty(experiment.size)
    tables = []
    if recipe.proxy:
        location, scale, alpha = np.array([(a.prior.location, a.prior.scale, a.prior.alpha) for a in areas])[area].T
        on_goal, on_proxy = correlated_normals(recipe.true_corr, experiment.shape, rng) * mixing_factor(alpha, rng)
        true = location + scale * on_goal
        proxy = rows(recipe.proxy, recipe.proxy.prior.location + recipe.proxy.prior.scale * on_proxy, z_proxy)
        tables.append(proxy.assign(noise_corr=recipe.noise_corr))
    else:
        for k, each in enumerate(areas):
            true[area == k] = each.prior.draw(recipe.goal.se * factor[area == k], rng)
    tables.append(rows(recipe.goal, true, z_goal))
    tables += [rows(other, other.prior.draw(other.se * factor, rng), noise(0.0)[0]) for other in recipe.others]
    truth = pd.DataFrame({table["metric"].iloc[0]: table["true_effect"] for table in tables})
    truth.index = pd.MultiIndex.from_frame(shared[KEY])
    goal = 1 if recipe.proxy else 0
    tables[goal] = tables[goal][experiment < count * (1 - recipe.missing_goal)]
    return pd.concat(tables, ignore_index=True), truth


def audit_by_truth(rows: pd.DataFrame, worksheet: pd.DataFrame) -> pd.DataFrame:
    """`rows` as a faultless audit of the worksheet's comparisons would leave them."""
    audited = pd.MultiIndex.from_frame(rows[KEY]).isin(pd.MultiIndex.from_frame(worksheet[KEY]))
    return rows.assign(valid_prob=np.where(audited, 1.0 - rows["fluke"].to_numpy(float), np.nan))


def _offline_scores(count: int, scored: int, rng: np.random.Generator) -> Floats:
    scores = 1.6 * rng.standard_normal(4 * count + 20)
    scores = scores[(scores > -2) | (rng.random(scores.size) < 0.15)][:count]
    return np.where(np.arange(count) >= count - scored, scores, np.nan)
