"""Today's practice: the simple rule, or the rule for each area, that best explains what shipped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import scipy

from abtails.advice.release.rules import SIGNIFICANT_Z, WIN_Z, ByArea, Threshold
from abtails.arrays import KEY, Flags, Floats
from abtails.estimators.effects.comparisons import NO_HARM_GROUP, Comparisons

# The usual bar comes first, and is kept unless another explains more.
_BARS = (WIN_Z, 1.645, 2.58, 1.28, 1.0, 0.5, 0.0, -1.0, -1.645, -WIN_Z)
_BETTER_BY, _FOLLOWED, _BY_CHANCE, _ENOUGH = 0.02, 0.75, 0.05, 8
# An area has a rule of its own if that gets this many more of its variants right than the rule for all does.
_FEWER_MISTAKES = 3
# Under this agreement, a rule that was not stated for an area is not that area's.
_HAS_THE_RULE = 0.5
MOST_AREAS = 30


@dataclass(frozen=True)
class Habit:
    """How one area decides.

    Attributes:
        rule: None if no simple rule explains its record.
        agreement: That of the rule with its record; None if it has no launch on record.
        broke: How many of its launches the rule would not have allowed.
    """

    rule: Threshold | None
    agreement: float | None
    broke: int


@dataclass(frozen=True)
class Practice:
    """How launches are chosen today.

    Attributes:
        verdict: `assumed` where the data does not say what shipped; `followed` where simple rules explain most of
            what did and did not; `loose` where none do.
        rule: The rule that the team states or follows, or else a significant win on the proxy, or else on the goal.
            It is a `ByArea` where some areas have their own.
        held_to: What launches are checked against: `rule`, or the nearest simple one if what that picks nearly always
            ships, though much else does too.
        stated: Whether the parameters state any of it.
        agreement: For the nearest simple rules, the launches that they share with the record, over their mean number.
        areas: The largest of each `Comparisons.group`, largest first.
        drivers: The metric on which most tests are decided, then any others that launches were plainly chosen on.
        recorded, shipped: For each comparison, whether its experiment's decision is on record, and whether it shipped.
        explained: Whether exported results would account for its launch.
        broke: Whether it shipped against its area's own rule.
    """

    verdict: Literal["assumed", "followed", "loose"]
    rule: Threshold
    held_to: Threshold
    stated: bool
    agreement: float | None
    areas: dict[str, Habit]
    drivers: list[str]
    recorded: Flags
    shipped: Flags
    explained: Flags
    broke: Flags

    @property
    def unexplained(self) -> int:
        """How many shipped for no exported reason."""
        return int((self.shipped & ~self.explained).sum())


def shipping_record(table: pd.DataFrame) -> pd.Series:
    """Whether each comparison shipped, by experiment and variant, for the experiments where that is on record.

    A launch that was rolled back did ship. The mark may be on any of a comparison's rows.
    """
    table = table[~table["holdback"] & ~table["aa"] & ~table["running"]]
    marks = table["shipped"].mask(table["rolled_back"], 1.0)
    recorded = table["experiment"].isin(table.loc[marks.notna(), "experiment"].unique())
    return (marks == 1)[recorded].groupby([table.loc[recorded, column] for column in KEY]).any()


def find_practice(
    comparisons: Comparisons, record: pd.Series, usual: str, stated: Mapping[str, Threshold] | None = None
) -> Practice:
    """`usual` is the metric whose significance is taken for the rule where nothing says otherwise.

    The `stated` rules are by area, with one for all areas under "".
    """
    marks, stated = record.astype(float).reindex(comparisons.index).to_numpy(), stated or {}
    recorded, shipped = ~np.isnan(marks), marks == 1
    decided = recorded & ~superseded(comparisons, shipped)
    no_harm = comparisons.non_inferiority
    # Non-inferiority tests nearly all ship, which would make any practice look like a rule.
    ideas = decided & ~no_harm if (decided & ~no_harm).any() else decided

    starting = stated.get("", Threshold(usual, WIN_Z, []))
    given = _given_rules(comparisons[decided], shipped[decided], usual, stated, no_harm=bool(no_harm.any()))
    unstated = decided & ~comparisons.group.isin(given).to_numpy() & ("" not in stated)
    shared, found = _search(comparisons[unstated], shipped[unstated], starting)
    nearest = _by_area(shared, given | found)

    ships = nearest.ships(comparisons) & decided
    tried = _rules_tried(comparisons) if found or shared != starting else 1
    followed, picked = is_followed(ships[ideas], shipped[ideas], tried), shipped[ships & ideas]
    reliable = followed or (picked.size >= _ENOUGH and picked.mean() >= _FOLLOWED)
    known = reliable and _beyond_chance(ships[ideas], shipped[ideas], tried)
    stand_in = _by_area(starting, given | found)
    held_to = nearest if known else stand_in
    areas, broke = _habits(comparisons, held_to, decided, shipped, stated, known=known or not recorded.any())

    drivers = _drivers(comparisons[ideas], shipped[ideas])
    explained = (comparisons.on(drivers).z > SIGNIFICANT_Z).any(axis=1)
    # If most launches were chosen on something unseen, those that happen to be significant were too.
    explained &= 2 * (explained & shipped & ideas).sum() >= (shipped & ideas).sum()
    # Nothing unseen chose among results that nearly always ship.
    explained |= nearest.clears(comparisons) & (reliable | comparisons.group.isin(found).to_numpy())
    decided_on = comparisons.group[~no_harm].map(lambda group: nearest.for_group(group).metric).value_counts().index
    drivers = [metric for metric in dict.fromkeys([*decided_on, *drivers]) if metric in comparisons.metrics]
    return Practice(
        verdict="followed" if followed else "loose" if recorded.any() else "assumed",
        rule=_naming_every_area(nearest if followed else stand_in, areas),
        held_to=held_to,
        stated=bool(stated),
        agreement=_agreement(ships, shipped & decided) if shipped.any() else None,
        areas=areas,
        drivers=drivers or [usual],
        recorded=recorded,
        shipped=shipped,
        explained=explained | no_harm | ~recorded,
        broke=broke,
    )


def broken_rules(comparisons: Comparisons, practice: Practice, likely: Floats) -> pd.DataFrame:
    """The launches that broke their area's own rule, with the worst for the company first.

    Each has the rule's `metric` and `bar`, its own `z` there, any veto that it `harmed`, and its `likely` effect on the
    goal as `posterior_mean`.
    """
    rows = []
    for i in np.flatnonzero(practice.broke):
        own = comparisons[i : i + 1]
        rule = practice.held_to.for_group(own.group[0])
        harmed = next((metric for metric, veto in zip(rule.vetoes, rule.vetoed(own)[0], strict=True) if veto), "")
        rows.append((rule.metric, rule.z, own.z_on(rule.metric)[0], harmed))
    why = pd.DataFrame(rows, np.flatnonzero(practice.broke), ["metric", "bar", "z", "harmed"])
    found = comparisons.about[[*KEY, "area", "control_share"]].assign(posterior_mean=likely).join(why, how="inner")
    return found.iloc[np.argsort((likely * comparisons.reach)[practice.broke], kind="stable")].reset_index(drop=True)


def _given_rules(
    comparisons: Comparisons, shipped: Flags, usual: str, stated: Mapping[str, Threshold], *, no_harm: bool
) -> dict[str, Threshold]:
    """The stated areas' rules, and one for any `no_harm` tests. An area that runs only those states theirs."""
    given, at = {area: rule for area, rule in stated.items() if area}, comparisons.non_inferiority
    for area in sorted(set(given) & set(comparisons.about["area"]) - set(comparisons.group)):
        given.setdefault(NO_HARM_GROUP, given.pop(area))
    if no_harm and NO_HARM_GROUP not in given:
        unless_harmed = Threshold(usual, -WIN_Z, [])
        given[NO_HARM_GROUP] = _explaining(comparisons[at], shipped[at], unless_harmed) or unless_harmed
    return given


