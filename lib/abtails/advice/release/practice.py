"""Today's practice: the simple rule, or the rule for each area, that best explains what shipped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import scipy

from abtails.advice.release.rules import SIGNIFICANT_Z, WIN_Z, ByArea, Threshold
from abtails.arrays import KEY, Flags, Floats
from abtails.estimators.display import Displayed
from abtails.estimators.effects.comparisons import NO_HARM_GROUP, PRIMARY, Comparisons

_BARS = (WIN_Z, 1.645, 2.58, 1.28, 1.0, 0.5, 0.0, -1.0, -1.645, -WIN_Z)
# At these agreements with a record, a rule describes it, is followed, and can be held against a launch.
_DESCRIBES, _FOLLOWED, _BINDING = 0.5, 0.75, 0.9
# A change to a rule must add this much agreement. An area's own rule must get this many more variants right.
_BETTER_BY, _FEWER_MISTAKES = 0.02, 3
_FEWEST_EXPERIMENTS, _MOST_AREAS = 8, 30


@dataclass(frozen=True)
class Habit:
    """How one area decides.

    Attributes:
        rule: None if no simple rule explains its record.
        agreement: That of the rule with its record; None if it has no launch on record.
        broke: How many of its launches the rule would not have allowed; None unless the rule is stated, or has an
            agreement of 0.9.
    """

    rule: Threshold | None
    agreement: float | None
    broke: int | None


@dataclass(frozen=True, repr=False)
class Practice(Displayed):
    """How launches are chosen today.

    Attributes:
        verdict: `assumed` where the data does not say what shipped; `followed` where simple rules explain most of
            what did and did not; `loose` where none do.
        rule: The rule that the team states or follows, or else a significant win on the primary metric, the proxy or
            the goal. It is a `ByArea` where some areas have their own.
        held_to: What launches are checked against: `rule`, or the nearest simple one if what that picks nearly always
            ships, though much else does too.
        stated: Whether the parameters state any of it.
        agreement: For the nearest simple rules, the launches that they share with the record, over their mean number.
        areas: The largest of each `Comparisons.group`, largest first.
        drivers: The metric on which most tests are decided, then any others that launches were plainly chosen on.
        recorded, shipped: For each comparison, whether its experiment's decision is on record, and whether it shipped.
        explained: Whether exported results would account for its launch.
        broke: Whether it shipped against its area's own rule, where that is stated or has an agreement of 0.9.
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
    marks, stated = record.astype(float).reindex(comparisons.index).to_numpy(), dict(stated or {})
    recorded, shipped = ~np.isnan(marks), marks == 1
    decided = recorded & ~superseded(comparisons, shipped)
    group, no_harm = comparisons.group, comparisons.non_inferiority
    # Non-inferiority tests nearly all ship, which would make any practice look like a rule.
    ideas = decided & ~no_harm if (decided & ~no_harm).any() else decided
    # An area that runs only those states their rule.
    for area in sorted(set(stated) & set(comparisons.about["area"]) - {"", *group}):
        stated.setdefault(NO_HARM_GROUP, stated.pop(area))

    default = stated.get("", Threshold(usual, WIN_Z, []))
    is_stated = group.isin(stated).to_numpy() | (("" in stated) & ~no_harm)
    searched = decided & ~is_stated & ~no_harm
    shared = _best_rule(comparisons[searched], shipped[searched], default)
    found = _own_rules(comparisons[searched], shipped[searched], shared)
    own = found | {area: rule for area, rule in stated.items() if area}
    if no_harm.any() and NO_HARM_GROUP not in own:
        at = decided & no_harm
        own[NO_HARM_GROUP] = _best_rule(comparisons[at], shipped[at], Threshold(usual, -WIN_Z, []))
    nearest, stand_in = _by_area(shared, own), _by_area(default, own)

    ships = nearest.ships(comparisons) & decided
    tried = _rules_tried(comparisons) if found or shared != default else 1
    followed = is_followed(ships[ideas], shipped[ideas], tried)
    choices_ship = _beyond_chance(ships[ideas], shipped[ideas], tried) and shipped[ships & ideas].mean() >= _FOLLOWED
    reliable = followed or choices_ship
    held_to = nearest if reliable else stand_in
    habits, broke = _habits(comparisons, held_to, decided, shipped, is_stated)

    drivers = _drivers(comparisons[ideas], shipped[ideas])
    won = (comparisons.z_table(drivers).to_numpy() > SIGNIFICANT_Z).any(axis=1)
    # If most launches were chosen on something unseen, those that happen to be significant were too.
    most_launches_won = bool(drivers) and won[shipped & ideas].mean() >= 0.5
    # Nothing unseen chose among results that nearly always ship.
    cleared = nearest.clears(comparisons) & (reliable | group.isin(found).to_numpy())
    decided_on = group[~no_harm].map(lambda area: nearest.for_group(area).metric).value_counts().index
    drivers = _as_columns(comparisons, [*decided_on, *drivers]) or _as_columns(comparisons, [usual])
    return Practice(
        verdict="followed" if followed else "loose" if recorded.any() else "assumed",
        rule=_naming_every_area(nearest if followed else stand_in, habits),
        held_to=held_to,
        stated=bool(stated),
        agreement=_agreement(ships, shipped) if shipped.any() else None,
        areas={area: habits[area] for area in _largest_areas(comparisons).index},
        drivers=drivers,
        recorded=recorded,
        shipped=shipped,
        explained=(won & most_launches_won) | cleared | no_harm | ~recorded,
        broke=broke,
    )


