"""The model's rule, within which any other rule is applied."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from abtails.arrays import Flags, Floats
from abtails.decisions.rules import GoalPosterior, Rule, StoredRule, Threshold, Words
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel
from abtails.model.mixture import log_normal

BREACHES, MOST_RISK = 0.035, 0.4
"""The share of a rule's launches that may be expected to break a guardrail, and the most risk that any one may run.
The smallest gain may run that share, split among the guardrails, and a larger one more: so risk is spent where it pays.
"""
_LARGE_GAINS = np.geomspace(1, 64, 25)
STRONG_EVIDENCE = 0.8
"""The chance of a gain that it takes to ship against clear harm to another metric."""
MARGIN_RISK = 0.1
"""A non-inferiority test ships if the chance that its harm to the goal passes the margin is under this."""
_DO_NOTHING = 2 / 3


def usual_margin(comparisons: Comparisons) -> float:
    """The goal's median standard error, in the non-inferiority tests if any measured it, to two digits."""
    se = comparisons.se[:, 0]
    measured = np.isfinite(se)
    own = measured & comparisons.non_inferiority
    return float(f"{np.median(se[own if own.any() else measured]):.2g}")


def chance_past_margin(effect: Floats, se: Floats, margin: float) -> Floats:
    """From a result alone, if most changes do nothing, and the rest are normal with the margin as their spread."""
    shrink = margin**2 / (margin**2 + se**2)
    evidence = log_normal(effect, margin**2 + se**2) - log_normal(effect, se**2)
    some_effect = special.expit(evidence - special.logit(_DO_NOTHING))
    return np.asarray(some_effect * special.ndtr((-margin - shrink * effect) / (se * np.sqrt(shrink))))


