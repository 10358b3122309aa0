"""What a run has learnt, as models.json holds it, and what it infers of new results."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import pandas as pd

from abtails.advice.planning.priors import Normals
from abtails.advice.planning.sizing import NO_RESULT, Planner
from abtails.advice.release.choice import Loss
from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import GoalPosterior, StoredRule
from abtails.advice.weekly.stopping import Advice, Stopping
from abtails.arrays import KEY, Flags, Floats, Table
from abtails.data.audit.screen import History
from abtails.data.audit.yardstick import Yardstick
from abtails.data.read.names import bare
from abtails.data.roles import Roles
from abtails.errors import Withheld
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons, by_role
from abtails.estimators.effects.effects import EffectModel, Posterior
from abtails.estimators.effects.reruns import conflicts
from abtails.estimators.time.fading import Fading
from abtails.estimators.time.lasting import lasting
from abtails.estimators.time.looks import looks_of, thin_looks
from abtails.estimators.time.movement import Course
from abtails.estimators.time.running import Running


def named_ideas(comparisons: Comparisons) -> Comparisons | None:
    """Those that a rerun could be pooled with."""
    return comparisons[(comparisons.about["idea"] != "").to_numpy() & ~comparisons.unconfirmed] or None


def worksheet_answers(table: pd.DataFrame) -> pd.DataFrame:
    """The comparisons that have a `valid_prob` or an `idea`, with those."""
    answered = table["valid_prob"].notna() | (table["idea"] != "")
    return table.loc[answered, [*KEY, "valid_prob", "idea"]].drop_duplicates(KEY, ignore_index=True)


@dataclass(frozen=True)
class Terms:
    """What a run's metrics are, and what it decided of them.

    Attributes:
        metrics: All the history's metrics, and `obstacles` why the audit keeps some of them out of the model.
        proxy: The first proxy, if one was named.
        rule: The release rule that the report recommends, or why it withheld every decision on the goal.
        percent: Whether effects are percent lifts.
        turned: The metrics for which a fall is good, and `turned_by_data` whether only the data says so of some.
        needs_reach: Whether every past test had a reach, and not always of all users. A new one then needs its own.
        has_test_types: Whether any was a non-inferiority test.
        loses: `Release.expected_to_lose`, if the `rule` is the model's.
        often_skipped: For each guardrail, the areas in which a test may ship without having measured it.
        today: Today's rule, which earlier formats lack. `today_is` `stated`, or else has the `Practice.verdict`.
    """

    metrics: list[str]
    obstacles: dict[str, Withheld]
    goal: str | None
    proxy: str | None
    rule: Policy | Withheld
    percent: bool
    turned: list[str]
    turned_by_data: bool = False
    needs_reach: bool = False
    has_test_types: bool = False
    loses: Loss | None = None
    often_skipped: dict[str, list[str]] = field(default_factory=dict)
    today: StoredRule | None = None
    today_is: str = ""


@dataclass(frozen=True)
class Inference:
    """What a run makes of some comparisons.

    Attributes:
        comparisons: With their results as they were measured.
        posterior: Of every true effect.
        on_goal: What the rules go by; None if the goal is withheld.
        pooled: The comparisons with what other runs of their ideas showed, in the new data or in the history.
        conflicts: For each comparison and metric, whether those runs flatly disagree.
        evidence: The metrics that it rests on, and `basis` the same in words.
        advice: On stopping, if any is running. In `pooled`, those have the results of `Running.projected`. `final` has
            the ends of the intervals for their final results, on the posterior's metrics.
        course: What the history's snapshots showed.
        parts: The metrics that make up the goal, if it is weighted.
        model: What gave the posterior, from `pooled`; None in the first format.
    """

    comparisons: Comparisons
    pooled: Comparisons
    conflicts: Flags
    posterior: Posterior
    on_goal: GoalPosterior | None
    evidence: list[str]
    basis: str
    advice: Advice | None = None
    final: Floats | None = None
    course: Course = field(default_factory=Course)
    parts: list[str] = field(default_factory=list)
    model: EffectModel | None = None


class Judge(Protocol):
    """What scoring needs of a run, in any stored format."""

    @property
    def terms(self) -> Terms: ...

    def infer(self, rows: pd.DataFrame, looks: pd.DataFrame) -> Inference | None:
        """From the trusted results in use, and `History.looks`. None if the run has no model of any of them."""


@dataclass(frozen=True)
class Scorer:
    """All that `score`, `plan` and `priors` need of a history.

    Attributes:
        answers: The `valid_prob` and the `idea` that a worksheet gave, by experiment and variant.
        past: The history's comparisons, or a sample of them; None without a model, or a finished test.
        caps: The largest true effect that the history supports on each metric.
        yardstick: What new rows are measured against.
        named: The history's comparisons that name an idea, with which a rerun is pooled.
        doubt: What the check of fit found against the model, if it was made.
        course, fading: What the history's snapshots showed.
        roles: How its primary metrics were pooled, and its goal added up.
    """

    terms: Terms
    model: EffectModel | Withheld
    answers: Table
    past: Comparisons | None
    caps: dict[str, float]
    priors: Normals | Withheld
    yardstick: Yardstick = field(default_factory=Yardstick)
    named: Comparisons | None = None
    doubt: str | None = None
    course: Course = field(default_factory=Course)
    fading: Fading | None = None
    roles: Roles = field(default_factory=Roles)

    def __post_init__(self) -> None:
        modelled, rule = set() if isinstance(self.model, Withheld) else set(self.model.metrics), self.terms.rule
        needed = set() if isinstance(rule, Withheld) else {rule.goal}
        if not needed <= modelled == set(self.caps) == set(self.past.metrics if self.past else modelled):
            raise ValueError("the rule, the model and the history do not have the same metrics")
        for each in filter(None, (self.past, self.named)):
            if not each.effect.shape == each.se.shape == each.own_se.shape == (len(each.about), len(each.metrics)):
                raise ValueError("the history's arrays do not match")

    def prepared(self, new: History) -> History:
        """New results with their roles, and with the worksheet's answers on any comparison that it had."""
        new = replace(new, table=self._answered(new.table))
        if isinstance(self.model, Withheld):
            return self.roles.applied_to(new)
        # Wherever it can be, a primary is pooled unless the goal's estimate reads it under its own name.
        shared = self.model.metrics
        if PRIMARY in shared:
            shared = [metric for metric in self.roles.shared if metric in self.model.blocks[0].metrics]
        return replace(self.roles, shared=[*shared, *self._read_by_rule]).applied_to(new)

    @property
    def _read_by_rule(self) -> list[str]:
        rule = self.terms.rule
        if isinstance(rule, Withheld):
            return []
        return [*rule.guardrails, *(rule.threshold.metrics if rule.threshold else [])]

    def _answered(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.answers.empty:
            return table
        found = table[KEY].join(self.answers.set_index(KEY), on=KEY)
        idea = found["idea"].where(found["idea"] != "").fillna(table["idea"])
        return table.assign(valid_prob=found["valid_prob"].fillna(table["valid_prob"]), idea=idea)

    def infer(self, rows: pd.DataFrame, looks: pd.DataFrame) -> Inference | None:
        measured, rule, rows = self.model, self.terms.rule, by_role(rows)
        if isinstance(measured, Withheld) or not rows["metric"].isin(measured.metrics).any():
            return None
        new = Comparisons.from_rows(rows, list(dict.fromkeys([*measured.metrics, *self._read_by_rule])))
        model = lasting(measured, self.fading, thin_looks(looks_of(new, looks)))
        stopping, shown = None, new
        if self.past and not isinstance(rule, Withheld) and new.about["running"].any():
            stopping = Stopping(measured, model, rule, self.course, self.past)
            days = rows.pivot(index=KEY, columns="metric", values="days").reindex(index=new.index, columns=new.metrics)
            running = Running.of(new, self.course, days.to_numpy(float))
            new = running.projected
        runs = self._with_earlier_runs(new)
        pooled = model.pooled(runs)[: len(new)]
        on_goal = None if isinstance(rule, Withheld) else rule.posterior(model, pooled, measured=shown)
        advice = stopping.advise(running, pooled, on_goal) if stopping and on_goal else None
        posterior = model.posterior(pooled)
        return Inference(
            comparisons=shown,
            pooled=replace(pooled, about=runs.about[: len(new)]),
            conflicts=conflicts(runs)[: len(new)],
            posterior=running.widened(posterior) if stopping else posterior,
            on_goal=on_goal,
            evidence=model.blocks[0].speaks_for,
            basis={1: "goal alone", 2: "proxy and goal"}.get(len(model.metrics), "all metrics"),
            advice=advice,
            final=advice.running.intervals(measured, self.course) if advice else None,
            course=self.course,
            parts=model.weighted_goal.parts if model.weighted_goal else [],
            model=model,
        )

    def _with_earlier_runs(self, new: Comparisons) -> Comparisons:
        """The `new` comparisons, and then the history's other runs of their ideas. Case and spacing do not count.

        A comparison that is in both is the new one, and keeps the idea that the history gave it.
        """
        ideas = new.about["idea"].map(bare)
        if self.named is None:
            return replace(new, about=new.about.assign(idea=ideas))
        known = self.named.on(new.metrics)
        known = replace(known, about=known.about.assign(idea=known.about["idea"].map(bare)))
        new_keys, known_keys = _caseless_keys(new), _caseless_keys(known)
        inherited = known.about["idea"].groupby(known_keys).first().reindex(new_keys, fill_value="")
        ideas = ideas.where(ideas != "", inherited.set_axis(ideas.index))
        earlier = known.about["idea"].isin(ideas) & ~known_keys.isin(new_keys)
        return replace(new, about=new.about.assign(idea=ideas)).joined(known[earlier.to_numpy()])

    def planner(self, metric: str, area: str | None = None) -> Planner | Withheld:
        if isinstance(self.model, Withheld) or self.past is None or metric in self.terms.obstacles:
            return self.terms.obstacles.get(metric, NO_RESULT)
        return Planner.of(self.model, self.past, metric, self.caps, area, self.course.growth)


def _caseless_keys(comparisons: Comparisons) -> pd.Series:
    return (comparisons.about["experiment"] + "\n" + comparisons.about["variant"]).str.casefold()
