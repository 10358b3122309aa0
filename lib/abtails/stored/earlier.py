"""Runs in the stored formats of earlier releases, behind the interface that scoring uses today."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from abtails.advice.release.policy import Policy
from abtails.advice.release.practice import is_followed, superseded
from abtails.advice.release.rules import GoalPosterior, Threshold
from abtails.advice.weekly.scorer import Inference, Scorer, Terms, named_ideas
from abtails.arrays import Z95, Estimate, Floats
from abtails.data.audit.screen import screen
from abtails.data.audit.split import check_splits
from abtails.data.audit.validity import trusted
from abtails.data.audit.yardstick import Yardstick, measure, plausible_days, proven_size
from abtails.data.pairing import Source, pair_up
from abtails.data.read.results import read_results
from abtails.errors import Withheld
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import Posterior
from abtails.estimators.proxy import marginal2d
from abtails.estimators.tails import marginal
from abtails.estimators.tails.prior import Prior
from abtails.estimators.time.lengths import usual_lengths
from abtails.estimators.time.movement import Course, Movement, Projection
from abtails.parameters.data import DataParameters
from abtails.stored.run import REBUILD, Run


@dataclass(frozen=True)
class _Prior(Prior):
    """That format wrote an infinite number as null."""

    se_range: tuple[float, Annotated[float, BeforeValidator(lambda end: end or math.inf)]] = (0.0, math.inf)


@dataclass(frozen=True)
class _Single:
    """One metric's prior. `rows`, the size of the history, sets how many `draws` a posterior is averaged over."""

    draws: Annotated[list[_Prior], Field(min_length=1)]
    rows: Annotated[int, Field(gt=0)]

    def posterior(self, effect: Floats, se: Floats) -> Floats:
        found = (marginal.posterior(effect, se, prior) for prior in self.draws[: max(400_000 // self.rows, 4)])
        return np.asarray(np.mean([(each.mean, each.prob_positive) for each in found], axis=0))


@dataclass(frozen=True)
class _Pair:
    """Draws of the fit of the proxy and the goal, which the rules use if the proxy `helps`."""

    draws: Floats
    noise_source: Source
    noise_corr: float
    helps: bool

    def __post_init__(self) -> None:
        if self.draws.shape[1:] != (6,):
            raise ValueError("a draw of the pair's fit has six numbers")

    def posterior(self, rows: pd.DataFrame, proxy: str | None, goal: str) -> pd.DataFrame:
        matching = pair_up(rows, proxy, goal)
        each = np.full(len(matching.pairs), np.nan)
        if self.noise_source == "nested" and matching.goal_rows["control_mean"].notna().any():
            each = matching.from_nesting()
        elif self.noise_source in ("nested", "column"):
            each = matching.from_column()
        pairs = matching.with_noise(self.noise_source, each, Estimate.from_error(self.noise_corr, 0.0)).pairs
        found = marginal2d.posterior(pairs, np.where(np.isnan(self.draws), math.inf, self.draws))
        return pd.DataFrame({"mean": found.goal_mean, "positive": found.goal_prob_positive}, matching.goal_rows.index)


@dataclass(frozen=True)
class Released:
    """Such a run's models.json. It gives no intervals and no decision."""

    priors: dict[str, _Single]
    goal: str | None
    proxy: str | None
    joint: _Pair | None

    @property
    def terms(self) -> Terms:
        metrics = [metric for metric in dict.fromkeys([self.goal, self.proxy, *self.priors]) if metric is not None]
        return Terms(metrics, {}, self.goal, self.proxy, REBUILD, percent=False, turned=[])

    def infer(self, rows: pd.DataFrame, looks: pd.DataFrame) -> Inference | None:
        metrics = self.terms.metrics
        if not rows["metric"].isin(metrics).any():
            return None
        comparisons = Comparisons.from_rows(rows, metrics)
        found = np.full((2, *comparisons.effect.shape), np.nan)
        for at, metric in enumerate(metrics):
            if metric in self.priors and (seen := np.isfinite(comparisons.effect[:, at])).any():
                found[:, seen, at] = self.priors[metric].posterior(
                    comparisons.effect[seen, at], comparisons.se[seen, at]
                )
        goal, helps = found[:, :, 0].copy(), bool(self.joint and self.joint.helps)
        if self.joint and rows["metric"].isin([self.proxy, self.goal]).any():
            both = self.joint.posterior(rows, self.proxy, str(self.goal))
            joint = both.reindex(comparisons.index).to_numpy().T
            found[:, :, 0], goal = np.where(np.isnan(goal), joint, goal), joint if helps else goal
        unknown = np.full(found[0].shape, np.nan)
        posterior = Posterior(metrics, found[0], unknown, unknown, found[1], unknown)
        on_goal = GoalPosterior(goal[0], goal[1], {}) if self.goal else None
        conflicts = np.zeros(comparisons.effect.shape, dtype=bool)
        basis = "proxy and goal" if helps else "goal alone"
        return Inference(comparisons, comparisons, conflicts, posterior, on_goal, metrics[:2], basis)


def from_format_2(scorer: Scorer, run: Run) -> Scorer:
    """With all that format 3 holds. The model stays as it is, and so do its posteriors, plans and priors."""
    if scorer.past is None:
        return scorer
    about = scorer.past.about.assign(running=False, outlier=False, test_type="", reach=np.nan, planned_days=np.nan)
    past = replace(scorer.past, about=about)
    rule = scorer.terms.rule
    if not isinstance(rule, Withheld):
        # That format left out a guardrail on a metric that it had no model of.
        unmodelled = {metric: harm for metric, harm in run.params.guardrails.items() if metric not in past.metrics}
        rule = _if_followed(replace(rule, guardrails=rule.guardrails | unmodelled), past, run)
    course = Course(lengths=usual_lengths(past, past.settled))
    scorer = replace(scorer, terms=replace(scorer.terms, rule=rule), course=course)
    return replace(scorer, past=past, yardstick=_yardstick(past, scorer.terms.percent), named=_named(past, run))


def from_format_3(scorer: Scorer, run: Run) -> Scorer:
    """Its posteriors stay as they are, and today's rules decide on them.

    Its model knows no surprises, and so cannot say which harm is unimportant: a collapse on any metric stops a test.
    """
    course = _EarlierCourse(**vars(replace(scorer.course, ships_on=scorer.terms.metrics)))
    rule, params = scorer.terms.rule, run.params
    if not isinstance(rule, Withheld):
        known = scorer.terms.percent or params.effect_kind is not None or params.effect_scale == "difference"
        rule = replace(rule, units_known=known)
    return replace(scorer, terms=replace(scorer.terms, rule=rule), course=course)


class _EarlierMovement(Movement):
    """Up to format 3, the error of a running result grew with the result."""

    def towards_the_end(self, effect: Floats, se: Floats, span: Floats) -> Projection:
        estimate, _, final_se, _ = super().towards_the_end(effect, se, span)
        noise, wander = self._half_widths(span, se**2 - final_se**2)
        beyond = np.maximum(estimate**2 - noise, 0.0)
        nearest = beyond / (np.abs(estimate) + np.sqrt(noise + wander * beyond))
        variance = final_se**2 + (noise + wander * np.maximum(nearest, final_se) ** 2) / Z95**2
        return Projection(estimate, np.sqrt(variance), final_se, np.zeros(estimate.shape))


class _EarlierCourse(Course):
    def of(self, metric: str) -> Movement:
        return _EarlierMovement(**vars(super().of(metric)))


def _if_followed(rule: Policy, past: Comparisons, run: Run) -> Policy:
    """That format kept the nearest simple rule, however far from the record it was."""
    recorded = past.about["shipped"].notna().groupby(past.experiment).transform("any").to_numpy()
    if not isinstance(rule.threshold, Threshold) or not recorded.any():
        return rule
    practice = ((run.results.get("release") or {}).get("recommendation") or {}).get("practice")
    shipped = (past.about["shipped"] == 1).to_numpy()
    decided = recorded & ~superseded(past, shipped)
    followed = practice != "loose" and is_followed(rule.threshold.ships(past[decided]), shipped[decided], 1)
    return rule if followed else replace(rule, threshold=None)


def _yardstick(past: Comparisons, lifts: bool) -> Yardstick:
    about = past.about.assign(holdback=False, given_rate=np.nan, planned_share=np.nan)
    results = (
        pd.concat(
            about.assign(metric=metric, effect=past.effect[:, j], se=past.se[:, j], stated_se=past.se[:, j])
            for j, metric in enumerate(past.metrics)
        )
        .dropna(subset="effect")
        .reset_index(drop=True)
    )
    results["size"] = proven_size(results, lifts=lifts)
    treated = (about["n"] * about["control_share"]).round()
    _, splits = check_splits(about.assign(metric="", control_n=about["n"] - treated, treatment_n=treated), "auto")
    areas = sorted(set(about["area"]) - {""})
    return Yardstick(measure(results), areas, splits, lifts, None, plausible_days(about["date"])[0])


def _named(past: Comparisons, run: Run) -> Comparisons | None:
    """`past` may be only a sample, so an idea's runs come from the run's own table where that is still there."""
    table = run.folder / "experiments.csv"
    if not (past.about["idea"] != "").any() or not table.is_file():
        return named_ideas(past)
    history = screen(read_results(table, DataParameters(), partial=True), DataParameters())
    rows = trusted(history.table).query("excluded_by == '' and idea != ''")
    return Comparisons.from_rows(rows, past.metrics) or None