def primary_columns(comparisons: Comparisons) -> list[str]:
    """The metrics that hold some test's result on its primary, with the most used first."""
    about = comparisons.about
    columns = about["primary_metric"].mask(about["primary_unit"].notna(), PRIMARY)
    return [metric for metric in columns.value_counts().index if metric in comparisons.metrics]


def _as_columns(comparisons: Comparisons, metrics: list[str]) -> list[str]:
    """Those that the comparisons have, with `PRIMARY` spelt out as each metric that holds a primary."""
    spelt_out = (each for m in metrics for each in ([*primary_columns(comparisons), m] if m == PRIMARY else [m]))
    return [metric for metric in dict.fromkeys(spelt_out) if metric in comparisons.metrics]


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


def superseded(comparisons: Comparisons, shipped: Flags) -> Flags:
    """The runs of an idea that shipped from another experiment. They were no refusal to ship."""
    experiment, idea = comparisons.experiment, comparisons.idea
    return np.isin(idea, idea[shipped]) & ~np.isin(experiment, experiment[shipped])


def is_followed(ships: Flags, shipped: Flags, rules_tried: int) -> bool:
    """Whether a rule explains both the launches and the refusals, better than the best of so many would by chance."""
    explains = min(_agreement(ships, shipped), _agreement(~ships, ~shipped)) >= _FOLLOWED
    return explains and _beyond_chance(ships, shipped, rules_tried)


def _best_rule(comparisons: Comparisons, shipped: Flags, default: Threshold) -> Threshold:
    """From the `default`, try another metric, then another bar, and then vetoes."""

    def agreement(rule: Threshold) -> float:
        return _agreement(rule.ships(comparisons), shipped)

    def better(best: Threshold, candidates: list[Threshold]) -> Threshold:
        candidate = max(candidates, key=agreement, default=best)
        return candidate if agreement(candidate) > agreement(best) + _BETTER_BY else best

    if not shipped.any():
        return default
    z = comparisons.z_table().clip(-4, 4)
    likely = (z[shipped].mean() - z[~shipped].mean().fillna(0.0)).nlargest(5).index
    rule = better(default, [replace(default, metric=metric) for metric in likely])
    rule = better(rule, [Threshold(metric, bar, []) for metric in likely for bar in _BARS])
    # A veto was often harmed among the winners that did not ship, and hardly ever among those that did.
    harmed, winners = z < -WIN_Z, rule.ships(comparisons)
    refused, excused = harmed[winners & ~shipped].sum(), harmed[winners & shipped].sum()
    for metric in (refused - excused)[refused > 1].nlargest(4).index:
        rule = better(rule, [replace(rule, vetoes=[*rule.vetoes, metric])])
    return rule


