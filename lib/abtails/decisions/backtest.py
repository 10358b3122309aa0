"""Checking a rule on the real history, without trusting the model's account of the effects.

Draw `e` from the noise's own distribution. Then `y + √τ·e` and `y − e/√τ` are independent given the true effect, as
if the test's traffic had been split four to one. A rule decides on the first, with a model fitted on other
experiments, and is paid in the second, which is unbiased whatever was decided.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Estimate, Floats, cluster_sums
from abtails.decisions.release import Pace, Release
from abtails.errors import Withheld
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel
from abtails.papers.pairs import SIGNIFICANT_Z

TAU, FOLDS = 0.25, 3
MIN_EXPERIMENTS = 20
_DECISIONS, _DRAWS = 60_000, 8
# The chance that an honest history of ideas with no effect is taken for one with too little noise.
_TOO_QUIET = 1e-4


@dataclass(frozen=True)
class Replayed:
    """A rule's launches and its gain on the goal, less the cost of shipping, at the history's `Pace`."""

    launches: float
    gain: Estimate


@dataclass(frozen=True)
class Backtest:
    """The model's rule and today's, replayed on each idea's first experiment, if its goal is in.

    Attributes:
        verdict: `confirms` or `contradicts` if the model's rule clearly leads or trails today's; otherwise `unclear`.
        gain: The gain of the model's rule, and `lead` its paired lead over the simple rule that explains today's.
        rules: Gazvoda and Katsimerou's four, each variant on its own, as far as the metrics allow.
        shipped: For each comparison replayed, the share of the splits in which the model's rule shipped it.
        learnt_noise: Whether the splits rest on a noise correlation that was learnt, not measured.
        converged: Whether every fold's fit did.
    """

    verdict: Literal["confirms", "unclear", "contradicts"]
    comparisons: int
    splits: int
    pace: Pace
    gain: Estimate
    lead: Estimate
    rules: dict[str, Replayed]
    shipped: Floats
    learnt_noise: bool
    converged: bool


def backtest(
    comparisons: Comparisons,
    fit: Callable[[Comparisons], EffectModel],
    release: Release,
    noise: Floats,
    *,
    proxy: str | None,
    learnt_noise: bool,
    rng: np.random.Generator,
) -> Backtest | Withheld:
    """`comparisons` have the goal first, and `noise` is the covariance of their z-scores' noise."""
    if _quieter_than_noise(comparisons, noise[0, 0]):
        return Withheld(
            "The goal's results scatter less than their standard errors say that noise alone would, so a replay "
            "would understate every rule's gain.",
            "Check the standard errors.",
        )
    rule, has_goal = replace(release.rule, threshold=None), np.isfinite(comparisons.effect[:, 0])
    idea, experiment = comparisons.idea, comparisons.experiment
    fold = rng.permutation(idea.max() + 1)[idea[np.unique(experiment, return_index=True)[1]]][experiment] % FOLDS
    # An idea is paid once, in its first experiment: whether it was run again depended on how that went.
    about = comparisons.about.assign(number=experiment, idea=idea).sort_values("date", kind="stable")
    has_goal &= experiment == about.groupby("idea")["number"].transform("first").sort_index().to_numpy()
    splits, parts, converged = 2 * int(np.clip(_DECISIONS / has_goal.sum() / 2, 4, 50)), [], True
    for k in np.unique(fold[has_goal]):
        model, at = fit(comparisons[fold != k]), np.flatnonzero(has_goal & (fold == k))
        seen, paid = _split(comparisons[at], noise, splits, rng)
        full = rule.outlook(model, seen, _DRAWS)
        outlook = full if release.waits_for_goal else rule.outlook(model, seen.knowing(release.known), _DRAWS)
        ships = {
            "model": rule.ships(seen, outlook),
            "today": release.today_rule.ships(seen),
            **({"proxy_significant": seen.on([proxy]).z[:, 0] > SIGNIFICANT_Z} if proxy else {}),
            "goal_significant": seen.z[:, 0] > SIGNIFICANT_Z,
            "posterior_95": full.prob_positive >= 0.95,
            "posterior_mean": full.mean > 0,
        }
        worths: dict[str, float | Floats] = {"shipped": 1.0, "gain": paid - rule.bar}
        means = {
            (what, name): (x * w).reshape(splits, -1).mean(axis=0)
            for name, x in ships.items()
            for what, w in worths.items()
        }
        parts.append(pd.DataFrame(means, index=at))
        converged &= model.converged
    found, replayed = pd.concat(parts).sort_index(), comparisons[has_goal]
    per = release.pace.experiments / replayed.about["experiment"].nunique()

    def total(gain: pd.Series, shipped: pd.Series) -> Estimate:
        each = cluster_sums(gain.to_numpy(), replayed.idea)
        # Where few results are shipped, their scatter can miss the noise that they are known to have.
        variance = max(each.size * each.var(), noise[0, 0] * shipped.abs().to_numpy() @ replayed.se[:, 0] ** 2)
        return Estimate.from_error(per * each.sum(), per * math.sqrt(variance))

    gain, shipped = found["gain"], found["shipped"]
    lead = total(gain["model"] - gain["today"], shipped["model"] - shipped["today"])
    return Backtest(
        verdict=("unclear", "confirms", "contradicts")[lead.sign],
        comparisons=len(replayed),
        splits=splits,
        pace=release.pace,
        gain=total(gain["model"], shipped["model"]),
        lead=lead,
        rules={name: Replayed(per * shipped[name].sum(), total(gain[name], shipped[name])) for name in list(ships)[2:]},
        shipped=shipped["model"].to_numpy(),
        learnt_noise=learnt_noise,
        converged=converged,
    )


def _quieter_than_noise(comparisons: Comparisons, variance: float) -> bool:
    """The two parts are independent only if the results have the noise that they state. With less, they are opposed."""
    z = comparisons.z[:, 0]
    has_goal = np.isfinite(z)
    ideas = np.unique(comparisons.idea[has_goal]).size
    return bool(special.chdtr(ideas, ideas * np.mean(z[has_goal] ** 2) / variance) < _TOO_QUIET)


def _split(own: Comparisons, noise: Floats, splits: int, rng: np.random.Generator) -> tuple[Comparisons, Floats]:
    """Copies of the comparisons to decide on, one after another, and the goal that each is paid in."""
    root, share = np.linalg.cholesky(noise + 1e-6 * np.eye(len(noise))), own.about[["control_share"]].to_numpy()
    control, treatment = rng.standard_normal((2, splits // 2, *own.effect.shape)) @ root.T
    e = (np.sqrt(share) * control[:, own.experiment] + np.sqrt(1 - share) * treatment) * own.se
    e = np.concatenate([e, -e]).reshape(-1, len(noise))
    copies = own[np.tile(np.arange(len(own)), splits)]
    # Each copy is an experiment of its own, and is decided with no knowledge of reruns.
    experiment = (own.experiment + len(own) * np.arange(splits)[:, None]).ravel()
    seen = replace(
        copies,
        effect=copies.effect + math.sqrt(TAU) * e,
        se=copies.se * math.sqrt(1 + TAU),
        about=copies.about.assign(experiment=experiment, idea=""),
    )
    return seen, copies.effect[:, 0] - e[:, 0] / math.sqrt(TAU)
