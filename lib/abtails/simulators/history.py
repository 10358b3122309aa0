"""The history that the `simulate` parameters describe, in the shape of an export, with the truth behind it.

True effects follow the papers' own models. A proxy shares the goal's tail index, and other metrics are independent.
A fluke's results owe nothing to its true effects: on the goal they are drawn from `flukes`, and on other metrics in
proportion to the standard errors. Offline scores say nothing about the online result.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from abtails.arrays import KEY, Array, Floats, Ints
from abtails.estimators.proxy.pairs import correlated_normals
from abtails.estimators.tails.prior import Prior, mixing_factor
from abtails.parameters.simulation import SimulatedArea, SimulatedMetric, SimulatedProxy, Simulation
from abtails.simulators import company

HIDDEN = ["true_effect", "fluke"]
"""The columns of a simulated export that no real one has."""
_USERS_IN_ARM = 1_000_000
_FAULTY_CONTROL_SHARE = 0.5075  # The arms are 3% out of balance.


def simulate_history(settings: Simulation, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """An export, and its true effects by experiment and variant, with a column a metric, measured yet or not.

    The truth is in each metric's own direction. The company exports arms, and any other history effects.
    """
    if settings.company:
        export, truth = company.simulate_company(rng, settings.experiments)
        return export, truth * company.SIGNS
    count, goal, proxy = settings.experiments, settings.goal, settings.proxy
    experiment = np.repeat(np.arange(count), settings.variants)
    areas = settings.areas or [SimulatedArea.model_construct(name="", size=1.0)]
    area = _assign([each.size for each in areas], count, rng)[experiment]
    se_factor = np.exp(settings.se_spread * rng.standard_normal(count))[experiment]
    design = _design(settings, np.array([each.name for each in areas])[area], se_factor, rng)

    def noise(corr: float) -> Floats:
        """Two metrics' z-scores under no effect. An experiment's variants share the noise of its control."""
        control = correlated_normals(corr, (count,), rng)[:, experiment]
        treated = correlated_normals(corr, experiment.shape, rng)
        return np.asarray((control + treated) / np.sqrt(2))

    def rows(metric: SimulatedMetric | SimulatedProxy, true: Floats, z: Floats) -> pd.DataFrame:
        se, expected = metric.se * se_factor, true
        if settings.flukes:
            flukes = Prior(*settings.flukes.student_t).times(metric.se / goal.se)
            expected = np.where(design["fluke"], flukes.draw(se, rng), true)
        return design.assign(metric=metric.name, effect=expected + se * z, se=se, true_effect=true)

    priors = [Prior(*(each.effects or goal).student_t) for each in areas]
    z_goal, z_proxy = noise(proxy.noise_corr if proxy else 0.0)
    tables = {}
    if proxy:
        location, scale, alpha = np.array([(prior.location, prior.scale, prior.alpha) for prior in priors])[area].T
        on_goal, on_proxy = correlated_normals(proxy.true_corr, experiment.shape, rng) * mixing_factor(alpha, rng)
        true_goal = location + scale * on_goal
        true_proxy = proxy.location + proxy.scale * on_proxy
        tables[proxy.name] = rows(proxy, true_proxy, z_proxy).assign(noise_corr=proxy.noise_corr)
    else:
        true_goal = np.empty(experiment.size)
        for k, prior in enumerate(priors):
            true_goal[area == k] = prior.draw(goal.se * se_factor[area == k], rng)
    tables[goal.name] = rows(goal, true_goal, z_goal)
    for other in settings.other_metrics:
        true = Prior(*other.student_t).draw(other.se * se_factor, rng)
        tables[other.name] = rows(other, true, noise(0.0)[0])

    truth = pd.DataFrame({name: table["true_effect"] for name, table in tables.items()})
    truth.index = pd.MultiIndex.from_frame(design[KEY])
    goal_is_in = experiment < count * (1 - settings.missing_goal)
    tables[goal.name] = tables[goal.name][goal_is_in]
    return pd.concat(tables.values(), ignore_index=True), truth


def how_to_read(settings: Simulation) -> dict[str, object]:
    """The parameters that say what the export's columns hold."""
    if settings.company:
        return {"offline_scores": company.OFFLINE_SCORES, "effects_are": None}
    return {"offline_scores": _offline_names(settings), "effects_are": "pooled_percent"}


