"""Simulated users, analysed by the formulas that GrowthBook documents, and laid out as its exports are."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit

CSV_NAMES = {
    "users": "users",
    "numerator": "totalValue",
    "mean": "perUserValue",
    "stddev": "perUserValueStdDev",
    "chanceToBeatControl": "chanceToBeatControl",
    "percentChange": "percentChange",
    "pValue": "percentChangePValue",
    "ciLow": "percentChangeCILower",
    "ciHigh": "percentChangeCIUpper",
}


@dataclass(frozen=True)
class Settings:
    """`kind` is mean, proportion, ratio or quantile. `prior` is its mean and standard deviation.

    A frequentist test with a `tuning` is sequential.
    """

    kind: str = "mean"
    engine: str = "bayesian"
    cuped: bool = False
    strata: bool = False
    prior: tuple[float, float] | None = None
    tuning: float | None = None
    alpha: float = 0.05
    inverse: bool = False


@dataclass(frozen=True)
class Arm:
    """`after` and `before` are each user's linear contribution to the arm's mean, in the test and before it."""

    mean: float
    numerator: float
    denominator: float
    units: int
    after: np.ndarray
    before: np.ndarray
    stratum: np.ndarray


def draw(rng, kind, users, lift):
    stratum = rng.integers(0, 2, users)
    habit = rng.gamma(4, 0.25, users) * (0.7 + 0.6 * stratum)
    if kind == "proportion":
        before, after = (rng.random(users) < 0.25 * habit**2 * scale for scale in (1, 1 + lift))
        return Arm(after.mean(), after.sum(), 0, users, 1.0 * after, 1.0 * before, stratum)
    before, after = (10 * habit * rng.gamma(5, 0.2, users) * scale for scale in (1, 1 + lift))
    if kind == "ratio":
        orders = 1 + rng.poisson(2, users)
        ratio = np.average(after, weights=orders)
        weight = orders / orders.mean()
        linear = ratio + (after - ratio) * weight
        return Arm(ratio, after @ orders, orders.sum(), users, linear, 10 + (before - 10) * weight, stratum)
    if kind == "quantile":
        events = rng.lognormal(2, 0.8, 3 * users) * (1 + lift)
        median = np.median(events)
        linear = median * (1 + 0.8 * np.sqrt(2 * np.pi) * ((events > median) - 0.5))
        return Arm(median, events.size / 2, events.size, events.size, linear, 0 * linear, stratum)
    return Arm(after.mean(), after.sum(), 0, users, after, before, stratum)


def analyse(rng, settings, *, users=2000, lifts=(0.0,)):
    """Each arm's analysis, with the `estimate` and `error` that the engine had before any prior."""
    base, *others = (draw(rng, settings.kind, users, lift) for lift in (0.0, *lifts))
    rows = []
    for arm in others:
        slope = 0.0
        if settings.cuped and settings.kind != "quantile":
            moments = np.cov(np.r_[base.after, arm.after], np.r_[base.before, arm.before])
            slope = moments[0, 1] / moments[1, 1]
        change = arm.mean - base.mean - slope * (arm.before.mean() - base.before.mean())
        own, control = arm.after - slope * arm.before, base.after * arm.mean / base.mean - slope * base.before
        if settings.strata:
            both, stratum = np.r_[base.after - slope * base.before, own], np.r_[base.stratum, arm.stratum]
            level = np.array([both[stratum == k].mean() for k in (0, 1)])
            change -= level[arm.stratum].mean() - level[base.stratum].mean()
            own, control = own - level[arm.stratum], control - level[base.stratum]
        ddof = 0 if settings.kind == "proportion" else 1
        error = np.sqrt(own.var(ddof=ddof) / arm.units + control.var(ddof=ddof) / base.units) / base.mean
        estimate = change / base.mean
        tested = _test(estimate, error, arm.units + base.units, settings)
        rows.append(_arm(arm, users, slope, ddof, settings) | tested | {"estimate": estimate, "error": error})
    return [_arm(base, users, slope, ddof, settings), *rows]


def _arm(arm, users, slope, ddof, settings):
    sums = {"numerator": float(arm.numerator), "denominator": float(arm.denominator), "mean": arm.mean}
    return sums | {"engine": settings.engine, "users": users, "stddev": (arm.after - slope * arm.before).std(ddof=ddof)}


def _test(lift, error, units, settings):
    alpha = settings.alpha
    if settings.engine == "bayesian":
        if settings.prior:
            mean, sd = settings.prior
            kept = sd**2 / (sd**2 + error**2)
            lift, error = mean + kept * (lift - mean), error * np.sqrt(kept)
        chance = ndtr(lift / error)
        evidence, critical = {"chanceToBeatControl": 1 - chance if settings.inverse else chance}, -ndtri(alpha / 2)
    elif settings.tuning:
        scale = 1 + units * (-2 * np.log(alpha) + np.log(1 - 2 * np.log(alpha))) / settings.tuning
        evidence = {"pValue": min(1.0, np.sqrt(scale) * np.exp(-((lift / error) ** 2) * (scale - 1) / scale / 2))}
        critical = np.sqrt(2 * scale * np.log(np.sqrt(scale) / alpha) / (scale - 1))
    else:
        evidence, critical = {"pValue": 2 * stdtr(units - 2, -abs(lift) / error)}, -stdtrit(units - 2, alpha / 2)
    return evidence | {"percentChange": lift, "ciLow": lift - critical * error, "ciHigh": lift + critical * error}


def download(history):
    """The CSV rows of `history`, which maps each experiment to its metrics, and each of those to its arms."""
    return pd.DataFrame(
        {"experiment": experiment, "metric": metric, "variation": f"Arm {position}"}
        | {theirs: arm.get(ours) for ours, theirs in CSV_NAMES.items()}
        for experiment, metrics in history.items()
        for metric, arms in metrics.items()
        for position, arm in enumerate(arms)
    ).astype(dict.fromkeys(CSV_NAMES.values(), float))


def result(experiment, metrics, phase=0):
    """One entry of `experimentResults`, in which a missing number is 0."""

    def variation(position, arm):
        stats = {key: arm.get(key, 0) for key in (*CSV_NAMES, "denominator", "engine") if key != "users"}
        names = {"variationId": f"var_{position}", "variationName": f"Arm {position}"}
        return names | {"users": arm["users"], "analyses": [stats]}

    entries = [
        {"metricId": f"fact_{name}", "metricName": name, "variations": [variation(*arm) for arm in enumerate(arms)]}
        for name, arms in metrics.items()
    ]
    return {
        "experimentId": f"exp_{experiment}",
        "phase": str(phase),
        "dateStart": "2024-03-01T00:00:00.000Z",
        "dateEnd": "2024-03-15T00:00:00.000Z",
        "settings": {"experimentId": experiment},
        "results": [{"dimension": "", "metrics": entries}],
    }


def save_pages(history, folder):
    results = [result(experiment, metrics) for experiment, metrics in history.items()]
    (folder / "0.json").write_text(json.dumps({"experimentResults": results}))
    return folder


def on_our_scale(history):
    """The engine's estimates and errors as percent lifts over the pooled mean, in the order of a history's table."""
    rows = sorted(
        (metric, experiment, position, arm["estimate"], arm["error"])
        for experiment, metrics in history.items()
        for metric, arms in metrics.items()
        for position, arm in enumerate(arms[1:])
    )
    estimate, error = np.array([row[3:] for row in rows]).T
    return 100 * estimate / (1 + estimate / 2), 100 * error / (1 + estimate / 2) ** 2
