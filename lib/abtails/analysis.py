"""One history and its parameters, with each result computed on first use.

`Analysis` reads in the order of the work: the history, its audit, the papers' fits, the model, the decisions, and what
a run stores. A part only hands other parts to the room that computes it.
"""

import warnings
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from abtails.advice.checks.fit_check import NO_SIGNAL, FitCheck, check_fit
from abtails.advice.checks.folds import Folds, fit_folds
from abtails.advice.checks.pair import Assessment, assess_proxy
from abtails.advice.checks.prior_sensitivity import prior_sensitivity
from abtails.advice.impact.delivery import Delivery, Impact, adds_up
from abtails.advice.impact.holdbacks import Holdback, HoldbackCheck, read_holdbacks
from abtails.advice.impact.launches import Launches, find_launches
from abtails.advice.impact.scenarios import chance_real, find_scenarios
from abtails.advice.impact.tags import Tag, compare_tags
from abtails.advice.impact.teams import Teams, compare_teams
from abtails.advice.planning.duration import NO_SNAPSHOTS, Duration, describe_duration
from abtails.advice.planning.plan import Planning, plan_tests
from abtails.advice.planning.priors import NOT_LIFTS, Normals, fit_normals
from abtails.advice.planning.sizing import NO_RESULT, Planner, Size, largest_effects
from abtails.advice.release import rules
from abtails.advice.release.backtest import Backtest, backtest
from abtails.advice.release.choice import Release, choose_rule, early_metrics, has_goal_on_time, often_skipped
from abtails.advice.release.kinds import Kind, find_kinds
from abtails.advice.release.policy import Policy, usual_margin
from abtails.advice.release.practice import Practice, broken_rules, find_practice, primary_columns, shipping_record
from abtails.advice.release.ranking import NO_EARLY_METRIC, Ranking, rank
from abtails.advice.release.valuation import MOST_COMPARISONS, Pace, Valuation, recent_tests
from abtails.advice.release.weights import NOT_WEIGHTED, TradeOff, vary_weights
from abtails.advice.weekly import views
from abtails.advice.weekly.scorer import Scorer, Terms, named_ideas, worksheet_answers
from abtails.advice.weekly.stopping import Stopping
from abtails.arrays import KEY, Estimate, Flags, Table
from abtails.data.audit.findings import Audit, examine
from abtails.data.audit.screen import History, screen
from abtails.data.audit.split import Splits, summarise_splits
from abtails.data.audit.validity import Lasso, Review, choose, extended, fit_lasso, take_stock, trusted
from abtails.data.audit.worksheet import apply_worksheet
from abtails.data.pairing import Matching, MeasuredNoise, measured_noise, pair_with_noise
from abtails.data.platforms.pages import other_names
from abtails.data.reach import Reach, by_metric
from abtails.data.read import noise
from abtails.data.read.layout import OFFLINE
from abtails.data.read.names import require_known
from abtails.data.read.results import read_results
from abtails.data.roles import Roles, not_rare
from abtails.errors import InputError, Withheld, required
from abtails.estimators.effects.comparisons import NO_HARM_GROUP, PRIMARY, Comparisons, as_role
from abtails.estimators.effects.effects import EffectModel, Posterior
from abtails.estimators.effects.fit import Options, fit_model
from abtails.estimators.effects.fitting import Fitting, known_noise
from abtails.estimators.tails.description import (
    MOST_METRICS,
    AreaFits,
    Checks,
    MetricRows,
    Tails,
    check,
    describe_tails,
    fit_areas,
)
from abtails.estimators.tails.planning import Reproduction, paper_figures
from abtails.estimators.tails.prior import Observations, Prior
from abtails.estimators.tails.triage import Triage, assess_triage
from abtails.estimators.time.fading import Fading
from abtails.estimators.time.lasting import lasting
from abtails.estimators.time.lengths import fixed_in_advance, usual_lengths
from abtails.estimators.time.looks import ends_with_goal, looks_of, thin_looks
from abtails.estimators.time.movement import Course, Movement, fit_growth, fit_movement
from abtails.parameters.data import AuditPlan
from abtails.parameters.model import Parameters
from abtails.parameters.simulation import Simulation
from abtails.parts import Parts, local_part, need, part
from abtails.simulators import company
from abtails.simulators.history import HIDDEN, audit_by_truth, how_to_read, simulate_history, with_truth
from abtails.simulators.study import RuleContest, World, compare_rules, fitted_world

NO_GOAL = Withheld("The parameters do not say which metric is the goal.", "Name it with the parameter `goal`.")
_UNKNOWN_UNITS = (
    "The data does not show whether an effect of 2 is 2% or 200%, so {} cannot be applied. Set `effects_are`: to "
    "`ratio` if 0.05 means 5%, to `ratio_percent` if 5 does, or to `pooled_percent`, `multiplier` or `difference`."
)
_MOST_PAST = 3000
_COMMON_SHARE, _MOST_COMMON = 0.1, 12
_T = TypeVar("_T")