def true_priors(settings: Simulation, metric: str, area: str | None = None) -> list[Prior]:
    """The distributions that a metric's true effects come from, in one area or in all."""
    if own := [Prior(*other.student_t) for other in settings.other_metrics if other.name == metric]:
        return own
    laws = [each.effects or settings.goal for each in settings.areas if area in (None, each.name)]
    priors = [Prior(*law.student_t) for law in laws or [settings.goal]]
    if (proxy := settings.proxy) and proxy.name == metric:
        priors = [replace(prior, location=proxy.location, scale=proxy.scale) for prior in priors]
    return list(dict.fromkeys(priors))


def with_truth(table: pd.DataFrame, export: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """The table that was read from a simulated export, with the `HIDDEN` columns put back."""
    true = truth.melt(var_name="metric", value_name="true_effect", ignore_index=False)
    table = table.join(true.set_index("metric", append=True), on=[*KEY, "metric"])
    return table.join(export.groupby(KEY)["fluke"].first(), on=KEY)


def audit_by_truth(rows: pd.DataFrame, worksheet: pd.DataFrame) -> pd.DataFrame:
    """`rows` as a faultless audit of the worksheet's comparisons would leave them."""
    audited = pd.MultiIndex.from_frame(rows[KEY]).isin(pd.MultiIndex.from_frame(worksheet[KEY]))
    return rows.assign(valid_prob=np.where(audited, 1.0 - rows["fluke"].to_numpy(float), np.nan))


def _assign(sizes: list[float], count: int, rng: np.random.Generator) -> Ints:
    """A group for each of `count` experiments, in exact proportion to `sizes` and in a random order."""
    edges = np.cumsum(sizes)
    in_order = np.searchsorted(edges / edges[-1], (np.arange(count) + 0.5) / count)
    return rng.permutation(in_order)


def _design(settings: Simulation, area: Array, se_factor: Floats, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each comparison, with the columns that its metrics share. The dates span three years."""
    count, variants = settings.experiments, settings.variants
    fluke = rng.random(count * variants) < settings.fluke_share
    users = np.round(2 * _USERS_IN_ARM / se_factor[::variants] ** 2).astype(int)
    faulty = rng.random(count) < settings.split_faults
    control_n = rng.binomial(users, np.where(faulty, _FAULTY_CONTROL_SHARE, 0.5))
    numbers = pd.Series(np.arange(count) + 1).astype(str).str.zfill(len(str(count)))
    dates = np.datetime64("2022-01-01") + np.arange(count) * 3 * 365 // count
    design = pd.DataFrame(
        {
            "experiment": ("sim-" + numbers).repeat(variants).array,
            "variant": np.tile([f"v{k + 1}" for k in range(variants)], count),
            "area": area,
            "date": dates.repeat(variants),
            "control_n": control_n.repeat(variants),
            "treatment_n": (users - control_n).repeat(variants),
            "fluke": fluke,
        }
    )
    for name in _offline_names(settings):
        design[name] = _offline_scores(count, settings.offline_experiments, rng).repeat(variants)
    return design


def _offline_names(settings: Simulation) -> list[str]:
    return [f"offline {k + 1}" for k in range(settings.offline_scores)]


def _offline_scores(count: int, scored: int, rng: np.random.Generator) -> Floats:
    """A t-statistic for the latest `scored` experiments. Most ideas that score under −2 never reach a test."""
    scores = 1.6 * rng.standard_normal(4 * count + 20)
    tested = (scores > -2) | (rng.random(scores.size) < 0.15)
    return np.where(np.arange(count) >= count - scored, scores[tested][:count], np.nan)