@dataclass(frozen=True)
class Policy(Rule):
    """The model's rule: ship the variant with the best likely effect on the goal, among those above `bar` that meet
    the guardrails. Any other rule is applied within one of these, and so is held to the guardrails too.

    Attributes:
        bar: What the likely effect, times its reach, must beat. At best it is the cost of shipping.
        guardrails: The true harm that is tolerated on each.
        threshold: Another rule that a variant must pass, such as today's. With one, a `bar` of 0 is not applied.
        large: By how much a likely effect must beat the bar to be allowed the most risk.
        risk: The least and the most risk that is allowed on a guardrail.
        evidence: The chance of a gain that it takes to ship against clear harm, where there is no `threshold`.
        margin: The harm to the goal that a non-inferiority test may do. Such a test answers only to this and the
            guardrails, though it waits for the goal if it is `unvouched`. With None, it is judged as any other.
        leeway: The risk that is allowed on a guardrail for any gain, where the `threshold` is today's rule.
    """

    goal: str
    bar: float
    guardrails: dict[str, float]
    threshold: StoredRule | None = None
    large: float = math.inf
    risk: tuple[float, float] = (0.1, 0.3)
    evidence: float = 0.0
    margin: float | None = None
    leeway: float = 0.0

    name = "model"
    title = "The model's rule"

    def posterior(self, model: EffectModel, comparisons: Comparisons, draws: int | None = None) -> GoalPosterior:
        """On its goal and its guardrails. Fewer `draws` of the model's parameters give it roughly and quickly."""
        modelled = [metric for metric in (self.goal, *self.guardrails) if metric in model.metrics]
        mixtures, risk = model.mixtures(comparisons, modelled, draws), {}
        for metric, harm in self.guardrails.items():
            if metric in mixtures:
                risk[metric] = mixtures[metric].below(-harm)
            else:  # With no model of it, the result speaks for itself.
                own = comparisons.on([metric])
                risk[metric] = np.nan_to_num(special.ndtr((-harm - own.effect) / own.se)[:, 0])
        goal = mixtures[self.goal]
        others = [metric for metric in model.metrics if metric not in mixtures]
        pooled, past_margin = model.pooled(comparisons), np.full(len(comparisons), np.nan)
        harmed = pooled.on(others).z < special.ndtri(0.025 / max(len(others), 1))
        if self.margin and (at := comparisons.non_inferiority).any():
            # A history has too few harmful refactors to show how they look, so the goal's own result has a say too.
            own = pooled.on([self.goal])
            se = own.se[:, 0] * model.noise([self.goal]).item() ** 0.5
            alone = chance_past_margin(
                np.nan_to_num(own.effect[:, 0]), np.nan_to_num(se, nan=1e6 * self.margin), self.margin
            )
            past_margin[at] = np.fmax(goal.below(-self.margin), alone)[at]
        return GoalPosterior(
            mean=goal.mean,
            prob_positive=goal.above(0.0),
            risk=risk,
            harmed=dict(zip(others, harmed.T, strict=True)),
            reach=comparisons.reach,
            prob_harm=goal.below(0.0),
            past_margin=past_margin,
        )

    def cost(self, comparisons: Comparisons) -> Floats:
        """What shipping each costs, as an effect on those reached. A non-inferiority test's change is wanted for other
        reasons, which pay for its shipping."""
        return np.asarray(self.bar / comparisons.reach * ~comparisons.non_inferiority)

    def surplus(self, posterior: GoalPosterior) -> Floats:
        """By how much the likely effect on those reached beats the bar, which is company-wide."""
        return posterior.mean - self.bar / posterior.reach

    def suited_to(self, comparisons: Comparisons, posterior: GoalPosterior) -> Self:
        """With the loosest limits under which its launches among these comparisons keep to `BREACHES`."""
        least = BREACHES / max(len(posterior.risk), 1)
        evidence = STRONG_EVIDENCE if posterior.harmed else 0.0
        tightest = replace(self, large=math.inf, risk=(least, MOST_RISK), evidence=evidence)
        surplus = self.surplus(posterior)
        gains = surplus[(surplus > 0) & ~posterior.non_inferiority]
        safe = np.prod([np.ones(posterior.mean.size), *(1 - risk for risk in posterior.risk.values())], axis=0)
        for large in _LARGE_GAINS * gains.mean() if gains.size else []:
            suited = replace(tightest, large=float(large))
            ships = suited.ships(comparisons, posterior)
            if (1 - safe[ships]).sum() <= BREACHES * ships.sum():
                return suited
        return tightest

    def allowed_risk(self, posterior: GoalPosterior) -> Floats:
        by_gain = np.interp(self.surplus(posterior) / self.large, (0, 1), self.risk)
        as_today = isinstance(self.threshold, Threshold) & ~posterior.non_inferiority
        return np.asarray(np.maximum(by_gain, self.leeway * as_today))

    def meets_guardrails(self, posterior: GoalPosterior) -> Flags:
        worst_risk = np.max([np.zeros(posterior.mean.size), *posterior.risk.values()], axis=0)
        return np.asarray(worst_risk < self.allowed_risk(posterior))

    def doubtful_trade(self, posterior: GoalPosterior) -> Flags:
        """Whether it clearly harms another metric, with no strong evidence that this pays."""
        return posterior.harms_another & (posterior.prob_positive < self.evidence)

    def unvouched(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        """Whether it clearly harms another metric, with no result on the goal to show that this does not matter."""
        return posterior.harms_another & np.isnan(comparisons.z_on(self.goal))

    def beats_bar(self, posterior: GoalPosterior) -> Flags:
        waived = self.threshold is not None and self.bar == 0
        return (self.surplus(posterior) > 0) | waived

    def passes(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        wanted = self.threshold.passes(comparisons, posterior) if self.threshold else ~self.doubtful_trade(posterior)
        harmless = np.less(posterior.past_margin, MARGIN_RISK) & ~self.unvouched(comparisons, posterior)
        good_enough = np.where(posterior.non_inferiority, harmless, wanted & self.beats_bar(posterior))
        return np.asarray(good_enough & self.meets_guardrails(posterior))

    def merit(self, comparisons: Comparisons, posterior: GoalPosterior) -> Floats:
        return self.threshold.merit(comparisons, posterior) if self.threshold else posterior.mean

    def in_words(self, words: Words) -> str:
        """The model's own part. The `threshold` has words of its own."""
        bar = f"above the cost of shipping, {words.effect(self.bar)}" if self.bar else "positive"
        said = f"the best variant when its likely effect on {words.goal} is {bar}"
        if not self.guardrails:
            return said
        return f"{said}{',' if self.bar else ''} and the guardrails are met"