class Analysis(Parts):
    """One history and its parameters. Each part is computed on first use, and is a result or `Withheld`."""

    def __init__(self, params: Parameters, folder: Path | None = None, data: pd.DataFrame | None = None) -> None:
        super().__init__(params, folder)
        self._source = params.data if data is None else data

    def _overview(self) -> dict[str, object]:
        data = "a data frame" if isinstance(self._source, pd.DataFrame) else self._source or "simulated"
        return {"data": data, "goal": self.params.goal or "not named in the parameters"} | super()._overview()

    @property
    def simulated(self) -> bool:
        return self._source is None

    @cached_property
    def recipe(self) -> Simulation | None:
        """The distributions that the history was simulated from. Real data and the company have none."""
        return self.params.simulate if self.simulated and not self.params.simulate.company else None

    @property
    def truth(self) -> pd.DataFrame | None:
        """If simulated, the true effects by experiment and variant, with a column a metric, measured yet or not."""
        return self._simulation[1] if self.simulated else None

    @part
    def history(self) -> History:
        """Every comparison, with a filled-in worksheet applied. If simulated, its table has `true_effect`."""
        history = self.roles.applied_to(self._screened)
        if self.simulated and self.params.simulate.audited:
            used = history.table[history.table["excluded_by"] == ""]
            listed = choose(used, self._plan(used), self.rng("worksheet"))
            history = replace(history, table=audit_by_truth(history.table, listed))
        return history

    @part
    def roles(self) -> Roles:
        """How the tests' primary metrics are pooled, and how a weighted goal is added up."""
        return Roles.of(self._screened, self._named_metrics, self.params.goal_weights, self.turned, self._matrix)

    @part
    def _screened(self) -> History:
        params = self.params
        history = (
            self._read_simulation() if self._source is None else screen(read_results(self._source, params), params)
        )
        if params.audit.worksheet:
            audited = apply_worksheet(history.table, params.audit.worksheet, other_names(self._source))
            history = replace(history, table=audited)
        table, used = history.table, history.table["excluded_by"] == ""
        known = list(table["metric"].unique())
        for key, names in params.named_metrics.items():
            may_be_primary = key == "practice" and (table["primary_metric"] != "").any()
            require_known(key, names, known + [PRIMARY, "primary"] * bool(may_be_primary))
        require_known("practice", set(params.stated_rules) - {"", NO_HARM_GROUP}, history.yardstick.areas)
        for scope in params.holdbacks.values():
            require_known("holdbacks", scope.launches, table["experiment"].unique())
            require_known("holdbacks", [scope.area] if scope.area else [], history.yardstick.areas)
        if not params.goal_weights and (goal := self._goal_among(known)) in params.guardrails:
            raise InputError(f"`guardrails` names the goal, {goal!r}; a guardrail is another metric to protect.")
        if params.in_effect_units and not history.units_known:
            raise InputError(_UNKNOWN_UNITS.format(" and ".join(f"`{key}`" for key in params.in_effect_units)))
        if not used.any():
            steps = history.funnel[["label", "rows"]].to_numpy()[:-1]
            raise InputError(f"No row is left to study. {'; '.join(f'{label}: {n:,}' for label, n in steps)}.")
        return history

    @cached_property
    def metrics(self) -> list[str]:
        """The goal and any parts of it, then its proxies, then the rest."""
        return self._in_order([*self.history.table["metric"].unique()], self._named_goal)

    @cached_property
    def rare_metrics(self) -> list[str]:
        """Those that too few tests measured to be modelled. They are only shown for their own tests."""
        rows = self._used
        return sorted(set(rows["metric"]) - set(rows.loc[rows["role"].isin(self._modelled), "metric"]))

    @cached_property
    def _used(self) -> pd.DataFrame:
        return self.history.table[self.history.table["excluded_by"] == ""]

    @cached_property
    def _modelled(self) -> list[str]:
        """Each `role` that is not rare, in the order of `metrics`."""
        kept = not_rare(self._used, "role", [self.metrics[0], *self._named_metrics, PRIMARY])
        return [metric for metric in dict.fromkeys([*self.metrics, PRIMARY]) if metric in kept]

    @cached_property
    def common_metrics(self) -> list[str]:
        """The metrics that a table shows: those that the parameters name, and the most measured of the others."""
        rows, named = self.audit.rows, {self.metrics[0], *self._named_metrics, PRIMARY}
        share = rows.groupby("role")["experiment"].nunique() / rows["experiment"].nunique()
        common = share[share >= min(_COMMON_SHARE, share.max())].nlargest(_MOST_COMMON).index
        return [metric for metric in self._modelled if metric in named or metric in common]

    @part
    def turned(self) -> list[str]:
        """The metrics for which a fall is good. Their effects have been turned, so that positive is good."""
        table = self._screened.table
        return sorted({*table.loc[table["sign"] < 0, "metric"].unique(), *self.params.lower_is_better})

    @cached_property
    def goal(self) -> str | None:
        return self._goal_among(self.metrics)

    @cached_property
    def proxies(self) -> list[str]:
        proxy = self.recipe.proxy if self.recipe else None
        return self.params.proxies or ([proxy.name] if proxy and proxy.name not in self._goal_parts else [])

    # The audit

    @part
    def audit(self) -> Audit:
        """The rows in use with their weights, what stands in the way of advice, and the team's habits."""
        params, labels = self.params, {PRIMARY: "the primary metrics"} | self.params.labels
        measured = [metric for metric in self._modelled if not (self.roles.goal and metric == self.goal)]
        return examine(
            self.history,
            self._plan(self._used),
            {metric: labels.get(metric, metric) for metric in measured},
            self._in_order([], None if self.roles.goal else self.goal),
            complete=params.complete_export,
            rng=self.rng("lasso"),
        )

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """The results far beyond the rest of their metric's that nobody has audited, with the goal's first."""
        rows = self.audit.rows
        found = rows[rows["outlier"] & rows["valid_prob"].isna() & ~rows["role"].isin(self.audit.obstacles)]
        found = found[found["role"].isin(self._modelled)]
        found = found.sort_values("metric", key=lambda metric: metric.map(self.metrics.index), kind="stable")
        return found[[*KEY, "metric", "effect", "se", "control_share"]].reset_index(drop=True)

    @part
    def worksheet(self) -> Table:
        """The comparisons for a person to check, as `write_worksheet` takes them."""
        listed = choose(self.audit.rows, extended(self._plan(self._used), self.audit.metrics), self.rng("worksheet"))
        return listed.join(self._tags, on=KEY)

    @cached_property
    def review(self) -> Review:
        """How much is in use, and how much of it a person has checked."""
        table, rows = self.history.table, self.audit.rows
        if goal := self.roles.goal:
            table, rows = (each[each["metric"] != goal.name] for each in (table, rows))
        return take_stock(table, rows, self.worksheet)

    @cached_property
    def splits(self) -> Splits:
        """Whether users were split as planned, and when they were not."""
        return summarise_splits(self.history.split)

    @part
    def lasso(self) -> Lasso | None:
        """Whether the size of an effect on the first metric predicts its audited validity, if enough were audited."""
        rows, lead = self.audit.rows, self.metrics[0]
        seen = rows[(rows["metric"] == lead) & rows["valid_prob"].notna()]
        if seen.empty:
            return None
        weighed_by = self.audit.metrics[lead].lasso
        return weighed_by or fit_lasso(seen["effect"].to_numpy(), seen["valid_prob"].to_numpy(), self.rng("lasso"))

    @property
    def _named_goal(self) -> str | None:
        return (
            self.roles.goal.name if self.params.goal_weights and self.roles.goal else next(iter(self._goal_parts), None)
        )

    @property
    def _goal_parts(self) -> list[str]:
        if self.params.goal or not self.simulated:
            return self.params.goal_parts
        return [self.recipe.goal.name if self.recipe else company.GOAL]

    @property
    def _named_metrics(self) -> list[str]:
        """Those that the parameters give a part to play."""
        return [*self._goal_parts, *self.proxies, *self.params.guardrails, *self.params.named_metrics["practice"]]

    def _goal_among(self, metrics: list[str]) -> str | None:
        return self._named_goal or (metrics[0] if len(metrics) == 1 and not self.proxies else None)

    def _in_order(self, metrics: list[str], goal: str | None = None) -> list[str]:
        return [each for each in dict.fromkeys([goal, *self._goal_parts, *self.proxies, *metrics]) if each is not None]

    def _plan(self, used: pd.DataFrame) -> AuditPlan:
        """A weighted goal's sum covers only some tests, so its first part leads."""
        kept = not_rare(used, "role", self._named_metrics)
        metrics = self._in_order([role for role in used["role"].unique() if role in kept])
        return self.params.audit.plan(metrics, next(iter(self._goal_parts), None), used.groupby(KEY).ngroups)

    @cached_property
    def _tags(self) -> pd.DataFrame:
        return views.tags_of(self.history.table, self.params.tags)

    @cached_property
    def _simulation(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The export, and the truth under the signs that these parameters give its effects."""
        export, truth = simulate_history(self.params.simulate, self.rng("history"))
        return export, truth * [-1 if metric in self.params.lower_is_better else 1 for metric in truth]

    def _read_simulation(self) -> History:
        export, truth = self._simulation
        known = how_to_read(self.params.simulate)
        hidden = export.columns.intersection(HIDDEN)
        params = self.params.model_copy(update=known)
        history = screen(read_results(export.drop(columns=hidden), params), params)
        return replace(history, table=with_truth(history.table, export, truth))

    # The two papers' fits, on which no decision rests

    @part
    def tails(self) -> Tails:
        """Each metric's Student-t distribution of true effects, as Azevedo, Deng, Montiel Olea, Rao and Weyl fit it."""
        return describe_tails(self._by_metric, self.audit.error_factors.get(self.metrics[0]))

    @local_part
    def tail_check(self) -> Checks | None:
        """The first metric's z-scores beside those that its tail fit expects, if it has one."""
        data, prior = Observations.from_rows(self._by_metric[self.metrics[0]].rows), self.tails.fit.prior
        return check(data, prior, self.rng("tail checks")) if prior else None

    @part
    def area_tails(self) -> dict[str, AreaFits] | Withheld:
        """The same by area, for the first ten metrics."""
        lead = self._by_metric[self.metrics[0]]
        if not (lead.rows["area"] != "").any():
            return Withheld("The data names no areas.", "A column `area` would add it.")
        return lead.obstacle or {
            metric: fit_areas(self._by_metric[metric]) for metric in [*self._by_metric][:MOST_METRICS]
        }

    @part
    def pair(self) -> Assessment | Withheld:
        """The joint fit of the first proxy and the goal, as Gazvoda and Katsimerou make it."""
        if len(self.metrics) == 1:
            return Withheld("The data has one metric.", "A second, named as `proxy`, would add it.")
        if self.goal is None or not self.proxies:
            return Withheld("This needs to know the goal and its proxy.", "Name them as `goal` and `proxy`.")
        proxy, goal = self.proxies[0], self.goal
        rows = {metric: self._by_metric[metric] for metric in (proxy, goal)}
        obstacle = rows[goal].obstacle or rows[proxy].obstacle
        return obstacle or assess_proxy(self.matching(proxy, goal), rows, self.tails.fits, self.params, self.rng)

    @part
    def triage(self) -> Triage | Withheld:
        """Whether offline scores predict the online effect on the goal."""
        columns = [column for column in self.audit.rows.columns if column.startswith(OFFLINE)]
        if not columns:
            return Withheld(
                "The data has no offline scores.",
                "To check whether they predict online results, name their columns in `offline_scores`.",
            )
        if self.goal is None:
            return NO_GOAL
        goal = self._by_metric[self.goal]
        too_few = Withheld(
            "This history cannot tell: too few experiments have every offline score, or one score is constant or "
            "copies another.",
            "",
        )
        rows = trusted(goal.rows)
        scores = rows[columns].rename(columns=lambda column: column.removeprefix(OFFLINE))
        return goal.obstacle or assess_triage(scores, rows) or too_few

    @part
    def study(self) -> RuleContest | Withheld:
        """Gazvoda and Katsimerou's study of four release rules, in the world that is set or else in the fitted one."""
        if isinstance(world := self._world(), Withheld):
            return world
        return compare_rules(world, self.params, self.audit.rows["experiment"].nunique(), self.rng("study"))

    @part
    def reproduction(self) -> Reproduction | Withheld:
        """The planning figures of a published prior, recomputed. They owe nothing to the history."""
        if (paper := self.params.published.planning) is None:
            return Withheld("No published prior is given.", "Give one as `published.planning`.")
        prior = Prior(*paper.student_t)
        return Reproduction(paper_figures(prior, sigma=paper.sigma, users=paper.users), paper.figures)

    def measured_noise(self, metric: str) -> MeasuredNoise | None:
        """The measured correlation of a metric's noise with the goal's, if the parameters or the data give one."""
        if self.goal is None:
            return None
        return measured_noise(self.history.table, metric, self.goal, self.params.noise_for(metric), self._matrix)

    def matching(self, proxy: str, goal: str) -> Matching:
        """Two metrics' trusted results side by side, as the joint fit takes them."""
        found = pair_with_noise(self.history.table, proxy, goal, self.params.noise_for(proxy), self._matrix)
        return replace(found, pairs=found.pairs.with_errors_times(self._factor(proxy).mean, self._factor(goal).mean))

    @cached_property
    def _matrix(self) -> pd.DataFrame | None:
        return noise.read_matrix(self.params.noise_file) if self.params.noise_file else None

    def _factor(self, metric: str) -> Estimate:
        return self.audit.error_factors.get(metric, Estimate(1.0, 1.0, 1.0))

    @cached_property
    def _by_metric(self) -> dict[str, MetricRows]:
        rows, found = self.audit.rows, {}
        places, rare = rows.groupby("metric").indices, set(rows["metric"]) - not_rare(rows, "metric", self._modelled)
        obstacles = self.audit.obstacles | (
            {str(self.goal): self.obstacle} if self.roles.goal and self.obstacle else {}
        )
        for metric in (metric for metric in self.metrics if metric not in rare):
            own, factor = rows.iloc[places.get(metric, np.arange(0))], self._factor(metric)
            stretches = tuple(end / factor.mean for end in (factor.lower, factor.upper) if end != factor.mean)
            obstacle = obstacles.get(own["role"].iloc[0] if len(own) else metric)
            found[metric] = MetricRows(own.assign(se=own["se"] * factor.mean), stretches, obstacle)
        return found

    def _world(self) -> World | Withheld:
        if self.params.world:
            return World.from_settings(self.params.world)
        if self.goal is None:
            return NO_GOAL
        goal, prior, pair = self._by_metric[self.goal], self.tails.fit.prior, self.pair
        if goal.obstacle or prior is None:
            reason = "The simulation needs a fit of the goal's tails, and its results are too few or too noisy for one."
            return goal.obstacle or Withheld(reason, "")
        joint = (pair.answer, pair.pairs) if isinstance(pair, Assessment) and pair.answer else None
        return fitted_world(Observations.from_rows(trusted(goal.rows)), prior, joint)

    # The model

    @cached_property
    def comparisons(self) -> Comparisons:
        """The trusted results, with the goal first."""
        rows = trusted(self.audit.rows)
        usable = set(rows["role"].unique()) - set(self.audit.obstacles)
        if (goal := self.roles.goal) and not usable >= set(goal.parts):
            usable.discard(goal.name)
        return Comparisons.from_rows(rows, [metric for metric in self._modelled if metric in usable])

    @cached_property
    def obstacle(self) -> Withheld | None:
        """What stands in the way of every decision on the goal, if anything does."""
        if self.goal is None:
            return NO_GOAL
        if self.goal in self.comparisons.metrics:
            if np.isfinite(self.comparisons.effect[self.comparisons.settled, 0]).any():
                return None
            return Withheld("No test with a result on the goal has finished.", "Add finished tests to the data.")
        if faults := [self.audit.obstacles[m] for m in (self.goal, *self._goal_parts) if m in self.audit.obstacles]:
            return faults[0]
        if self.roles.goal:
            return Withheld("No usable test measured every part of the goal.", "Leave a part out of `goal`.")
        return Withheld("No result on the goal is left once the filters and the audit are applied.", "")

    @cached_property
    def noise(self) -> pd.DataFrame:
        """The measured correlations of the noise, signed as the effects are. The model learns those that are NaN."""
        signs = self.audit.rows.groupby("role")["sign"].first()[self.comparisons.metrics]
        # The A/A tests are in the model already.
        with_goal = {metric: each.typical.mean for metric, each in self._measured_noise.items() if each.source != "aa"}
        return known_noise(self._matrix, signs, with_goal)

    @part
    def model(self) -> EffectModel | Withheld:
        """The distribution of true effects on all the metrics."""
        if not self.comparisons.metrics:
            return next(iter(self.audit.obstacles.values()), Withheld("The audit found every result invalid.", ""))
        model = self.fit(self.comparisons, self.rng("model"))
        if model.warning:
            warnings.warn(model.warning, RuntimeWarning, stacklevel=5)
        return model

    def to_arviz(self, *, effects: bool = True) -> Any:
        """The model's draws for ArviZ. The true `effects` are as the tests measured them, before any fading."""
        return required(self.model).to_arviz(self.comparisons if effects else None)

    @local_part
    def fitting(self) -> Fitting | Withheld:
        """What the model saw, what it was told, and how its sampler did."""
        return Fitting.of(need(self.model), self.noise)

    @part
    def posterior(self) -> Posterior | Withheld:
        """Each of `comparisons`' true effects, as far as they last. Every file and total takes them from here."""
        return self._lasting.posterior(self.comparisons)

    @part
    def fading(self) -> Fading | None:
        """How effects fade, if the snapshots show that they clearly do."""
        return Fading.of(self._fixed_length_looks, None if self.obstacle else self.goal, self.rng("fading"))

    @part
    def movement(self) -> dict[str, Movement]:
        """How far results move before the end of a test, on each metric that has snapshots."""
        return fit_movement(self._thinned_looks, self._fixed_length_looks)

    @cached_property
    def _finished(self) -> Comparisons:
        return self.comparisons[self.comparisons.settled]

    @cached_property
    def _looks(self) -> pd.DataFrame:
        return looks_of(self._finished, self.history.looks)

    @cached_property
    def _thinned_looks(self) -> pd.DataFrame:
        return thin_looks(self._looks)

    @cached_property
    def _growth(self) -> float:
        return fit_growth(self._thinned_looks)

    @part
    def fixed_length(self) -> Flags:
        """Which finished comparisons ran for a time that did not follow their results, as far as snapshots show."""
        return fixed_in_advance(self._finished, self._looks)

    @cached_property
    def _fixed_length_looks(self) -> pd.DataFrame:
        return self._thinned_looks[self.fixed_length[self._thinned_looks["comparison"]]]

    @cached_property
    def _lasting(self) -> EffectModel:
        return lasting(need(self.model), self.fading, self._thinned_looks)

    def fit(
        self,
        comparisons: Comparisons,
        rng: np.random.Generator,
        *,
        errors: bool = True,
        only_needed: bool = False,
        other_prior: bool = False,
        rough: bool = False,
    ) -> EffectModel:
        """Fit the model to some of `comparisons`, as to all of them. It never sees an unconfirmed outlier."""
        comparisons = comparisons[~comparisons.unconfirmed]
        table = trusted(self.history.table)
        tests = table[table["excluded_by"] == "aa_test"]
        if len(tests):
            comparisons = comparisons.joined(Comparisons.from_rows(tests, comparisons.metrics))
        drivers = [] if self.obstacle else need(self.practice).drivers
        needed = [*drivers, *self.params.guardrails, *self.proxies, *primary_columns(comparisons)]
        # Unless durations undo it, the final error of a test that stopped early would tell the prior how it ended.
        errors &= self.audit.stopping.verdict == "fewer_days" or not self.audit.stopped_early
        goal = self.roles.goal if self.goal in comparisons.metrics else None
        options = Options(self.noise, self.audit.aa.doubted, other_prior, rough, goal)
        return fit_model(comparisons, rng, options, needed=needed, errors=errors, only_needed=only_needed)

    @property
    def _goal(self) -> str:
        """The goal, for a part that an `obstacle` withholds."""
        return need(self.obstacle or str(self.goal))

    @property
    def _usable_proxies(self) -> list[str]:
        return [metric for metric in self.proxies if metric in self.comparisons.metrics]

    @cached_property
    def _measured_noise(self) -> dict[str, MeasuredNoise]:
        known = [] if self.obstacle else self._usable_proxies
        return {metric: measured for metric in known if (measured := self.measured_noise(metric))}

    # What launched, and what it delivered

    @local_part
    def practice(self) -> Practice | Withheld:
        """How launches are chosen today."""
        goal = self._goal
        usual = PRIMARY if self.comparisons.has_primaries else next(iter(self._usable_proxies), goal)
        stated = {
            area: rules.Threshold(as_role(rule.metric, self.metrics), rule.z, rule.vetoes)
            for area, rule in self.params.stated_rules.items()
        }
        return find_practice(self.comparisons, shipping_record(self.history.table), usual, stated)

    @local_part
    def broken_rules(self) -> pd.DataFrame | Withheld:
        """The launches that broke their own area's rule."""
        return broken_rules(self.comparisons, need(self.practice), need(self.posterior).mean[:, 0])

    @cached_property
    def reach(self) -> Reach:
        """Whether it is known how much of the company each launch touches."""
        return Reach.of(self.comparisons)

    @local_part
    def launches(self) -> Launches | Withheld:
        """Which of `comparisons` count as launches."""
        return find_launches(self.history, self.comparisons, need(self.practice), need(self.posterior).mean[:, 0])

    @part
    def impact(self) -> Impact | Withheld:
        """What launches claimed and delivered, on every metric."""
        value = self.params.worth_of_goal if self.history.percent else None
        return self._delivery.impact(value, self._valued, self.rng("totals"))

    @property
    def true_total(self) -> float | None:
        """In a simulated history, what the launches truly delivered on the goal, company-wide."""
        if self.truth is None or self.obstacle:
            return None
        counted = self.comparisons[need(self.launches).launched]
        true = self.truth.reindex(counted.index)[list(self._weights)] @ pd.Series(self._weights)
        return float((true * counted.reach).sum())

    @property
    def _weights(self) -> dict[str, float]:
        return self.params.goal_weights or {self._goal: 1.0}

    @local_part
    def holdbacks(self) -> list[HoldbackCheck] | Withheld:
        """Each holdback beside its launches' own tests, on each metric, with the goal's first."""
        if self.obstacle or not self.params.holdbacks:
            return self.obstacle or []
        if not self.reach.settled:
            return Withheld("A holdback cannot be checked without the launches' reach.", self.reach.remedy)
        return need(self.impact).checks

    @part
    def teams(self) -> Teams | Withheld:
        """Each area's record, and whether ideas are getting smaller."""
        return compare_teams(self._lasting, self._finished, need(self.practice).held_to)

    @part
    def tags(self) -> list[Tag] | Withheld:
        """The groups of each of the parameters' `tags`, and whether their ideas differ."""
        finished, practice = self._finished, need(self.practice)
        shipped, tags = practice.shipped[self.comparisons.settled], self._tags.reindex(finished.index)
        live = shipped & ~finished.about["rolled_back"].to_numpy()
        return compare_tags(finished, tags, live, self._weights, practice.held_to)

    @local_part
    def kinds(self) -> list[Kind] | Withheld:
        """The kinds of ideas that the history clearly supports, if any."""
        return find_kinds(need(self.model).blocks[0], self.comparisons)

    @property
    def _delivery(self) -> Delivery:
        launches, model, comparisons, rows = (
            need(self.launches),
            self._lasting,
            self.comparisons,
            trusted(self.audit.rows),
        )
        return Delivery(
            model=model,
            comparisons=comparisons,
            posterior=need(self.posterior),
            launches=launches,
            scenarios=find_scenarios(model, self._without_test_size, comparisons, rows, launches),
            real=chance_real(comparisons, rows, self.history.yardstick),
            reach=by_metric(comparisons, rows, settled=self.reach.settled),
            holdbacks=self._holdbacks if self.reach.settled else [],
            additive=self._additive,
            may_fade=bool(self.fading and self.fading.unseen_goal),
        )

    @property
    def _without_test_size(self) -> EffectModel | None:
        """With no durations, a test's final error may betray how it ended. This model does not read it."""
        error = self._lasting.blocks[0].covariates.error
        if not error or error.days is not None:
            return None
        model = self.fit(self.comparisons, self.rng("rival"), errors=False, only_needed=True, rough=True)
        return lasting(model, self.fading, self._thinned_looks)

    @property
    def _holdbacks(self) -> list[Holdback]:
        lifts, metrics = self.history.percent and self.history.lift_declared, self._lasting.metrics
        factors = {metric: self._factor(metric).mean for metric in metrics}
        signs = {metric: (-1 if metric in self.turned else 1) * lifts for metric in metrics}
        return read_holdbacks(self.history.table, self.params, factors, signs)

    @property
    def _launched(self) -> pd.MultiIndex:
        return self.comparisons[need(self.launches).launched].index

    @property
    def _additive(self) -> bool:
        if self.params.additive is not None or not self.reach.settled:
            return bool(self.params.additive and self.reach.settled)
        counted = need(self.launches).launched & self.comparisons.settled
        likely = need(self.posterior).mean[:, 0] * self.comparisons.reach
        return adds_up(likely[counted], percent=self.history.percent)

    # Release rules

    @part
    def release(self) -> Release | Withheld:
        """The release rule to use, and what it gains over today's practice."""
        return self._choose_rule(self._valuation)

    @part
    def trade_off(self) -> TradeOff | Withheld:
        """For a weighted goal, that advice at half and at twice each weight."""
        goal = need(self.roles.goal or NOT_WEIGHTED)
        return vary_weights(goal, need(self.release), self._valuation, self._choose_rule)

    def _choose_rule(self, value: Valuation) -> Release:
        proxy = next(iter(self._usable_proxies), None)
        on_time = has_goal_on_time(self.comparisons, self._goal, self.proxies)
        practice, least_gain = need(self.practice), self.params.least_gain
        return choose_rule(value, practice, self._early, proxy, least_gain, goal_on_time=on_time)

    @part
    def backtest(self) -> Backtest | Withheld:
        """Each rule, replayed on the history with no trust in the model's estimates."""
        release, folds = need(self.release), need(self.folds)
        return backtest(self._valuation, release, folds, self.rng("backtest"))

    @part
    def ranking(self) -> Ranking | Withheld:
        """The early metrics, by what deciding on each would gain, and the best weighted score of them."""
        if not self._early:
            return NO_EARLY_METRIC
        return rank(self._valuation, self._early, need(self.practice).drivers, self.rng("composite"))

    @cached_property
    def _valuation(self) -> Valuation:
        launched, model, comparisons = need(self.launches).ever, self._lasting, self.comparisons
        guardrails = {metric: harm for metric, harm in self.params.guardrails.items() if metric in model.metrics}
        margin = self.params.harm_margin or usual_margin(comparisons)
        risk = self.params.guardrail_risk
        policy = Policy(self._goal, self._ship_cost, guardrails, guardrail_risk=risk, margin=margin)
        recent, at = recent_tests(comparisons), self._valued
        pace = Pace.of(comparisons[recent], additive=self._additive)
        return Valuation(model, comparisons[at], launched[at], recent[at], policy, pace, self.rng("scales"))

    @property
    def _ship_cost(self) -> float:
        unweighable = Withheld("`ship_cost` is company-wide, and so needs each launch's reach.", self.reach.remedy)
        return need(unweighable if self.params.ship_cost and not self.reach.settled else self.params.ship_cost)

    @cached_property
    def _valued(self) -> Flags:
        """The comparisons on which rules are valued and the model is checked."""
        return self.comparisons.sample(MOST_COMPARISONS, self.rng("rules")) & self.comparisons.settled

    @cached_property
    def _early(self) -> list[str]:
        early = early_metrics(self.comparisons, self._goal, self.proxies)
        return [metric for metric in early if metric in self.proxies or metric not in self._goal_parts]

    # Held-out experiments

    @part
    def folds(self) -> Folds | Withheld:
        """The model fitted without each third of the ideas, for the backtest and the check of fit."""
        rng = self.rng("folds")
        return fit_folds(self._to_hold_out, partial(self.fit, rng=rng, rough=True), rng)

    @part
    def fit_check(self) -> FitCheck | Withheld:
        """Whether the model predicts experiments that it has not seen, and whether the goal shows any signal."""
        folds, rng = need(self.folds), self.rng("fit check")
        other = self.fit(self.comparisons, rng, only_needed=True, other_prior=True, rough=True)
        other = lasting(other, self.fading, self._thinned_looks)
        posterior, launched = need(self.posterior), need(self.launches).launched
        sensitivity = prior_sensitivity(other, self.comparisons, posterior, launched, need(self.impact), rng)
        fit = partial(self.fit, rng=rng, only_needed=True, rough=True)
        return check_fit(self._to_hold_out, folds, fit, self.audit, sensitivity, rng)

    def if_signal(self, advice: _T) -> _T | Withheld:
        """A part that gives advice, or `Withheld` if the goal's results cannot be told from noise."""
        if isinstance(advice, Withheld) or isinstance(self.fit_check, Withheld) or self.fit_check.signal:
            return advice
        return NO_SIGNAL

    @cached_property
    def _to_hold_out(self) -> Comparisons:
        goal, model = self._goal, need(self.model)
        guardrails = [metric for metric in self.params.guardrails if metric in model.metrics]
        metrics = dict.fromkeys([goal, *model.blocks[0].metrics, *guardrails])
        return self.comparisons[self._valued].on(list(metrics))

    # New tests

    @part
    def planning(self) -> Planning | Withheld:
        """What tests on the goal can detect, what size is enough, and whether more ideas would beat bigger tests."""
        planner, release = need(self.planner(self._goal)), need(self.release)
        kept = release.rule.threshold
        needs_proof = kept is not None and kept.metrics[:1] == [self._goal]
        cost = self._ship_cost / self.reach.typical
        return plan_tests(planner, cost, needs_proof=needs_proof, by_model=release.changes_rule)

    def planner(self, metric: str, area: str | None = None) -> Planner | Withheld:
        """What sizes tests on one metric, as `abtails.plan` does."""
        if metric in self.audit.obstacles or isinstance(self.model, Withheld):
            return self.audit.obstacles.get(metric, NO_RESULT)
        return Planner.of(self.model, self.past, as_role(metric, self.metrics), self._caps, area, self._growth)

    @part
    def primary_test(self) -> Size | Withheld:
        """What a test of the typical size shows on a typical one of the pooled primary metrics."""
        planner = need(self.planner(PRIMARY))
        return planner.size(planner.typical_se)

    @local_part
    def priors(self) -> Normals | Withheld:
        """Each metric's normal prior, for a testing platform."""
        comparisons, posterior = self._confirmed
        if not self.history.percent:
            return NOT_LIFTS
        sought, guarded = [self.goal, *self._goal_parts, *self.proxies], self.params.guardrails
        ours = [PRIMARY, self.roles.goal and self.roles.goal.name]  # No platform has these.
        comparisons = comparisons.on([metric for metric in comparisons.metrics if metric not in ours])
        return fit_normals(comparisons, posterior, turned=self.turned, sought=sought, guarded=guarded)

    @cached_property
    def _confirmed(self) -> tuple[Comparisons, Posterior]:
        """With their effects as tests measure them, however they fade."""
        at = ~self.comparisons.unconfirmed
        posterior = need(self.model).posterior(self.comparisons) if self.fading else need(self.posterior)
        return self.comparisons[at], posterior[at]

    @cached_property
    def past(self) -> Comparisons:
        """Tests like a new idea's. A non-inferiority test is none, and counts in no win rate."""
        comparisons = self.comparisons
        ideas = comparisons.settled & ~comparisons.non_inferiority
        return comparisons[comparisons.sample(_MOST_PAST, self.rng("past")) & ideas]

    @cached_property
    def _caps(self) -> dict[str, float]:
        return largest_effects(*self._confirmed)

    # Running tests

    @part
    def duration(self) -> Duration | Withheld:
        """How results move over a test's life, whether effects last, and what stopping early would have done."""
        if not self.movement:
            return NO_SNAPSHOTS
        stopping = Stopping(need(self.model), self._lasting, need(self.applied_rule), self._course, self.past)
        return describe_duration(
            stopping, self._finished, self.fixed_length, self.history.looks, self.fading, self.rng("replay")
        )

    @cached_property
    def _course(self) -> Course:
        waits = isinstance(self.release, Release) and self.release.waits_for_goal
        at_end = waits or self.goal in self.movement or ends_with_goal(self.audit.rows, self._thinned_looks, self.goal)
        lengths = usual_lengths(self._finished, self.fixed_length)
        drivers = self.practice.drivers if isinstance(self.practice, Practice) else []
        return Course(self.movement, lengths, self._growth, at_end, self.params.least_days, [*drivers, *self.proxies])

    # What a run stores

    @cached_property
    def experiments_unfitted(self) -> pd.DataFrame:
        """The rows of `experiments.csv`, before any model is fitted."""
        return views.experiments_table(self._weighted_rows, self._tags)

    @property
    def _weighted_rows(self) -> pd.DataFrame:
        noise_corr = {metric: each.by_comparison for metric, each in self._measured_noise.items()}
        return views.with_weights(self.history.table, self.audit.rows["weight"], noise_corr)

    @cached_property
    def experiments(self) -> pd.DataFrame:
        """`experiments.csv`: every result with its posterior, and a row for each goal that is not in yet."""
        if isinstance(self.posterior, Withheld):
            return self.experiments_unfitted
        goals = [] if self.obstacle else list(dict.fromkeys([self._goal, *self._weights]))
        table = views.with_posteriors(self._weighted_rows, self.comparisons, self.posterior, goals)
        table = table if self.obstacle else views.with_launches(table, self._launched)
        return views.experiments_table(table, self._tags)

    @local_part
    def impact_table(self) -> pd.DataFrame | Withheld:
        """`impact.csv`: the goal's rows of `experiments` that have a posterior."""
        return self.obstacle or views.impact_table(self.experiments, self._goal, self.params.tags)

    @local_part
    def proxy_table(self) -> pd.DataFrame | Withheld:
        """`proxy.csv`: each comparison's posterior on the goal and on the first proxy."""
        proxy = next(iter(self.proxies), None)
        return self.obstacle or views.proxy_table(self.comparisons, need(self.posterior), proxy).join(
            self._tags, on=KEY
        )

    @cached_property
    def scorer(self) -> Scorer:
        """What `models.json` stores, for `score`, `plan` and `priors`."""
        table, yardstick = self.history.table, self.history.yardstick
        by_model = isinstance(self.applied_rule, Policy) and self.applied_rule.threshold is None
        terms = Terms(
            metrics=self.metrics,
            obstacles=self.audit.obstacles,
            goal=self.goal,
            proxy=next(iter(self.proxies), None),
            rule=self.applied_rule,
            percent=self.history.percent,
            turned=self.turned,
            turned_by_data=not set(self.turned) <= set(self.params.lower_is_better),
            needs_reach=self.reach.verdict == "given" and bool((self.comparisons.reach < 1).any()),
            has_test_types=bool(self.comparisons.non_inferiority.any()),
            often_skipped=often_skipped(self._finished, self.params.guardrails),
            loses=need(self.release).expected_to_lose if by_model else None,
        )
        if isinstance(practice := self.practice, Practice):
            terms = replace(terms, today=practice.rule, today_is="stated" if practice.stated else practice.verdict)
        answers = worksheet_answers(table if self.params.audit.worksheet else table.head(0))
        if isinstance(self.model, Withheld):
            return Scorer(terms, self.model, answers, None, {}, self.priors, yardstick, roles=self.roles)
        named = named_ideas(self.comparisons)
        check = self.fit_check if self.computed("fit_check") else None
        doubt = check.doubt if isinstance(check, FitCheck) else None
        return Scorer(
            terms=terms,
            model=self.model,
            answers=answers,
            past=self.past or None,
            caps=self._caps,
            priors=self.priors,
            yardstick=yardstick,
            named=named,
            doubt=doubt,
            course=self._course,
            fading=self.fading,
            roles=self.roles,
        )

    @local_part
    def applied_rule(self) -> Policy | Withheld:
        """What `score` applies. It has every guardrail, since a new test may measure one that the history lacks."""
        rule = need(self.release).applying(self.params.rule or rules.APPLIED)
        return replace(need(rule), guardrails=self.params.guardrails)
