"""Company-wide totals, with reach and with a holdback; teams' own rules; and non-inferiority tests."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

import abtails
from abtails import Analysis, Comparisons, Estimate, Withheld
from validation.checks import Check
from validation.companies import BUSY_TRAVEL, DRAWS, HISTORIES, KEY, SHOP, Company, aligned, company_wide, future
from validation.histories import repeat
from validation.worlds import company as shop

_HELD_BACK = 2025
_FADED = 0.25


def _delivered(analysis: Analysis, truth: pd.DataFrame) -> pd.Series:
    """Each year's true company-wide total."""
    true = company_wide(truth, analysis.comparisons)[analysis.goal] * (
        analysis.launches.launched & analysis.comparisons.settled
    )
    return true.groupby(analysis.comparisons.about["date"].dt.year.astype(str)).sum()


@cache
def _fresh_refactors(name: str) -> tuple[Comparisons, pd.DataFrame]:
    fresh, truth = future(name)
    refactors = fresh.comparisons[fresh.comparisons.non_inferiority]
    return refactors, aligned(truth, refactors)


def _refactors(company: Company, analysis: Analysis) -> dict[str, float]:
    """A harmless one does nothing to the goal, and keeps within every guardrail's tolerance."""
    refactors, true = _fresh_refactors(company.name)
    rule, goal = analysis.applied_rule, true[analysis.goal]
    ships = rule.ships(refactors, rule.posterior(analysis.model, refactors, draws=DRAWS))
    early = refactors.knowing([metric for metric in refactors.metrics if metric != analysis.goal])
    ships_early = rule.ships(early, rule.posterior(analysis.model, early, draws=DRAWS))
    safe = np.all([true[metric] >= -harm for metric, harm in rule.guardrails.items()], axis=0)
    return {
        "harmless": ships[(goal == 0) & safe].mean(),
        "no effect on the goal": ships[goal == 0].mean(),
        "harmful": ships[goal < -rule.margin].mean(),
        "harmful, with no goal": ships_early[goal < -rule.margin].mean(),
    }


def measures(company: Company, analysis: Analysis, truth: pd.DataFrame, _rng: np.random.Generator) -> dict[str, float]:
    if isinstance(impact := analysis.impact, Withheld):
        return {"total": 0.0, "years": 0.0, "agreement": 0.0}
    true, comparisons = _delivered(analysis, truth), analysis.comparisons
    effects, launched = company_wide(truth, comparisons)[analysis.goal], analysis.launches.launched
    everything = effects[comparisons.settled].groupby(comparisons.about["experiment"]).mean().sum()
    found = {
        "total": impact.total.delivered.covers(true.sum()),
        "years": np.mean([total.delivered.covers(true[year]) for year, total in impact.by_year.items()]),
        "testing": impact.testing.covers(true.sum() - everything),
        "refactors": impact.non_inferiority.delivered.covers(effects[launched & comparisons.non_inferiority].sum()),
        "claimed": impact.total.claimed,
        "estimated": impact.total.delivered.mean,
        "true": true.sum(),
        "agreement": analysis.practice.agreement,
    }
    return found | (_refactors(company, analysis) if company.name == BUSY_TRAVEL.name else {})


def checks(company: Company, found: pd.DataFrame) -> Iterator[Check]:
    name, mean = company.name, found.mean(skipna=False)
    yield Check.share(name, "interval covers the company-wide total", mean["total"], 0.9)
    yield Check.share(name, "intervals cover each year's", mean["years"], 0.9)
    yield Check.share(name, "interval covers what testing was worth", mean["testing"], 0.9)
    yield Check.share(name, "interval covers what refactors cost", mean["refactors"], 0.9)
    totals = ", ".join(f"{mean[key]:.3g}" for key in ("claimed", "estimated", "true"))
    yield Check(name, "mean total: claimed, estimated, true", totals)
    yield Check.share(name, "today's rules agree with the record", mean["agreement"], 0.85)
    yield Check.share(name, "the same in the worst history", found["agreement"].min())
    if name == BUSY_TRAVEL.name:
        yield Check.share(name, "harmless refactors ship", mean["harmless"], 0.85)
        yield Check.share(name, "the same, with those that harm only a guardrail", mean["no effect on the goal"])
        yield Check.share(name, "refactors whose harm passes the margin ship", mean["harmful"], high=0.3)
        yield Check.share(name, "the same before the goal is in", mean["harmful, with no goal"])


def _width(estimate: Estimate) -> float:
    return estimate.upper - estimate.lower


def _held_back(rng: np.random.Generator) -> dict[str, float]:
    """The shop with a holdback of one year; and again as if its launches had faded, which the tests cannot show."""
    seed, year, metrics = int(rng.integers(2**63)), str(_HELD_BACK), list(shop.SHOP.metrics)
    arms, truth = shop.simulate(shop.SHOP, seed)
    scope = {"from": f"{year}-01-01", "to": f"{year}-12-31", "held_back": "control"}
    settings = {**SHOP.settings, "holdbacks": {f"HOLDBACK-{year}": scope}}
    lasting, faded = (
        abtails.analyse(pd.concat([arms, shop.holdback(shop.SHOP, each, _HELD_BACK, seed)]), **settings)
        for each in (truth, truth.assign(**(_FADED * truth[metrics])))
    )
    if isinstance(lasting.impact, Withheld):
        return dict.fromkeys(["year", "total", "faded year", "faded total"], 0.0) | {"width": math.nan}
    vars(faded).update(model=lasting.model, posterior=lasting.posterior)  # The model never sees a holdback.
    true = _delivered(lasting, truth.set_index(KEY)[metrics])
    return {
        "year": lasting.impact.by_year[year].delivered.covers(true[year]),
        "total": lasting.impact.total.delivered.covers(true.sum()),
        "width": _width(lasting.impact.by_year[year].delivered),
        "width alone": _width(lasting.holdbacks[0].modelled.delivered),
        "total's width": _width(lasting.impact.total.delivered),
        "total's width alone": _width(lasting.impact.modelled.delivered),
        "disagree": lasting.holdbacks[0].verdict != "agrees",
        "faded year": faded.impact.by_year[year].delivered.covers(_FADED * true[year]),
        "faded total": faded.impact.total.delivered.covers(_FADED * true.sum()),
        "faded disagree": faded.holdbacks[0].verdict != "agrees",
    }


def holdbacks() -> Iterator[Check]:
    name = "The shop, with a holdback"
    mean = repeat(name, _held_back, HISTORIES).astype(float).mean(skipna=False)
    yield Check.share(name, "interval covers that year's total", mean["year"], 0.9)
    yield Check.ratio(name, "its width, over the model's alone", mean["width"], mean["width alone"], high=0.6)
    yield Check.share(name, "interval covers the total of all years", mean["total"], 0.9)
    yield Check.ratio(name, "its width, over the model's alone", mean["total's width"], mean["total's width alone"])
    yield Check.share(name, "the two are said to disagree", mean["disagree"], high=0.1)
    name = "The same, where three quarters of every effect fades"
    yield Check.share(name, "interval covers that year's total", mean["faded year"])
    yield Check.share(name, "interval covers the total of all years", mean["faded total"])
    yield Check.share(name, "the two are said to disagree", mean["faded disagree"])