def _own_rules(comparisons: Comparisons, shipped: Flags, shared: Threshold) -> dict[str, Threshold]:
    """The rules of the areas that plainly do not follow the `shared` one."""
    sizes, found = _largest_areas(comparisons), {}
    for area in sizes.index[sizes >= _FEWEST_EXPERIMENTS]:
        at = (comparisons.group == area).to_numpy()
        tests, launched = comparisons[at], shipped[at]
        rule = _best_rule(tests, launched, shared)
        ships, by_shared = rule.ships(tests), shared.ships(tests)
        agreement, put_right = _agreement(ships, launched), (by_shared != launched).sum() - (ships != launched).sum()
        needed = put_right >= _FEWER_MISTAKES or _agreement(by_shared, launched) < _DESCRIBES
        clear = agreement >= _DESCRIBES and _beyond_chance(ships, launched, _rules_tried(tests))
        # A rule that only refuses harm has too few refusals to be told from chance.
        only_refuses_harm = rule.z < 0 and agreement >= _FOLLOWED
        if needed and (clear or only_refuses_harm):
            found[area] = rule
    return found


def _habits(
    comparisons: Comparisons, rule: Threshold, decided: Flags, shipped: Flags, is_stated: Flags
) -> tuple[dict[str, Habit], Flags]:
    """Every area's habit, and `Practice.broke`."""
    ships, against = rule.ships(comparisons) & decided, shipped & ~rule.allows(comparisons)
    habits, broke = {}, np.zeros(len(comparisons), dtype=bool)
    for area, at in comparisons.about.groupby(comparisons.group).indices.items():
        agreement = _agreement(ships[at], shipped[at]) if shipped[at].any() else None
        binding = is_stated[at].any() or (agreement is not None and agreement >= _BINDING)
        broke[at] = against[at] & binding
        if binding or agreement is None or agreement >= _DESCRIBES:
            habits[str(area)] = Habit(rule.for_group(str(area)), agreement, int(broke[at].sum()) if binding else None)
        else:
            habits[str(area)] = Habit(None, None, None)
    return habits, broke


def _naming_every_area(rule: Threshold, habits: Mapping[str, Habit]) -> Threshold:
    """Where teams differ, an area that the rule does not name has no known rule."""
    if not (isinstance(rule, ByArea) and rule.teams_differ):
        return rule
    known = {area: rule.for_group(area) for area, habit in habits.items() if area and habit.rule}
    return _by_area(rule, known | rule.areas)


def _by_area(elsewhere: Threshold, own: dict[str, Threshold]) -> Threshold:
    return ByArea(elsewhere.metric, elsewhere.z, elsewhere.vetoes, dict(sorted(own.items()))) if own else elsewhere


def _largest_areas(comparisons: Comparisons) -> pd.Series:
    """Each one's number of experiments."""
    sizes = comparisons.about["experiment"].groupby(comparisons.group).nunique()
    return sizes.drop("", errors="ignore").nlargest(_MOST_AREAS)


def _rules_tried(comparisons: Comparisons) -> int:
    return len(comparisons.metrics) * len(_BARS)


def _beyond_chance(ships: Flags, shipped: Flags, rules_tried: int) -> bool:
    p_value = scipy.stats.hypergeom.sf((ships & shipped).sum() - 1, shipped.size, shipped.sum(), ships.sum())
    return bool(p_value * rules_tried < 0.05)


def _agreement(ships: Flags, shipped: Flags) -> float:
    """Dice's coefficient."""
    return float(2 * (ships & shipped).sum() / max(int(ships.sum() + shipped.sum()), 1))


def _drivers(comparisons: Comparisons, shipped: Flags) -> list[str]:
    """The metrics that are significant far more often among launches, each beyond what those before it explain."""
    z = comparisons.z_table()
    wins, left, found = z.to_numpy() > SIGNIFICANT_Z, np.ones(len(shipped), dtype=bool), list[str]()
    while (launches := shipped[left].sum()) > 0:
        both, won = wins[left & shipped].sum(axis=0), wins[left].sum(axis=0)
        chance = scipy.stats.hypergeom.sf(both - 1, left.sum(), launches, won)
        if not chance.min() < 1e-3 / chance.size:
            break
        found.append(z.columns[int(chance.argmin())])
        left &= ~wins[:, chance.argmin()]
    return found
