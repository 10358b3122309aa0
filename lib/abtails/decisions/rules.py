"""Release rules. Each is a `Rule`, and so is valued, replayed, stored and put into words by the same code.

docs/adding-a-rule.md shows how to add one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import PlainValidator, TypeAdapter
from scipy import special

from abtails.arrays import Flags, Floats, Ints
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel

WIN_Z = 1.96
"""A result above this z-score is a significant win."""
SIGNIFICANT_Z = 1.645
"""Gazvoda and Katsimerou's bar: two-sided 0.1, on the positive side."""
BREACHES, MOST_RISK = 0.035, 0.4
"""The share of a rule's launches that may be expected to break a guardrail, and the most risk that any one may run.
The smallest gain may run that share, split among the guardrails, and a larger one more: so risk is spent where it pays.
"""
_LARGE_GAINS = np.geomspace(1, 64, 25)
STRONG_EVIDENCE = 0.8
"""The chance of a gain that it takes to ship against clear harm to another metric."""


def best_of_each(group: Ints, eligible: Flags, merit: Floats) -> Flags:
    """A mask of each group's eligible member with the most merit."""
    at = np.flatnonzero(eligible)
    at = at[np.lexsort((-merit[at], group[at]))]
    _, first_of_group = np.unique(group[at], return_index=True)
    chosen = np.zeros(group.size, dtype=bool)
    chosen[at[first_of_group]] = True
    return chosen


def pick(comparisons: Comparisons, eligible: Flags, merit: Floats) -> Flags:
    """The best eligible variant of each experiment, and of those the best run of each idea."""
    best_variants = best_of_each(comparisons.experiment, eligible, merit)
    return best_of_each(comparisons.idea, best_variants, merit)


def place_of_chosen(group: Ints, chosen: Flags) -> Ints:
    """For each member, the place of its group's chosen one, or −1."""
    places = np.full(group.max() + 1, -1)
    places[group[chosen]] = np.flatnonzero(chosen)
    return places[group]


@dataclass(frozen=True)
class GoalPosterior:
    """What the model makes of each comparison, as far as a rule needs it.

    Attributes:
        mean, prob_positive: The goal's posterior mean, and the chance that it is a gain.
        risk: For each guardrail, the chance that its true harm passes the tolerance.
        harmed: For each other metric, whether its result is a loss that stays significant among so many metrics.
    """

    mean: Floats
    prob_positive: Floats
    risk: dict[str, Floats]
    harmed: dict[str, Flags] = field(default_factory=dict)


@dataclass(frozen=True)
class Words:
    """How a rule writes things: as Markdown for the report, or as plain text for `score`.

    Attributes:
        goal: The goal's name.
        metric: A metric's name, and `gain_in` what a positive effect on it is more of, such as "the fall in refunds".
        effect: An effect in its units, and `number` any other number.
    """

    goal: str
    metric: Callable[[str], str]
    gain_in: Callable[[str], str]
    effect: Callable[[float], str]
    number: Callable[[float], str]