def _search(comparisons: Comparisons, shipped: Flags, starting: Threshold) -> tuple[Threshold, dict[str, Threshold]]:
    """The best rule for the areas that have none of their own, and those of the areas that have."""
    shared = _best_threshold(comparisons, shipped, starting)
    if not (own := _own_rules(comparisons, shipped, shared)):
        return shared, {}
    rest = ~comparisons.group.isin(own).to_numpy()
    return _explaining(comparisons[rest], shipped[rest], starting) or shared, own


def _naming_every_area(rule: Threshold, habits: Mapping[str, Habit]) -> Threshold:
    """Where teams differ, an area that the rule does not name has no known rule."""
    if not (isinstance(rule, ByArea) and rule.teams_differ):
        return rule
    return _by_area(rule, {area: rule.for_group(area) for area, habit in habits.items() if habit.rule} | rule.areas)


def _by_area(elsewhere: Threshold, own: dict[str, Threshold]) -> Threshold:
    return ByArea(elsewhere.metric, elsewhere.z, elsewhere.vetoes, dict(sorted(own.items()))) if own else elsewhere


def _largest_areas(comparisons: Comparisons) -> pd.Series:
    """Each one's number of experiments."""
    sizes = comparisons.about["experiment"].groupby(comparisons.group).nunique()
    return sizes.drop("", errors="ignore").nlargest(MOST_AREAS)


def _own_rules(comparisons: Comparisons, shipped: Flags, shared: Threshold) -> dict[str, Threshold]:
    """Each area's rule, where one explains its record; none at all if they would all be the `shared` one."""
    sizes, found = _largest_areas(comparisons), {}
    for area in sizes.index[(sizes >= _ENOUGH) & (sizes < comparisons.about["experiment"].nunique())]:
        at = (comparisons.group == area).to_numpy()
        own, launched = comparisons[at], shipped[at]
        rule = _explaining(own, launched, shared)
        before, after = ((each.ships(own) != launched).sum() for each in (shared, rule or shared))
        if _agreement(shared.ships(own), launched) >= _HAS_THE_RULE and before - after < _FEWER_MISTAKES:
            rule = shared
        if rule:
            found[area] = rule
    return found if any(rule != shared for rule in found.values()) else {}


