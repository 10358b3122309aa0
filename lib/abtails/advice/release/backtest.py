"""Checking a rule on the real history, without trusting the model's estimates of the effects.

Each result is `split` as if the test's traffic had been divided four to one. A rule decides on the first part, with a
model fitted on other experiments, and is paid in the second, which is unbiased whatever was decided.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.advice.checks.folds import Folds, in_first_experiment, split
from abtails.advice.release.choice import Release
from abtails.advice.release.policy import Policy
from abtails.advice.release.practice import primary_columns
from abtails.advice.release.rules import Rule, Threshold
from abtails.advice.release.valuation import Pace, Valuation
from abtails.arrays import Estimate, Floats, cluster_sums
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.effects.comparisons import Comparisons

TAU = 0.25
_DECISIONS, _DRAWS = 24_000, 12
# The chance that an honest history of ideas with no effect is taken for one with too little noise.
_TOO_QUIET = 1e-4


@dataclass(frozen=True)
class Replayed:
    """A rule's launches and its gain on the goal, less the cost of shipping, on the history's own ideas."""

    launches: float
    gain: Estimate


@dataclass(frozen=True, repr=False)
class Backtest(Displayed):
    """The model's rule and today's, replayed on each idea's first experiment, if its goal is in.

    Attributes:
        verdict: `confirms` or `contradicts` if the model's rule clearly leads or trails today's; otherwise `unclear`.
        gain: The gain of the model's rule, and `lead` its paired lead over the simple rule that explains today's.
        rules: Those that `Release` lists, by name, such as Gazvoda and Katsimerou's four.
        shipped: For each comparison replayed, the share of the splits in which the model's rule shipped it.
    """

    verdict: Literal["confirms", "unclear", "contradicts"]
    comparisons: int
    splits: int
    pace: Pace
    gain: Estimate
    lead: Estimate
    rules: dict[str, Replayed]
    shipped: Floats


def backtest(
    value: Valuation,
    release: Release,
    folds: Folds,
    rng: np.random.Generator,
) -> Backtest | Withheld:
    """Replay every rule on the comparisons that were valued."""
    policy, listed = release.model_rule, [rule for rule, _ in release.listed]
    rules: list[Rule] = [policy, release.today_rule, *listed]
    read = [metric for rule in rules for metric in rule.metrics]
    primaries = primary_columns(value.comparisons)
    metrics = list(dict.fromkeys([*value.model.blocks[0].speaks_for, *policy.guardrails, *read, *primaries]))
    comparisons, noise = value.comparisons.on(metrics), value.model.noise(metrics)
    if _quieter_than_noise(comparisons, noise[0, 0]):
        return Withheld(
            "The goal's results scatter less than their standard errors say that noise alone would, so a replay "
            "would understate every rule's gain.",
            "Check the standard errors.",
        )
    counted = np.isfinite(comparisons.effect[:, 0]) & in_first_experiment(comparisons)
    splits = 2 * int(np.clip(_DECISIONS / counted.sum() / 2, 4, 50))
    parts = []
    for k in np.unique(folds.fold[counted]):
        model, at = folds.models[k], np.flatnonzero(counted & (folds.fold == k))
        seen, paid = split(comparisons[at], noise, TAU, splits, rng, model.weighted_goal)
        after = posterior = policy.posterior(model, seen.knowing(release.known), _DRAWS)
        if not release.waits_for_goal:  # The textbook rules read the goal, and no guardrail.
            after = replace(policy, guardrails={}).estimates(model, seen, _DRAWS)
        payment, means = value.reach[at] * (paid.reshape(splits, -1) - value.cost[at]), {}
        for rule in rules:
            ships = rule.ships(seen, after if rule.textbook else posterior)
            means["shipped", rule.name] = ships.reshape(splits, -1).mean(axis=0)
            means["gain", rule.name] = (ships.reshape(splits, -1) * payment).mean(axis=0)
        parts.append(pd.DataFrame(means, index=at))
    found, replayed = pd.concat(parts).sort_index(), comparisons[counted]
    per = release.pace.experiments / replayed.about["experiment"].nunique()

    def total(gain: pd.Series, shipped: pd.Series) -> Estimate:
        each = cluster_sums(gain.to_numpy(), replayed.idea)
        # Where few results are shipped, their scatter can miss the noise that they are known to have.
        errors = value.reach[counted] * replayed.se[:, 0]
        variance = max(each.size * each.var(), noise[0, 0] * shipped.abs().to_numpy() @ errors**2)
        return Estimate.from_error(per * each.sum(), per * math.sqrt(variance))

    gain, shipped = found["gain"], found["shipped"]
    ours, theirs = Policy.name, Threshold.name
    lead = total(gain[ours] - gain[theirs], shipped[ours] - shipped[theirs])
    each_rule = {name: Replayed(per * shipped[name].sum(), total(gain[name], shipped[name])) for name in gain.columns}
    return Backtest(
        verdict=("unclear", "confirms", "contradicts")[lead.sign],
        comparisons=len(replayed),
        splits=splits,
        pace=release.pace,
        gain=each_rule[ours].gain,
        lead=lead,
        rules={rule.name: each_rule[rule.name] for rule in listed},
        shipped=shipped[ours].to_numpy(),
    )


def _quieter_than_noise(comparisons: Comparisons, variance: float) -> bool:
    """The two parts are independent only if the results have the noise that they state. With less, they are opposed."""
    z = comparisons.z[:, 0]
    has_goal = np.isfinite(z)
    ideas = np.unique(comparisons.idea[has_goal]).size
    return bool(special.chdtr(ideas, ideas * np.mean(z[has_goal] ** 2) / variance) < _TOO_QUIET)
