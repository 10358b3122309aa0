"""The model of all metrics: its intervals for totals and single effects, its chances of a gain, and its error."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import abtails
from abtails import Analysis, Prior, Withheld
from validation import paper
from validation.checks import Check
from validation.companies import KEY, SHOP, Company, aligned, company_wide
from validation.histories import WIDE_FLUKES, analysed, bing_like, recipe, repeat, two_sided
from validation.worlds import pitfalls

HISTORIES, NOISE_HISTORIES = 100, 200
SWITCH = ("switch", "safer")
_T3, _NOTHING = Prior(0.0, 0.02, 3.0), Prior(0.0, 0.0, math.inf)
World = Callable[[np.random.Generator], tuple[Analysis, pd.DataFrame]]


def pitfall(
    name: str, rng: np.random.Generator, *, without: tuple[str, ...] = (), **options: float
) -> tuple[Analysis, pd.DataFrame]:
    rows = getattr(pitfalls, name)(rng, **options)
    truth = rows.assign(variant=rows.get("variant", "")).set_index(KEY)[["true"]].rename(columns={"true": "metric"})
    return abtails.analyse(rows.drop(columns=["true", *without])), truth


SCENARIOS: dict[str, World] = {
    "Stopped early": partial(pitfall, "stopped_early"),
    "Stopped early, with no days": partial(pitfall, "stopped_early", without=("days",)),
    "Errors too small, no effect": partial(pitfall, "small_errors"),
    "Errors too small, real effects": partial(pitfall, "small_errors", spread=1.0),
    "Winners run again": partial(pitfall, "confirmed_winners"),
    "Mostly null": partial(pitfall, "mostly_null"),
    "Drying up": partial(pitfall, "drying_up"),
    "Hidden reason": partial(pitfall, "hidden_reason"),
    "Best of four unlike siblings": partial(pitfall, "best_of_siblings", n=400, alike=0.0),
    "Best of four alike siblings": partial(pitfall, "best_of_siblings", n=400, alike=0.9),
    "α = 3, 400 experiments": partial(analysed, recipe(400, _T3)),
    "α = 3, 60 experiments": partial(analysed, recipe(60, _T3)),
    "Bing-like, 1,505 experiments": partial(analysed, bing_like(1505)),
    "Four variants to a control": partial(analysed, recipe(100, _T3, variants=4)),
    "5% wide flukes": partial(analysed, recipe(1000, _T3, fluke_share=0.05, fluke=WIDE_FLUKES)),
    "Losses twice the gains": partial(two_sided, 400, replace(_T3, loss_scale=0.04, loss_alpha=3.0)),
    "Fat losses, thin gains": partial(two_sided, 400, Prior(0.0, 0.005, np.inf, 0.02, 1.5)),
}


def _against_truth(analysis: Analysis, truth: pd.DataFrame) -> dict[str, float]:
    """Where the total is withheld, neither it nor any single effect counts as covered."""
    if isinstance(impact := analysis.impact, Withheld):
        unknown = dict.fromkeys(["converged", "likely", "positive", "claimed", "delivered", "true"], math.nan)
        return unknown | {"total": 0.0, "single": 0.0, "withheld": 1.0, "claims": 0.0}
    found, launched, about = analysis.posterior, analysis.launches.launched, analysis.comparisons.about
    true = aligned(truth, analysis.comparisons)[analysis.goal].to_numpy()
    likely = (found.prob_positive[:, 0] >= 0.7) & (found.prob_positive[:, 0] <= 0.9)
    delivered = true * analysis.comparisons.reach * launched
    years = about["date"].dt.year.astype("Int64").astype(str)
    return {
        "total": impact.total.delivered.covers(delivered.sum()),
        "withheld": 0.0,
        "claims": impact.clear_gain,
        "converged": analysis.model.converged,
        "single": np.mean((found.lower[:, 0] <= true) & (true <= found.upper[:, 0])),
        "likely": likely.sum(),
        # No history can tell no effect from a tiny one, so an exact zero is half a gain.
        "positive": np.heaviside(true[likely], 0.5).sum(),
        "claimed": impact.total.claimed,
        "delivered": impact.total.delivered.mean,
        "true": delivered.sum(),
        **{f"year {y}": t.delivered.covers(delivered[years == y].sum()) for y, t in impact.by_year.items()},
    }


def _one(world: World, rng: np.random.Generator) -> dict[str, float]:
    return _against_truth(*world(rng))


def _coverage(name: str, found: pd.DataFrame) -> Iterator[Check]:
    mean = found.astype(float).mean()
    yield Check.share(name, "interval covers the total", mean["total"], 0.8 if name == "Hidden reason" else 0.9)
    yield Check.share(name, "intervals cover single effects", mean["single"], 0.92)
    if found["true"].any():
        yield Check.share(name, "positive, of those given 70% to 90%", mean["positive"] / mean["likely"], 0.7)
    totals = ", ".join(f"{mean[key]:.3g}" for key in ("claimed", "delivered", "true"))
    yield Check(name, "mean total: claimed, estimated, true", totals)
    yield Check(name, "withheld; not converged", f"{mean['withheld']:.1%}; {1 - mean['converged']:.1%}")


def one_metric() -> Iterator[Check]:
    for name, world in SCENARIOS.items():
        found = repeat(name, partial(_one, world), HISTORIES)
        yield from _coverage(name, found)
        if name == "Drying up":
            years = found.filter(like="year").astype(float)
            years.loc[found["withheld"] == 1] = 0.0
            for year, covered in years.mean().sort_index().items():
                yield Check.share(name, f"interval covers the total of {year}", covered, 0.9)
        if name == "Errors too small, no effect":
            yield Check.share(name, "a gain is claimed", found["claims"].mean(), high=0.05)


def _ten_null_metrics(rng: np.random.Generator) -> tuple[Analysis, pd.DataFrame]:
    """The team ships on a metric whose noise, like all the others', correlates with the goal's by 0.6."""
    count, names = 200, [f"m{k}" for k in range(10)]
    z = math.sqrt(0.6) * rng.standard_normal((count, 1)) + math.sqrt(0.4) * rng.standard_normal((count, 10))
    se, ids = rng.lognormal(0, 0.5, (count, 1)), [f"e{k}" for k in range(count)]
    rows = pd.DataFrame({"experiment": ids, "shipped": z[:, 1] > 1.96})
    rows = pd.concat(rows.assign(metric=m, effect=z[:, k] * se[:, 0], se=se[:, 0]) for k, m in enumerate(names))
    return abtails.analyse(rows, goal="m0"), pd.DataFrame(0.0, pd.MultiIndex.from_product([ids, [""]]), names)


def _claims(world: World, rng: np.random.Generator) -> dict[str, float]:
    analysis, truth = world(rng)
    release = analysis.release
    return _against_truth(analysis, truth) | {"switch": not isinstance(release, Withheld) and release.verdict in SWITCH}


def pure_noise() -> Iterator[Check]:
    proxy = {"name": "proxy", "location": 0, "scale": 0, "se": 0.011, "true_corr": 0, "noise_corr": 0.8}
    worlds: dict[str, tuple[World, int, float]] = {
        "One metric, 30 experiments": (partial(analysed, recipe(30, _NOTHING)), NOISE_HISTORIES, 0.05),
        "One metric, 300 experiments": (partial(analysed, recipe(300, _NOTHING)), NOISE_HISTORIES, 0.05),
        "Two metrics, 100 experiments of four variants": (
            partial(analysed, recipe(100, _NOTHING, variants=4, proxy=proxy)),
            100,
            0.05,
        ),
        "Ten metrics, 200 experiments": (_ten_null_metrics, 100, 0.05),
        "Skewed metric, split 10:90": (partial(pitfall, "unequal_split"), 100, 0.07),
        "Skewed metric, split 90:10": (partial(pitfall, "unequal_split", control=90_000, treated=10_000), 100, 0.07),
    }
    for name, (world, count, most) in worlds.items():
        found = repeat(name, partial(_claims, world), count).astype(float).mean()
        yield Check.share(name, "a gain is claimed", found["claims"], high=most)
        yield Check.share(name, "a switch of rule is advised", found["switch"], high=most)
        yield Check.share(name, "interval covers the total", found["total"], 0.9)


def _paper_errors(size: int, rng: np.random.Generator) -> dict[str, float]:
    pairs, (_, true) = paper.WORLD.corpus(size, rng)
    sides = {"proxy": (pairs.proxy, pairs.proxy_se), "goal": (pairs.goal, pairs.goal_se)}
    ids = [f"e{k:04}" for k in range(size)]
    rows = pd.concat(
        pd.DataFrame({"experiment": ids, "metric": m, "effect": y, "se": se}) for m, (y, se) in sides.items()
    )
    analysis = abtails.analyse(
        rows, goal="goal", proxy="proxy", noise_correlation=0.9, complete_export=True, effects_are="difference"
    )
    theirs = paper.ESTIMATOR.goal_posterior(pairs, rng)[0]
    return {"ours": np.mean((analysis.posterior.mean[:, 0] - true) ** 2), "theirs": np.mean((theirs - true) ** 2)}


def second_paper() -> Iterator[Check]:
    for size, count in (20, 400), (300, 50):
        name = f"The second paper's world, {size} experiments"
        ours, theirs = repeat(name, partial(_paper_errors, size), count).dropna().mean()
        measured = f"{ours / theirs:.3f} ({ours:.4f} against {theirs:.4f})"
        yield Check(name, "squared error, over the paper's model's", measured, "≤ 1.1", bool(ours <= 1.1 * theirs))


def _covers_other_totals(analysis: Analysis, truth: pd.DataFrame) -> float:
    """The share of the other metrics whose total is covered. One that has no total is not."""
    comparisons, true = analysis.comparisons.on(truth.columns), company_wide(truth, analysis.comparisons)
    counted = np.isfinite(comparisons.effect) & analysis.launches.launched[:, None]
    true_totals = (true * counted).sum().drop(analysis.goal)
    found = analysis.impact.metrics
    return np.mean([metric in found and found[metric].total.delivered.covers(x) for metric, x in true_totals.items()])


def _covers_area_totals(analysis: Analysis, truth: pd.DataFrame) -> float:
    counted = analysis.launches.launched
    true = company_wide(truth, analysis.comparisons)[analysis.goal][counted]
    true = true.groupby(analysis.comparisons.about["area"]).sum()
    return np.mean([total.delivered.covers(true[area]) for area, total in analysis.impact.by_area.items()])


def measures(_company: Company, analysis: Analysis, truth: pd.DataFrame, _rng: np.random.Generator) -> dict[str, float]:
    found = _against_truth(analysis, truth)
    if found["withheld"]:
        return found | {
            "error": math.nan,
            "error alone": math.nan,
            "other totals": 0.0,
            "area totals": 0.0,
            "trend": 0.0,
        }
    comparisons = analysis.comparisons
    seen = np.isfinite(comparisons.effect[:, 0])
    effect, se = comparisons.effect[seen, 0], comparisons.se[seen, 0]
    true = aligned(truth, comparisons)[analysis.goal][seen]
    alone = abtails.fit_tails(effect, se)
    shrunk = abtails.posterior(effect, se, alone.prior).mean if alone.prior else alone.location
    return found | {
        "error": np.mean((analysis.posterior.mean[seen, 0] - true) ** 2),
        "error alone": np.mean((shrunk - true) ** 2),
        "other totals": _covers_other_totals(analysis, truth),
        "area totals": _covers_area_totals(analysis, truth),
        "trend": analysis.teams.trend not in ("steady", "borderline"),
    }


def checks(company: Company, found: pd.DataFrame) -> Iterator[Check]:
    name, mean = company.name, found.mean(skipna=False)
    yield from _coverage(name, found)
    worst_first = np.sort(found["single"])
    yield Check.share(name, "single effects covered, in 19 histories of 20", worst_first[len(found) // 20], 0.85)
    yield Check.share(name, "single effects covered, in the worst history", worst_first[0])
    yield Check.share(name, "intervals cover the other metrics' totals", mean["other totals"], 0.9)
    yield Check.share(name, "intervals cover each area's total", mean["area totals"], 0.9)
    yield Check.share(name, "ideas are said to change with the date", mean["trend"])
    figure = "squared error of the goal, over the goal-only fit's"
    yield Check.ratio(name, figure, mean["error"], mean["error alone"], high=0.65 if name == SHOP.name else math.inf)
