"""The model's rule, within which any other rule is applied."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from abtails.advice.release.milder import Milder
from abtails.advice.release.rules import WIN_Z, GoalPosterior, Rule, StoredRule, Words
from abtails.arrays import Flags, Floats
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons
from abtails.estimators.effects.effects import EffectModel
from abtails.estimators.effects.mixture import log_normal

GAIN_KEPT = 0.95
"""The share of a history's expected gain that the default `least_gain` keeps."""
CLEARLY = 0.975
"""Harm is clear at this chance."""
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
    """The model's rule: ship the best variant if its expected gain is at least `least_gain`, unless it fails a
    guardrail. Any other rule is applied within one of these, and so is held to the guardrails too.

    Attributes:
        bar: The cost of shipping, which the expected gain times its reach must also beat.
        guardrails: The true harm that is tolerated on each.
        threshold: Another rule that a variant must pass, such as today's. With one, a bar of 0 is not applied.
        least_gain: The smallest expected effect on the goal that is worth shipping, for those reached.
        guardrail_risk: The largest chance of true harm past a tolerance at which a variant may ship.
        margin: The harm to the goal that a non-inferiority test may do. Such a test answers only to this and the
            guardrails, though it waits for the goal if it is `unvouched`. With None, it is judged as any other.
        units_known: False for a run of an earlier format whose tolerances may be in other units than its effects.
            Any significant harm to a guardrail is then a breach.
    """

    goal: str
    bar: float
    guardrails: dict[str, float]
    threshold: StoredRule | None = None
    least_gain: float = 0.0
    guardrail_risk: float = 1 / 3
    margin: float | None = None
    units_known: bool = True

    name = "model"
    title = "The model's rule"

    def posterior(
        self,
        model: EffectModel,
        comparisons: Comparisons,
        draws: int | None = None,
        *,
        measured: Comparisons | None = None,
    ) -> GoalPosterior:
        """What the rule needs to know. Fewer `draws` of the model's parameters give it roughly and quickly.

        `measured` has the results as a dashboard shows them, if `comparisons` are already pooled or projected.
        """
        pooled, shown = model.pooled(comparisons), comparisons if measured is None else measured
        # The weights already say how harm to a part of the goal trades against the rest.
        judged = {self.goal, *model.goal_parts, *self.guardrails}
        others = [metric for metric in model.metrics if metric not in judged]
        clear_harm = float(special.ndtri(0.025 / max(len(others), 1)))
        found = replace(
            self.estimates(model, pooled, draws),
            harmed={metric: pooled.z_on(metric) < clear_harm for metric in others},
            breached={metric: self.breach(pooled, metric) | self.breach(shown, metric) for metric in self.guardrails},
            flat=~(shown.z > 0).any(axis=1),
            goal_z=pooled.z_on(self.goal),
        )
        wanted = replace(self, threshold=None).holds_up(found)
        if self.threshold:
            wanted |= self.threshold.passes(pooled, found) & self.holds_up(found)
        mildest = dict.fromkeys(self.guardrails, 0.0) | dict.fromkeys(others, clear_harm)
        milder = Milder.of(pooled, wanted, mildest)
        if not milder.copies:
            return found
        return replace(found, milder=milder.at_worst(found, self.estimates(model, milder.copies, draws)))

    def estimates(self, model: EffectModel, pooled: Comparisons, draws: int | None) -> GoalPosterior:
        """The part of `posterior` that rests on the model.

        A guardrail is judged without the results on the goal and the pooled primary. A larger win there suggests a
        larger idea, and would otherwise make the same harm more believable.
        """
        guarded, own = [metric for metric in self.guardrails if metric in model.metrics], pooled.on([self.goal])
        hidden = [metric for metric in (*model.goal_parts, PRIMARY) if metric not in guarded]
        if guarded and np.isfinite(pooled.on(hidden).effect).any():
            without_goal = pooled.knowing([metric for metric in pooled.metrics if metric not in hidden])
            mixtures = model.mixtures(pooled, [self.goal], draws) | model.mixtures(without_goal, guarded, draws)
        else:
            mixtures = model.mixtures(pooled, [self.goal, *guarded], draws)
        goal, risk = mixtures[self.goal], {}
        for metric, harm in self.guardrails.items():
            if metric in mixtures:
                risk[metric] = mixtures[metric].below(-harm)
            else:  # With no model of it, the result speaks for itself.
                result = pooled.on([metric])
                risk[metric] = np.nan_to_num(special.ndtr((-harm - result.effect) / result.se)[:, 0])
        past_margin = np.full(len(pooled), np.nan)
        if self.margin and (at := pooled.non_inferiority).any():
            # A history has too few harmful refactors to show how they look, so the goal's own result has a say too.
            se = np.nan_to_num(own.se[:, 0] * model.noise([self.goal]).item() ** 0.5, nan=1e6 * self.margin)
            alone = chance_past_margin(np.nan_to_num(own.effect[:, 0]), se, self.margin)
            past_margin[at] = np.fmax(goal.below(-self.margin), alone)[at]
        return GoalPosterior(
            goal.mean,
            goal.above(0.0),
            risk,
            reach=pooled.reach,
            prob_harm=goal.below(0.0),
            past_margin=past_margin,
            sd=goal.sd,
        )

    def breach(self, comparisons: Comparisons, guardrail: str) -> Flags:
        """Whether the measured harm is past the tolerance, and significant."""
        result, tolerance = comparisons.on([guardrail]), self.guardrails[guardrail] if self.units_known else 0.0
        return np.asarray((result.effect < -tolerance) & (result.z < -WIN_Z))[:, 0]

    def cost(self, comparisons: Comparisons) -> Floats:
        """What shipping each costs, as an effect on those reached. A non-inferiority test's change is wanted for other
        reasons, which pay for its shipping."""
        return np.asarray(self.bar / comparisons.reach * ~comparisons.non_inferiority)

    def surplus(self, posterior: GoalPosterior) -> Floats:
        """By how much the likely effect on those reached beats the cost of shipping, which is company-wide."""
        return posterior.mean - self.bar / posterior.reach

    def with_usual_least_gain(self, comparisons: Comparisons, posterior: GoalPosterior) -> Self:
        """With the highest `least_gain` of one digit that keeps `GAIN_KEPT` of what it expects of these tests.

        A second digit would change with every rerun.
        """
        launches = replace(self, least_gain=0.0).ships(comparisons, posterior) & ~posterior.non_inferiority
        if not launches.any():
            return self
        bars = np.min([each.mean for each in (posterior, *posterior.milder.values())], axis=0)[launches]
        gains = (self.surplus(posterior) * posterior.reach)[launches]
        highest = np.quantile(bars, 1 - GAIN_KEPT, weights=gains, method="inverted_cdf")
        step = 10 ** np.floor(np.log10(highest))
        return replace(self, least_gain=float(f"{np.floor(np.round(highest / step, 6)) * step:.1g}"))

    def failed_guardrails(self, posterior: GoalPosterior) -> dict[str, Flags]:
        too_likely = {metric: posterior.risk[metric] > self.guardrail_risk for metric in self.guardrails}
        return {metric: flags | posterior.breached.get(metric, False) for metric, flags in too_likely.items()}

    def meets_guardrails(self, posterior: GoalPosterior) -> Flags:
        return ~posterior.on_any_metric(self.failed_guardrails(posterior))

    def doubtful_trade(self, posterior: GoalPosterior) -> Flags:
        """Whether it clearly harms another metric, with no strong evidence that this pays."""
        return posterior.harms_another & (posterior.prob_positive < STRONG_EVIDENCE)

    def unvouched(self, posterior: GoalPosterior) -> Flags:
        """Whether it clearly harms another metric, with no result on the goal to show that this does not matter."""
        return posterior.harms_another & np.isnan(posterior.goal_z)

    def harms_goal(self, posterior: GoalPosterior) -> Flags:
        """Whether harm to it is clear to the model, or was measured and is significant."""
        return np.greater(posterior.prob_harm, CLEARLY) | np.less(posterior.goal_z, -WIN_Z)

    def gains_enough(self, posterior: GoalPosterior) -> Flags:
        waived = self.threshold is not None and self.least_gain == 0
        return ((posterior.mean >= self.least_gain) & (posterior.mean > 0)) | waived

    def covers_cost(self, posterior: GoalPosterior) -> Flags:
        waived = self.threshold is not None and self.bar == 0
        return (self.surplus(posterior) > 0) | waived

    def holds_up(self, posterior: GoalPosterior) -> Flags:
        """Whether it meets every condition that rests on the model's estimates."""
        too_risky = self.harms_goal(posterior) if self.threshold else self.doubtful_trade(posterior)
        worth_it = self.gains_enough(posterior) & self.covers_cost(posterior) & ~too_risky
        harmless = np.less(posterior.past_margin, MARGIN_RISK) & ~self.unvouched(posterior)
        return np.asarray(np.where(posterior.non_inferiority, harmless, worth_it) & self.meets_guardrails(posterior))

    def needs_harm(self, posterior: GoalPosterior) -> dict[str, Flags]:
        """For each metric, whether a variant would not hold up with less harm to it."""
        return {metric: ~self.holds_up(milder) for metric, milder in posterior.milder.items()}

    def passes(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        wanted = np.logical_not(posterior.flat)
        if self.threshold:
            wanted = wanted & self.threshold.passes(comparisons, posterior)
        sound = self.holds_up(posterior) & ~posterior.on_any_metric(self.needs_harm(posterior))
        return np.asarray((wanted | posterior.non_inferiority) & sound)

    def merit(self, comparisons: Comparisons, posterior: GoalPosterior) -> Floats:
        return self.threshold.merit(comparisons, posterior) if self.threshold else posterior.mean

    def in_words(self, words: Words) -> str:
        """The whole rule, with any `threshold`."""
        needs = [f"is at least {words.effect(self.least_gain)}"] if self.least_gain else []
        if self.bar:
            needs.append(f"covers the cost of shipping, {words.effect(self.bar)}")
        gain = f"its expected {words.gain} {' and '.join(needs) or 'is positive'}"
        if not self.threshold:
            return f"the best variant if {gain}" + ", unless it fails a guardrail" * bool(self.guardrails)
        provisos = [gain] * bool(needs) + ["it fails no guardrail"] * bool(self.guardrails)
        return self.threshold.in_words(words) + f", provided that {' and '.join(provisos)}" * bool(provisos)
