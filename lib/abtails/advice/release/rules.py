"""Release rules. Each is a `Rule`, and so is valued, replayed, stored and put into words by the same code.

docs/adding-a-rule.md shows how to add one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import PlainValidator, TypeAdapter

from abtails.arrays import Array, Flags, Floats, Ints
from abtails.estimators.effects.comparisons import NO_HARM_GROUP, PRIMARY, Comparisons

WIN_Z = 1.96
"""A result above this z-score is a significant win."""
SIGNIFICANT_Z = 1.645
"""Gazvoda and Katsimerou's bar: two-sided 0.1, on the positive side."""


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
        reach: The share of the company that it would touch.
        prob_harm: The chance that it harms the goal, and `past_margin` that a non-inferiority test does so by more
            than is allowed. The second is NaN for any other test.
        breached: For each guardrail, whether its measured harm is past the tolerance and significant.
        flat: Whether none of its results is better than its control's.
        goal_z: The z-score of its result on the goal; NaN if that is not in.
        milder: For each metric that some variant harms, the same figures at their worst over smaller amounts of harm.
        sd: The posterior standard deviation of its effect on the goal.
    """

    mean: Floats
    prob_positive: Floats
    risk: dict[str, Floats]
    harmed: dict[str, Flags] = field(default_factory=dict)
    reach: Floats | float = 1.0
    prob_harm: Floats | float = np.nan
    past_margin: Floats | float = np.nan
    breached: dict[str, Flags] = field(default_factory=dict)
    flat: Flags | bool = False
    goal_z: Floats | float = 0.0
    milder: dict[str, "GoalPosterior"] = field(default_factory=dict)
    sd: Floats | float = 0.0

    def on_any_metric(self, flags: dict[str, Flags]) -> Flags:
        """Whether each comparison has one of these flags, of which there may be none."""
        return np.asarray(np.any([np.zeros(self.mean.size), *flags.values()], axis=0))

    @property
    def harms_another(self) -> Flags:
        return self.on_any_metric(self.harmed)

    @property
    def non_inferiority(self) -> Flags:
        """Those that are judged by `past_margin`."""
        return np.broadcast_to(np.isfinite(self.past_margin), self.mean.shape)


@dataclass(frozen=True)
class Words:
    """How a rule writes things: as Markdown for the report, or as plain text for `score`.

    Attributes:
        goal: The goal's name, and `gain` what is good for it, such as "gain in revenue" or "fall in churn".
        metric: A metric's name, and `gain_in` what a positive effect on it is more of, such as "the fall in refunds".
        effect: An effect in its units, and `number` any other number.
    """

    goal: str
    gain: str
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

    def for_group(self, group: str) -> Self:
        """The rule for one `Comparisons.group`."""
        return self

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
        return np.isfinite(comparisons.z_on(self.metrics[0]) if self.metrics else posterior.mean)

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
        return comparisons.z_table(self.vetoes).to_numpy() < -WIN_Z

    def allows(self, comparisons: Comparisons) -> Flags:
        """Those that clear the bar with no veto, whether or not a sibling did better."""
        return np.asarray(self.clears(comparisons) & ~self.vetoed(comparisons).any(axis=1))

    def passes(self, comparisons: Comparisons, posterior: GoalPosterior | None = None) -> Flags:
        return self._leads(comparisons) & self.allows(comparisons)

    def ships(self, comparisons: Comparisons, posterior: GoalPosterior | None = None) -> Flags:
        return self.passes(comparisons)

    def in_words(self, words: Words) -> str:
        bars = {WIN_Z: "is a significant win", 0.0: "is positive", -WIN_Z: "is no significant loss"}
        bar = bars.get(self.z, f"has a z-score above {self.z:g}".replace("-", "−"))
        unless = f", unless it significantly harms {_either(self.vetoes, words)}" if self.vetoes else ""
        return f"the best variant when its result on {words.gain_in(self.metric)} {bar}{unless}"

    def explain(self, comparisons: Comparisons, posterior: GoalPosterior, words: Words) -> list[str]:
        leaders = place_of_chosen(comparisons.experiment, self._leads(comparisons))
        vetoed, variants, said = self.vetoed(comparisons), comparisons.about["variant"].to_numpy(), []
        for i, (z, leader) in enumerate(zip(comparisons.z_on(self.metric), leaders, strict=True)):
            gain_in = "the improvement in its primary metric" if self.metric == PRIMARY else words.gain_in(self.metric)
            score = f"its z-score on {gain_in} is {z:.2f}"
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


@dataclass(frozen=True)
class ByArea(Threshold):
    """Today's rule where some `areas` have their own. The other fields are the rule everywhere else.

    Non-inferiority tests count as one area, as in `Comparisons.group`.
    """

    areas: dict[str, Threshold]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([*super().metrics, *(m for rule in self.areas.values() for m in rule.metrics)]))

    @property
    def teams_differ(self) -> bool:
        return set(self.areas) != {NO_HARM_GROUP}

    def for_group(self, group: str) -> Any:
        return self.areas.get(group) or Threshold(self.metric, self.z, self.vetoes)

    def clears(self, comparisons: Comparisons) -> Flags:
        return self._each(comparisons, lambda rule: rule.clears(comparisons))

    def allows(self, comparisons: Comparisons) -> Flags:
        return self._each(comparisons, lambda rule: rule.allows(comparisons))

    def passes(self, comparisons: Comparisons, posterior: GoalPosterior | None = None) -> Flags:
        return self._each(comparisons, lambda rule: rule.passes(comparisons))

    def can_judge(self, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
        return self._each(comparisons, lambda rule: rule.can_judge(comparisons, posterior))

    def explain(self, comparisons: Comparisons, posterior: GoalPosterior, words: Words) -> list[str]:
        return list(map(str, self._each(comparisons, lambda rule: rule.explain(comparisons, posterior, words))))

    def in_words(self, words: Words) -> str:
        if self.teams_differ:
            return "what passes its own area's rule"
        usual, no_harm = (self.for_group(group).in_words(words) for group in ("", NO_HARM_GROUP))
        return str(usual if no_harm == usual else f"{usual} (in a non-inferiority test, {no_harm})")

    def _each(self, comparisons: Comparisons, answer: Callable[[Threshold], Any]) -> Array:
        """Each comparison's answer under its own rule."""
        group, found = comparisons.group, np.asarray(answer(self.for_group("")))
        for area, rule in self.areas.items():
            found = np.where(group == area, answer(rule), found)
        return found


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
        return f"a variant when its chance of a {words.gain} is at least 95%"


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
    """Today's rule is the one that is stored without its name."""
    if not isinstance(stored, dict):
        raise ValueError("a rule is stored as its fields")
    kind = kind_named(stored["name"]) if "name" in stored else ByArea if "areas" in stored else Threshold
    return TypeAdapter(kind).validate_python(stored)


StoredRule = Annotated[Rule, PlainValidator(_load_rule)]
"""A rule of any kind, as the field of a stored result."""
