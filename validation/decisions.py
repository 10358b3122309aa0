"""The advice: intervals for delivered impact, the backtest's bias, and claims made on pure noise."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from abtails.audit.validity import trusted
from abtails.decisions import impact
from abtails.decisions.assessment import assess_proxy
from abtails.decisions.backtest import WIDENING, backtest
from abtails.decisions.rules import SIGNIFICANT_Z
from abtails.decisions.scoring import own_posteriors
from abtails.decisions.verdicts import shows_effects
from abtails.papers import tails
from abtails.papers.estimates import Estimates
from abtails.papers.noise import pair_up, pair_with_noise
from abtails.papers.prior import Prior
from abtails.papers.proxy import typical_sizes
from abtails.papers.shrinkage import Form, choose_form, fit_shrinkage
from abtails.parameters.model import Priors
from abtails.simulate.history import Metric, Recipe
from validation.checks import Check
from validation.histories import WIDE_FLUKES, audited_history, bing_like, recipe, repeat

HISTORIES = 200
_T3 = Prior(0.0, 0.02, 3.0)
_SKEWED = replace(_T3, loss_scale=0.04, loss_alpha=3.0)


def _delivered(recipe: Recipe, rng: np.random.Generator) -> dict[str, float]:
    rows = audited_history(recipe, rng).rows
    data = Estimates.from_rows(rows)
    prior = fit_shrinkage(data, choose_form(data, rng)[0], rng)
    launched = impact.launches(trusted(rows).join(own_posteriors(rows, {"goal": prior})), impact.shipping_record(rows))
    surprise = backtest(pair_up(trusted(rows), None, "goal"), prior.form, None, rng).launches("surprise")
    beliefs = [impact.Belief.from_goal(launched, each) for each in impact.plausible_priors(prior, data, rng)]
    total = impact.Delivery(launched, beliefs).total().allowing_for(surprise)
    truth = launched["true_effect"].sum()
    return {
        "covers": total.delivered.covers(truth),
        "above": total.delivered.lower > truth,
        "plain": prior.form == Form(),
    }


def delivered_impact() -> Iterator[Check]:
    scenarios = {
        "α = 3, 400 experiments": (recipe(400, _T3), 0.9),
        "α = 3, 60 experiments": (recipe(60, _T3), 0.9),
        "Bing-like, 1,505 experiments": (bing_like(1505), 0.9),
        "Four variants to a control, 400 rows": (recipe(100, _T3, variants=4), 0.9),
        "α = 3, 5% wide flukes, 1,000 experiments": (recipe(1000, _T3, fluke_share=0.05, fluke=WIDE_FLUKES), 0.85),
        "Losses twice the size of gains, 400 experiments": (recipe(400, _SKEWED), 0.85),
    }
    for name, (each, least) in scenarios.items():
        found = repeat(name, partial(_delivered, each), HISTORIES).mean()
        yield Check.share(name, "interval covers the total", found["covers"], least)
        yield Check.share(name, "plain Student-t chosen", found["plain"])
    name, lopsided = "Fat losses, thin gains, 400 experiments", Prior(0.0, 0.005, np.inf, 0.02, 1.5)
    found = repeat(name, partial(_delivered, recipe(400, lopsided)), HISTORIES).mean()
    yield Check.share(name, "interval wholly above the total", found["above"], high=0.1)


def _backtest_errors(recipe: Recipe, null_share: float, rng: np.random.Generator) -> dict[str, float]:
    """For each rule: the backtest's gain less the true effect of what it released, and whether its interval holds."""
    rows = audited_history(recipe, rng).rows
    nothing = rows["true_effect"] * (rng.random(len(rows)) < null_share)
    rows = rows.assign(effect=rows["effect"] - nothing, true_effect=rows["true_effect"] - nothing)
    paired = pair_with_noise(rows, "proxy", "goal", None) if recipe.proxy else pair_up(rows, None, "goal")
    replay = backtest(paired, Form(), Priors().in_units(*typical_sizes(paired.pairs)) if recipe.proxy else None, rng)
    true = paired.goal_rows["true_effect"].to_numpy()
    if recipe.variants > 1:  # The replay records releases by experiment, so only a rule with a formula is checked.
        released = {"goal_significant": special.ndtr(true / paired.pairs.goal_se / WIDENING - SIGNIFICANT_Z)}
    else:
        basis = "joint" if replay.use_proxy else "alone"
        released = {rule: replay.totals[f"released {rule} {basis}"].sort_index().to_numpy() for rule in replay.rules}
    out = {}
    for rule, share in released.items():
        truth, gain = float(np.mean(share * true)), replay.gain(rule)
        out |= {f"error {rule}": gain.mean - truth, f"covers {rule}": gain.covers(truth)}
    return out


def backtest_bias() -> Iterator[Check]:
    proxy = {"proxy": Metric("proxy", _T3, 0.011), "true_corr": 0.6, "noise_corr": 0.5}
    scenarios = {
        "Student-t, 200 experiments": (recipe(200, _T3), 0.0),
        "Student-t, 30 experiments": (recipe(30, _T3), 0.0),
        "80% null, losses twice gains": (recipe(200, _SKEWED), 0.8),
        "Four variants to a control": (recipe(50, _T3, variants=4), 0.0),
        "With a proxy": (recipe(100, _T3, **proxy), 0.0),
    }
    for name, (each, null_share) in scenarios.items():
        found = repeat(name, partial(_backtest_errors, each, null_share), 500)
        errors = found.filter(like="error")
        worst = (errors.mean() / errors.sem()).abs().max()
        yield Check(name, "largest bias of a rule, in standard errors", f"{worst:.1f}", "≤ 4", bool(worst <= 4))
        yield Check.share(name, "lowest coverage of a rule's gain", found.filter(like="covers").mean().min())


def _claims(recipe: Recipe, rng: np.random.Generator) -> dict[str, float]:
    """Every gain that a summary can claim needs `shows_effects`, so counting that counts them all."""
    rows: pd.DataFrame = audited_history(recipe, rng).rows
    data = {metric: Estimates.from_rows(rows[rows["metric"] == metric]) for metric in ("proxy", "goal")}
    proxy, goal = (tails.fit(each) for each in data.values())
    good_proxy = False
    if "no_signal" not in (proxy.status, goal.status):
        paired = pair_with_noise(rows, "proxy", "goal", None)
        priors = Priors().in_units(*typical_sizes(paired.pairs))
        found = assess_proxy(paired, priors, (proxy, goal), Form(), engine="importance", noise_range=[], rng=rng)
        good_proxy = found.verdict in ("tracks", "weak")
    return {"claims": shows_effects(data["goal"], goal) or good_proxy}


def pure_noise() -> Iterator[Check]:
    nothing = Prior(0.0, 0.0, math.inf)
    for experiments, variants in (30, 1), (300, 1), (100, 4):
        name = f"{experiments} experiments" + " of four variants" * (variants > 1)
        each = recipe(experiments, nothing, variants=variants, proxy=Metric("proxy", nothing, 0.011), noise_corr=0.8)
        claims = repeat(name, partial(_claims, each), 1000)["claims"].mean()
        yield Check.share(name, "a gain or a good proxy may be claimed", claims, high=0.05)