def _explaining(comparisons: Comparisons, shipped: Flags, usual: Threshold) -> Threshold | None:
    """The best rule, if it is no accident. One that only refuses harm has too few refusals to be tested on them."""
    rule = _best_threshold(comparisons, shipped, usual)
    ships = rule.ships(comparisons)
    agreement = _agreement(ships, shipped)
    only_refuses_harm = rule.z < 0 and agreement >= _FOLLOWED
    clear = agreement >= _HAS_THE_RULE and _beyond_chance(ships, shipped, _rules_tried(comparisons))
    return rule if only_refuses_harm or clear else None


def _habits(
    comparisons: Comparisons,
    rule: Threshold,
    decided: Flags,
    shipped: Flags,
    stated: Mapping[str, Threshold],
    *,
    known: bool,
) -> tuple[dict[str, Habit], Flags]:
    """`Practice.areas` and `Practice.broke`. The rule for areas with none of their own may not be `known`."""
    group, ships = comparisons.group, rule.ships(comparisons) & decided
    own = rule.areas if isinstance(rule, ByArea) else {}
    has_rule = group.isin(own).to_numpy() | known | ("" in stated)
    broke, habits = shipped & ~rule.allows(comparisons) & has_rule, {}
    for area in _largest_areas(comparisons).index:
        at = (group == area).to_numpy()
        agreement = _agreement(ships[at], shipped[at]) if shipped[at].any() else None
        belied = own and agreement is not None and agreement < _HAS_THE_RULE and not {"", area} & set(stated)
        if belied or not has_rule[at].any():
            habits[area], broke = Habit(None, None, 0), broke & ~at
        else:
            habits[area] = Habit(rule.for_group(area), agreement, int(broke[at].sum()))
    return habits, broke


def _rules_tried(comparisons: Comparisons) -> int:
    return len(comparisons.metrics) * len(_BARS)


def superseded(comparisons: Comparisons, shipped: Flags) -> Flags:
    """The runs of an idea that shipped from another experiment. They were no refusal to ship."""
    experiment, idea = comparisons.experiment, comparisons.idea
    return np.isin(idea, idea[shipped]) & ~np.isin(experiment, experiment[shipped])


def is_followed(ships: Flags, shipped: Flags, rules_tried: int) -> bool:
    """Whether a rule explains both the launches and the refusals, better than the best of so many would by chance."""
    explains = min(_agreement(ships, shipped), _agreement(~ships, ~shipped)) >= _FOLLOWED
    return explains and _beyond_chance(ships, shipped, rules_tried)


def _beyond_chance(ships: Flags, shipped: Flags, rules_tried: int) -> bool:
    chance = scipy.stats.hypergeom.sf((ships & shipped).sum() - 1, shipped.size, shipped.sum(), ships.sum())
    return bool(chance * rules_tried < _BY_CHANCE)


def _agreement(ships: Flags, shipped: Flags) -> float:
    """Dice's coefficient."""
    return float(2 * (ships & shipped).sum() / max(int(ships.sum() + shipped.sum()), 1))


def _best_threshold(comparisons: Comparisons, shipped: Flags, usual: Threshold) -> Threshold:
    def agreement(rule: Threshold) -> float:
        return _agreement(rule.ships(comparisons), shipped)

    def better(best: Threshold, candidates: list[Threshold]) -> Threshold:
        rival = max(candidates, key=agreement, default=best)
        return rival if agreement(rival) > agreement(best) + _BETTER_BY else best

    if not shipped.any():
        return usual
    z = pd.DataFrame(comparisons.z.clip(-4, 4), columns=comparisons.metrics)
    likely = (z[shipped].mean() - z[~shipped].mean().fillna(0.0)).nlargest(5).index
    rule = better(usual, [replace(usual, metric=metric) for metric in likely])
    rule = better(rule, [Threshold(metric, bar, []) for metric in likely for bar in _BARS])
    # A veto was often harmed among the winners that did not ship, and hardly ever among those that did.
    harmed, wanted = z < -WIN_Z, rule.ships(comparisons)
    for metric in (harmed[wanted & ~shipped].sum() - harmed[wanted & shipped].sum()).nlargest(4).index:
        if harmed.loc[wanted & ~shipped, metric].sum() > 1:
            rule = better(rule, [replace(rule, vetoes=[*rule.vetoes, metric])])
    return rule


def _drivers(comparisons: Comparisons, shipped: Flags) -> list[str]:
    """The metrics that are significant far more often among launches, each beyond what those before it explain."""
    wins, left, found = comparisons.z > SIGNIFICANT_Z, np.ones(len(shipped), dtype=bool), list[str]()
    while (launches := shipped[left].sum()) > 0:
        both, won = wins[left & shipped].sum(axis=0), wins[left].sum(axis=0)
        chance = scipy.stats.hypergeom.sf(both - 1, left.sum(), launches, won)
        if not chance.min() < 1e-3 / chance.size:
            break
        found.append(comparisons.metrics[chance.argmin()])
        left &= ~wins[:, chance.argmin()]
    return found