class Rule(ABC):
    """A way to choose what ships. A subclass is a frozen dataclass, whose fields are its stored form.

    Attributes:
        name: Its key in results and in a stored run, and `title` its name in a table.
        textbook: Whether it takes each variant on its own, with the goal's result in. Its gain then cannot be set
            beside that of a team, which ships one variant of an experiment.
    """

    name: str
    title: ClassVar[str]
    textbook: ClassVar[bool] = False

    @classmethod
    def of(cls, goal: str, proxy: str | None) -> Self | None:
        """The rule for a history with these metrics, or None if it does not apply."""
        return cls()

    @property
    def metrics(self) -> list[str]:
        """Those whose own results it reads. It cannot judge a comparison that lacks the first."""
        return []

    @abstractmethod
    def passes(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        """The comparisons that are good enough to ship."""

    @abstractmethod
    def in_words(self, words: Words) -> str:
        """What it ships, to follow the word "ship"."""

    def merit(self, comparisons: Comparisons, posterior: GoalPosterior) -> Floats:
        """What it prefers more of, among the variants or the runs that pass."""
        return posterior.mean

    def ships(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        """Of those that pass, the best variant of each experiment, and each idea once."""
        passes = self.passes(comparisons, posterior)
        return passes if self.textbook else pick(comparisons, passes, self.merit(comparisons, posterior))

    def can_judge(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        return np.isfinite(comparisons.on(self.metrics).effect[:, 0] if self.metrics else posterior.mean)

    def explain(self, comparisons: Comparisons, posterior: GoalPosterior, words: Words) -> list[str]:
        """For each comparison, why it passes or fails."""
        rule = f"the rule “{self.title}”, which ships {self.in_words(words)}"
        return [f"It {'passes' if passes else 'fails'} {rule}." for passes in self.passes(comparisons, posterior)]


@dataclass(frozen=True)
class Threshold(Rule):
    """A rule as teams state them: ship the variant with the best z-score on `metric`, if that is above `z` and none
    of the `vetoes` is significantly harmed. It needs no model."""

    metric: str
    z: float
    vetoes: list[str]

    name = "practice"
    title = "Today's rule"

    @property
    def metrics(self) -> list[str]:
        return [self.metric, *self.vetoes]

    def clears(self, comparisons: Comparisons) -> Flags:
        return comparisons.z_on(self.metric) > self.z

    def vetoed(self, comparisons: Comparisons) -> Flags:
        """A column for each of the `vetoes`."""
        return comparisons.on(self.vetoes).z < -WIN_Z

    def passes(self, comparisons: Comparisons, posterior: GoalPosterior | None = None) -> Flags:
        return np.asarray(self._leads(comparisons) & ~self.vetoed(comparisons).any(axis=1))

    ships = passes

    def in_words(self, words: Words) -> str:
        bars = {WIN_Z: "is a significant win", 0.0: "is positive"}
        bar = bars.get(self.z, f"has a z-score above {words.number(self.z)}")
        unless = f", unless it significantly harms {_either(self.vetoes, words)}" if self.vetoes else ""
        return f"the best variant when its result on {words.gain_in(self.metric)} {bar}{unless}"

    def explain(self, comparisons: Comparisons, posterior: GoalPosterior, words: Words) -> list[str]:
        leaders = place_of_chosen(comparisons.experiment, self._leads(comparisons))
        vetoed, variants, said = self.vetoed(comparisons), comparisons.about["variant"].to_numpy(), []
        for i, (z, leader) in enumerate(zip(comparisons.z_on(self.metric), leaders, strict=True)):
            score = f"its z-score on {words.gain_in(self.metric)} is {z:.2f}"
            harmed = [words.metric(self.vetoes[at]) for at in np.flatnonzero(vetoed[i])]
            if not z > self.z:
                said.append(f"It fails today's rule: {score}, not above {self.z:g}.")
            elif leader != i:
                better = f"which did better on {words.metric(self.metric)}"
                said.append(f"Today's rule picks variant {variants[leader]}, {better}.")
            elif harmed:
                said.append(" ".join(f"It fails today's rule: it significantly harms {name}." for name in harmed))
            else:
                said.append(f"It passes today's rule: {score}, above {self.z:g}.")
        return said

    def _leads(self, comparisons: Comparisons) -> Flags:
        return best_of_each(comparisons.experiment, self.clears(comparisons), comparisons.z_on(self.metric))


def _either(metrics: Sequence[str], words: Words) -> str:
    *most, last = map(words.metric, metrics)
    return f"{', '.join(most)} or {last}" if most else last


# Gazvoda and Katsimerou's four rules.


@dataclass(frozen=True)
class GoalSignificant(Rule):
    metric: str
    name: str = "goal_significant"

    title = "Goal significant"
    textbook = True

    @classmethod
    def of(cls, goal: str, proxy: str | None) -> Self | None:
        return cls(goal)

    @property
    def metrics(self) -> list[str]:
        return [self.metric]

    def passes(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        return comparisons.z_on(self.metric) > SIGNIFICANT_Z

    def in_words(self, words: Words) -> str:
        return f"a variant when its result on {words.gain_in(self.metric)} has a z-score above {SIGNIFICANT_Z}"


@dataclass(frozen=True)
class ProxySignificant(GoalSignificant):
    name: str = "proxy_significant"

    title = "Proxy significant"

    @classmethod
    def of(cls, goal: str, proxy: str | None) -> Self | None:
        return cls(proxy) if proxy else None


@dataclass(frozen=True)
class Posterior95(Rule):
    name: str = "posterior_95"

    title = "Posterior 95%"
    textbook = True

    def passes(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        return posterior.prob_positive >= 0.95

    def in_words(self, words: Words) -> str:
        return f"a variant when its chance of a gain on {words.goal} is at least 95%"


@dataclass(frozen=True)
class PosteriorMean(Rule):
    name: str = "posterior_mean"

    title = "Posterior mean"
    textbook = True

    def passes(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        return posterior.mean > 0

    def in_words(self, words: Words) -> str:
        return f"a variant when its likely effect on {words.goal} is positive"


RULES: list[type[Rule]] = [ProxySignificant, GoalSignificant, Posterior95, PosteriorMean]
"""The rules that are valued and replayed beside today's and the model's."""
APPLIED: str | None = None
"""The name of the rule that a new run stores for `score`; None for the one that its report recommends."""


def listed_rules(goal: str, proxy: str | None) -> list[Rule]:
    """Those of `RULES` that apply to a history with these metrics."""
    return [rule for kind in RULES if (rule := kind.of(goal, proxy))]


def kind_named(name: str) -> type[Rule]:
    kinds: list[type[Rule]] = [Threshold, *RULES]
    for kind in kinds:
        if kind.name == name:
            return kind
    raise ValueError(f"no rule is named {name!r}")


def _load_rule(stored: Any) -> Rule:
    """A `Threshold` is the one kind that is stored without its name."""
    if not isinstance(stored, dict):
        raise ValueError("a rule is stored as its fields")
    kind = kind_named(stored.get("name", Threshold.name))
    return TypeAdapter(kind).validate_python(stored)


StoredRule = Annotated[Rule, PlainValidator(_load_rule)]
"""A rule of any kind, as the field of a stored result."""


@dataclass(frozen=True)
class Policy(Rule):
    """The model's rule: ship the variant with the best likely effect on the goal, among those above `bar` that meet
    the guardrails. Any other rule is applied within one of these, and so is held to the guardrails too.

    Attributes:
        bar: The likely effect to beat. At best it is the cost of shipping.
        guardrails: The true harm that is tolerated on each.
        threshold: Another rule that a variant must pass, such as today's. With one, a `bar` of 0 is not applied.
        large: By how much a likely effect must beat the bar to be allowed the most risk.
        risk: The least and the most risk that is allowed on a guardrail.
        evidence: The chance of a gain that it takes to ship against clear harm, where there is no `threshold`.
    """

    goal: str
    bar: float
    guardrails: dict[str, float]
    threshold: StoredRule | None = None
    large: float = math.inf
    risk: tuple[float, float] = (0.1, 0.3)
    evidence: float = 0.0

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
        harmed = model.pooled(comparisons).on(others).z < special.ndtri(0.025 / max(len(others), 1))
        return GoalPosterior(goal.mean, goal.above(0.0), risk, dict(zip(others, harmed.T, strict=True)))

    def suited_to(self, comparisons: Comparisons, posterior: GoalPosterior) -> Self:
        """With the loosest limits under which its launches among these comparisons keep to `BREACHES`."""
        least = BREACHES / max(len(posterior.risk), 1)
        evidence = STRONG_EVIDENCE if posterior.harmed else 0.0
        tightest = replace(self, large=math.inf, risk=(least, MOST_RISK), evidence=evidence)
        gains = posterior.mean[posterior.mean > self.bar] - self.bar
        safe = np.prod([np.ones(posterior.mean.size), *(1 - risk for risk in posterior.risk.values())], axis=0)
        for large in _LARGE_GAINS * gains.mean() if gains.size else []:
            suited = replace(tightest, large=float(large))
            ships = suited.ships(comparisons, posterior)
            if (1 - safe[ships]).sum() <= BREACHES * ships.sum():
                return suited
        return tightest

    def allowed_risk(self, posterior: GoalPosterior) -> Floats:
        return np.interp((posterior.mean - self.bar) / self.large, (0, 1), self.risk)

    def meets_guardrails(self, posterior: GoalPosterior) -> Flags:
        worst_risk = np.max([np.zeros(posterior.mean.size), *posterior.risk.values()], axis=0)
        return np.asarray(worst_risk < self.allowed_risk(posterior))

    def doubtful_trade(self, posterior: GoalPosterior) -> Flags:
        """Whether it clearly harms another metric, with no strong evidence that this pays."""
        harms = np.any([np.zeros(posterior.mean.size), *posterior.harmed.values()], axis=0)
        return np.asarray(harms & (posterior.prob_positive < self.evidence))

    def beats_bar(self, posterior: GoalPosterior) -> Flags:
        waived = self.threshold is not None and self.bar == 0
        return (posterior.mean > self.bar) | waived

    def passes(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        passes = self.beats_bar(posterior) & self.meets_guardrails(posterior)
        if self.threshold:
            return passes & self.threshold.passes(comparisons, posterior)
        return passes & ~self.doubtful_trade(posterior)

    def merit(self, comparisons: Comparisons, posterior: GoalPosterior) -> Floats:
        return self.threshold.merit(comparisons, posterior) if self.threshold else posterior.mean

    def in_words(self, words: Words) -> str:
        """The model's own part. The `threshold` has words of its own."""
        bar = f"above the cost of shipping, {words.effect(self.bar)}" if self.bar else "positive"
        said = f"the best variant when its likely effect on {words.goal} is {bar}"
        if not self.guardrails:
            return said
        return f"{said}{',' if self.bar else ''} and the guardrails are met"
